"""Where an index's stored values are in memory, so that kernels can read them without Python."""

from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.metric import FLOAT32, FLOAT64
from gemdb.index.groups import TAIL, PageGroups
from gemdb.index.layout import PageLayout
from gemdb.storage.tables import Table, Transaction

Ints = NDArray[np.int64]
#: An index's latest `route.RTree`, under the keys of the page groups that it was built from.
TreeCache = dict[tuple[int, ...], Any]

ROW_ID_BYTES = 8  # Of the id at the start of a series' row.
# Ends a stored value whose samples are float64, and not float32. It makes the value's size odd.
FLOAT64_MARK = b"\x08"


def stride_in(value: Sized) -> int:
    """The bytes of each sample in a stored `value`."""
    return FLOAT64 if len(value) % 2 else FLOAT32


class Chunks(NamedTuple):
    """Where an index of series finds them: in `table`, in chunks of `rows` rows.

    Row `i` is row `i % rows` of the value under key `i // rows`. It has the int64 by which the
    user knows the series, and then `size` floats (see `stride_in`). `written` counts all the rows.
    """

    table: str
    rows: int
    size: int
    written: Callable[[Transaction], int]


class SampleSource(NamedTuple):
    """Where a query's kernel reads samples: `in_rows` of chunks, or else in the pages.

    `stride` is that of the samples in pages. `chunks` has the address of each chunk, and `strides`
    the stride in each.
    """

    in_rows: bool
    stride: int
    chunks: Ints = np.zeros(0, np.int64)
    strides: Ints = np.zeros(0, np.int64)
    rows_per_chunk: int = 0


class SampleAddresses(NamedTuple):
    """The address and the stride of each of some segments, whose memory `holder` keeps alive."""

    addresses: Ints
    strides: Ints
    holder: object


class Addresses:
    """The addresses of the stored values under `keys`. One that has not been looked up is 0.

    They are valid in every read transaction of one version, and in a write transaction until its
    next write. For values that are chunks, `strides` has the stride in each.
    """

    def __init__(self, keys: Ints):
        self.keys = keys
        self.addresses, self.strides = np.zeros((2, len(keys)), np.int64)
        # The store hands out small values as copies, which must be kept alive.
        self._held: dict[int, NDArray[np.uint8]] = {}
        self._complete = False

    def inherit(self, other: "Addresses", count: int) -> None:
        """Take the first `count` addresses from `other`. Their values must not have changed.

        LMDB does not move a large value that is left alone.
        """
        self.addresses[:count] = other.addresses[:count]
        self.strides[:count] = other.strides[:count]
        self._held = other._held.copy()
        for position in range(count, len(other.keys)):
            self._held.pop(position, None)

    def look_up(self, table: Table, wanted: Ints | None = None) -> None:
        """Fill in the addresses at the positions `wanted`, or all of them, from `table`."""
        if self._complete:
            return
        missing = self.addresses == 0
        if wanted is not None:
            missing &= np.bincount(wanted, minlength=len(missing)) > 0
        for position in np.flatnonzero(missing).tolist():
            view = self._held.setdefault(position, table.view(int(self.keys[position])))
            self.strides[position] = stride_in(view)
            self.addresses[position] = view.ctypes.data
        if wanted is None:
            self._complete = True


class PageDirectory(NamedTuple):
    """Each page's address, its count of segments, and `boxes[page, box, LOW/HIGH, frame]`."""

    addresses: Ints
    counts: Ints
    boxes: NDArray[np.float64]


class IndexView:
    """An index as one transaction sees it, in the arrays that queries need.

    The pages are numbered from 0. The first `tree_pages` are in the R-tree, and the others are the
    tail. `chunks` counts the chunks of an index of series. `last` is an earlier view of the same
    index, whose addresses are reused where they are still valid.
    """

    def __init__(
        self,
        transaction: Transaction,
        stored: PageGroups,
        trees: TreeCache,
        chunks: int = 0,
        last: "IndexView | None" = None,
    ):
        groups = sorted(stored.all(), key=lambda group: (group.cell == TAIL, group.cell))
        keys = [np.arange(span.start, span.stop) for span in map(stored.page_keys, groups)]
        directory = stored.directory(groups)
        self.version, self.mapping = transaction.version, transaction.mapping
        self.layout, self.removed, self.trees = stored.layout, stored.removed(), trees
        #: Equal for two views only if they have the same pages outside the tail.
        self.tree_key = tuple(group.key for group in groups if group.cell != TAIL)
        self.tree_pages = sum(map(len, keys[: len(self.tree_key)]))
        self.page_count = len(directory)
        self.segments = sum(group.segments for group in groups)
        self.page_addresses = Addresses(np.concatenate([np.zeros(0, np.int64), *keys]))
        self.chunk_addresses = Addresses(np.arange(chunks))
        counts, boxes = directory["count"].astype(np.int64), directory["boxes"].copy()
        self.pages = PageDirectory(self.page_addresses.addresses, counts, boxes)
        self.centres, self.spreads = directory["centre"].T.copy(), directory["spread"].copy()
        #: Scratch space that earlier exact queries have finished with, by their layout.
        self.spare_scratch: dict[PageLayout, list[Any]] = {}  # Each is a `cascade.ScanScratch`.
        if last and last.mapping is self.mapping and last.tree_key == self.tree_key != ():
            self.page_addresses.inherit(last.page_addresses, self.tree_pages)
            # Rows move only when the index is rebuilt, so only the last chunk can have changed.
            full_chunks = max(0, min(len(last.chunk_addresses.keys), chunks) - 1)
            self.chunk_addresses.inherit(last.chunk_addresses, full_chunks)
