"""What users corrected in a catalogue of format 1 outlasts the migration, and later changes."""

import lzma
import os
from pathlib import Path

import pytest

import gemdb
from gemdb.storage import Store
from tools import make_format_fixtures as fixtures

EXPECTED = {
    "replaced": ("Mine", {"composer": "Me", "year": 1824}),
    "twice": ("Second try", {"shelf": "B"}),
    "latin": ("Valse de Noël", {"composer": "Fauré"}),
}


@pytest.fixture
def old(tmp_path, tunes, monkeypatch):
    """The catalogue, as if its files had been added from `tunes`."""
    for name, content in fixtures.CORRECTED.items():
        (tunes / name).write_bytes(content)
    packed = fixtures.FOLDER / "corrected-1.mdb.xz"
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "data.mdb").write_bytes(lzma.decompress(packed.read_bytes()))
    with monkeypatch.context() as patch:
        patch.setattr("gemdb.storage.environment.FORMAT_VERSION", 1)
        store = Store(tmp_path / "old", "songs")
        with store.write() as transaction:
            files = transaction.table("file")
            for path, name, *rest in list(files.values()):
                files.delete(path)
                moved = os.path.realpath(tunes / name)
                files.put(moved, [moved, name, *rest])
        store.close()
    with gemdb.open(tmp_path / "old") as db:
        yield db


def corrections(db):
    def fields(song):
        return {name: song.metadata[name] for name in song.metadata.keys() - {"key", "metre"}}

    return {id: (db[id].title, fields(db[id])) for id in EXPECTED}


@pytest.mark.parametrize("is_read_first", [False, True])
@pytest.mark.parametrize("name", ["{}", "renamed {}"])
def test_corrections_outlast_a_change_to_their_files(old, tunes, is_read_first, name):
    assert corrections(old) == EXPECTED
    if is_read_first:
        assert old.add(tunes).added == []
        assert corrections(old) == EXPECTED
        assert old["notes"].melody == fixtures.songs()[0].melody
    for id in [*EXPECTED, "untouched"]:
        content = fixtures.CORRECTED[f"{id}.abc"].replace(b"4|\n", b"2 b2|\n")
        Path(tunes, f"{id}.abc").unlink()
        Path(tunes, name.format(f"{id}.abc")).write_bytes(content.replace(b"T:", b"T:New "))
    report = old.sync(tunes)
    assert (report.added, report.removed) == ([], [])
    assert corrections(old) == EXPECTED
    assert old["untouched"].title == "New Leap"
    assert {len(old[id].melody) for id in ("replaced", "latin")} == {30}
    assert old.check().ok


def test_a_song_that_is_removed_after_the_migration_stays_removed(old, tunes):
    old.remove("untouched")
    book = fixtures.BOOK.encode() + b"\n" + fixtures.CORRECTED["untouched.abc"]
    (tunes / "untouched.abc").write_bytes(book.replace(b"X:1\nT:Leap", b"X:3\nT:Leap"))
    assert [old[id].title for id in old.add(tunes).added] == ["Up", "Down"]
