"""LDTW with no index: the distances between all pairs of series, and the path of one pair."""

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import VALUES, Floats, addresses_of, gap_cost, read_series, with_envelopes
from gemdb.dtw.jit import lean_kernel
from gemdb.dtw.lanes import FLOAT_LANES
from gemdb.dtw.ldtw import LdtwBlock, ldtw_block
from gemdb.dtw.metric import FLOAT32, Metric


def ldtw_matrix(queries: NDArray[np.float32], rows: NDArray[np.float32], metric: Metric) -> Floats:
    """The distances `[query, row]`. `queries` and `rows` have a finite series in each row."""
    rows = np.ascontiguousarray(rows, np.float32)
    planes, _ = with_envelopes(queries, metric, frames=1)
    sums = np.empty((len(queries), len(rows)))
    _fill(planes, addresses_of(rows), metric, LdtwBlock.empty(metric), sums)
    return np.sqrt(sums, out=sums) if metric.squared else sums


@lean_kernel
def _fill(
    planes: Floats,
    addresses: NDArray[np.int64],
    metric: Metric,
    block: LdtwBlock,
    sums: Floats,
) -> None:
    for first in range(0, len(addresses), FLOAT_LANES):
        lanes = min(FLOAT_LANES, len(addresses) - first)
        for lane in range(lanes):
            read_series(addresses[first + lane], FLOAT32, metric, block.rows[lane])
        for query in range(len(planes)):
            ldtw_block(planes[query], block, metric, lanes, np.inf)
            for lane in range(lanes):
                sums[query, first + lane] = block.sums[lane]


BOTH, FIRST, SECOND = range(3)  # Which of the series moved on to reach a cell.


def best_path(pair: NDArray[np.float32], metric: Metric) -> NDArray[np.int64]:
    """A cheapest warping path between the two rows of `pair`. A tie goes to the diagonal step.

    Each row of the result is a position in the first series and its match in the second.
    """
    first, second = with_envelopes(pair, metric, frames=1)[0][:, VALUES].copy()
    steps = np.empty((metric.length, 2 * metric.radius + 1), np.uint8)
    band = np.full(2 * metric.radius + 2, np.inf)
    cells = np.empty((2 * metric.length - 1, 2), np.int64)
    return cells[: _trace(first, second, metric, band, steps, cells)][::-1].copy()


@lean_kernel
def _trace(
    first: Floats,
    second: Floats,
    metric: Metric,
    band: Floats,
    steps: NDArray[np.uint8],
    cells: NDArray[np.int64],
) -> int:
    """Note each cell's best step in `steps`, then follow them back into `cells`. Count those."""
    length, radius = metric.length, metric.radius
    band[radius] = 0.0
    for i in range(length):
        left = np.inf
        for j in range(max(0, i - radius), min(length, i + radius + 1)):
            cell = j - i + radius
            before, step = band[cell], BOTH
            if band[cell + 1] < before:
                before, step = band[cell + 1], FIRST
            if left < before:
                before, step = left, SECOND
            left = before + gap_cost(abs(first[i] - second[j]), metric.squared)
            band[cell], steps[i, cell] = left, step
    i, j, count = length - 1, length - 1, 0
    while i >= 0:
        cells[count, 0], cells[count, 1] = i, j
        step = steps[i, j - i + radius]
        i, j, count = i - (step != SECOND), j - (step != FIRST), count + 1
    return count
