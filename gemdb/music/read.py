"""From the bytes of a score file to the songs in it."""

import os
import re
from typing import NamedTuple

from gemdb.common.text import check_size, decode_text
from gemdb.errors import InputError, reading
from gemdb.music.formats.musicxml import read_musicxml
from gemdb.music.formats.ultrastar import is_chart, read_ultrastar
from gemdb.music.melody import Song

# Raise this when a reader comes to read some file differently: `add` then reads known files again.
VERSION = 1

MAX_SCORE_BYTES = 64_000_000  # Long MIDI files have 1 MB; a symphony in MusicXML, up to 40 MB.
_MAX_BOOK_NOTES = 20_000_000

_FORMAT_OF_SUFFIX = {
    **dict.fromkeys([".mid", ".midi", ".kar", ".rmi", ".smf"], "midi"),
    **dict.fromkeys([".musicxml", ".mxl", ".xml"], "musicxml"),
    ".abc": "abc",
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
    """

    songs: list[Song]
    failures: list[FailedTune]
    encoding: str | None = None


def score_format(data: bytes) -> str | None:
    """The format of a file that starts with `data`: midi, musicxml, abc, ultrastar, or None."""
    if data.startswith(b"MThd") or (data.startswith(b"RIFF") and data[8:12] == b"RMID"):
        return "midi"
    head = data[:HEAD_BYTES].replace(b"\0", b"")  # Without its zero bytes, UTF-16 reads as ASCII.
    if b"<score-partwise" in head or b"<score-timewise" in head:
        return "musicxml"
    if head.startswith(b"PK\3\4") and b"META-INF/container.xml" in data:
        return "musicxml"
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
    stem, suffix = os.path.splitext(os.path.basename(name))
    with reading(name):
        return _read(data, stem, score_format(data) or _FORMAT_OF_SUFFIX.get(suffix.lower()), track)


def _read(data: bytes, stem: str, format: str | None, track: int | str | None) -> Reading:
    if not data:
        raise InputError("the file is empty")
    if format is None:
        raise InputError("not a MIDI, ABC or MusicXML file")
    if format == "abc":
        return _read_book(decode_text(data), stem, track)
    # These load numba, so they are imported only once there is a file to read.
    from gemdb.music.arrangement import song_of
    from gemdb.music.formats.midi import read_midi

    reader = {"midi": read_midi, "musicxml": read_musicxml, "ultrastar": read_ultrastar}[format]
    score = reader(data)
    return Reading([song_of(score, stem, track)], [])


def _read_book(text: str, stem: str, track: int | str | None) -> Reading:
    from gemdb.music.arrangement import song_of
    from gemdb.music.formats import abc

    tunes = abc.split_tunes(text)
    book = Reading([], [])
    notes = 0
    for tune, score in zip(tunes, abc.read_tunes(tunes), strict=True):
        id = f"{stem}#{tune.number}" if len(tunes) > 1 else stem
        try:
            if isinstance(score, InputError):
                raise score
            book.songs.append(song_of(score, id, track))
            notes += len(score.notes)
        except InputError as error:
            book.failures.append(FailedTune(id, error.detail))
        if notes > _MAX_BOOK_NOTES:
            raise InputError(f"over the limit of {_MAX_BOOK_NOTES:,} notes in a book; split it")
    if not book.songs:
        raise InputError(book.failures[0].reason)
    return book
