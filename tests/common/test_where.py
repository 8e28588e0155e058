import numpy as np
import pytest

import gemdb
from gemdb.common.where import parse_where

FIELDS = {
    "year": [1979, "1980", 1989.0, 1990, "unknown"],
    "day": ["2020-01-31", "2020-02-01T10:00", "2020-02-29", "2021-01-01", 7],
    "note": ["a=b", "1..2", True, 2, "007"],
}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    with gemdb.open_series(tmp_path_factory.mktemp("w"), length=4, radius=1, normalize=None) as db:
        db.add(np.eye(5, 4), metadata=FIELDS)
        yield db


@pytest.mark.parametrize(
    ("typed", "ids"),
    [
        (["year>=1980"], [1, 2, 3]),
        (["Year > 1979", "year<1990"], [1, 2]),
        (["year=1980..1989"], [1, 2]),
        (["year=1979", "year=1990"], [0, 3]),
        (["year=1979", "year>1989"], [0, 3]),
        (["year<=1989", "day>=2020-02-01"], [1, 2]),
        (["day=2020-02..2020-02"], [1, 2]),
        (["day>=2021"], [3]),
        (["day=2019..2020"], [0, 1, 2]),
        (["note=a=b"], [0]),
        (["note=1..2"], [1, 2, 3]),
        (["note=TRUE"], [2]),
        (["note=7"], []),
    ],
)
def test_typed_values_and_limits(db, typed, ids):
    assert db.select(parse_where(typed, db)).tolist() == ids


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("year", "put quotes"),
        ("year!=1980", "FIELD=VALUE"),
        ("=1980", "FIELD=VALUE"),
        ("year>198O", "needs a number"),
        ("yaer=1980", "nothing has the field 'yaer'"),
    ],
)
def test_slips_are_refused(db, typed, words):
    with pytest.raises(gemdb.InputError, match=words):
        parse_where([typed], db)
