"""An open database as tables and transactions, whatever it holds."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import lmdb

from gemdb.common.checks import location
from gemdb.errors import BusyError, ClosedError, DamageError, FormatError, InputError, StorageError
from gemdb.storage import folder as files
from gemdb.storage.activity import Call, free_interrupted_frames
from gemdb.storage.datafile import write_records
from gemdb.storage.environment import Change, Environment
from gemdb.storage.migration import FORMAT_VERSION, Header, Settings, migrate
from gemdb.storage.tables import Transaction, in_memory

OPENERS = {"songs": "gemdb.open", "series": "gemdb.open_series"}
# After a bulk load, a file is copied without its free pages if it has at least this many bytes, and
# more than this share of it is free.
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
        with files.explained(self.name):
            if files.is_vacant(self.path):
                if readonly or create is None:
                    raise StorageError(f"there is no database at {self.name}; check the path")
                files.require_local(self.path, self.name)
                header = Header(str(kind), dict(create()))
                files.create(self.path, partial(_write_header, header))
            files.require_data(self.path, self.name)
            self._environment = Environment.acquire(self.path, self.name, migrating=not readonly)
        self._release = weakref.finalize(self, self._environment.release)
        self._release.atexit = False  # A daemon thread may still be reading the map.
        self.readonly = readonly or not self._environment.file.writable
        self.kind, self.settings, _ = self._environment.file.header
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
        environment = self._environment
        if parent is None and any(call.writes for call in environment.calls.in_this_thread()):
            raise BusyError(
                f"this thread is in a transaction on another handle of {self.name}; use that handle"
            )
        if environment.can_migrate:
            with self._rewriting():
                environment.migrate()
        with (
            self._running(writes=True) as call,
            parent.nested() if parent else environment.write() as transaction,
        ):
            call.transaction = transaction
            yield transaction
            self._require_usable()  # A forked child must not commit its parent's changes.

    def stream(self, produce: Callable[[Transaction], Iterable[T]]) -> Iterator[T]:
        """Iterate over one snapshot, while the caller is free to write, compact or give up.

        The items must be picklable.
        """
        if (writing := self._writing()) is not None:
            yield from list(produce(writing))
            return
        with self._running(writes=False):
            loop = self._environment.loop(produce)
        with closing(loop):
            while True:
                with self._running(writes=False):
                    batch = self._environment.next_batch(loop)
                if not batch:
                    return
                yield from batch

    def require_writable(self) -> None:
        if not self._environment.file.writable:
            files.require_local(self.path, self.name)
            raise StorageError(f"{self.name} is read-only: you lack permission to write there")
        if self.readonly:
            raise StorageError(f"{self.name} was opened with readonly=True; open it without")

    def close(self) -> None:
        """Wait for this handle's transactions in other threads, and let go of the files."""
        environment = self._environment
        if environment.forked:
            return
        if any(call.subject is self for call in environment.calls.in_this_thread()):
            raise BusyError(f"{self.name} cannot be closed within its own transaction or query")
        self._closed = True
        environment.calls.wait_for(self)
        self._release()

    def backup(self, path: Location) -> None:
        name = os.fsdecode(path)
        with self._running(writes=False), files.explained(name):
            if not files.create(folder_of(path), self._environment.copy_to, like=self.path):
                raise InputError(f"{name} already exists; back up to a new path")

    def compact(self, repack: Change) -> None:
        """Replace the data file by a copy without free pages, as it is after `repack`."""

        def change(transaction: Transaction) -> None:
            migrate(transaction)
            repack(transaction)

        with self._rewriting():
            self._environment.require_sole_process()  # Refuse before the long check.
            if faults := self.faults():
                raise DamageError.at(self.name, faults[0])
            self._environment.rewrite(change)

    def trim(self, *, grown_from: int) -> None:
        """After a bulk load, give back the pages that it left free, if that disturbs nobody.

        `grown_from` is the file's size before the load. The file is copied only if it has at least
        doubled, so that copying never takes much longer than loading did.
        """
        size = self.size()
        if size < max(2 * grown_from, LEAST_TRIMMED_BYTES):
            return
        with self.read() as transaction:
            if transaction.used_bytes() > (1 - TOLERATED_FREE_SHARE) * size:
                return
        if not self._environment.calls and not self._environment.loops:
            # It is left undone if another process has the file open, or the disk has no room.
            with suppress(StorageError), self._rewriting():
                self._environment.rewrite()

    def size(self) -> int:
        """The bytes of the data file."""
        with files.explained(self.name):
            return (self.path / files.DATA).stat().st_size

    def faults(self) -> list[str]:
        """What is wrong with LMDB's own structure. `Table.view` then verifies all values anew."""
        with self._running(writes=False), files.explained(self.name):
            self._environment.file.mapping.verified.clear()
            return self._environment.faults()

    @contextmanager
    def read_salvaged(self) -> Iterator[Transaction]:
        """What can be read in spite of `faults`, in a temporary file."""
        with (
            self._running(writes=False),
            files.explained(self.name),
            files.locked(self.path, exclusive=False),
            self._environment.file.salvaged() as transaction,
        ):
            if (header := self._environment.file.header).format < FORMAT_VERSION:
                header.write(transaction)
                migrate(transaction)
            yield transaction

    def salvage(self, repair: Change) -> None:
        """Replace a file that has `faults` by what can be read and repaired, and keep it aside."""
        with self._rewriting():
            self._environment.salvage(repair)

    def _writing(self) -> Transaction | None:
        """This thread's innermost write transaction. Without one, a closed handle raises."""
        if not self._environment.forked:
            for call in reversed(self._environment.calls.in_this_thread()):
                if call.subject is self and isinstance(call.transaction, Transaction):
                    return call.transaction
        self._require_open()
        return None

    def _require_usable(self) -> None:
        """Raise if the handle is closed, unless this thread has a transaction still to finish."""
        self._writing()

    def _require_open(self) -> None:
        if self._environment.forked:
            raise ClosedError(f"{self.name} was opened before a fork; open it again in the child")
        if self._closed:
            raise ClosedError(f"{self.name} is closed; open it again")

    @contextmanager
    def _rewriting(self) -> Iterator[None]:
        """Count the block as a call that replaces the data file."""
        self._require_open()
        self.require_writable()
        if self._environment.calls.in_this_thread():
            raise BusyError(f"{self.name} cannot be rewritten within a transaction or query")
        with self._running(writes=True), files.explained(self.name):
            yield

    @contextmanager
    def _running(self, *, writes: bool) -> Iterator[Call]:
        """Count the block as a call in progress, which `close` waits for."""
        calls = self._environment.calls
        # This is checked before `begin`, whose lock may have been held at the fork.
        if self._environment.forked:
            self._require_open()
        call = calls.begin(self, writes=writes)
        try:
            if self._closed:
                self._require_usable()
            yield call
        except lmdb.Error as error:
            self._require_usable()  # A handle that was closed is the likelier cause.
            raise files.explain(error, self.name) from error
        except KeyboardInterrupt:
            free_interrupted_frames()  # They may hold a lock that other processes wait for.
            raise
        finally:
            calls.end(call)


def kind_of(path: Location) -> str:
    """Whether the database at `path` holds "songs" or "series"."""
    store = Store(path, None, readonly=True)
    store.close()
    return store.kind


def folder_of(path: Location) -> Path:
    return Path(os.path.abspath(location(path, "a database's path")))


def _write_header(header: Header, file: Path) -> None:
    transaction, _ = in_memory()
    header.write(transaction)
    write_records(transaction.records.items_from(b""), file)
