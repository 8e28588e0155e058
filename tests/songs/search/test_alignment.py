import pickle

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track

ODE = "ode-to-joy"


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with gemdb.open(tmp_path_factory.mktemp("alignment") / "songs.gem") as db:
        db.add([starter.song(ODE), starter.song("happy-birthday")])
        yield db


def test_the_overlay_follows_the_melody_in_any_key(db):
    track = simulate_track(db[ODE].melody, seed=1, start=0.0)
    higher = gemdb.PitchTrack((track.pitches + 3) * (track.pitches > 0), track.rate)
    match = db.search(track)[0]
    overlay, melody = match.alignment.overlay(), match.song.lines[match.line]
    note = np.searchsorted(melody.onsets, overlay.time, side="right") - 1
    assert np.nanmedian(np.abs(overlay.pitch - melody.pitches[note])) < 0.6
    assert (np.diff(overlay.time) > -1e-4).all() and (np.diff(overlay.hum_time) > 0).all()
    assert overlay.time[[0, -1]] == pytest.approx([match.start, match.end], abs=0.1)
    assert db.search(higher)[0].alignment.overlay().key == pytest.approx(overlay.key + 3, abs=0.3)


def test_matches_still_compare_and_pickle(db):
    match = db.search(db[ODE].melody)[0]
    assert pickle.loads(pickle.dumps(match)) == match


def test_phrases_have_no_alignment(db):
    assert db.search(db[ODE].melody, pipeline="zhu2003")[0].alignment is None
