"""Databases that earlier releases wrote, with `tools/make_format_fixtures.py`, still open."""

import json
import lzma
import tarfile
from pathlib import Path

import numpy as np
import pytest

import gemdb
from gemdb.storage import Store, migration
from gemdb.storage.migration import FORMAT_VERSION, Header
from tests.storage.conftest import Child, die
from tools import make_format_fixtures as fixtures

HELD = {0: 100, 1: 101, 2: 200, 3: 103, 4: 104, 6: 106, 7: 107}
FORMATS = Path(__file__).with_name("formats")
VERSIONS = sorted(int(file.name.split("-")[1].split(".")[0]) for file in FORMATS.glob("songs-*"))


@pytest.fixture(params=VERSIONS)
def version(request):
    return request.param


older_formats = pytest.mark.parametrize("version", [v for v in VERSIONS if v < FORMAT_VERSION])


def unpack(name, version, folder):
    packed = FORMATS / f"{name}-{version}.mdb.xz"
    (folder / "data.mdb").write_bytes(lzma.decompress(packed.read_bytes()))


def extract(name, version, folder):
    with tarfile.open(FORMATS / f"{name}-{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture
def folders(version, tmp_path):
    for name in "folders", "hums":
        extract(name, version, tmp_path)
    return tmp_path


@pytest.fixture
def written(version, tmp_path):
    """By name, what each of the varied databases in `tmp_path` held, as its own release read it."""
    extract("varied", version, tmp_path)
    return json.loads((tmp_path / "contents.json").read_text())


@pytest.fixture(scope="module")
def client():
    from gemdb.cluster.local import local_client

    with local_client(1) as client:
        yield client


def format_on_disk(path):
    store = Store(path, None, readonly=True)
    store.close()
    return store._environment.file.header.format


def assert_whole_catalogue(db):
    given = fixtures.songs()
    assert list(db)[:3] == given
    assert (db["book#2"].title, db["book#2"].metadata["shelf"]) == ("Corrected", "B")
    assert [song.id for song in db.browse("1824").songs] == ["full"]
    for song in given:
        for number, line in enumerate(song.lines):
            best = db.search(line, keyword=song.id)[0]
            assert (best.song, best.line) == (song, number)
    assert db.search(given[1].lines[2])[0].song == given[1]
    assert db.check().problems == []


def test_every_format_keeps_metadata_and_recordings(version, tmp_path):
    unpack("series", version, tmp_path)
    with gemdb.open_series(tmp_path) as db:
        assert db.metadata([0, 1, 2]) == [{}, {"label": "one"}, {"label": 2.5}]
        db.recordings.append("take", [9])
        found = db.recordings.knn([5, 9], where={"hz": 360})
        assert (found.offsets.tolist(), found.distances[0]) == ([4, 1], 0)


def test_every_format_opens_and_can_be_changed(kind, version, tmp_path):
    unpack(kind.name, version, tmp_path)
    for readonly in True, False:
        with kind.open(tmp_path, readonly=readonly) as db:
            assert kind.contents(db) == HELD
            assert kind.nearest(db, 200, 1) == [(2, pytest.approx(0, abs=1e-3))]
            assert 5 not in dict(kind.nearest(db, 105, 99))
    with kind.open(tmp_path) as db:
        kind.put(db, {9: 9})
        assert (kind.contents(db), db.check().problems) == (HELD | {9: 9}, [])


def test_a_read_only_catalogue_is_whole_and_stays_as_it_is(folders):
    data = folders / "songs.gem" / "data.mdb"
    before = data.read_bytes()
    with gemdb.open(data.parent, readonly=True) as db:
        assert_whole_catalogue(db)
    assert data.read_bytes() == before


def test_a_migrated_catalogue_is_whole_and_knows_its_files(folders):
    with gemdb.open(folders / "songs.gem") as db:
        assert_whole_catalogue(db)
        assert db.add(folders / "book.abc").added == []
        assert db["book#2"].title == "Corrected"
    assert format_on_disk(folders / "songs.gem") == FORMAT_VERSION


def test_kept_hums_are_read_and_still_find_their_songs(folders):
    hums = gemdb.KeptHums.beside(folders / "songs.gem")
    kept = [
        (hums.recording(id).read_text(), row["song"], row["singer"])
        for id, row in hums.rows().items()
    ]
    assert kept == fixtures.KEPT_HUMS
    with gemdb.open(folders / "songs.gem") as db:
        for id, row in hums.rows().items():
            assert db.search(hums.recording(id))[0].song.id == row["song"]


def test_a_reader_goes_on_while_its_own_process_migrates(folders):
    with gemdb.open(folders / "songs.gem", readonly=True) as reader:
        assert_whole_catalogue(reader)
        with gemdb.open(folders / "songs.gem") as writer:
            writer.remove("book#1")
        assert "book#1" not in reader
        assert_whole_catalogue(reader)


@older_formats
@pytest.mark.parametrize("step", ["header", "index"])
def test_a_migration_that_is_killed_loses_nothing(folders, version, step):
    def migrate_and_die():
        monkeypatch = pytest.MonkeyPatch()
        if step == "header":  # The last thing that a migration writes.
            monkeypatch.setattr(Header, "write", die)
        else:
            monkeypatch.setattr("gemdb.songs.writer._index", die)
        gemdb.open(folders / "songs.gem")

    with pytest.raises(AssertionError, match="died with 9"):
        Child(migrate_and_die).result()
    assert format_on_disk(folders / "songs.gem") == (
        version if step == "header" else FORMAT_VERSION
    )
    for readonly in True, False:
        with gemdb.open(folders / "songs.gem", readonly=readonly) as db:
            assert_whole_catalogue(db)


def test_processes_that_open_an_old_catalogue_at_once_can_all_write(folders):
    def add(name):
        with gemdb.open(folders / "songs.gem") as db:
            return db.add(gemdb.Song(name, fixtures.songs()[0].melody)).added

    children = [Child(lambda name=name: add(name)) for name in "abc"]
    assert [child.result() for child in children] == [["a"], ["b"], ["c"]]


@older_formats
def test_damage_is_still_reported_and_repaired_after_a_migration(folders, version, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("gemdb.storage.environment.FORMAT_VERSION", version)
        store = Store(folders / "songs.gem", "songs")
        with store.write() as transaction:
            key = next(transaction.records.keys_from(b"~notes\0"))
            transaction.records.put(key, b"\1" + transaction.records.get(key)[1:].tobytes())
        store.close()
    assert format_on_disk(folders / "songs.gem") < migration.FORMAT_VERSION
    with gemdb.open(folders / "songs.gem") as db:
        assert [problem.lost for problem in db.check(repair=True).problems] == ["plain"]
        assert list(db)[:2] == fixtures.songs()[1:]
        assert db.check().problems == []


@pytest.mark.parametrize("name", ["songs", "series", "rescaled"])
def test_a_database_holds_all_that_its_release_read_in_it(written, tmp_path, name):
    opener = gemdb.open if name == "songs" else gemdb.open_series
    for readonly in True, False:
        with opener(tmp_path / name, readonly=readonly) as db:
            assert fixtures.contents(db) == written[name]
            assert db.check().problems == []
            if not readonly:
                db.compact()
                assert fixtures.contents(db) == written[name]


@pytest.mark.parametrize("name", ["songs", "series", "rescaled"])
def test_shards_hold_all_that_their_release_read_in_them(written, client, tmp_path, name):
    opener = gemdb.cluster.open if name == "songs" else gemdb.cluster.open_series
    with opener(tmp_path / f"{name}-shards", client=client) as db:
        assert db.check().problems == []
        # One call for each of 600 series would take long, so they are read where they lie.
        if name == "series":
            db.reshard(1)
        read = db.map_shards(fixtures.contents)[0] if name == "series" else fixtures.contents(db)
    assert read == written[name]


def test_shards_are_whole_before_and_after_their_migration(folders, client):
    for readonly in True, False:
        options = {"client": client, "readonly": readonly}
        with gemdb.cluster.open(folders / "song-shards", **options) as db:
            assert_whole_catalogue(db)
            if not readonly:
                assert db.add(folders / "book.abc").added == []
                db.remove("plain")
                assert len(db) == 4
        with gemdb.cluster.open_series(folders / "series-shards", **options) as db:
            assert np.allclose([db[id] for id in db], fixtures.SERIES, rtol=0, atol=1e-7)
            assert db.metadata(range(12)) == fixtures.SERIES_METADATA
            assert db.knn(fixtures.SERIES[4], k=1, where={"even": True}).ids.tolist() == [4]
            found = db.recordings.knn(fixtures.SERIES[1], k=1, where={"hz": 360})
            assert found.offsets.tolist() == [16]
