import json

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.index.ids import owner_of
from gemdb.index.results import Stage, Stats
from gemdb.lab.reports.advice import series_advice
from gemdb.lab.reports.funnel import Funnel
from gemdb.lab.reports.sampling import sample_series
from gemdb.lab.reports.terms import ENVELOPE, LDTW, PAGE_BOXES, R_TREE, TRANSFORMED
from tests.dtw import naive
from tests.lab.reports.conftest import opening, table_of


def test_counts_and_bytes_of_songs(songs):
    report = gemdb.inspect(songs, sample=2)
    notes = sum(len(line) for song in songs for line in song.lines)
    assert report.counts == {"songs": len(songs), "notes": notes}
    assert sum(report.bytes.values()) == (songs.path / "data.mdb").stat().st_size
    assert min(report.bytes.values()) >= 0
    kinds = [segment.kind for song in songs for segment in songs.segments(song.id)]
    assert {s.name: s.segments for s in report.indexes} == {k: kinds.count(k) for k in set(kinds)}
    with songs.snapshot() as snapshot:
        for kind, shape in zip(snapshot.indexes, report.indexes, strict=True):
            stored = snapshot.transaction.table(kind.index.name).size()
            assert shape.bytes == pytest.approx(stored, rel=0.01)
    assert [(funnel.call, funnel.queries) for funnel in report.funnels] == [
        ("search", 2),
        ("knn", 2),
    ]
    assert report.funnels[0].slowest.name in report.advice[0]


def number(cell):
    return int(cell.split()[0].replace(",", ""))


def test_it_opens_with_the_step_that_rules_out_most_series(series):
    query = naive.walks(1, 32, seed=1)
    _, _, transformed, envelope, ldtw = series.knn(query[0]).stats
    counts = [1500, transformed.candidates_in, envelope.candidates_in, ldtw.candidates_in, 0]
    report = gemdb.inspect(series, query)
    *steps, whole = table_of(report, "ruled out by").items()
    assert [number(cells[0]) for _, cells in steps] == (-np.diff(counts)).tolist()
    assert whole == ("all", ["1,500", "100%"])
    step, (_, share) = max(steps[:-1], key=lambda row: number(row[1][0]))
    assert step in opening(report).lower()
    assert opening(report).endswith(
        f"prunes most: it rules out {share} of the 1,500 series in the index. "
        f"The true distance is computed for {ldtw.candidates_in} ({steps[-1][1][1]})."
    )


def test_a_search_is_counted_in_pairs_of_windows(songs):
    hums = [simulate_track(starter.song("ode-to-joy").melody, start=0, seconds=s) for s in (8, 26)]
    report = gemdb.inspect(songs, hums)
    funnel, stages = report.funnels[0], table_of(report, "stage")
    # This index is so small that every page is read, so the first test sees every pair.
    assert stages[R_TREE][2] == stages[PAGE_BOXES][2] == "100%"
    assert funnel.full_scan == funnel.stage(TRANSFORMED).candidates_in
    assert f"of the {number(stages[TRANSFORMED][0]):,} pairs" in opening(report)
    assert f"computed for {number(stages[LDTW][0]):,} (" in opening(report)
    assert f"weighs {stages['votes'][1]} in songs" in opening(report)
    assert f"of {stages['all stages'][-1]} ms" in report.advice[0]


def test_votes_keep_no_share_of_the_hits():
    stats = Stats([Stage(LDTW, 500, 100, 1), Stage("votes", 100, 1138, 1, "places")])
    rows = list(Funnel("search", 1, stats).table().rows)
    assert [row[1:4] for row in rows[:2]] == [
        ("500 segments", "100", "20%"),
        ("100 hits", "1,138 places", ""),
    ]
    assert "1138%" not in repr(stats)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_database_of_recordings_is_not_empty(tmp_path, channels):
    samples = np.random.default_rng(0).standard_normal((3000, channels)).cumsum(axis=0).squeeze()
    settings = {"length": 32, "radius": 2, "normalize": "z", "channels": channels}
    with gemdb.open_series(tmp_path / "night.gem", **settings) as db:
        db.recordings.add("whole", samples)
        db.recordings.add("gaps", np.full_like(samples, np.nan))
        report = gemdb.inspect(db, sample=5)
        assert report.counts == {"series": 0, "recordings": 2, "samples": 6000}
        assert report.paragraphs()[0][0] == "night.gem: 2 recordings, 6,000 samples"
        assert report.bytes["recordings"] >= samples.nbytes
        assert [funnel[:2] for funnel in report.funnels] == [("recordings.knn", 5)]
        assert "windows of the recordings" in opening(report)

        db.recordings.remove("gaps")
        [funnel] = gemdb.inspect(db, [samples[:20], samples[:50]]).funnels
        assert sum(funnel.breakdown().values()) == (3000 - 19) + (3000 - 49)
        with pytest.raises(gemdb.InputError, match="only recordings"):
            gemdb.sweep(db)

        db.add([samples[:32], samples[32:64]])
        assert [funnel.call for funnel in gemdb.inspect(db).funnels] == ["knn", "recordings.knn"]


