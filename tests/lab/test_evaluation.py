"""Evaluation, the bootstrap and analysis, on series whose right figures can be worked out."""

import numpy as np
import pytest

import gemdb
from gemdb.lab.examples import read_examples

NUMBERS = gemdb.Collection(np.arange(100)[:, None])
NEAREST = gemdb.parse_pipeline("rank,ts_avg_abs,1")


def test_ranks_losses_and_their_summary():
    pipeline = gemdb.parse_pipeline("le,ts_avg_abs,40\nstage,last\nrank,ts_avg_abs,30")
    examples = [([0], 0), ([0], 3), ([5.5], 5), ([0], 9), ([0], 25), ([0], 35), ([0], 50), ([], 1)]
    result = gemdb.evaluate(NUMBERS, examples, pipeline=pipeline)
    assert [r.rank for r in result.results] == [1, 4, 2, 10, None, None, None, None]
    assert result.mrr == pytest.approx((1 + 1 / 4 + 1 / 2 + 1 / 10) / 8)
    assert [result.top(k) for k in (1, 5, 10)] == [1 / 8, 3 / 8, 4 / 8]
    assert result.losses == {"below rank 20": 1, "last": 1, "statistical filters": 1, "refused": 1}


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ([], "no examples"),
        ([([0], 0), ([0], "x")], "1 of the 2 answers are not in the catalogue: 'x'"),
        ([1, 2], "pairs"),
        ([([np.nan], 0)], "NaN"),
    ],
)
def test_examples_that_measure_nothing_are_refused(examples, cause):
    with pytest.raises(gemdb.InputError, match=cause):
        gemdb.evaluate(NUMBERS, examples, pipeline=NEAREST)


@pytest.mark.parametrize(
    "call",
    [
        lambda: gemdb.evaluate(NUMBERS, [([0], 0)], pipeline=NEAREST, page_budget=3),
        lambda: gemdb.evaluate(NUMBERS, [([0], [0])], pipeline=NEAREST),
        lambda: gemdb.evaluate(NUMBERS, [([0], 0)], pipeline=NEAREST).top(21),
        lambda: gemdb.analyze(NUMBERS, [([0], 0)], None),
        lambda: gemdb.analyze(NUMBERS, [([0], 0)], "ts_avg", loss="1%"),
        lambda: gemdb.bootstrap(NUMBERS, [([0], 0)], pipeline=NEAREST, sizes=0.5),
        lambda: gemdb.train(NUMBERS, [([0], 0)], measures=3),
        lambda: gemdb.Collection([[1], [2]], labels=[[1], [2]]),
        lambda: gemdb.parse_pipeline(None),
    ],
)
def test_arguments_of_the_wrong_kind(call):
    with pytest.raises(gemdb.InputError):
        call()


@pytest.mark.parametrize(("copies", "rank"), [(20, 20), (21, None)])
def test_a_tie_past_the_last_rank_is_a_miss(tmp_path, copies, rank):
    tune = gemdb.Melody([60, 64, 62, 67, 65, 69, 60, 62], [0.5] * 8)
    with gemdb.open(tmp_path / "copies.gem") as db:
        db.add(gemdb.Song(f"{number:02}", tune) for number in range(copies))
        [result] = gemdb.evaluate(db, [(tune, "00")], pipeline="contour").results
    assert (result.rank, result.lost_at) == (rank, None if rank else "below rank 20")


def test_a_pipeline_that_cannot_work_stops_at_once():
    done = []
    with pytest.raises(gemdb.InputError, match="plain series have no 'no'"):
        gemdb.evaluate(
            NUMBERS, [([0], 0)] * 9, pipeline="contour", progress=lambda *n: done.append(n)
        )
    assert done == []


def test_a_table_from_windows_names_files_from_its_folder(tmp_path):
    (tmp_path / "hums").mkdir()
    (tmp_path / "hums" / "a.wav").touch()
    table = tmp_path / "hums.csv"
    table.write_text("My hums\r\n\r\nSong;Query\r\n007;hums\\a.wav\r\n", encoding="utf-8-sig")
    assert read_examples(table) == [(tmp_path / "hums" / "a.wav", "007", "")]
    (tmp_path / "caf\xe9.wav").touch()
    table.write_text("query,song\ncafe\u0301.wav,x\n", encoding="utf-8")
    assert read_examples(table)[0].query.samefile(tmp_path / "caf\xe9.wav")
    table.write_text("query,song\nhums/a.wav,x\nb.wav,x\n")
    with pytest.raises(gemdb.InputError, match="line 3: 'b.wav' is not a file"):
        read_examples(table)


def test_the_bootstrap_draws_rivals_with_replacement():
    # Answer 3 is outranked by 0, which is always there, and by 1 and 2, each drawn 1 time in 98.
    alone, half = gemdb.bootstrap(NUMBERS, [([0], 0), ([0], 3)], sizes=[2, 51], pipeline=NEAREST)
    assert (alone.mrr, alone.mrr_deviation, alone.top1, alone.top10) == (0.75, 0, 0.5, 1)
    drawn = (1 + 1 / (2 + np.random.default_rng(1).binomial(49, 2 / 98, 100_000))) / 2
    assert (half.mrr, half.mrr_deviation) == pytest.approx((drawn.mean(), drawn.std()), abs=0.005)
    with pytest.raises(gemdb.InputError, match="sizes go from 1, the answers alone, to 100"):
        gemdb.bootstrap(NUMBERS, [([0], 0)], sizes=[101], pipeline=NEAREST)


def test_analysis_suggests_the_sides_that_prune(tmp_path):
    examples = [([answer + error], answer) for answer in range(100) for error in (-1, 0, 0, 2)]
    analysis = gemdb.analyze(NUMBERS, examples, "ts_avg")
    assert (analysis.line, analysis.kept) == ("in,ts_avg,-1,2", 1)
    assert analysis.pruned == pytest.approx(0.97, abs=0.005)
    assert gemdb.analyze(NUMBERS, examples, "ts_avg_abs").line == "le,ts_avg_abs,2"
    _, right, wrong = analysis.histogram()
    assert (right.sum(), wrong.sum()) == pytest.approx((1, 1))
    analysis.plot(tmp_path / "chart.svg")
    assert "in,ts_avg,-1,2" in (tmp_path / "chart.svg").read_text()
    with pytest.raises(gemdb.InputError, match="chart.xyz"):
        analysis.plot(tmp_path / "chart.xyz")
