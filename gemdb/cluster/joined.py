"""The shards of a catalogue as one `Snapshot`, so that the embedded search runs on them unchanged.

Songs are numbered across all shards, in the order of adding. So the answers of the shards can be
joined without renumbering, and ties fall as they do in one database.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.cluster.disks import Shard
from gemdb.cluster.manifest import ShardLayout
from gemdb.cluster.peers import Requests
from gemdb.cluster.shards import nearest_of
from gemdb.errors import BusyError, DamageError
from gemdb.index.ids import owner_of, song_number_of
from gemdb.index.results import Neighbours, Stats, WindowHits
from gemdb.music.melody import Song
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.records import Totals
from gemdb.songs.search.skim import HumGraph, Skimmed
from gemdb.songs.sketches import Contours
from gemdb.songs.snapshot import Owners, QueryCache, Snapshot, StoredSnapshot, WindowSearch

T = TypeVar("T")
Numbers = NDArray[np.int64]
ShardIdentity = tuple[str, int]  # A shard's path, and the time at which its folder last changed.
#: Calls `function(shard, *arguments)` on each shard in the requests, and gives each result.
AskShards = Callable[[Callable[..., Any], Requests], dict[int, Any]]


class ChangedError(BusyError):
    """A song that one stage found was removed before the next could read it."""

    MESSAGE = "songs were removed during the query; try again"


class JoinedSnapshot(Snapshot):
    """All shards as one catalogue.

    Shards share no transaction, so each answers each question from its latest state. If that state
    lacks a song from an earlier answer, `ChangedError` is raised, and the query can start again.
    """

    def __init__(self, ask: AskShards, layout: ShardLayout):
        self._ask_shards = ask
        self._layout = layout
        self._shards = range(layout.shards)
        states = ask(_state, dict.fromkeys(self._shards, ())).values()
        identities, self._totals = zip(*states, strict=True)
        self.song_count = sum(totals.songs for totals in self._totals)
        self.note_count = sum(totals.notes for totals in self._totals)
        self.version = self._totals
        self.cache = _cache_of(identities)
        # The song numbers in each shard's answers so far. Nobody need ask where those songs are.
        self._seen = {shard: np.zeros(0, np.int64) for shard in self._shards}

    def number(self, id: str) -> int:
        shard = self._layout.shard_of(id) if isinstance(id, str) else 0
        return self._ask(StoredSnapshot.number, {shard: (id,)})[shard]

    def songs(self, numbers: Sequence[int]) -> list[Song]:
        wanted = np.array(numbers, np.int64)
        return self._gather(StoredSnapshot.songs, wanted, wanted)

    def owners(self) -> Owners:
        return self._joined_owners(self._ask_all(StoredSnapshot.owners))

    def owners_matching(self, narrowing: Narrowing) -> Owners:
        return self._joined_owners(self._ask_all(StoredSnapshot.owners_matching, narrowing))

    def stored_notes(self, owners: Sequence[int]) -> list[bytes]:
        def fetch(missing: list[int]) -> list[bytes]:
            wanted = np.array(missing, np.int64)
            return self._gather(StoredSnapshot.stored_notes, wanted, song_number_of(wanted))

        return self.cache.notes(owners, fetch)

    def contours(self) -> Contours:
        return Contours.join(self._ask_all(StoredSnapshot.contours).values())

    def skim(self, graph: HumGraph, count: int, only: Owners | None) -> Skimmed:
        requests = {shard: (graph, count, own) for shard, own in self._only_by_shard(only).items()}
        answers = self._ask(StoredSnapshot.skim, requests)
        for shard, found in answers.items():
            self._saw(shard, found.owners)
        return Skimmed.join(answers.values()).best(count)

    def nearest_indexed_windows(self, search: WindowSearch) -> WindowHits:
        """Without a page budget, each shard gives its `k` nearest, which include the `k` of all."""
        if search.page_budget is not None:
            shards = len(self._shards)
            # To find the same share of the true hits, an index needs pages in proportion to about
            # the square root of its size.
            search = search._replace(page_budget=math.ceil(search.page_budget / math.sqrt(shards)))
            if search.only is None:
                search = search._replace(k=min(search.k, _ample(search.k / shards)))
        parts = self._only_by_shard(search.only)
        requests = {shard: (search._replace(only=only),) for shard, only in parts.items()}
        answers = self._ask(StoredSnapshot.nearest_indexed_windows, requests)
        for shard, hits in answers.items():
            self._saw(shard, owner_of(hits.id))
        return _joined_hits(list(answers.values()))

    def nearest_phrases(
        self, query: NDArray[np.float32], k: int, only: Owners | None = None
    ) -> Neighbours:
        requests = {shard: (query, k, own) for shard, own in self._only_by_shard(only).items()}
        answers = self._ask(StoredSnapshot.nearest_phrases, requests)
        for shard, nearest in answers.items():
            self._saw(shard, owner_of(nearest.ids))
        return nearest_of(list(answers.values()), k)

    def _ask(self, method: Callable[..., T], requests: Requests) -> dict[int, T]:
        """Call `method(snapshot, *arguments)` on each of these shards."""
        calls = {shard: (self._totals[shard], method, *rest) for shard, rest in requests.items()}
        return self._ask_shards(_in_snapshot, calls)

    def _ask_all(self, method: Callable[..., T], *arguments: Any) -> dict[int, T]:
        return self._ask(method, dict.fromkeys(self._shards, arguments))

    def _gather(self, method: Callable[..., list[T]], keys: Numbers, songs: Numbers) -> list[T]:
        """Look up each of `keys` on the shard that holds the song at its position in `songs`."""
        positions = self._positions_by_shard(songs)
        parts = self._ask(method, {shard: (keys[at].tolist(),) for shard, at in positions.items()})
        found: dict[int, T] = {}
        for shard, at in positions.items():
            found.update(zip(at.tolist(), parts[shard], strict=True))
        return [found[position] for position in range(len(keys))]

    def _only_by_shard(self, only: Owners | None) -> dict[int, Owners | None]:
        """The shards to ask, each with its part of `only`. One is asked even if `only` is empty."""
        if only is None:
            return dict.fromkeys(self._shards)
        positions = self._positions_by_shard(song_number_of(only))
        return {shard: only[at] for shard, at in positions.items()} or {0: only}

    def _positions_by_shard(self, songs: Numbers) -> dict[int, Numbers]:
        """For each shard that holds any of these song numbers, their positions in the array."""
        shards = np.full(len(songs), -1)
        for shard, seen in self._seen.items():
            shards[np.isin(songs, seen)] = shard
        if len(unseen := np.flatnonzero(shards < 0)):
            for shard, held in self._ask_all(_holds, songs[unseen]).items():
                shards[unseen[held]] = shard
        if (shards < 0).any():
            raise ChangedError(ChangedError.MESSAGE)
        return {shard: np.flatnonzero(shards == shard) for shard in np.unique(shards).tolist()}

    def _saw(self, shard: int, owners: Owners) -> None:
        self._seen[shard] = np.concatenate([self._seen[shard], song_number_of(owners)])

    def _joined_owners(self, found: dict[int, Owners]) -> Owners:
        for shard, owners in found.items():
            self._saw(shard, owners)
        return np.sort(np.concatenate(list(found.values())))


def _joined_hits(parts: list[WindowHits]) -> WindowHits:
    *columns, stats = zip(*parts, strict=True)
    row, id, distance = map(np.concatenate, columns)
    return WindowHits(row, id, distance, Stats.total(stage for part in stats for stage in part))


def _ample(expected: float) -> int:
    """How many hits to ask a shard for, if it is `expected` to have that many of the nearest.

    The margin is six standard deviations, and some more since one song's hits lie in one shard.
    """
    return round(expected + 6 * math.sqrt(expected) + 32)


@lru_cache(maxsize=2)
def _cache_of(shards: tuple[ShardIdentity, ...]) -> QueryCache:
    """This process's one cache for a set of shards."""
    return QueryCache()


def _state(shard: Shard) -> tuple[ShardIdentity, Totals]:
    with shard.songs.snapshot() as snapshot:
        return (shard.store.name, shard.store.path.stat().st_ctime_ns), snapshot.tables.totals()


def _in_snapshot(shard: Shard, totals: Totals, method: Callable[..., T], *arguments: Any) -> T:
    """A missing record is damage only if the shard's `totals` show that nothing has changed."""
    with shard.songs.snapshot() as snapshot:
        try:
            return method(snapshot, *arguments)
        except DamageError:
            if snapshot.tables.totals() == totals:
                raise
            raise ChangedError(ChangedError.MESSAGE) from None


def _holds(snapshot: StoredSnapshot, numbers: Numbers) -> NDArray[np.bool_]:
    return np.array([number in snapshot.tables.records for number in numbers.tolist()], bool)
