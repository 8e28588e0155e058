"""The long recordings of a sharded database of series. Each lies whole in the shard of its name.

Like songs, they are numbered across all shards, so that ties fall as in one database.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gemdb.cluster.disks import Shard
from gemdb.cluster.handle import Sharded
from gemdb.cluster.shards import Shards
from gemdb.common.checks import whole_number
from gemdb.errors import InputError, NotFoundError
from gemdb.index.stats import Stats
from gemdb.series.chunks import TALLY_TABLE
from gemdb.series.recordings.inputs import name_of, samples_of
from gemdb.series.recordings.places import Places
from gemdb.series.recordings.recordings import Recordings
from gemdb.series.recordings.tables import NEXT_NUMBER_KEY, Recording, RecordingTables, Samples
from gemdb.storage.metadata import Fields, columns_of_one


class ShardedRecordings(Recordings):
    """`Recordings` over shards, with the same methods and answers."""

    def __init__(self, database: Sharded):
        self._database = database

    def add(
        self,
        name: str,
        samples: ArrayLike,
        *,
        metadata: Mapping[str, Any] | None = None,
        replace: bool = False,
    ) -> None:
        name, values = name_of(name), samples_of(samples)
        fields = {field: value for field, [value] in columns_of_one(metadata).items()}
        with self._database._connection.writing() as shards:
            if not replace and name in self:
                raise InputError(
                    f"there is already a recording {name!r}; append to it, or replace it"
                )
            number = max(shards.ask_all(_next_number))
            shards.ask_one(_home(shards, name), _write, name, number, values, fields)

    def append(self, name: str, samples: ArrayLike) -> None:
        values = samples_of(samples)
        with self._database._connection.writing() as shards:
            shards.ask_one(_home(shards, name), _append, name, self.size(name), values)

    def remove(self, names: str | Iterable[str]) -> None:
        several = isinstance(names, Iterable) and not isinstance(names, str)
        unwanted: list[Any] = list(names) if several else [names]
        with self._database._connection.writing() as shards:
            held = list(self)
            if unknown := [name for name in unwanted if name not in held]:
                raise NotFoundError(f"no recording is named {unknown[0]!r}")
            shards.ask_all(_discard, unwanted)

    def set_metadata(self, name: str, metadata: Mapping[str, Any]) -> None:
        with self._database._connection.writing():
            self._of(name, Recordings.set_metadata, name, metadata)

    def knn(self, query: ArrayLike, k: int = 10, **options: Any) -> Any:
        k = whole_number(k, "k", least=1)
        return self._nearest(Recordings.knn, query, k, k, options)

    def within(self, query: ArrayLike, distance: float, **options: Any) -> Any:
        return self._nearest(Recordings.within, query, distance, None, options)

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Samples:
        return self._of(name, Recordings.read, name, start, stop)

    def size(self, name: str) -> int:
        return self._of(name, Recordings.size, name)

    def metadata(self, name: str) -> Fields:
        return self._of(name, Recordings.metadata, name)

    def __contains__(self, name: object) -> bool:
        return self._of(name, Recordings.__contains__, name)

    def __iter__(self) -> Iterator[str]:
        return iter([each.name for each in _in_order(self._database._connection.ask_all(_all))])

    def __len__(self) -> int:
        return sum(map(len, self._database._connection.ask_all(_all)))

    def __repr__(self) -> str:
        return f"<the recordings of {str(self._database.path)!r}>"

    def _measure(self, radius: int | None) -> dict[str, Any]:
        measure = {name: getattr(self._database, name) for name in ("radius", "cost", "normalize")}
        return measure if radius is None else {**measure, "radius": radius}

    def _of(self, name: object, method: Callable[..., Any], *arguments: Any) -> Any:
        return self._database._connection.read(
            lambda s: s.ask_one(_home(s, name), _call, method, *arguments)
        )

    def _nearest(
        self,
        method: Callable[..., Any],
        query: ArrayLike,
        limit: float,
        k: int | None,
        options: dict[str, Any],
    ) -> Places | list[Places]:
        signature(method).bind(self, query, limit, **options)
        if isinstance(options.get("exclude"), Iterator):
            options["exclude"] = list(options["exclude"])
        parts = self._database._connection.ask_all(_search, method, query, limit, options)
        rank = {name: place for place, name in enumerate(self)}
        if isinstance(parts[0], Places):
            return _merged(parts, rank, k)
        return [_merged(answers, rank, k) for answers in zip(*parts, strict=True)]


def copy_recordings(source: Shards | Shard, target: Shards) -> None:
    for each in _in_order(source.ask_all(_all)):
        samples = np.concatenate(source.ask_all(_samples, each.name))
        fields = next(filter(None, source.ask_all(_fields, each.name)), {})
        target.ask_one(_home(target, each.name), _write, each.name, each.number, samples, fields)


def _home(shards: Shards, name: object) -> int:
    """Any shard can refuse a name that is not text."""
    return shards.layout.shard_of(name) if isinstance(name, str) else 0


def _in_order(parts: list[list[Recording]]) -> list[Recording]:
    return sorted((each for part in parts for each in part), key=lambda each: each.number)


def _merged(parts: Iterable[Places], rank: dict[str, int], k: int | None) -> Places:
    """Places in different recordings never overlap, so each shard's best stand."""
    named, offsets, distances, stats = zip(*parts, strict=True)
    names = [name for part in named for name in part]
    offset, distance = np.concatenate(offsets), np.concatenate(distances)
    order = np.lexsort((offset, np.array([rank.get(name, -1) for name in names]), distance))[:k]
    total = Stats.total(stage for part in stats for stage in part)
    return Places([names[at] for at in order], offset[order], distance[order], total)


def _call(shard: Shard, method: Callable[..., Any], *arguments: Any) -> Any:
    return method(shard.db.recordings, *arguments)


def _search(
    shard: Shard, method: Callable[..., Any], query: Any, limit: float, options: dict[str, Any]
) -> Any:
    return method(shard.db.recordings, query, limit, **options)


def _all(shard: Shard) -> list[Recording]:
    with shard.store.read() as transaction:
        return RecordingTables(transaction).all()


def _samples(shard: Shard, name: str) -> Samples:
    return shard.db.recordings[name] if name in shard.db.recordings else np.zeros(0, np.float32)


def _fields(shard: Shard, name: str) -> Fields:
    return shard.db.recordings.metadata(name) if name in shard.db.recordings else {}


def _next_number(shard: Shard) -> int:
    with shard.store.read() as transaction:
        return transaction.table(TALLY_TABLE).get(NEXT_NUMBER_KEY, 0)


def _write(shard: Shard, name: str, number: int, samples: Samples, metadata: Fields) -> None:
    with shard.store.write() as transaction:
        if number >= _next_number(shard):
            transaction.table(TALLY_TABLE).put(NEXT_NUMBER_KEY, number)
            shard.db.recordings.add(name, samples, metadata=metadata, replace=True)


def _append(shard: Shard, name: str, size: int, samples: Samples) -> None:
    with shard.db.transaction():
        if shard.db.recordings.size(name) == size:
            shard.db.recordings.append(name, samples)


def _discard(shard: Shard, names: list[str]) -> None:
    with shard.db.transaction():
        shard.db.recordings.remove({name for name in names if name in shard.db.recordings})
