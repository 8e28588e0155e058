"""Normalisation, envelopes, PAA and LB_Keogh, on one series at a time.

All of it is done in float64, which holds the square of any float32.
"""

import math

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import FLOAT_LANES, load, maximum, store
from gemdb.dtw.machine import CACHE_LINE, pointer, prefetch
from gemdb.dtw.metric import FLOAT32, Metric

Floats = NDArray[np.float64]

# A series and the two sides of its envelope, or the PAA of each, are kept as the three *planes* of
# one array, in this order.
VALUES, LOWER, UPPER = range(3)
LOOK_AHEAD_BYTES = 2048  # How far ahead of their use samples are fetched from memory.


@helper
def read_series(address: int, stride: int, metric: Metric, out: Floats) -> None:
    """Read the series at `address` into `out[sample]`, normalised as `metric` says.

    Its samples are bytes that lie `stride` apart or, if `stride` is `FLOAT32`, adjacent floats.
    """
    length, floats, samples = (
        metric.length,
        pointer(address, np.float32),
        pointer(address, np.uint8),
    )
    # Measured from the first sample, a huge offset costs no precision and a constant is all zeros.
    first = np.float64(floats[0] if stride == FLOAT32 else samples[0]) if metric.centred else 0.0
    if stride == FLOAT32:
        for i in range(length):
            out[i] = floats[i] - first
    else:
        for i in range(length):
            out[i] = samples[i * stride] - first
    if not metric.centred:
        return
    total = squares = 0.0
    for i in range(length):
        total += out[i]
        squares += out[i] * out[i]
    mean = total / length
    variance = squares / length - mean * mean
    scale = 1 / math.sqrt(variance) if metric.scaled and variance > 0 else 1.0
    for i in range(length):
        out[i] = (out[i] - mean) * scale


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


@helper
def fill_envelope(values: Floats, radius: int, scratch: Floats, planes: Floats) -> None:
    """Fill `planes[LOWER]` and `planes[UPPER]` with the envelope of `values` for a `radius`.

    The series and its negative are laid in one row of `scratch` (from `envelope_scratch`), between
    margins of minus infinity. Each pass doubles the span over which an element is the maximum. The
    maximum of the negative gives the lower side.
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
        planes[UPPER, i], planes[LOWER, i] = highs[i], -lows[i]


def envelope_scratch(metric: Metric) -> Floats:
    """The scratch space that `fill_envelope` needs for series of `metric`."""
    return np.full((2, 2 * metric.length + 4 * metric.radius + FLOAT_LANES), -np.inf)


@helper
def prefetch_series(address: int, length: int) -> None:
    """Start to load `length` float32 samples. In a long series, the CPU follows on by itself."""
    for offset in range(0, min(4 * length, LOOK_AHEAD_BYTES) + CACHE_LINE, CACHE_LINE):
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
    stride: int,
    metric: Metric,
    series: Floats,
    scratch: Floats,
    paa: Floats,
) -> None:
    """Fill `paa[row, plane, frame]` and `series[row, plane, sample]`, or reuse its only row."""
    rows, plane_count, frames = paa.shape
    width, ahead = -(-metric.length // frames), 1 + LOOK_AHEAD_BYTES // (4 * metric.length)
    for row in range(rows):
        if row + ahead < rows:
            prefetch_series(addresses[row + ahead], metric.length if stride == FLOAT32 else 0)
        planes = series[row if len(series) > 1 else 0]
        read_series(addresses[row], stride, metric, planes[VALUES])
        if plane_count > LOWER:
            fill_envelope(planes[VALUES], metric.radius, scratch, planes)
        for plane in range(plane_count):
            _paa(planes[plane], width, paa[row, plane])


def addresses_of(rows: NDArray[np.float32] | NDArray[np.uint8]) -> NDArray[np.int64]:
    """The address of each row of a contiguous matrix. The matrix must outlive their use."""
    start, step = rows.ctypes.data, rows.shape[1] * rows.itemsize
    return np.arange(start, start + len(rows) * step, step, dtype=np.int64)


def paa_at(
    addresses: NDArray[np.int64], stride: int, metric: Metric, frames: int, planes: int
) -> Floats:
    """The PAA of the series at `addresses` (see `read_series`), as `[series, plane, frame]`.

    `planes` is 1 for the series alone, or 3 to add the PAA of each side of its envelope, which is
    Zhu and Shasha's container-invariant envelope transform. A frame is `ceil(length / frames)`
    samples. A short last one is padded with zeros, which keeps the bound.
    """
    paa, series = np.empty((len(addresses), planes, frames)), np.empty((1, 3, metric.length))
    _fill_paa(addresses, stride, metric, series, envelope_scratch(metric), paa)
    return paa


def with_envelopes(
    rows: NDArray[np.float32], metric: Metric, *, frames: int
) -> tuple[Floats, Floats]:
    """Normalise each series of `rows[series, sample]`, and work out its envelope and its PAA.

    Returns:
        The series with their envelopes, as `[series, VALUES/LOWER/UPPER, sample]`, and the PAA of
        those planes in so many `frames`, as `[series, VALUES/LOWER/UPPER, frame]`.
    """
    rows = np.ascontiguousarray(rows, np.float32)
    series, paa = np.empty((len(rows), 3, metric.length)), np.empty((len(rows), 3, frames))
    _fill_paa(addresses_of(rows), FLOAT32, metric, series, envelope_scratch(metric), paa)
    return series, paa
