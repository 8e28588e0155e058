"""LB_PAA on a page's boxes and on its segments: the second half of stage 1.

LB_PAA, or the transformed envelope distance, is LB_Keogh on the frames of the PAA. It is taken both
ways round, and a page has a bounding box for each. The box POINTS holds the segments' PAA points,
which are compared with the PAA of the query's envelope. The box ENVELOPES holds the PAA of the
segments' envelopes, which is compared with the query's PAA point.

A page stores each of these values as a byte, its *code*, on a scale that its box sets. So the
bounds are equally tight at any offset and size of the data.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, gap_cost
from gemdb.dtw.coarse import CODES
from gemdb.dtw.jit import helper, lean_kernel, outer_helper
from gemdb.dtw.lanes import at_most, broadcast, load, maximum, store, widen
from gemdb.dtw.ldtw import ROUNDING, add_cost, aligned
from gemdb.dtw.machine import CACHE_LINE, channels_of, count_bits, first_bits, pointer, prefetch
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index import ids
from gemdb.index.layout import Bytes, PageLayout, blocks_of
from gemdb.index.owners import OwnerFilter
from gemdb.index.views import PageDirectory

LOW, HIGH = range(2)  # The corners of a box.
POINTS, ENVELOPES = range(2)  # The boxes of a page.
BOX_CODES = 200  # The codes across a box's widest side. The rest are for queries just outside it.
TOP_CODE = 255
MAX_SUM = 65535  # Where a sum of codes' costs saturates.
MOST_WEIGHT = 128  # A gap of codes times this still fits in an int16.
LANES_FOR_ENVELOPES = 3  # A block's envelopes take about as long to read as this many series.
IDS_A_LINE = CACHE_LINE // 8

owner_of = helper(ids.owner_of)  # For kernels.


class Page(NamedTuple):
    """The addresses of a page's three parts (see `PageLayout`), and its segments and blocks."""

    codes: int
    samples: int
    ids: int
    count: int  # type: ignore[assignment]
    blocks: int


class PaaFilter(NamedTuple):
    """The state of LB_PAA for one query on one page.

    `codes[box, LOW/HIGH, frame]` is the query's boxes on the page's scales, and `steps[box]` is the
    size of one code. `masks[block]` has a bit for each segment that may still pass. `above` and
    `below` are scratch space for `filter_both_ways`.
    """

    codes: Bytes
    steps: Floats
    masks: NDArray[np.uint64]
    above: NDArray[np.uint16]
    below: NDArray[np.uint16]

    @classmethod
    def empty(cls, layout: PageLayout) -> "PaaFilter":
        """A filter for pages of `layout`. Call `start_filter` for each page."""
        codes = np.empty((layout.boxes, 2, layout.frames), np.uint8)
        masks = np.empty(blocks_of(layout.page_size), np.uint64)
        above, below = aligned((2, layout.frames + 1, BYTE_LANES), np.uint16)
        return cls(codes, np.empty(layout.boxes), masks, above, below)


@helper
def open_page(directory: PageDirectory, number: int, layout: PageLayout) -> Page:
    """Where the parts of the page with this `number` are."""
    codes, count = directory.addresses[number], directory.counts[number]
    blocks = (count + BYTE_LANES - 1) // BYTE_LANES
    samples = codes + blocks * BYTE_LANES * layout.planes * layout.frames
    return Page(codes, samples, samples + blocks * BYTE_LANES * layout.sample_bytes, count, blocks)


@helper
def admits(owners: OwnerFilter, segment: int) -> bool:
    """Whether a query may return the segment with the id `segment`."""
    owner = owner_of(segment)
    marked = owner >> 3 < len(owners.marked) and owners.marked[owner >> 3] >> (owner & 7) & 1
    return (marked != 0) == owners.only


@helper
def _codes_per_unit(box: Floats) -> float:
    widest = 0.0
    for frame in range(box.shape[1]):
        widest = max(widest, box[HIGH, frame] - box[LOW, frame])
    return BOX_CODES / widest if widest > 0 else 1.0


