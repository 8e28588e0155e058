from pathlib import Path

import numpy as np
import pytest

import gemdb
from tests.dtw import naive

WALKS = naive.walks(30, 12)
LONG = naive.walks(1, 500, seed=1)[0]
NEW = ("--radius", 2, "--normalize", "z")


@pytest.fixture
def filled(cli):
    """Thirty series with labels from 0 to 2, and the recording `7`."""
    np.savetxt("A_TRAIN.tsv", np.column_stack([np.arange(30) % 3, WALKS]), delimiter="\t")
    np.save("7.npy", LONG[:300])
    assert cli("add-series", "db", "A_TRAIN.tsv", *NEW, "--set", "site=007").out == (
        f"A_TRAIN.tsv: read 30 series of 12 samples, values {WALKS.min():.10g} to "
        f"{WALKS.max():.10g}; "
        f"a series a row, from the columns {', '.join(map(str, range(2, 14)))}; "
        "metadata: label\nA_TRAIN.tsv: 30 added of length 12, ids 0 to 29\n"
    )
    assert cli("add-recording", "db", "7.npy", "--set", "hz=360").out == (
        f"7.npy: read 1 series of 300 samples, values {LONG[:300].min():.10g} to "
        f"{LONG[:300].max():.10g}\n7: 300 samples\n"
    )


def test_knn(cli, filled):
    options = ("-k", 3, "--where", "label=1", "--where", "Label=2", "--exclude", 1, "--radius", 1)
    answers = cli("knn", "db", "A_TRAIN.tsv", *options, "--json", "--paths").json
    order = naive.ldtw(WALKS[1], WALKS, 1, normalize="z").argsort()
    assert [match["id"] for match in answers[1]["matches"]] == [i for i in order[1:] if i % 3][:3]
    assert answers[2]["matches"][0] == {
        "id": 2,
        "distance": 0,
        "metadata": {"label": 2, "site": "007"},
        "path": [[i, i] for i in range(12)],
    }
    np.savetxt("query.csv", WALKS[4])
    assert cli("knn", "db", "query.csv", "--within", 0).out.split()[4:7] == ["1", "4", "0"]
    assert cli("knn", "db", "query.csv", "--where", "site=7").out == "No match.\n"
    assert "nothing has the field" in cli("knn", "db", "query.csv", "--where", "lable=1").err


def test_append_and_locate(cli, filled):
    np.savetxt("more.csv", LONG[300:])
    np.save("query.npy", LONG[280:320])
    assert "--append" in cli("add-recording", "db", "more.csv", "--name", "7").err
    said = cli("add-recording", "db", "more.csv", "--name", 7, "--append").out
    assert said.splitlines()[1:] == ["7: 500 samples"]
    [answer] = cli("locate", "db", "query.npy", "-k", 1, "--json").json
    assert answer["matches"] == [
        {"recording": "7", "offset": 280, "distance": 0, "metadata": {"hz": 360}}
    ]
    [answer] = cli("locate", "db", "query.npy", "--within", 99, "-k", 2, "--json", "--paths").json
    assert len(answer["matches"]) == 2
    assert answer["matches"][0]["path"] == [[i, i] for i in range(40)]


def test_list_remove_and_check(cli, filled):
    assert "--kind" in cli("remove", "db", 7).err
    assert cli("remove", "db", 1, "unknown").code == 1
    assert cli("remove", "db", *range(2, 30), "--kind", "series").out == "28 removed\n"
    assert cli("list", "db", "--json").json == [
        {"id": 0, "metadata": {"label": 0, "site": "007"}},
        {"id": 1, "metadata": {"label": 1, "site": "007"}},
        {"recording": "7", "samples": 300, "metadata": {"hz": 360}},
    ]
    assert cli("remove", "db", 7, 0).code == 0
    assert cli("list", "db").out.split() == ["id", "metadata", "1", "label=1,", "site=007"]
    assert cli("check", "db").out == "No damage found.\n"


def test_a_long_table_gives_a_recording_for_each_id(cli):
    Path("ward.csv").write_text("id;t;kg\n007;0;1.050\n007;1;980\n007;3;7\n8;1;5\n8;0;4\n")
    assert "--decimal" in cli("add-recording", "db", "ward.csv", *NEW).err
    said = cli("add-recording", "db", "ward.csv", *NEW, "--decimal", ",").out
    assert "2 series of 2 to 4 samples, values 4 to 1050, 1 missing" in said
    assert cli("list", "db", "--json").json == [
        {"recording": "ward/007", "samples": 4, "metadata": {"id": "007"}},
        {"recording": "ward/8", "samples": 2, "metadata": {"id": "8"}},
    ]


