"""Sorted keys and values, as bytes: in a snapshot of LMDB, with changes that lie over it.

`gemdb.storage.tables` builds named tables with checksums on top of these.
"""

import heapq
import mmap
import tempfile
import threading
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from pathlib import Path

import lmdb

from gemdb.errors import StorageError
from gemdb.storage.folder import explained

Raw = bytes | memoryview

HELD_BYTES = 384 << 20  # A transaction keeps values in memory up to this, and the rest in files.
LEAST_SPILLED_BYTES = 256  # A smaller value takes less memory than a view of it would.
SPILL_FILE_BYTES = 128 << 20
ALIGNMENT = 16  # Kernels read large values in place.
INSERTED_ONE_BY_ONE = 32  # More new keys than this are quicker to sort in.


class Records:
    """No records, and none can be put. A value of a subclass holds until its transaction ends."""

    def get(self, key: bytes) -> Raw | None:
        return None

    def get_copies(self, keys: Iterable[bytes]) -> list[bytes]:
        """A copy of each key's value, which is empty if the key is missing."""
        return [bytes(self.get(key) or b"") for key in keys]

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        """The keys from `first` on, in order, without reading their values."""
        return iter(())

    def items_from(self, first: bytes) -> Iterator[tuple[Raw, Raw]]:
        """The keys from `first` on, in order, with their values."""
        return ((key, self.get(key) or b"") for key in self.keys_from(first))

    def put(self, key: bytes, value: bytearray | Raw) -> None:
        """Store a value, which the caller must not change afterwards."""
        raise StorageError("a snapshot cannot be changed")

    def delete(self, key: bytes) -> bool:
        """Remove a key, and say whether it was there."""
        raise StorageError("a snapshot cannot be changed")

    def delete_prefix(self, prefix: bytes) -> None:
        """Remove all keys that begin with `prefix`."""
        for key in self.keys_from(prefix):
            if not key.startswith(prefix):
                return
            self.delete(key)

    def used_bytes(self) -> int:
        """The bytes that the records take on disk."""
        return 0


class LmdbRecords(Records):
    """The records of one of LMDB's read transactions.

    `require_sound(key)` raises if a page of that key's table is broken. It is called before a scan,
    which would crash on such a page, and when a key is missing, which may be the page's fault.
    """

    def __init__(
        self, raw: lmdb.Transaction, require_sound: Callable[[bytes], None] = lambda key: None
    ):
        self.raw = raw
        self._require_sound = require_sound

    def get(self, key: bytes) -> Raw | None:
        if (value := self.raw.get(key)) is None:
            self._require_sound(key)
        return value

    def get_copies(self, keys: Iterable[bytes]) -> list[bytes]:
        # No view is kept, because thousands of them would set off the garbage collector.
        return list(map(bytes, map(self.raw.cursor().get, keys, repeat(b""))))

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        cursor = self._cursor_at(first)
        return map(bytes, cursor.iternext(values=False) if cursor else ())

    def items_from(self, first: bytes) -> Iterator[tuple[Raw, Raw]]:
        return iter(self._cursor_at(first) or ())

    def used_bytes(self) -> int:
        stat = self.raw.stat()
        return stat["psize"] * (stat["branch_pages"] + stat["leaf_pages"] + stat["overflow_pages"])

    def _cursor_at(self, first: bytes) -> lmdb.Cursor | None:
        self._require_sound(first)
        cursor = self.raw.cursor()
        return cursor if cursor.set_range(first) else None


class Spill:
    """Keeps values in temporary files in `folder`, or in the system's for None.

    A file has no name that outlasts the process, and is freed with the last view of it.
    """

    def __init__(self, folder: Path | None, name: str):
        self._folder = folder
        self._name = name
        self._view = memoryview(b"")
        self._end = 0

    def keep(self, value: bytearray | Raw) -> memoryview:
        with explained(self._name):
            if self._end + len(value) > len(self._view):
                self._start_file(max(len(value), SPILL_FILE_BYTES))
            # Writing through the map would kill the process if the disk were full.
            start = self._file.seek(self._end)
            self._file.write(value)
            self._file.flush()
        self._end += -(-len(value) // ALIGNMENT) * ALIGNMENT
        return self._view[start : start + len(value)]

    def close(self) -> None:
        if len(self._view):
            self._view = memoryview(b"")
            with explained(self._name):
                self._file.close()

    def _start_file(self, size: int) -> None:
        self.close()
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        self._file.truncate(size)
        self._view = memoryview(mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ))
        self._end = 0


class RecordOverlay:
    """Changes that are not in a data file. Those beyond `HELD_BYTES` go to the `spill`, if any."""

    def __init__(self, spill: Spill | None = None):
        #: The new values, and None for each key that is deleted.
        self.values: dict[bytes, bytearray | Raw | None] = {}
        #: The bytes of the values.
        self.size = 0
        self._spill = spill
        self._sorted: list[bytes] = []
        self._unsorted: list[bytes] = []
        self._sorting = threading.Lock()

    @property
    def is_large(self) -> bool:
        return self.size > HELD_BYTES

    def set(self, key: bytes, value: bytearray | Raw | None) -> None:
        if value is not None:
            if len(value) < LEAST_SPILLED_BYTES:
                value = bytes(value)
            elif self._spill and self.size > HELD_BYTES:
                value = self._spill.keep(value)
            self.size += len(value)
        if key in self.values:
            self.size -= len(self.values[key] or b"")
        else:
            self._unsorted.append(key)
        self.values[key] = value

    def close(self) -> None:
        """Free the values, and the files that they lie in."""
        self.values.clear()
        if self._spill:
            self._spill.close()

    def sorted_keys(self) -> list[bytes]:
        with self._sorting:
            if len(self._unsorted) > INSERTED_ONE_BY_ONE:
                self._sorted += self._unsorted
                self._sorted.sort()
            else:
                for key in self._unsorted:
                    insort(self._sorted, key)
            self._unsorted.clear()
        return self._sorted

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        """The changed keys from `first` on. More changes may be made meanwhile."""
        keys = self.sorted_keys()
        position = bisect_left(keys, first)
        while position < len(keys):
            yield (key := keys[position])
            position = position + 1 if keys[position] is key else bisect_right(keys, key)


class OverlaidRecords(Records):
    """The records of a `base` that is never written, as they are after the changes in `overlay`."""

    def __init__(self, overlay: RecordOverlay, base: Records):
        self.overlay = overlay
        self._values = overlay.values
        self._base = base

    def get(self, key: bytes) -> Raw | None:
        if key not in self._values:
            return self._base.get(key)
        value = self._values[key]
        return None if value is None else memoryview(value).toreadonly()

    def keys_from(self, first: bytes) -> Iterator[bytes]:
        last = None
        for key in heapq.merge(self.overlay.keys_from(first), self._base.keys_from(first)):
            if key != last and self._values.get(key, key) is not None:
                yield key
            last = key

    def put(self, key: bytes, value: bytearray | Raw) -> None:
        self.overlay.set(key, value)

    def delete(self, key: bytes) -> bool:
        if was_there := self.get(key) is not None:
            self.overlay.set(key, None)
        return was_there

    def used_bytes(self) -> int:
        return self._base.used_bytes()
