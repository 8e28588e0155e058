"""The notes of a tune, in the order of the sections of the ABC 2.1 standard."""

import re

import numpy as np
import pytest
import symusic
from hypothesis import given
from hypothesis import strategies as st

import gemdb
from tests.music.scores import pitches, song

LETTERS = dict(zip([60, 62, 64, 65, 67, 69, 71, 72, 74, 76, 77, 79], "CDEFGABcdefg", strict=True))


def tune(body, header=""):
    return f"X:1\nL:1/4\n{header}\nK:C\n{body}\n"


def played(body, header="", **options):
    return "".join(LETTERS[pitch] for pitch in pitches(tune(body, header), "a.abc", **options))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("C, C c c' C,' c2'", [48, 60, 72, 84, 60, 84]),
        ("^^C __D ^/E _3/2F", [62, 60, 64.5, 63.5]),
        ("^F f|F", [66, 78, 65]),
        ("%%propagate-accidentals octave\n^F f F", [66, 77, 66]),
        ("[I:propagate-accidentals not] ^F F", [66, 65]),
        ("{^c}d c", [74, 73]),
        ("^F-|F F", [66, 65]),
        ("^F-|=F", [66, 65]),
        ("[K:C#]EB [K:Cb]CF", [65, 72, 59, 64]),
        ("[K:D Phr ^f]EFB [K:D =c]Fc [K:D exp _b]FB", [63, 66, 70, 66, 72, 65, 70]),
        ("[K:Dmix=c]Fc [K:Elyd]A [K:Bloc]F", [66, 72, 70, 65]),
        ("[K:HP]Fcg [K:none]F", [66, 73, 79, 65]),
        ("[K:G]F [K:clef=bass]F [K:bass middle=d]F [K:alto]F", [66, 66, 66, 66]),
        ("C|[K:C octave=1]C|[K:G]C|[K:octave=0]C", [60, 72, 72, 60]),
        ("[K:C treble-8]C [K:clef=treble+8]C [K:treble]C", [48, 72, 60]),
        ("C [K:C transpose=-2]C [V:1 t=3 octave=-1]C", [60, 58, 51]),
        ("C\n%%MIDI transpose 2\nC\n%%MIDI rtranspose 3\nC", [60, 62, 65]),
        ("C !8va(!C !8va)!C", [60, 72, 60]),
        ("[CE]-[CE] [C-G][CA] [Ce\ng]", [64, 67, 69, 79]),
    ],
)
def test_pitches(body, expected):
    assert pitches(tune(body), "a.abc") == expected


@pytest.mark.parametrize(
    ("body", "beats"),
    [
        ("C2 C/ C// C3/2 C/4 C3/", [2, 1 / 2, 1 / 4, 3 / 2, 1 / 4, 3 / 2]),
        ("C>C C<C C>>C", [3 / 2, 1 / 2, 1 / 2, 3 / 2, 7 / 4, 1 / 4]),
        ("C{g}<C [CE]>[DF] C>z", [1 / 2, 3 / 2, 3 / 2, 1 / 2, 2]),
        ("C z2 C x C y10 C", [3, 2, 1, 1]),
        ("[M:3/4]C Z2|C X|", [7, 4]),
        ("(3CCC (2CC", [2 / 3] * 3 + [3 / 2] * 2),
        ("(5CCCCC [M:6/8] (5CCCCC", [2 / 5] * 5 + [3 / 5] * 5),
        ("(3::2 C2C (3:2:4 CCC/C/", [4 / 3, 2 / 3, 2 / 3, 2 / 3, 1 / 3, 1 / 3]),
        ("((3[CE]z.C) C", [4 / 3, 2 / 3, 1]),
        ("[C2E2]3 [CE]/ [C2E]", [6, 1 / 2, 2]),
        ("C-C-|C C.-C (CC)", [3, 2, 1, 1]),
        ("C [L:1/8]C\nL:1\nC", [1, 1 / 2, 4]),
        ('C [Q:1/4=60]C [Q:"Fast" 1/8 3/8=120]C [Q:"Slow"]C', [1, 2, 1 / 2, 1 / 2]),
        ("[L:1/8][Q:240]C [Q:C2=60]C [L:1/16][Q:60]C", [1 / 2, 1, 1 / 2]),
        ("HC ~C !tenuto!C {gag}C", [1, 1, 1, 1]),
    ],
)
def test_lengths(body, beats):
    onsets = song(tune(body + " g"), "a.abc").melody.onsets
    assert 2 * np.diff(onsets) == pytest.approx(beats, abs=1e-4)


