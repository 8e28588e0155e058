"""LDTW with no database: one distance, its path, and a matrix of distances."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.common.threads import map_threads
from gemdb.dtw import one_pair, pairs
from gemdb.dtw.bounds import Floats
from gemdb.dtw.metric import FLOAT64, Cost, Metric, Normalize, Values
from gemdb.errors import InputError
from gemdb.series.shapes import channel_axis, given_series, numbers_of, padded

# Each task normalises all of `b` again. This many rows of `a` repay that, and still stay in cache.
ROWS_PER_TASK = 128
MAX_PATH_CELLS = 1 << 31  # Tracing a path takes a byte for each cell of the band.
_FLOAT64 = np.dtype(np.float64)


def ldtw(
    a: ArrayLike,
    b: ArrayLike,
    *,
    radius: int | None,
    cost: Cost = "squared",
    normalize: Normalize = None,
    channels_first: bool | None = None,
) -> float:
    """The LDTW distance between two series, as a database would measure it.

    Args:
        a, b: Each of shape (length,) or (length, channels). Their lengths may differ, and NaN at
            the end is padding. All channels follow one path, whose cost is summed over them.
        radius: How many samples the warping path may stray from the diagonal, inclusive, or None
            for any warping. Between unequal lengths, the band is wider by their difference.
        cost: With "squared", the distance is the root of the summed squared differences along the
            path. With "absolute", it is the sum of the absolute ones.
        normalize: What is done to each channel first: "mean" subtracts its mean, and "z" also
            divides by its standard deviation.
        channels_first: True for aeon's shape, (channels, length). It is not needed where only
            that reading gives both series the same channels.

    >>> ldtw([0, 0, 1, 2], [0, 1, 2, 5], radius=1)
    3.0
    """
    first, second, metric = _pair(a, b, radius, cost, normalize, channels_first)
    return one_pair.pair_distance(first, second, *metric[1:])


def warping_path(
    a: ArrayLike,
    b: ArrayLike,
    *,
    radius: int | None,
    cost: Cost = "squared",
    normalize: Normalize = None,
    channels_first: bool | None = None,
) -> NDArray[np.int64]:
    """The alignment whose cost is `ldtw(a, b)`, given the same arguments.

    It has shape (steps, 2): a sample of `a`, and the sample of `b` that it meets.

    >>> warping_path([0, 0, 1, 2], [0, 1, 2, 5], radius=1).tolist()
    [[0, 0], [1, 0], [2, 1], [3, 2], [3, 3]]
    """
    first, second, metric = _pair(a, b, radius, cost, normalize, channels_first)
    return _path(first, second, metric)


def path_of_rows(first: Values, second: Values, metric: Metric) -> NDArray[np.int64]:
    """The same for two series of `metric` that are already checked, and are flat rows."""
    first, second = np.array([first, second], np.float64).reshape(2, -1)
    return _path(first, second, metric)


def _path(first: Floats, second: Floats, metric: Metric) -> NDArray[np.int64]:
    rows, radius, squared, centred, scaled, channels = metric
    columns = len(second) // channels
    if (
        rows * columns > MAX_PATH_CELLS
        and 2 * radius + abs(rows - columns) >= MAX_PATH_CELLS // rows
    ):
        raise InputError(
            f"a path over {rows:,} by {columns:,} samples would take over 2 GB; "
            "it needs a lower radius, or shorter series"
        )
    return one_pair.pair_path(first, second, radius, squared, centred, scaled, channels)


def ldtw_matrix(
    a: ArrayLike | Iterable[ArrayLike],
    b: ArrayLike | Iterable[ArrayLike] | None = None,
    *,
    radius: int | None,
    cost: Cost = "squared",
    normalize: Normalize = None,
    channels_first: bool | None = None,
    threads: int = 1,
) -> NDArray[np.float64]:
    """The distances (n, m) from each of the n series in `a` to each of the m in `b`.

    Each is an array (n, length) or (n, length, channels), which may be padded with NaN, or a list
    of series of any lengths. Without `b`, the series of `a` are compared with each other. `threads`
    share out those of `a`, and the other arguments are those of `ldtw`.

    >>> ldtw_matrix([[0, 0, 1, 2], [0, 1, 2, 5]], radius=1).tolist()
    [[0.0, 3.0], [3.0, 0.0]]
    """
    given = [given_series(a, "a", one=False)]
    given += [] if b is None else [given_series(b, "b", one=False)]
    axis = channel_axis(given, first=channels_first)
    sides = [padded(each, axis, padding=True) for each in given]
    rows, columns = sides[0], sides[-1]
    metric = Metric.of(columns.values.shape[2], radius, cost, normalize, axis.channels)
    threads = whole_number(threads, "threads", least=1)
    shape = len(rows.lengths), len(columns.lengths)
    try:
        matrix = np.empty(shape)
    except MemoryError:
        raise InputError(
            f"{shape[0]:,} by {shape[1]:,} distances do not fit in memory; "
            "a database finds the nearest without them"
        ) from None

    def fill(first: int) -> None:
        band, rest = slice(first, first + ROWS_PER_TASK), slice(first if b is None else 0, None)
        part = matrix[band, rest] = pairs.distances(rows.take(band), columns.take(rest), metric)
        if b is None:
            matrix[rest, band] = part.T

    map_threads(fill, range(0, len(matrix), ROWS_PER_TASK), threads)
    return matrix


def _pair(
    a: ArrayLike,
    b: ArrayLike,
    radius: int | None,
    cost: Cost,
    normalize: Normalize,
    channels_first: bool | None,
) -> tuple[Floats, Floats, Metric]:
    """Check the arguments of `ldtw`. Return each series as a flat row, and the first one's metric.

    The full checks take far longer than short DTW, so the usual case has a way round them.
    """
    first: Any = a
    second: Any = b
    if not (
        type(first) is type(second) is np.ndarray
        and first.dtype is second.dtype is _FLOAT64
        and first.strides == second.strides == (FLOAT64,)
    ):
        first = np.asarray(numbers_of(a, "a"), _FLOAT64)
        second = np.asarray(numbers_of(b, "b"), _FLOAT64)
    channels = 1
    if not (first.ndim == 1 == second.ndim and one_pair.are_whole(first, second)):
        given = [given_series(first, "a", one=True), given_series(second, "b", one=True)]
        if not all(each.single for each in given):
            raise InputError(
                f"a and b must each be one series, not of shapes {first.shape} and {second.shape}; "
                "ldtw_matrix compares several"
            )
        axis = channel_axis(given, first=channels_first)
        first, second = (padded(each, axis, padding=True).rows[0] for each in given)
        channels = axis.channels
    try:
        metric = _known_metric(len(first) // channels, radius, cost, normalize, channels)
    except TypeError:  # A setting cannot be hashed. The checks say which is wrong.
        metric = Metric.of(len(first) // channels, radius, cost, normalize, channels)
    return first, second, metric


_known_metric = lru_cache(maxsize=1024, typed=True)(Metric.of)
