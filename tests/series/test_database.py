import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemdb
from gemdb.dtw.metric import Metric
from gemdb.dtw.pairs import ldtw_matrix
from tests.dtw import naive

WALKS = naive.walks(3000, 24)
SETTINGS = {"length": 24, "radius": 3, "normalize": "z", "page_size": 64}

KINDS = {
    "walks": lambda rows, rng: rows,
    "few values": lambda rows, rng: rows.round().clip(-1, 1),
    "copies": lambda rows, rng: rows[rng.integers(0, 9, len(rows))],
    "constants": lambda rows, rng: rows[:, :1].round().repeat(rows.shape[1], axis=1),
    "offset": lambda rows, rng: rows + 1e7,
    "tiny": lambda rows, rng: rows * 1e-41,
    "huge": lambda rows, rng: rows / np.abs(rows).max() * 3.4e38,
    "every scale": lambda rows, rng: rows * 10.0 ** rng.integers(-30, 30, (len(rows), 1)),
    "spikes": lambda rows, rng: np.where(np.arange(rows.shape[1]) % 5 == 1, 1e16, rows),
}


@pytest.fixture
def db(tmp_path):
    with gemdb.open_series(tmp_path / "walks.gem", **SETTINGS) as db:
        db.add(WALKS)
        yield db


def assert_exact(db, rows, query=WALKS[0], k=10):
    """`rows` is all that `db` should hold, by id."""
    assert list(db) == sorted(rows)
    distances = naive.ldtw(query, list(rows.values()), db.radius, db.cost, db.normalize)
    naive.assert_scan_agrees(db.knn(query, k), list(rows), distances, k)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=20)
@given(
    length=st.sampled_from([1, 2, 3, 7, 16, 33, 70]),
    radius=st.sampled_from([0, 1, 3, 14, 100]),
    cost=st.sampled_from(["squared", "absolute"]),
    normalize=st.sampled_from(["z", "mean", None]),
    k=st.sampled_from([1, 5, 40, 5000]),
    seed=st.integers(0, 1000),
)
def test_answers_are_a_full_scans(kind, length, radius, cost, normalize, k, seed):
    rng = np.random.default_rng(seed)
    rows = KINDS[kind](naive.walks(702, length, seed), rng).astype(np.float32)
    queries, rows = rows[:3], rows[2:]
    ids, kept = rng.permutation(10_000)[:700], rng.random(700) < 0.8
    options = {"length": length, "radius": radius, "cost": cost, "normalize": normalize}
    with (
        tempfile.TemporaryDirectory() as folder,
        gemdb.open_series(f"{folder}/db", page_size=64, **options) as db,
    ):
        with db.transaction():
            for part in np.split(np.arange(700), [500, 650, 699]):
                db.add(rows[part], ids[part])
            db.remove(ids[~kept])
        ids, rows = ids[kept], rows[kept]
        for query in queries:
            near = db.knn(query, k)
            distances = naive.ldtw(query, rows, radius, cost, normalize)
            # To the last bit, the index changes nothing of what a scan with its kernel finds.
            scanned = ldtw_matrix(query[None], rows, Metric.of(length, radius, cost, normalize))[0]
            rounding = 1e-12 * np.abs(naive.normalized(query, normalize)).max()
            np.testing.assert_allclose(scanned, distances, rtol=1e-9, atol=rounding)
            order = np.lexsort((ids, scanned))
            assert near.ids.tolist() == ids[order[:k]].tolist()
            assert near.distances.tolist() == scanned[order[:k]].tolist()
            inside = order[scanned[order] <= near.distances[-1]]
            assert db.within(query, near.distances[-1]).ids.tolist() == ids[inside].tolist()


def test_a_series_is_at_zero_from_itself(db):
    near = db.knn(WALKS[:50], k=1)
    assert near.ids.ravel().tolist() == list(range(50))
    assert not near.distances.any()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_threads_and_matrices_change_no_answer(db, threads):
    queries = naive.walks(40, 24, seed=1)
    alone = [db.knn(query, 7) for query in queries]
    together = db.knn(queries, 7, threads=threads)
    assert together.ids.tolist() == [near.ids.tolist() for near in alone]
    assert together.stats[-1].candidates_out == 40 * 7
    assert db.knn(queries[0], 7, threads=threads).ids.tolist() == alone[0].ids.tolist()
    inside = db.within(queries[:2], alone[0].distances[-1], threads=threads)
    assert len(inside) == 2
    assert inside[0].ids.tolist() == alone[0].ids.tolist()


