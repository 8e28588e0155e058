"""One call of `add` or `sync`: read the sources, and commit their songs a batch at a time."""

import codecs
import os
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence, Set
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from gemdb.common.checks import location, optional_callback, whole_number
from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.music.read import Reading
from gemdb.songs import sources
from gemdb.songs.catalogue import Changes, Editor
from gemdb.songs.edits import Given, GivenMetadata, edited, replace_song, update_song
from gemdb.songs.files import NO_PATH, KnownFile, TuneState
from gemdb.songs.following import Follower, Restores, copy_skipped, unchanged_skipped
from gemdb.songs.inheriting import complete_all
from gemdb.songs.records import BATCH_NOTES, BATCH_SONGS
from gemdb.songs.report import AddReport, SyncReport
from gemdb.songs.sources import File, FileFilter, LoadedFile, Patterns, Skipped, Source
from gemdb.storage.store import Location

COMMIT_SECONDS = 5  # The most reading of files that a crash can waste.
LOADED_BYTES = 64 << 20  # The most content of files that waits in memory to be read.

Progress = Callable[[int, int | None], object]


class Options(NamedTuple):
    """As `SongDatabase.add` describes them."""

    replace: bool = False
    track: int | str | None = None
    metadata: Given = None
    include: Patterns = None
    exclude: Patterns = None
    encoding: str | None = None
    progress: Progress | None = None

    def checked(self) -> "Options":
        optional_callback(self.progress, "progress")
        try:
            encoding = None if self.encoding is None else codecs.lookup(self.encoding).name
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f'encoding must be a name such as "cp1251", not {self.encoding!r}'
            ) from None
        track = self.track
        if track is not None and not isinstance(track, str):
            track = whole_number(track, "track", least=1)
        return self._replace(track=track, encoding=encoding)


class _ReadFile(NamedTuple):
    """A file that waits for the next commit. `reading` is None if it did not have to be read."""

    loaded: LoadedFile
    reading: Reading | InputError | None


def validate_source(
    source: Source,
    *,
    track: int | str | None = None,
    metadata: Given = None,
    encoding: str | None = None,
) -> None:
    """Raise the `InputError` that `Database.add` would for bad options or for one bad file.

    The parameters are those of `add`. Call it before making a database, so that a mistake leaves
    no empty one behind.
    """
    options = Options(track=track, encoding=encoding).checked()
    GivenMetadata(metadata, encoding)
    if isinstance(source, str | os.PathLike):
        file = next(sources.expand(source, set(), FileFilter()), None)
        if isinstance(file, File) and file.within is None:
            sources.load(file)._replace(track=options.track, encoding=encoding).songs()


