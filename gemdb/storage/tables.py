"""Named tables of checksummed values, within one transaction.

All tables share LMDB's main tree, and a table is the keys that begin with its name. LMDB's own
named databases can only be opened in a write transaction, so readers would wait for writers.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import msgpack
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_128_digest

from gemdb.errors import DamageError, InputError
from gemdb.storage.activity import uninterrupted
from gemdb.storage.records import OverlaidRecords, Raw, RecordOverlay, Records, Spill

T = TypeVar("T")
Key = int | str

NUMBER_BYTES = 8
CHECKSUM_BYTES = 8
# A text key is its first bytes, which keep similar keys on one page, and a hash of all of it.
TEXT_HEAD_BYTES = 24
ALIGNED_BYTES = 16384  # A value this large has pages of its own, and starts 16 bytes into one.
MAX_VERIFIED = 1 << 20  # Checksums remembered by `view`: under 100 MB, for a terabyte of pages.
TEXT_ERRORS = "surrogatepass"  # A file name need not be valid UTF-8.


def pack(record: Any) -> bytes:
    try:
        return msgpack.packb(record, unicode_errors=TEXT_ERRORS, default=_plain)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"only text, numbers, None, and lists and dicts of those can be stored: {error}"
        ) from None


def unpack(data: Raw) -> Any:
    return msgpack.unpackb(data, unicode_errors=TEXT_ERRORS, strict_map_key=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"{value!r} is a {type(value).__name__}, or too large")


class MemoryMap:
    """One mapping of a data file into memory. No address outlives it."""

    def __init__(self, verified: set[bytes] | None = None):
        #: The checksums of the values that `Table.view` has verified.
        self.verified = set() if verified is None else verified
        #: The latest version that was read, and what `Transaction.remembered` has kept for it.
        self.remembered: tuple[Hashable, dict[Hashable, Any]] = (None, {})


class Transaction:
    """One consistent state of the database called `name`. It belongs to the thread that began it.

    A transaction that only reads has the `commit` number of the state that it sees.
    """

    def __init__(
        self,
        records: Records,
        name: str,
        mapping: MemoryMap | None = None,
        commit: int | None = None,
    ):
        self.records = records
        self.name = name
        self.mapping = mapping or MemoryMap()
        #: Equal for two transactions only if they see the same data. None while writing.
        self.version: Hashable | None = None if commit is None else (self.mapping, commit)

    def table(self, name: str) -> "Table":
        """The table of this name, which is empty until something is put in it."""
        return Table(self, name)

    def remembered(self, key: Hashable, derive: Callable[[], T]) -> T:
        """The result of `derive()`, which all readers of this state share under `key`."""
        if self.version is None:
            return derive()
        version, results = self.mapping.remembered
        if version != self.version:
            version, results = self.mapping.remembered = (self.version, {})
        if key not in results:
            results[key] = derive()
        return results[key]

    def amended(self, change: Callable[["Transaction"], None]) -> "Transaction":
        """This state as it would be after `change`, which is made in memory and not on disk."""

        def make() -> tuple[RecordOverlay, MemoryMap]:
            overlay = RecordOverlay(Spill(None, self.name))
            change(Transaction(OverlaidRecords(overlay, self.records), self.name))
            return overlay, MemoryMap()

        overlay, mapping = self.remembered(change, make)
        return Transaction(OverlaidRecords(overlay, self.records), self.name, mapping, 0)

    @contextmanager
    def nested(self) -> Iterator["Transaction"]:
        """A transaction whose changes join this one's when the block ends, unless it raises."""
        overlay = RecordOverlay()
        yield Transaction(OverlaidRecords(overlay, self.records), self.name, self.mapping)
        with uninterrupted():
            for key, value in overlay.values.items():
                if value is None:
                    self.records.delete(key)
                else:
                    self.records.put(key, value)

    def used_bytes(self) -> int:
        """The bytes of the file's pages that hold this state. The rest of the file is free."""
        return self.records.used_bytes()

    def table_names(self) -> Iterator[str]:
        first = b""
        while (key := next(self.records.keys_from(first), None)) is not None:
            name = table_of(key)
            yield name.decode(errors="replace")
            first = name + b"\1"


def in_memory() -> tuple[Transaction, Transaction]:
    """For an index that touches no file: a transaction to fill it, and one to read it after."""
    records = OverlaidRecords(RecordOverlay(), Records())
    return Transaction(records, "memory"), Transaction(records, "memory", commit=0)


