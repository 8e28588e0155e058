import numpy as np
import pytest

import gemdb
from gemdb.audio.hum import LONGEST_GAP, hum_of_melody, hum_of_track
from gemdb.audio.pitch import FRAME_RATE
from gemdb.audio.spans import find_spans

TUNE = np.repeat([60.0, 62, 64, 65, 67, 65, 64, 62], 25)


def track(pitches, loudness=None):
    pitches = np.asarray(pitches, float)
    loudness = np.where(pitches > 0, -20, -70) if loudness is None else loudness
    return gemdb.PitchTrack(pitches, FRAME_RATE, loudness, (pitches > 0) * 0.95)


def test_silence_and_a_cough_around_the_hum_are_cut():
    cough = [*np.zeros(40), *np.full(8, 70), *np.zeros(100)]
    hum = hum_of_track(track([*cough, *TUNE, *cough[::-1]]))
    assert hum.pitch.tolist() == TUNE.tolist()
    assert hum.time[0] == pytest.approx(len(cough) / FRAME_RATE)


def test_a_long_pause_is_shortened_and_holds_the_last_pitch():
    hum = hum_of_track(track([*TUNE, *np.zeros(400), *TUNE]))
    gap = hum.weight == 0
    assert gap.sum() == int(LONGEST_GAP * FRAME_RATE)
    assert set(hum.pitch[gap]) == {62}


def test_the_trackers_octave_error_is_folded_but_a_sung_octave_is_kept():
    slipped = TUNE.copy()
    slipped[55:65] -= 12
    assert hum_of_track(track(slipped)).pitch.tolist() == TUNE.tolist()
    leap = [*np.full(40, 55), *np.zeros(5), *np.full(30, 67), *np.full(30, 64), *np.full(40, 60)]
    assert hum_of_track(track(leap)).pitch.max() == 67


def test_mains_hum_between_the_notes_is_not_a_note():
    mains = np.full(30, 43.35)  # 100 Hz.
    pitches = np.concatenate([mains, TUNE - 8, mains, TUNE - 8])
    hum = hum_of_track(track(pitches, np.where(pitches < 44, -32, -20)))
    assert hum.pitch.min() == 52


def test_a_drone_after_the_hum_is_dropped():
    assert len(hum_of_track(track([*TUNE, *np.full(600, 50.0)])).pitch) == len(TUNE)


@pytest.mark.parametrize("pitches", [[], np.zeros(500), TUNE[:30], np.tile([60, 0], 300)])
def test_too_little_sound_is_refused(pitches):
    with pytest.raises(gemdb.InputError, match="too short"):
        hum_of_track(track(pitches))


def test_every_note_of_a_melody_begins_at_a_cut_and_has_its_pitch():
    melody = gemdb.Melody([60, 60, 67, 65, 65, 64], [0.4, 0.2, 0.8, 0.4, 0.4, 1.0])
    spans = find_spans(hum_of_melody(melody))
    cuts = np.abs(spans.time[:, None] - [*melody.onsets, melody.seconds]).argmin(axis=0)
    assert spans.time[cuts[:-1]] == pytest.approx(melody.onsets, abs=1 / FRAME_RATE)
    assert spans.pitch[cuts[:-1], np.diff(cuts) - 1] == pytest.approx(melody.pitches)
    assert (spans.attack[cuts[1:-1]] > 0.8).all()
