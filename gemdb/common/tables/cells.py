"""From a table's bytes to its rows of cells."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from typing import NamedTuple

from gemdb.common.text import Encoding, check_size, find_encoding, read_bytes
from gemdb.errors import InputError

MAX_TABLE_BYTES = 256_000_000  # A million songs with 250 characters of metadata each.
SEPARATORS = "\t;|,"  # A comma comes last, because it may also be a decimal mark.
HEAD_ROWS = 200  # Enough to get past any title, and to see what each column holds.
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_WHOLE_LINES = re.compile(r".{1,65536}[^\r\n]*\r?\n?", re.DOTALL)
_BINARY = re.compile(r"[^\x01-\x08]{0,200}[\x01-\x08]")
# Text that a spreadsheet would run as a formula, or that would lose its spaces when read back.
_FRAGILE = re.compile(r"'*(?:[\s=+\-@]|.*\s\Z)", re.DOTALL)


class Row(NamedTuple):
    line: int
    cells: list[str]


def table_text(
    source: str | PathLike[str] | bytes, encoding: str | None = None, name: str = "table"
) -> tuple[str, Encoding]:
    """The text and the encoding of a table's file, or of its bytes, which errors call `name`."""
    data = source if isinstance(source, bytes) else read_bytes(source, limit=MAX_TABLE_BYTES)
    check_size(len(data), name, limit=MAX_TABLE_BYTES)
    if data.startswith(_WORKBOOKS):
        raise InputError("this is a workbook or an archive; save the sheet as CSV")
    found = find_encoding(data, encoding=encoding)
    text = found.decode(data).replace("\0", "").rstrip("\r\n")
    if text.startswith("```"):  # Copied from Markdown.
        text = re.sub(r"(?m)^```\w*", "", text)
    if _BINARY.match(text):
        raise InputError("this is not text; unpack it, or save it as CSV")
    return text, found


def lines_of(text: str) -> Iterator[str]:
    """The lines of `text`, with their ends. It is cut in pieces, so as never to be copied whole."""
    return chain.from_iterable(
        io.TextIOWrapper(io.BytesIO(piece[0].encode()), "utf-8", newline="")
        for piece in _WHOLE_LINES.finditer(text)
    )


def rows_of(lines: Iterable[str], separator: str, strict_after: float = math.inf) -> Iterator[Row]:
    """The rows that hold something, less the empty cells at their ends.

    Below the line `strict_after`, a quotation mark that is left open is an error.
    """
    quotes = 0

    def counted() -> Iterator[str]:
        nonlocal quotes
        for text in lines:
            quotes += text.count('"')
            yield text.replace("\t", " ") if separator == " " else text

    reader = csv.reader(counted(), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if quotes % 2 and reader.line_num > line > strict_after:
                raise InputError("a quotation mark is never closed", line=line)
            if cells:
                yield Row(line, cells)
            line, quotes = reader.line_num + 1, 0
    except csv.Error as error:
        raise InputError(str(error), line=line) from None


def check_width(row: Row, names: int) -> None:
    """Refuse a row with more cells than the header has `names`."""
    if len(row.cells) > names:
        raise InputError(
            f"{len(row.cells)} cells under {names} column names; "
            "name every column, and put quotes around a cell that holds the separator",
            line=row.line,
        )


def column_names(cells: list[str]) -> list[str]:
    """The names in a header row, less the `#` that makes it a comment."""
    return [text_of(cell).lstrip("# ") for cell in cells]


def text_of(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FRAGILE.match(cell, 1) else cell.strip()


def guarded(cell: object) -> object:
    """Text that a spreadsheet would run gets an apostrophe, which `text_of` drops."""
    return f"'{cell}" if isinstance(cell, str) and _FRAGILE.match(cell) else cell