class Table:
    """Values by key. A key is a number from 0 to 2**63, or text of any length.

    `get`, `put` and `items` deal in msgpack records; the other methods in raw bytes. Every read
    verifies the value's checksum and raises `DamageError` if it is wrong.
    """

    def __init__(self, transaction: Transaction, name: str):
        self.name = name
        self._transaction = transaction
        self._records = transaction.records
        self._prefix = name.encode() + b"\0"

    def get(self, key: Key, default: Any = None) -> Any:
        data = self.get_raw(key)
        return default if data is None else unpack(data)

    def put(self, key: Key, record: Any) -> None:
        self.put_raw(key, pack(record))

    def items(self, start: int = 0) -> Iterator[tuple[int, Any]]:
        """The numbered records from `start` on, in order."""
        return ((key, unpack(data)) for key, data in self.raw_items(start))

    def get_raw(self, key: Key) -> bytes | None:
        """A copy of a value."""
        encoded = self._encode(key)
        stored = self._records.get(encoded)
        return None if stored is None else bytes(self._verify(encoded, stored))

    def put_raw(self, key: Key, *parts: Raw | NDArray[Any]) -> None:
        """Store bytes and contiguous arrays, end to end, as one value."""
        encoded = self._encode(key)
        value = bytearray().join((*parts, bytes(CHECKSUM_BYTES)))  # type: ignore[arg-type]
        checksum = xxh3_64_digest(memoryview(value)[:-CHECKSUM_BYTES], _seed(encoded))
        value[-CHECKSUM_BYTES:] = checksum
        self._records.put(encoded, value)

    def raw_items(self, start: int = 0) -> Iterator[tuple[int, bytes]]:
        for encoded, stored in self._scan(self._encode(start)):
            yield _seed(encoded), bytes(self._verify(encoded, stored))

    def view(self, key: Key) -> NDArray[np.uint8]:
        """A value that must exist, as a read-only array that starts on a 16-byte boundary.

        A large value is not copied, so the array holds only until the transaction ends.
        Its checksum is verified the first time that this process reads it.
        """
        encoded = self._encode(key)
        stored = self._records.get(encoded)
        if stored is None:
            raise self.damage(f"record {key!r} is missing")
        verified = self._transaction.mapping.verified
        checksum = bytes(stored[-CHECKSUM_BYTES:])
        if checksum not in verified:
            self._verify(encoded, stored)
            if len(verified) >= MAX_VERIFIED:
                verified.clear()
            verified.add(checksum)
        array = np.frombuffer(stored, np.uint8)[:-CHECKSUM_BYTES]
        if len(stored) < ALIGNED_BYTES:
            array = array.copy()
            array.flags.writeable = False
        return array

    def fetch(self, keys: Sequence[int]) -> list[bytes]:
        """Copy many numbered values, which must exist. It is quickest with keys in order."""
        encoded = [self._prefix + key.to_bytes(NUMBER_BYTES, "big") for key in keys]
        found = self._records.get_copies(encoded)
        values = [stored[:-CHECKSUM_BYTES] for stored in found]
        if list(map(xxh3_64_digest, values, keys)) != [each[-CHECKSUM_BYTES:] for each in found]:
            for key in keys:
                if self.get_raw(key) is None:
                    raise self.damage(f"record {key} is missing")
        return values

    def __contains__(self, key: Key) -> bool:
        return self._records.get(self._encode(key)) is not None

    def keys(self, start: int = 0) -> Iterator[int]:
        """The numbered keys from `start` on, in order, without reading their values."""
        prefix = self._prefix
        for encoded in self._records.keys_from(self._encode(start)):
            if not encoded.startswith(prefix):
                return
            yield int.from_bytes(encoded[-NUMBER_BYTES:], "big")

    def delete(self, key: Key) -> bool:
        """Remove a value, and say whether it was there."""
        return self._records.delete(self._encode(key))

    def clear(self) -> None:
        self._records.delete_prefix(self._prefix)

    def values(self) -> Iterator[Any]:
        """Every record that is intact, under a key of either kind."""
        for encoded, stored in self._scan(self._prefix):
            if is_intact(encoded, stored):
                yield unpack(stored[:-CHECKSUM_BYTES])

    def size(self) -> int:
        """The bytes of all keys and values. It visits every record."""
        return sum(len(encoded) + len(stored) for encoded, stored in self._scan(self._prefix))

    def damaged(self) -> Iterator[int]:
        """The keys whose checksums are wrong; a text key is given as a meaningless number."""
        for encoded, stored in self._scan(self._prefix):
            if not is_intact(encoded, stored):
                yield _seed(encoded)

    def damage(self, what: str) -> DamageError:
        """The error to raise when this table does not hold what it should."""
        return DamageError.at(self._transaction.name, f"in table {self.name!r}, {what}")

    def _encode(self, key: Key) -> bytes:
        if isinstance(key, str):
            text = key.encode(errors=TEXT_ERRORS)
            return self._prefix + text[:TEXT_HEAD_BYTES] + xxh3_128_digest(text)
        return self._prefix + int(key).to_bytes(NUMBER_BYTES, "big")

    def _scan(self, first: bytes) -> Iterator[tuple[Raw, Raw]]:
        for encoded, stored in self._records.items_from(first):
            if encoded[: len(self._prefix)] != self._prefix:
                return
            yield encoded, stored

    def _verify(self, encoded: Raw, stored: Raw) -> Raw:
        if not is_intact(encoded, stored):
            raise self.damage(f"record {_seed(encoded)} fails its checksum")
        return stored[:-CHECKSUM_BYTES]


def table_of(encoded: bytes) -> bytes:
    """The name of the table that a key belongs to."""
    return encoded.partition(b"\0")[0]


def _seed(encoded: Raw) -> int:
    """The end of a key. It seeds the checksum, so that a value is valid under its own key alone."""
    return int.from_bytes(encoded[-NUMBER_BYTES:], "big")


def is_intact(encoded: Raw, stored: Raw) -> bool:
    value = memoryview(stored)[:-CHECKSUM_BYTES]
    return xxh3_64_digest(value, _seed(encoded)) == stored[-CHECKSUM_BYTES:]
