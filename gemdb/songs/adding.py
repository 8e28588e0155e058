"""One call of `add`: read the sources, and commit their songs a batch at a time."""

import os
import time
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from typing import Any, NamedTuple

from gemdb.common.checks import optional_callback, whole_number
from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.music.read import Reading
from gemdb.songs import sources
from gemdb.songs.files import Files, Known
from gemdb.songs.indexes import Indexes
from gemdb.songs.metadata import Given, Metadata, with_fields
from gemdb.songs.records import SongTables
from gemdb.songs.sources import File, Skipped, Source
from gemdb.songs.writer import BATCH_NOTES, BATCH_SONGS, Writer
from gemdb.storage import Store

COMMIT_SECONDS = 5  # The most reading of files that a crash can waste.
UNCHANGED = "unchanged"

Progress = Callable[[int, int | None], object]


class AddReport(NamedTuple):
    """The ids of the songs that were added and updated, and what was skipped, with reasons."""

    added: list[str]
    updated: list[str]
    skipped: list[Skipped]

    @property
    def refused(self) -> list[Skipped]:
        """What was skipped for any other reason than that it is stored already and unchanged."""
        return [each for each in self.skipped if each.reason != UNCHANGED]

    def to_json(self) -> dict[str, Any]:
        """Return `added`, `updated`, and the `source` and `reason` of each of `skipped`."""
        return self._asdict() | {"skipped": [each._asdict() for each in self.skipped]}

    def __repr__(self) -> str:
        added, updated, skipped = len(self.added), len(self.updated), len(self.skipped)
        return f"<{added:,} added, {updated:,} updated, {skipped:,} skipped>"


class Options(NamedTuple):
    """As `Database.add` describes them."""

    replace: bool = False
    track: int | str | None = None
    metadata: Given = None


class _Read(NamedTuple):
    """A file's songs, waiting for the next commit. `failed` are the ids of tunes that gave none."""

    file: File
    digest: bytes
    track: int | str | None
    songs: list[Song]
    failed: list[str]


def validate_source(
    source: Source, *, track: int | str | None = None, metadata: Given = None
) -> None:
    """Raise the `InputError` that `Database.add` would for bad options or for one bad file.

    The parameters are those of `add`. Call it before making a database, so that a mistake leaves
    no empty one behind.
    """
    track = _checked_track(track)
    Metadata(metadata)
    if sources.is_path(source):
        file = next(sources.expand(source, set()), None)
        if isinstance(file, File) and file.named:
            sources.songs_in(file, sources.load(file), track)


def _checked_track(track: int | str | None) -> int | str | None:
    return (
        track if track is None or isinstance(track, str) else whole_number(track, "track", least=1)
    )


