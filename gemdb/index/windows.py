"""The nearest stored windows for each of a hum's windows: stages 1 to 3 in lanes of bytes."""

from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import Floats
from gemdb.dtw.bytewise import LENGTH, PARTS, SATURATED, Bytes, envelope_distances, warp_bytes
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import at_most, store
from gemdb.dtw.ldtw import ROUNDING, aligned
from gemdb.dtw.machine import CACHE_LINE, at, count_bits, prefetch, take_bit, ticks
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index import ids, route
from gemdb.index.codes import Page, Sieve, admits, fit_sieve, open_page, sift
from gemdb.index.layout import PageLayout, blocks_of
from gemdb.index.owners import Admission
from gemdb.index.results import WindowHits
from gemdb.index.route import (
    ALL_TICKS,
    ENVELOPE_TICKS,
    ENVELOPED,
    PAGES,
    SIFTED,
    SKIP,
    WARP_TICKS,
    WARPED,
)
from gemdb.index.snapshot import Pages, Snapshot
from gemdb.index.views import Ints

Masks = NDArray[np.uint64]

HITS_PER_NEIGHBOUR = 6  # Room for hits that a later limit rules out. It grows when it is short.
PAGES_PER_TIMING = 7  # Reading the clock on every page would cost a tenth of the scan.
BLOCK_BYTES = LENGTH * BYTE_LANES


class Wanted(NamedTuple):
    """The `k` nearest with a tag in `tags[query]`, inclusive, and an owner that is admitted."""

    k: int
    charge: int
    tags: Bytes
    admission: Admission


class Queries(NamedTuple):
    """A batch of windows, and how many hits each has at each distance up to its limit."""

    outlines: Bytes
    spans: Floats
    histograms: Ints
    totals: Ints
    limits: Ints


class Work(NamedTuple):
    """Scratch space, with a row for each block of a page."""

    sieve: Sieve
    to_come: Bytes
    distances: Bytes


def nearest_windows(
    snapshot: Snapshot,
    tree: route.TreeSource,
    resolve: Callable[[Ints | None], None],
    windows: Bytes,
    wanted: Wanted,
    page_budget: int | None,
) -> WindowHits:
    """`resolve` looks up the addresses of some pages, or of all."""
    began = perf_counter()
    layout, rows = snapshot.layout, len(windows)
    probes = route.probes_of(windows.astype(np.float32), layout)
    in_lanes = aligned((*probes.outlines.shape, BYTE_LANES), np.uint8)
    in_lanes[:] = probes.outlines.astype(np.uint8)[..., None]
    queries = Queries(
        in_lanes,
        probes.spans,
        np.zeros((rows, SATURATED), np.int64),
        np.zeros(rows, np.int64),
        np.full(rows, SATURATED - 1),
    )
    allowed = np.zeros((0, blocks_of(layout.page_size)), np.uint64)
    if wanted.admission.only:
        resolve(None)
        allowed = np.zeros((len(snapshot.spreads), allowed.shape[1]), np.uint64)
        _mask_admitted(layout, snapshot.pages, wanted.admission, allowed)
    order = _choose_pages(snapshot, probes.points, allowed, page_budget)

    work = Work(
        Sieve.empty(layout),
        aligned((allowed.shape[1], PARTS, BYTE_LANES), np.uint8),
        aligned((BYTE_LANES,), np.uint8),
    )
    counts = np.zeros(route.COUNTERS, np.int64)
    room = min(wanted.k * HITS_PER_NEIGHBOUR, snapshot.segments) * rows + layout.page_size
    found = [np.zeros((0, 3), np.int64)]

    def read(order: Ints) -> float:
        visits = _by_page(order, len(snapshot.spreads))
        resolve(visits[:, 1])
        start = perf_counter()
        while len(visits):
            hits = np.empty((room, 3), np.int64)
            size, done = _scan(
                layout, snapshot.pages, allowed, visits, queries, wanted, work, hits, counts
            )
            found.append(hits[:size])
            visits = visits[done:]
        return perf_counter() - start

    seeds = route.seed_pages(snapshot, wanted.k)
    scanning = read(order[:, :seeds])
    if order[:, seeds:].size:
        limits = queries.limits.astype(np.float64) * (1 + ROUNDING)
        scanning += read(
            route.within_reach(order[:, seeds:], snapshot, tree, queries.spans, limits)
        )
    kept = [hits.compress(hits[:, 2] <= queries.limits.take(hits[:, 0]), axis=0) for hits in found]
    row, ids, distance = np.concatenate(kept).T.copy()
    routing = perf_counter() - began - scanning
    pages = rows * len(snapshot.spreads)
    return WindowHits(
        row, ids, distance, route.stats_of(counts.tolist(), pages, len(ids), routing, scanning)
    )


def _by_page(order: Ints, pages: int) -> Ints:
    """(query, page) pairs with each page's queries together, so that memory sends it once.

    A page comes as early as any query has it, so each query still meets its nearest pages early.
    """
    ranks, queries = np.nonzero(order.T != SKIP)
    numbers = order[queries, ranks]
    turns = np.empty(pages, np.int64)
    turns[numbers[::-1]] = np.arange(len(numbers))[::-1]
    return np.column_stack([queries, numbers]).take(turns[numbers].argsort(), axis=0)


