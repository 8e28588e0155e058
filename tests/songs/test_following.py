"""A song keeps its identity and its edits, whatever happens to its file."""

import dataclasses
import io
import shutil

import pytest

import gemdb
from gemdb.songs import sources
from tests.conftest import needs_links
from tests.songs.songs import abc, melody, notes_of, song, write, write_midi


def changed(seed, title=None):
    """The tune of this seed with one other note."""
    return f"The {seed}th" if title is None else title, ["a", *notes_of(seed)[1:]]


def marks(db):
    return {each.title: each.metadata.get("mark") for each in db}


def test_a_field_stays_with_its_tune_when_another_is_put_above_it(db, tunes):
    db.add(write(tunes / "book.abc", 1, 2))
    db.update("book#1", metadata={"mark": "x"})
    assert db.add(write(tunes / "book.abc", 3, 1, 2)) == (["book#1-2"], [], [])
    assert marks(db) == {"The 1th": "x", "The 2th": None, "The 3th": None}
    assert db["book#1"].title == "The 1th"


def test_a_song_keeps_its_id_when_its_file_becomes_a_book_and_back(db, tunes):
    db.add(write(tunes / "one.abc", 1))
    db.update("one", title="Mine")
    assert db.add(write(tunes / "one.abc", 1, 2)) == (["one#2"], [], [])
    assert db.add(write(tunes / "one.abc", 2)).removed == ["one"]
    assert db.add(write(tunes / "one.abc", 2, 1)).added == ["one"]
    assert [(each.id, each.title) for each in db] == [("one#2", "The 2th"), ("one", "Mine")]


@pytest.mark.parametrize("how", ["update", "replace", "table"])
def test_what_the_user_set_outranks_the_file(db, tunes, how):
    db.add(write(tunes / "a.abc", 1))
    if how == "update":
        db.update("a", title="Mine", metadata={"year": 1824, "key": None})
    elif how == "table":
        db.add(metadata={"a.abc": {"title": "Mine", "year": 1824, "key": None}})
    else:
        db.add(dataclasses.replace(db["a"], title="Mine", metadata={"year": 1824}), replace=True)
    assert db.add(write(tunes / "a.abc", changed(1, "Theirs"))).updated == ["a"]
    assert (db["a"].title, db["a"].metadata["year"], db["a"].melody.pitches[0]) == (
        "Mine",
        1824,
        81,
    )
    assert "key" not in db["a"].metadata


def test_notes_that_the_user_replaced_outlast_the_file_too(db, tunes):
    db.add(write(tunes / "a.abc", 1))
    db.add(dataclasses.replace(db["a"], melody=melody(5)), replace=True)
    db.add(write(tunes / "a.abc", changed(1, "Theirs")))
    assert (db["a"].title, db["a"].melody) == ("Theirs", melody(5))


@pytest.mark.parametrize("title", ["The 2th", "The 1th", "Untitled"])
def test_an_unrelated_tune_saved_over_a_file_is_another_song(db, tunes, title):
    db.add(write(tunes / "song.abc", 1))
    before = db.update("song", metadata={"mark": "x"})
    report = db.add(write(tunes / "song.abc", (title, notes_of(2))))
    assert report == (["song-2"], [], []) and "another tune" in report.notices[0]
    assert (db["song"], db["song"].source) == (before, None)
    assert "mark" not in db["song-2"].metadata
    assert db.sync(tunes).removed == ["song"]


def test_a_transposed_tune_is_the_same_song(db, tunes):
    file = write(tunes / "a.abc", 1)
    db.add(file)
    file.write_text(abc(1).replace("K:C", "K:C transpose=2"))
    assert db.add(file).added == [] and len(db) == 1


def test_a_removed_song_stays_removed_until_its_file_is_added_alone(db, tunes):
    db.add(write(tunes / "book.abc", 1, 2))
    db.add(write(tunes / "one.abc", 3))
    db.remove(["book#1", "one"])
    write(tunes / "book.abc", changed(1), 2, 4)
    (tunes / "one.abc").rename(tunes / "renamed.abc")
    assert db.add(tunes).added == ["book#3"]
    assert db.sync(tunes).added == []
    assert db.add(tunes / "renamed.abc").added == ["one"]
    assert db.add(tunes, replace=True).added == ["book#1"]


