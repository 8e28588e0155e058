"""Melodies as the default search sees them: timed as a singer would, and cut into windows.

Windows are the short, overlapping stretches that the index holds. They count runs (a run is a note
with its repeats), because the repeats in a hum cannot be counted reliably. A window is the pitch of
a few runs, sampled at `LENGTH` points so that tempo does not matter, and with its mean subtracted
so that key does not.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, lean_kernel
from gemdb.music.melody import Lines, Segments

VERSION = 3  # Raise it when a song's windows change: databases then rebuild their index.
RUNS = 7  # In a window. Fewer would survive more mistakes, and more would tell more songs apart.
STRIDE = 2  # Runs from one of a song's windows to the next. A hum has a window at every run.
LENGTH = 32  # Samples in a window: at least three for an average run.
STEPS_A_SEMITONE = 4  # A sample is one byte, which then spans 32 semitones each way.
# A window's tag is its duration: the first for one second, and the second more for each doubling.
TAG_OF_A_SECOND, TAGS_AN_OCTAVE = 128, 16
SAME_PITCH = 0.5  # Semitones. A closer note is a repeat; sung pitches are not whole numbers.
LONGEST_REST = 0.6  # Seconds. Singers don't wait out a longer one.
# A run's width in a window is its duration to this power, because singers cut long notes short.
WIDTH_POWER = 0.8
_DUPLICATES_WITHIN = 2000  # Windows. Few lines have more.


class Timeline(NamedTuple):
    """The notes of some `Lines` as a singer would time them, with long rests cut short.

    Each field but `bounds` has one entry for each note. `bounds` is that of the `Lines`.
    """

    pitch: NDArray[np.float32]
    start: NDArray[np.float32]  # Seconds from the line's first note.
    seconds: NDArray[np.float32]  # Until the next note.
    rest: NDArray[np.float32]  # The part of those seconds that is silent.
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, lines: Lines) -> "Timeline":
        """Time the notes of `lines`."""
        timeline = cls._make([*np.empty((4, len(lines.notes)), np.float32), lines.bounds])
        _fill_timeline(np.require(lines.notes, requirements=["C", "W"]), timeline)
        return timeline

    def line_seconds(self, line: NDArray[np.int64]) -> NDArray[np.float32]:
        """How long it takes to sing each of the lines at the positions `line`."""
        last = self.bounds[line + 1] - 1
        return self.start[last] + self.seconds[last]

    def covered(
        self, line: NDArray[np.int64], start: NDArray[np.float32], end: NDArray[np.float32]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The notes that line `line[i]` has from `start[i]` to `end[i]` seconds, for each `i`.

        Returns the position of the first note, and the position after the last.
        """
        clock = np.cumsum(self.seconds, dtype=np.float64) - self.seconds
        low, high = self.bounds[line], self.bounds[line + 1] - 1
        first, last = np.searchsorted(clock, clock[low] + [start, end], side="right") - 1
        return np.clip(first, low, high), np.clip(last, low, high) + 1


@helper
def note_at(timeline: Timeline, line: int, time: float) -> int:
    """The position of the note that sounds `time` seconds into a line, or of the nearest note."""
    note, count = timeline.bounds[line], timeline.bounds[line + 1] - timeline.bounds[line]
    while count > 1:
        half = count // 2
        note += half * (timeline.start[note + half] <= time)
        count -= half
    return note


@lean_kernel
def _fill_timeline(notes: NDArray[np.void], timeline: Timeline) -> None:
    pitch, start, seconds, rest, bounds = timeline
    for line in range(len(bounds) - 1):
        clock = 0.0
        for note in range(bounds[line], bounds[line + 1]):
            pitch[note], start[note] = notes[note]["pitch"], clock
            seconds[note] = _sung_seconds(notes, note, bounds[line + 1])
            rest[note] = max(seconds[note] - notes[note]["duration"], 0.0)
            clock += seconds[note]


