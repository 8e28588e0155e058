import io
from pathlib import Path

import mido
import numpy as np
import pytest

import gemdb
from gemdb.audio import query
from gemdb.audio.query import read_query
from tests.audio.sounds import TUNE, encode, heard, voice


def test_a_recording_in_every_form(tmp_path):
    path = tmp_path / "hum.txt"
    path.write_bytes(encode(voice()))
    for given in (path, str(path), path.read_bytes(), gemdb.Audio(voice(), 16_000)):
        assert heard(read_query(given)) == pytest.approx(TUNE, abs=0.2)


def test_an_open_file():
    assert heard(read_query(io.BytesIO(encode(voice())))) == pytest.approx(TUNE, abs=0.2)
    with pytest.raises(gemdb.InputError, match='"rb"'):
        read_query(io.StringIO("C D E F G"))


@pytest.mark.parametrize("gains", [[1], [1, 1], [1, -1]])
def test_samples_as_sound_libraries_give_them(gains):
    for samples in np.outer(voice(), gains), np.outer(gains, voice()):
        audio = gemdb.Audio(samples, 16_000.0)
        assert audio.rate == 16_000 and np.array_equal(audio.samples, voice())
    with pytest.raises(gemdb.InputError, match="frombuffer"):
        gemdb.Audio(bytes(100), 16_000)


def test_a_title_is_pointed_to_the_keyword():
    with pytest.raises(gemdb.InputError, match="keyword"):
        read_query("yellow submarine")


def test_a_large_file_is_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(query, "MAX_SCORE_BYTES", 1000)
    (tmp_path / "hum.wav").write_bytes(encode(voice()))
    assert heard(read_query(tmp_path / "hum.wav")) == pytest.approx(TUNE, abs=0.2)


def test_a_midi_clip(tmp_path):
    clip = mido.MidiFile()
    track = clip.add_track()
    for pitch in TUNE.tolist():
        track += mido.Message("note_on", note=pitch), mido.Message("note_off", note=pitch, time=480)
    clip.save(tmp_path / "clip.bin")
    assert read_query(tmp_path / "clip.bin").pitches.tolist() == TUNE.tolist()


def test_a_typed_melody_as_text_or_in_a_file(tmp_path):
    (tmp_path / "tune.txt").write_text("E4 E4 F4\nG4 G4\n", "utf-8-sig")
    assert read_query(tmp_path / "tune.txt") == read_query("E4 E4 F4 G4 G4")


@pytest.mark.parametrize(
    "path",
    [
        *("hum.wav", "a b c.m4a", "hums/a", "cafe", "my hum", "./abcdefg", "", "a\0b", "x" * 5000),
        *(
            "data/face",
            "bad/face",
            "2024-01-02",
            "*.wav",
            "C:\\bad\\face",
            "K:\\bad",
            Path("C D E F G"),
        ),
    ],
    ids=lambda path: repr(path)[:20],
)
def test_a_mistyped_path_is_no_melody(path):
    with pytest.raises(gemdb.InputError, match="no such file"):
        read_query(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Dear Ann,\nhow are you?", "not a recording"),
        (b"2 eggs\n1 loaf\n3 apples, 1.50 each\n", "not a recording"),
        (b"Shopping\n1. milk\n2. bread\n3. tea\n", "not a recording"),
        (bytes(range(256)) * 9, "not a recording"),
        (encode([0.0] * 16_000), "silent"),
    ],
    ids=["empty", "text", "amounts", "list", "binary", "silence"],
)
def test_an_error_names_the_file_once(tmp_path, content, cause):
    (tmp_path / "hum.wav").write_bytes(content)
    with pytest.raises(gemdb.InputError, match=cause) as caught:
        read_query(tmp_path / "hum.wav")
    assert str(caught.value).count("hum.wav") == 1


def test_bare_samples_are_refused_with_the_fix():
    with pytest.raises(gemdb.InputError, match=r"gemdb.Audio\(samples, rate\)"):
        read_query(voice())


@pytest.mark.parametrize(
    ("pitch", "rate", "cause"), [(440, 50, "not Hz"), (60, None, "rate"), (60, 1e-9, "15 minutes")]
)
def test_a_pitch_track_in_the_wrong_units_is_refused(pitch, rate, cause):
    with pytest.raises(gemdb.InputError, match=cause):
        read_query(gemdb.PitchTrack([pitch] * 200, rate))


def test_a_path_may_begin_at_home(tmp_path, home):
    (tmp_path / "hum.pv").write_text("60\n62\n64\n")
    assert read_query("~/hum.pv").pitches.tolist() == [60, 62, 64]


@pytest.mark.parametrize(
    ("content", "reason", "line"),
    [
        (b"", "the file is empty", None),
        (b"MThd\0\0", "the MIDI header is damaged", None),
        (b"K:H\nCDEF|GABc|\n", "ABC: K:H is not a key", None),
        (b"60\n62\n440\n", "440 is not a MIDI pitch", 3),
        (b"\1\2\3" * 100, "not a recording", None),
    ],
)
def test_an_error_has_its_file_and_line_as_fields(tmp_path, content, reason, line):
    path = tmp_path / "hum"
    path.write_bytes(content)
    with pytest.raises(gemdb.InputError) as caught:
        read_query(path)
    assert (caught.value.source, caught.value.line) == (str(path), line)
    assert caught.value.reason.startswith(reason)
