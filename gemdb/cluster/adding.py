"""One call of `add` on a sharded catalogue.

The caller loads files and settles ids. The workers parse the files, and index the songs.
"""

import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from gemdb.cluster import entries
from gemdb.cluster.entries import Feed
from gemdb.cluster.ledger import settle, unsettle
from gemdb.cluster.manifest import Manifest
from gemdb.cluster.peers import Peers
from gemdb.cluster.plan import Plan
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import SENT_BYTES, at_once
from gemdb.common.text import read_bytes
from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.music.read import Reading
from gemdb.songs import sources
from gemdb.songs.adding import UNCHANGED, Addition, AddReport, Options, Progress
from gemdb.songs.files import Files, Known
from gemdb.songs.indexes import Indexes
from gemdb.songs.metadata import with_fields
from gemdb.songs.sources import Content, File, Skipped, Source
from gemdb.songs.writer import BATCH_NOTES, BATCH_SONGS
from gemdb.storage import Store

FILES_A_WORKER = 200  # Parsed in one round: enough to dwarf the cost of a task.
FIRST_BATCH = 0.25  # Of a usual one, since the workers are idle until it comes.
TASKS_A_WORKER = 2  # So that a worker with quick files takes on more.


class Loaded(NamedTuple):
    """A file to parse. `sound` is a recording's bytes, or None if it is to be read at its path."""

    file: File
    content: Content
    track: int | str | None = None
    sound: bytes | None = None


class ShardedAddition(Addition):
    """Its store is the ledger, and its writer a `Plan`. The manifest's folder must be locked."""

    def __init__(self, ledger: Store, shards: Shards, feed: Feed, options: Options):
        super().__init__(ledger, Indexes(), options)
        self._shards = shards
        self._feed = feed
        self._manifest = Manifest.read(shards.folder)
        first = max(self._manifest.next_number, entries.next_number(shards.ask_all))
        unfinished = first if self._manifest.unfinished is None else self._manifest.unfinished
        self._interrupted = range(unfinished, first)  # Numbers given by calls that did not end.
        self._plan: Any = Plan(shards, first)
        self._loaded: list[Loaded] = []
        self._loaded_bytes = 0
        self._alone = False
        self._scale = feed.scale * FIRST_BATCH

    def run(self, source: Source, progress: Progress | None) -> AddReport:
        settle(self._store, landed=False)
        report = super().run(source, progress)
        self._feed.finish()
        settle(self._store, landed=True)
        self._note(unfinished=None)
        return report

    def _take(self, item: Song | File | Skipped, *, alone: bool) -> None:
        self._alone = alone
        if isinstance(item, Song) and self._loaded:
            self._parse()
        super()._take(item, alone=alone)
        most = FILES_A_WORKER * len(self._shards.workers.living()) if self._loaded else 1
        if len(self._loaded) >= most or self._loaded_bytes >= SENT_BYTES:
            self._parse()

    def _read(self, file: File) -> None:
        content = sources.load(file)
        sound = None
        if content.score is None and os.path.getsize(file.path) <= SENT_BYTES:
            sound = read_bytes(file.path, limit=SENT_BYTES)
        self._loaded.append(Loaded(file, content, sound=sound))
        self._loaded_bytes += len(content.score or sound or b"")

    def _parse(self) -> None:
        """Have the workers parse those of the loaded files that are new or changed."""
        loaded, self._loaded, self._loaded_bytes = self._loaded, [], 0
        wanted = []
        with self._store.read() as self._plan.transaction:
            files = Files(self._plan)
            self._plan.fetch(_ids(files.at(each.file.real) for each in loaded))
            for file, content, _, sound in loaded:
                if self._is_unchanged(files, file, content.digest):
                    self._skip(file, UNCHANGED)
                else:
                    track = self._track_for(files, file, content.digest)
                    wanted.append(Loaded(file, content, track, sound))
        for (file, content, track, _), reading in zip(wanted, self._readings(wanted), strict=True):
            if isinstance(reading, Reading):
                self._accept(file, content.digest, track, reading)
            elif self._alone and file.named:
                raise InputError(f"{file.path}: {reading}")
            else:
                self._skip(file, reading)

    def _readings(self, wanted: list[Loaded]) -> list[Reading | str]:
        def read(part: list[Loaded]) -> list[Reading | str]:
            if all(each.content.score is not None or each.sound for each in part):
                return self._shards.run(_read_all, part, on=())
            return _read_all(None, part)

        size = len(wanted) // (TASKS_A_WORKER * len(self._shards.workers.living()) or 1) + 1
        parts = [wanted[first : first + size] for first in range(0, len(wanted), size)]
        return [reading for part in at_once(read, parts) for reading in part]

    def _is_due(self) -> bool:
        late, scale = self._due is not None and time.monotonic() > self._due, self._scale
        return late or self._notes >= BATCH_NOTES * scale or len(self._batch) >= BATCH_SONGS * scale

    def _commit(self) -> None:
        """The ledger is written first, so that no song is ever in a shard without its file."""
        if self._loaded:
            self._parse()
        batch, self._batch, self._notes, self._due = self._batch, [], 0, None
        if not batch:
            return
        reads = [item for item in batch if not isinstance(item, Song)]
        songs = [
            song for item in batch for song in ([item] if isinstance(item, Song) else item.songs)
        ]
        with self._store.write() as self._plan.transaction:
            files = Files(self._plan)
            before = [files.at(r.file.real) or files.like(r.file, r.digest) for r in reads]
            self._plan.fetch([*(song.id for song in songs), *_ids(before)])
            self._write(self._plan, batch)
            changed = [
                (path, known.ids if known else {})
                for read, known in zip(reads, before, strict=True)
                for path in {read.file.real, known.path if known else read.file.real}
            ]
            unsettle(self._plan.transaction, changed)
            self._note(unfinished=self._interrupted.start)
        self._feed.send(*self._plan.take())
        self._scale = self._feed.scale

    def _write_song(self, writer: Any, song: Song) -> None:
        """A song that an interrupted call has written is not taken: this call is its retry."""
        number = writer.find(song.id)
        if (
            number is not None
            and number in self._interrupted
            and writer.song(number) == with_fields(song, self._metadata.fields(song.id))
        ):
            self._report.added.append(song.id)
        else:
            super()._write_song(writer, song)

    def _note(self, *, unfinished: int | None) -> None:
        noted = self._manifest._replace(next_number=self._plan.next_number, unfinished=unfinished)
        noted.write(self._shards.folder)


def _ids(files: Iterable[Known | None]) -> list[str]:
    return [id for known in files if known for id in known.ids.values()]


def _read_all(_: Peers | None, part: list[Loaded]) -> list[Reading | str]:
    """Each file's songs, or the reason why it has none."""
    readings: list[Reading | str] = []
    with tempfile.TemporaryDirectory(prefix="gemdb-") as scratch:
        for file, content, track, sound in part:
            if sound is not None:
                file = file._replace(path=os.path.join(scratch, file.name))
                Path(file.path).write_bytes(sound)
            try:
                readings.append(sources.songs_in(file, content, track))
            except InputError as error:
                readings.append(str(error).removeprefix(f"{file.path}: "))
    return readings