def test_channels_and_no_band(cli):
    Path("a.ts").write_text("@classLabel true a b\n@data\n1,2,2,3:0,0,0,1:a\n3,2,1,1:5,6,7,8:b\n")
    Path("query.csv").write_text("time,x,y\n0,1,0\n1,1,0\n2,2,0\n3,3,1\n")
    said = cli("add-series", "db", "a.ts", "--radius", "none", "--normalize", "none").out
    assert "2 series of 4 samples in 2 channels" in said
    for options, distance in ((), 0), (("--radius", 0), 1):
        [answer] = cli("knn", "db", "query.csv", "-k", 1, "--json", *options).json
        assert answer["matches"] == [{"id": 0, "distance": distance, "metadata": {"label": "a"}}]
    assert cli("add-recording", "db", "query.csv").out.endswith("query: 4 samples\n")
    [answer] = cli("locate", "db", "query.csv", "--json").json
    assert [(match["offset"], match["distance"]) for match in answer["matches"]] == [(0, 0)]
    assert cli("knn", "db", "query.csv", "--radius", "wide").code == 2


def test_large_values_are_stored_exactly(cli):
    Path("pressure.csv").write_text("100000000.25\n100000001.5\n100000000.75\n")
    assert cli("add-series", "db", "pressure.csv", *NEW).code == 0
    with gemdb.open_series("db") as db:
        assert db[0].tolist() == [100000000.25, 100000001.5, 100000000.75]


def test_bad_input_leaves_nothing_behind(cli):
    Path("ragged.csv").write_text("0.5,1.5,2.5\n0.5,1.5\n")
    np.save("channels.npy", np.zeros((4, 20, 3)))
    assert "--radius" in cli("add-series", "db", "ragged.csv").err
    assert "--rescale" in cli("add-series", "db", "ragged.csv", *NEW).err
    np.save("one.npy", np.zeros(20))
    for command in ("add-series", "add-recording"):
        assert "1 channel, not 3" in cli(command, "db", "channels.npy", "one.npy", *NEW).err
    assert not Path("db").exists()
    assert cli("add-series", "db", "ragged.csv", *NEW, "--rescale").code == 0
    with gemdb.open_series("db") as db:
        assert db[1].tolist() == [0.5, 1.5]


def write_clip(name, clip, order):
    """A table of `clip`, whose channels x, y and z are written in this `order`."""
    Path(name).parent.mkdir(exist_ok=True)
    columns = clip[:, ["xyz".index(channel) for channel in order]]
    np.savetxt(name, columns, delimiter=",", header=",".join(order), comments="")


def test_channels_are_matched_by_name_and_a_clip_remembers_its_file(cli):
    clips = WALKS.reshape(10, 12, 3)
    write_clip("walk/1.csv", clips[0], "xyz")
    write_clip("run/1.csv", clips[1], "zyx")
    write_clip("run/2.csv", clips[2], "yzx")
    cli("add-series", "db", "walk/1.csv", "run/1.csv", "--layout", "channels", *NEW)
    cli("add-series", "db", "run/2.csv")
    cli("add-recording", "db", "run/2.csv")
    with gemdb.open_series("db") as db:
        assert db.channel_names == ["x", "y", "z"]
        assert np.array_equal([db[0], db[1], db[2], db.recordings["2"]], clips[[0, 1, 2, 2]])
        assert [each["file"] for each in db.metadata([0, 1, 2])] == [
            "walk/1.csv",
            "run/1.csv",
            "2.csv",
        ]
    write_clip("query.csv", clips[1], "yxz")
    [best] = cli("knn", "db", "query.csv", "-k", 1, "--json").json[0]["matches"]
    assert (best["id"], best["distance"]) == (1, 0)
    assert "give the files in it" in cli("add-series", "db", "run").err


def test_a_query_is_shown_with_its_label(cli, filled):
    run = cli("knn", "db", "A_TRAIN.tsv", "-k", 1)
    assert "query 4 (label=1)" in run.out and "read 30 series" in run.err


def test_knn_points_to_locate(cli):
    np.save("night.npy", LONG)
    cli("add-recording", "db", "night.npy", *NEW)
    assert "gemdb locate" in cli("knn", "db", "night.npy").err


@pytest.mark.parametrize("names", ["xy", ["x"], ["x", "x"], [1, 2]])
def test_each_channel_needs_its_own_name(tmp_path, names):
    with pytest.raises(gemdb.InputError, match="channel_names"):
        gemdb.open_series(
            tmp_path / "db", length=4, radius=1, normalize="z", channels=2, channel_names=names
        )
