from itertools import groupby

import numpy as np
import pytest

from gemdb import Melody
from gemdb.music import windows
from gemdb.music.melody import Lines
from gemdb.music.windows import Timeline


def naive_windows(melody, count=windows.RUNS):
    runs, note = [], 0
    for pitch, notes in groupby(zip(melody.pitches, melody.durations, strict=True), lambda n: n[0]):
        seconds = [duration for _, duration in notes]
        runs.append((note, pitch, sum(seconds)))
        note += len(seconds)
    for first in range(len(runs) - count + 1):
        notes, pitch, seconds = np.array(runs[first : first + count], float).T
        width = seconds**windows.WIDTH_POWER
        at = np.searchsorted(width.cumsum() / width.sum(), (np.arange(32) + 0.5) / 32)
        values = 128 + 4 * (pitch[at] - np.average(pitch, weights=width))
        yield notes[0], 128 + 16 * np.log2(seconds.sum()), values


@pytest.mark.parametrize("stride", [1, 2])
def test_windows_are_what_the_formula_gives(stride):
    random = np.random.default_rng(stride)
    melody = Melody(random.integers(60, 66, 50), random.uniform(0.1, 1, 50))
    cut = windows.song_windows(Lines.of([melody]), stride)
    notes, tags, values = map(np.array, zip(*list(naive_windows(melody))[::stride], strict=True))
    assert cut.note.tolist() == notes.tolist()
    assert np.abs(cut.tag - tags).max() <= 0.501
    assert np.abs(cut.values - values).max() <= 0.501


def test_a_repeated_passage_is_stored_once_for_each_line():
    verse = [60, 62, 64, 65, 67, 69, 71, 72]
    melody = Melody(verse * 10, [0.5] * 80)
    assert windows.song_windows(Lines.of([melody] * 2)).line.tolist() == [0] * 4 + [1] * 4


def test_a_very_short_line_is_one_window():
    lines = Lines.of([Melody([64, 64, 65, 67], [0.5] * 4)])
    assert windows.song_windows(lines).note.tolist() == [0]


def test_the_timeline_shortens_long_rests():
    timeline = Timeline.of(Lines.of([Melody([60, 62, 64], [1, 1, 1], [5, 6.25, 30])]))
    assert timeline.rest == pytest.approx([0.25, windows.LONGEST_REST, 0])
    assert timeline.start == pytest.approx([0, 1.25, 2.25 + windows.LONGEST_REST])
