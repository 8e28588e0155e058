"""LB_Keogh and LDTW on windows of bytes, 64 windows at once.

Costs are absolute differences, and sums stop at 255. In both functions, `samples` points to a block
of windows, `[sample, lane]`. `query` is `[VALUES/LOWER/UPPER, sample, lane]`, the same in every
lane, since loading a vector is cheaper than broadcasting a byte.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER
from gemdb.dtw.jit import helper
from gemdb.dtw.lanes import at_most, broadcast, load, maximum, minimum, store
from gemdb.dtw.metric import BYTE_LANES, WINDOW

LENGTH = WINDOW.length
SATURATED = 255
ROWS_PER_PART = 8  # LDTW checks whether to abandon a block before each part of its table.
PARTS = LENGTH // ROWS_PER_PART


@helper
def lb_keogh_bytes(samples: Any, query: NDArray[np.uint8], remaining: NDArray[np.uint8]) -> Any:
    """Each lane's LB_Keogh. `remaining[part, lane]` gets the sum from that part to the end."""
    total = broadcast(np.uint8(0))
    for part in range(PARTS - 1, -1, -1):
        for i in range(part * ROWS_PER_PART, (part + 1) * ROWS_PER_PART):
            sample = load(samples, i * BYTE_LANES)
            lower = load(query, (LOWER * LENGTH + i) * BYTE_LANES)
            upper = load(query, (UPPER * LENGTH + i) * BYTE_LANES)
            total = total + maximum(sample - upper, lower - sample)
        store(remaining, part * BYTE_LANES, total)
    return total


@helper
def _cost(sample: Any, query: Any) -> Any:
    return maximum(sample, query) - minimum(sample, query)


@helper
def ldtw_bytes(
    samples: Any,
    query: NDArray[np.uint8],
    remaining: NDArray[np.uint8],
    charge: int,
    wanted: Any,
    limit: int,
) -> Any:
    """Each lane's LDTW with radius 2, where a step off the diagonal costs `charge` more.

    `remaining` is from `lb_keogh_bytes`. Once no lane in the bit mask `wanted` can end within
    `limit`, the block is abandoned and every lane is `SATURATED`.
    """
    # A path takes as many steps to one side as to the other. So a step from the row above pays a
    # toll of two charges and a step along a row pays none, which shortens the chain of operations
    # in a row. A path through cell `d` has one toll still to pay, and one through `e` has two.
    toll, unreached = (
        broadcast(np.uint8(min(2 * charge, SATURATED))),
        broadcast(np.uint8(SATURATED)),
    )
    # `a` to `e` are the band's five cells in the current row, and `qa` to `qe` the query's samples
    # for them. All stay in registers. Cells past the query's end never reach the result. Those
    # before its start repeat its first sample, so a path through them costs what a real one does.
    a, b, c, d, e = unreached, unreached, broadcast(np.uint8(0)), unreached, unreached
    qb = qc = qd = load(query, 0)
    qe = load(query, BYTE_LANES)
    for part in range(PARTS):
        so_far = minimum(minimum(minimum(a, b), c), minimum(d, e + toll) + toll)
        if not at_most(so_far + load(remaining, part * BYTE_LANES), limit) & wanted:
            return unreached
        for i in range(part * ROWS_PER_PART, (part + 1) * ROWS_PER_PART):
            sample = load(samples, i * BYTE_LANES)
            qa, qb, qc, qd, qe = qb, qc, qd, qe, load(query, (i + 2) * BYTE_LANES)
            a = minimum(a, b + toll) + _cost(sample, qa)
            b = minimum(minimum(b, c + toll), a) + _cost(sample, qb)
            c = minimum(minimum(c, d + toll), b) + _cost(sample, qc)
            d = minimum(minimum(d, e + toll), c) + _cost(sample, qd)
            e = minimum(e, d) + _cost(sample, qe)
    return c
