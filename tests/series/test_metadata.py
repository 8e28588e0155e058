import tempfile
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from gemdb.common.where import parse_where
from tests.dtw import naive
from tests.series.damage import damage

WALKS = naive.walks(1200, 12)
SETTINGS = {"length": 12, "radius": 3, "normalize": "z"}
FRAME = pd.DataFrame({"label": ["a", "b", None] * 400, "size": np.arange(1200) % 10})
FILTERS = [
    ({}, lambda row: True),
    ({"label": "a"}, lambda row: row.get("label") == "a"),
    ({"size": {1, 2.0}}, lambda row: row["size"] in (1, 2)),
    ({"size": range(8, 99)}, lambda row: row["size"] >= 8),
    ({"label": str.islower, "size": np.int8(3)}, lambda row: "label" in row and row["size"] == 3),
    ({"colour": "red"}, lambda row: False),
]


@pytest.fixture
def db(tmp_path):
    with gemdb.open_series(tmp_path / "db", **SETTINGS) as db:
        db.add(WALKS, metadata=FRAME)
        yield db


@given(
    st.sampled_from(FILTERS), st.sampled_from([1, 7, 2000]), st.integers(0, 3), st.integers(0, 99)
)
def test_filters_apply_before_the_search(case, k, radius, seed):
    (where, passes), random = case, np.random.default_rng(seed)
    ids = random.permutation(5000)[:1200]
    rows = [{f: v for f, v in row.items() if pd.notna(v)} for row in FRAME.to_dict("records")]
    kept = [place for place in range(200, 1200) if passes(rows[place])]
    with tempfile.TemporaryDirectory() as folder, gemdb.open_series(folder, **SETTINGS) as db:
        with db.transaction():
            db.add(WALKS, ids, metadata=FRAME)
            db.remove(ids[:100])
        options = {"radius": radius, "where": where, "exclude": ids[100:200]}
        distances = naive.ldtw(WALKS[150], WALKS[kept], radius, normalize="z")
        naive.assert_scan_agrees(db.knn(WALKS[150], k, **options), ids[kept], distances, k)
        assert set(db.within(WALKS[150], 2, **options).ids) == set(ids[kept][distances <= 2])
        assert db.metadata(ids[100:]) == rows[100:]


def test_filters_follow_every_change(db):
    where = {"label": "new"}
    assert db.select(where).tolist() == []
    db.set_metadata([700, 3], {"label": "new", "size": [None, 1.5]})
    assert db.select(where).tolist() == [3, 700]
    assert db.metadata([700, 3]) == [{"label": "new"}, {"label": "new", "size": 1.5}]
    db.add(WALKS[0], 3, replace=True)
    db.remove(range(4, 600))
    db.compact()
    assert (db.metadata(3), db.knn(WALKS[0], where=where).ids.tolist()) == ({}, [700])
    db.add(WALKS[:2], metadata=[{"label": "new"}, {"ok": True}])
    assert db.select(where).tolist() == [700, 1200]


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"label": [1, 2, 3]}, "3 values for 2"),
        ([{"label": 1}], "1 rows"),
        (["a", "b"], "by field name"),
        ({"wait": np.timedelta64(5, "ns")}, "text, a number"),
        ({"big": 2**70}, "text, a number"),
    ],
)
def test_bad_metadata_adds_nothing(db, metadata, message):
    with pytest.raises(gemdb.InputError, match=message):
        db.add(WALKS[:2], metadata=metadata)
    assert len(db) == 1200


def test_unknown_ids(db):
    for call in (lambda: db.metadata(1200), lambda: db.set_metadata([0, 1200], {"size": 7})):
        with pytest.raises(gemdb.NotFoundError):
            call()
    assert db.metadata(0) == {"label": "a", "size": 0}


def test_damage_is_named_and_costs_no_series(db):
    damage(db, "metadata", 1)
    with pytest.raises(gemdb.DamageError):
        db.select({"size": 1})
    [problem] = db.check(repair=True).problems
    assert "ids 512 to 1023" in problem.what
    assert (len(db), db.metadata([511, 512])) == (1200, [{"label": "b", "size": 1}, {}])
    assert db.check().problems == []


def test_the_path_of_a_result(db):
    expected = gemdb.warping_path(WALKS[0], WALKS[5], radius=1, normalize="z")
    assert db.warping_path(WALKS[0], 5, radius=1).tolist() == expected.tolist()


def test_pandas_objects_are_series(db):
    for query in (pd.Series(WALKS[4]), pd.DataFrame({"volts": WALKS[4]}), iter(WALKS[4])):
        assert db.knn(query, 1, exclude=pd.Index([1])).ids.tolist() == [4]
    assert db.knn(pd.Series(list(WALKS[:2])), 1).ids.tolist() == [[0], [1]]
    with pytest.raises(gemdb.InputError, match="one channel"):
        db.add(WALKS[:3].T)


DAYS = [date(2024, 2, 28), None, date(2024, 3, 1)]
TIMES = [datetime(2024, 2, 28), None, datetime(2024, 3, 1, 9, 30, 0, 5)]


@pytest.mark.parametrize(
    "form",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: {name: pa.chunked_array([each]) for name, each in columns.items()},
        lambda columns: {name: pl.Series(each) for name, each in columns.items()},
        lambda columns: columns | {"day": np.array(DAYS, "M8[D]"), "at": np.array(TIMES, "M8[ns]")},
    ],
)
def test_dates_and_the_tables_of_other_libraries(tmp_path, form):
    with gemdb.open_series(tmp_path / "dated", length=2, radius=0, normalize=None) as db:
        db.add(
            np.zeros((3, 2)), metadata=form({"day": DAYS, "at": TIMES, "site": ["a", "b", None]})
        )
        assert db.metadata([0, 1, 2]) == [
            {"day": DAYS[0], "at": TIMES[0], "site": "a"},
            {"site": "b"},
            {"day": DAYS[2], "at": TIMES[2]},
        ]
        for where, ids in [
            ({"day": DAYS[2]}, [2]),
            ({"day": "2024-03-01"}, [2]),
            ({"at": [DAYS[0], np.datetime64(TIMES[2])]}, [0, 2]),
            ({"at": DAYS[2]}, []),
            ({"day": lambda day: day < date(2024, 3, 1)}, [0]),
            (parse_where(["at>=2024-03"], db), [2]),
        ]:
            assert db.select(where).tolist() == ids


def test_a_table_whose_index_has_the_ids_in_another_order_is_refused(tmp_path):
    pandas = pytest.importorskip("pandas")
    table, ids = pandas.DataFrame({"label": list("cab")}, index=[2, 0, 1]), [0, 1, 2]
    with gemdb.open_series(tmp_path / "db", length=2, radius=0, normalize=None) as db:
        with pytest.raises(gemdb.InputError, match="another order"):
            db.add(np.zeros((3, 2)), ids, metadata=table)
        db.add(np.zeros((3, 2)), ids, metadata=table.set_axis(ids))
        assert db.select({"label": "c"}).tolist() == [0]
        with pytest.raises(gemdb.InputError, match="another order"):
            db.set_metadata(ids, {"label": table["label"]})
        db.set_metadata(ids, table.loc[ids])
        assert db.select({"label": "c"}).tolist() == [2]
