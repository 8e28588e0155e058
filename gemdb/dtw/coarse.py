"""Coarse LDTW: the whole table in 16-bit integers, as a lower bound that is nearly the distance.

A register holds four times as many of these as of float64. So candidates go through this first, and
only those that it leaves within the limit get their LDTW in float64.

Samples are scaled so that the limit is a sum that fits in 16 bits, and rounded to whole *codes*.
Only a code's low 16 bits are kept, so the data's range and offset do not matter. The bound holds:

- A difference of codes that wraps around can only get smaller, and so can a square that loses its
  low bits, or a sum that saturates.
- Rounding moves a difference by less than `CODE_ERROR`, and the most that this can add along a path
  is taken off again.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import Floats, largest_size
from gemdb.dtw.jit import outer_helper, strict_helper
from gemdb.dtw.ldtw import LdtwBlock, ldtw_block
from gemdb.dtw.machine import channels_of, take_bit
from gemdb.dtw.metric import BYTE_LANES, Metric

# The limit is this many *units* for each term that a path may have, so that the fractions which the
# terms lose come to about 1% of it. With more, differences would wrap around sooner.
UNITS_A_TERM, MOST_UNITS = 32.0, 2.0**15
CODES = 2.0**16  # The values of a uint16. A unit of the squared cost is this many squared codes.
CODE_ERROR = 1.25  # Half a code for each of two samples, and a margin for the rounding of floats.
LARGEST_CODE = 2.0**48  # Of a query, before it wraps. Up to here, float64 has bits to spare.
ROUNDER = 1.5 * 2.0**52  # Added to a float64, this leaves the nearest integer in its low bits.
TINY = 1e-100  # In place of a limit or a largest sample of zero, so that the scale is finite.


class CoarseBlock(NamedTuple):
    """The codes of a `query` and of up to 64 candidates, and the candidates' lower `bounds`."""

    query: NDArray[np.uint16]
    codes: LdtwBlock
    bounds: Floats

    @classmethod
    def empty(cls, metric: Metric, spread: int = 0) -> "CoarseBlock":
        """The arguments are those of `LdtwBlock.empty`."""
        query = np.empty(metric.size + metric.channels * spread, np.uint16)
        return cls(query, LdtwBlock.empty(metric, spread, np.uint16), np.empty(BYTE_LANES))


@outer_helper
def coarse_ldtw(
    query: Floats, rows: Floats, block: CoarseBlock, metric: Metric, lanes: int, limit: float
) -> Any:
    """A uint64 with a bit for each of the first `lanes` of `rows` that may be within `limit`.

    For each of those, `block.bounds` gets a summed cost that its LDTW from `query` is at least.
    `limit` must be finite, and the rows' lengths are in `block.codes.lengths`.
    """
    largest = max(largest_size(query), TINY)
    terms = len(query) + channels_of(metric) * metric.length
    scale = min(UNITS_A_TERM * terms, MOST_UNITS) / max(limit, TINY)
    scale = min(math.sqrt(scale * CODES) if metric.squared else scale, LARGEST_CODE / largest)
    per_cost = scale * scale / CODES if metric.squared else scale
    # By the triangle inequality, errors move the root of a sum of squares by at most their norm.
    slack = CODE_ERROR * (2 * math.sqrt(terms) if metric.squared else terms)

    codes = block.query[: len(query)]
    _encode(query, scale, codes)
    for lane in range(lanes):
        _encode(rows[lane, : channels_of(metric) * metric.length], scale, block.codes.rows[lane])
    most = np.uint16(min(limit * per_cost + slack + 1, CODES - 1))
    left = passed = ldtw_block(codes, block.codes, metric, lanes, most, False)
    while left:
        lane, left = take_bit(left)
        block.bounds[lane] = (block.codes.sums[lane] - slack) / per_cost
    return passed


@strict_helper
def _encode(samples: Floats, scale: float, codes: NDArray[np.uint16]) -> None:
    # A sample too large for this is so far from the query that any code will do.
    for i in range(len(samples)):
        codes[i] = np.float64(samples[i] * scale + ROUNDER).view(np.uint64)
