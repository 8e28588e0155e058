import pytest

import gemdb
from gemdb.music.read import read_songs, score_format
from tests.music.scores import pitches, song

HEAD = "#TITLE:Beetlebum\n#ARTIST:Blur\n#BPM:60\n"  # A beat lasts a quarter of a second.
BODY = ": 0 2 0 Hel\n* 2 2 2 lo\n: 4 4 4  world\n- 9\n: 10 1 -1 a\n: 11 1 0 ~\n: 12 4 2 gain\nE\n"
PITCHES = [60, 62, 64, 59, 60, 62]
ONSETS = [0, 0.5, 1, 2.5, 2.75, 3]


def chart(text, **options):
    return song(text, "song.txt", **options)


def sung(start, notes, word="la"):
    return "".join(f": {start + 2 * i} 2 {note} {word} \n" for i, note in enumerate(notes)) + "-\n"


def test_a_chart_gives_its_notes_words_and_fields():
    found = chart(f"{HEAD}#YEAR:1997\n#GENRE:Rock\n#MP3:a.mp3\n#EDITION:\n{BODY}: 20 1 5 ignored")
    assert found.melody == gemdb.Melody(PITCHES, [0.5, 0.5, 1, 0.25, 0.25, 1], ONSETS)
    assert (found.title, found.lyrics) == ("Beetlebum", "Hello world\nagain")
    assert found.metadata == {"artist": "Blur", "year": 1997, "genre": "Rock"}


@pytest.mark.parametrize(
    "content",
    [
        (HEAD + BODY).replace("\n", "\r\n").encode("utf-8-sig"),
        (HEAD + BODY).replace("\n", "\r").encode(),
        (HEAD + BODY).encode("utf-16"),
        f"\n# title : Beetlebum\n#artist:Blur\n\n#Bpm: 60,0\n\n{BODY[:-2]}".encode(),
        (HEAD + BODY.replace(": 0 2 0 ", ":\t0  2\t0\t").replace("- 9", "-9 10")).encode(),
        f"#VERSION:2.0.0\n{HEAD.replace('60', '240')}{BODY}".encode(),
    ],
    ids=range(6),
)
def test_a_chart_reads_the_same_however_it_was_saved(content):
    assert chart(content) == chart(HEAD + BODY)


@pytest.mark.parametrize(
    ("header", "given", "guessed"),
    [
        ("#ENCODING:CP1251\n", None, None),
        ("#encoding:CP1252\n", "cp1251", None),
        ("#ENCODING:Auto\n", None, "cp1251"),
        ("", None, "cp1251"),
    ],
)
def test_an_encoding_is_given_or_declared_or_else_detected(header, given, guessed):
    text = f"#TITLE:Калинка\n{header}#BPM:60\n: 0 1 0 ма\n: 1 1 2 линка\n: 2 1 0  моя\n"
    (found,), _, encoding, _ = read_songs(text.encode("cp1251"), "song.txt", encoding=given)
    assert (found.title, found.lyrics, encoding) == ("Калинка", "малинка моя", guessed)


def test_the_gap_and_the_tempo_may_have_decimal_commas():
    found = chart(f"#BPM:7,5\n#GAP:1500,5\n{BODY}")
    assert found.melody.onsets.tolist() == pytest.approx([1.5005 + 8 * time for time in ONSETS])


def test_a_chart_that_begins_before_its_recording_is_moved_to_zero():
    assert chart(f"{HEAD}#GAP:-700\n{BODY}").melody.onsets.tolist() == pytest.approx(ONSETS)


def test_the_tempo_may_change():
    found = chart(HEAD + BODY.replace("- 9", "- 9\nB 10 30"))
    assert found.melody.onsets.tolist() == [0, 0.5, 1, 2.5, 3, 3.5]


