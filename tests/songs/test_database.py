import subprocess
import sys

import numpy as np
import pytest

import gemdb
from gemdb.music import phrases, windows
from tests.songs.songs import melody, song


@pytest.fixture
def db(tmp_path):
    with gemdb.open(tmp_path / "a folder" / "пісні 歌.gem") as db:
        db.add(song(f"s{seed}", seed) for seed in range(5))
        yield db


def first_phrase(db, id):
    return next(segment for segment in db.segments(id) if segment.kind == "phrase")


@pytest.mark.parametrize("id", ["x", "歌" * 5000, "a\0b\n", "\udce9", "../ü"], ids=range(5))
def test_a_song_comes_back_as_it_was_added(db, id):
    added = gemdb.Song(
        id,
        gemdb.Melody([60.25, 62], [0.1, 0.3], [1.5, 2]),
        title=id * 3,
        metadata={"year": 1824, "tags": ["a", None], "more": {"bpm": 1.5}},
        lyrics="la\nla",
        alternatives=(melody(1),),
        chosen=("track 1", "track 2"),
    )
    db.add([added, song(id + "2", 2)])
    assert db[id] == added
    assert (id in db, id + "3" in db, 3 in db, len(db)) == (True, False, False, 7)
    assert db.check().ok


def test_removing_an_unknown_id_removes_nothing(db):
    for ids in (["s1", "nope"], "nope", 3):
        with pytest.raises(gemdb.NotFoundError):
            db.remove(ids)
    db.remove(["s0", "s0", "s3"])
    assert [each.id for each in db] == ["s1", "s2", "s4"]


def test_a_loop_sees_the_songs_as_they_were_and_may_change_them(db):
    db.add(song(f"s{seed}", seed) for seed in range(5, 70))
    for seed, each in enumerate(db):
        assert each == song(f"s{seed}", seed)
        db.add(song(f"s{69 - seed}", 99), replace=True)
    assert seed == 69


def test_knn_finds_a_phrase_in_another_key_and_tempo(db):
    phrase = first_phrase(db, "s3")
    nearest, second = db.knn(np.repeat(phrase.values, 3) + 5, k=2)
    assert (nearest.song, nearest.start, nearest.end) == (db["s3"], phrase.start, phrase.end)
    assert nearest.distance < 1e-3 < second.distance
    tune = db["s3"].melody
    notes = tune.onsets < phrase.end
    [same] = db.knn(gemdb.Melody(tune.pitches[notes] - 2, tune.durations[notes] * 2), k=1)
    assert (same.song.id, same.distance) == ("s3", pytest.approx(0, abs=1e-3))


@pytest.mark.parametrize(
    ("query", "k"), [([], 1), ([60, np.nan], 1), ([[60]], 1), ([440], 1), ("abc", 1), ([60], 0)]
)
def test_knn_refuses_bad_input(db, query, k):
    with pytest.raises(gemdb.InputError):
        db.knn(query, k)


def test_a_song_of_one_note_and_an_empty_database_answer(tmp_path):
    with gemdb.open(tmp_path / "db") as db:
        assert (db.knn([60, 62]), list(db), db.check().ok) == ([], [], True)
        db.add(gemdb.Song("one", gemdb.Melody([60], [1])))
        assert [(each.start, each.end) for each in db.knn([70])] == [(0, 1)]


def test_listing_imports_no_compiler(db):
    code = (
        "import sys, gemdb; db = gemdb.open(sys.argv[1]); len(db), list(db), db['s1'];"
        "assert not {'numba', 'onnxruntime'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, db.path], check=True)


def test_another_way_of_cutting_rebuilds_the_index(db, monkeypatch):
    songs = list(db)
    monkeypatch.setattr(windows, "VERSION", -1)
    monkeypatch.setattr(phrases, "PHRASES_A_START", 1)
    monkeypatch.setattr(phrases, "VERSION", -1)
    with gemdb.open(db.path, readonly=True) as reader:
        assert list(reader) == songs
        stored = (db.path / "data.mdb").read_bytes()
        in_memory = reader.knn([60, 62], k=1000)
        assert (db.path / "data.mdb").read_bytes() == stored
    with gemdb.open(db.path) as newer:
        kinds = [segment.kind for each in songs for segment in newer.segments(each.id)]
        assert len(newer.knn([60, 62], k=1000)) == kinds.count("phrase")
        assert newer.knn([60, 62], k=1000) == in_memory
        assert set(kinds) == {"phrase", "window of 7 runs"}
        assert newer.check().ok
        assert list(newer) == songs


def test_an_export_adds_back_as_the_same_songs(db, tmp_path):
    db.add(song("a/b: 歌", 9, title="=Ode", metadata={"year": "1824"}))
    calls = []
    assert len(db.export(tmp_path / "out", progress=lambda *call: calls.append(call))) == 6
    assert calls[-1] == (6, 6)
    with gemdb.open(tmp_path / "again") as again:
        assert not again.add(tmp_path / "out", metadata=tmp_path / "out" / "metadata.csv").skipped
        for old in db:
            new = again[old.id]
            assert (new.title, new.metadata, new.melody) == (old.title, old.metadata, old.melody)
    with pytest.raises(gemdb.NotFoundError):
        db.export(tmp_path / "none", ["s1", "nope"])
    assert not (tmp_path / "none").exists()
