"""The one LMDB environment that all of a process's handles on a database share."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import lmdb.verify

from gemdb.errors import BusyError, ClosedError, DamageError, StorageError
from gemdb.storage import folder as files
from gemdb.storage.migration import FORMAT_VERSION, Header, migrate
from gemdb.storage.records import LmdbRecords
from gemdb.storage.tables import MemoryMap, Transaction
from gemdb.storage.tree import PageTree, salvaged_header

IDLE_WAIT_SECONDS = 10  # How long compaction waits for this process's transactions to end.
# Opening checks every page of the tree in a file up to this size, and the branches in a larger one.
WALKED_BYTES = 512 << 20

_environments: dict[tuple[int, int], "Environment"] = {}
_registry_lock = threading.RLock()


class Running(NamedTuple):
    """A transaction in progress: the handle and thread that began it, and whether it writes."""

    store: object
    thread: int
    writes: bool


class Environment:
    """LMDB's handle on one folder.

    It counts its users and their transactions, so that the file is never unmapped while in use.
    """

    def __init__(self, folder: Path, name: str, identity: tuple[int, int]):
        self.folder = folder
        self.name = name
        self.writable = files.can_write(folder)
        self.forked = False
        self.was_migrated = False
        self.header: Header
        #: Guards `running`, and is held while the data file is replaced.
        self.changed = threading.Condition()
        #: The transactions in progress.
        self.running: list[Running] = []
        #: The snapshots that are open, which include those of unfinished loops.
        self.snapshots: set[lmdb.Transaction] = set()
        #: How many threads wait to be `alone`. Others then begin no new transaction.
        self.pausing = 0
        #: The write transactions in progress, outermost first. They all belong to one thread.
        self._writes: list[lmdb.Transaction] = []
        self._identity = identity
        self._anchor = -1
        self._users = 0

    @classmethod
    def acquire(cls, folder: Path, name: str, *, migrating: bool) -> "Environment":
        """Join the folder's environment, or open it.

        With `migrating`, an older format is migrated unless the database is in use elsewhere.
        """
        with files.locked(folder, exclusive=False):
            environment = cls._join(folder, name)
            if not (migrating and environment.can_migrate and environment._users == 1):
                return environment
            # Let go before waiting for the lock. Otherwise two processes that open the database
            # at the same time would each find the other in the way.
            environment.release()
        with files.locked(folder, exclusive=True), _registry_lock:
            environment = cls._join(folder, name)
            # If this fails, as on a full disk, queries still work, and the first write says why.
            with suppress(StorageError), files.explained(name):
                if environment._users == 1:
                    with environment._sole_process():
                        environment.migrate()
            return environment

    @classmethod
    def _join(cls, folder: Path, name: str) -> "Environment":
        status = folder.stat()
        identity = (status.st_dev, status.st_ino)
        with _registry_lock:
            if identity not in _environments:
                environment = cls(folder, name, identity)
                environment._open()
                # While this is open, no new folder can get the same inode.
                environment._anchor = os.open(folder, os.O_RDONLY)
                _environments[identity] = environment
            if _environments[identity].forked:
                raise ClosedError(
                    f"this process was forked during a query, loop or transaction on {name}, and "
                    'cannot open it; start processes with multiprocessing\'s "spawn" method'
                )
            _environments[identity]._users += 1
            return _environments[identity]

    @property
    def can_migrate(self) -> bool:
        return self.header.format < FORMAT_VERSION and self.writable and self._lmdb is not None

    def migrate(self) -> None:
        """Rewrite an older format on disk. Nobody else may be using the database.

        Another process might be an older release, which would go on writing the old format.
        """
        if self.can_migrate:
            self.require_whole()
            with self._sound().begin(write=True, buffers=True) as raw:
                migrate(Transaction(LmdbRecords(raw), self.name))
            self.header = self.header._replace(format=FORMAT_VERSION)
            self.was_migrated = True

    def release(self) -> None:
        with _registry_lock:
            self._users -= 1
            if not self._users and not self.forked:
                del _environments[self._identity]
                self._close()
                os.close(self._anchor)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """A snapshot in the current format. An older one is migrated in memory."""
        with self._snapshot() as raw:
            stored = Transaction(LmdbRecords(raw), self.name, self.mapping, raw.id())
            yield stored if self.header.format == FORMAT_VERSION else stored.amended(migrate)

    @contextmanager
    def write(self, *, nested: bool) -> Iterator[Transaction]:
        """Commit when the block ends. A `nested` one commits to this thread's transaction."""
        if not nested:
            self._sound().reader_check()  # A dead reader would keep its pages from being reused.
        parent = self._writes[-1] if nested else None
        raw = self._sound().begin(write=True, parent=parent, buffers=True)
        try:
            try:
                self._writes.append(raw)
                yield Transaction(LmdbRecords(raw), self.name, self.mapping)
            finally:
                self._writes.pop()
            with nullcontext() if nested else files.locked(self.folder, exclusive=True):
                self._require_in_place()
                raw.commit()
        finally:
            if not self.forked:
                raw.abort()

    def copy_to(self, target: Path) -> None:
        """Write the latest state to a new file, without its free pages."""
        with self._snapshot(), target.open("xb") as file:
            shutil.copymode(self.folder / files.DATA, target)
            self._sound().copyfd(file.fileno(), compact=True)

    def tree(self) -> PageTree:
        """The pages of the data file. The caller must hold the folder lock."""
        return PageTree(self.folder / files.DATA, self.name)

    def require_whole(self) -> None:
        """Check every page, since LMDB would crash on a broken one. Hold the folder lock."""
        if self.tree().broken_pages(leaves=True):
            raise self._broken()

    def faults(self) -> list[str]:
        """Verify all of LMDB's structure: its pages, the order of its keys and its free list."""
        if self._lmdb is not None:
            # While a snapshot is held no page is reused, so writers can go on. But a commit just
            # as this starts can look like damage.
            with self._snapshot():
                if not _faults(self.folder):
                    return []
        with files.locked(self.folder, exclusive=False):
            return _faults(self.folder) or ([] if self._lmdb else ["a page is broken"])

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep out every other thread and process, or raise `BusyError`."""
        with self.changed:
            if not self._become_idle():
                raise BusyError(f"{self.name} is busy in other threads; try again when they pause")
            with files.locked(self.folder, exclusive=True), self._sole_process():
                yield

    def replace_data(self, write: Callable[[Path], None]) -> None:
        """Swap in the data file that `write` makes. Only within `alone`."""
        try:
            files.install(self.folder, write)
        finally:
            self._close()
            self._open()

    @contextmanager
    def _snapshot(self) -> Iterator[lmdb.Transaction]:
        # A reader that cannot write the lock file is unknown to LMDB. It holds off commits
        # instead, or they would reuse the pages that it reads.
        with nullcontext() if self.writable else files.locked(self.folder, exclusive=False):
            raw = self._sound().begin(buffers=True)
            try:
                self.snapshots.add(raw)
                yield raw
            finally:
                self.snapshots.discard(raw)
                if not self.forked:
                    raw.abort()

    @contextmanager
    def _sole_process(self) -> Iterator[None]:
        """Raise `BusyError` if another process has the database open. Hold the folder lock."""
        try:
            fcntl.flock(self._presence, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError(
                f"{self.name} is open in another process; close it there and try again"
            ) from None
        else:
            yield
        finally:
            fcntl.flock(self._presence, fcntl.LOCK_SH)

    def _require_in_place(self) -> None:
        """A commit to a file that was deleted, as by restoring a backup over it, would be lost."""
        with files.explained(self.name):
            found = (self.folder / files.DATA).stat()
        if not os.path.samestat(found, os.fstat(self._presence.fileno())):
            raise StorageError(f"{self.name} was replaced since it was opened; open it again")

    def _become_idle(self) -> bool:
        self.pausing += 1
        try:
            return self.changed.wait_for(lambda: not self.running, IDLE_WAIT_SECONDS)
        finally:
            self.pausing -= 1
            self.changed.notify_all()

    def _sound(self) -> lmdb.Environment:
        if self._lmdb is None:
            raise self._broken()
        return self._lmdb

    def _broken(self) -> DamageError:
        return DamageError.at(self.name, f"pages of its {files.DATA} are broken")

    def _open(self) -> None:
        self.mapping = MemoryMap()
        #: None if the tree is broken: then the file can only be checked and repaired.
        self._lmdb: lmdb.Environment | None = None
        data, tree = self.folder / files.DATA, self.tree()
        if tree.broken_pages(leaves=data.stat().st_size <= WALKED_BYTES):
            self.header = salvaged_header(tree, self.name)
        else:
            # Read the header without a lock file first, so that a folder which turns out to be
            # foreign or too new is left as it was.
            with (
                files.open_lmdb(self.folder, readonly=True, lock=False) as peek,
                peek.begin() as raw,
            ):
                self.header = Header.read(Transaction(LmdbRecords(raw), self.name))
            if self.writable:
                files.reserve_lock_file(self.folder)
            self._lmdb = files.open_lmdb(
                self.folder, readonly=not self.writable, lock=self.writable
            )
        # A shared lock on the data file tells other processes that this one has it open.
        self._presence = data.open("rb")
        fcntl.flock(self._presence, fcntl.LOCK_SH)

    def _close(self) -> None:
        if self._lmdb is not None:
            self._lmdb.close()
        if not self.forked:  # A forked child may not have closed its copy yet.
            fcntl.flock(self._presence, fcntl.LOCK_UN)
        self._presence.close()


def _faults(folder: Path) -> list[str]:
    try:
        return lmdb.verify.verify(os.fspath(folder))
    except lmdb.verify.VerifyError as error:
        return [str(error)]


def _forget_after_fork() -> None:
    """LMDB's locks stay with the parent, so a child must open each database afresh."""
    global _registry_lock
    _registry_lock = threading.RLock()
    for identity, environment in list(_environments.items()):
        environment.forked = True
        # Closing ends transactions in the lock file, which would take them from the parent too.
        if environment.running or environment.snapshots:
            environment._presence.close()
        else:
            environment._close()
            del _environments[identity]


os.register_at_fork(after_in_child=_forget_after_fork)
