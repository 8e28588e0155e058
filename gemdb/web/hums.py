"""The hums that people asked to keep: a folder of recordings, and the table of their labels."""

import os
import zipfile
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import IO

from gemdb.common.tables import format_table, read_records
from gemdb.errors import InputError, NotFoundError, StorageError
from gemdb.storage.folder import explained, locked, write_whole

TABLE = "hums.csv"
ORPHANS = "hums-of-missing-songs.csv"
COLUMNS = ("query", "song", "singer", "kept")

Row = dict[str, str]


class KeptHums:
    """The folder is made when the first hum is kept. Several processes may share it.

    Its table is the one that `gemdb evaluate` reads, and columns that people add to it are kept.
    A recording is on disk before its row is, and is deleted after it, so a crash spoils no row.
    """

    def __init__(self, folder: str | os.PathLike[str]):
        self.folder = Path(folder).expanduser().absolute()

    def rows(self) -> dict[str, Row]:
        """The rows by id, oldest first. An id is the name of the recording, less its suffix."""
        table = self.folder / TABLE
        try:
            records = read_records(table, required=COLUMNS[:2]) if table.exists() else []
        except (InputError, OSError) as error:
            raise StorageError(str(error)) from None
        rows: dict[str, Row] = {}
        for line, fields in records:
            id = os.path.splitext(name := fields["query"])[0]
            if not id or id in rows or Path(name).name != name:
                raise StorageError(
                    f"{table}, line {line}: each row must name a file of its own in that folder; "
                    "mend the row, or keep labels in another folder"
                )
            rows[id] = dict.fromkeys(COLUMNS, "") | fields
        return rows

    def keep(self, recording: bytes, suffix: str, *, song: str, singer: str) -> tuple[str, Row]:
        """Keep a hum, and return its id and row. The same hum again only changes its label."""
        id = sha256(recording).hexdigest()[:16]
        kept = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with explained(str(self.folder)):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._locked(exclusive=True) as rows:
            row = rows.pop(id, {"query": id + suffix})
            rows[id] = row | {"song": song, "singer": singer, "kept": kept}
            write_whole(self.folder / row["query"], recording)
            self._write(rows)
        return id, rows[id]

    def recording(self, id: str) -> Path:
        file = self.folder / _row(self.rows(), id)["query"]
        if not file.is_file():
            raise NotFoundError(f"the recording of the hum {id!r} was deleted")
        return file

    def delete(self, id: str | None) -> None:
        """Delete a hum with its recording or, for None, all of them."""
        with self._locked(exclusive=True) as rows:
            unwanted = dict(rows) if id is None else {id: _row(rows, id)}
            if unwanted:
                self._write({id: row for id, row in rows.items() if id not in unwanted})
            for row in unwanted.values():
                (self.folder / row["query"]).unlink(missing_ok=True)

    def export(self, target: IO[bytes], songs: Container[str]) -> None:
        """Write a ZIP file. Hums of songs that are gone, which `evaluate` refuses, go apart."""
        with self._locked(exclusive=False) as rows, zipfile.ZipFile(target, "w") as archive:
            whole = [row for row in rows.values() if (self.folder / row["query"]).is_file()]
            for row in whole:
                archive.write(self.folder / row["query"], row["query"])
            gone = {song for song in {row["song"] for row in whole} if song not in songs}
            archive.writestr(TABLE, _table([row for row in whole if row["song"] not in gone]))
            if gone:
                archive.writestr(ORPHANS, _table([row for row in whole if row["song"] in gone]))

    @contextmanager
    def _locked(self, *, exclusive: bool) -> Iterator[dict[str, Row]]:
        if not self.folder.exists():
            yield {}
            return
        with locked(self.folder, exclusive=exclusive), explained(str(self.folder)):
            yield self.rows()

    def _write(self, rows: dict[str, Row]) -> None:
        write_whole(self.folder / TABLE, _table(list(rows.values())))


def _row(rows: dict[str, Row], id: str) -> Row:
    if id not in rows:
        raise NotFoundError(f"no kept hum has the id {id!r}")
    return rows[id]


def _table(rows: Sequence[Row]) -> bytes:
    header = list(dict.fromkeys([*COLUMNS, *(column for row in rows for column in row)]))
    text = format_table(header, ([row.get(column, "") for column in header] for row in rows))
    return text.encode("utf-8-sig", errors="replace")