def _choose_pages(
    snapshot: Snapshot, points: route.Points, allowed: Masks, budget: int | None
) -> Ints:
    if not len(allowed):
        return route.nearest_pages(points, snapshot, budget)
    admitted = np.bitwise_count(allowed).sum(axis=1)
    if budget is not None:
        # The budget is for admitted segments, so that the fewer they are, the farther it reaches.
        budget = -(-budget * snapshot.segments // max(1, int(admitted.sum())))
    return route.nearest_pages(points, snapshot, budget, np.flatnonzero(admitted))


_tag_of = helper(ids.tag_of)


@lean_kernel
def _mask_admitted(layout: PageLayout, pages: Pages, admission: Admission, allowed: Masks) -> None:
    for number in range(len(allowed)):
        page = open_page(pages.addresses[number], pages.counts[number], layout)
        for place in range(page.count):
            if admits(admission, at(page.ids, np.int64)[place]):
                allowed[number, place // BYTE_LANES] |= np.uint64(1) << np.uint64(
                    place % BYTE_LANES
                )


@lean_kernel
def _scan(
    layout: PageLayout,
    pages: Pages,
    allowed: Masks,
    visits: Ints,
    queries: Queries,
    wanted: Wanted,
    work: Work,
    hits: Ints,
    counts: Ints,
) -> tuple[int, int]:
    """Fill `hits` with (query, id, distance) while there is room. Count the hits and the visits."""
    size, masks = 0, work.sieve.masks
    for visit in range(len(visits)):
        if size + layout.page_size > len(hits):
            return size, visit
        query, number = visits[visit, 0], visits[visit, 1]
        outline, limit = queries.outlines[query], queries.limits[query]
        loose = limit * (1 + ROUNDING)
        if not fit_sieve(queries.spans[query], pages.boxes[number], layout, loose, work.sieve):
            continue
        page = open_page(pages.addresses[number], pages.counts[number], layout)
        following = visits[min(visit + 1, len(visits) - 1), 1]
        coming = open_page(pages.addresses[following], pages.counts[following], layout)
        timed = counts[PAGES] % PAGES_PER_TIMING == 0
        began = ticks() if timed else 0
        for block in range(page.blocks if len(allowed) else 0):
            masks[block] = allowed[number, block]
            counts[SIFTED] += count_bits(masks[block])
        counts[SIFTED] += 0 if len(allowed) else page.count
        counts[ENVELOPED] += sift(page, 0, page.blocks, work.sieve, layout, loose)
        counts[PAGES] += 1
        sifted = ticks() if timed else 0
        for block in range(page.blocks):
            if masks[block]:
                samples = at(page.samples + block * BLOCK_BYTES, np.uint8)
                bounds = envelope_distances(samples, outline, work.to_come[block])
                masks[block] &= at_most(bounds, limit)
        enveloped = ticks() if timed else 0
        for block in range(page.blocks):
            if following != number and not len(allowed):
                share = (coming.ids - coming.codes) // page.blocks
                for offset in range(block * share, (block + 1) * share, CACHE_LINE):
                    prefetch(coming.codes + offset)
            if masks[block]:
                counts[WARPED] += count_bits(masks[block])
                size = _warp(page, block, query, queries, wanted, work, hits, size)
        if timed:
            ended = ticks()
            counts[ALL_TICKS] += ended - began
            counts[ENVELOPE_TICKS] += enveloped - sifted
            counts[WARP_TICKS] += ended - enveloped
    return size, len(visits)


@helper
def _warp(
    page: Page,
    block: int,
    query: int,
    queries: Queries,
    wanted: Wanted,
    work: Work,
    hits: Ints,
    size: int,
) -> int:
    """Stage 3 on a block: note its hits, and lower the limit while `k` hits are nearer."""
    limit, histogram, mask = (
        queries.limits[query],
        queries.histograms[query],
        work.sieve.masks[block],
    )
    samples = at(page.samples + block * BLOCK_BYTES, np.uint8)
    outline = queries.outlines[query]
    distances = warp_bytes(samples, outline, work.to_come[block], wanted.charge, mask, limit)
    mask &= at_most(distances, limit)
    store(work.distances, 0, distances)
    total = queries.totals[query]
    while mask:
        lane, mask = take_bit(mask)
        segment = at(page.ids, np.int64)[block * BYTE_LANES + lane]
        tag = _tag_of(segment)
        if wanted.tags[query, 0] <= tag <= wanted.tags[query, 1] and admits(
            wanted.admission, segment
        ):
            hits[size, 0], hits[size, 1], hits[size, 2] = query, segment, work.distances[lane]
            histogram[work.distances[lane]] += 1
            size, total = size + 1, total + 1
    while total - histogram[limit] >= wanted.k:
        total -= histogram[limit]
        limit -= 1
    queries.totals[query], queries.limits[query] = total, limit
    return size
