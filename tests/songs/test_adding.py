import os
import shutil

import pytest

import gemdb
from gemdb.songs import adding
from gemdb.songs.files import KnownFile
from tests.conftest import needs_links
from tests.songs.songs import melody, song, write, write_midi


def reasons(report):
    return {os.path.basename(source): reason for source, reason in report.skipped}


def test_a_folder_is_walked_and_every_skip_has_a_reason(db, tunes):
    write_midi(tunes / "a.mid", 1)
    write_midi(tunes / "deep" / "B.MID", 2)
    write_midi(tunes / "no suffix", 3)
    write_midi(tunes / ".trash" / "c.mid", 4)
    (tunes / "bad.mid").write_bytes(b"<html>")
    (tunes / "notes.txt").write_text("buy strings")
    calls = []
    report = db.add(tunes, progress=lambda *call: calls.append(call))
    assert report.added == ["a", "B", "no suffix"]
    assert set(reasons(report)) == {".trash", "bad.mid", "notes.txt"}
    assert all(reason and str(tunes) not in reason for reason in reasons(report).values())
    assert calls == [(done, 6) for done in range(1, 7)]
    assert db["B"].melody == melody(2)


@needs_links
def test_a_walk_passes_over_circles_dead_links_and_pipes(db, tunes):
    write_midi(tunes / "deep" / "a.mid", 1)
    (tunes / "deep" / "up").symlink_to(tunes)
    (tunes / "gone.mid").symlink_to(tunes / "nowhere")
    os.mkfifo(tunes / "pipe.wav")
    report = db.add(tunes)
    assert (report.added, set(reasons(report))) == (["a"], {"gone.mid", "pipe.wav"})
    assert all(reason and str(tunes) not in reason for reason in reasons(report).values())


def test_a_file_that_was_added_on_windows_keeps_its_name():
    for source in (r"C:\Tunes\a.mid", r"\\server\share\a.mid", "/home/me/a.mid"):
        assert KnownFile(source, source).name == "a.mid"


def test_a_database_inside_the_folder_is_passed_over(tunes):
    write_midi(tunes / "a.mid", 1)
    with gemdb.open(tunes / "songs.gem") as db:
        assert db.add(tunes) == (["a"], [], [])


@pytest.mark.parametrize("name", ["bad.mid", "bad.txt", "missing.mid"])
def test_a_bad_file_raises_alone_and_is_skipped_among_others(db, tunes, name):
    if name.startswith("bad"):
        (tunes / name).write_text("nothing")
    with pytest.raises(gemdb.InputError, match=name):
        db.add(tunes / name)
    report = db.add([tunes / name, write_midi(tunes / "a.mid", 1)])
    assert (report.added, list(reasons(report))) == (["a"], [name])


@pytest.mark.parametrize("source", [None, 3, "", melody(1), [song("a", 1), 3], {"a": 1}])
def test_other_sources_are_refused(db, source):
    with pytest.raises(gemdb.InputError, match="add takes"):
        db.add(source)
    assert len(db) == 0


def test_an_unchanged_file_is_skipped_and_an_edited_one_updates(db, tunes):
    file = write_midi(tunes / "a.mid", 1)
    db.add(tunes)
    assert reasons(db.add(tunes / ".." / "tunes")) == {"a.mid": "unchanged"}
    write_midi(file, 1, notes=44)
    assert db.add(tunes) == ([], ["a"], [])
    assert list(db) == [gemdb.Song("a", melody(1, 44), chosen=db["a"].chosen)]
    assert db["a"].source == str(file)


def test_a_moved_file_is_known_and_then_followed(db, tunes):
    write_midi(tunes / "a.mid", 1)
    db.add(tunes)
    moved = tunes.rename(tunes.with_name("moved"))
    assert reasons(db.add(moved)) == {"a.mid": "unchanged"}
    write_midi(moved / "a.mid", 1, notes=44)
    assert db.add(moved).updated == ["a"]
    assert db.add(write_midi(tunes / "a.mid", 1)).added == ["a-2"]


