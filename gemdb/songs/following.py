"""The rules by which a catalogue follows its files: each tune keeps its song, id and edits.

A tune is what a file holds, and its song is what the catalogue made of it. `TuneState` lists what
can become of the two.
"""

from collections.abc import Sized
from dataclasses import replace
from itertools import count
from typing import Literal

from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.music.read import Reading
from gemdb.songs import sources
from gemdb.songs.catalogue import Changes
from gemdb.songs.edits import GivenMetadata, edited
from gemdb.songs.files import NO_PATH, KnownFile, KnownTune, TuneState
from gemdb.songs.identity import UNKNOWN, Closeness, Fingerprint, pair_up
from gemdb.songs.inheriting import adopted, with_inherited_edits
from gemdb.songs.moves import Moves
from gemdb.songs.report import UNCHANGED, AddReport
from gemdb.songs.sources import File, LoadedFile, Skipped

STAYS_REMOVED = "it was removed, and stays so; add its file alone to bring it back"


Restores = Literal["always", "alone", "never"]


class Follower:
    """Applies files to a catalogue for one call of `add` or `sync`, and fills in its `report`.

    `restores` says when a file brings back its songs that the user removed. "alone" is for a file
    that was given by itself, which does so if it is unchanged or has no song left.
    """

    def __init__(
        self, report: AddReport, metadata: GivenMetadata, *, restores: Restores, syncs: bool
    ):
        self._report = report
        self._metadata = metadata
        self._restores = restores
        self._syncs = syncs
        self.moves = Moves()
        # These two are by id, and are reported last, since a tune may turn up in a later file.
        self._removals: dict[str, Skipped] = {}
        self._detachments: dict[str, str] = {}
        self._suffixes: dict[str, int] = {}  # The last one that was tried for each id.

    def must_read(self, known: KnownFile | None, loaded: LoadedFile) -> bool:
        """Whether reading the file might give other songs than are stored."""
        if known is None or (known.digest, known.reader) != (loaded.digest, loaded.reader):
            return True
        is_titled_by_name = not all(tune.fingerprint.title for tune in known.tunes)
        has_removed = any(tune.state == TuneState.REMOVED for tune in known.tunes)
        return (
            known.encoding != loaded.encoding
            or (loaded.is_score and known.track != loaded.track)
            or (known.name != loaded.file.name and is_titled_by_name)
            or (has_removed and self._restores != "never")
        )

    def is_settled(self, known: KnownFile, loaded: LoadedFile) -> bool:
        """Whether there is nothing at all to write for a file that need not be read."""
        where = loaded.file.real, loaded.file.absolute, loaded.stamp
        return not self._metadata.rows and (known.path, known.source, known.stamp) == where

    def write(
        self, changes: Changes, loaded: LoadedFile, reading: Reading | InputError | None
    ) -> None:
        """Bring a file's songs in step with it. `reading` is None if it did not have to be read."""
        file = loaded.file
        known, original = self.moves.recognise(changes.files, loaded)
        if original is not None:
            self._report.skipped.append(copy_skipped(original, file))
            return
        if reading is None and self.must_read(known, loaded):  # Another writer came in between.
            reading = loaded.songs_or_error()
        old = known or KnownFile(file.real, file.absolute)
        if old.path != file.real:  # It has moved.
            changes.files.forget(old.path)
        new = old._replace(path=file.real, source=file.absolute, stamp=loaded.stamp)
        if reading is not None:
            options = loaded.reader, loaded.track, loaded.encoding
            new = KnownFile(file.real, file.absolute, loaded.digest, loaded.stamp, *options)
        before = self._changes_reported()
        if isinstance(reading, Reading):
            new = new._replace(tunes=self._follow(changes, old, loaded, reading))
        else:
            new = new._replace(tunes=tuple(self._keep(changes, file, t) for t in old.tunes))
        if isinstance(reading, InputError):
            new = new._replace(failure=reading.detail)
        changes.files.remember(new)
        self.moves.written.add(new.path)
        if self._syncs:
            self.drop(changes, new)
        if self._changes_reported() == before:
            self._report.skipped.append(unchanged_skipped(new, file))

    def drop(self, changes: Changes, known: KnownFile) -> None:
        """For a sync: remove the songs of a file that has vanished, or that it no longer holds."""
        is_gone = known.path in self.moves.vanished
        tunes = [
            self._depart(changes, known, tune)
            if is_gone or tune.state == TuneState.DETACHED
            else tune
            for tune in known.tunes
        ]
        digest = b"" if is_gone else known.digest
        changes.files.remember(known._replace(tunes=tuple(tunes), digest=digest))

    def finish(self) -> None:
        self._report.removed += self._removals
        self._report.notices += self._detachments.values()
        if not self._syncs:
            self._report.skipped.extend(self._removals.values())

    def _follow(
        self, changes: Changes, old: KnownFile, loaded: LoadedFile, reading: Reading
    ) -> tuple[KnownTune, ...]:
        """Store the songs of a file that was read, and return its tunes, past ones included."""
        file, songs = loaded.file, reading.songs
        labels = [song.id.removeprefix(file.stem) for song in songs]
        fingerprints = [Fingerprint.of(song, file.name) for song in songs]
        is_same_content, is_same_track = old.digest == loaded.digest, old.track == loaded.track
        own, moved_in = self._identify(changes, old, loaded, songs, labels, fingerprints)
        restores = self._restores == "always" or (
            self._restores == "alone"
            and (is_same_content or not any(tune.has_song for tune in old.tunes))
        )
        tunes = []
        for position, song in enumerate(songs):
            tune = old.tunes[own[position]] if position in own else moved_in.get(position)
            if tune is None and (stored := self._stored_id(changes, file, fingerprints[position])):
                reason = f"{song.id}: the catalogue has this tune already, as {stored}"
                self._report.skipped.append(Skipped(file.path, reason))
                continue
            tune = tune or adopted(changes, song) or KnownTune("", "", UNKNOWN)
            # If a song's edits were never recorded, the user may have replaced its notes too. So
            # they are kept until the file or its track changes.
            if tune.has_own_notes or (tune.inherited and is_same_content and is_same_track):
                song = _with_stored_notes(changes, tune, song)
            tune = with_inherited_edits(tune, song, reading.encoding)
            tune = tune._replace(label=labels[position], fingerprint=fingerprints[position])
            if tune.was_removed and not restores:
                tunes.append(tune._replace(state=TuneState.REMOVED))
            else:
                tunes.append(self._store(changes, file, tune, song))
        # What is left of the old tunes can no longer be read, or has left the file.
        failed = {failure.id.removeprefix(file.stem) for failure in reading.failures}
        for position in sorted(set(range(len(old.tunes))) - set(own.values())):
            tune = old.tunes[position]
            if tune.is_in_file and tune.label in failed:
                tune = self._keep(changes, file, tune)
            elif tune.state == TuneState.PRESENT and not (own or self._syncs):
                tune = self._detach(changes, tune, f"{file.path} now holds another tune")
            elif tune.state != TuneState.DETACHED:
                tune = self._depart(changes, old, tune)
            tunes.append(tune)
        return tuple(tunes)

    def _identify(
        self,
        changes: Changes,
        old: KnownFile,
        loaded: LoadedFile,
        songs: list[Song],
        labels: list[str],
        fingerprints: list[Fingerprint],
    ) -> tuple[dict[int, int], dict[int, KnownTune]]:
        """Find out which known tune each of a file's tunes is.

        The closest matches are made first, in whichever file they are.

        Returns:
            Two mappings from a position in the file: to a position among the file's own `old`
            tunes, and to a tune that was taken from another file.
        """
        file, files, moves = loaded.file, changes.files, self.moves
        own = _paired_by_label(old, loaded, labels, fingerprints)
        moved_in: dict[int, KnownTune] = {}
        new = {at: fingerprint for at, fingerprint in enumerate(fingerprints) if at not in own}
        for closeness in Closeness.EXACT, Closeness.NEAR, Closeness.SIMILAR:
            paired = set(own.values())
            left = {at: tune.fingerprint for at, tune in enumerate(old.tunes) if at not in paired}
            for at, was, how_close in _pairs(left, new, songs, file.name):
                is_sure = how_close >= max(closeness, Closeness.NEAR)
                if is_sure or (
                    how_close == closeness and moves.is_free(files, file, old.tunes[was], closeness)
                ):
                    own[at] = was
                    del new[at]
            for at in list(new):
                if moved := moves.find(files, file, new[at], closeness):
                    files.replace_tune(moved, None)
                    state = TuneState.PRESENT if _song_of(changes, *moved) else moved.tune.state
                    moved_in[at] = moved.tune._replace(state=state)
                    del new[at]
        return own, moved_in

    def _stored_id(self, changes: Changes, file: File, wanted: Fingerprint) -> str | None:
        """For a tune that was given without a path, the id of a song that is exactly that tune."""
        found = changes.files.with_exactly(wanted) if file.content is not None else []
        return next((tune.id for _, tune in found if tune.has_song), None)

    def _store(self, changes: Changes, file: File, tune: KnownTune, song: Song) -> KnownTune:
        """Write the song that a tune now gives, under its id and with its edits."""
        entry = changes.get(tune.id) if tune.id and tune.has_song else None
        if entry or (tune.id and not changes.get(tune.id)):
            id = tune.id
        else:
            id = self._free_id(changes, sources.named_by_title(song, file).id)
        given = self._metadata.edits_for(changes, id, file.absolute, is_only_song=not tune.label)
        if entry is None and not tune.label and "id" in given and str(given["id"]) != id:
            id = str(given["id"])  # The user may hand on the id of a song that they removed.
            if changes.get(id) or changes.files.with_id(id):
                id = self._free_id(changes, id)
        edits = {name: value for name, value in {**tune.edits, **given}.items() if name != "id"}
        if id != song.id:
            is_untitled = song.title == song.id and tune.label
            song = replace(song, id=id, title="" if is_untitled else song.title)
        self._put(changes, file, edited(song, edits))
        return tune._replace(id=id, state=TuneState.PRESENT, edits=edits)

    def _keep(self, changes: Changes, file: File, tune: KnownTune) -> KnownTune:
        """Leave a tune's song as it is, but for its source and any metadata that was given."""
        if tune.state != TuneState.PRESENT or (entry := changes.get(tune.id)) is None:
            return tune
        given = self._metadata.edits_for(
            changes, tune.id, file.absolute, is_only_song=not tune.label
        )
        self._put(changes, file, edited(entry.song, given))
        return tune._replace(edits={**tune.edits, **given})

    def _put(self, changes: Changes, file: File, song: Song) -> None:
        """Store a song if it differs from the stored one, and report what that changed."""
        song = replace(song, source=file.absolute if file.content is None else None)
        entry = changes.get(song.id)
        if entry is not None and (entry.song, entry.song.source) == (song, song.source):
            return
        changes.put(song)
        if self._removals.pop(song.id, None) or self._detachments.pop(song.id, None):
            self._report.moved.append(song.id)
        elif entry is None:
            self._report.added.append(song.id)
        elif entry.song != song:
            self._report.updated.append(song.id)
        elif entry.song.source is not None:
            self._report.moved.append(song.id)

    def _detach(self, changes: Changes, tune: KnownTune, why: str) -> KnownTune:
        """Keep the song of a tune that is no longer in its file."""
        if (entry := changes.get(tune.id)) and entry.song.source is not None:
            changes.put(replace(entry.song, source=None))
            self._detachments[tune.id] = f"{why}. The song {tune.id!r} is kept without a file"
        if tune.is_in_file:
            self.moves.departed.add(tune.id)
        return tune._replace(state=TuneState.DETACHED)

    def _depart(self, changes: Changes, known: KnownFile, tune: KnownTune) -> KnownTune:
        """Remove the song of a tune that has left its file."""
        if tune.has_song and tune.has_own_notes:  # The user's notes are in no file, so they stay.
            return self._detach(changes, tune, f"A tune has left {known.source}")
        if tune.is_in_file:
            self.moves.departed.add(tune.id)
        if _song_of(changes, known, tune) is not None:
            changes.remove(tune.id)
            reason = f"{tune.id}: no longer in the file, so its song was removed"
            self._removals[tune.id] = Skipped(known.source, reason)
        return tune._replace(state=TuneState.DISCARDED if tune.was_removed else TuneState.DEPARTED)

    def _free_id(self, changes: Changes, id: str) -> str:
        """The id itself or, if that is taken, the first of `id-2`, `id-3`, ... that is not.

        The id of a tune that departed or was removed counts as taken, since kept hums may still be
        labelled with it.
        """
        free, suffixes = id, count(self._suffixes.get(id, 2))
        while changes.get(free) is not None or changes.files.has_given(free):
            self._suffixes[id] = next(suffixes)
            free = f"{id}-{self._suffixes[id]}"
        return free

    def _changes_reported(self) -> tuple[int, ...]:
        """The lengths of the report's lists. For `add`, a file that only moved is unchanged."""
        report = self._report
        moved = report.moved if self._syncs else []
        lists: list[Sized] = [*report, self._removals, self._detachments, moved]
        return tuple(map(len, lists))


