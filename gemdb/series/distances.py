"""LDTW with no database: one distance, its path, and a matrix of distances."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import whole_number
from gemdb.common.threads import map_threads
from gemdb.dtw.metric import Cost, Metric, Normalize
from gemdb.errors import InputError
from gemdb.series.inputs import matrix_of, one_series

# Each task normalises all of `b` again. This many rows of `a` repay that, and still stay in cache.
ROWS_PER_TASK = 128
MAX_PATH_CELLS = 1 << 31  # Tracing a path takes a byte for each cell of the band.


def ldtw(
    a: ArrayLike, b: ArrayLike, *, radius: int, cost: Cost = "squared", normalize: Normalize = None
) -> float:
    """The LDTW distance between two series of shape (length,), as a database would measure it.

    `radius` is how many samples the warping path may stray from the diagonal, inclusive. With the
    `cost` "squared", the distance is the root of the summed squared differences along the path,
    and with "absolute" the sum of the absolute ones. `normalize` is applied to each series first:
    "mean" subtracts its mean, and "z" also divides by its standard deviation.

    >>> ldtw([0, 0, 1, 2], [0, 1, 2, 5], radius=1)
    3.0
    """
    from gemdb.dtw import pairs

    pair = _pair(a, b)
    metric = Metric.of(pair.shape[1], radius, cost, normalize)
    return float(pairs.ldtw_matrix(pair[:1], pair[1:], metric)[0, 0])


def warping_path(
    a: ArrayLike, b: ArrayLike, *, radius: int, cost: Cost = "squared", normalize: Normalize = None
) -> NDArray[np.int64]:
    """The alignment whose cost is `ldtw(a, b)`, given the same arguments.

    It has shape (steps, 2): a sample of `a`, and the sample of `b` that it meets.

    >>> warping_path([0, 0, 1, 2], [0, 1, 2, 5], radius=1).tolist()
    [[0, 0], [1, 0], [2, 1], [3, 2], [3, 3]]
    """
    from gemdb.dtw.pairs import best_path

    pair = _pair(a, b)
    metric = Metric.of(pair.shape[1], radius, cost, normalize)
    if metric.length * (2 * metric.radius + 1) > MAX_PATH_CELLS:
        raise InputError(
            f"a path over {metric.length:,} samples needs a radius below "
            f"{MAX_PATH_CELLS // metric.length // 2:,}, or it would take over 2 GB"
        )
    return best_path(pair, metric)


def ldtw_matrix(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    radius: int,
    cost: Cost = "squared",
    normalize: Normalize = None,
    threads: int = 1,
) -> NDArray[np.float64]:
    """The distances (n, m) from each row of `a` (n, length) to each row of `b` (m, length).

    Without `b`, the rows of `a` are compared with each other. `threads` share out the rows, and the
    other arguments are those of `ldtw`.

    >>> ldtw_matrix([[0, 0, 1, 2], [0, 1, 2, 5]], radius=1).tolist()
    [[0.0, 3.0], [3.0, 0.0]]
    """
    from gemdb.dtw import pairs

    rows = np.atleast_2d(matrix_of(a, "a"))
    columns = rows if b is None else np.atleast_2d(matrix_of(b, "b"))
    _require_one_length(rows.shape[1], columns.shape[1])
    metric = Metric.of(rows.shape[1], radius, cost, normalize)
    threads = whole_number(threads, "threads", least=1)
    try:
        matrix = np.empty((len(rows), len(columns)))
    except MemoryError:
        raise InputError(
            f"{len(rows):,} by {len(columns):,} distances do not fit in memory; "
            "a database finds the nearest without them"
        ) from None

    def fill(first: int) -> None:
        band, skipped = slice(first, first + ROWS_PER_TASK), first if b is None else 0
        part = matrix[band, skipped:] = pairs.ldtw_matrix(rows[band], columns[skipped:], metric)
        if b is None:
            matrix[skipped:, band] = part.T

    map_threads(fill, range(0, len(rows), ROWS_PER_TASK), threads)
    return matrix


def _pair(a: ArrayLike, b: ArrayLike) -> NDArray[np.float32]:
    first, second = one_series(a, "a"), one_series(b, "b")
    _require_one_length(len(first), len(second))
    return np.stack([first, second])


def _require_one_length(first: int, second: int) -> None:
    if first != second or not first:
        raise InputError(f"a and b must be of one length, 1 or more, not {first} and {second}")