def test_an_edited_copy_leaves_the_original_song(db, tunes):
    write_midi(tunes / "a.mid", 1)
    copy = shutil.copytree(tunes, tunes.with_name("copy"))
    assert "a copy of" in reasons(db.add([tunes, copy]))["a.mid"]
    write_midi(copy / "a.mid", 2)
    assert db.add([tunes, copy]).added == ["a-2"]
    assert db["a"].melody == melody(1)


def test_files_with_one_stem_keep_their_suffixes(db, tunes):
    db.add(song("a", 9))
    for seed in range(3):
        write_midi(tunes / str(seed) / "a.mid", seed)
    assert db.add(tunes).added == ["a-2", "a-3", "a-4"]
    db.remove("a")
    write_midi(tunes / "1" / "a.mid", 1, notes=44)
    assert db.add(tunes).updated == ["a-3"]


def test_a_file_never_overwrites_another_song_that_took_its_id(db, tunes):
    db.add(write_midi(tunes / "a.mid", 1))
    db.remove("a")
    db.add(song("a", 2))
    assert db.add(tunes / "a.mid").added == ["a-2"]
    assert db["a"].melody == melody(2)


def test_a_file_that_breaks_keeps_its_song(db, tunes):
    db.add(write_midi(tunes / "a.mid", 1))
    (tunes / "a.mid").write_bytes(b"")
    assert "empty" in reasons(db.add(tunes))["a.mid"]
    assert db["a"].melody == melody(1)


def test_an_edited_book_changes_only_the_tunes_that_differ(db, tunes):
    file = write(tunes / "b.abc", ("One", "CDEFGABc"), ("Two", "cBAGFEDC"), ("Three", "CEGcGECE"))
    assert db.add(file).added == ["b#1", "b#2", "b#3"]
    write(file, ("One", "CDEFGABc"), ("Two", "cBAGFEDD"))
    report = db.add(file)
    assert (report.added, report.updated) == ([], ["b#2"])
    assert "b#3: no longer in the file" in reasons(report)["b.abc"]
    assert [each.id for each in db] == ["b#1", "b#2"]


def test_a_taken_id_raises_and_changes_nothing(db):
    db.add(song("a", 1))
    for songs in ([song("b", 2), song("a", 3)], [song("c", 2), song("c", 3)]):
        with pytest.raises(gemdb.InputError, match="replace=True"):
            db.add(songs)
    assert list(db) == [song("a", 1)]
    assert db.add([song("a", 3), song("a", 4)], replace=True).updated == ["a", "a"]
    assert list(db) == [song("a", 4)]
    assert db.check().ok


