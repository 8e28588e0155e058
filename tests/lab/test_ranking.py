import numpy as np
import pytest

import gemdb
from gemdb.lab.cases import CandidateTable
from gemdb.lab.ranking import fit_confidence_to_matches, fit_ranker
from gemdb.matching.ranker import Confidence, Ranker


def test_a_ranker_learns_a_measure_that_is_best_in_the_middle():
    random, rows = np.random.default_rng(0), np.arange(4000)
    right = rows % 20 == 7
    matrix = np.column_stack([random.normal(0, np.where(right, 0.02, 3)), np.ones(len(rows))])
    ranker = fit_ranker(["ratio", "constant"], CandidateTable(matrix, rows // 20, rows, right))
    written = Ranker.parse(enumerate(ranker.lines()))
    assert (written.score(matrix).reshape(-1, 20).argmax(axis=1) == 7).mean() > 0.7
    assert not written.shares(matrix)[:, 1].any()


@pytest.mark.parametrize("line", ["a", "a,1:2,0:3", "a,1;2", "a,nan:1,2:2"])
def test_a_faulty_curve_is_reported_with_its_line(line):
    with pytest.raises(gemdb.InputError, match="line 7"):
        Ranker.parse([(7, line)])


def test_a_fitted_confidence_is_the_true_probability():
    random = np.random.default_rng(0)
    scores, songs = random.normal(5, 4, 20_000), random.choice([10, 1000, 100_000], 20_000)
    rivals = scores - random.exponential(4, len(scores))
    chance = Confidence(-1, 0.2, 0.6, -0.3, 0).probability(scores, rivals, songs)
    right = (random.random(len(scores)) < chance).astype(float)
    fitted = fit_confidence_to_matches(scores, rivals, songs, right, np.ones(len(scores)))
    assert np.abs(fitted.probability(scores, rivals, songs) - chance).mean() < 0.01
