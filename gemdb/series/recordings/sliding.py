"""The cascade of `gemdb.index.cascade` on every window of a recording, as one kernel.

An index entry for each window would be 26 times the size of the recording. So LB_PAA works out the
windows' PAA as it goes, from sliding sums, with neighbouring windows in the lanes of a vector. The
windows that pass go to the cascade's own `refine`, for LB_Keogh and LDTW.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, with_envelopes
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import FLOAT_LANES, at_most, broadcast, load, maximum, store
from gemdb.dtw.ldtw import aligned
from gemdb.dtw.machine import CACHE_LINE, channels_of, pointer, prefetch, take_bit, ticks
from gemdb.dtw.metric import FLOAT32, FLOAT64, Metric, Values
from gemdb.index.cascade import NeighbourHeaps, Refiner, refine, reset_credits
from gemdb.index.layout import SERIES_FRAMES
from gemdb.index.route import ALL_TICKS, AT_LB_PAA
from gemdb.index.views import Ints

FRAMES_A_TEST = 4  # LB_PAA checks after this many frames whether any lane is still in reach.
# A variance below this share of the mean square has lost too many digits to bound anything.
TRUSTED_VARIANCE = 1e-5
SLACK = 1e-8  # Covers the relative error of a frame whose variance is trusted, 50 times over.
SUM_SLACK = 1e-14  # The same for series that are not centred, whose frames are plain sums.


class SlidingQuery(NamedTuple):
    """A query with its envelope as `planes`, and the envelope's PAA as `lower` and `upper`.

    The frames have `width` samples and begin at the samples `starts`. All three are
    `[channel, frame]`. The frames farthest from zero come first, since they prune the most.
    """

    metric: Metric
    planes: Floats
    width: int
    starts: Ints
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, query: Values, metric: Metric) -> "SlidingQuery":
        """Prepare the flat row `query`. The frames' width is a power of 2, as `_slide` needs."""
        planes = with_envelopes(query[None], metric, frames=metric.channels)[0][0]
        width = 1 << ((metric.length - 1) // SERIES_FRAMES).bit_length()
        frames = metric.length // width
        whole = planes.reshape(3, metric.channels, -1)[:, :, : frames * width]
        means = whole.reshape(3, metric.channels, frames, width).mean(axis=3)
        order = np.minimum(-means[LOWER], means[UPPER]).argsort(kind="stable")
        means = np.take_along_axis(means, order[None], axis=2)
        largest = np.abs(planes[VALUES]).reshape(metric.channels, -1).max(axis=1, keepdims=True)
        slack = (SLACK if metric.centred else SUM_SLACK) * largest
        lower, upper = np.ascontiguousarray([means[LOWER] - slack, means[UPPER] + slack])
        return cls(metric, planes, width, np.ascontiguousarray(order * width), lower, upper)


class Tile(NamedTuple):
    """Scratch space for the consecutive windows that are tested together.

    `samples`, `frames`, `shifts` and `scales` have a row for each channel. In a row, `frames[i]`
    sums a frame's worth of `samples` from `i` on. Normalised for window `w`, its mean is
    `frames[i] * scales[w] - shifts[w]`. The shift is NaN if the sums are too imprecise, and that
    channel then adds nothing to the window's LB_PAA. The bound starts from `floors[w]`, which is
    zero, or NaN if the window touches a gap, so that it fails.
    """

    samples: Floats
    sums: Floats
    squares: Floats
    frames: Floats
    shifts: Floats
    scales: Floats
    floors: Floats

    @classmethod
    def empty(cls, metric: Metric, least: int) -> "Tile":
        """A tile for `least` windows, or more if they are long, since tiles overlap by a window."""
        windows = -(-max(least, 2 * metric.length) // FLOAT_LANES) * FLOAT_LANES
        size = windows + (metric.length // FLOAT_LANES + 3) * FLOAT_LANES
        sums, squares = aligned((2, size), np.float64)
        samples, frames = aligned((2, metric.channels, size), np.float64)
        shifts, scales = aligned((2, metric.channels, windows), np.float64)
        floors = aligned((windows,), np.float64)
        return cls(samples, sums, squares, frames, shifts, scales, floors)


class Stretch(NamedTuple):
    """The windows of a recording whose offsets are from `start` to before `stop`.

    The recording is in chunks of `per_chunk` samples, with these `addresses` and `strides`. A
    window's *position*, which is unique among all the recordings searched, is `base` plus its
    offset.
    """

    addresses: Ints
    strides: Ints
    per_chunk: int
    base: int
    start: int
    stop: int


@lean_kernel
def scan(
    stretch: Stretch,
    query: SlidingQuery,
    quota: int,
    tile: Tile,
    refiner: Refiner,
    found: NeighbourHeaps,
) -> int:
    """Put the windows of `stretch` that are within the limit in `found`, with positions as ids.

    It stops a tile after it has found `quota`, or after one tile if there is no limit yet, so that
    the caller can lower the limit. Return the offset at which to go on.
    """
    counts, limit = found.counts[0], found.limits[0]
    counts[ALL_TICKS] -= ticks()
    reset_credits(refiner)
    channels = channels_of(query.metric)
    start, waiting, more = stretch.start, 0, True
    while more:
        windows = min(len(tile.floors), stretch.stop - start)
        following = _copy(stretch, start, windows + query.metric.length - 1, channels, tile.samples)
        for channel in range(channels):
            _normalise(tile, channel, windows, query)
        queued = _queue_by_lb_paa(
            tile, windows, query, limit, stretch.base + start, following, refiner
        )
        counts[AT_LB_PAA] += windows
        start += windows
        more = start < stretch.stop and found.sizes[0] < quota and limit < np.inf
        waiting = refine(query.planes, refiner, queued, waiting, more, found, 0)
    counts[ALL_TICKS] += ticks()
    return start


@helper
def _copy(stretch: Stretch, start: int, count: int, channels: int, samples: Floats) -> int:
    """Gather samples, which may lie in several chunks, and return the address after the last."""
    done = address = 0
    while done < count:
        chunk, offset = divmod(start + done, stretch.per_chunk)
        taken = min(count - done, stretch.per_chunk - offset)
        stride = stretch.strides[chunk]
        address = stretch.addresses[chunk] + stride * channels * offset
        if stride == FLOAT32:
            _split_channels(pointer(address, np.float32), taken, channels, samples, done)
        else:
            _split_channels(pointer(address, np.float64), taken, channels, samples, done)
        done, address = done + taken, address + stride * channels * taken
    return address


@helper
def _split_channels(source: Any, count: int, channels: int, samples: Floats, first: int) -> None:
    for channel in range(channels):
        target = samples[channel][first:]
        for i in range(count):
            target[i] = source[i * channels + channel]


@helper
def _normalise(tile: Tile, channel: int, windows: int, query: SlidingQuery) -> None:
    """Fill a channel's frames, shifts and scales from its samples, and note its gaps."""
    metric, samples, sums, squares = query.metric, tile.samples[channel], tile.sums, tile.squares
    shifts, scales, frames = tile.shifts[channel], tile.scales[channel], tile.frames[channel]
    size, origin = windows + metric.length - 1, 0.0
    for i in range(size if metric.centred else 0):
        if not math.isnan(samples[i]):
            origin = samples[i]  # Subtracted, so that a large offset costs no digits.
            break
    for i in range(size):
        value = samples[i] - origin
        sums[i], squares[i] = value, value * value
    _slide(sums, size, metric.length, shifts, query.width, frames)
    for i in range(0, windows, FLOAT_LANES):  # Zero times a sum is zero, unless that is NaN.
        gaps = load(shifts, i) * broadcast(0.0)
        store(tile.floors, i, gaps + load(tile.floors, i) if channel else gaps)
    share, frame_share = 1 / metric.length, 1 / query.width
    if not metric.centred:
        for i in range(windows):
            shifts[i], scales[i] = 0.0, frame_share
        return
    _slide(squares, size, metric.length, scales, 0, frames)
    for i in range(windows):
        mean, square = shifts[i] * share, scales[i] * share
        variance = square - mean * mean
        trusted = variance > TRUSTED_VARIANCE * square
        scale = 1 / math.sqrt(variance) if trusted and metric.scaled else 1.0
        shifts[i], scales[i] = mean * scale if trusted else np.nan, scale * frame_share


@helper
def _slide(
    values: Floats, size: int, length: int, totals: Floats, width: int, frames: Floats
) -> None:
    """Sum every `length` of `values` into `totals`, and every `width`, a power of 2, into `frames`.

    Each pass doubles the span that a value sums. Unlike in a running sum, a spike or a gap reaches
    only the windows that hold it.
    """
    span, covered = 1, 0
    while span <= length:
        if span == width:
            for i in range(0, size, FLOAT_LANES):
                store(frames, i, load(values, i))
        if length & span:
            for i in range(0, size - length + 1, FLOAT_LANES):
                part = load(values, i + covered)
                store(totals, i, part + load(totals, i) if covered else part)
            covered += span
        if 2 * span <= length:
            for i in range(0, size - span, FLOAT_LANES):
                store(values, i, load(values, i) + load(values, i + span))
        span *= 2


@helper
def _queue_by_lb_paa(
    tile: Tile,
    windows: int,
    query: SlidingQuery,
    limit: float,
    position: int,
    following: int,
    refiner: Refiner,
) -> int:
    """Queue the tile's windows whose LB_PAA is within `limit` in `refiner`, and count them.

    `position` is the first window's. Meanwhile, fetch the next tile from the address `following`.
    """
    zero, frames, passed = broadcast(0.0), query.starts.shape[1], 0
    channels, samples = channels_of(query.metric), np.int64(tile.samples.ctypes.data)
    limit = limit * (1 + SLACK) / query.width
    for first in range(0, windows, FLOAT_LANES):
        for ahead in range(0, FLOAT32 * channels * FLOAT_LANES, CACHE_LINE):
            prefetch(following + FLOAT32 * channels * first + ahead)
        bound, near = load(tile.floors, first), np.uint64(0)
        for channel in range(channels):
            shift, scale = load(tile.shifts[channel], first), load(tile.scales[channel], first)
            sums, starts = tile.frames[channel], query.starts[channel]
            lower, upper = query.lower[channel], query.upper[channel]
            for frame in range(frames):
                value = load(sums, first + starts[frame]) * scale - shift
                gap = maximum(value - broadcast(upper[frame]), broadcast(lower[frame]) - value)
                gap = maximum(gap, zero)  # This also turns NaN into zero.
                bound = bound + (gap * gap if query.metric.squared else gap)
                if frame % FRAMES_A_TEST == FRAMES_A_TEST - 1 or frame == frames - 1:
                    near = at_most(bound, limit)
                    if not near:
                        break
            if not near:
                break
        while near:
            lane, near = take_bit(near)
            if first + lane < windows:
                refiner.addresses[passed] = samples + FLOAT64 * (first + lane)
                refiner.ids[passed] = position + first + lane
                passed += 1
    return passed
