from functools import partial

import numpy as np
import pytest

from gemdb import Melody
from gemdb.matching import vocabulary  # noqa: F401  It registers the measures.
from gemdb.matching.candidates import Candidates
from gemdb.matching.features import Features
from gemdb.matching.melodies import melody_base, melody_features
from gemdb.music.melody import Lines

TUNE = Melody([60, 62, 64, 62, 58, 66], [1, 1, 2, 1, 1, 2])


def candidates(query, *melodies):
    lines = Lines.of(melodies)
    base = partial(melody_base, lines.notes, lines.bounds[:-1], np.diff(lines.bounds))
    return Candidates(np.arange(len(melodies)), melody_features(query), Features(base))


def verdicts(query):
    names = ["no_align_cost", "no_align_local", "du_align_rhythm"]
    return candidates(query, Melody([60] * 9, [1] * 9), TUNE).matrix(names)[1].tolist()


def test_key_and_tempo_change_no_measure():
    found = candidates(Melody(TUNE.pitches + 5, TUNE.durations / 2), TUNE)
    assert (
        found.matrix(["ts_ldtw5", "no_ldtw_no5", "no_align_cost", "du_align_rhythm"]).max() < 1e-5
    )


def test_a_rest_belongs_to_the_note_before_it():
    found = candidates(TUNE, Melody([60, 64], [0.25, 0.125], onsets=[1, 1.5]))
    assert found.feature("du").series(0).tolist() == [0.5, 0.125]
    assert found.feature("nd_nd2ts").series(0).tolist() == [-2] * 8 + [2] * 2


def test_a_note_sung_twice_costs_a_step_and_keeps_the_rhythm():
    query = Melody([60, 62, 62, 64, 62, 58, 66], [1, 0.5, 0.5, 2, 1, 1, 2])
    assert verdicts(query) == pytest.approx([0.5 / 7, 0, 0], abs=1e-6)


def test_wrong_notes_together_and_wrong_rhythm_are_told_apart():
    off = Melody([60.6, 61.4, 64, 62, 58, 66], TUNE.durations)
    assert verdicts(off) == pytest.approx([1.2 / 6, 1.2 / 3, 0], abs=1e-5)
    swapped = Melody(TUNE.pitches, [2, 1, 1, 1, 1, 2])
    assert verdicts(swapped) == pytest.approx([0, 0, 2 * 1.5 / 8], abs=1e-5)
