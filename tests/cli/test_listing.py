import pytest

import gemdb
from tests.songs.songs import song, write_midi


@pytest.fixture(autouse=True)
def catalogue(cli, tmp_path):
    with gemdb.open("db") as db:
        db.add(song("a", 1, title="Reel Time", metadata={"artist": "Ann", "year": "1979"}))
        db.add(song("b", 2, title="Reel", metadata={"composer": "Bo", "year": 1985}))
        db.add(write_midi(tmp_path / "copy.mid", 1))


def listed(run):
    return [song["id"] for song in run.json]


def test_list_narrows_ranks_and_names_the_source(cli, tmp_path):
    assert listed(cli("list", "db", "--keyword", "reel", "--json")) == ["b", "a"]
    assert listed(cli("list", "db", "--where", "year>=1980", "--json")) == ["b"]
    assert listed(cli("list", "db", "--keyword", "reel", "--where", "Artist=ann", "--json")) == [
        "a"
    ]
    assert cli("list", "db", "--where", "title=copy").out.rstrip().endswith("copy.mid")
    slip = cli("list", "db", "--where", "yaer=1985")
    assert slip.code == 1 and "nothing has the field 'yaer'" in slip.err


def test_the_table_groups_and_json_does_so_if_asked(cli):
    assert "also" in cli("search", "db", "copy.mid").out
    assert "also" not in cli("search", "db", "copy.mid", "--no-group").out
    [flat], [grouped] = (
        cli("search", "db", "copy.mid", "--json", *o).json for o in ([], ["--group"])
    )
    assert {match["id"] for match in flat["matches"][:2]} == {"a", "copy"}
    assert [len(match["versions"]) for match in grouped["matches"]][:1] == [1]


def test_search_takes_where_and_names_the_artist(cli):
    assert "Best match: Reel Time, by Ann" in cli("search", "db", "copy.mid", "--where", "id=a").out
    nothing = cli("search", "db", "copy.mid", "--where", "year<1900")
    assert nothing.out == "No song matches among those with year<1900.\n"


def test_duplicates(cli):
    [group] = cli("duplicates", "db", "--json").json
    assert [each["id"] for each in group["songs"]] == ["a", "copy"]
    run = cli("duplicates", "db", "copy")
    assert [line.split()[:2] for line in run.out.splitlines()[1:]] == [["1", "copy"], ["1", "a"]]
    assert cli("duplicates", "db", "b").out == "b has no other version here.\n"


def test_series_are_listed_by_where(cli):
    with gemdb.open_series("rows", length=2, radius=0, normalize=None) as db:
        db.add([[0, 1], [2, 3], [4, 5]], metadata={"age": [20, 30, 40]})
    assert listed(cli("list", "rows", "--where", "age>20", "--json")) == [1, 2]
    assert "leave --keyword out" in cli("list", "rows", "--keyword", "a").err


def test_list_names_the_main_line_and_counts_the_others(cli):
    first, *others = (song("x", seed).melody for seed in (3, 4, 5))
    with gemdb.open("db") as db:
        db.add(gemdb.Song("mix", first, "Mix", {}, "", tuple(others), ("voice", "lead", "bass")))
    assert "voice, and 2 other lines" in cli("list", "db", "--keyword", "mix").out
