"""One state of an index, as queries need it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.groups import TAIL, PageGroups
from gemdb.index.layout import PageLayout
from gemdb.index.views import Ints, Views


class Pages(NamedTuple):
    """The directory of all pages, as kernels take it."""

    addresses: Ints
    counts: Ints
    boxes: NDArray[np.float64]


class Snapshot:
    """The first `packed` pages are in cells, and in the R-tree; the others are the tail's."""

    def __init__(self, stored: PageGroups, chunks: int = 0, last: "Snapshot | None" = None):
        """`last` is another state in the same mapping, whose addresses may still hold."""
        runs = sorted(stored.all(), key=lambda run: (run.cell == TAIL, run.cell))
        keys = [np.arange(span.start, span.stop) for span in map(stored.page_keys, runs)]
        directory = stored.directory(runs)
        self.layout = stored.layout
        self.removed = stored.removed()
        #: Equal for two snapshots only if their packed pages are the same.
        self.packed_runs = tuple(run.key for run in runs if run.cell != TAIL)
        self.packed = sum(map(len, keys[: len(self.packed_runs)]))
        self.segments = sum(run.segments for run in runs)
        self.views = Views(np.concatenate([np.zeros(0, np.int64), *keys]))
        self.pages = Pages(
            self.views.addresses, directory["count"].astype(np.int64), directory["boxes"].copy()
        )
        self.centres = directory["centre"].T.copy()
        self.spreads = directory["spread"].copy()
        #: The chunks of float rows, in an index of series.
        self.rows = Views(np.arange(chunks))
        # Rows move only when the index is rebuilt, so the same runs mean the same full chunks.
        if last and self.packed and last.packed_runs == self.packed_runs:
            self.views.inherit(last.views, self.packed)
            self.rows.inherit(last.rows, max(0, min(len(last.rows.keys), len(self.rows.keys)) - 1))
        #: Scratch space that exact queries have finished with, by their layout.
        self.spare_work: dict[PageLayout, list[Any]] = {}
