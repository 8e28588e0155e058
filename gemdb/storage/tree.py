"""LMDB's B-tree, read without LMDB.

LMDB aborts the process when it meets a broken page. This module finds such pages first, and reads
the records that can still be reached.
"""

from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import DamageError, FormatError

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
# A node has this flag if its value is too large for a leaf, and lies on overflow pages.
OWN_PAGES = 1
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
    """The last committed state of a data file.

    The reader must hold the folder lock or a snapshot, or commits would reuse its pages.
    """

    def __init__(self, file: Path, name: str):
        size = file.stat().st_size
        if size == 0:
            raise DamageError(f"{name}: its {file.name} is empty; restore it from a backup")
        self._bytes = np.memmap(file, np.uint8, "r").view(np.ndarray)
        metas = self._metas(name)
        self._page_size = int(metas[0]["free"]["page_size"])
        self._pages = size // self._page_size
        self._broken = 0
        commits = [self._commit_of(meta) for meta in metas]
        #: Whether a meta page has a wrong commit number, by which LMDB might take the older one.
        self.is_misnumbered = commits != [meta["transaction"] for meta in metas]
        self._meta = metas[commits[1] > commits[0]]
        self._pages = min(int(self._meta["last_page"]) + 1, self._pages)
        needed = (int(self._meta["last_page"]) + 1) * self._page_size
        # A sound file may end early too, as LMDB does not write pages that are already free.
        if size < needed and (size % self._page_size or self.broken_pages(leaves=True)):
            raise DamageError(
                f"{name} is cut off: its {file.name} has {size:,} of {needed:,} bytes; "
                "copy it again, or restore it from a backup"
            )

    def broken_pages(self, *, leaves: bool, table: bytes | None = None) -> int:
        """Count the pages that LMDB must not see.

        The `leaves` of the main tree are most of them. Given a `table`, only the leaves that hold
        it and their neighbours are read, and none of the pages of large values.
        """
        self._broken = int(self._meta["main"]["flags"] != 0 or self.is_misnumbered)
        for pages in _parts(self._leaves(self._meta["free"])):
            self._records(pages)
        main = self._leaves(self._meta["main"], table)
        for pages in _parts(main if leaves else main[:0]):
            self._records(pages, reads_overflow=table is None)
        return self._broken

    def items(self) -> Iterator[tuple[bytes, memoryview]]:
        """The keys and values on all pages that are whole."""
        data = self._bytes.data
        for records in map(self._records, _parts(self._leaves(self._meta["main"]))):
            for key, key_size, value, size in np.column_stack(records).tolist():
                yield bytes(data[key : key + key_size]), data[value : value + size]

    def _metas(self, name: str) -> tuple[np.void, np.void]:
        """The two meta pages, which hold the last two commits."""
        size = len(self._bytes)
        first = self._at(np.array([0]), META)[0] if size >= META.itemsize else None
        if first is None or first["magic"] != MAGIC:
            raise FormatError(f"{name} is not a gemdb database, or the start of its file is lost")
        page_size = int(first["free"]["page_size"])
        if page_size in PAGE_SIZES and size >= 2 * page_size:
            second = self._at(np.array([page_size]), META)[0]
            if second["magic"] == MAGIC and second["free"]["page_size"] == page_size:
                return first, second
        raise DamageError(f"{name} is cut off, or its start is damaged; restore it from a backup")

    def _commit_of(self, meta: np.void) -> int:
        """The true number of a meta page's commit, even if the number on the page is damaged.

        A commit lists the pages that it freed under its own number, which is thus the last key of
        the tree of free pages. Only the first commit, and a compact copy, have freed none.
        """
        if _is_empty(meta["free"]):
            return int(not _is_empty(meta["main"]))
        self._broken = 0
        keys = self._records(self._leaves(meta["free"])[-1:]).key
        if self._broken or not len(keys):
            return int(meta["transaction"])
        return int(self._at(keys[-1:], np.dtype("u8"))[0])

    def _leaves(self, tree: np.void, table: bytes | None = None) -> Numbers:
        """The numbers of a tree's leaves in the order of their keys: all, or those of a `table`."""
        pages = np.array([] if _is_empty(tree) else [tree["root"]], np.int64)
        for _ in range(min(int(tree["depth"]), MAX_DEPTH) - 1):
            if not len(pages):
                break
            found = [self._nodes(part, BRANCH) for part in _parts(pages)]
            offsets, nodes = map(np.concatenate, zip(*found, strict=True))
            if table is not None:
                nodes = nodes[self._span_of(table, offsets, nodes)]
            pages = nodes["size"] | nodes["flags"].astype(np.int64) << 32
            _, first = np.unique(pages, return_index=True)
            self._broken += len(pages) - len(first)
            pages = pages[np.sort(first)]
        return pages

    def _span_of(self, table: bytes, offsets: Numbers, nodes: NDArray[np.void]) -> slice:
        """The branch nodes that lead to a table's keys, and one more on each side."""

        def key(position: int) -> bytes:
            start = offsets[position] + NODE.itemsize
            return self._bytes[start : start + nodes["key_size"][position]].tobytes()

        keyed = np.flatnonzero(nodes["key_size"]).tolist()  # A page's first node has no key.
        bounds = [0, *keyed, len(nodes)]
        first, last = (bisect_right(keyed, table + end, key=key) for end in (b"\0", b"\1"))
        return slice(max(bounds[first] - 1, 0), bounds[last + 1] + 1)

    def _records(self, pages: Numbers, *, reads_overflow: bool = True) -> RecordSpans:
        """The records on these leaves. One whose overflow pages are broken is left out.

        Without `reads_overflow` those pages are not read, and need only lie within the file.
        """
        offsets, nodes = self._nodes(pages, LEAF)
        key, key_size = offsets + NODE.itemsize, nodes["key_size"].astype(np.int64)
        value, size = key + key_size, nodes["size"].astype(np.int64)
        large = np.flatnonzero(nodes["flags"] == OWN_PAGES)
        first = self._at(value[large], np.dtype("i8"))
        whole, count = (first >= 0) & (first < self._pages), self._pages - first
        if reads_overflow:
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
        """The offsets and headers of the nodes on these pages.

        A node is LMDB's word for one key with its value, or with the number of a page below. A page
        that its nodes don't fill exactly is counted as broken.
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
        """The header of each page, and whether the page is in the file and is of this `kind`."""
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


def _is_empty(tree: np.void) -> bool:
    return bool(tree["root"] == -1 and tree["depth"] == 0)
