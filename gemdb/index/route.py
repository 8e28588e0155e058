"""Which pages a batch of queries reads, and in what order: the first half of stage 1.

The few pages with the nearest centres are read first. The neighbours in these *seed* pages give a
limit on the distance, and a range query on the R-tree with that limit chooses among the rest.
"""

import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, largest_size, with_envelopes
from gemdb.dtw.jit import lean_kernel
from gemdb.dtw.metric import Values
from gemdb.index.codes import HIGH, LOW, POINTS
from gemdb.index.kdtree import Points
from gemdb.index.layout import PageLayout
from gemdb.index.results import Stage, Stats
from gemdb.index.views import IndexView, Ints

EPSILON = 2.0**-52  # The relative precision of float64.
SEED_PAGES = 4
SKIP = -1  # In place of a page number: the R-tree has ruled this page out.
# A wide page holds near segments even when its centre is far, so this much of its spread is
# taken off its distance.
SPREAD_SHARE = 0.5

# A batch shares its reads if it has enough queries, and the index is several times the cache.
SHARED_BYTES, FEWEST_SHARING, FEWEST_RUNS = 3 << 20, 8, 6
OWN_PAGES = 16  # After its seed pages, a query reads so many before it joins the others.

# rtree spends far longer on an entry than a kernel spends on a page's box. So in a large index, a
# tree entry covers several neighbouring pages, whose own boxes the kernel tests.
MAX_TREE_ENTRIES = 128
MAX_TREE_FRAMES = 8  # For each box. Neighbouring frames are summed to fit, which keeps the bound.
FAR = 1e200  # Beyond any sum of squares of float32 values; rtree takes no infinity.

# What a kernel counts for a query, as positions in an array of counters: the pages that the R-tree
# passed on and those whose own boxes passed too, the segments that reached each test, and the
# ticks of the CPU's clock in the whole kernel and in its last two tests.
COUNTERS = 8
PAGES_REACHED, PAGES_READ, AT_LB_PAA, AT_LB_KEOGH, AT_LDTW = range(5)
ALL_TICKS, LB_KEOGH_TICKS, LDTW_TICKS = range(5, COUNTERS)


class PreparedQueries(NamedTuple):
    """Normalised queries, in the forms that the tests need.

    `planes[query, VALUES/LOWER/UPPER, sample]` is each query with its envelope, and
    `points[query, frame]` is its PAA. `boxes[query, box, LOW/HIGH, frame]` is what each of a
    page's boxes is compared with: for POINTS the PAA of the query's envelope, and for ENVELOPES
    the query's own PAA.
    """

    planes: Floats
    points: Points
    boxes: Floats


def prepare(queries: Values, layout: PageLayout) -> PreparedQueries:
    """Work out the envelope and the PAA of each of `queries[query, sample]`."""
    planes, paa = with_envelopes(queries, layout.metric, frames=layout.frames)
    points = np.empty((len(queries), layout.frames), np.float32)
    boxes = np.empty((len(queries), layout.boxes, 2, layout.frames))
    _fill_points_and_boxes(planes, paa, points, boxes)
    return PreparedQueries(planes, points, boxes)


@lean_kernel
def _fill_points_and_boxes(planes: Floats, paa: Floats, points: Points, boxes: Floats) -> None:
    for query in range(len(points)):
        # The boxes are widened by the most that a sum of these samples can lose to rounding.
        lost = largest_size(planes[query, VALUES]) * planes.shape[2] * 4 * EPSILON
        for frame in range(points.shape[1]):
            points[query, frame] = paa[query, VALUES, frame]
            for box in range(boxes.shape[1]):
                low, high = (LOWER, UPPER) if box == POINTS else (VALUES, VALUES)
                boxes[query, box, LOW, frame] = paa[query, low, frame] - lost
                boxes[query, box, HIGH, frame] = paa[query, high, frame] + lost


def centre_distances(points: Points, centres: Points, spreads: Points) -> Points:
    """How far each of `points[point, frame]` is from each page, as `[point, page]`.

    The pages have `centres[frame, page]` and `spreads[page]`. This orders pages, and is no bound.
    """
    distances = np.empty((len(points), len(spreads)), np.float32)
    _fill_distances(points, centres, spreads, distances)
    return distances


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


def nearest_pages(points: Points, view: IndexView, budget: int | None = None) -> Ints:
    """Page numbers as `[query, rank]`, nearest first, for queries with the PAA `points`.

    With a `budget`, a query gets the tail and that many other pages.
    """
    distances = centre_distances(points, view.centres, view.spreads)
    wanted = view.page_count
    if budget is not None and budget < view.tree_pages:
        distances[:, view.tree_pages :] = -np.inf
        wanted -= view.tree_pages - budget
    if wanted == view.page_count:
        return distances.argsort(axis=1)
    nearest = distances.argpartition(wanted - 1, axis=1)[:, :wanted]
    ranks = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
    return np.take_along_axis(nearest, ranks, axis=1)


def seed_pages(view: IndexView, k: int) -> int:
    """How many pages a search for `k` neighbours reads before it asks the R-tree."""
    return SEED_PAGES + k // view.layout.page_size


