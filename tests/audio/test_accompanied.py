import numpy as np
import pytest

import gemdb
from gemdb.audio.accompanied import best_track
from gemdb.audio.decode import RATE, decode
from gemdb.audio.pitch import track_pitch
from gemdb.audio.query import read_query
from tests.audio.sounds import TUNE, chords, drums, encode, heard, voice


@pytest.mark.parametrize("level", [0.3, 0.6])
def test_a_query_over_a_band_gives_the_tune(level):
    mix = voice(TUNE + 12) + level * (chords() + drums(len(TUNE)))
    assert heard(read_query(encode(mix / 2))) == pytest.approx(TUNE + 12, abs=0.3)


@pytest.mark.parametrize("sound", [voice(), np.random.default_rng(0).normal(size=3 * RATE)])
def test_a_solo_and_a_sound_with_no_melody_keep_their_track(sound):
    audio = gemdb.Audio(sound, RATE)
    assert best_track(audio, track := track_pitch(audio)) is track


def test_real_hums_keep_their_track(data):
    for path in sorted((data / "hums" / "ioacas").glob("*.flac"))[::60]:
        assert best_track(audio := decode(path), track := track_pitch(audio)) is track
