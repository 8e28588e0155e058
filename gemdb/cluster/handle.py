"""What sharded databases of songs and of series have in common."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gemdb.cluster import disks
from gemdb.cluster.disks import Shard
from gemdb.cluster.manifest import Layout, Manifest, is_sharded, is_vacant
from gemdb.cluster.shards import Shards
from gemdb.cluster.workers import Workers
from gemdb.errors import ClosedError, DamageError, Error, InputError, ShardError, StorageError
from gemdb.storage import CheckReport, Compaction, Embedded, Problem, Store
from gemdb.storage import folder as files
from gemdb.storage.store import Location, folder_of

T = TypeVar("T")


class ShardInfo(NamedTuple):
    """A shard's count of songs or series, its bytes, a worker that serves it, and its path."""

    size: int
    bytes: int
    worker: str
    path: Path


class Sharded(Embedded):
    """An open sharded database. Any number of threads may use one handle.

    Writers take turns, by a lock on the manifest's folder. Readers take no lock.
    """

    def __init__(
        self, folder: Path, fleet: Workers, settings: dict[str, Any], *, readonly: bool, wait: float
    ):
        self._settings = settings
        self._folder = folder
        self._fleet = fleet
        self._readonly = readonly
        self._wait = wait
        self._latest: Shards | None = None
        self._closed = False
        self._running: list[int] = []  # The thread of each call in progress.
        self._changed = threading.Condition()

    @property
    def path(self) -> Path:
        return self._folder

    @property
    def _store(self) -> Store:  # type: ignore[override]
        raise StorageError(
            f"{self._folder} is sharded, and this works on one database only. Each shard is an "
            "ordinary database: `gemdb shard` or db.shards() says where they are"
        )

    def close(self) -> None:
        """Wait for running calls, have the workers let go, and end a local cluster."""
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.wait_for(lambda: set(self._running) <= {threading.get_ident()})
        if self._latest is not None and not self._fleet.is_local:
            with suppress(Error):
                self._fleet.call_all(disks.release, [self._latest.layout])
        self._fleet.close()

    def __len__(self) -> int:
        return sum(self.map_shards(len))

    def __repr__(self) -> str:
        return f"<gemdb.cluster.{type(self).__name__} {str(self._folder)!r}>"

    def size(self) -> int:
        """The bytes that the shards take on disk."""
        return sum(shard.bytes for shard in self.shards())

    def shards(self) -> list[ShardInfo]:
        """What each shard holds, and where it is."""

        def describe(shards: Shards) -> list[ShardInfo]:
            sizes, routes = shards.ask_all(_sizes), shards.placement(shards.all).routes
            return [ShardInfo(*sizes[shard], *routes[shard][0]) for shard in shards.all]

        return self._read(describe)

    def map_shards(self, function: Callable[[Any], T]) -> list[T]:
        """Call `function(database)` for each shard, on its worker. It must change nothing."""
        return self._ask_all(_apply, function)

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify, or repair, every shard."""
        with self._writing() if repair else self._still() as shards:
            if repair:
                self._fleet.call_all(disks.release, [shards.layout])
            reports = shards.tell(_check, dict.fromkeys(shards.all, (repair,)))
        problems = [
            Problem(f"shard {shard}: {problem.what}", problem.lost)
            for shard, report in enumerate(reports)
            for problem in report.problems
        ]
        return CheckReport(problems, repaired=repair)

    def compact(self) -> Compaction:
        """Compact every shard, and delete those that an interrupted `reshard` has left."""
        with self._writing() as shards:
            _sweep(self._fleet, self._folder)
            self._fleet.call_all(disks.release, [shards.layout])
            before, after = zip(*shards.tell(_compact, dict.fromkeys(shards.all, ())), strict=True)
        return Compaction(sum(before), sum(after))

    def backup(self, path: Location) -> None:
        """Copy the manifest and every shard to a new folder, which the workers must see too.

        Writers wait until it is done.
        """
        target = folder_of(path)
        with self._still() as shards, files.explained(str(target)):
            if not is_vacant(target):
                raise InputError(f"{target} already exists; back up to a new path")
            target.mkdir(parents=True, exist_ok=True)
            with files.locked(target, exclusive=True):
                manifest, layout = Manifest.read(self._folder), Layout.new(len(shards.all))
                with _building(self._fleet, target, manifest, layout):
                    shards.tell(_back_up, {s: (target / layout.name(s),) for s in shards.all})
                    self._copy_beside_manifest(self._folder, target)

    def reshard(self, shards: int) -> None:
        """Spread the database over this many new shards, on the workers that are there now.

        The old shards serve queries until the new ones are whole, and are then deleted. Writers
        wait. If it is interrupted nothing has changed, and it can be called again.
        """
        layout = Layout.new(shards)
        with self._writing() as old:
            self._build(Manifest.read(self._folder), layout, old)

    def _create(self, manifest: Manifest, source: Shard | None) -> None:
        """Make a new database, empty or as a copy of an embedded one."""
        assert manifest.layout is not None
        with files.explained(str(self._folder)):
            self._folder.mkdir(parents=True, exist_ok=True)
        with files.locked(self._folder, exclusive=True):
            if is_vacant(self._folder):
                self._build(manifest, manifest.layout, source)
            elif source is not None or Manifest.read(self._folder)[:2] != manifest[:2]:
                raise InputError(f"{self._folder} has just been made by another process")

    def _build(self, manifest: Manifest, layout: Layout, source: Shards | Shard | None) -> None:
        """Make the shards of `layout`, fill them, and switch over. The folder must be locked."""
        with _building(self._fleet, self._folder, manifest, layout):
            new = self._shards_of(layout)
            new.create(manifest)
            if source is not None:
                self._copy(source, new)
                had, has = (sum(each.ask_all(_apply, len)) for each in (source, new))
                if had != has:
                    raise DamageError.at(str(self._folder), f"{has} of {had} could be copied")

    @abstractmethod
    def _copy(self, source: Shards | Shard, target: Shards) -> None:
        """Write everything in `source` to the empty shards of `target`."""

    @abstractmethod
    def _copy_beside_manifest(self, source: Path, target: Path) -> None:
        """Copy what else the manifest's folder holds."""

    def _ask_all(self, function: Callable[..., T], *arguments: Any) -> list[T]:
        return self._read(lambda shards: shards.ask_all(function, *arguments))

    def _read(self, call: Callable[[Shards], T]) -> T:
        """Call again if the shards were replaced meanwhile."""
        with self._using():
            while True:
                shards = self._shards()
                try:
                    return call(shards)
                except ShardError:
                    if not shards.replaced():
                        raise

    @contextmanager
    def _writing(self) -> Iterator[Shards]:
        if self._readonly:
            raise StorageError(f"{self._folder} was opened with readonly=True; open it without")
        with self._using(), files.locked(self._folder, exclusive=True):
            shards = self._shards()
            shards.require_writable()
            yield shards

    @contextmanager
    def _still(self) -> Iterator[Shards]:
        """Hold writers off."""
        with self._using(), files.locked(self._folder, exclusive=False):
            yield self._shards()

    @contextmanager
    def _using(self) -> Iterator[None]:
        thread = threading.get_ident()
        with self._changed:
            if self._closed and thread not in self._running:
                raise ClosedError(f"{self._folder} is closed; open it again")
            self._running.append(thread)
        try:
            yield
        finally:
            with self._changed:
                self._running.remove(thread)
                self._changed.notify_all()

    def _shards(self) -> Shards:
        layout, latest = Manifest.read(self._folder).layout, self._latest
        if layout is None:
            raise StorageError(f"{self._folder} was never finished; make it again")
        if latest is None or latest.layout != layout:
            latest = self._latest = self._shards_of(layout)
        return latest

    def _shards_of(self, layout: Layout) -> Shards:
        return Shards(self._fleet, self._folder, layout, readonly=self._readonly, wait=self._wait)


