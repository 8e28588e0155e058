"""Recognising a file that was moved, renamed or copied, and a tune that changed its file."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from gemdb.errors import InputError
from gemdb.songs import sources
from gemdb.songs.files import NO_PATH, KnownFile, KnownFiles, KnownTune, TuneState
from gemdb.songs.identity import Fingerprint, pair_up
from gemdb.songs.sources import File, LoadedFile

# In a sync, a new tune is compared with those of all vanished files, unless there are more.
MOST_VANISHED = 200


class Recognised(NamedTuple):
    """What the catalogue knows of a file: its `known` record, or else the `original` it copies."""

    known: KnownFile | None = None
    original: KnownFile | None = None


class Moves:
    """For one call of `add` or `sync`. It looks on the disk for where things no longer are."""

    def __init__(self) -> None:
        #: In a sync, the paths of the known files that are no longer in the folder.
        self.vanished: dict[str, None] = {}
        self._changed: dict[str, list[Fingerprint] | None] = {}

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
        copied = (t for t in twins if t.name == file.name and self._tunes_if_changed(t) is None)
        return Recognised(original=next(copied, None))

    def take(
        self, files: KnownFiles, file: File, wanted: Fingerprint, *, only_exact: bool
    ) -> tuple[KnownFile, KnownTune] | None:
        """Find the tune that has come to `file` from another, and strike it from the other."""
        found = next(self._origins(files, file, wanted, only_exact), None)
        if found is not None:
            known, tune = found
            rest = known.with_tune(tune, None)._replace(digest=b"")
            if rest.tunes:
                files.remember(rest)
            else:
                files.forget(known.path)
        return found

    def _origins(
        self, files: KnownFiles, file: File, wanted: Fingerprint, only_exact: bool
    ) -> Iterator[tuple[KnownFile, KnownTune]]:
        """The tunes of other files that `wanted` may be, the likeliest first."""
        alike = [
            (known, tune)
            for known in files.with_tune_like(wanted)
            if known.path != file.real
            for tune in known.tunes
            if wanted.digest == tune.fingerprint.digest
            or wanted.title == tune.fingerprint.title != ""
        ]
        left = [(known, tune) for known, tune in alike if self._has_left(known, tune, file)]
        yield from (pair for pair in left if wanted.is_exactly(pair[1].fingerprint))
        if only_exact:
            return
        for known, tune in left:
            if not known.path.startswith(NO_PATH) and wanted.is_nearly(tune.fingerprint):
                yield known, tune
        # A tune that is only similar may be another version. So it takes over only a song that
        # would otherwise be removed, or one whose content was last given under the same name.
        loose = [
            (known, tune)
            for known, tune in alike
            if tune.state == TuneState.DEPARTED
            or (known.path.startswith(NO_PATH) and known.name == file.name and not file.is_unnamed)
        ]
        vanished = map(files.at, self.vanished if len(self.vanished) <= MOST_VANISHED else ())
        loose += [(known, tune) for known in vanished if known for tune in known.tunes]
        old = {position: tune.fingerprint for position, (_, tune) in enumerate(loose)}
        yield from (loose[position] for position in pair_up(old, {0: wanted}).values())

    def _has_left(self, known: KnownFile, tune: KnownTune, file: File) -> bool:
        """Whether a tune is no longer in the `known` file, which is read if it has changed."""
        if not tune.is_in_file or not _is_still_there(known, file):
            return True
        held = self._tunes_if_changed(known)
        return held is not None and not pair_up({0: tune.fingerprint}, dict(enumerate(held)))

    def _tunes_if_changed(self, known: KnownFile) -> list[Fingerprint] | None:
        """What a file holds now, or None if it is unchanged or cannot be read."""
        if known.path not in self._changed:
            self._changed[known.path] = None
            with suppress(InputError):
                loaded = sources.load(File.named(known.path), lambda path: known)
                if loaded.digest != known.digest:
                    now = loaded._replace(track=known.track, encoding=known.encoding).songs()
                    self._changed[known.path] = [Fingerprint.of(s, known.name) for s in now.songs]
        return self._changed[known.path]


def _is_still_there(known: KnownFile, file: File) -> bool:
    """Whether a known file exists, and is not just `file` under another letter case."""
    if not os.path.exists(known.path):
        return False
    is_respelled = known.path.casefold() == file.real.casefold()
    return not (is_respelled and os.path.samefile(known.path, file.real))