def unchanged_skipped(known: KnownFile, file: File) -> Skipped:
    states = {tune.state for tune in known.tunes}
    is_removed = TuneState.REMOVED in states and TuneState.PRESENT not in states
    return Skipped(file.path, known.failure or (STAYS_REMOVED if is_removed else UNCHANGED))


def copy_skipped(original: KnownFile, file: File) -> Skipped:
    # A file that came without a path may be an upload, whose sender is not told where files are.
    have_paths = file.content is None and not original.path.startswith(NO_PATH)
    return Skipped(file.path, f"a copy of {original.source if have_paths else original.name}")


def _song_of(changes: Changes, known: KnownFile, tune: KnownTune) -> Song | None:
    """A tune's stored song. A departed one has one only if its removal never reached its shard."""
    entry = None if tune.was_removed else changes.get(tune.id)
    return entry.song if entry and (tune.has_song or entry.song.source == known.source) else None


def _paired_by_label(
    old: KnownFile, loaded: LoadedFile, labels: list[str], fingerprints: list[Fingerprint]
) -> dict[int, int]:
    """For the position of each tune, that of the old tune with its label, where that is trusted.

    A label is trusted if the tune under it is unchanged, or if the whole file is. An unchanged
    file may still give other notes, with another track or reader.
    """
    by_label = {tune.label: at for at, tune in enumerate(old.tunes) if tune.is_in_file}
    pairs = {}
    for at, label in enumerate(labels):
        if (was := by_label.pop(label, None)) is not None:
            tune = old.tunes[was]
            is_unread = tune.has_song and tune.fingerprint == UNKNOWN
            if old.digest == loaded.digest or tune.fingerprint == fingerprints[at] or is_unread:
                pairs[at] = was
    return pairs


def _pairs(
    old: dict[int, Fingerprint], new: dict[int, Fingerprint], songs: list[Song], file_name: str
) -> list[tuple[int, int, Closeness]]:
    """The position of each `new` tune that may be an `old` one, that one's, and how close it is."""
    if not old or not new:
        return []
    pairs = pair_up(old, new)
    found = [(at, was, old[was].closeness(new[at])) for at, was in pairs.items()]
    if len(songs) == 1 and not found:  # After an edit, another part may be taken for the melody.
        lines = (replace(songs[0], melody=line) for line in songs[0].alternatives)
        parts = dict(enumerate(Fingerprint.of(song, file_name) for song in lines))
        return [(0, was, Closeness.SIMILAR) for was in pair_up(old, parts).values()][:1]
    return found


def _with_stored_notes(changes: Changes, tune: KnownTune, song: Song) -> Song:
    if not tune.has_song or (entry := changes.get(tune.id)) is None:
        return song
    kept = entry.song
    return replace(song, melody=kept.melody, alternatives=kept.alternatives, chosen=kept.chosen)
