"""The transforms of Wang's thesis. Each takes a matrix of shape (series, length).

It returns a number for each series, unless its decorator says that it `gives` something else. The
first line of each docstring is what `gemdb measures` shows.
"""

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, with_envelopes
from gemdb.dtw.metric import Metric, rescale
from gemdb.matching.registry import transform

Matrix = NDArray[np.float32]

SAME_NOTE = 0.5  # Semitones: a smaller step is a repeated note.
ROUNDING = 1e-6  # The share of a series' largest value that float32 may leave in place of 0.
DB2 = np.array([1 + 3**0.5, 3 + 3**0.5, 3 - 3**0.5, 1 - 3**0.5]) / 32**0.5  # Daubechies' low pass.


@transform("avg")
def average(series: Matrix) -> Matrix:
    """Average."""
    return series.mean(axis=1)


@transform("deavg", gives="series")
def less_average(series: Matrix) -> Matrix:
    """Less its average."""
    return series - series.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)


@transform("znorm", gives="series")
def z_normalised(series: Matrix) -> Matrix:
    """Less its average, over its standard deviation."""
    spread = deviation(series)[:, None]
    return (less_average(series) / np.where(spread > 0, spread, 1)).astype(np.float32)


@transform("len", takes=("series", "pairs"))
def length(series: Matrix) -> Matrix:
    """Number of elements."""
    return np.full(len(series), series.shape[-1], np.float32)


@transform("stddev")
def deviation(series: Matrix) -> Matrix:
    """Standard deviation."""
    return np.sqrt(np.square(less_average(series)).mean(axis=1))


@transform("zcr")
def crossings(series: Matrix) -> NDArray[np.int64]:
    """Number of times that it crosses its average."""
    centred = less_average(series)
    on_the_line = np.abs(centred) <= ROUNDING * np.abs(series).max(axis=1, keepdims=True)
    return _sign_changes(np.where(on_the_line, 0, centred))


@transform("dcc")
def direction_changes(series: Matrix) -> NDArray[np.int64]:
    """Number of changes of direction, which is that of local minima and maxima."""
    return _sign_changes(np.diff(series))


@transform("maxVSmin")
def extent(series: Matrix) -> Matrix:
    """Maximum less minimum."""
    return np.ptp(series, axis=1)


@transform("sig")
def most_significant(series: Matrix) -> Matrix:
    """Largest absolute value."""
    return np.abs(series).max(axis=1)


@transform("MArank")
def moving_average_rank(series: Matrix) -> NDArray[np.int64]:
    """Order of a moving-average model: the lags before the autocorrelation falls to 0."""
    size = series.shape[1]
    spectrum = np.fft.rfft(less_average(series).astype(np.float64), 2 * size)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2)[:, :size]
    return np.cumprod(covariance[:, 1:] > ROUNDING * covariance[:, :1], axis=1).sum(axis=1)


@transform("rel", gives="series")
def offsets(series: Matrix) -> Matrix:
    """Each element less the one before."""
    return np.diff(series)


@transform("uds", gives="series")
def contour(series: Matrix, tolerance: float = SAME_NOTE) -> Matrix:
    """Contour: 1 for up, -1 for down, and 0 for a step below the parameter."""
    steps = np.diff(series)
    return np.sign(steps) * (np.abs(steps) >= tolerance)


@transform("first", gives="series")
def first(series: Matrix, count: int = 5) -> Matrix:
    """First elements."""
    return series[:, :count]


@transform("ma", gives="series")
def moving_average(series: Matrix, width: int = 3) -> Matrix:
    """Moving average."""
    windows = np.lib.stride_tricks.sliding_window_view(series, min(width, series.shape[1]), 1)
    return windows.mean(axis=2)


@transform("hist", gives="series")
def histogram(series: Matrix, bins: int = 12) -> Matrix:
    """Share of the elements in each of some bins, 1 wide, around the average."""
    which = np.clip(np.floor(less_average(series) + bins / 2), 0, bins - 1).astype(np.int64)
    which += bins * np.arange(len(series))[:, None]
    counts = np.bincount(which.ravel(), minlength=bins * len(series))
    return (counts.reshape(-1, bins) / series.shape[1]).astype(np.float32)


