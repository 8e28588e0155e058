"""A caller's connection to a sharded database: its folder, its workers, and its current shards."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from gemdb.cluster import disks
from gemdb.cluster.manifest import Manifest, ShardLayout, is_sharded
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import Workers
from gemdb.errors import ClosedError, Error, ShardError, StorageError
from gemdb.storage import folder as files

T = TypeVar("T")


class Connection:
    """Hands out the shards of the database in `folder`, for reading or for writing.

    Writers take turns, by the folder lock. Readers take no lock. Any number of threads may use
    one connection. A call waits `wait` seconds for a shard that no worker reaches.
    """

    def __init__(self, folder: Path, workers: Workers, *, readonly: bool, wait: float):
        self.folder = folder
        self.workers = workers
        self._readonly = readonly
        self._wait = wait
        self._latest: Shards | None = None
        self._closed = False
        self._running: list[int] = []  # The thread of each call in progress.
        self._call_ended = threading.Condition()

    def close(self) -> None:
        """Wait for running calls, have the workers close the shards, and end a local cluster."""
        with self._call_ended:
            if self._closed:
                return
            self._closed = True
            self._call_ended.wait_for(lambda: set(self._running) <= {threading.get_ident()})
        if self._latest is not None and not self.workers.is_local:
            with suppress(Error):
                self._latest.release()
        self.workers.close()

    def read(self, call: Callable[[Shards], T]) -> T:
        """Return `call(shards)`. It is repeated if `reshard` replaces the shards under it."""
        with self.using():
            while True:
                shards = self.shards()
                try:
                    return call(shards)
                except ShardError:
                    if not shards.replaced():
                        raise

    def ask_all(self, function: Callable[..., T], *arguments: object) -> list[T]:
        """Return `function(shard, *arguments)` of each shard. It must change nothing."""
        return self.read(lambda shards: shards.ask_all(function, *arguments))

    @contextmanager
    def writing(self) -> Iterator[Shards]:
        """The shards, for a block in which no other thread or process writes to them."""
        if self._readonly:
            raise StorageError(f"{self.folder} was opened with readonly=True; open it without")
        with self.using(), files.locked(self.folder, exclusive=True):
            shards = self.shards()
            shards.require_writable()
            yield shards

    @contextmanager
    def pausing_writers(self) -> Iterator[Shards]:
        """The shards, for a block that reads them while all writers wait."""
        with self.using(), files.locked(self.folder, exclusive=False):
            yield self.shards()

    @contextmanager
    def using(self) -> Iterator[None]:
        """Count the block as a running call, for which `close` waits."""
        thread = threading.get_ident()
        with self._call_ended:
            if self._closed and thread not in self._running:
                raise ClosedError(f"{self.folder} is closed; open it again")
            self._running.append(thread)
        try:
            yield
        finally:
            with self._call_ended:
                self._running.remove(thread)
                self._call_ended.notify_all()

    def shards(self) -> Shards:
        """The shards that the manifest names now."""
        layout, latest = Manifest.read(self.folder).layout, self._latest
        if layout is None:
            raise StorageError(f"{self.folder} was never finished; make it again")
        if latest is None or latest.layout != layout:
            latest = self._latest = self.shards_of(layout)
        return latest

    def shards_of(self, layout: ShardLayout) -> Shards:
        """The shards of `layout`, which need not exist yet."""
        return Shards(self.workers, self.folder, layout, readonly=self._readonly, wait=self._wait)

    @contextmanager
    def building(self, folder: Path, manifest: Manifest, layout: ShardLayout) -> Iterator[None]:
        """Give `folder` the shards that the block makes, in one step when the block ends.

        Until then the folder's manifest lists `layout` as abandoned, so that the shards are
        deleted later if the caller dies. Afterwards it is `manifest`, with that layout.
        """
        old = Manifest.read(folder) if is_sharded(folder) else Manifest(manifest.kind, {})
        old._replace(abandoned=(*old.abandoned, layout)).write(folder)
        try:
            yield
            abandoned = (*old.abandoned, old.layout) if old.layout else old.abandoned
            manifest._replace(layout=layout, abandoned=abandoned).write(folder)
        finally:
            with suppress(Error):
                self.delete_abandoned(folder)

    def delete_abandoned(self, folder: Path) -> None:
        """Have every worker delete the shards that the manifest in `folder` lists as abandoned."""
        if abandoned := list(Manifest.read(folder).abandoned):
            self.workers.call_all(disks.delete, folder, abandoned)
