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
from gemdb.songs.catalogue import Changes, Editor
from gemdb.songs.files import KnownFile
from gemdb.songs.metadata import Given, GivenMetadata, with_fields
from gemdb.songs.records import Entry
from gemdb.songs.sources import File, LoadedFile, Skipped, Source
from gemdb.songs.writer import BATCH_NOTES, BATCH_SONGS

COMMIT_SECONDS = 5  # The most reading of files that a crash can waste.
LOADED_BYTES = 64 << 20  # The most content of files that waits in memory to be read.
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
    """As `SongDatabase.add` describes them."""

    replace: bool = False
    track: int | str | None = None
    metadata: Given = None


class _ReadFile(NamedTuple):
    """A file and its songs, waiting for the next commit."""

    loaded: LoadedFile
    reading: Reading


def validate_source(
    source: Source, *, track: int | str | None = None, metadata: Given = None
) -> None:
    """Raise the `InputError` that `Database.add` would for bad options or for one bad file.

    The parameters are those of `add`. Call it before making a database, so that a mistake leaves
    no empty one behind.
    """
    track = _checked_track(track)
    GivenMetadata(metadata)
    if sources.is_path(source):
        file = next(sources.expand(source, set()), None)
        if isinstance(file, File) and file.named:
            sources.load(file, track).songs()


def _checked_track(track: int | str | None) -> int | str | None:
    if track is None or isinstance(track, str):
        return track
    return whole_number(track, "track", least=1)


