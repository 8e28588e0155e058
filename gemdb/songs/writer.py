"""Changes to songs, with all that is derived from them, in one transaction."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.index.ids import (
    line_owners,
)
from gemdb.music.melody import Song
from gemdb.music.notes import Lines
from gemdb.songs.indexes import Indexes
from gemdb.songs.keywords import Keywords
from gemdb.songs.records import TOTALS_KEY, Record, SongTables, Totals
from gemdb.storage import Transaction

# Notes that are cut and indexed at one time. They take about 300 bytes each in memory, and an
# index packs better from a large batch.
BATCH_NOTES = 1_000_000
BATCH_SONGS = 20_000  # The same bound for very short songs.
THREADED_NOTES = 20_000  # Fewer are cut before a thread has started.


class Writer(SongTables):
    """Use it as a context manager: the indexes catch up when the block ends."""

    def __init__(self, transaction: Transaction, indexes: Indexes):
        super().__init__(transaction)
        self._indexes = indexes
        self.next_number, self._songs, self._notes = self.totals()
        self._added: dict[int, Song] = {}
        self._removed: dict[int, int] = {}  # How many lines each had.

    def __enter__(self) -> "Writer":
        if next(self.records.keys(self.next_number), None) is not None:
            raise self.state.damage("the count of songs is lost")  # New ones would overwrite old.
        if not self._indexes.are_current(self.transaction):
            rebuild(self, self._indexes)
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure is not None:
            return
        if self._removed:
            owners = [owner for song in self._removed.items() for owner in line_owners(*song)]
            for cut in self._indexes:
                cut.index.remove(self.transaction, np.array(owners, np.int64))
            Keywords(self.transaction).update(dict.fromkeys(self._removed))
        if self._added:
            derive(self, self._indexes, self._added)
        if self._added or self._removed:
            self.state.put(TOTALS_KEY, Totals(self.next_number, self._songs, self._notes))
            self._indexes.mark_current(self.transaction)

    def insert(self, song: Song, file: int | None) -> None:
        """Store a song whose id is free."""
        number = self.next_number
        record = Record.of(song, file)
        try:
            self.records.put(number, record)
        except InputError as error:
            raise InputError(f"song {song.id!r}: in its metadata, {error}") from None
        self.numbers.put(song.id, (number, song.id))
        for owner, line in zip(line_owners(number, record.lines), song.lines, strict=True):
            self.notes.put_raw(
                owner, np.array((line.pitches, line.onsets, line.durations)).T.copy()
            )
            self._notes += len(line)
        self._added[number] = song
        self.next_number += 1
        self._songs += 1

    def delete(self, number: int) -> None:
        record = self.record(number)
        owners = line_owners(number, record.lines)
        self._notes -= len(self.lines(owners).notes)
        self._songs -= 1
        for owner in owners:
            self.notes.delete(owner)
        self.records.delete(number)
        self.numbers.delete(record.id)
        if self._added.pop(number, None) is None:
            self._removed[number] = record.lines


def derive(songs: SongTables, indexes: Indexes, new: dict[int, Song]) -> None:
    """Enter stored songs in the indexes and the keyword filter."""
    lines, owners = owned_lines(new)
    with ThreadPoolExecutor(1) as helper:
        run = helper.map if len(lines.notes) >= THREADED_NOTES else map
        entries = run(lambda cut: cut.entries(lines, owners), indexes)
        Keywords(songs.transaction).update(new)
        for cut, (ids, values) in zip(indexes, entries, strict=True):
            if len(ids):
                cut.index.add(songs.transaction, ids, values)


def owned_lines(songs: dict[int, Song]) -> tuple[Lines, NDArray[np.int64]]:
    """All the lines of numbered songs, and the owner of each."""
    owners = [
        each for number, song in songs.items() for each in line_owners(number, len(song.lines))
    ]
    return Lines.of([line for song in songs.values() for line in song.lines]), np.array(owners)


def rebuild(songs: SongTables, indexes: Indexes) -> None:
    """Make the indexes and the keyword filter anew from the songs."""
    indexes.clear(songs.transaction)
    Keywords(songs.transaction).table.clear()
    numbers = list(songs.records.keys())
    for batch in batches((number, songs.song(number)) for number in numbers):
        derive(songs, indexes, batch)


def batches(songs: Iterable[tuple[int, Song]]) -> Iterator[dict[int, Song]]:
    batch: dict[int, Song] = {}
    notes = 0
    for number, song in songs:
        batch[number] = song
        notes += sum(map(len, song.lines))
        if notes >= BATCH_NOTES or len(batch) >= BATCH_SONGS:
            yield batch
            batch, notes = {}, 0
    if batch:
        yield batch
