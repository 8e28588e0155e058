import mmap
import os
import random
import re
from contextlib import closing, suppress
from functools import partial
from itertools import product

import lmdb
import numpy as np
import pytest

import gemdb
from gemdb.storage import Store, datafile, migration, tree
from tests.storage.conftest import SEEDS, Child, files_in

PAGE = mmap.PAGESIZE
TRIALS = int(os.environ.get("GEMDB_TRIALS", 40))


def spoil(path, found):
    """Flip a bit in every copy of some bytes."""
    file = path / "data.mdb"
    data = file.read_bytes()
    assert found in data
    file.write_bytes(data.replace(found, found[:-1] + bytes([found[-1] ^ 1])))


def stored_bytes(kind, seed):
    item = kind.item(seed)
    if kind.name == "songs":
        item = np.column_stack([item.pitches, item.onsets, item.durations])
    return item.tobytes()


def assert_refused_untouched(kind, path, error, message):
    (path / "lock.mdb").unlink(missing_ok=True)
    before = files_in(path)
    with pytest.raises(error, match=f"{re.escape(str(path))}.*{message}"):
        kind.open(path)
    assert files_in(path) == before


@pytest.mark.parametrize("size", [0, 10, 200, PAGE, 2 * PAGE, 3 * PAGE + 1, -PAGE, -1])
def test_a_cut_off_file_is_refused(kind, path, size):
    with kind.open(path) as db:
        db.compact()
    file = path / "data.mdb"
    file.write_bytes(file.read_bytes()[:size])
    assert_refused_untouched(kind, path, gemdb.StorageError, "(cut off|empty|start)")


def test_foreign_files_are_refused(kind, tmp_path):
    folders = [tmp_path / name for name in ("photos", "noise", "lmdb")]
    for folder in folders:
        folder.mkdir()
    (tmp_path / "photos" / "cat.jpg").write_text("cat")
    (tmp_path / "noise" / "data.mdb").write_bytes(random.Random(0).randbytes(20_000))
    with lmdb.open(str(tmp_path / "lmdb"), lib_version=0) as other, other.begin(write=True) as raw:
        raw.put(b"key", b"value")
    for folder in folders:
        assert_refused_untouched(kind, folder, gemdb.FormatError, "not a gemdb database")
    with pytest.raises(gemdb.FormatError, match="cat.jpg is a file"):
        kind.open(tmp_path / "photos" / "cat.jpg")


def test_a_newer_format_is_refused(kind, tmp_path):
    newer = migration.FORMAT_VERSION + 1
    with kind.open(tmp_path) as db, db._store.write() as transaction:
        migration.Header.read(transaction)._replace(format=newer).write(transaction)
    assert_refused_untouched(kind, tmp_path, gemdb.FormatError, f"format {newer}.*upgrade")


def test_the_other_kind_is_refused(kind, path):
    with pytest.raises(gemdb.FormatError, match=f"holds {kind.name}"):
        (gemdb.open if kind.name == "series" else gemdb.open_series)(path)


def test_damaged_data_is_named_and_dropped_by_repair(kind, path):
    spoil(path, stored_bytes(kind, SEEDS[7]))
    with kind.open(path) as db:
        with pytest.raises(gemdb.DamageError):
            kind.contents(db)
        lost = {int(problem.lost) for problem in db.check().problems if problem.lost is not None}
        assert 7 in lost
        assert db.check(repair=True).ok
        assert kind.contents(db) == {key: seed for key, seed in SEEDS.items() if key not in lost}
        assert not db.check().problems


@pytest.mark.parametrize("kind", ["songs"], indirect=True)
def test_a_song_whose_title_is_damaged_keeps_its_id_and_notes(kind, path):
    spoil(path, b"\xa8seed 107")
    with kind.open(path) as db:
        assert [problem.lost for problem in db.check(repair=True).problems] == ["7"]
        assert db["7"] == gemdb.Song("7", kind.item(107))
        assert (len(db), db.check().ok) == (len(SEEDS), True)


