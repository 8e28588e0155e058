import os
from pathlib import Path

import pytest

import gemdb
from gemdb import starter
from tests.audio.sounds import encode


@pytest.fixture
def tunes(cli):
    """A folder with two tunes and a file that is none."""
    os.mkdir("tunes")
    Path("tunes/up.abc").write_text("X:1\nT:Going Up\nK:C\nCDEF GABc|")
    Path("tunes/down.ABC").write_text("X:1\nT:Going Down\nK:C\ncBAG FEDC|")
    Path("tunes/broken.mid").write_text("not MIDI")
    return "tunes"


def ids(cli):
    return sorted(song["id"] for song in cli("list", "songs.gem", "--json").json)


def test_add_gives_counts_and_reasons(cli, tunes):
    run = cli("add", "songs.gem", tunes)
    assert run.code == 0
    assert "broken.mid: " in run.out
    assert run.out.endswith("2 added, 0 updated, 1 skipped\n")
    Path("tunes/up.abc").write_text("X:1\nK:C\nCDEF GABd|")
    assert cli("add", "songs.gem", tunes).out.endswith("1 updated, 2 skipped (1 unchanged)\n")


def test_a_bad_file_alone_or_a_missing_path_fails(cli, tunes):
    assert cli("add", "songs.gem", "tuens").code == 1
    assert not os.path.exists("songs.gem")
    for bad in ["tunes/broken.mid"], [tunes, "--track", "0"], [tunes, "--metadata", "none.csv"]:
        assert cli("add", "songs.gem", *bad).code == 1
        assert not os.path.exists("songs.gem")
    run = cli("add", "songs.gem", "tuens", "tunes/up.abc", "--json")
    assert (run.code, run.json[0]["added"]) == (1, ["up"])


def test_remove_takes_all_or_none(cli, tunes):
    cli("add", "songs.gem", tunes)
    assert cli("remove", "songs.gem", "up", "sideways").code == 1
    assert ids(cli) == ["down", "up"]
    assert cli("remove", "songs.gem", "up").out == "1 removed\n"
    assert ids(cli) == ["down"]


def test_metadata_survives_an_export(cli, tunes):
    Path("table.csv").write_text("id,title,year\nup,Ascent,1999\n")
    cli("add", "songs.gem", tunes, "--metadata", "table.csv")
    assert cli("export", "songs.gem", "out", "up").out == "1 song written to out\n"
    cli("add", "again.gem", "out", "--metadata", "out/metadata.csv")
    (song,) = cli("list", "again.gem", "--json").json
    assert (song["title"], song["metadata"]["year"], song["notes"]) == ("Ascent", "1999", 8)


def test_a_hummed_tune_is_found_by_another_hum(cli, starter_path):
    cli("backup", starter_path, "songs.gem")
    cli("remove", "songs.gem", "greensleeves")
    for seed, name in enumerate(["mine.wav", "again.wav"]):
        Path(name).write_bytes(encode(starter.hum("greensleeves", seed=seed).samples))
    cli("add", "songs.gem", "mine.wav")
    assert cli("search", "songs.gem", "again.wav", "--json").json[0]["matches"][0]["id"] == "mine"


def test_a_title_stays_text(cli):
    title = "[red]a[/b] :smile: \x1b[2J\x9b\u202e茉莉\nb"
    with gemdb.open("songs.gem") as db:
        db.add(gemdb.Song("x", starter.song("bingo").melody, title))
    assert "[red]a[/b] :smile:  [2J  茉莉 b" in cli("list", "songs.gem").out
    assert cli("list", "songs.gem", "--json").json[0]["title"] == title
    assert "[/b] " in cli("remove", "songs.gem", "[/b] ").err


def test_metadata_that_json_lacks_is_listed_as_text_and_null(cli):
    metadata = {"cover": b"png", "tempo": float("nan"), "year": 1824}
    with gemdb.open("songs.gem") as database:
        database.add(gemdb.Song("ode", gemdb.Melody([64, 65], [1, 1]), metadata=metadata))
    [song] = cli("list", "songs.gem", "--json").json
    assert song["metadata"] == {"cover": "b'png'", "tempo": None, "year": 1824}


def test_edit_and_show(cli, tunes):
    cli("add", "songs.gem", tunes)
    edits = ["--title", "Upward", "--set", "year=1824", "--set", "shelf=007", "--unset", "key"]
    assert cli("edit", "songs.gem", "up", *edits).code == 0
    [song] = cli("show", "songs.gem", "up", "--json").json
    assert (song["title"], song["source"]) == ("Upward", os.path.realpath("tunes/up.abc"))
    assert (song["metadata"]["year"], song["metadata"]["shelf"]) == (1824, "007")
    assert "key" not in song["metadata"]
    assert "8 notes" in cli("show", "songs.gem", "up").out
    assert cli("edit", "songs.gem", "up", "--set", "year").code == 2
    assert cli("edit", "songs.gem", "sideways", "--title", "x").code == 1
    assert cli("edit", "typo.gem", "up", "--title", "x").code == 3
    assert not os.path.exists("typo.gem")


def test_metadata_alone_applies_to_the_songs_that_are_there(cli, tunes):
    cli("add", "songs.gem", tunes)
    Path("titles.csv").write_text("file,title\nup.abc,Upward\n")
    assert "1 updated" in cli("add", "songs.gem", "--metadata", "titles.csv").out
    assert cli("show", "songs.gem", "up", "--json").json[0]["title"] == "Upward"


def test_sync_and_its_dry_run(cli, tunes):
    assert "added up" in cli("sync", "songs.gem", tunes, "--dry-run").out
    assert not os.path.exists("songs.gem")
    assert cli("sync", "songs.gem", tunes, "--exclude", "*.mid", "--json").json[0]["skipped"] == []
    os.remove("tunes/up.abc")
    assert "removed up" in cli("sync", "songs.gem", tunes, "--dry-run").out
    assert ids(cli) == ["down", "up"]
    assert cli("sync", "songs.gem", tunes, "--json").json[0]["removed"] == ["up"]
    assert cli("sync", "songs.gem", "unplugged").code == 1
    assert ids(cli) == ["down"]


def test_add_says_when_it_guessed_a_code_page(cli):
    title = "Во поле берёза стояла"
    Path("tune.abc").write_bytes(f"X:1\nT:{title}\nK:C\nCDEF GABc|".encode("cp1251"))
    assert "code page" in cli("add", "songs.gem", "tune.abc").out
    assert "code page" not in cli("add", "songs.gem", "tune.abc", "--encoding", "cp1251").out
    assert cli("show", "songs.gem", "tune", "--json").json[0]["title"] == title


def test_export_makes_no_folder_with_the_name_of_a_tunebook(cli, starter_path, tmp_path):
    assert "name a folder" in cli("export", starter_path, "set.abc").err
    assert not (tmp_path / "set.abc").exists()
