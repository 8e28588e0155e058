import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.audio.transcribe import transcribe
from gemdb.songs import likeness
from gemdb.songs.likeness import SAME_TUNE, Tunes, same_tune
from tests.songs.songs import melody, song

TUNE = starter.song("danny-boy")
PITCHES, DURATIONS = TUNE.melody.pitches, TUNE.melody.durations
NOTES = np.arange(len(PITCHES))


def of(pitches, durations):
    return gemdb.Song("version", gemdb.Melody(pitches, durations))


def ornamented():
    """A short note, a tone higher, before every fifth note."""
    at = NOTES[::5]
    durations = DURATIONS * np.where(NOTES % 5, 1, 0.8)
    return of(np.insert(PITCHES, at, PITCHES[at] + 2), np.insert(durations, at, DURATIONS[at] / 5))


@pytest.mark.parametrize(
    "version",
    [
        of(PITCHES - 17, DURATIONS * 4),
        of(np.tile(PITCHES, 3), np.tile(DURATIONS, 3)),
        of(np.roll(PITCHES, 30), np.roll(DURATIONS, 30)),
        of(PITCHES + 2 * (NOTES % 9 == 0), DURATIONS),
        of(np.r_[melody(1).pitches, PITCHES], np.r_[melody(1).durations, DURATIONS]),
        ornamented(),
        gemdb.Song("second line", melody(2), alternatives=(TUNE.melody,)),
    ],
    ids=["key and tempo", "repeats", "order", "notes", "introduction", "ornaments", "alternative"],
)
def test_versions_are_the_same_tune_either_way_round(version):
    assert same_tune(TUNE, version) and same_tune(version, TUNE)


def test_a_recording_is_the_same_tune_as_its_score_alone():
    sung = gemdb.Song("sung", transcribe(simulate_track(TUNE.melody, seed=1, start=0, seconds=40)))
    assert [each.id for each in starter.songs() if same_tune(sung, each)] == [TUNE.id]


def test_only_one_pair_of_the_starter_tunes_is_the_same():
    songs = [*starter.songs(), *(song(f"s{seed}", seed) for seed in range(30))]
    pairs = np.transpose(np.triu_indices(len(songs), 1))
    same = pairs[Tunes.of(songs).likeness(pairs) >= SAME_TUNE]
    assert [(songs[one].id, songs[other].id) for one, other in same] == [
        ("twinkle-twinkle-little-star", "baa-baa-black-sheep")  # Two rhymes to one French air.
    ]


def test_a_tune_of_few_pitches_is_not_in_every_long_transcription():
    random = np.random.default_rng(0)
    heard = of(60 + random.integers(0, 3, 900) + random.normal(0, 0.2, 900), np.full(900, 0.3))
    chants = [of(60 + random.integers(0, 3, 150), np.full(150, 0.3)) for _ in range(10)]
    assert not any(same_tune(heard, chant) for chant in chants)
    assert same_tune(heard, of(np.rint(heard.melody.pitches[300:450]), np.full(150, 0.5)))


def test_a_figure_that_is_repeated_counts_once():
    assert not same_tune(TUNE, of(np.tile(PITCHES[:8], 12), np.tile(DURATIONS[:8], 12)))


def test_a_short_alternative_does_not_stand_for_its_song():
    quoted = gemdb.Melody(PITCHES[:16], DURATIONS[:16])
    assert not same_tune(TUNE, gemdb.Song("other", melody(3, 80), alternatives=(quoted,)))


@pytest.mark.parametrize("notes", [1, 2, 3, 5, 12, 5000])
def test_a_line_of_any_length_is_its_own_tune_and_no_other(notes):
    line = gemdb.Song("line", melody(4, notes))
    assert same_tune(line, of(line.melody.pitches + 1, line.melody.durations))
    assert not same_tune(line, TUNE)


@pytest.mark.parametrize("scoring", [likeness.WRITTEN, likeness.SUNG])
@pytest.mark.parametrize("seed", range(5))
def test_the_alignment_equals_its_naive_twin(seed, scoring):
    random = np.random.default_rng(seed)
    pitch, worth, novelty = random.uniform([55, 0.2, 0.1], [70, 2, 1], (12, 3)).T.astype("f4", "C")
    frames = np.sort(random.integers(0, 12, 30))
    along = (np.tile(pitch[frames[4:]], 2) + 2 + random.normal(0, 0.5, 52)).astype("f4")
    best, points = 0.0, {}
    for run in frames:
        before, points = points, {}
        for at, other in enumerate(along):
            error = abs(other - pitch[run] - 2)
            error = min(error, abs(error - 12) + likeness.OCTAVE_CHARGE)
            gain = np.interp(error, [scoring.in_tune, scoring.out_of_tune], [1, -1])
            warped = max(before.get(at, 0), before.get(at - 2, 0)) - scoring.warp * novelty[run]
            came = max(0, before.get(at - 1, 0), warped, best - scoring.jump * novelty[run])
            points[at] = came + gain * worth[run] / np.sum(frames == run)
        best = max(best, *points.values())
    found = likeness._align(pitch, worth, novelty, frames, along, 2.0, scoring)
    assert found == pytest.approx(best, abs=1e-3)