class Addition:
    """One call of `add` or `sync`.

    Each file is loaded, which hashes it. It is then read if it is new or changed, and its songs are
    committed with their batch. A file that `is_alone` was the only thing given, and by its name.
    """

    def __init__(self, editor: Editor, database: Location, options: Options):
        self._editor = editor
        self._options = options.checked()
        self._metadata = GivenMetadata(options.metadata, options.encoding)
        self._wanted = FileFilter(options.include, options.exclude)
        self._ignored = {os.path.realpath(path) for path in (database, self._metadata.path) if path}
        self._batch: list[Song | _ReadFile] = []
        self._batch_notes = 0
        self._commit_by: float | None = None  # When the files in the batch are to be committed.

    def add(self, source: Source | None) -> AddReport:
        items: Iterable[Song | File | Skipped] = sources.expand(source, self._ignored, self._wanted)
        is_alone = False
        if isinstance(source, Sequence | Set) or sources.is_single(source):
            items = list(items)
            files = [item for item in items if isinstance(item, File)]
            is_alone = sources.is_single(source) and len(files) == 1 and files[0].within is None
        self._begin(AddReport([], [], []), is_alone=is_alone)
        self._write_all(items)
        return self._finish()

    def sync(self, folder: Location) -> SyncReport:
        path = location(folder, "the folder")
        if not path.is_dir():
            raise InputError("no such folder, so nothing was changed", path)
        items = list(sources.expand(path, self._ignored, self._wanted))
        self._begin(report := SyncReport([], [], []), is_alone=False)
        with self._editor.viewing() as changes:
            known = [file for file in changes.files if self._is_in(file, os.path.realpath(path))]
        self._follower.moves.vanished = vanished = _vanished(known, items)
        self._write_all(items)
        if vanished and not self._has_found_music:
            report.notices.append(
                f"{path} has no songs in it, as if its disk were unplugged, so none was removed"
            )
        else:
            detached = (
                f.path for f in known if any(t.state == TuneState.DETACHED for t in f.tunes)
            )
            self._drop([*vanished, *detached])
        self._finish()
        return report

    def edit(self, songs: Iterable[Song]) -> AddReport:
        """Apply the metadata to `songs`, which are those of the catalogue."""
        self._begin(AddReport([], [], []), is_alone=False)
        found = [(song.id, song.source) for song in songs]
        self._metadata.expect(id for id, _ in found)
        songs_in = Counter(path for _, path in found)
        with self._editor.changing() as changes:
            # The row of a removed song must not pass to another file of that name.
            paths = {known.source for known in changes.files if NO_PATH not in known.path}
            paths.update(filter(None, songs_in))
            self._metadata.assign(File(path, path, path) for path in sorted(paths))
            rows = {
                id: self._metadata.edits_for(changes, id, path, is_only_song=songs_in[path] == 1)
                for id, path in found
            }
            changes.look_up(filter(rows.get, rows))
            for id in filter(rows.get, rows):
                if (old := changes.get(id)) and update_song(changes, id, rows[id]) != old.song:
                    self._report.updated.append(id)
        return self._finish()

    def _begin(self, report: AddReport, *, is_alone: bool) -> None:
        complete_all(self._editor)
        restores: Restores = "always" if self._options.replace else "alone" if is_alone else "never"
        syncs = isinstance(report, SyncReport)
        self._follower = Follower(report, self._metadata, restores=restores, syncs=syncs)
        self._report, self._is_alone, self._has_found_music = report, is_alone, False

    def _finish(self) -> AddReport:
        self._follower.finish()
        self._report.skipped.extend(self._metadata.left_over())
        self._report_guess(self._metadata.name, self._metadata.guessed_encoding)
        return self._report

    def _report_guess(self, path: str, encoding: str | None) -> None:
        if encoding is not None:
            self._report.notices.append(
                f"{path} was taken to be in the code page {encoding}. "
                "If its words look wrong, add it again and give its encoding"
            )

    def _write_all(self, items: Iterable[Song | File | Skipped]) -> None:
        total = len(items) if isinstance(items, list) else None
        if total is not None:
            self._follower.moves.given = files = [item for item in items if isinstance(item, File)]
            with self._editor.viewing() as changes:
                # The row of a deleted file must not pass to another file of that name.
                known = sources.known_beside(files, changes.files if self._metadata.rows else ())
                self._metadata.assign([*known, *files])
        try:
            with closing(self._read_all(items, is_stream=total is None)) as results:
                for done, item in enumerate(results, 1):
                    self._queue(item)
                    if self._is_batch_due():
                        self._commit()
                    if self._options.progress is not None:
                        self._options.progress(done, total)
        except KeyboardInterrupt:
            self._commit()  # So that the next call resumes here.
            raise
        self._commit()

    def _read_all(
        self, items: Iterable[Song | File | Skipped], *, is_stream: bool
    ) -> Generator[Song | _ReadFile | Skipped, None, None]:
        """A result for each item, in order. Files are gathered, to read several at once."""
        waiting: list[LoadedFile | Skipped] = []
        size = 0
        for item in items:
            if isinstance(item, File):
                self._metadata.assign([item] if is_stream else [])
                waiting.append(loaded := self._load(item))
                size += len(loaded.content or b"") if isinstance(loaded, LoadedFile) else 0
            elif isinstance(item, Skipped):
                waiting.append(item)
            is_full = len(waiting) >= self._editor.files_at_once or size >= LOADED_BYTES
            if waiting and (is_full or isinstance(item, Song)):
                yield from self._read(waiting)
                waiting, size = [], 0
            if isinstance(item, Song):
                yield item
        yield from self._read(waiting)

    def _load(self, file: File) -> LoadedFile | Skipped:
        def find_known(path: str) -> KnownFile | None:
            with self._editor.viewing() as changes:
                return changes.files.at(path)

        try:
            loaded = sources.load(file, find_known)
        except InputError as error:
            return self._skipped_or_raised(file, error)
        self._has_found_music = True
        return loaded

    def _read(self, waiting: list[LoadedFile | Skipped]) -> Iterator[_ReadFile | Skipped]:
        """Read those of the files that are new or changed."""
        with self._editor.viewing() as changes:
            plans = [
                each if isinstance(each, Skipped) else self._plan(changes, each) for each in waiting
            ]
        unread = [plan for plan in plans if isinstance(plan, LoadedFile)]
        with closing(self._editor.read_files(unread)) as readings:
            for plan in plans:
                yield self._checked(plan, next(readings)) if isinstance(plan, LoadedFile) else plan

    def _plan(self, changes: Changes, loaded: LoadedFile) -> LoadedFile | _ReadFile | Skipped:
        """A `LoadedFile` must be read. A `_ReadFile` need not, but its path or metadata is new."""
        follower, track, encoding = self._follower, self._options.track, self._options.encoding
        known, original = follower.moves.recognise(changes.files, loaded)
        if original is not None:
            return copy_skipped(original, loaded.file)
        if known is not None:
            # The last track and encoding hold until others are given. If the file now has the
            # content of another known file, it takes those of that one.
            twins = (
                [] if known.digest == loaded.digest else changes.files.with_content(loaded.digest)
            )
            last = next(iter(twins), known)
            track, encoding = last.track if track is None else track, encoding or last.encoding
        loaded = loaded._replace(track=track, encoding=encoding)
        if known is None or follower.must_read(known, loaded) or (known.failure and self._is_alone):
            return loaded
        if follower.is_settled(known, loaded):
            return unchanged_skipped(known, loaded.file)
        return _ReadFile(loaded, None)

    def _checked(self, loaded: LoadedFile, reading: Reading | InputError) -> _ReadFile | Skipped:
        """Report what went wrong in reading a file."""
        path = loaded.file.path
        if isinstance(reading, Reading):
            self._report.skipped.extend(
                Skipped(path, f"{id}: {why}") for id, why in reading.failures
            )
            self._report_guess(path, reading.encoding)
            if reading.is_cut_off:
                self._report.notices.append(f"{path} is cut off, so its song may lack notes")
        elif self._is_alone or not loaded.stamp:  # Only a recording on disk has a stamp.
            return self._skipped_or_raised(loaded.file, reading)
        return _ReadFile(loaded, reading)  # Its failure is stored, so as not to decode it again.

    def _skipped_or_raised(self, file: File, error: InputError) -> Skipped:
        if self._is_alone:
            raise error
        return Skipped(file.path, error.detail)

    def _queue(self, item: Song | _ReadFile | Skipped) -> None:
        if isinstance(item, Skipped):
            self._report.skipped.append(item)
            return
        self._batch.append(item)
        self._batch_notes += sum(len(line) for song in _songs(item) for line in song.lines)
        if isinstance(item, _ReadFile):
            self._commit_by = self._commit_by or time.monotonic() + COMMIT_SECONDS

    def _is_batch_due(self) -> bool:
        is_late = self._commit_by is not None and time.monotonic() > self._commit_by
        fullness = max(self._batch_notes / BATCH_NOTES, len(self._batch) / BATCH_SONGS)
        return is_late or fullness >= self._editor.batch_scale

    def _commit(self) -> None:
        batch, self._batch, self._batch_notes, self._commit_by = self._batch, [], 0, None
        if not batch:
            return
        with self._editor.changing() as changes:
            paths = [item.loaded.file.real for item in batch if isinstance(item, _ReadFile)]
            ids = [song.id for item in batch for song in _songs(item)]
            changes.look_up([*_ids_in(changes, paths), *ids])
            self._metadata.expect(ids)
            for item in batch:
                if isinstance(item, Song):
                    self._write_song(changes, item)
                else:
                    self._follower.write(changes, *item)

    def _write_song(self, changes: Changes, song: Song) -> None:
        song = edited(song, self._metadata.edits_for(changes, song.id))
        old = changes.get(song.id)
        if old is None:
            changes.put(song)
            self._report.added.append(song.id)
        elif old.number in changes.interrupted and old.song == song:
            self._report.added.append(song.id)  # This call repeats the one that wrote it.
        elif self._options.replace:
            replace_song(changes, old.song, song)
            self._report.updated.append(song.id)
        else:
            raise InputError(f"the id {song.id!r} is taken; pass replace=True to replace its song")

    def _is_in(self, file: KnownFile, folder: str) -> bool:
        """Whether a known file came from this folder, and the patterns still want it."""
        within = file.source.removeprefix(os.path.join(folder, ""))
        return within != file.source and self._wanted.wants(within.replace(os.sep, "/"))

    def _drop(self, paths: list[str]) -> None:
        if paths:
            with self._editor.changing() as changes:
                changes.look_up(_ids_in(changes, paths))
                for known in filter(None, map(changes.files.at, paths)):
                    self._follower.drop(changes, known)


def _songs(item: Song | _ReadFile) -> list[Song]:
    if isinstance(item, Song):
        return [item]
    return item.reading.songs if isinstance(item.reading, Reading) else []


def _ids_in(changes: Changes, paths: list[str]) -> list[str]:
    return [tune.id for file in map(changes.files.at, paths) if file for tune in file.tunes]


def _vanished(known: list[KnownFile], found: list[Song | File | Skipped]) -> dict[str, None]:
    """The paths of the known files that have songs, and that are certainly deleted.

    A file behind a link that leads nowhere, or in a folder that may not be read, could be there.
    """
    files = [item for item in found if isinstance(item, File)]
    present, reached = {file.absolute for file in files}, {file.real for file in files}

    def is_deleted(source: str) -> bool:
        if source in present or not present.isdisjoint(map(str, Path(source).parents)):
            return False
        try:
            os.lstat(source)
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    with_songs = (f for f in known if f.path not in reached and any(t.has_song for t in f.tunes))
    return {file.path: None for file in with_songs if is_deleted(file.source)}
