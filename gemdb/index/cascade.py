"""The adaptive multi-level filter: exact nearest neighbours, as one kernel.

Segments pass from the transformed envelope distance to the envelope distance to LDTW. Each stage
waits for a batch, and each answer found tightens the limit for all three. Where a bound prunes too
little to pay for itself, the filter turns into a plain scan.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import (
    FLOAT32,
    LOOK_AHEAD_BYTES,
    LOWER,
    UPPER,
    VALUES,
    Floats,
    envelope_distance,
    envelope_work,
    fill_envelope,
    prefetch_series,
    read_series,
)
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import FLOAT_LANES
from gemdb.dtw.ldtw import ROUNDING, Block, warp_block
from gemdb.dtw.machine import at, prefetch, take_bit, ticks
from gemdb.dtw.metric import BYTE_LANES, Metric
from gemdb.index import ids
from gemdb.index.codes import Page, Sieve, admits, fit_sieve, open_page, sift
from gemdb.index.heap import offer
from gemdb.index.layout import PageLayout
from gemdb.index.owners import Admission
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
from gemdb.index.snapshot import Pages
from gemdb.index.views import LABEL_BYTES, Ints

QUEUE = 32  # Segments that gather for the envelope distance, while their samples load.
SWEEP_QUEUE = 1024
# Series are read twice as fast in the order of their rows. So when this share of a page passes
# stage 1, its rows are put off for one sweep at the end.
SWEEP_SHARE = 0.8
# What each side of the envelope distance costs, as a width of LDTW's band. A side is tried while
# it has saved more than that, and now and then besides, since the limit tightens.
QUERY_ENVELOPE_CELLS, OWN_ENVELOPE_CELLS = 2.0, 16.0
FREE_TRIES = 200
RETRY_SHARE = 0.03
QUERY_SIDE, OWN_SIDE = range(2)


class Source(NamedTuple):
    """An index, and the owners in it that count. Series are in `chunks` of `rows` rows each."""

    layout: PageLayout
    pages: Pages
    chunks: Ints
    rows: int
    admission: Admission


class Best(NamedTuple):
    """For each query, a heap of `sizes` neighbours no farther than `farthest`, and its counters.

    `limits` bounds the summed cost of any segment that can still enter. Threads may share it.
    """

    distances: Floats
    ids: Ints
    sizes: Ints
    limits: Floats
    farthest: float
    counts: Ints


class Work(NamedTuple):
    """Scratch space: the queue for stage 2, the rows put off, and the block for stage 3."""

    sieve: Sieve
    addresses: Ints
    ids: Ints
    put_off: NDArray[np.uint64]
    credits: Floats
    outline: Floats
    envelope: Floats
    block: Block
    lane_ids: Ints

    @classmethod
    def empty(cls, layout: PageLayout, rows: int) -> "Work":
        metric = layout.metric
        addresses, ids = np.empty((2, SWEEP_QUEUE + BYTE_LANES + layout.page_size), np.int64)
        return cls(
            Sieve.empty(layout),
            addresses,
            ids,
            np.zeros(-(-rows // BYTE_LANES), np.uint64),
            np.empty(2),
            np.empty((3, metric.length)),
            envelope_work(metric),
            Block.empty(metric),
            np.empty(FLOAT_LANES, np.int64),
        )


_owner_of = helper(ids.owner_of)


@lean_kernel
def scan(
    source: Source,
    visits: Ints,
    outlines: Floats,
    spans: Floats,
    best: Best,
    work: Work,
    seeds: bool,
) -> None:
    """Offer `best` the segments in the pages `visits[query]`. `seeds` are never put off."""
    layout, pages = source.layout, source.pages
    for query in range(len(visits)):
        count = best.counts[query]
        count[ALL_TICKS] -= ticks()
        work.credits[QUERY_SIDE] = work.credits[OWN_SIDE] = FREE_TRIES
        page = Page(0, 0, 0, 0, 0)
        visit = block = lanes = queued = 0
        word = len(work.put_off)
        more = True
        while more:
            limit = best.limits[query]
            if block < page.blocks:
                # Until there is a limit, one block at a time: the next may be sifted with one.
                end = page.blocks if limit < np.inf else block + 1
                passed = sift(page, block, end, work.sieve, layout, limit)
                later = not seeds and not layout.sample_bytes and passed >= SWEEP_SHARE * page.count
                word = 0 if later else word
                while block < end:
                    queued = _enqueue(source, page, block, later, work, queued)
                    block += 1
            elif visit < visits.shape[1]:
                number = visits[query, visit]
                visit += 1
                if number != SKIP and fit_sieve(
                    spans[query], pages.boxes[number], layout, limit, work.sieve
                ):
                    page = open_page(pages.addresses[number], pages.counts[number], layout)
                    block = 0
                    count[PAGES] += 1
                    count[SIFTED] += page.count
            elif word < len(work.put_off):
                word, queued = _sweep(source, word, work, queued)
            else:
                more = False
            if queued >= QUEUE or not more:
                lanes = _refine(outlines[query], layout, work, queued, lanes, more, best, query)
                queued = 0
        count[ALL_TICKS] += ticks()


@helper
def _row_address(source: Source, row: int) -> int:
    chunk, place = divmod(np.uint32(row), np.uint32(source.rows))
    return (
        source.chunks[chunk] + place * (LABEL_BYTES + 4 * source.layout.metric.length) + LABEL_BYTES
    )


@helper
def _enqueue(source: Source, page: Page, block: int, later: bool, work: Work, queued: int) -> int:
    """Queue the segments of a block that passed stage 1, or put them off for `later`."""
    stored, passed = source.layout.sample_bytes, work.sieve.masks[block]
    while passed:
        lane, passed = take_bit(passed)
        segment = at(page.ids, np.int64)[block * BYTE_LANES + lane]
        row = _owner_of(segment)
        if not admits(source.admission, segment):
            continue
        if later:
            work.put_off[row // BYTE_LANES] |= np.uint64(1) << np.uint64(row % BYTE_LANES)
            continue
        if stored:
            address = page.samples + block * stored * BYTE_LANES + lane
        else:
            address = _row_address(source, row)
            prefetch(address - LABEL_BYTES)
        work.addresses[queued], work.ids[queued] = address, segment
        queued += 1
    return queued


@helper
def _sweep(source: Source, word: int, work: Work, queued: int) -> tuple[int, int]:
    """Queue rows that were put off, from a `word` of their bitmap on, and clear their bits."""
    while word < len(work.put_off) and queued < SWEEP_QUEUE:
        rows, work.put_off[word] = work.put_off[word], 0
        while rows:
            bit, rows = take_bit(rows)
            work.addresses[queued] = _row_address(source, word * BYTE_LANES + bit)
            queued += 1
        word += 1
    return word, queued


@helper
def _refine(
    outline: Floats,
    layout: PageLayout,
    work: Work,
    queued: int,
    lanes: int,
    more: bool,
    best: Best,
    query: int,
) -> int:
    """Stages 2 and 3 on the queue. Return the lanes left waiting, if there is `more` to come."""
    metric, count = layout.metric, best.counts[query]
    stride = BYTE_LANES if layout.sample_bytes else FLOAT32
    ahead, fetched = (
        1 + LOOK_AHEAD_BYTES // (4 * metric.length),
        queued if layout.sample_bytes else 0,
    )
    began, warping = ticks(), 0
    for item in range(queued + 1):
        if item < queued:
            while fetched < min(item + ahead, queued):
                prefetch_series(work.addresses[fetched], metric.length)
                fetched += 1
            address, values = work.addresses[item], work.block.rows[lanes, : metric.length]
            read_series(address, stride, metric, values)
            limit = best.limits[query]
            bound = envelop(values, outline, metric, work, limit)
            if bound <= limit:
                label = (
                    work.ids[item]
                    if layout.sample_bytes
                    else at(address - LABEL_BYTES, np.int64)[0]
                )
                work.block.sums[lanes], work.lane_ids[lanes] = bound, label
                lanes += 1
        if lanes == FLOAT_LANES or (item == queued and lanes > 0 and not more):
            warping -= ticks()
            _warp(outline, metric, work, lanes, best, query)
            warping += ticks()
            count[WARPED] += lanes
            lanes = 0
    count[ENVELOPED] += queued
    count[ENVELOPE_TICKS] += ticks() - began - warping
    count[WARP_TICKS] += warping
    return lanes


@helper
def envelop(values: Floats, query: Floats, metric: Metric, work: Work, limit: float) -> float:
    """Stage 2: the distance from the query's envelope; 0 if untried, and infinite if pruned."""
    credits, cells, own = work.credits, 2 * metric.radius + 1, work.outline
    bound = 0.0
    if limit == np.inf:
        return bound
    credits[QUERY_SIDE] += RETRY_SHARE
    if credits[QUERY_SIDE] >= 1:
        credits[QUERY_SIDE] -= 1
        bound = envelope_distance(values, query[LOWER], query[UPPER], metric.squared)
        if bound > limit:
            credits[QUERY_SIDE] += (cells + QUERY_ENVELOPE_CELLS) / QUERY_ENVELOPE_CELLS
            return np.inf
    credits[OWN_SIDE] += RETRY_SHARE
    if cells > OWN_ENVELOPE_CELLS and credits[OWN_SIDE] >= 1:
        credits[OWN_SIDE] -= 1
        fill_envelope(values, metric.radius, work.envelope, own)
        if envelope_distance(query[VALUES], own[LOWER], own[UPPER], metric.squared) > limit:
            credits[OWN_SIDE] += cells / OWN_ENVELOPE_CELLS
            return np.inf
    return bound


@helper
def _warp(outline: Floats, metric: Metric, work: Work, lanes: int, best: Best, query: int) -> None:
    """Stage 3, on a block."""
    distances, ids, size = best.distances[query], best.ids[query], best.sizes[query]
    passed = warp_block(outline, work.block, metric, lanes, best.limits[query])
    while passed:
        lane, passed = take_bit(passed)
        distance = math.sqrt(work.block.sums[lane]) if metric.squared else work.block.sums[lane]
        if distance <= best.farthest:
            size = offer(distances, ids, size, distance, work.lane_ids[lane])
    best.sizes[query] = size
    if size == len(ids):
        limit = (distances[0] ** 2 if metric.squared else distances[0]) * (1 + ROUNDING)
        if limit < best.limits[query]:
            best.limits[query] = limit
