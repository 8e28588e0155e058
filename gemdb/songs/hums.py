"""The hums that people asked to keep: a folder of recordings, and the table of their labels."""

import os
import secrets
import shutil
import zipfile
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

from gemdb.common import system
from gemdb.common.tables import read_records, table_bytes
from gemdb.errors import InputError, NotFoundError, StorageError
from gemdb.storage.folder import copy, explained, is_vacant, locked, write_whole
from gemdb.storage.store import folder_of

HUMS_SUFFIX = ".hums"  # Added to a database's path, it names the folder of that database's hums.
TABLE = "hums.csv"
MISSING_SONGS_TABLE = "hums-of-missing-songs.csv"
COLUMNS = ("query", "song", "singer", "kept")

LabelRow = dict[str, str]


class LabelChange(NamedTuple):
    """The row of the hum with this `id`, `before` and `after` a change. A new hum had none."""

    id: str
    before: LabelRow | None
    after: LabelRow


class KeptHums:
    """Recordings in `folder`, with a table that says which song each one is.

    The folder is made when the first hum is kept, and several processes may share it. The table
    is the one that `gemdb evaluate` reads, and columns that people add to it are preserved.
    A recording is written before its row and deleted after it, so no crash leaves a row without
    its recording.
    """

    def __init__(self, folder: str | os.PathLike[str]):
        self.folder = Path(folder).expanduser().absolute()

    @classmethod
    def beside(cls, database: str | os.PathLike[str]) -> "KeptHums":
        """The hums of the database at the path `database`, in their default folder."""
        return cls(f"{Path(database)}{HUMS_SUFFIX}")

    def rows(self) -> dict[str, LabelRow]:
        """Each hum's `{column: text}`, oldest first, by id: its file's name without the suffix."""
        table = self.folder / TABLE
        try:
            records = read_records(table, required=COLUMNS[:2]) if table.exists() else []
        except (InputError, OSError) as error:
            raise StorageError(str(error)) from None
        rows: dict[str, LabelRow] = {}
        for line, fields in records:
            id = os.path.splitext(name := fields["query"])[0]
            if not id or id in rows or Path(name).name != name:
                raise StorageError(
                    f"{table}, line {line}: each row must name a file of its own in that folder; "
                    "mend the row, or keep labels in another folder"
                )
            rows[id] = dict.fromkeys(COLUMNS, "") | fields
        return rows

    def keep(self, recording: bytes, name: str | None, *, song: str, singer: str) -> LabelChange:
        """Keep a hum, and return the change. The same hum again gets the new song.

        `recording` is the content of the file called `name` or, if `name` is None, a typed melody.
        `song` is the id of the song that was hummed, and `singer` is who hummed it. A hum that
        has a singer already keeps that one.
        """
        id = sha256(recording).hexdigest()[:16]
        kept = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with explained(str(self.folder)):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked(exclusive=True) as rows:
            before = rows.pop(id, None)
            row = before or {"query": id + _safe_suffix(name), "singer": ""}
            rows[id] = row | {"song": song, "singer": row["singer"] or singer, "kept": kept}
            write_whole(self.folder / row["query"], recording)
            self._write(rows)
            return LabelChange(id, before, self.rows()[id])

    def relabel(
        self, id: str, *, song: str | None = None, singer: str | None = None
    ) -> LabelChange:
        """Give the hum with this `id` another `song` or `singer`, and return the change."""
        given = {"song": song, "singer": singer}
        with self._locked(exclusive=True) as rows:
            before = _row(rows, id)
            rows[id] = before | {name: text for name, text in given.items() if text is not None}
            self._write(rows)
            return LabelChange(id, before, self.rows()[id])

    def undo(self, change: LabelChange) -> bool:
        """Take back a `change`, unless the hum's row has changed since. Return whether it did.

        The hum gets its former row. It is deleted only if that change was the first to keep it.
        """
        with self._locked(exclusive=True) as rows:
            if rows.get(change.id) != change.after:
                return False
            if change.before is None:
                self._delete(rows, [change.id])
            else:
                self._write(rows | {change.id: change.before})
        return True

    def recording(self, id: str) -> Path:
        """The file of the hum with this `id`."""
        file = self.folder / _row(self.rows(), id)["query"]
        if not file.is_file():
            raise NotFoundError(f"the recording of the hum {id!r} was deleted")
        return file

    def delete(self, id: str | None) -> None:
        """Delete the row and the recording of the hum with this `id` or, for None, of every hum."""
        with self._locked(exclusive=True) as rows:
            self._delete(rows, list(rows) if id is None else [id])

    def export(self, target: IO[bytes], songs: Container[str]) -> None:
        """Write the recordings and their table to `target` as a ZIP file.

        `songs` holds the ids of the songs that exist; a database will do. Hums of any other song
        are listed in a second table, because `evaluate` refuses an unknown song.
        """
        with self._locked(exclusive=False) as rows, zipfile.ZipFile(target, "w") as archive:
            present = [row for row in rows.values() if (self.folder / row["query"]).is_file()]
            for row in present:
                # Unlike `write`, this marks the file as one that only its owner may read.
                archive.writestr(row["query"], (self.folder / row["query"]).read_bytes())
            gone = {song for song in {row["song"] for row in present} if song not in songs}
            archive.writestr(TABLE, _table([row for row in present if row["song"] not in gone]))
            if gone:
                archive.writestr(
                    MISSING_SONGS_TABLE, _table([row for row in present if row["song"] in gone])
                )

    @contextmanager
    def backing_up(self, database: str | os.PathLike[str]) -> Iterator[None]:
        """Copy the hums, if there are any, beside a backup that the block makes at `database`.

        They appear whole when the block ends, and not at all if it raises.
        """
        if not self.folder.is_dir():
            yield
            return
        target = self.beside(folder_of(database)).folder
        with explained(str(target)):
            if not is_vacant(target):
                raise InputError(f"{target} already exists; back up to a new path")
            unfinished = target.with_name(f"unfinished-{secrets.token_hex(4)}{HUMS_SUFFIX}")
            try:
                with locked(self.folder, exclusive=False):
                    copy(self.folder, unfinished)
                yield
                shutil.rmtree(target, ignore_errors=True)
                system.replace(unfinished, target)
            finally:
                shutil.rmtree(unfinished, ignore_errors=True)

    @contextmanager
    def _locked(self, *, exclusive: bool) -> Iterator[dict[str, LabelRow]]:
        if not self.folder.exists():
            yield {}
            return
        with locked(self.folder, exclusive=exclusive), explained(str(self.folder)):
            yield self.rows()

    def _delete(self, rows: dict[str, LabelRow], ids: list[str]) -> None:
        unwanted = {id: _row(rows, id) for id in ids}
        if unwanted:
            self._write({id: row for id, row in rows.items() if id not in unwanted})
        for row in unwanted.values():
            system.delete(self.folder / row["query"])

    def _write(self, rows: dict[str, LabelRow]) -> None:
        write_whole(self.folder / TABLE, _table(list(rows.values())))


def _safe_suffix(name: str | None) -> str:
    """A file's suffix is kept only if a query can have it, so that no export holds a program."""
    from gemdb.audio import decode
    from gemdb.music import read

    if name is None:
        return ".txt"
    suffix = os.path.splitext(name)[1].lower()
    return suffix if suffix in decode.SUFFIXES | (read.SUFFIXES - {".xml"}) | {".pv"} else ".dat"


def _row(rows: dict[str, LabelRow], id: str) -> LabelRow:
    if id not in rows:
        raise NotFoundError(f"no kept hum has the id {id!r}")
    return rows[id]


def _table(rows: Sequence[LabelRow]) -> bytes:
    header = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
    return table_bytes(header, ([row.get(column, "") for column in header] for row in rows))