@pytest.mark.parametrize(("metre", "seconds"), [("2/4", 0.125), ("3/4", 0.25), ("none", 0.25)])
def test_the_metre_gives_the_unit_length(metre, seconds):
    assert song(f"X:1\nM:{metre}\nK:C\nC", "a.abc").melody.seconds == seconds


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("C D E F-|G F E F|", "CDEFGFEF"),
        ("|:C D E F|1 G A B C-:|2 c d e f|]", "CDEFGABCDEFcdef"),
        ("|:C D-|1 D E:|2 D F|]", "CDECDF"),
        ("C|:D:|E", "CDDE"),
        ("C:|D:|", "CCDD"),
        ("C||D:|", "CDD"),
        ("|:C||D:|", "CDCD"),
        ("C::D:|:E:||:F:|]", "CCDDEEFF"),
        ("|::C::|D", "CCCD"),
        ("[|:C[|]:|D.|E", "CCDE"),
        ("C|[1D:|[2E||F|1G:|2A|]", "CDCEFGFA"),
        ("|:C|1D:|2E|F|G:|", "CDCEFGFG"),
        ("|:C|1D:|2E:|F|]", "CDCEF"),
        ("|:C|1D:|2E::F:|", "CDCEFF"),
        ("|:C[1D||[2E||F", "CDCEF"),
        ("|:C|1D:|E|]", "CDCE"),
        ("|:C|1-2D:|3E|]", "CDCDCE"),
        ("|:C[1,3D:|[2,4E:|F", "CDCECDCEF"),
        ("C|D!D.C.!|]", "CDCD"),
        ("C!fine!|D!D.C.!|]", "CDC"),
        ("!fine!CD|!D.C.!EF|]", "CDEFCD"),
        ('|:C"^Fine":|D"D.C. al Fine"|]', "CCDC"),
        ("|:C|1D:|2E!fine!||F!dacapo!|]", "CDCEFCE"),
        ("C|| Fine\nD|] D.C.", "CDC"),
        ("C|!segno!D|E!fine!|F!D.S.!|]", "CDEFDE"),
        ("C|SD|E+D.S.+|F|]", "CDEDEF"),
        ("C|SD!dacoda!|E!D.S.!||!coda!F|]", "CDEDF"),
        ("CO|D!D.C.alcoda!||OE|]", "CDCE"),
        ("| :CD: |E|", "CDCDE"),
        ("|:C| 1 D:| 2 E|]", "CDCE"),
        ("<p>CD|<br>\nEF|<br/>", "CDEF"),
        ('"D"C|"Dsus4"D|"D7"E|', "CDE"),
    ],
)
def test_ties_repeats_and_jumps(body, expected):
    assert played(body) == expected


@pytest.mark.parametrize(
    ("header", "body", "expected"),
    [
        ("P:A.(BA)2", "G|[P:A]C|[P:B]D|", "GCDCDC"),
        ("P:ABA", "P:A\nC:|\nP:B\nD|\nP:C\nE|", "CCDCCE"),
        ("P:A3", "P:A\nC|[1D:|[2E:|[3F|]", "CDCECF"),
        ("P:ABA", "P:A\nC|[1D||[2E||\nP:B\nG|", "CDGCE"),
        ("P:BA", "P:A\nV:1\nc|\nV:2\nC,|\nP:B\nV:1\nd|\nV:2\nD,|", "dc"),
        ("P:BA", "V:1\nP:A\nc|\nP:B\nd|\nV:2\nP:A\nC,|\nP:B\nD,|", "dc"),
        ("U:W=!fine!\nU:S=!trill!", "C|SDW|E!D.S.!|", "CDECD"),
        ("m:~G3=GAG", "~G3 ~E", "GAGE"),
        ("m:~n2=o/n/m/n/", "~c2 ~E2", "dcBcFEDE"),
    ],
)
def test_parts_symbols_and_macros(header, body, expected):
    assert played(body, header) == expected


