"""`db.recordings`: the long recordings of a database of series."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypedDict, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Metric, Padded
from gemdb.errors import InputError
from gemdb.series.inputs import OneSeries, Radius, SeveralSeries, distance_of
from gemdb.series.recordings.places import Exclusion, PlaceQuery, Places, exclusions_of, find_places
from gemdb.series.recordings.tables import RecordingInfo, RecordingTables, Samples, name_taken
from gemdb.series.settings import arguments_of, require_length
from gemdb.series.shapes import USUAL_CHANNELS, in_channel_order, samples_of, with_channels
from gemdb.storage import Store
from gemdb.storage.metadata import Columns, Fields, Where, columns_of_one, tests_of

T = TypeVar("T")
Exclusions = Exclusion | Iterable[Exclusion] | Iterable[Iterable[Exclusion]] | None


class RecordingsBackend(Protocol):
    """Where recordings are kept: in one folder (`StoredRecordings`), or in shards.

    Arguments are already checked. An unknown name raises `NotFoundError`, and changes nothing.
    """

    def add(self, name: str, samples: Samples, metadata: Columns, replace: bool) -> None:
        """Store a recording. A name that is taken raises, unless `replace`."""

    def append(self, name: str, samples: Samples) -> None:
        """Put `samples` at the end of a recording."""

    def remove(self, names: list[str]) -> None:
        """Remove these recordings."""

    def set_metadata(self, name: str, metadata: Columns) -> None:
        """Set these fields of a recording, and keep its others."""

    def look_up(self, method: Callable[..., T], name: str, *arguments: object) -> T:
        """Return `method(tables, name, *arguments)`, on the `RecordingTables` where `name` belongs.

        The method must change nothing.
        """

    def all(self) -> list[RecordingInfo]:
        """Every recording, in the order of adding."""

    def search(self, query: PlaceQuery) -> list[Places]:
        """The answer to each row of the query."""


class _PlaceOptions(TypedDict, total=False):
    """The keyword arguments of `knn` and `within`, for their overloads."""

    radius: Radius
    where: Where | None
    exclude: Exclusions
    threads: int


class Recordings:
    """Recordings of any length, by name. Get them from a database of series, as `db.recordings`.

    A query is compared with every window of its own length, each normalised by itself, under the
    database's `radius`, `cost` and `normalize`. A window that touches a NaN is left out.

    If the database has several channels, so have recordings and queries: the shapes below end in an
    axis for them. Samples are read back as float32 if that holds them exactly, or else as float64.
    """

    def __init__(self, backend: RecordingsBackend, settings: Mapping[str, Any], database: str):
        self._backend = backend
        self._settings = arguments_of(settings)
        self._channels: int = self._settings["channels"]
        self._database = database

    def add(
        self,
        name: str,
        samples: ArrayLike,
        *,
        metadata: Mapping[str, Any] | None = None,
        replace: bool = False,
    ) -> None:
        """Add a recording. A `name` that is taken raises, unless `replace`.

        `samples` has shape (n,), and may be empty. NaN and masked values are gaps. `metadata`
        gives each field a text, a number, True or False.
        """
        if not isinstance(name, str) or not name:
            raise InputError(f"a recording's name must be some text, not {name!r:.60}")
        self._backend.add(str(name), self._checked(samples), columns_of_one(metadata), replace)

    def append(self, name: str, samples: ArrayLike) -> None:
        """Continue the recording `name` with `samples` (n,). Windows reach across the join."""
        self._backend.append(name, self._checked(samples))

    def remove(self, names: str | Iterable[str]) -> None:
        """Remove a recording, or several. If any name is unknown, none is removed."""
        several = isinstance(names, Iterable) and not isinstance(names, str)
        self._backend.remove(list(names) if several else [names])  # type: ignore[list-item]

    @overload
    def knn(self, query: OneSeries, k: int = 10, **options: Unpack[_PlaceOptions]) -> Places: ...
    @overload
    def knn(
        self, query: SeveralSeries, k: int = 10, **options: Unpack[_PlaceOptions]
    ) -> list[Places]: ...
    @overload
    def knn(
        self, query: ArrayLike, k: int = 10, **options: Unpack[_PlaceOptions]
    ) -> Places | list[Places]: ...
    def knn(
        self,
        query: ArrayLike | SeveralSeries,
        k: int = 10,
        *,
        radius: Radius = ...,
        where: Where | None = None,
        exclude: Exclusions = None,
        threads: int = 1,
    ) -> Places | list[Places]:
        """The `k` best places for a query, exactly as a full scan finds them.

        Each is the nearest window that overlaps none before it. A `query` of shape (length,), of
        any length, gets one `Places`, and a matrix (n, length) gets a list of n.

        `radius` is the warping band in samples, or None for no band. By default it is the
        database's. `where` picks recordings by their metadata, as in `SeriesDatabase.select`.
        `exclude` leaves out whole recordings by name, and windows that touch a
        `(name, start, stop)`. A list of n lists of those gives each query its own. `threads` share
        out the queries.
        """
        k = whole_number(k, "k", least=1)
        return self._search(query, k, math.inf, radius, where, exclude, threads)

    @overload
    def within(
        self, query: OneSeries, distance: float, **options: Unpack[_PlaceOptions]
    ) -> Places: ...
    @overload
    def within(
        self, query: SeveralSeries, distance: float, **options: Unpack[_PlaceOptions]
    ) -> list[Places]: ...
    @overload
    def within(
        self, query: ArrayLike, distance: float, **options: Unpack[_PlaceOptions]
    ) -> Places | list[Places]: ...
    def within(
        self,
        query: ArrayLike | SeveralSeries,
        distance: float,
        *,
        radius: Radius = ...,
        where: Where | None = None,
        exclude: Exclusions = None,
        threads: int = 1,
    ) -> Places | list[Places]:
        """All places at an LDTW `distance` or nearer. The rest is as for `knn`."""
        return self._search(query, None, distance_of(distance), radius, where, exclude, threads)

    def warping_path(
        self, query: ArrayLike, name: str, offset: int, *, radius: Radius = ...
    ) -> NDArray[np.int64]:
        """The best alignment of `query` (length,) with the window of `name` at sample `offset`.

        It has shape (steps, 2): a sample of the query, and the sample of the window that it meets,
        counted from the window's start. `radius` is as for `knn`.
        """
        from gemdb.series.distances import path_of_rows

        queries, single = with_channels(self._ordered(query), "the query", self._channels)
        metric, offset = self._metric(queries, radius), whole_number(offset, "offset", least=0)
        if not single:
            raise InputError("the query of a warping path must be one series")
        samples = self.read(name, offset, offset + metric.length)
        if len(samples) < metric.length:
            raise InputError(f"{name!r} ends before a window of {metric.length} at {offset} would")
        window, _ = with_channels(samples, f"the window at {offset}", self._channels)
        return path_of_rows(queries.rows[0], window.rows[0], metric)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Samples:
        """A copy of the samples from `start` to before `stop`, or to the end if that is sooner."""
        start = whole_number(start, "start", least=0)
        stop = None if stop is None else whole_number(stop, "stop", least=0)
        return self._backend.look_up(RecordingTables.read, name, start, stop)

    def size(self, name: str) -> int:
        """How many samples the recording `name` has."""
        return self._backend.look_up(RecordingTables.get, name).size

    def metadata(self, name: str) -> Fields:
        """The fields of the recording `name`, as a dict."""
        return self._backend.look_up(RecordingTables.fields, name)

    def set_metadata(self, name: str, metadata: Mapping[str, Any]) -> None:
        """Set the given fields of the recording `name`, and keep the others. None removes one."""
        self._backend.set_metadata(name, columns_of_one(metadata))

    def __getitem__(self, name: str) -> Samples:
        """A copy of all of a recording's samples."""
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self._backend.look_up(RecordingTables.__contains__, name)

    def __iter__(self) -> Iterator[str]:
        """The names, in the order of adding."""
        return iter([recording.name for recording in self._backend.all()])

    def __len__(self) -> int:
        return len(self._backend.all())

    def __repr__(self) -> str:
        return f"<the recordings of {self._database!r}>"

    def _checked(self, samples: ArrayLike) -> Samples:
        return samples_of(self._ordered(samples), "the recording", self._channels)

    def _ordered(self, given: Any) -> Any:
        return in_channel_order(given, self._settings["channel_names"])

    def _search(
        self,
        query: ArrayLike | SeveralSeries,
        k: int | None,
        distance: float,
        radius: Radius,
        where: Where | None,
        exclude: Exclusions,
        threads: int,
    ) -> Places | list[Places]:
        queries, single = with_channels(self._ordered(query), "the query", self._channels)
        metric = self._metric(queries, radius)
        threads = whole_number(threads, "threads", least=1)
        tests, excluded = tests_of(where), exclusions_of(exclude, len(queries.lengths))
        answers = self._backend.search(
            PlaceQuery(queries.rows, metric, k, distance, tests, excluded, threads)
        )
        return answers[0] if single else answers

    def _metric(self, queries: Padded, radius: Radius) -> Metric:
        """The database's metric at the length of `queries`, unless they have their own radius."""
        settings = self._settings
        radius = settings["radius"] if radius is ... else radius
        length = require_length(_length_of(queries), self._channels)
        return Metric.of(length, radius, settings["cost"], settings["normalize"], self._channels)


