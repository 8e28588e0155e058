"""The three kinds of index: of series, of phrases and of windows.

The kernels are imported where they are first needed, so that opening a database is quick.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from types import EllipsisType
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.dtw.metric import BYTE_LANES, FLOAT32, Cost, Values
from gemdb.errors import DamageError
from gemdb.index.groups import PageGroups
from gemdb.index.ids import MAX_TAG, owner_of, segment_id
from gemdb.index.layout import SEGMENT_PAGE_SIZE, Bytes, PageLayout, SegmentBatch
from gemdb.index.owners import Bitmap, OwnerFilter, bitmap
from gemdb.index.results import Neighbours, WindowHits
from gemdb.index.views import (
    ROW_ID_BYTES,
    Addresses,
    Chunks,
    IndexView,
    Ints,
    SampleAddresses,
    SampleSource,
    TreeCache,
)
from gemdb.storage.tables import Transaction

if TYPE_CHECKING:
    from gemdb.index.growth import Growth

Locate = Callable[[SegmentBatch], SampleAddresses]


class Index(ABC):
    """Segments in pages, stored in the table `name` and laid out as `layout` says.

    The object holds only caches, so any number of threads may use it. Each method works within the
    `transaction` that it is given. `gemdb.index.ids` explains segment ids and their owners.
    """

    def __init__(self, name: str, layout: PageLayout):
        self.name = name
        self.layout = layout
        self._last_view: IndexView | None = None
        self._trees: TreeCache = {}

    def remove(self, transaction: Transaction, owners: ArrayLike) -> None:
        """Hide all segments of `owners` at once. They leave their pages when those are repacked."""
        groups = self._groups(transaction)
        groups.save_removed(bitmap(owners, groups.removed()))

    def removed(self, transaction: Transaction) -> Bitmap:
        """The owners removed since the last `compact`."""
        return self._groups(transaction).removed()

    def clear(self, transaction: Transaction) -> None:
        """Empty the index without reading it."""
        transaction.table(self.name).clear()

    def compact(self, transaction: Transaction) -> None:
        """Repack the pages as tightly as they go, without the segments of removed owners."""
        self._growth(transaction).compact()

    def segments(self, transaction: Transaction) -> Iterator[SegmentBatch]:
        """The segments that have not been removed, page by page."""
        groups = self._groups(transaction)
        return groups.segments(groups.all(), groups.removed())

    def ids(self, transaction: Transaction) -> Ints:
        """The ids of the segments that have not been removed, in the order of the pages."""
        pages = [page.ids for page in self.segments(transaction)]
        return np.concatenate([np.zeros(0, np.int64), *pages])

    def describe(self, transaction: Transaction) -> NDArray[np.void]:
        """A `PageLayout.summary` of each page. Its count includes removed segments."""
        groups = self._groups(transaction)
        return groups.directory(groups.all())

    def check(self, transaction: Transaction) -> list[str]:
        """What is wrong with the stored index: records that are missing or fail their checksums."""
        self._last_view = None
        try:
            view = IndexView(transaction, self._groups(transaction), self._trees)
            view.page_addresses.look_up(transaction.table(self.name))
        except DamageError as error:
            return [str(error)]
        return []

    @abstractmethod
    def _locate(self, transaction: Transaction, segments: SegmentBatch) -> SampleAddresses:
        """Where the samples of `segments` can be read, in order to pack them."""

    def _chunk_count(self, transaction: Transaction) -> int:
        """How many chunks outside its pages the index reads samples from."""
        return 0

    def _groups(self, transaction: Transaction) -> PageGroups:
        return PageGroups(transaction.table(self.name), self.layout)

    def _growth(self, transaction: Transaction, locate: Locate | None = None) -> "Growth":
        from gemdb.index.growth import Growth
        from gemdb.index.packing import Packer

        packer = Packer(self.layout, locate or partial(self._locate, transaction))
        return Growth(self._groups(transaction), packer)

    def _view(self, transaction: Transaction) -> IndexView:
        """The index as `transaction` sees it. Transactions of one version share a view."""
        last = self._last_view
        if last and last.version == transaction.version:
            return last
        groups, chunks = self._groups(transaction), self._chunk_count(transaction)
        view = IndexView(transaction, groups, self._trees, chunks, last)
        if transaction.version is not None:  # A write transaction has none, as it may still change.
            self._last_view = view
        return view


class ByteIndex(Index):
    """An index whose pages hold the samples themselves, as a byte each."""

    def add(self, transaction: Transaction, ids: Ints, samples: Bytes) -> None:
        """Add a segment for each of `ids`, from `samples[segment, sample]`.

        The segments' owners must never have been removed.
        """
        if len(ids):
            batch = SegmentBatch(np.asarray(ids, np.int64), np.ascontiguousarray(samples, np.uint8))
            self._growth(transaction).add(batch)

    def _locate(self, transaction: Transaction, segments: SegmentBatch) -> SampleAddresses:
        from gemdb.dtw.bounds import addresses_of

        addresses = addresses_of(segments.samples)
        return SampleAddresses(addresses, np.ones_like(addresses), segments.samples)


class ExactIndex(Index):
    """An index that finds the exact nearest neighbours of float queries."""

    def nearest(
        self,
        transaction: Transaction,
        queries: Values,
        *,
        k: int | None = None,
        distance: float = math.inf,
        radius: int | EllipsisType | None = ...,
        only: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        exclude_each: Ints | None = None,
        threads: int = 1,
    ) -> list[Neighbours]:
        """The nearest segments by LDTW to each of `queries[query, sample]`, as a scan would find.

        Args:
            k: The most neighbours of one query, or None for no limit.
            distance: The greatest distance of a neighbour.
            radius: The warping radius in samples, or None for no band. By default, the index's.
            only: The owners whose segments may be returned, or None for all.
            exclude: Owners whose segments may not be returned.
            exclude_each: Ids that each query may not return, as `[query, position]`, in order.
            threads: The most threads to use.

        Returns:
            Each query's neighbours. A `PhraseIndex` names them by their segment ids, and a
            `SeriesIndex` by the ids that are stored in their rows.
        """
        from gemdb.index.exact import ExactSearch

        layout = self.layout
        if radius is not ...:
            layout = layout._replace(metric=layout.metric.with_radius(radius))
        view = self._view(transaction)
        view.page_addresses.look_up(transaction.table(self.name))
        samples = self._sample_source(transaction, view)
        owners = OwnerFilter.of(view.removed, only, exclude)
        k = max(1, view.segments if k is None else min(k, view.segments))
        excluded = np.empty((len(queries), 0), np.int64) if exclude_each is None else exclude_each
        search = ExactSearch(view, layout, samples, owners, k, float(distance))
        return search.run(queries, excluded, threads)

    @abstractmethod
    def _sample_source(self, transaction: Transaction, view: IndexView) -> SampleSource:
        """Where a query reads the samples of the segments that pass LB_PAA."""


class SeriesIndex(ExactIndex):
    """An index of series of floats, which stay in their rows in `chunks`. A row is an owner."""

    def __init__(self, name: str, layout: PageLayout, chunks: Chunks):
        super().__init__(name, layout)
        self._chunks = chunks

    def add_rows(self, transaction: Transaction, rows: range, values: Values | None = None) -> None:
        """Index `rows`, which must be the last that were written to the chunks.

        A caller that still has their samples passes `values[row, sample]`, to save reading them.
        """
        if not rows:
            return
        locate = None
        if values is not None:
            locate = partial(self._locate_new, transaction, rows, np.ascontiguousarray(values))
        ids = segment_id(np.arange(rows.start, rows.stop))
        self._growth(transaction, locate).add(SegmentBatch(ids, np.empty((len(ids), 0), np.uint8)))

    def _locate(self, transaction: Transaction, segments: SegmentBatch) -> SampleAddresses:
        numbers, rows = np.divmod(owner_of(segments.ids), self._chunks.rows)
        keys, positions = np.unique(numbers, return_inverse=True)
        chunks = Addresses(keys)
        chunks.look_up(transaction.table(self._chunks.table))
        strides = chunks.strides[positions]
        starts = chunks.addresses[positions] + ROW_ID_BYTES
        starts += rows * (ROW_ID_BYTES + strides * self._chunks.size)
        return SampleAddresses(starts, strides, chunks)

    def _locate_new(
        self,
        transaction: Transaction,
        new_rows: range,
        values: Values,
        segments: SegmentBatch,
    ) -> SampleAddresses:
        """Like `_locate`, but the series of `new_rows` are read from `values`."""
        positions = owner_of(segments.ids) - new_rows.start
        addresses = values.ctypes.data + positions * values[0].nbytes
        older = np.flatnonzero(positions < 0)
        stored = self._locate(transaction, segments.take(older))
        strides = np.full(len(addresses), values.itemsize)
        addresses[older], strides[older] = stored.addresses, stored.strides
        return SampleAddresses(addresses, strides, stored.holder)

    def _chunk_count(self, transaction: Transaction) -> int:
        return -(-self._chunks.written(transaction) // self._chunks.rows)

    def _sample_source(self, transaction: Transaction, view: IndexView) -> SampleSource:
        chunks = view.chunk_addresses
        chunks.look_up(transaction.table(self._chunks.table))
        return SampleSource(True, FLOAT32, chunks.addresses, chunks.strides, self._chunks.rows)


class PhraseIndex(ByteIndex, ExactIndex):
    """An index of songs' phrases, which are compared less their mean, with `radius` in samples."""

    def __init__(
        self, name: str, *, radius: int, cost: Cost = "squared", page_size: int = SEGMENT_PAGE_SIZE
    ):
        layout = PageLayout.phrases(radius=radius, cost=cost)
        super().__init__(name, layout._replace(page_size=page_size))

    def _sample_source(self, transaction: Transaction, view: IndexView) -> SampleSource:
        return SampleSource(in_rows=False, stride=BYTE_LANES)


