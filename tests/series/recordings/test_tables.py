import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gemdb
from tests.dtw import naive
from tests.series.damage import damage

WALK = naive.walks(1, 450)[0]


def test_appending_and_reading_across_chunks(db):
    db.recordings.add("a", [])
    for part in np.split(WALK, [1, 100, 100, 130, 399]):
        db.recordings.append("a", part)
    assert (list(db.recordings), db.recordings.size("a"), len(db)) == (["a"], 450, 0)
    for start, stop in [(0, None), (99, 101), (100, 200), (440, 999), (460, 470), (30, 20)]:
        assert_array_equal(db.recordings.read("a", start, stop), WALK[start:stop])


def test_missing_values_are_gaps(db):
    db.recordings.add("a", np.ma.masked_equal([1, 2, 3], 2))
    db.recordings.append("a", pd.Series([None, 5], dtype="Int64"))
    assert_array_equal(db.recordings["a"], [1, np.nan, 3, np.nan, 5])


def test_replacing_removing_and_metadata(db):
    db.recordings.add("a", WALK, metadata={"lead": "II", "age": 61})
    db.recordings.set_metadata("a", {"age": None, "hz": np.int64(360)})
    db.recordings.add("b", WALK)
    assert db.recordings.metadata("a") == {"lead": "II", "hz": 360}
    with pytest.raises(gemdb.InputError, match="already"):
        db.recordings.add("a", WALK)
    db.recordings.add("a", WALK[:3], replace=True)
    assert (list(db.recordings), db.recordings.metadata("a")) == (["b", "a"], {})
    with pytest.raises(gemdb.NotFoundError):
        db.recordings.remove(["b", "c"])
    db.recordings.remove("b")
    assert ("b" in db.recordings, len(db.recordings), db.check().problems) == (False, 1, [])


@pytest.mark.parametrize(
    ("name", "samples", "message"),
    [("a", np.ones((9, 2)), "one channel"), ("a", [1, np.inf], "position 1"), (3, [1], "name")],
)
def test_refusals(db, name, samples, message):
    with pytest.raises(gemdb.InputError, match=message):
        db.recordings.add(name, samples)


def test_transactions_compaction_and_backup(db, tmp_path):
    db.recordings.add("a", WALK[:150])
    with pytest.raises(ZeroDivisionError), db.transaction():
        db.recordings.append("a", WALK)
        db.recordings.add("b", WALK)
        raise ZeroDivisionError
    db.recordings.add("large", np.zeros(100_000))
    db.recordings.remove("large")
    assert db.compact().bytes_after < 100_000
    db.backup(tmp_path / "copy")
    with gemdb.open_series(tmp_path / "copy", readonly=True) as copy:
        assert list(copy.recordings) == ["a"]
        assert_array_equal(copy.recordings["a"], WALK[:150])
        with pytest.raises(gemdb.StorageError, match="readonly"):
            copy.recordings.append("a", [1])


def test_damaged_samples_become_a_gap(db):
    db.recordings.add("a", WALK)
    damage(db, "samples", 1)
    with pytest.raises(gemdb.DamageError):
        db.recordings.knn(WALK[:9])
    assert db.check(repair=True).problems == [
        ("samples 100 to 199 of recording 'a' are damaged", "a")
    ]
    assert_array_equal(db.recordings["a"], np.where(np.arange(450) // 100 == 1, np.nan, WALK))
    assert db.check().problems == []


def test_a_damaged_record_is_never_passed_over_and_costs_no_other(db):
    db.recordings.add("a", WALK)
    db.recordings.add("b", -WALK)
    damage(db, "recordings", 0)
    with pytest.raises(gemdb.DamageError):
        db.recordings.knn(WALK[:9])
    assert db.check(repair=True).problems
    assert (list(db.recordings), db.check().problems) == (["b"], [])
    assert_array_equal(db.recordings["b"], -WALK)
