"""What each column of a table holds: samples, times, the ids of series, or their metadata."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables import InputTable
from gemdb.common.tables.header import role_of
from gemdb.common.tables.numbers import CURRENCY, MISSING, lone_number, marks_of
from gemdb.common.tables.times import Positions, Times, counted_on, readings_of, readings_of_names
from gemdb.errors import InputError
from gemdb.storage.metadata import Columns, Value

LABEL = "label"
#: More columns than this are seldom the channels of one series.
FEW_COLUMNS = 12
KEEP_ORDER = "or keep the file's order with --time none"
# The share by which a total may differ from the sum of its parts, if they are rounded and if not.
_ROUNDING, _EXACT = 0.02, 1e-5
# Columns that make a date together, the fullest first, and how that date is written.
_CALENDARS = {
    ("year", "month", "day"): "{} {} {}",
    ("year", "month"): "{} {}",
    ("year", "week"): "{}-W{:0>2}",
    ("year", "quarter"): "{} q{}",
    ("month", "day"): "{} {}",
}
_CLOCKS = {("hour", "minute"): " {}:{:0>2}", ("hour",): " {}:00"}
_CYCLIC = ("quarter", "month", "week", "day", "hour", "minute")
_FRACTION = re.compile(r"-?\d+[.,]0*[1-9]\d*")
_KEPT_AS_TEXT = re.compile(r"-?(\d+|0\d.*|[1-9]\d*,\d{3})")  # Too long, padded, or unclear.
_NAME_OF_TOTAL = re.compile(r"^\W*$|all\b|tota|s[ou]m|gesamt|итог|всего|[计計]", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user or the database knows about a file. What is not given, the file must show.

    A column is given by its name, or by its number from 1.

    Attributes:
        layout: Whether each of the "rows" or of the "columns" is a series, or the columns are
            the "channels" of one.
        columns: The columns of samples. Several are channels, unless `layout` says otherwise.
        ids: The columns that hold ids or labels.
        time: The column of times, or "none" to take the samples in the file's order.
        labels: Whether a table with no header begins each row with its label.
        header: Whether the table has a header.
        decimal: The decimal mark, "." or ",".
        encoding: The encoding of the text.
        length: The samples that a series should have.
        channels: The channels that a series should have.
        channel_names: Their names. A table that has all these columns gives them in this order.
    """

    layout: Literal["rows", "columns", "channels"] | None = None
    columns: Sequence[str] = ()
    ids: Sequence[str] = ()
    time: str | None = None
    labels: bool | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    length: int | None = None
    channels: int | None = None
    channel_names: Sequence[str] | None = None

    def channels_among(self, names: Iterable[str]) -> Sequence[str]:
        """The `channel_names`, if a file's `names` have them all and may be read as channels."""
        wanted = [name.lower() for name in self.channel_names or ()]
        has_all = {name.lower() for name in names}.issuperset(wanted)
        return wanted if has_all and self.layout in (None, "channels") else ()


