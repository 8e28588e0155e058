"""Whether two songs are the same tune, in any key or tempo.

Of two lines, the one with less music in it is laid along the other:

1. Stretches with the same intervals suggest how far apart the two are in key and in tempo.
2. In that key and tempo, DTW aligns the two. It may jump anywhere, or leave a stretch out, so
   repeats, parts in another order, an introduction and a badly transcribed verse do no harm.
3. Each run that agrees earns a point, and each that differs loses one. The lines are the same tune
   if the points are a good share of all that could be earned, and more than chance would give.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.music.melody import Lines, Song
from gemdb.music.windows import SAME_PITCH, WIDTH_POWER, Timeline

Floats32 = NDArray[np.float32]
Positions = NDArray[np.int64]

SAME_TUNE = 1.0  # The least likeness of two versions.
COMPARED_LINES = 4  # Of a song. Later lines are seldom its tune, and each adds to the work.
MOST_RUNS = 1500  # Of a line that are compared. It bounds the work, and is ten minutes of singing.
CONTEXT = 6  # A run is a repeat if this many intervals around it come elsewhere in its line.
FRAMES_A_RUN = 2.0  # For a run of the line's usual width. Most shorter runs then still get a frame.
WIDEST_RUN = 8.0  # In usual widths. A drone or a long rest says no more than a long note.

# Step 1.
SAME_INTERVAL = 0.9  # Semitones. Written intervals must be equal, and sung ones near.
SHORTEST_STRETCH, LONGEST_STRETCH = 3, 12  # Intervals: the fewest that vote, and the most.
SAME_KEY, SAME_TEMPO = 0.7, 0.35  # Semitones and octaves, within which two stretches agree.
MOST_DOUBLINGS = 2.0  # Of the tempo, from one version to the other.

OCTAVE_CHARGE = 0.4  # Semitones that are added to the error of a run in the next octave.
ALL_BUT_EQUAL = 0.98  # Lines too short to beat chance must earn this share of each other's points.
SUNG_ERROR = 0.08  # Semitones. A sung line's intervals are further than this from whole ones.


class Scoring(NamedTuple):
    """How two lines earn points, and how many they need. A usual run can earn one."""

    least_votes: float  # For each run, in step 1. With fewer, aligning is not worth its time.
    in_tune: float  # Semitones off, up to which a run earns all its points.
    out_of_tune: float  # Semitones off, from which it loses as many.
    jump: float  # Points that a jump costs.
    warp: float  # Points that it costs to hold or skip a frame.
    share: float  # Of all the points, that are needed.
    chance: float  # Points that are needed besides.
    longer: float  # And as many more for each doubling in length of the line that is searched.
    # With one line reversed they earn some points by chance. They must earn this many times those,
    # or else be halfway from those to all the points.
    backwards: float


# The points needed are just above what unrelated tunes earn, among 14,000 folk tunes and among real
# singers' recordings. `bench/versions.py` measures the result.
WRITTEN = Scoring(
    least_votes=0.4,
    in_tune=0.3,
    out_of_tune=1.3,
    jump=4.0,
    warp=0.35,
    share=0.42,
    chance=5.2,
    longer=1.0,
    backwards=0.0,
)
SUNG = Scoring(
    least_votes=0.1,
    in_tune=0.1,
    out_of_tune=2.0,
    jump=7.0,
    warp=0.2,
    share=0.18,
    chance=8.5,
    longer=0.0,
    backwards=1.8,
)


def same_tune(first: Song, second: Song) -> bool:
    """Whether two songs are versions of one tune, or a recording and its score."""
    return bool(Tunes.of([first, second]).likeness([(0, 1)])[0] >= SAME_TUNE)


class RunLines(NamedTuple):
    """Some lines as runs. Line `i` has the runs from `bounds[i]` to `bounds[i + 1]`."""

    pitch: Floats32
    width: Floats32  # Its duration, with long ones shortened, where the line's usual run has 1.
    novelty: Floats32  # 1 divided by how often the line has this passage.
    worth: Floats32  # The points that it can earn.
    bounds: Positions


class Tunes(NamedTuple):
    """Some songs, ready to be compared. Song `i` has the lines from `firsts[i]` to the next."""

    runs: RunLines
    firsts: Positions
    is_sung: NDArray[np.bool_]  # For each line.

    @classmethod
    def of(cls, songs: Sequence[Song]) -> "Tunes":
        compared = [song.lines[:COMPARED_LINES] for song in songs]
        lines = Lines.of([line for some in compared for line in some])
        return cls.of_lines(lines, np.cumsum([0, *map(len, compared)], dtype=np.int64))

    @classmethod
    def of_lines(cls, lines: Lines, firsts: Positions) -> "Tunes":
        runs = RunLines._make([*np.zeros((4, len(lines.notes)), np.float32), lines.bounds.copy()])
        _fill_runs(Timeline.of(lines), runs)
        return cls(runs, firsts, are_sung(lines))

    def sizes(self) -> Floats32:
        """How much music each song's melody has: about its runs, with repeats counted once."""
        return np.add.reduceat(self.runs.worth, self.runs.bounds[:-1])[self.firsts[:-1]]

    def likeness(self, pairs: ArrayLike) -> Floats32:
        """How alike each of `pairs`, of shape (pairs, 2), is. They hold positions of songs.

        It is the points earned divided by the points needed, so `SAME_TUNE` or more is the same
        tune. Pairs that are plainly different get 0.
        """
        pairs = np.ascontiguousarray(pairs, np.int64).reshape(-1, 2)
        likeness = np.zeros(len(pairs), np.float32)
        _compare(self, pairs, likeness)
        return likeness


