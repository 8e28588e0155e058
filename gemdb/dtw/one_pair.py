"""The distance and the warping path of one pair of series.

The cells of a row wait for each other, but those of an antidiagonal do not, so they fill the lanes.
Sums are made in the same order as in `ldtw_block`, so both give the same distance to the last bit.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gemdb.dtw.bounds import Floats, read_series
from gemdb.dtw.jit import helper, kernel, lean_kernel, outer_helper, strict_helper
from gemdb.dtw.lanes import FEW_LANES, at_most, load_few, minimum, store, zero_like
from gemdb.dtw.ldtw import ROWS_A_TRIM, add_cost, band_of
from gemdb.dtw.machine import channels_of
from gemdb.dtw.metric import FLOAT64, LARGEST, Metric

# For each vector of cells, `steps[antidiagonal, vector]` has two masks of the best steps into them.
# In a cell's bit, they say that the diagonal step is no worse than the one from above, and that the
# better of those two is no worse than the one from the left.
Steps = NDArray[np.uint8]
NOT_ABOVE, NOT_LEFT = range(2)


class Pair(NamedTuple):
    """Two normalised series as flat rows, each with room for a vector after its end.

    `first` has so many `rows`, in channels that are `pitch` samples apart. The second series has so
    many `columns`, and its whole flat row is `reversed`, since an antidiagonal meets it backwards.
    """

    first: Floats
    rows: int
    pitch: int
    reversed: Floats
    columns: int


@register_jitable
def table_size(rows: int) -> int:
    """The floats of scratch space that `summed_cost` needs, for three antidiagonals."""
    return 3 * (rows + FEW_LANES + 2)


@helper
def reverse(samples: Floats, out: Floats) -> None:
    """Write `samples` backwards to the start of `out`."""
    for i in range(len(samples)):
        out[i] = samples[np.uint64(len(samples) - 1 - i)]


@helper
def _top_row(antidiagonal: int, columns: int, above: int) -> int:
    """The first row in which an antidiagonal is within the band."""
    return max(0, antidiagonal - columns + 1, (antidiagonal - above + 1) >> 1)


@strict_helper
def summed_cost(
    pair: Pair, metric: Metric, limit: float, table: Floats, steps: Steps | None
) -> float:
    """The cost of the cheapest path, or infinity if that is beyond `limit`.

    If there are `steps`, note each cell's best step there. That needs an infinite limit.
    """
    rows, columns = pair.rows, pair.columns
    below, above = band_of(rows, columns, metric.radius)
    # Three antidiagonals take turns in `table`, from these offsets. The cell of row i is at i + 1.
    older, old, new = 0, len(table) // 3, 2 * (len(table) // 3)
    table[older], table[old], table[old + 1] = 0.0, np.inf, np.inf
    first_row = first_column = 0  # Before these, all cells that are still to come are dead.
    for antidiagonal in range(rows + columns - 1):
        top = max(_top_row(antidiagonal, columns, above), first_row)
        end = min(rows, antidiagonal + 1 - first_column, ((antidiagonal + below) >> 1) + 1)
        cells = _Antidiagonal(antidiagonal, top, end, older, old, new)
        if metric.squared and channels_of(metric) == 1:  # The usual case is compiled by itself.
            _fill_antidiagonal(pair, cells, table, steps, True, 1)
        else:
            _fill_antidiagonal(pair, cells, table, steps, metric.squared, channels_of(metric))
        table[np.uint64(new + top)] = table[np.uint64(new + end + 1)] = np.inf  # Outside the band.
        if antidiagonal % ROWS_A_TRIM == 0 and limit < np.inf:
            # Every path goes through this antidiagonal or the last. Trim where both are dead.
            while top <= end and min(table[new + top + 1], table[old + top]) > limit:
                top += 1
            if top > end:
                return np.inf
            while end > top and min(table[new + end], table[old + end]) > limit:
                end -= 1
            first_row, first_column = top, antidiagonal + 1 - end
        older, old, new = old, new, older
    return table[old + rows] if table[old + rows] <= limit else np.inf


class _Antidiagonal(NamedTuple):
    """The rows from `top` to before `end` of the antidiagonal with this `number`.

    It goes to the offset `new` of the table, and the two before it are at `old` and `older`.
    """

    number: int
    top: int
    end: int
    older: int
    old: int
    new: int


@strict_helper
def _fill_antidiagonal(
    pair: Pair,
    cells: _Antidiagonal,
    table: Floats,
    steps: Steps | None,
    squared: bool,
    channels: int,
) -> None:
    """DTW's recurrence, for a vector of `cells` at a time."""
    first, _, pitch, second, columns = pair
    number, i, end, older, old, new = cells
    while i < end:
        corner, upper = load_few(table, older + i), load_few(table, old + i)
        left, before = load_few(table, old + i + 1), minimum(upper, corner)
        if steps is not None:
            masks = steps[np.uint64(number), np.uint64(i - cells.top) // np.uint64(FEW_LANES)]
            masks[NOT_ABOVE], masks[NOT_LEFT] = at_most(corner, upper), at_most(before, left)
        before, j = minimum(left, before), channels * columns - 1 - number + i
        if channels > 1:
            others, at, position = zero_like(before), i + pitch, j
            while at < channels * pitch:
                position -= columns
                a, b = load_few(first, at), load_few(second, position)
                others, at = add_cost(others, a, b, squared), at + pitch
            before = before + others
        store(
            table, new + i + 1, add_cost(before, load_few(first, i), load_few(second, j), squared)
        )
        i += FEW_LANES


# The kernels for users' calls take the fields of a `Metric` one by one, since numba needs a
# microsecond to look into a named tuple.


@lean_kernel
def are_whole(first: Floats, second: Floats) -> bool:
    """Whether two series of one channel have samples, and all of them are in range."""
    wrong = not (first.size and second.size)
    for sample in first:
        wrong |= not abs(sample) <= LARGEST
    for sample in second:
        wrong |= not abs(sample) <= LARGEST
    return not wrong


@kernel
def pair_distance(
    first: Floats,
    second: Floats,
    radius: int,
    squared: bool,
    centred: bool,
    scaled: bool,
    channels: int,
) -> float:
    """The distance between two series, each a flat row of so many `channels`."""
    metric = Metric(0, radius, squared, centred, scaled, channels)
    memory = np.zeros(_room_for(first, second, channels))
    total = _normalise_and_sum(first, second, metric, memory, None)
    return math.sqrt(total) if squared else total


@kernel
def pair_path(
    first: Floats,
    second: Floats,
    radius: int,
    squared: bool,
    centred: bool,
    scaled: bool,
    channels: int,
) -> NDArray[np.int64]:
    """A cheapest warping path between two such series. A tie goes to the diagonal step.

    Each row of the result is a position in the first series and its match in the second.
    """
    rows, columns = len(first) // channels, len(second) // channels
    below, above = band_of(rows, columns, radius)
    vectors = min(rows, columns, (below + above) // 2 + 1) // FEW_LANES + 1
    steps = np.empty((rows + columns - 1, vectors, 2), np.uint8)
    metric = Metric(0, radius, squared, centred, scaled, channels)
    _normalise_and_sum(first, second, metric, np.zeros(_room_for(first, second, channels)), steps)
    cells = np.empty((rows + columns - 1, 2), np.int64)
    return cells[_trace(steps, rows, columns, above, cells) :]


@helper
def _trace(steps: Steps, rows: int, columns: int, above: int, cells: NDArray[np.int64]) -> int:
    """Follow the best `steps` back, filling `cells` from its end. Return where the path starts."""
    i, j, start = rows - 1, columns - 1, len(cells)
    while i >= 0:
        start -= 1
        cells[start, 0], cells[start, 1] = i, j
        vector, lane = divmod(np.uint32(i - _top_row(i + j, columns, above)), np.uint32(FEW_LANES))
        masks = steps[np.uint64(i + j), vector]
        not_above, not_left = masks[NOT_ABOVE] >> lane & 1, masks[NOT_LEFT] >> lane & 1
        i, j = (i - 1, j - not_above) if not_left else (i, j - 1)
    return start


@helper
def _room_for(first: Floats, second: Floats, channels: int) -> int:
    """The floats that `_normalise_and_sum` needs: for three series, one vector and its table."""
    return len(first) + 2 * len(second) + FEW_LANES + table_size(len(first) // channels)


@outer_helper
def _normalise_and_sum(
    first: Floats, second: Floats, metric: Metric, memory: Floats, steps: Steps | None
) -> float:
    rows, columns = len(first) // metric.channels, len(second) // metric.channels
    room = len(first) + len(second) + FEW_LANES
    ones, backwards = memory[: len(first)], memory[len(first) : room]
    twos, table = memory[room : room + len(second)], memory[room + len(second) :]
    for series, length, out in ((first, rows, ones), (second, columns, twos)):
        read_series(np.int64(series.ctypes.data), FLOAT64, length, length, metric, out)
    reverse(twos, backwards)
    pair = Pair(ones, rows, rows, backwards, columns)
    return summed_cost(pair, metric, np.inf, table, steps)
