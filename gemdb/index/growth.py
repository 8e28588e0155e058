"""How an index takes in segments, so that pages stay tight at a bounded cost for each segment.

New segments gather in the *tail*. When it is full, each goes to the *cell* whose centre is nearest.
A cell is a region of PAA space with a few page groups, each at most a third the size of the one
before it. A new group that would break this rule is packed together with the older ones, and a full
cell is split. So how often a segment is repacked depends on the size of a cell, not of the index.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gemdb.index.groups import TAIL, PackedPages, PageGroup, PageGroups
from gemdb.index.kdtree import left_size
from gemdb.index.layout import SegmentBatch
from gemdb.index.packing import Packer
from gemdb.index.route import centre_distances
from gemdb.index.views import Ints

TAIL_PAGES = 4  # Every query reads the whole tail, so it is kept small.
CELL_PAGES = 512  # Packing a cell takes a fraction of a second, and some tens of megabytes.
# Each of a cell's groups is at least this many times as large as the next. A higher ratio keeps
# more segments in the oldest group, whose pages are the tightest, but repacks more often.
GROUP_RATIO = 3
# A transaction holds what it writes in memory, and many cells tend to need repacking at once. So
# one `add` repacks one cell's worth or this many times its own size, and leaves the rest for later.
REPACK_SHARE = 4
ROUTED_AT_ONCE = 4096  # Bounds the table of distances from segments to cells.


class Growth:
    """Changes the page groups of an index, within one write transaction."""

    def __init__(self, stored: PageGroups, packer: Packer):
        self._stored = stored
        self._packer = packer
        self._page_size = stored.layout.page_size
        self._cells: defaultdict[int, list[PageGroup]] = defaultdict(list)
        for group in stored.all():
            self._cells[group.cell].append(group)

    def add(self, segments: SegmentBatch) -> None:
        """Add `segments` to the tail or, if that would fill it, move them and it into cells."""
        tail = self._cells[TAIL]
        if len(segments.ids) + _size(tail) < TAIL_PAGES * self._page_size:
            self._merge(TAIL, self._groups_to_repack(TAIL, len(segments.ids)), [segments])
        else:
            self._distribute(SegmentBatch.join([*self._withdraw(TAIL, len(tail)), segments]))
        self._save()

    def compact(self) -> None:
        """Leave one page group in each cell, and no segment of a removed owner."""
        if tail := self._withdraw(TAIL, len(self._cells[TAIL])):
            self._distribute(SegmentBatch.join(tail))
        any_removed = self._stored.removed().any()
        for cell, groups in list(self._cells.items()):
            if any_removed or len(groups) > 1:
                self._merge(cell, len(groups), [])
        self._save()
        self._stored.save_removed(np.zeros(0, np.uint8))

    def _distribute(self, segments: SegmentBatch) -> None:
        """Add each segment to its cell. Cells with the most groups are repacked first."""
        allowance = max(REPACK_SHARE * len(segments.ids), CELL_PAGES * self._page_size)
        shares = sorted(self._route(segments), key=lambda share: -len(self._cells[share[0]]))
        for cell, positions in shares:
            groups = self._cells[cell]
            count = self._groups_to_repack(cell, len(positions)) if allowance > 0 else 0
            allowance -= _size(groups[len(groups) - count :])
            self._merge(cell, count, [segments if len(shares) == 1 else segments.take(positions)])

    def _route(self, segments: SegmentBatch) -> Iterator[tuple[int, Ints]]:
        """Each cell that gets some of `segments`, and their positions."""
        cells = [cell for cell, groups in self._cells.items() if groups and cell != TAIL] or [0]
        if len(cells) == 1 or not len(segments.ids):
            yield cells[0], np.arange(len(segments.ids))
            return
        firsts = [self._stored.directory(self._cells[cell][:1]) for cell in cells]
        with np.errstate(all="ignore"):
            centres = np.stack([pages["centre"].mean(axis=0) for pages in firsts], axis=1)
        points, no_spread = self._packer.points(segments), np.zeros(len(cells), np.float32)
        parts = np.split(points, range(ROUTED_AT_ONCE, len(points), ROUTED_AT_ONCE))
        nearest = np.concatenate(
            [centre_distances(part, centres, no_spread).argmin(1) for part in parts]
        )
        order = np.argsort(nearest.astype(np.min_scalar_type(len(cells))), kind="stable")
        ends = np.bincount(nearest, minlength=len(cells)).cumsum()
        for cell, positions in zip(cells, np.split(order, ends[:-1]), strict=True):
            if len(positions):
                yield cell, positions

    def _groups_to_repack(self, cell: int, arriving: int) -> int:
        """How many of a cell's newest groups to repack with so many `arriving` segments."""
        groups = self._cells[cell]
        if _size(groups) + arriving > CELL_PAGES * self._page_size:
            return len(groups)
        # A group smaller than a page is always repacked: its one box would span the whole cell.
        least = 0 if cell == TAIL else self._page_size
        for count, group in enumerate(reversed(groups)):
            if group.segments >= max(GROUP_RATIO * arriving, least):
                return count
            arriving += group.segments
        return len(groups)

    def _withdraw(self, cell: int, count: int) -> list[SegmentBatch]:
        """Delete a cell's newest `count` groups, and return their segments."""
        groups = [self._cells[cell].pop() for _ in range(count)]
        segments = list(self._stored.segments(groups, self._stored.removed())) if groups else []
        for group in groups:
            self._stored.delete(group)
        return segments

    def _merge(self, cell: int, count: int, arriving: list[SegmentBatch]) -> None:
        """Replace a cell's newest `count` groups by one that also holds the `arriving` segments."""
        parts = [part for part in self._withdraw(cell, count) + arriving if len(part.ids)]
        if parts:
            self._write(cell, self._packer.pack(SegmentBatch.join(parts)))

    def _write(self, cell: int, packed: PackedPages) -> None:
        """Store pages in a cell. Too many are split between two cells, as their k-d tree was."""
        if len(packed.pages) <= CELL_PAGES:
            self._cells[cell].append(self._stored.write(cell, packed))
            return
        half = left_size(len(packed.pages), 1)
        self._write(cell, PackedPages(packed.directory[:half], packed.pages[:half]))
        self._write(max(self._cells) + 1, PackedPages(packed.directory[half:], packed.pages[half:]))

    def _save(self) -> None:
        self._stored.save([group for groups in self._cells.values() for group in groups])


def _size(groups: list[PageGroup]) -> int:
    return sum(group.segments for group in groups)
