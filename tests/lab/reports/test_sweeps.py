from dataclasses import replace

import numpy as np
import pytest

import gemdb
from gemdb.lab.reports import sweeps
from gemdb.lab.reports.report import Code
from gemdb.lab.reports.sweeps import Trial, choose
from tests.dtw import naive
from tests.lab.reports.conftest import opening


@pytest.fixture(autouse=True)
def small_grid(monkeypatch):
    monkeypatch.setattr(sweeps, "FRAMES", (4, 16))
    monkeypatch.setattr(sweeps, "PAGE_SIZES", (256,))
    monkeypatch.setattr(sweeps, "REPEATS", 1)


def test_layouts_keep_the_answers_and_radii_change_them(series):
    queries = naive.walks(6, 32, seed=1)
    report = gemdb.sweep(series, queries)
    assert [trial[:3] for trial in report.layouts] == [
        (frames, size, 2) for frames in (4, 8, 16) for size in (64, 256)
    ]
    assert {trial.same for trial in report.layouts} == {1}
    assert report.layouts[0].passed > report.present.passed > report.layouts[4].passed
    assert [trial.radius for trial in report.radii] == [0, 1, 2, 4]
    pairs = zip(series.knn(queries).ids, series.knn(queries, radius=0).ids, strict=True)
    assert report.radii[0].same == pytest.approx(np.mean([np.isin(*pair) for pair in pairs]))
    assert list(report.charts()) == ["sweep"]


def test_the_printed_recommendation_runs(series, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sweeps, "choose", lambda trials, present: trials[-1])
    series.remove([3, 4])
    series.set_metadata([7], {"ward": "B"})
    series.recordings.add("night", np.arange(50), metadata={"patient": 12})
    report = gemdb.sweep(series, size=200, sample=2)
    assert (report.sampled, report.queries) == (200, 2)
    assert opening(report).startswith("Use 16 frames and a page size of 256:")
    [code] = [block.text for block in report.blocks() if isinstance(block, Code)]
    exec(code, {"gemdb": gemdb})
    with gemdb.open_series("tuned.gem") as tuned:
        assert tuned.settings == series.settings | {"frames": 16, "page_size": 256}
        assert tuned.knn(series[7]).ids.tolist() == series.knn(series[7]).ids.tolist()
        assert tuned.metadata([7, 8]) == [{"ward": "B"}, {}]
        assert tuned.recordings["night"].tolist() == list(range(50))
        assert tuned.recordings.metadata("night") == {"patient": 12}


def test_a_change_must_be_worth_it():
    def trial(frames, seconds):
        return Trial(frames, 1024, 6, 3 * frames, seconds, 0, 0, 0, 1)

    present = trial(8, 1.0)
    assert choose([present, trial(4, 0.9)], present) == present
    assert choose([present, trial(16, 0.52), trial(64, 0.5)], present).frames == 16


def test_songs_get_a_page_budget(songs):
    report = gemdb.sweep(songs, sample=1, size=300)
    assert report.recommended == {"page_budget": "auto"}
    assert opening(report).startswith("Keep the default page budget")
    assert {budget.same for budget in report.budgets} == {1}
    assert list(report.charts()) == ["page budget", "sweep"]
    assert "page_budget=48)" in str(replace(report, recommended={"page_budget": 48}))


def test_series_with_channels_and_no_band_are_swept_and_inspected(tmp_path):
    options = {"length": 9, "channels": 2, "radius": None, "normalize": "z"}
    with gemdb.open_series(tmp_path, **options) as db:
        db.add(1e9 + naive.channel_walks(150, 9, 2))
        assert {trial.same for trial in gemdb.sweep(db, sample=2).layouts} == {1}
        [shape] = gemdb.inspect(db, sample=2).indexes
    assert all(0 <= bound.mean <= 1 for bound in shape.tightness)
    assert shape.tightness[-1].mean > 0
