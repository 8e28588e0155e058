"""The long recordings of a sharded database of series. Each lies whole in the shard of its name.

Like songs, they are numbered across all shards, so that ties fall as in one database.
"""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import TypeVar

import numpy as np

from gemdb.cluster.connection import Connection
from gemdb.cluster.disks import Shard
from gemdb.cluster.shards import Shards
from gemdb.index.results import Stats
from gemdb.series.recordings.places import PlaceQuery, Places
from gemdb.series.recordings.recordings import StoredRecordings
from gemdb.series.recordings.tables import (
    RecordingInfo,
    RecordingTables,
    Samples,
    name_taken,
    no_recording,
)
from gemdb.storage.metadata import Columns, columns_of_one

T = TypeVar("T")


class ShardedRecordings:
    """The `RecordingsBackend` that asks the `StoredRecordings` of each shard."""

    def __init__(self, connection: Connection):
        self._connection = connection

    def add(self, name: str, samples: Samples, metadata: Columns, replace: bool) -> None:
        with self._connection.writing() as shards:
            if not replace and self.look_up(RecordingTables.__contains__, name):
                raise name_taken(name)
            number = max(shards.ask_all(_next_number))
            shards.ask_one(_shard_of(shards, name), _add, name, number, samples, metadata)

    def append(self, name: str, samples: Samples) -> None:
        with self._connection.writing() as shards:
            size = self.look_up(RecordingTables.get, name).size
            shards.ask_one(_shard_of(shards, name), _append, name, size, samples)

    def remove(self, names: list[str]) -> None:
        with self._connection.writing() as shards:
            held = [each.name for each in self.all()]
            if unknown := [name for name in names if name not in held]:
                raise no_recording(unknown[0])
            shards.ask_all(_discard, names)

    def set_metadata(self, name: str, metadata: Columns) -> None:
        with self._connection.writing() as shards:
            shard = _shard_of(shards, name)
            shards.ask_one(shard, _call, StoredRecordings.set_metadata, name, metadata)

    def look_up(self, method: Callable[..., T], name: str, *arguments: object) -> T:
        return self._connection.read(
            lambda shards: shards.ask_one(
                _shard_of(shards, name), _call, StoredRecordings.look_up, method, name, *arguments
            )
        )

    def all(self) -> list[RecordingInfo]:
        return self._connection.read(_all_of)

    def search(self, query: PlaceQuery) -> list[Places]:
        by_shard = self._connection.ask_all(_call, StoredRecordings.search, query)
        numbers = {each.name: each.number for each in self.all()}
        return [_merged(answers, numbers, query.k) for answers in zip(*by_shard, strict=True)]


def copy_recordings(source: Shards | Shard, target: Shards) -> None:
    """Write every recording of `source` to the shards of `target`, with the number that it has."""
    for each in _all_of(source):
        [(samples, metadata)] = filter(None, source.ask_all(_contents, each.name))
        target.ask_one(
            _shard_of(target, each.name), _add, each.name, each.number, samples, metadata
        )


def _shard_of(shards: Shards, name: object) -> int:
    """The shard in which `name` belongs. A name that is not text goes to 0, which refuses it."""
    return shards.layout.shard_of(name) if isinstance(name, str) else 0


def _all_of(shards: Shards | Shard) -> list[RecordingInfo]:
    by_shard: list[list[RecordingInfo]] = shards.ask_all(_call, StoredRecordings.all)
    return sorted(chain(*by_shard), key=lambda each: each.number)


def _merged(parts: Iterable[Places], numbers: dict[str, int], k: int | None) -> Places:
    """The `k` best of the shards' places. Those of two shards never overlap, so a sort will do."""
    named, offsets, distances, stats = zip(*parts, strict=True)
    names = list(chain(*named))
    offset, distance = np.concatenate(offsets), np.concatenate(distances)
    order = np.lexsort((offset, np.array([numbers.get(name, -1) for name in names]), distance))[:k]
    total = Stats.total(chain(*stats))
    return Places([names[at] for at in order], offset[order], distance[order], total)


# The functions below run on a shard's worker. Those that write first check that they have not
# run already, since a call is repeated if its worker dies.


def _call(shard: Shard, method: Callable[..., T], *arguments: object) -> T:
    return method(shard.recordings, *arguments)


def _contents(shard: Shard, name: str) -> tuple[Samples, Columns] | None:
    with shard.recordings.reading() as tables:
        return (tables.read(name), columns_of_one(tables.fields(name))) if name in tables else None


def _next_number(shard: Shard) -> int:
    with shard.recordings.reading() as tables:
        return tables.next_number()


def _add(shard: Shard, name: str, number: int, samples: Samples, metadata: Columns) -> None:
    with shard.recordings.writing() as tables:
        if number >= tables.next_number():
            tables.add(name, number, samples, metadata)


def _append(shard: Shard, name: str, size_before: int, samples: Samples) -> None:
    with shard.recordings.writing() as tables:
        if (recording := tables.get(name)).size == size_before:
            tables.append(recording, samples)


def _discard(shard: Shard, names: list[str]) -> None:
    with shard.recordings.writing() as tables:
        for name in names:
            if name in tables:
                tables.remove(tables.get(name))
