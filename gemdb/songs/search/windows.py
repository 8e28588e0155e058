"""Cut a hum into windows that are likely to equal some of its song's."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.spans import MOST_PIECES, Spans
from gemdb.dtw.jit import kernel
from gemdb.music.windows import LENGTH, RUN_COUNTS, WIDTH_POWER, draw

# What one more run must save, in semitone-seconds of scatter. A fine cut counts slides as notes
# and a coarse one misses small steps, so the hum is cut in several ways.
RUN_CHARGES = (0.02, 0.05, 0.11)
SAME_PITCH = 0.45  # Semitones between sung notes that are taken for one run.
WINDOWS_A_SECOND = 6.0  # In a small catalogue. Twice as many found hardly more songs.
MOST_WINDOWS = 250  # For each index: the votes keep a window's number in nine bits.
EXTRA_RUNS = (0, 1, -1, 2)  # A hum's window may have this many more runs than the song's.


class HumWindows(NamedTuple):
    """The windows to look up in one index, and the seconds of the hum that each covers."""

    values: NDArray[np.uint8]
    tag: NDArray[np.uint8]
    start: NDArray[np.float32]
    end: NDArray[np.float32]


def hum_windows(spans: Spans, a_second: float = WINDOWS_A_SECOND) -> dict[int, HumWindows]:
    """The likeliest windows for each index: so many `a_second`, and a short hum's all."""
    most = min(round(a_second * max(spans.time[-1], 7)), MOST_WINDOWS)
    cuts = [_runs(spans, charge) for charge in RUN_CHARGES]
    return {runs: _windows(cuts, runs, most) for runs in RUN_COUNTS}


def _windows(cuts: list[NDArray[np.float64]], runs: int, most: int) -> HumWindows:
    chosen: dict[tuple[float, float], tuple[int, int, int]] = {}
    for extra in EXTRA_RUNS:
        for way in (1, 2, 0):
            edges = cuts[way][0].tolist()
            count = len(edges) - 1
            size = min(runs + extra, count) if runs == min(RUN_COUNTS) else runs + extra
            for first in range(count - size + 1):
                chosen.setdefault((edges[first], edges[first + size]), (way, first, size))
    kept = list(chosen.items())[:most]
    values, tag = np.empty((len(kept), LENGTH), np.uint8), np.empty(len(kept), np.uint8)
    for row, (_, (way, first, size)) in enumerate(kept):
        _, pitch, seconds, width = cuts[way][:, first : first + size]
        tag[row] = draw(pitch, seconds, width, values[row])
    start, end = np.array([span for span, _ in kept], np.float32).reshape(-1, 2).T.copy()
    return HumWindows(values, tag, start, end)


def _runs(spans: Spans, charge: float) -> NDArray[np.float64]:
    """Rows of start, pitch, seconds and width; a last column holds the end of the last run."""
    runs = np.zeros((4, len(spans.time)))
    count = _fit_runs(spans, charge, runs)
    runs = runs[:, -count - 1 :].copy()
    runs[2, :-1] = np.diff(runs[0])
    runs[3] = runs[2] ** WIDTH_POWER
    return runs


@kernel
def _fit_runs(spans: Spans, charge: float, runs: NDArray[np.float64]) -> int:
    """The best piecewise-constant fit, written backwards from the last column of `runs`."""
    cuts = len(spans.time)
    cost = np.zeros(cuts)
    came_from = np.zeros(cuts, np.int64)
    for last in range(1, cuts):
        cost[last] = np.inf
        for first in range(max(last - MOST_PIECES, 0), last):
            # A run is cheaper where a syllable begins, and a slide is seldom its own syllable.
            total = cost[first] + spans.scatter[first, last - first - 1]
            total += charge * (1.3 - spans.attack[first])
            if total < cost[last]:
                cost[last], came_from[last] = total, first
    column, last, weight = cuts - 1, cuts - 1, 0.0
    runs[0, column] = spans.time[last]
    while last > 0:
        first = came_from[last]
        pitch, more = spans.pitch[first, last - first - 1], spans.weight[first, last - first - 1]
        if column == cuts - 1 or abs(pitch - runs[1, column]) >= SAME_PITCH + 3 * charge:
            column, weight = column - 1, 0.0
        weight += more + 1e-6
        runs[0, column] = spans.time[first]
        runs[1, column] += (pitch - runs[1, column]) * (more + 1e-6) / weight
        last = first
    return cuts - 1 - column
