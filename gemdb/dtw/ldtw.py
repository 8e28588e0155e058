"""LDTW between one query and a block of candidates, one in each lane.

The same code serves float64, which gives distances, and uint16, which `gemdb.dtw.coarse` turns into
lower bounds.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gemdb.dtw.jit import helper, outer_helper, strict_helper
from gemdb.dtw.lanes import (
    FLOAT_LANES,
    TILE,
    add_absolute,
    add_square,
    at_most,
    broadcast,
    highest_like,
    lane_count,
    load,
    minimum,
    store,
    transpose,
    zero_like,
)
from gemdb.dtw.machine import CACHE_LINE, channels_of, first_bits
from gemdb.dtw.metric import BYTE_LANES, Metric

Numbers = NDArray[Any]  # Of float64 or of uint16, the same throughout a block.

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
    """Candidates for `ldtw_block`, in 64 `rows`, and each lane's summed cost in `sums`.

    A lane's candidate is `rows[members[lane]]`. `lengths[lane]` counts its samples, and must not
    fall from one lane to the next. The rest is scratch space: `tile[channel, sample, lane]` is the
    next `TILE` samples or all of them, `band[cell, lane]` is the band's part of one row (see
    `_next_row`), and `walls[cell, lane]` is an infinite cost for cells outside a lane's own band.
    """

    rows: Numbers
    members: NDArray[np.int64]
    lengths: NDArray[np.int64]
    sums: Numbers
    tile: Numbers
    band: Numbers
    walls: Numbers

    @classmethod
    def empty(
        cls, metric: Metric, spread: int = 0, kind: DTypeLike = np.float64, *, whole: bool = False
    ) -> "LdtwBlock":
        """A block for series of `metric`. Their lengths and the query's are within `spread`.

        A `whole` tile is filled once, by the caller, and then serves any number of queries.
        """
        tiled = (metric.length // TILE + 2) * TILE if whole else TILE  # A whole one is longer.
        lanes = FLOAT_LANES if kind is np.float64 else BYTE_LANES
        # A row is an odd number of cache lines, or all rows would compete for the same cache sets.
        # A vector that begins in a series may reach past its end.
        line = CACHE_LINE // np.dtype(kind).itemsize
        stride = ((metric.size + FLOAT_LANES) // line + 1 | 1) * line
        cells, tiles = 2 * metric.radius + spread + 2, metric.channels * tiled
        start = stride * BYTE_LANES // lanes
        memory = aligned((start + 1 + tiles + cells * (2 if spread else 1), lanes), kind)
        rows, sums, rest = memory[:start].reshape(-1, stride), memory[start], memory[start + 1 :]
        tile, band = rest[:tiles].reshape(-1, tiled, lanes), rest[tiles:]
        members, lengths = np.arange(lanes), np.full(lanes, metric.length)
        return cls(rows, members, lengths, sums, tile, band[:cells], band[cells:])


@helper
def band_of(rows: int, columns: int, radius: int) -> tuple[int, int]:
    """How far the band reaches below and above the diagonal of a table of this size.

    As in tslearn, it is `radius` wider on each side than the diagonals through the two corners.
    """
    below, above = radius + max(0, rows - columns), radius + max(0, columns - rows)
    return min(below, rows - 1), min(above, columns - 1)


@outer_helper
def ldtw_block(
    query: Numbers, block: LdtwBlock, metric: Metric, lanes: int, limit: Any, walled: bool
) -> Any:
    """LDTW from the flat row `query` to the candidates in the first `lanes` of `block`.

    Return a uint64 with a bit for each lane whose summed cost is within `limit`. Those lanes'
    costs are left in `block.sums`. Unless it is `walled` (see `build_walls`), a block of unequal
    lengths has one band that holds those of all lanes.

    A cell is *dead* if its cost is beyond `limit` in every lane. The dead cells at both ends of a
    wide row are left out of the next (as in PrunedDTW), and the block is abandoned when none is
    alive.
    """
    columns, band, lengths = len(query) // channels_of(metric), block.band, block.lengths
    shortest, longest = lengths[0], lengths[lanes - 1]
    below = band_of(longest, columns, metric.radius)[0]
    above = band_of(shortest, columns, metric.radius)[1]
    running, passed = first_bits(lanes), np.uint64(0)
    first, end, ended = 0, 1, 0  # The columns that a path may enter, and the lanes that are done.
    store(band, (below + 1) * lane_count(band), zero_like(band))
    for i in range(longest):  # Row i pairs the candidates' sample i with the query.
        at = i if block.tile.shape[1] > TILE else i % TILE
        if at == 0 and block.tile.shape[1] == TILE:
            fill_tile(block, metric, lanes, i, 0)
        row = _Row(at, columns, below - i, first, end, min(columns, i + above + 1), running)
        if walled:
            # Only the ways in from the last row are barred. A path that leaves its band along a row
            # gains nothing by it.
            for cell in range(below + above + 1):
                barred = _cell(band, cell + 1) + _cell(block.walls, cell)
                store(band, (cell + 1) * lane_count(band), barred)
        if metric.squared:  # The call stands twice so that each copy is compiled for one cost.
            first, end = _next_row(query, block, metric, row, limit, True)
        else:
            first, end = _next_row(query, block, metric, row, limit, False)
        while i + 1 >= shortest and ended < lanes and lengths[ended] == i + 1:
            bit = np.uint64(1) << np.uint64(ended)
            block.sums[ended] = band[end - 1 + row.shift, ended]
            passed |= bit if end > columns and block.sums[ended] <= limit else np.uint64(0)
            running, ended = running ^ bit, ended + 1
        if i % ROWS_A_TRIM == ROWS_A_TRIM - 1 and limit < np.inf:
            lowest = highest_like(band)
            for j in range(first, end):
                lowest = minimum(lowest, _cell(band, j + row.shift))
            if not at_most(lowest, limit) & running:
                break
            if below + above >= LEAST_TRIMMED_BAND:
                while not at_most(_cell(band, first + row.shift), limit) & running:
                    first += 1
                while not at_most(_cell(band, end - 1 + row.shift), limit) & running:
                    end -= 1
    return passed


@outer_helper
def fill_tile(block: LdtwBlock, metric: Metric, lanes: int, sample: int, at: int) -> None:
    """Copy the `TILE` samples from `sample` on, of the first `lanes`, to `tile[:, at:]`."""
    for channel in range(channels_of(metric)):
        column, tile = channel * metric.length + sample, block.tile[channel, at:]
        for lane in range(0, lanes, TILE):
            transpose(block.rows, block.members, lane, column, tile)


class _Row(NamedTuple):
    """A row of a table of so many `columns`. Its column `j` is the band's cell `j + shift`.

    The candidates' samples for it are `at` this position of the tile. The row before leads into the
    columns from `first` to before `end`, and this row's band ends before `stop`. `running` has a
    bit for each lane whose candidate has not ended.
    """

    at: int
    columns: int
    shift: int
    first: int
    end: int
    stop: int
    running: np.uint64


@outer_helper
def _next_row(
    query: Numbers, block: LdtwBlock, metric: Metric, row: _Row, limit: Any, squared: bool
) -> tuple[int, int]:
    """DTW's recurrence for one row. Return the first and the end of the columns that it leads into.

    For each column, the band holds the lowest cost of coming into it from the last row: the lower
    of the cell above and the one before that. This row overwrites those with its own. Past their
    end, it goes on only while a cell is within `limit`.
    """
    band, width = block.band, lane_count(block.band)
    first, end = max(row.first, -row.shift), min(row.end, row.stop)
    sample, left = _cell(block.tile, row.at), highest_like(band)
    for j in range(first, end):
        before = minimum(_cell(band, j + row.shift + 1), left)
        cell = _add_cell(before, sample, query, j, block, metric, row, squared)
        store(band, (j + row.shift) * width, minimum(left, cell))
        left = cell
    while end < row.stop and at_most(left, limit) & row.running:
        store(band, (end + row.shift) * width, left)  # The cell that follows costs no less.
        left = _add_cell(left, sample, query, end, block, metric, row, squared)
        end += 1
    store(band, (end + row.shift) * width, left)
    return first, end + 1


@helper
def _cell(cells: Numbers, cell: int) -> Any:
    return load(cells, cell * lane_count(cells))


@strict_helper
def _add_cell(
    before: Any,
    sample: Any,
    query: Numbers,
    j: int,
    block: LdtwBlock,
    metric: Metric,
    row: _Row,
    squared: bool,
) -> Any:
    """`before` plus the cost of a row's column `j`. `sample` is the row's first channel."""
    if channels_of(metric) > 1:  # These are summed apart, since the next cell waits for `before`.
        others, at, position = zero_like(query), row.at, j + row.columns
        while position < len(query):  # LLVM would unroll a `for`, which few channels don't repay.
            at += block.tile.shape[1]
            value = broadcast(query[np.uint64(position)])
            others = add_cost(others, _cell(block.tile, at), value, squared)
            position += row.columns
        before = before + others
    return add_cost(before, sample, broadcast(query[np.uint64(j)]), squared)


@strict_helper
def add_cost(total: Any, a: Any, b: Any, squared: bool) -> Any:
    """`total` plus the cost of matching the samples `a` and `b`, in each lane."""
    return add_square(total, a, b) if squared else add_absolute(total, a, b)


@helper
def build_walls(block: LdtwBlock, lanes: int, columns: int, radius: int) -> bool:
    """Fill `block.walls` if the lanes' bands differ for a query of `columns`, and say if so."""
    shortest, longest = block.lengths[0], block.lengths[lanes - 1]
    if shortest == longest or radius >= min(longest, columns) - 1:
        return False
    below, above = band_of(longest, columns, radius)[0], band_of(shortest, columns, radius)[1]
    for lane in range(lanes):
        own_below, own_above = band_of(block.lengths[lane], columns, radius)
        for cell in range(below + above + 1):
            block.walls[cell, lane] = 0.0 if -own_below <= cell - below <= own_above else np.inf
    return True
