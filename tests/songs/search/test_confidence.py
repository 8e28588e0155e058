from dataclasses import replace

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.matching.files import read_preset
from gemdb.matching.verifier.measures import DIRECTIONS

SONGS = [replace(song, metadata={"number": at}) for at, song in enumerate(starter.songs())]
ODE_CODE = "*RUURDDDDRUURDR"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with gemdb.open(tmp_path_factory.mktemp("confidence") / "starter.gem") as db:
        db.add(SONGS)
        yield db


def code_of(pitches):
    return "*" + "".join("RUD"[step] for step in np.sign(np.diff(pitches)).astype(int))


def names_of(pitches):
    names = ["C", "C#", "D", "Eb", "E", "F", "F#", "G", "Ab", "A", "Bb", "B"]
    return " ".join(f"{names[pitch % 12]}{pitch // 12 - 1}" for pitch in pitches.astype(int))


KINDS = {
    "hum": lambda song: simulate_track(song.melody, seed=song.metadata["number"], seconds=6),
    "notes": lambda song: names_of(song.melody.pitches[:12]),
    "code": lambda song: code_of(song.melody.pitches[:24]),
}


def test_a_keyword_does_not_confirm_a_guess(db):
    assert db.search(ODE_CODE)[0].song.id == "ode-to-joy"
    assert db.search(ODE_CODE, keyword="twinkle")[0].confidence < 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_narrowing_to_a_wrong_song_gives_no_good_match(db, kind):
    good = [
        db.search(KINDS[kind](song), where={"number": (at + 31) % len(SONGS)}).good
        for at, song in enumerate(SONGS[:40])
    ]
    assert not any(good)


@pytest.mark.parametrize("kind", KINDS)
def test_narrowing_to_the_right_song_makes_it_no_surer(db, kind):
    for song in SONGS[:8]:
        query = KINDS[kind](song)
        whole = {match.song.id: match.confidence for match in db.search(query, 30)}
        [match] = db.search(query, where=song.metadata)
        assert match.confidence < max(whole[song.id], 0.1) + 0.05


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [1, 3, 36])
def test_a_catalogue_that_lacks_the_tune_seldom_gives_a_good_match(tmp_path, kind, size):
    with gemdb.open(tmp_path / "db") as db:
        db.add(SONGS[:size])
        # One may be good: Alouette begins as Itsy Bitsy Spider goes on.
        assert sum(db.search(KINDS[kind](song)).good for song in SONGS[36:]) <= (size > 3)


def test_a_typed_tune_that_is_absent_gives_no_good_match(db):
    assert not db.search("G G G Eb Bb G Eb Bb G").good


@pytest.mark.parametrize(
    "pitches",
    [[60] * 12, [60, 67] * 6, [60, 62, 64, 65, 67, 69, 71, 72, 71, 69, 67, 65, 64, 62, 60]],
    ids=["one note", "two in turn", "a scale"],
)
def test_a_query_that_says_little_is_not_sure_even_of_a_song_that_holds_it(tmp_path, pitches):
    melody = gemdb.Melody(pitches, [0.4] * len(pitches))
    held = gemdb.PitchTrack(np.repeat(pitches, 40)[:450], 100)
    with gemdb.open(tmp_path / "db") as db:
        db.add([*SONGS[:10], gemdb.Song("exercise", melody)])
        for query in melody, held, simulate_track(melody), code_of(pitches):
            assert not db.search(query).good


def test_a_copy_inside_a_set_of_tunes_is_no_rival(tmp_path):
    tunes = [
        starter.song(id).melody for id in ("greensleeves", "scarborough-fair", "amazing-grace")
    ]
    lengths = [np.diff(tune.onsets, append=tune.seconds) for tune in tunes]
    medley = gemdb.Melody(np.concatenate([tune.pitches for tune in tunes]), np.concatenate(lengths))
    queries = [simulate_track(tunes[1], start=0.0, seconds=5), names_of(tunes[1].pitches[:15])]
    queries.append(code_of(tunes[1].pitches[:30]))
    with gemdb.open(tmp_path / "db") as db:
        db.add(SONGS)
        alone = [db.search(query)[0].confidence for query in queries]
        db.add(gemdb.Song("a set", medley))
        assert min(alone) > 0.5
        assert [db.search(query)[0].confidence for query in queries] == pytest.approx(
            alone, abs=0.05
        )


@pytest.mark.parametrize("query", ["C G C G C G C G", "C D E C", "*UDUDUD", ODE_CODE])
def test_no_match_is_surer_than_one_before_it(db, query):
    confidences = [match.confidence for match in db.search(query, 40)]
    assert confidences == sorted(confidences, reverse=True)


@pytest.mark.parametrize("preset", ["default", "parsons"])
def test_a_worse_measure_never_earns_more(preset):
    curves = [curve for curve in read_preset(preset).ranker.curves if curve.measure in DIRECTIONS]
    assert curves
    for measure, _, points in curves:
        assert (np.diff(points) * DIRECTIONS[measure] >= 0).all(), measure
