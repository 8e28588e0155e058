"""LDTW between one query and a block of candidates, one in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats
from gemdb.dtw.jit import helper, strict_helper
from gemdb.dtw.lanes import (
    FLOAT_LANES,
    TILE,
    absolute,
    add_square,
    at_most,
    broadcast,
    load,
    maximum,
    minimum,
    store,
    transpose,
)
from gemdb.dtw.machine import CACHE_LINE, channels_of
from gemdb.dtw.metric import Metric

# A bound may pass the distance that it bounds by this share, through rounding alone.
ROUNDING = 1e-9
ROWS_A_TRIM = 8  # Dead cells are looked for after this many rows, as the CPU cannot predict them.
LEAST_TRIMMED_BAND = 24  # Cells. In a narrower band, rows of one length are the quicker.


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of zeros that starts on a cache line: a vector across two lines takes two loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


class LdtwBlock(NamedTuple):
    """Candidates for `ldtw_block`, a row for each lane, and each lane's summed cost in `sums`.

    `lengths[lane]` counts a candidate's samples, and must not fall from one lane to the next. The
    rest is scratch space: `tile[channel, sample, lane]` is the next few samples, `band[cell, lane]`
    is the band's part of one row of the DTW table, and `walls[cell, lane]` is an infinite cost for
    the cells outside a lane's own band.
    """

    rows: Floats
    lengths: NDArray[np.int64]
    sums: Floats
    tile: Floats
    band: Floats
    walls: Floats

    @classmethod
    def empty(cls, metric: Metric, spread: int = 0) -> "LdtwBlock":
        """A block for series of `metric`. Their lengths and the query's are within `spread`."""
        # A row is an odd number of cache lines, or all rows would compete for the same cache sets.
        # Its last tile may reach past its end.
        stride = (metric.size // TILE + 2 | 1) * TILE
        cells, tiles = 2 * metric.radius + spread + 2, metric.channels * TILE
        lanes = aligned(
            (stride + 1 + tiles + cells * (2 if spread else 1), FLOAT_LANES), np.float64
        )
        rows, rest = lanes[:stride].reshape(FLOAT_LANES, stride), lanes[stride + 1 :]
        tile, band = rest[:tiles].reshape(-1, TILE, FLOAT_LANES), rest[tiles:]
        lengths = np.full(FLOAT_LANES, metric.length)
        return cls(rows, lengths, lanes[stride], tile, band[:cells], band[cells:])


@helper
def band_of(rows: int, columns: int, radius: int) -> tuple[int, int]:
    """How far the band reaches below and above the diagonal of a table of this size.

    As in tslearn, it is `radius` wider on each side than the diagonals through the two corners.
    """
    below, above = radius + max(0, rows - columns), radius + max(0, columns - rows)
    return min(below, rows - 1), min(above, columns - 1)


@helper
def ldtw_block(
    query: Floats, block: LdtwBlock, metric: Metric, lanes: int, limit: float, bounded: bool
) -> Any:
    """LDTW from `query[plane, sample]` to the first `lanes` candidates of `block`.

    Return a uint64 with a bit for each lane whose summed cost is within `limit`. Those lanes'
    costs are left in `block.sums`.

    A cell is *dead* if no path through it can end within `limit`, in any lane. The dead cells at
    both ends of a wide row are left out of the next (as in PrunedDTW), and the block is abandoned
    when none is alive.

    If `bounded`, the candidates are as long as the query, which has its envelope, and `block.sums`
    holds each lane's LB_Keogh from that, or zero. The part of it that belongs to the remaining
    samples is a lower bound on their cost, so that cells die sooner.
    """
    columns, band, lengths = query.shape[1] // channels_of(metric), block.band, block.lengths
    below = band_of(lengths[lanes - 1], columns, metric.radius)[0]
    shortest = lengths[0]
    above = band_of(shortest, columns, metric.radius)[1]
    walled = not bounded and _build_walls(block, lanes, columns, metric.radius, below, above)
    remaining = load(block.sums, 0) * broadcast(1 - ROUNDING) if bounded else broadcast(0.0)
    running, passed = np.uint64((1 << lanes) - 1), np.uint64(0)
    first = end = ended = 0  # The columns of the last row that count, and the lanes that are done.
    for i in range(lengths[lanes - 1]):  # Row i pairs the candidates' sample i with the query.
        if i % TILE == 0:
            for channel in range(channels_of(metric)):
                for lane in range(0, lanes, TILE):
                    transpose(block.rows, lane, channel * metric.length + i, block.tile[channel])
        if bounded and limit < np.inf:
            remaining = remaining - _envelope_cost(query, block, metric, i)
        room = broadcast(limit) - maximum(remaining, broadcast(0.0))
        row = _Row(i, columns, below - i, first, end, min(columns, i + above + 1), walled, running)
        if metric.squared:  # The call stands twice so that each copy is compiled for one cost.
            first, end = _next_row(query[VALUES], block, metric, row, room, True)
        else:
            first, end = _next_row(query[VALUES], block, metric, row, room, False)
        while i + 1 >= shortest and ended < lanes and lengths[ended] == i + 1:
            bit = np.uint64(1) << np.uint64(ended)
            block.sums[ended] = band[end - 1 + row.shift, ended] if end == columns else np.inf
            passed |= bit if block.sums[ended] <= limit else np.uint64(0)
            running, ended = running ^ bit, ended + 1
        if i % ROWS_A_TRIM == ROWS_A_TRIM - 1 and limit < np.inf:
            lowest = broadcast(np.inf)
            for j in range(first, end):
                lowest = minimum(lowest, _cell(band, j + row.shift))
            if not at_most(lowest, room) & running:
                break
            if below + above >= LEAST_TRIMMED_BAND:
                while not at_most(_cell(band, first + row.shift), room) & running:
                    first += 1
                while not at_most(_cell(band, end - 1 + row.shift), room) & running:
                    end -= 1
    return passed


class _Row(NamedTuple):
    """Row `number` of a table of so many `columns`. Its column `j` is the band's cell `j + shift`.

    The row before has the columns from `first` to before `end`, and this row's band ends before
    `stop`. `running` has a bit for each lane whose candidate has not ended.
    """

    number: int
    columns: int
    shift: int
    first: int
    end: int
    stop: int
    walled: bool
    running: np.uint64


@helper
def _next_row(
    query: Floats, block: LdtwBlock, metric: Metric, row: _Row, room: Any, squared: bool
) -> tuple[int, int]:
    """DTW's recurrence: overwrite the band's last row with this one. Return its first and end.

    Past the end of the last row, it goes on only while a cell is within the lanes' `room`.
    """
    band, first, left = block.band, max(row.first, -row.shift), broadcast(np.inf)
    diagonal = _cell(band, first + row.shift) if first > row.first else left
    if row.number == 0:
        diagonal = broadcast(0.0)
    sample = load(block.tile, row.number % TILE * FLOAT_LANES)
    end = min(row.end + 1, row.stop)
    store(band, (row.end + row.shift + 1) * FLOAT_LANES, left)  # No path leads past the last row.
    for j in range(first, end):
        above = _cell(band, j + row.shift + 1)
        before, diagonal = minimum(minimum(diagonal, above), left), above
        left = _add_cost(before, sample, query, j, block, metric, row, squared)
        store(band, (j + row.shift) * FLOAT_LANES, left)
    while end < row.stop and at_most(left, room) & row.running:
        left = _add_cost(left, sample, query, end, block, metric, row, squared)
        store(band, (end + row.shift) * FLOAT_LANES, left)
        end += 1
    return first, end


@helper
def _cell(band: Floats, cell: int) -> Any:
    return load(band, cell * FLOAT_LANES)


@strict_helper
def _add_cost(
    before: Any,
    sample: Any,
    query: Floats,
    j: int,
    block: LdtwBlock,
    metric: Metric,
    row: _Row,
    squared: bool,
) -> Any:
    """`before` plus the cost of a row's column `j`. `sample` is the row's first channel."""
    if channels_of(metric) > 1:  # These are summed apart, since the next cell waits for `before`.
        others = broadcast(0.0)
        for channel in range(1, channels_of(metric)):
            other = load(block.tile, (channel * TILE + row.number % TILE) * FLOAT_LANES)
            step = other - broadcast(query[np.uint64(channel * row.columns + j)])
            others = _add_step(others, step, squared)
        before = before + others
    if row.walled:
        before = before + _cell(block.walls, j + row.shift)
    return _add_step(before, sample - broadcast(query[np.uint64(j)]), squared)


@strict_helper
def _add_step(total: Any, step: Any, squared: bool) -> Any:
    return add_square(total, step) if squared else total + absolute(step)


@helper
def _envelope_cost(query: Floats, block: LdtwBlock, metric: Metric, i: int) -> Any:
    """The part of LB_Keogh that belongs to the candidates' sample `i`."""
    zero = total = broadcast(0.0)
    for channel in range(channels_of(metric)):
        sample = load(block.tile, (channel * TILE + i % TILE) * FLOAT_LANES)
        position = np.uint64(channel * metric.length + i)
        lower, upper = broadcast(query[LOWER, position]), broadcast(query[UPPER, position])
        gap = maximum(maximum(sample - upper, lower - sample), zero)
        total = total + (gap * gap if metric.squared else gap)
    return total


@helper
def _build_walls(
    block: LdtwBlock, lanes: int, columns: int, radius: int, below: int, above: int
) -> bool:
    """Fill `block.walls` if the lanes' bands differ, and say whether they do.

    The block's band reaches `below` and `above` the diagonal, and holds those of all lanes.
    """
    shortest, longest = block.lengths[0], block.lengths[lanes - 1]
    if shortest == longest or radius >= min(longest, columns) - 1:
        return False
    for lane in range(lanes):
        own_below, own_above = band_of(block.lengths[lane], columns, radius)
        for cell in range(below + above + 1):
            block.walls[cell, lane] = 0.0 if -own_below <= cell - below <= own_above else np.inf
    return True
