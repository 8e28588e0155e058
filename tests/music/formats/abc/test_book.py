import pytest

import gemdb
from gemdb.music.read import read_songs
from tests.music.scores import pitches, song

BOOK = """\
X:1
T:Sí Bheag
C:O'Carolan
M:3/4
L:1/4
K:D
|:"D"DEF|1 A3:|2 d3|]
w:Lit-tle fai-ry hill

X:7
T:Second
K:Ador
ABcd efga|
"""


def tune(body, key="C", header=""):
    return f"X:1\nL:1/4\n{header}K:{key}\n{body}\n"


def read(text):
    return read_songs(text.encode() if isinstance(text, str) else text, "book.abc")


def test_every_tune_of_a_book_with_its_text():
    first, second = read(BOOK).songs
    assert (first.id, first.title, first.lyrics) == ("book#1", "Sí Bheag", "Little fairy hill")
    assert first.metadata == {"composer": "O'Carolan", "key": "D", "metre": "3/4"}
    assert first.melody == gemdb.Melody([62, 64, 66, 69, 62, 64, 66, 74], [0.5, 0.5, 0.5, 1.5] * 2)
    assert second.id == "book#7"
    assert second.melody.pitches.tolist() == [69, 71, 72, 74, 76, 78, 79, 81]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (tune("^F F =F|F _B B|B"), [66, 66, 65, 65, 70, 70, 71]),
        (tune("B E [K:G] B F", key="Gm"), [70, 63, 71, 66]),
        (tune("~C TD !trill!E {ga}F HG"), [60, 62, 64, 65, 67]),
        (tune("[CEG] +DFA+ C-|C z D"), [67, 69, 60, 62]),
        (tune("P:A\nC|\nP:B\nD|", header="P:A2BA\n"), [60, 60, 62, 60]),
        (tune("P:A\nC|\nP:B\nD|", header="P:Play it twice\n"), [60, 62]),
        (tune("P:A\nC|\nP:B\nD|", header="P:(((AB)99)99)99\n"), [60, 62]),
        (tune("V:1\ncdef|\nV:2\nC,4|"), [72, 74, 76, 77]),
        (tune("(uiCD)\\\n|E|\n\nThis one is played at weddings."), [60, 62, 64]),
        ("K:G\nFG", [66, 67]),
        (tune("CD|\n\nAdded by Ed\nDave\nJigs | Reels | Home page"), [60, 62]),
        (tune("CD|\n%%begintext\nAdd a bad egg\n%%endtext\nE|\n\nT:Part B\nF4"), [60, 62, 64, 65]),
        (tune("C!D.C. al fine!D!da capo!|"), [60, 62, 60, 62]),
        (tune('"Am CD|"G"E|\n"^say \\"bad\\""F'), [60, 62, 64, 65]),
        (tune("“Am”C&gt;c’"), [60, 84]),
        (tune("FB", key="F♯m"), [66, 71]),
        (tune("FB", key="B♭"), [65, 70]),
        (tune("FC", key="Em/G"), [66, 60]),
        (tune("FC", key="A-moll"), [65, 60]),
        (tune("EF", key="Es"), [63, 65]),
        (tune("DB", key="Des"), [61, 70]),
        (tune("FD", key="fis-moll"), [66, 62]),
    ],
)
def test_notes(text, expected):
    assert pitches(text, "tune.abc") == expected


@pytest.mark.parametrize(
    "saved",
    [
        BOOK.replace("\n", "\r\n").encode("cp1252"),
        BOOK.replace("\n", "\r").encode("utf-8-sig"),
        BOOK.encode("utf-16"),
        BOOK.replace("\n", "  \n\n  ").encode(),
        ("My tunes\n========\n\n" + BOOK.replace("í", "\\'i")).encode(),
        BOOK.replace("X:", "x: ").replace("T:", "t:").replace("K:D", "k:d").encode(),
    ],
    ids=range(6),
)
def test_a_book_reads_the_same_however_it_was_saved(saved):
    assert read(saved).songs == read(BOOK).songs


