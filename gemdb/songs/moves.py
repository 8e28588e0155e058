"""Recognising a file that was moved, renamed or copied, and a tune that changed its file.

A known tune goes to the closest of the tunes that could be it, in whichever order the files come.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gemdb.errors import InputError
from gemdb.songs import sources
from gemdb.songs.files import NO_PATH, KnownFile, KnownFiles, KnownTune, TuneInFile, TuneState
from gemdb.songs.identity import Closeness, Fingerprint, GramIndex, pair_up
from gemdb.songs.sources import File, LoadedFile


class Recognised(NamedTuple):
    """What the catalogue knows of a file: its `known` record, or else the `original` it copies."""

    known: KnownFile | None = None
    original: KnownFile | None = None


class Difference(NamedTuple):
    """How a file differs from what is known of it."""

    #: By id, what each of its known tunes has become, unless it has left.
    successors: dict[str, Fingerprint]
    #: The tunes that are near to none that it had.
    arrivals: list[Fingerprint]


class TunesByPath:
    """Many tunes, each with the path of its file."""

    def __init__(self, tunes: Iterable[tuple[str, Fingerprint]]):
        self._tunes = list(tunes)
        self._index = GramIndex(tune for _, tune in self._tunes)

    def like(self, wanted: Fingerprint) -> list[tuple[str, Fingerprint]]:
        return [self._tunes[position] for position in self._index.candidates(wanted)]


class Moves:
    """Finds where known files and tunes now are, for one call of `add` or `sync`."""

    def __init__(self) -> None:
        #: The files of the call, unless they come as a stream.
        self.given: list[File] = []
        #: In a sync, the paths of the known files that are no longer in the folder.
        self.vanished: dict[str, None] = {}
        #: The ids of the tunes that have left their files during the call.
        self.departed: set[str] = set()
        #: The paths of the files that the call has written.
        self.written: set[str] = set()
        # Filling these reads all the files of the call, so it is put off until a tune is in doubt.
        self._differences: dict[str, Difference | None] = {}
        self._leavers: TunesByPath | None = None
        self._arrivals: TunesByPath | None = None

    def recognise(self, files: KnownFiles, loaded: LoadedFile) -> Recognised:
        """A file is known by its path or, if it was moved or renamed, by its content."""
        file = loaded.file
        if known := files.at(file.real):
            return Recognised(known)
        twins = sorted(files.with_content(loaded.digest), key=lambda twin: twin.name != file.name)
        if file.content is not None:
            with_songs = (twin for twin in twins if any(tune.has_song for tune in twin.tunes))
            return Recognised(original=next(with_songs, None))
        for twin in twins:
            if not _is_still_there(twin, file):
                return Recognised(twin)
        # A copy is not remembered, so that editing it does not replace the original's song.
        copied = (t for t in twins if t.name == file.name and not self._difference(files, t.path))
        return Recognised(original=next(copied, None))

    def find(
        self, files: KnownFiles, file: File, wanted: Fingerprint, closeness: Closeness
    ) -> TuneInFile | None:
        """The known tune that has left another file and is at least this close to `wanted`."""
        for known, tune in self._candidates(files, file, wanted, closeness):
            if (
                known.path != file.real
                and self._has_left(files, known, tune, file, closeness)
                and tune.fingerprint.closeness(wanted) >= closeness
                and self.is_free(files, file, tune, closeness)
            ):
                return TuneInFile(known, tune)
        return None

    def is_free(self, files: KnownFiles, file: File, tune: KnownTune, closeness: Closeness) -> bool:
        """Whether a tune in `file` that has this `closeness` to a known `tune` may be taken for it.

        It may not if a later file has a closer one. And if it has been gone since an earlier call,
        a tune that is only similar is another version.
        """
        if closeness == Closeness.EXACT:
            return True
        if closeness == Closeness.SIMILAR and not (tune.is_in_file or tune.id in self.departed):
            return False
        if self._arrivals is None:
            self._arrivals = TunesByPath(self._arriving(files, file))
        return not any(
            tune.fingerprint.closeness(arrival) > closeness
            for path, arrival in self._arrivals.like(tune.fingerprint)
            if path != file.real and path not in self.written
        )

    def _candidates(
        self, files: KnownFiles, file: File, wanted: Fingerprint, closeness: Closeness
    ) -> Iterator[TuneInFile]:
        """The known tunes that may have become `wanted`.

        An exact one may come from anywhere. A less close one needs more evidence, such as that its
        file has just lost it, or that it has the same title.
        """
        if closeness == Closeness.EXACT:
            yield from files.with_exactly(wanted)
            return
        if self._leavers is None:
            self._leavers = TunesByPath(self._leaving(files, file))
        is_near = closeness == Closeness.NEAR
        for path, leaver in self._leavers.like(wanted):
            # `add` keeps the song of a deleted file, so no other version may replace it.
            if is_near or path in self.vanished or os.path.exists(path):
                yield from (each for each in files.with_notes(leaver) if each.file.path == path)
        for known, tune in (*files.with_title(wanted), *files.with_notes(wanted)):
            if known.path.startswith(NO_PATH):
                is_candidate = known.name == file.name and not file.is_unnamed
            else:
                is_namesake = tune.fingerprint.title == wanted.title
                is_expected = is_namesake or tune.state == TuneState.DEPARTED
                is_candidate = (is_near and is_expected) or known.path in self.vanished
            if is_candidate or tune.id in self.departed:
                yield TuneInFile(known, tune)

    def _leaving(self, files: KnownFiles, file: File) -> Iterator[tuple[str, Fingerprint]]:
        """The tunes that leave the files and folders of the call, or have left them during it."""
        nearby = (*self.given, *sources.known_beside(self.given, files))
        paths = {other.real: None for other in nearby if other.content is None}
        for known in filter(None, map(files.at, paths | self.vanished)):
            if known.stamp and os.path.exists(known.path):
                continue  # A recording is not transcribed twice for this.
            for tune in known.tunes:
                was_in_file = tune.is_in_file or tune.id in self.departed
                if was_in_file and self._has_left(files, known, tune, file, Closeness.NEAR):
                    yield known.path, tune.fingerprint

    def _has_left(
        self, files: KnownFiles, known: KnownFile, tune: KnownTune, file: File, closeness: Closeness
    ) -> bool:
        """Whether the `known` file no longer holds its `tune`, or only a less close version."""
        if not tune.is_in_file or not _is_still_there(known, file):
            return True
        if (difference := self._difference(files, known.path)) is None:
            return False
        if (successor := difference.successors.get(tune.id)) is None:
            return True
        claim = tune.fingerprint.closeness(successor)
        # A near successor is an edit, and keeps the song even if an exact copy of the old tune lies
        # elsewhere. But if the successor is itself a known tune, the two have changed places.
        is_swapped = claim < Closeness.EXACT and bool(files.with_exactly(successor))
        return is_swapped or claim < min(closeness, Closeness.NEAR)

    def _arriving(self, files: KnownFiles, file: File) -> Iterator[tuple[str, Fingerprint]]:
        """The tunes that come to the other files of the call."""
        for path in (other.real for other in self.given if other.real != file.real):
            if difference := self._difference(files, path):
                yield from ((path, tune) for tune in difference.arrivals)

    def _difference(self, files: KnownFiles, path: str) -> Difference | None:
        """How the file at `path` has changed. None if it is unchanged or cannot be read."""
        if path in self.written:
            return None
        if path not in self._differences:
            self._differences[path] = None
            with suppress(InputError):
                self._differences[path] = _compare(files, path)
        return self._differences[path]


def _compare(files: KnownFiles, path: str) -> Difference | None:
    if path.startswith(NO_PATH):
        return None
    known = files.at(path) or KnownFile(path, path)
    loaded = sources.load(File.named(path), files.at)
    if loaded.digest == known.digest:
        return None
    if twins := files.with_content(loaded.digest):
        new = [tune.fingerprint for tune in twins[0].tunes if tune.is_in_file]
    elif loaded.is_score or known.tunes:
        songs = loaded._replace(track=known.track, encoding=known.encoding).songs().songs
        new = [Fingerprint.of(song, known.name) for song in songs]
    else:
        return None  # A new recording is not transcribed twice for this.
    old = {at: tune.fingerprint for at, tune in enumerate(known.tunes) if tune.is_in_file}
    pairs = pair_up(old, dict(enumerate(new)))
    stayed = {at for at, was in pairs.items() if old[was].closeness(new[at]) >= Closeness.NEAR}
    return Difference(
        {known.tunes[was].id: new[at] for at, was in pairs.items()},
        [tune for at, tune in enumerate(new) if at not in stayed],
    )


def _is_still_there(known: KnownFile, file: File) -> bool:
    """Whether a known file exists, and is not just `file` under another letter case."""
    if not os.path.exists(known.path):
        return False
    is_respelled = known.path.casefold() == file.real.casefold()
    return not (is_respelled and os.path.samefile(known.path, file.real))