def test_a_damaged_index_raises_until_it_is_rebuilt(kind, path):
    store = Store(path, kind.name)
    with store.read() as transaction:
        tables = [name for name in transaction.table_names() if name.startswith("index")]
        pages = [
            max(dict(transaction.table(name).raw_items()).values(), key=len) for name in tables
        ]
    store.close()
    with kind.open(path) as db:
        expected = kind.nearest(db, 1, 5)
    for page in pages:
        spoil(path, page[:1000])
    with kind.open(path) as db:
        with pytest.raises(gemdb.DamageError):
            kind.nearest(db, 1, 5)
        report = db.check()
        assert not report.ok and all(problem.lost is None for problem in report.problems)
        db.check(repair=True)
        assert (kind.contents(db), kind.nearest(db, 1, 5)) == (SEEDS, expected)


def survive(kind, path, expected):
    """Use a damaged database. Each call is right or raises, and a repair leaves it sound."""
    try:
        db = kind.open(path)
    except gemdb.StorageError:
        return "refused"
    with db:
        with suppress(gemdb.DamageError):
            assert kind.nearest(db, 1, 5) == expected
        with suppress(gemdb.DamageError):
            assert kind.contents(db) == SEEDS
        if db.check().ok:
            assert kind.contents(db) == SEEDS
            return "unharmed"
        db.check(repair=True)
        assert not db.check().problems
        assert len(list(db)) == len(db) <= len(SEEDS)
        db.compact()
    return "repaired"


