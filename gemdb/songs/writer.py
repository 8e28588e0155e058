"""Writing songs to one database, together with all that is derived from them."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import line_owners
from gemdb.music.melody import NOTE, Lines, Song
from gemdb.songs.indexes import Indexes
from gemdb.songs.keywords import Keywords
from gemdb.songs.records import (
    BATCH_NOTES,
    BATCH_SONGS,
    TOTALS_KEY,
    Entry,
    SongRecord,
    SongTables,
    Totals,
)
from gemdb.songs.sketches import Sketches, SketchTable
from gemdb.storage import Transaction

THREADED_NOTES = 20_000  # Fewer notes than this are cut before a thread would have started.


def write_songs(
    transaction: Transaction,
    indexes: Indexes,
    entries: Collection[Entry],
    unwanted: Collection[int],
) -> None:
    """Delete the songs whose numbers are `unwanted`, and store `entries`.

    An entry whose number is stored already has the same notes. Only its text and metadata are
    written then, and no index is touched.
    """
    tables = SongTables(transaction)
    next_number, songs, notes = tables.totals()
    if next(tables.records.keys(next_number), None) is not None:
        raise tables.state.damage("the count of songs is lost")  # New ones would overwrite old.
    rebuild_if_outdated(transaction, indexes)
    new = {number: song for number, song in entries if number >= next_number}
    notes -= _delete(tables, indexes, unwanted)
    for entry in entries:
        tables.records.put(entry.number, SongRecord.of(entry))
    tables.metadata.replace(
        {number: song.metadata for number, song in entries if song.metadata or number not in new}
    )
    for number, song in new.items():
        tables.numbers.put(song.id, (number, song.id))
        for owner, line in zip(line_owners(number, len(song.lines)), song.lines, strict=True):
            columns = np.array((line.pitches, line.onsets, line.durations))
            tables.notes.put_raw(owner, columns.T.copy())
            notes += len(line)
    Keywords(transaction).update(dict.fromkeys(unwanted) | dict(entries))
    if new:
        _index(transaction, indexes, new)
    if new or unwanted:
        next_number = max(next_number, max(new, default=-1) + 1)
        tables.state.put(TOTALS_KEY, Totals(next_number, songs + len(new) - len(unwanted), notes))
        indexes.mark_current(transaction)


def rebuild_if_outdated(transaction: Transaction, indexes: Indexes) -> None:
    """Rebuild the indexes if they were made by a release that cuts songs differently."""
    if not indexes.are_current(transaction):
        rebuild(transaction, indexes)


def rebuild(transaction: Transaction, indexes: Indexes) -> None:
    """Make the indexes and the keyword filter anew from the songs."""
    tables, keywords = SongTables(transaction), Keywords(transaction)
    indexes.clear(transaction)
    keywords.table.clear()
    for batch in batches((number, tables.song(number)) for number in list(tables.records.keys())):
        keywords.update(batch)
        _index(transaction, indexes, batch)


def owned_lines(songs: dict[int, Song]) -> tuple[Lines, NDArray[np.int64]]:
    """All the lines of some songs, given by number, and the owner of each line."""
    owners = [
        owner for number, song in songs.items() for owner in line_owners(number, len(song.lines))
    ]
    return Lines.of([line for song in songs.values() for line in song.lines]), np.array(owners)


def batches(songs: Iterable[tuple[int, Song]]) -> Iterator[dict[int, Song]]:
    """Group numbered songs into batches that are small enough to be cut at one time."""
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


def _delete(tables: SongTables, indexes: Indexes, numbers: Collection[int]) -> int:
    """Delete songs from all tables but the keywords, and return how many notes they had."""
    if not numbers:
        return 0
    owners: list[int] = []
    for number in numbers:
        record = tables.record(number)
        owners += line_owners(number, record.lines)
        tables.records.delete(number)
        tables.numbers.delete(record.id)
    notes = sum(map(len, tables.notes.fetch(owners))) // NOTE.itemsize
    for owner in owners:
        tables.notes.delete(owner)
    tables.metadata.delete(np.fromiter(numbers, np.int64))
    SketchTable(tables.transaction).remove(np.array(owners, np.int64))
    for kind in indexes:
        kind.index.remove(tables.transaction, np.array(owners, np.int64))
    return notes


def _index(transaction: Transaction, indexes: Indexes, songs: dict[int, Song]) -> None:
    """Add the sketches and the segments of songs. A thread cuts for the next index meanwhile."""
    lines, owners = owned_lines(dict(sorted(songs.items())))
    with ThreadPoolExecutor(1) as thread:
        map_kinds = thread.map if len(lines.notes) >= THREADED_NOTES else map
        segments = map_kinds(lambda kind: kind.segments(lines, owners), indexes)
        SketchTable(transaction).add(Sketches.of(lines, owners))
        for kind, (ids, values) in zip(indexes, segments, strict=True):
            kind.index.add(transaction, ids, values)
