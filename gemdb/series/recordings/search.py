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
from gemdb.dtw.lanes import FLOAT_LANES
from gemdb.dtw.ldtw import ROUNDING
from gemdb.dtw.metric import Metric
from gemdb.index import route
from gemdb.index.cascade import Work
from gemdb.index.layout import PageLayout
from gemdb.index.results import Stats
from gemdb.index.views import Ints
from gemdb.series.recordings.sliding import Found, Probe, Stretch, Tile, scan

TILE_WINDOWS = 1024  # Their sums stay in the first-level cache.
QUOTA = 64  # Windows that the kernel finds before Python looks at them.
GROWTH = 1.25  # The candidates are thinned out whenever they have grown by this much.


def best_places(
    query: NDArray[np.float32],
    metric: Metric,
    stretches: Iterable[Stretch],
    k: int | None,
    farthest: float,
) -> tuple[Ints, Floats, Stats]:
    """The positions and distances of the `k` best within `farthest`. Positions must ascend."""
    probe, tile = Probe.of(query, metric), Tile.empty(metric, TILE_WINDOWS)
    work = Work.empty(PageLayout(metric, frames=1, planes=1, sample_bytes=0, page_size=0), 0)
    room = QUOTA + 2 * len(tile.passed) + FLOAT_LANES
    counts = np.zeros(route.COUNTERS, np.int64)
    found = Found(np.empty(room, np.int64), np.empty(room), QUOTA, counts)
    candidates = _Candidates(metric, k, farthest)
    began = perf_counter()
    for stretch in stretches:
        while stretch.start < stretch.stop:
            size, start = scan(stretch, probe, candidates.limit(), tile, work, found)
            candidates.add(found.positions[:size], found.sums[:size])
            stretch = stretch._replace(start=start)
    positions, distances = candidates.best()
    stats = route.stats_of(counts.tolist(), 0, len(positions), 0, perf_counter() - began)
    return positions, distances, Stats(stage._replace(unit="windows") for stage in stats[1:])


class _Candidates:
    """The windows that may yet be in the answer, by position."""

    def __init__(self, metric: Metric, k: int | None, farthest: float):
        self._metric, self._k, self._farthest = metric, k, farthest
        self._parts = [(np.zeros(0, np.int64), np.zeros(0))]
        self._size = self._thinned = 0

    def limit(self) -> float:
        """The summed cost beyond which no window counts."""
        return self._farthest * (self._farthest if self._metric.squared else 1) * (1 + ROUNDING)

    def add(self, positions: Ints, sums: Floats) -> None:
        distances = np.sqrt(sums) if self._metric.squared else sums
        near = distances <= self._farthest
        self._parts.append((positions[near], distances[near]))
        self._size += len(self._parts[-1][0])
        if self._k is not None and self._size > GROWTH * self._thinned:
            self._thin_out()

    def best(self) -> tuple[Ints, Floats]:
        positions, distances, taken = self._apart(self._metric.length)
        return positions[taken], distances[taken]

    def _thin_out(self) -> None:
        # The k best so far are no limit, since a later window may displace two of them. But no
        # window overlaps two that are this far apart, so k such leave k answers at least as good.
        positions, distances, taken = self._apart(2 * self._metric.length - 1)
        if len(taken) == self._k:
            last, farthest = positions[taken[-1]], distances[taken[-1]]
            kept = (distances < farthest) | ((distances == farthest) & (positions <= last))
            positions, distances = positions[kept], distances[kept]
            self._farthest = math.nextafter(farthest, 0)  # A later window loses a tie.
        self._parts, self._size = [(positions, distances)], len(positions)
        self._thinned = self._size

    def _apart(self, spacing: int) -> tuple[Ints, Floats, Ints]:
        """All the candidates, and which are the `k` best that start `spacing` or more apart."""
        positions, distances = map(np.concatenate, zip(*self._parts, strict=True))
        order = distances.argsort(kind="stable")
        taken = _take_apart(positions, order, spacing, np.ones(len(order), np.bool_))
        return positions, distances, order[:taken][: self._k]


@lean_kernel
def _take_apart(positions: Ints, order: Ints, spacing: int, free: NDArray[np.bool_]) -> int:
    """Move to the front of `order` each window that is clear of those before it, and count them."""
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
