"""How an index takes in segments, so that pages stay tight at a bounded cost for each.

New segments gather in the tail. When it is full, each goes to the cell whose centre is nearest. A
cell is a region of PAA space with a few runs, each at most a third the size of the one before it;
a run that would break this rule is packed together with its elders. A full cell is split. So a
segment is repacked a number of times that depends on the size of a cell, not of the index.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gemdb.index.groups import TAIL, Packed, PageGroups, Run
from gemdb.index.kdtree import left_size
from gemdb.index.layout import Entries
from gemdb.index.packing import Packer
from gemdb.index.route import centre_distances
from gemdb.index.views import Ints

TAIL_PAGES = 4
CELL_PAGES = 512  # Packing a cell takes a fraction of a second, and some tens of megabytes.
RUN_RATIO = 3  # A higher one keeps more segments in a cell's first run, and repacks more often.
# A transaction holds what it writes in memory, and cells tend to fall due together. One `add`
# repacks a cell, or this many times its own size, and leaves the rest to the next.
REPACK_SHARE = 4
ROUTED_AT_ONCE = 4096


class Growth:
    """Changes to the runs, within one write transaction."""

    def __init__(self, runs: PageGroups, packer: Packer):
        self._runs = runs
        self._packer = packer
        self._page_size = runs.layout.page_size
        self._cells: defaultdict[int, list[Run]] = defaultdict(list)
        for run in runs.all():
            self._cells[run.cell].append(run)

    def add(self, entries: Entries) -> None:
        tail = self._cells[TAIL]
        if len(entries.ids) + _size(tail) < TAIL_PAGES * self._page_size:
            self._merge(TAIL, self._due(TAIL, len(entries.ids)), [entries])
        else:
            self._distribute(Entries.join([*self._withdraw(TAIL, len(tail)), entries]))
        self._save()

    def compact(self) -> None:
        """Leave one run in each cell, and no segment of a removed owner."""
        if tail := self._withdraw(TAIL, len(self._cells[TAIL])):
            self._distribute(Entries.join(tail))
        any_removed = self._runs.removed().any()
        for cell, runs in list(self._cells.items()):
            if any_removed or len(runs) > 1:
                self._merge(cell, len(runs), [])
        self._save()
        self._runs.save_removed(np.zeros(0, np.uint8))

    def _distribute(self, entries: Entries) -> None:
        allowance = max(REPACK_SHARE * len(entries.ids), CELL_PAGES * self._page_size)
        shares = sorted(self._route(entries), key=lambda share: -len(self._cells[share[0]]))
        for cell, rows in shares:
            runs = self._cells[cell]
            due = self._due(cell, len(rows)) if allowance > 0 else 0
            allowance -= _size(runs[len(runs) - due :])
            self._merge(cell, due, [entries if len(shares) == 1 else entries.take(rows)])

    def _route(self, entries: Entries) -> Iterator[tuple[int, Ints]]:
        """The rows of `entries` that belong in each cell."""
        cells = [cell for cell, runs in self._cells.items() if runs and cell != TAIL] or [0]
        if len(cells) == 1 or not len(entries.ids):
            yield cells[0], np.arange(len(entries.ids))
            return
        firsts = [self._runs.directory(self._cells[cell][:1]) for cell in cells]
        with np.errstate(all="ignore"):
            centres = np.stack([pages["centre"].mean(axis=0) for pages in firsts], axis=1)
        points, no_spread = self._packer.points(entries), np.zeros(len(cells), np.float32)
        nearest = np.concatenate(
            [
                centre_distances(points[start : start + ROUTED_AT_ONCE], centres, no_spread).argmin(
                    1
                )
                for start in range(0, len(points), ROUTED_AT_ONCE)
            ]
        )
        order = np.argsort(nearest.astype(np.min_scalar_type(len(cells))), kind="stable")
        ends = np.bincount(nearest, minlength=len(cells)).cumsum()
        for cell, rows in zip(cells, np.split(order, ends[:-1]), strict=True):
            if len(rows):
                yield cell, rows

    def _due(self, cell: int, arriving: int) -> int:
        """How many of a cell's latest runs to pack together with `arriving` segments."""
        runs = self._cells[cell]
        if _size(runs) + arriving > CELL_PAGES * self._page_size:
            return len(runs)
        # Part of a page would span its whole cell, and be read by too many queries or too few.
        least = 0 if cell == TAIL else self._page_size
        for due, run in enumerate(reversed(runs)):
            if run.segments >= max(RUN_RATIO * arriving, least):
                return due
            arriving += run.segments
        return len(runs)

    def _withdraw(self, cell: int, count: int) -> list[Entries]:
        """Delete a cell's latest `count` runs, and return their segments."""
        runs = [self._cells[cell].pop() for _ in range(count)]
        entries = list(self._runs.entries(runs, self._runs.removed())) if runs else []
        for run in runs:
            self._runs.delete(run)
        return entries

    def _merge(self, cell: int, count: int, arriving: list[Entries]) -> None:
        parts = [part for part in self._withdraw(cell, count) + arriving if len(part.ids)]
        if parts:
            self._write(cell, self._packer.pack(Entries.join(parts)))

    def _write(self, cell: int, packed: Packed) -> None:
        if len(packed.pages) <= CELL_PAGES:
            self._cells[cell].append(self._runs.write(cell, packed))
            return
        half = left_size(len(packed.pages), 1)
        self._write(cell, Packed(packed.directory[:half], packed.pages[:half]))
        self._write(max(self._cells) + 1, Packed(packed.directory[half:], packed.pages[half:]))

    def _save(self) -> None:
        self._runs.save([run for runs in self._cells.values() for run in runs])


def _size(runs: list[Run]) -> int:
    return sum(run.segments for run in runs)
