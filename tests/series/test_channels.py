"""Channels, unequal lengths and any radius, against the naive twin."""

import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemdb
from gemdb.estimators import KNeighborsTransformer
from tests.dtw import naive

CHANNELS = st.sampled_from([1, 2, 3, 9])
RADII = st.sampled_from([0, 1, 4, 11, None])
MEASURES = st.fixed_dictionaries(
    {
        "radius": RADII,
        "cost": st.sampled_from(["squared", "absolute"]),
        "normalize": st.sampled_from(["z", "mean", None]),
    }
)
SEEDS = st.integers(0, 999)


def ragged(count, longest, channels, seed):
    lengths = np.random.default_rng(seed).integers(2, longest + 1, count)
    walks = naive.channel_walks(count, longest, channels, seed)
    return [walk[:length] for walk, length in zip(walks, lengths, strict=True)]


def nan_padded(series):
    array = np.full((len(series), max(map(len, series)) + 1, series[0].shape[1]), np.nan)
    for row, each in zip(array, series, strict=True):
        row[: len(each)] = each
    return array


@given(CHANNELS, st.integers(1, 25), st.integers(1, 25), MEASURES, SEEDS)
def test_one_pair_and_its_path(channels, rows, columns, measure, seed):
    a, b = naive.channel_walks(2, 25, channels, seed)
    a, b = a[:rows], b[:columns]
    options = measure | {"channels_first": False}
    distance, path = gemdb.ldtw(a, b, **options), gemdb.warping_path(a, b, **options)
    assert distance == pytest.approx(naive.pair_ldtw(a, b, **measure), rel=1e-10, abs=1e-12)
    assert distance == gemdb.ldtw_matrix([a], [b], **options)[0, 0]
    assert path[[0, -1]].tolist() == [[0, 0], [rows - 1, columns - 1]]
    assert set(map(tuple, np.diff(path, axis=0))) <= {(0, 1), (1, 0), (1, 1)}
    assert all(naive.in_band(i, j, rows, columns, measure["radius"]) for i, j in path)
    a, b = (naive.normalized(each.T, measure["normalize"]).T for each in (a, b))
    summed = naive.costs(a[path[:, 0]] - b[path[:, 1]], measure["cost"]).sum()
    assert summed == pytest.approx(distance**2 if measure["cost"] == "squared" else distance)


@settings(max_examples=40)
@given(CHANNELS, st.sampled_from([3, 9, 20]), MEASURES, SEEDS)
def test_a_matrix_of_unequal_lengths(channels, longest, measure, seed):
    a, b = ragged(2, longest, channels, seed), ragged(37, 14, channels, seed + 1)
    matrix = gemdb.ldtw_matrix(a, b, **measure)
    expected = [[naive.pair_ldtw(one, other, **measure) for other in b] for one in a]
    np.testing.assert_allclose(matrix, expected, rtol=1e-10, atol=1e-12)
    assert (gemdb.ldtw_matrix(nan_padded(a), nan_padded(b), **measure) == matrix).all()
    assert (gemdb.ldtw_matrix([x.T for x in a], [x.T for x in b], **measure) == matrix).all()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("radius", [0, 2])
def test_the_band_is_tslearns(radius):
    from tslearn.metrics import cdist_dtw

    series = ragged(5, 20, 2, seed=0)
    theirs = cdist_dtw(series, global_constraint="sakoe_chiba", sakoe_chiba_radius=radius)
    np.testing.assert_allclose(gemdb.ldtw_matrix(series, radius=radius), theirs)


@settings(max_examples=40)
@given(CHANNELS, st.sampled_from([40, 600]), st.booleans(), MEASURES, st.integers(1, 4), SEEDS)
def test_an_estimator_prunes_none_of_the_nearest(channels, count, equal, measure, k, seed):
    series = naive.channel_walks(count + 3, 45, channels, seed)
    series = list(series) if equal else ragged(count + 3, 45, channels, seed)
    fitted = KNeighborsTransformer(k, **measure).fit(series[3:])
    for queries in (series[:3], [series[0][:9]]):
        matrix = gemdb.ldtw_matrix(queries, series[3:], **measure)
        distances, rows = fitted.kneighbors(queries)
        assert rows.tolist() == matrix.argsort(kind="stable")[:, :k].tolist()
        assert distances.tolist() == np.sort(matrix)[:, :k].tolist()


@settings(max_examples=60)
@given(CHANNELS, st.sampled_from([2, 7, 33, 50]), MEASURES, RADII, st.sampled_from([1, 7]), SEEDS)
def test_a_database_answers_as_a_scan_at_any_radius(channels, length, measure, radius, k, seed):
    series = naive.channel_walks(702, length, channels, seed)
    queries, series = series[:2], series[2:]
    series[:300] = series[:300].astype(np.float32)
    with (
        tempfile.TemporaryDirectory() as folder,
        gemdb.open_series(folder, length=length, channels=channels, page_size=64, **measure) as db,
    ):
        with db.transaction():
            db.add(series[:300].astype(np.float32))
            db.add(series[300:])
        for asked in ({}, {"radius": radius}):
            matrix = gemdb.ldtw_matrix(queries, series, channels_first=False, **measure | asked)
            near = db.knn(queries, k, **asked)
            assert near.ids.tolist() == matrix.argsort(kind="stable")[:, :k].tolist()
            assert near.distances.tolist() == np.sort(matrix)[:, :k].tolist()
            farthest, id = near.distances[0, -1], near.ids[0, -1]
            twin = naive.pair_ldtw(queries[0], series[id], **measure | asked)
            assert farthest == pytest.approx(twin, rel=1e-10, abs=1e-12)
            inside = db.within(queries[0], farthest, **asked).ids
            assert sorted(inside) == np.flatnonzero(matrix[0] <= farthest).tolist()
            path = gemdb.warping_path(queries[0], series[id], **measure | asked)
            assert db.warping_path(queries[0], id, **asked).tolist() == path.tolist()


