"""Transforms and comparisons, by name, against twins that read like appendix B."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from gemdb.matching.comparisons import edits
from gemdb.matching.features import Ragged

series = st.lists(st.integers(-6, 12), min_size=1, max_size=24)
several = st.lists(series, min_size=1, max_size=5)


def feature(name, rows):
    values = gemdb.Collection(rows).candidates([0]).feature(name)
    return [values.series(i) for i in range(len(rows))] if isinstance(values, Ragged) else values


def sign_changes(values):
    signs = [value > 0 for value in values if abs(value) > 1e-9]
    return sum(a != b for a, b in zip(signs, signs[1:], strict=False))


def stretch(x, size):
    return np.array([x[int((i + 0.5) * len(x) / size + 1e-9)] for i in range(size)], float)


def envelope(x, radius):
    near = [x[max(i - radius, 0) : i + radius + 1] for i in range(len(x))]
    return np.array([list(map(min, near)), list(map(max, near))])


def paa(x, pieces):
    return np.repeat(x, pieces, axis=-1).reshape(*np.shape(x)[:-1], pieces, -1).mean(axis=-1)


def ma_rank(x):
    x = x - x.mean()
    return next(lag for lag in range(1, len(x) + 1) if x[lag:] @ x[:-lag] <= 1e-6 * (x @ x)) - 1


def dft(x, count):
    waves = np.cos(2 * np.pi * np.outer(range(count), range(len(x))) / len(x))
    return waves @ x / len(x) ** 0.5 * (np.arange(count) < len(x))


TRANSFORMS = {
    "avg": np.mean,
    "deavg": lambda x: x - x.mean(),
    "znorm": lambda x: (x - x.mean()) / (x.std() or 1),
    "len": len,
    "stddev": np.std,
    "zcr": lambda x: sign_changes(x - x.mean()),
    "dcc": lambda x: sign_changes(np.diff(x)),
    "maxVSmin": lambda x: max(x) - min(x),
    "deavg_sig": lambda x: max(abs(x - x.mean())),
    "MArank": ma_rank,
    "rel": np.diff,
    "uds2": lambda x: [0 if abs(step) < 2 else np.sign(step) for step in np.diff(x)],
    "first3": lambda x: x[:3],
    "ma2": lambda x: (x[1:] + x[:-1]) / 2 if len(x) > 1 else x,
    "hist2": lambda x: [np.mean(x < x.mean()), np.mean(x >= x.mean())],
    "uni128": lambda x: stretch(x, 128),
    "uni5": lambda x: stretch(x, 5),
    "env20percent": lambda x: envelope(x, len(x) // 5),
    "paa": lambda x: paa(x, 8),
    "env20_paa3": lambda x: paa(envelope(x, len(x) // 5), 3),
    "dft8": lambda x: dft(x, 8),
    "noisefilter4": lambda x: [max(v, 0) for v in x if abs(v - x.mean()) < 4],
}


@pytest.mark.parametrize("name", TRANSFORMS)
@given(rows=several)
def test_a_transform_equals_its_twin(name, rows):
    for row, value in zip(rows, feature(f"ts_{name}", rows), strict=True):
        np.testing.assert_allclose(value, TRANSFORMS[name](np.array(row, float)), atol=1e-4)


def test_the_worked_examples_of_the_thesis():
    rows = [[3, 3, 0, 5, 0, 4, 4, 4], [0, 0]]
    assert feature("ts_segts2nd", rows)[0].T.tolist() == [[3, 2], [5, 1], [4, 3]]
    assert [list(x) for x in feature("ts_segts2nd_nd2ts", rows)] == [[3, 3, 5, 4, 4, 4], []]
    assert list(feature("ts_dcc", [[1, 2, 2, 2, 1], [1, 2, 1.9, 2, 1]])) == [1, 3]


def test_the_wavelet_keeps_energy_and_has_no_detail_in_a_straight_line():
    noise, line = np.random.default_rng(0).normal(size=32), np.arange(32.0)
    of_noise, of_line = feature("ts_db2dwt32", [noise, line])
    assert of_noise @ of_noise == pytest.approx(noise @ noise, rel=1e-5)
    assert of_line[0] == pytest.approx(line.sum() / 32**0.5)
    np.testing.assert_allclose(of_line[16:31], 0, atol=1e-5)  # The last one wraps around.


def alike(q, r):
    return (stretch(x, max(len(q), len(r))) for x in (q, r))


def ldtw(q, r, percent, power):
    radius = 1 + len(q) * percent // 100
    q, r = alike(q, r)
    cost = {(-1, -1): 0}
    for i in range(len(q)):
        for j in range(max(i - radius, 0), min(i + radius + 1, len(r))):
            before = min(cost.get(at, math.inf) for at in ((i - 1, j), (i, j - 1), (i - 1, j - 1)))
            cost[i, j] = before + abs(q[i] - r[j]) ** power
    return cost[i, i] ** (1 / power)


def edit(q, r):
    row = list(range(len(r) + 1))
    for i, a in enumerate(q, 1):
        old, row = row, [i]
        for j, b in enumerate(r, 1):
            row.append(min(old[j - 1] + (a != b), old[j] + 1, row[-1] + 1))
    return row[-1]


def envelope_distance(q, r):
    lower, upper = paa(envelope(stretch(r - r.mean(), 128), 6), 8)
    q = paa(stretch(q - q.mean(), 128), 8)
    return np.mean(np.maximum(0, np.maximum(q - upper, lower - q)))


MEASURES = {
    "ts_len": lambda q, r: len(q) - len(r),
    "ts_len_abs": lambda q, r: abs(len(q) - len(r)),
    "ts_len_ratio": lambda q, r: len(q) / len(r) - 1,
    "ts_subtraction": lambda q, r: np.subtract(*alike(q, r)).mean(),
    "ts_manhattan_dis": lambda q, r: np.abs(np.subtract(*alike(q, r))).mean(),
    "ts_euclidean": lambda q, r: np.mean(np.subtract(*alike(q, r)) ** 2) ** 0.5,
    "ts_deavg_uni128_env5percent_paa8": envelope_distance,
    "ts_deavg_uni_env_paa_env_dis": envelope_distance,
    "ts_ldtw20": lambda q, r: ldtw(q, r, 20, 2),
    "ts_ldtwabs": lambda q, r: ldtw(q, r, 5, 1),
    "ts_edit": edit,
}


@pytest.mark.parametrize("name", MEASURES)
@given(query=series, rows=several)
def test_a_measure_equals_its_twin_in_both_directions(name, query, rows):
    candidates = gemdb.Collection(rows).candidates(query)
    pairs = [(np.array(query, float), np.array(row, float)) for row in rows]
    forward, back = ([MEASURES[name](*pair[::way]) for pair in pairs] for way in (1, -1))
    np.testing.assert_allclose(candidates.measure(name), forward, atol=1e-4)
    np.testing.assert_allclose(candidates.measure(f"{name}_rev"), back, atol=1e-4)


def test_a_ratio_to_zero_and_a_measure_of_nothing_are_undefined():
    candidates = gemdb.Collection([[2, 2], [1, 3], [5]]).candidates([0, 4])
    np.testing.assert_equal(candidates.measure("ts_stddev_ratio"), [np.nan, 1, np.nan])
    np.testing.assert_equal(candidates.measure("ts_rel_avg"), [4, 2, np.nan])
    assert gemdb.Collection([[2, 2]]).candidates([7, 7]).measure("ts_stddev_ratio") == 0


@given(st.lists(st.integers(-1, 1), max_size=6), st.lists(st.integers(-1, 1), max_size=12))
def test_edits_find_the_nearest_stretch_anywhere(pattern, text):
    [[distance, start, end]] = edits(np.array(pattern), np.array([text]), anywhere=True)
    ends = range(len(text) + 1)
    assert distance == min(edit(pattern, text[a:b]) for b in ends for a in range(b + 1))
    assert distance == edit(pattern, text[start:end])
