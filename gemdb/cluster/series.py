"""A sharded database of series. The hash of a series' id picks its shard."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.cluster.connection import Connection
from gemdb.cluster.disks import Shard
from gemdb.cluster.handle import Sharded
from gemdb.cluster.manifest import Manifest
from gemdb.cluster.recordings import ShardedRecordings, copy_recordings
from gemdb.cluster.shards import Shards, nearest_of
from gemdb.cluster.workers import SENT_BYTES
from gemdb.dtw.metric import FLOAT64, Values
from gemdb.errors import ShardError
from gemdb.index.results import NO_ID, Neighbours
from gemdb.index.views import Ints
from gemdb.series.database import BaseSeriesDatabase
from gemdb.series.inputs import NeighbourQuery, SeriesBatch, next_ids, refuse_taken, refuse_unknown
from gemdb.series.recordings.recordings import Recordings
from gemdb.series.tables import StoredSeries
from gemdb.storage.folder import write_whole
from gemdb.storage.metadata import Columns, Fields, Test, columns_of

T = TypeVar("T")

# This file, beside the manifest, holds the new ids of an `add` until it has reached every shard.
# If the `add` fails or is killed, the next writer removes those series again.
UNFINISHED = "unfinished.ids"
PARTS_AT_ONCE = 4  # One round of an `add` sends this many times `SENT_BYTES`, over all shards.


class ShardedSeriesDatabase(BaseSeriesDatabase, Sharded):
    """A database of series over shards. Get one from `gemdb.cluster.open_series`."""

    def __init__(self, connection: Connection, settings: dict[str, Any]):
        recordings = Recordings(ShardedRecordings(connection), settings, str(connection.folder))
        BaseSeriesDatabase.__init__(self, ShardedSeries(connection), recordings, settings)
        Sharded.__init__(self, connection, settings)

    def _copy(self, source: Shards | Shard, target: Shards) -> None:
        ids = np.sort(np.concatenate(source.ask_all(_call, StoredSeries.select, {})))
        step = _rows_at_once(FLOAT64 * self.length * self.channels)
        for first in range(0, len(ids), step):
            held, rows, fields = zip(*source.ask_all(_rows, ids[first : first + step]), strict=True)
            batch = self._batch(list(chain(*rows)), "the series")
            columns = columns_of(list(chain(*fields)), len(batch.values))
            _send(target, np.concatenate(held), batch, columns)
        copy_recordings(source, target)

    def _copy_beside_manifest(self, source: Path, target: Path) -> None:
        if (source / UNFINISHED).exists():
            shutil.copy(source / UNFINISHED, target)


class ShardedSeries:
    """The `SeriesBackend` that asks the `StoredSeries` of each shard, and joins their answers."""

    def __init__(self, connection: Connection):
        self._connection = connection
        self._unfinished = connection.folder / UNFINISHED

    def add(self, batch: SeriesBatch, ids: Ints | None, columns: Columns, replace: bool) -> Ints:
        with self._writing() as shards:
            manifest = Manifest.read(shards.folder)
            if ids is None:
                fresh = ids = next_ids(manifest.next_number, len(batch.values))
            else:
                taken = _for_each_id(shards, StoredSeries.holds, ids, bool)
                refuse_taken(ids[taken], replace)
                fresh = ids[~taken]
            write_whole(self._unfinished, fresh.astype("<i8").tobytes())
            _send(shards, ids, batch, columns)
            next_number = max(manifest.next_number, int(ids.max(initial=-1)) + 1)
            manifest._replace(next_number=next_number).write(shards.folder)
            write_whole(self._unfinished, b"")
        return ids

    def remove(self, ids: Ints) -> None:
        with self._writing() as shards:
            refuse_unknown(ids[~_for_each_id(shards, StoredSeries.holds, ids, bool)])
            _discard_all(shards, ids)

    def set_metadata(self, ids: Ints, columns: Columns) -> None:
        with self._writing() as shards:
            refuse_unknown(ids[~_for_each_id(shards, StoredSeries.holds, ids, bool)])
            requests = {
                shard: (StoredSeries.set_metadata, ids[at], _take(columns, at))
                for shard, at in _positions_by_shard(shards, ids).items()
            }
            shards.ask(_call, requests)

    def metadata(self, ids: Ints) -> list[Fields]:
        return self._read_each(StoredSeries.metadata, ids, object).tolist()

    def get(self, id: int) -> Values:
        def ask(shards: Shards) -> Values:
            [shard] = _positions_by_shard(shards, np.array([id]))
            return shards.ask_one(shard, _call, StoredSeries.get, id)

        return self._connection.read(ask)

    def holds(self, ids: Ints) -> NDArray[np.bool_]:
        return self._read_each(StoredSeries.holds, ids, bool)

    def count(self) -> int:
        return sum(self._ask_all(StoredSeries.count))

    def select(self, tests: Mapping[str, Test]) -> Ints:
        return np.sort(np.concatenate(self._ask_all(StoredSeries.select, tests)))

    def knn(self, query: NeighbourQuery, k: int) -> Neighbours:
        ids, distances, stats = nearest_of(self._ask_all(StoredSeries.knn, query, k), k)
        width = (ids != NO_ID).sum(axis=-1).max(initial=0)  # Each shard filled up its own rows.
        return Neighbours(ids[..., :width], distances[..., :width], stats)

    def within(self, query: NeighbourQuery, distance: float) -> list[Neighbours]:
        by_shard = self._ask_all(StoredSeries.within, query, distance)
        return [nearest_of(answers, None) for answers in zip(*by_shard, strict=True)]

    def _ask_all(self, method: Callable[..., T], *arguments: object) -> list[T]:
        return self._connection.ask_all(_call, method, *arguments)

    def _read_each(self, method: Callable[..., object], ids: Ints, dtype: type) -> NDArray[Any]:
        return self._connection.read(lambda shards: _for_each_id(shards, method, ids, dtype))

    @contextmanager
    def _writing(self) -> Iterator[Shards]:
        """The shards for writing, without the series of any `add` that did not finish."""
        with self._connection.writing() as shards:
            self._undo_unfinished(shards)
            try:
                yield shards
            except ShardError:
                raise  # An undo would wait for the missing shard again. The next writer does it.
            except BaseException:
                self._undo_unfinished(shards)
                raise

    def _undo_unfinished(self, shards: Shards) -> None:
        if self._unfinished.exists() and len(ids := np.fromfile(self._unfinished, "<i8")):
            _discard_all(shards, ids)
            write_whole(self._unfinished, b"")


def _positions_by_shard(shards: Shards, ids: Ints) -> dict[int, Ints]:
    """For each shard that some of `ids` belong in, their positions in `ids`."""
    homes = shards.layout.series_shards(ids)
    return {shard: np.flatnonzero(homes == shard) for shard in np.unique(homes).tolist()}


def _for_each_id(
    shards: Shards, method: Callable[..., object], ids: Ints, dtype: type
) -> NDArray[Any]:
    """Call a method of `StoredSeries` with each shard's own ids, and order the values as `ids`."""
    positions = _positions_by_shard(shards, ids)
    values: NDArray[Any] = np.empty(len(ids), dtype)
    requests = {shard: (method, ids[at]) for shard, at in positions.items()}
    for shard, answer in shards.ask(_call, requests).items():
        values[positions[shard]] = answer
    return values