def test_any_radius_and_exclusions(db):
    for radius in (*range(6), 12, 99, None):
        near = db.knn(WALKS[0], 10, radius=radius, exclude=[*range(100), 10**9, -1])
        distances = naive.ldtw(WALKS[0], WALKS[100:], radius, normalize="z")
        naive.assert_scan_agrees(near, np.arange(100, 3000), distances, 10)


def test_counts_are_those_of_the_naive_bounds(db):
    query, rows, limit = naive.normalized(WALKS[0], "z"), naive.normalized(WALKS, "z"), 1.2
    tree, boxes, lb_paa, lb_keogh, warped = db.within(WALKS[0], limit).stats
    transformed = naive.lb_paa_both_ways(query, rows, 3, 12, "squared")
    envelope = naive.envelope_distance(rows, *naive.envelope(query, 3), "squared")
    assert boxes.candidates_out < tree.candidates_in == 47
    assert lb_paa.candidates_out == lb_keogh.candidates_in
    # Bytes are rounded outward, so they pass a little more than floats would.
    assert (transformed <= limit**2).sum() <= lb_paa.candidates_out
    assert lb_paa.candidates_out <= (transformed <= (1.1 * limit) ** 2).sum()
    assert (np.maximum(transformed, envelope) <= limit**2).sum() <= lb_keogh.candidates_out
    assert lb_keogh.candidates_out <= (envelope <= limit**2).sum()
    assert warped.candidates_out == (naive.ldtw(query, rows, 3) <= limit).sum()


def test_ids_count_on_and_are_never_reused(db):
    db.remove([2999, 5])
    assert db.add(WALKS[0]).tolist() == [3000]
    assert db.add(WALKS[:2], ids=[5, 2**62]).tolist() == [5, 2**62]
    db.remove(2**62)
    db.compact()
    assert db.add(WALKS[0]).tolist() == [2**62 + 1]
    assert db.knn(WALKS[0], 4).ids.tolist() == [0, 5, 3000, 2**62 + 1]
    assert (5 in db, 2999 in db, "5" in db, -1 in db, len(db)) == (True, False, False, False, 3001)


def test_replacing(db):
    db.add(WALKS[:2] * 3, ids=[7, 9000], replace=True)
    assert (db[7] == WALKS[0] * 3).all()
    assert_exact(db, dict(enumerate(WALKS)) | {7: WALKS[0] * 3, 9000: WALKS[1] * 3}, WALKS[7])


def test_an_empty_database(tmp_path):
    with gemdb.open_series(tmp_path / "db", **SETTINGS) as db:
        for _ in range(2):
            assert db.add(WALKS[:0]).tolist() == db.knn(WALKS[0]).ids.tolist() == []
            assert db.knn(WALKS[:3]).ids.shape == (3, 0)
            assert db.within(WALKS[:0], 1) == []
            db.remove(db.add(WALKS[:300]))
            assert db.knn(WALKS[0]).ids.tolist() == []
            db.compact()
            assert db.check().ok


def test_rescaling_keeps_what_was_given(tmp_path):
    with gemdb.open_series(tmp_path / "db", length=6, radius=0, normalize=None, rescale=True) as db:
        db.add([[1, 2, 3], [5, 5], [1, 1, 2, 2, 3, 4]])
        assert db.knn(np.repeat([1, 2, 3], 4), 2).distances.tolist() == [0, 1]
        assert db[0].tolist() == [1, 2, 3]
        db.add(np.arange(6), ids=0, replace=True)
        assert db[0].tolist() == [0, 1, 2, 3, 4, 5]


