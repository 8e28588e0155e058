"""Where the series lie in a table: one in each row, one in each column, or one for each id.

Where two readings are plausible, the table is refused, and the message names the option that
settles it. docs/series-files.md has the rules.
"""

import re
from collections.abc import Callable, Sequence
from itertools import compress, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables.numbers import kind_of, lone_number, marks_of
from gemdb.common.tables.times import (
    CYCLES,
    Positions,
    UnevenTimes,
    counted_on,
    cycle_of,
    is_monotonic,
    positions_of,
    readings_of,
    readings_of_names,
    with_plain_dates,
)
from gemdb.errors import InputError
from gemdb.series.files.columns import FEW_COLUMNS, KEEP_ORDER, TableColumns
from gemdb.storage.metadata import Columns

# A series seldom has fewer samples than the shortest. So fewer columns than that may be channels,
# if the table is tall: it has so many times more rows than columns.
_SHORTEST_SERIES, _TALL = 8, 10
_APART = 5  # A value is no sample if the step from it is so many times its row's largest other.
_CHANCE = 0.1  # A column that is less likely than this to be whole numbers by chance is suspect.
# Series may all start at a base, such as 100. The next samples are then within this share of it.
_NEAR_BASE = 0.1
# The patterns of names that count, with # for the number, which stand for moments and for channels.
_MOMENTS = re.compile(
    r"date|months|weekdays|#h|(t|time|h|hour|d|day|w|week|m|month|q|y|year|lag)[\W_]*#"
)
_PADDED = re.compile(r"0\d+")  # An id such as 007.
_COUNT = re.compile(r"[-+]?\d+(?:\.\d+)?")
_CHANNELS = re.compile(r"(ch|chan|channel|lead|sensor|series|ts|signal|subject|trial|run)[\W_]*#")

Samples = NDArray[np.float64]
#: Columns whose names count, as `v1, v2` or `jan, feb`, by their pattern.
Families = dict[str, list[int]]


class Found(NamedTuple):
    """Series of shape (length, channels), which may hold NaN, and their metadata.

    `names` tells them apart if they have ids. If each is a row of a table, `fault` is the table's.
    `notes` and `channel_names` are those of `SeriesFile`.
    """

    series: Samples | list[Samples]
    metadata: Columns
    names: Sequence[str] = ()
    fault: Callable[[str, int], InputError] | None = None
    notes: Sequence[str] = ()
    channel_names: Sequence[str] = ()


def read_table(columns: TableColumns, name: str, *, recording: bool) -> Found:
    """The series in a table from the file `name`. Adds to its `notes` what each column was."""
    table, options = columns.table, columns.options
    if table.lists:
        return _read_lists(columns)
    if table.may_be_one_column and not (options.columns or options.layout):
        raise InputError(
            "a row may be one number with a decimal comma, or two numbers; "
            "say which mark is decimal with --decimal , or --decimal ."
        )
    families = {} if options.columns or options.channels_among(table.names) else _families(columns)
    if not _is_a_series_a_row(columns, families, recording):
        return _read_columns(columns, recording)
    families = families and _with_neighbours(columns, families)
    if len(families) > 1 and options.layout == "rows":
        families = {"": sorted(i for family in families.values() for i in family)}
    elif len(families) not in (0, 1, options.channels) and not options.layout:
        raise InputError(
            f"the columns {' and '.join(families)} may be channels or follow each other; "
            "say which with --layout channels or --layout rows"
        )
    families = families or {"": columns.samples if options.columns else _unlabelled(columns, name)}
    channels = [_in_order(columns, *family, recording) for family in families.items()]
    samples = sorted(i for family in families.values() for i in family)
    return _a_series_a_row(columns, np.stack(channels, axis=-1), samples)


def _families(columns: TableColumns) -> Families:
    """The largest families, if they stand together and are most of the columns of samples."""
    families: Families = {}
    for i, name in enumerate(with_plain_dates(columns.names) if columns.table.names else ()):
        by_kind = {"date": "date", "number": "#"}.get(kind_of(name))
        pattern = cycle_of(name) or by_kind or _COUNT.sub("#", name)
        if pattern != name and i not in columns.ids and columns.roles[i] != "index":
            families.setdefault(pattern, []).append(i)
    size = max(map(len, families.values()), default=0)
    largest = {pattern: family for pattern, family in families.items() if len(family) == size > 1}
    members = {i for family in largest.values() for i in family}
    others = set(columns.samples) - members
    if not members or any(min(members) < i < max(members) for i in others):
        return {}
    return largest if len(members) > len(others) or "#" in largest or "date" in largest else {}