@helper
def _code(value: float, box: Floats, frame: int, scale: float, offset: int) -> int:
    """The code of `value`, rounded down, plus `offset`. Clamping can only shrink a gap."""
    code = np.floor((value - box[LOW, frame]) * scale) + ((TOP_CODE - BOX_CODES) // 2 + offset)
    code = code if code > 0 else 0.0
    return np.int32(code if code < TOP_CODE else TOP_CODE)  # type: ignore[return-value]


@lean_kernel
def encode(paa: Floats, boxes: Floats, centre: Floats, codes: Bytes) -> float:
    """Turn a page's `paa[segment, plane, frame]` into `codes` of that shape. Return its spread.

    It also fills `boxes`, which must start as empty intervals, and `centre`, which starts at zero.
    `PageLayout.summary` explains those.
    """
    count, planes, frames = paa.shape
    for segment in range(count):
        for frame in range(frames):
            centre[frame] += paa[segment, VALUES, frame] / count
        for plane in range(planes):
            box = boxes[min(plane, ENVELOPES)]
            for frame in range(frames):
                value, low, high = paa[segment, plane, frame], box[LOW, frame], box[HIGH, frame]
                box[LOW, frame] = value if value < low else low
                box[HIGH, frame] = value if value > high else high
    for plane in range(planes):
        box = boxes[min(plane, ENVELOPES)]
        scale = _codes_per_unit(box)
        for segment in range(count):
            for frame in range(frames):
                value = paa[segment, plane, frame]
                codes[segment, plane, frame] = _code(value, box, frame, scale, 0)
    squares = 0.0
    for segment in range(count):
        for frame in range(frames):
            offset = paa[segment, VALUES, frame] - centre[frame]
            squares += offset * offset
    return math.sqrt(squares / count)


@helper
def _frame_width(layout: PageLayout) -> int:
    return (layout.metric.length * channels_of(layout.metric) + layout.frames - 1) // layout.frames


@helper
def _cost_of(gap: float, layout: PageLayout) -> float:
    """What a `gap` in one frame adds to LB_PAA."""
    return _frame_width(layout) * (gap * gap if layout.metric.squared else gap)


@helper
def boxes_within(query_boxes: Floats, page_boxes: Floats, layout: PageLayout, limit: float) -> bool:
    """Whether LB_PAA between a query's and a page's boxes (their MINDIST) is within `limit`."""
    for box in range(len(page_boxes)):
        query, page, total = query_boxes[box], page_boxes[box], 0.0
        for frame in range(layout.frames):
            above = page[LOW, frame] - query[HIGH, frame]
            below = query[LOW, frame] - page[HIGH, frame]
            total += gap_cost(above if above > below else below, layout.metric.squared)
        if total * _frame_width(layout) > limit:
            return False
    return True


@helper
def start_filter(
    query_boxes: Floats, page_boxes: Floats, layout: PageLayout, paa: PaaFilter
) -> None:
    """Put a query's boxes on the scales of a page, and mark all of its segments as candidates."""
    for box in range(len(page_boxes)):
        query, page = query_boxes[box], page_boxes[box]
        scale = _codes_per_unit(page)
        paa.steps[box] = 1 / scale
        for corner in range(2):
            outward = 2 * corner - 1  # One code, which makes up for rounding and keeps the bound.
            for frame in range(layout.frames):
                code = _code(query[corner, frame], page, frame, scale, outward)
                paa.codes[box, corner, frame] = code
    for block in range(len(paa.masks)):
        paa.masks[block] = ~np.uint64(0)


@helper
def filter_by_lb_paa(
    page: Page, first: int, end: int, paa: PaaFilter, layout: PageLayout, limit: float
) -> int:
    """Clear the bits in `paa.masks[first:end]` of segments beyond `limit`. Count those left.

    This takes LB_PAA one way round: the segments' points against the query's envelope.
    """
    frames, masks = layout.frames // channels_of(layout.metric), paa.masks
    block_bytes = layout.frames * BYTE_LANES
    lows, highs = paa.codes[POINTS, LOW], paa.codes[POINTS, HIGH]
    # Each channel's sum is halved so often that all of them fit in the room of one.
    halvings = 0
    while 1 << halvings < channels_of(layout.metric):
        halvings += 1
    code_limit = limit * (1 + ROUNDING) / (_cost_of(paa.steps[POINTS], layout) * (1 << halvings))
    masks[page.blocks - 1] &= first_bits(page.count - (page.blocks - 1) * BYTE_LANES)
    left = 0
    for block in range(first, end):
        if masks[block] and code_limit < MAX_SUM:
            # Waiting for memory is most of the work, so a later block is fetched during this one.
            ahead = page.codes + _next_block(page, block + 2, masks, 1) * block_bytes
            points = pointer(page.codes + block * block_bytes, np.uint8)
            total = broadcast(np.uint16(0))
            for start in range(0, layout.frames, frames):
                channel = broadcast(np.uint16(0))
                for frame in range(start, start + frames):
                    prefetch(ahead + frame * BYTE_LANES)
                    point = load(points, frame * BYTE_LANES)
                    above = point - broadcast(highs[np.uint64(frame)])
                    gap = widen(maximum(above, broadcast(lows[np.uint64(frame)]) - point))
                    channel = channel + (gap * gap if layout.metric.squared else gap)
                total = total + (channel >> broadcast(np.uint16(halvings)))
            masks[block] &= at_most(total, np.uint16(code_limit))
        left += count_bits(masks[block])
        if layout.planes == 1:  # Otherwise `filter_both_ways` is still to come.
            _prefetch_ids(page, block, masks[block])
    return left


@helper
def _next_block(page: Page, block: int, masks: NDArray[np.uint64], fewest: int) -> int:
    """The first block from this one on that has at least `fewest` segments left, or the last."""
    while block < page.blocks and count_bits(masks[block]) < fewest:
        block += 1
    return block if block < page.blocks else page.blocks - 1


@outer_helper
def filter_both_ways(
    page: Page, first: int, end: int, paa: PaaFilter, layout: PageLayout, limit: float
) -> int:
    """Like `filter_by_lb_paa`, but by a tighter bound that reads the segments' envelopes too."""
    masks, block_bytes, left = paa.masks, layout.frames * BYTE_LANES, 0
    code_limit, weights = _common_scale(paa, layout, limit)
    for block in range(first, end):
        if count_bits(masks[block]) >= LANES_FOR_ENVELOPES and code_limit < MAX_SUM:
            following = _next_block(page, block + 1, masks, LANES_FOR_ENVELOPES)
            starts = page.codes + block * block_bytes, page.codes + following * block_bytes
            plane_bytes = page.blocks * block_bytes
            if layout.metric.squared:  # Each copy of the call is compiled for one cost.
                total = _sum_both_ways(starts, plane_bytes, paa, layout, weights, True)
            else:
                total = _sum_both_ways(starts, plane_bytes, paa, layout, weights, False)
            masks[block] &= at_most(total, np.uint16(code_limit))
        left += count_bits(masks[block])
        _prefetch_ids(page, block, masks[block])
    return left


@outer_helper
def _sum_both_ways(
    starts: tuple[int, int],
    plane_bytes: int,
    paa: PaaFilter,
    layout: PageLayout,
    weights: Any,
    squared: bool,
) -> Any:
    """The bound for each lane of the block at `starts[0]`. The next, at `starts[1]`, is fetched.

    LB_PAA charges either a segment's samples or the query's, since a cell of the path may hold one
    of each. But a cell in which the segment is above the query is never one in which it is below,
    and samples that are more than the radius apart share no cell. So the two sides are summed
    separately, and each may change from one way round to the other after a *seam* of uncharged
    frames. Dynamic programming finds the choice that charges most.
    """
    codes, query = pointer(starts[0], np.uint8), paa.codes
    lowers, uppers = LOWER * plane_bytes, UPPER * plane_bytes
    frames = layout.frames // channels_of(layout.metric)
    seam = -(-layout.metric.radius // _frame_width(layout))
    total = zero = broadcast(np.uint16(0))
    for start in range(0, layout.frames, frames):
        above = below = zero, zero
        for done in range(frames):
            frame, at = np.uint64(start + done), (start + done) * BYTE_LANES
            prefetch(starts[1] + lowers + at)
            prefetch(starts[1] + uppers + at)
            gaps = (
                load(codes, at) - broadcast(query[POINTS, HIGH, frame]),
                load(codes, lowers + at) - broadcast(query[ENVELOPES, HIGH, frame]),
            )
            above = _charge(above, gaps, weights, paa.above, done, seam, squared)
            gaps = (
                broadcast(query[POINTS, LOW, frame]) - load(codes, at),
                broadcast(query[ENVELOPES, LOW, frame]) - load(codes, uppers + at),
            )
            below = _charge(below, gaps, weights, paa.below, done, seam, squared)
        total = total + maximum(above[0], above[1]) + maximum(below[0], below[1])
    return total


@helper
def _common_scale(paa: PaaFilter, layout: PageLayout, limit: float) -> tuple[float, Any]:
    """A scale for the gaps of both boxes, as fine as 16 bits allow.

    Return the `limit` on it, and for each box the lanes by which to multiply a gap of codes.
    """
    squared, points, envelopes = layout.metric.squared, paa.steps[POINTS], paa.steps[ENVELOPES]
    limit *= (1 + ROUNDING) / (CODES if squared else 1.0)  # As `add_cost` divides a square.
    finest = limit / (_frame_width(layout) * (MAX_SUM - 1))
    step = max(math.sqrt(finest) if squared else finest, max(points, envelopes) / MOST_WEIGHT)
    weights = broadcast(np.uint16(points / step)), broadcast(np.uint16(envelopes / step))
    return limit / _cost_of(step, layout), weights


@helper
def _charge(
    sums: Any,
    gaps: Any,
    weights: Any,
    best: NDArray[np.uint16],
    done: int,
    seam: int,
    squared: bool,
) -> Any:
    """Add a frame's `gaps` to the `sums` of the frames that are `done`. Both have lanes by box.

    `best[n]` is the most that the first n frames can be charged. A sum starts again from the best
    before the `seam` if that is higher.
    """
    before, zero = load(best, max(done - seam, 0) * BYTE_LANES), broadcast(np.uint16(0))
    points = add_cost(maximum(sums[0], before), widen(gaps[0]) * weights[0], zero, squared)
    envelopes = add_cost(maximum(sums[1], before), widen(gaps[1]) * weights[1], zero, squared)
    store(best, (done + 1) * BYTE_LANES, maximum(points, envelopes))
    return points, envelopes


@helper
def _prefetch_ids(page: Page, block: int, mask: np.uint64) -> None:
    """Start to load the ids of a block's segments that have a bit in `mask`."""
    if not mask:
        return
    for lane in range(0, BYTE_LANES, IDS_A_LINE):
        is_needed = mask >> np.uint64(lane) & first_bits(IDS_A_LINE)
        prefetch(page.ids + (8 * (block * BYTE_LANES + lane) if is_needed else 0))
