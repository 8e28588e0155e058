"""Stage 1 between pages: which pages a batch of queries reads, and in what order.

The nearest few pages are read first. What they hold limits the distance, and a range query on the
R-tree with that limit chooses among the rest.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, outline
from gemdb.dtw.jit import lean_kernel
from gemdb.index.codes import HIGH, LOW, POINTS
from gemdb.index.kdtree import Points
from gemdb.index.layout import PageLayout
from gemdb.index.results import Stage, Stats
from gemdb.index.snapshot import Snapshot
from gemdb.index.views import Ints

if TYPE_CHECKING:
    from gemdb.index.tree import Tree

TreeSource = Callable[[], "Tree"]

EPSILON = 2.0**-52
SEED_PAGES = 4
SKIP = -1  # In place of a page to visit.
# A wide page holds near segments even when its centre is far, so this much of its spread is
# taken off its distance.
SPREAD_SHARE = 0.5

# What a scan counts for each query: the pages read, the segments that enter each stage, and the
# ticks of the CPU's clock in the whole scan and in its last two stages.
PAGES, SIFTED, ENVELOPED, WARPED, ALL_TICKS, ENVELOPE_TICKS, WARP_TICKS = range(7)
COUNTERS = 7


class Probes(NamedTuple):
    """Queries as the stages take them.

    `outlines` is `[query, plane, sample]` and `points` their PAA. `spans` is what each holds
    against a page's boxes, `[query, box, low/high, frame]`.
    """

    outlines: Floats
    points: Points
    spans: Floats


def probes_of(queries: Points, layout: PageLayout) -> Probes:
    outlines, summaries = outline(queries, layout.metric, frames=layout.frames)
    points = np.empty((len(queries), layout.frames), np.float32)
    spans = np.empty((len(queries), layout.boxes, 2, layout.frames))
    _fill_probes(outlines, summaries, points, spans)
    return Probes(outlines, points, spans)


@lean_kernel
def _fill_probes(outlines: Floats, summaries: Floats, points: Points, spans: Floats) -> None:
    for query in range(len(points)):
        largest = 0.0
        for value in outlines[query, VALUES]:
            largest = abs(value) if abs(value) > largest else largest
        # The spans are widened by all that sums of these samples can lose to rounding.
        lost = largest * outlines.shape[2] * 4 * EPSILON
        summary = summaries[query]
        for frame in range(points.shape[1]):
            points[query, frame] = summary[VALUES, frame]
            for box in range(spans.shape[1]):
                spans[query, box, LOW, frame] = (
                    summary[LOWER if box == POINTS else VALUES, frame] - lost
                )
                spans[query, box, HIGH, frame] = (
                    summary[UPPER if box == POINTS else VALUES, frame] + lost
                )


@lean_kernel
def _fill_distances(points: Points, centres: Points, spreads: Points, out: Points) -> None:
    for row in range(len(points)):
        distances = out[row]
        for page in range(len(spreads)):
            distances[page] = 0
        for frame in range(len(centres)):
            value, column = points[row, frame], centres[frame]
            for page in range(len(spreads)):
                distances[page] += (column[page] - value) * (column[page] - value)
        for page in range(len(spreads)):
            distances[page] = math.sqrt(distances[page]) - np.float32(SPREAD_SHARE) * spreads[page]


def centre_distances(points: Points, centres: Points, spreads: Points) -> Points:
    """`[point, page]`, for ordering only. `centres` is `[frame, page]`."""
    distances = np.empty((len(points), len(spreads)), np.float32)
    _fill_distances(points, centres, spreads, distances)
    return distances


def nearest_pages(
    points: Points, snapshot: Snapshot, budget: int | None = None, among: Ints | None = None
) -> Ints:
    """For each query, nearest first: all pages or those `among`, or a `budget` and the tail."""
    distances = centre_distances(points, snapshot.centres, snapshot.spreads)
    if budget is not None and budget < snapshot.packed:
        distances[:, snapshot.packed :] = -np.inf
        budget += len(snapshot.spreads) - snapshot.packed
    else:
        budget = None
    distances = distances if among is None else distances[:, among]
    if budget is None or budget >= distances.shape[1]:
        order = distances.argsort(axis=1)
    else:
        nearest = distances.argpartition(budget - 1, axis=1)[:, :budget]
        ranks = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
        order = np.take_along_axis(nearest, ranks, axis=1)
    return order if among is None else among[order]


def seed_pages(snapshot: Snapshot, k: int) -> int:
    """How many pages to read before the R-tree is asked."""
    return SEED_PAGES + k // snapshot.layout.page_size


def within_reach(
    visits: Ints, snapshot: Snapshot, tree: TreeSource, spans: Floats, limits: Floats
) -> Ints:
    """`visits`, with `SKIP` for the pages that the R-tree rules out."""
    if not snapshot.packed:
        return visits.copy()
    return np.where(tree().reaches(spans, limits, visits), visits, SKIP)


def stats_of(counts: list[int], pages: int, found: int, routing: float, scanning: float) -> Stats:
    """The stages' counts, with the seconds of `scanning` shared out by the clock's ticks."""
    tick = scanning / counts[ALL_TICKS] if counts[ALL_TICKS] else 0.0
    enveloping, warping = counts[ENVELOPE_TICKS] * tick, counts[WARP_TICKS] * tick
    sifting = max(0.0, scanning - enveloping - warping)
    return Stats(
        (
            Stage("r-tree", pages, counts[PAGES], routing, "pages"),
            Stage("transformed envelope", counts[SIFTED], counts[ENVELOPED], sifting),
            Stage("envelope distance", counts[ENVELOPED], counts[WARPED], enveloping),
            Stage("ldtw", counts[WARPED], found, warping),
        )
    )