def _with_neighbours(columns: TableColumns, families: Families) -> Families:
    """The families, with any column that may continue them: `2021 (est.)`, or `t` after `t-1`.

    Such a column is refused unless `--layout` says what it is.
    """
    pattern, names = next(iter(families)), columns.names
    members = sorted(i for family in families.values() for i in family)
    is_short_year = pattern == "months" and len(members) < len(CYCLES["months"])

    def may_belong(column: int) -> bool:
        name = names[column]
        is_alike = bool(_COUNT.search(name)) or name == pattern.strip("#_. ")
        is_month = is_short_year and len(name) == len(names[members[0]])
        is_time = name == "t" and column in columns.times
        return (is_alike or is_month) and (column in columns.samples or is_time)

    doubtful = [
        *takewhile(may_belong, reversed(range(members[0]))),
        *takewhile(may_belong, range(members[-1] + 1, len(names))),
    ]
    if doubtful and not columns.options.layout:
        name = names[doubtful[0]]
        raise InputError(
            f"column {name!r} may hold samples or metadata; "
            f"say which with --layout rows or --id {name!r}"
        )
    is_joined = doubtful and columns.options.layout == "rows"
    return {"": sorted(members + doubtful)} if is_joined else families


def _is_a_series_a_row(columns: TableColumns, families: Families, recording: bool) -> bool:
    """Whether each row is a series. If not, the series run down the columns.

    The options decide first, then the expected shape, then the header, and last the table's shape.
    """
    table, options, width = columns.table, columns.options, len(columns.samples)
    pattern = next(iter(families), "")
    if options.layout == "channels" and len(families) > 1 and not columns.times:
        return True
    if options.layout or options.columns or width == 1:
        return options.layout == "rows"
    if not table.names and (options.labels is not None or len(table) == 1):
        return True
    if recording or width == options.channels:
        return False
    is_wide = width > FEW_COLUMNS
    if _MOMENTS.fullmatch(pattern) or (
        width == options.length and (pattern or is_wide or not table.names)
    ):
        return True
    if _CHANNELS.fullmatch(pattern) and (columns.times or not is_wide):
        return False
    fields = [
        i for i in columns.used if i not in columns.samples + columns.times and columns.names[i]
    ]
    if columns.times:
        has_ids = any(len(set(columns.texts(i))) == len(table) for i in fields)
        return is_wide and (has_ids or (not table.names and len(table) < width))
    if table.names and not pattern:
        return is_wide and (bool(fields) or len(table) < width)
    return bool(fields) or not may_be_channels(len(table), width)


def may_be_channels(rows: int, columns: int) -> bool:
    """Whether a matrix of this shape is as likely one series with channels as a series a row."""
    return columns < _SHORTEST_SERIES and rows > _TALL * columns


def _a_series_a_row(columns: TableColumns, series: Any, samples: list[int]) -> Found:
    table, rows = columns.table, range(len(columns.table))
    fields = sorted(set(columns.used) - {*samples, *table.lists})
    columns.refuse_summaries(fields)
    if not table.lists:
        columns.refuse_total(series, is_proof=len(rows) > 3)
    table.notes.append(f"a series a row, from the columns {columns.listed(samples)}")
    return Found(series, columns.metadata(fields, rows), fault=table.fault)


def _read_lists(columns: TableColumns) -> Found:
    """A series in each row, as a list in one column for each channel."""
    table, options = columns.table, columns.options
    is_chosen = options.columns or options.channels_among(table.names)
    lists = columns.samples if is_chosen else list(table.lists)
    if len(lists) not in (1, options.channels) and not (options.columns or options.layout):
        listed = columns.listed(lists)
        raise InputError(f"choose among {listed} with --column, or take all with --layout channels")
    series = []
    for row, channels in enumerate(zip(*map(table.list_cells, lists), strict=True)):
        if len(set(map(len, channels))) > 1:
            raise table.fault("the channels have different lengths", row)
        series.append(np.column_stack(channels))
    found = _a_series_a_row(columns, series, lists)
    return found._replace(channel_names=[columns.names[i] for i in lists])


