"""Turn segments into pages of similar ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.threads import cores, map_threads
from gemdb.dtw.bounds import FLOAT32, Floats, addresses_of, summarise
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index.codes import HIGH, LOW, encode
from gemdb.index.groups import Packed
from gemdb.index.ids import (
    owner_of,
)
from gemdb.index.kdtree import Points, kd_order
from gemdb.index.layout import Bytes, Entries, PageLayout, write_page
from gemdb.index.views import LABEL_BYTES, Chunks, Ints, Views
from gemdb.storage.tables import Transaction

POINTS_AT_ONCE = 8192  # Their float64 summaries stay in the CPU's cache.
FLOAT32_MAX = float(np.finfo(np.float32).max)


class Latest(NamedTuple):
    """The series of the owners from `first` on, as a contiguous matrix."""

    first: int
    values: NDArray[np.float32]


class Located(NamedTuple):
    """The addresses of segments' samples, which `held` keeps alive."""

    addresses: Ints
    held: Views | None


class Packer:
    """Packs within one transaction, on all cores.

    Series are read from `chunks`, but for the `latest` ones, which their caller still has in hand.
    """

    def __init__(
        self,
        transaction: Transaction,
        layout: PageLayout,
        chunks: Chunks | None,
        latest: Latest | None,
    ):
        self._latest = latest
        self._transaction = transaction
        self._layout = layout
        self._chunks = chunks

    def points(self, entries: Entries) -> Points:
        """The segments' PAA. Only their order in the pages depends on it, so float32 will do."""
        return self._points(self._locate(entries))

    def pack(self, entries: Entries) -> Packed:
        size = self._layout.page_size
        located = self._locate(entries)
        order = np.arange(len(entries.ids))
        if len(order) > BYTE_LANES:
            order = kd_order(self._points(located), size)
        directory = np.zeros(-(-len(order) // size), self._layout.entry)

        def page(number: int) -> Bytes:
            rows = order[number * size : (number + 1) * size]
            return self._page(entries.take(rows), located.addresses[rows], directory[number])

        return Packed(directory, map_threads(page, range(len(directory)), cores()))

    def _page(self, entries: Entries, addresses: Ints, entry: np.void) -> Bytes:
        layout = self._layout
        summaries = self._summaries(addresses, layout.planes)
        boxes, centre = np.empty((layout.boxes, 2, layout.frames)), np.zeros(layout.frames)
        boxes[:, LOW], boxes[:, HIGH] = np.inf, -np.inf
        codes = np.empty(summaries.shape, np.uint8)
        entry["spread"] = min(encode(summaries, boxes, centre, codes), FLOAT32_MAX)
        entry["count"], entry["centre"], entry["boxes"] = len(addresses), as_float32(centre), boxes
        return write_page(entries, codes, layout)

    def _points(self, located: Located) -> Points:
        points = np.empty((len(located.addresses), self._layout.frames), np.float32)

        def fill(start: int) -> None:
            rows = slice(start, start + POINTS_AT_ONCE)
            points[rows] = as_float32(self._summaries(located.addresses[rows], 1)[:, 0])

        map_threads(fill, range(0, len(points), POINTS_AT_ONCE), cores())
        return points

    def _summaries(self, addresses: Ints, planes: int) -> Floats:
        layout = self._layout
        stride = 1 if layout.sample_bytes else FLOAT32
        return summarise(addresses, stride, layout.metric, frames=layout.frames, planes=planes)

    def _locate(self, entries: Entries) -> Located:
        if self._chunks is None:
            return Located(addresses_of(entries.samples), None)
        owners = owner_of(entries.ids)
        addresses, stored = np.empty(len(owners), np.int64), np.ones(len(owners), np.bool_)
        if self._latest:
            first, values = self._latest
            addresses, stored = (
                values.ctypes.data + (owners - first) * values[0].nbytes,
                owners < first,
            )
        chunk, row = np.divmod(owners[stored], self._chunks.rows)
        keys, chunk = np.unique(chunk, return_inverse=True)
        views = Views(keys)
        views.resolve(self._transaction.table(self._chunks.table))
        addresses[stored] = views.addresses[chunk] + row * self._chunks.row_bytes + LABEL_BYTES
        return Located(addresses, views)


def as_float32(values: Floats) -> NDArray[np.float32]:
    """Less its mean, a series can be twice as large as the largest float32."""
    with np.errstate(over="ignore", under="ignore"):
        return values.astype(np.float32)
