"""Stage 1 within a page: PAA as one byte a frame, and the transformed envelope distance on it.

There are two bounds, one for each of a page's boxes. The first holds the segments' PAA points
against the query's transformed envelope, and the second their envelopes against the query's point.
Each box sets the scale of its own codes, so the bounds are as tight at any offset and size of data.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, gap_cost
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import at_most, load, most, spread, widen
from gemdb.dtw.ldtw import ROUNDING
from gemdb.dtw.machine import at, count_bits, prefetch
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index import ids
from gemdb.index.layout import PageLayout, blocks_of
from gemdb.index.owners import Admission

LOW, HIGH = range(2)
POINTS, ENVELOPES = range(2)
BOX_CODES = 200  # The codes across a box's widest side. The rest are for queries just outside it.
TOP_CODE = 255
MAX_SUM = 65535
LANES_FOR_ENVELOPES = 3  # A block's envelopes take about as long to read as this many series.


class Page(NamedTuple):
    """The addresses of a page's parts."""

    codes: int
    samples: int
    ids: int
    count: int  # type: ignore[assignment]
    blocks: int


class Sieve(NamedTuple):
    """A query on one page's scales: `codes[box, low/high, frame]`, and a code's cost by box.

    `masks` has a bit for each segment of the page that is still a candidate.
    """

    codes: NDArray[np.uint8]
    units: Floats
    masks: NDArray[np.uint64]

    @classmethod
    def empty(cls, layout: PageLayout) -> "Sieve":
        codes = np.empty((layout.boxes, 2, layout.frames), np.uint8)
        return cls(codes, np.empty(layout.boxes), np.empty(blocks_of(layout.page_size), np.uint64))


_owner_of = helper(ids.owner_of)


@helper
def open_page(address: int, count: int, layout: PageLayout) -> Page:
    blocks = (count + BYTE_LANES - 1) // BYTE_LANES
    samples = address + blocks * BYTE_LANES * layout.planes * layout.frames
    return Page(
        address, samples, samples + blocks * BYTE_LANES * layout.sample_bytes, count, blocks
    )


@helper
def admits(admission: Admission, segment: int) -> bool:
    owner = _owner_of(segment)
    marked = owner >> 3 < len(admission.marked) and admission.marked[owner >> 3] >> (owner & 7) & 1
    return (marked != 0) == admission.only


@helper
def _codes_per_unit(box: Floats) -> float:
    widest = 0.0
    for frame in range(box.shape[1]):
        widest = max(widest, box[HIGH, frame] - box[LOW, frame])
    return BOX_CODES / widest if widest > 0 else 1.0


@helper
def _code(value: float, box: Floats, frame: int, scale: float, outward: int) -> int:
    """Rounded down, moved `outward`, and clamped, which can only bring two codes closer."""
    place = np.floor((value - box[LOW, frame]) * scale) + ((TOP_CODE - BOX_CODES) // 2 + outward)
    place = place if place > 0 else 0.0
    return np.int32(place if place < TOP_CODE else TOP_CODE)  # type: ignore[return-value]


@lean_kernel
def encode(summaries: Floats, boxes: Floats, centre: Floats, codes: NDArray[np.uint8]) -> float:
    """Fill a page's `boxes`, `centre` and `codes[segment, plane, frame]`; return its spread."""
    count, planes, frames = summaries.shape
    for segment in range(count):
        for frame in range(frames):
            centre[frame] += summaries[segment, VALUES, frame] / count
        for plane in range(planes):
            box = boxes[min(plane, ENVELOPES)]
            for frame in range(frames):
                value, low, high = (
                    summaries[segment, plane, frame],
                    box[LOW, frame],
                    box[HIGH, frame],
                )
                box[LOW, frame] = value if value < low else low
                box[HIGH, frame] = value if value > high else high
    for plane in range(planes):
        box = boxes[min(plane, ENVELOPES)]
        scale = _codes_per_unit(box)
        for segment in range(count):
            for frame in range(frames):
                value = summaries[segment, plane, frame]
                codes[segment, plane, frame] = _code(value, box, frame, scale, 0)
    squares = 0.0
    for segment in range(count):
        for frame in range(frames):
            squares += (summaries[segment, VALUES, frame] - centre[frame]) ** 2
    return math.sqrt(squares / count)


@helper
def fit_sieve(spans: Floats, boxes: Floats, layout: PageLayout, limit: float, sieve: Sieve) -> bool:
    """Set `sieve` for a page, unless its `boxes` show that it has nothing within `limit`."""
    frames, squared = layout.frames, layout.metric.squared
    width = (layout.metric.length + frames - 1) // frames
    for side in range(len(boxes)):
        span, box = spans[side], boxes[side]
        total = 0.0
        for frame in range(frames):
            above, below = box[LOW, frame] - span[HIGH, frame], span[LOW, frame] - box[HIGH, frame]
            total += gap_cost(above if above > below else below, squared)
        if total * width > limit:
            return False
    for side in range(len(boxes)):
        span, box = spans[side], boxes[side]
        scale = _codes_per_unit(box)
        sieve.units[side] = width / (scale * scale if squared else scale)
        for edge in range(2):
            for frame in range(frames):
                code = _code(span[edge, frame], box, frame, scale, 2 * edge - 1)
                sieve.codes[side, edge, frame] = code
    for block in range(len(sieve.masks)):
        sieve.masks[block] = ~np.uint64(0)
    return True


@helper
def sift(page: Page, first: int, end: int, sieve: Sieve, layout: PageLayout, limit: float) -> int:
    """Clear the masks' lanes that lie beyond `limit`, in some blocks, and count those left."""
    frames, masks = layout.frames, sieve.masks
    block_bytes = frames * BYTE_LANES
    plane_bytes = page.blocks * block_bytes
    masks[page.blocks - 1] &= ~np.uint64(0) >> np.uint64(page.blocks * BYTE_LANES - page.count)
    for side in range(len(sieve.units)):
        allowed = limit * (1 + ROUNDING) / sieve.units[side]
        if not allowed < MAX_SUM:
            continue
        lows = page.codes + (VALUES if side == POINTS else LOWER) * plane_bytes
        highs = page.codes + (VALUES if side == POINTS else UPPER) * plane_bytes
        # Waiting for memory is most of the work, so the envelopes are read only where they pay.
        fewest = 1 if side == POINTS else LANES_FOR_ENVELOPES
        for block in range(first, end):
            if count_bits(masks[block]) < fewest:
                continue
            later = block + 1
            while later < end - 1 and count_bits(masks[later]) < fewest:
                later += 1
            low, high = (
                at(lows + block * block_bytes, np.uint8),
                at(highs + block * block_bytes, np.uint8),
            )
            ahead = (later + (1 if side == POINTS else 0)) * block_bytes
            total = spread(np.uint16(0))
            for frame in range(frames):
                prefetch(lows + ahead + frame * BYTE_LANES)
                prefetch(highs + ahead + frame * BYTE_LANES)
                above = load(low, frame * BYTE_LANES) - spread(sieve.codes[side, HIGH, frame])
                below = spread(sieve.codes[side, LOW, frame]) - load(high, frame * BYTE_LANES)
                gap = widen(most(above, below))
                total = total + (gap * gap if layout.metric.squared else gap)
            masks[block] &= at_most(total, np.uint16(allowed))
    left = 0
    for block in range(first, end):
        left += count_bits(masks[block])
    return left