@pytest.mark.parametrize("name", ["01.abc", "album/01.abc"])
def test_no_other_tune_gets_the_id_that_labels_the_hums_of_a_removed_song(db, tunes, name):
    db.add(write(tunes / "01.abc", 1))
    db.remove("01")
    assert db.add(write(tunes / name, 2)).added == ["01-2"]


def test_a_table_may_give_away_the_id_of_a_removed_song(db, tunes):
    db.add(write(tunes / "a.abc", 1))
    db.remove("a")
    assert db.add(write(tunes / "b.abc", 2), metadata={"b.abc": {"id": "a"}}).added == ["a"]
    assert db.add(tunes / "a.abc").added == ["a-2"]


def test_a_renamed_file_keeps_its_song_and_is_not_read_again(db, tunes, monkeypatch):
    db.add(write(tunes / "a.abc", 1))
    (tunes / "a.abc").rename(tunes / "b.abc")
    monkeypatch.delattr(sources.LoadedFile, "songs")
    report = db.add(tunes)
    assert (report.added, report.moved, db["a"].source) == ([], ["a"], str(tunes / "b.abc"))


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_a_tune_that_is_cut_and_pasted_takes_its_song_along(db, tunes, order):
    db.add([write(tunes / "a.abc", 1, 2), write(tunes / "b.abc", 3, 4)])
    db.update("a#2", metadata={"mark": "x"})
    write(tunes / "a.abc", 1)
    write(tunes / "b.abc", 2, 3, 4)
    for name in order:
        db.add(tunes / f"{name}.abc")
    assert sorted(each.id for each in db) == ["a#1", "a#2", "b#1", "b#2"]
    assert (db["a#2"].metadata["mark"], db["a#2"].source) == ("x", str(tunes / "b.abc"))


def test_another_version_does_not_replace_the_song_of_a_deleted_file(db, tunes):
    db.add(write(tunes / "a.abc", 1))
    (tunes / "a.abc").unlink()
    assert db.add(
        write(tunes / "b.abc", ("The 1th", notes_of(1)[:24] + notes_of(2)[:8]))
    ).added == ["b"]


def upload(name, *tunes):
    stream = io.BytesIO(abc(*tunes).encode())
    stream.name = name
    return stream


def test_bytes_text_and_open_files_are_added_as_files_are(db, tunes):
    assert db.add(abc(1)).added == ["the-1th"]
    assert db.add(abc(2).encode()).added == ["the-2th"]
    assert db.add(write_midi(tunes / "m.mid", 1).read_bytes()).added == ["song"]
    assert db.add([upload("a.abc", 3), upload("a.abc", 4)]).added == ["a", "a-2"]
    assert db.add(upload("a.abc", 3, 5)).added == ["a#2"]
    assert db.add(upload("a.abc", changed(4))).updated == ["a-2"]
    assert db.add([abc(1), upload("other.abc", 5)]).added == []
    assert {each.source for each in db} == {None}
    with pytest.raises(gemdb.InputError):
        db.add(b"MThd")


def test_a_file_that_was_first_given_as_bytes_is_not_a_second_song(db, tunes):
    db.add(upload("a.abc", 1))
    db.add(gemdb.parse_songs(abc(2).encode(), "b.abc")[0])
    db.update("b", title="Mine")
    assert db.add([write(tunes / "x.abc", 1), write(tunes / "b.abc", 2)]).added == []
    assert [(each.title, each.source) for each in db] == [
        ("The 1th", str(tunes / "x.abc")),
        ("Mine", str(tunes / "b.abc")),
    ]
    assert db.add(upload("x.abc", 1, 3)).added == ["x#2"]


