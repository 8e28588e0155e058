"""The best places for a query, of which no two overlap.

The answer is that of a full scan which takes the nearest window, then the nearest that overlaps
none already taken, and so on.
"""

import math
from collections.abc import Iterable
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import Floats
from gemdb.dtw.jit import lean_kernel
from gemdb.dtw.metric import BYTE_LANES, FLOAT64, Metric, Values
from gemdb.index import route
from gemdb.index.cascade import NeighbourHeaps, Refiner, limit_of
from gemdb.index.results import Stats
from gemdb.index.views import Ints, SampleSource
from gemdb.series.recordings.sliding import SlidingQuery, Stretch, Tile, scan

TILE_WINDOWS = 1024  # Their sums stay in the first-level cache.
QUOTA = 64  # Windows that the kernel finds before it returns, so that the limit can be lowered.
GROWTH = 1.25  # The contenders are thinned out whenever they have grown by this much.


def best_places(
    query: Values,
    metric: Metric,
    stretches: Iterable[Stretch],
    k: int | None,
    farthest: float,
) -> tuple[Ints, Floats, Stats]:
    """The `k` best places for the flat row `query` (all, if None), up to the distance `farthest`.

    `stretches` are the windows to search, in the order of their positions.

    Returns:
        The places' positions and distances, nearest first, and what each stage pruned.
    """
    prepared, tile = SlidingQuery.of(query, metric), Tile.empty(metric, TILE_WINDOWS)
    source = SampleSource(in_rows=False, stride=FLOAT64)
    refiner = Refiner.empty(metric, source, tile.samples.shape[1], len(tile.floors))
    # The heap has room for all that one scan can find, since any window may be in the answer.
    found = NeighbourHeaps.empty(1, QUOTA + 2 * len(tile.floors) + BYTE_LANES, math.inf, metric)
    contenders = _Contenders(metric.length, k, farthest)
    began = perf_counter()
    for stretch in stretches:
        while stretch.start < stretch.stop:
            found.sizes[0], found.limits[0] = 0, limit_of(contenders.farthest, metric.squared)
            stretch = stretch._replace(start=scan(stretch, prepared, QUOTA, tile, refiner, found))
            by_position = found.ids[0, : found.sizes[0]].argsort()
            contenders.add(found.ids[0, by_position], found.distances[0, by_position])
    positions, distances = contenders.best()
    stats = route.stats_of(found.counts[0].tolist(), 0, len(positions), 0, perf_counter() - began)
    stages = (stage._replace(unit="windows") for stage in stats if stage.unit != "pages")
    return positions, distances, Stats(stages)


class _Contenders:
    """The windows of `length` that may yet be among the `k` best, in order of position."""

    def __init__(self, length: int, k: int | None, farthest: float):
        self._length, self._k = length, k
        #: No window beyond this distance can be in the answer.
        self.farthest = farthest
        self._parts = [(np.zeros(0, np.int64), np.zeros(0))]
        self._size = self._thinned = 0

    def add(self, positions: Ints, distances: Floats) -> None:
        near = distances <= self.farthest
        self._parts.append((positions[near], distances[near]))
        self._size += len(self._parts[-1][0])
        if self._k is not None and self._size > GROWTH * self._thinned:
            self._thin_out()

    def best(self) -> tuple[Ints, Floats]:
        positions, distances, taken = self._apart(self._length)
        return positions[taken], distances[taken]

    def _thin_out(self) -> None:
        # The k best so far give no limit, since one later window may overlap and displace two of
        # them. But no window overlaps two that start nearly two lengths apart. So if there are k
        # such windows, the answer has k places that are at least as good as the worst of them.
        positions, distances, taken = self._apart(2 * self._length - 1)
        if len(taken) == self._k:
            last, farthest = positions[taken[-1]], distances[taken[-1]]
            kept = (distances < farthest) | ((distances == farthest) & (positions <= last))
            positions, distances = positions[kept], distances[kept]
            self.farthest = math.nextafter(farthest, 0)  # A later window loses a tie.
        self._parts, self._size = [(positions, distances)], len(positions)
        self._thinned = self._size

    def _apart(self, spacing: int) -> tuple[Ints, Floats, Ints]:
        """All positions and distances, and which are the `k` best that are `spacing` apart."""
        positions, distances = map(np.concatenate, zip(*self._parts, strict=True))
        order = distances.argsort(kind="stable")
        taken = _take_apart(positions, order, spacing, np.ones(len(order), np.bool_))
        return positions, distances, order[:taken][: self._k]


@lean_kernel
def _take_apart(positions: Ints, order: Ints, spacing: int, free: NDArray[np.bool_]) -> int:
    """Go through `order`, and move to its front each window `spacing` from all taken before it.

    Return how many were taken. `free` is scratch space, which must start as all true.
    """
    taken = 0
    for window in order:
        if free[window]:
            order[taken] = window
            taken += 1
            for step in (-1, 1):
                other = window + step
                while (
                    0 <= other < len(free) and abs(positions[other] - positions[window]) < spacing
                ):
                    free[other] = False
                    other += step
    return taken
