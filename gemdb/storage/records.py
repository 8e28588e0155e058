"""Sorted keys and values, as bytes: in an LMDB transaction, or in memory.

`gemdb.storage.tables` builds named tables with checksums on top of either.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Protocol

import lmdb

Raw = bytes | memoryview


class Records(Protocol):
    """A value that is returned holds only until the next change, or the end of the transaction."""

    def get(self, key: bytes) -> Raw | None: ...

    def get_copies(self, keys: Iterable[bytes]) -> list[bytes]:
        """A copy of each key's value, which is empty if the key is missing."""

    def put(self, key: bytes, value: bytearray | Raw) -> None: ...

    def delete(self, key: bytes) -> bool:
        """Remove a key, and say whether it was there."""

    def delete_prefix(self, prefix: bytes) -> None:
        """Remove all keys that begin with `prefix`."""

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        """The keys from `first` on, in order, without reading their values."""

    def items_from(self, first: bytes) -> Iterator[tuple[Raw, Raw]]:
        """The keys from `first` on, in order, with their values."""

    def used_bytes(self) -> int:
        """The bytes that the records take on disk."""


class LmdbRecords(Records):
    """The records of one LMDB transaction."""

    def __init__(self, transaction: lmdb.Transaction):
        self._transaction = transaction

    def get(self, key: bytes) -> Raw | None:
        return self._transaction.get(key)

    def get_copies(self, keys: Iterable[bytes]) -> list[bytes]:
        # No view is kept, because thousands of them would set off the garbage collector.
        return list(map(bytes, map(self._transaction.cursor().get, keys, repeat(b""))))

    def put(self, key: bytes, value: bytearray | Raw) -> None:
        self._transaction.put(key, value)

    def delete(self, key: bytes) -> bool:
        return self._transaction.delete(key)

    def delete_prefix(self, prefix: bytes) -> None:
        cursor = self._transaction.cursor()
        cursor.set_range(prefix)
        while cursor.key()[: len(prefix)] == prefix:
            cursor.delete()

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        cursor = self._transaction.cursor()
        return map(bytes, cursor.iternext(values=False) if cursor.set_range(first) else ())

    def items_from(self, first: bytes) -> Iterator[tuple[Raw, Raw]]:
        cursor = self._transaction.cursor()
        return iter(cursor if cursor.set_range(first) else ())

    def used_bytes(self) -> int:
        stat = self._transaction.stat()
        return stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"])


class MemoryRecords(Records):
    """Records in the dict `changes`, which lie over those of a `base` that is never written.

    In `changes`, None marks a key as deleted.
    """

    def __init__(self, changes: dict[bytes, Raw | None], base: Records | None = None):
        self._changes = changes
        self._base = base

    def get(self, key: bytes) -> Raw | None:
        if key in self._changes or self._base is None:
            return self._changes.get(key)
        return self._base.get(key)

    def get_copies(self, keys: Iterable[bytes]) -> list[bytes]:
        return [bytes(self.get(key) or b"") for key in keys]

    def put(self, key: bytes, value: bytearray | Raw) -> None:
        self._changes[key] = memoryview(value).toreadonly()

    def delete(self, key: bytes) -> bool:
        was_there = self.get(key) is not None
        self._changes[key] = None
        if self._base is None:
            del self._changes[key]
        return was_there

    def delete_prefix(self, prefix: bytes) -> None:
        for key in self.keys_from(prefix):
            if not key.startswith(prefix):
                return
            self.delete(key)

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        changes = dict(self._changes)
        own = sorted(key for key, value in changes.items() if key >= first and value is not None)
        below = () if self._base is None else self._base.keys_from(first)
        return heapq.merge(own, (key for key in below if key not in changes))

    def items_from(self, first: bytes) -> Iterator[tuple[Raw, Raw]]:
        return ((key, self.get(key) or b"") for key in self.keys_from(first))

    def used_bytes(self) -> int:
        return 0 if self._base is None else self._base.used_bytes()