@pytest.mark.parametrize(
    ("first", "second", "numbers"),
    [
        ("X:1 (p. 3)\n", "\nX:2 (p. 4)\n", ["1", "2"]),
        ("X:1.1\n", "\nX:1.2\n", ["1.1", "1.2"]),
        ("X:\t1\n", "\nX:\xa02\n", ["1", "2"]),
        ("X:1\n", "X:2\n", ["1", "2"]),
        ("X:1\n", "\n\n", ["1", "2"]),
        ("", "\n\n", ["1", "2"]),
        ("", "\n\nX:2\n", ["1", "2"]),
    ],
)
def test_tunes_are_kept_apart_however_they_are_numbered(first, second, numbers):
    songs = read(f"{first}T:Up\nK:C\nCD|{second}T:Down\nK:C\nGF|\n").songs
    assert [found.id for found in songs] == [f"book#{number}" for number in numbers]
    assert [found.melody.pitches.tolist() for found in songs] == [[60, 62], [67, 65]]


@pytest.mark.parametrize("ids", ["12", "21", "BF"])
def test_a_voice_is_known_by_its_name(ids):
    header = 'V:{} name="Bass"\nV:{} clef=treble nm=Flute\n'.format(*ids)
    text = tune("[V:{1}] cd|\n[V:{0}] C,D,|".format(*ids), header=header)
    assert pitches(text, "tune.abc", track="bass") == [48, 50]
    assert pitches(text, "tune.abc", track="flute") == [72, 74]


def test_escapes_in_text_are_undone():
    text = tune("C", header="T:Caf&eacute; \\u00e5\\aa \\/o 100\\%\n")
    assert song(text, "tune.abc").title == "Café åå ø 100%"


def test_a_bad_tune_is_reported_and_spoils_no_other():
    bad = "X:2\nT:No key\nCDE\nX:3\nK:C\nZ99999|C\nX:4\nK:C\nz4|\nX:4\nK:C\nC[EG Z9|ab[c|\n"
    songs, failures, *_ = read(bad + BOOK)
    assert songs[1:] == read(BOOK).songs
    assert songs[0].id == "book#4-2"
    assert [id for id, _ in failures] == ["book#2", "book#3", "book#4"]
    for (_, reason), word in zip(failures, ["K:", "24 hours", "silent"], strict=True):
        assert word in reason


@pytest.mark.parametrize("directive", ["%%abc-include {}", "I:abc-include {}"])
def test_no_directive_opens_a_file(directive, tmp_path):
    (tmp_path / "other.abc").write_text("c'c'c'c'|\n")
    text = tune(f"CD|\n{directive.format(tmp_path / 'other.abc')}\nEF|")
    assert pitches(text, "tune.abc") == [60, 62, 64, 65]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (tune("C") * 100_001, "100,000 tunes"),
        ("\n" * 4_000_001 + tune("C") * 9, "4,000,000 lines"),
        ("Prose\n" * 500_000 + tune("C"), "200,000 characters"),
        (tune("C" * 200_001), "200,000 characters"),
        (tune("".join(f"[V:{voice}]C" for voice in range(101))), "100 voices"),
        (tune("P:A\n" + "C" * 2000, header="P:A999\n"), "1,000,000 notes"),
        (tune("~" * 2000, header=f"m:~={'C' * 200}\n"), "macros"),
        (tune("P:A\n" + "C/4" * 99, header="P:A999\n") * 1000, "20,000,000 notes"),
        (tune("z") * 5000, "none of its first 1,000 tunes"),
    ],
    ids=lambda value: value[:18].strip(),
)
def test_limits_are_named(text, cause):
    with pytest.raises(gemdb.InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("O’Neill’s March", "cp1252"),
        ("Sí Bheag, Sí Mhór", "cp1252"),
        ("Во поле берёза стояла", "cp1251"),
        ("Во поле берёза стояла", "koi8-r"),
        ("さくらさくら", "cp932"),
        ("好一朵美丽的茉莉花", "gb18030"),
    ],
)
def test_a_legacy_code_page_is_detected_and_reported(title, encoding):
    text = tune("CDEF|GABc|" * 20, header=f"T:{title}\nR:air\n")
    found = read(text.encode(encoding))
    assert found.songs[0].title == title
    assert title.encode(encoding).decode(found.encoding) == title
    assert read(text).encoding is None


