import io
import zipfile

import pytest

import gemdb
from gemdb.music.formats.musicxml import MAX_UNPACKED_BYTES, read_musicxml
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


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: "<html/>", "not MusicXML"),
        (lambda: score(note("C"), note("D"))[:-40], "not well-formed"),
        (lambda: '<!DOCTYPE a [<!ENTITY e SYSTEM "other.xml">]>' + score("&e;"), "entities"),
        (lambda: archive(a=b" " * (MAX_UNPACKED_BYTES + 1)), "unpacked.*limit"),
        (lambda: archive(a=score(note("C")))[:-30], "archive"),
        (lambda: score(note("C", "1e300")), "24 hours"),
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
