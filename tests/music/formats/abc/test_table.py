import pytest

import gemdb
from gemdb.music.read import read_songs

TABLE = """\
tune_id,setting_id,name,type,meter,mode,abc,date,username
1,1,Cooley's,reel,4/4,Edorian,"|:EBBA B2 EB|
cF:|",2001-05-14 18:45:18,Ann
1,12342,"Sí Bheag, 100%",waltz,3/4,Dmajor,"FG|
K:Gminor
BE|",2004-01-01 00:00:00,
2,7,Blank,jig,6/8,Gmajor,,2004-01-01 00:00:00,Ann
"""


def test_each_row_is_a_tune_and_other_columns_are_metadata():
    (reel, waltz), (failure,), *_ = read_songs(TABLE.encode(), "tunes.csv")
    assert (reel.id, reel.title, waltz.title) == ("tunes#1", "Cooley's", "Sí Bheag, 100%")
    assert reel.metadata == {
        "key": "Edor",
        "metre": "4/4",
        "rhythm": "reel",
        "tune_id": "1",
        "setting_id": "1",
        "date": "2001-05-14 18:45:18",
        "username": "Ann",
    }
    assert reel.melody.pitches.tolist() == [64, 71, 71, 69, 71, 64, 71, 73, 66] * 2
    assert waltz.melody == gemdb.Melody([66, 67, 70, 63], [0.25] * 4)
    assert (waltz.id, failure.id) == ("tunes#12342", "tunes#7")


@pytest.mark.parametrize(
    "saved",
    [
        TABLE.replace("\n", "\r\n").encode("cp1252"),
        TABLE.replace(",", "\t").replace("Bheag\t", "Bheag,").encode("utf-16"),
        ("My tunes\n\n" + TABLE.replace("abc", "ABC")).encode("utf-8-sig"),
        TABLE.replace(",", ";").replace("Bheag;", "Bheag,").encode(),
        TABLE.replace("|\n", "|\\n").replace("minor\n", "minor\\n").encode(),
    ],
    ids=range(5),
)
def test_a_table_reads_the_same_however_it_was_saved(saved):
    assert read_songs(saved, "tunes.csv").songs == read_songs(TABLE.encode(), "tunes.csv").songs


@pytest.mark.parametrize(
    "table",
    [
        'abc\n"X:5\nT:Up\nM:2/4\nK:Bm\nFGAB|"\n',
        'title,key,abc\nUp,C,"X:5\nT:Up\nM:2/4\nK:Bm\nFGAB|"\n',
        "Title,Key,Mode,Metre,abc\nUp,B,minor,2/4,FGAB|\n",
        "name,key,meter,abc\nUp,Bm,2/4,FGAB\n",
    ],
)
def test_a_cell_may_hold_a_whole_tune_or_music_alone(table):
    (song,) = read_songs(table.encode(), "tunes.csv").songs
    assert (song.title, song.metadata) == ("Up", {"key": "Bm", "metre": "2/4"})
    assert song.melody.pitches.tolist() == [66, 67, 69, 71]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("name,abc\nUp,FGAB|\n", "no K: line"),
        ("name,key,meter,abc\nUp,G,06-Aug,FGAB|\n", "line 2: .* metre into a date"),
        ("name,key,abc\n" + "Up,G,F|\n" * 100_100, "100,000 tunes"),
    ],
    ids=range(3),
)
def test_nothing_is_guessed(table, cause):
    with pytest.raises(gemdb.InputError, match=cause):
        read_songs(table.encode(), "tunes.csv")
