"""LDTW with no index, between two sets of series: all distances, or just the nearest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import Floats, read_series
from gemdb.dtw.coarse import CoarseBlock, coarse_ldtw
from gemdb.dtw.jit import helper, lean_kernel, outer_helper
from gemdb.dtw.lanes import FEW_LANES, FLOAT_LANES, TILE
from gemdb.dtw.ldtw import ROUNDING, LdtwBlock, build_walls, fill_tile, ldtw_block
from gemdb.dtw.machine import channels_of, first_bits, take_bit
from gemdb.dtw.metric import BYTE_LANES, Metric, Padded
from gemdb.dtw.one_pair import Pair, reverse, summed_cost, table_size

Ints = NDArray[np.int64]

# Each neighbour that is wanted takes a few pairs that are computed singly. That is as much work as
# this many series are in a full scan, and more in a narrow band, which leaves a pair's lanes idle.
SERIES_A_NEIGHBOUR, NARROW_BAND = 4, 160
PROBES = 24  # The samples by which the first neighbours are guessed.
SHARE_BITS = 16  # A probe's place along a series is a fixed-point fraction, as floats are slower.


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
    order, query = series.lengths.argsort(kind="stable"), np.empty(queries.values[0].size)
    band = 2 * metric.radius + 1 + spread
    only_nearest = 0 < k * SERIES_A_NEIGHBOUR * (1 + NARROW_BAND / band) <= len(order)
    block = LdtwBlock.empty(metric, spread, whole=not only_nearest)
    arguments = metric, _source(queries), _source(series), order, query, block, sums
    if only_nearest:
        sums[:], lowest = np.inf, np.full((len(sums), k), np.inf)
        _fill_nearest(*arguments, lowest, _NearestScratch.empty(metric, spread, len(query)))
    else:
        _fill(*arguments)
    return np.sqrt(sums, out=sums) if metric.squared else sums


Source = tuple[int, int, int, Ints]  # The address, stride, pitch and lengths of `Padded` series.


def _source(series: Padded) -> Source:
    values = series.values
    return values.ctypes.data, values.itemsize, values.shape[2], series.lengths


@outer_helper
def _read(source: Source, number: int, metric: Metric, out: Floats) -> None:
    address, stride, pitch, lengths = source
    address += number * channels_of(metric) * pitch * stride
    read_series(address, stride, pitch, lengths[number], metric, out)


@outer_helper
def _read_rows(series: Source, numbers: Ints, metric: Metric, rows: Floats, lengths: Ints) -> None:
    for lane, number in enumerate(numbers):
        _read(series, number, metric, rows[lane, : channels_of(metric) * metric.length])
        lengths[lane] = series[-1][number]


@lean_kernel
def _fill(
    metric: Metric,
    queries: Source,
    series: Source,
    order: Ints,
    room: Floats,
    block: LdtwBlock,
    sums: Floats,
) -> None:
    """Fill `sums`, taking the series in `order`. `room` is scratch space for a query."""
    for first in range(0, len(order), FLOAT_LANES):
        numbers = order[first : first + FLOAT_LANES]
        _read_rows(series, numbers, metric, block.rows, block.lengths)
        for sample in range(0, metric.length, TILE):
            fill_tile(block, metric, len(numbers), sample, sample)
        for query, columns in enumerate(queries[-1]):
            values = room[: channels_of(metric) * columns]
            _read(queries, query, metric, values)
            walled = build_walls(block, len(numbers), columns, metric.radius)
            ldtw_block(values, block, metric, len(numbers), np.inf, walled)
            for lane, number in enumerate(numbers):
                sums[query, number] = block.sums[lane]


class _NearestScratch(NamedTuple):
    """Scratch space for `coarse_ldtw`, and for `summed_cost` on a query that is `reversed`."""

    coarse: CoarseBlock
    reversed: Floats
    table: Floats

    @classmethod
    def empty(cls, metric: Metric, spread: int, query_size: int) -> "_NearestScratch":
        reversed, table = np.zeros(query_size + FEW_LANES), np.zeros(table_size(metric.length))
        return cls(CoarseBlock.empty(metric, spread), reversed, table)


@lean_kernel
def _fill_nearest(
    metric: Metric,
    queries: Source,
    series: Source,
    order: Ints,
    room: Floats,
    block: LdtwBlock,
    sums: Floats,
    lowest: Floats,
    scratch: _NearestScratch,
) -> None:
    """Like `_fill`, but only with the sums that may be among `lowest[query]`, which stay sorted.

    The first few series are guessed, to give a limit. The coarse LDTW then bounds the others, and
    they are computed from the lowest bound on, until the next is beyond the limit.
    """
    rows, lengths, bounds = block.rows, scratch.coarse.codes.lengths, scratch.coarse.bounds
    for first in range(0, len(order), BYTE_LANES):
        numbers = order[first : first + BYTE_LANES]
        _read_rows(series, numbers, metric, rows, lengths)
        for query, columns in enumerate(queries[-1]):
            values, nearest = room[: channels_of(metric) * columns], lowest[query]
            _read(queries, query, metric, values)
            reverse(values, scratch.reversed)
            if nearest[-1] == np.inf:
                _guess(values, rows, lengths[: len(numbers)], metric, bounds)
            left, is_bounded = first_bits(len(numbers)), False
            while left:
                limit = nearest[-1] * (1 + ROUNDING)
                if limit < np.inf and not is_bounded:
                    left &= coarse_ldtw(values, rows, scratch.coarse, metric, len(numbers), limit)
                    is_bounded = True
                    continue
                lane: int = _lowest_of(bounds, left)
                if bounds[lane] > limit:
                    break
                left ^= np.uint64(1) << np.uint64(lane)
                pair = Pair(rows[lane], lengths[lane], metric.length, scratch.reversed, columns)
                cost = summed_cost(pair, metric, limit, scratch.table, None)
                sums[query, numbers[lane]] = cost
                for rank in range(len(nearest)):
                    nearest[rank], cost = min(nearest[rank], cost), max(nearest[rank], cost)


@helper
def _guess(query: Floats, rows: Floats, lengths: Ints, metric: Metric, guesses: Floats) -> None:
    """How far each of `rows` seems from `query`, by a few samples spread over their lengths."""
    columns, probes = len(query) // channels_of(metric), min(PROBES, len(query))
    for lane in range(len(lengths)):
        guesses[lane] = 0.0
    for probe in range(probes):
        channel, share = probe % channels_of(metric), ((2 * probe + 1) << SHARE_BITS - 1) // probes
        value = query[channel * columns + (share * columns >> SHARE_BITS)]
        for lane, length in enumerate(lengths):
            position = channel * metric.length + (share * length >> SHARE_BITS)
            gap = rows[np.uint64(lane), np.uint64(position)] - value
            guesses[np.uint64(lane)] += gap * gap


@helper
def _lowest_of(bounds: Floats, lanes: np.uint64) -> int:
    """Which of the `lanes` in a bit mask has the lowest of `bounds`."""
    best, lanes = take_bit(lanes)
    while lanes:
        lane, lanes = take_bit(lanes)
        best = lane if bounds[lane] < bounds[best] else best
    return best
