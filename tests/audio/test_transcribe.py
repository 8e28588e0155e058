import numpy as np
import pytest

import gemdb
from gemdb.audio.decode import RATE
from gemdb.audio.pitch import track_pitch
from gemdb.audio.transcribe import transcribe
from tests.audio.sounds import NOTE_SECONDS, TUNE, voice


def test_ta_humming_keeps_repeated_notes():
    pitches = [55, 55, 55, 62, 62, 64, 64, 62]
    notes = voice(pitches).reshape(len(pitches), -1)
    notes[:, -RATE // 20 :] = 0
    melody = transcribe(track_pitch(gemdb.Audio(notes.ravel(), RATE)))
    assert melody.pitches == pytest.approx(pitches, abs=0.2)
    assert melody.onsets == pytest.approx(np.arange(8) * NOTE_SECONDS, abs=0.04)
    assert melody.durations == pytest.approx(NOTE_SECONDS - 0.05, abs=0.05)


def test_legato_is_cut_where_the_pitch_moves():
    melody = transcribe(track_pitch(gemdb.Audio(voice(), RATE)))
    assert melody.pitches == pytest.approx(TUNE, abs=0.2)


@pytest.mark.parametrize("rate", [20, 31.25, 62.5, 100])
def test_vibrato_makes_no_notes_at_any_frame_rate(rate):
    times = np.arange(int(3 * rate)) / rate
    pitches = np.array([60, 62, 61])[times.astype(int)] + 0.4 * np.sin(2 * np.pi * 6 * times)
    melody = transcribe(gemdb.PitchTrack(pitches, rate))
    assert melody.pitches == pytest.approx([60, 62, 61], abs=0.2)
    assert melody.onsets == pytest.approx([0, 1, 2], abs=0.08)


def test_a_faint_background_tone_is_no_note():
    track = gemdb.PitchTrack(np.repeat([60, 35, 64], 30), 62.5, np.repeat([-15, -50, -15], 30))
    assert transcribe(track).pitches == pytest.approx([60, 64])


@pytest.mark.parametrize("pitches", [[], [0] * 100, [0, 60, 0]])
def test_no_notes(pitches):
    with pytest.raises(gemdb.InputError, match="no notes"):
        transcribe(gemdb.PitchTrack(pitches, 62.5))