def within_reach(pages: Ints, view: IndexView, boxes: Floats, limits: Floats) -> Ints:
    """A copy of `pages[query, rank]`, with `SKIP` for those that the R-tree rules out.

    `boxes` is `PreparedQueries.boxes`, and `limits[query]` is the most summed cost that counts.
    """
    if not view.tree_pages:
        return pages.copy()
    tree = view.trees.get(view.tree_key)
    if tree is None:
        view.trees.clear()
        tree = view.trees[view.tree_key] = RTree(view)
    return np.where(tree.reaches(pages, boxes, limits), pages, SKIP)


def rounds(pages: Ints, view: IndexView) -> list[Ints]:
    """Cut `pages[query, rank]` into parts, which all queries read before any goes on to the next.

    Each query first reads its nearest pages, which bring its limit down. The others come in runs
    that fit in the CPU's cache, so that a batch of queries fetches each from memory only once.
    """
    run = -(-SHARED_BYTES // view.layout.page_bytes(view.layout.page_size))
    if len(pages) < FEWEST_SHARING or view.page_count < FEWEST_RUNS * run:
        return [pages]
    nearest, others = np.hsplit(pages, [OWN_PAGES])
    by_number = np.full((len(pages), view.page_count + 1), SKIP)  # The last column is for SKIP.
    np.put_along_axis(by_number, others, others, axis=1)
    return [nearest, *np.hsplit(by_number, range(run, view.page_count, run))]


class RTree:
    """The R-tree over the boxes of a view's pages, without the tail.

    It lives in memory, since rtree's files are not crash-safe.
    """

    def __init__(self, view: IndexView):
        import rtree  # Slow to load, and of no use to a small index.

        layout = view.layout
        self._squared, self._frame_width = layout.metric.squared, layout.frame_width
        self._frames_summed = -(-layout.frames // MAX_TREE_FRAMES)
        self._first_frames = np.arange(0, layout.frames, self._frames_summed)
        self._pages = view.tree_pages
        self._pages_per_entry = -(-self._pages // MAX_TREE_ENTRIES)
        firsts = np.arange(0, self._pages, self._pages_per_entry)
        lows, highs = self._corners(view.pages.boxes[: self._pages])
        lows, highs = np.minimum.reduceat(lows, firsts), np.maximum.reduceat(highs, firsts)
        self._lock = threading.Lock()  # Even reads of an rtree crash when they overlap.
        self._rtree = rtree.index.Index(
            (np.arange(len(firsts)), lows, highs),
            properties=rtree.index.Property(dimension=lows.shape[1]),
        )

    def reaches(self, pages: Ints, boxes: Floats, limits: Floats) -> NDArray[np.bool_]:
        """A range query: whether each of `pages[query, rank]` may hold a segment within the limit.

        The arguments are those of `within_reach`. Pages of the tail are always reached.
        """
        # Each side of a query's box moves out by the gap at which it alone would cost the limit.
        margin = np.minimum(limits[:, None] / self._frame_width, FAR)
        margin = np.sqrt(margin * self._frames_summed) if self._squared else margin
        lows, highs = self._corners(boxes)
        with self._lock:
            entries, counts = self._rtree.intersection_v(lows - margin, highs + margin)
        queries = np.arange(len(boxes))
        reached = np.zeros((len(boxes), MAX_TREE_ENTRIES), np.bool_)
        reached[queries.repeat(counts.view(np.int64)), entries] = True
        positions = queries[:, None] * MAX_TREE_ENTRIES + pages // self._pages_per_entry
        return reached.take(positions, mode="clip") | (pages >= self._pages)

    def _corners(self, boxes: Floats) -> tuple[Floats, Floats]:
        """The low and the high corners of `boxes`, as `[row, dimension of the tree]`."""
        coarse = np.add.reduceat(boxes, self._first_frames, axis=-1)
        return coarse[:, :, LOW].reshape(len(boxes), -1), coarse[:, :, HIGH].reshape(len(boxes), -1)


def stats_of(counts: list[int], pages: int, found: int, routing: float, scanning: float) -> Stats:
    """The statistics of a query that had `pages` to choose from, and `found` so many neighbours.

    `counts` holds the kernel's counters. `routing` is the seconds spent outside the kernel, and
    `scanning` those inside, which the tests share by their ticks. The test of a page's boxes is
    too brief to clock, so its time counts as LB_PAA's.
    """
    tick = scanning / counts[ALL_TICKS] if counts[ALL_TICKS] else 0.0
    lb_keogh, ldtw = counts[LB_KEOGH_TICKS] * tick, counts[LDTW_TICKS] * tick
    lb_paa = max(0.0, scanning - lb_keogh - ldtw)
    return Stats(
        (
            Stage("r-tree", pages, counts[PAGES_REACHED], routing, "pages"),
            Stage("page boxes", counts[PAGES_REACHED], counts[PAGES_READ], 0.0, "pages"),
            Stage("transformed envelope", counts[AT_LB_PAA], counts[AT_LB_KEOGH], lb_paa),
            Stage("envelope distance", counts[AT_LB_KEOGH], counts[AT_LDTW], lb_keogh),
            Stage("ldtw", counts[AT_LDTW], found, ldtw),
        )
    )
