"""What it means for two series to be near, and uniform scaling. This module needs no numba."""

from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.errors import InputError

Cost = Literal["squared", "absolute"]
Normalize = Literal["z", "mean"] | None
Scalar = TypeVar("Scalar", bound=np.generic)
#: The samples of users' series, as float32 or float64. They are never rounded.
Values = NDArray[np.floating[Any]]

BYTE_LANES = 64  # Bytes in a vector: one AVX-512 register, and one bit each in a 64-bit mask.
# A *stride* is the bytes from one sample to the next. These two mean adjacent floats of that size,
# and any other means that the samples are bytes.
FLOAT32, FLOAT64 = 4, 8
LARGEST = float(np.finfo(np.float32).max)  # Of a sample. Sums of such squares fit in float64.


class Metric(NamedTuple):
    """LDTW, which is DTW within a Sakoe-Chiba band, on series of `length` samples.

    A sample may be matched with one up to `radius` samples away. If `squared`, a pair costs its
    squared difference and the distance is the root of the sum; otherwise it costs its absolute
    difference. A `centred` series first has its mean taken off, and a `scaled` one is also
    divided by its standard deviation.

    With several `channels`, each is normalised by itself, all follow one warping path, and a pair
    costs the sum over the channels. In memory a series is one flat *row*, channel after channel.
    """

    length: int
    radius: int
    squared: bool
    centred: bool
    scaled: bool
    channels: int = 1

    @classmethod
    def of(
        cls, length: int, radius: int | None, cost: Cost, normalize: Normalize, channels: int = 1
    ) -> "Metric":
        """The metric for a user's settings, once checked. A `radius` of None means no band."""
        length = whole_number(length, "length", least=1)
        channels = whole_number(channels, "channels", least=1)
        if not isinstance(cost, str) or cost not in ("squared", "absolute"):
            raise InputError(f"cost must be 'squared' or 'absolute', not {cost!r}")
        if not isinstance(normalize, str | None) or normalize not in ("z", "mean", None):
            raise InputError(f"normalize must be 'z', 'mean' or None, not {normalize!r}")
        squared, centred, scaled = cost == "squared", normalize is not None, normalize == "z"
        kind = OneChannelMetric if channels == 1 else cls
        return kind(length, 0, squared, centred, scaled, channels).with_radius(radius)

    def with_radius(self, radius: int | None) -> "Metric":
        """This metric with a user's `radius`. None, or one past the ends, means no band."""
        radius = self.length if radius is None else whole_number(radius, "radius", least=0)
        return self._replace(radius=min(radius, self.length - 1))

    @property
    def size(self) -> int:
        """The numbers in one row."""
        return self.channels * self.length


class OneChannelMetric(Metric):
    """A type of its own, so that kernels are compiled for it without their loops over channels."""

    __slots__ = ()


class Padded(NamedTuple):
    """Series of any lengths, as a contiguous `values[series, channel, sample]`.

    Only the first `lengths[series]` samples of each channel count.
    """

    values: Values
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, rows: NDArray[Any], channels: int) -> "Padded":
        """Series of one length, from a matrix with a row for each."""
        length = rows.shape[1] // channels
        values = as_values(rows).reshape(len(rows), channels, length)
        return cls(values, np.full(len(rows), length))

    @property
    def rows(self) -> Values:
        """A view of the series as flat rows, padding included."""
        count, channels, length = self.values.shape
        return self.values.reshape(count, channels * length)

    @property
    def is_ragged(self) -> bool:
        """Whether any series is padded."""
        return bool((self.lengths < self.values.shape[2]).any())

    def take(self, series: slice) -> "Padded":
        """A view of a run of the series."""
        return Padded(self.values[series], self.lengths[series])


def as_values(numbers: NDArray[Any]) -> Values:
    """`numbers` as a contiguous array of float32 if their type fits in that, or else of float64."""
    fits = numbers.itemsize <= (FLOAT32 if numbers.dtype.kind == "f" else 2)
    return np.asarray(numbers, np.float32 if fits else np.float64, order="C")


#: Hum windows. The kernel for them is written for this radius.
WINDOW = Metric.of(32, 2, "absolute", None)


def rescale(values: NDArray[Scalar], length: int) -> NDArray[Scalar]:
    """Scale the last axis of `values` to `length` samples, each a copy of the nearest one."""
    middles = (2 * np.arange(length) + 1) * values.shape[-1] // (2 * length)
    return np.take(values, middles, axis=-1)
