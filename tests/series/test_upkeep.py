import tempfile

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import gemdb
from tests.dtw import naive
from tests.series.damage import damage

WALKS = naive.walks(1000, 16)
SETTINGS = {"length": 16, "radius": 2, "normalize": "mean", "page_size": 64}


@pytest.fixture(autouse=True)
def small_records(monkeypatch):
    monkeypatch.setattr("gemdb.series.rows.CHUNK_BYTES", 100 * (8 + 4 * 16))
    monkeypatch.setattr("gemdb.series.rows.CHUNK_PAIRS", 30)


@pytest.fixture
def db(tmp_path):
    """Ids 10 to 999, of which 10 has been replaced."""
    with gemdb.open_series(tmp_path / "db", **SETTINGS) as db:
        db.add(WALKS)
        db.remove(range(10))
        db.add(WALKS[0], ids=10, replace=True)
        yield db


@pytest.mark.parametrize(
    ("table", "position"), [("index", 0), ("index", 1), ("index", -1), ("ids", 3), ("tally", 0)]
)
def test_damage_to_what_is_derived_loses_nothing(db, table, position):
    before = db.knn(WALKS[0], 1000)
    damage(db, table, position)
    report = db.check()
    assert not report.ok
    assert all(problem.lost is None for problem in report.problems)
    assert db.check(repair=True).ok
    assert db.check().problems == []
    assert db.knn(WALKS[0], 1000).ids.tolist() == before.ids.tolist()
    assert (db[10] == WALKS[0]).all()
    assert db.add(WALKS[0]).tolist() == [1000]


def test_damaged_rows_are_named_and_only_a_repair_drops_them(db):
    damage(db, "rows", 2)
    assert [problem.lost for problem in db.check().problems] == [*range(200, 300), None]
    for call in (lambda: db[250], lambda: db.knn(WALKS[250]), db.compact):
        with pytest.raises(gemdb.DamageError):
            call()
    db.check(repair=True)
    assert list(db) == [*range(10, 200), *range(300, 1000)]
    assert db.knn(WALKS[999], 1).ids.tolist() == [999]
    assert db.check().problems == []


def test_compacting_returns_space_and_a_backup_is_whole(db, tmp_path):
    db.remove(range(100, 1000))
    db.backup(tmp_path / "copy")
    before, after = db.compact()
    assert after < before / 4
    with gemdb.open_series(tmp_path / "copy") as copy:
        assert list(copy) == list(db) == list(range(10, 100))
        assert copy.knn(WALKS[500]).ids.tolist() == db.knn(WALKS[500]).ids.tolist()


class AgainstADictionary(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.db = gemdb.open_series(f"{self.folder.name}/db", **SETTINGS)
        self.rows = {}
        self.rng = np.random.default_rng(0)

    def teardown(self):
        assert self.db.check().problems == []
        self.db.close()
        self.folder.cleanup()

    @rule(count=st.sampled_from([1, 30, 400]), explicit=st.booleans())
    def add(self, count, explicit):
        rows = naive.walks(count, 16, self.rng)
        given = self.rng.permutation(2000)[:count] if explicit else None
        self.rows.update(zip(self.db.add(rows, given, replace=True).tolist(), rows, strict=True))

    @rule(share=st.sampled_from([0.01, 0.5, 1]))
    def remove(self, share):
        unwanted = [id for id in self.rows if self.rng.random() < share]
        self.db.remove(unwanted)
        for id in unwanted:
            del self.rows[id]

    @rule()
    def compact(self):
        self.db.compact()

    @rule()
    def reopen(self):
        self.db.close()
        self.db = gemdb.open_series(self.db.path)

    @invariant()
    def agrees(self):
        assert (list(self.db), len(self.db)) == (sorted(self.rows), len(self.rows))
        for id in list(self.rows)[::97]:
            assert (self.db[id] == self.rows[id]).all()
        rows = np.reshape(list(self.rows.values()), (-1, 16))
        distances = naive.ldtw(WALKS[0], rows, 2, normalize="mean")
        naive.assert_scan_agrees(self.db.knn(WALKS[0]), list(self.rows), distances, 10)


TestAgainstADictionary = AgainstADictionary.TestCase
TestAgainstADictionary.settings = settings(max_examples=15, stateful_step_count=12)
