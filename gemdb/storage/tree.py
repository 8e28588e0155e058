"""LMDB's B-tree, read without LMDB.

LMDB aborts the process when it meets a broken page. This module finds such pages first, and copies
the records that can still be reached to a new file.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import DamageError, FormatError
from gemdb.storage import folder as files
from gemdb.storage.migration import HEADER_TABLES, Header
from gemdb.storage.tables import Transaction, is_intact

# The layout of LMDB 0.9 on a 64-bit machine.
PAGE = np.dtype([("number", "i8"), ("", "u2"), ("kind", "u2"), ("lower", "u2"), ("upper", "u2")])
NODE = np.dtype([("size", "u4"), ("flags", "u2"), ("key_size", "u2")])
TREE = np.dtype(
    [("page_size", "u4"), ("flags", "u2"), ("depth", "u2"), ("counts", "i8", 4), ("root", "i8")]
)
META = np.dtype(
    [
        ("page", PAGE),
        ("magic", "u4"),
        ("", "V20"),
        ("free", TREE),
        ("main", TREE),
        ("last_page", "i8"),
        ("transaction", "u8"),
    ]
)
MAGIC = 0xBEEFC0DE
BRANCH, LEAF, OVERFLOW = 1, 2, 4
OWN_PAGES = 1  # The flag of a node that holds, for its value, the number of an overflow page.
PAGE_SIZES = [1 << power for power in range(12, 17)]
MAX_DEPTH = 32
PAGES_AT_ONCE = 4096  # Bounds the memory of a walk.

Numbers = NDArray[np.int64]


class RecordSpans(NamedTuple):
    """Where keys and values lie in the file."""

    key: Numbers
    key_size: Numbers
    value: Numbers
    value_size: Numbers


class PageTree:
    """The last committed state of a data file. Nobody may commit while it is read."""

    def __init__(self, file: Path, name: str):
        size = file.stat().st_size
        if size == 0:
            raise DamageError(f"{name}: its {file.name} is empty; restore it from a backup")
        self._bytes = np.memmap(file, np.uint8, "r").view(np.ndarray)
        self._meta = self._newest_meta(name)
        self._page_size = int(self._meta["free"]["page_size"])
        self._pages = min(int(self._meta["last_page"]) + 1, size // self._page_size)
        self._broken = 0
        needed = (int(self._meta["last_page"]) + 1) * self._page_size
        # A sound file may end early too, as LMDB does not write pages that are already free.
        if size < needed and (size % self._page_size or self.broken_pages(leaves=True)):
            raise DamageError(
                f"{name} is cut off: its {file.name} has {size:,} of {needed:,} bytes; "
                "copy it again, or restore it from a backup"
            )

    def broken_pages(self, *, leaves: bool) -> int:
        """Count the pages that LMDB must not see. Without `leaves`, few pages are read."""
        self._broken = int(self._meta["main"]["flags"] != 0)
        for tree in ("free", "main"):
            for _ in self._walk(self._meta[tree], leaves=leaves):
                pass
        return self._broken

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        """The keys and values on all pages that are whole."""
        data = self._bytes.data
        for records in self._walk(self._meta["main"], leaves=True):
            for key, key_size, value, size in np.column_stack(records).tolist():
                yield bytes(data[key : key + key_size]), data[value : value + size]

    def _newest_meta(self, name: str) -> np.void:
        size = len(self._bytes)
        first = self._at(np.array([0]), META)[0] if size >= META.itemsize else None
        if first is None or first["magic"] != MAGIC:
            raise FormatError(f"{name} is not a gemdb database, or the start of its file is lost")
        page_size = int(first["free"]["page_size"])
        if page_size in PAGE_SIZES and size >= 2 * page_size:
            second = self._at(np.array([page_size]), META)[0]
            if second["magic"] == MAGIC and second["free"]["page_size"] == page_size:
                return max(first, second, key=lambda meta: meta["transaction"])
        raise DamageError(f"{name} is cut off, or its start is damaged; restore it from a backup")

    def _walk(self, tree: np.void, *, leaves: bool) -> Iterator[RecordSpans]:
        if tree["root"] == -1 and tree["depth"] == 0:
            return
        pages = np.array([tree["root"]])
        for _ in range(min(int(tree["depth"]), MAX_DEPTH) - 1):
            children = [self._children(part) for part in _parts(pages)]
            pages = np.concatenate([pages[:0], *children])
            _, first = np.unique(pages, return_index=True)
            self._broken += len(pages) - len(first)
            pages = pages[np.sort(first)]
        if leaves:
            yield from map(self._records, _parts(pages))

    def _children(self, pages: Numbers) -> Numbers:
        _, nodes = self._nodes(pages, BRANCH)
        return nodes["size"] | nodes["flags"].astype(np.int64) << 32

    def _records(self, pages: Numbers) -> RecordSpans:
        offsets, nodes = self._nodes(pages, LEAF)
        key, key_size = offsets + NODE.itemsize, nodes["key_size"].astype(np.int64)
        value, size = key + key_size, nodes["size"].astype(np.int64)
        large = np.flatnonzero(nodes["flags"] == OWN_PAGES)
        first = self._at(value[large], np.dtype("i8"))
        heads, whole = self._heads(first, OVERFLOW)
        count = heads["lower"] | heads["upper"].astype(np.int64) << 16
        whole &= first + count <= self._pages
        whole &= PAGE.itemsize + size[large] <= count * self._page_size
        value[large] = first * self._page_size + PAGE.itemsize
        self._broken += int((~whole).sum())
        return RecordSpans(
            *(np.delete(part, large[~whole]) for part in (key, key_size, value, size))
        )

    def _nodes(self, pages: Numbers, kind: int) -> tuple[Numbers, NDArray[np.void]]:
        """The offsets and headers of the nodes on these pages. A page that they don't fill exactly
        is counted as broken.
        """
        heads, whole = self._heads(pages, kind)
        lower, upper = heads["lower"].astype(np.int64), heads["upper"].astype(np.int64)
        whole &= (lower > PAGE.itemsize) & (lower % 2 == 0)
        whole &= (lower <= upper) & (upper < self._page_size)
        counts = np.where(whole, (lower - PAGE.itemsize) // 2, 0)
        page = np.repeat(np.arange(len(pages)), counts)
        start = pages[page] * self._page_size
        slot = np.arange(len(page)) - (np.cumsum(counts) - counts)[page]
        offset = self._at(start + PAGE.itemsize + 2 * slot, np.dtype("u2")).astype(np.int64)
        offsets = start + np.minimum(offset, self._page_size - NODE.itemsize)
        nodes = self._at(offsets, NODE)
        size = NODE.itemsize + nodes["key_size"].astype(np.int64)
        wrong = (offset < upper[page]) | (offset % 2 == 1)
        if kind == LEAF:
            size += np.where(nodes["flags"] == OWN_PAGES, 8, nodes["size"])
            wrong |= nodes["flags"] > OWN_PAGES
        size += size % 2
        wrong |= offset + size > self._page_size
        whole[page[wrong]] = False
        whole &= np.bincount(page, size, len(pages)) == self._page_size - upper
        self._broken += int((~whole).sum())
        # A leaf's records carry checksums, so those that look right are worth saving.
        keep = ~wrong if kind == LEAF else whole[page]
        return offsets[keep], nodes[keep]

    def _heads(self, pages: Numbers, kind: int) -> tuple[NDArray[np.void], NDArray[np.bool_]]:
        inside = (pages >= 0) & (pages < self._pages)
        heads = self._at(np.where(inside, pages, 0) * self._page_size, PAGE)
        return heads, inside & (heads["number"] == pages) & (heads["kind"] == kind)

    def _at(self, offsets: Numbers, dtype: np.dtype) -> NDArray:
        """Read a `dtype` at each byte offset."""
        count = len(self._bytes) - dtype.itemsize + 1
        raw = np.ndarray(count, f"V{dtype.itemsize}", self._bytes, strides=(1,))
        return raw[offsets].view(dtype)


def _parts(pages: Numbers) -> Iterator[Numbers]:
    return (pages[start : start + PAGES_AT_ONCE] for start in range(0, len(pages), PAGES_AT_ONCE))


MAX_KEY_BYTES = 511  # LMDB's limit.


@contextmanager
def salvaged(
    tree: PageTree, name: str, target: Path, only: tuple[str, ...] = ("",)
) -> Iterator[Transaction]:
    """Copy the intact records, of all tables or `only` some, to a new file for writing."""
    prefixes = tuple(table.encode() for table in only)
    with files.new_file(target, name) as transaction:
        for key, value in tree.items():
            if key.startswith(prefixes) and 0 < len(key) <= MAX_KEY_BYTES and is_intact(key, value):
                transaction.records.put(key, value)
        yield transaction


@contextmanager
def scratch_file() -> Iterator[Path]:
    with TemporaryDirectory(prefix="gemdb-") as folder:
        yield Path(folder, files.DATA)


def salvaged_header(tree: PageTree, name: str) -> Header:
    with scratch_file() as file, salvaged(tree, name, file, HEADER_TABLES) as transaction:
        return Header.read(transaction)
