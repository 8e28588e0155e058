import numpy as np
import pytest

from gemdb.lab.boosting import fit_boost, propose_thresholds
from gemdb.lab.cases import CandidateTable
from gemdb.lab.fitting import lower_limit, upper_limit
from gemdb.matching.filters import Condition

NAMES = ["ts_len", "ts_avg", "ts_zcr"]


def table(seed, queries=60, size=12):
    """Right candidates are low in one measure, central in the next, and ordinary in the last."""
    rng = np.random.default_rng(seed)
    query, owner = np.divmod(np.arange(queries * size), size)
    matrix = rng.normal(size=(len(query), 3)).astype(np.float32)
    matrix[owner == 0] = matrix[owner == 0] * [1, 0.3, 1] - [1.5, 0, 0]
    matrix[5::17, 1] = np.nan
    return CandidateTable(matrix, query, owner, owner == 0)


def naive_adaboost_mr(data, rounds):
    """Appendix A, with every crucial pair spelled out."""
    weak = []
    for name, column in zip(NAMES, data.matrix.T, strict=True):
        thresholds = [float(f"{limit:.4g}") for limit in propose_thresholds(column, data.right)]
        weak += [Condition(kind, name, (limit,)) for kind in ("le", "ge") for limit in thresholds]
        weak += [Condition("in", name, (a, b)) for a in thresholds for b in thresholds if a < b]
    h = np.array([2.0 * condition.passes(data.measured(NAMES)) - 1 for condition in weak])
    wrong = np.flatnonzero(~data.right)
    right = np.flatnonzero(data.right)[data.query[wrong]]
    d, weights = np.full(len(wrong), 1 / len(wrong)), {}
    for _ in range(rounds):
        r = (h[:, right] - h[:, wrong]) @ d / 2
        t = r.argmax()
        alpha = np.log((1 + r[t]) / (1 - r[t])) / 2
        d *= np.exp(alpha / 2 * (h[t, wrong] - h[t, right]))
        d /= d.sum()
        weights[weak[t]] = weights.get(weak[t], 0) + alpha
    return weights


def test_boosting_equals_appendix_a():
    boost = fit_boost(NAMES, table(0), rounds=8)
    weights = dict(zip(boost.conditions, boost.weights, strict=True))
    assert weights == pytest.approx(naive_adaboost_mr(table(0), 8), rel=0.01)


def test_boosted_filters_order_unseen_pairs_better_than_the_best_alone():
    unseen = table(1, queries=500)

    def ranking_loss(rounds):
        sums = fit_boost(NAMES, table(0, queries=500), rounds=rounds).sums(unseen.measured(NAMES))
        return np.mean((sums[unseen.right][unseen.query] <= sums)[~unseen.right])

    assert ranking_loss(24) < 0.12 < ranking_loss(1)


def test_measures_that_tell_nothing_give_no_filter():
    data = table(0)
    assert fit_boost(NAMES, data._replace(matrix=np.zeros_like(data.matrix))) is None


@pytest.mark.parametrize("count", [30, 300, 10_000])
def test_limits_from_few_values_still_lose_almost_none(count):
    rng = np.random.default_rng(0)
    unseen, samples = rng.laplace(size=100_000), rng.laplace(size=(20, count))
    lost = [np.mean((unseen < lower_limit(s)) | (unseen > upper_limit(s))) for s in samples]
    assert 0 < np.median(lost) < 0.003