@pytest.mark.parametrize("walked_bytes", [datafile.WALKED_BYTES, 0], ids=["small", "large"])
def test_random_damage_never_crashes_or_misleads(kind, path, walked_bytes):
    with kind.open(path) as db:
        db.compact()
        expected = kind.nearest(db, 1, 5)
    sound = (path / "data.mdb").read_bytes()
    chance = random.Random(0)

    def all_trials():
        pytest.MonkeyPatch().setattr(datafile, "WALKED_BYTES", walked_bytes)
        outcomes = []
        for trial in range(TRIALS):
            data = bytearray(sound)
            page = chance.randrange(2, len(data) // PAGE) * PAGE
            start, junk = [
                (0, bytes(PAGE)),
                (0, chance.randbytes(PAGE)),
                (chance.randrange(40), chance.randbytes(1)),
                (chance.randrange(PAGE - 64), chance.randbytes(64)),
            ][trial % 4]
            data[page + start : page + start + len(junk)] = junk
            (path / "data.mdb").write_bytes(data)
            outcomes.append(survive(kind, path, expected))
        return outcomes

    assert "repaired" in Child(all_trials).result()


@pytest.mark.parametrize("kind", ["songs"], indirect=True)
def test_songs_are_salvaged_from_around_a_lost_page(kind, path, tmp_path):
    with kind.open(path) as db:
        db.compact()
    data = bytearray((path / "data.mdb").read_bytes())
    page = data.index(stored_bytes(kind, SEEDS[15])) // PAGE * PAGE
    data[page : page + PAGE] = bytes(PAGE)
    (path / "data.mdb").write_bytes(data)
    with kind.open(path) as db:
        for call in (partial(len, db), db.compact, partial(db.backup, tmp_path / "copy")):
            with pytest.raises(gemdb.DamageError):
                call()
        lost = {int(each.lost) for each in db.check(repair=True).problems if each.lost}
        assert 15 in lost and len(lost) < 10
        assert kind.contents(db) == {key: seed for key, seed in SEEDS.items() if key not in lost}
    assert (path / "damaged.mdb").read_bytes() == data


@pytest.mark.parametrize("meta", [0, 1])
@pytest.mark.parametrize("bit", [0, 1, 2, 40])
def test_a_wrong_commit_number_loses_no_commit(kind, path, meta, bit):
    with kind.open(path) as db:
        for key in (50, 51, 52):
            kind.put(db, {key: key})
    with (path / "data.mdb").open("r+b") as file:
        file.seek(meta * PAGE + tree.META.fields["transaction"][1] + bit // 8)
        flipped = file.read(1)[0] ^ 1 << bit % 8
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([flipped]))
    with kind.open(path) as db:
        with pytest.raises(gemdb.DamageError):
            len(db)
        assert "number of a commit" in db.check(repair=True).problems[0].what
        assert (kind.contents(db), db.check().ok) == (SEEDS | {50: 50, 51: 51, 52: 52}, True)


@pytest.mark.parametrize("zeroed", [slice(0, PAGE), slice(512, PAGE)], ids=["page", "end of page"])
def test_any_broken_leaf_of_a_large_file_is_an_error(tmp_path, zeroed):
    tables, keys = ["a", "m", "z"], range(600)
    with closing(Store(tmp_path, "songs", create=dict)) as store, store.write() as transaction:
        for name, key in product(tables, keys):
            transaction.table(name).put(key, "x" * 20)
    sound = (tmp_path / "data.mdb").read_bytes()

    def use(store, name):
        with store.read() as transaction:
            assert all(transaction.table(name).get(key) for key in keys)
            assert list(transaction.table(name).keys()) == list(keys)
        with store.write() as transaction:
            transaction.table(name).clear()

    def all_trials():
        pytest.MonkeyPatch().setattr(datafile, "WALKED_BYTES", 0)
        usable = []
        for start in range(0, len(sound), PAGE):
            page = bytearray(sound[start : start + PAGE])
            if page[10] != tree.LEAF or b"x" * 20 not in page:
                continue
            page[zeroed] = bytes(len(page[zeroed]))
            (tmp_path / "data.mdb").write_bytes(sound[:start] + page + sound[start + PAGE :])
            usable.append(0)
            with suppress(gemdb.DamageError), closing(Store(tmp_path, "songs")) as store:
                for name in tables:
                    with suppress(gemdb.DamageError):
                        use(store, name)
                        usable[-1] += 1
        return usable

    usable = Child(all_trials).result()
    assert len(usable) > 20 and max(usable) == 2


def test_a_value_that_claims_to_end_beyond_a_large_file_is_an_error_in_a_scan(tmp_path):
    with closing(Store(tmp_path, "songs", create=dict)) as store, store.write() as transaction:
        for name, key in product("amz", range(400)):
            transaction.table(name).put(key, "x" * (3 * PAGE if (name, key) == ("m", 205) else 20))
    data = bytearray((tmp_path / "data.mdb").read_bytes())
    for key in re.finditer(b"m\0" + (205).to_bytes(8, "big"), bytes(data)):
        data[key.start() - tree.NODE.itemsize + 3] ^= 1  # Its size grows by 16 MiB.
    (tmp_path / "data.mdb").write_bytes(data)

    def scan():
        pytest.MonkeyPatch().setattr(datafile, "WALKED_BYTES", 0)
        store = Store(tmp_path, "songs")
        with pytest.raises(gemdb.DamageError), store.read() as transaction:
            list(transaction.table("m").items())

    Child(scan).result()


def test_a_commit_is_not_lost_behind_a_damaged_last_key(tmp_path):
    with closing(Store(tmp_path, "songs", create=dict)) as store, store.write() as transaction:
        for key in range(500):
            transaction.table("middle").put(key, "old")
        transaction.table("~last").put(0, "old")
    file = tmp_path / "data.mdb"
    file.write_bytes(file.read_bytes().replace(b"~last", b">last"))  # One bit: it now sorts first.
    with closing(Store(tmp_path, "songs")) as store:
        with store.write() as transaction:
            transaction.table("middle").put(7, "new")
        with store.read() as transaction:
            assert transaction.table("middle").get(7) == "new"
