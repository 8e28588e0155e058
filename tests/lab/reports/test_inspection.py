import json

import numpy as np
import pytest

import gemdb
from gemdb import starter
from gemdb.audio.simulate import simulate_track
from gemdb.index.ids import (
    owner_of,
)
from gemdb.index.results import Stage, Stats
from gemdb.lab.reports.advice import series_advice
from gemdb.lab.reports.funnel import ENVELOPE, LDTW, PAGE_BOXES, R_TREE, TRANSFORMED, Funnel
from gemdb.lab.reports.sampling import sample_series
from tests.dtw import naive


def test_counts_and_bytes_of_songs(songs):
    report = gemdb.inspect(songs, sample=2)
    notes = sum(len(line) for song in songs for line in song.lines)
    assert report.counts == {"songs": len(songs), "notes": notes}
    assert sum(report.bytes.values()) == (songs.path / "data.mdb").stat().st_size
    assert min(report.bytes.values()) >= 0
    kinds = [segment.kind for song in songs for segment in songs.segments(song.id)]
    assert {s.name: s.segments for s in report.indexes} == {k: kinds.count(k) for k in set(kinds)}
    with songs.snapshot() as snapshot:
        for cut, shape in zip(snapshot.indexes, report.indexes, strict=True):
            stored = snapshot.transaction.table(cut.index.name).size()
            assert shape.bytes == pytest.approx(stored, rel=0.01)
    assert [(funnel.call, funnel.queries) for funnel in report.funnels] == [
        ("search", 2),
        ("knn", 2),
    ]
    assert report.funnels[0].slowest.name in report.advice[0]


def test_a_large_catalogue_gets_fewer_queries(songs, monkeypatch):
    monkeypatch.setattr("gemdb.lab.reports.queries.LARGE_BYTES", 0)
    assert [funnel[:2] for funnel in gemdb.inspect(songs).funnels] == [("search", 3)]


def test_fill_and_overlap_are_those_of_the_pages(series):
    [shape] = gemdb.inspect(series).indexes
    points = naive.paa(naive.normalized(naive.walks(1500, 32), "z"), 8)
    with series.snapshot() as stored:
        pages = [points[owner_of(p.ids)] for p in stored.index.entries(stored.transaction)]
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
    assert f"is {slowest}," in advice
    assert words in advice