class StoredRecordings:
    """The `RecordingsBackend` of an embedded database, and of one shard."""

    def __init__(self, store: Store):
        self._store = store

    @contextmanager
    def reading(self) -> Iterator[RecordingTables]:
        """One consistent state of the recordings, for the length of a `with` block."""
        with self._store.read() as transaction:
            yield RecordingTables(transaction)

    @contextmanager
    def writing(self) -> Iterator[RecordingTables]:
        """The recordings, for changes that are committed when the `with` block ends."""
        with self._store.write() as transaction:
            yield RecordingTables(transaction)

    def add(self, name: str, samples: Samples, metadata: Columns, replace: bool) -> None:
        with self.writing() as tables:
            if not replace and name in tables:
                raise name_taken(name)
            tables.add(name, tables.next_number(), samples, metadata)

    def append(self, name: str, samples: Samples) -> None:
        with self.writing() as tables:
            tables.append(tables.get(name), samples)

    def remove(self, names: list[str]) -> None:
        with self.writing() as tables:
            for recording in [tables.get(name) for name in names]:
                tables.remove(recording)

    def set_metadata(self, name: str, metadata: Columns) -> None:
        with self.writing() as tables:
            tables.metadata.update(np.array([tables.get(name).number]), metadata)

    def look_up(self, method: Callable[..., T], name: str, *arguments: object) -> T:
        with self.reading() as tables:
            return method(tables, name, *arguments)

    def all(self) -> list[RecordingInfo]:
        with self.reading() as tables:
            return tables.all()

    def search(self, query: PlaceQuery) -> list[Places]:
        with self.reading() as tables:
            return find_places(tables, query)


def _length_of(queries: Padded) -> int:
    """The length of the queries. A matrix that looks like the channels of one query is refused."""
    count, channels, length = queries.values.shape
    if queries.is_ragged:
        raise InputError("the queries of one call must be of one length; ask for each length apart")
    if channels == 1 and length <= USUAL_CHANNELS and count > length:
        raise InputError(
            f"the query has shape {(count, length)}, which looks like {length} channels; "
            "this database has one channel, and a matrix has a query in each row"
        )
    return length
