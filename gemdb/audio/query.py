"""Reading a query, in any of the forms that a search takes."""

import codecs
import os
import re
from typing import Any, BinaryIO

from gemdb.audio.accompanied import best_track
from gemdb.audio.decode import Audio, NotSoundError, decode
from gemdb.audio.pitch import PitchTrack, track_pitch
from gemdb.audio.pitch_table import check_length, read_pitch_table
from gemdb.common.text import decode_text, read_bytes
from gemdb.errors import InputError, reading
from gemdb.music.melody import Melody, Song
from gemdb.music.read import MAX_SCORE_BYTES, read_songs, score_format
from gemdb.music.typed import MAX_TYPED, Contour, looks_typed, parse_typed

Query = str | os.PathLike[str] | bytes | BinaryIO | Audio | PitchTrack | Melody | Contour | Song

_HEAD_BYTES = 4096  # Enough to tell text from sound.
_TEXT_BYTES = 5 * MAX_TYPED  # Enough to see that a typed melody is too long, in any encoding.
_WORDS = re.compile(r"[\w' ,!?]+")  # More like a song's title than a path.
_CONTROL_BYTE = re.compile(rb"[\x01-\x08\x0e-\x19]")
# A line with one number and nothing else, or with a number in two cells side by side.
_ROW_OF_NUMBERS = re.compile(
    r"(?i)\A\W*(?:\d[\d.,e+-]*|nan)\W*\Z|\d[\"']?[\s,;|]+[\"']?(?:-?\.?\d|nan|--|,|;|$)"
)


def read_query(query: Query) -> PitchTrack | Melody | Contour:
    """Turn a query into pitch.

    Args:
        query: A path, a file's bytes, an open file, a typed melody, or a value in memory. A file's
            format is told from its content. A string is a path if that file exists, so give text
            from strangers to `parse_typed` instead, which never opens a file.

    Returns:
        A `PitchTrack` for sound or a pitch table, a `Melody` for a score or typed notes, and a
        `Contour` for Parsons code.
    """
    if isinstance(query, PitchTrack):
        check_length(len(query.pitches) / query.rate)
    if isinstance(query, PitchTrack | Melody | Contour):
        return query
    if isinstance(query, Song):
        return query.melody
    if isinstance(query, Audio):
        return _track(query)
    if hasattr(query, "read"):
        query = _rest_of(query)
    if isinstance(query, bytes | bytearray | memoryview):
        with reading("query"):
            return _read_content(bytes(query), "query")
    if not isinstance(query, str | os.PathLike):
        raise InputError(
            "a query is a path, bytes, an open file, a typed melody, or a gemdb.Audio, PitchTrack "
            f"or Melody, not {type(query).__name__}; for samples, use gemdb.Audio(samples, rate)"
        )
    name = os.fsdecode(query)
    name = os.path.expanduser(name) if name.startswith("~/") else name  # In ABC, ~ is a roll.
    if not os.path.exists(name):
        if isinstance(query, str) and looks_typed(query):
            return parse_typed(query)
        if isinstance(query, str) and _WORDS.fullmatch(query):
            raise InputError(
                'no such file, and no melody such as "E E F G G"; '
                "to find a song by its words, give them as the keyword",
                name,
            )
        raise InputError("no such file", name or repr(name))
    with reading(name):
        if os.path.getsize(name) <= MAX_SCORE_BYTES:
            return _read_content(read_bytes(name, limit=MAX_SCORE_BYTES), name)
        return _track(decode(name))  # Only sound and video are this large; they are streamed.


def source_of(query: Query | None) -> str | os.PathLike[str] | None:
    """What errors call a query: its path or typed text, or None for one that is in memory."""
    return query if isinstance(query, str | os.PathLike) else None


def _rest_of(file: Any) -> bytes:
    try:
        content = file.read()
    except (OSError, ValueError):  # It is closed, or was opened as text and holds sound.
        content = None
    if not isinstance(content, bytes):
        raise InputError('an open file must be readable as bytes, as from open(path, "rb")')
    return content


def _read_content(data: bytes, name: str) -> PitchTrack | Melody | Contour:
    if not data:
        raise InputError("the file is empty")
    if score_format(data):
        return read_songs(data, name).songs[0].melody
    text = decode_text(data[:_TEXT_BYTES]) if _is_text(data) else ""
    if _is_mostly_numbers(text[:_HEAD_BYTES]):
        return read_pitch_table(data, name)
    if looks_typed(text[:_HEAD_BYTES]):
        return parse_typed(text)
    try:
        return _track(decode(data))
    except NotSoundError as error:
        if text:
            raise InputError(
                "this is not a recording, and its text is neither a melody nor a pitch table"
            ) from None
        raise InputError(
            f"{error.reason}, and also MIDI, ABC, MusicXML, UltraStar and pitch tables"
        ) from None


def _is_mostly_numbers(text: str) -> bool:
    """Whether `text` is a table of numbers, rather than a list or a letter with some in it."""
    lines = [line for line in text.splitlines() if line.strip(" \t,;") and line[0] not in "#%"]
    rows = sum(bool(_ROW_OF_NUMBERS.search(line.strip())) for line in lines)
    return rows > 1 and 2 * rows >= len(lines)


def _track(audio: Audio) -> PitchTrack:
    return best_track(audio, track_pitch(audio))


def _is_text(data: bytes) -> bool:
    if len(data) > MAX_SCORE_BYTES:
        return False
    return data.startswith(codecs.BOM_UTF16_LE) or not _CONTROL_BYTE.search(data, 0, _HEAD_BYTES)
