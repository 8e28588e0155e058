"""A folder of recordings, as people keep them."""

import queue
import threading

import numpy as np
import pytest

from gemdb import starter
from gemdb.audio import recording
from gemdb.audio.decode import RATE
from gemdb.audio.simulate import simulate_audio, simulate_track
from gemdb.songs import catalogue, sources
from tests.audio.sounds import TUNE, chords, drums, encode, voice

INTRODUCTION = 6  # Seconds of drums before the singer begins.


def mixed(melody):
    """The first 14 s of `melody`, sung over chords and drums."""
    sung = simulate_audio(melody, seconds=14, start=0).samples
    sung = np.pad(sung / sung.std(), (INTRODUCTION * RATE, 0))
    band = np.resize(drums(len(TUNE)), len(sung))
    band[INTRODUCTION * RATE :] += np.resize(chords(), len(sung) - INTRODUCTION * RATE) / 3
    return (sung + band / band.std() / 2) / 10


def write_recordings(folder, count):
    for number in range(count):
        (folder / f"{number}.wav").write_bytes(encode(voice(TUNE + number)))


def test_a_hum_finds_a_recording_and_the_place_in_it(db, tunes):
    songs = {song.id: song for song in starter.songs()}
    melody = songs.pop("greensleeves").melody
    file = encode(mixed(melody), format="mp3", codec="mp3", tags={"artist": "Anon"})
    (tunes / "track.mp3").write_bytes(file)
    db.add([tunes, *songs.values()])
    best = db.search(simulate_track(melody, seed=1, start=0))[0]
    assert (best.song.id, best.artist) == ("track", "Anon")
    assert best.start == pytest.approx(INTRODUCTION, abs=1)
    assert best.song.source == str(tunes / "track.mp3")


def test_a_mix_finds_the_written_tune(db):
    db.add(starter.songs())
    assert db.search(encode(mixed(db["greensleeves"].melody)))[0].song.id == "greensleeves"


def test_each_file_is_added_or_skipped_with_a_reason(db, tunes, capfd):
    bought = encode(voice(), format="ipod", codec="aac").replace(b"mp4a", b"drms")
    files = {
        "bought.m4p": (bought, "copy-protected"),
        "cover.jpg": (b"\xff\xd8\xff\xe0" + bytes(999), "not a"),
        "empty.mp3": (b"", "empty or damaged"),
        "loop.wav": (encode(drums(40)), "drums"),
        "video.mp4": (encode(None, format="mp4", video=True), "no sound track"),
    }
    for name, (content, _) in files.items():
        (tunes / name).write_bytes(content)
    (tunes / "clip.mp4").write_bytes(encode(voice(), format="mp4", codec="aac", video=True))
    report = db.add(tunes)
    assert report.added == ["clip"] and not capfd.readouterr().err
    for (source, reason), (name, (_, cause)) in zip(
        sorted(report.skipped), files.items(), strict=True
    ):
        assert source.endswith(name) and cause in reason


def test_the_code_page_of_tags_is_reported_and_can_be_corrected(db, tunes):
    for name, title, encoding in ("a", "Северная звезда", "cp1251"), ("b", "Żółw", "cp1250"):
        tags = {"title": title.encode(encoding).decode("latin-1")}
        (tunes / f"{name}.mp3").write_bytes(encode(voice(), format="mp3", codec="mp3", tags=tags))
    [notice] = db.add(tunes).notices
    assert "a.mp3 was taken to be in the code page cp1251" in notice
    assert db.add(tunes / "b.mp3", encoding="cp1250").updated == ["b"]
    assert not db.add(tunes).updated
    assert [song.title for song in db] == ["Северная звезда", "Żółw"]


def test_a_midi_file_that_is_cut_off_is_reported(db, tunes):
    db.add(starter.song("greensleeves"))
    db.export(tunes)
    whole = (tunes / "greensleeves.mid").read_bytes()
    assert db.add(whole).notices == []
    assert db.add(whole[:-100]).notices == ["song is cut off, so its song may lack notes"]


def test_rich_text_is_refused_with_the_cure(db, tunes):
    (tunes / "a.abc").write_text("{\\rtf1\\ansi\nX:1\\\nT:Caf\\'e9\\\nK:G\\\nGABc dBAG|}")
    [(_, reason)] = db.add(tunes).skipped
    assert "plain text" in reason


def test_recordings_are_transcribed_side_by_side(db, tunes, monkeypatch):
    both, transcribe = threading.Barrier(2, timeout=60), recording.read_recording

    def once_both_have_begun(*arguments):
        both.wait()
        return transcribe(*arguments)

    monkeypatch.setattr(catalogue, "cores", lambda: 2)
    monkeypatch.setattr(recording, "read_recording", once_both_have_begun)
    write_recordings(tunes, 2)
    assert db.add(tunes).added == ["0", "1"]


def test_after_ctrl_c_the_next_run_goes_on_and_the_third_reads_nothing(db, tunes, monkeypatch):
    write_recordings(tunes, 4)
    reports = []

    def interrupt(done, total):
        reports.append((done, total))
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        db.add(tunes, progress=interrupt)
    assert reports[-2:] == [(1, 4), (2, 4)]
    assert db.add(tunes).added == ["2", "3"]
    monkeypatch.setattr(sources, "open", None, raising=False)
    monkeypatch.delattr(recording, "read_recording")
    again = db.add(tunes)
    assert len(again.skipped) == 4 and not again.refused


def test_ctrl_c_stops_a_long_recording_that_is_being_transcribed(db, tunes, monkeypatch):
    begun, stopped, transcribe = threading.Event(), queue.Queue(), recording.read_recording

    def the_second_is_long(file, name, stop, encoding):
        if name.endswith("1.wav"):
            begun.set()
            stopped.put(stop.wait(60))
        begun.wait(60)
        return transcribe(file, name, stop, encoding)

    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(catalogue, "cores", lambda: 2)
    monkeypatch.setattr(recording, "read_recording", the_second_is_long)
    write_recordings(tunes, 2)
    with pytest.raises(KeyboardInterrupt):
        db.add(tunes, progress=interrupt)
    assert stopped.get(timeout=60) and [song.id for song in db] == ["0"]


def test_real_hums_find_themselves(db, data):
    paths = sorted((data / "hums" / "ioacas").glob("*.flac"))[::50]
    db.add([*paths, *starter.songs()])
    assert [db.search(path)[0].song.id for path in paths] == [path.stem for path in paths]


def test_lines_of_random_notes_do_not_take_a_hum_from_its_song(db, tunes):
    random = np.random.default_rng(0)
    for number in range(4):
        walk = 60 + np.cumsum(random.integers(-3, 4, 200)) % 14
        (tunes / f"{number}.wav").write_bytes(encode(voice(walk)))
    songs = list(starter.songs())
    assert len(db.add([tunes, *songs]).added) == len(songs) + 4
    for song in songs[::8]:
        assert db.search(simulate_track(song.melody, start=0))[0].song.id == song.id