def _unlabelled(columns: TableColumns, name: str) -> list[int]:
    """The columns of samples where no header counts them, less a first one that holds labels."""
    labels, length, first = columns.options.labels, columns.options.length, columns.samples[0]
    samples = [i for i in range(first, columns.samples[-1] + 1) if i not in columns.ids]
    samples = columns.samples if columns.table.names else samples
    may_be_label = first == columns.used[0]
    if labels is not None or columns.ids or len(samples) in (1, length):
        return samples[1:] if labels and may_be_label else samples
    values = columns.table.numbers(samples)
    if not (columns.table.names or (values[:, 0] % 1).any()):
        # The UCR archive's files begin each row with a whole number, which is its label.
        is_split = re.search(r"_(train|test)\.?\w*$", name.lower())
        is_tsv = name.lower().endswith(".tsv") and (values % 1 > 0).any() and np.ptp(values[:, 0])
        is_ucr = may_be_label and (is_split or is_tsv)
        if (
            is_ucr
            or len(samples) - 1 == length
            or any(map(_PADDED.fullmatch, columns.texts(first)))
        ):
            return samples[1:]
    for column, inward in (first, values), (samples[-1], values[:, ::-1]):
        if _stands_apart(inward):
            option = "--labels" if column == columns.used[0] else f"--id {column + 1}"
            raise InputError(
                f"column {columns.listed([column])} is unlike the others, so it may hold labels, "
                f"ids or times; say which with {option} or --no-labels"
            )
    return samples


def _stands_apart(values: Samples) -> bool:
    """Whether the first column is far from the others, or alone is whole, counts or repeats."""
    edge, beside, rest = values[:, 0], values[:, 1], values[:, 1:]
    if np.isnan(values[:, :2]).any():
        return False
    steps = np.fmax.reduce(np.abs(np.diff(rest)), axis=1, initial=0)
    if rest.shape[1] > 2 and steps.any() and (np.abs(edge - beside) > _APART * steps).mean() > 0.5:
        return True
    is_base = not np.ptp(edge) and np.allclose(beside, edge, rtol=_NEAR_BASE)
    if (edge % 1).any() or len(edge) == 1 or is_base or not edge.any():
        return False
    chance = np.mean(rest[~np.isnan(rest)] % 1 == 0) ** len(edge)
    is_counted = len(edge) > 2 and (np.diff(edge) == 1).all() and np.ptp(np.diff(beside)) > 0
    return bool(chance < _CHANCE or is_counted or 2 * len(set(edge)) <= len(set(beside)))


def _in_order(columns: TableColumns, pattern: str, family: list[int], recording: bool) -> Samples:
    """The samples of each row, in the order of the dates or numbers that name their columns."""
    values, names = columns.table.numbers(family), [columns.names[i] for i in family]
    if columns.options.time == "none":
        return values
    dates = with_plain_dates(names)
    are_dates = bool(pattern) and all(kind_of(date) == "date" for date in dates)
    if are_dates or (pattern == "#" and all(map(marks_of, names))):
        numbers = [lone_number(name) for name in names if not are_dates]
        try:
            readings = [counted_on(np.array(numbers))] if numbers else readings_of(dates)
            positions = positions_of(readings, np.zeros(len(names), np.int64), gaps=recording)
        except UnevenTimes as error:
            raise InputError(f"the column {names[error.position]} {error}, {KEEP_ORDER}") from None
        return _spread(values.T, positions).T
    if pattern.count("#") == 1 and re.search(r"lag|-\d", " ".join(names)):
        signed = np.array([float(_COUNT.findall(name)[0]) for name in names])
        if is_monotonic(signed):  # Lags count backwards, and `d-2, d-1, d0` through zero.
            return values
    readings = readings_of_names(names) if pattern else []
    if not readings or len(set(readings[0])) < len(names):
        return values
    return values[:, readings[0].argsort()]