def test_ctrl_c_keeps_what_was_read_and_the_next_run_resumes(db, tunes):
    for seed in range(5):
        write_midi(tunes / f"{seed}.mid", seed)

    def interrupt(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        db.add(tunes, progress=interrupt)
    assert db.add(tunes).added == ["3", "4"]


def test_a_stream_is_committed_as_it_comes(db, monkeypatch):
    monkeypatch.setattr(adding, "BATCH_SONGS", 4)
    seen = []
    db.add(seen.append(len(db)) or song(str(seed), seed) for seed in range(10))
    assert seen == [0] * 4 + [4] * 4 + [8] * 2


def test_the_track_is_remembered_and_can_be_changed(db, tunes):
    file = write_midi(tunes / "a.mid", 1, 2)
    db.add(file, track=2)
    assert db["a"].lines == (melody(2),)
    assert not db.add(file).updated
    db.add(write_midi(file, 1, 2, notes=44))
    assert db["a"].lines == (melody(2, 44),)
    assert db.add(file, track=1).updated == ["a"]
    assert db["a"].lines == (melody(1, 44),)


def test_metadata_updates_unchanged_files_and_outlives_an_edit(db, tunes):
    for seed, name in enumerate(["007.mid", "b.mid", "sub/b.mid"]):
        write_midi(tunes / name, seed)
    db.add(tunes)
    table = tunes / "table.csv"
    table.write_text("Tunes\n\nID;File;Title;Year\n7;;Bond;1962\n;SUB\\b.mid;Deep;\nx;;Lost;\n")
    report = db.add(tunes, metadata=table)
    assert report.updated == ["007", "b-2"]
    assert "'x'" in reasons(report)["table.csv"]
    assert db.add(write_midi(tunes / "007.mid", 0, notes=44)).updated == ["007"]
    assert (db["007"].title, db["007"].metadata["year"]) == ("Bond", "1962")
    assert db["b-2"].title == "Deep"


def test_a_table_from_pandas_on_windows(db, tunes):
    write_midi(tunes / "a.mid", 1)
    table = tunes / "table.csv"
    table.write_bytes("id,title,year,rating\na,Für Elise,1810.0,4.0\n".encode("cp1252"))
    [notice] = db.add(tunes, metadata=table).notices
    assert "table.csv was taken to be in the code page" in notice
    assert (db["a"].title, db["a"].metadata) == ("Für Elise", {"year": "1810", "rating": "4.0"})
    assert not db.add(tunes, metadata=table, encoding="cp1252").notices


@pytest.mark.parametrize("metadata", [{"set": {1}}, {1: "a"}, {"big": 2**70}, "text"])
def test_metadata_that_cannot_be_stored_is_refused(db, metadata):
    with pytest.raises(gemdb.InputError, match="metadata"):
        db.add([song("a", 1), song("b", 2, metadata=metadata)])
    assert len(db) == 0


def test_a_file_name_need_not_be_unicode(db, tunes):
    name = os.fsdecode(b"caf\xe9")
    write_midi(tunes / f"{name}.mid", 1)
    assert db.add(tunes).added == [name]
    assert (db[name].melody, db[name].title) == (melody(1), "café")
    assert not db.add(tunes).added


def test_a_bulk_load_leaves_no_free_space_unless_a_loop_is_reading(db, tmp_path, monkeypatch):
    monkeypatch.setattr(adding, "BATCH_SONGS", 100)
    songs = [song(str(seed), seed) for seed in range(1000)]
    db.add(songs)
    assert db.size() < 1.1 * db.compact().bytes_after
    with gemdb.open(tmp_path / "other") as other:
        other.add(songs[:50])
        loop = iter(other)
        next(loop)
        other.add(songs[50:])
        assert list(loop) == songs[1:50]


def test_progress_must_be_a_function(db):
    with pytest.raises(gemdb.InputError, match="progress"):
        db.add(song("a", 1), progress=True)


def test_changing_a_title_touches_no_index(db):
    def stored_indexes():
        with db.snapshot() as snapshot:
            items = snapshot.transaction.records.items_from(b"index")
            return [(bytes(k), bytes(v)) for k, v in items if bytes(k).startswith((b"index", b"~"))]

    melody = gemdb.Melody([60 + note**2 % 11 for note in range(40)], [0.4] * 40)
    db.add(gemdb.Song("a", melody, "Old", {"year": 1}))
    before = stored_indexes()
    renamed = gemdb.Song("a", melody, "New", {"place": "here"})
    assert db.add(renamed, replace=True).updated == ["a"]
    assert stored_indexes() == before != []
    assert db.search(melody, keyword="new here")[0].song == renamed
    assert db.browse("old").total == 0 and db.check().ok


@pytest.mark.parametrize("count", [10, 16])
def test_a_song_may_have_many_lines(db, count):
    lines = [
        gemdb.Melody([50 + (seed + 1) * note**2 % 19 for note in range(40)], [0.4] * 40)
        for seed in range(count)
    ]
    song = gemdb.Song("choir", lines[0], alternatives=tuple(lines[1:]))
    db.add([song, gemdb.Song("next", gemdb.Melody([60, 62, 64, 65], [1] * 4))])
    best = db.search(lines[-1], keyword="choir")[0]
    assert (best.song, best.line) == (song, count - 1)
    assert [each.id for each in db.browse("next").songs] == ["next"] and db.check().ok
