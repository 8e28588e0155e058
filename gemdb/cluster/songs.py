"""A sharded database of songs."""

import shutil
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from gemdb.cluster import entries
from gemdb.cluster.connection import Connection
from gemdb.cluster.disks import Shard
from gemdb.cluster.editing import FILE_REGISTRY, ShardedEditor, copy_known_files
from gemdb.cluster.handle import Sharded
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import at_once
from gemdb.common.checks import whole_number
from gemdb.errors import InputError
from gemdb.music.melody import Melody, Song
from gemdb.songs.catalogue import Catalogue, Editor, Listing
from gemdb.songs.database import Database, PageBudget, SongDatabase, backing_up_sound
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.records import BATCH_SONGS, Entry, SongTables
from gemdb.storage import CheckReport, Problem, Store
from gemdb.storage.metadata import Where
from gemdb.storage.store import Location

# Whatever cuts or queries songs brings numba, so the methods that need it import it.
if TYPE_CHECKING:
    from gemdb.audio.query import Query
    from gemdb.matching.files import PipelineLike
    from gemdb.songs.search.matches import Matches
    from gemdb.songs.segments import Phrases
    from gemdb.songs.snapshot import Snapshot

# Each thread of a worker is given this many tasks at a time, so that it has work while one hum
# waits for other shards.
TASKS_A_THREAD = 2


class ShardedCatalogue(Catalogue):
    """The songs of all shards. Each shard answers from its latest state."""

    def __init__(self, connection: Connection):
        self._connection = connection

    def __len__(self) -> int:
        return sum(self._connection.ask_all(_count))

    def __iter__(self) -> Iterator[Song]:
        return (entry.song for entry in entries.every(self._connection))

    def entries(self, ids: list[str]) -> dict[str, Entry]:
        return self._connection.read(lambda shards: entries.find(shards, ids))

    def browse(self, narrowing: Narrowing, start: int, count: int) -> Listing:
        """A plain listing goes shard by shard. Any other has the order of one database."""
        is_plain = narrowing.keeps_all and not narrowing.sort
        page = _page_of_all if is_plain else partial(_ranked_page, narrowing)
        return self._connection.read(lambda shards: page(shards, start, count))

    def fields(self) -> set[str]:
        return set().union(*self._connection.ask_all(_fields))

    @contextmanager
    def snapshot(self) -> Iterator["Snapshot"]:
        """For running the stages of a search in the caller's process."""
        from gemdb.cluster.joined import JoinedSnapshot

        with self._connection.using():
            shards = self._connection.shards()
            yield JoinedSnapshot(shards.ask, shards.layout)

    @contextmanager
    def editing(self) -> Iterator[Editor]:
        with self._connection.writing() as shards, ShardedEditor.open(shards) as editor:
            yield editor


