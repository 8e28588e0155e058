import pytest

import gemdb
from gemdb.index.ids import song_number_of
from gemdb.songs.keywords import CHUNK_SONGS
from gemdb.songs.narrowing import Narrowing
from tests.songs.songs import melody, song


def found(db, keyword):
    with db.snapshot() as snapshot:
        return [
            snapshot.song(song_number_of(owner)).id
            for owner in snapshot.owners_matching(Narrowing.of(keyword, None))
        ]


@pytest.mark.parametrize(
    ("text", "keyword"),
    [
        ("Frère Jacques", "FRERE"),
        ("Fre\u0300re Jacques", "jacques frère"),
        ("Die Straße", "strasse"),
        ("Ёлочка", "елочка"),
        ("Οδός", "ΟΔΟΣ"),
        ("İstanbul'da", "istanbulda"),
        ("小星星", "星星"),
        ("Oh! Susanna", '"oh, susanna"'),
        ("Don’t stop", "don't"),
        ("Søren Łukasz", "soren lukasz"),
        ("one\ntwo", "two"),
    ],
)
def test_a_keyword_finds_any_text_in_any_case(db, text, keyword):
    db.add(song("1", 1, title=text))
    db.add([song("2", 2, lyrics=text), song("3", 3, metadata={"tags": [text]}), song("4", 4)])
    db.add(song(text, 5))
    assert found(db, keyword) == ["1", "2", "3", text]


def test_every_word_must_be_in_one_song(db):
    db.add([song("a", 1, title="red fox"), song("b", 2, title="blue hen", metadata={"year": 1901})])
    assert (found(db, "red hen"), found(db, "1901 hen"), found(db, "year")) == ([], ["b"], [])
    assert (found(db, " "), found(db, "?")) == (["a", "b"], [])


def test_all_lines_match_until_their_song_is_removed(db):
    db.add(song(f"s{seed}", seed) for seed in range(CHUNK_SONGS + 2))
    db.add(gemdb.Song("trio", melody(1), alternatives=(melody(2), melody(3))))
    assert found(db, "trio") == ["trio"] * 3
    db.remove(["trio", "s128"])
    assert (found(db, "trio"), found(db, "s128"), found(db, "s129")) == ([], [], ["s129"])


def test_the_exact_title_then_whole_words_in_titles_then_the_rest(db):
    db.add(
        [
            song("parts", 1, title="Justice for the Young Men"),
            song("words", 2, title="Alone", lyrics="just you and me"),
            song("long", 3, title="You and Me (Just the Two of Us)"),
            song("short", 4, title="Just Me—Just You"),
            song("none", 5, title="Just You"),
            song("exact", 6, title="Just You, Just Me"),
        ]
    )
    for keyword in "Just You, Just Me", "just you just me":
        listed = [each.id for each in db.browse(keyword).songs]
        assert listed == ["exact", "short", "long", "words", "parts"]
    assert [each.id for each in db.browse("just you just me", start=1, count=1).songs] == ["short"]


def test_a_song_without_a_title_ranks_by_its_id(db):
    db.add([song("melodeon", 1), song("ode-to-joy", 2), song("ode", 3)])
    assert [each.id for each in db.browse("ode").songs] == ["ode", "ode-to-joy", "melodeon"]


@pytest.mark.parametrize(
    "address", ["https://youtu.be/xAbbA1", "www.abba.example", "tunes.example.org/abba/1"]
)
def test_web_addresses_are_not_searched(db, address):
    db.add(song("linked", 1, metadata={"source": f"from {address} (thanks)", "band": "AC/DC"}))
    db.add([song("hymn", 2, title="Sabbath"), song("pop", 3, metadata={"artist": "ABBA"})])
    assert [each.id for each in db.browse("abba").songs] == ["pop", "hymn"]
    assert found(db, "thanks ac/dc") == ["linked"]
