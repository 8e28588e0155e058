import numpy as np
import pytest

import gemdb
from gemdb.common.threads import map_threads
from gemdb.index import exact, growth, kdtree, packing, route
from gemdb.index.groups import TAIL, PageGroups
from gemdb.index.ids import (
    segment_id,
)
from gemdb.index.index import PhraseIndex
from gemdb.index.kdtree import kd_order
from tests.dtw import naive

PHRASES = (120 + 2 * naive.walks(5000, 64).round()).astype(np.uint8)
IDS = segment_id(np.arange(5000) // 4, np.arange(5000) % 4)


def phrase_index(cost="squared"):
    return PhraseIndex("p", radius=4, cost=cost, page_size=64)


def add(store, index, rows):
    with store.write() as transaction:
        index.add(transaction, IDS[rows], PHRASES[rows])


@pytest.mark.parametrize("cost", ["squared", "absolute"])
def test_phrases_are_compared_less_their_mean(store, cost):
    index = phrase_index(cost)
    add(store, index, slice(None))
    query = PHRASES[17] + np.float32(30.25)
    with store.read() as transaction:
        (near,) = index.nearest(transaction, query[None], k=20)
        (among,) = index.nearest(transaction, query[None], k=20, only=range(50), exclude=[4])
    distances = naive.ldtw(query, PHRASES, 4, cost, "mean")
    naive.assert_scan_agrees(near, IDS, distances, 20)
    assert (near.ids[0], near.distances[0]) == (IDS[17], 0)
    admitted = np.setdiff1d(np.arange(200), np.arange(16, 20))
    naive.assert_scan_agrees(among, IDS[admitted], distances[admitted], 20)


def test_streaming_keeps_every_segment_in_few_groups_and_compacting_in_one_a_cell(store):
    index = phrase_index()
    for start in range(0, 5000, 50):
        add(store, index, slice(start, start + 50))
    with store.write() as transaction:
        index.remove(transaction, range(100))
        groups = PageGroups(transaction.table("p"), index.layout).all()
        cells = {group.cell for group in groups}
        assert len(cells) > 4
        assert len(groups) <= 3 * len(cells)
        index.compact(transaction)
        groups = PageGroups(transaction.table("p"), index.layout).all()
        assert len({group.cell for group in groups} - {TAIL}) == len(groups)
        assert index.describe(transaction)["count"].sum() == 4600
        ids, samples = map(np.concatenate, zip(*index.segments(transaction), strict=True))
    assert (np.sort(ids) == IDS[400:]).all()
    assert (samples[ids.argsort()] == PHRASES[400:]).all()


def test_a_small_add_keeps_the_r_tree_and_is_found(store):
    index = phrase_index()
    trees = []
    for rows in (slice(0, 3000), slice(3000, 3001)):
        add(store, index, rows)
        with store.read() as transaction:
            (near,) = index.nearest(transaction, PHRASES[rows][-1:].astype(np.float32), k=1)
        assert near.ids == IDS[rows][-1]
        trees += index._trees.values()
    first, second = trees
    assert first is second


def test_the_r_tree_and_the_page_boxes_are_counted_apart(tmp_path, monkeypatch):
    rows = naive.walks(20_000, 32)
    with gemdb.open_series(
        tmp_path / "db", length=32, radius=2, normalize=None, page_size=64
    ) as db:
        db.add(rows)
        near = db.knn(rows[:20] + 0.3, 3)
        monkeypatch.setattr(route, "within_reach", lambda pages, *_: pages)
        without_tree = db.knn(rows[:20] + 0.3, 3)
    tree, boxes = near.stats[:2]
    assert (tree.name, boxes.name) == ("r-tree", "page boxes")
    assert tree.candidates_out < tree.candidates_in / 2
    assert tree.candidates_out == boxes.candidates_in > boxes.candidates_out
    # With no range query, the tree is credited with nothing, and the boxes leave the same pages.
    assert without_tree.stats[0].candidates_out == tree.candidates_in
    assert without_tree.stats[1].candidates_out == boxes.candidates_out
    assert (without_tree.ids == near.ids).all()


def test_k_d_order_separates_clusters():
    cluster = np.random.default_rng(0).permutation(np.arange(8).repeat(128))
    corners = (cluster[:, None] >> np.arange(3) & 1) * [1000, 100, 10]
    order = kd_order(corners.astype(np.float32), 128)
    assert (np.sort(order) == np.arange(len(order))).all()
    assert (np.ptp(cluster[order].reshape(8, 128), axis=1) == 0).all()


def test_k_d_order_is_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(kdtree, "THREADED_POINTS", 100)
    orders = []
    for count in (1, 2, 7):
        monkeypatch.setattr(kdtree, "cores", lambda count=count: count)
        orders.append(kd_order(naive.walks(3000, 8), 128).tolist())
    assert orders[0] == orders[1] == orders[2]


@pytest.mark.parametrize("cores", [1, 2])
def test_bulk_series_are_routed_to_cells_on_any_number_of_cores(tmp_path, monkeypatch, cores):
    monkeypatch.setattr(packing, "cores", lambda: cores)
    monkeypatch.setattr(growth, "CELL_PAGES", 8)
    rows = naive.walks(40_000, 8)
    with gemdb.open_series(tmp_path / "db", length=8, radius=1, normalize=None) as db:
        for part in np.split(rows, [20_000, 20_010]):
            db.add(part)
        assert db.check().ok
        assert db.knn(rows[::500], 1).ids.ravel().tolist() == list(range(0, 40_000, 500))


@pytest.mark.parametrize("threads", [1, 2])
def test_noise_that_no_bound_prunes_is_scanned_exactly(tmp_path, monkeypatch, threads):
    monkeypatch.setattr(exact, "CELLS_PER_THREAD", 1)
    rows = np.random.default_rng(0).standard_normal((3000, 40), np.float32)
    with gemdb.open_series(tmp_path / "db", length=40, radius=9, normalize="z", page_size=64) as db:
        db.add(rows)
        db.remove(range(100))
        for query in rows[:3]:
            near = db.knn(query, 10, threads=threads)
            assert near.stats[2].candidates_out == 2900
            distances = naive.ldtw(query, rows[100:], 9, normalize="z")
            naive.assert_scan_agrees(near, np.arange(100, 3000), distances, 10)


def test_threads_keep_the_order_and_pass_on_errors():
    assert map_threads(abs, range(0, -50, -1), 3) == list(range(50))
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda number: 1 / number, range(-20, 20), 3)


