"""A sharded database of series."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.cluster.connection import Connection
from gemdb.cluster.disks import Shard
from gemdb.cluster.handle import Sharded
from gemdb.cluster.manifest import Manifest
from gemdb.cluster.merging import nearest_of
from gemdb.cluster.peers import Requests
from gemdb.cluster.recordings import ShardedRecordings, copy_recordings
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import SENT_BYTES
from gemdb.common.checks import whole_number
from gemdb.errors import InputError, NotFoundError, ShardError
from gemdb.index.neighbours import Neighbours
from gemdb.series.database import IdsLike, SeriesDatabase
from gemdb.series.ids import ABSENT, MAX_ID
from gemdb.series.inputs import Batch, ids_of, is_id, new_ids
from gemdb.series.settings import DEFAULTS, REQUIRED
from gemdb.storage.folder import write_whole
from gemdb.storage.metadata import Columns, Fields, Where, columns_of

Ints = NDArray[np.int64]

# The new ids of an `add` that has not ended. The next writer removes them again.
UNFINISHED = "unfinished.ids"


class ShardedSeriesDatabase(Sharded, SeriesDatabase):
    """A `SeriesDatabase` over shards. Get one from `gemdb.cluster.open_series`."""

    def __init__(self, connection: Connection, settings: dict[str, Any]):
        super().__init__(connection, settings)
        for name in ("length", "radius", "normalize", "cost", "rescale"):
            setattr(self, name, settings[name])

    @property
    def settings(self) -> dict[str, Any]:
        return {name: self._settings[name] for name in (*REQUIRED, *DEFAULTS)}

    @property
    def recordings(self) -> ShardedRecordings:
        return ShardedRecordings(self)

    def add(
        self,
        series: ArrayLike,
        ids: IdsLike | None = None,
        *,
        metadata: Any = None,
        replace: bool = False,
    ) -> Ints:
        """As `SeriesDatabase.add`. The next write takes back what a failed call has added."""
        batch = self._batch(series, "the series")
        given = None if ids is None else new_ids(ids, len(batch.values))
        columns = columns_of(metadata, len(batch.values))
        with self._writing() as shards:
            manifest = Manifest.read(self.path)
            if given is None:
                if manifest.next_number + len(batch.values) - 1 > MAX_ID:
                    raise InputError("there are no ids left above the highest in use; give ids=")
                fresh = given = np.arange(len(batch.values)) + min(manifest.next_number, MAX_ID)
            else:
                taken = _held(shards, given)
                if taken.any() and not replace:
                    raise InputError(
                        f"the id {given[taken][0]} is taken; pass replace=True to overwrite it"
                    )
                fresh = given[~taken]
            write_whole(self.path / UNFINISHED, fresh.astype("<i8").tobytes())
            _send(shards, given, batch, columns)
            next_number = max(manifest.next_number, int(given.max(initial=-1)) + 1)
            manifest._replace(next_number=next_number).write(self.path)
            write_whole(self.path / UNFINISHED, b"")
        return given

    def remove(self, ids: IdsLike) -> None:
        """Remove a series, or several. If any id is unknown, none is removed."""
        unwanted = ids_of(ids, "ids")
        with self._writing() as shards:
            _require(shards, unwanted)
            shards.ask(_discard, _by_shard(shards, unwanted))

    def set_metadata(self, ids: IdsLike, metadata: Any) -> None:
        """As `SeriesDatabase.set_metadata`."""
        wanted = ids_of(ids, "ids")
        columns = columns_of(metadata, len(wanted))
        with self._writing() as shards:
            _require(shards, wanted)
            requests: Requests = {
                shard: (SeriesDatabase.set_metadata, (wanted[at], _taken(columns, at)), {})
                for shard, at in _places(shards, wanted).items()
            }
            shards.ask(_call, requests)

    def select(self, where: Where) -> Ints:
        """As `SeriesDatabase.select`."""
        return np.sort(
            np.concatenate(self._connection.ask_all(_call, SeriesDatabase.select, (where,), {}))
        )

    def knn(self, query: ArrayLike, k: int = 10, **options: Any) -> Neighbours:
        """As `SeriesDatabase.knn`, with the same answer."""
        k = whole_number(k, "k", least=1)
        return nearest_of(self._query(SeriesDatabase.knn, query, k, options), k)

    def within(self, query: ArrayLike, distance: float, **options: Any) -> Any:
        """As `SeriesDatabase.within`, with the same answer."""
        parts = self._query(SeriesDatabase.within, query, distance, options)
        if isinstance(parts[0], list):
            return [nearest_of(answers, None) for answers in zip(*parts, strict=True)]
        return nearest_of(parts, None)

    def __getitem__(self, id: int) -> NDArray[np.float32]:
        return self._of_id(SeriesDatabase.__getitem__, id)

    def __contains__(self, id: Any) -> bool:
        return is_id(id) and self._of_id(SeriesDatabase.__contains__, id)

    def __len__(self) -> int:
        return sum(self.map_shards(len))

    def __iter__(self) -> Iterator[int]:
        """The ids, in ascending order."""
        return iter(np.sort(np.concatenate(self._connection.ask_all(_ids))).tolist())

    def _metadata(self, ids: Ints) -> list[Fields]:
        def ask(shards: Shards) -> list[Fields]:
            places = _places(shards, ids)
            requests: Requests = {
                s: (SeriesDatabase.metadata, (ids[at],), {}) for s, at in places.items()
            }
            found: dict[int, Fields] = {}
            for shard, fields in shards.ask(_call, requests).items():
                found.update(zip(places[shard].tolist(), fields, strict=True))
            return [found[place] for place in range(len(ids))]

        return self._connection.read(ask)

    def _query(
        self, method: Callable[..., Any], query: ArrayLike, limit: float, options: dict[str, Any]
    ) -> list[Any]:
        signature(method).bind(self, query, limit, **options)
        if options.get("exclude") is not None:
            options["exclude"] = ids_of(options["exclude"], "exclude")
        return self._connection.ask_all(_call, method, (query, limit), options)

    def _of_id(self, method: Callable[..., Any], id: int) -> Any:
        if not is_id(id):
            raise NotFoundError(f"no series has the id {id!r}")

        def ask(shards: Shards) -> Any:
            [shard] = shards.layout.series_shards(np.array([id], np.int64)).tolist()
            return shards.ask_one(shard, _call, method, (id,), {})

        return self._connection.read(ask)

    @contextmanager
    def _writing(self) -> Iterator[Shards]:
        with self._connection.writing() as shards:
            self._take_back(shards)
            try:
                yield shards
            except ShardError:
                raise  # The shard would be waited for a second time.
            except BaseException:
                self._take_back(shards)
                raise

    def _take_back(self, shards: Shards) -> None:
        file = self.path / UNFINISHED
        if file.exists() and len(ids := np.fromfile(file, "<i8")):
            shards.ask(_discard, _by_shard(shards, ids))
            write_whole(file, b"")

    def _copy(self, source: Shards | Shard, target: Shards) -> None:
        ids = np.sort(np.concatenate(source.ask_all(_ids)))
        step = _rows_at_once(self.length)
        for first in range(0, len(ids), step):
            held, rows, fields = zip(*source.ask_all(_rows, ids[first : first + step]), strict=True)
            batch = self._batch(list(chain(*rows)), "the series")
            columns = columns_of(list(chain(*fields)), len(batch.values))
            _send(target, np.concatenate(held), batch, columns)
        copy_recordings(source, target)

    def _copy_beside_manifest(self, source: Path, target: Path) -> None:
        if (source / UNFINISHED).exists():
            shutil.copy(source / UNFINISHED, target)


def _rows_at_once(length: int) -> int:
    return max(SENT_BYTES // (4 * length), 1)


def _places(shards: Shards, ids: Ints) -> dict[int, Ints]:
    """The positions in `ids` of each shard's own."""
    homes = shards.layout.series_shards(ids)
    return {shard: np.flatnonzero(homes == shard) for shard in np.unique(homes).tolist()}


