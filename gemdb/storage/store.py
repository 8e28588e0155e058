"""An open database as tables and transactions, whatever it holds."""

import os
import shutil
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import lmdb

from gemdb.common.checks import location
from gemdb.errors import BusyError, ClosedError, FormatError, InputError, StorageError
from gemdb.storage import folder as files
from gemdb.storage.environment import Environment, Running
from gemdb.storage.migration import Header, Settings, migrate
from gemdb.storage.tables import Transaction
from gemdb.storage.tree import salvaged, scratch_file

OPENERS = {"songs": "gemdb.open", "series": "gemdb.open_series"}
STREAMED_AT_ONCE = 32
LEAST_TRIMMED_BYTES = 4 << 20
TOLERATED_FREE_SHARE = 0.05

T = TypeVar("T")
Location = str | os.PathLike[str]


class Store:
    """One handle on a database of `kind`, for any number of threads.

    If nothing is at `path` and `create` is given, it is called for the `settings` that a new
    database keeps for good. It may raise, and then nothing is made.
    """

    def __init__(
        self,
        path: Location,
        kind: str | None,
        *,
        readonly: bool = False,
        create: Callable[[], Settings] | None = None,
    ):
        self.path = folder_of(path)
        self.name = os.fsdecode(path)
        self._closed = False
        self._local = threading.local()
        with files.explained(self.name):
            if files.is_vacant(self.path):
                if readonly or create is None:
                    raise StorageError(f"there is no database at {self.name}; check the path")
                header = Header(str(kind), dict(create()))
                files.create(self.path, partial(_write_header, header))
            files.require_data(self.path, self.name)
            self._environment = Environment.acquire(self.path, self.name, migrating=not readonly)
        self._release = weakref.finalize(self, self._environment.release)
        self._release.atexit = False  # A daemon thread may still be reading the map.
        self.readonly = readonly or not self._environment.writable
        self.kind, self.settings, _ = self._environment.header
        #: Whether this process has rewritten the database from an older format.
        self.was_migrated = self._environment.was_migrated and not self.readonly
        if kind not in (None, self.kind):
            self.close()
            raise FormatError(
                f"{self.name} holds {self.kind}, not {kind}; open it with {OPENERS[self.kind]}"
            )

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """A snapshot of all that is committed or, within `write`, that transaction."""
        if (writing := self._writing()) is not None:
            yield writing
            return
        with self._running(writes=False), self._environment.read() as transaction:
            yield transaction

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commit at the end of the block, or undo it on an exception. Blocks may be nested."""
        parent = self._writing()
        self.require_writable()
        if parent is None and any(each.writes for each in self._in_this_thread()):
            raise BusyError(
                f"this thread is in a transaction on another handle of {self.name}; use that handle"
            )
        if self._environment.can_migrate:
            with self.alone():
                self._environment.migrate()
        with (
            self._running(writes=True),
            self._environment.write(nested=bool(parent)) as transaction,
        ):
            self._local.writing = transaction
            try:
                yield transaction
            finally:
                self._local.writing = parent

    def stream(self, produce: Callable[[Transaction], Iterable[T]]) -> Iterator[T]:
        """Iterate over one snapshot, while the caller is free to write, close or give up."""
        if (writing := self._writing()) is not None:
            yield from list(produce(writing))
            return
        with ExitStack() as snapshot:
            with self._running(writes=False):
                mapping = self._environment.mapping
                items = iter(produce(snapshot.enter_context(self._environment.read())))
            while True:
                with self._running(writes=False):
                    if mapping is not self._environment.mapping:
                        raise BusyError(f"{self.name} was compacted during the loop; start again")
                    batch = list(islice(items, STREAMED_AT_ONCE))
                if not batch:
                    return
                yield from batch

    def require_writable(self) -> None:
        if not self._environment.writable:
            raise StorageError(f"{self.name} is read-only: you lack permission to write there")
        if self.readonly:
            raise StorageError(f"{self.name} was opened with readonly=True; open it without")

    def close(self) -> None:
        """Wait for this handle's transactions in other threads, and let go of the files."""
        environment = self._environment
        if environment.forked:
            return
        if any(each.store is self for each in self._in_this_thread()):
            raise BusyError(f"{self.name} cannot be closed within its own transaction or query")
        with environment.changed:
            self._closed = True
            environment.changed.wait_for(
                lambda: all(each.store is not self for each in environment.running)
            )
        self._release()

    def backup(self, path: Location) -> None:
        name = os.fsdecode(path)
        with self._running(writes=False), files.explained(name):
            with files.locked(self.path, exclusive=False):
                self._environment.require_whole()
            if not files.create(folder_of(path), self._environment.copy_to):
                raise InputError(f"{name} already exists; back up to a new path")

    def shrink(self) -> None:
        """Replace the data file by a copy without its free pages."""
        with self.alone():
            self._environment.require_whole()
            self._environment.replace_data(self._environment.copy_to)

    def trim(self, *, grown_from: int) -> None:
        """After a bulk load, give back the pages that it left free, if that disturbs nobody.

        The file must have doubled, so that the copies take time in proportion to the input.
        """
        size = self.size()
        if size < max(2 * grown_from, LEAST_TRIMMED_BYTES):
            return
        with self.read() as transaction:
            if transaction.used_bytes() > (1 - TOLERATED_FREE_SHARE) * size:
                return
        with suppress(StorageError), self._environment.changed:  # Open elsewhere, or no room.
            if not self._environment.running and not self._environment.snapshots:
                self.shrink()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep out all other threads and processes, or raise `BusyError`."""
        self._require_open()
        self.require_writable()
        if self._in_this_thread():
            raise BusyError(f"{self.name} cannot be rewritten within a transaction or query")
        with files.explained(self.name), self._environment.alone():
            self._require_open()
            yield

    def size(self) -> int:
        """The bytes of the data file."""
        with files.explained(self.name):
            return (self.path / files.DATA).stat().st_size

    def faults(self) -> list[str]:
        """What is wrong with LMDB's own structure. `Table.view` then verifies all values anew."""
        with self._running(writes=False), files.explained(self.name):
            self._environment.mapping.verified.clear()
            return self._environment.faults()

    @contextmanager
    def read_salvaged(self) -> Iterator[Transaction]:
        """What can be read in spite of `faults`, in a temporary file."""
        with (
            self._running(writes=False),
            files.explained(self.name),
            scratch_file() as file,
            files.locked(self.path, exclusive=False),
            salvaged(self._environment.tree(), self.name, file) as transaction,
        ):
            migrate(transaction)
            yield transaction

    def salvage(self, repair: Callable[[Transaction], None]) -> None:
        """Replace a file that has `faults` by what can be read and repaired, and keep it aside."""

        def write(file: Path) -> None:
            with salvaged(self._environment.tree(), self.name, file) as transaction:
                self._environment.header.write(transaction)
                migrate(transaction)
                repair(transaction)
            shutil.copy(self.path / files.DATA, self.path / files.DAMAGED)

        with self.alone():
            self._environment.replace_data(write)

    def _writing(self) -> Transaction | None:
        """This thread's write transaction, if any. Without one, a closed handle raises."""
        writing = getattr(self._local, "writing", None)
        if writing is None or self._environment.forked:
            self._require_open()
        return writing

    def _require_open(self) -> None:
        if self._environment.forked:
            raise ClosedError(f"{self.name} was opened before a fork; open it again in the child")
        if self._closed:
            raise ClosedError(f"{self.name} is closed; open it again")

    def _in_this_thread(self) -> list[Running]:
        thread = threading.get_ident()
        return [each for each in list(self._environment.running) if each.thread == thread]

    @contextmanager
    def _running(self, *, writes: bool) -> Iterator[None]:
        """Count the block as a transaction in progress, which `close` and `alone` wait for."""
        environment = self._environment
        token = Running(self, threading.get_ident(), writes)
        self._writing()  # Check for a fork first, since one may leave the lock held for good.
        with environment.changed:
            while environment.pausing and not self._in_this_thread():
                environment.changed.wait()
            self._writing()
            environment.running.append(token)
        try:
            yield
        except lmdb.Error as error:
            self._writing()
            raise files.explain(error, self.name) from error
        finally:
            if not environment.forked:
                with environment.changed:
                    environment.running.remove(token)
                    environment.changed.notify_all()


def kind_of(path: Location) -> str:
    """Whether the database at `path` holds "songs" or "series"."""
    store = Store(path, None, readonly=True)
    store.close()
    return store.kind


def folder_of(path: Location) -> Path:
    return Path(os.path.abspath(location(path, "a database's path")))


def _write_header(header: Header, file: Path) -> None:
    with files.new_file(file, str(file)) as transaction:
        header.write(transaction)
