"""Which row of a table of numbers is its header, and what a column's name says about it."""

import re
import unicodedata
from itertools import zip_longest
from typing import Literal, NamedTuple

import numpy as np

from gemdb.common.tables.cells import Row, column_names
from gemdb.common.tables.numbers import MISSING, Kind, kind_of, lone_number, marks_of
from gemdb.common.tables.times import is_monotonic
from gemdb.errors import InputError

Role = Literal["index", "time", "id", "label", "summary"]

#: Patterns for the words of a column's name, in lower case with one space between them.
_ROLES: dict[Role, str] = {
    "index": r"|index|idx|unnamed 0|index level \d+|row|obs|#",
    "time": r"(elapsed )?(time|times|timestamp|datetime|date|zeit|datum|fecha)( [a-zμ]+)*"
    r"|\D+ (date|timestamp)|(t|ts)( [mμnu]?s| sec| min)?|ds|ms|epoch|(time)?step"
    r"|(elapsed )?sec(s|onds)?( elapsed)?|frame|period|year|jahr|quarter|month|week|day|hour|minute"
    r"|时间|日期|日付",
    "id": r"(.+ )?(id|uuid|code|key|name|no|nr)|id \D+|(patient|subject|user|item|series)(id)?"
    r"|participant|trial|sensor|device|station|store|ticker|symbol|sku|zip|country|variable"
    r"|city|region|site|location|product|customer|company|student",
    "label": r"(.+ )?(label|class)|target|category|group",
    "summary": r"(grand |sub ?)?totals?|sum|summe|gesamt|合计|合計|mean|average|avg|median|std",
}
_UNIT = re.compile(
    r"[\[(].*[\])]|%|°.?|deg\w*|[kmμunhc]?(s|v|a|hz|g|m|pa|w|wh|n|l|bar)(/.+)?|sec(onds)?|min|db|bpm|usd|eur",
    re.IGNORECASE,
)
_YEARS = range(1700, 2201)
_CHANCE_RISE = 5  # So many numbers may rise by chance, or be typed as an example.


class HeaderRow(NamedTuple):
    """The columns' `names` and `units`, empty if there are none, and the first row of data."""

    names: list[str]
    units: list[str]
    start: int


def role_of(name: str) -> Role | None:
    """What a column of this name holds, or None if it may hold samples."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    words = " ".join(re.findall(r"[^\W_]+", name.lower()))
    return next((role for role, pattern in _ROLES.items() if re.fullmatch(pattern, words)), None)


def column_kinds(rows: list[Row]) -> list[Kind]:
    """What most cells of each column hold. Numbers win a tie, so that the rest are reported."""
    kinds: list[Kind] = []
    for cells in zip_longest(*(row.cells for row in rows), fillvalue=""):
        found: list[Kind] = [kind for cell in cells if (kind := kind_of(cell)) != "empty"]
        options: tuple[Kind, ...] = ("number", "date", "text")
        kinds.append(max(options, key=found.count) if found else "empty")
    return kinds


def find_header(rows: list[Row], header: bool | None) -> HeaderRow:
    """Find the header among the first `rows`. `header` says whether there is one, if it is known.

    The data starts at the first row with a number or a date in a column of such. Of the rows
    above it, the one with the most names is the header, and those above that are a title.
    """
    kinds = column_kinds(rows[len(rows) // 2 :])
    first = next((i for i, row in enumerate(rows) if _is_data(row, kinds)), None)
    if first is None:
        raise InputError("no rows of numbers")
    if header is False:
        return HeaderRow([], [], first)
    if names := _pandas_names(rows[:first], kinds):
        return HeaderRow(column_names(names), [], first)
    width = sum(kind != "empty" for kind in kinds)
    counts = [len(set(filter(None, row.cells[: len(kinds)]))) for row in rows[:first]]
    # The rows that may be the header name over half of the columns, and no row names more.
    named = [i for i, count in enumerate(counts) if 2 * count > width and count == max(counts)]
    if not named and first and width == len(kinds) == len(rows[first - 1].cells) == 2:
        named = [first - 1]  # As in `,price`: pandas and R leave the index unnamed.
    # Text that a blank line sets off from a header of numbers is only a title.
    may_be_numbers = not named or (
        rows[first].line > rows[first - 1].line + 1 and rows[first + 1 :]
    )
    if (header and not named) or (may_be_numbers and _is_header_of_numbers(rows[first:], kinds)):
        return HeaderRow(column_names(rows[first].cells), [], first + 1)
    if not named:
        return HeaderRow([], [], first)
    top = named[-1]
    if width == 1 and re.search(r" -?\d+[.,]\d", rows[top].cells[-1]) and top + 1 == first:
        return HeaderRow([], [], top)  # As in `about 1.5`, which is a faulty sample and no name.
    follows_names = top - 1 in named and rows[top - 1].line + 1 == rows[top].line
    if follows_names and not _is_names(rows[top].cells, kinds):
        top -= 1  # The lower row holds units, or is the first row of data and is faulty.
    names = column_names(rows[top].cells)
    if top + 1 < first and _is_units(rows[top + 1].cells, kinds):
        return HeaderRow(names, rows[top + 1].cells, top + 2)
    return HeaderRow(names, [], top + 1)


def _pandas_names(above: list[Row], kinds: list[Kind]) -> list[str]:
    """The names, if the rows `above` the data end in two levels of them and the index's name."""
    if [len(row.cells) for row in above[-3:]] != [len(kinds), len(kinds), 1] or len(kinds) == 1:
        return []
    upper, lower, index = (row.cells for row in above[-3:])
    if len(set(upper)) < len(upper):
        upper = list(map(" ".join, zip(upper, lower, strict=True)))
    return index + upper[1:] if role_of(index[0]) == "time" else []