def song_windows(lines: Lines, stride: int = STRIDE) -> Segments:
    """Cut `lines` into windows, which begin `stride` runs apart.

    A window that comes again in the same line is kept once. A line with too few runs for a window
    becomes one anyway, so that it can still be found.

    Returns:
        The windows. `values`, of shape (windows, LENGTH), and `tag` are those of `draw`.
    """
    most = len(lines.notes)
    cut = Segments(
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(most, np.uint8),
        np.empty((most, LENGTH), np.uint8),
    )
    notes = np.require(lines.notes, requirements=["C", "W"])
    count = _cut(notes, lines.bounds, stride, cut, np.empty((4, most)), np.empty(most, np.int64))
    return Segments._make(column[:count] for column in cut)


def window_end(lines: Lines, line: int, note: int) -> int:
    """The position in `line` after the last note of the window that begins at `note`."""
    pitches = lines.notes["pitch"][lines.bounds[line] + note : lines.bounds[line + 1]]
    starts = np.flatnonzero(np.abs(np.diff(pitches)) >= SAME_PITCH) + 1
    return note + int(starts[RUNS - 1] if len(starts) >= RUNS else len(pitches))


@helper
def _sung_seconds(notes: NDArray[np.void], note: int, end: int) -> float:
    """Seconds that a singer gives to `notes[note]` and its rest. The line stops before `end`."""
    if note + 1 == end:
        return notes[note]["duration"]
    until_next = notes[note + 1]["onset"] - notes[note]["onset"]
    return min(until_next, notes[note]["duration"] + np.float32(LONGEST_REST))


@lean_kernel
def draw(
    pitch: NDArray[np.float64],
    seconds: NDArray[np.float64],
    width: NDArray[np.float64],
    out: NDArray[np.uint8],
) -> int:
    """Sample some runs as one window.

    Args:
        pitch: Shape (runs,). Each run's MIDI pitch.
        seconds: Shape (runs,). Its duration.
        width: Shape (runs,). Its share of the samples, in any unit.
        out: Shape (LENGTH,). Receives the samples, in quarter semitones, with 128 as their mean.

    Returns:
        The window's tag, which stands for its duration.
    """
    total_width = total_seconds = mean = 0.0
    for run in range(len(pitch)):
        total_width += width[run]
        total_seconds += seconds[run]
        mean += width[run] * pitch[run]
    mean /= total_width
    edge, sample = 0.0, 0
    for run in range(len(pitch)):
        edge += width[run] * LENGTH / total_width
        value = min(max(int(128.5 + STEPS_A_SEMITONE * (pitch[run] - mean)), 0), 255)
        while sample < LENGTH and sample + 0.5 < edge:
            out[sample] = value
            sample += 1
    return min(max(int(TAG_OF_A_SECOND + 0.5 + TAGS_AN_OCTAVE * np.log2(total_seconds)), 0), 255)


@lean_kernel
def _cut(
    notes: NDArray[np.void],
    bounds: NDArray[np.int64],
    stride: int,
    cut: Segments,
    buffers: NDArray[np.float64],
    hashes: NDArray[np.int64],
) -> int:
    """Fill `cut` with the windows of each line, and return how many there are."""
    pitch, seconds, width, first_note = buffers[0], buffers[1], buffers[2], buffers[3]
    count = 0
    for line in range(len(bounds) - 1):
        begin, end = bounds[line], bounds[line + 1]
        found = 0
        for note in range(begin, end):
            if note == begin or abs(notes[note]["pitch"] - notes[note - 1]["pitch"]) >= SAME_PITCH:
                pitch[found] = notes[note]["pitch"]
                seconds[found] = 0.0
                first_note[found] = note - begin
                found += 1
            seconds[found - 1] += _sung_seconds(notes, note, end)
        for run in range(found):
            width[run] = seconds[run] ** WIDTH_POWER
        size, first_window = min(RUNS, found), count
        for run in range(0, found - size + 1, stride):
            span = slice(run, run + size)
            tag = draw(pitch[span], seconds[span], width[span], cut.values[count])
            digest = tag >> 3
            for sample in range(LENGTH):
                digest = digest * 1099511628211 + cut.values[count, sample]
            # Skip a window that the line already has. Looking only so far back keeps this linear.
            duplicates = 0
            for earlier in range(max(first_window, count - _DUPLICATES_WITHIN), count):
                duplicates += hashes[earlier] == digest
            if duplicates == 0:
                hashes[count] = digest
                cut.line[count], cut.note[count], cut.tag[count] = line, first_note[run], tag
                count += 1
    return count