def _by_shard(shards: Shards, ids: Ints) -> dict[int, tuple[Ints]]:
    return {shard: (ids[at],) for shard, at in _places(shards, ids).items()}


def _held(shards: Shards, ids: Ints) -> NDArray[np.bool_]:
    held = np.zeros(len(ids), bool)
    found = shards.ask(_holds, _by_shard(shards, ids))
    for shard, at in _places(shards, ids).items():
        held[at] = found[shard]
    return held


def _require(shards: Shards, ids: Ints) -> None:
    if len(unknown := ids[~_held(shards, ids)]):
        raise NotFoundError(f"no series has the id {unknown[0]}")


def _taken(columns: Columns, places: Ints) -> Columns:
    return {field: [values[at] for at in places.tolist()] for field, values in columns.items()}


def _send(shards: Shards, ids: Ints, batch: Batch, columns: Columns) -> None:
    """A few large parts, so that the scheduler never holds much of a long matrix."""
    step = _rows_at_once(batch.values.shape[1]) * 4
    for first in range(0, len(ids), step):
        requests = {}
        for shard, at in _places(shards, ids[first : first + step]).items():
            rows: Any = batch.values[at + first]
            if batch.originals:
                rows = [
                    batch.originals.get(row, batch.values[row]) for row in (at + first).tolist()
                ]
            options = {"metadata": _taken(columns, at + first), "replace": True}
            requests[shard] = SeriesDatabase.add, (rows, ids[at + first]), options
        shards.tell(_call, requests)


def _call(
    shard: Shard, method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]
) -> Any:
    return method(shard.db, *arguments, **options)


def _ids(shard: Shard) -> Ints:
    return np.fromiter(shard.db, np.int64)


def _holds(shard: Shard, ids: Ints) -> NDArray[np.bool_]:
    with shard.db.snapshot() as series:
        return series.ids.rows(ids) != ABSENT


def _discard(shard: Shard, ids: Ints) -> None:
    with shard.db.transaction():
        shard.db.remove(ids[_holds(shard, ids)])


def _rows(shard: Shard, ids: Ints) -> tuple[Ints, list[NDArray[np.float32]], list[Fields]]:
    held = ids[_holds(shard, ids)]
    with shard.db.snapshot() as series:
        return held, [series.get(id) for id in held.tolist()], series.metadata.get(held.tolist())
