"""Normalisation, envelopes, PAA and LB_Keogh, on one series at a time.

All of it is done in float64, and no sample is larger than a float32 can be, so no square overflows.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, lean_kernel, outer_helper, strict_helper
from gemdb.dtw.lanes import FLOAT_LANES, load, maximum, store
from gemdb.dtw.machine import CACHE_LINE, channels_of, pointer, prefetch
from gemdb.dtw.metric import FLOAT32, FLOAT64, Metric, Values, as_values

Floats = NDArray[np.float64]

# A series and the two sides of its envelope, or the PAA of each, are kept as the three *planes* of
# one array, in this order.
VALUES, LOWER, UPPER = range(3)
LOOK_AHEAD_BYTES = 4096  # How far ahead of their use samples are fetched from memory.


@outer_helper
def read_series(
    address: int, stride: int, pitch: int, length: int, metric: Metric, out: Floats
) -> None:
    """Read `length` samples of each channel into the row `out`, normalised as `metric` says.

    The series begins at `address`, and each of its channels `pitch` samples after the one before.
    """
    room = len(out) // channels_of(metric) if channels_of(metric) > 1 else 0
    for channel in range(channels_of(metric)):
        _read_channel(
            address + channel * pitch * stride, stride, length, metric, out[channel * room :]
        )


@outer_helper
def _read_channel(address: int, stride: int, length: int, metric: Metric, out: Floats) -> None:
    # Measured from the first sample, a huge offset costs no precision and a constant is all zeros.
    if stride == FLOAT32:
        _copy_from_first(pointer(address, np.float32), 1, length, metric.centred, out)
    elif stride == FLOAT64:
        _copy_from_first(pointer(address, np.float64), 1, length, metric.centred, out)
    else:
        _copy_from_first(pointer(address, np.uint8), stride, length, metric.centred, out)
    if not metric.centred:
        return
    total = squares = 0.0
    for i in range(length):
        total += out[i]
        squares += out[i] * out[i]
    _standardise(total, squares, length, metric.scaled, out)


@strict_helper
def _standardise(total: float, squares: float, length: int, scaled: bool, out: Floats) -> None:
    share = 1 / length
    mean = total * share
    variance = squares * share - mean * mean
    scale = 1 / math.sqrt(variance) if scaled and variance > 0 else 1.0
    for i in range(length):
        out[i] = (out[i] - mean) * scale


@helper
def _copy_from_first(samples: Any, step: int, length: int, centred: bool, out: Floats) -> None:
    first = np.float64(samples[0]) if centred else 0.0
    for i in range(length):
        out[i] = samples[i * step] - first


@helper
def largest_size(samples: Floats) -> float:
    """The largest absolute value of `samples`."""
    largest = 0.0
    for sample in samples:
        largest = abs(sample) if abs(sample) > largest else largest
    return largest


@helper
def gap_cost(gap: float, squared: bool) -> float:
    """The cost of lying `gap` outside an interval; a negative gap is inside."""
    gap = gap if gap > 0 else 0.0
    return gap * gap if squared else gap


@helper
def lb_keogh(values: Floats, lower: Floats, upper: Floats, squared: bool) -> float:
    """LB_Keogh: the summed cost of `values` outside an envelope. LDTW's sum is never less."""
    total = 0.0
    for i in range(len(values)):
        above, below = values[i] - upper[i], lower[i] - values[i]
        total += gap_cost(above if above > below else below, squared)
    return total


@outer_helper
def fill_envelope(values: Floats, metric: Metric, scratch: Floats, planes: Floats) -> None:
    """Fill `planes[LOWER]` and `planes[UPPER]` with the envelope of the row `values`.

    `scratch` is from `envelope_scratch`.
    """
    for channel in range(channels_of(metric)):
        part = slice(channel * metric.length, (channel + 1) * metric.length)
        _envelope(values[part], metric.radius, scratch, planes[LOWER][part], planes[UPPER][part])


@helper
def _envelope(values: Floats, radius: int, scratch: Floats, lower: Floats, upper: Floats) -> None:
    """The envelope of one channel.

    The channel and its negative are laid in one row of `scratch`, between margins of minus
    infinity. Each pass doubles the span over which an element is the maximum. The maximum of the
    negative gives the lower side.
    """
    length, width = len(values), 2 * radius + 1
    source, target = scratch[0], scratch[1]
    highs, lows = source[radius:], source[length + 2 * radius :]
    for i in range(length):
        highs[i], lows[i] = values[i], -values[i]
    span = 1
    while span < width:
        step = min(span, width - span)
        span += step
        for i in range(0, 2 * length + 3 * radius, FLOAT_LANES):
            store(target, i, maximum(load(source, i), load(source, i + step)))
        source = target
    highs, lows = source, source[length + radius :]
    for i in range(length):
        upper[i], lower[i] = highs[i], -lows[i]


