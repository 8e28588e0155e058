"""Make a query ready for the default search: clean it, split it if long, and cut its windows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import Hum, hum_of_melody, hum_of_track
from gemdb.audio.pitch import FRAME_RATE, PitchTrack
from gemdb.audio.spans import MOST_PIECES, Spans, find_spans
from gemdb.dtw.jit import kernel
from gemdb.errors import InputError
from gemdb.matching.verifier.values import Heard
from gemdb.music.melody import Melody
from gemdb.music.typed import Contour, RhythmlessMelody, readings
from gemdb.music.windows import LENGTH, RUNS, WIDTH_POWER, draw

ReadQuery = PitchTrack | Melody | Contour  # What any file, sound or text is read into.

# A hum of more seconds than this is searched in parts, because people skip lines and start again.
LONGEST_WHOLE = 21.0
PART_SECONDS = 12.0
MOST_PARTS = 6
FEWEST_NOTES = 3  # Two notes are one interval, which every song has.
LONGEST_MELODY = 400  # Notes of a melody that are used. A whole song is known by then.
USUAL_NOTE = 0.4  # Seconds. A melody is played at about this pace, whatever its file says.

# A hum is cut into one more run only if that lowers the scatter of its pitch about the runs' own by
# this much, in semitone-seconds. A fine cut counts slides as notes and a coarse one misses small
# steps, so the hum is cut in three ways: fine, middle and coarse.
FINE_CUT, MIDDLE_CUT, COARSE_CUT = 0.02, 0.05, 0.11
SAME_SUNG_PITCH = 0.45  # Sung notes that are fewer semitones apart are taken for one run.
WINDOWS_A_SECOND = 6.0  # Twice as many found hardly more songs.
EXTRA_RUNS = (0, 1, -1, 2)  # A hum's window may have this many more runs than the song's.


def hear(query: PitchTrack | Melody) -> list[Heard]:
    """The parts of `query` to search for, cleaned and ready to be aligned.

    That is the whole query or, if it is long, its most tuneful parts, best first.
    """
    if isinstance(query, PitchTrack):
        return [Heard(part, find_spans(part)) for part in _best_parts(hum_of_track(query))]
    # Notes that were typed without octaves can be read in several ways.
    hums = [hum_of_melody(_paced(reading)) for reading in readings(query)]
    has_rhythm = not isinstance(query, RhythmlessMelody)
    parts = (part for hum in hums for part in _best_parts(hum))
    return [Heard(part, find_spans(part), has_tempo=False, has_rhythm=has_rhythm) for part in parts]


def check_length(melody: Melody) -> None:
    """Refuse a `melody` that has too few notes to be a query."""
    if len(melody) < FEWEST_NOTES:
        raise InputError(f"too short: {len(melody)} notes; a query needs {FEWEST_NOTES} or more")


def _paced(melody: Melody) -> Melody:
    """The start of a melody, at the speed of a usual hum."""
    check_length(melody)
    used = slice(LONGEST_MELODY)
    onsets = melody.onsets[used] - melody.onsets[0]
    scale = USUAL_NOTE / np.median(np.diff(onsets))
    return Melody(melody.pitches[used], melody.durations[used] * scale, onsets * scale)


def _best_parts(hum: Hum) -> list[Hum]:
    """The whole hum or, if it is long, the parts that sound most like singing.

    Singing holds its pitch and then moves on. Speech never holds it, and a drone never moves.
    """
    if hum.seconds <= LONGEST_WHOLE:
        return [hum]
    size = int(PART_SECONDS * FRAME_RATE)
    firsts = np.linspace(0, len(hum.pitch) - size, round(hum.seconds / PART_SECONDS * 1.5))
    parts = [hum.part(first, first + size) for first in firsts.astype(int).tolist()]

    def tunefulness(part: Hum) -> float:
        held = np.abs(part.pitch[6:] - part.pitch[:-6]) < 0.5
        return float(held @ part.weight[6:] * min(part.pitch.std(), 1.5))

    return sorted(parts, key=tunefulness, reverse=True)[:MOST_PARTS]


class HumWindows(NamedTuple):
    """The windows to look up in the index.

    `values` is (windows, samples). Each window has a `tag`, which encodes its duration, and covers
    the hum from second `start` to `end`.
    """

    values: NDArray[np.uint8]
    tag: NDArray[np.uint8]
    start: NDArray[np.float32]
    end: NDArray[np.float32]


def hum_windows(spans: Spans) -> HumWindows:
    """The windows of a hum with these `spans` that most likely equal its song's.

    The likeliest come first: exactly `RUNS` runs before more or fewer, and the middle cut before
    the coarse and the fine one. A short hum gets as many as one of 7 seconds.
    """
    most = round(WINDOWS_A_SECOND * max(spans.time[-1], 7))
    cuts = [hum_runs(spans, charge) for charge in (MIDDLE_CUT, COARSE_CUT, FINE_CUT)]
    # By the seconds at which a window starts and ends: its cut, its first run and its run count.
    chosen: dict[tuple[float, float], tuple[int, int, int]] = {}
    for extra in EXTRA_RUNS:
        for way, runs in enumerate(cuts):
            edges = runs[0].tolist()
            count = len(edges) - 1
            size = min(RUNS + extra, count)
            for first in range(count - size + 1):
                chosen.setdefault((edges[first], edges[first + size]), (way, first, size))
    kept = list(chosen.items())[:most]
    values, tag = np.empty((len(kept), LENGTH), np.uint8), np.empty(len(kept), np.uint8)
    for row, (_, (way, first, size)) in enumerate(kept):
        _, pitch, seconds, width = cuts[way][:, first : first + size]
        tag[row] = draw(pitch, seconds, width, values[row])
    start, end = np.array([span for span, _ in kept], np.float32).reshape(-1, 2).T.copy()
    return HumWindows(values, tag, start, end)


def hum_runs(spans: Spans, charge: float) -> NDArray[np.float64]:
    """Cut the hum into runs, at this `charge` for each.

    The result has a column for each run, and rows of start, pitch, seconds and width. One more
    column has the end of the last run as its start.
    """
    runs = np.zeros((4, len(spans.time)))
    count = _fit_runs(spans, charge, runs)
    runs = runs[:, -count - 1 :].copy()
    runs[2, :-1] = np.diff(runs[0])
    runs[3] = runs[2] ** WIDTH_POWER
    return runs


@kernel
def _fit_runs(spans: Spans, charge: float, runs: NDArray[np.float64]) -> int:
    """Fit the hum with level pieces, and return their number.

    Their starts and pitches are written backwards from the last column of `runs`.
    """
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
    # Walk back along the best pieces, and join those of about the same pitch into one run.
    column, last, weight = cuts - 1, cuts - 1, 0.0
    runs[0, column] = spans.time[last]
    while last > 0:
        first = came_from[last]
        pitch, more = spans.pitch[first, last - first - 1], spans.weight[first, last - first - 1]
        if column == cuts - 1 or abs(pitch - runs[1, column]) >= SAME_SUNG_PITCH + 3 * charge:
            column, weight = column - 1, 0.0
        weight += more + 1e-6
        runs[0, column] = spans.time[first]
        runs[1, column] += (pitch - runs[1, column]) * (more + 1e-6) / weight
        last = first
    return cuts - 1 - column
