"""The map grows with the data, and a large transaction takes little memory."""

import errno
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import gemdb
from gemdb.common import system
from gemdb.storage import Store, records
from tests.storage.conftest import SEEDS

MEGABYTE = bytes(1 << 20)


@pytest.fixture(autouse=True)
def small_maps(monkeypatch):
    monkeypatch.setattr(system, "SPARE_MAP_BYTES", 0)


def map_bytes(store):
    return store._environment.file.map_bytes()


def pad(store, megabytes):
    with store.write() as transaction:
        for key in range(megabytes):
            transaction.table("padding").put_raw(key, MEGABYTE)


def grow_in_another_process(path):
    program = """if True:
        import sys, gemdb.storage
        with gemdb.storage.Store(sys.argv[1], None).write() as transaction:
            transaction.table("padding").put_raw(0, bytes(8 << 20))
    """
    subprocess.run([sys.executable, "-c", program, path], check=True)


def test_a_new_database_takes_little_more_than_its_data(kind, tmp_path):
    with kind.open(tmp_path) as db:
        assert db.size() <= 3 * 32768  # LMDB's least: three pages, of the largest size.
        pad(db._store, 8)
        assert db.size() < 10 << 20


def test_many_databases_can_be_open(tmp_path, monkeypatch):
    monkeypatch.undo()
    system.allow_many_open_files()
    with ExitStack() as stack:
        stores = [
            stack.enter_context(closing(Store(tmp_path / str(number), "songs", create=dict)))
            for number in range(150)
        ]
        assert sum(map(map_bytes, stores)) < 1 << 36  # An eighth of what a Raspberry Pi has.


def test_one_transaction_outgrows_the_map_while_others_query(kind, db):
    expected, before = kind.nearest(db, 105, 1), map_bytes(db._store)
    stop = threading.Event()

    def query():
        while not stop.is_set():
            assert kind.nearest(db, 105, 1) == expected

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(query) for _ in range(2)]
        try:
            for step in range(1, 4):
                with db.transaction():
                    kind.put(db, {1000 + step: step})
                    pad(db._store, 3**step)
                    assert kind.nearest(db, step, 1)[0][0] == 1000 + step
        finally:
            stop.set()
        for job in jobs:
            job.result()
    assert map_bytes(db._store) > 10 * before
    assert (kind.contents(db), db.check().ok) == (SEEDS | {1001: 1, 1002: 2, 1003: 3}, True)


def test_a_commit_that_needs_more_than_was_foreseen_is_tried_again(tmp_path, monkeypatch):
    monkeypatch.setattr("gemdb.storage.datafile.RECORD_BYTES", 0)
    with closing(Store(tmp_path, "songs", create=dict)) as store:
        with store.write() as transaction:
            for key in range(20_000):
                transaction.table("a table with a long name").put_raw(key)
        with store.read() as transaction:
            assert list(transaction.table("a table with a long name").keys()) == [*range(20_000)]


def test_growth_by_another_process_is_followed(kind, db, path):
    expected, before = kind.nearest(db, 1, 5), map_bytes(db._store)
    loop = iter(db)
    next(loop)
    with db._store.read():
        grow_in_another_process(path)
        assert kind.nearest(db, 1, 5) == expected  # Within a query, where the map cannot grow.
    assert kind.nearest(db, 1, 5) == expected
    assert map_bytes(db._store) > before + (7 << 20)
    kind.put(db, {50: 1})
    assert len(list(loop)) == len(SEEDS) - 1


@pytest.mark.parametrize("kind", ["songs"], indirect=True)
@pytest.mark.parametrize("disturb", [lambda db: pad(db._store, 8), gemdb.Database.compact])
def test_a_loop_keeps_its_snapshot_when_the_map_is_replaced(kind, db, disturb):
    kind.put(db, {key: key for key in range(30, 100)})
    songs, loop = list(db), iter(db)
    first = next(loop)
    kind.remove(db, range(100))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(disturb, db).result()
    assert [first, *loop] == songs


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_large_transaction_waits_on_disk(tmp_path, monkeypatch, is_shared):
    monkeypatch.setattr(records, "HELD_BYTES", 1 << 20)
    monkeypatch.setattr(records, "SPILL_FILE_BYTES", 4 << 20)
    with closing(Store(tmp_path, "songs", create=dict)) as store, ExitStack() as stack:
        if is_shared:  # As another process does that has the database open.
            stack.enter_context(closing(system.FileLock(tmp_path / "data.mdb"))).acquire(
                exclusive=False
            )
        before = (tmp_path / "data.mdb").stat()
        tracemalloc.start()
        with store.write() as transaction:
            for key in range(20):
                transaction.table("t").put_raw(key, MEGABYTE, bytes([key]))
            assert transaction.table("t").view(19).ctypes.data % 16 == 0
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 6 << 20
        assert os.path.samestat(before, (tmp_path / "data.mdb").stat()) == is_shared
        with store.read() as transaction:
            assert [value[-1] for _, value in transaction.table("t").raw_items()] == [*range(20)]
    assert all(file.suffix in (".mdb", ".lock") for file in tmp_path.iterdir())


def test_a_large_transaction_is_committed_in_place_if_a_copy_has_no_room(tmp_path, monkeypatch):
    def fill_the_disk(records, file):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(records, "HELD_BYTES", 1 << 20)
    with closing(Store(tmp_path, "songs", create=dict)) as store:
        monkeypatch.setattr("gemdb.storage.environment.write_records", fill_the_disk)
        pad(store, 3)
        with store.read() as transaction:
            assert [value for _, value in transaction.table("padding").raw_items()] == [
                MEGABYTE
            ] * 3
    assert not (tmp_path / "unfinished.mdb").exists()


def test_compact_and_repair_work_from_disk(kind, db, monkeypatch):
    monkeypatch.setattr(records, "HELD_BYTES", 0)
    monkeypatch.setattr(records, "SPILL_FILE_BYTES", 1 << 20)
    kind.remove(db, [0])
    expected = kind.contents(db), kind.nearest(db, 1, 5)
    db.compact()
    assert db.check(repair=True).problems == db.check().problems == []
    assert (kind.contents(db), kind.nearest(db, 1, 5)) == expected
