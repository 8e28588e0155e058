import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import gemdb
from tests.conftest import WINDOWS, needs_modes
from tests.storage.conftest import SEEDS, Child, files_in

NOBODY = 65534

deletes_open_files = pytest.mark.skipif(WINDOWS, reason="Windows deletes no file that is open")


def test_reading_makes_no_database(kind, tmp_path):
    with pytest.raises(gemdb.StorageError, match="no database at .*typo"):
        kind.open(tmp_path / "sub" / "typo", readonly=True)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    "place", [None, "", 3, "a\0b", "x" * 300, f"{__file__}/db"], ids=lambda place: repr(place)[-6:]
)
def test_an_impossible_path_is_an_error(kind, place):
    with pytest.raises(gemdb.Error):
        kind.open(place)


def test_a_readonly_handle_changes_nothing(kind, path):
    before = (path / "data.mdb").read_bytes()
    with kind.open(path, readonly=True) as db:
        for change in (lambda: kind.put(db, {1: 1}), lambda: kind.remove(db, [1]), db.compact):
            with pytest.raises(gemdb.StorageError, match="readonly=True"):
                change()
        assert (kind.contents(db), db.check().ok) == (SEEDS, True)
    assert (path / "data.mdb").read_bytes() == before


@needs_modes
def test_a_folder_that_cannot_be_written_can_be_queried(kind, path):
    with kind.open(path) as db:
        expected = kind.nearest(db, 1, 5)
        db.check()

    def read():
        if os.geteuid() == 0:  # Root may write anywhere.
            os.seteuid(NOBODY)
        with kind.open(copy) as db:
            with pytest.raises(gemdb.StorageError, match="permission"):
                kind.put(db, {1: 1})
            return kind.nearest(db, 1, 5), db.check().ok

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        shutil.copy(path / "data.mdb", copy)
        copy.chmod(0o555)
        assert Child(read).result() == (expected, True)
        assert set(files_in(copy)) == {"data.mdb"}


@pytest.mark.skipif(WINDOWS, reason="Windows mounts no network file system on a folder")
def test_a_network_file_system_is_read_and_backed_up_to_but_never_written(
    kind, db, tmp_path, monkeypatch
):
    nas = tmp_path.resolve() / "nas"
    mounts = [
        SimpleNamespace(mountpoint=at, fstype=name)
        for at, name in [("/", "ext4"), (str(nas), "nfs4")]
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: mounts)
    db.backup(nas / "copy")
    with kind.open(nas / "copy") as copy:
        assert kind.contents(copy) == SEEDS
        for change in (lambda: kind.put(copy, {1: 1}), lambda: kind.open(nas / "new")):
            with pytest.raises(gemdb.StorageError, match=r"network file system \(nfs4\)"):
                change()
    assert [file.relative_to(nas).as_posix() for file in nas.rglob("*")] == [
        "copy",
        "copy/data.mdb",
    ]
    kind.open(tmp_path / "nas-not").close()


@deletes_open_files
def test_a_database_can_be_deleted_and_made_again_while_it_is_open(kind, db, path):
    shutil.rmtree(path)
    with kind.open(path) as new:
        assert (len(new), len(db)) == (0, len(SEEDS))


@deletes_open_files
def test_no_change_goes_to_a_file_that_was_replaced(kind, path, tmp_path):
    with kind.open(path) as db:
        db.backup(tmp_path / "copy")
        shutil.rmtree(path)
        (tmp_path / "copy").rename(path)
        with pytest.raises(gemdb.StorageError, match="replaced"):
            kind.put(db, {1: 1})


@deletes_open_files
def test_no_new_handle_reads_a_data_file_that_was_replaced(kind, path, tmp_path):
    with kind.open(path) as db:
        db.backup(tmp_path / "copy")
        kind.put(db, {99: 99})
        (tmp_path / "copy" / "data.mdb").replace(path / "data.mdb")
        with pytest.raises(gemdb.StorageError, match="replaced.*close it"):
            kind.open(path)
    with kind.open(path) as db:
        assert kind.contents(db) == SEEDS


def others_may_read(file):
    return bool(file.stat().st_mode & 0o044 and file.parent.stat().st_mode & 0o011)


@needs_modes
@pytest.mark.parametrize("modes", [(0o700, 0o644), (0o755, 0o600), (0o755, 0o644)], ids=str)
def test_copies_are_as_open_as_their_source(kind, path, tmp_path, modes):
    data = path / "data.mdb"
    path.chmod(modes[0])
    data.chmod(modes[1])
    is_public = others_may_read(data)
    with kind.open(path) as db:
        db.backup(tmp_path / "copy")
        db.compact()
        db._store.salvage(db._repair)
    for file in (data, path / "damaged.mdb", tmp_path / "copy" / "data.mdb"):
        assert others_may_read(file) == is_public


@pytest.mark.skipif(not WINDOWS, reason="only Windows has access lists")
def test_a_backup_gets_the_access_list_of_its_source(db, tmp_path):
    import win32security as security

    def access(path):
        what = security.SE_FILE_OBJECT, security.DACL_SECURITY_INFORMATION
        entries = security.GetNamedSecurityInfo(str(path), *what).GetSecurityDescriptorDacl()
        return entries, {str(entries.GetAce(n)[-1]) for n in range(entries.GetAceCount())}

    everyone = security.CreateWellKnownSid(security.WinWorldSid)
    entries, _ = access(db.path)
    for number in reversed(range(entries.GetAceCount())):
        if entries.GetAce(number)[-1] == everyone:
            entries.DeleteAce(number)
    private = security.SECURITY_DESCRIPTOR()
    private.SetSecurityDescriptorDacl(True, entries, False)
    for folder in (db.path, tmp_path):  # Wine adds the parent's list even to a protected one.
        security.SetFileSecurity(str(folder), security.DACL_SECURITY_INFORMATION, private)
    db.backup(tmp_path / "copy")
    assert access(tmp_path / "copy")[1] == access(db.path)[1]
    assert str(everyone) not in access(tmp_path / "copy")[1]
