"""The nearest stored windows for each of a hum's windows.

The tests are those of `gemdb.index.cascade`: a page's boxes, LB_PAA, LB_Keogh and LDTW. But windows
are bytes, so each test runs on the stored blocks as they are, 64 windows at once. Distances are
whole numbers below 255, so a histogram of them takes the place of a heap.
"""

from time import perf_counter
from typing import NamedTuple

import numpy as np

from gemdb.dtw.bounds import Floats
from gemdb.dtw.bytewise import LENGTH, PARTS, SATURATED, lb_keogh_bytes, ldtw_bytes
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import at_most, store
from gemdb.dtw.ldtw import ROUNDING, aligned
from gemdb.dtw.machine import CACHE_LINE, count_bits, pointer, prefetch, take_bit, ticks
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index import ids, route
from gemdb.index.codes import (
    PaaFilter,
    Page,
    admits,
    boxes_within,
    filter_by_lb_paa,
    open_page,
    start_filter,
)
from gemdb.index.layout import Bytes, PageLayout, blocks_of
from gemdb.index.owners import OwnerFilter
from gemdb.index.results import WindowHits
from gemdb.index.route import (
    ALL_TICKS,
    AT_LB_KEOGH,
    AT_LB_PAA,
    AT_LDTW,
    LB_KEOGH_TICKS,
    LDTW_TICKS,
    PAGES_REACHED,
    PAGES_READ,
    SKIP,
)
from gemdb.index.views import IndexView, Ints, PageDirectory
from gemdb.storage.tables import Table

HITS_PER_NEIGHBOUR = 6  # Room for hits that a later limit rules out. More is made when it runs out.
PAGES_PER_TIMING = 7  # Reading the clock on every page would cost a tenth of the scan.
BLOCK_BYTES = LENGTH * BYTE_LANES

_tag_of = helper(ids.tag_of)


class HitRules(NamedTuple):
    """Which windows are hits. `WindowIndex.nearest_windows` explains the fields."""

    k: int
    charge: int
    tags: Bytes
    owners: OwnerFilter


class WindowBatch(NamedTuple):
    """The windows that are searched for, and how far each search has come.

    `planes` and `boxes` are those of `PreparedQueries`, with each sample of `planes` repeated in
    64 lanes. `limits[query]` is the distance of the k-th nearest so far. Up to that limit,
    `histograms[query, distance]` counts the hits at each distance, and `totals[query]` sums them.
    """

    planes: Bytes
    boxes: Floats
    histograms: Ints
    totals: Ints
    limits: Ints


class WindowScratch(NamedTuple):
    """Scratch space: what is `remaining` of each block's LB_Keogh, and one block's distances."""

    paa: PaaFilter
    remaining: Bytes
    distances: Bytes


def nearest_windows(
    view: IndexView, table: Table, windows: Bytes, rules: HitRules, page_budget: int | None
) -> WindowHits:
    """Do what `WindowIndex.nearest_windows` says, on a `view` of the index in `table`."""
    began = perf_counter()
    layout, rows, blocks = view.layout, len(windows), blocks_of(view.layout.page_size)
    prepared = route.prepare(windows.astype(np.float32), layout)
    in_lanes = aligned((*prepared.planes.shape, BYTE_LANES), np.uint8)
    in_lanes[:] = prepared.planes.astype(np.uint8)[..., None]
    histograms, totals = np.zeros((rows, SATURATED), np.int64), np.zeros(rows, np.int64)
    queries = WindowBatch(
        in_lanes, prepared.boxes, histograms, totals, np.full(rows, SATURATED - 1)
    )

    pages = route.nearest_pages(prepared.points, view, page_budget)

    remaining = aligned((blocks, PARTS, BYTE_LANES), np.uint8)
    scratch = WindowScratch(PaaFilter.empty(layout), remaining, aligned((BYTE_LANES,), np.uint8))
    counts = np.zeros(route.COUNTERS, np.int64)
    room = min(rules.k * HITS_PER_NEIGHBOUR, view.segments) * rows + layout.page_size
    found = [np.zeros((0, 3), np.int64)]

    def read(pages: Ints) -> float:
        """Add the hits in `pages[query]` to `found`. Return the seconds spent in the kernel."""
        visits = _by_page(pages, view.page_count)
        view.page_addresses.look_up(table, visits[:, 1])
        counts[PAGES_REACHED] += len(visits)
        start = perf_counter()
        while len(visits):
            hits = np.empty((room, 3), np.int64)
            size, done = _scan(layout, view.pages, visits, queries, rules, scratch, hits, counts)
            found.append(hits[:size])
            visits = visits[done:]
        return perf_counter() - start

    # The nearest few pages give each window a limit, which rules out many of the others unread.
    seeds = route.seed_pages(view, rules.k)
    scanning = read(pages[:, :seeds])
    if pages[:, seeds:].size:
        limits = queries.limits.astype(np.float64) * (1 + ROUNDING)
        scanning += read(route.within_reach(pages[:, seeds:], view, queries.boxes, limits))

    # Drop the hits that were within the limit when they were found, but are not within the last.
    kept = [hits.compress(hits[:, 2] <= queries.limits.take(hits[:, 0]), axis=0) for hits in found]
    row, segment, distance = np.concatenate(kept).T.copy()
    routing = perf_counter() - began - scanning
    stats = route.stats_of(counts.tolist(), rows * view.page_count, len(row), routing, scanning)
    return WindowHits(row, segment, distance, stats)