class TableColumns:
    """The columns of a table, sorted by the options, their names and what their cells hold.

    Attributes:
        names: In lower case, or the columns' numbers if there is no header.
        used: The columns that are not empty. This and the next three are positions from 0.
        ids: Those that the user gave as ids.
        times: Those that hold times.
        samples: Those that the user chose, or else the other columns of numbers.
    """

    def __init__(self, table: InputTable, options: ReadOptions):
        numbers = range(1, len(table.kinds) + 1)
        self.names = [name.lower() for name in table.names or map(str, numbers)]
        self.table, self.options, self.texts = table, options, cache(table.texts)
        self._series: dict[tuple[int, ...], Positions] = {}  # What `series_of` has worked out.
        self.roles = [role_of(name) for name in table.names or self.names]
        for column in table.times:
            self.roles[column] = "time"
        self.used = [i for i, kind in enumerate(table.kinds) if kind != "empty"]
        self.ids = [self.find(given) for given in options.ids]
        chosen = [
            self.find(given) for given in options.columns or options.channels_among(table.names)
        ]
        free = [i for i in self.used if i not in chosen + self.ids]
        is_given = options.time not in (None, "none")
        self.times = [self.find(str(options.time))] if is_given else self._find_times(free)
        numeric = [i for i in free if table.kinds[i] == "number" and i not in self.times]
        plain = [i for i in numeric if self._is_measured(i)]
        # Columns with names such as `target` or `sensor` hold the samples if no others do.
        named = [i for i in numeric if self.roles[i] == "summary" or self.names[i] == "target"]
        last = [i for i in numeric if self.roles[i] != "index"][-1:]
        self.samples = chosen or plain or named or last
        if not self.samples and not table.lists:
            raise InputError("no column holds samples; name one with --column")

    def find(self, given: str) -> int:
        """The position of the column with this name, or else with this number."""
        wanted = given.strip().lower()
        found = [i for i, name in enumerate(self.names) if name == wanted]
        if not found and wanted.isdecimal() and 0 < int(wanted) <= len(self.names):
            return int(wanted) - 1
        if len(found) != 1:
            raise InputError(f"no one column is {given!r}; choose among {self.listed(self.used)}")
        return found[0]

    def listed(self, columns: Iterable[int]) -> str:
        """The names of `columns`, for a message."""
        names = [self.names[i] or str(i + 1) for i in columns]
        return ", ".join(names if len(names) <= FEW_COLUMNS else [*names[:3], "...", names[-1]])

    def metadata(self, columns: Iterable[int], rows: Sequence[int]) -> Columns:
        """The cells of `columns` in `rows`, by field. A column of row numbers is left out."""
        fields: Columns = {}
        for column in columns:
            cells = self.texts(column)
            if self.roles[column] == "index" and _counts_rows(cells):
                continue
            name = self.names[column] if self.table.names else ""
            name = name or (f"column {column + 1}" if LABEL in {*fields, *self.names} else LABEL)
            if name in fields:
                raise InputError(f"two columns are named {name!r}")
            fields[name] = values_of([cells[row] for row in rows], is_id=self.roles[column] == "id")
        return fields

    def read_times(self) -> tuple[Sequence[Any], list[Times]]:
        """The time of each row as it is written, and the ways to read those, if there are any."""
        table = self.table
        if self.options.time == "none" or not self.times:
            return [], []
        cells = self._dates()
        numeric = [i for i in self.times if table.kinds[i] == "number"]
        if not cells and numeric:
            times: Any = table.numbers(numeric[:1])[:, 0]
            if not np.isfinite(times).all():
                raise table.fault("the row has no time", int(np.isfinite(times).argmin()))
            if self.names[numeric[0]] in _CYCLIC and times.min() <= 1:
                return times, [counted_on(times)]
            is_packed = re.fullmatch(r"(19|20)\d\d[01]\d(\d\d)?\.0", str(times[0]))  # 20240131
            as_dates = readings_of([f"{time:.0f}" for time in times]) if is_packed else []
            return times, as_dates or [times]
        if not cells:
            cells = self.texts(self.times[0])
            readings = readings_of_names(cells) or readings_of(cells)
            if readings or not re.search(r"\d{4}", cells[0]):  # With a year, they are dates.
                return cells, readings
        if not (readings := readings_of(cells)):
            row = next((row for row, cell in enumerate(cells) if not readings_of([cell])), 0)
            reason = f"{cells[row]!r} is not a date like the others; write 2024-01-31, {KEEP_ORDER}"
            raise table.fault(reason, row)
        return cells, readings

    def find_keys(self, readings: list[Times]) -> list[int]:
        """The columns that tell the series of a long table apart, if it has several."""
        others = [i for i in self.used if i not in self.samples + self.times]
        fields = [
            i for i in others if self.roles[i] in ("id", "label") or self.table.kinds[i] == "text"
        ]
        self.refuse_summaries(fields)
        levels = [i for i in others if self.roles[i] == "index" and i not in fields]
        fields += levels[:-1]  # Of pandas's index, the last level counts the samples.
        repeating = [i for i in fields if 1 < len(set(self.texts(i))) < len(self.table)]
        keys = self.ids or [i for i in repeating if self.roles[i] == "id"]
        if readings and not self.ids:
            # Where times come again, take the fewest columns that make each come once in a series.
            others = [i for i in repeating if i not in keys]
            tries = [keys, *([*keys, i] for i in others), others, repeating]
            keys = next((each for each in tries if self._is_key(each, readings[0])), keys)
        # What comes after the time, as in `time,value,activity`, describes a moment.
        doubtful = [i for i in repeating if not readings or i < min(self.times + self.samples)]
        if doubtful and not keys and not self.options.columns:
            name = self.listed(doubtful[:1])
            raise InputError(
                f"column {name} may tell several series apart; say so with --id {name}, "
                f"or read one series with --column {self.listed(self.samples[:1])}"
            )
        for key in keys:
            cells, spellings = self.texts(key), dict[str, str]()
            for cell in dict.fromkeys(cells):
                other = spellings.setdefault(cell.casefold().removesuffix(".0"), cell)
                if not cell or other != cell:
                    reason = f"is also spelt {other!r}" if cell else "is empty"
                    raise self.table.fault(f"the id {cell!r} {reason}", cells.index(cell))
        return keys

    def series_of(self, keys: list[int]) -> Positions:
        """For each row, the number of its series, in the order of their first rows."""
        if not keys:
            return np.zeros(len(self.table), np.int64)
        if (known := self._series.get(tuple(keys))) is not None:
            return known
        first_rows: dict[tuple[str, ...], int] = {}
        ids = zip(*map(self.texts, keys), strict=True)
        firsts = np.fromiter(map(first_rows.setdefault, ids, count()), np.int64)
        series = self._series[tuple(keys)] = np.searchsorted(list(first_rows.values()), firsts)
        return series

    def refuse_summaries(self, columns: list[int]) -> None:
        """Refuse a row such as `Subtotal`, and one such as `Mean` unless that may be a label."""
        for column in columns:
            cells = Counter(self.texts(column))
            are_names = max(cells.values()) == 1 and self.roles[column] != "label"
            for cell in cells:
                is_total = re.search(r"(^|\s)(sub)?total:?$", cell, re.IGNORECASE)
                if is_total or (are_names and cell.isalpha() and role_of(cell) == "summary"):
                    reason = f"{cell!r} seems to sum up other rows; delete the row, or rename it"
                    raise self.table.fault(reason, self.texts(column).index(cell))

    def refuse_total(self, values: NDArray[Any], *, is_proof: bool) -> None:
        """Refuse a last row of `values` that is the sum of the others.

        With `is_proof`, an exact sum is enough. Otherwise the row's name must suggest a total too.
        """
        texts = [i for i in self.used if self.table.kinds[i] == "text"]
        if len(values) < 3 or not (is_proof or texts) or not values[-1].all():
            return
        last, total = values[-1], values[:-1].sum(axis=0)
        is_named = texts and _NAME_OF_TOTAL.search(" ".join(self.texts(i)[-1] for i in texts))
        if (is_named or is_proof) and np.allclose(last, total, _ROUNDING if is_named else _EXACT):
            reason = "this row is the total of the others; delete it"
            raise self.table.fault(reason, len(values) - 1)

    def _is_key(self, columns: list[int], times: Times) -> bool:
        """Whether `columns` name a series in every row, and no series has a time twice."""
        series = self.series_of(columns)
        is_named = all(all(self.texts(i)) for i in columns) and np.bincount(series).max() > 1
        order = np.lexsort((times, series))
        return bool(is_named and (np.diff(series[order]) | (np.diff(times[order]) != 0)).all())

    def _is_measured(self, column: int) -> bool:
        """Whether a column of numbers holds samples.

        A name such as `NO` may be that of an id or of a gas. Beside a time, fractions decide it.
        """
        if self.roles[column] == "id" and self.times:
            return any(map(_FRACTION.fullmatch, set(self.texts(column))))
        return self.roles[column] is None or self.names[column] == "t"

    def _dates(self) -> list[str]:
        """The date and time of each row, joined from its columns, or nothing if there are none."""
        by_name = {self.names[i]: i for i in self.times}

        def first_of(forms: dict[Any, str]) -> tuple[list[int], str]:
            names = next((names for names in forms if by_name.keys() >= set(names)), ())
            return [by_name[name] for name in names], forms.get(names, "")

        dates = [i for i in self.times if self.table.kinds[i] == "date"]
        clocks = [i for i in dates if re.match(r"\d+:", self.texts(i)[0])]
        days = [i for i in dates if i not in clocks]
        parts, form = (days[:1], "{}") if days else first_of(_CALENDARS)
        if (parts or clocks) and not (days and ":" in self.texts(days[0])[0]):
            clock, clock_form = (clocks[:1], " {}") if clocks else first_of(_CLOCKS)
            parts, form = parts + clock, form + clock_form
        if form == "{}":
            return self.texts(parts[0])
        return [form.format(*row).strip() for row in zip(*map(self.texts, parts), strict=True)]

    def _find_times(self, free: list[int]) -> list[int]:
        table, options = self.table, self.options
        found = [i for i in free if self.roles[i] == "time" or table.kinds[i] == "date"]
        if len(found) > 1:  # Beside another time, T is a temperature.
            return [i for i in found if self.names[i] != "t"]
        indexes = [i for i in free if self.roles[i] == "index"]
        if not found and indexes and len(self.used) == 2:
            return indexes[:1] if _may_be_times(self.texts(indexes[0])) else []
        # In a table with a series a row, no column is time.
        is_rows = options.layout == "rows" or options.labels is not None
        is_rows |= len(self.used) == options.length or not 1 < len(self.used) <= FEW_COLUMNS + 1
        is_long = len(table) > (1 if options.columns or options.layout else FEW_COLUMNS)
        is_candidate = 0 in free and table.kinds[0] == "number" and not table.names
        if found or is_rows or not (is_long and is_candidate):
            return found
        # With no header, the first column is time if it moves one way, mostly by the same step.
        steps = np.diff(table.numbers([0])[:, 0])
        usual = np.quantile(steps, 0.5, method="lower")
        is_steady = usual and np.isclose(steps, usual, rtol=0.1).mean() >= 0.5
        return [0] if is_steady and (steps * usual >= 0).all() else []


