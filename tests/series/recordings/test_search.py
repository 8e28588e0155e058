import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import gemdb
from tests.dtw import naive

WALK = naive.walks(1, 900)[0]
SHAPES = {
    "walk": lambda walk: walk,
    "noise": lambda walk: np.diff(walk, prepend=0),
    "far from zero": lambda walk: walk + 3e6,
    "tiny": lambda walk: walk * 1e-30,
    "spikes": lambda walk: np.where(np.arange(len(walk)) % 128, walk, 1e25),
    "flat stretches": lambda walk: np.where(np.arange(len(walk)) % 200 < 90, 7, walk),
    "repeats": lambda walk: np.resize(walk[:23], len(walk)),
}


def full_scan(recordings, query, measure, allowed=lambda name, offset: True):
    """Every place in turn: the nearest window that overlaps none before it."""
    windows = []
    for order, (name, samples) in enumerate(recordings.items()):
        if len(samples) >= len(query):
            rows = sliding_window_view(samples, len(query))
            offsets = np.flatnonzero(~np.isnan(rows).any(axis=1))
            # As gemdb rounds them, since rounding decides among windows that are all but tied.
            distances = gemdb.ldtw_matrix(query, rows[offsets][:, :, None], **measure)[0]
            expected = naive.ldtw(query, rows[offsets], **measure)
            np.testing.assert_allclose(distances, expected, rtol=1e-9, atol=1e-12)
            windows += [(d, order, o, name) for d, o in zip(distances, offsets, strict=True)]
    places = []
    for distance, _, offset, name in sorted(windows):
        clear = all(other != name or abs(offset - at) >= len(query) for other, at, _ in places)
        if clear and allowed(name, offset):
            places.append((name, offset, distance))
    return places


def listed(places):
    return list(zip(places.recordings, places.offsets, places.distances, strict=True))


@settings(max_examples=120)
@given(
    shape=st.sampled_from(list(SHAPES)),
    sizes=st.lists(st.sampled_from([0, 30, 100, 333, 900]), min_size=1, max_size=3),
    length=st.sampled_from([2, 3, 8, 21, 33, 70]),
    radius=st.sampled_from([0, 1, 3, 9]),
    cost=st.sampled_from(["squared", "absolute"]),
    normalize=st.sampled_from(["z", "mean", None]),
    k=st.sampled_from([1, 2, 5, 1000]),
    gaps=st.integers(0, 4),
    seed=st.integers(0, 999),
)
def test_places_are_those_of_a_full_scan(
    shape, sizes, length, radius, cost, normalize, k, gaps, seed
):
    measure = {"radius": radius, "cost": cost, "normalize": normalize}
    random, recordings = np.random.default_rng(seed), {}
    with (
        tempfile.TemporaryDirectory() as folder,
        gemdb.open_series(folder, length=5, **measure) as db,
        db.transaction(),
    ):
        for number, size in enumerate(sizes):
            samples = SHAPES[shape](naive.walks(1, 900, seed + number)[0])[:size].astype("f4")
            samples[random.integers(0, size, gaps) if size else []] = np.nan
            name, cut = f"take {9 - number}", random.integers(size + 1)
            db.recordings.add(name, samples[:cut])
            db.recordings.append(name, samples[cut:])
            recordings[name] = samples
        query = SHAPES[shape](naive.walks(1, 900, seed + seed % 2 * 9)[0])[130 : 130 + length]
        expected = full_scan(recordings, query, measure)
        assert listed(db.recordings.knn(query, k)) == expected[:k]
        if expected:
            distance = expected[:k][-1][2]
            within = [place for place in expected if place[2] <= distance]
            assert listed(db.recordings.within(query, distance)) == within


