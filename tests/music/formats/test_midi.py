import contextlib
import io

import mido
import numpy as np
import pytest
import symusic
from hypothesis import given
from hypothesis import strategies as st
from mido import Message, MetaMessage

import gemdb
from gemdb.music.formats.midi import read_midi
from gemdb.music.read import read_songs
from tests.music.scores import BEAT, SCALE, TUNE, chords, in_turn, midi, pitches, song, track

PLAIN = midi(track(in_turn(SCALE)))


def texts(kind, *pieces):
    """Text events that hold these bytes, one on each beat."""
    name = "name" if kind == "track_name" else "text"
    return [(at, MetaMessage(kind, **{name: p.decode("latin-1")})) for at, p in enumerate(pieces)]


def test_a_tempo_change_in_another_track_times_the_melody():
    faster = track(extra=[(2, MetaMessage("set_tempo", tempo=250_000))])
    melody = song(midi(track(in_turn(SCALE[:4])), faster)).melody
    assert melody.onsets.tolist() == [0, 0.5, 1, 1.25]
    assert melody.durations.tolist() == [0.5, 0.5, 0.25, 0.25]


def test_tempos_of_several_tracks_apply_in_order_of_time():
    late = track(in_turn(SCALE[:4]), extra=[(2, MetaMessage("set_tempo", tempo=250_000))])
    early = track(extra=[(1, MetaMessage("set_tempo", tempo=1_000_000))])
    assert song(midi(late, early)).melody.onsets.tolist() == [0, 0.5, 1.5, 1.75]


def test_smpte_time_counts_frames_and_ignores_tempo():
    data = midi(track(in_turn(SCALE), extra=[(0, MetaMessage("set_tempo", tempo=100_000))]))
    data = data[:12] + bytes([256 - 25, 40]) + data[14:]
    assert song(data).melody.durations == pytest.approx([BEAT / 1000] * 8)


def test_the_tracks_of_type_2_play_one_after_another():
    assert pitches(midi(track(in_turn(SCALE)), track(in_turn([50, 52])), type=2)) == [
        *SCALE,
        50,
        52,
    ]


def test_rmid_is_unwrapped():
    size = len(PLAIN).to_bytes(4, "little")
    assert pitches(b"RIFF" + size + b"RMIDdata" + size + PLAIN, "song.wav") == SCALE


def test_drums_are_no_melody():
    drums = track(in_turn([90] * 8), channel=9)
    assert pitches(midi(drums, track(in_turn(SCALE)))) == SCALE
    with pytest.raises(gemdb.InputError, match="song.mid: no melody.*percussion"):
        song(midi(drums))


def test_overlapping_notes_are_all_kept_and_cut_short():
    melody = song(midi(track([(beat, 1.2, p) for beat, p in enumerate([60, 60, 62, 60])]))).melody
    assert melody.pitches.tolist() == [60, 60, 62, 60]
    assert melody.durations == pytest.approx([0.5, 0.5, 0.5, 0.6])


def test_a_cut_off_file_gives_the_notes_that_it_has():
    assert pitches(PLAIN[:-20]) == SCALE[:6]


@pytest.mark.parametrize(
    ("kind", "syllables"),
    [
        ("lyrics", ["Twin", "kle ", "lit", "tle ", "star\r", "Café "]),
        ("lyrics", ["Twin-", "kle", "lit-", "tle", "star\n", "Café"]),
        ("text", ["@KMIDI KARAOKE FILE", "\\Twin", "kle", " lit", "tle", " star", "/Café"]),
    ],
)
def test_syllables_join_into_words(kind, syllables):
    words = [(beat, MetaMessage(kind, text=text)) for beat, text in enumerate(syllables)]
    assert song(midi(track(in_turn(SCALE), extra=words))).lyrics == "Twinkle little star\nCafé"


@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("Für Elise", "Für Elise"),
        ("The Piano Man", "The Piano Man"),
        ("yesterday", "yesterday"),
        *((junk, "my song") for junk in ("untitled", "Track 1", "Seq-1", "kln bhg", "a.mid", ";")),
        *((junk, "my song") for junk in ("Acoustic Grand Piano", "Copyright 1996 Ann")),
        *((junk, "my song") for junk in ("Alto Sax", "Clarinet in Bb", "Inst 1", "Right Hand")),
        *((junk, "my song") for junk in ("Piano, FL Keys 1", "Song1", "NewSong", "Tempo Map")),
        *((title, title) for title in ("Trumpet Voluntary", "Song 2", "Melody", "My Piano")),
    ],
)
def test_the_title_is_a_real_one_or_the_file_name(name, title):
    assert song(midi(track(name=name), track(in_turn(SCALE))), "in/my_song.MID").title == title