def test_a_row_of_metadata_is_for_one_file(db, tunes, tmp_path):
    write(tunes / "ode.abc", 1)
    write(tunes / "folk" / "ode.abc", 2)
    for folder in tunes, tmp_path:
        (folder / "titles.csv").write_text("file,title\node.abc,Ode to Joy\n")
    db.add(tunes, metadata=tmp_path / "titles.csv")
    db.add(tunes / "folk", metadata=tunes / "titles.csv")
    db.add(metadata=tunes / "titles.csv")
    assert sorted(each.title for each in db) == ["Ode to Joy", "The 2th"]
    write(tunes / "jigs" / "x.abc", 3)
    write(tunes / "reels" / "x.abc", 4)
    report = db.add(tunes, metadata={"x.abc": {"title": "Which?"}})
    assert "fits both" in report.skipped[-1].reason and "Which?" not in marks(db)


def test_patterns_choose_among_the_files_of_a_folder(db, tunes):
    for seed, name in enumerate(["a_full.MID", "a.mid", "drafts/b_full.mid", "x/c_full.mid"]):
        write_midi(tunes / name, seed)
    assert db.add(tunes, include="*_full.mid", exclude="drafts/*") == (["a_full", "c_full"], [], [])
    (tunes / "x" / "c_full.mid").unlink()
    report = db.sync(tunes, exclude=["x", "drafts"])
    assert (report.added, report.removed) == (["a"], [])


def test_sync_follows_its_folder_and_no_other(db, tunes):
    for seed, name in enumerate("abcd"):
        write(tunes / f"{name}.abc", seed)
    db.add([tunes, song("mine", 1), write(tunes.with_name("tunes2") / "e.abc", 9)])
    shutil.rmtree(tunes.with_name("tunes2"))
    (tunes / "a.abc").unlink()
    (tunes / "b.abc").rename(tunes / "renamed.abc")
    (tunes / "c.abc").unlink()
    write(tunes / "renamed and edited.abc", changed(2, "Retitled"))
    write(tunes / "new.abc", 5)
    before = list(db)
    planned = db.sync(tunes, dry_run=True).to_json()
    assert list(db) == before
    report = db.sync(tunes)
    assert report.to_json() == planned
    assert (report.added, report.updated, report.moved, report.removed) == (
        ["new"],
        ["c"],
        ["b"],
        ["a"],
    )
    assert sorted(each.id for each in db) == ["b", "c", "d", "e", "mine", "new"]
    assert db.check().ok


@needs_links
def test_an_unplugged_disk_removes_nothing(db, tunes, tmp_path):
    db.sync(write(tunes / "a.abc", 1).parent)
    (tunes / "linked").symlink_to(write(tmp_path / "disk" / "b.abc", 2).parent)
    assert db.sync(tunes).added == ["b"]
    shutil.rmtree(tmp_path / "disk")
    assert db.sync(tunes).removed == []
    shutil.rmtree(tunes)
    with pytest.raises(gemdb.InputError, match="no such folder"):
        db.sync(tunes)
    tunes.mkdir()
    (tunes / "desktop.ini").touch()
    assert "none was removed" in db.sync(tunes).notices[0]
    assert len(db) == 2


def test_many_skips_of_one_kind_are_one_line(db, tunes):
    for number in range(5):
        (tunes / f"cover{number}.jpg").write_bytes(b"\xff\xd8")
    (tunes / "bad.mid").touch()
    first, second = db.add(tunes).refusals()
    assert "bad.mid" in first and "cover0.jpg and 4 more: not a" in second


def test_a_recording_that_was_refused_is_not_opened_again(db, tunes, monkeypatch):
    (tunes / "protected.m4a").write_bytes(bytes(range(256)) * 99)
    first = db.add(tunes)
    monkeypatch.delattr(sources.hashlib, "file_digest")
    monkeypatch.delattr(sources.LoadedFile, "songs")
    assert db.add(tunes) == first and first.refused


def test_songs_keep_the_order_of_their_fields(db):
    fields = [{"artist": "x", "year": 1}, {"year": 2, "artist": "y"}]
    db.add(song(str(seed), seed, metadata=each) for seed, each in enumerate(fields))
    assert [list(each.metadata) for each in db] == [list(each) for each in fields]
    assert db.check().ok
