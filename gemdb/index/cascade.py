"""The cascade of lower bounds that finds exact nearest neighbours, as one kernel.

`scan` tests a page's boxes, and then its segments by LB_PAA (stage 1). `refine` takes those that
pass through LB_Keogh (stage 2) and LDTW (stage 3). Each test waits until it has a batch.

Every test compares with the query's *limit*: the summed cost of the k-th nearest so far, which for
the squared cost is the square of its distance. So each neighbour found tightens all the tests.
Where a bound prunes too little to pay for itself it is skipped, and the cascade becomes a scan.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gemdb.dtw.bounds import (
    LOOK_AHEAD_BYTES,
    LOWER,
    UPPER,
    VALUES,
    Floats,
    envelope_scratch,
    fill_envelope,
    lb_keogh,
    prefetch_series,
    read_series,
)
from gemdb.dtw.coarse import CoarseBlock, coarse_ldtw
from gemdb.dtw.jit import helper, lean_kernel, outer_helper
from gemdb.dtw.lanes import FLOAT_LANES
from gemdb.dtw.ldtw import ROUNDING, LdtwBlock, ldtw_block
from gemdb.dtw.machine import first_bits, pointer, prefetch, take_bit, ticks
from gemdb.dtw.metric import BYTE_LANES, FLOAT32, Metric
from gemdb.index.codes import (
    PaaFilter,
    Page,
    admits,
    boxes_within,
    filter_both_ways,
    filter_by_lb_paa,
    open_page,
    owner_of,
    start_filter,
)
from gemdb.index.layout import PageLayout
from gemdb.index.owners import OwnerFilter
from gemdb.index.route import (
    ALL_TICKS,
    AT_LB_KEOGH,
    AT_LB_PAA,
    AT_LDTW,
    COUNTERS,
    LB_KEOGH_TICKS,
    LDTW_TICKS,
    PAGES_REACHED,
    PAGES_READ,
    SKIP,
    PreparedQueries,
)
from gemdb.index.views import ROW_ID_BYTES, Ints, PageDirectory, SampleSource

QUEUE = 64  # Segments that gather for LB_Keogh, while their samples load from memory.
# Series are read twice as fast in the order of their rows. So when this share of a page passes
# LB_PAA, its rows are deferred: they are read after all pages, in order, so many at a time.
DEFER_SHARE = 0.8
DEFERRED_QUEUE = 1024

# LB_Keogh can take the envelope of the query or that of the candidate. Each way has a credit of
# tries, and earns more by the LDTW that it saves. Its cost is given as a width of LDTW's band.
QUERY_ENVELOPE, CANDIDATE_ENVELOPE = range(2)
QUERY_ENVELOPE_CELLS, CANDIDATE_ENVELOPE_CELLS = 6.0, 48.0
FREE_TRIES = 200  # The credit at the start.
RETRY_SHARE = 0.03  # Out of credit, it is still tried this often, since the limit tightens.


class NeighbourHeaps(NamedTuple):
    """What a batch of queries has found so far, no farther away than `farthest`.

    The first `sizes[query]` of `distances[query]` and `ids[query]` are a max-heap, by distance and
    then id. `limits[query]` is the query's limit, and `counts[query]` its counters (see `route`).
    `excluded[query]` is the sorted ids that it must not return.
    """

    distances: Floats
    ids: Ints
    sizes: Ints
    limits: Floats
    farthest: float
    counts: Ints
    excluded: Ints

    @classmethod
    def empty(cls, queries: int, k: int, farthest: float, metric: Metric) -> "NeighbourHeaps":
        """Heaps with room for `k` neighbours of each of so many `queries`."""
        distances, ids = np.empty((queries, k)), np.empty((queries, k), np.int64)
        sizes, counts = np.zeros(queries, np.int64), np.zeros((queries, COUNTERS), np.int64)
        limits = np.array([limit_of(farthest, metric.squared)] * queries)
        return cls(
            distances, ids, sizes, limits, farthest, counts, np.empty((queries, 0), np.int64)
        )


class Refiner(NamedTuple):
    """The settings and the scratch space of `refine`.

    Its caller queues candidates in `addresses` and `strides`, which with `pitch` are as
    `read_series` takes them, and in `ids`. Candidates that are `in_rows` need no entry in `ids`,
    since a row begins with its id.
    Those that pass LB_Keogh wait in the rows of `block`, and their ids in `row_ids`.
    """

    metric: Metric
    in_rows: bool
    pitch: int
    addresses: Ints
    strides: Ints
    ids: Ints
    credits: Floats
    candidate: Floats
    envelope_scratch: Floats
    block: LdtwBlock
    coarse: CoarseBlock
    row_ids: Ints

    @classmethod
    def empty(cls, metric: Metric, samples: SampleSource, pitch: int, queue: int) -> "Refiner":
        """A refiner whose queue has room for `queue` candidates."""
        return cls(
            metric,
            samples.in_rows,
            pitch,
            addresses=np.empty(queue, np.int64),
            strides=np.full(queue, samples.stride),
            ids=np.empty(queue, np.int64),
            credits=np.empty(2),
            candidate=np.empty((3, metric.size)),
            envelope_scratch=envelope_scratch(metric),
            block=LdtwBlock.empty(metric),
            coarse=CoarseBlock.empty(metric),
            row_ids=np.empty(BYTE_LANES, np.int64),
        )


class ScanScratch(NamedTuple):
    """One thread's scratch space for `scan`. `deferred` has a bit for each row of a series."""

    paa: PaaFilter
    deferred: NDArray[np.uint64]
    refiner: Refiner

    @classmethod
    def empty(cls, layout: PageLayout, samples: SampleSource) -> "ScanScratch":
        """Scratch space for pages of `layout`, whose samples are in `samples`."""
        rows = len(samples.chunks) * samples.rows_per_chunk
        queue = DEFERRED_QUEUE + 64 + layout.page_size
        refiner = Refiner.empty(layout.metric, samples, layout.metric.length, queue)
        return cls(PaaFilter.empty(layout), np.zeros(-(-rows // 64), np.uint64), refiner)


@register_jitable
def limit_of(distance: float, squared: bool) -> float:
    """The summed cost that a `distance` stands for, with a margin for rounding."""
    return distance * (distance if squared else 1.0) * (1 + ROUNDING)


@lean_kernel
def scan(
    layout: PageLayout,
    directory: PageDirectory,
    samples: SampleSource,
    owners: OwnerFilter,
    queries: PreparedQueries,
    pages: Ints,
    may_defer: bool,
    scratch: ScanScratch,
    heaps: NeighbourHeaps,
) -> None:
    """Search the pages `pages[query]` in order, and put each query's neighbours in `heaps`.

    Rows are deferred only if `may_defer`. Seed pages must be read at once, to give a limit.
    """
    # One flat loop takes whichever step is due. `refine` is inlined, so with a call in each of
    # several nested loops it would be compiled several times.
    for query in range(len(pages)):
        counts, query_boxes = heaps.counts[query], queries.boxes[query]
        counts[ALL_TICKS] -= ticks()
        reset_credits(scratch.refiner)
        page = Page(0, 0, 0, 0, 0)
        rank = block = queued = waiting = 0
        word = len(scratch.deferred)  # The next to read of `deferred`; its end while it is empty.
        more = True
        while more:
            limit = heaps.limits[query]
            if block < page.blocks:
                # Filter the open page. While there is no limit, take a block at a time, since the
                # neighbours in one may give a limit for the next.
                end = page.blocks if limit < np.inf else block + 1
                filter_by_lb_paa(page, block, end, scratch.paa, layout, limit)
                passed = filter_both_ways(page, block, end, scratch.paa, layout, limit)
                defer = may_defer and samples.in_rows and passed >= DEFER_SHARE * page.count
                word = 0 if defer else word
                while block < end:
                    queued = _queue_block(
                        layout, samples, owners, page, block, defer, scratch, queued
                    )
                    block += 1
            elif rank < pages.shape[1]:
                # Open the next page, unless the R-tree or its own boxes rule it out.
                # Its first codes, and a later page's boxes, load from memory meanwhile.
                number, later = pages[query, rank], pages[query, min(rank + 2, pages.shape[1] - 1)]
                prefetch_series(np.int64(directory.boxes[later].ctypes.data), query_boxes.nbytes)
                rank += 1
                counts[PAGES_REACHED] += number != SKIP
                if number != SKIP and boxes_within(
                    query_boxes, directory.boxes[number], layout, limit
                ):
                    page, block = open_page(directory, number, layout), 0
                    prefetch_series(page.codes, LOOK_AHEAD_BYTES)
                    start_filter(query_boxes, directory.boxes[number], layout, scratch.paa)
                    counts[PAGES_READ] += 1
                    counts[AT_LB_PAA] += page.count
            elif word < len(scratch.deferred):
                word, queued = _queue_deferred(samples, word, scratch, queued)
            else:
                more = False
            if queued >= QUEUE or not more:
                planes = queries.planes[query]
                waiting = refine(planes, scratch.refiner, queued, waiting, more, heaps, query)
                queued = 0
        counts[ALL_TICKS] += ticks()


@helper
def _queue_row(samples: SampleSource, row: int, refiner: Refiner, position: int) -> None:
    """Put a series at this `position` of the queue."""
    chunk, before = divmod(np.uint32(row), np.uint32(samples.rows_per_chunk))
    stride, size = samples.strides[chunk], refiner.candidate.shape[1]
    address = samples.chunks[chunk] + before * (ROW_ID_BYTES + stride * size) + ROW_ID_BYTES
    refiner.addresses[position], refiner.strides[position] = address, stride


@outer_helper
def _queue_block(
    layout: PageLayout,
    samples: SampleSource,
    owners: OwnerFilter,
    page: Page,
    block: int,
    defer: bool,
    scratch: ScanScratch,
    queued: int,
) -> int:
    """Queue or `defer` the segments of a block that passed LB_PAA. Return the queue's length."""
    passed = scratch.paa.masks[block]
    while passed:
        lane, passed = take_bit(passed)
        segment = pointer(page.ids, np.int64)[block * BYTE_LANES + lane]
        row = owner_of(segment)
        if not admits(owners, segment):
            continue
        if defer:
            scratch.deferred[row // 64] |= np.uint64(1) << np.uint64(row % 64)
            continue
        if samples.in_rows:
            _queue_row(samples, row, scratch.refiner, queued)
        else:
            address = page.samples + block * layout.sample_bytes * BYTE_LANES + lane
            scratch.refiner.addresses[queued], scratch.refiner.ids[queued] = address, segment
        queued += 1
    return queued


@outer_helper
def _queue_deferred(
    samples: SampleSource, word: int, scratch: ScanScratch, queued: int
) -> tuple[int, int]:
    """Move deferred rows to the queue, from `word` on. Return the next word and queue's length."""
    while word < len(scratch.deferred) and queued < DEFERRED_QUEUE:
        rows, scratch.deferred[word] = scratch.deferred[word], 0
        while rows:
            bit, rows = take_bit(rows)
            _queue_row(samples, word * 64 + bit, scratch.refiner, queued)
            queued += 1
        word += 1
    return word, queued


@helper
def reset_credits(refiner: Refiner) -> None:
    """Forget how well LB_Keogh has pruned so far."""
    refiner.credits[QUERY_ENVELOPE] = refiner.credits[CANDIDATE_ENVELOPE] = FREE_TRIES


@outer_helper
def refine(
    planes: Floats,
    refiner: Refiner,
    queued: int,
    waiting: int,
    more: bool,
    heaps: NeighbourHeaps,
    query: int,
) -> int:
    """Take the `queued` candidates through LB_Keogh and LDTW, and into the heap of `query`.

    `planes` is the query with its envelope. LDTW runs on full blocks, so some candidates are left
    waiting if there are `more` to come. Return their number, which is the next call's `waiting`.
    """
    metric, counts = refiner.metric, heaps.counts[query]
    # Rows lie scattered in memory, so they are fetched ahead. Other samples are in the cache.
    length, size = metric.length, planes.shape[1]
    ahead, fetched = 1 + LOOK_AHEAD_BYTES // (FLOAT32 * size), 0 if refiner.in_rows else queued
    began, ldtw_ticks = ticks(), 0
    # Translating a row's address takes longer than reading it. In a tight loop, several overlap.
    for item in range(fetched, queued):
        prefetch(refiner.addresses[item] - ROW_ID_BYTES)
    for item in range(queued + 1):  # The extra turn is for a last block that is not full.
        if item < queued:
            while fetched < min(item + ahead, queued):
                prefetch_series(refiner.addresses[fetched], size * refiner.strides[fetched])
                fetched += 1
            address, values = refiner.addresses[item], refiner.block.rows[waiting, :size]
            read_series(address, refiner.strides[item], refiner.pitch, length, metric, values)
            if _passes_lb_keogh(values, planes, refiner, heaps.limits[query]):
                if refiner.in_rows:
                    refiner.row_ids[waiting] = pointer(address - ROW_ID_BYTES, np.int64)[0]
                else:
                    refiner.row_ids[waiting] = refiner.ids[item]
                waiting += 1
        if waiting == BYTE_LANES or (item == queued and waiting > 0 and not more):
            ldtw_ticks -= ticks()
            _ldtw_into_heap(planes[VALUES], refiner, waiting, heaps, query)
            ldtw_ticks += ticks()
            counts[AT_LDTW] += waiting
            waiting = 0
    counts[AT_LB_KEOGH] += queued
    counts[LB_KEOGH_TICKS] += ticks() - began - ldtw_ticks
    counts[LDTW_TICKS] += ldtw_ticks
    return waiting


@outer_helper
def _passes_lb_keogh(values: Floats, query: Floats, refiner: Refiner, limit: float) -> bool:
    """Whether LB_Keogh, each way round in which it is worth computing, is within `limit`."""
    metric, credits, candidate = refiner.metric, refiner.credits, refiner.candidate
    band = 2 * metric.radius + 1
    if limit == np.inf:
        return True
    credits[QUERY_ENVELOPE] += RETRY_SHARE
    if credits[QUERY_ENVELOPE] >= 1:
        credits[QUERY_ENVELOPE] -= 1
        if lb_keogh(values, query[LOWER], query[UPPER], metric.squared) > limit:
            credits[QUERY_ENVELOPE] += (band + QUERY_ENVELOPE_CELLS) / QUERY_ENVELOPE_CELLS
            return False
    credits[CANDIDATE_ENVELOPE] += RETRY_SHARE
    if band > CANDIDATE_ENVELOPE_CELLS and credits[CANDIDATE_ENVELOPE] >= 1:
        credits[CANDIDATE_ENVELOPE] -= 1
        fill_envelope(values, metric, refiner.envelope_scratch, candidate)
        if lb_keogh(query[VALUES], candidate[LOWER], candidate[UPPER], metric.squared) > limit:
            credits[CANDIDATE_ENVELOPE] += band / CANDIDATE_ENVELOPE_CELLS
            return False
    return True


@outer_helper
def _ldtw_into_heap(
    values: Floats, refiner: Refiner, count: int, heaps: NeighbourHeaps, query: int
) -> None:
    """Take the first `count` rows of the block through the coarse LDTW, and then the exact one."""
    metric, block = refiner.metric, refiner.block
    limit, left = heaps.limits[query], first_bits(count)
    if limit < np.inf:
        left = coarse_ldtw(values, block.rows, refiner.coarse, metric, count, limit)
    while left:
        lanes = 0
        while left and lanes < FLOAT_LANES:
            block.members[lanes], left = take_bit(left)
            lanes += 1
        passed = ldtw_block(values, block, metric, lanes, heaps.limits[query], False)
        _keep_nearest(refiner, passed, heaps, query)


@outer_helper
def _keep_nearest(refiner: Refiner, passed: np.uint64, heaps: NeighbourHeaps, query: int) -> None:
    """Offer the heap each lane of the block that has a bit in `passed`, and lower the limit."""
    metric, block = refiner.metric, refiner.block
    distances, ids, size = heaps.distances[query], heaps.ids[query], heaps.sizes[query]
    while passed:
        lane, passed = take_bit(passed)
        distance = math.sqrt(block.sums[lane]) if metric.squared else block.sums[lane]
        id = refiner.row_ids[block.members[lane]]
        if distance <= heaps.farthest and not _is_among(id, heaps.excluded[query]):
            size = _push(distances, ids, size, distance, id)
    heaps.sizes[query] = size
    if size == len(ids):
        limit = limit_of(distances[0], metric.squared)
        if limit < heaps.limits[query]:  # Another thread may have set a lower one.
            heaps.limits[query] = limit


@helper
def _is_among(id: int, sorted_ids: Ints) -> bool:
    low, high = 0, len(sorted_ids)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sorted_ids[middle] < id else (low, middle)
    return low < len(sorted_ids) and sorted_ids[low] == id


@helper
def _push(distances: Floats, ids: Ints, size: int, distance: float, id: int) -> int:
    """Add a neighbour to a heap, in place of the farthest if it is full. Return the new size."""
    hole = size
    if size == len(ids):
        if not _ranks_after(distances[0], ids[0], distance, id):
            return size
        # Move the hole that the farthest leaves down to a leaf. The newcomer rises from there.
        hole = 0
        while 2 * hole + 1 < size:
            left, right = 2 * hole + 1, min(2 * hole + 2, size - 1)
            is_right = _ranks_after(distances[right], ids[right], distances[left], ids[left])
            child = right if is_right else left
            distances[hole], ids[hole] = distances[child], ids[child]
            hole = child
    while hole > 0:
        parent = (hole - 1) // 2
        if not _ranks_after(distance, id, distances[parent], ids[parent]):
            break
        distances[hole], ids[hole] = distances[parent], ids[parent]
        hole = parent
    distances[hole], ids[hole] = distance, id
    return min(size + 1, len(ids))


@helper
def _ranks_after(distance: float, id: int, other_distance: float, other_id: int) -> bool:
    return distance > other_distance or (distance == other_distance and id > other_id)
