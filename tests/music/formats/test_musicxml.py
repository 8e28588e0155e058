import io
import zipfile

import pytest

import gemdb
from gemdb.music.formats.musicxml import read_musicxml
from gemdb.music.formats.musicxml_stream import MAX_UNPACKED_BYTES
from gemdb.music.read import read_songs
from tests.music.scores import song


def note(step, beats=1, more="", octave=4):
    pitch = f"<pitch><step>{step}</step><octave>{octave}</octave></pitch>"
    return f"<note>{pitch}<duration>{beats}</duration>{more}</note>"


def score(*measures, head=""):
    body = "".join(f"<measure>{measure}</measure>" for measure in measures)
    return f'<score-partwise>{head}<part id="P1">{body}</part></score-partwise>'


def melody(text):
    return song(text, "song.xml").melody


def archive(**members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("META-INF/container.xml", "<c><rootfile full-path='b.xml'/></c>")
        for name, content in members.items():
            file.writestr(f"{name}.xml", content)
    return output.getvalue()


def test_ties_rests_grace_notes_and_tempo():
    text = score(
        '<sound tempo="60"/>' + note("C") + note("D", more='<tie type="start"/>'),
        note("D") + "<note><rest/><duration>1</duration></note>" + note("A", more="<grace/>"),
        '<sound tempo="120"/>' + note("E"),
    )
    assert melody(text) == gemdb.Melody([60, 62, 64], [1, 2, 0.5], [0, 1, 4])


def test_a_transposing_instrument_sounds_at_concert_pitch():
    transpose = "<transpose><chromatic>-2</chromatic><octave-change>-1</octave-change></transpose>"
    assert melody(score(f"<attributes>{transpose}</attributes>{note('D')}")).pitches == [48]


def test_the_upper_voice_is_the_melody():
    lower = "<backup><duration>4</duration></backup>" + note("G", 2, "<voice>2</voice>", 3) * 2
    text = score(*["".join(map(note, "CDEF")) + lower] * 4)
    assert melody(text).pitches.tolist() == [60, 62, 64, 65] * 4


def test_title_creators_and_lyrics():
    head = (
        "<work><work-title>Añoranza</work-title></work>"
        '<identification><creator type="composer">Anon</creator></identification>'
    )
    sung = "<lyric><syllabic>{}</syllabic><text>{}</text></lyric>".format
    text = score(
        note("C", more=sung("begin", "Hel")) + note("D", more=sung("end", "lo")), head=head
    )
    found = song(text.encode("utf-16"), "song.txt")
    assert (found.title, found.metadata, found.lyrics) == (
        "Añoranza",
        {"composer": "Anon"},
        "Hello",
    )


def test_timewise_and_compressed_scores():
    timewise = (
        f'<score-timewise><measure><part id="P1">{note("E")}</part></measure></score-timewise>'
    )
    assert melody(timewise).pitches == [64]
    assert melody(archive(a=score(note("C")), b=score(note("D")))).pitches == [62]
    assert melody(archive(a=score(note("C")))).pitches == [60]


def titled(title, declared=None):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>' if declared else ""
    return declaration + score(note("C"), head=f"<movement-title>{title}</movement-title>")


@pytest.mark.parametrize(
    ("title", "declared", "real", "given", "guessed"),
    [
        ("さくら①", "Shift_JIS", "cp932", None, None),
        ("茉莉花", "GBK", "gbk", None, None),
        ("望春風", "Big5", "big5", None, None),
        ("아리랑", "EUC-KR", "euc-kr", None, None),
        ("O\u2019Neill", "ISO-8859-1", "cp1252", None, None),
        ("Añoranza", "UTF-16", "utf-16-be", None, None),
        ("Añoranza", "UTF-16", "utf-8", None, None),
        ("Añoranza", "UTF-32", "utf-32", None, None),
        ("Añoranza", "ISO-8859-1", "utf-8-sig", None, None),
        ("Калинка", "UTF-8", "cp1251", "cp1251", None),
        ("Калинка моя", None, "cp1251", None, "cp1251"),
    ],
)
def test_an_encoding_is_given_or_declared_or_else_detected(title, declared, real, given, guessed):
    data = titled(title, declared).encode(real)
    for content in data, archive(a=data):
        (found,), _, encoding, _ = read_songs(content, "song.xml", encoding=given)
        assert (found.title, encoding) == (title, guessed)


@pytest.mark.parametrize(
    ("title", "kept"),
    [
        *((title, title) for title in ("Song 2", "Melody", "Words", "Piano", "Demo", "1999")),
        *((junk, "song") for junk in ("Untitled score", "Title", "Music21 Fragment", "a.mxl", "-")),
    ],
)
def test_only_a_programs_default_is_no_title(title, kept):
    assert song(titled(title), "song.xml").title == kept


def test_every_creator_is_kept():
    names = [("composer", "Lennon"), ("Composer", "McCartney"), ("arranger", "Composer / arranger")]
    head = "".join(f'<creator type="{role}">{name}</creator>' for role, name in names)
    head = f"<identification>{head}</identification>"
    head += "<credit><credit-type>lyricist</credit-type><credit-words>Cy</credit-words></credit>"
    found = song(score(note("C"), head=head), "song.xml")
    assert found.metadata == {"composer": "Lennon; McCartney", "lyricist": "Cy"}


def transpose(semitones, staff=""):
    number = f' number="{staff}"' if staff else ""
    chromatic = f"<chromatic>{semitones}</chromatic>"
    return f"<attributes><transpose{number}>{chromatic}</transpose></attributes>"


@pytest.mark.parametrize(
    ("key", "rest", "name"),
    [
        ("<fifths>2</fifths><mode>major</mode>", note("A"), "D"),
        ("<fifths>3</fifths><mode>minor</mode>", note("A"), "F#m"),
        ("<fifths>1</fifths><mode>dorian</mode>", note("A"), "Ador"),
        ("<fifths>0</fifths><mode>major</mode>", transpose(-2) + note("C"), "Bb"),
        ("<fifths>1</fifths>", note("G"), "G"),
        ("<fifths>1</fifths>", note("E"), "Em"),
        ("<fifths>1</fifths>", note("A"), None),
        ("<fifths>0</fifths><mode>none</mode>", note("C"), None),
    ],
)
def test_the_key_is_kept_as_it_sounds_if_the_score_shows_it(key, rest, name):
    time = "<time><beats>6</beats><beat-type>8</beat-type></time>"
    found = song(score(f"<attributes><key>{key}</key>{time}</attributes>{rest}"), "song.xml")
    assert (found.metadata.get("key"), found.metadata["metre"]) == (name, "6/8")


def test_a_transposition_holds_for_its_staff_from_its_beat():
    upper = note("C", more="<voice>1</voice><staff>1</staff>")
    lower = note("C", more="<voice>5</voice><staff>2</staff>")
    back = "<backup><duration>2</duration></backup>"
    both = upper * 2 + back + lower * 2
    text = score(
        transpose(-12, 2) + both, both, upper + transpose(2) + upper + back + lower * 2, both
    )
    assert [song(text, "song.xml", track=n).melody.pitches.tolist() for n in (1, 2)] == [
        [60, 60, 60, 60, 60, 62, 62, 62],
        [48, 48, 48, 48, 48, 62, 62, 62],
    ]


def test_slashes_and_a_percussion_staff_are_no_melody():
    clef = "<attributes><clef><sign>{}</sign></clef></attributes>".format
    style = '<attributes><measure-style><slash type="{}"/></measure-style></attributes>'.format
    text = score(
        clef("percussion") + note("F"),
        clef("G") + note("C") + note("B", more="<notehead>slash</notehead>"),
        style("start") + note("B"),
        style("stop") + note("D"),
    )
    assert melody(text) == gemdb.Melody([60, 62], [0.5, 0.5], [0.5, 2])


def barline(side, inner):
    return f'<barline location="{side}">{inner}</barline>'


def shown(inner):
    return f"<direction><direction-type>{inner}</direction-type></direction>"


SHORTHAND = {
    "|:": barline("left", '<repeat direction="forward"/>'),
    "late|:": barline("right", '<repeat direction="forward"/>'),
    "mid|:": barline("middle", '<repeat direction="forward"/>'),
    ":|": barline("right", '<repeat direction="backward"/>'),
    "mid:|": barline("middle", '<repeat direction="backward"/>'),
    "early:|": barline("left", '<repeat direction="backward"/>'),
    ":|again": barline("right", '<repeat direction="backward" after-jump="yes"/>'),
    "]": barline("right", '<ending type="discontinue" number=""/>'),
    "bar-segno": '<barline location="right" segno="a"><segno/></barline>',
    "<segno>": shown("<segno/>"),
    "<coda>": shown("<coda/>"),
}


def spelled(word):
    """MusicXML for a sign, an ending `[1`, a sound `fine=yes`, words `'Fine` or a note `C-@2`."""
    if word in SHORTHAND:
        return SHORTHAND[word]
    if word[0] == "[":
        return barline("left", f'<ending type="start" number="{word[1:]}"/>')
    if word[0] == "'":
        return shown(f"<words>{word[1:].replace('_', ' ')}</words>")
    word, _, times = word.partition("@")
    only = f' time-only="{times}"' if times else ""
    if "=" in word:
        return '<sound {}="{}"{}/>'.format(*word.split("="), only)
    if word[-1] == "-":
        return note(word[0], more=f'<tie type="start"{only}/>')
    if word[0] == "-":
        return note(word[1], more='<tie type="stop"/>')
    return note(word).replace("<note>", f"<note{only}>")


def played(measures):
    return melody(score(*("".join(map(spelled, bar.split())) for bar in measures.split("/"))))


@pytest.mark.parametrize(
    ("measures", "steps"),
    [
        ("C / |: D / E :| / F", "CDEDEF"),
        ("C late|: / D / early:| E", "CDDE"),
        ("C mid|: D / E mid:| F", "CDEDEF"),
        ("C / forward-repeat=yes D / E :|", "CDEDE"),
        ("C forward-repeat=yes / D :|", "CDD"),
        ("C / [1,2 D ] :| / [3 E ] / F", "CDCDCEF"),
        ("C / [1-2 D :| / [3 E / |: F :|", "CDCDCEFF"),
        ("C / [1 D ] / E :| / [2 F ]", "CDECF"),
        ("C fine=yes :| / D dacapo=yes", "CCDC"),
        ("C fine=yes :|again / D dacapo=yes", "CCDCC"),
        ("C / segno=a D / segno=b E / F dalsegno=a / G", "CDEFDEFG"),
        ("C bar-segno / D / dalsegno=a E", "CDEDE"),
        ("C tocoda=b / D dacapo=yes / coda=a E dacapo=no / coda=b F", "CDCFE"),
        ("C tocoda=a@3 / D dacapo=yes@1,2 / coda=a E", "CDCDCE"),
        ("C D@1 E@2 :|", "CDCE"),
        ("C-@2 -C :|", "CCC"),
        ("C D C- :| / -C", "CDCCDC"),
        ("C- / [1 -C D :| / [2 -C E", "CDCE"),
        ("C 'Fine / D 'D.C._al_Fine", "CDC"),
        ("C / <segno> D 'To_Coda / E 'D.S._al_Coda / <coda> F", "CDEDF"),
        ("C <coda> / D 'Da_Capo / <coda> E", "CDCE"),
        ("C 'fine_and_slow / D 'Washington_DC", "CD"),
    ],
)
def test_repeats_and_jumps_are_played_out(measures, steps):
    assert "".join("C D EF G A B"[int(pitch) % 12] for pitch in played(measures).pitches) == steps


def test_a_tempo_holds_on_its_passes_and_returns_with_a_repeat():
    assert played("tempo=60@2 C / D :|").durations.tolist() == [0.5, 0.5, 1, 1]
    assert played("tempo=60 C / |: D / tempo=30 E :|").durations.tolist() == [1, 1, 2, 1, 2]
    mark = "<beat-unit>quarter</beat-unit><beat-unit-dot/><per-minute>c. 40</per-minute>"
    assert melody(score(shown(f"<metronome>{mark}</metronome>") + note("C"))).durations == [1]


def test_a_long_score_is_read_whole_in_either_layout():
    steps = "CDE" * 2000
    timewise = "".join(f'<measure><part id="P1">{note(s)}</part></measure>' for s in steps)
    for text in score(*map(note, steps)), f"<score-timewise>{timewise}</score-timewise>":
        assert melody(text).pitches.tolist() == [60, 62, 64] * 2000


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: "<html/>", "not MusicXML"),
        (lambda: score(note("C"), note("D"))[:-40], "not well-formed"),
        (lambda: '<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]>' + score("&e;"), "entities"),
        (lambda: archive(a=b" " * (MAX_UNPACKED_BYTES + 1)), "unpacked.*limit"),
        (lambda: archive(a=score(note("C")))[:-30], "archive"),
        (lambda: score(note("C", "1e300")), "24 hours"),
        (lambda: score(spelled("C@2")), "no melody"),
        (lambda: '<!DOCTYPE a [<!ATTLIST note a CDATA "b">]>' + score(note("C")), "entities"),
        (lambda: score(note("C", more=f"<lyric><text>{'a' * 3_000_000}</text></lyric>")), "2 MB"),
        (
            lambda: score(*[note("C", more=f"<lyric><text>{'a' * 9000}</text></lyric>")] * 60),
            "lyrics",
        ),
        (lambda: archive(a=score(*["<a/>" * 1000] * 300)), "100 tags and attributes for each note"),
        (lambda: score(*[note("C") + "<barline/>" * 50] * 2001), "100,000 barlines"),
        (
            lambda: b'<?xml version="1.0" encoding="UTF-8"?>' + score("\xe9").encode("cp1252"),
            "not in utf-8",
        ),
        (lambda: '<?xml version="1.0" encoding="runes"?>' + score(note("C")), "not an encoding"),
    ],
)
def test_refusals_give_the_reason(make, reason):
    with pytest.raises(gemdb.InputError, match=reason):
        melody(make())


@pytest.mark.filterwarnings("ignore")
def test_the_suite_agrees_with_music21(data):
    from music21 import converter

    groups = ("01a", "01d", "03", "21", "23", "24", "33b", "42", "43", "45b", "72", "90")
    paths = [path for path in data.glob("formats/musicxml-suite/*") if path.name.startswith(groups)]
    assert len(paths) > 30
    for path in paths:
        theirs = converter.parse(path, forceSource=True, storePickle=False).toSoundingPitch()
        notes = theirs.expandRepeats().stripTies().flatten().notes
        sounding = [n for n in notes if n.quarterLength and "Harmony" not in n.classes]
        expected = sorted(pitch.ps for n in sounding for pitch in n.pitches)
        assert sorted(read_musicxml(path.read_bytes()).notes["pitch"]) == expected, path
