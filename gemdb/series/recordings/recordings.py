"""`db.recordings`: the long recordings of a database of series."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.common.threads import map_threads
from gemdb.dtw.metric import Metric
from gemdb.errors import InputError
from gemdb.series import distances
from gemdb.series.inputs import MAX_CHANNELS, distance_of, matrix_of, one_series
from gemdb.series.recordings.inputs import (
    Exclusion,
    exclusions_of,
    name_of,
    open_offsets,
    samples_of,
)
from gemdb.series.recordings.places import Places
from gemdb.series.recordings.tables import RecordingTables, Samples
from gemdb.series.settings import require_length
from gemdb.storage import Store
from gemdb.storage.metadata import Fields, Where, columns_of_one, tests_of

Exclusions = Exclusion | Iterable[Exclusion] | None


class Recordings:
    """Recordings of any length, by name.

    A query is compared with every window of its own length, each normalised by itself, under the
    database's `radius`, `cost` and `normalize`. A window that touches a NaN is left out.
    """

    def __init__(self, store: Store):
        self._store = store

    def add(
        self,
        name: str,
        samples: ArrayLike,
        *,
        metadata: Mapping[str, Any] | None = None,
        replace: bool = False,
    ) -> None:
        """Add a recording, which may be empty. A name that is taken raises, unless `replace`."""
        name, values, fields = name_of(name), samples_of(samples), columns_of_one(metadata)
        with self._writing() as tables:
            tables.append(tables.create(name, fields, replace=replace), values)

    def append(self, name: str, samples: ArrayLike) -> None:
        """Continue a recording. Windows reach across the join."""
        values = samples_of(samples)
        with self._writing() as tables:
            tables.append(tables.get(name), values)

    def remove(self, names: str | Iterable[str]) -> None:
        """Remove a recording, or several. If any name is unknown, none is removed."""
        several = isinstance(names, Iterable) and not isinstance(names, str)
        unwanted: list[Any] = list(names) if several else [names]
        with self._writing() as tables:
            for recording in [tables.get(name) for name in unwanted]:
                tables.remove(recording)

    def knn(
        self,
        query: ArrayLike,
        k: int = 10,
        *,
        radius: int | None = None,
        where: Where | None = None,
        exclude: Exclusions = None,
        threads: int = 1,
    ) -> Any:
        """The `k` best `Places`, exactly as a full scan finds them; a list for a matrix.

        Each is the nearest window that overlaps none before it. `where` picks recordings by their
        metadata. `exclude` leaves out recordings, and windows that touch a `(name, start, stop)`.
        `threads` share out the queries.
        """
        k = whole_number(k, "k", least=1)
        return self._search(query, k, math.inf, radius, where, exclude, threads)

    def within(
        self,
        query: ArrayLike,
        distance: float,
        *,
        radius: int | None = None,
        where: Where | None = None,
        exclude: Exclusions = None,
        threads: int = 1,
    ) -> Any:
        """All places at `distance` or nearer, as `knn` gives them."""
        return self._search(query, None, distance_of(distance), radius, where, exclude, threads)

    def warping_path(
        self, query: ArrayLike, name: str, offset: int, *, radius: int | None = None
    ) -> NDArray[np.int64]:
        """The best path to the window at `offset`: rows of a sample in the query and one in it."""
        values, offset = one_series(query, "the query"), whole_number(offset, "offset", least=0)
        window = self.read(name, offset, offset + len(values))
        if len(window) < len(values):
            raise InputError(f"{name!r} ends before a window of {len(values)} at {offset} would")
        window = one_series(window, f"the window at {offset}")
        return distances.warping_path(values, window, **self._measure(radius))

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Samples:
        """A copy of the samples from `start` to before `stop`, or to the end if that is sooner."""
        start = whole_number(start, "start", least=0)
        with self._reading() as tables:
            recording = tables.get(name)
            stop = recording.size if stop is None else whole_number(stop, "stop", least=0)
            return tables.read(recording, start, min(stop, recording.size))

    def size(self, name: str) -> int:
        """How many samples a recording has."""
        with self._reading() as tables:
            return tables.get(name).size

    def metadata(self, name: str) -> Fields:
        with self._reading() as tables:
            return tables.fields(tables.get(name))

    def set_metadata(self, name: str, metadata: Mapping[str, Any]) -> None:
        """Set the given fields, and keep the others. None removes one."""
        columns = columns_of_one(metadata)
        with self._writing() as tables:
            tables.metadata.update(np.array([tables.get(name).number]), columns)

    def __getitem__(self, name: str) -> Samples:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        with self._reading() as tables:
            return name in tables

    def __iter__(self) -> Iterator[str]:
        """The names, in the order of adding."""
        with self._reading() as tables:
            return iter([recording.name for recording in tables.all()])

    def __len__(self) -> int:
        with self._reading() as tables:
            return len(tables.all())

    def __repr__(self) -> str:
        return f"<the recordings of {self._store.name!r}>"

    def _search(
        self,
        query: ArrayLike,
        k: int | None,
        farthest: float,
        radius: int | None,
        where: Where | None,
        exclude: Exclusions,
        threads: int,
    ) -> Places | list[Places]:
        from gemdb.series.recordings.search import best_places
        from gemdb.series.recordings.sliding import Stretch

        queries = matrix_of(query, "the query")
        metric = Metric.of(_length_of(queries), **self._measure(radius))
        threads = whole_number(threads, "threads", least=1)
        tests, excluded = tests_of(where), exclusions_of(exclude)
        with self._reading() as tables:
            chosen = tables.all()
            if tests:
                passing = set(tables.metadata.select(tests).keys.tolist())
                chosen = [each for each in chosen if each.number in passing]
            # End to end, with room between them, so that windows of two never count as overlapping.
            bases = np.cumsum([0, *(each.size + 2 * metric.length for each in chosen)])
            chunks = [[tables.chunk(each, key) for key in each.chunks()] for each in chosen]
            stretches = []
            for each, base, views in zip(chosen, bases.tolist(), chunks, strict=False):
                addresses = np.array([view.ctypes.data for view in views], np.int64)
                for offsets in open_offsets(each, metric.length, excluded.get(each.name, ())):
                    stretches.append(Stretch(addresses, each.per_chunk, base, *offsets))

            def answer(values: Samples) -> Places:
                positions, nearness, stats = best_places(values, metric, stretches, k, farthest)
                homes = bases.searchsorted(positions, side="right") - 1
                names = [chosen[home].name for home in homes]
                return Places(names, positions - bases[homes], nearness, stats)

            answers = map_threads(answer, list(np.atleast_2d(queries)), threads)
        return answers[0] if queries.ndim == 1 else answers

    def _measure(self, radius: int | None) -> dict[str, Any]:
        settings = self._store.settings
        radius = settings["radius"] if radius is None else radius
        return {"radius": radius, "cost": settings["cost"], "normalize": settings["normalize"]}

    @contextmanager
    def _reading(self) -> Iterator[RecordingTables]:
        with self._store.read() as transaction:
            yield RecordingTables(transaction)

    @contextmanager
    def _writing(self) -> Iterator[RecordingTables]:
        with self._store.write() as transaction:
            yield RecordingTables(transaction)


def _length_of(queries: Samples) -> int:
    *rows, length = queries.shape
    if rows and length <= MAX_CHANNELS and rows[0] > length:
        raise InputError(
            f"the query has shape {queries.shape}, which looks like {length} channels; "
            "a query has one channel, and a matrix has a query in each row"
        )
    return require_length(length)
