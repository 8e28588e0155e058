import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.lab import cases
from gemdb.lab.examples import Example
from gemdb.lab.training import fold_splits, grid_splits
from gemdb.matching.filters import Boost

RNG = np.random.default_rng(0)
SHAPES = [RNG.normal(RNG.normal(), RNG.uniform(0.5, 2), RNG.integers(20, 24)) for _ in range(120)]
COLLECTION = gemdb.Collection(SHAPES)
MEASURES = ["ts_avg", "ts_stddev", "ts_paa4", "ts_dft4", "ts_ldtw5"]


def examples(seed, count=120, shift=0.0):
    rng = np.random.default_rng(seed)
    return [
        (shape + rng.normal(shift, 1.5, len(shape)), label, f"singer {label % 5}")
        for label, shape in enumerate(SHAPES[:count])
    ]


@pytest.fixture(scope="module")
def trained():
    return gemdb.train(COLLECTION, examples(1), measures=MEASURES)


def test_training_prunes_much_loses_little_and_beats_ldtw_alone(trained):
    result = gemdb.evaluate(COLLECTION, examples(2), pipeline=trained)
    alone = gemdb.evaluate(COLLECTION, examples(2), pipeline=gemdb.Pipeline())
    assert result.mrr > alone.mrr
    assert sum(result.losses.get(s, 0) for s in ("statistical filters", "boosted filter")) <= 1
    assert any(isinstance(filter, Boost) for filter in trained.filters)
    left = [len(trained.run(COLLECTION.candidates(query)).scores) for query, *_ in examples(2)]
    assert np.mean(left) < 0.6 * len(SHAPES)


def test_the_saved_file_is_the_whole_model(trained, tmp_path):
    trained.save(tmp_path / "p.txt")
    assert gemdb.load_pipeline(tmp_path / "p.txt") == trained
    assert "/ ts_stddev: the time series; standard deviation" in (tmp_path / "p.txt").read_text()


def test_an_exact_copy_is_found_although_no_example_was_one(trained):
    firsts = [COLLECTION.search(shape, pipeline=trained)[0].label for shape in SHAPES]
    assert firsts == list(range(len(SHAPES)))


def test_a_few_examples_only_loosen_and_nudge_a_trained_pipeline(trained):
    few = examples(3, count=25, shift=1.0)
    adapted = gemdb.train(COLLECTION, few, pipeline=trained, measures=["ts_deavg_euclidean"])
    assert adapted.confidence == trained.confidence
    assert adapted.ranker.measures == (*trained.ranker.measures, "ts_deavg_euclidean")
    for old, new in zip(trained.filters, adapted.filters, strict=True):
        if isinstance(old, Boost):
            assert new.conditions == old.conditions and new.limit <= old.limit
        else:
            assert new.limits[0] <= old.limits[0] and new.limits[-1] >= old.limits[-1]

    def gain(unseen):
        old, new = (gemdb.evaluate(COLLECTION, unseen, pipeline=p).mrr for p in (trained, adapted))
        return new - old

    assert gain(examples(4, shift=1.0)) > 0
    assert gain(examples(4)) > -0.02


def test_adapting_keeps_the_curves_that_only_set_a_querys_level(tmp_path):
    songs = starter.songs()[:12]
    with gemdb.open(tmp_path / "songs.gem") as db:
        db.add(songs)
        hums = [(simulate_track(song.melody, start=0), song.id) for song in songs]
        rankers = gemdb.load_pipeline().ranker, gemdb.train(db, hums).ranker
    old, new = ([c for c in ranker.curves if c.measure.startswith("hum_")] for ranker in rankers)
    assert new == old != [] and rankers[0] != rankers[1]


def test_cross_validation_tests_each_example_once():
    given = [*examples(1, count=60), ([], 0, "singer 0")]
    result = gemdb.cross_validate(COLLECTION, given, grid=2, measures=MEASURES)
    assert [r.example.answer for r in result.results] == [answer for _, answer, _ in given]
    assert result.results[-1].lost_at == "refused"
    assert sum(fold["queries"] for fold in result.summary()["folds"]) == len(given)
    assert result.mrr > 0.4  # By chance it would be 0.03.


def test_measures_of_windows_are_taken_only_as_far_as_a_candidate_gets():
    text = "candidates,windows\nrank,ts_avg_abs,20\nrank,ts_ldtw5,3"
    pipeline, query = gemdb.parse_pipeline(text), SHAPES[0] + 3
    [case] = cases.collect(COLLECTION, [(query, 0)], pipeline, pipeline.measures)
    near, exact = COLLECTION.candidates(query).matrix(pipeline.measures).T
    exact[1:][near[1:] > np.sort(near)[39]] = np.nan
    by_owner = case.candidates.matrix(pipeline.measures)[np.argsort(case.candidates.label)]
    np.testing.assert_equal(by_owner.T, [near, exact])
    assert np.isnan(exact).sum() == 79


def test_folds_part_the_examples():
    splits = fold_splits(25, 10)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(25))
    assert all(sorted([*train, *test]) == list(range(25)) for train, test in splits)


def test_a_grid_trains_on_other_singers_and_other_songs():
    given = [Example(None, song, singer) for song in range(7) for singer in "abcde"]
    splits = grid_splits(given, 3)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(35))
    for train, test in splits:
        assert len(train)
        for field in (1, 2):
            assert {given[i][field] for i in train}.isdisjoint(given[i][field] for i in test)
    with pytest.raises(gemdb.InputError, match="column 'singer'"):
        grid_splits([Example(None, 1)], 2)
    with pytest.raises(gemdb.InputError, match="6 needs as many singers"):
        grid_splits(given, 6)


def test_too_few_examples_and_too_many_are_refused(monkeypatch):
    with pytest.raises(gemdb.InputError, match="only 3 examples"):
        gemdb.train(COLLECTION, examples(1, count=3))
    monkeypatch.setattr(cases, "MOST_BYTES", 1000)
    with pytest.raises(gemdb.InputError, match="use fewer"):
        gemdb.train(COLLECTION, examples(1))
