import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.pitch import track_pitch
from gemdb.audio.simulate import simulate_audio
from gemdb.audio.transcribe import transcribe
from gemdb.songs import versions
from tests.songs.songs import melody, song


def version(id, seed, semitones=0, pace=1.0, wrong=0, **fields):
    tune = melody(seed)
    pitches = tune.pitches + semitones
    pitches[5 : 5 + 10 * wrong : 10] += 2
    return gemdb.Song(id, gemdb.Melody(pitches, tune.durations * pace), **fields)


def ids(songs):
    return [each.id for each in songs]


@pytest.fixture
def filled(db):
    db.add(song(f"s{seed}", seed) for seed in range(30))
    db.add([version("rough", 7, wrong=2), version("slow", 7, -12, 5.0), version("high", 3, 9)])
    return db


def test_versions_come_most_alike_first(filled):
    assert ids(filled.versions("s7")) == ["slow", "rough"]
    assert (ids(filled.versions("high")), filled.versions("s8")) == (["s3"], [])
    with pytest.raises(gemdb.NotFoundError):
        filled.versions("s99")


def test_duplicates_follow_the_catalogue(filled, monkeypatch):
    monkeypatch.setattr(versions, "SONGS_AT_ONCE", 20)
    steps = []
    groups = filled.duplicates(progress=lambda *step: steps.append(step))
    assert list(map(ids, groups)) == [["s7", "rough", "slow"], ["s3", "high"]]
    assert steps == [(20, 33), (33, 33)]
    filled.remove(["s7", "high"])
    assert list(map(ids, filled.duplicates())) == [["rough", "slow"]]


def test_no_song_and_one_note_have_no_duplicates(db):
    assert db.duplicates() == db.search(melody(1), group=True) == []
    db.add(gemdb.Song("note", gemdb.Melody([60], [1])))
    assert db.duplicates() == db.versions("note") == []


def test_a_tune_that_is_there_hundreds_of_times(filled):
    filled.add(version(f"copy{n}", 1, n % 5) for n in range(450))
    assert len(filled.versions("s1")) == 450
    assert [len(group) for group in filled.duplicates()] == [451, 3, 2]
    first, *others = filled.search(melody(1), 2, group=True)
    assert len(first.versions) == 450 and len(others) <= 1


def test_a_recording_is_paired_with_its_score(db):
    sound = simulate_audio(starter.song("danny-boy").melody, seed=3, seconds=30, start=0)
    db.add([*starter.songs(), gemdb.Song("take", transcribe(track_pitch(sound)))])
    assert (ids(db.versions("take")), ids(db.versions("danny-boy"))) == (["danny-boy"], ["take"])
    assert ["danny-boy", "take"] in map(ids, db.duplicates())


def test_the_table_has_a_row_for_each_tune_and_its_versions_under_it(filled):
    filled.add(version(f"t{n}", 3, metadata={"composer": ["Ann", "Bo"]}) for n in range(3))
    matches = filled.search(melody(3), 2, group=True)
    table = matches.table()
    assert table.columns == ("#", "confidence", "where", "title", "artist", "id")
    assert [row[0] for row in table.rows][:6] == [1, "", "", "", "", 2]
    assert [row[1] for row in table.rows][1:4] == ["also"] * 3
    assert "Ann; Bo" in repr(matches) and "and 1 more version" in repr(matches)
    assert "artist" not in filled.search(melody(3), keyword="high").table().columns


def test_a_medley_does_not_join_its_tunes(tmp_path):
    tunes = [starter.song(id).melody for id in ("greensleeves", "ode-to-joy", "amazing-grace")]
    lengths = [np.diff(tune.onsets, append=tune.seconds) for tune in tunes]
    medley = gemdb.Melody(np.concatenate([tune.pitches for tune in tunes]), np.concatenate(lengths))
    with gemdb.open(tmp_path / "db") as db:
        db.add(gemdb.Song("medley", medley))
        db.add(gemdb.Song(f"{n}{copy}", tunes[n]) for n in range(3) for copy in "ab")
        assert len(db.versions("medley")) == 6
        groups = [[song.id for song in group] for group in db.duplicates()]
    assert sum("medley" in group for group in groups) == 1
    assert sorted(group[-2:] for group in groups) == [["0a", "0b"], ["1a", "1b"], ["2a", "2b"]]
