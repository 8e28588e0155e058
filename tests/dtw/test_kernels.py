import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from gemdb.dtw.bounds import LOWER, UPPER, VALUES, with_envelopes
from gemdb.dtw.metric import Metric, Padded, rescale
from gemdb.dtw.pairs import distances, ldtw_matrix
from tests.dtw import naive

shapes = {
    "length": st.integers(1, 50),
    "radius": st.integers(0, 60),
    "cost": st.sampled_from(["squared", "absolute"]),
    "normalize": st.sampled_from(["z", "mean", None]),
}


@given(**shapes, count=st.integers(1, 70))
def test_ldtw_is_the_formula(length, radius, cost, normalize, count):
    rows, queries = naive.walks(count, length), naive.walks(2, length, seed=1)
    matrix = ldtw_matrix(queries, rows, Metric.of(length, radius, cost, normalize))
    expected = [naive.ldtw(query, rows, radius, cost, normalize) for query in queries]
    np.testing.assert_allclose(matrix, expected, rtol=1e-10, atol=1e-12)


@given(**shapes, frames=st.integers(1, 12))
def test_each_bound_is_the_formula_and_at_most_the_next(length, radius, cost, normalize, frames):
    rows = naive.walks(40, length)
    metric = Metric.of(length, radius, cost, normalize)
    outlines, summaries = with_envelopes(rows, metric, frames=frames)
    values = naive.normalized(rows, normalize)
    expected = np.stack([values, *naive.envelope(values, radius)], axis=1)
    np.testing.assert_allclose(outlines, expected, atol=1e-12)
    np.testing.assert_allclose(summaries, naive.paa(expected, frames), atol=1e-12)

    summed = naive.summed_ldtw(values[0], values, radius, cost)
    for inner, outer in ((slice(None), 0), (0, slice(None))):
        transformed, envelope = (
            naive.envelope_distance(of[inner, VALUES], of[outer, LOWER], of[outer, UPPER], cost)
            for of in (summaries, outlines)
        )
        assert (transformed * -(-length // frames) <= envelope + 1e-9).all()
        assert (envelope <= summed + 1e-9).all()


KINDS = {
    "walks": lambda rows: rows,
    "far from zero": lambda rows: rows + 1e13,
    "tiny": lambda rows: rows * 1e-160,
    "huge": lambda rows: rows * 1e35,
    "ties": lambda rows: np.round(rows / 8),
    "zeros": lambda rows: rows * (rows > 9),
    "nearly the same": lambda rows: rows[0] + rows * 1e-9,
    "of all sizes": lambda rows: rows * np.logspace(-30, 30, len(rows))[:, None, None],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("cost", ["squared", "absolute"])
def test_coarse_ldtw_and_dead_cells_lose_no_neighbour(kind, cost):
    random = np.random.default_rng(0)
    for length, radius, channels, spread, k in itertools.product(
        (5, 90), (2, 20, None), (1, 2), (1, 4), (1, 2)
    ):
        values = KINDS[kind](random.standard_normal((700, channels, length)).cumsum(axis=2))
        series = Padded(values, length - random.integers(spread, size=700))
        queries, series = series.take(slice(3)), series.take(slice(2, None))  # One is in both.
        metric = Metric.of(length, radius, cost, None, channels)
        every, some = distances(queries, series, metric), distances(queries, series, metric, k)
        wanted = every <= np.sort(every)[:, k - 1, None]
        assert (some[wanted] == every[wanted]).all()
        assert ((some == every) | (some == np.inf)).all()
        if kind == "walks" and length > 5:
            assert np.isfinite(some).mean() < 0.05


def test_the_radius_is_inclusive():
    early, late = [0, 1, 0, 0, 0], [0, 0, 0, 1, 0]
    assert [gemdb.ldtw(early, late, radius=r, cost="absolute") for r in range(3)] == [2, 2, 0]
    assert gemdb.ldtw([0, 0], [3, 4], radius=0) == 5


@pytest.mark.parametrize("scale", [1e-40, 1e-25, 1e25, 7e37])
def test_no_scale_overflows(scale):
    assert gemdb.ldtw([0, 0], [3 * scale, 4 * scale], radius=1) == pytest.approx(5 * scale, 1e-4, 0)


@pytest.mark.parametrize("level", [0.1, 1e30, -7.7])
def test_a_constant_normalises_to_zeros(level):
    assert gemdb.ldtw([level] * 7, [0] * 7, radius=1, normalize="z") == 0


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (np.ones((9, 2)), np.ones((9, 3)), {"radius": 1}, "same channels"),
        ([], [], {"radius": 1}, "empty"),
        ([np.nan, 1], [1, 2], {"radius": 1}, "NaN"),
        ([1], [1], {"radius": 0.5}, "radius"),
        ([1], [1], {"radius": [1]}, "radius"),
        ([1], [1], {"radius": -1}, "radius"),
        ([1], [1], {"radius": 1, "cost": "l2"}, "cost"),
    ],
)
def test_bad_input_names_its_cause(a, b, options, message):
    with pytest.raises(gemdb.InputError, match=message):
        gemdb.ldtw(a, b, **options)


def test_rescaling_repeats_or_skips_samples():
    assert rescale(np.array([1, 2, 3]), 6).tolist() == [1, 1, 2, 2, 3, 3]
    assert rescale(np.arange(9)[None], 3).tolist() == [[1, 4, 7]]
