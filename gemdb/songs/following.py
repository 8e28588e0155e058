"""The rules by which a catalogue follows its files: each tune keeps its song, id and edits."""

from collections.abc import Sized
from dataclasses import replace
from itertools import count
from typing import Literal

from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.music.read import Reading
from gemdb.songs import sources
from gemdb.songs.catalogue import Changes
from gemdb.songs.edits import Edits, GivenMetadata, edited, edits_between
from gemdb.songs.files import NO_PATH, KnownFile, KnownTune, TuneState
from gemdb.songs.identity import UNKNOWN, Fingerprint, pair_up
from gemdb.songs.moves import Moves
from gemdb.songs.report import UNCHANGED, AddReport
from gemdb.songs.sources import File, LoadedFile, Skipped

STAYS_REMOVED = "it was removed, and stays so; add its file alone to bring it back"


Restores = Literal["always", "alone", "never"]


class Follower:
    """Applies files to a catalogue for one call of `add` or `sync`, and fills in its `report`.

    With `restores="always"` a file brings back its songs that the user removed, and with "alone"
    it does so if it is unchanged or has no song left.
    """

    def __init__(
        self, report: AddReport, metadata: GivenMetadata, *, restores: Restores, syncs: bool
    ):
        self._report = report
        self._metadata = metadata
        self._restores = restores
        self._syncs = syncs
        self.moves = Moves()
        self._removals: dict[str, Skipped] = {}  # By id. A tune may yet turn up in a later file.
        self._suffixes: dict[str, int] = {}  # The last one that was tried for each id.

    def must_read(self, known: KnownFile | None, loaded: LoadedFile) -> bool:
        """Whether reading the file might give other songs than are stored."""
        if known is None or (known.digest, known.reader) != (loaded.digest, loaded.reader):
            return True
        is_titled_by_name = not all(tune.fingerprint.title for tune in known.tunes)
        has_removed = any(tune.state == TuneState.REMOVED for tune in known.tunes)
        return (
            (loaded.is_score and (known.track, known.encoding) != (loaded.track, loaded.encoding))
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
        old = _completed(changes, known) if known else KnownFile(file.real, file.absolute)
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
            new = new._replace(tunes=tuple(self._keep(changes, file, tune) for tune in old.tunes))
        if isinstance(reading, InputError):
            new = new._replace(failure=reading.detail, first_number=old.first_number)
        changes.files.remember(new)
        if self._syncs:
            self.drop(changes, new)
        if self._changes_reported() == before:
            self._report.skipped.append(unchanged_skipped(new, file))

    def drop(self, changes: Changes, known: KnownFile) -> None:
        """For a sync: remove the songs of a file that has vanished, or that it no longer holds."""
        known = _completed(changes, known)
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
        if not self._syncs:
            self._report.skipped.extend(self._removals.values())

    def _follow(
        self, changes: Changes, old: KnownFile, loaded: LoadedFile, reading: Reading
    ) -> tuple[KnownTune, ...]:
        """Store the songs of a file that was read, and return its tunes, past ones included."""
        file, songs = loaded.file, reading.songs
        labels = [song.id.removeprefix(file.stem) for song in songs]
        prints = [Fingerprint.of(song, file.name) for song in songs]
        is_same_content = old.digest == loaded.digest
        own, others = self._identify(changes, old, file, labels, prints, is_same_content)
        restores = self._restores == "always" or (
            self._restores == "alone"
            and (is_same_content or not any(tune.has_song for tune in old.tunes))
        )
        tunes = []
        for position, song in enumerate(songs):
            tune = old.tunes[own[position]] if position in own else others.get(position)
            if tune is None and (twin := self._twin(changes, file, prints[position])):
                reason = f"{song.id}: the catalogue has this tune already, as {twin}"
                self._report.skipped.append(Skipped(file.path, reason))
                continue
            if position in own and tune and _was_rewritten(changes, old, own[position]):
                tune = _with_stored_edits(changes, tune, song, reading)
            tune = tune or _adopted(changes, song, reading) or KnownTune("", "", UNKNOWN)
            tune = tune._replace(label=labels[position], fingerprint=prints[position])
            if tune.was_removed and not restores:
                tunes.append(tune._replace(state=TuneState.REMOVED))
            else:
                tunes.append(self._store(changes, file, tune, song, is_alone=len(songs) == 1))
        failed = {failure.id.removeprefix(file.stem) for failure in reading.failures}
        for position in sorted(set(range(len(old.tunes))) - set(own.values())):
            tune = old.tunes[position]
            if tune.is_in_file and tune.label in failed:
                tune = self._keep(changes, file, tune)
            elif tune.state == TuneState.PRESENT and not (own or self._syncs):
                tune = self._detach(changes, file, tune)
            elif tune.state != TuneState.DETACHED:
                tune = self._depart(changes, old, tune)
            tunes.append(tune)
        return tuple(tunes)

    def _identify(
        self,
        changes: Changes,
        old: KnownFile,
        file: File,
        labels: list[str],
        prints: list[Fingerprint],
        is_same_content: bool,
    ) -> tuple[dict[int, int], dict[int, KnownTune]]:
        """Find out which known tune each of a file's tunes is.

        Returns, by position in the file, the position among the file's own `old` tunes, and the
        tunes that were taken from other files.
        """
        # A label is trusted if the tune under it is unchanged, or if the whole file is. That may
        # still give other notes, with another track or reader.
        by_label = {tune.label: at for at, tune in enumerate(old.tunes) if tune.is_in_file}
        own = {
            at: by_label.pop(label)
            for at, label in enumerate(labels)
            if label in by_label
            and (is_same_content or old.tunes[by_label[label]].fingerprint in (prints[at], UNKNOWN))
        }
        paired = set(own.values())
        similar = pair_up(
            {at: tune.fingerprint for at, tune in enumerate(old.tunes) if at not in paired},
            {at: fingerprint for at, fingerprint in enumerate(prints) if at not in own},
        )
        others = {}
        for at, fingerprint in enumerate(prints):
            if at in own:
                continue
            # An exact match in another file is better than a similar tune in this one.
            is_exact = at in similar and old.tunes[similar[at]].fingerprint.is_exactly(fingerprint)
            moved = None
            if not is_exact:
                moved = self.moves.take(changes.files, file, fingerprint, only_exact=at in similar)
            if moved is not None:
                has_song = _song_of(changes, *moved) is not None
                others[at] = moved[1]._replace(state=TuneState.PRESENT) if has_song else moved[1]
            elif at in similar:
                own[at] = similar[at]
        return own, others

    def _twin(self, changes: Changes, file: File, wanted: Fingerprint) -> str | None:
        """For a tune that was given without a path, the id of a song that is exactly that tune."""
        files = changes.files.with_tune_like(wanted) if file.content is not None else []
        tunes = (tune for known in files for tune in known.tunes if tune.has_song)
        return next((tune.id for tune in tunes if tune.fingerprint.is_exactly(wanted)), None)

    def _store(
        self, changes: Changes, file: File, tune: KnownTune, song: Song, *, is_alone: bool
    ) -> KnownTune:
        """Write the song that a tune now gives, under its id and with its edits."""
        entry = changes.get(tune.id) if tune.id and tune.has_song else None
        if entry or (tune.id and not tune.was_removed and not changes.get(tune.id)):
            id = tune.id
        else:
            id = self._free_id(changes, sources.named_by_title(song, file).id)
        given = self._metadata.edits_for(id, file.absolute)
        if entry is None and is_alone and "id" in given and str(given["id"]) != id:
            id = self._free_id(changes, str(given["id"]))
        edits = {name: value for name, value in {**tune.edits, **given}.items() if name != "id"}
        if id != song.id:
            is_untitled = song.title == song.id and tune.label
            song = replace(song, id=id, title="" if is_untitled else song.title)
        if entry is not None and tune.has_own_notes:
            kept = entry.song
            song = replace(
                song, melody=kept.melody, alternatives=kept.alternatives, chosen=kept.chosen
            )
        self._put(changes, file, edited(song, edits))
        return tune._replace(id=id, state=TuneState.PRESENT, edits=edits)

    def _keep(self, changes: Changes, file: File, tune: KnownTune) -> KnownTune:
        """Leave a tune's song as it is, but for its source and any metadata that was given."""
        if tune.state != TuneState.PRESENT or (entry := changes.get(tune.id)) is None:
            return tune
        given = self._metadata.edits_for(tune.id, file.absolute)
        self._put(changes, file, edited(entry.song, given))
        return tune._replace(edits={**tune.edits, **given})

    def _put(self, changes: Changes, file: File, song: Song) -> None:
        song = replace(song, source=file.absolute if file.content is None else None)
        entry = changes.get(song.id)
        if entry is not None and (entry.song, entry.song.source) == (song, song.source):
            return
        changes.put(song)
        if self._removals.pop(song.id, None):
            self._report.moved.append(song.id)
        elif entry is None:
            self._report.added.append(song.id)
        elif entry.song != song:
            self._report.updated.append(song.id)
        elif entry.song.source is not None:
            self._report.moved.append(song.id)

    def _detach(self, changes: Changes, file: File, tune: KnownTune) -> KnownTune:
        """To save another tune over a file is to delete the file, and `add` then keeps its song."""
        if entry := changes.get(tune.id):
            changes.put(replace(entry.song, source=None))
            self._report.notices.append(
                f"{file.path} now holds another tune. The song {tune.id!r} is kept without a file"
            )
        return tune._replace(state=TuneState.DETACHED)

    def _depart(self, changes: Changes, known: KnownFile, tune: KnownTune) -> KnownTune:
        if _song_of(changes, known, tune) is not None:
            changes.remove(tune.id)
            reason = f"{tune.id}: no longer in the file, so its song was removed"
            self._removals[tune.id] = Skipped(known.source, reason)
        return tune._replace(state=TuneState.DISCARDED if tune.was_removed else TuneState.DEPARTED)

    def _free_id(self, changes: Changes, id: str) -> str:
        """The id itself or, if that is taken, the first of `id-2`, `id-3`, ... that is not.

        The id of a departed tune counts as taken, since kept hums may still be labelled with it.
        """
        free, suffixes = id, count(self._suffixes.get(id, 2))
        while changes.get(free) is not None or changes.files.with_id(free):
            self._suffixes[id] = next(suffixes)
            free = f"{id}-{self._suffixes[id]}"
        return free

    def _changes_reported(self) -> tuple[int, ...]:
        """The lengths of the report's lists. For `add`, a file that only moved is unchanged."""
        report = self._report
        moved = report.moved if self._syncs else []
        lists: list[Sized] = [*report, report.notices, self._removals, moved]
        return tuple(map(len, lists))


def unchanged_skipped(known: KnownFile, file: File) -> Skipped:
    states = {tune.state for tune in known.tunes}
    is_removed = TuneState.REMOVED in states and TuneState.PRESENT not in states
    return Skipped(file.path, known.failure or (STAYS_REMOVED if is_removed else UNCHANGED))


def copy_skipped(original: KnownFile, file: File) -> Skipped:
    name = original.name if original.path.startswith(NO_PATH) else original.source
    return Skipped(file.path, f"a copy of {name}")


def _song_of(changes: Changes, known: KnownFile, tune: KnownTune) -> Song | None:
    """A tune's stored song. A departed one has one only if its removal never reached its shard."""
    entry = None if tune.was_removed else changes.get(tune.id)
    return entry.song if entry and (tune.has_song or entry.song.source == known.source) else None


def _adopted(changes: Changes, song: Song, reading: Reading) -> KnownTune | None:
    """A song with no file that has a tune's id and notes becomes that tune's song."""
    entry = changes.get(song.id)
    if entry is None or entry.song.lines != song.lines or changes.files.with_id(song.id):
        return None
    return _with_stored_edits(changes, KnownTune("", song.id, UNKNOWN), song, reading)


def _with_stored_edits(
    changes: Changes, tune: KnownTune, song: Song, reading: Reading
) -> KnownTune:
    """Take as edits whatever text a stored song has and its file lacks."""
    entry = changes.get(tune.id)
    stored: Edits = edits_between(song, entry.song) if entry else {}
    edits = {
        name: value
        for name, value in stored.items()
        # Text that differs in a file with a legacy code page was most likely misread.
        if value not in (None, "", tune.id) and not (reading.encoding and not str(value).isascii())
    }
    return tune._replace(edits={**edits, **tune.edits})


# Format 1 kept neither the fingerprints of tunes, nor the edits that were made with `replace=True`.


def _completed(changes: Changes, known: KnownFile) -> KnownFile:
    """Take the fingerprints that are missing from the stored songs."""

    def completed(tune: KnownTune) -> KnownTune:
        if tune.fingerprint != UNKNOWN or tune.state != TuneState.PRESENT:
            return tune
        entry = changes.get(tune.id)
        if entry is None or not (entry.song.source or entry.song.chosen):  # Not from a file.
            return tune._replace(state=TuneState.REMOVED) if known.digest else tune
        song = replace(entry.song, title="") if "title" in tune.edits else entry.song
        return tune._replace(fingerprint=Fingerprint.of(song, known.name))

    return known._replace(tunes=tuple(map(completed, known.tunes)))


def _was_rewritten(changes: Changes, known: KnownFile, position: int) -> bool:
    """Whether a song may have been edited. Each change gave a song of format 1 a new number."""
    if known.first_number is None or not known.tunes[position].has_song:
        return False
    entry = changes.get(known.tunes[position].id)
    return entry is not None and entry.number != known.first_number + position