def envelope_scratch(metric: Metric) -> Floats:
    """The scratch space that `fill_envelope` needs for series of `metric`."""
    return np.full((2, 2 * metric.length + 4 * metric.radius + FLOAT_LANES), -np.inf)


@helper
def prefetch_series(address: int, size: int) -> None:
    """Start to load `size` bytes of samples. In a long series, the CPU follows on by itself."""
    for offset in range(0, min(size, LOOK_AHEAD_BYTES) + CACHE_LINE, CACHE_LINE):
        prefetch(address + offset)


@helper
def _paa(samples: Floats, width: int, means: Floats) -> None:
    """Fill `means[frame]` with the mean of each `width` samples."""
    # One flat loop: frames are too short for the vector code that a loop over each would get.
    total, left, frame, share = 0.0, width, 0, 1 / width
    for sample in samples:
        total += sample
        left -= 1
        if left == 0:
            means[np.uint64(frame)] = total * share
            total, left, frame = 0.0, width, frame + 1
    for rest in range(frame, len(means)):
        means[rest], total = total * share, 0.0


@lean_kernel
def _fill_paa(
    addresses: NDArray[np.int64],
    strides: NDArray[np.int64],
    metric: Metric,
    series: Floats,
    scratch: Floats,
    paa: Floats,
) -> None:
    """Fill `paa[row, plane, frame]` and `series[row, plane, sample]`, or reuse its only row."""
    rows, plane_count = paa.shape[:2]
    length, size, frames = metric.length, series.shape[2], paa.shape[2] // channels_of(metric)
    width, ahead = -(-length // frames), 1 + LOOK_AHEAD_BYTES // (FLOAT32 * size)
    for row in range(rows):
        if row + ahead < rows:
            prefetch_series(addresses[row + ahead], size * strides[row + ahead])
        planes = series[row if len(series) > 1 else 0]
        read_series(addresses[row], strides[row], length, length, metric, planes[VALUES])
        if plane_count > LOWER:
            fill_envelope(planes[VALUES], metric, scratch, planes)
        for plane in range(plane_count):
            for channel in range(channels_of(metric)):
                means = paa[row, plane][channel * frames : (channel + 1) * frames]
                _paa(planes[plane][channel * length : (channel + 1) * length], width, means)


def addresses_of(rows: Values | NDArray[np.uint8]) -> NDArray[np.int64]:
    """The address of each row of a contiguous matrix. The matrix must outlive their use."""
    start, step = rows.ctypes.data, rows.shape[1] * rows.itemsize
    return np.arange(start, start + len(rows) * step, step, dtype=np.int64)


def paa_at(
    addresses: NDArray[np.int64],
    strides: NDArray[np.int64],
    metric: Metric,
    frames: int,
    planes: int,
) -> Floats:
    """The PAA of the series at `addresses`, with those `strides`, as `[series, plane, frame]`.

    `planes` is 1 for the series alone, or 3 to add the PAA of each side of its envelope, which is
    Zhu and Shasha's container-invariant envelope transform. The channels share the `frames`
    equally. A channel's short last frame is padded with zeros, which keeps the bound.
    """
    paa, series = np.empty((len(addresses), planes, frames)), np.empty((1, 3, metric.size))
    _fill_paa(addresses, strides, metric, series, envelope_scratch(metric), paa)
    return paa


def with_envelopes(rows: NDArray[Any], metric: Metric, *, frames: int) -> tuple[Floats, Floats]:
    """Normalise each series of `rows[series, sample]`, and work out its envelope and its PAA.

    Returns:
        The series with their envelopes, as `[series, VALUES/LOWER/UPPER, sample]`, and the PAA of
        those planes in so many `frames`, as `[series, VALUES/LOWER/UPPER, frame]`. `frames` must
        be a multiple of the channels.
    """
    rows = as_values(rows)
    strides = np.full(len(rows), rows.itemsize)
    series, paa = np.empty((len(rows), 3, metric.size)), np.empty((len(rows), 3, frames))
    _fill_paa(addresses_of(rows), strides, metric, series, envelope_scratch(metric), paa)
    return series, paa
