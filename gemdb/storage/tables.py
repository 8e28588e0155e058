"""Named tables of checksummed values, within one transaction.

All tables share LMDB's main tree, and a table is the keys that begin with its name. LMDB's own
named databases can only be opened in a write transaction, so readers would wait for writers.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import repeat
from typing import Any, TypeVar

import lmdb
import msgpack
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_128_digest

from gemdb.errors import DamageError, InputError

T = TypeVar("T")
Key = int | str
Raw = bytes | memoryview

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

    def __init__(self) -> None:
        #: The checksums of the values that `Table.view` has verified.
        self.verified: set[bytes] = set()
        #: The latest version that was read, and what `Transaction.remembered` has kept for it.
        self.remembered: tuple[Hashable, dict[Hashable, Any]] = (None, {})


class Transaction:
    """One consistent state of a database. It belongs to the thread that began it."""

    def __init__(
        self,
        raw: lmdb.Transaction,
        name: str,
        mapping: MemoryMap | None = None,
        *,
        writes: bool = True,
    ):
        self.raw = raw
        self.name = name
        self.mapping = mapping or MemoryMap()
        #: Equal for two transactions only if they see the same data. None while writing.
        self.version: Hashable | None = None if writes else (self.mapping, raw.id())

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

    def used_bytes(self) -> int:
        """The bytes of the pages that hold this state. The rest of the file is free."""
        stat = self.raw.stat()
        return stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"])

    def table_names(self) -> Iterator[str]:
        cursor = self.raw.cursor()
        found = cursor.first()
        while found:
            name = bytes(cursor.key()).partition(b"\0")[0]
            yield name.decode(errors="replace")
            found = cursor.set_range(name + b"\1")


class Table:
    """Values by key. A key is a number from 0 to 2**63, or text of any length.

    `get`, `put` and `items` deal in msgpack records; the other methods in raw bytes. Every read
    verifies the value's checksum and raises `DamageError` if it is wrong.
    """

    def __init__(self, transaction: Transaction, name: str):
        self.name = name
        self._transaction = transaction
        self._raw = transaction.raw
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
        stored = self._raw.get(encoded)
        return None if stored is None else bytes(self._verify(encoded, stored))

    def put_raw(self, key: Key, *parts: Raw | NDArray[Any]) -> None:
        """Store bytes and contiguous arrays, end to end, as one value."""
        encoded = self._encode(key)
        value = bytearray().join(parts)  # type: ignore[arg-type]
        value += xxh3_64_digest(value, _seed(encoded))
        self._raw.put(encoded, value)

    def raw_items(self, start: int = 0) -> Iterator[tuple[int, bytes]]:
        for encoded, stored in self._scan(self._encode(start)):
            yield _seed(encoded), bytes(self._verify(encoded, stored))

    def view(self, key: Key) -> NDArray[np.uint8]:
        """A value that must exist, as a read-only array that starts on a 16-byte boundary.

        A large value is not copied, so the array holds only until the transaction ends or writes.
        Its checksum is verified the first time that this process reads it.
        """
        encoded = self._encode(key)
        stored = self._raw.get(encoded)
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
        # Views are not kept: thousands of them would set off the garbage collector.
        found = list(map(bytes, map(self._raw.cursor().get, encoded, repeat(b""))))
        values = [stored[:-CHECKSUM_BYTES] for stored in found]
        if list(map(xxh3_64_digest, values, keys)) != [each[-CHECKSUM_BYTES:] for each in found]:
            for key in keys:
                if self.get_raw(key) is None:
                    raise self.damage(f"record {key} is missing")
        return values

    def __contains__(self, key: Key) -> bool:
        return self._raw.get(self._encode(key)) is not None

    def keys(self, start: int = 0) -> Iterator[int]:
        """The numbered keys from `start` on, in order, without reading their values."""
        cursor, prefix, size = self._raw.cursor(), self._prefix, len(self._prefix)
        if cursor.set_range(self._encode(start)):
            for encoded in map(bytes, cursor.iternext(values=False)):
                if encoded[:size] != prefix:
                    return
                yield int.from_bytes(encoded[-NUMBER_BYTES:], "big")

    def delete(self, key: Key) -> bool:
        """Remove a value, and say whether it was there."""
        return self._raw.delete(self._encode(key))

    def clear(self) -> None:
        cursor = self._raw.cursor()
        cursor.set_range(self._prefix)
        while cursor.key()[: len(self._prefix)] == self._prefix:
            cursor.delete()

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
        cursor = self._raw.cursor()
        if cursor.set_range(first):
            for encoded, stored in cursor:
                if encoded[: len(self._prefix)] != self._prefix:
                    return
                yield encoded, stored

    def _verify(self, encoded: Raw, stored: Raw) -> Raw:
        if not is_intact(encoded, stored):
            raise self.damage(f"record {_seed(encoded)} fails its checksum")
        return stored[:-CHECKSUM_BYTES]


def _seed(encoded: Raw) -> int:
    """The end of a key. It seeds the checksum, so that a value is valid under its own key alone."""
    return int.from_bytes(encoded[-NUMBER_BYTES:], "big")


def is_intact(encoded: Raw, stored: Raw) -> bool:
    value = memoryview(stored)[:-CHECKSUM_BYTES]
    return xxh3_64_digest(value, _seed(encoded)) == stored[-CHECKSUM_BYTES:]
