import os
import subprocess
import sys

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.decode import RATE, decode
from gemdb.audio.pitch import FRAME_RATE, track_pitch, without_mains
from tests.audio.sounds import TUNE, heard, voice


def track(samples, rate=RATE):
    return track_pitch(gemdb.Audio(samples, rate))


@pytest.mark.parametrize(("gain", "offset"), [(1e-5, 0), (30_000, 0), (0.01, 0.3)])
def test_level_and_offset_do_not_matter(gain, offset):
    assert track(voice() * gain + offset).pitches == pytest.approx(track(voice()).pitches, abs=0.05)


def test_any_rate():
    assert heard(track(voice(rate=44_100), 44_100)) == pytest.approx(TUNE, abs=0.2)


@pytest.mark.parametrize("octaves", [1.5, 2, 3, 3.25])
def test_a_whistle_keeps_its_pitch_and_frame_rate(octaves):
    whistle = voice(TUNE + 12 * octaves, harmonics=1)
    found = track(whistle + np.random.default_rng(0).normal(0, 0.04, len(whistle)))
    assert heard(found) == pytest.approx(TUNE + 12 * octaves, abs=0.3)
    assert (found.rate, len(found.pitches)) == (FRAME_RATE, len(track(voice()).pitches))


def test_a_knock_does_not_drown_a_quiet_hum():
    knock = np.random.default_rng(0).uniform(-1, 1, RATE // 4)
    found = track(np.concatenate([knock, voice() * 1e-3]))
    assert heard(found, delay=0.25) == pytest.approx(TUNE, abs=0.2)


def test_digital_silence_has_no_pitch():
    found = track(np.pad(voice(), RATE))
    assert not found.pitches[:60].any()
    assert heard(found, delay=1) == pytest.approx(TUNE, abs=0.2)


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros(RATE),
        np.full(RATE, 0.5),
        np.random.default_rng(0).integers(-1, 2, 5 * RATE) / 32768,
    ],
)
def test_silence_is_named(samples):
    with pytest.raises(gemdb.InputError, match="silent"):
        track(samples)


@pytest.mark.parametrize("length", [0, 1, 300])
def test_too_short_is_named(length):
    with pytest.raises(gemdb.InputError, match="too short"):
        track(voice()[:length], 44_100)


def test_telemetry_is_off_before_onnxruntime_loads():
    code = """
import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
        sys.exit()
sys.addaudithook(watch)
import gemdb.audio.query, gemdb.audio.transcribe
gemdb.audio.pitch.swift_f0()
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"1"


def test_real_hums_agree_with_their_singers_labels(data):
    agreed = []
    for path in sorted((data / "hums" / "mir").glob("*/*.flac"))[::200]:
        found = track_pitch(decode(path)).pitches[1::2]
        labels = np.loadtxt(path.with_suffix(".pv"))[: len(found)]
        agreed.extend((abs(found[: len(labels)] - labels) < 1)[labels > 0])
    assert np.mean(agreed) > 0.9


VOICE = starter.hum().samples


@pytest.mark.parametrize("hz", [49.9, 50.0, 60.07])
def test_mains_hum_falls_by_20_db(hz):
    phase = 2 * np.pi * hz * np.arange(len(VOICE)) / RATE
    buzz = sum(np.sin(n * phase + n) / n for n in range(1, 8)) * VOICE.std()
    cleaned = without_mains((VOICE + buzz).astype(np.float32))
    left = cleaned - VOICE[: len(cleaned)]
    assert len(VOICE) - len(cleaned) <= RATE / 49
    assert abs(left @ buzz[: len(left)]) < 0.01 * buzz @ buzz


def test_a_clean_recording_is_left_alone():
    assert without_mains(VOICE) is VOICE


def test_a_long_recording_keeps_its_length_and_loses_a_hum_that_drifts():
    hz = np.linspace(49.96, 50.04, 120 * RATE)
    buzz = sum(np.sin(n * 2 * np.pi * hz.cumsum() / RATE) for n in (1, 2))
    noise = np.random.default_rng(0).normal(0, 0.1, len(buzz))
    cleaned = without_mains((noise + buzz).astype(np.float32))
    assert len(buzz) - len(cleaned) <= RATE / 49
    assert cleaned.std() < 0.2