def _read_columns(columns: TableColumns, recording: bool) -> Found:
    """One series down the columns of samples or, in a long table, one for each id."""
    table, options, samples = columns.table, columns.options, columns.samples
    # Beside one other column, `target` is as often the series as it is a label.
    targets = [i for i in columns.used if columns.names[i] == "target" and i not in columns.ids]
    choices = sorted({*samples, *(i for i in targets if table.kinds[i] == "number")})
    is_clear = len(choices) == 1 or len(samples) == options.channels != 1
    if not (is_clear or options.layout or options.columns):
        raise InputError(
            f"{len(choices)} columns hold numbers; choose among {columns.listed(choices)} with "
            "--column, or take all with --layout channels (of one series), --layout columns "
            "(a series each) or --layout rows (a series a row)"
        )
    values = table.finite_numbers(samples)
    cells, readings = columns.read_times()
    keys = columns.find_keys(readings)
    groups = _rows_of_each_series(columns, keys)
    if options.layout == "channels" and not (options.columns or options.channels == len(samples)):
        is_channel = ~_describe_series(values, groups)
        values, samples = values[:, is_channel], list(compress(samples, is_channel))
        columns.samples = samples
    if not table.names and options.header is None and _begins_with_a_name(values):
        raise table.fault(
            "0 may be a header or a sample; say which with --header or --no-header", 0
        )
    table.notes.append(f"samples from column {columns.listed(samples)}")
    if readings:
        try:
            positions = positions_of(readings, columns.series_of(keys), gaps=recording)
        except UnevenTimes as error:
            time = str(cells[error.position]).removesuffix(".0")
            raise table.fault(f"the time {time} {error}, {KEEP_ORDER}", error.position) from None
        series = [_spread(values[rows], positions[rows]) for rows in groups]
        is_sorted = all((np.diff(positions[rows]) > 0).all() for rows in groups)
        note = f"time from {columns.listed(columns.times)}"
        table.notes.append(note if is_sorted else f"{note}, put in order")
    else:
        table.check_no_empty_rows()
        columns.refuse_total(values, is_proof=False)
        series = [values[rows] for rows in groups]
    taken = samples + columns.times if readings else samples
    return _with_metadata(columns, series, groups, keys, taken)


def _rows_of_each_series(columns: TableColumns, keys: list[int]) -> list[Any]:
    """The rows that have each id in the columns `keys`. With no keys, all rows are one series."""
    if not keys:
        return [slice(None)]
    numbers = columns.series_of(keys)
    groups = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum()[:-1])
    if not columns.options.ids and (lone := [rows[0] for rows in groups if len(rows) == 1]):
        id = "/".join(columns.texts(key)[lone[0]] for key in keys)
        raise columns.table.fault(
            f"no other row has the id {id!r}; correct it, or say which columns hold ids "
            "with --id, and times with --time",
            lone[0],
        )
    return groups


def _describe_series(values: Samples, groups: list[Any]) -> NDArray[np.bool_]:
    """The columns that change only from series to series, as a class's number or a weight does."""
    is_constant = np.all([np.ptp(values[rows], axis=0) == 0 for rows in groups], axis=0)
    return is_constant & (np.ptp(values, axis=0) > 0) & ~is_constant.all()


def _with_metadata(
    columns: TableColumns,
    series: list[Samples],
    groups: list[Any],
    keys: list[int],
    taken: list[int],
) -> Found:
    """The `series` from these `groups` of rows, with their names and metadata.

    A column that is not `taken` for samples or times is metadata if it is constant in each series.
    """
    table, options, samples = columns.table, columns.options, columns.samples
    others = [i for i in columns.used if i not in taken]
    fields = [i for i in others if columns.series_of([*keys, i]).max() + 1 == len(groups)]
    if keys:
        table.notes.append(f"a series for each {columns.listed(keys)}")
    if unused := [i for i in others if i not in fields]:
        table.notes.append(f"not used: {columns.listed(unused)}")
    firsts = [rows[0] for rows in groups] if keys else [0]
    ids = [[columns.texts(key)[row] for key in keys] for row in firsts]
    if options.layout != "columns":
        names = ["/".join(id) for id in ids if id]
        channels = [columns.names[i] for i in samples if table.names]
        return Found(series, columns.metadata(fields, firsts), names, channel_names=channels)
    titles = [(table.names or columns.names)[i] for i in samples]
    metadata = columns.metadata(fields, [row for row in firsts for _ in titles])
    return Found(
        [each[:, [i]] for each in series for i in range(len(titles))],
        metadata | {"column": [title for _ in ids for title in titles]},
        ["/".join([*id, title]) for id in ids for title in titles],
    )


def _begins_with_a_name(values: Samples) -> bool:
    """Whether a lone column begins with a 0 far from the rest, which is how pandas names it."""
    is_candidate = values.shape[1] == 1 and len(values) > 3 and values[0, 0] == 0
    return bool(is_candidate and _stands_apart(values.T))


def _spread(values: Samples, positions: Positions) -> Samples:
    """Put each row of `values` at its position, with NaN in the gaps."""
    spread = np.full((positions.max() + 1, values.shape[1]), np.nan)
    spread[positions] = values
    return spread
