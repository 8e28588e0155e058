import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import pytest

import gemdb
from gemdb.storage import Store
from tests.storage.conftest import SEEDS, Child, needs_fork


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_a_transaction_is_all_or_nothing(kind, db):
    with pytest.raises(ZeroDivisionError), db.transaction():
        kind.put(db, {50: 1})
        kind.remove(db, [0])
        assert kind.nearest(db, 1, 1)[0][0] == 50
        assert 0 not in kind.contents(db)
        raise ZeroDivisionError
    assert kind.contents(db) == SEEDS
    kind.put(db, {51: 1})
    assert kind.nearest(db, 1, 1)[0][0] == 51


def test_a_call_that_fails_in_a_transaction_undoes_only_itself(kind, db):
    with db.transaction():
        kind.put(db, {50: 1})
        with pytest.raises(gemdb.NotFoundError):
            kind.remove(db, [0, 77])
        with suppress(KeyError), db.transaction():
            kind.put(db, {51: 2})
            raise KeyError
    assert (kind.contents(db), db.check().ok) == (SEEDS | {50: 1}, True)


def test_others_neither_see_nor_wait_for_an_open_transaction(kind, db, path, tmp_path):
    def read():
        with kind.open(path) as other:
            return kind.contents(other)

    opener = "open" if kind.name == "songs" else "open_series"
    count = [sys.executable, "-c", f"import gemdb; print(len(gemdb.{opener}({str(path)!r})))"]
    with db.transaction():
        kind.put(db, {50: 1})
        assert elsewhere(partial(kind.contents, db)) == read() == SEEDS
        assert int(subprocess.check_output(count)) == len(SEEDS)
        db.backup(tmp_path / "copy")
    assert read() == Child(read).result() == SEEDS | {50: 1}
    with kind.open(tmp_path / "copy") as copy:
        assert kind.contents(copy) == SEEDS


def test_what_would_wait_for_its_own_thread_is_refused(kind, db, path):
    with kind.open(path) as other, db.transaction():
        for call in (partial(kind.put, other, {1: 1}), db.close, db.compact, other.compact):
            with pytest.raises(gemdb.BusyError):
                call()


def test_two_handles_close_apart(kind, db, path):
    other = kind.open(path)
    kind.put(other, {50: 1})
    other.close()
    other.close()
    assert kind.nearest(db, 1, 1)[0][0] == 50
    for call in (partial(len, other), partial(kind.put, other, {1: 1}), other.compact, other.check):
        with pytest.raises(gemdb.ClosedError):
            call()


def move_token(kind, db, first_key):
    """Move one item from key to key, so that every committed state holds it once."""
    for key in range(first_key, first_key + 12):
        with db.transaction():
            [(holder, _)] = kind.nearest(db, 7, 1)
            kind.remove(db, [holder])
            kind.put(db, {key: 7, key + 500: key})


def watch_token(kind, db):
    for _ in range(40):
        exact = [key for key, distance in kind.nearest(db, 7, 3) if distance < 1e-3]
        assert len(exact) == 1


def test_threads_and_processes_see_whole_transactions(kind, db, path, tmp_path):
    def in_process(work, *arguments):
        with kind.open(path) as own:
            work(kind, own, *arguments)

    kind.put(db, {50: 7})
    children = [
        Child(partial(in_process, *job)) for job in [(move_token, 1000), (move_token, 2000)]
    ]
    children.append(Child(partial(in_process, watch_token)))
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(move_token, kind, db, first) for first in (3000, 4000)]
        jobs += [pool.submit(watch_token, kind, db) for _ in range(2)]
        for number in range(3):
            db.backup(tmp_path / str(number))
            assert db.check().ok
        for job in jobs + children:
            job.result()
    assert len(db) == len(SEEDS) + 1 + 4 * 12
    for number in range(3):
        with kind.open(tmp_path / str(number)) as copy:
            assert list(kind.contents(copy).values()).count(7) == 1
            assert copy.check().ok


@pytest.mark.parametrize("disturb", ["close", "compact"])
def test_a_disturbed_query_is_right_or_raises(kind, db, disturb):
    expected = kind.nearest(db, 105, 3)
    running, stop = threading.Barrier(3), threading.Event()

    def query():
        running.wait()
        with suppress(gemdb.ClosedError):
            while not stop.is_set():
                assert kind.nearest(db, 105, 3) == expected

    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(query) for _ in range(2)]
        running.wait()
        try:
            for _ in range(3):
                getattr(db, disturb)()
        finally:
            stop.set()
        for job in jobs:
            job.result()


@needs_fork
def test_a_forked_child_must_open_again(kind, db, path):
    def child():
        for call in (partial(len, db), partial(kind.put, db, {1: 1}), db.compact):
            with pytest.raises(gemdb.ClosedError, match="fork"):
                call()
        db.close()
        with kind.open(path) as own:
            kind.put(own, {50: 1})

    Child(child).result()
    assert kind.contents(db) == SEEDS | {50: 1}


@needs_fork
def test_a_fork_leaves_the_parents_snapshot_alone(tmp_path):
    store = Store(tmp_path, "songs", create=dict)

    def write(value):
        with store.write() as transaction:
            transaction.table("t").put(0, [value] * 9000)

    def child():
        with pytest.raises(gemdb.ClosedError, match="spawn"):
            Store(tmp_path, "songs")
        loops.clear()
        store.close()
        gc.collect()

    write(0)
    loops = [store.stream(lambda snapshot: (snapshot.table("t").get(0)[0] for _ in range(99)))]
    next(loops[0])
    Child(child).result()
    for value in range(1, 9):
        write(value)
    assert set(loops[0]) == {0}
    store.close()


def test_compact_returns_the_space(kind, db):
    kind.put(db, {key: key for key in range(100, 100 + kind.bulk)})
    kind.remove(db, range(100, 100 + kind.bulk))
    expected = kind.nearest(db, 1, 5)
    before, after = db.compact()
    assert after == (db.path / "data.mdb").stat().st_size < before / 4
    assert (kind.contents(db), kind.nearest(db, 1, 5)) == (SEEDS, expected)


def test_compact_refuses_while_another_process_has_it_open(kind, db, path):
    def compact():
        with kind.open(path) as other, pytest.raises(gemdb.BusyError, match="another process"):
            other.compact()

    Child(compact).result()
    with kind.open(path) as second_handle:
        db.compact()
        assert kind.contents(second_handle) == SEEDS
    Child(compact).result()


def test_backup_overwrites_nothing(db, tmp_path):
    (tmp_path / "file").write_text("mine")
    for target in (db.path, tmp_path / "file", tmp_path):
        with pytest.raises(gemdb.InputError, match="already exists"):
            db.backup(target)
    assert (tmp_path / "file").read_text() == "mine"
