"""LB_PAA on a page's boxes and on its segments: the second half of stage 1.

LB_PAA, or the transformed envelope distance, is LB_Keogh on the frames of the PAA. It is taken both
ways round, and a page has a bounding box for each. The box POINTS holds the segments' PAA points,
which are compared with the PAA of the query's envelope. The box ENVELOPES holds the PAA of the
segments' envelopes, which is compared with the query's PAA point.

A page stores each of these values as a byte, its *code*, on a scale that its box sets. So the
bounds are equally tight at any offset and size of the data.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, gap_cost
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import at_most, broadcast, load, maximum, widen
from gemdb.dtw.ldtw import ROUNDING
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
LANES_FOR_ENVELOPES = 3  # A block's envelopes take about as long to read as this many series.
IDS_A_LINE = CACHE_LINE // 8

_owner_of = helper(ids.owner_of)


class Page(NamedTuple):
    """The addresses of a page's three parts (see `PageLayout`), and its segments and blocks."""

    codes: int
    samples: int
    ids: int
    count: int  # type: ignore[assignment]
    blocks: int


class PaaFilter(NamedTuple):
    """The state of LB_PAA for one query on one page.

    `codes[box, LOW/HIGH, frame]` is the query's boxes on the page's scales, and `unit_costs[box]`
    is the cost of a gap of one code. `masks[block]` has a bit for each segment that may still pass.
    """

    codes: Bytes
    unit_costs: Floats
    masks: NDArray[np.uint64]

    @classmethod
    def empty(cls, layout: PageLayout) -> "PaaFilter":
        """A filter for pages of `layout`. Call `start_filter` for each page."""
        codes = np.empty((layout.boxes, 2, layout.frames), np.uint8)
        return cls(codes, np.empty(layout.boxes), np.empty(blocks_of(layout.page_size), np.uint64))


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
    owner = _owner_of(segment)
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
        paa.unit_costs[box] = _frame_width(layout) / (
            scale * scale if layout.metric.squared else scale
        )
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
    """Clear the bits in `paa.masks[first:end]` of segments beyond `limit`. Count those left."""
    frames, masks = layout.frames // channels_of(layout.metric), paa.masks
    block_bytes = layout.frames * BYTE_LANES
    # Each channel's sum is halved so often that all of them fit in the room of one.
    halvings = 0
    while 1 << halvings < channels_of(layout.metric):
        halvings += 1
    plane_bytes = page.blocks * block_bytes
    masks[page.blocks - 1] &= first_bits(page.count - (page.blocks - 1) * BYTE_LANES)
    for box in range(len(paa.unit_costs)):
        code_limit = limit * (1 + ROUNDING) / (paa.unit_costs[box] * (1 << halvings))
        if not code_limit < MAX_SUM:
            continue
        # A PAA point is treated as an envelope whose two sides are the same.
        lows = page.codes + (VALUES if box == POINTS else LOWER) * plane_bytes
        highs = page.codes + (VALUES if box == POINTS else UPPER) * plane_bytes
        # Waiting for memory is most of the work. So a block's envelopes are read only if enough of
        # its segments are left, and a block that will be needed is fetched during this one.
        fewest = 1 if box == POINTS else LANES_FOR_ENVELOPES
        for block in range(first, end):
            if count_bits(masks[block]) < fewest:
                continue
            following = block + (2 if box == POINTS else 1)
            while following < page.blocks and count_bits(masks[following]) < fewest:
                following += 1
            ahead = (following if following < page.blocks else block) * block_bytes
            low = pointer(lows + block * block_bytes, np.uint8)
            high = pointer(highs + block * block_bytes, np.uint8)
            total = broadcast(np.uint16(0))
            for start in range(0, layout.frames, frames):
                channel = broadcast(np.uint16(0))
                for frame in range(start, start + frames):
                    prefetch(lows + ahead + frame * BYTE_LANES)
                    prefetch(highs + ahead + frame * BYTE_LANES)
                    query_low, query_high = paa.codes[box, LOW], paa.codes[box, HIGH]
                    above = load(low, frame * BYTE_LANES) - broadcast(query_high[np.uint64(frame)])
                    below = broadcast(query_low[np.uint64(frame)]) - load(high, frame * BYTE_LANES)
                    gap = widen(maximum(above, below))
                    channel = channel + (gap * gap if layout.metric.squared else gap)
                total = total + (channel >> broadcast(np.uint16(halvings)))
            masks[block] &= at_most(total, np.uint16(code_limit))
    left = 0
    for block in range(first, end):
        left += count_bits(masks[block])
        for lane in range(0, BYTE_LANES, IDS_A_LINE):  # Fetch the ids of those left, all at once.
            is_needed = masks[block] >> np.uint64(lane) & first_bits(IDS_A_LINE)
            prefetch(page.ids + (8 * (block * BYTE_LANES + lane) if is_needed else 0))
    return left