def steps(count, length, seed):
    """Series that jump between a few levels, so that each way round of LB_PAA sees other gaps."""
    random = np.random.default_rng(seed)
    jumps = random.integers(-3, 4, (count, length)) * (random.random((count, length)) < 0.15)
    return jumps.cumsum(axis=1).astype(np.float32)


@pytest.mark.parametrize("cost", ["squared", "absolute"])
@pytest.mark.parametrize(("radius", "frames"), [(0, 25), (1, 50), (3, 50), (4, 13), (5, 25)])
def test_lb_paa_both_ways_never_passes_the_distance(tmp_path, cost, radius, frames):
    rows = steps(2000, 50, seed=radius)
    settings = {"length": 50, "radius": radius, "cost": cost, "frames": frames}
    with gemdb.open_series(tmp_path / "db", normalize=None, **settings) as db:
        db.add(rows)
        for query in steps(8, 50, seed=9):
            distances = naive.ldtw(query, rows, radius, cost)
            for reach in np.quantile(distances, [0.01, 0.1, 0.5]) * (1 + 1e-12):
                assert len(db.within(query, reach).ids) == (distances <= reach).sum()


def test_lb_paa_both_ways_prunes_more_than_the_better_of_the_two_ways(tmp_path):
    *rows, query = naive.normalized(steps(4001, 64, seed=0), "z")
    rows = np.array(rows)
    reach = np.quantile(naive.ldtw(query, rows, 4), 0.05)
    with gemdb.open_series(tmp_path / "db", length=64, radius=4, normalize=None) as db:
        db.add(rows)
        passed = db.within(query, reach).stats[2].candidates_out

    def one_way(values, other):
        planes = (naive.paa(plane, 32) for plane in (values, *naive.envelope(other, 4)))
        return 2 * naive.envelope_distance(*planes, "squared")

    assert passed < (np.maximum(one_way(rows, query), one_way(query, rows)) <= reach**2).sum()


@pytest.mark.parametrize("is_noise", [False, True])
def test_queries_that_share_their_reads_get_their_own_answers(tmp_path, monkeypatch, is_noise):
    rows = np.diff(naive.walks(5020, 33)) if is_noise else naive.walks(5020, 32)
    monkeypatch.setattr(route, "SHARED_BYTES", 20_000)
    with gemdb.open_series(tmp_path / "db", length=32, radius=2, normalize="z", page_size=64) as db:
        db.add(rows[20:])
        with db.snapshot() as tables:
            view = tables.index._view(tables.transaction)
        assert len(route.rounds(np.zeros((20, 70), np.int64), view)) > 10
        assert db.knn(rows[:20]).ids.tolist() == [db.knn(row).ids.tolist() for row in rows[:20]]
