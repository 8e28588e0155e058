import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gemdb
from gemdb.series.files import read_recordings, read_series

ROWS = [[0.5, 1.5, 2.5], [3.5, 4.5, 5.5]]


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "text", "metadata"),
    [
        ("a.csv", "0.5,1.5,2.5\n\n3.5,4.5,5.5\n", {}),
        ("a.csv", "My beats\n0,5;1,5;2,5\n3,5;4,5;5,5\n", {}),
        ("a.csv", "t0,t1,t2\n0.5,1.5,2.5\n3.5,4.5,5.5", {}),
        ("a.csv", "Label,v1,v2,v3\n1,0.5,1.5,2.5\n2,3.5,4.5,5.5", {"label": [1, 2]}),
        ("a.csv", "age,t-2,t-1,t-0\n61,0.5,1.5,2.5\n70,3.5,4.5,5.5", {"age": [61, 70]}),
        ("a.csv", "up,0.5,1.5,2.5\ndown,3.5,4.5,5.5", {"label": ["up", "down"]}),
        ("a.tsv", "1\t0.5\t1.5\t2.5\n-1\t3.5\t4.5\t5.5\n", {"label": [1, -1]}),
        ("A_TRAIN.txt", "  1.0e+00  0.5 1.5 2.5\n  1.0e+00 3.5 4.5 5.5\n", {"label": [1, 1]}),
        ("a.csv", pd.DataFrame(ROWS).to_csv(), {}),
        ("a.csv", pd.DataFrame(ROWS).to_csv(index=False), {}),
        (
            "a.csv",
            pd.DataFrame(ROWS).assign(age=[61, 70], ward=["a", "b"]).to_csv(index=False),
            {"age": [61, 70], "ward": ["a", "b"]},
        ),
    ],
)
def test_a_series_in_each_row(file, name, text, metadata):
    read = read_series(file(text, name))
    assert (read.rows.tolist(), read.metadata) == (ROWS, metadata)


def test_padding_is_dropped(file):
    read = read_series(file("1\t0.5\t1.5\tNaN\n2\t3.5\t4.5\t5.5", "A_TEST.tsv"))
    assert [row.tolist() for row in read.rows] == [ROWS[0][:2], ROWS[1]]


def test_what_may_be_labels_is_settled_by_the_length_or_the_user(file):
    path = file("1,0.5,1.5\n2,3.5,4.5")
    with pytest.raises(gemdb.InputError, match="--labels"):
        read_series(path)
    options = [{"length": 2}, {"labels": True}, {"length": 3}, {"labels": False}]
    assert [read_series(path, **each).lengths() for each in options] == [{2}, {2}, {3}, {3}]


@pytest.mark.parametrize(
    "text",
    [
        "0.5\nNaN\n2.5\n",
        "0.5,NaN,2.5\n",
        "Volts\n0,5\nNA\n2,5",
        "Time (s),volts\n0,0.5\n1,\n2,2.5",
        "date,price\n2020-01-01,0.5\n2020-01-02,\n2020-01-03,2.5",
        pd.Series([0.5, None, 2.5]).to_csv(),
    ],
)
def test_a_recording_keeps_its_gap(file, text):
    assert_array_equal(read_recordings(file(text)).rows[0], [0.5, np.nan, 2.5])


@pytest.mark.parametrize("read", [read_series, read_recordings])
def test_one_channel_must_be_chosen(file, read):
    path = file("time,X,y\n0,1,2\n1,3,4")
    with pytest.raises(gemdb.InputError, match="choose among x, y with --column"):
        read(path)
    assert read(path, columns=["X"]).rows.tolist() == [[1, 3]]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "0.5\n1.5\n\n2.5", "line 3: an empty line"),
        ("a.csv", "0.5,,1\n0.5,,2", "line 1: sample 2 is missing"),
        ("a.csv", "0,1,2\n5,6,7", "header or a series"),
        ("a.npy", "0.5", "numpy.save"),
    ],
)
def test_refusals(file, name, text, message):
    with pytest.raises(gemdb.InputError, match=message):
        read_series(file(text, name))


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, 1], object))
    with pytest.raises(gemdb.InputError, match="a.npy"):
        read_series(tmp_path / "a.npy")


MOVES = np.arange(4 * 20 * 3.0).reshape(4, 20, 3)


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_an_archive_gives_its_series_and_their_labels():
    read = read_series(npz(X=MOVES, y=list("abab"), who=[[1], [1], [2], [2]], hz=50, t=range(20)))
    assert_array_equal(read.rows, MOVES)
    assert read.metadata == {"y": list("abab"), "who": [1, 1, 2, 2], "hz": [50] * 4}
    assert read.notes == ["samples from array x", "not used: t"]


def test_the_arrays_of_an_archive_may_have_to_be_chosen():
    split = npz(X_train=MOVES[:3], y_train=[7, 8, 9], X_test=MOVES[2:], y_test=[9, 7])
    with pytest.raises(gemdb.InputError, match="among x_train, y_train, x_test, y_test"):
        read_series(split)
    read = read_series(split, columns=["X_test"])
    assert (read.rows.tolist(), read.metadata) == (MOVES[2:].tolist(), {"y_test": [9, 7]})
    for moves in MOVES, MOVES[0]:
        axes = npz(b=moves[..., 1], a=moves[..., 0], c=moves[..., 2])
        for options in {"columns": list("abc")}, {"channel_names": list("abc")}:
            assert_array_equal(read_series(axes, **options).rows, moves.reshape(-1, 20, 3))


@pytest.mark.parametrize(
    ("data", "message"),
    [(npz(X=MOVES, y=np.array(list("abab"), object)), "astype"), (npz(X=MOVES)[:-30], "savez")],
    ids=["pickled", "cut off"],
)
def test_a_faulty_archive_is_refused(data, message):
    with pytest.raises(gemdb.InputError, match=message):
        read_series(data)


def test_a_tall_array_may_be_one_series_with_channels(tmp_path):
    np.save(path := tmp_path / "clip.npy", MOVES.reshape(80, 3))
    with pytest.raises(gemdb.InputError, match="--layout channels"):
        read_series(path)
    assert read_series(path, layout="channels").rows.shape == (1, 80, 3)
    assert read_series(path, length=3).rows.shape == (80, 3)


def test_neither_a_second_clock_nor_a_class_is_a_channel():
    text = "trial,move,time,seconds_elapsed,x,spare\n"
    text += "1,3,100,0,0.5,0\n1,3,101,1,1.5,0\n2,4,200,0,2.5,0\n2,4,201,1,3.5,0"
    read = read_series(text, layout="channels")
    assert read.rows.tolist() == [[[0.5, 0], [1.5, 0]], [[2.5, 0], [3.5, 0]]]
    assert (read.channel_names, read.metadata) == (
        ["x", "spare"],
        {"trial": [1, 2], "move": [3, 4]},
    )


def test_channel_names_pick_the_columns_and_their_order():
    text = "time,gyro,Y,X\n0,9,2,1\n1,8,4,3"
    lists = pd.DataFrame({"Y": [[2, 4]], "X": [[1, 3]]}).to_parquet()
    for source in text, lists:
        read = read_series(source, channels=2, channel_names=["x", "y"])
        assert read.rows.tolist() == [[[1, 2], [3, 4]]]
