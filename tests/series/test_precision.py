"""Float64 input keeps its detail, however large its offset, and float32 takes no more space."""

import numpy as np
import pytest

import gemdb
from gemdb.estimators import KNeighborsClassifier
from tests.dtw import naive

WALKS = naive.channel_walks(903, 24, 1)[:, :, 0]
OFFSETS = {
    "one offset": 1e8,
    "an offset each": 1e11 * np.random.default_rng(0).integers(-3, 4, (903, 1)),
    "counters": 1e9 * np.arange(24),
}
every_normalize = pytest.mark.parametrize("normalize", ["z", "mean", None])
every_offset = pytest.mark.parametrize("offset", OFFSETS)


def test_a_pair():
    rising = 1e8 + np.arange(4)
    assert gemdb.ldtw(rising, rising[::-1], radius=0, normalize="z") == pytest.approx(4)
    assert gemdb.ldtw([10**15, 10**15 + 3], [10**15 + 4, 10**15], radius=0) == 5


@every_normalize
@every_offset
def test_neighbours(tmp_path, offset, normalize):
    series = WALKS + OFFSETS[offset]
    queries, series = series[:3], series[3:]
    expected = np.array([naive.ldtw(query, series, 2, normalize=normalize) for query in queries])
    options = {"radius": 2, "normalize": normalize}
    with gemdb.open_series(tmp_path, length=24, page_size=64, **options) as db:
        db.add(series)
        answers = [db.knn(queries, 5)[1::-1]]
        assert all((db[id] == series[id]).all() for id in (0, 899))
    answers.append(KNeighborsClassifier(5, **options).fit(series, [0] * 900).kneighbors(queries))
    for distances, ids in answers:
        assert ids.tolist() == expected.argsort()[:, :5].tolist()
        np.testing.assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-5)
    np.testing.assert_allclose(gemdb.ldtw_matrix(queries, series, **options), expected, rtol=1e-5)


@every_normalize
def test_a_recording_whose_appends_have_other_offsets(tmp_path, normalize):
    parts = [WALKS[:9].ravel().astype(np.float32), WALKS[9:18].ravel() + 1e9, WALKS[18] - 1e12]
    whole = np.concatenate(parts)
    with gemdb.open_series(tmp_path, length=8, radius=2, normalize=normalize) as db:
        db.recordings.add("gauge", [])
        for part in parts:
            db.recordings.append("gauge", part)
        assert (db.recordings["gauge"] == whole).all()
        assert db.recordings.read("gauge", 0, 9).dtype == np.float32
        windows = np.lib.stride_tricks.sliding_window_view(whole, 16)
        for start in (50, 300, 435):
            query = whole[start : start + 16] + np.sin(np.arange(16)) / 9
            found = db.recordings.knn(query, 1)
            expected = naive.ldtw(query, windows, 2, normalize=normalize)
            assert found.offsets[0] == expected.argmin() == start
            assert found.distances[0] == pytest.approx(expected.min())


def test_only_chunks_that_need_float64_have_it(tmp_path, monkeypatch):
    monkeypatch.setattr("gemdb.series.rows.CHUNK_BYTES", 100 * (8 + 4 * 24))
    series = WALKS[:400].round()
    series[150] += 1e8 + 0.25
    with gemdb.open_series(tmp_path, length=24, radius=2, normalize=None, page_size=64) as db:
        for part in np.split(series, [120, 160]):
            db.add(part)
            db.knn(series[0])
        for widths in ([4, 8, 4, 4], [8, 4, 4]):
            with db.snapshot() as tables:
                chunks = map(tables.rows.chunk, tables.rows.table.keys())
                assert [chunk["values"].itemsize for chunk in chunks] == widths
            assert (db[149].dtype, db[150].dtype) == (np.float32, np.float64)
            assert db.knn(series[100:], 1).ids.ravel().tolist() == list(range(100, 400))
            db.remove([id for id in range(100) if id in db])
            db.compact()
        assert db.check().ok


def test_masked_values_are_never_stored(tmp_path):
    masked = np.ma.array([1.0, 2.0, -999.0], mask=[0, 0, 1])
    with gemdb.open_series(tmp_path, length=3, radius=0, normalize=None, rescale=True) as db:
        for given in ([masked, masked], [masked[:2], masked], [[masked]], iter([masked])):
            with pytest.raises(gemdb.InputError, match="masked"):
                db.add(given)
        for call in (
            lambda: gemdb.ldtw(list(masked), [1], radius=0),
            lambda: gemdb.ldtw_matrix([masked, masked], radius=0),
            lambda: KNeighborsClassifier().fit([masked, masked], [0, 1]),
        ):
            with pytest.raises(gemdb.InputError, match="masked"):
                call()
        db.recordings.add("take", [masked])
        np.testing.assert_array_equal(db.recordings["take"], [1, 2, np.nan])
        assert len(db) == 0
