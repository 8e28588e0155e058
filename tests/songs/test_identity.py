"""Which known tune a changed one is, where versions of one tune compete or much has changed."""

import dataclasses
import random

import pytest

from gemdb.songs import adding
from tests.conftest import needs_links
from tests.songs.songs import LETTERS, abc, melody, notes_of, write, write_midi

KESH = notes_of(1) + notes_of(2)


def setting(number, changes=8):
    """Another version of one tune, under the same title."""
    notes, dice = list(KESH), random.Random(number)
    for at in dice.sample(range(32), changes):
        notes[at] = dice.choice([letter for letter in LETTERS if letter != notes[at]])
    return "Kesh jig", notes


def mark(db, id):
    return db.update(id, metadata={"mark": "x"})


def marked(db):
    return [song for song in db if "mark" in song.metadata]


@pytest.fixture(params=["one batch", "a batch a file"])
def batches(request, monkeypatch):
    if request.param == "a batch a file":
        monkeypatch.setattr(adding, "BATCH_SONGS", 1)


@pytest.mark.parametrize("changes", [1, 8])
def test_a_renamed_file_keeps_its_song_from_a_new_version(db, tunes, batches, changes):
    db.add(write(tunes / "m.abc", ("Kesh jig", KESH)))
    before = mark(db, "m")
    (tunes / "m.abc").rename(tunes / "z.abc")
    write(tunes / "a.abc", setting(2, changes))
    assert db.sync(tunes).added == ["a"]
    assert marked(db) == [before]


def test_numbered_versions_may_move_up_for_a_new_first(db, tunes, batches):
    db.add([write(tunes / f"kesh{n}.abc", setting(n)) for n in (1, 2)])
    before = list(map(mark, [db, db], ["kesh1", "kesh2"]))
    for number, version in enumerate([3, 1, 2], 1):
        write(tunes / f"kesh{number}.abc", setting(version))
    assert db.sync(tunes).added == ["kesh1-2"]
    assert marked(db) == before


@pytest.mark.parametrize("changes", [1, 8])
def test_two_versions_may_swap_their_files(db, tunes, batches, changes):
    one, other = setting(1, changes), setting(2, changes)
    db.add([write(tunes / "a.abc", one), write(tunes / "b.abc", other)])
    before = mark(db, "a")
    db.add([write(tunes / "a.abc", other), write(tunes / "b.abc", one)])
    assert marked(db) == [before] and len(db) == 2
    assert db["a"].source == str(tunes / "b.abc")


@pytest.mark.parametrize("changes", [1, 8])
def test_one_of_a_books_versions_may_move_to_another_file(db, tunes, changes):
    one, other, third = (setting(number, changes) for number in (1, 2, 3))
    db.add(write(tunes / "book.abc", one, other))
    before = mark(db, "book#1")
    write(tunes / "book.abc", other)
    write(tunes / "a.abc", third, one)
    assert db.sync(tunes).added == ["a#1"]
    assert marked(db) == [before]


def test_a_copy_that_was_made_before_an_edit_is_the_new_song(db, tunes):
    db.add(write(tunes / "m.abc", ("Kesh jig", KESH)))
    for name in "az":
        write(tunes / f"{name}.abc", ("Kesh jig", KESH))
    write(tunes / "m.abc", setting(1, changes=1))
    assert db.sync(tunes)[:2] == (["a", "z"], ["m"])


