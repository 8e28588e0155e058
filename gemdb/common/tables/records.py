"""Tables of text under named columns, read and written."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from gemdb.common.tables.cells import (
    HEAD_ROWS,
    SEPARATORS,
    Row,
    check_width,
    column_names,
    guarded,
    lines_of,
    rows_of,
    table_text,
    text_of,
)
from gemdb.common.text import Encoding
from gemdb.errors import InputError, reading


class Record(NamedTuple):
    """One row: its line in the file, and its text by column name."""

    line: int
    fields: dict[str, str]


class RecordList(list[Record]):
    """The rows of a table, with the `encoding` that it was read in."""

    encoding: Encoding


def read_records(
    source: str | os.PathLike[str] | bytes,
    *,
    required: Sequence[str | tuple[str, ...]],
    name: str = "table",
    encoding: str | None = None,
) -> RecordList:
    """Read a table of text from a path, or from bytes that errors will call `name`.

    The header is the first row with every `required` column; a tuple there asks for any one of
    its names. Column names come back in lower case. `encoding` is detected if it is not given.

    >>> read_records(b"My hums\\n\\nQuery;Song\\na.wav;ode", required=["query", "song"])
    [Record(line=4, fields={'query': 'a.wav', 'song': 'ode'})]
    """
    name = name if isinstance(source, bytes) else str(source)
    records = RecordList()
    with reading(name):
        text, records.encoding = table_text(source, encoding, name)
        separator, top = _find_header(text, required)
        header = _names(top)
        for column, count in Counter(filter(None, header)).items():
            if count > 1:
                raise InputError(f"two columns are named {column!r}", line=top.line)
        for row in rows_of(lines_of(text), separator, strict_after=top.line):
            if row.line > top.line and _names(row) != header:
                check_width(row, len(header))
                cells = zip_longest(header, map(text_of, row.cells), fillvalue="")
                records.append(Record(row.line, {column: cell for column, cell in cells if column}))
    return records


def table_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Return a CSV file that `read_records` reads back unchanged, and that Excel opens as UTF-8.

    Text that a spreadsheet would take for a formula gets an apostrophe.
    """
    output = io.StringIO()
    writer = csv.writer(output)
    for row in (header, *rows):
        writer.writerow(map(guarded, row))
    return output.getvalue().encode("utf-8-sig", errors="replace")


def id_finder(ids: Iterable[str]) -> Mapping[str, str]:
    """The ids, each by itself and by what a spreadsheet makes of it: `00042` is saved as `42`."""
    exact = {id: id for id in ids}
    shortened = [(id.lstrip("0") or "0", id) for id in exact if id.isdecimal()]
    counts = Counter(short for short, _ in shortened)
    return {short: id for short, id in shortened if counts[short] == 1} | exact


def _find_header(text: str, required: Sequence[str | tuple[str, ...]]) -> tuple[str, Row]:
    """The first row that names the `required` columns, and the separator under which it does."""
    choices = [(column,) if isinstance(column, str) else column for column in required]
    head = list(islice(lines_of(text), HEAD_ROWS))
    found = [
        (separator, row)
        for separator in SEPARATORS
        for row in rows_of(head, separator)
        if all(set(names) & set(_names(row)) for names in choices)
    ]
    if not found:
        wanted = " and ".join(" or ".join(map(repr, names)) for names in choices)
        raise InputError(f"no header row names the columns {wanted}; add one")
    return min(found, key=lambda pair: (pair[1].line, -len(pair[1].cells)))


def _names(row: Row) -> list[str]:
    return [name.lower() for name in column_names(row.cells)]