@pytest.mark.parametrize(
    "prose",
    [
        "AABB",
        "Ed. 1997",
        "A. B. Cade",
        "G | C | D7 | Em |",
        "Play AABB | then add a coda",
        "1. Face",
    ],
)
def test_prose_after_a_blank_line_is_no_music(prose):
    assert played(f"CDEF|\n\n{prose}") == "CDEF"


@pytest.mark.parametrize("prose", ["AABB", "Ed. 1997"])
def test_right_below_the_final_bar_line_only_bars_are_music(prose):
    assert played(f"CD|]\n{prose}\nEF|]") == "CDEF"


def test_music_after_a_blank_line_counts_until_the_final_bar_line():
    assert played("CD| repeat twice\n\nEF|]\n\nAABB|ABAB") == "CDEF"


LOW, HIGH = "CDEF|GFED|CDEF|GFED|", "cdef|gfed|cdef|gfed|"


@pytest.mark.parametrize(
    ("header", "body", "chosen"),
    [
        (
            'V:2 name="Melody"\nV:1 name="Bass"',
            f"V:1\n{HIGH}\nV:2\n{LOW}",
            "track 1 (Melody), by name",
        ),
        ("", f'V:2 name="Melody"\n{LOW}\nV:1 name="Bass"\n{HIGH}', "track 1 (Melody), by name"),
        ("", f"V:1\n{HIGH}\nV:2\n{LOW}\nw:la la la", "track 2, by lyrics"),
        ("V:1 clef=perc\nV:2", f"V:1\n{HIGH}\nV:2\n{LOW}", "track 1"),
        ("V:1\n%%MIDI channel 10\nV:2", f"V:1\n{HIGH}\nV:2\n{LOW}", "track 1"),
    ],
)
def test_the_voice_that_holds_the_melody(header, body, chosen):
    assert played(body, header) == LOW.replace("|", "")
    assert song(tune(body, header), "a.abc").chosen == (chosen,)


def test_percussion_alone_is_no_melody():
    with pytest.raises(gemdb.InputError, match="no melody"):
        played("[K:C clef=perc]CDEF|")


def test_each_voice_has_its_own_key_and_shares_the_signs_that_it_lacks():
    body = "[V:1] [K:G] |:f:|g!D.C.!|]\n[V:2] F|G|]"
    assert played(body, track=2) == "FFGFG"


@pytest.mark.parametrize("body", ["c2d2&EFGA|e4|", "(&c2|d2&EF|GA&)|e4|"])
def test_an_overlay_is_a_further_voice(body):
    assert (played(body, track=1), played(body, track=2)) == ("cde", "EFGA")
    assert song(tune(body), "a.abc", track=1).melody.onsets.tolist() == [0, 1, 2]


SYMBOLS = [*"Cc^_=,'/0239z>-()[]{}|:&!+\"\n SO", "[V:2]", "[P:A]", "[P:B]", "!D.S.!", "[Q:1/4=9]"]


@given(st.lists(st.sampled_from(SYMBOLS), max_size=30), st.sampled_from(["", "P:A2B"]))
def test_any_symbols_give_a_melody_or_our_error(symbols, header):
    try:
        melody = song(tune("".join(symbols), header), "a.abc").melody
        assert gemdb.Melody(melody.pitches, melody.durations, melody.onsets) == melody
    except gemdb.InputError as error:
        assert str(error)


def test_real_tunes_with_plain_repeats_agree_with_abc2midi(data):
    text = (data / "formats/abc/jigs.abc").read_text(encoding="ascii")
    plain = [f"X:{each}" for each in text.split("X:")[1:] if not re.search(r"P:|[-[~{]|\|\|", each)]
    assert len(plain) >= 20
    for written in plain[:20]:
        theirs = symusic.Score.from_abc(written).tracks[0].notes.numpy()["pitch"]
        assert pitches(written, "a.abc") == theirs.tolist()
