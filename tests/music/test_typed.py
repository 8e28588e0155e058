import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from gemdb.music.typed import Contour, RhythmlessMelody, looks_typed, parse_typed, readings


@pytest.mark.parametrize(
    ("text", "intervals"),
    [
        ("E4 F#4 Bb4 C5", [0, 2, 6, 8]),
        ("e4, f♯4, b♭4, c5", [0, 2, 6, 8]),
        ("E4F#4Bb4C5C5", [0, 2, 6, 8, 8]),
        ("C2 D2 E2 G2", [0, 2, 4, 7]),
        ("C4 C5 B4 Cb4", [0, 12, 11, -1]),
        ("C C G G A A G F F E E D D C", [0, 0, 7, 7, 9, 9, 7, 5, 5, 4, 4, 2, 2, 0]),
        ("G-G-A-G-C-B", [0, 0, 2, 0, 5, 4]),
        ("GGAG CB", [0, 0, 2, 0, 5, 4]),
        ("G g a g c b", [0, 0, 2, 0, 5, 4]),
        ("G3 A B C D E F# G", [0, 2, 4, 5, 7, 9, 11, 12]),
        ("E, D, C, D, E", [0, -2, -4, -2, 0]),
        ("Do re mi do ti sol", [0, 2, 4, 0, -1, -5]),
        ("do ré mi fa♯ sol", [0, 2, 4, 6, 7]),
        ("DO RE\u0301 MI bémol fa dièse sol", [0, 2, 3, 6, 7]),
        ("C D E-flat F sharp G", [0, 2, 3, 6, 7]),
        ("doh ray me fah soh", [0, 2, 4, 5, 7]),
        ("C4 – D4 – E4", [0, 2, 4]),
        ("{g}A !f!B Tc d’ e", [0, 2, 3, 17, 7]),
        ("K:G GAG GAB|ABA ABd", [0, 2, 0, 0, 2, 4, 2, 4, 2, 2, 4, 7]),
        ("K:D A B c d F", [0, 2, 4, 5, -3]),
        ("M:6/8 K: A minor ABc def", [0, 2, 3, 5, 7, 8]),
        ("CDEF|\nK:D\nCDEF|", [0, 2, 4, 5, 1, 2, 4, 6]),
        ("CDEF\n\nGABc", [0, 2, 4, 5, 7, 9, 11, 12]),
        ("k:D CDEF|", [0, 1, 3, 5]),
        ("|:CD|1 E:|2 F|]", [0, 2, 4, 0, 2, 5]),
        ("Do re mi fa sol.", [0, 2, 4, 5, 7]),
        ("D D D D D", [0, 0, 0, 0, 0]),
        ("C c B G A", [0, 12, 11, 7, 9]),
        ("C G, C E G", [0, -5, 0, 4, 7]),
        ("^FGA_B | cdec", [0, 1, 3, 4, 6, 8, 10, 6]),
    ],
)
def test_pitches_without_rhythm(text, intervals):
    melody = parse_typed(text)
    assert looks_typed(text)
    assert isinstance(melody, RhythmlessMelody)
    assert (melody.pitches - melody.pitches[0]).tolist() == intervals


@pytest.mark.parametrize(
    ("text", "pitches", "beats"),
    [
        ("C4 D4:1/2 E4:.5 r:2 G4:1.5 C4", [60, 62, 64, 67, 60], [0, 1, 1.5, 4, 5.5]),
        ("C C G2 F F", [60, 60, 67, 65, 65], [0, 1, 2, 4, 5]),
        ("C2 C2 G4 A2 A2", [60, 60, 67, 69, 69], [0, 1, 2, 4, 5]),
        ("G2 G A B2 c", [67, 67, 69, 71, 72], [0, 1, 1.5, 2, 3]),
        ("CD E>F G/A/", [60, 62, 64, 65, 67, 69], [0, 1, 2, 3.5, 4, 4.5]),
        ("K:D\nL:1/4\nD F2 A c", [62, 66, 69, 73], [0, 1, 3, 4]),
        ("[K:D] D F2 A c d", [62, 66, 69, 73, 74], [0, 1, 3, 4, 5]),
        ("X:1\nT:A tune\nK:F\nF B2 A G", [65, 70, 69, 67], [0, 1, 3, 4]),
    ],
)
def test_pitches_with_rhythm(text, pitches, beats):
    melody = parse_typed(text)
    assert looks_typed(text)
    assert not isinstance(melody, RhythmlessMelody)
    assert melody.pitches.tolist() == pitches
    onsets = melody.onsets - melody.onsets[0]
    assert onsets / onsets[1] == pytest.approx(beats, abs=0.02)


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", " ", "\\n", "\n\n", "\n    "])
@pytest.mark.parametrize("first", [0, 1, 2])
def test_a_pasted_tune_is_read_whatever_became_of_its_lines(line_break, first):
    lines = ["X: 1", "T: The Kesh (no. 2)", "R: jig", "M: 6/8", "L: 1/8", "K: Gmaj"]
    text = line_break.join([*lines[first:], '|:"G"G3 {c}GAB|', "ABA AFd:|"])
    assert looks_typed(text)
    assert parse_typed(text).pitches.tolist() == [67, 67, 69, 71, 69, 71, 69, 69, 66, 74] * 2


@pytest.mark.parametrize("text", ["C C G G A A G", "C C G G A A G:2"])
def test_guessed_octaves_have_other_readings(text):
    lines = readings(pickle.loads(pickle.dumps(parse_typed(text))))
    assert {line.pitches[2] - line.pitches[1] for line in lines} == {-5, 7}
    assert len({type(line) for line in lines}) == 1


def test_written_octaves_have_one_reading():
    assert readings(parse_typed("C4 G4")) == (gemdb.Melody([60, 67], [0.5, 0.5]),)


@pytest.mark.parametrize("text", ["*RUUDD", "ruudd", "* S U U D D", "R-U-U-D-D\n"])
def test_parsons_code(text):
    assert looks_typed(text)
    assert parse_typed(text).steps.tolist() == [0, 1, 1, -1, -1]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("C D E X G", "'X' is not a note"),
        ("C D:0 E", "durations"),
        ("X:1T:KeshK:GGAG GAB|", "run together"),
        ("r:1 r:2", "only rests"),
        ("", "not a note"),
        ("C " * 20_000, "at most"),
    ],
    ids=lambda value: value[:10],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(gemdb.InputError, match=cause):
        parse_typed(text)


@given(st.text("ABCabr#♭:/*UDſİ.,|- \n0249K", max_size=12))
def test_any_text_gives_a_melody_or_our_error(text):
    try:
        assert isinstance(parse_typed(text), gemdb.Melody | Contour)
    except gemdb.InputError as error:
        assert str(error)
