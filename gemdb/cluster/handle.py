"""What sharded databases of songs and of series have in common."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from gemdb.cluster.connection import Connection
from gemdb.cluster.disks import Shard
from gemdb.cluster.manifest import Manifest, ShardLayout, is_sharded, is_vacant
from gemdb.cluster.shards import Shards
from gemdb.errors import DamageError, InputError, ShardError
from gemdb.storage import CheckReport, Compaction, OpenDatabase, Problem
from gemdb.storage import folder as files
from gemdb.storage.store import Location, folder_of

T = TypeVar("T")


class ShardInfo(NamedTuple):
    """A shard's count of songs or series, its bytes, a worker that serves it, and its path."""

    size: int
    bytes: int
    worker: str
    path: Path


class Sharded(OpenDatabase):
    """An open sharded database. Any number of threads may use one handle."""

    def __init__(self, connection: Connection, settings: dict[str, Any]):
        """Each kind of database reads what it needs from the manifest's `settings`."""
        self._connection = connection

    @classmethod
    def create(cls, connection: Connection, manifest: Manifest, source: Shard | None) -> Self:
        """Make the database that `manifest` describes, in the connection's folder, and open it.

        It is empty, or a copy of the embedded database `source`.
        """
        assert manifest.layout is not None
        database, folder = cls(connection, manifest.settings), connection.folder
        with files.explained(str(folder)):
            files.make(folder, like=source.store.path if source else None)
        with files.locked(folder, exclusive=True):
            if is_vacant(folder):
                database._build(manifest, manifest.layout, source)
            elif source is not None or not Manifest.read(folder).holds_the_same_as(manifest):
                raise InputError(f"{folder} has just been made by another process")
        return database

    @property
    def path(self) -> Path:
        """The folder that holds the manifest."""
        return self._connection.folder

    def close(self) -> None:
        """Wait for running calls, have the workers close the shards, and end a local cluster."""
        self._connection.close()

    def __repr__(self) -> str:
        return f"<gemdb.cluster.{type(self).__name__} {str(self.path)!r}>"

    def size(self) -> int:
        """The bytes that the shards take on disk."""
        return sum(shard.bytes for shard in self.shards())

    def shards(self) -> list[ShardInfo]:
        """What each shard holds, and where it is."""

        def describe(shards: Shards) -> list[ShardInfo]:
            sizes, routes = shards.ask_all(_sizes), shards.placement(shards.all).routes
            return [ShardInfo(*sizes[shard], *routes[shard][0]) for shard in shards.all]

        return self._connection.read(describe)

    def map_shards(self, function: Callable[[Any], T]) -> list[T]:
        """Return `function(database)` for each shard, called on the shard's worker.

        `database` is the shard as an embedded `Database` or `SeriesDatabase`. The function must
        change nothing, and it and its result must be picklable.
        """
        return self._connection.ask_all(_apply, function)

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify every shard and, with `repair`, repair it. Each problem names its shard."""
        connection = self._connection
        with connection.writing() if repair else connection.pausing_writers() as shards:
            if repair:
                shards.release()
            reports = shards.tell(_check, dict.fromkeys(shards.all, (repair,)))
        problems = [
            Problem(f"shard {shard}: {problem.what}", problem.lost)
            for shard, report in enumerate(reports)
            for problem in report.problems
        ]
        return CheckReport(problems, repaired=repair)

    def compact(self) -> Compaction:
        """Compact every shard, and return their total bytes before and after.

        Shards that an interrupted `reshard` has left behind are deleted.
        """
        with self._connection.writing() as shards:
            self._connection.delete_abandoned(self.path)
            shards.release()
            before, after = zip(*shards.tell(_compact, dict.fromkeys(shards.all, ())), strict=True)
        return Compaction(sum(before), sum(after))

    def backup(self, path: Location) -> None:
        """Copy the manifest and every shard to the new folder `path`, which the workers must see.

        Writers wait until it is done.
        """
        target = folder_of(path)
        with self._connection.pausing_writers() as shards, files.explained(str(target)):
            if not is_vacant(target):
                raise InputError(f"{target} already exists; back up to a new path")
            files.make(target, like=self.path)
            with files.locked(target, exclusive=True):
                manifest, layout = Manifest.read(self.path), ShardLayout.new(len(shards.all))
                with self._connection.building(target, manifest, layout):
                    shards.tell(_back_up, {s: (target / layout.name(s),) for s in shards.all})
                    self._copy_beside_manifest(self.path, target)

    def reshard(self, shards: int) -> None:
        """Spread the database over this many new `shards`, on the workers that are there now.

        The old shards serve queries until the new ones are whole, and are then deleted. Writers
        wait. If it is interrupted nothing has changed, and it can be called again.
        """
        layout = ShardLayout.new(shards)
        with self._connection.writing() as old:
            self._build(Manifest.read(self.path), layout, old)

    def _build(
        self, manifest: Manifest, layout: ShardLayout, source: Shards | Shard | None
    ) -> None:
        """Make the shards of `layout`, fill them, and switch over. The folder must be locked."""
        with self._connection.building(self.path, manifest, layout):
            new = self._connection.shards_of(layout)
            new.create(manifest)
            if source is not None:
                self._copy(source, new)
                had, has = (sum(each.ask_all(_apply, len)) for each in (source, new))
                if had != has:
                    raise DamageError.at(str(self.path), f"{has} of {had} could be copied")

    @abstractmethod
    def _copy(self, source: Shards | Shard, target: Shards) -> None:
        """Write everything in `source` to the empty shards of `target`."""

    @abstractmethod
    def _copy_beside_manifest(self, source: Path, target: Path) -> None:
        """Copy the other files that lie in the manifest's folder, from `source` to `target`."""


# The functions below run on a shard's worker.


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
