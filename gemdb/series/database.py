"""A database of time series, with exact nearest neighbours under LDTW.

`BaseSeriesDatabase` checks the arguments of every call, and hands them to a `SeriesBackend`. For
an embedded database that is `StoredSeries`, in tables.py, which asks the index.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from types import EllipsisType
from typing import Any, Protocol, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Cost, Metric, Normalize, Values
from gemdb.errors import InputError, NotFoundError
from gemdb.index.results import Neighbours
from gemdb.index.views import Ints
from gemdb.series import upkeep
from gemdb.series.inputs import (
    NeighbourQuery,
    OneSeries,
    Radius,
    SeriesBatch,
    SeveralSeries,
    batch_of,
    columns_for,
    distance_of,
    excluded_ids,
    ids_of,
    is_id,
    new_ids,
)
from gemdb.series.recordings.recordings import Recordings, StoredRecordings
from gemdb.series.recordings.tables import RecordingTables
from gemdb.series.settings import arguments_of, require_same, settings_of
from gemdb.series.shapes import in_channel_order
from gemdb.series.tables import SeriesTables, StoredSeries
from gemdb.storage import Embedded, OpenDatabase, Problem, Store, Transaction
from gemdb.storage.metadata import Columns, Fields, Test, Where, columns_of, tests_of
from gemdb.storage.store import Location

IdsLike = int | Iterable[int] | NDArray[np.integer[Any]]
#: Ids to leave out: the same for all queries, or a collection for each.
ExcludedIds = IdsLike | Iterable[Iterable[int]] | None


def open_series(
    path: Location,
    *,
    length: int | None = None,
    channels: int | None = None,
    channel_names: list[str] | None = None,
    radius: int | EllipsisType | None = ...,
    normalize: Normalize | EllipsisType = ...,
    cost: Cost | None = None,
    rescale: bool | None = None,
    frames: int | None = None,
    page_size: int | None = None,
    readonly: bool = False,
) -> "SeriesDatabase":
    """Open the database of series in the folder `path`. It is made if missing, unless `readonly`.

    A new one needs `length` (samples in a series), `radius` (how many samples a warping path may
    stray from the diagonal, inclusive, or None for any warping) and `normalize` ("z", "mean" or
    None). With several `channels`, a series has the shape (length, channels). `cost` is "squared",
    the default, or "absolute". With `rescale`, a series of another length is stretched to fit.
    `frames` (values in a series' PAA) and `page_size` (series in a page of the index) change the
    speed, and no answer. With `channel_names`, the columns of a file or a data frame are
    matched to the channels by name.

    All of these are stored: reopening needs none, and giving different ones is an error.
    """
    options: dict[str, Any] = {
        "length": length,
        "channels": channels,
        "channel_names": channel_names,
    }
    options |= {"cost": cost, "rescale": rescale, "frames": frames, "page_size": page_size}
    given = {name: value for name, value in options.items() if value is not None}
    nullable = {"radius": radius, "normalize": normalize}  # For these, None has a meaning.
    given |= {name: value for name, value in nullable.items() if value is not ...}
    store = Store(path, "series", readonly=readonly, create=lambda: settings_of(given))
    try:
        require_same(store.settings, given, store.name)
    except InputError:
        store.close()
        raise
    return SeriesDatabase(store)


class SeriesBackend(Protocol):
    """Where series are kept: in one folder (`StoredSeries`), or in shards.

    Arguments are already checked. Ids have shape (n,), and `columns` has n values for each field.
    Where an id must be known, an unknown one raises `NotFoundError`, and nothing changes.
    """

    def add(self, batch: SeriesBatch, ids: Ints | None, columns: Columns, replace: bool) -> Ints:
        """Store the series under `ids`, or under the next unused ones, and return their ids."""

    def remove(self, ids: Ints) -> None:
        """Remove these series."""

    def set_metadata(self, ids: Ints, columns: Columns) -> None:
        """Set these fields of each series, and keep its others."""

    def metadata(self, ids: Ints) -> list[Fields]:
        """The fields of each series."""

    def get(self, id: int) -> Values:
        """A copy of a series as it was added."""

    def holds(self, ids: Ints) -> NDArray[np.bool_]:
        """For each id, whether a series has it."""

    def count(self) -> int:
        """How many series there are."""

    def select(self, tests: Mapping[str, Test]) -> Ints:
        """The sorted ids of the series that pass the test of every field; with no tests, all."""

    def knn(self, query: NeighbourQuery, k: int) -> Neighbours:
        """The `k` nearest series, with a row for each query unless `query.single`."""

    def within(self, query: NeighbourQuery, distance: float) -> list[Neighbours]:
        """For each query, the series at `distance` or nearer."""


class _QueryOptions(TypedDict, total=False):
    """The keyword arguments of `within`, for its overloads."""

    radius: Radius
    where: Where | None
    exclude: ExcludedIds
    threads: int


class BaseSeriesDatabase(OpenDatabase):
    """Series of one length, by id: all that an embedded and a sharded database have in common."""

    def __init__(self, backend: SeriesBackend, recordings: Recordings, settings: Mapping[str, Any]):
        self._arguments = settings = arguments_of(settings)
        self.length: int = settings["length"]
        self.channels: int = settings["channels"]
        self.channel_names: list[str] | None = settings["channel_names"]
        self.radius: int | None = settings["radius"]
        self.normalize: Normalize = settings["normalize"]
        self.cost: Cost = settings["cost"]
        self.rescale: bool = settings["rescale"]
        self._backend = backend
        self._recordings = recordings

    @property
    def recordings(self) -> Recordings:
        """The database's long recordings, which are kept and searched apart from its series."""
        return self._recordings

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments with which `open_series` would make a database like this one."""
        return dict(self._arguments)

    def add(
        self,
        series: ArrayLike | Iterable[ArrayLike],
        ids: IdsLike | None = None,
        *,
        metadata: object = None,
        replace: bool = False,
    ) -> NDArray[np.int64]:
        """Add one series (length,), or a matrix (n, length) of them, and return their n ids.

        With several channels, those shapes are (length, channels) and (n, length, channels). With
        `rescale`, they may also be a list of series of any lengths, or be padded with NaN.

        `ids` are n whole numbers, 0 or more. Without them, ids count on from the highest that
        there has ever been. An id that is taken raises, unless `replace`. `metadata` is a data
        frame, a dict for each series, or one dict in which a field has a value for each series or
        one for all.
        """
        batch = self._batch(series, "the series")
        count = len(batch.values)
        given = None if ids is None else new_ids(ids, count)
        columns = columns_of(metadata, count) if given is None else columns_for(given, metadata)
        return self._backend.add(batch, given, columns, replace)

    def remove(self, ids: IdsLike) -> None:
        """Remove a series, or several. If any id is unknown, none is removed."""
        self._backend.remove(ids_of(ids, "ids"))

    def knn(
        self,
        query: ArrayLike,
        k: int = 10,
        *,
        radius: Radius = ...,
        where: Where | None = None,
        exclude: ExcludedIds = None,
        threads: int = 1,
    ) -> Neighbours:
        """The `k` nearest series, exactly as a full scan finds them. Ties go to the lower id.

        For a `query` of shape (length,), the result's `ids` and `distances` have shape (k,). For a
        matrix (n, length) they have shape (n, k), and `stats` are summed. If fewer than `k` series
        qualify, they are that much shorter. Queries with channels have the shapes that `add` takes.

        `radius` is the warping band in samples, or None for no band. By default it is the
        database's. Series that fail `where`, as in `select`, and the ids in `exclude` are left out
        beforehand. An `exclude` with n rows, such as `ids[:, None]`, gives each query its own. The
        search uses up to `threads` threads.
        """
        k = whole_number(k, "k", least=1)
        return self._backend.knn(self._query(query, radius, where, exclude, threads), k)

    @overload
    def within(
        self, query: OneSeries, distance: float, **options: Unpack[_QueryOptions]
    ) -> Neighbours: ...
    @overload
    def within(
        self, query: SeveralSeries, distance: float, **options: Unpack[_QueryOptions]
    ) -> list[Neighbours]: ...
    @overload
    def within(
        self, query: ArrayLike, distance: float, **options: Unpack[_QueryOptions]
    ) -> Neighbours | list[Neighbours]: ...
    def within(
        self,
        query: ArrayLike | SeveralSeries,
        distance: float,
        *,
        radius: Radius = ...,
        where: Where | None = None,
        exclude: ExcludedIds = None,
        threads: int = 1,
    ) -> Neighbours | list[Neighbours]:
        """All series at an LDTW `distance` or nearer, nearest first.

        A `query` of shape (length,) gets one `Neighbours`, and a matrix (n, length) gets a list
        of n. The other arguments are those of `knn`.
        """
        checked = self._query(query, radius, where, exclude, threads)
        answers = self._backend.within(checked, distance_of(distance))
        return answers[0] if checked.single else answers

    def warping_path(self, query: ArrayLike, id: int, *, radius: Radius = ...) -> NDArray[np.int64]:
        """The best alignment of the one series `query` with the series `id`.

        It has shape (steps, 2): a sample of the query, and the sample of the series that it meets.
        With `rescale`, samples are counted after both are stretched to the database's length.
        `radius` is as for `knn`.
        """
        from gemdb.series.distances import path_of_rows

        first, second = (self._batch(each, "the query") for each in (query, self[id]))
        if not first.single:
            raise InputError("the query of a warping path must be one series")
        metric = Metric.of(
            self.length, self._radius(radius), self.cost, self.normalize, self.channels
        )
        return path_of_rows(first.values[0], second.values[0], metric)

    @overload
    def metadata(self, ids: int | np.integer[Any]) -> Fields: ...
    @overload
    def metadata(self, ids: Iterable[int] | NDArray[np.integer[Any]]) -> list[Fields]: ...
    def metadata(self, ids: IdsLike | np.integer[Any]) -> Fields | list[Fields]:
        """The fields of a series as a dict or, for several ids, a list of those."""
        found = self._backend.metadata(ids_of(ids, "ids"))
        return found[0] if is_id(ids) else found

    def set_metadata(self, ids: IdsLike, metadata: object) -> None:
        """Set fields of these series, given as to `add`, and keep the others. None removes one."""
        wanted = ids_of(ids, "ids")
        self._backend.set_metadata(wanted, columns_for(wanted, metadata))

    def select(self, where: Where) -> NDArray[np.int64]:
        """The ids, in ascending order, of the series whose metadata passes every field of `where`.

        A field gives the value to have, a collection to have one of, or a function of the value.
        A series that lacks the field fails.
        """
        return self._backend.select(tests_of(where))

    def __getitem__(self, id: int) -> Values:
        """A copy of the series as it was added: float32 if that is exact, or else float64."""
        if not is_id(id):
            raise NotFoundError(f"no series has the id {id!r}")
        return self._backend.get(int(id))

    def __contains__(self, id: object) -> bool:
        return is_id(id) and bool(self._backend.holds(ids_of(id, "id"))[0])

    def __len__(self) -> int:
        return self._backend.count()

    def __iter__(self) -> Iterator[int]:
        """The ids, in ascending order."""
        return iter(self._backend.select({}).tolist())

    def _batch(self, series: object, name: str) -> SeriesBatch:
        series = in_channel_order(series, self.channel_names)
        return batch_of(series, name, self.length, self.channels, rescaling=self.rescale)

    def _radius(self, radius: Radius) -> int | None:
        return self.radius if radius is ... else radius

    def _query(
        self,
        query: object,
        radius: Radius,
        where: Where | None,
        exclude: ExcludedIds,
        threads: int,
    ) -> NeighbourQuery:
        batch = self._batch(query, "the query")
        excluded = excluded_ids(exclude, len(batch.values))
        threads = whole_number(threads, "threads", least=1)
        return NeighbourQuery(
            batch.values, batch.single, self._radius(radius), tests_of(where), *excluded, threads
        )


class SeriesDatabase(BaseSeriesDatabase, Embedded):
    """Series of one length, by id, in one folder. Get one from `gemdb.open_series`."""

    def __init__(self, store: Store):
        self._stored = StoredSeries(store)
        recordings = Recordings(StoredRecordings(store), store.settings, store.name)
        BaseSeriesDatabase.__init__(self, self._stored, recordings, store.settings)
        Embedded.__init__(self, store)

    def snapshot(self) -> AbstractContextManager[SeriesTables]:
        """One consistent state of the rows, ids and index, for tools that look inside."""
        return self._stored.reading()

    def __repr__(self) -> str:
        channels = f"channels={self.channels}, " if self.channels > 1 else ""
        return (
            f"gemdb.open_series({self._store.name!r}, length={self.length}, {channels}"
            f"radius={self.radius}, normalize={self.normalize!r}, cost={self.cost!r})"
        )

    def _problems(self, transaction: Transaction) -> Iterable[Problem]:
        yield from RecordingTables(transaction).problems()
        yield from upkeep.problems(self._stored.tables(transaction))

    def _repair(self, transaction: Transaction) -> None:
        RecordingTables(transaction).repair()
        upkeep.repair(self._stored.tables(transaction))

    def _repack(self, transaction: Transaction) -> None:
        upkeep.repack(self._stored.tables(transaction))