class Addition:
    """Files are read outside any transaction, so other writers wait only for the commits."""

    def __init__(self, store: Store, indexes: Indexes, options: Options):
        store.require_writable()
        options = options._replace(track=_checked_track(options.track))
        self._store = store
        self._indexes = indexes
        self._options = options
        self._metadata = Metadata(options.metadata)
        self._report = AddReport([], [], [])
        self._suffixes: dict[str, int] = {}  # The last one tried for each id.
        self._batch: list[Song | _Read] = []
        self._notes = 0
        self._due: float | None = None  # When the files in the batch are to be committed.

    def run(self, source: Source, progress: Progress | None) -> AddReport:
        optional_callback(progress, "progress")
        ignored = {
            os.path.realpath(path) for path in (self._store.path, self._metadata.path) if path
        }
        items: Iterable[Song | File | Skipped] = sources.expand(source, ignored)
        if isinstance(source, Sequence | Set) or not isinstance(source, Iterable):
            items = list(items)
        size = self._store.size()
        total = len(items) if isinstance(items, list) else None
        try:
            for done, item in enumerate(items, 1):
                self._take(item, alone=sources.is_path(source))
                if self._is_due():
                    self._commit()
                if progress is not None:
                    progress(done, total)
        except KeyboardInterrupt:
            self._commit()  # So that the next run resumes here.
            raise
        self._commit()
        self._store.trim(grown_from=size)
        if unused := self._metadata.unused():
            reason = f"no song was given for {len(unused):,} of its rows, such as {unused[0]!r}"
            self._report.skipped.append(Skipped(self._metadata.name, reason))
        return self._report

    def _take(self, item: Song | File | Skipped, *, alone: bool) -> None:
        if isinstance(item, Skipped):
            self._report.skipped.append(item)
        elif isinstance(item, Song):
            self._queue(item, [item])
        else:
            try:
                self._read(item)
            except InputError as error:
                if alone and item.named:
                    raise
                self._skip(item, str(error).removeprefix(f"{item.path}: "))

    def _read(self, file: File) -> None:
        content = sources.load(file)
        with self._store.read() as transaction:
            files = Files(SongTables(transaction))
            if self._is_unchanged(files, file, content.digest):
                self._skip(file, UNCHANGED)
                return
            track = self._track_for(files, file, content.digest)
        self._accept(file, content.digest, track, sources.songs_in(file, content, track))

    def _is_unchanged(self, files: Files, file: File, digest: bytes) -> bool:
        known = None if self._metadata.rows else files.at(file.real)
        return known is not None and files.is_current(known, digest, self._options.track)

    def _track_for(self, files: Files, file: File, digest: bytes) -> int | str | None:
        """The track that was asked for now, or else when the file was last added."""
        if self._options.track is not None:
            return self._options.track
        known = files.at(file.real) or files.like(file, digest)
        return known.track if known else None

    def _accept(self, file: File, digest: bytes, track: int | str | None, reading: Reading) -> None:
        songs, failures = reading
        for id, reason in failures:
            self._skip(file, f"{id}: {reason}")
        self._queue(_Read(file, digest, track, songs, [id for id, _ in failures]), songs)
        self._due = self._due or time.monotonic() + COMMIT_SECONDS

    def _skip(self, file: File, reason: str) -> None:
        self._report.skipped.append(Skipped(file.path, reason))

    def _queue(self, item: Song | _Read, songs: list[Song]) -> None:
        self._batch.append(item)
        self._notes += sum(len(line) for song in songs for line in song.lines)

    def _is_due(self) -> bool:
        late = self._due is not None and time.monotonic() > self._due
        return late or self._notes >= BATCH_NOTES or len(self._batch) >= BATCH_SONGS

    def _commit(self) -> None:
        batch, self._batch, self._notes, self._due = self._batch, [], 0, None
        if not batch:
            return
        with self._store.write() as transaction, Writer(transaction, self._indexes) as writer:
            self._write(writer, batch)

    def _write(self, writer: Writer, batch: list[Song | _Read]) -> None:
        files = Files(writer)
        for item in batch:
            if isinstance(item, Song):
                self._write_song(writer, item)
            else:
                self._write_file(writer, files, item)

    def _write_song(self, writer: Writer, song: Song) -> None:
        song = with_fields(song, self._metadata.fields(song.id))
        number = writer.find(song.id)
        if number is not None and not self._options.replace:
            raise InputError(f"the id {song.id!r} is taken; pass replace=True to replace its song")
        self._put(writer, song, number, None if number is None else writer.record(number).file)

    def _write_file(self, writer: Writer, files: Files, read: _Read) -> None:
        file = read.file
        known = files.at(file.real) or files.like(file, read.digest)
        # A new file takes the number of its first song.
        old = known or Known(file.real, file.name, writer.next_number, b"", None, {}, {})
        # A copy is not remembered, so that editing it does not replace the original's song.
        is_copy = old.path != file.real and os.path.exists(old.path)
        new = old if is_copy else old._replace(path=file.real, name=file.name)
        new = new._replace(digest=read.digest, track=read.track, ids={}, fields=dict(old.fields))
        numbers = files.song_numbers(old)
        changed = False
        for song in read.songs:
            number = numbers.pop(song.id, None)
            stored = None if number is None else writer.song(number)
            id = stored.id if stored else self._free(writer, song.id)
            given = self._metadata.fields(id, file.path)
            if given:
                new.fields[song.id] = {**old.fields.get(song.id, {}), **given}
            if stored and (old.digest, old.track) == (new.digest, new.track):
                wanted = with_fields(stored, given)
            else:
                fields = new.fields.get(song.id, {})
                if not stored and "id" in fields and len(read.songs) == 1:
                    id = self._free(writer, str(fields["id"]))
                wanted = with_fields(song if id == song.id else replace(song, id=id), fields)
            new.ids[song.id] = id
            if wanted != stored:
                self._put(writer, wanted, number, new.number)
                changed = True
        for own, number in numbers.items():
            if own in read.failed:  # A tune that no longer reads keeps its song.
                new.ids[own] = old.ids[own]
            else:
                writer.delete(number)
                self._skip(file, f"{old.ids[own]}: no longer in the file, so its song was removed")
                changed = True
        files.remember(new, instead_of=known)
        if not changed:
            self._skip(file, f"a copy of {old.path}" if is_copy else UNCHANGED)

    def _put(self, writer: Writer, song: Song, replacing: int | None, file: int | None) -> None:
        if replacing is not None:
            writer.delete(replacing)
        writer.insert(song, file)
        (self._report.added if replacing is None else self._report.updated).append(song.id)

    def _free(self, writer: Writer, id: str) -> str:
        """The id itself or, if that is taken, the first of `id-2`, `id-3`, ... that is not."""
        if writer.find(id) is None:
            return id
        suffix = self._suffixes.get(id, 2)
        while writer.find(f"{id}-{suffix}") is not None:
            suffix += 1
        self._suffixes[id] = suffix
        return f"{id}-{suffix}"