@contextmanager
def _building(fleet: Workers, folder: Path, manifest: Manifest, layout: Layout) -> Iterator[None]:
    """Make `layout` the folder's in one step when the block ends. Until then it is abandoned."""
    old = Manifest.read(folder) if is_sharded(folder) else Manifest(manifest.kind, {})
    old._replace(abandoned=(*old.abandoned, layout)).write(folder)
    try:
        yield
        abandoned = (*old.abandoned, old.layout) if old.layout else old.abandoned
        manifest._replace(layout=layout, abandoned=abandoned).write(folder)
    finally:
        with suppress(Error):
            _sweep(fleet, folder)


def _sweep(fleet: Workers, folder: Path) -> None:
    if abandoned := list(Manifest.read(folder).abandoned):
        fleet.call_all(disks.delete, folder, abandoned)


def _apply(shard: Shard, function: Callable[[Any], T]) -> T:
    return function(shard.db)


def _sizes(shard: Shard) -> tuple[int, int]:
    return len(shard.db), shard.db.size()


def _check(shard: Shard, repair: bool) -> CheckReport:
    return shard.db.check(repair=repair)


def _compact(shard: Shard) -> Compaction:
    return shard.db.compact()


def _back_up(shard: Shard, path: Path) -> None:
    if not is_sharded(path.parent):
        raise ShardError(
            f"the worker of {shard.store.name} does not see {path.parent}; back up to storage "
            "that all workers share"
        )
    if files.is_vacant(path):
        shard.db.backup(path)
