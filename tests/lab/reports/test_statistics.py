"""The counts that real queries report, against counts made naively."""

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.index.cascade import FREE_TRIES
from gemdb.index.codes import BOX_CODES
from gemdb.index.ids import owner_of
from gemdb.songs.search.scope import Scope
from gemdb.songs.search.stages import source_for
from tests.dtw import naive

ROUNDED_CODES = 2  # A stored code is rounded down by up to one, and a query's moved out by one.


def transformed_bounds(query, page, radius, frames, cost, both_ways, *, rounded=False):
    """The summed PAA bound of each row of a page; if `rounded`, the least that bytes make of it."""

    def band(rows, radius):
        return [naive.paa(side, frames) for side in naive.envelope(rows, radius)]

    sums = []
    for mine, theirs in [(radius, 0), (0, radius)][: 1 + both_ways]:
        (low, high), (lows, highs) = band(query, mine), band(page, theirs)
        code = (highs.max(axis=0) - lows.min(axis=0)).max() / BOX_CODES
        if rounded:  # Codes reach an eighth of the box beyond it, and are clamped there.
            reach = lows.min(axis=0) - 27 * code, lows.min(axis=0) + (BOX_CODES + 27) * code
            low, high = np.minimum(low, reach[1]), np.maximum(high, reach[0])
        gaps = np.maximum(lows - high, low - highs) - rounded * ROUNDED_CODES * code
        sums.append(naive.costs(np.maximum(gaps, 0), cost).sum(axis=1) * len(query) / frames)
    return np.max(sums, axis=0)


def box_bound(query, page, radius, frames, cost, both_ways):
    sums = []
    for mine, theirs in [(radius, 0), (0, radius)][: 1 + both_ways]:
        low, high = (naive.paa(side, frames) for side in naive.envelope(query, mine))
        lows, highs = (naive.paa(side, frames) for side in naive.envelope(page, theirs))
        gaps = np.maximum(np.maximum(lows.min(axis=0) - high, low - highs.max(axis=0)), 0)
        sums.append(naive.costs(gaps, cost).sum() * len(query) / frames)
    return max(sums)


def assert_funnel_is_naive(stats, query, pages, limit, radius, frames, cost, both_ways):
    """With a fixed `limit` on the summed cost, what each stage lets through can be counted."""
    tree, boxes, transformed, envelope, ldtw = stats
    settings = radius, frames, cost, both_ways
    read = [page for page in pages if box_bound(query, page, *settings) <= limit]
    assert (tree.candidates_in, boxes.candidates_out) == (len(pages), len(read))
    assert len(pages) >= tree.candidates_out == boxes.candidates_in >= len(read)
    rows = np.concatenate(read)
    assert transformed.candidates_in == len(rows)

    # The segment's own envelope is tried only where it pays, so a count lies between two.
    if both_ways:
        surely = naive.lb_paa_both_ways(query, rows, radius, frames, cost) <= limit
    else:
        surely = np.concatenate([transformed_bounds(query, p, *settings) for p in read]) <= limit
    one_way = [
        transformed_bounds(query, p, radius, frames, cost, False, rounded=True) for p in read
    ]
    maybe = np.concatenate(one_way) <= limit
    assert surely.sum() <= transformed.candidates_out == envelope.candidates_in <= maybe.sum()

    inside = naive.envelope_distance(rows, *naive.envelope(query, radius), cost) <= limit
    untried = max(envelope.candidates_in - FREE_TRIES, 0) if both_ways else 0
    assert (surely & inside).sum() <= envelope.candidates_out <= (maybe & inside).sum() + untried
    assert envelope.candidates_out == ldtw.candidates_in

    near = naive.summed_ldtw(query, np.concatenate(pages), radius, cost) <= limit
    assert ldtw.candidates_out == near.sum() > 0


@pytest.mark.parametrize("cost", ["squared", "absolute"])
@pytest.mark.parametrize("radius", [0, 2])
def test_the_stages_of_series(tmp_path, cost, radius):
    walks = naive.walks(1000, 32)
    settings = {"length": 32, "normalize": "z", "frames": 8, "page_size": 64}
    with gemdb.open_series(tmp_path / "walks.gem", radius=radius, cost=cost, **settings) as db:
        db.add(walks)
        with db.snapshot() as stored:
            ids = [owner_of(page.ids) for page in stored.index.segments(stored.transaction)]
        pages = [naive.normalized(walks[rows], "z") for rows in ids]
        for query in naive.walks(4, 32, seed=1):
            distance = np.sort(naive.ldtw(query, walks, radius, cost, "z"))[2:4].mean()
            stats, limit = db.within(query, distance).stats, naive.costs(distance, cost)
            query = naive.normalized(query, "z")
            assert_funnel_is_naive(stats, query, pages, limit, radius, 8, cost, both_ways=True)


def test_the_stages_of_windows(songs):
    with songs.snapshot() as snapshot:
        index = snapshot.indexes.windows
        pages = [page.samples.astype(float) for page in index.segments(snapshot.transaction)]
        metric, frames = index.layout.metric, index.layout.frames
        for window in pages[0][:200:50]:
            # So many are asked for that the limit stays at the most that a byte holds.
            hits = index.nearest_windows(snapshot.transaction, np.uint8([window]), k=10**6)
            settings = metric.radius, frames, "absolute", False
            assert_funnel_is_naive(hits.stats, window, pages, 254, *settings)


def test_the_stages_of_a_pipeline(songs):
    pipeline = gemdb.parse_pipeline(
        "candidates,windows\nstage,short\nin,no_len_ratio,-0.2,0.2\n"
        "stage,boosted\nboost{1,1,1\nle,no_stddev,0\nle,no_len,0\nle,no_zcr,0\n}\n"
        "stage,nearest\nrank,ts_ldtw5,7\n"
    )
    hum = simulate_track(starter.song("ode-to-joy").melody)
    with songs.snapshot() as snapshot:
        [(places, _)] = source_for(hum, pipeline).candidates(Scope(snapshot))
    ratio, *met, distance = places.matrix(pipeline.measures).T
    short = np.abs(ratio) <= np.float32(0.2)
    boosted = short & (sum(values <= 0 for values in met) >= 2)
    nearest = boosted & (distance <= np.sort(distance[boosted])[6])
    counts = [len(places), short.sum(), boosted.sum(), nearest.sum()]
    stats = songs.search(hum, 1, pipeline=pipeline).stats
    assert [stage[1:3] for stage in stats[-3:]] == list(zip(counts, counts[1:], strict=False))
    assert stats[-4].candidates_out == counts[0] > counts[1] > counts[2] > counts[3]


def test_a_funnel_is_the_sum_of_real_queries(series):
    queries = naive.walks(5, 32, seed=1)
    [funnel] = gemdb.inspect(series, queries, k=3).funnels
    counts = np.sum([[stage[1:3] for stage in series.knn(q, 3).stats] for q in queries], axis=0)
    assert [list(stage[1:3]) for stage in funnel.stats] == counts.tolist()