def _counts_rows(cells: list[str]) -> bool:
    """Whether the cells count from 0, as pandas writes them, or from 1, as R does."""
    return any(cells == list(map(str, range(first, first + len(cells)))) for first in (0, 1))


def _may_be_times(index: list[str]) -> bool:
    """Whether an unnamed index holds years or seconds, and not row numbers in some order."""
    is_year_or_fraction = re.fullmatch(r"\d{4,}|\d+[.,]\d+", index[0])
    return bool(is_year_or_fraction) and set(index) != set(map(str, range(len(index))))


def values_of(cells: Sequence[str], *, is_id: bool = False) -> list[Value]:
    """A column of metadata: numbers if all its cells are, and none such as `007` would change."""
    numbers: dict[str, Value] = {}
    for cell in set(cells):
        whole = re.fullmatch(r"(0|-?[1-9]\d{0,18})(\.0)?", cell)
        if whole and abs(int(whole[1])) < 2**63:
            numbers[cell] = int(whole[1])
        elif not cell or (cell.lower() in MISSING and not is_id):
            numbers[cell] = None
        elif is_id or not marks_of(cell) or CURRENCY.search(cell) or _KEPT_AS_TEXT.fullmatch(cell):
            return [cell or None for cell in cells]
        else:
            number = lone_number(cell)
            numbers[cell] = int(number) if number.is_integer() and abs(number) < 2**53 else number
    is_blank = all(number is None for number in numbers.values())
    return [(cell or None) if is_blank else numbers[cell] for cell in cells]
