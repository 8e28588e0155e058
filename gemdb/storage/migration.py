"""The header that says what a database is, and the migration of older formats to the current one.

A migration is one transaction, so a process that is killed midway leaves the old format whole. It
names the old tables and their fields itself, because the rest of gemdb knows only the current ones.
A damaged record stays damaged, for `check` to report.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from gemdb.errors import DamageError, FormatError
from gemdb.storage.metadata import MetadataTable
from gemdb.storage.tables import Transaction

FORMAT_VERSION = 2
# Nothing can be read without the header, so it is kept twice, under names that sort far apart.
HEADER_TABLES = ("gemdb", "spare")
HEADER_KEY = 0
SONGS_AT_ONCE = 4096  # Bounds the memory of a migration.

Settings = Mapping[str, Any]


class Header(NamedTuple):
    """`kind` is "songs" or "series". The `settings` are fixed when the database is made."""

    kind: str
    settings: Settings
    format: int = FORMAT_VERSION

    def write(self, transaction: Transaction) -> None:
        for table in HEADER_TABLES:
            transaction.table(table).put(HEADER_KEY, self._asdict())

    @staticmethod
    def is_whole(transaction: Transaction) -> bool:
        return all(any(transaction.table(table).values()) for table in HEADER_TABLES)

    @classmethod
    def read(cls, transaction: Transaction) -> "Header":
        for table in HEADER_TABLES:
            with suppress(DamageError):
                if (stored := transaction.table(table).get(HEADER_KEY)) is not None:
                    break
        else:
            raise FormatError(
                f"{transaction.name} is not a gemdb database, or is damaged beyond repair"
            )
        if stored["format"] > FORMAT_VERSION:
            raise FormatError(
                f"{transaction.name} has format {stored['format']}, and this gemdb reads up to "
                f"{FORMAT_VERSION}; upgrade gemdb"
            )
        return cls(stored["kind"], stored["settings"], stored["format"])


def migrate(transaction: Transaction) -> None:
    """Rewrite a database in the current format, if it has an older one."""
    header = Header.read(transaction)
    if header.format == 1:
        if header.kind == "songs":
            _convert_songs(transaction, _convert_files(transaction))
            _renumber_lines(transaction)
            transaction.table("text").clear()  # It is made anew with the indexes.
        else:
            _move_recording_metadata(transaction)
        header._replace(format=FORMAT_VERSION).write(transaction)


def _convert_files(transaction: Transaction) -> dict[int, str]:
    """Give each known file a list of its tunes, and return the files' paths by their numbers.

    Format 1 had a file's `ids` and the `fields` that the user set, both by the id in the file.
    """
    files, keys, songs = (transaction.table(name) for name in ("file", "file keys", "song"))
    numbers, unsettled = transaction.table("id"), transaction.table("unsettled")
    interrupted = dict(unsettled.values())  # Only in the file registry of a sharded database.
    paths = {}
    for path, name, number, digest, track, ids, fields in sorted(files.values(), key=itemgetter(2)):
        if path in interrupted:
            digest, ids = b"", interrupted[path] | ids
        tunes = []
        for own_id, id in ids.items():
            label, is_removed = own_id.removeprefix(os.path.splitext(name)[0]), False
            with suppress(DamageError):  # Its song was removed if another one now has its id.
                is_removed = id in numbers and songs.get(numbers.get(id)[0], [number])[-1] != number
            edits = {name: value for name, value in fields.get(own_id, {}).items() if name != "id"}
            tunes.append([label, id, ["", b"", b""], int(is_removed), edits, False])
            if not is_removed:
                keys.put(f"i{id}", [path])
        files.put(path, [path, path, digest, "", 0, track, None, tunes, "", number])
        keys.put(f"c{digest.hex()}", [*keys.get(f"c{digest.hex()}", []), path])
        paths[number] = path
    if paths:
        keys.put("format 1", list(paths.values()))  # `gemdb.songs.inheriting` completes them.
    transaction.table("content").clear()
    unsettled.clear()
    return paths


def _convert_songs(transaction: Transaction, paths: dict[int, str]) -> None:
    """In format 1, a song's record held its metadata, and the number of its file."""
    records, metadata = transaction.table("song"), MetadataTable(transaction, "metadata", 16)
    damaged = set(records.damaged())
    numbers = iter([number for number in records.keys() if number not in damaged])  # noqa: SIM118
    while batch := {number: records.get(number) for number in islice(numbers, SONGS_AT_ONCE)}:
        metadata.replace({number: record.pop(3) for number, record in batch.items()})
        for number, (*record, file) in batch.items():
            records.put(number, [*record, paths.get(file)])


def _renumber_lines(transaction: Transaction) -> None:
    """Format 1 set 4 owners aside for each song, and format 2 sets 16 aside."""
    old, new = transaction.table("~notes"), transaction.table("~lines")
    for owner in list(old.keys()):
        number, line = divmod(owner, 4)
        with suppress(DamageError):  # The line is then missing, which is damage too.
            new.put_raw(16 * number + line, old.get_raw(owner) or b"")
        old.delete(owner)
    # The indexes hold the old owners. With this mark, they are rebuilt before their next use.
    state = transaction.table("state")
    if 1 in state:
        state.put(1, {"format": 1})


def _move_recording_metadata(transaction: Transaction) -> None:
    """In format 1, a recording's metadata was the last field of its record."""
    records = transaction.table("recordings")
    metadata = MetadataTable(transaction, "recording metadata", 1)
    for name, number, size, per_chunk, fields in list(records.values()):
        records.put(name, (name, number, size, per_chunk))
        metadata.replace({number: fields})