def test_an_empty_database_says_so(tmp_path):
    with gemdb.open(tmp_path / "empty.gem") as db:
        assert opening(gemdb.inspect(db)).startswith("The database is empty")
    with gemdb.open_series(tmp_path / "short.gem", length=8, radius=1, normalize="z") as db:
        assert "gemdb add-recording" in opening(gemdb.inspect(db))
        db.recordings.add("none", [])
        assert opening(gemdb.inspect(db)).startswith("Nothing in it is long enough")


def test_a_large_catalogue_gets_fewer_queries(songs, monkeypatch):
    monkeypatch.setattr("gemdb.lab.reports.queries.LARGE_BYTES", 0)
    assert [funnel[:2] for funnel in gemdb.inspect(songs).funnels] == [("search", 3)]


def test_fill_and_overlap_are_those_of_the_pages(series):
    [shape] = gemdb.inspect(series).indexes
    points = naive.paa(naive.normalized(naive.walks(1500, 32), "z"), 8)
    with series.snapshot() as stored:
        pages = [points[owner_of(p.ids)] for p in stored.index.segments(stored.transaction)]
    meet = [
        (a.min(axis=0) <= b.max(axis=0)).all() and (b.min(axis=0) <= a.max(axis=0)).all()
        for a in pages
        for b in pages
        if a is not b
    ]
    assert (shape.pages, shape.fill) == (len(pages), 1500 / (64 * len(pages)))
    assert shape.overlap == pytest.approx(np.mean(meet))
    means = [bound.mean for bound in shape.tightness]
    assert 0 < means[0] < means[2] < means[-1] < 1


def test_a_sample_has_true_rows_and_no_removed_ones(series):
    series.remove(range(1200))
    with series.snapshot() as stored:
        sample, ids = sample_series(stored, 100)
    assert len(set(ids)) == len(ids) == 100
    assert all(np.array_equal(series[id], row) for id, row in zip(ids, sample.rows, strict=True))
    report = gemdb.inspect(series)
    assert report.indexes[0].removed == pytest.approx(0.8)
    assert "gemdb compact" in report.advice[-1]


def test_a_stored_query_does_not_find_itself(tmp_path):
    with gemdb.open_series(tmp_path / "few.gem", length=8, radius=1, normalize=None) as db:
        db.add(naive.walks(5, 8))
        assert gemdb.inspect(db).funnels[0].stats[-1].candidates_out == 5 * 4


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_empty_and_constant_series(tmp_path, rows):
    with gemdb.open_series(tmp_path / "few.gem", length=4, radius=1, normalize="z") as db:
        db.add(np.ones((rows, 4)))
        report = gemdb.inspect(db)
    report.save(tmp_path / "page.html")
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["counts"] == {"series": rows}


@pytest.mark.parametrize("pitches", [[], [60]])
def test_a_catalogue_with_nothing_to_hum(tmp_path, pitches):
    with gemdb.open(tmp_path / "few.gem") as db:
        db.add([gemdb.Song("one", gemdb.Melody([pitch], [0.1])) for pitch in pitches])
        assert gemdb.inspect(db).funnels == []
        with pytest.raises(gemdb.InputError, match="too little"):
            gemdb.sweep(db)


def test_hums_that_are_refused_are_named(songs):
    hum = simulate_track(starter.song("ode-to-joy").melody)
    report = gemdb.inspect(songs, [hum, "missing.wav", "*UUDDUUDD"])
    assert report.funnels[0].queries == 1
    assert [reason.split(":")[0] for reason in report.refused] == ["missing.wav", "*UUDDUUDD"]
    with pytest.raises(gemdb.InputError, match="missing.wav"):
        gemdb.inspect(songs, "missing.wav")


@pytest.mark.parametrize("report", [gemdb.inspect, gemdb.sweep])
def test_bad_arguments(series, report):
    for arguments in ({"k": 0}, {"sample": 0}, {"queries": [1, 2]}, {"queries": np.ones((0, 32))}):
        with pytest.raises(gemdb.InputError):
            report(series, **arguments)
    with pytest.raises(gemdb.InputError, match="open database"):
        report("walks.gem")


@pytest.mark.parametrize(
    ("slowest", "counts", "words"),
    [
        (R_TREE, (100, 50), "as a matrix"),
        (TRANSFORMED, (100, 50), "smaller page_size"),
        (ENVELOPE, (700, 50), "more frames"),
        (LDTW, (100, 90), "smaller radius"),
        (LDTW, (1400, 1400), "close to a full scan"),
    ],
)
def test_advice_follows_the_slowest_stage(series, slowest, counts, words):
    [shape] = gemdb.inspect(series, sample=1).indexes
    flows = {
        R_TREE: (24, 24),
        PAGE_BOXES: (24, 24),
        TRANSFORMED: (1500, counts[0]),
        ENVELOPE: counts,
    }
    flows[LDTW] = counts[1], 10
    stats = Stats(Stage(name, *flow, 1 + (name == slowest)) for name, flow in flows.items())
    advice = series_advice(Funnel("knn", 1, stats), shape)
    assert f'is "{slowest}",' in advice
    assert words in advice
