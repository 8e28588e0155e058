"""A worker's shards: where they lie, and their handles in this process."""

import gc
import os
import shutil
import socket
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeVar

from gemdb.cluster.manifest import Manifest, ShardLayout, is_sharded
from gemdb.common.system import allow_many_open_files
from gemdb.series.database import SeriesDatabase
from gemdb.series.recordings.recordings import StoredRecordings
from gemdb.series.tables import StoredSeries
from gemdb.songs.database import Database
from gemdb.storage import Store
from gemdb.storage import folder as files

T = TypeVar("T")

OWN_FOLDER = "GEMDB_SHARDS"  # The environment variable that gives a worker a folder of its own.


class Shard:
    """A shard that is open in this process."""

    def __init__(self, store: Store):
        self.store = store

    @cached_property
    def songs(self) -> Database:
        """A shard of songs, as an embedded database."""
        return Database(self.store)

    @cached_property
    def series(self) -> StoredSeries:
        """The series in a shard of series."""
        return StoredSeries(self.store)

    @cached_property
    def recordings(self) -> StoredRecordings:
        """The recordings in a shard of series."""
        return StoredRecordings(self.store)

    @cached_property
    def db(self) -> Database | SeriesDatabase:
        """A shard of either kind, as an embedded database."""
        return self.songs if self.store.kind == "songs" else SeriesDatabase(self.store)

    def ask_all(self, function: Callable[..., T], *arguments: object) -> list[T]:
        """As `Shards.ask_all`, so that an embedded database can be read as a set of one shard."""
        return [function(self, *arguments)]


class DiskSurvey(NamedTuple):
    """A worker's `host`, the shards that it has `found`, and the `home` folder for any new one."""

    host: str
    found: dict[int, Path]
    home: Path | None


_open: dict[tuple[Path, bool], Shard] = {}
_opening = Lock()


def open_shard(path: Path, readonly: bool) -> Shard:
    """The shard at `path`. It stays open in this process until `release`."""
    with _opening:
        if (path, readonly) not in _open:
            allow_many_open_files()
            _open[path, readonly] = Shard(Store(path, None, readonly=readonly))
        return _open[path, readonly]


def survey(folder: Path, layout: ShardLayout) -> DiskSurvey:
    """Find the shards of `layout` in this worker's own folder, or else in the database's."""
    homes = _search_path(folder)
    found = {
        shard: (home / layout.name(shard)).resolve()
        for home in reversed(homes)
        for shard in range(layout.shards)
        if os.path.isfile(home / layout.name(shard) / files.DATA)
    }
    return DiskSurvey(socket.gethostname(), found, homes[0] if homes else None)


def create(paths: list[Path], manifest: Manifest, mode: int) -> None:
    """Make an empty shard at each path, of the manifest's kind and settings.

    A shard is no more open than the `mode` of the database's folder, wherever it lies.
    """
    for path in paths:
        with files.explained(str(path)):
            path.mkdir(mode, parents=True, exist_ok=True)
        Store(path, manifest.kind, create=lambda: manifest.settings).close()


def release(layouts: list[ShardLayout]) -> None:
    """Close the shards of these layouts, each when the last call that uses it ends."""
    with _opening:
        for path, readonly in list(_open):
            if any(path.name.endswith(layout.token) for layout in layouts):
                del _open[path, readonly]
    gc.collect()


def delete(folder: Path, layouts: list[ShardLayout]) -> None:
    """Delete the shards of these layouts from this worker's own folder, and from `folder`."""
    release(layouts)
    for home in _search_path(folder):
        for layout in layouts:
            for shard in range(layout.shards):
                shutil.rmtree(home / layout.name(shard), ignore_errors=True)


def _search_path(folder: Path) -> list[Path]:
    """The folders in which this worker looks for shards, the preferred one first."""
    own = [Path(os.environ[OWN_FOLDER]).expanduser()] if os.environ.get(OWN_FOLDER) else []
    return [*own, folder] if is_sharded(folder) else own
