"""A sharded database of songs."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from inspect import signature
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from numpy.typing import ArrayLike

from gemdb.cluster import entries
from gemdb.cluster.disks import Shard
from gemdb.cluster.entries import Entry, Feed
from gemdb.cluster.handle import Sharded
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import at_once
from gemdb.common.checks import whole_number
from gemdb.errors import InputError, NotFoundError, StorageError
from gemdb.music.melody import Melody, Song
from gemdb.songs.browsing import Listing
from gemdb.songs.database import Database, listed_ids
from gemdb.storage.store import Location, Store

if TYPE_CHECKING:
    from gemdb.audio.query import Query
    from gemdb.songs.adding import AddReport, Progress
    from gemdb.songs.search.matches import Matches
    from gemdb.songs.segments import Phrases
    from gemdb.songs.snapshot import Snapshot
    from gemdb.songs.sources import Source

TASKS_A_THREAD = 2  # In flight, so that a worker has work while a hum waits for other shards.


class ShardedDatabase(Sharded, Database):
    """A `Database` over shards. Get one from `gemdb.cluster.open`."""

    @property
    def _store(self) -> Store:  # type: ignore[override]
        raise StorageError(
            f"{self.path} is sharded, and this works on one database only. Each shard is an "
            "ordinary database: `gemdb shard` or db.shards() says where they are"
        )

    def add(
        self, source: "Source", *, progress: "Progress | None" = None, **options: Any
    ) -> "AddReport":
        """As `Database.add`. After an interruption, repeat the call: each song is added once."""
        from gemdb.cluster.adding import ShardedAddition
        from gemdb.cluster.ledger import open_ledger
        from gemdb.songs.adding import Options

        with (
            self._connection.writing() as shards,
            open_ledger(self.path) as ledger,
            Feed(shards) as feed,
        ):
            return ShardedAddition(ledger, shards, feed, Options(**options)).run(source, progress)

    def remove(self, ids: str | Iterable[str]) -> None:
        """Remove a song, or several. If any id is unknown, none is removed."""
        with self._connection.writing() as shards, Feed(shards) as feed:
            unwanted = _require(shards, listed_ids(ids))
            feed.send([], {entry.song.id: entry.number for entry in unwanted})
            feed.finish()

    def search(self, query: "Query", k: int = 10, **options: Any) -> "Matches":
        """As `Database.search`. With `page_budget=None` the answer is that of one database."""
        return self.search_many([query], k, **options)[0]

    def search_many(
        self, queries: "Iterable[Query]", k: int = 10, **options: Any
    ) -> "list[Matches]":
        """`search` for each query, with enough of them in flight to keep every worker busy."""
        from gemdb.audio.query import naming
        from gemdb.cluster.searching import Request, bundles, search_each

        signature(Database.search).bind(self, queries, k, **options)
        k = whole_number(k, "k", least=1)
        if isinstance(queries, str | bytes) or not isinstance(queries, Iterable):
            raise InputError("queries must be a list of them; for one, call search")

        def search(bundle: "list[Query]") -> "list[Matches]":
            requests = [Request.of(query, k, options) for query in bundle]
            answers = self._connection.read(
                lambda s: s.run(search_each, s.layout, requests, on=s.all)
            )
            for query, answer in zip(bundle, answers, strict=True):
                if isinstance(answer, InputError):
                    with naming(query):
                        raise answer
            return cast("list[Matches]", answers)

        with self._connection.using():
            most = TASKS_A_THREAD * max(sum(self._connection.workers.living().values()), 1)
            parts = at_once(search, bundles(list(queries), most), most)
        return [matches for part in parts for matches in part]

    def knn(self, query: Melody | ArrayLike, k: int = 10) -> "Phrases":
        """As `Database.knn`, with the same answer."""
        from gemdb.songs.segments import nearest_phrases

        return self._joined(nearest_phrases, query, whole_number(k, "k", least=1))

    def browse(self, keyword: str | None = None, *, start: int = 0, count: int = 50) -> Listing:
        """As `Database.browse`, in the order of the shards."""
        start, count = whole_number(start, "start", least=0), whole_number(count, "count", least=0)

        def browse(shards: Shards) -> Listing:
            totals = [listing.total for listing in shards.ask_all(_browse, keyword, 0, 0)]
            pages, first = {}, start
            for shard, total in enumerate(totals):
                if (size := min(first + count, total) - max(first, 0)) > 0:
                    pages[shard] = keyword, max(first, 0), size
                first -= total
            listings = shards.ask(_browse, pages).values()
            return Listing(sum(totals), [song for listing in listings for song in listing.songs])

        return self._connection.read(browse)

    def export(
        self,
        folder: Location,
        ids: str | Iterable[str] | None = None,
        *,
        progress: "Progress | None" = None,
    ) -> list[Path]:
        """As `Database.export`. The files are written by the caller."""
        from gemdb.music.export import export_songs

        songs, count = iter(self), len(self)
        if ids is not None:
            wanted = listed_ids(ids)
            found = self._connection.read(lambda shards: _require(shards, wanted))
            songs, count = (entry.song for entry in found), len(found)

        def reported() -> Iterator[Song]:
            for done, song in enumerate(songs, 1):
                yield song
                if progress is not None:
                    progress(done, count)

        return export_songs(reported(), folder)

    @contextmanager
    def snapshot(self) -> Iterator["Snapshot"]:  # type: ignore[override]
        """The shards as one catalogue, for running the stages of a search in this process."""
        from gemdb.cluster.joined import JoinedSnapshot

        with self._connection.using():
            shards = self._connection.shards()
            yield JoinedSnapshot(shards.ask, shards.layout)

    def __getitem__(self, id: str) -> Song:
        return self._connection.read(lambda shards: _require(shards, [id]))[0].song

    def __len__(self) -> int:
        return sum(self.map_shards(len))

    def __contains__(self, id: object) -> bool:
        return bool(self._connection.read(lambda shards: entries.stored(shards, [id])))

    def __iter__(self) -> Iterator[Song]:
        """The songs in the order in which they were written, less any removed during the loop."""
        return (entry.song for entry in entries.every(self._connection.ask_all))

    def _joined(self, function: Any, *arguments: Any) -> Any:
        from gemdb.cluster.searching import joined

        return self._connection.read(
            lambda s: s.run(joined, s.layout, function, *arguments, on=s.all)
        )

    def _copy(self, source: Shards | Shard, target: Shards) -> None:
        from gemdb.cluster.ledger import copy_ledger
        from gemdb.songs.writer import BATCH_SONGS

        if isinstance(source, Shard):
            copy_ledger(source.store, self.path)
        pending = entries.every(source.ask_all)
        with Feed(target) as feed:
            while batch := list(islice(pending, BATCH_SONGS // 2 * feed.scale)):
                feed.send(batch, {})
            feed.finish()

    def _copy_beside_manifest(self, source: Path, target: Path) -> None:
        from gemdb.cluster.ledger import LEDGER

        if (source / LEDGER).exists():
            shutil.copytree(source / LEDGER, target / LEDGER, dirs_exist_ok=True)


def _require(shards: Shards, ids: list[str]) -> list[Entry]:
    """The entry of each id, once."""
    found = entries.stored(shards, ids)
    for id in ids:
        if not isinstance(id, str) or id not in found:
            raise NotFoundError(f"no song has the id {id!r}")
    return [found[id] for id in dict.fromkeys(ids)]


def _browse(shard: Shard, keyword: str | None, start: int, count: int) -> Listing:
    return shard.songs.browse(keyword, start=start, count=count)