def _discard_all(shards: Shards, ids: Ints) -> None:
    shards.ask(_discard, {s: (ids[at],) for s, at in _positions_by_shard(shards, ids).items()})


def _send(shards: Shards, ids: Ints, batch: SeriesBatch, columns: Columns) -> None:
    """Write series to their shards, in parts, so that the scheduler never holds a whole matrix."""
    step = PARTS_AT_ONCE * _rows_at_once(batch.values.shape[1] * batch.values.itemsize)
    for first in range(0, len(ids), step):
        requests = {}
        for shard, at in _positions_by_shard(shards, ids[first : first + step]).items():
            rows, replace = first + at, True  # Replacing makes it safe to repeat the call.
            part = batch.take(rows), ids[rows], _take(columns, rows)
            requests[shard] = StoredSeries.add, *part, replace
        shards.tell(_call, requests)


def _rows_at_once(row_bytes: int) -> int:
    return max(SENT_BYTES // row_bytes, 1)


def _take(columns: Columns, positions: Ints) -> Columns:
    return {field: [values[at] for at in positions.tolist()] for field, values in columns.items()}


# The functions below run on a shard's worker.


def _call(shard: Shard, method: Callable[..., T], *arguments: object) -> T:
    return method(shard.series, *arguments)


def _discard(shard: Shard, ids: Ints) -> None:
    """Remove those of `ids` that the shard has, so that it is safe to repeat the call."""
    with shard.store.write():
        shard.series.remove(ids[shard.series.holds(ids)])


def _rows(shard: Shard, ids: Ints) -> tuple[Ints, list[Values], list[Fields]]:
    """Those of `ids` that the shard has, with their series as they were added, and their fields."""
    held = ids[shard.series.holds(ids)]
    with shard.series.reading() as tables:
        return held, [tables.get(id) for id in held.tolist()], tables.metadata.get(held.tolist())
