"""A table with an `abc` column, as the big folk collections are published: a tune in each row."""

import codecs
import re
from collections.abc import Mapping
from itertools import islice

from gemdb.common.tables import read_records
from gemdb.errors import InputError
from gemdb.music.formats.abc.book import (
    MAX_TUNES,
    WrittenTune,
    check_tune_count,
    split_header,
    unique_numbers,
    with_line_feeds,
)

# For each of ABC's fields, the columns that may hold it. The first that has a value is taken.
_COLUMNS = {
    "T": ("title", "name"),
    "R": ("rhythm", "type"),
    "M": ("metre", "meter", "time signature", "time_signature"),
    "L": ("unit note length", "unit_note_length"),
    "W": ("lyrics",),
    "K": ("key", "mode"),
}
_ID_COLUMNS = ("setting_id", "id", "x", "tune_id")
_KNOWN_COLUMNS = {*_COLUMNS["K"], *_COLUMNS["M"], *_COLUMNS["T"]}
_UNIT = "1/8"  # Collections leave it out because it is the same for all their tunes.
_MAX_LINES = 1_500_000  # A spreadsheet may save a million empty rows.
_HEADER_LINES = 10  # Room for a title above the header.
_HEADER = re.compile(rb'(?i)(?:[^|:]*[,;\t])? *"?abc"? *(?:[,;\t][^|]*)?')
_ROW = re.compile(rb'(?=[^,;\s\0])(?:"[^"]*+"|[^"\r\n]++)++')  # To count them before they are read.
# What a spreadsheet makes of a metre, such as 06-Aug for 6/8.
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+.*|\d+[-. ]+[^\W\d]{3,}\.?|[^\W\d]{3}-\d+")
_KEY_LINE = re.compile(r"(?m)^ *K:")


def is_tune_table(head: bytes) -> bool:
    """Whether a file that starts with `head` has a header row with a column named `abc`."""
    lines = head.removeprefix(codecs.BOM_UTF8).lstrip(b"\xff\xfe").splitlines()[:_HEADER_LINES]
    for position, line in enumerate(lines):
        if re.match(rb" *[XK]:", line):
            break
        if _HEADER.fullmatch(line):
            # The notes a, b and c may also begin a typed melody, and "abc" be a row's label.
            cells = set(re.findall(r"\w+", line.decode("latin-1").lower()))
            has_music = re.search(rb"\||K:", b"".join(lines[position + 1 :]))
            return bool(cells & _KNOWN_COLUMNS or (has_music and re.search(rb"[H-Zh-z]", head)))
    return False


def table_tunes(data: bytes, name: str, encoding: str) -> list[WrittenTune]:
    """The tune in each row of the table in the file `name`, with the row's other cells."""
    if max(data.count(b"\n"), data.count(b"\r")) > _MAX_LINES:
        raise InputError(f"over the limit of {_MAX_LINES:,} lines in a table of tunes; split it")
    check_tune_count(len(list(islice(_ROW.finditer(data), _HEADER_LINES, 2 * MAX_TUNES))))
    records = read_records(data, required=["abc"], name=name, encoding=encoding)
    for line, row in records:
        if any(_DATE.fullmatch(row.get(column, "")) for column in _COLUMNS["M"]):
            raise InputError(
                "a spreadsheet has turned the metre into a date; import that column as text",
                line=line,
            )
    rows = [row for _, row in records]
    check_tune_count(len(rows))
    if not rows:
        raise InputError("the table has no rows under its header")
    column = next((column for column in _ID_COLUMNS if column in rows[0]), "")
    numbers = unique_numbers(row.get(column, "") for row in rows)
    return [_tune(number, row) for number, row in zip(numbers, rows, strict=True)]


def _tune(number: str, row: Mapping[str, str]) -> WrittenTune:
    """Write out a row as a tune. A cell holds music alone, or a whole tune with its own header."""
    others = {column: value for column, value in row.items() if value and column != "abc"}
    given = {}
    for letter, columns in _COLUMNS.items():
        if column := next((column for column in columns if column in others), None):
            given[letter] = others.pop(column)
    if re.fullmatch(r"(?i)[A-G][#b♯♭]?", given.get("K", "")) and others.get("mode", "").isalpha():
        given["K"] += f" {others.pop('mode')}"  # The tonic and the mode have a column each.
    music = with_line_feeds(row["abc"])
    if "\n" not in music:
        music = re.sub(r"(?:\\r)?\\n", "\n", music)  # Some exports escape their line breaks.
    own_header, _ = split_header(music)
    if _KEY_LINE.search(own_header):
        given.pop("K", None)
    else:
        given = {"L": _UNIT} | given
    lines = [
        f"{letter}:{line}".replace("%", r"\%")
        for letter, value in given.items()
        if f"\n{letter}:{value}\n" not in f"\n{own_header}"
        for line in (value.splitlines() if letter == "W" else [" ".join(value.split())])
    ]
    return WrittenTune(number, "\n".join([*lines, music]), others)
