import signal

import pytest

import gemdb
from tests.storage.conftest import SEEDS, Child, die
from tools import kill_writer


def test_a_killed_writer_loses_nothing(kind, tmp_path):
    assert set(kill_writer.run(kind, 6, 0, tmp_path)) == set(kill_writer.ACTIONS)


def test_a_writer_that_dies_in_a_transaction_frees_the_lock(kind, db, path):
    def write():
        with kind.open(path) as other, other.transaction():
            kind.put(other, {99: 99})
            die()

    with pytest.raises(AssertionError, match="died with 9"):
        Child(write).result()
    kind.put(db, {98: 98})
    assert kind.contents(db) == SEEDS | {98: 98}


def test_a_database_that_was_never_finished_is_made_again(kind, tmp_path):
    (tmp_path / "unfinished.mdb").write_bytes(b"half")
    with kind.open(tmp_path) as db:
        assert len(db) == 0


def test_a_full_disk_is_an_error_that_loses_nothing(kind, path, tmp_path):
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")

    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        _, unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        with kind.open(path) as db:
            resource.setrlimit(resource.RLIMIT_FSIZE, (12_288, unlimited))
            many = {key: key for key in range(kind.bulk)}
            for change in (
                lambda: kind.put(db, many),
                db.compact,
                lambda: db.backup(tmp_path / "b"),
            ):
                with pytest.raises(gemdb.StorageError, match="disk is full"):
                    change()
                assert kind.contents(db) == SEEDS
            resource.setrlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
            kind.put(db, {99: 99})
            db.backup(tmp_path / "b")

    Child(fill).result()
    with kind.open(path) as db:
        assert (kind.contents(db), db.check().ok) == (SEEDS | {99: 99}, True)