@transform("uni", gives="series", takes=("series", "envelope"))
def uniform(series: Matrix, size: int = 128) -> Matrix:
    """Stretched or squeezed to one length."""
    return rescale(series, size)


@transform("env", gives="envelope")
def envelope(series: Matrix, percent: float = 5.0) -> Matrix:
    """Envelope for a warping of this percentage of its length."""
    metric = Metric.of(series.shape[1], int(series.shape[1] * percent / 100), "squared", None)
    return with_envelopes(series, metric, frames=1)[0][:, [LOWER, UPPER]].astype(np.float32)


@transform("paa", gives="series", takes=("series", "envelope"))
def piecewise_average(series: Matrix, pieces: int = 8) -> Matrix:
    """Averages of equal pieces."""
    size = series.shape[-1]
    edges = np.linspace(0, size, pieces + 1)
    covered = np.clip(edges - np.arange(size)[:, None], 0, 1)  # An element may lie in two pieces.
    return series @ (np.diff(covered) * pieces / size).astype(np.float32)


@transform("dft", gives="series")
def fourier(series: Matrix, count: int = 8) -> Matrix:
    """Real parts of the first Fourier coefficients."""
    return _leading(np.fft.fft(series, norm="ortho").real, count)


@transform("db2dwt", gives="series")
def wavelet(series: Matrix, count: int = 8) -> Matrix:
    """First db2 wavelet coefficients, coarsest first."""
    smooth: NDArray[np.floating] = rescale(series, 1 << (series.shape[1] - 1).bit_length())
    details: list[NDArray[np.floating]] = []
    while (size := smooth.shape[1]) > 1:
        taps = smooth[:, (np.arange(0, size, 2)[:, None] + np.arange(4)) % size]
        details.insert(0, taps @ (DB2[::-1] * [1, -1, 1, -1]))
        smooth = taps @ DB2
    return _leading(np.hstack([smooth, *details]), count)


@transform("noisefilter", gives="series")
def without_noise(series: Matrix, offset: float = 12.0) -> list[Matrix]:
    """Without the elements this far from the average, and with 0 for negative ones."""
    kept = np.abs(less_average(series)) < offset
    return [row[keep] for row, keep in zip(np.maximum(series, 0), kept, strict=True)]


@transform("nd2ts", gives="series", takes=("pairs",))
def pairs_to_series(pairs: Matrix) -> list[Matrix]:
    """Each value repeated for its duration."""
    return [np.repeat(values, durations.astype(np.int64)) for values, durations in pairs]


@transform("segts2nd", gives="pairs")
def series_to_pairs(series: Matrix) -> list[NDArray[np.float64]]:
    """The average and the length of each stretch between zeros."""
    pairs = []
    for row in series:
        begins, ends = np.flatnonzero(np.diff(row != 0, prepend=0, append=0)).reshape(-1, 2).T
        sums = np.append(0, np.cumsum(row, dtype=np.float64))
        pairs.append(np.array([(sums[ends] - sums[begins]) / (ends - begins), ends - begins]))
    return pairs


def _sign_changes(values: Matrix) -> NDArray[np.int64]:
    """How often each row changes sign. A 0 counts as having the sign before it."""
    latest = np.maximum.accumulate((values != 0) * np.arange(values.shape[1]), axis=1)
    signs = np.take_along_axis(np.sign(values), latest, axis=1)
    return (signs[:, 1:] * signs[:, :-1] < 0).sum(axis=1)


def _leading(coefficients: NDArray[np.floating], count: int) -> Matrix:
    """The first `count` columns, with zeros for any that a short series lacks."""
    leading = np.zeros((len(coefficients), count), np.float32)
    leading[:, : coefficients.shape[1]] = coefficients[:, :count]
    return leading
