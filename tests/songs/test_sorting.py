import pytest

import gemdb

YEARS = {"a": "unknown", "b": 1999, "c": None, "d": "987", "e": [1500, 2020], "f": "About 1800"}
TITLES = dict(zip(YEARS, ["zebra", "Émile", "apple", "Eve", "Dog", "dog"], strict=True))


@pytest.fixture(scope="module")
def dated(tmp_path_factory):
    melody = gemdb.Melody([60, 62, 64, 65, 67, 69], [0.5] * 6)
    with gemdb.open(tmp_path_factory.mktemp("sorting") / "songs.gem") as db:
        db.add(gemdb.Song(id, melody, TITLES[id], {"Year": YEARS[id], "by": id}) for id in YEARS)
        yield db


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({"sort": "year"}, "debfac"),
        ({"sort": "-YEAR"}, "bedafc"),
        ({"sort": "title"}, "cefbda"),
        ({"sort": "-title"}, "adbefc"),
        ({"sort": "-id", "keyword": "dog"}, "fe"),
        ({"sort": "year", "where": {"year": range(1000, 2000)}}, "eb"),
        ({"sort": "year", "start": 2, "count": 3}, "bfa"),
    ],
)
def test_songs_sort_by_a_field(dated, options, order):
    assert "".join(song.id for song in dated.browse(**options).songs) == order


def test_the_fields_are_listed_and_a_sort_must_be_text(dated):
    assert dated.fields() == ["by", "Year"]
    with pytest.raises(gemdb.InputError, match="sort must name a field"):
        dated.browse(sort=1)