def are_sung(lines: Lines) -> NDArray[np.bool_]:
    """Whether each line was transcribed from sound, which leaves it between the semitones."""
    steps = np.diff(lines.notes["pitch"], prepend=np.float32(0))
    errors = np.abs(steps - np.rint(steps))
    errors[lines.bounds[:-1]] = 0
    return np.add.reduceat(errors, lines.bounds[:-1]) > SUNG_ERROR * np.diff(lines.bounds)


@kernel
def _fill_runs(timeline: Timeline, runs: RunLines) -> None:
    end = 0
    for line in range(len(timeline.bounds) - 1):
        first = end
        for note in range(timeline.bounds[line], timeline.bounds[line + 1]):
            if end == first or abs(timeline.pitch[note] - runs.pitch[end - 1]) >= SAME_PITCH:
                if end - first == MOST_RUNS:
                    break
                runs.pitch[end] = timeline.pitch[note]
                end += 1
            runs.width[end - 1] += timeline.seconds[note]
        runs.bounds[line + 1] = end
        logs = 0.0
        for run in range(first, end):
            runs.width[run] = max(runs.width[run], 1e-3) ** WIDTH_POWER
            logs += np.log(runs.width[run])
        usual = np.exp(logs / (end - first))
        _fill_novelty(runs.pitch[first:end], runs.novelty[first:end])
        for run in range(first, end):
            runs.width[run] = min(runs.width[run] / usual, WIDEST_RUN)
            runs.worth[run] = runs.novelty[run] * np.sqrt(runs.width[run])


