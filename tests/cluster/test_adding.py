import shutil
import wave

import numpy as np
import pytest

import gemdb
from gemdb import starter
from tests.songs.test_random_changes import follow_random_changes
from tests.storage.test_damage import spoil


def tune(notes, number=1):
    return f"X:{number}\nT:Tune {number}\nM:4/4\nL:1/4\nK:C\n{notes}|{notes}|GFED|C4|\n\n"


@pytest.fixture
def both(client, tmp_path):
    with (
        gemdb.open(tmp_path / "one") as one,
        gemdb.cluster.open(tmp_path / "many", shards=2, client=client) as many,
    ):
        yield one, many


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "tunes"
    files = {
        "air.abc": tune("CDEF"),
        "book.abc": tune("EGAB", 1) + tune("cBAG", 2) + tune("CEGc", 3),
        "copy/air.abc": tune("CDEF"),
        "other/air.abc": tune("GABc"),
        "broken.mid": "MThd",
        "notes.txt": "not a song",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def add_to_both(both, source, **options):
    expected, report = (db.add(source, **options) for db in both)
    assert report[:2] == expected[:2]
    assert sorted(report.skipped) == sorted(expected.skipped)
    assert list(both[1]) == list(both[0])
    return report


def test_files_are_known_again_as_in_one_database(both, folder):
    assert add_to_both(both, folder).added == ["air", "book#1", "book#2", "book#3", "air-2"]
    assert add_to_both(both, folder).added == []
    (folder / "book.abc").write_text(tune("EGAB", 1) + tune("cBAG", 2).replace("|", "c|", 1))
    assert add_to_both(both, folder).updated == ["book#2"]
    moved = shutil.move(folder, folder.with_name("moved"))
    assert add_to_both(both, moved)[:2] == ([], [])
    both[1].reshard(3)
    titled = add_to_both(both, moved, metadata={"air-2": {"title": "Second"}, "none": {"a": 1}})
    assert titled.updated == ["air-2"]
    assert both[1].check().ok


def test_a_recording_is_transcribed_and_a_bad_file_alone_raises(both, folder):
    hum = starter.hum("ode-to-joy")
    with wave.open(str(folder / "sung.wav"), "wb") as file:
        file.setparams((1, 2, hum.rate, 0, "NONE", ""))
        file.writeframes((hum.samples * 20000).astype(np.int16).tobytes())
    assert add_to_both(both, folder / "sung.wav").added == ["sung"]
    for db in both:
        with pytest.raises(gemdb.InputError, match="tunes/broken.mid: "):
            db.add(folder / "broken.mid")


def test_a_refused_change_reaches_no_shard(both, songs):
    many = both[1]
    many.add(songs[:10])
    with pytest.raises(gemdb.InputError, match="is taken; pass replace=True"):
        many.add(songs[9:30])
    with pytest.raises(gemdb.InputError, match="is taken"):
        many.add([*songs[10:30], songs[10]])
    with pytest.raises(gemdb.NotFoundError):
        many.remove([*(song.id for song in songs[:10]), "unknown"])
    assert not hasattr(many, "transaction")
    assert list(many) == songs[:10]


def test_batches_in_flight_see_each_other(both, songs, monkeypatch):
    monkeypatch.setattr("gemdb.songs.adding.BATCH_SONGS", 2)
    changed = [gemdb.Song(song.id, song.melody, "Changed") for song in songs[:12]]
    stream = [song for pair in zip(songs[2:14], changed, strict=True) for song in pair] + songs[:3]
    assert len(add_to_both(both, stream, replace=True).added) == 14


def test_an_embedded_database_is_split_with_the_files_that_it_knows(client, folder, tmp_path):
    with gemdb.open(tmp_path / "one") as one:
        one.add(folder)
        with gemdb.cluster.split(one.path, tmp_path / "many", shards=2, client=client) as many:
            (folder / "other/air.abc").write_text(tune("GABc").replace("|", "c|", 1))
            (folder / "new.abc").write_text(tune("FACF"))
            assert add_to_both((one, many), folder)[:2] == (["new"], ["air-2"])
        with pytest.raises(gemdb.InputError, match="already exists"):
            gemdb.cluster.split(one.path, tmp_path / "many", shards=2, client=client)


def test_damage_to_the_list_of_files_is_found_and_repaired(both, folder):
    many = both[1]
    many.add(folder / "air.abc")
    spoil(many.path / "files.gem", b"tunes/air.abc")
    assert many.check().problems[0].what.startswith("files.gem: ")
    many.check(repair=True)
    assert many.check().ok
    assert many.add(folder / "book.abc").added == ["book#1", "book#2", "book#3"]


def test_shards_follow_files_as_one_database_does(both, tmp_path):
    follow_random_changes(both[1], tmp_path / "tunes", seed=1, steps=8)
