"""Finding damage in a catalogue, and rebuilding it from the songs that are whole."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import DamageError
from gemdb.index.ids import line_owners, owner_of, song_number_of
from gemdb.index.owners import bitmap, holds
from gemdb.music.melody import MAX_LINES, Song
from gemdb.songs.files import UNREAD, KnownFiles
from gemdb.songs.indexes import Indexes
from gemdb.songs.keywords import CHUNK_SONGS, Keywords, searchable
from gemdb.songs.records import TOTALS_KEY, Entry, SongRecord, SongTables, Totals
from gemdb.songs.sketches import SketchTable
from gemdb.songs.writer import batches, owned_lines, rebuild, write_songs
from gemdb.storage import Problem, Transaction


class SongSurvey:
    """Sorts a catalogue's songs into the whole and the damaged, trusting no single table."""

    def __init__(self, transaction: Transaction):
        self.songs = songs = SongTables(transaction)
        #: Each song's id by its number, as far as the table of ids still says.
        self.ids: dict[int, str] = dict(songs.numbers.values())
        with_notes = song_number_of(songs.owners()).tolist()
        self.numbers = sorted({*self.ids, *songs.records.keys(), *with_notes})
        self.damaged: dict[int, Problem] = {}

    def whole_songs(self) -> Iterator[tuple[int, Song]]:
        """Read every song, and note in `damaged` those that fail."""
        for number in self.numbers:
            id, part = self.ids.get(number), "title and metadata"
            try:
                id = self.songs.record(number).id
                self.songs.metadata.get([number])
                part = "notes"
                song = self.songs.song(number)
            except DamageError:
                id = f"song number {number}" if id is None else id
                self.damaged[number] = Problem(f"the {part} of {id!r} are damaged", lost=id)
            else:
                yield number, song


def problems(transaction: Transaction, indexes: Indexes) -> Iterator[Problem]:
    survey = SongSurvey(transaction)
    songs = survey.songs
    # Each index is compared with what it should hold by a sum of hashes, which needs neither
    # sorting nor memory.
    expected = dict.fromkeys((kind.name for kind in indexes), 0)
    wrong: set[str] = set()
    count = notes = sketched = 0
    for batch in batches(survey.whole_songs()):
        lines, owners = owned_lines(batch)
        count, notes = count + len(batch), notes + len(lines.notes)
        sketched += _sum_of_hashes(owners)
        for kind in indexes:
            expected[kind.name] += _sum_of_hashes(kind.segments(lines, owners).ids)
        wrong.update(_disagreements(songs, batch))
    if not indexes.are_current(transaction):
        wrong.discard("keywords")  # They are rebuilt with the indexes.
    yield from survey.damaged.values()
    files = KnownFiles(transaction)
    for table in (
        songs.state,
        songs.numbers,
        Keywords(transaction).table,
        files.by_path,
        files.paths,
    ):
        if damaged := len(list(table.damaged())):
            yield Problem(f"table {table.name!r} has {damaged} damaged records; no song is hit")
    yield from (Problem(f"the {what} disagree with the songs") for what in sorted(wrong))
    if not survey.damaged and songs.totals()[1:] != (count, notes):
        yield Problem("the counts of songs and notes are wrong")
    if not indexes.are_current(transaction):
        return  # They are rebuilt before their next use.
    lost = bitmap(list(survey.damaged))
    try:
        owners = SketchTable(transaction).load().owners
    except DamageError as error:
        yield Problem(f"sketches: {error}")
    else:
        if (_sum_of_hashes(owners[~holds(lost, song_number_of(owners))]) - sketched) % 2**64:
            yield Problem("the sketches disagree with the songs")
    for kind in indexes:
        found = [
            Problem(f"index of each {kind.name}: {what}") for what in kind.index.check(transaction)
        ]
        yield from found
        if not found:
            pages = (page.ids for page in kind.index.segments(transaction))
            stored = sum(
                _sum_of_hashes(ids[~holds(lost, song_number_of(owner_of(ids)))]) for ids in pages
            )
            if (stored - expected[kind.name]) % 2**64:
                yield Problem(f"the index of each {kind.name} disagrees with the songs")


def repair(transaction: Transaction, indexes: Indexes) -> None:
    survey = SongSurvey(transaction)
    songs = survey.songs
    songs.numbers.clear()
    count = notes = 0
    for number, song in survey.whole_songs():
        songs.numbers.put(song.id, (number, song.id))
        count, notes = count + 1, notes + sum(map(len, song.lines))
    salvaged = [_withdraw(songs, number, str(why.lost)) for number, why in survey.damaged.items()]
    songs.metadata.repair(np.fromiter(songs.records.keys(), np.int64))
    next_number = max(survey.numbers, default=-1) + 1
    with suppress(DamageError):
        next_number = max(next_number, songs.totals().next_number)
    songs.state.clear()
    songs.state.put(TOTALS_KEY, Totals(next_number, count, notes))
    files = KnownFiles(transaction)
    # A file that has lost a song is read again when it is next added, which brings the song back.
    lost = {problem.lost for problem in survey.damaged.values()}
    to_reread = {file.path for file in files if any(tune.id in lost for tune in file.tunes)}
    files.replace_all(
        [file._replace(reader=UNREAD) if file.path in to_reread else file for file in files]
    )
    rebuild(transaction, indexes)
    kept = enumerate(filter(None, salvaged), next_number)
    write_songs(transaction, indexes, [Entry(number, song) for number, song in kept], [])


def _withdraw(songs: SongTables, number: int, id: str) -> Song | None:
    """Delete a damaged song, and return what is left of it, if that includes a line."""
    lines = []
    for owner in line_owners(number, MAX_LINES):
        with suppress(DamageError):
            lines += songs.melodies([owner])
        songs.notes.delete(owner)
    record = SongRecord(id, "", len(lines), "", (), None)
    metadata: dict[str, object] = {}
    with suppress(DamageError):
        record = songs.record(number)._replace(chosen=())
    with suppress(DamageError):
        [metadata] = songs.metadata.get([number])
    songs.records.delete(number)
    return record.entry(number, lines, metadata).song if lines else None


def _disagreements(songs: SongTables, batch: dict[int, Song]) -> Iterator[str]:
    """The names of the derived tables that are wrong about these songs."""
    read_chunk = cache(Keywords(songs.transaction).read_chunk)
    for number, song in batch.items():
        chunk, slot = divmod(number, CHUNK_SONGS)
        with suppress(DamageError):  # A damaged record is reported with its table.
            if songs.find(song.id) != number:
                yield "ids"
            counts, texts = read_chunk(chunk)
            if (counts[slot], texts[slot]) != (len(song.lines), searchable(song)):
                yield "keywords"


def _sum_of_hashes(ids: NDArray[np.int64]) -> int:
    """The sum of the ids' hashes, modulo 2**64."""
    # A large odd multiplier and a shift spread each bit of an id over the whole hash.
    mixed = ids.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    return int(mixed.sum())
