"""What all of a process's handles on one database share: its data file, and their transactions.

A transaction that writes reads from a snapshot, and keeps its changes in an overlay until it
commits. So the map never has to grow while a transaction holds addresses in it. It grows when a
commit needs room, or when a snapshot cannot begin because another process has grown the file. Both
wait for this process's other snapshots to end.

Locks are taken in this order: the writer lock, a pause of the readers, the folder lock.
"""

import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import lmdb

from gemdb.common import system
from gemdb.errors import BusyError, ClosedError, DamageError, StorageError
from gemdb.storage import folder as files
from gemdb.storage.activity import Calls, Loop, uninterrupted
from gemdb.storage.datafile import DataFile, StoredRecords, write_records
from gemdb.storage.migration import FORMAT_VERSION, migrate
from gemdb.storage.records import OverlaidRecords, RecordOverlay, Spill
from gemdb.storage.tables import MemoryMap, Transaction

T = TypeVar("T")
Change = Callable[[Transaction], None]

IDLE_WAIT_SECONDS = 10  # How long compaction waits for this process's transactions to end.
# How long a map that must grow waits for them. Only a deadlock takes so long.
GROWTH_WAIT_SECONDS = 3600
# LMDB holds a whole commit in memory. So changes that are too large for memory, and are at least
# this share of the data, are stored by writing a new data file.
REWRITTEN_SHARE = 1 / 8

_environments: dict[tuple[int, int], "Environment"] = {}
_registry_lock = threading.RLock()


