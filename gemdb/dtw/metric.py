"""What it means for two series to be near, and uniform scaling. This module needs no numba."""

from typing import Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.errors import InputError

Cost = Literal["squared", "absolute"]
Normalize = Literal["z", "mean"] | None
Scalar = TypeVar("Scalar", bound=np.generic)

BYTE_LANES = 64  # Bytes in a vector: one AVX-512 register, and one bit each in a 64-bit mask.
FLOAT32 = 0  # In place of a stride between samples that are bytes: the samples are float32.


class Metric(NamedTuple):
    """LDTW, which is DTW within a Sakoe-Chiba band, on series of `length` samples.

    A sample may be matched with one up to `radius` samples away. If `squared`, a pair costs its
    squared difference and the distance is the root of the sum; otherwise it costs its absolute
    difference. A `centred` series first has its mean taken off, and a `scaled` one is also
    divided by its standard deviation.
    """

    length: int
    radius: int
    squared: bool
    centred: bool
    scaled: bool

    @classmethod
    def of(cls, length: int, radius: int, cost: Cost, normalize: Normalize) -> "Metric":
        """The metric for a user's settings, once checked. A radius past the ends means no band."""
        length = whole_number(length, "length", least=1)
        radius = whole_number(radius, "radius", least=0)
        if not isinstance(cost, str) or cost not in ("squared", "absolute"):
            raise InputError(f"cost must be 'squared' or 'absolute', not {cost!r}")
        if not isinstance(normalize, str | None) or normalize not in ("z", "mean", None):
            raise InputError(f"normalize must be 'z', 'mean' or None, not {normalize!r}")
        squared, centred, scaled = cost == "squared", normalize is not None, normalize == "z"
        return cls(length, min(radius, length - 1), squared, centred, scaled)


#: Hum windows. The kernel for them is written for this radius.
WINDOW = Metric.of(32, 2, "absolute", None)


def rescale(values: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """Scale the last axis of `values` to `length` samples, each a copy of the nearest one."""
    middles = (2 * np.arange(length) + 1) * values.shape[-1] // (2 * length)
    return np.take(values, middles, axis=-1)
