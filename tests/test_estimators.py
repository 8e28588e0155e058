import os
import pickle
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gemdb
from gemdb.estimators import KNeighborsClassifier, KNeighborsTransformer
from tests.dtw import naive

TRAIN, TEST = naive.walks(90, 20), naive.walks(15, 20, seed=1)
LABELS = np.array(["a", "b", "c"])[np.arange(90) % 3]


def scan(queries, rows, *measure):
    return np.array([naive.ldtw(query, rows, *measure) for query in queries])


@parametrize_with_checks([KNeighborsClassifier(), KNeighborsTransformer(radius=1)])
def test_estimator_checks(estimator, check):
    check(estimator)


@given(
    st.integers(1, 7),
    st.integers(0, 3),
    st.sampled_from(["squared", "absolute"]),
    st.sampled_from(["z", "mean", None]),
    st.sampled_from(["uniform", "distance"]),
)
def test_votes_are_those_of_a_scan(k, radius, cost, normalize, weights):
    queries = np.concatenate([TEST[:4], TRAIN[:1]])
    ours = KNeighborsClassifier(k, radius=radius, cost=cost, normalize=normalize, weights=weights)
    theirs = neighbors.KNeighborsClassifier(k, metric="precomputed", weights=weights)
    theirs.fit(np.zeros((90, 90)), LABELS)
    expected = theirs.predict_proba(scan(queries, TRAIN, radius, cost, normalize))
    np.testing.assert_allclose(ours.fit(TRAIN, LABELS).predict_proba(queries), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore")
def test_predictions_equal_tslearns_on_the_ucr_set_that_it_ships():
    from tslearn.datasets import CachedDatasets
    from tslearn.neighbors import KNeighborsTimeSeriesClassifier

    train, labels, test, _ = CachedDatasets().load_dataset("Trace")
    band = {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": 3}
    theirs = KNeighborsTimeSeriesClassifier(1, metric_params=band).fit(train, labels)
    ours = KNeighborsClassifier(radius=3).fit(train, labels)
    assert ours.predict(test[::4]).tolist() == theirs.predict(test[::4]).tolist()


def test_leave_one_out_with_duplicates():
    rows = np.concatenate([TRAIN[:1].repeat(4, axis=0), TRAIN[1:20]])
    distances, found = KNeighborsTransformer(2, radius=2).fit(rows).kneighbors()
    expected = scan(rows, rows, 2) + np.diag(np.full(len(rows), np.inf))
    assert found.tolist() == expected.argsort(axis=1, kind="stable")[:, :2].tolist()
    np.testing.assert_allclose(distances, np.sort(expected)[:, :2])


def test_the_transformer_feeds_a_pipeline_in_a_grid_search():
    graph = KNeighborsTransformer(3)
    pipeline = make_pipeline(graph, neighbors.KNeighborsClassifier(3, metric="precomputed"))
    grid = GridSearchCV(pipeline, {"kneighborstransformer__radius": [0, 2]}, error_score="raise")
    direct = GridSearchCV(KNeighborsClassifier(3), {"radius": [0, 2]}, error_score="raise")
    scores = [each.fit(TRAIN, LABELS).cv_results_["mean_test_score"] for each in (grid, direct)]
    assert scores[0].tolist() == scores[1].tolist()
    links = KNeighborsTransformer(3, mode="connectivity").fit(TRAIN).transform(TEST)
    assert links.toarray().sum(axis=1).tolist() == [3] * len(TEST)


def test_a_packed_index_pickles_and_no_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    rows = naive.walks(9000, 20)
    fitted = KNeighborsClassifier(radius=2, n_jobs=2).fit(rows, np.arange(9000) % 7)
    expected = scan(TEST, rows, 2).argmin(axis=1) % 7
    rows[:] = 0
    assert pickle.loads(pickle.dumps(fitted)).predict(TEST).tolist() == expected.tolist()
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    "form", [pd.DataFrame, np.ndarray.tolist, lambda x: x[:, None], lambda x: x[:, :, None]]
)
def test_the_shapes_of_pandas_aeon_and_tslearn(form):
    fitted = KNeighborsClassifier(radius=2).fit(form(TRAIN), pd.Series(LABELS))
    assert fitted.predict(form(TEST)).tolist() == LABELS[scan(TEST, TRAIN, 2).argmin(1)].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KNeighborsClassifier().fit(np.zeros((90, 3, 20)), LABELS), "channels_first"),
        (lambda: KNeighborsClassifier().predict(TEST), "not fitted"),
        (lambda: KNeighborsClassifier(radius=0.1).fit(TRAIN, LABELS), "radius"),
        (lambda: KNeighborsClassifier(weights="near").fit(TRAIN, LABELS), "weights"),
        (lambda: KNeighborsClassifier(91).fit(TRAIN, LABELS).predict(TEST), "lower n_neighbors"),
        (lambda: KNeighborsTransformer().fit(TRAIN).transform(TEST[:, 1:]), "19 features"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gemdb.Error, match=message):
        call()
