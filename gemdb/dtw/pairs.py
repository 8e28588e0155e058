"""LDTW with no index: between all pairs of series, and the distance and the path of one pair."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import VALUES, Floats, read_series
from gemdb.dtw.jit import helper, kernel, lean_kernel, strict_helper
from gemdb.dtw.lanes import FLOAT_LANES, add_square
from gemdb.dtw.ldtw import ROUNDING, LdtwBlock, band_of, ldtw_block
from gemdb.dtw.machine import channels_of, take_bit
from gemdb.dtw.metric import FLOAT64, LARGEST, Metric, Padded

Ints = NDArray[np.int64]

# The nearest in a band this many times narrower is quick to find, and leaves most cells of the
# wide band dead from the start.
NARROWER = 32
LEAST_RADIUS_TO_NARROW = 32


def ldtw_matrix(queries: NDArray[Any], rows: NDArray[Any], metric: Metric) -> Floats:
    """The distances `[query, row]`. `queries` and `rows` have a finite series in each row."""
    return distances(Padded.of(queries, metric.channels), Padded.of(rows, metric.channels), metric)


def distances(queries: Padded, series: Padded, metric: Metric, k: int = 0) -> Floats:
    """The distances `[query, series]`. `metric.length` is the padded length of `series`.

    With a `k`, only each query's `k` nearest and their ties are sure to be there. Others may be
    given as infinity.
    """
    sums = np.empty((len(queries.lengths), len(series.lengths)))
    if not sums.size:
        return sums
    lengths = {*queries.lengths.tolist(), *series.lengths.tolist()}
    spread = max(lengths) - min(lengths)
    block, query = LdtwBlock.empty(metric, spread), np.empty(queries.values[0].size)
    order, nearest = series.lengths.argsort(kind="stable"), np.full((len(sums), k), np.inf)
    arguments = _source(queries), _source(series), order, query, block, nearest, sums
    # Between unequal lengths, even a radius of 0 leaves a wide band.
    if k and not spread and metric.radius >= LEAST_RADIUS_TO_NARROW:
        _fill(metric._replace(radius=metric.radius // NARROWER), *arguments)
        nearest[:] = nearest[:, -1:]  # A wider band can only lower a cost.
    _fill(metric, *arguments)
    return np.sqrt(sums, out=sums) if metric.squared else sums


Source = tuple[int, int, int, Ints]  # The address, stride, pitch and lengths of `Padded` series.


def _source(series: Padded) -> Source:
    values = series.values
    return values.ctypes.data, values.itemsize, values.shape[2], series.lengths


@helper
def _read(source: Source, number: int, metric: Metric, out: Floats) -> None:
    address, stride, pitch, lengths = source
    address += number * channels_of(metric) * pitch * stride
    read_series(address, stride, pitch, lengths[number], metric, out)


@lean_kernel
def _fill(
    metric: Metric,
    queries: Source,
    series: Source,
    order: Ints,
    scratch: Floats,
    block: LdtwBlock,
    nearest: Floats,
    sums: Floats,
) -> None:
    """Fill `sums`, taking the series in `order`. `nearest[query]` is its lowest sums, sorted."""
    for first in range(0, len(order), FLOAT_LANES):
        numbers = order[first : first + FLOAT_LANES]
        for lane, number in enumerate(numbers):
            _read(series, number, metric, block.rows[lane, : channels_of(metric) * metric.length])
            block.lengths[lane] = series[-1][number]
        for query in range(len(sums)):
            planes, lowest = (
                scratch[None, : channels_of(metric) * queries[-1][query]],
                nearest[query],
            )
            _read(queries, query, metric, planes[VALUES])
            limit = lowest[-1] * (1 + ROUNDING) if len(lowest) else np.inf
            passed = ldtw_block(planes, block, metric, len(numbers), limit, False)
            for number in numbers:
                sums[query, number] = np.inf
            while passed:
                lane, passed = take_bit(passed)
                cost = sums[query, numbers[lane]] = block.sums[lane]
                for rank in range(len(lowest)):
                    lowest[rank], cost = min(lowest[rank], cost), max(lowest[rank], cost)


# What follows is for one pair, which would leave all lanes but one idle. Its sums are made in the
# same order as those of `ldtw_block`, so both give the same distance to the last bit. It takes the
# fields of a `Metric` one by one, since numba needs a microsecond to look into a named tuple.

BOTH, FIRST, SECOND = range(3)  # Which of the series moved on to reach a cell.


@lean_kernel
def are_whole(first: Floats, second: Floats) -> bool:
    """Whether two series of one channel have samples, and all of them are in range."""
    wrong = not (first.size and second.size)
    for sample in first[0]:
        wrong |= not abs(sample) <= LARGEST
    for sample in second[0]:
        wrong |= not abs(sample) <= LARGEST
    return not wrong


@kernel
def pair_distance(
    first: Floats, second: Floats, radius: int, squared: bool, centred: bool, scaled: bool
) -> float:
    """The distance between two series, which are contiguous and `[channel, sample]`."""
    metric = Metric(0, radius, squared, centred, scaled, len(first))
    total = _summed_cost(first, second, metric, np.empty((0, 0), np.uint8))
    return math.sqrt(total) if squared else total


@kernel
def pair_path(
    first: Floats, second: Floats, radius: int, squared: bool, centred: bool, scaled: bool
) -> Ints:
    """A cheapest warping path between two such series. A tie goes to the diagonal step.

    Each row of the result is a position in the first series and its match in the second.
    """
    rows, columns = first.shape[1], second.shape[1]
    below, above = band_of(rows, columns, radius)
    steps = np.empty((rows, min(columns, below + above + 1)), np.uint8)
    _summed_cost(first, second, Metric(0, radius, squared, centred, scaled, len(first)), steps)
    cells = np.empty((rows + columns - 1, 2), np.int64)
    i, j, start = rows - 1, columns - 1, len(cells)
    while i >= 0:
        start -= 1
        cells[start, 0], cells[start, 1] = i, j
        step = steps[i, j - max(0, i - below)]
        i, j = i - (step != SECOND), j - (step != FIRST)
    return cells[start:]


@kernel
def _summed_cost(first: Floats, second: Floats, metric: Metric, steps: NDArray[np.uint8]) -> float:
    """The cost of the cheapest path. If `steps` has rows, note each cell's best step there."""
    rows, columns = first.shape[1], second.shape[1]
    below, above = band_of(rows, columns, metric.radius)
    ones, twos = np.empty((len(first), rows)), np.empty((len(first), columns))
    read_series(np.int64(first.ctypes.data), FLOAT64, rows, rows, metric, ones.reshape(-1))
    read_series(np.int64(second.ctypes.data), FLOAT64, columns, columns, metric, twos.reshape(-1))
    # `table[j + 1]` is column j of the latest row. `others` is a row's costs in the other channels.
    table, others = np.full(columns + 1, np.inf), np.empty(columns if len(first) > 1 else 0)
    table[0] = 0.0
    for i in range(rows):
        start, stop = max(0, i - below), min(columns, i + above + 1)
        for channel in range(1, len(first)):
            _add_costs(ones[channel, i], twos[channel, start:stop], metric.squared, channel, others)
        cells = table[start : stop + 1]
        _next_cells(ones[0, i], twos[0, start:stop], others, metric.squared, cells, steps, i)
    return float(table[columns])


@strict_helper
def _add_step(total: float, step: float, squared: bool) -> float:
    return add_square(total, step) if squared else total + abs(step)


@helper
def _add_costs(one: float, twos: Floats, squared: bool, channel: int, others: Floats) -> None:
    for j in range(len(twos)):
        others[j] = _add_step(others[j] if channel > 1 else 0.0, one - twos[j], squared)


@strict_helper
def _next_cells(
    one: float,
    twos: Floats,
    others: Floats,
    squared: bool,
    cells: Floats,
    steps: NDArray[np.uint8],
    i: int,
) -> None:
    """DTW's recurrence for row `i`, whose `cells` begin with the one to the left of its band."""
    diagonal, left, cells[0] = cells[0], np.inf, np.inf
    for j in range(len(twos)):
        above = cells[j + 1]
        before = above if above < diagonal else diagonal
        if len(steps):
            steps[i, j] = SECOND if left < before else FIRST if above < diagonal else BOTH
        before = left if left < before else before
        left = _add_step(before + others[j] if len(others) else before, one - twos[j], squared)
        cells[j + 1], diagonal = left, above
