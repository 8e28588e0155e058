from dataclasses import replace

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track

SONGS = starter.songs()


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with gemdb.open(tmp_path_factory.mktemp("search") / "starter.gem") as db:
        db.add(SONGS)
        yield db


def hum(id, **options):
    return simulate_track(starter.song(id).melody, **options)


def test_hums_from_anywhere_find_their_songs(db):
    found = [db.search(hum(song.id, seed=seed))[0] for seed, song in enumerate(SONGS)]
    right = [match.song.id == song.id for match, song in zip(found, SONGS, strict=True)]
    assert np.mean(right) >= 0.93
    assert np.median([match.confidence for match in found]) > 0.9


@pytest.mark.parametrize("tempo", [0.5, 1, 2])
@pytest.mark.parametrize("key", [-17, 5.4])
def test_any_key_and_half_to_double_the_tempo_give_the_same_place(db, key, tempo):
    melody = starter.song("greensleeves").melody
    notes = slice(19, 37)
    frames = np.diff(melody.onsets)[notes] * 100 / tempo
    track = gemdb.PitchTrack(
        np.repeat(melody.pitches[notes] + key, frames.round().astype(int)), 100
    )
    best = db.search(track)[0]
    assert best.song.id == "greensleeves"
    assert best.start == pytest.approx(melody.onsets[notes.start], abs=0.7)
    assert best.end == pytest.approx(melody.onsets[notes.stop], abs=0.7)


@pytest.mark.parametrize("k", [1, 10, 76, 200])
def test_k_different_songs_come_back_in_order(db, k):
    matches = db.search(hum("ode-to-joy"), k)
    assert len({match.song.id for match in matches}) == len(matches) == min(k, len(SONGS))
    assert [m.score for m in matches] == sorted((m.score for m in matches), reverse=True)


def test_the_stages_run_in_order_and_hand_on_their_candidates(db):
    stages = {stage.name: stage for stage in db.search(hum("ode-to-joy")).stats}
    order = ["r-tree", "envelope distance", "ldtw", "votes"]
    order += ["statistical filters", "boosted filter", "verifier"]
    assert [name for name in stages if name in order] == order
    for before, after in zip(order[2:], order[3:], strict=False):
        assert stages[before].candidates_out == stages[after].candidates_in


@pytest.mark.parametrize("seed", range(10))
def test_a_long_recording_is_searched_by_its_best_parts(db, seed):
    random = np.random.default_rng(seed)
    sung = hum("amazing-grace", seconds=12)
    talk = 55 + np.sin(np.cumsum(random.uniform(0, 0.3, (2, 1500)), axis=1)) * 4
    track = gemdb.PitchTrack([*talk[0], *sung.pitches, *talk[1]], sung.rate)
    assert db.search(track)[0].song.id == "amazing-grace"


def test_a_second_version_of_the_tune_does_not_lower_the_confidence(tmp_path):
    song, query = starter.song("ode-to-joy"), hum("ode-to-joy", start=0.0)
    pitches = song.melody.pitches + 3
    pitches[5] += 2
    version = gemdb.Melody(pitches, song.melody.durations * 1.1, song.melody.onsets * 1.1)
    with gemdb.open(tmp_path / "db") as db:
        db.add(SONGS)
        alone = db.search(query)[0].confidence
        db.add([replace(song, id="version", melody=version), replace(song, id="copy")])
        matches = db.search(query)
        assert {match.song.id for match in matches[:3]} == {"ode-to-joy", "version", "copy"}
        assert alone > 0.9
        assert matches[0].confidence > alone - 0.02
        db.remove(["ode-to-joy", "version", "copy"])
        assert db.search(query)[0].confidence < 0.5


@pytest.mark.parametrize("keyword", ["greensleeves", "the", "no such words"])
def test_a_keywords_songs_indexed_anew_give_the_same_matches(db, monkeypatch, keyword):
    def found(share):
        monkeypatch.setattr("gemdb.songs.snapshot.REINDEXED_SHARE", share)
        matches = db.search(hum("greensleeves"), keyword=keyword, page_budget=None)
        return [(match.song.id, match.score, match.start) for match in matches]

    assert found(2) == found(0)
    assert bool(found(2)) == (keyword != "no such words")


def test_an_empty_catalogue_and_a_song_of_four_notes(tmp_path):
    melody = gemdb.Melody(pitches=[64, 64, 65, 67], durations=[0.5] * 4)
    with gemdb.open(tmp_path / "db") as db:
        assert db.search(melody) == []
        db.add(gemdb.Song("ode", melody))
        assert db.search(melody, keyword="nothing") == []
        [match] = db.search(melody)
        assert (match.song.id, match.start, match.end) == ("ode", 0, 2)
        assert db.search(hum("greensleeves"))[0].confidence < 0.5


@pytest.mark.parametrize("budget", [0, 1.5, "all", np.arange(2)])
def test_a_faulty_page_budget_is_refused(db, budget):
    with pytest.raises(gemdb.InputError, match="page_budget"):
        db.search(hum("ode-to-joy"), page_budget=budget)


@pytest.mark.parametrize(("corpus", "step", "least"), [("mir", 40, 0.94), ("ioacas", 10, 0.85)])
def test_real_hums_among_the_folk_songs(data, tmp_path, corpus, step, least):
    rows = [line.split(",") for line in (data / "hums" / f"{corpus}.csv").read_text().split()[1:]]
    with gemdb.open(tmp_path / "db") as db:
        db.add([data / "songs" / corpus, data / "songs" / "essen"])
        right = [db.search(data / "hums" / row[0])[0].song.id == row[1] for row in rows[::step]]
    assert np.mean(right) >= least
