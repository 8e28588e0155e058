"""A database of songs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from numpy.typing import ArrayLike

from gemdb.common.checks import optional_callback, whole_number
from gemdb.errors import StorageError, reading
from gemdb.music.melody import Melody, Song
from gemdb.songs.browsing import Listing, browse
from gemdb.songs.records import SongTables
from gemdb.storage import Embedded, Problem, Store, Transaction
from gemdb.storage.store import Location

# Whatever cuts or queries songs brings numba, so the methods that need it import it.
if TYPE_CHECKING:
    from gemdb.audio.query import Query
    from gemdb.matching.files import PipelineLike
    from gemdb.songs.adding import AddReport, Progress
    from gemdb.songs.indexes import Indexes
    from gemdb.songs.metadata import Given
    from gemdb.songs.search.matches import Matches
    from gemdb.songs.segments import Phrases, Segment
    from gemdb.songs.snapshot import QueryCache, StoredSnapshot
    from gemdb.songs.sources import Source


def open(path: Location, *, readonly: bool = False) -> "Database":
    """Open the database of songs at `path`. It is made if missing, unless `readonly`."""
    return Database(Store(path, "songs", readonly=readonly, create=dict))


class Database(Embedded):
    """Songs by id, which can be found by a hum. Get one from `gemdb.open`."""

    def add(
        self,
        source: "Source",
        *,
        replace: bool = False,
        track: int | str | None = None,
        metadata: "Given" = None,
        progress: "Progress | None" = None,
    ) -> "AddReport":
        """Add a file, a folder, a `Song`, or an iterable of those.

        A file that is known and unchanged is skipped, and an edited one updates its songs. A bad
        file raises if it is given alone, and is otherwise skipped. A `Song` whose id is taken
        raises, unless `replace`.

        `track` names the part of each score that holds the melody, by number from 1 or by name.
        `metadata` sets titles and other fields: a table's path, or `{id or file: {field: value}}`.
        `progress(done, total)` is called after each file or song; `total` is None for a stream.

        Long input is committed in batches, so an interrupted call can simply be repeated. Use
        `transaction` to have all of it or none.
        """
        from gemdb.songs.adding import Addition, Options

        options = Options(replace, track, metadata)
        return Addition(self._store, self._indexes, options).run(source, progress)

    def remove(self, ids: str | Iterable[str]) -> None:
        """Remove a song, or several. If any id is unknown, none is removed."""
        from gemdb.songs.writer import Writer

        wanted = listed_ids(ids)
        with self._store.write() as transaction, Writer(transaction, self._indexes) as writer:
            for number in {writer.number(id) for id in wanted}:
                writer.delete(number)

    def search(
        self,
        query: "Query",
        k: int = 10,
        *,
        keyword: str | None = None,
        pipeline: "PipelineLike" = "default",
        page_budget: int | Literal["auto"] | None = "auto",
    ) -> "Matches":
        """Find the `k` songs that best match a hum, best first.

        `query` is a path, the bytes of a file, an `Audio`, a `PitchTrack` or a `Melody`. `keyword`
        keeps to songs whose text holds each of its words. `pipeline` is a preset or a file.
        `page_budget` caps the index pages read for each window of the hum; None lifts the cap.
        """
        from gemdb.audio.query import read_query, source_of
        from gemdb.songs.search.stages import search

        k = whole_number(k, "k", least=1)
        heard = read_query(query)  # Before the snapshot, which `close` and `compact` wait for.
        with self.snapshot() as snapshot, reading(source_of(query)):
            return search(
                snapshot, heard, k, keyword=keyword, pipeline=pipeline, page_budget=page_budget
            )

    def knn(self, query: Melody | ArrayLike, k: int = 10) -> "Phrases":
        """The `k` phrases nearest under LDTW to a `Melody`, or to evenly spaced MIDI pitches.

        The query is rescaled to the phrases' length, and each is taken less its mean.
        """
        from gemdb.songs.segments import nearest_phrases

        k = whole_number(k, "k", least=1)
        with self.snapshot() as snapshot:
            return nearest_phrases(snapshot, query, k)

    def browse(self, keyword: str | None = None, *, start: int = 0, count: int = 50) -> Listing:
        """`count` songs from position `start`, of all or of those that `keyword` would keep."""
        start, count = whole_number(start, "start", least=0), whole_number(count, "count", least=0)
        with self._songs() as songs:
            return browse(songs, keyword, start, count)

    def segments(self, id: str) -> "list[Segment]":
        """The windows and phrases under which a song is indexed."""
        from gemdb.songs.segments import segments_of

        return segments_of(self._indexes, self[id])

    def export(
        self,
        folder: Location,
        ids: str | Iterable[str] | None = None,
        *,
        progress: "Progress | None" = None,
    ) -> list[Path]:
        """Write songs, by default all, to `folder` as MIDI, with a table of their metadata."""
        from gemdb.music.export import export_songs

        with self._songs() as songs:
            given = songs.records.keys() if ids is None else map(songs.number, listed_ids(ids))
            numbers = list(dict.fromkeys(given))
            return export_songs(_reported(songs.song, numbers, progress), folder)

    @contextmanager
    def snapshot(self) -> Iterator["StoredSnapshot"]:
        """One consistent state of the songs and their indexes, for the stages of a search."""
        from gemdb.songs.snapshot import StoredSnapshot
        from gemdb.songs.writer import Writer

        while True:
            with self._store.read() as transaction:
                if self._indexes.are_current(transaction):
                    yield StoredSnapshot(transaction, self._indexes, self._recent)
                    return
            if self._store.readonly:
                raise StorageError(
                    f"{self._store.name} was indexed by another release of gemdb, and is open "
                    "read-only; `gemdb check --repair` rebuilds its index and loses nothing"
                )
            with self._store.write() as transaction, Writer(transaction, self._indexes):
                pass  # A writer begins by bringing the indexes up to date.

    def __getitem__(self, id: str) -> Song:
        with self._songs() as songs:
            return songs.song(songs.number(id))

    def __contains__(self, id: object) -> bool:
        with self._songs() as songs:
            return songs.find(id) is not None

    def __len__(self) -> int:
        with self._songs() as songs:
            return songs.totals().songs

    def __iter__(self) -> Iterator[Song]:
        """The songs as they are when the loop begins, in the order in which they were written."""
        return self._store.stream(SongTables)

    def __repr__(self) -> str:
        return f"<gemdb.Database {self._store.name!r}>"

    @cached_property
    def _indexes(self) -> "Indexes":
        from gemdb.songs.indexes import Indexes

        return Indexes()

    @cached_property
    def _recent(self) -> "QueryCache":
        from gemdb.songs.snapshot import QueryCache

        return QueryCache()

    @contextmanager
    def _songs(self) -> Iterator[SongTables]:
        with self._store.read() as transaction:
            yield SongTables(transaction)

    def _problems(self, transaction: Transaction) -> Iterable[Problem]:
        from gemdb.songs.checking import problems

        return problems(transaction, self._indexes)

    def _repair(self, transaction: Transaction) -> None:
        from gemdb.songs.checking import repair

        repair(transaction, self._indexes)

    def _repack(self, transaction: Transaction) -> None:
        from gemdb.songs.writer import Writer

        with Writer(transaction, self._indexes):
            for cut in self._indexes:
                cut.index.compact(transaction)


def listed_ids(ids: str | Iterable[str]) -> list[str]:
    return list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]


def _reported(
    read: Callable[[int], Song], numbers: list[int], progress: "Progress | None"
) -> Iterator[Song]:
    optional_callback(progress, "progress")
    for done, number in enumerate(numbers, 1):
        yield read(number)
        if progress is not None:
            progress(done, len(numbers))