def _is_names(cells: list[str], kinds: list[Kind]) -> bool:
    """Whether a row below one of names plainly has names too, and not units or faulty data."""
    is_lone_name = len(kinds) - kinds.count("empty") == 1 and not re.search(r" -?\d", cells[-1])
    has_role = any(map(role_of, filter(None, cells)))
    return (has_role or is_lone_name) and not _is_units(cells, kinds)


def _is_data(row: Row, kinds: list[Kind]) -> bool:
    if row.cells[0].startswith("# ") or row.cells[0] == "#":
        return False
    cells = [(cell, kind) for cell, kind in zip(row.cells, kinds, strict=False) if cell.strip()]
    typed = [kind_of(cell) == kind for cell, kind in cells if kind in ("number", "date")]
    is_missing = bool(typed) and all(cell.strip().lower() in MISSING for cell, _ in cells)
    return any(typed) or (is_missing and len(cells) == len(kinds))


def _is_units(cells: list[str], kinds: list[Kind]) -> bool:
    """Whether a row holds units. In `time,v` it does not, since `time` shows that `v` is a name."""
    cells = [unicodedata.normalize("NFKC", cell).strip() for cell in cells]
    if set(cells) == {"", "-"}:
        return True
    pairs = zip(cells, kinds, strict=False)
    others = [cell for cell, kind in pairs if kind == "text" or not _UNIT.fullmatch(cell)]
    return len(others) < len(cells[: len(kinds)]) and not any(
        role_of(cell) for cell in others if cell.isalpha()
    )


def _is_header_of_numbers(rows: list[Row], kinds: list[Kind]) -> bool:
    """Whether the first of these rows names its columns by number, as with years or 0, 1, 2."""
    cells = [cell.strip() for cell in rows[0].cells]
    columns = [i for i, cell in enumerate(cells) if marks_of(cell)]
    numbers = np.array(
        [[lone_number("".join(row.cells[i : i + 1])) for i in columns] for row in rows]
    )
    numbers[np.isinf(numbers)] = np.nan
    top, below = numbers[0], numbers[1:]
    if np.isnan(below).all():  # A header with nothing below it still shows by its first name.
        return len(columns) > 1 and 0 not in columns and role_of(cells[0]) in ("id", "label")
    steps = np.diff(top)
    if not is_monotonic(top):
        return False
    # The cells that are no numbers, such as the `country` before a row of years.
    corner = [(cell, kind) for cell, kind in zip(cells, kinds, strict=False) if not marks_of(cell)]
    is_counted = np.array_equal(top, np.arange(len(top)))
    is_years = len(top) > 1 and all(year in _YEARS for year in top)
    has_fractions = (top == np.floor(top)).all() and (below > np.floor(below)).any()
    if (
        any(role_of(cell) and kind != "empty" for cell, kind in corner if cell or is_counted)
        or (is_counted and any(kind_of(cell) == "text" != kind for cell, kind in corner))
        or (is_counted and has_fractions and len(top) > 2)
        or (is_years and not ((below >= _YEARS.start) & (below < _YEARS.stop)).all())
    ):
        return True
    # It is not plainly a header. If it shows two signs of one, the user has to say.
    is_even = len(top) > 2 and np.allclose(steps, steps[0])
    distance = max(top.min() - np.nanmax(below), np.nanmin(below) - top.max())
    is_apart = distance > np.ptp(top) or has_fractions
    is_long = len(top) > _CHANCE_RISE
    is_unlike_next_row = not is_even or not np.allclose(np.diff(below[0], 2), 0)
    has_two_signs = is_unlike_next_row and sum([is_even, is_apart, is_long]) > 1
    if (is_even and is_counted) or is_years or has_two_signs:
        raise InputError(
            f"{', '.join(cells[:4])}... may be a header or a series; "
            "say which with --header or --no-header",
            line=rows[0].line,
        )
    return False
