"""What other systems do, as far as it can be tried on this one."""

import ctypes
import os
from contextlib import closing

import numpy as np
import pytest

from gemdb.common import system
from gemdb.storage import tree
from gemdb.storage.datafile import write_records
from tests.conftest import WINDOWS
from tests.storage.conftest import SEEDS

posix_only = pytest.mark.skipif(WINDOWS, reason="Windows is not POSIX")


@pytest.mark.parametrize("page_size", [16384, 32768])
def test_a_file_from_a_system_with_larger_pages_works(kind, path, tmp_path, page_size):
    """LMDB gives a new file the page size of its system: 16 KiB on a Mac or a Raspberry Pi 5."""
    file = tmp_path / "moved" / "data.mdb"
    file.parent.mkdir()
    file.touch()
    write_records([], file)
    pages = np.zeros((2, page_size), np.uint8)
    pages[:, : tree.META.itemsize] = np.fromfile(file, np.uint8, tree.META.itemsize)
    metas = pages[:, : tree.META.itemsize].view(tree.META)[:, 0]
    metas["page"]["number"], metas["free"]["page_size"] = [0, 1], page_size
    pages.tofile(file)
    with kind.open(path) as db, db._store.read() as transaction:
        expected = kind.nearest(db, 1, 5)
        write_records(transaction.records.items_from(b""), file)
    with kind.open(file.parent) as db:
        assert db._store._environment.file.lmdb.stat()["psize"] == page_size
        assert kind.nearest(db, 1, 5) == expected
        kind.put(db, {50: 1})
        assert (kind.contents(db), db.check().problems) == (SEEDS | {50: 1}, [])


@posix_only
@pytest.mark.parametrize("is_taken", [True, False])
def test_the_semaphores_of_a_killed_process_are_freed(tmp_path, monkeypatch, is_taken):
    monkeypatch.setattr(system, "READER_WAIT_SECONDS", 0.01)
    libc = ctypes.CDLL(None)
    libc.sem_open.restype = ctypes.c_void_p
    libc.sem_open.argtypes = [ctypes.c_char_p, ctypes.c_int]  # The others are variadic.
    names = [f"/MDB{kind}{os.getpid()}".encode() for kind in "rw"]
    made = [libc.sem_open(name, os.O_CREAT, 0o600, int(not is_taken)) for name in names]
    try:
        header = [bytes(8), names[0].ljust(32, b"\0"), bytes(24), names[1].ljust(32, b"\0")]
        (tmp_path / "lock.mdb").write_bytes(b"".join(header))
        with closing(system.Semaphores(tmp_path / "lock.mdb")) as semaphores:
            semaphores.free_readers()
            semaphores.free_writer()
        for semaphore in map(ctypes.c_void_p, made):
            assert [libc.sem_trywait(semaphore) for _ in range(2)] == [0, -1]
    finally:
        for name in names:
            libc.sem_unlink(name)


@posix_only
def test_commits_and_new_files_get_a_full_sync_where_there_is_one(kind, db, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(
        "fcntl.fcntl", lambda file, how: synced.append((os.fstat(file).st_ino, how))
    )
    kind.remove(db, [0])
    db.backup(tmp_path / "copy")
    paths = (db.path / "data.mdb", tmp_path / "copy" / "data.mdb", tmp_path / "copy", tmp_path)
    assert synced == [(path.stat().st_ino, 51) for path in paths]


@posix_only
def test_the_locks_are_the_flocks_of_the_first_release(db):
    import fcntl

    with (db.path / "data.mdb").open("rb") as file:
        with pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_SH)
        assert db._store._environment.file.is_open_elsewhere()