@settings(max_examples=60)
@given(
    channels=st.sampled_from([2, 3, 7]),
    shape=st.sampled_from(list(SHAPES)),
    length=st.sampled_from([8, 33, 70]),
    radius=st.sampled_from([0, 3, None]),
    cost=st.sampled_from(["squared", "absolute"]),
    normalize=st.sampled_from(["z", "mean", None]),
    seed=st.integers(0, 999),
)
def test_places_in_several_channels(channels, shape, length, radius, cost, normalize, seed):
    measure = {"radius": radius, "cost": cost, "normalize": normalize}
    samples, query = naive.channel_walks(2, 500, channels, seed)
    for each in (samples, query):
        each[:, 0] = SHAPES[shape](each[:, 0])
    query, samples[seed % 500, -1] = query[130 : 130 + length], np.nan
    with (
        tempfile.TemporaryDirectory() as folder,
        gemdb.open_series(folder, length=5, channels=channels, **measure) as db,
    ):
        db.recordings.add("a", samples[:123])
        db.recordings.append("a", samples[123:].T)
        np.testing.assert_array_equal(db.recordings["a"], samples)
        found = db.recordings.knn(query, 2)
        path = db.recordings.warping_path(query, "a", found.offsets[0])
    windows = sliding_window_view(samples, length, axis=0).swapaxes(1, 2)
    offsets = np.flatnonzero(~np.isnan(windows).any(axis=(1, 2)))
    distances = gemdb.ldtw_matrix([query], windows[offsets], **measure)[0]
    best = offsets[distances.argmin()]
    second = np.where(abs(offsets - best) >= length, distances, np.inf)
    assert listed(found) == [
        ("a", best, distances.min()),
        ("a", offsets[second.argmin()], second.min()),
    ]
    assert distances.min() == pytest.approx(naive.pair_ldtw(query, windows[best], **measure))
    assert path.tolist() == gemdb.warping_path(query, windows[best], **measure).tolist()


def test_each_query_has_its_own_exclusions(db):
    db.recordings.add("a", WALK)
    queries, spans = [WALK[5:45], WALK[700:740]], [[("a", 5, 45)], []]
    alone = [db.recordings.knn(q, 3, exclude=own) for q, own in zip(queries, spans, strict=True)]
    assert [each.offsets[0] in (5, 700) for each in alone] == [False, True]
    together = db.recordings.knn(queries, 3, exclude=spans)
    assert list(map(listed, together)) == list(map(listed, alone))


def test_filters_apply_before_the_search(db):
    recordings = {"a": WALK, "b": WALK[::-1], "c": -WALK}
    for age, (name, samples) in enumerate(recordings.items()):
        db.recordings.add(name, samples, metadata={"age": age})
    query, measure = WALK[300:320], {"radius": 1, "cost": "squared", "normalize": "z"}
    spans = [("a", 300, 320), ("a", 310, 500), ("a", 0, 1), ("a", 890, 2000), ("unknown", 0, 9)]
    for options, allowed in [
        ({"where": {"age": [1, 2]}}, lambda name, at: name != "a"),
        ({"where": {"age": lambda age: age < 2}, "exclude": "a"}, lambda name, at: name == "b"),
        ({"where": {"height": 1}}, lambda name, at: False),
        ({"exclude": spans[0]}, lambda name, at: name != "a" or not 280 < at < 320),
        ({"exclude": spans}, lambda name, at: name != "a" or 0 < at <= 280 or 500 <= at <= 870),
    ]:
        found = db.recordings.knn(query, 200, radius=1, **options)
        assert listed(found) == full_scan(recordings, query, measure, allowed)[:200]


def test_a_matrix_of_queries_on_threads_and_pandas(db):
    db.recordings.add("a", pd.DataFrame({"volts": WALK}))
    found = db.recordings.knn(pd.DataFrame([WALK[5:45], WALK[700:740]]), 1, threads=2)
    assert [listed(each) for each in found] == [[("a", 5, 0)], [("a", 700, 0)]]
    assert found[0].stats[0][:2] == ("transformed envelope", 861)
    assert "recording" in repr(db.recordings.knn(pd.Series(WALK[:9])))


def test_the_path_of_a_place(db):
    db.recordings.add("a", [9, 9, 0, 1, 1, 2, np.nan])
    assert db.recordings.warping_path([0, 1, 1, 2], "a", 2).tolist() == [[i, i] for i in range(4)]
    for offset, message in [(3, "NaN"), (4, "ends before")]:
        with pytest.raises(gemdb.InputError, match=message):
            db.recordings.warping_path([0, 1, 1, 2], "a", offset)


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ([1, np.nan], {}, "NaN"),
        ([], {}, "at least 1"),
        (np.ones((50, 3)), {}, "one channel"),
        ([1, 2], {"exclude": 3}, "exclude takes"),
        ([1, 2], {"exclude": ("a", 5, 2)}, "stop"),
        ([1, 2], {"where": "a"}, "where must"),
    ],
)
def test_refusals(db, query, options, message):
    with pytest.raises(gemdb.InputError, match=message):
        db.recordings.knn(query, **options)
