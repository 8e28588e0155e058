"""Songs on their way to and from a shard, and what the shard does with them."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice, pairwise, takewhile
from typing import Any, NamedTuple, Protocol, TypeVar

from gemdb.cluster.disks import Shard
from gemdb.cluster.shards import Shards
from gemdb.errors import StorageError
from gemdb.music.melody import Lines, Melody
from gemdb.songs.records import Entry, SongRecord, SongTables

T = TypeVar("T")

READ_AT_ONCE = 4096  # A loop over all songs asks the shards for this many song numbers at a time.
# A batch grows with the number of shards, but only up to this many, to bound the caller's memory.
MOST_SCALED = 8


class AllShards(Protocol):
    """Whatever can put a question to every shard of a database."""

    def ask_all(self, function: Callable[..., T], *arguments: object) -> list[T]: ...


class PackedEntries(NamedTuple):
    """Entries with all their notes in one array, which is much quicker to send."""

    #: The number, record and metadata of each.
    texts: list[tuple[int, tuple[Any, ...], dict[str, Any]]]
    lines: Lines

    @classmethod
    def of(cls, entries: list[Entry]) -> "PackedEntries":
        return cls(
            [
                (each.number, tuple(SongRecord.of(each)), dict(each.song.metadata))
                for each in entries
            ],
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
        for number, fields, metadata in self.texts:
            record = SongRecord(*fields)
            yield record.entry(number, list(islice(melodies, record.lines)), metadata)


class Sender:
    """Sends changes to the shards without waiting. Each shard takes its own in order."""

    def __init__(self, shards: Shards):
        self._shards = shards
        self._queues = [ThreadPoolExecutor(1) for _ in shards.all]
        self._batches: deque[list[Future[None]]] = deque()
        self._sizes = shards.ask_all(_size)
        #: A batch for all shards is this many times as large as one for a single database.
        self.scale = min(len(shards.all), MOST_SCALED)

    def __enter__(self) -> "Sender":
        return self

    def __exit__(self, *exception: object) -> None:
        for queue in self._queues:
            queue.shutdown()

    def send(self, entries: Iterable[Entry], unwanted: Mapping[str, int]) -> None:
        """Have the shards delete the `unwanted` songs and write `entries`.

        It returns when all earlier batches have arrived, while this one is on its way.
        """
        changes: dict[int, tuple[list[Entry], list[int]]] = defaultdict(lambda: ([], []))
        shard_of = self._shards.layout.shard_of
        for entry in entries:
            changes[shard_of(entry.song.id)][0].append(entry)
        for id, number in unwanted.items():
            changes[shard_of(id)][1].append(number)
        packed = {shard: (PackedEntries.of(new), old) for shard, (new, old) in changes.items()}
        self._batches.append(
            [
                self._queues[shard].submit(self._shards.ask_one, shard, write, new, old)
                for shard, (new, old) in packed.items()
            ]
        )
        self._wait(leaving=1)

    def finish(self) -> None:
        """Wait for all that was sent, and let each shard give back the space that it has freed."""
        self._wait(leaving=0)
        self._shards.tell(_trim, {shard: (size,) for shard, size in enumerate(self._sizes)})

    def _wait(self, leaving: int) -> None:
        while len(self._batches) > leaving:
            for future in wait(self._batches.popleft()).done:
                future.result()


def find(shards: Shards, ids: Iterable[str]) -> dict[str, Entry]:
    """The entries of those `ids` that are taken."""
    by_shard: dict[int, list[str]] = defaultdict(list)
    for id in ids:
        by_shard[shards.layout.shard_of(id)].append(id)
    found = shards.ask(_find, {shard: (own,) for shard, own in by_shard.items()}).values()
    return {entry.song.id: entry for packed in found for entry in packed.entries()}


def every(shards: AllShards) -> Iterator[Entry]:
    """All entries, in the order of their numbers."""
    end = next_number(shards)
    for first in range(0, end, READ_AT_ONCE):
        parts = shards.ask_all(_between, first, min(first + READ_AT_ONCE, end))
        found = [entry for packed in parts for entry in packed.entries()]
        yield from sorted(found, key=lambda entry: entry.number)


def next_number(shards: AllShards) -> int:
    return max(shards.ask_all(_next_number))


# The functions below run on a shard's worker.


def write(shard: Shard, packed: PackedEntries, unwanted: list[int]) -> None:
    """Make a batch of changes in one transaction. Running it a second time changes nothing."""
    from gemdb.songs.writer import write_songs

    with shard.store.write() as transaction:
        tables, entries = SongTables(transaction), list(packed.entries())
        stored = {number for number in unwanted if number in tables.records}
        first_new = tables.totals().next_number
        # Each song must be new here, or be here already under the same number: as after an edit of
        # its text, or when this call is repeated.
        for number, song in entries:
            found = tables.find(song.id)
            is_new = number >= first_new and (found is None or found in stored)
            if not is_new and found != number:
                raise StorageError(
                    f"{shard.store.name} was changed by another writer; add {song.id!r} again"
                )
        write_songs(transaction, shard.songs.catalogue.indexes, entries, stored)


def _find(shard: Shard, ids: list[str]) -> PackedEntries:
    return PackedEntries.of(list(shard.songs.catalogue.entries(ids).values()))


def _between(shard: Shard, first: int, end: int) -> PackedEntries:
    with shard.store.read() as transaction:
        tables = SongTables(transaction)
        numbers = takewhile(lambda number: number < end, tables.records.keys(first))
        return PackedEntries.of([tables.entry(number) for number in numbers])


def _next_number(shard: Shard) -> int:
    with shard.store.read() as transaction:
        return SongTables(transaction).totals().next_number


def _size(shard: Shard) -> int:
    return shard.store.size()


def _trim(shard: Shard, grown_from: int) -> None:
    shard.store.trim(grown_from=grown_from)
