"""Tables of text under named columns, read and written."""

import csv
import io
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from gemdb.common.tables.cells import (
    SAMPLE_ROWS,
    SEPARATORS,
    Row,
    Source,
    column_names,
    guarded,
    load,
    rows_of,
    text_of,
)
from gemdb.common.text import file_errors
from gemdb.errors import InputError


class Record(NamedTuple):
    """One row: its line in the file, and its text by column name."""

    line: int
    fields: dict[str, str]


def read_records(
    source: Source,
    *,
    required: Sequence[str | tuple[str, ...]],
    name: str = "table",
    encoding: str | None = None,
) -> list[Record]:
    """Read a table of text from a path, or from bytes that errors will call `name`.

    The header is the first row with every `required` column; a tuple there asks for any one of
    its names. Column names come back in lower case. `encoding` is detected if it is not given.

    >>> read_records(b"My hums\\n\\nQuery;Song\\na.wav;ode", required=["query", "song"])
    [Record(line=4, fields={'query': 'a.wav', 'song': 'ode'})]
    """
    text, name = load(source, name, encoding)
    choices = [(column,) if isinstance(column, str) else column for column in required]
    found = [
        (row.line, -len(row.cells), separator, row)
        for separator in SEPARATORS.strip(" ")
        for row in islice(rows_of(text, separator, name), SAMPLE_ROWS)
        if all(set(names) & set(column_names(row.cells)) for names in choices)
    ]
    if not found:
        wanted = " and ".join(" or ".join(map(repr, names)) for names in choices)
        raise InputError(f"no header row names the columns {wanted}; add one", name)
    *_, separator, top = min(found)
    header = column_names(top.cells)
    for column, count in Counter(filter(None, header)).items():
        if count > 1:
            raise InputError(f"two columns are named {column!r}", name, top.line)
    rows = rows_of(text, separator, name, strict_after=top.line)
    return [
        _record(row, header, name)
        for row in rows
        if row.line > top.line and column_names(row.cells) != header
    ]


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text. Text that a spreadsheet would take for a formula gets an apostrophe."""
    output = io.StringIO()
    writer = csv.writer(output)
    for row in (header, *rows):
        writer.writerow(map(guarded, row))
    return output.getvalue()


def write_table(
    path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """Write a CSV file that `read_records` reads back unchanged, and that Excel opens as UTF-8."""
    data = format_table(header, rows).encode("utf-8-sig", errors="replace")
    with file_errors(path), open(path, "wb") as file:
        file.write(data)


def id_finder(ids: Iterable[str]) -> Mapping[str, str]:
    """Map each id to itself, and from what a spreadsheet makes of it: `00042` is saved as `42`."""
    exact = {id: id for id in ids}
    shortened = [(id.lstrip("0") or "0", id) for id in exact if id.isdecimal()]
    counts = Counter(short for short, _ in shortened)
    return {short: id for short, id in shortened if counts[short] == 1} | exact


def _record(row: Row, header: list[str], name: str) -> Record:
    if len(row.cells) > len(header):
        raise InputError(
            f"{name}, line {row.line}: {len(row.cells)} cells under {len(header)} column names; "
            "name every column, and put quotes around text that holds the separator"
        )
    cells = row.cells + [""] * (len(header) - len(row.cells))
    pairs = zip(header, cells, strict=True)
    return Record(row.line, {column: text_of(cell) for column, cell in pairs if column})
