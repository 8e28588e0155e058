import pytest

import gemdb
from tests.songs.songs import melody, song

SONGS = [
    song(
        "a", 1, title="Super Trouper", metadata={"artist": "ABBA", "year": "1980", "key": "Bminor"}
    ),
    song(
        "b", 2, title="1999", metadata={"Artist": "Prince", "year": 1982, "tags": ["pop", "Funk"]}
    ),
    song("A", 3, metadata={"artist": "Björk", "year": "unknown", "tags": {"odd": 1}}),
    song("d", 4, title="Waterloo", metadata={"artist": ["Abba", "Other"], "year": 1974.0}),
    song("e", 5, metadata={"year": None, "key": "B♭ major", "composer": "Lennon; McCartney"}),
]
WHERE = [
    ({"year": range(1980, 1990)}, "ab"),
    ({"year": 1980}, "a"),
    ({"year": ["1982", 1974]}, "bd"),
    ({"year": lambda year: year < 1981}, "ad"),
    ({"artist": "abba"}, "ad"),
    ({"ARTIST": {"bjork", "prince"}}, "bA"),
    ({"artist": "abba", "year": range(1970, 1980)}, "d"),
    ({"artist": "ab"}, ""),
    ({"tags": "funk"}, "b"),
    ({"title": "super trouper"}, "a"),
    ({"title": lambda title: title.startswith("19")}, "b"),
    ({"title": "e"}, "e"),
    ({"id": ["a", "d"]}, "ad"),
    ({"year": [range(1970, 1975), 1982]}, "bd"),
    ({"composer": "mccartney"}, "e"),
    ({"key": "Bb"}, "e"),
    ({"key": "Bm"}, "a"),
    ({"key": "B"}, ""),
    ({"colour": "red"}, ""),
    ({}, "abAde"),
]


@pytest.mark.parametrize(("where", "ids"), WHERE)
def test_where_lists_and_searches_the_same_songs(db, where, ids):
    db.add(SONGS)
    assert [each.id for each in db.browse(where=where).songs] == list(ids)
    for each in SONGS:
        found = [match.song.id for match in db.search(each, where=where)]
        assert set(found) <= set(ids)
        assert (found[:1] == [each.id]) == (each.id in ids)


def test_a_keyword_and_where_both_apply_before_the_index(db):
    db.add(SONGS)
    matches = db.search(melody(4), keyword="abba", where={"year": range(1980)})
    assert [match.song.id for match in matches] == ["d"]
    assert matches.stats[0][:3] == ("keyword", 5, 1)


@pytest.mark.parametrize("where", ["year=1980", {"year": None}, {1: 2}])
def test_a_bad_where_is_refused(db, where):
    with pytest.raises(gemdb.InputError, match="where"):
        db.browse(where=where)


def test_k_counts_tunes_in_a_grouped_search(db):
    db.add([*SONGS, *(song(f"copy{n}", 1) for n in range(8))])
    first, second = db.search(db["a"], 2, group=True)
    assert (first.song.id, len(first.versions)) == ("a", 8)
    assert second.song.id in "bAde"
