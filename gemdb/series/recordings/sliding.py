"""The filter of `gemdb.index.cascade` on every window of a recording, as one kernel.

An index entry for each window would be 26 times the size of the recording. So stage 1 works out
the windows' PAA as it goes, from sliding sums, with neighbouring windows in the lanes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import FLOAT32, LOWER, UPPER, Floats, outline, read_series
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import FLOAT_LANES, at_most, load, most, spread, store
from gemdb.dtw.ldtw import aligned, warp_block
from gemdb.dtw.machine import CACHE_LINE, at, prefetch, take_bit, ticks
from gemdb.dtw.metric import Metric
from gemdb.index.cascade import FREE_TRIES, OWN_SIDE, QUERY_SIDE, Work, envelop
from gemdb.index.layout import SERIES_FRAMES
from gemdb.index.route import ALL_TICKS, ENVELOPE_TICKS, ENVELOPED, SIFTED, WARP_TICKS, WARPED
from gemdb.index.views import Ints

FRAMES_A_TEST = 4  # Between looks at whether any lane is left.
# A variance below this share of the mean square has lost too many digits to bound anything.
TRUSTED_VARIANCE = 1e-5
SLACK = 1e-8  # Covers the relative error of a frame whose variance is trusted, 50 times over.


class Probe(NamedTuple):
    """A query's outline, and its transformed envelope on frames of `width` samples.

    The frames begin at `starts`. Those farthest from zero come first, since they prune the most.
    """

    metric: Metric
    outline: Floats
    width: int
    starts: Ints
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, query: NDArray[np.float32], metric: Metric) -> "Probe":
        planes = outline(query[None], metric, frames=1)[0][0]
        width = 1 << ((metric.length - 1) // SERIES_FRAMES).bit_length()
        frames = metric.length // width
        means = planes[:, : frames * width].reshape(3, frames, width).mean(axis=2)
        order = np.minimum(-means[LOWER], means[UPPER]).argsort(kind="stable")
        slack = SLACK * np.abs(planes).max()
        lower, upper = means[LOWER, order] - slack, means[UPPER, order] + slack
        return cls(metric, planes, width, order * width, lower, upper)


class Tile(NamedTuple):
    """Scratch space for a run of windows.

    A window's frame is `frames * scale - shift` once normalised. Its bound counts up from its
    `floor`: zero, minus infinity if it cannot be trusted, or NaN if the window touches a gap.
    """

    samples: NDArray[np.float32]
    sums: Floats
    squares: Floats
    frames: Floats
    shifts: Floats
    scales: Floats
    floors: Floats
    passed: Ints

    @classmethod
    def empty(cls, metric: Metric, least: int) -> "Tile":
        """Tiles overlap by a window, so one has `least` windows or, if more, two lengths' worth."""
        windows = -(-max(least, 2 * metric.length) // FLOAT_LANES) * FLOAT_LANES
        size = windows + metric.length + 2 * FLOAT_LANES
        sums, squares, frames = (aligned((size,), np.float64) for _ in range(3))
        shifts, scales, floors = (aligned((windows,), np.float64) for _ in range(3))
        samples, passed = aligned((size,), np.float32), np.empty(windows, np.int64)
        return cls(samples, sums, squares, frames, shifts, scales, floors, passed)


class Stretch(NamedTuple):
    """The windows from `start` to before `stop`, in chunks at `addresses` of `per_chunk` samples.

    A window's position is `base` plus its offset.
    """

    addresses: Ints
    per_chunk: int
    base: int
    start: int
    stop: int


class Found(NamedTuple):
    """Room for `quota` windows and a tile more, and the counters of `gemdb.index.route`."""

    positions: Ints
    sums: Floats
    quota: int
    counts: Ints


@lean_kernel
def scan(
    stretch: Stretch, probe: Probe, limit: float, tile: Tile, work: Work, found: Found
) -> tuple[int, int]:
    """Note the windows whose summed cost is within `limit`, in order, until the quota is met.

    Return how many there are, and the offset at which to go on.
    """
    metric, counts = probe.metric, found.counts
    counts[ALL_TICKS] -= ticks()
    work.credits[QUERY_SIDE] = work.credits[OWN_SIDE] = FREE_TRIES
    start, size, lanes, more = stretch.start, 0, 0, True
    while more:
        windows = min(len(tile.passed), stretch.stop - start)
        following = _copy(stretch, start, windows + metric.length - 1, tile.samples)
        _normalise(tile, windows, probe)
        passed = _sift(tile, windows, probe, limit, following)
        more = start + windows < stretch.stop and size < found.quota and limit < np.inf
        began, warping = ticks(), 0
        for item in range(passed + 1):
            if item < passed:
                window, values = tile.passed[item], work.block.rows[lanes, : metric.length]
                read_series(
                    np.int64(tile.samples.ctypes.data) + 4 * window, FLOAT32, metric, values
                )
                bound = envelop(values, probe.outline, metric, work, limit)
                if bound <= limit:
                    work.block.sums[lanes] = bound
                    work.lane_ids[lanes] = stretch.base + start + window
                    lanes += 1
            if lanes == FLOAT_LANES or (item == passed and lanes > 0 and not more):
                warping -= ticks()
                near = warp_block(probe.outline, work.block, metric, lanes, limit)
                while near:
                    lane, near = take_bit(near)
                    found.positions[size] = work.lane_ids[lane]
                    found.sums[size] = work.block.sums[lane]
                    size += 1
                warping += ticks()
                counts[WARPED] += lanes
                lanes = 0
        counts[SIFTED] += windows
        counts[ENVELOPED] += passed
        counts[ENVELOPE_TICKS] += ticks() - began - warping
        counts[WARP_TICKS] += warping
        start += windows
    counts[ALL_TICKS] += ticks()
    return size, start


@helper
def _copy(stretch: Stretch, start: int, count: int, samples: NDArray[np.float32]) -> int:
    """Gather samples, which may lie in several chunks, and return the address after the last."""
    done = address = 0
    while done < count:
        chunk, place = divmod(start + done, stretch.per_chunk)
        taken = min(count - done, stretch.per_chunk - place)
        address = stretch.addresses[chunk] + 4 * place
        source, target = at(address, np.float32), samples[done:]
        for i in range(taken):
            target[i] = source[i]
        done, address = done + taken, address + 4 * taken
    return address


@helper
def _normalise(tile: Tile, windows: int, probe: Probe) -> None:
    """Fill the tile's frames, shifts, scales and floors from its samples."""
    metric, samples, sums, squares = probe.metric, tile.samples, tile.sums, tile.squares
    shifts, scales, floors = tile.shifts, tile.scales, tile.floors
    size, origin = windows + metric.length - 1, 0.0
    for i in range(size if metric.centred else 0):
        if not math.isnan(samples[i]):
            origin = np.float64(samples[i])  # Measured from it, an offset costs no digits.
            break
    for i in range(size):
        value = samples[i] - origin
        sums[i], squares[i] = value, value * value
    _slide(sums, size, metric.length, shifts, probe.width, tile.frames)
    share, frame_share = 1 / metric.length, 1 / probe.width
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
def _sift(tile: Tile, windows: int, probe: Probe, limit: float, following: int) -> int:
    """Stage 1: list the windows whose transformed envelope distance is within `limit`."""
    zero, frames, passed = spread(0.0), len(probe.starts), 0
    limit = limit * (1 + SLACK) / probe.width
    for first in range(0, windows, FLOAT_LANES):
        for ahead in range(0, 4 * FLOAT_LANES, CACHE_LINE):
            prefetch(following + 4 * first + ahead)
        shift, scale = load(tile.shifts, first), load(tile.scales, first)
        bound, near = load(tile.floors, first), np.uint64(0)
        for frame in range(frames):
            value = load(tile.frames, first + probe.starts[frame]) * scale - shift
            gap = most(value - spread(probe.upper[frame]), spread(probe.lower[frame]) - value)
            gap = most(gap, zero)
            bound = bound + (gap * gap if probe.metric.squared else gap)
            if frame % FRAMES_A_TEST == FRAMES_A_TEST - 1 or frame == frames - 1:
                near = at_most(bound, limit)
                if not near:
                    break
        while near:
            lane, near = take_bit(near)
            if first + lane < windows:
                tile.passed[passed] = first + lane
                passed += 1
    return passed