class ShardedDatabase(Sharded, SongDatabase):
    """A database of songs over shards. Get one from `gemdb.cluster.open`."""

    def __init__(self, connection: Connection, settings: dict[str, Any]):
        super().__init__(connection, settings)
        self.catalogue = ShardedCatalogue(connection)

    def search(
        self,
        query: "Query",
        k: int = 10,
        *,
        keyword: str | None = None,
        where: Where | None = None,
        group: bool = False,
        pipeline: "PipelineLike" = "default",
        page_budget: PageBudget = "auto",
    ) -> "Matches":
        """As `SongDatabase.search`. With `page_budget=None` the answer is that of one database."""
        [matches] = self.search_many(
            [query],
            k,
            keyword=keyword,
            where=where,
            group=group,
            pipeline=pipeline,
            page_budget=page_budget,
        )
        return matches

    def search_many(
        self,
        queries: "Iterable[Query]",
        k: int = 10,
        *,
        keyword: str | None = None,
        where: Where | None = None,
        group: bool = False,
        pipeline: "PipelineLike" = "default",
        page_budget: PageBudget = "auto",
    ) -> "list[Matches]":
        """Return the matches of each of `queries`, as `search` would, keeping every worker busy."""
        from gemdb.audio.query import source_of
        from gemdb.cluster.searching import SearchRequest, bundles, portable, search_each

        k = whole_number(k, "k", least=1)
        if isinstance(queries, str | bytes) or not isinstance(queries, Iterable):
            raise InputError("queries must be a list of them; for one, call search")
        request = SearchRequest.of(
            k, pipeline, keyword=keyword, where=where, group=group, page_budget=page_budget
        )

        def search(bundle: "list[Query]") -> "list[Matches]":
            sent = [portable(query) for query in bundle]
            answers = self._connection.read(
                lambda shards: shards.run(search_each, shards.layout, request, sent, on=shards.all)
            )
            found = []
            for query, answer in zip(bundle, answers, strict=True):
                if isinstance(answer, InputError):
                    # The worker had only the bytes of a file, so the name is put in here.
                    raise InputError(answer.reason, source_of(query) or answer.source, answer.line)
                found.append(answer)
            return found

        with self._connection.using():
            most = TASKS_A_THREAD * max(sum(self._connection.workers.living().values()), 1)
            parts = at_once(search, bundles(list(queries), most), most)
        return [matches for part in parts for matches in part]

    def knn(self, query: Melody | ArrayLike, k: int = 10) -> "Phrases":
        """As `SongDatabase.knn`, with the same answer as one database."""
        from gemdb.cluster.searching import joined
        from gemdb.songs.segments import nearest_phrases

        k = whole_number(k, "k", least=1)
        return self._connection.read(
            lambda shards: shards.run(
                joined, shards.layout, nearest_phrases, query, k, on=shards.all
            )
        )

    def check(self, *, repair: bool = False) -> CheckReport:
        """As `Sharded.check`. The list of the files that were added is verified too."""
        report = super().check(repair=repair)
        if (registry := self.path / FILE_REGISTRY).exists():
            with Database(Store(registry, "songs", readonly=not repair)) as files:
                for what, _ in files.check(repair=repair).problems:
                    report.problems.append(Problem(f"{FILE_REGISTRY}: {what}"))
        return report

    def backup(self, path: Location) -> None:
        """As `Sharded.backup`, with the kept hums and the uploaded recordings."""
        with backing_up_sound(self.path, path):
            super().backup(path)

    def _copy(self, source: Shards | Shard, target: Shards) -> None:
        if isinstance(source, Shard):
            copy_known_files(source.store, self.path)
        pending = entries.every(source)
        with entries.Sender(target) as sender:
            while batch := list(islice(pending, BATCH_SONGS // 2 * sender.scale)):
                sender.send(batch, {})
            sender.finish()

    def _copy_beside_manifest(self, source: Path, target: Path) -> None:
        if (source / FILE_REGISTRY).exists():
            shutil.copytree(source / FILE_REGISTRY, target / FILE_REGISTRY, dirs_exist_ok=True)


def _page_of_all(shards: Shards, start: int, count: int) -> Listing:
    totals, pages = shards.ask_all(_count), {}
    for shard, total in enumerate(totals):
        if (size := min(start + count, total) - max(start, 0)) > 0:
            pages[shard] = max(start, 0), size
        start -= total
    return Listing(
        sum(totals), [song for page in shards.ask(_page, pages).values() for song in page]
    )


def _ranked_page(narrowing: Narrowing, shards: Shards, start: int, count: int) -> Listing:
    totals, leaders = zip(*shards.ask_all(_leaders, narrowing, start + count), strict=True)
    rows = sorted((*row, shard) for shard, own in enumerate(leaders) for row in own)
    page = rows[start : start + count]
    wanted: dict[int, tuple[list[int]]] = {}
    for _, number, shard in page:
        wanted.setdefault(shard, ([],))[0].append(number)
    songs = ChainMap(*shards.ask(_songs, wanted).values())
    return Listing(sum(totals), [songs[number] for _, number, _ in page if number in songs])


# The functions below run on a shard's worker.


def _page(shard: Shard, start: int, count: int) -> list[Song]:
    return shard.songs.browse(start=start, count=count).songs


def _leaders(shard: Shard, narrowing: Narrowing, most: int) -> tuple[int, list[tuple[Any, int]]]:
    with shard.store.read() as transaction:
        return narrowing.leaders(transaction, most)


def _fields(shard: Shard) -> set[str]:
    return shard.songs.catalogue.fields()


def _songs(shard: Shard, numbers: list[int]) -> dict[int, Song]:
    """The songs with these numbers, but for any that has just been removed."""
    with shard.store.read() as transaction:
        tables = SongTables(transaction)
        return {number: tables.song(number) for number in numbers if number in tables.records}


def _count(shard: Shard) -> int:
    return len(shard.songs)