def _by_page(pages: Ints, page_count: int) -> Ints:
    """Turn `pages[query, rank]` into (query, page) pairs, with each page's queries together.

    A page is then loaded from memory once. It comes at the best rank that any query gives it, so
    each query still meets its nearest pages early.
    """
    ranks, queries = np.nonzero(pages.T != SKIP)
    numbers = pages[queries, ranks]
    first_visit = np.empty(page_count, np.int64)
    first_visit[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return np.column_stack([queries, numbers]).take(first_visit[numbers].argsort(), axis=0)


@lean_kernel
def _scan(
    layout: PageLayout,
    directory: PageDirectory,
    visits: Ints,
    queries: WindowBatch,
    rules: HitRules,
    scratch: WindowScratch,
    hits: Ints,
    counts: Ints,
) -> tuple[int, int]:
    """Search each (query, page) of `visits`, and write rows of (query, id, distance) to `hits`.

    It stops early if `hits` might overflow. Return how many hits and how many visits were made.
    """
    size, masks = 0, scratch.paa.masks
    for visit in range(len(visits)):
        if size + layout.page_size > len(hits):
            return size, visit
        query, number = visits[visit, 0], visits[visit, 1]
        planes, limit = queries.planes[query], queries.limits[query]
        float_limit = limit * (1 + ROUNDING)
        if not boxes_within(queries.boxes[query], directory.boxes[number], layout, float_limit):
            continue
        start_filter(queries.boxes[query], directory.boxes[number], layout, scratch.paa)
        page = open_page(directory, number, layout)
        next_number = visits[min(visit + 1, len(visits) - 1), 1]
        next_page = open_page(directory, next_number, layout)
        timed = counts[PAGES_READ] % PAGES_PER_TIMING == 0
        counts[PAGES_READ] += 1

        began = ticks() if timed else 0
        counts[AT_LB_PAA] += page.count
        passed = filter_by_lb_paa(page, 0, page.blocks, scratch.paa, layout, float_limit)
        counts[AT_LB_KEOGH] += passed

        after_lb_paa = ticks() if timed else 0
        for block in range(page.blocks):
            if masks[block]:
                samples = pointer(page.samples + block * BLOCK_BYTES, np.uint8)
                bounds = lb_keogh_bytes(samples, planes, scratch.remaining[block])
                masks[block] &= at_most(bounds, limit)

        after_lb_keogh = ticks() if timed else 0
        for block in range(page.blocks):
            if next_number != number:
                # LDTW leaves the memory idle, so fetch a share of the next page with each block.
                share = (next_page.ids - next_page.codes) // page.blocks
                for offset in range(block * share, (block + 1) * share, CACHE_LINE):
                    prefetch(next_page.codes + offset)
            if masks[block]:
                counts[AT_LDTW] += count_bits(masks[block])
                size = _ldtw_into_hits(page, block, query, queries, rules, scratch, hits, size)
        if timed:
            ended = ticks()
            counts[ALL_TICKS] += ended - began
            counts[LB_KEOGH_TICKS] += after_lb_keogh - after_lb_paa
            counts[LDTW_TICKS] += ended - after_lb_keogh
    return size, len(visits)


@helper
def _ldtw_into_hits(
    page: Page,
    block: int,
    query: int,
    queries: WindowBatch,
    rules: HitRules,
    scratch: WindowScratch,
    hits: Ints,
    size: int,
) -> int:
    """Compute LDTW for a block, add its hits after the first `size`, and return the new size."""
    limit, total, histogram = (
        queries.limits[query],
        queries.totals[query],
        queries.histograms[query],
    )
    samples = pointer(page.samples + block * BLOCK_BYTES, np.uint8)
    planes, mask = queries.planes[query], scratch.paa.masks[block]
    distances = ldtw_bytes(samples, planes, scratch.remaining[block], rules.charge, mask, limit)
    mask &= at_most(distances, limit)
    store(scratch.distances, 0, distances)
    while mask:
        lane, mask = take_bit(mask)
        segment = pointer(page.ids, np.int64)[block * BYTE_LANES + lane]
        tag = _tag_of(segment)
        if rules.tags[query, 0] <= tag <= rules.tags[query, 1] and admits(rules.owners, segment):
            hits[size, 0], hits[size, 1], hits[size, 2] = query, segment, scratch.distances[lane]
            histogram[scratch.distances[lane]] += 1
            size, total = size + 1, total + 1
    # Lower the limit for as long as k hits are nearer than it.
    while total - histogram[limit] >= rules.k:
        total -= histogram[limit]
        limit -= 1
    queries.totals[query], queries.limits[query] = total, limit
    return size