@pytest.mark.parametrize("name", ["book.abc", "other.abc"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_a_later_version_inherits_nothing_from_one_that_is_gone(db, tunes, name, is_removed):
    db.add(write(tunes / "book.abc", setting(1), 5))
    mark(db, "book#1")
    if is_removed:
        db.remove("book#1")
    db.add(write(tunes / "book.abc", 5))
    write(tunes / name, setting(2), 5 if name == "book.abc" else 6)
    db.sync(tunes)
    assert db.browse("kesh").total == 1 and marked(db) == []


CHANGES = {
    "its title and three notes": abc(("Kesh", setting(1, changes=3)[1])),
    "its title and key": abc(("Kesh in D", KESH)).replace("K:C", "K:C transpose=2"),
    "its title and a second part": abc(("Kesh, whole", KESH + notes_of(3) + notes_of(4))),
    "no title, and half of its notes": abc(("", KESH[:32])),
    "no title, and every eighth note, as when a recording is encoded again": abc(
        ("", ["a" if at % 8 == 3 else note for at, note in enumerate(KESH)])
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["a.abc", "renamed.abc"])
def test_a_song_outlasts_several_changes_at_once(db, tunes, change, name):
    db.add(write(tunes / "a.abc", ("Kesh jig", KESH)))
    (tunes / "a.abc").unlink()
    (tunes / name).write_text(CHANGES[change])
    assert db.sync(tunes) == ([], ["a"], [])


def test_a_song_outlasts_a_new_part_that_is_taken_for_its_melody(db, tunes):
    file = write(tunes / "a.abc", ("Air", KESH))
    db.add(file)
    descant = " ".join(notes_of(7) + notes_of(8))
    file.write_text(file.read_text().replace("K:C\n", f"K:C\nV:1\n{descant}\nV:2\n"))
    before = db["a"].melody
    assert db.add(file) == ([], ["a"], []) and db["a"].melody != before


def test_the_chosen_track_goes_with_a_file_that_replaces_another(db, tunes):
    db.add(write_midi(tunes / "1.mid", 1, 2), track=2)
    db.add(write_midi(tunes / "2.mid", 3, 4), track=1)
    before = mark(db, "1")
    (tunes / "2.mid").rename(tunes / "3.mid")
    (tunes / "1.mid").rename(tunes / "2.mid")
    db.sync(tunes)
    assert [song.melody for song in marked(db)] == [before.melody] and len(db) == 2


def test_many_files_may_be_renamed_and_edited_at_once(db, tunes):
    for seed in range(250):
        write(tunes / f"old{seed}.abc", ("", notes_of(seed)))
    db.add(tunes)
    for seed in range(250):
        (tunes / f"old{seed}.abc").unlink()
        write(tunes / f"new{seed}.abc", ("", ["a", *notes_of(seed)[1:]]))
    assert db.sync(tunes).added == []
    assert all(song.source.endswith(f"new{song.id[3:]}.abc") for song in db)


@needs_links
def test_links_to_a_file_may_come_and_go(db, tunes, tmp_path):
    (tunes / "link.abc").symlink_to(write(tmp_path / "far.abc", 1))
    (tunes / "z.abc").symlink_to(write(tunes / "a.abc", 2))
    assert db.sync(tunes).added == ["a", "link"]
    assert db.sync(tunes).moved == []
    (tunes / "z.abc").unlink()
    (tunes / "link.abc").rename(tunes / "renamed.abc")
    assert db.sync(tunes).removed == [] and len(db) == 2


def test_notes_that_the_user_gave_outlast_their_file(db, tunes):
    db.add([write(tunes / "a.abc", 1), write(tunes / "b.abc", 2)])
    db.add(dataclasses.replace(db["a"], melody=melody(5)), replace=True)
    (tunes / "a.abc").unlink()
    assert db.sync(tunes).removed == []
    assert (db["a"].melody, db["a"].source) == (melody(5), None)
    assert db.add(write(tunes / "a.abc", 1)).added == []
    assert (db["a"].melody, db["a"].source) == (melody(5), str(tunes / "a.abc"))


def test_the_title_in_a_files_row_is_not_for_every_tune_of_a_book(db, tunes):
    rows = {"a.abc": {"title": "Mine", "shelf": "B"}}
    db.add(write(tunes / "a.abc", 1), metadata=rows)
    report = db.add(write(tunes / "a.abc", 1, 2), metadata=rows)
    assert "several tunes" in report.skipped[0].reason
    db.add(tunes, metadata=rows)
    db.add(metadata=rows)
    assert [(s.title, s.metadata["shelf"]) for s in db] == [("Mine", "B"), ("The 2th", "B")]


def test_the_row_of_an_id_is_not_for_an_id_that_is_spelled_alike(db, tunes):
    for seed, name in enumerate(["007", "7", "Ode", "x/ode", "08"]):
        write(tunes / f"{name}.abc", seed)
    rows = {id: {"mark": id} for id in ("7", "ode", "8")}
    for source in tunes, None, tunes / "007.abc":
        db.add(source, metadata=rows)
        assert sorted(song.id for song in marked(db)) == ["08", "7", "ode"]


@pytest.mark.parametrize("how", ["deleted", "removed"])
def test_the_row_of_a_song_that_is_gone_is_not_for_its_namesake(db, tunes, how):
    rows = {"ode.abc": {"mark": "x"}}
    write(tunes / "folk" / "ode.abc", 2)
    db.sync(write(tunes / "ode.abc", 1).parent, metadata=rows)
    if how == "deleted":
        (tunes / "ode.abc").unlink()
    else:
        db.remove(marked(db)[0].id)
    for _ in range(2):
        db.sync(tunes, metadata=rows)
        db.add(metadata=rows)
    assert len(db) == 1 and marked(db) == []


def test_a_field_is_edited_under_its_name_in_any_letter_case(db, tunes):
    db.add(write(tunes / "a.abc", 1), metadata={"a": {"artist": "x"}})
    song = db.update("a", metadata={"Artist": "y", "KEY": None, "Title": "Mine"})
    assert (song.title, song.metadata) == ("Mine", {"artist": "y"})
