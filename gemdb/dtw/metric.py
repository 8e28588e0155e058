"""What it means for two series to be near."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.errors import InputError

Cost = Literal["squared", "absolute"]
Normalize = Literal["z", "mean"] | None

BYTE_LANES = 64  # One AVX-512 register, and one bit each in a 64-bit mask.


class Metric(NamedTuple):
    """LDTW on series of `length`, as kernels take it.

    A `centred` series has its mean taken off, and a `scaled` one is divided by its deviation.
    """

    length: int
    radius: int
    squared: bool
    centred: bool
    scaled: bool

    @classmethod
    def of(cls, length: int, radius: int, cost: Cost, normalize: Normalize) -> "Metric":
        """Check a user's settings. A radius past the series' ends is the same as no band at all."""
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


def rescale(values: NDArray[Any], length: int) -> NDArray[Any]:
    """Stretch or squeeze the last axis to `length` samples, each a copy of the nearest one."""
    middles = (2 * np.arange(length) + 1) * values.shape[-1] // (2 * length)
    return np.take(values, middles, axis=-1)