def test_settings_are_required_stored_and_fixed(db, tmp_path):
    with pytest.raises(gemdb.InputError, match="radius and normalize"):
        gemdb.open_series(tmp_path / "new", length=5)
    for bad in ({"length": 0}, {"radius": 1.5}, {"normalize": "Z"}, {"page_size": 100}):
        with pytest.raises(gemdb.InputError, match=next(iter(bad))):
            gemdb.open_series(tmp_path / "new", **SETTINGS | bad)
    assert not (tmp_path / "new").exists()
    for other in ({"length": 25}, {"normalize": None}, {"cost": "absolute"}, {"rescale": True}):
        with pytest.raises(gemdb.InputError, match="was made with"):
            gemdb.open_series(db.path, **other)
    with gemdb.open_series(db.path, readonly=True) as again:
        assert (again.length, again.radius, again.normalize, len(again)) == (24, 3, "z", 3000)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda db: db.add(WALKS[:, :5]), "length 5, not 24"),
        (lambda db: db.add([WALKS[0], WALKS[1] * np.nan]), "NaN.*row 1, position 0"),
        (lambda db: db.add(np.full(24, 1e39)), "too large"),
        (lambda db: db.add(np.zeros((2, 3, 24))), "one channel"),
        (lambda db: db.add([[1, 2], [3]]), "one length"),
        (lambda db: db.add("walks.csv"), "real numbers"),
        (lambda db: db.add(WALKS[:2], ids=[5000, 7]), "7 is taken"),
        (lambda db: db.add(WALKS[:2], ids=[5000, 5000]), "twice"),
        (lambda db: db.add(WALKS[:2], ids=[5000]), "1 ids for 2"),
        (lambda db: db.add(WALKS[0], ids=-4), "0 or more"),
        (lambda db: db.add(WALKS[0], ids=2**63), "whole number"),
        (lambda db: db.remove([1, 1.5]), "whole number"),
        (lambda db: db.remove([True]), "whole number"),
        (lambda db: db.remove([1, 5000]), "no series has the id 5000"),
        (lambda db: db[3000], "no series has the id 3000"),
        (lambda db: db.knn(WALKS[0], k=0), "k must"),
        (lambda db: db.knn(WALKS[0], radius=-1), "radius must"),
        (lambda db: db.knn(WALKS[0], threads=0), "threads"),
        (lambda db: db.within(WALKS[0], np.nan), "distance"),
        (lambda db: db.within(WALKS[0], -1), "distance"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(db, call, message):
    with pytest.raises(gemdb.Error, match=message):
        call(db)
    assert list(db) == list(range(3000))


def test_a_transaction_sees_its_changes_and_a_rollback_leaves_no_trace(db):
    others = naive.walks(2000, 24, seed=1)
    with pytest.raises(KeyboardInterrupt), db.transaction():
        db.remove(0)
        db.add(-others)
        assert_exact(db, dict(enumerate([*WALKS[1:], *-others], 1)))
        raise KeyboardInterrupt
    assert_exact(db, dict(enumerate(WALKS)))
    db.add(others)
    assert_exact(db, dict(enumerate([*WALKS, *others])), others[3])


def test_another_process_writes_and_opening_needs_no_numba(db):
    assert_exact(db, dict(enumerate(WALKS)))
    program = """
import sys, gemdb
db = gemdb.open_series(sys.argv[1])
rows = [-db[id] for id in db]
assert len(db) == 3000 and "numba" not in sys.modules
db.add(rows)
db.remove(0)
"""
    subprocess.run([sys.executable, "-c", program, db.path], check=True)
    assert_exact(db, dict(enumerate([*WALKS[1:], *-WALKS], 1)), -WALKS[4])


def test_readers_beside_a_writer_see_whole_states(db):
    def read(seed):
        for query in naive.walks(30, 24, seed):
            # Each transaction swaps one copy of the marker for another.
            assert len(db.within(marker, 0).ids) == 1
            assert len(db.knn(query, 5, threads=2).ids) == 5

    marker = np.arange(24) % 2
    last = db.add(marker)
    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read, seed) for seed in range(3)]
        for seed in range(15):
            with db.transaction():
                db.remove(last)
                last = db.add(marker)
                db.add(naive.walks(100, 24, seed + 5))
        for reader in readers:
            reader.result()
    db.close()
    with pytest.raises(gemdb.ClosedError):
        db.knn(marker)
