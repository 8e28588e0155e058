"""A database of time series, with exact nearest neighbours under LDTW."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Cost, Normalize
from gemdb.errors import InputError, NotFoundError
from gemdb.index.index import Index
from gemdb.index.neighbours import Neighbours
from gemdb.index.stats import Stats
from gemdb.series import distances, upkeep
from gemdb.series.chunks import chunks_of
from gemdb.series.collection import Collection
from gemdb.series.inputs import Batch, batch_of, distance_of, ids_of, is_id, new_ids, one_series
from gemdb.series.recordings.recordings import Recordings
from gemdb.series.recordings.tables import RecordingTables
from gemdb.series.settings import DEFAULTS, REQUIRED, layout_of, require_same, settings_of
from gemdb.storage import Embedded, Problem, Store, Transaction
from gemdb.storage.metadata import Fields, Where, columns_of, tests_of
from gemdb.storage.store import Location

INDEX_TABLE = "index"
IdsLike = int | Iterable[int] | NDArray[np.integer[Any]]


def open_series(
    path: Location,
    *,
    length: int | None = None,
    radius: int | None = None,
    normalize: Normalize | EllipsisType = ...,
    cost: Cost | None = None,
    rescale: bool | None = None,
    frames: int | None = None,
    page_size: int | None = None,
    readonly: bool = False,
) -> "SeriesDatabase":
    """Open the database of series at `path`. It is made if missing, unless `readonly`.

    A new one needs `length`, `radius` (in samples, inclusive) and `normalize` ("z", "mean" or
    None). `cost` is "squared", the default, or "absolute". With `rescale`, a series of another
    length is stretched to fit. `frames` and `page_size` tune the index, and change no answer.
    All of these are stored: reopening needs none, and giving different ones is an error.
    """
    options = {"length": length, "radius": radius, "cost": cost, "rescale": rescale}
    options |= {"frames": frames, "page_size": page_size}
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if normalize is not ...:
        given["normalize"] = normalize
    store = Store(path, "series", readonly=readonly, create=lambda: settings_of(given))
    try:
        require_same(store.settings, given, store.name)
    except InputError:
        store.close()
        raise
    return SeriesDatabase(store)


class SeriesDatabase(Embedded):
    """Series of one length, by id. Get one from `gemdb.open_series`."""

    def __init__(self, store: Store):
        super().__init__(store)
        self.length: int = store.settings["length"]
        self.radius: int = store.settings["radius"]
        self.normalize: Normalize = store.settings["normalize"]
        self.cost: Cost = store.settings["cost"]
        self.rescale: bool = store.settings["rescale"]
        self._chunks = chunks_of(self.length, store.settings["chunk_rows"])
        self._index = Index(INDEX_TABLE, layout_of(store.settings), self._chunks)

    @property
    def recordings(self) -> Recordings:
        """The database's long recordings, which are kept and searched apart from its series."""
        return Recordings(self._store)

    def add(
        self,
        series: ArrayLike,
        ids: IdsLike | None = None,
        *,
        metadata: Any = None,
        replace: bool = False,
    ) -> NDArray[np.int64]:
        """Add one series, or a matrix with one in each row, and return their ids.

        Without `ids`, they count on from the highest that there has ever been. An id that is taken
        raises, unless `replace`. `metadata` is a data frame, a dict for each series, or one dict in
        which a field has a value for each series or one for all.
        """
        batch = self._batch(series, "the series")
        given = None if ids is None else new_ids(ids, len(batch.values))
        columns = columns_of(metadata, len(batch.values))
        with self._store.write() as transaction:
            collection = self._collection(transaction)
            added = collection.add(batch, given, replace=replace)
            collection.metadata.update(added, columns)
        return added

    def remove(self, ids: IdsLike) -> None:
        """Remove a series, or several. If any id is unknown, none is removed."""
        unwanted = ids_of(ids, "ids")
        with self._store.write() as transaction:
            self._collection(transaction).remove(unwanted)

    def knn(
        self,
        query: ArrayLike,
        k: int = 10,
        *,
        radius: int | None = None,
        where: Where | None = None,
        exclude: IdsLike | None = None,
        threads: int = 1,
    ) -> Neighbours:
        """The `k` nearest series, exactly as a full scan finds them. Ties go to the lower id.

        For a matrix of queries, `ids` and `distances` have a row each and `stats` are summed.
        `radius` may be any up to the database's. Series that fail `where`, as in `select`, and
        the ids in `exclude` are left out beforehand.
        """
        k = whole_number(k, "k", least=1)
        batch = self._batch(query, "the query")
        answers = self._nearest(batch, k, math.inf, radius, where, exclude, threads)
        if batch.single:
            return answers[0]
        shape = (len(answers), len(answers[0].ids) if answers else 0)
        return Neighbours(
            np.array([answer.ids for answer in answers], np.int64).reshape(shape),
            np.array([answer.distances for answer in answers]).reshape(shape),
            Stats.total(stage for answer in answers for stage in answer.stats),
        )

    def within(
        self,
        query: ArrayLike,
        distance: float,
        *,
        radius: int | None = None,
        where: Where | None = None,
        exclude: IdsLike | None = None,
        threads: int = 1,
    ) -> Any:
        """All series at `distance` or nearer, as `knn` gives them; a list for a matrix."""
        batch = self._batch(query, "the query")
        answers = self._nearest(batch, None, distance_of(distance), radius, where, exclude, threads)
        return answers[0] if batch.single else answers

    def warping_path(
        self, query: ArrayLike, id: int, *, radius: int | None = None
    ) -> NDArray[np.int64]:
        """The best path to a series: rows of a sample in the query and the one that it meets.

        With `rescale`, it counts the samples of both as stretched to the database's length.
        """
        pair = (one_series(query, "the query"), self[id])
        first, second = (self._batch(each, "the query").values[0] for each in pair)
        radius = self.radius if radius is None else radius
        return distances.warping_path(
            first, second, radius=radius, cost=self.cost, normalize=self.normalize
        )

    def metadata(self, ids: IdsLike) -> Any:
        """The fields of a series as a dict or, for several ids, a list of those."""
        wanted = ids_of(ids, "ids")
        found = self._metadata(wanted)
        return found[0] if is_id(ids) else found

    def set_metadata(self, ids: IdsLike, metadata: Any) -> None:
        """Set fields, given as to `add`, and keep the others. None removes one."""
        wanted = ids_of(ids, "ids")
        columns = columns_of(metadata, len(wanted))
        with self._store.write() as transaction:
            collection = self._collection(transaction)
            collection.rows_of(wanted)
            collection.metadata.update(wanted, columns)

    def select(self, where: Where) -> NDArray[np.int64]:
        """The ids, in ascending order, of the series whose metadata passes every field of `where`.

        A field gives the value to have, a collection to have one of, or a function of the value.
        A series that lacks the field fails.
        """
        tests = tests_of(where)
        with self.snapshot() as series:
            return np.sort(
                series.metadata.select(tests).keys if tests else series.ids.pairs()[:, 0]
            )

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments with which `open_series` would make a database like this one."""
        return {name: self._store.settings[name] for name in (*REQUIRED, *DEFAULTS)}

    @contextmanager
    def snapshot(self) -> Iterator[Collection]:
        """One consistent state of the rows, ids and index, for tools that look inside."""
        with self._store.read() as transaction:
            yield self._collection(transaction)

    def __getitem__(self, id: int) -> NDArray[np.float32]:
        """A copy of the series as it was added."""
        if not is_id(id):
            raise NotFoundError(f"no series has the id {id!r}")
        with self.snapshot() as series:
            return series.get(int(id))

    def __contains__(self, id: Any) -> bool:
        with self.snapshot() as series:
            return is_id(id) and len(series.owners(ids_of(id, "id"))) > 0

    def __len__(self) -> int:
        with self.snapshot() as series:
            return series.tally().series

    def __iter__(self) -> Iterator[int]:
        """The ids, in ascending order."""
        with self.snapshot() as series:
            return iter(series.ids.pairs()[:, 0].tolist())

    def __repr__(self) -> str:
        return (
            f"gemdb.open_series({self._store.name!r}, length={self.length}, radius={self.radius}, "
            f"normalize={self.normalize!r}, cost={self.cost!r})"
        )

    def _nearest(
        self,
        queries: Batch,
        k: int | None,
        distance: float,
        radius: int | None,
        where: Where | None,
        exclude: IdsLike | None,
        threads: int,
    ) -> list[Neighbours]:
        threads = whole_number(threads, "threads", least=1)
        tests = tests_of(where)
        with self.snapshot() as series:
            if exclude is not None:
                exclude = series.owners(ids_of(exclude, "exclude"))
            return self._index.nearest(
                series.transaction,
                queries.values,
                k=k,
                distance=distance,
                radius=radius,
                only=series.metadata.select(tests).owners if tests else None,
                exclude=exclude,
                threads=threads,
            )

    def _metadata(self, ids: NDArray[np.int64]) -> list[Fields]:
        with self.snapshot() as series:
            series.rows_of(ids)
            return series.metadata.get(ids.tolist())

    def _batch(self, series: ArrayLike, name: str) -> Batch:
        return batch_of(series, name, self.length, rescaling=self.rescale)

    def _collection(self, transaction: Transaction) -> Collection:
        return Collection(transaction, self._index, self._chunks)

    def _problems(self, transaction: Transaction) -> Iterable[Problem]:
        yield from RecordingTables(transaction).problems()
        yield from upkeep.problems(self._collection(transaction))

    def _repair(self, transaction: Transaction) -> None:
        RecordingTables(transaction).repair()
        upkeep.repair(self._collection(transaction))

    def _repack(self, transaction: Transaction) -> None:
        upkeep.repack(self._collection(transaction))
