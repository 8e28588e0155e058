import threading
import tracemalloc
from concurrent.futures import CancelledError

import numpy as np
import pytest

import gemdb
from gemdb.audio import lines
from gemdb.audio.decode import RATE
from gemdb.audio.recording import read_recording
from gemdb.audio.salience import NETWORK, hear_melody
from tests.audio.sounds import NOTE_SECONDS, TUNE, chords, drums, encode, sounding, voice


def song(samples, **options):
    return read_recording(encode(samples, **options), "folder/my_tune.wav").songs[0]


def test_the_network_is_small():
    assert NETWORK.stat().st_size < 2_000_000


@pytest.mark.parametrize(("shift", "harmonics"), [(-12, 6), (0, 4), (24, 1), (36, 1)])
def test_one_voice_or_whistle_gives_its_notes(shift, harmonics):
    found = song(voice(TUNE + shift, harmonics=harmonics))
    assert found.melody.pitches == pytest.approx(TUNE + shift, abs=0.2)
    assert "recording, second instrument" not in found.chosen


@pytest.mark.parametrize("level", [0.1, 0.3, 0.6])
def test_a_tune_is_heard_over_chords_and_drums(level):
    found = song(voice(TUNE + 12) + level * (chords() + drums(len(TUNE))))
    assert sounding(found.melody) == pytest.approx(TUNE + 12, abs=0.3)
    assert all(text.startswith("recording") for text in found.chosen)
    assert len(found.chosen) == len(found.lines)


@pytest.mark.parametrize("gains", [(1, 1), (1, 0), (1, -1), (1e-4, 1e-4), (1e6, 1e6)])
def test_level_and_wiring_do_not_matter(gains):
    melody = song(np.outer(gains, voice()), codec="pcm_f32le").melody
    assert melody.pitches == pytest.approx(TUNE, abs=0.2)


def test_notes_are_timed_in_the_recording_across_chunks_and_sections(monkeypatch):
    monkeypatch.setattr(lines, "_SECTION_CHUNKS", 2)
    sound, starts = np.zeros(72 * RATE), [1, 32, 68]
    for start in starts:
        sound[start * RATE :][: len(voice())] = voice()
    onsets = np.add.outer(starts, np.arange(len(TUNE)) * NOTE_SECONDS).ravel()
    assert song(sound).melody.onsets == pytest.approx(onsets, abs=0.07)


def test_memory_does_not_grow_with_length(monkeypatch):
    monkeypatch.setattr(lines, "_SECTION_CHUNKS", 1)
    block = np.stack([voice(), 0 * voice()])

    def peak(blocks):
        tracemalloc.start()
        found = lines.lines_of(hear_melody(block for _ in range(blocks)))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert next(iter(found.values())).seconds == pytest.approx(blocks * 2.4, abs=0.3)
        return most

    assert peak(45) * 1.2 > peak(135)


@pytest.mark.parametrize(
    "sound",
    [np.zeros(RATE), np.zeros(3), np.random.default_rng(0).normal(0, 0.1, 80_000), drums(40)],
)
def test_silence_noise_and_drums_are_refused(sound):
    with pytest.raises(gemdb.InputError, match="silence, noise or drums"):
        song(sound)


def test_a_beep_is_refused():
    with pytest.raises(gemdb.InputError, match="needs 6 notes"):
        song(voice([69] * 6))


@pytest.mark.parametrize(
    ("format", "codec"), [("mp3", "mp3"), ("flac", "flac"), ("ogg", "libopus"), ("ipod", "aac")]
)
def test_tags_give_the_title_and_the_fields(format, codec):
    fields = {"artist": "Björk", "album": "Début", "genre": "Pop"}
    tags = fields | {"title": " Вечер\n", "date": "1993-07-05", "lyrics": "la la"}
    found = song(voice(), format=format, codec=codec, tags=tags)
    assert (found.id, found.title, found.lyrics) == ("my_tune", "Вечер", "la la")
    assert found.metadata == fields | {"year": 1993}


@pytest.mark.parametrize(
    ("date", "year"), [("31.12.1999", 1999), ("19991231", 1999), ("0000", None), ("soon", None)]
)
def test_the_year_is_a_number_however_the_date_is_spelled(date, year):
    assert song(voice(), tags={"date": date}).metadata.get("year") == year


def test_the_name_is_the_title_where_the_tag_is_a_placeholder():
    assert song(voice()).title == song(voice(), tags={"title": "Track 01"}).title == "my tune"


def test_a_tag_that_is_not_utf8():
    title = "Подмосковные вечера"
    file = encode(voice(), tags={"title": "x" * len(title)})
    file = file.replace(b"x" * len(title), title.encode("cp1251"))
    assert read_recording(file, "a.wav").songs[0].title == title


@pytest.mark.parametrize(
    ("title", "artist", "encoding"),
    [
        ("Группа крови", "Кино", "cp1251"),
        ("月亮代表我的心", "邓丽君", "gbk"),
        ("上を向いて歩こう", "坂本九", "cp932"),
        ("Jóga", "Björk", "utf-8"),
        ("Jóga", "Björk", "latin-1"),
        ("Hääyö", "Þú átt", "latin-1"),
    ],
)
def test_id3_text_that_is_called_latin_1(title, artist, encoding):
    tags = {"title": title, "artist": artist}
    tags = {name: text.encode(encoding).decode("latin-1") for name, text in tags.items()}
    found = song(voice(), format="mp3", codec="mp3", tags=tags)
    assert (found.title, found.metadata) == (title, {"artist": artist})


def test_an_encoding_that_was_given_for_other_files_leaves_a_tag_alone():
    file = encode(voice(), format="mp3", codec="mp3", tags={"title": "Jóga"})
    assert read_recording(file, "a.mp3", encoding="utf-8").songs[0].title == "Jóga"


def test_a_rippers_placeholders_are_no_fields():
    tags = {"artist": "Unknown Artist", "album": "Unknown Album (3/4/2009)", "genre": "<unknown>"}
    assert song(voice(), tags=tags).metadata == {}
    fields = {"album": "Unknown Pleasures"}
    assert song(voice(), tags=fields).metadata == fields


def test_too_many_notes_are_refused_and_not_dropped(monkeypatch):
    monkeypatch.setattr(lines, "MAX_NOTES", 7)
    with pytest.raises(gemdb.InputError, match="over 7 notes"):
        song(voice())


def test_it_can_be_stopped():
    (stop := threading.Event()).set()
    with pytest.raises(CancelledError):
        read_recording(encode(voice()), "a.wav", stop)


def test_real_hums_have_no_leaps_from_octave_errors(data):
    for path in sorted((data / "hums" / "ioacas").glob("*.flac"))[::20]:
        melody = read_recording(str(path), path.name).songs[0].melody
        assert len(melody) >= 10
        assert np.abs(np.diff(melody.pitches)).max() < 19