@kernel
def _fill_novelty(pitch: Floats32, novelty: Floats32) -> None:
    count = max(len(pitch) - CONTEXT, 1)
    passages = np.zeros(count, np.int64)  # The intervals of each, packed a byte apiece.
    for first in range(count):
        for run in range(first + 1, min(first + CONTEXT + 1, len(pitch))):
            passages[first] = passages[first] * 256 + round(pitch[run] - pitch[run - 1])
    for run in range(len(pitch)):
        own, times = passages[min(max(run - CONTEXT // 2, 0), count - 1)], 0
        for first in range(count):
            times += passages[first] == own
        novelty[run] = 1 / times


@kernel
def _compare(tunes: Tunes, pairs: Positions, likeness: Floats32) -> None:
    """Compare the melody of each song in a pair with every line of the other."""
    runs, firsts = tunes.runs, tunes.firsts
    for pair in range(len(pairs)):
        melody, other_melody = firsts[pairs[pair, 0]], firsts[pairs[pair, 1]]
        # A short alternative, such as a fill between verses, must not stand for its whole song.
        least = min(_worth(runs, melody), _worth(runs, other_melody))
        for line in range(melody, firsts[pairs[pair, 0] + 1]):
            for other in range(other_melody, firsts[pairs[pair, 1] + 1]):
                if line == melody or other == other_melody:
                    found = _line_likeness(tunes, line, other, least)
                    likeness[pair] = max(likeness[pair], found)


@helper
def _worth(runs: RunLines, line: int) -> float:
    total = 0.0
    for run in range(runs.bounds[line], runs.bounds[line + 1]):
        total += runs.worth[run]
    return total


@kernel
def _line_likeness(tunes: Tunes, line: int, other_line: int, least_worth: float) -> float:
    runs = tunes.runs
    if _worth(runs, line) > _worth(runs, other_line):
        line, other_line = other_line, line
    own = slice(runs.bounds[line], runs.bounds[line + 1])
    other = slice(runs.bounds[other_line], runs.bounds[other_line + 1])
    pitch, width, novelty = runs.pitch[own], runs.width[own], runs.novelty[own]
    key, tempo, votes = _key_and_tempo(pitch, width, runs.pitch[other], runs.width[other])
    scoring = SUNG if tunes.is_sung[line] or tunes.is_sung[other_line] else WRITTEN
    if votes < scoring.least_votes * (len(pitch) - SHORTEST_STRETCH):
        return 0.0
    frames = _frames(width, FRAMES_A_RUN)
    along = runs.pitch[other][_frames(runs.width[other], FRAMES_A_RUN / tempo)]
    points = _align(pitch, runs.worth[own], novelty, frames, along, key, scoring)
    most = max(_worth(runs, line), least_worth)
    other_most = max(_worth(runs, other_line), most)
    needed = scoring.share * most + scoring.chance + scoring.longer * np.log2(other_most / most)
    if scoring.backwards and points >= needed:
        # A tune of few pitches fits any long transcription loosely, and does so backwards too.
        along = along[::-1].copy()
        by_chance = _align(pitch, runs.worth[own], novelty, frames, along, key, scoring)
        needed = max(needed, min(scoring.backwards * by_chance, (by_chance + most) / 2))
    return points / min(needed, ALL_BUT_EQUAL * other_most)


@kernel
def _key_and_tempo(
    pitch: Floats32, width: Floats32, other_pitch: Floats32, other_width: Floats32
) -> tuple[float, float, float]:
    """Step 1: how many semitones higher and how many times wider the other is, and the votes."""
    # Each run votes with the longest stretch of equal intervals that ends at it.
    votes = np.zeros((len(pitch), 3))  # Weight, semitones, and octaves of tempo.
    before, lengths = np.zeros(len(other_pitch), np.int32), np.zeros(len(other_pitch), np.int32)
    count = 0
    for run in range(1, len(pitch)):
        before, lengths = lengths, before
        step, longest = pitch[run] - pitch[run - 1], np.int32(0)
        for at in range(len(other_pitch) - 1):
            same = abs(other_pitch[at + 1] - other_pitch[at] - step) < np.float32(SAME_INTERVAL)
            length = np.int32(before[at] + 1) if same else np.int32(0)
            lengths[at + 1] = length
            longest = max(longest, length)
        if longest >= SHORTEST_STRETCH:
            end = 0
            while lengths[end] < longest:
                end += 1
            higher = wide = other_wide = 0.0
            used = min(int(longest), LONGEST_STRETCH)
            for back in range(used):
                higher += other_pitch[end - back] - pitch[run - back]
                wide += width[run - back]
                other_wide += other_width[end - back]
            votes[count, 0] = used - SHORTEST_STRETCH + 1
            votes[count, 1], votes[count, 2] = higher / used, np.log2(other_wide / wide)
            count += 1
    best, key, tempo = 0.0, float(other_pitch[0] - pitch[0]), 0.0
    for vote in range(count):
        total = keys = tempos = 0.0
        for each in range(count):
            agrees = (abs(votes[each, 1] - votes[vote, 1]) < SAME_KEY) & (
                abs(votes[each, 2] - votes[vote, 2]) < SAME_TEMPO
            )
            total += agrees * votes[each, 0]
            keys += agrees * votes[each, 0] * votes[each, 1]
            tempos += agrees * votes[each, 0] * votes[each, 2]
        if total > best:
            best, key, tempo = total, keys / total, tempos / total
    return key, 2.0 ** min(max(tempo, -MOST_DOUBLINGS), MOST_DOUBLINGS), best


@kernel
def _frames(width: Floats32, rate: float) -> Positions:
    """The run that sounds in each frame, with `rate` frames to a unit of width."""
    frames = np.empty(int(width.sum() * rate) + 2, np.int64)
    edge, count = 0.0, 0
    for run in range(len(width)):
        edge += width[run] * rate
        while count + 0.5 < edge:
            frames[count] = run
            count += 1
    return frames[:count]


@kernel
def _align(
    pitch: Floats32,
    worth: Floats32,
    novelty: Floats32,
    frames: Positions,
    along: Floats32,
    key: float,
    scoring: Scoring,
) -> float:
    """Step 2: the most points that a line's `frames` earn on `along`, `key` semitones up."""
    shares = np.zeros(len(pitch), np.float32)
    for run in frames:
        shares[run] += 1
    # Position `at + 2` has the most points of any alignment whose last frame is on `along[at]`.
    before, points = np.zeros(len(along) + 2, np.float32), np.zeros(len(along) + 2, np.float32)
    # All is in single precision, so that the loop over `along` takes 8 or 16 frames at once.
    best, one, octave = np.float32(0), np.float32(1), np.float32(12)
    in_tune, slope = (
        np.float32(scoring.in_tune),
        np.float32(2 / (scoring.out_of_tune - scoring.in_tune)),
    )
    for run in frames:
        before, points = points, before
        own, stake = np.float32(pitch[run] + key), worth[run] / shares[run]
        warp = np.float32(scoring.warp * novelty[run])
        jumped = np.float32(max(best - scoring.jump * novelty[run], 0.0))
        for at in range(len(along)):
            error = abs(along[at] - own)
            error = min(error, abs(error - octave) + np.float32(OCTAVE_CHARGE))
            gain = min(max(one - slope * (error - in_tune), -one), one)
            came = max(max(before[at], before[at + 2]) - warp, max(before[at + 1], jumped))
            points[at + 2] = came + stake * gain
        # Floats above zero are in the same order as their bits, whose maximum is quicker to find.
        best = max(best, np.int32(_largest(points.view(np.int32))).view(np.float32))
    return float(best)


@helper
def _largest(values: NDArray[np.int32]) -> np.int32:
    largest = np.int32(0)
    for at in range(len(values)):
        largest = max(largest, values[at])
    return largest
