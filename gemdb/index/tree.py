"""The R-tree over pages' boxes. It lives in memory, since rtree's files are not crash-safe."""

import threading

import numpy as np
import rtree
from numpy.typing import NDArray

from gemdb.dtw.bounds import Floats
from gemdb.index.codes import HIGH, LOW
from gemdb.index.layout import PageLayout
from gemdb.index.views import Ints

# rtree spends far longer on an entry than a kernel spends on a page's box. So in a large index an
# entry is a shelf of neighbouring pages, whose own boxes are tested as they are reached.
MAX_SHELVES = 128
MAX_FRAMES = 8  # For each box. Finer frames are summed, which keeps the bound.
FAR = 1e200  # Beyond any sum of squares of float32 values; rtree takes no infinity.


class Tree:
    def __init__(self, boxes: Floats, layout: PageLayout):
        self._squared, self._frame_width = layout.metric.squared, layout.frame_width
        self._group = -(-layout.frames // MAX_FRAMES)
        self._groups = np.arange(0, layout.frames, self._group)
        self._pages = len(boxes)
        self._shelf_pages = -(-len(boxes) // MAX_SHELVES)
        firsts = np.arange(0, len(boxes), self._shelf_pages)
        lows, highs = self._corners(boxes)
        lows, highs = np.minimum.reduceat(lows, firsts), np.maximum.reduceat(highs, firsts)
        self._lock = threading.Lock()  # Even reads of an rtree crash when they overlap.
        self._rtree = rtree.index.Index(
            (np.arange(len(firsts)), lows, highs),
            properties=rtree.index.Property(dimension=lows.shape[1]),
        )

    def reaches(self, spans: Floats, limits: Floats, pages: Ints) -> NDArray[np.bool_]:
        """A range query: whether each of `pages[query]` may have a segment within the limit."""
        # No one frame can cost more than the whole limit.
        slack = np.minimum(limits[:, None] / self._frame_width, FAR)
        slack = np.sqrt(slack * self._group) if self._squared else slack
        lows, highs = self._corners(spans)
        with self._lock:
            shelves, counts = self._rtree.intersection_v(lows - slack, highs + slack)
        queries = np.arange(len(spans))
        reached = np.zeros((len(spans), MAX_SHELVES), np.bool_)
        reached[queries.repeat(counts.view(np.int64)), shelves] = True
        places = queries[:, None] * MAX_SHELVES + pages // self._shelf_pages
        return reached.take(places, mode="clip") | (pages >= self._pages)

    def _corners(self, boxes: Floats) -> tuple[Floats, Floats]:
        coarse = np.add.reduceat(boxes, self._groups, axis=-1)
        return coarse[:, :, LOW].reshape(len(boxes), -1), coarse[:, :, HIGH].reshape(len(boxes), -1)
