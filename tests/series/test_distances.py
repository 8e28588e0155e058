import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from tests.dtw import naive

MEASURES = st.fixed_dictionaries(
    {
        "radius": st.integers(0, 12),
        "cost": st.sampled_from(["squared", "absolute"]),
        "normalize": st.sampled_from(["z", "mean", None]),
    }
)


@given(st.integers(1, 30), MEASURES, st.integers(0, 99), st.booleans())
def test_a_path_is_legal_and_costs_the_distance(length, measure, seed, with_ties):
    pair = naive.walks(2, length, seed)
    pair = pair.round() if with_ties else pair
    path = gemdb.warping_path(*pair, **measure)
    assert path[[0, -1]].tolist() == [[0, 0], [length - 1] * 2]
    assert set(map(tuple, np.diff(path, axis=0))) <= {(0, 1), (1, 0), (1, 1)}
    assert np.abs(path[:, 0] - path[:, 1]).max() <= measure["radius"]
    a, b = naive.normalized(pair, measure["normalize"])
    summed = naive.costs(a[path[:, 0]] - b[path[:, 1]], measure["cost"]).sum()
    expected = naive.summed_ldtw(a, b[None], measure["radius"], measure["cost"])[0]
    assert summed == pytest.approx(expected, abs=1e-12)


@given(st.integers(2, 10), st.integers(0, 70), MEASURES)
def test_the_matrix_is_that_of_a_scan(length, count, measure):
    a, b = naive.walks(3, length), naive.walks(count, length, seed=1)
    expected = [naive.ldtw(row, b, **measure) for row in a]
    np.testing.assert_allclose(gemdb.ldtw_matrix(a, b, **measure), expected, atol=1e-12)


def test_the_matrix_of_one_set_on_threads():
    rows = naive.walks(300, 12)
    matrix = gemdb.ldtw_matrix(pd.DataFrame(rows), radius=2, threads=2)
    np.testing.assert_array_equal(matrix, gemdb.ldtw_matrix(rows, rows, radius=2))
    np.testing.assert_array_equal(matrix, matrix.T)


@pytest.mark.parametrize("function", [gemdb.ldtw, gemdb.warping_path, gemdb.ldtw_matrix])
@pytest.mark.parametrize(
    ("a", "message"),
    [([], "empty"), ([1, np.nan, 3], "NaN"), (np.ones((2, 3, 2)), "one channel|one series")],
)
def test_refusals(function, a, message):
    with pytest.raises(gemdb.InputError, match=message):
        function(a, [1, 2, 3], radius=1)
