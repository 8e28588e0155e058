import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import gemdb
from tests.dtw.naive import walks

ODE = "E E F G G F E D C C D E E D D"


@pytest.fixture
def series_path(tmp_path):
    with gemdb.open_series(tmp_path / "walks.gem", length=8, radius=1, normalize="z") as database:
        database.add(walks(100, 8))
    return tmp_path / "walks.gem"


def test_inspect_takes_a_folder_of_hums(cli, starter_path):
    Path("hums").mkdir()
    Path("hums/ode.txt").write_text(ODE)
    Path("hums/empty.wav").touch()
    run = cli("inspect", starter_path, "hums", "--html", "page.html")
    assert run.code == 0
    assert all(words in run.out for words in ("your 1 hum", "empty.wav", "Tightness", "slowest"))
    assert Path("page.html").read_text("utf-8").count("<img") == 3


def test_series_queries_come_from_arrays_or_tables(cli, series_path):
    queries = walks(3, 8, seed=1)
    np.save("q.npy", queries)
    np.savetxt("q.csv", queries, delimiter=";", header="my queries")
    np.savetxt("one.txt", queries[0])
    array, table, both = (
        cli("inspect", series_path, *files, "--json").json[0]
        for files in (["q.npy"], ["q.csv"], ["q.npy", "one.txt"])
    )
    assert array["indexes"] == table["indexes"]
    assert (array["funnels"][0]["queries"], both["funnels"][0]["queries"]) == (3, 4)
    np.savetxt("Walks_TEST.tsv", np.c_[[1, 2, 1], queries], delimiter="\t")
    labelled = cli("inspect", series_path, "Walks_TEST.tsv", "--json").json[0]
    assert labelled["indexes"] == array["indexes"]
    Path("bad.npy").write_text("not an array")
    assert "bad.npy: not as numpy.save" in cli("inspect", series_path, "bad.npy").err


def test_recordings_alone_take_queries_of_any_length(cli):
    np.savetxt("night.txt", walks(1, 2000)[0])
    np.savetxt("beat.txt", walks(1, 40, seed=1)[0])
    assert (
        cli("add-recording", "night.gem", "night.txt", "--radius", 2, "--normalize", "z").code == 0
    )
    out = " ".join(cli("inspect", "night.gem", "beat.txt").out.split())
    assert out.startswith("night.gem: 1 recording, 2,000 samples")
    assert "1,961 windows of the recordings" in out


def test_a_query_has_the_channels_of_the_database(cli):
    rows = walks(60, 16).reshape(30, 2, 16).transpose(0, 2, 1)
    with gemdb.open_series("pen.gem", length=16, radius=1, normalize="z", channels=2) as database:
        database.add(rows)
    np.savetxt("q.csv", np.c_[range(16), rows[0]], delimiter=",", header="time,x,y", comments="")
    [funnel] = cli("inspect", "pen.gem", "q.csv", "--json").json[0]["funnels"]
    assert (funnel["queries"], funnel["full_scan"]) == (1, 30)


def test_sweep(cli, series_path):
    [report] = cli("inspect", series_path, "--sweep", "--json").json
    with gemdb.open_series("tuned.gem", **report["recommended"]) as tuned:
        assert tuned.length == 8


def test_each_shard_gets_a_report_and_a_page(cli, series_path, monkeypatch):
    def map_shards(database, function):
        monkeypatch.delattr(gemdb.SeriesDatabase, "map_shards")
        return [function(database), function(database)]

    monkeypatch.setattr(gemdb.SeriesDatabase, "map_shards", map_shards, raising=False)
    assert len(cli("inspect", series_path, "--json", "--html", "page.html").json) == 2
    assert sorted(map(str, Path().glob("*.html"))) == ["page-1.html", "page.html"]


def test_explain(cli, starter_path):
    [report] = cli("explain", starter_path, ODE, "--song", "ode-to-joy", "--json").json
    assert report["matches"] == cli("search", starter_path, ODE, "--json").json[0]["matches"]
    assert report["expected"]["rank"] == 1
    assert "no song has the id" in cli("explain", starter_path, ODE, "--song", "ode").err


def test_only_pages_need_the_lab_extra(cli, starter_path, monkeypatch):
    for name in ("matplotlib", "matplotlib.figure", "sklearn"):
        monkeypatch.setitem(sys.modules, name, None)
    for command in (["inspect", starter_path, "--sample", 1], ["explain", starter_path, ODE]):
        assert cli(*command).code == cli(*command, "--json").code == 0
        refused = cli(*command, "--html", "page.html")
        assert (refused.code, refused.out) == (4, "")


def test_a_forgotten_page_name_overwrites_no_hum(cli, starter_path):
    Path("hum.wav").write_text("precious")
    assert "must end in .html" in cli("inspect", starter_path, "--html", "hum.wav").err
    assert Path("hum.wav").read_text() == "precious"


def test_the_script_is_the_command(series_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["inspect_index.py", str(series_path)])
    with pytest.raises(SystemExit):
        runpy.run_path(
            str(Path(__file__).parents[2] / "tools/inspect_index.py"), run_name="__main__"
        )
    assert "walks.gem: 100 series" in capsys.readouterr().out
