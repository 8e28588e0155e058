"""Put similar segments next to each other, by k-d splits on their PAA points."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from gemdb.common.threads import cores, map_threads
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index.views import Ints

Points = NDArray[np.float32]

SAMPLE = 48  # Points looked at to choose where to split.
BUCKETS = 128  # A split is a counting sort, which has no branches to mispredict.
DEVIATIONS = 4  # Standard deviations that the buckets span. A median is within one of the mean.
MAX_DEPTH = 64  # Each split halves a part, so no tree is deeper.
THREADED_POINTS = 20_000  # Fewer are sorted in less time than it takes to wake a thread.


class SplitScratch(NamedTuple):
    """Scratch space for the counting sort, for `_widest_frame`, and for the stack of parts."""

    spare: Ints
    buckets: NDArray[np.uint8]
    starts: Ints
    moments: NDArray[np.float64]
    ends: Ints


def kd_order(points: Points, page_size: int) -> Ints:
    """The positions of `points[point, frame]`, in the order of the leaves of a k-d tree.

    Each page of `page_size` points is a subtree, and each block within it a leaf. Every page but
    the last is full. The order is the same on any number of cores.
    """

    def split(members: Ints, leaf: int) -> None:
        """Rearrange `members` in place, until no part of them has more than `leaf` points."""
        moments, ends = np.empty((2, points.shape[1])), np.empty(MAX_DEPTH, np.int64)
        buckets, starts = np.empty(len(members), np.uint8), np.empty(BUCKETS + 1, np.int64)
        scratch = SplitScratch(np.empty_like(members), buckets, starts, moments, ends)
        _split_down_to(leaf, points, page_size, members, scratch)

    # Split once at a time until each core has a part, and then split each part down to blocks.
    order = np.arange(len(points))
    parts = [order]
    while len(parts) < cores() and len(parts[-1]) > max(THREADED_POINTS, page_size):
        map_threads(lambda part: split(part, len(part) - 1), parts, cores())
        parts = [
            side for part in parts for side in np.split(part, [left_size(len(part), page_size)])
        ]
    map_threads(lambda part: split(part, BYTE_LANES), parts, cores())
    return order


@register_jitable
def left_size(count: int, unit: int) -> int:
    """How many of `count` items go to the first side of a split: about half, in whole `unit`s."""
    return ((count + unit - 1) // unit + 1) // 2 * unit


@lean_kernel
def _split_down_to(
    leaf: int, points: Points, page_size: int, order: Ints, scratch: SplitScratch
) -> None:
    """Rearrange `order` by splits on the widest frame, until no part has over `leaf` points."""
    spare, buckets, starts, moments, ends = scratch
    start, depth, ends[0] = 0, 0, len(order)
    while depth >= 0:
        count = ends[depth] - start
        if count <= leaf:
            start, depth = ends[depth], depth - 1
            continue
        members = order[start : start + count]
        frame, mean, deviation = _widest_frame(points, members, moments)
        scale = BUCKETS / (DEVIATIONS * deviation) if deviation > 0 else 0.0
        for bucket in range(BUCKETS + 1):
            starts[bucket] = 0
        for i in range(count):
            scaled = (points[np.uint64(members[i]), frame] - mean) * scale + BUCKETS // 2
            buckets[i] = int(min(scaled, BUCKETS - 1)) if scaled > 0 else 0
        for i in range(count):
            starts[buckets[i] + 1] += 1
        for bucket in range(BUCKETS):
            starts[bucket + 1] += starts[bucket]
        for i in range(count):
            spare[np.uint64(starts[buckets[i]])] = members[i]
            starts[buckets[i]] += 1
        for i in range(count):
            members[i] = spare[i]
        unit = page_size if count > page_size else BYTE_LANES
        depth += 1
        ends[depth] = start + left_size(count, unit)


@helper
def _widest_frame(
    points: Points, members: Ints, moments: NDArray[np.float64]
) -> tuple[int, float, float]:
    """The frame in which a sample of `members` varies most, with its mean and deviation."""
    frames, origin = points.shape[1], points[members[0]]
    for frame in range(frames):
        moments[0, frame] = moments[1, frame] = 0.0
    for i in range(SAMPLE):
        point = points[members[i * len(members) // SAMPLE]]
        for frame in range(frames):
            value = np.float64(point[frame]) - origin[frame]
            moments[0, frame] += value
            moments[1, frame] += value * value
    widest, most = 0, 0.0
    for frame in range(frames):
        variance = moments[1, frame] / SAMPLE - (moments[0, frame] / SAMPLE) ** 2
        if variance > most:
            widest, most = frame, variance
    return widest, origin[widest] + moments[0, widest] / SAMPLE, math.sqrt(most)
