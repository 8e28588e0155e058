import numpy as np
import pytest

from gemdb.index import route
from gemdb.index.ids import (
    segment_id,
)
from gemdb.index.index import WindowIndex
from tests.dtw import naive

COUNT = 6000
A_SONG = 20


def windows(count, seed=0):
    """Six steady notes each, so that many distances tie."""
    rng = np.random.default_rng(seed)
    notes = 4 * rng.integers(-3, 4, (count, 6)).cumsum(axis=1)
    values = notes[:, np.arange(32) * 6 // 32]
    return (values - values.mean(axis=1, keepdims=True).round() + 128).astype(np.uint8)


VALUES, QUERIES = windows(COUNT), windows(6, seed=1)
OWNERS, TAGS = np.arange(COUNT) // A_SONG, np.arange(COUNT) * 7 % 256
IDS = segment_id(OWNERS, np.arange(COUNT) % A_SONG, TAGS)


def filled(store, batch=COUNT, values=VALUES):
    index = WindowIndex("w", page_size=128)
    with store.write() as transaction:
        for start in range(0, COUNT, batch):
            index.add(transaction, IDS[start : start + batch], values[start : start + batch])
    return index


def search(store, index, queries=QUERIES, **options):
    with store.read() as transaction:
        hits = index.nearest_windows(transaction, queries, **options)
    return sorted(zip(hits.row.tolist(), hits.id.tolist(), hits.distance.tolist(), strict=True))


def scan(k, charge=0, admitted=True, tags=None, values=VALUES, queries=QUERIES):
    hits = []
    for row, query in enumerate(queries):
        distances = naive.summed_ldtw(query.astype(int), values.astype(int), 2, "absolute", charge)
        wanted = admitted & (distances < 255)
        if tags is not None:
            wanted &= (tags[row, 0] <= TAGS) & (tags[row, 1] >= TAGS)
        wanted &= distances <= np.sort(distances[wanted])[:k].max(initial=0)
        hits += zip([row] * wanted.sum(), IDS[wanted].tolist(), distances[wanted], strict=True)
    return sorted(hits)


@pytest.mark.parametrize("batch", [COUNT, 900, 70])
@pytest.mark.parametrize(("k", "charge"), [(1, 0), (40, 2), (2000, 1), (10**6, 3)])
def test_hits_are_a_scans_with_all_ties(store, batch, k, charge):
    assert search(store, filled(store, batch), k=k, charge=charge) == scan(k, charge)


def test_rough_windows_and_tree_entries_of_many_pages(store, monkeypatch):
    monkeypatch.setattr(route, "MAX_TREE_ENTRIES", 5)
    rng = np.random.default_rng(0)
    rough = (VALUES + rng.integers(0, 9, VALUES.shape)).astype(np.uint8)
    rough[::50] = rng.integers(0, 256, rough[::50].shape)
    queries = np.concatenate([QUERIES, rough[:3]])
    hits = search(store, filled(store, values=rough), queries, k=30, charge=1)
    assert hits == scan(30, 1, values=rough, queries=queries)


def test_more_ties_than_there_was_room_for(store):
    same = np.tile(QUERIES[0], (COUNT, 1))
    assert search(store, filled(store, values=same), k=1) == scan(1, values=same)


def test_tags_owners_and_removals_apply_before_the_search(store):
    index = filled(store, 900)
    with store.write() as transaction:
        index.remove(transaction, np.arange(0, 300, 3))
    tags = np.array([[0, 255], [10, 10], [100, 200], [0, 40], [250, 255], [9, 3]], np.uint8)
    live, only = OWNERS % 3 != 0, np.arange(0, 1000, 2)
    assert search(store, index, k=25, tags=tags) == scan(25, admitted=live, tags=tags)
    assert search(store, index, k=25, only=only) == scan(25, admitted=live & (OWNERS % 2 == 0))
    assert search(store, index, k=25, only=[]) == []


@pytest.mark.parametrize("batch", [COUNT, 300])
def test_a_budget_reads_the_nearest_pages(store, batch):
    index = filled(store, batch)
    with store.read() as transaction:
        hits = index.nearest_windows(transaction, QUERIES, k=10, page_budget=12)
        pages = len(index.describe(transaction))
    assert hits.stats[0].candidates_in == len(QUERIES) * pages
    assert hits.stats[0].candidates_out <= len(QUERIES) * (12 + 4)
    exact = {(row, id) for row, id, _ in scan(10)}
    assert len(exact & set(zip(hits.row, hits.id, strict=True))) > 0.9 * len(exact)


def test_an_empty_index_and_an_empty_batch(store):
    assert search(store, WindowIndex("w"), k=5, page_budget=3) == []
    assert search(store, filled(store), QUERIES[:0], k=5) == []


def test_the_stages_hand_on_what_they_count(store):
    index = filled(store)
    with store.read() as transaction:
        hits = index.nearest_windows(transaction, QUERIES, k=10)
    tree, boxes, lb_paa, lb_keogh, ldtw = hits.stats
    assert tree.candidates_in >= tree.candidates_out == boxes.candidates_in > boxes.candidates_out
    assert lb_paa.candidates_in > lb_paa.candidates_out == lb_keogh.candidates_in
    assert lb_keogh.candidates_in > lb_keogh.candidates_out == ldtw.candidates_in
    assert ldtw.candidates_in > ldtw.candidates_out == len(hits.id)


def test_the_r_tree_rules_out_the_pages_of_other_pitches(store):
    high_and_low = np.concatenate([VALUES[::2] // 4, VALUES[1::2] // 4 + 150])
    index = filled(store, values=high_and_low)
    with store.read() as transaction:
        tree = index.nearest_windows(transaction, high_and_low[:5], k=1).stats[0]
    assert tree.candidates_out < 0.6 * tree.candidates_in