@pytest.mark.parametrize(
    "name",
    [
        *("Piano, FL Keys 1", "Flûte, Spur ohne Namen", "Melody", "Lead Vocal", "Violino II"),
        *("Sylenth1", "Kontakt 5", "Electric Guitar (jazz)", "StringEnsemble1", "ピアノ"),
    ],
)
def test_the_name_of_an_instrument_is_no_title(name):
    found = song(midi(track(in_turn(SCALE), extra=texts("track_name", name.encode()))), "tune.mid")
    assert (found.title, found.chosen) == ("tune", (f"track 1 ({name})",))


@pytest.mark.parametrize("title", ["Song 2", "Melody", "Piano", "1999", "Music by the Lake"])
def test_a_title_that_is_given_as_one_is_kept(title):
    for words in (
        texts("text", f"@T{title}".encode()),
        texts("lyrics", b"{#Title=%b}" % title.encode()),
    ):
        assert song(midi(track(in_turn(SCALE), extra=words))).title == title


def test_rp026_tags_are_fields_and_not_lyrics():
    tags = (
        b"{@LATIN}",
        b"{#TITLE=Caf\xe9}{#Composer=Ann}",
        b"{#composer=B",
        b"o}{#Lyrics=Cy}",
        b"{#}",
    )
    words = b"Twin", b"kle ", b"\\{star\\}\\r", b"and/or ", b"\xe9t\xe9\\n"
    data = midi(track(in_turn(SCALE), extra=texts("lyrics", *tags, *words)))
    (found,), _, guessed, _ = read_songs(data, "song.mid")
    assert (found.title, found.lyrics, guessed) == ("Café", "Twinkle {star}\nand/or été", None)
    assert found.metadata == {"composer": "Ann; Bo", "lyricist": "Cy"}
    assert read_midi(data).syllables == (2.5, 3, 3.5, 4, 4.5)


@pytest.mark.parametrize(
    "pieces",
    [
        [piece.encode("cp932") for piece in ("{@JP}", "表[おも", "て]", "の", "空")],
        ["表".encode("utf-16"), "の".encode("utf-16-le"), "空".encode("utf-16-le")],
        [b"\xfe\xff" + "表の".encode("utf-16-be"), "空".encode("utf-8-sig")],
        ["表の空".encode()[:4], "表の空".encode()[4:]],
    ],
    ids=range(4),
)
def test_lyrics_are_decoded_as_they_say_and_lose_their_ruby(pieces):
    assert song(midi(track(in_turn(SCALE), extra=texts("lyrics", *pieces)))).lyrics == "表の空"


@pytest.mark.parametrize(
    ("tag", "given", "guessed"), [(b"", None, "cp1251"), (b"{@LATIN}", "cp1251", None)]
)
def test_one_encoding_is_given_or_detected_for_the_whole_file(tag, given, guessed):
    sung = [tag + b" ", *(piece.encode("cp1251") for piece in ("Ка", "лин", "ка ", "мо", "я"))]
    words = texts("track_name", "Ой".encode("cp1251")) + texts("lyrics", *sung)
    data = midi(track(extra=words), track(in_turn(SCALE)))
    (found,), _, encoding, _ = read_songs(data, "song.mid", encoding=given)
    assert (found.title, found.lyrics, encoding) == ("Ой", "Калинка моя", guessed)


@pytest.mark.parametrize(
    ("key", "metres", "expected"),
    [
        ("D", [(0, 6, 8)], {"key": "D", "metre": "6/8"}),
        ("F#m", [(0, 4, 4), (8, 3, 4)], {"key": "F#m", "metre": "4/4"}),
        ("Bb", [(0, 1, 4), (1, 3, 4)], {"key": "Bb", "metre": "3/4"}),
        ("Am", [], {"key": "Am"}),
        ("C", [(0, 4, 4), (0, 3, 4)], {"metre": "3/4"}),
        ("C", [(0, 4, 4)], {}),
    ],
)
def test_the_key_and_metre_are_kept_unless_they_are_a_sequencers_defaults(key, metres, expected):
    signatures = [(0, MetaMessage("key_signature", key=key))] + [
        (beat, MetaMessage("time_signature", numerator=top, denominator=bottom))
        for beat, top, bottom in metres
    ]
    assert song(midi(track(extra=signatures), track(in_turn(SCALE)))).metadata == expected


@pytest.mark.parametrize("key", [60, 72])
@pytest.mark.parametrize("tick", [0, 10])
def test_a_note_of_no_length_does_not_replace_a_real_one(key, tick):
    blip = [(tick / BEAT, Message(kind, note=key)) for kind in ("note_on", "note_off")]
    real = track(in_turn([60, 62]))
    for data in midi(track(extra=blip), real), midi(real, track(extra=blip)):
        assert song(data).melody == gemdb.Melody([60, 62], [0.5, 0.5])


