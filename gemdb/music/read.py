"""From the bytes of a score file to the songs in it."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from gemdb.common.text import check_size
from gemdb.errors import InputError, reading
from gemdb.music.formats.abc.book import WrittenTune, book_encoding, check_book_size, split_tunes
from gemdb.music.formats.abc.table import is_tune_table, table_tunes
from gemdb.music.formats.musicxml import read_musicxml
from gemdb.music.formats.ultrastar import is_chart, read_ultrastar
from gemdb.music.melody import Song

# Raise this when a reader comes to read some file differently: `add` then reads known files again.
VERSION = 1

MAX_SCORE_BYTES = 64_000_000  # Long MIDI files have 1 MB; a symphony in MusicXML, up to 40 MB.
_MAX_BOOK_NOTES = 20_000_000
_SPARE_NOTES = 50_000  # By which the tunes read so far may exceed their share of that limit.
# A book is given up when this many tunes, or characters, have given no song.
_HOPELESS_TUNES, _HOPELESS_CHARACTERS = 1_000, 500_000

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".mid", ".midi", ".kar", ".rmi", ".smf"], "midi"),
    **dict.fromkeys([".musicxml", ".mxl", ".xml"], "musicxml"),
    ".abc": "abc",
    **dict.fromkeys([".mscz", ".mscx"], "musescore"),
}
SUFFIXES = frozenset(_FORMAT_OF_SUFFIX)

HEAD_BYTES = 8192  # Room for a file's preamble: a licence, or an XML declaration and DOCTYPE.


class FailedTune(NamedTuple):
    """A tune in a book that could not be read: the id that it would have had, and why."""

    id: str
    reason: str


class Reading(NamedTuple):
    """The songs of one file, at least one, and the tunes in it that failed.

    `encoding` is the legacy code page that the file's words were taken to be in. It is None if
    nothing was guessed: the words are Unicode, or the file or the user named the encoding.
    `is_cut_off` is true of a MIDI file that ends before its last track does.
    """

    songs: list[Song]
    failures: list[FailedTune]
    encoding: str | None = None
    is_cut_off: bool = False


def score_format(data: bytes) -> str | None:
    """The format of a file that starts with `data`, or None if it is no score.

    It is "midi", "musicxml", "abc", "abc table" or "ultrastar"; or "musescore", which is not read.
    """
    if data.startswith(b"MThd") or (data.startswith(b"RIFF") and data[8:12] == b"RMID"):
        return "midi"
    head = data[:HEAD_BYTES].replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.
    if b"<museScore" in head or (head.startswith(b"PK\3\4") and b".mscx" in head):
        return "musescore"
    if b"<score-partwise" in head or b"<score-timewise" in head:
        return "musicxml"
    if head.startswith(b"PK\3\4") and b"META-INF/container.xml" in data:
        return "musicxml"
    if is_tune_table(head):
        return "abc table"
    if re.search(rb"(?:\A\W{0,3}|[\r\n])X: *\d+\s", head) and re.search(rb"[\r\n]K:", head):
        return "abc"
    return "ultrastar" if is_chart(head) else None


def read_songs(
    data: bytes, name: str, *, track: int | str | None = None, encoding: str | None = None
) -> Reading:
    """Read a MIDI, ABC, MusicXML or UltraStar file, and choose the melody of each piece in it.

    Args:
        data: The file's content.
        name: Its name or path. A song's id is the stem, or `stem#X` for tune X of a book.
        track: The part that holds the melody, by its number from 1 or its name. None finds it.
        encoding: The encoding of the file's words, such as "cp1251". None takes the one that the
            file declares, or else detects it.

    Returns:
        The songs, and the tunes of a book that could not be read. If there is no song at all, an
        `InputError` is raised, with `name` as its source.
    """
    check_size(len(data), name, limit=MAX_SCORE_BYTES)
    with reading(name):
        return _read(data, name, track, encoding)


def _read(data: bytes, name: str, track: int | str | None, encoding: str | None) -> Reading:
    stem, suffix = os.path.splitext(os.path.basename(name))
    format = score_format(data) or _FORMAT_OF_SUFFIX.get(suffix.lower())
    if not data:
        raise InputError("the file is empty")
    if format is None:
        raise InputError("not a MIDI, ABC, MusicXML or UltraStar file")
    if data.startswith(b"{\\rtf"):  # As TextEdit and WordPad save by default.
        raise InputError("this is rich text (RTF); save it again as plain text")
    if format == "musescore":
        raise InputError("a MuseScore file; in MuseScore, export it as MusicXML (File > Export)")
    if format in ("abc", "abc table"):
        is_book = format == "abc"
        if is_book:
            check_book_size(data)
        found = book_encoding(data, encoding)
        tunes = split_tunes(found.decode(data)) if is_book else table_tunes(data, name, found.name)
        return Reading(*_read_book(tunes, stem, track), found.name if found.guessed else None)
    # These load numba, so they are imported only once there is a file to read.
    from gemdb.music.arrangement import song_of
    from gemdb.music.formats.midi import is_cut_off, read_midi

    reader = {"midi": read_midi, "musicxml": read_musicxml, "ultrastar": read_ultrastar}[format]
    score = reader(data, encoding)
    song = song_of(score, stem, track)
    return Reading([song], [], score.guessed_encoding, format == "midi" and is_cut_off(data))


def _read_book(
    tunes: Sequence[WrittenTune], stem: str, track: int | str | None
) -> tuple[list[Song], list[FailedTune]]:
    from gemdb.music.arrangement import song_of
    from gemdb.music.formats.abc.tune import read_tune

    songs, failures = [], []
    size = sum(len(tune.text) for tune in tunes)
    notes = characters = 0
    for tune in tunes:
        id = f"{stem}#{tune.number}" if len(tunes) > 1 else stem
        try:
            score = read_tune(tune.text)
            notes += len(score.notes)
            if tune.metadata:
                score = score._replace(metadata={**score.metadata, **tune.metadata})
            songs.append(song_of(score, id, track))
        except InputError as error:
            failures.append(FailedTune(id, error.detail))
        characters += len(tune.text)
        # Both are judged from the start of the book, so that a refusal comes quickly.
        if notes > _SPARE_NOTES + _MAX_BOOK_NOTES * characters / size:
            raise InputError(
                f"the book is heading for over {_MAX_BOOK_NOTES:,} notes, the limit; split it"
            )
        is_long = len(failures) >= _HOPELESS_TUNES or characters > _HOPELESS_CHARACTERS
        if is_long and not songs and len(failures) > 1:
            raise InputError(
                f"none of its first {len(failures):,} tunes can be read: {failures[0].reason}"
            )
    if not songs:
        raise InputError(failures[0].reason)
    return songs, failures
