"""An index of segments, for songs and series alike.

The kernels and the R-tree are imported where they are first needed, so that opening is quick.
"""

import math
from collections.abc import Hashable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Cost
from gemdb.errors import DamageError, InputError
from gemdb.index.groups import PageGroups
from gemdb.index.ids import (
    segment_id,
)
from gemdb.index.layout import SEGMENT_PAGE_SIZE, Bytes, Entries, PageLayout
from gemdb.index.owners import Admission, Bitmap, bitmap
from gemdb.index.results import Neighbours, WindowHits
from gemdb.index.snapshot import Snapshot
from gemdb.index.views import Chunks, Ints
from gemdb.storage.tables import Transaction

if TYPE_CHECKING:
    from gemdb.index.growth import Growth
    from gemdb.index.packing import Latest
    from gemdb.index.tree import Tree


class Seen(NamedTuple):
    """The state that a query last read."""

    version: Hashable
    mapping: object
    snapshot: Snapshot


class Index:
    """The index in the table `name`. It holds only caches, and any number of threads may use it.

    An index of series reads them from `chunks`, where they must be before they are added.
    """

    def __init__(self, name: str, layout: PageLayout, chunks: Chunks | None = None):
        self.name = name
        self.layout = layout
        self._chunks = chunks
        self._latest: Seen | None = None
        self._latest_tree: tuple[tuple[int, ...], Tree] | None = None

    def remove(self, transaction: Transaction, owners: ArrayLike) -> None:
        """Hide all segments of `owners` at once. They leave their pages when those are repacked."""
        runs = self._runs(transaction)
        runs.save_removed(bitmap(owners, runs.removed()))

    def removed(self, transaction: Transaction) -> Bitmap:
        """The owners removed since the last `compact`."""
        return self._runs(transaction).removed()

    def clear(self, transaction: Transaction) -> None:
        """Empty the index without reading it."""
        transaction.table(self.name).clear()

    def compact(self, transaction: Transaction) -> None:
        self._growth(transaction).compact()

    def entries(self, transaction: Transaction) -> Iterator[Entries]:
        """The segments that have not been removed, page by page."""
        runs = self._runs(transaction)
        return runs.entries(runs.all(), runs.removed())

    def ids(self, transaction: Transaction) -> Ints:
        pages = [entries.ids for entries in self.entries(transaction)]
        return np.concatenate([np.zeros(0, np.int64), *pages])

    def describe(self, transaction: Transaction) -> NDArray[np.void]:
        """A `PageLayout.entry` for each page. Its count includes removed segments."""
        runs = self._runs(transaction)
        return runs.directory(runs.all())

    def check(self, transaction: Transaction) -> list[str]:
        """What is wrong with the stored index: records that are missing or fail their checksums."""
        self._latest = None
        try:
            snapshot = Snapshot(self._runs(transaction))
            snapshot.views.resolve(transaction.table(self.name))
        except DamageError as error:
            return [str(error)]
        return []

    def _runs(self, transaction: Transaction) -> PageGroups:
        return PageGroups(transaction.table(self.name), self.layout)

    def _growth(self, transaction: Transaction, latest: "Latest | None" = None) -> "Growth":
        from gemdb.index.growth import Growth
        from gemdb.index.packing import Packer

        packer = Packer(transaction, self.layout, self._chunks, latest)
        return Growth(self._runs(transaction), packer)

    def _snapshot(self, transaction: Transaction) -> Snapshot:
        latest = self._latest
        if latest and latest.version == transaction.version:
            return latest.snapshot
        snapshot = Snapshot(
            self._runs(transaction),
            -(-self._chunks.written(transaction) // self._chunks.rows) if self._chunks else 0,
            latest.snapshot if latest and latest.mapping is transaction.mapping else None,
        )
        if transaction.version is not None:
            self._latest = Seen(transaction.version, transaction.mapping, snapshot)
        return snapshot

    def _tree(self, snapshot: Snapshot) -> "Tree":
        latest = self._latest_tree
        if not latest or latest[0] != snapshot.packed_runs:
            from gemdb.index.tree import Tree

            tree = Tree(snapshot.pages.boxes[: snapshot.packed], self.layout)
            latest = self._latest_tree = (snapshot.packed_runs, tree)
        return latest[1]

    def add(self, transaction: Transaction, ids: Ints, samples: Bytes) -> None:
        """Add segments of bytes, whose owners must never have been removed."""
        if len(ids):
            entries = Entries(np.asarray(ids, np.int64), np.ascontiguousarray(samples, np.uint8))
            self._growth(transaction).add(entries)

    def nearest(
        self,
        transaction: Transaction,
        queries: NDArray[np.float32],
        *,
        k: int | None = None,
        distance: float = math.inf,
        radius: int | None = None,
        only: ArrayLike | None = None,
        exclude: ArrayLike | None = None,
        threads: int = 1,
    ) -> list[Neighbours]:
        """For each row of `queries`, exactly the `k` nearest segments within `distance`.

        `only` and `exclude` are owners. An index of series answers with the ids in their rows.
        """
        from gemdb.index.cascade import Source
        from gemdb.index.exact import Search

        layout = self._narrowed(radius)
        snapshot = self._snapshot(transaction)
        snapshot.views.resolve(transaction.table(self.name))
        if self._chunks:
            snapshot.rows.resolve(transaction.table(self._chunks.table))
        source = Source(
            layout,
            snapshot.pages,
            snapshot.rows.addresses,
            self._chunks.rows if self._chunks else 1,
            Admission.of(snapshot.removed, only, exclude),
        )
        most = max(1, snapshot.segments if k is None else min(k, snapshot.segments))
        search = Search(snapshot, partial(self._tree, snapshot), source, most, float(distance))
        return search.run(queries, threads)

    def _narrowed(self, radius: int | None) -> PageLayout:
        if radius is None:
            return self.layout
        metric = self.layout.metric
        narrower = min(whole_number(radius, "radius", least=0), metric.length - 1)
        if narrower > metric.radius:
            raise InputError(
                f"radius must be at most {metric.radius}, which the index was made for, "
                f"not {radius}"
            )
        return self.layout._replace(metric=metric._replace(radius=narrower))

    def add_rows(
        self, transaction: Transaction, rows: range, values: NDArray[np.float32] | None = None
    ) -> None:
        """Add the series in the last `rows` of the chunks. Their `values` save reading them."""
        from gemdb.index.packing import Latest

        if rows:
            ids = segment_id(np.arange(rows.start, rows.stop))
            latest = None if values is None else Latest(rows.start, np.ascontiguousarray(values))
            self._growth(transaction, latest).add(Entries(ids, np.empty((len(ids), 0), np.uint8)))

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
        """For each of `windows`, the `k` nearest and all that tie with the last, in no order.

        A step off the diagonal costs `charge`, and distances from 255 on are dropped. A hit's tag
        is within `tags[row]`, inclusive, and its owner is among `only`. Each window reads at most
        `page_budget` pages' worth of those owners' segments; with None the answer is exact.
        """
        from gemdb.index.windows import Wanted, nearest_windows

        snapshot = self._snapshot(transaction)
        tags = np.tile([0, 255], (len(windows), 1)) if tags is None else tags
        admission = Admission.of(snapshot.removed, only, None)
        wanted = Wanted(int(k), int(charge), np.array(tags, np.uint8, order="C"), admission)
        resolve = partial(snapshot.views.resolve, transaction.table(self.name))
        tree = partial(self._tree, snapshot)
        return nearest_windows(snapshot, tree, resolve, windows, wanted, page_budget)


class ByteIndex(Index):
    """An index whose pages hold the segments' samples, a byte each."""


class ExactIndex(Index):
    """An index that finds the exact nearest neighbours of float queries."""


class SeriesIndex(ExactIndex):
    """An index of float32 series."""


class PhraseIndex(ByteIndex, ExactIndex):
    """An index of phrases."""

    def __init__(
        self, name: str, *, radius: int, cost: Cost = "squared", page_size: int = SEGMENT_PAGE_SIZE
    ):
        super().__init__(
            name, PageLayout.phrases(radius=radius, cost=cost)._replace(page_size=page_size)
        )


class WindowIndex(ByteIndex):
    """An index of windows."""

    def __init__(self, name: str, *, page_size: int = SEGMENT_PAGE_SIZE):
        super().__init__(name, PageLayout.windows()._replace(page_size=page_size))