class Environment:
    """One folder's database, open. It counts its users, so that it closes after the last."""

    def __init__(self, folder: Path, name: str, identity: tuple[int, int]):
        self.folder = folder
        self.name = name
        self.file = DataFile(folder, name)
        self.forked = False
        self.was_migrated = False
        #: The calls on all handles. The subject of each is its handle.
        self.calls = Calls()
        #: The loops that are unfinished.
        self.loops: weakref.WeakSet[Loop] = weakref.WeakSet()
        #: Whatever is using the map. The subject of each is its snapshot, if it has one.
        self._readers = Calls()
        self._identity = identity
        # Holding the folder open keeps its inode, which is our identity, from passing to a new
        # folder.
        self._anchor = system.FileLock(folder)
        self._users = 0

    @classmethod
    def acquire(cls, folder: Path, name: str, *, migrating: bool) -> "Environment":
        """Join the folder's environment, or open it.

        With `migrating`, an older format is migrated unless the database is in use elsewhere.
        """
        with files.untouched_if_refused(folder), files.locked(folder, exclusive=False):
            environment = cls._join(folder, name)
            if not (migrating and environment.can_migrate and environment._users == 1):
                return environment
            # Let go before waiting for the lock. Otherwise two processes that open the database
            # at the same time would each find the other in the way.
            environment.release()
        with files.locked(folder, exclusive=True):
            environment = cls._join(folder, name)
            try:
                # If this fails, as on a full disk, queries still work and the first write says why.
                with suppress(StorageError), files.explained(name):
                    if environment._users == 1:
                        environment.migrate()
            except BaseException:
                environment.release()
                raise
            return environment

    @classmethod
    def _join(cls, folder: Path, name: str) -> "Environment":
        status = folder.stat()
        identity = (status.st_dev, status.st_ino)
        with _registry_lock:
            if identity not in _environments:
                with uninterrupted():
                    _environments[identity] = cls(folder, name, identity)
            environment = _environments[identity]
            if environment.forked:
                raise ClosedError(
                    f"this process was forked during a query, loop or transaction on {name}, and "
                    'cannot open it; start processes with multiprocessing\'s "spawn" method'
                )
            environment.file.require_in_place()  # Or the new handle would read a deleted file.
            environment._users += 1
            return environment

    def release(self) -> None:
        with _registry_lock:
            self._users -= 1
            if not self._users and not self.forked:
                del _environments[self._identity]
                for loop in list(self.loops):
                    loop.close()
                self.file.close()
                self._anchor.close()

    @property
    def can_migrate(self) -> bool:
        file = self.file
        return file.header.format < FORMAT_VERSION and file.writable and not file.is_broken

    def migrate(self) -> None:
        """Rewrite an older format on disk, or raise `BusyError` if another process has it open.

        That process might be an older release, which would go on writing the old format.
        """
        if self.can_migrate:
            self.rewrite(migrate)
            self.was_migrated = True

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """A snapshot in the current format. An older one is migrated in memory."""
        with self._snapshot() as snapshot:
            yield self._current(snapshot)

    def loop(self, produce: Callable[[Transaction], Iterable[T]]) -> Loop[T]:
        """Begin to iterate over a snapshot. The loop does not hold up a pause of the readers."""
        with self._snapshot(kept=True) as snapshot:
            loop = Loop(iter(produce(self._current(snapshot))), snapshot.close)
            self.loops.add(loop)
            return loop

    def next_batch(self, loop: Loop[T]) -> list[T]:
        reader = self._readers.begin()
        try:
            return loop.next_batch()
        finally:
            self._readers.end(reader)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Wait for other writers, and commit when the block ends."""
        with self._writer_lock(), self._overlay() as overlay:
            with self._snapshot() as snapshot:
                yield Transaction(OverlaidRecords(overlay, snapshot), self.name, snapshot.mapping)
                for key in overlay.values:
                    self.file.require_sound(key)
                is_bulk = (
                    overlay.is_large and overlay.size > REWRITTEN_SHARE * snapshot.used_bytes()
                )
            if is_bulk:
                # If another process has the file open, or the disk has no room for a copy, the
                # changes are committed in place after all.
                with suppress(StorageError, OSError, lmdb.Error):
                    self.require_sole_process()
                    self._replace_file(partial(self._write_copy, overlay))
                    return
            if overlay.values:
                with files.explained(self.name):
                    self._commit(overlay)

    def rewrite(self, change: Change | None = None) -> None:
        """Replace the data file by a copy without free pages, after a `change` to it."""
        with self._rewriting(), self._overlay() as overlay:
            if change:
                with self._snapshot() as snapshot:
                    self.file.require_whole()
                    change(Transaction(OverlaidRecords(overlay, snapshot), self.name))
            self._replace_file(partial(self._write_copy, overlay))

    def salvage(self, repair: Change) -> None:
        """Replace a broken data file by what can be read and repaired, and keep it aside."""

        def write(draft: Path) -> None:
            with self.file.salvaged() as transaction:
                self.file.header.write(transaction)
                migrate(transaction)
                repair(transaction)
                write_records(transaction.records.items_from(b""), draft)
            files.copy(self.file.path, self.folder / files.DAMAGED)

        with self._rewriting():
            self._replace_file(write)

    def copy_to(self, target: Path) -> None:
        """Write the latest state to an empty file, without its free pages."""
        self._write_copy(RecordOverlay(), target)

    def faults(self) -> list[str]:
        """What is wrong with LMDB's own structure."""
        # While a snapshot is held no page is reused, so writers can go on. But a commit just as
        # this starts can look like damage.
        with suppress(DamageError), self._snapshot():
            if not self.file.faults():
                return []
        with files.locked(self.folder, exclusive=False):
            return self.file.faults()

    def require_sole_process(self) -> None:
        """Raise `BusyError` if another process has the database open."""
        with files.locked(self.folder, exclusive=True):
            self.file.require_in_place()
            if self.file.is_open_elsewhere():
                raise BusyError(
                    f"{self.name} is open in another process; close it there and try again"
                )

    def _current(self, snapshot: StoredRecords) -> Transaction:
        """A transaction that reads the snapshot as if it had the current format."""
        stored = Transaction(snapshot, self.name, snapshot.mapping, snapshot.raw.id())
        return stored if self.file.header.format == FORMAT_VERSION else stored.amended(migrate)

    @contextmanager
    def _snapshot(self, *, kept: bool = False) -> Iterator[StoredRecords]:
        """The latest commit. A snapshot that is `kept` stays open after the block."""
        while True:
            reader = self._readers.begin()
            try:
                mapping = self.file.mapping
                with suppress(lmdb.MapResizedError):
                    reader.subject = StoredRecords(self.file)
                if isinstance(snapshot := reader.subject, StoredRecords):
                    yield snapshot
                    if kept:
                        reader.subject = None
                    return
            finally:
                if isinstance(reader.subject, StoredRecords):
                    reader.subject.close()
                self._readers.end(reader)
            # Another process has grown the file beyond the map. If this call is part of a query,
            # the map cannot be replaced before that ends, so the call shares the query's snapshot.
            for outer in self._readers.in_this_thread():
                if isinstance(outer.subject, StoredRecords) and not kept:
                    yield outer.subject
                    return
            self._grow(mapping, 0)

    def _grow(self, mapping: MemoryMap, needed: int) -> None:
        """Replace `mapping` by a larger one, unless another thread has done so."""
        with self._paused(GROWTH_WAIT_SECONDS, lambda: self.file.mapping is mapping):
            if self.file.mapping is mapping:
                self._set_loops_aside()
                with files.locked(self.folder, exclusive=needed > 0), uninterrupted():
                    self.file.remap(needed)

    def _commit(self, overlay: RecordOverlay) -> None:
        """Write the changes to the data file, and grow the map until they fit."""
        needed = 0
        while True:
            reader = self._readers.begin()
            try:
                mapping, room = self.file.mapping, self.file.map_bytes()
                used = self.file.used_bytes()
                needed = max(needed, self.file.bytes_after(overlay))
                if needed <= room:
                    if self.file.commit(overlay):
                        return
                    needed = room + max(room - used, system.MAP_STEP_BYTES)
            finally:
                self._readers.end(reader)
            self._grow(mapping, needed)

    def _write_copy(self, overlay: RecordOverlay, target: Path) -> None:
        with self._snapshot() as snapshot:
            self.file.require_whole()
            if overlay.values:
                write_records(OverlaidRecords(overlay, snapshot).items_from(b""), target)
            else:
                self.file.copy_to(target, snapshot)

    def _replace_file(self, write: files.Write) -> None:
        """Swap in the data file that `write` makes. The caller must hold the writer lock."""
        with (
            files.drafted(self.folder / files.UNFINISHED, write, like=self.file.path) as draft,
            self._paused(IDLE_WAIT_SECONDS),
        ):
            self._set_loops_aside()
            with files.locked(self.folder, exclusive=True), uninterrupted():
                self.require_sole_process()
                self.file.close()  # Windows does not replace a file that is open.
                try:
                    system.replace(draft, self.file.path)
                finally:
                    self.file = DataFile(self.folder, self.name)

    def _set_loops_aside(self) -> None:
        for loop in list(self.loops):
            loop.set_aside()

    def _overlay(self) -> closing[RecordOverlay]:
        return closing(RecordOverlay(Spill(self.folder, self.name)))

    @contextmanager
    def _rewriting(self) -> Iterator[None]:
        self.require_sole_process()  # Refuse before the long work, not after it.
        with self._writer_lock(IDLE_WAIT_SECONDS):
            yield

    @contextmanager
    def _writer_lock(self, seconds: float | None = None) -> Iterator[None]:
        """Be the only writer, among all threads and processes."""
        with files.explained(self.name):
            lock = system.FileLock(self.folder / files.WRITER_LOCK, create=True)
        with closing(lock):
            if not lock.acquire(exclusive=True, seconds=seconds):
                raise self._busy()
            reader = self._readers.begin()
            try:
                self.file.free_dead_locks()
            finally:
                self._readers.end(reader)
            yield

    @contextmanager
    def _paused(
        self, seconds: float, is_needed: Callable[[], bool] = lambda: True
    ) -> Iterator[None]:
        with self._readers.paused(seconds, is_needed) as is_paused:
            if not is_paused:
                raise self._busy()
            yield

    def _busy(self) -> BusyError:
        return BusyError(f"{self.name} is busy with a query or a transaction; try again after it")


def _forget_after_fork() -> None:
    """LMDB's locks stay with the parent, so a child must open each database afresh."""
    global _registry_lock
    _registry_lock = threading.RLock()
    for identity, environment in list(_environments.items()):
        environment.forked = True
        # Closing ends transactions in the lock file, which would take them from the parent too.
        if not environment.calls and not environment.loops:
            environment.file.close()
            del _environments[identity]


system.after_fork(_forget_after_fork)