@pytest.mark.parametrize("given", ["utf-8", "utf-16"])
def test_a_given_encoding_that_does_not_fit_is_refused(given):
    data = midi(track(in_turn(SCALE), extra=texts("lyrics", b"Caf\xe9")))
    with pytest.raises(gemdb.InputError, match=f"not in {given}"):
        song(data, encoding=given)


def test_a_karaoke_heading_is_the_title():
    headings = [(0, MetaMessage("text", text=text)) for text in ("@TMy Tune", "@TThe Band")]
    found = song(midi(track(in_turn(SCALE), name="Soft Karaoke", extra=headings)))
    assert (found.title, found.metadata, found.lyrics) == ("My Tune", {"credits": "The Band"}, "")


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b"<html>404</html>", "a web page"),
        (PLAIN[:12] + b"\0\0" + PLAIN[14:], "no unit of time"),
        (midi(track([(200_000, 1, 60)])), "24 hours"),
        (PLAIN[:18] + b"\1\0\0\0\0\x90" + b"\x3c\x40\1" * 1_000_002, "1,000,000 notes"),
        (PLAIN[:18] + b"\1\0\0\0\0\x90" + b"\x3c\x40\x10\x3c\0\0" * 100_002, "100,000 notes"),
        (PLAIN[:18] + b"\1\0\0\0\0\xe0" + b"\0\x41\1" * 1_000_002, "1,000,000 pitch bends"),
        (PLAIN[:18] + b"\1\0\0\0\0\xff\5\x82\x80\x80\0" + b"a" * 2**22, "bytes of text"),
        (PLAIN[:18] + b"\1\0\0\0\0\xff\5\xa0\x80\0" + b"a" * 2**19, "names and lyrics"),
    ],
    ids=range(9),
)
def test_refusals_give_the_reason(data, reason):
    with pytest.raises(gemdb.InputError, match=f"^song.mid: .*{reason}"):
        song(data)


BAND = midi(
    track(name="Title", extra=[(3, MetaMessage("set_tempo", tempo=400_000))]),
    track(in_turn(TUNE), extra=[(0, Message("sysex", data=[1, 2, 3]))]),
    track(chords(), channel=1),
    track(extra=[(b, Message("pitchwheel", channel=2, pitch=500 * b)) for b in range(9)]),
)


@given(st.lists(st.tuples(st.integers(0, len(BAND) - 1), st.integers(0, 255)), max_size=20))
def test_damage_gives_a_valid_song_or_an_error(changes):
    data = bytearray(BAND)
    for place, value in changes:
        data[place] = value
    with contextlib.suppress(gemdb.InputError):
        for line in song(bytes(data)).lines:
            assert line == gemdb.Melody(line.pitches, line.durations, line.onsets)


def test_the_scanner_agrees_with_mido():
    now, expected = 0, []
    for message in mido.MidiFile(file=io.BytesIO(BAND)):
        now += message.time
        if message.type == "note_on":
            expected.append((now, message.note))
    assert np.allclose(read_midi(BAND).notes[["onset", "pitch"]].tolist(), expected)


def test_the_benchmark_melodies_come_through_whole(data):
    for path in data.glob("songs/*/*.mid"):
        expected = symusic.Score(path).to("second").tracks[0].notes.numpy()
        (line,) = song(path.read_bytes()).lines
        assert np.array_equal(line.pitches, expected["pitch"]), path
        assert np.abs(line.onsets - expected["time"]).max() < 1e-3, path


def test_the_suite_plays_what_it_says(data):
    def read(name):
        return song((data / f"formats/midi-suite/test-{name}.mid").read_bytes())

    scales = [
        path
        for path in data.glob("formats/midi-suite/*.mid")
        if b"must hear a C-Major scale" in path.read_bytes() and "velocity" not in path.name
    ]
    assert len(scales) >= 9
    for path in scales:
        assert pitches(path.read_bytes()) == SCALE, path
    assert read("rpn-00-01-fine-tuning").melody.pitches.tolist() == [64 + n / 2 for n in range(25)]
    assert set(np.diff(read("sysex-7f-04-03-master-fine-tuning").melody.pitches).round(1)) == {0.5}
    assert read("sysex-7x-08-0x-scale-tuning").melody.pitches.reshape(5, 13)[
        1:, :2
    ] == pytest.approx(np.tile([60.62, 60.38], (4, 1)), abs=0.01)
    assert read("sysex-gs-40-1x-4x-scale-tuning").melody.pitches == pytest.approx(
        [60.63, 59.36, 60.63]
    )
    assert read("karaoke-kar").lyrics.startswith("Mary was a little lame,\nLittle lame,")
    assert len(read("control-00-20-bank-select").melody) == 4