def test_a_relative_chart_counts_beats_from_each_line_and_for_each_singer():
    body = "P1\n: 0 1 0 a\n- 2 4\n: 0 1 2 b\n- 2 8\nP2\n: 8 1 4 c\nP1\n: 1 1 5 d\n"
    found = chart(f"{HEAD}#RELATIVE:Yes\n{body}")
    assert found.melody.onsets.tolist() == [0, 1, 2, 3.25]
    assert found.lyrics == "a\nb\nc\nd"


def test_rap_and_freestyle_notes_give_words_but_no_pitches():
    found = chart(f"{HEAD}R 0 1 9 one\nG 1 1 9  two\nF 2 1 9  three\n: 3 1 0  four\n: 4 0 7 !\n")
    assert (found.melody.pitches.tolist(), found.lyrics) == ([60], "one two three four!")
    with pytest.raises(gemdb.InputError, match="no melody"):
        chart(f"{HEAD}R 0 1 9 one\n")


def test_a_duet_has_a_line_for_each_singer_with_the_turns_of_the_other():
    first = sung(0, [0, 2, 4, 5], "one") + sung(20, [7, 7, 9, 7])
    second = sung(10, [5, 4, 2, 0], "two") + sung(20, [11, 11, 12, 11])
    text = f"{HEAD}#P1:Ann\n#DUETSINGERP2:Bo\nP1\n{first}P 2\n{second}E"
    found = chart(text)
    turns = [60, 62, 64, 65, 65, 64, 62, 60]
    assert [line.pitches.tolist() for line in found.lines] == [
        [*turns, 67, 67, 69, 67],
        [*turns, 71, 71, 72, 71],
    ]
    assert found.lyrics == "one one one one\ntwo two two two\nla la la la"
    assert pitches(text, track="bo") == [65, 64, 62, 60, 71, 71, 72, 71]


def test_both_singers_of_an_old_duet_sing_what_is_marked_p3():
    text = f"{HEAD}P1\n{sung(0, [0])}P2\n{sung(2, [2])}P3\n{sung(4, [4])}"
    assert [pitches(text, track=singer) for singer in (1, 2)] == [[60, 64], [62, 64]]


def test_pitches_far_outside_any_voice_move_by_octaves():
    assert pitches(HEAD + sung(0, [60, 67, 72])) == [60, 67, 72]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f"#TITLE:x\n{BODY}", "needs a #BPM above 0"),
        (f"#BPM:fast\n{BODY}", "#BPM must be a number, not 'fast'"),
        (f"{HEAD}: 0 1 0 a\n: 2 1 b\n", "song.txt, line 5: a note needs"),
        (HEAD + ": 0 1 0 a\n" * 300_000, "song.txt: over the limit of 2 MB"),
    ],
    ids=range(4),
)
def test_a_faulty_chart_is_refused_with_the_cause(text, reason):
    with pytest.raises(gemdb.InputError, match=reason):
        chart(text)


@pytest.mark.parametrize(
    "text", ["# Title: notes\n* 3 eggs\n", "#TITLE:Steps;\n#BPMS:0=120;\n0010\n", BODY]
)
def test_other_text_is_no_chart(text):
    assert score_format(text.encode()) is None


def test_a_folder_gives_its_charts_and_passes_over_other_text(tmp_path):
    (folder := tmp_path / "songs").mkdir()
    (folder / "blur.txt").write_text(HEAD + BODY, encoding="utf-8")
    (folder / "licence.txt").write_text("# Title: a licence\nShare alike.", encoding="utf-8")
    with gemdb.open(tmp_path / "songs.gem") as db:
        db.add(folder)
        assert (len(db), db["blur"].title) == (1, "Beetlebum")


def test_real_charts_keep_every_sung_note(data):
    paths = list((data / "mixes" / "studio").glob("*.txt"))
    assert paths
    for path in paths:
        (found,) = read_songs(path.read_bytes(), path.name).songs
        rows = [line.split() for line in path.read_text("utf-8").splitlines() if line[0] in ":*"]
        assert found.melody.pitches.tolist() == [60 + int(row[3]) for row in rows]
        assert found.metadata["artist"]