def test_shapes_in_a_database(tmp_path):
    series = naive.channel_walks(50, 20, 3)
    with gemdb.open_series(tmp_path, length=20, channels=3, radius=2, normalize="z") as db:
        db.add(series[:30])
        db.add(series[30:49].swapaxes(1, 2))
        db.add(series[49].T.tolist())
        db.remove(0)
        db.compact()
        assert all((db[id] == series[id]).all() for id in range(1, 50))
        assert db.knn(series[40], 1).ids.tolist() == db.knn(series[40].T, 1).ids.tolist() == [40]
        assert db.check().ok
        for wrong in (series[0, :, 0], series[0].ravel(), series[:, :, :2], series[:, :, 0]):
            with pytest.raises(gemdb.InputError, match=r"must have the shape \(length, 3\)"):
                db.add(wrong)
    with pytest.raises(gemdb.InputError, match="made with channels=3"):
        gemdb.open_series(tmp_path, channels=2)


@pytest.mark.parametrize("form", [list, nan_padded, lambda series: [x.T for x in series]])
def test_rescaling_takes_the_inputs_of_the_plain_functions(tmp_path, form):
    series = ragged(9, 20, 2, seed=3)
    options = {"length": 12, "channels": 2, "radius": None, "normalize": None, "rescale": True}
    with gemdb.open_series(tmp_path, **options) as db:
        db.add(form(series))
        assert [db[id].tolist() for id in db] == [each.tolist() for each in series]
        assert db.knn(form(series), 1).ids.ravel().tolist() == list(range(9))


def test_layouts_are_told_apart_or_refused():
    a, b = naive.channel_walks(2, 30, 3)
    expected = gemdb.ldtw(a, b, radius=2)
    assert gemdb.ldtw(a.T, b.T, radius=2, channels_first=True) == expected
    assert gemdb.ldtw(a.T, b[:25].T, radius=2) == gemdb.ldtw(a, b[:25], radius=2)
    with pytest.raises(gemdb.InputError, match="channels_first"):
        gemdb.ldtw(a.T, b.T, radius=2)
    with pytest.raises(gemdb.InputError, match="channels_first"):
        gemdb.ldtw_matrix(np.zeros((5, 2, 8)), radius=2)  # Pen strokes, as aeon holds them.
    with pytest.raises(gemdb.InputError, match="same channels"):
        gemdb.ldtw(a, b[:, :2], radius=2)
    b[-1, 0] = np.nan  # Padding ends all channels together.
    with pytest.raises(gemdb.InputError, match="NaN.*position 29"):
        gemdb.ldtw(a, b, radius=2)


def test_each_query_has_its_own_exclusions(tmp_path):
    series = naive.walks(400, 16)
    matrix = gemdb.ldtw_matrix(series, radius=2)
    with gemdb.open_series(tmp_path, length=16, radius=2, normalize=None, page_size=64) as db:
        ids = db.add(series, np.arange(400) * 3)
        others = (matrix + np.diag([np.inf] * 400)).argsort(kind="stable")
        assert (db.knn(series, 3, exclude=ids[:, None], threads=2).ids == ids[others[:, :3]]).all()
        near = db.knn(series[:3], 2, exclude=[set(), ids[2:], range(1200)])
        assert near.ids.tolist() == [[0, ids[others[0, 0]]], [3, 0], [-1, -1]]
        inside = db.within(series[:2], 0, exclude=[[3], [3]])
        assert [each.ids.tolist() for each in inside] == [[0], []]
        with pytest.raises(gemdb.InputError, match="2 rows of ids for 3 queries"):
            db.knn(series[:3], exclude=[[1], [2]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_matched_to_the_channels_by_name(tmp_path, frame):
    x, y = [1.0, 5, 2, 4], [9.0, 7, 8, 6]
    swapped, right = frame({"Y": y, "time": [0, 1, 2, 3], "x": x}), np.column_stack([x, y])
    settings = {"length": 4, "radius": 1, "normalize": "z", "channels": 2}
    with gemdb.open_series(tmp_path / "db", channel_names=["x", "y"], **settings) as db:
        db.add([swapped, right])
        db.recordings.add("a", swapped)
        assert np.array_equal([db[0], db[1], db.recordings["a"]], [right] * 3)
        assert db.knn(swapped, k=1).distances[0] == 0
        assert db.recordings.knn(swapped, k=1).distances[0] == pytest.approx(0, abs=1e-6)
