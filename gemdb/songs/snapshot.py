"""One state of a catalogue, as a query reads it, whether the songs are in one database or many."""

from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from threading import Lock
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.index.ids import line_owner
from gemdb.index.results import Neighbours, WindowHits
from gemdb.music.melody import NOTE, Lines, Song
from gemdb.songs.indexes import Indexes
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.records import SongTables
from gemdb.songs.search.skim import HumGraph, Skimmed, skim
from gemdb.songs.sketches import Contours, LoadedSketches, SketchTable
from gemdb.storage import Transaction
from gemdb.storage.tables import in_memory

T = TypeVar("T")
Owners = NDArray[np.int64]

CACHED_BYTES = 128 << 20  # The notes of about 150,000 songs.
# Among fewer lines than this share, it is quicker to index them anew than to pass over all pages.
REINDEXED_SHARE = 1 / 64


class WindowSearch(NamedTuple):
    """A look-up in the index of windows. `WindowIndex.nearest_windows` explains the fields."""

    windows: NDArray[np.uint8]
    tags: NDArray[np.uint8] | None
    k: int
    charge: int
    page_budget: int | None
    only: Owners | None

    def hits_in(self, indexes: Indexes, transaction: Transaction) -> WindowHits:
        return indexes.windows.nearest_windows(transaction, **self._asdict())


class QueryCache:
    """What an open catalogue keeps in memory from one query to the next, for all threads."""

    def __init__(self) -> None:
        self._notes: dict[int, bytes] = {}
        self._note_bytes = 0
        self._derived: dict[Callable[..., Any], tuple[Hashable, Any]] = {}
        self._deriving = Lock()

    def notes(
        self, owners: Sequence[int], fetch: Callable[[list[int]], list[bytes]]
    ) -> list[bytes]:
        """The notes of committed lines. Those that are not in memory come from `fetch`.

        The notes under an owner never change, so they hold for every later snapshot. Reading them
        here is ten times as quick as LMDB, which hands the GIL back and forth for each value.
        """
        if self._note_bytes > CACHED_BYTES:
            self._notes, self._note_bytes = {}, 0
        notes = self._notes
        if missing := sorted({owner for owner in owners if owner not in notes}):
            values = fetch(missing)
            notes.update(zip(missing, values, strict=True))
            self._note_bytes += sum(map(len, values))
        return [notes[owner] for owner in owners]

    def derived(self, derive: Callable[["Snapshot"], T], snapshot: "Snapshot") -> T:
        with self._deriving:
            last = self._derived.get(derive)
            if last is None or snapshot.version is None or last[0] != snapshot.version:
                last = self._derived[derive] = snapshot.version, derive(snapshot)
            return last[1]


class Snapshot(Protocol):
    """What the stages of a search may ask of a catalogue.

    A song is known here by its number, and each of its lines by an owner (see `gemdb.index.ids`).
    `StoredSnapshot` answers from one database, and `gemdb.cluster` has one that asks the shards.
    """

    song_count: int
    note_count: int
    #: Equal for two snapshots only if they hold the same lines. It is None inside a write.
    version: Hashable | None
    cache: QueryCache

    def number(self, id: str) -> int:
        """The number of the song with this id. Raises `NotFoundError` if there is none."""

    def songs(self, numbers: Sequence[int]) -> list[Song]:
        """The songs with these numbers, in the order given."""

    def owners(self) -> Owners:
        """The owner of every line, in ascending order."""

    def owners_matching(self, narrowing: Narrowing) -> Owners:
        """The same for the songs that `narrowing` keeps."""

    def stored_notes(self, owners: Sequence[int]) -> list[bytes]:
        """The notes of each of these lines, as `NOTE` records."""

    def contours(self) -> Contours:
        """The contours of all lines, in no certain order."""

    def skim(self, graph: HumGraph, count: int, only: Owners | None) -> Skimmed:
        """The `count` lines whose sketches fit a hum's `graph` best, of all or of `only` these."""

    def nearest_indexed_windows(self, search: WindowSearch) -> WindowHits:
        """The hits in the stored index of windows."""

    def nearest_phrases(
        self, query: NDArray[np.float32], k: int, only: Owners | None = None
    ) -> Neighbours:
        """The `k` phrases nearest to a query of one row, among all lines or `only` these.

        The query and the distances are in steps of `PHRASE_SCALE`.
        """

    def song(self, number: int) -> Song:
        return self.songs([number])[0]

    def lines(self, owners: ArrayLike) -> Lines:
        """A copy of the notes of these lines, in the order given."""
        values = self.stored_notes(np.asarray(owners, np.int64).tolist())
        bounds = np.fromiter(accumulate(map(len, values), initial=0), np.int64, len(values) + 1)
        return Lines(np.frombuffer(bytearray().join(values), NOTE), bounds // NOTE.itemsize)

    def nearest_windows(self, search: WindowSearch) -> WindowHits:
        """Stages 1 to 3 for a hum's windows."""
        only = search.only
        if only is None or len(only) >= REINDEXED_SHARE * self.song_count:
            return self.nearest_indexed_windows(search)
        indexes, lines = Indexes(), self.lines(only)
        writing, reading = in_memory()
        indexes.windows.add(writing, *indexes.window_kind.segments(lines, only))
        return search.hits_in(indexes, reading)

    def remembered(self, derive: Callable[["Snapshot"], T]) -> T:
        """The result of `derive(self)`, which is kept until the catalogue changes."""
        return self.cache.derived(derive, self)


class StoredSnapshot(Snapshot):
    """The songs and indexes of one database in one transaction, for the thread that began it."""

    def __init__(self, transaction: Transaction, indexes: Indexes, cache: QueryCache):
        self.transaction = transaction
        self.tables = SongTables(transaction)
        self.indexes = indexes
        self.cache = cache
        self.version = transaction.version
        _, self.song_count, self.note_count = self.tables.totals()

    def number(self, id: str) -> int:
        return self.tables.number(id)

    def songs(self, numbers: Sequence[int]) -> list[Song]:
        return [self.tables.song(number) for number in numbers]

    def owners(self) -> Owners:
        return self._sketches().owners

    def owners_matching(self, narrowing: Narrowing) -> Owners:
        numbers, lines = narrowing.songs(self.transaction)
        song, line = np.nonzero(np.arange(lines.max(initial=0)) < lines[:, None])
        return line_owner(numbers[song], line)

    def stored_notes(self, owners: Sequence[int]) -> list[bytes]:
        # A write may be undone and its numbers given out again, so its lines are not cached.
        # Nor are those of a large catalogue, where the cache would seldom have the right ones.
        if self.version is None or self.note_count * NOTE.itemsize > CACHED_BYTES:
            return self.tables.notes.fetch(owners)
        return self.cache.notes(owners, self.tables.notes.fetch)

    def contours(self) -> Contours:
        return Contours.join(self._sketches().chunks)

    def skim(self, graph: HumGraph, count: int, only: Owners | None) -> Skimmed:
        return skim(graph, self._sketches(), count, only)

    def nearest_indexed_windows(self, search: WindowSearch) -> WindowHits:
        return search.hits_in(self.indexes, self.transaction)

    def nearest_phrases(
        self, query: NDArray[np.float32], k: int, only: Owners | None = None
    ) -> Neighbours:
        return self.indexes.phrases.nearest(self.transaction, query, k=k, only=only)[0]

    def _sketches(self) -> LoadedSketches:
        return self.transaction.remembered(SketchTable, SketchTable(self.transaction).load)
