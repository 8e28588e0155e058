"""A worker's shards: where they lie, and their handles in this process."""

import gc
import os
import shutil
import socket
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import psutil

from gemdb.cluster.manifest import Layout, Manifest, is_sharded
from gemdb.errors import StorageError
from gemdb.series.database import SeriesDatabase
from gemdb.songs.database import Database
from gemdb.storage import Store
from gemdb.storage import folder as files

OWN_FOLDER = "GEMDB_SHARDS"  # The environment variable that gives a worker a folder of its own.
NETWORK_FILE_SYSTEMS = (
    *("nfs", "cifs", "smb", "afp", "afs", "lustre", "gpfs", "beegfs", "ceph"),
    *("fuse.sshfs", "fuse.glusterfs", "fuse.ceph", "fuse.s3fs", "fuse.gcsfuse"),
)


class Shard(NamedTuple):
    """An open shard. `db` is a `Database` or a `SeriesDatabase`."""

    db: Any
    store: Store

    @classmethod
    def of(cls, store: Store) -> "Shard":
        return cls(Database(store) if store.kind == "songs" else SeriesDatabase(store), store)

    def ask_all(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """As `Shards.ask_all`, so that an embedded database can be read as a set of one shard."""
        return [function(self, *arguments)]


class Survey(NamedTuple):
    """The shards that a worker reaches, and the folder where it would make one, if any."""

    host: str
    found: dict[int, Path]
    home: Path | None


_open: dict[tuple[Path, bool], Shard] = {}
_opening = Lock()


def open_shard(path: Path, readonly: bool) -> Shard:
    with _opening:
        if (path, readonly) not in _open:
            require_lockable(path)
            _open[path, readonly] = Shard.of(Store(path, None, readonly=readonly))
        return _open[path, readonly]


def survey(folder: Path, layout: Layout) -> Survey:
    """A shard in the worker's own folder is preferred to one beside the manifest."""
    places = _places(folder)
    found = {
        shard: (place / layout.name(shard)).resolve()
        for place in reversed(places)
        for shard in range(layout.shards)
        if os.path.isfile(place / layout.name(shard) / files.DATA)
    }
    return Survey(socket.gethostname(), found, places[0] if places else None)


def create(paths: list[Path], manifest: Manifest) -> None:
    for path in paths:
        require_lockable(path)
        Store(path, manifest.kind, create=lambda: manifest.settings).close()


def release(layouts: list[Layout]) -> None:
    """Let go of these shards. Each closes when the last call that uses it ends."""
    with _opening:
        for path, readonly in list(_open):
            if any(path.name.endswith(layout.token) for layout in layouts):
                del _open[path, readonly]
    gc.collect()


def delete(folder: Path, layouts: list[Layout]) -> None:
    release(layouts)
    for place in _places(folder):
        for layout in layouts:
            for shard in range(layout.shards):
                shutil.rmtree(place / layout.name(shard), ignore_errors=True)


def require_lockable(path: Path) -> None:
    """LMDB's locks hold on one machine only, and even a reader writes them if it can."""
    real = path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True)[::-1] if _within(real, mount)]
    system = max(mounts, key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    if system.startswith(NETWORK_FILE_SYSTEMS) and files.can_write(real):
        raise StorageError(
            f"{path} is on a network file system ({system}), where LMDB must not be written. "
            f"Mount it read-only, or use a local disk: {OWN_FOLDER} names a worker's"
        )


def _within(path: Path, mount: Any) -> bool:
    return path.is_relative_to(mount.mountpoint)


def _places(folder: Path) -> list[Path]:
    own = [Path(os.environ[OWN_FOLDER]).expanduser()] if os.environ.get(OWN_FOLDER) else []
    return own + [folder] * is_sharded(folder)
