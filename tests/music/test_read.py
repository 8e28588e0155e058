import pytest

import gemdb
from gemdb.music.read import MAX_SCORE_BYTES, read_songs, score_format
from tests.conftest import WINDOWS
from tests.music.scores import SCALE, in_turn, midi, track


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (midi(track(in_turn(SCALE))), "midi"),
        (b"% a book\nX: 1\nK:C\nCDE", "abc"),
        ("X:1\r\nK:C\r\nCDE".encode("utf-16"), "abc"),
        (b'<?xml version="1.0"?><score-partwise>', "musicxml"),
        (b"name,abc\nKesh,GAG GAB|", "abc table"),
        (b"abc, def, gab|\nabc", None),
        (b"id,value\nabc,3\n", None),
        (b"RIFF\0\0\0\0WAVEfmt ", None),
        (b"time,hz\n0,440\n", None),
    ],
    ids=lambda value: repr(value)[:16],
)
def test_a_score_is_known_by_its_content(content, expected):
    assert score_format(content) == expected


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b'<?xml version="1.0"?><museScore version="4.20">', "song.xml"),
        (b"PK\3\4...META-INF/container.xml...song.mscx", "upload"),
        (b"PK\3\4", "song.MSCZ"),
    ],
)
def test_a_musescore_file_is_told_to_be_exported(content, name):
    with pytest.raises(gemdb.InputError, match="MuseScore.* export it as MusicXML"):
        read_songs(content, name)


def test_too_large_a_file_is_refused():
    with pytest.raises(gemdb.InputError, match="big.mid: .* over the limit of 64 MB"):
        read_songs(bytes(MAX_SCORE_BYTES + 1), "big.mid")


@pytest.mark.parametrize(
    ("folder", "read", "refused"),
    [
        ("web-midi", 278, 3),
        ("midi-suite", 39, 17),
        ("musicxml-suite", 131, 16),
        pytest.param(
            *("lead-sheets", 251, 0),
            marks=pytest.mark.skipif(WINDOWS, reason='Windows opens no file with "?" in its name'),
        ),
    ],
)
def test_every_real_file_gives_a_song_or_a_reason(data, folder, read, refused):
    songs, reasons = [], []
    for path in (data / "formats" / folder).iterdir():
        try:
            songs += read_songs(path.read_bytes(), path.name).songs
        except gemdb.InputError as error:
            reasons.append(str(error).removeprefix(f"{path.name}: "))
    assert (len(songs), len(reasons)) == (read, refused)
    assert all(reason.startswith(("no melody", "not a MIDI", "the file is")) for reason in reasons)
