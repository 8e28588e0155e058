"""LDTW between one query and a block of candidates, one in each lane."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats
from gemdb.dtw.jit import helper
from gemdb.dtw.lanes import (
    FLOAT_LANES,
    TILE,
    at_most,
    broadcast,
    load,
    maximum,
    minimum,
    store,
    transpose,
)
from gemdb.dtw.machine import CACHE_LINE
from gemdb.dtw.metric import Metric

# A bound may pass the distance that it bounds by this share, through rounding alone.
ROUNDING = 1e-9


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of zeros that starts on a cache line: a vector across two lines takes two loads."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % CACHE_LINE)


class LdtwBlock(NamedTuple):
    """Candidates for `ldtw_block` as `rows[lane, sample]`, and each lane's summed cost in `sums`.

    The rest is scratch space: `tile[sample, lane]` is the next few samples, and `band[cell, lane]`
    is the band's part of one row of the DTW table.
    """

    rows: Floats
    sums: Floats
    tile: Floats
    band: Floats

    @classmethod
    def empty(cls, metric: Metric) -> "LdtwBlock":
        """A block for series of `metric`."""
        # A row is an odd number of cache lines, or all rows would compete for the same cache sets.
        stride = (-(-metric.length // TILE) | 1) * TILE
        lanes = aligned((stride + 1 + TILE + 2 * metric.radius + 2, FLOAT_LANES), np.float64)
        rows, rest = lanes[:stride].reshape(FLOAT_LANES, stride), lanes[stride + 1 :]
        return cls(rows, lanes[stride], rest[:TILE], rest[TILE:])


@helper
def ldtw_block(query: Floats, block: LdtwBlock, metric: Metric, lanes: int, limit: float) -> Any:
    """LDTW from `query[VALUES/LOWER/UPPER, sample]` to the first `lanes` candidates of `block`.

    Return a uint64 with a bit for each lane whose summed cost is within `limit`. Those lanes'
    costs are left in `block.sums`.

    On entry, `block.sums` holds each lane's LB_Keogh from the query's envelope, or zero. The part
    of it that belongs to the remaining samples is a lower bound on their cost. So the block is
    abandoned early, once that part and the cost so far pass `limit` in every lane.
    """
    length, radius, squared, band = metric.length, metric.radius, metric.squared, block.band
    used = np.uint64((1 << lanes) - 1)
    zero = broadcast(0.0)
    remaining = load(block.sums, 0) * broadcast(1 - ROUNDING)
    for cell in range(2 * radius + 2):
        store(band, cell * FLOAT_LANES, broadcast(0.0 if cell == radius else np.inf))
    for i in range(length):  # Row i of the table pairs the candidates' sample i with the query.
        if i % TILE == 0:
            for lane in range(0, lanes, TILE):
                transpose(block.rows, lane, i, block.tile)
        sample = load(block.tile, i % TILE * FLOAT_LANES)
        first, end = max(0, i - radius), min(length, i + radius + 1)
        cells = band[first - i + radius :]
        gap = maximum(sample - broadcast(query[UPPER, i]), broadcast(query[LOWER, i]) - sample)
        gap = maximum(gap, zero)
        if squared:  # The call stands twice so that each copy is compiled for one kind of cost.
            lowest = _next_row(sample, query[VALUES, first:end], cells, squared)
            remaining = remaining - gap * gap
        else:
            lowest = _next_row(sample, query[VALUES, first:end], cells, squared)
            remaining = remaining - gap
        if i % TILE == TILE - 1 and limit < np.inf:
            for cell in range(end - first):
                lowest = minimum(lowest, load(cells, cell * FLOAT_LANES))
            if not at_most(lowest + maximum(remaining, zero), limit) & used:
                return np.uint64(0)
    sums = load(band, radius * FLOAT_LANES)
    store(block.sums, 0, sums)
    return at_most(sums, limit) & used


@helper
def _next_row(sample: Any, query: Floats, cells: Floats, squared: bool) -> Any:
    """DTW's recurrence: overwrite the previous row's `cells` with this row's. Return its last."""
    left, diagonal = broadcast(np.inf), load(cells, 0)
    for j in range(len(query)):
        above = load(cells, (j + 1) * FLOAT_LANES)
        step = sample - broadcast(query[j])
        cost = step * step if squared else maximum(step, broadcast(0.0) - step)
        left, diagonal = minimum(minimum(diagonal, above), left) + cost, above
        store(cells, j * FLOAT_LANES, left)
    return left