class WindowIndex(ByteIndex):
    """An index of songs' windows, which are compared as the bytes that they are."""

    def __init__(self, name: str, *, page_size: int = SEGMENT_PAGE_SIZE):
        super().__init__(name, PageLayout.windows()._replace(page_size=page_size))

    def nearest_windows(
        self,
        transaction: Transaction,
        windows: Bytes,
        *,
        k: int,
        charge: int = 0,
        tags: Bytes | None = None,
        only: ArrayLike | None = None,
        page_budget: int | None = None,
    ) -> WindowHits:
        """The nearest stored windows by LDTW to each of `windows[row, sample]`.

        Args:
            k: How many hits each window gets. Those that tie with the last are returned too.
            charge: What a step off the diagonal adds to a distance.
            tags: For each row, the lowest and the highest tag that a hit may have.
            only: The owners whose segments may be returned, or None for all.
            page_budget: How many pages each window may read, nearest first. With None, the answer
                is exact.

        Returns:
            The hits of all rows, in no order. There is none at a distance of 255 or more.
        """
        from gemdb.index.windows import HitRules, nearest_windows

        view = self._view(transaction)
        tags = np.tile([0, MAX_TAG], (len(windows), 1)) if tags is None else tags
        owners = OwnerFilter.of(view.removed, only, None)
        rules = HitRules(int(k), int(charge), np.array(tags, np.uint8, order="C"), owners)
        return nearest_windows(view, transaction.table(self.name), windows, rules, page_budget)
