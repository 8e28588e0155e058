"""From a recording to a song: its lines from the sound, and its title and fields from the tags."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from itertools import chain
from threading import Event

from gemdb.audio.decode import open_recording
from gemdb.audio.lines import lines_of
from gemdb.audio.salience import Salience, hear_melody
from gemdb.common.text import find_encoding
from gemdb.music.melody import Song
from gemdb.music.read import Reading
from gemdb.music.score import real_title, tidy, title_from_name

# For each field of a song's metadata, the tags that may give it, best first.
_FIELD_TAGS = {
    "artist": ("artist", "album_artist", "author"),
    "album": ("album",),
    "genre": ("genre",),
    "composer": ("composer", "tcm"),
}
_YEAR_TAGS = ("date", "year", "tyer", "wm/year", "originaldate", "originalyear")
_YEAR = re.compile(r"(?<!\d)(1[0-9]|20)\d\d(?=\D|$|\d{4}$)")  # Also in 31.12.1999 and 19991231.
_LYRICS_TAGS = ("lyrics", "unsyncedlyrics", "wm/lyrics")  # ID3 adds a language: "lyrics-eng".
_LONGEST_FIELD, _LONGEST_LYRICS = 200, 20_000  # Characters.
_TEXT_TAGS = ("title", *chain(*_FIELD_TAGS.values()), *_LYRICS_TAGS)
# What rippers and phones write in a field that they don't know.
_PLACEHOLDER = re.compile(r"(?i)\W*unknown( artist| album( \(.*)?| genre)?\W*")
# ID3 says that its 8-bit text is Latin-1, but taggers wrote their own code page or UTF-8 there.
# Read as Latin-1, those give what no Western text has: a long run of accents, or a pair like "Ã¶".
_NOT_LATIN_1 = re.compile(rb"[\x80-\xff]{4}|[\xc2-\xc5][\x80-\xbf]")
_RAW_BYTE = re.compile(r"[\udc80-\udcff]")


def read_recording(
    recording: str | bytes, name: str, stop: Event | None = None, encoding: str | None = None
) -> Reading:
    """Make a song of a full mix or a solo, of any length. Several threads may call this at once.

    Args:
        recording: A file's path, or its bytes.
        name: The file's name. Its stem becomes the song's id, and the title if no tag has one.
        stop: Once another thread sets this, the call raises `concurrent.futures.CancelledError`.
        encoding: That of tags in a legacy code page, such as "cp1251". None detects it.

    Returns:
        One song, whose notes are timed in the recording's seconds. A recording with no melody
        raises `InputError`, and a file that is not a recording raises `NotSoundError`.
    """
    with open_recording(recording) as (tags, blocks):
        tags, guessed_encoding = _decoded_tags(tags, encoding)
        lines = lines_of(_until(stop, hear_melody(blocks)))
    stem = os.path.splitext(os.path.basename(name))[0]
    melody, *alternatives = lines.values()
    lyrics = (text for tag, text in tags.items() if tag.startswith(_LYRICS_TAGS))
    song = Song(
        stem,
        melody,
        title=real_title(tags.get("title", "")) or title_from_name(stem),
        metadata=_metadata(tags),
        lyrics=next(lyrics, "")[:_LONGEST_LYRICS].strip(),
        alternatives=tuple(alternatives),
        chosen=tuple(f"recording, {line}" for line in lines),
    )
    return Reading([song], [], guessed_encoding)


def _decoded_tags(tags: dict[str, str], encoding: str | None) -> tuple[dict[str, str], str | None]:
    """The tags with their 8-bit text read rightly, and its code page if that had to be guessed."""
    texts = {name: text for name, text in tags.items() if name.startswith(_TEXT_TAGS)}
    raw = {
        name: text.encode("utf-8", "surrogateescape")
        for name, text in texts.items()
        if _RAW_BYTE.search(text)
    }
    latin = {
        name: text.encode("latin-1")
        for name, text in texts.items()
        if not text.isascii() and max(text) <= "\xff"
    }
    if encoding:  # A tag that it cannot decode was right as it stood.
        raw |= {
            n: data for n, data in latin.items() if "\ufffd" not in data.decode(encoding, "replace")
        }
    elif any(map(_NOT_LATIN_1.search, latin.values())):
        raw |= latin
    if not raw:
        return tags, None
    found = find_encoding(b"\n".join(raw.values()), encoding=encoding)
    decoded = {name: found.decode(data) for name, data in raw.items()}
    return tags | decoded, found.name if found.guessed else None


def _until(stop: Event | None, chunks: Iterator[Salience]) -> Iterator[Salience]:
    for chunk in chunks:
        if stop and stop.is_set():
            raise CancelledError
        yield chunk


def _metadata(tags: dict[str, str]) -> dict[str, str | int]:
    metadata: dict[str, str | int] = {}
    for field, names in _FIELD_TAGS.items():
        texts = (tidy(tags.get(name, "")[:_LONGEST_FIELD]) for name in names)
        if text := next((each for each in texts if each and not _PLACEHOLDER.fullmatch(each)), ""):
            metadata[field] = re.sub("; ?", "; ", text)  # FFmpeg joins several values by ";".
    if year := next(filter(None, (_YEAR.search(tags.get(name, "")) for name in _YEAR_TAGS)), None):
        metadata["year"] = int(year[0])
    return metadata
