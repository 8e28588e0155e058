"""From a table's bytes to its rows of cells."""

import csv
import io
import math
import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from gemdb.common.text import check_size, decode_text, read_bytes
from gemdb.errors import InputError, reading

MAX_TABLE_BYTES = 256_000_000  # A million songs with 250 characters of metadata each.
SEPARATORS = "\t;|, "  # A comma comes late, because it may also be a decimal mark.
SAMPLE_ROWS = 50  # Enough to get past any title, and to see how the cells are separated.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Text that a spreadsheet would run as a formula, or that would lose its spaces when read back.
_FRAGILE = re.compile(r"'*(?:[\s=+\-@]|.*\s\Z)", re.DOTALL)

Source = str | os.PathLike[str] | bytes


class Row(NamedTuple):
    line: int
    cells: list[str]


def load(source: Source, name: str, encoding: str | None = None) -> tuple[str, str]:
    if not isinstance(source, bytes):
        source, name = read_bytes(source, limit=MAX_TABLE_BYTES), str(source)
    check_size(len(source), name, limit=MAX_TABLE_BYTES)
    if source.startswith(_WORKBOOKS):
        raise InputError("this is a workbook; save the sheet as CSV", name)
    with reading(name):
        return decode_text(source, encoding=encoding).replace("\0", ""), name


def rows_of(text: str, separator: str, name: str, strict_after: float = math.inf) -> Iterator[Row]:
    """The rows that hold something, less the empty cells at their ends."""
    lines = io.StringIO(text, newline="")
    if separator == " ":
        rows = (Row(number, line.split()) for number, line in enumerate(lines, 1))
        yield from (row for row in rows if row.cells)
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if line > strict_after and reader.line_num > line:
                _check_quotes(text, line, reader.line_num, name)
            if cells:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(str(error), name, line) from None


def column_names(cells: list[str]) -> list[str]:
    return [text_of(cell).lstrip("# ").lower() for cell in cells]


def text_of(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FRAGILE.match(cell, 1) else cell.strip()


def guarded(cell: object) -> object:
    """Text that a spreadsheet would run gets an apostrophe, which `text_of` drops."""
    return f"'{cell}" if isinstance(cell, str) and _FRAGILE.match(cell) else cell


def _check_quotes(text: str, first: int, last: int, name: str) -> None:
    """A row may span lines inside quotes, but a quote left open would swallow the rows below."""
    if sum(line.count('"') for line in islice(io.StringIO(text, newline=""), first - 1, last)) % 2:
        raise InputError("a quotation mark is never closed", name, first)
