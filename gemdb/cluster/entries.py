"""Songs on their way to and from a shard, and what the shard does with them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice, pairwise, starmap, takewhile
from typing import Any, NamedTuple

from gemdb.cluster.disks import Shard
from gemdb.cluster.shards import Shards
from gemdb.errors import StorageError
from gemdb.index.ids import (
    line_owners,
)
from gemdb.music.melody import Melody, Song
from gemdb.music.notes import Lines
from gemdb.songs.records import Record, SongTables

AskAll = Callable[..., list[Any]]  # As `Shards.ask_all`.

READ_AT_ONCE = 4096  # Song numbers.
MOST_SCALED = 8  # A batch grows with the shards up to this many, to bound the caller's memory.


class Entry(NamedTuple):
    """A song as it is stored: its number in the catalogue, and that of its file."""

    number: int
    song: Song
    file: int | None


class Parcel(NamedTuple):
    """Entries with all their notes in one array, which is much quicker to send."""

    numbers: list[int]
    records: list[tuple[Any, ...]]
    lines: Lines

    @classmethod
    def of(cls, entries: list[Entry]) -> "Parcel":
        return cls(
            [entry.number for entry in entries],
            [tuple(Record.of(song, file)) for _, song, file in entries],
            Lines.of([line for entry in entries for line in entry.song.lines]),
        )

    def entries(self) -> Iterator[Entry]:
        columns = [self.lines.notes[name].copy() for name in ("pitch", "duration", "onset")]
        for column in columns:
            column.flags.writeable = False
        pitches, durations, onsets = columns
        melodies = (
            Melody.unchecked(pitches[first:end], durations[first:end], onsets[first:end])
            for first, end in pairwise(self.lines.bounds.tolist())
        )
        for number, record in zip(self.numbers, starmap(Record, self.records), strict=True):
            yield Entry(number, record.song(list(islice(melodies, record.lines))), record.file)


class Feed:
    """Sends changes to the shards without waiting. Each shard takes its own in order."""

    def __init__(self, shards: Shards):
        self._shards = shards
        self._queues = [ThreadPoolExecutor(1) for _ in shards.all]
        self._batches: deque[list[Future[None]]] = deque()
        self._sizes = shards.ask_all(_size)
        #: How many of one database's batches make one for all shards.
        self.scale = min(len(shards.all), MOST_SCALED)

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        for queue in self._queues:
            queue.shutdown()

    def send(self, entries: Iterable[Entry], unwanted: Mapping[str, int]) -> None:
        """Delete the `unwanted` numbers, and write `entries`. Only the batch before may be left."""
        changes: dict[int, tuple[list[Entry], list[int]]] = defaultdict(lambda: ([], []))
        home = self._shards.layout.shard_of
        for entry in entries:
            changes[home(entry.song.id)][0].append(entry)
        for id, number in unwanted.items():
            changes[home(id)][1].append(number)
        parcels = {shard: (Parcel.of(new), old) for shard, (new, old) in changes.items()}
        self._batches.append(
            [
                self._queues[shard].submit(self._shards.ask_one, shard, write, parcel, old)
                for shard, (parcel, old) in parcels.items()
            ]
        )
        self._land(leaving=1)

    def finish(self) -> None:
        """Wait for all that was sent, and let each shard give back the space that it has freed."""
        self._land(leaving=0)
        self._shards.tell(_trim, {shard: (size,) for shard, size in enumerate(self._sizes)})

    def _land(self, leaving: int) -> None:
        while len(self._batches) > leaving:
            for future in wait(self._batches.popleft()).done:
                future.result()


def stored(shards: Shards, ids: Iterable[Any]) -> dict[str, Entry]:
    """The entries of those `ids` that are taken."""
    by_shard: dict[int, list[str]] = defaultdict(list)
    home = shards.layout.shard_of
    for id in ids:
        if isinstance(id, str):
            by_shard[home(id)].append(id)
    requests = {shard: (own,) for shard, own in by_shard.items()}
    parcels = shards.ask(_find, requests).values()
    return {entry.song.id: entry for parcel in parcels for entry in parcel.entries()}


def every(ask_all: AskAll) -> Iterator[Entry]:
    """All entries, in the order in which they were written."""
    end = next_number(ask_all)
    for first in range(0, end, READ_AT_ONCE):
        parts = ask_all(_between, first, min(first + READ_AT_ONCE, end))
        yield from sorted(
            (entry for part in parts for entry in part.entries()), key=lambda e: e.number
        )


def next_number(ask_all: AskAll) -> int:
    return max(ask_all(_next_number))


def write(shard: Shard, parcel: Parcel, unwanted: list[int]) -> None:
    """One transaction. What is there already is passed over, so a retry does nothing twice."""
    from gemdb.songs.writer import Writer

    with shard.store.write() as transaction, Writer(transaction, shard.songs._indexes) as writer:
        for number in unwanted:
            if number in writer.records:
                writer.delete(number)
        for number, song, file in parcel.entries():
            if (found := writer.find(song.id)) == number:
                continue
            if number < writer.next_number or found is not None:
                raise StorageError(
                    f"{shard.store.name} was changed by another writer; add {song.id!r} again"
                )
            writer.next_number = number
            writer.insert(song, file)


def _between(shard: Shard, first: int, end: int) -> Parcel:
    with shard.store.read() as transaction:
        songs = SongTables(transaction)
        return _parcel(songs, takewhile(lambda number: number < end, songs.records.keys(first)))


def _size(shard: Shard) -> int:
    return shard.store.size()


def _trim(shard: Shard, grown_from: int) -> None:
    shard.store.trim(grown_from=grown_from)


def _find(shard: Shard, ids: list[str]) -> Parcel:
    with shard.store.read() as transaction:
        songs = SongTables(transaction)
        return _parcel(songs, (number for number in map(songs.find, ids) if number is not None))


def _parcel(songs: SongTables, wanted: Iterable[int]) -> Parcel:
    numbers = list(wanted)
    records = [songs.record(number) for number in numbers]
    lines = (record.lines for record in records)
    owners = [owner for owners in map(line_owners, numbers, lines) for owner in owners]
    return Parcel(numbers, list(map(tuple, records)), songs.lines(owners))


def _next_number(shard: Shard) -> int:
    with shard.store.read() as transaction:
        return SongTables(transaction).totals().next_number
