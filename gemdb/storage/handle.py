"""What a database of songs and a database of series have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from gemdb.errors import DamageError
from gemdb.storage.migration import Header
from gemdb.storage.store import Location, Store
from gemdb.storage.tables import Transaction


class Problem(NamedTuple):
    """Some damage that `check` found, and `what` it is in words.

    `lost` is the id of the damaged song or series. It is None if a repair can derive the data anew.
    """

    what: str
    lost: str | int | None = None


class CheckReport(NamedTuple):
    """The problems that `check` found, and whether it has `repaired` the database."""

    problems: list[Problem]
    repaired: bool = False

    @property
    def ok(self) -> bool:
        """Whether the database is sound now."""
        return self.repaired or not self.problems

    def to_json(self) -> dict[str, Any]:
        """Return `ok`, `repaired`, and the `what` and `lost` of each of `problems`."""
        problems = [problem._asdict() for problem in self.problems]
        return {"ok": self.ok, "repaired": self.repaired, "problems": problems}


class Compaction(NamedTuple):
    """The size of a database on disk, before and after `compact`."""

    bytes_before: int
    bytes_after: int


class OpenDatabase(ABC):
    """What every open database can do, be it embedded or sharded, of songs or of series."""

    @property
    @abstractmethod
    def path(self) -> Path:
        """The database's folder."""

    @abstractmethod
    def size(self) -> int:
        """The bytes that the database takes on disk."""

    @abstractmethod
    def close(self) -> None:
        """Wait for running calls, and let go of the database. Closing twice does no harm."""

    @abstractmethod
    def backup(self, path: Location) -> None:
        """Copy what is committed to a new database at `path`."""

    @abstractmethod
    def compact(self) -> Compaction:
        """Repack the index, give free space back, and return the size before and after."""

    @abstractmethod
    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify every record, and with `repair` rebuild what can be derived."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Embedded(OpenDatabase):
    """A database in one folder on this machine. Any number of threads may use one handle."""

    def __init__(self, store: Store):
        self._store = store

    @property
    def path(self) -> Path:
        return self._store.path

    def size(self) -> int:
        return self._store.size()

    def close(self) -> None:
        self._store.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make the changes in a `with` block all or nothing.

        This thread's queries see them at once, and everyone else's when the block ends. Other
        writers wait until then.
        """
        with self._store.write():
            yield

    def backup(self, path: Location) -> None:
        """Copy what is committed to a new database in the folder `path`, while others write.

        The copy is no more open to other users than this database is.
        """
        self._store.backup(path)

    def compact(self) -> Compaction:
        """Repack the index, give free space back, and return the bytes before and after.

        Raises `BusyError` while another process has the database open.
        """
        before = self._store.size()
        self._store.compact(self._repack)
        return Compaction(before, self._store.size())

    def check(self, *, repair: bool = False) -> CheckReport:
        """Verify every record, and that the index agrees with the data.

        Returns the problems that were found. With `repair`, the index is then rebuilt from the
        data, and data that is itself damaged is dropped.
        """
        store = self._store
        if repair:
            store.require_writable()
        faults = store.faults()
        problems = [Problem(f"the file's structure is damaged: {fault}") for fault in faults[:1]]
        with store.read_salvaged() if faults else store.read() as transaction:
            if not Header.is_whole(transaction):
                problems.append(Problem("one of the two copies of the header is damaged"))
            try:
                problems.extend(self._problems(transaction))
            except DamageError as error:
                problems.append(Problem(str(error)))
        if repair and faults:
            store.salvage(self._repair)
        elif repair:
            with store.write() as transaction:
                Header(store.kind, store.settings).write(transaction)
                self._repair(transaction)
        return CheckReport(problems, repaired=repair)

    @abstractmethod
    def _problems(self, transaction: Transaction) -> Iterable[Problem]:
        """Find damaged data, and derived records that disagree with the data."""

    @abstractmethod
    def _repair(self, transaction: Transaction) -> None:
        """Drop damaged data, and rebuild all that is derived without reading any of it."""

    @abstractmethod
    def _repack(self, transaction: Transaction) -> None:
        """Lay the index out as one bulk `add` would have."""