@pytest.mark.parametrize("directive", ["%%abc-charset", "I:abc-charset"])
def test_a_declared_or_given_encoding_wins(directive):
    data = f"{directive} iso-8859-2\n\n{tune('C', header='T:Łę' + chr(10))}".encode("iso-8859-2")
    assert (read(data).songs[0].title, read(data).encoding) == ("Łę", None)
    assert song(data, "tune.abc", encoding="latin-1").title == "£ê"


def test_a_book_that_declares_latin_1_may_have_the_quotes_of_windows():
    text = "%%abc-charset iso-8859-1\n\n" + tune("C", header="T:O’Neill’s\n")
    assert read(text.encode("cp1252")).songs[0].title == "O’Neill’s"


@pytest.mark.parametrize(
    ("field", "name", "value"),
    [
        *(("K:" + key, "key", "D") for key in ("D", "Dmaj", "D Major", "d ion", "D clef=bass")),
        *(("K:" + key, "key", "Em") for key in ("Em", "E minor", "EMin", "Eaeolian", "e-moll")),
        *(("K:" + key, "key", "Bb") for key in ("Bb", "B♭", "B flat major")),
        ("K:A Dorian", "key", "Ador"),
        ("K:F# min", "key", "F#m"),
        ("K:none", "key", None),
        ("M:C", "metre", "4/4"),
        ("M:C|", "metre", "2/2"),
        ("M: 6 / 8", "metre", "6/8"),
        ("M:(2+3+2)/8", "metre", "7/8"),
        ("M:none", "metre", None),
        ("R:Reel", "rhythm", "reel"),
        ("R:SlipJig", "rhythm", "slip jig"),
    ],
)
def test_key_metre_and_rhythm_are_spelled_one_way(field, name, value):
    text = f"X:1\n{field}\n" + "K:C\n" * (name != "key") + "CDEF|[K:Ab][M:5/8]ABcde|"
    assert song(text, "tune.abc").metadata.get(name) == value


def test_tunes_inherit_the_header_of_their_file():
    header = "%abc-2.1\nC:Anon\nR:jig\nL:1/2\n%%propagate-accidentals not\n\n"
    first, second = read(header + "X:1\nK:C\n^FF\n\nX:2\nC:Bach\nL:1/4\nK:C\nF\n").songs
    assert first.metadata == {"composer": "Anon", "rhythm": "jig", "key": "C"}
    assert first.melody == gemdb.Melody([66, 65], [1, 1])
    assert (second.metadata["composer"], second.melody.seconds) == ("Bach", 0.5)


@pytest.mark.parametrize(
    ("lines", "lyrics"),
    [
        ("w:gent-ly down|stream row*your boat_ home", "gently down stream row your boat home"),
        ("w:hel-*lo a-|men sy--lla_-ble", "hello amen syllable"),
        (r"w:of~the day\-time ma-\~na-na", "of the day-time mañana"),
        ("w:one two\n+:three four", "one two three four"),
        ("w:mer-\nw:once a-\nGABc|\nw:ri-ly\nw:gain", "merrily\nonce again"),
        ("W:First line\n+:goes on\nW:Sec-ond", "First line goes on\nSec-ond"),
    ],
)
def test_lyrics(lines, lyrics):
    assert song(tune(f"CDEF|\n{lines}"), "tune.abc").lyrics == lyrics


@pytest.mark.parametrize(
    ("written", "title"),
    [
        (r"Dvo\vr\'ak", "Dvořák"),
        (r"Erd\Hos \uAg \cc \AA \ss", "Erdős Ăg ç Å ß"),
        (r"M{\"u}de \'{e}t\351 \U0001d11e a\\b", "Müde été 𝄞 a\\b"),
        ("The Long\n+:Title % a comment", "The Long Title"),
    ],
)
def test_titles(written, title):
    assert song(tune("C", header=f"T:{written}\n"), "tune.abc").title == title


def test_a_lone_tune_has_the_id_of_its_file():
    found = song(tune("CDE"), "my_reel.abc")
    assert (found.id, found.title) == ("my_reel", "my reel")


def test_every_real_tune_is_read(data):
    for path in data.glob("formats/abc/*.abc"):
        songs, failures, *_ = read_songs(path.read_bytes(), path.name)
        assert (len(songs), failures) == (path.read_bytes().count(b"X:"), [])
