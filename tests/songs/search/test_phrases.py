import numpy as np
import pytest

import gemdb
import gemdb.starter
from gemdb.audio.simulate import simulate_track
from gemdb.songs.search import phrases

# The example files of the thesis's sections 3.5.7 and 4.3.2, without their comments.
BOOSTED = "boost{1,1,1\ne,ts_zcr,1\nle,ts_dcc,3\nrank,ts_ldtw5,15\n}"
CHAIN = """in,no_len_ratio,-0.50,0.50
in,no_stddev_ratio,-0.50,0.50
in,no_maxVSmin_ratio,-0.50,0.50
in,no_deavg_sig_ratio,-0.50,0.50
le,no_uni128_env5percent_paa8,1.50
in,no_MArank,-4,4
le,no_ldtw_no5,4.0
boost{1,1,1,0,0,0
in,no_len,-1,2
in,no_stddev,-1.0,1.0
in,no_zcr,-3,3
}
rank,no_ldtw_5percent,5"""
PIPELINES = ["wang2006", "zhu2003", "contour", *map(gemdb.parse_pipeline, (BOOSTED, CHAIN))]
SONG = "greensleeves"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with gemdb.open(tmp_path_factory.mktemp("phrases") / "songs.gem") as db:
        db.add(gemdb.starter.songs())
        yield db


@pytest.fixture(scope="module")
def phrase(db):
    return [segment for segment in db.segments(SONG) if segment.kind == "phrase"][1]


@pytest.fixture(scope="module")
def melody(db, phrase):
    """The phrase, in another key and tempo."""
    song = db[SONG].melody
    at = (song.onsets >= phrase.start) & (song.onsets < phrase.end - 0.01)
    return gemdb.Melody(song.pitches[at] - 7, song.durations[at] / 1.2, song.onsets[at] / 1.2)


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_phrase_is_found_where_it_lies(db, phrase, melody, pipeline):
    best = db.search(melody, pipeline=pipeline)[0]
    assert (best.song.id, best.start, best.end) == (SONG, phrase.start, phrase.end)


@pytest.mark.parametrize("pipeline", PIPELINES[:3])
def test_a_hummed_phrase_is_found_and_k_songs_come_back(db, melody, pipeline):
    matches = db.search(simulate_track(melody, start=0, seconds=60), 12, pipeline=pipeline)
    assert SONG in [match.song.id for match in matches[: 12 if pipeline == "contour" else 1]]
    assert len(matches) == 12
    assert matches[0].confidence > matches[-1].confidence


@pytest.mark.parametrize("pipeline", PIPELINES[:3])
def test_a_keyword_narrows_the_phrases(db, melody, pipeline):
    found = db.search(melody, pipeline=pipeline, keyword="GREENSLEEVES")
    assert [match.song.id for match in found] == [SONG]
    assert db.search(melody, pipeline=pipeline, keyword="no such words") == []
    assert db.search("*UUDDRRUD", pipeline=pipeline, keyword="no such words") == []


def test_parsons_code_matches_anywhere(db):
    song = db[SONG].melody
    code = "".join("RUD"[int(step)] for step in np.sign(np.diff(song.pitches[3:25])))
    best = db.search(f"*{code}")[0]
    assert (best.song.id, best.start) == (SONG, song.onsets[3])


def test_a_scan_sees_each_change(melody, tmp_path):
    with gemdb.open(tmp_path / "songs.gem") as db:

        def found():
            return [match.song.id for match in db.search(melody, pipeline="contour")]

        assert found() == []
        db.add(gemdb.Song("one note", gemdb.Melody([60], [1])))
        db.add(gemdb.Song("a", melody))
        assert found() == ["a"]
        assert db.search("*UUDDRRUD")[0].song.id == "a"
        with db.transaction():
            db.add(gemdb.Song("b", melody))
            assert found() == ["a", "b"]
            db.remove("a")
            assert found() == ["b"]
        assert db.search("*UUDDRRUD")[0].song.id == "b"


def test_the_index_chooses_when_there_is_too_much_to_scan(db, melody, monkeypatch):
    monkeypatch.setattr(phrases, "MOST_SCANNED_NOTES", 10)
    matches = db.search(melody, pipeline="wang2006")
    assert matches[0].song.id == SONG
    assert matches.stats[0].name == "r-tree"


def test_two_notes_are_too_few(db):
    with pytest.raises(gemdb.InputError, match="too short: 2 notes"):
        db.search(gemdb.Melody([60, 62], [1, 1]), pipeline="zhu2003")


def test_a_very_long_contour_is_searched_by_its_beginning(db):
    code = "*" + "UUDRDUDDUR" * 1500
    assert db.search(code).to_json()["matches"] == db.search(code[:400]).to_json()["matches"]
