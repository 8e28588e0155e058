"""The cascade of `gemdb.index.cascade` on every window of a recording, as one kernel.

An index entry for each window would be 26 times the size of the recording. So LB_PAA works out the
windows' PAA as it goes, from sliding sums, with neighbouring windows in the lanes of a vector. The
windows that pass go to the cascade's own `refine`, for LB_Keogh and LDTW.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, Floats, with_envelopes
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import FLOAT_LANES, at_most, broadcast, load, maximum, store
from gemdb.dtw.ldtw import aligned
from gemdb.dtw.machine import CACHE_LINE, pointer, prefetch, take_bit, ticks
from gemdb.dtw.metric import Metric
from gemdb.index.cascade import NeighbourHeaps, Refiner, refine, reset_credits
from gemdb.index.layout import SERIES_FRAMES
from gemdb.index.route import ALL_TICKS, AT_LB_PAA
from gemdb.index.views import Ints

FRAMES_A_TEST = 4  # LB_PAA checks after this many frames whether any lane is still in reach.
# A variance below this share of the mean square has lost too many digits to bound anything.
TRUSTED_VARIANCE = 1e-5
SLACK = 1e-8  # Covers the relative error of a frame whose variance is trusted, 50 times over.


class SlidingQuery(NamedTuple):
    """A query with its envelope as `planes`, and the envelope's PAA as `lower` and `upper`.

    The frames have `width` samples and begin at the samples `starts`. Those farthest from zero come
    first, since they prune the most.
    """

    metric: Metric
    planes: Floats
    width: int
    starts: Ints
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, query: NDArray[np.float32], metric: Metric) -> "SlidingQuery":
        """Prepare `query[sample]`. The frames' width is a power of 2, as `_slide` needs."""
        planes = with_envelopes(query[None], metric, frames=1)[0][0]
        width = 1 << ((metric.length - 1) // SERIES_FRAMES).bit_length()
        frames = metric.length // width
        means = planes[:, : frames * width].reshape(3, frames, width).mean(axis=2)
        order = np.minimum(-means[LOWER], means[UPPER]).argsort(kind="stable")
        slack = SLACK * np.abs(planes).max()
        lower, upper = means[LOWER, order] - slack, means[UPPER, order] + slack
        return cls(metric, planes, width, order * width, lower, upper)


class Tile(NamedTuple):
    """Scratch space for the consecutive windows that are tested together.

    `frames[i]` sums a frame's worth of `samples` from `i` on. Normalised for window `w`, its mean
    is `frames[i] * scales[w] - shifts[w]`. That window's LB_PAA is added to `floors[w]`, which is
    zero as a rule. It is minus infinity if the sums are too imprecise, so that the window passes,
    and NaN if the window touches a gap, so that it fails.
    """

    samples: NDArray[np.float32]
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
        size = windows + metric.length + 2 * FLOAT_LANES
        sums, squares, frames = (aligned((size,), np.float64) for _ in range(3))
        shifts, scales, floors = (aligned((windows,), np.float64) for _ in range(3))
        return cls(aligned((size,), np.float32), sums, squares, frames, shifts, scales, floors)


class Stretch(NamedTuple):
    """The windows of a recording whose offsets are from `start` to before `stop`.

    The recording is in chunks of `per_chunk` samples, at `addresses`. A window's *position*, which
    is unique among all the recordings searched, is `base` plus its offset.
    """

    addresses: Ints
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
    start, waiting, more = stretch.start, 0, True
    while more:
        windows = min(len(tile.floors), stretch.stop - start)
        following = _copy(stretch, start, windows + query.metric.length - 1, tile.samples)
        _normalise(tile, windows, query)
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
def _copy(stretch: Stretch, start: int, count: int, samples: NDArray[np.float32]) -> int:
    """Gather samples, which may lie in several chunks, and return the address after the last."""
    done = address = 0
    while done < count:
        chunk, offset = divmod(start + done, stretch.per_chunk)
        taken = min(count - done, stretch.per_chunk - offset)
        address = stretch.addresses[chunk] + 4 * offset
        source, target = pointer(address, np.float32), samples[done:]
        for i in range(taken):
            target[i] = source[i]
        done, address = done + taken, address + 4 * taken
    return address


@helper
def _normalise(tile: Tile, windows: int, query: SlidingQuery) -> None:
    """Fill the tile's frames, shifts, scales and floors from its samples."""
    metric, samples, sums, squares = query.metric, tile.samples, tile.sums, tile.squares
    shifts, scales, floors = tile.shifts, tile.scales, tile.floors
    size, origin = windows + metric.length - 1, 0.0
    for i in range(size if metric.centred else 0):
        if not math.isnan(samples[i]):
            origin = np.float64(samples[i])  # Subtracted, so that a large offset costs no digits.
            break
    for i in range(size):
        value = samples[i] - origin
        sums[i], squares[i] = value, value * value
    _slide(sums, size, metric.length, shifts, query.width, tile.frames)
    share, frame_share = 1 / metric.length, 1 / query.width
    if not metric.centred:
        for i in range(windows):
            floors[i] = np.nan if math.isnan(shifts[i]) else 0.0
            shifts[i], scales[i] = 0.0, frame_share
        return
    _slide(squares, size, metric.length, scales, 0, tile.frames)
    for i in range(windows):
        mean, square = shifts[i] * share, scales[i] * share
        variance = square - mean * mean
        trusted = variance > TRUSTED_VARIANCE * square
        scale = 1 / math.sqrt(variance) if trusted and metric.scaled else 1.0
        floors[i] = np.nan if math.isnan(mean) else 0.0 if trusted else -np.inf
        shifts[i], scales[i] = mean * scale, scale * frame_share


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
    zero, frames, passed = broadcast(0.0), len(query.starts), 0
    limit = limit * (1 + SLACK) / query.width
    for first in range(0, windows, FLOAT_LANES):
        for ahead in range(0, 4 * FLOAT_LANES, CACHE_LINE):
            prefetch(following + 4 * first + ahead)
        shift, scale = load(tile.shifts, first), load(tile.scales, first)
        bound, near = load(tile.floors, first), np.uint64(0)
        for frame in range(frames):
            value = load(tile.frames, first + query.starts[frame]) * scale - shift
            gap = maximum(
                value - broadcast(query.upper[frame]), broadcast(query.lower[frame]) - value
            )
            gap = maximum(gap, zero)
            bound = bound + (gap * gap if query.metric.squared else gap)
            if frame % FRAMES_A_TEST == FRAMES_A_TEST - 1 or frame == frames - 1:
                near = at_most(bound, limit)
                if not near:
                    break
        while near:
            lane, near = take_bit(near)
            if first + lane < windows:
                refiner.addresses[passed] = np.int64(tile.samples.ctypes.data) + 4 * (first + lane)
                refiner.ids[passed] = position + first + lane
                passed += 1
    return passed