class Addition:
    """A file is loaded, then read if it is new or changed, and then committed with its batch."""

    def __init__(self, editor: Editor, options: Options):
        self._editor = editor
        self._replace = options.replace
        self._track = _checked_track(options.track)
        self._metadata = GivenMetadata(options.metadata)
        self._report = AddReport([], [], [])
        self._is_lone_path = False
        self._suffixes: dict[str, int] = {}  # The last one that was tried for each id.
        self._loaded: list[LoadedFile] = []
        self._batch: list[Song | _ReadFile] = []
        self._batch_notes = 0
        self._commit_by: float | None = None  # When the files in the batch are to be committed.

    def run(
        self, source: Source, progress: Progress | None, database: os.PathLike[str]
    ) -> AddReport:
        """Add `source`, passing over the folder of the `database` itself."""
        optional_callback(progress, "progress")
        self._is_lone_path = sources.is_path(source)
        ignored = {os.path.realpath(path) for path in (database, self._metadata.path) if path}
        items: Iterable[Song | File | Skipped] = sources.expand(source, ignored)
        if isinstance(source, Sequence | Set) or not isinstance(source, Iterable):
            items = list(items)
        total = len(items) if isinstance(items, list) else None
        try:
            for done, item in enumerate(items, 1):
                self._take(item)
                if self._is_batch_due():
                    self._commit()
                if progress is not None:
                    progress(done, total)
        except KeyboardInterrupt:
            self._commit()  # So that the next call resumes here.
            raise
        self._commit()
        if unused := self._metadata.unused():
            reason = f"no song was given for {len(unused):,} of its rows, such as {unused[0]!r}"
            self._report.skipped.append(Skipped(self._metadata.name, reason))
        return self._report

    def _take(self, item: Song | File | Skipped) -> None:
        if isinstance(item, Skipped):
            self._report.skipped.append(item)
        elif isinstance(item, Song):
            self._read_loaded()  # So that songs are numbered in the order given.
            self._queue(item, [item])
        else:
            try:
                self._loaded.append(sources.load(item, self._track))
            except InputError as error:
                self._fail(item, error)
            waiting = sum(len(each.content or b"") for each in self._loaded)
            if len(self._loaded) >= self._editor.files_at_once or waiting >= LOADED_BYTES:
                self._read_loaded()

    def _read_loaded(self) -> None:
        """Read the songs of those loaded files that are new or changed."""
        if not self._loaded:
            return
        loaded, self._loaded, wanted = self._loaded, [], []
        with self._editor.viewing() as changes:
            for each, known in zip(loaded, _known_files(changes, loaded), strict=True):
                if known is not None and self._is_unchanged(changes, known, each):
                    self._skip(each.file, UNCHANGED)
                elif known is not None and each.track is None:
                    wanted.append(each._replace(track=known.track))
                else:
                    wanted.append(each)
        for each, reading in zip(wanted, self._editor.read_files(wanted), strict=True):
            if isinstance(reading, InputError):
                self._fail(each.file, reading)
                continue
            for id, reason in reading.failures:
                self._skip(each.file, f"{id}: {reason}")
            self._queue(_ReadFile(each, reading), reading.songs)
            self._commit_by = self._commit_by or time.monotonic() + COMMIT_SECONDS

    def _is_unchanged(self, changes: Changes, known: KnownFile, loaded: LoadedFile) -> bool:
        """Whether reading the file again would give the songs that are stored."""
        return (
            not self._metadata.rows
            and (known.path, known.digest) == (loaded.file.real, loaded.digest)
            and loaded.track in (None, known.track)
            and len(_entries_of(changes, known)) == len(known.ids)
        )

    def _fail(self, file: File, error: InputError) -> None:
        if self._is_lone_path and file.named:
            raise error
        self._skip(file, error.detail)

    def _skip(self, file: File, reason: str) -> None:
        self._report.skipped.append(Skipped(file.path, reason))

    def _queue(self, item: Song | _ReadFile, songs: list[Song]) -> None:
        self._batch.append(item)
        self._batch_notes += sum(len(line) for song in songs for line in song.lines)

    def _is_batch_due(self) -> bool:
        is_late = self._commit_by is not None and time.monotonic() > self._commit_by
        fullness = max(self._batch_notes / BATCH_NOTES, len(self._batch) / BATCH_SONGS)
        return is_late or fullness >= self._editor.batch_scale

    def _commit(self) -> None:
        self._read_loaded()
        batch, self._batch, self._batch_notes, self._commit_by = self._batch, [], 0, None
        if not batch:
            return
        files = [item for item in batch if isinstance(item, _ReadFile)]
        songs = [item for item in batch if isinstance(item, Song)]
        songs += [song for file in files for song in file.reading.songs]
        with self._editor.changing() as changes:
            _known_files(changes, [file.loaded for file in files])
            changes.look_up(song.id for song in songs)
            for item in batch:
                if isinstance(item, Song):
                    self._write_song(changes, item)
                else:
                    self._write_file(changes, *item)

    def _write_song(self, changes: Changes, song: Song) -> None:
        song = with_fields(song, self._metadata.fields(song.id))
        old = changes.get(song.id)
        if old is not None and old.number in changes.interrupted and old.song == song:
            self._report.added.append(song.id)  # This call repeats the one that wrote it.
        elif old is not None and not self._replace:
            raise InputError(f"the id {song.id!r} is taken; pass replace=True to replace its song")
        else:
            self._put(changes, song, None if old is None else old.file)

    def _write_file(self, changes: Changes, loaded: LoadedFile, reading: Reading) -> None:
        file = loaded.file
        known = changes.files.find(file.real, file.name, loaded.digest)
        # A new file takes the number of its first song.
        old = known or KnownFile(file.real, file.name, changes.next_number, b"", None, {}, {})
        # A copy is not remembered, so that editing it does not replace the original's song.
        is_copy = old.path != file.real and os.path.exists(old.path)
        new = old if is_copy else old._replace(path=file.real, name=file.name)
        new = new._replace(
            digest=loaded.digest, track=loaded.track, ids={}, fields=dict(old.fields)
        )
        entries = _entries_of(changes, old)
        changed = False
        for song in reading.songs:
            stored = entries.pop(song.id).song if song.id in entries else None
            id = stored.id if stored else self._free_id(changes, song.id)
            given = self._metadata.fields(id, file.path)
            if given:
                new.fields[song.id] = {**old.fields.get(song.id, {}), **given}
            if stored and (old.digest, old.track) == (new.digest, new.track):
                wanted = with_fields(stored, given)
            else:
                fields = new.fields.get(song.id, {})
                if not stored and "id" in fields and len(reading.songs) == 1:
                    id = self._free_id(changes, str(fields["id"]))
                wanted = with_fields(song if id == song.id else replace(song, id=id), fields)
            new.ids[song.id] = id
            if wanted != stored:
                self._put(changes, wanted, new.number)
                changed = True
        for own, entry in entries.items():
            if own in dict(reading.failures):  # A tune that no longer reads keeps its song.
                new.ids[own] = entry.song.id
            else:
                changes.remove(entry.song.id)
                self._skip(file, f"{entry.song.id}: no longer in the file, so its song was removed")
                changed = True
        changes.files.remember(new, instead_of=known)
        if not changed:
            self._skip(file, f"a copy of {old.path}" if is_copy else UNCHANGED)

    def _put(self, changes: Changes, song: Song, file: int | None) -> None:
        is_new = changes.get(song.id) is None
        changes.put(song, file)
        (self._report.added if is_new else self._report.updated).append(song.id)

    def _free_id(self, changes: Changes, id: str) -> str:
        """The id itself or, if that is taken, the first of `id-2`, `id-3`, ... that is not."""
        if changes.get(id) is None:
            return id
        suffix = self._suffixes.get(id, 2)
        while changes.get(f"{id}-{suffix}") is not None:
            suffix += 1
        self._suffixes[id] = suffix
        return f"{id}-{suffix}"


def _known_files(changes: Changes, loaded: list[LoadedFile]) -> list[KnownFile | None]:
    """What is known of each file. The songs of the known ones are looked up in one go."""
    found = [changes.files.find(each.file.real, each.file.name, each.digest) for each in loaded]
    changes.look_up(id for known in found if known for id in known.ids.values())
    return found


def _entries_of(changes: Changes, known: KnownFile) -> dict[str, Entry]:
    """The file's songs that have not been removed since, by the id that the file gives them."""
    entries = {own: changes.get(id) for own, id in known.ids.items()}
    return {own: entry for own, entry in entries.items() if entry and entry.file == known.number}
