"""Tables of numbers, whose separator and header must be found out."""

import math
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables.cells import (
    MAX_TABLE_BYTES,
    SAMPLE_ROWS,
    SEPARATORS,
    Row,
    Source,
    column_names,
    load,
    rows_of,
    text_of,
)
from gemdb.errors import InputError

_LEAST_COUNTED = 3  # A row "0,1" is as likely to be data as a header.
_BLANKS = {"", "na", "n/a", "#n/a", "null", "none", "-", "--undefined--"}
# Typographic and full-width signs. `float` itself reads any script's digits.
_SIGNS = str.maketrans("\N{MINUS SIGN}－＋．", "--+.")


class Numbers(NamedTuple):
    """A table of numbers. An empty cell is NaN; `header` is empty if the file has none.

    `texts` has the columns of text by name or, with no header, the first of them under "".
    """

    header: tuple[str, ...]
    values: NDArray[np.float64]
    lines: list[int]
    texts: dict[str, list[str | None]]


def read_numbers(
    source: Source, *, name: str = "table", one_column: bool = False, keep_gaps: bool = False
) -> Numbers:
    """Read a table of numbers, with or without a header, from a path or from bytes.

    Columns of text are kept apart. With `one_column`, a row such as `60,5` is one number rather
    than two. Empty columns are left out, but with `keep_gaps` not those between samples.

    >>> read_numbers(b"Time;Hz\\n0,5;440").values.tolist()
    [[0.5, 440.0]]
    """
    text, name = load(source, name)
    separator = _number_separator(text, name, one_column)
    sample = list(islice(rows_of(text, separator, name), SAMPLE_ROWS))
    start = _first_numbers(sample)
    if start == len(sample):
        raise InputError(f"{name}: no rows of numbers")
    start += _is_counted_header(sample[start:])
    labels = _label_columns(sample[start:])
    texts: dict[int, list[str | None]] = {column: [] for column in sorted(labels)}
    lines, table = [], []
    for line, cells in islice(rows_of(text, separator, name), start, None):
        if labels:
            for column, kept in texts.items():
                kept.append(text_of("".join(cells[column : column + 1])) or None)
            cells = ["" if column in labels else cell for column, cell in enumerate(cells)]
        lines.append(line)
        table.append(_numbers(cells, f"{name}, line {line}"))
    width = max(map(len, table))
    if len(table) * width > 2 * MAX_TABLE_BYTES // np.float64().nbytes:
        raise InputError(f"{name}: {len(table):,} rows of up to {width:,} cells are too many")
    values = np.full((len(table), width), np.nan)
    for target, numbers in zip(values, table, strict=True):
        target[: len(numbers)] = numbers
    above = sample[start - 1].cells if start else []
    header = column_names(above[1:] if above[:1] == ["#"] and separator == " " else above)
    header += [""] * width
    used = np.flatnonzero(~np.isnan(values).all(axis=0))
    if not len(used) or not header[used[-1]]:  # Words that stop short of the columns are a title.
        header = []
    if keep_gaps and len(used):
        spanned = range(width) if len(table) == 1 else range(used[0], used[-1] + 1)
        used = np.setdiff1d(spanned, list(labels))
    if not header:
        return Numbers((), values[:, used], lines, {"": texts[min(texts)]} if texts else {})
    named = {header[column]: cells for column, cells in texts.items()}
    return Numbers(tuple(header[column] for column in used), values[:, used], lines, named)


def _number_separator(text: str, name: str, one_column: bool) -> str:
    """The separator under which the first rows hold the most numbers and the least other text."""
    samples: dict[str, list[list[str]]] = {}
    for separator in SEPARATORS:
        with suppress(InputError):  # A long row, read with the wrong separator, is one huge cell.
            rows = list(islice(rows_of(text, separator, name), SAMPLE_ROWS))
            samples[separator] = [row.cells for row in rows[_first_numbers(rows) :]]

    def digits_read(separator: str) -> int:
        numbers = (cell for cells in samples[separator] for cell in cells if _is_number(cell))
        return sum(map(str.isdigit, "".join(numbers)))

    best = max(samples, key=digits_read)
    widths = {len(cells) for cells in samples.get(",", [])}
    is_pairs = widths == {2} and all(len(cells) == 1 for cells in samples[best])
    return "," if is_pairs and not one_column else best


def _first_numbers(rows: list[Row]) -> int:
    """The first row that starts with a number or is mostly numbers, labels aside.

    The test is loose so that a first row with a faulty cell is reported, not taken for a header.
    """
    labels = _label_columns(rows[len(rows) // 2 :])
    for position, row in enumerate(rows):
        cells = (cell for i, cell in enumerate(row.cells) if cell.strip() and i not in labels)
        numeric = list(map(_is_number, cells))
        if any(numeric[:1]) or 2 * sum(numeric) > len(numeric):
            return position
    return len(rows)


def _is_counted_header(rows: list[Row]) -> bool:
    """Whether the first row numbers its columns from 0, as pandas does, and is unlike the next."""
    if len(rows) < 2:
        return False
    top, below = ([cell.strip() for cell in row.cells] for row in rows[:2])
    counted = [cell for cell in top if cell and _is_number(cell)]
    if not counted or counted != [str(number) for number in range(len(counted))]:
        return False
    pairs = zip(top, below, strict=False)
    has_name = any(name not in counted and cell and _is_number(cell) for name, cell in pairs)
    has_fraction = any(
        _is_number(cell) and not cell.lstrip("-").isdecimal() for cell in below if cell
    )
    return has_name or (has_fraction and len(counted) >= _LEAST_COUNTED)


def _label_columns(rows: list[Row]) -> set[int]:
    """The columns with text and no number."""
    cells = [(i, cell) for row in rows for i, cell in enumerate(row.cells) if cell.strip()]
    return {i for i, _ in cells} - {i for i, cell in cells if _is_number(cell)}


def _number(cell: str) -> float:
    cell = cell.strip().translate(_SIGNS)
    return math.nan if cell.lower() in _BLANKS else float(cell.replace(",", "."))


def _is_number(cell: str) -> bool:
    try:
        _number(cell)
    except ValueError:
        return False
    return True


def _numbers(cells: list[str], where: str) -> NDArray[np.float64]:
    try:
        return np.array(cells, dtype=np.float64)
    except ValueError:
        for cell in cells:
            if not _is_number(cell):
                raise InputError(f"{where}: {cell.strip()!r} is not a number") from None
        return np.array([_number(cell) for cell in cells])
