import numpy as np
import pytest

from gemdb.index.layout import PageLayout
from gemdb.lab.reports.terms import BOTH_WAYS, ENVELOPE, KEOGH, TRANSFORMED
from gemdb.lab.reports.tightness import lower_bounds, tightness
from tests.dtw import naive


@pytest.mark.parametrize("cost", ["squared", "absolute"])
def test_bounds_are_their_formulas(cost):
    queries, rows = naive.walks(3, 32, seed=1), naive.walks(200, 32)
    bounds = lower_bounds(queries, rows, PageLayout.series(32, 3, cost, "z", frames=8))
    rows = naive.normalized(rows, "z")
    for place, query in enumerate(naive.normalized(queries, "z")):
        low, high = naive.envelope(query, 3)
        extremes = low.reshape(8, 4).min(axis=1), high.reshape(8, 4).max(axis=1)
        means = naive.paa(low, 8), naive.paa(high, 8)
        one_way = naive.envelope_distance(rows, low, high, cost)
        other_way = naive.envelope_distance(query, *naive.envelope(rows, 3), cost)
        for name, sums in {
            KEOGH: 4 * naive.envelope_distance(naive.paa(rows, 8), *extremes, cost),
            TRANSFORMED: 4 * naive.envelope_distance(naive.paa(rows, 8), *means, cost),
            ENVELOPE: one_way,
            ENVELOPE + BOTH_WAYS: np.maximum(one_way, other_way),
        }.items():
            np.testing.assert_allclose(naive.costs(bounds[name][place], cost), sums, atol=1e-9)


@pytest.mark.parametrize(("length", "frames"), [(32, 8), (30, 8), (7, 3), (5, 5)])
def test_each_bound_is_below_the_next(length, frames):
    queries, rows = naive.walks(4, length, seed=1) + 5, naive.walks(200, length) + 5
    bounds = lower_bounds(
        queries, rows, PageLayout.series(length, 2, "squared", None, frames=frames)
    )
    distances = np.array([naive.ldtw(query, rows, 2) for query in queries])
    chain = [bounds[name] for name in (KEOGH, TRANSFORMED, ENVELOPE, ENVELOPE + BOTH_WAYS)]
    assert (np.diff([*chain, distances], axis=0) >= -1e-9).all()


def test_t_is_the_mean_ratio_and_leaves_out_equal_series():
    rows = naive.walks(100, 16)
    found = {
        t.bound: t for t in tightness(rows[:1], rows, PageLayout.series(16, 2, "squared", None))
    }
    distances = naive.ldtw(rows[0], rows[1:], 2)
    sums = naive.envelope_distance(rows[1:].astype(float), *naive.envelope(rows[0], 2), "squared")
    ratios = np.sqrt(sums) / distances
    assert found[ENVELOPE].mean == pytest.approx(ratios.mean())
    assert found[ENVELOPE].near == pytest.approx(ratios[distances.argmin()])
    assert found[ENVELOPE].histogram.sum() == pytest.approx(1)


def test_without_warping_the_envelope_distance_is_exact():
    found = tightness(
        naive.walks(2, 16, 1), naive.walks(50, 16), PageLayout.series(16, 0, "squared", "z")
    )
    assert {t.bound: t.mean for t in found}[ENVELOPE] == pytest.approx(1)
