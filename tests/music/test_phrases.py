import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gemdb import Melody
from gemdb.music.melody import Lines
from gemdb.music.phrases import LENGTH, song_phrases


def random_melody(notes, seed=0):
    rng = np.random.default_rng([notes, seed])
    return Melody(rng.integers(50, 80, notes), rng.choice([0.25, 0.5, 1.0], notes))


def test_phrases_begin_after_long_notes_and_rests():
    durations = np.tile([0.5] * 7 + [1.5] + [0.5] * 8, 3)
    rests = np.tile([1.0] + [0] * 15, 3)
    onsets = np.cumsum(durations + rests) - durations
    phrases = song_phrases(Lines.of([Melody(np.arange(40, 88), durations, onsets)]))
    assert set(phrases.note) == {0, 8, 16, 24, 32}
    assert set(phrases.tag % 8) == {0}


def test_no_lines_have_no_phrases():
    assert song_phrases(Lines.of([])).values.shape == (0, LENGTH)


def test_phrases_are_far_fewer_than_notes():
    phrases = song_phrases(Lines.of([random_melody(200, seed) for seed in range(20)]))
    assert len(phrases.line) <= 4000 / 3


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4))
def test_phrases_cover_every_note_and_sample_it_evenly(sizes):
    melodies = [random_melody(size) for size in sizes]
    covered = [np.zeros(size, bool) for size in sizes]
    for line, note, count, values in zip(*song_phrases(Lines.of(melodies)), strict=True):
        melody, last = melodies[line], note + count - 1
        covered[line][note : last + 1] = True
        begin, end = melody.onsets[note], melody.onsets[last] + melody.durations[last]
        times = begin + (np.arange(LENGTH) + 0.5) * (end - begin) / LENGTH
        sounding = np.searchsorted(melody.onsets, times, side="right") - 1
        assert np.array_equal(values, 2 * melody.pitches[sounding])
    assert all(line.all() for line in covered)
