"""From a recording to a song: its lines from the sound, and its title and fields from the tags."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import CancelledError
from threading import Event

from gemdb.audio.decode import open_recording
from gemdb.audio.lines import lines_of
from gemdb.audio.salience import Salience, hear_melody
from gemdb.music.melody import Song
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


def song_of_recording(recording: str | bytes, name: str, stop: Event | None = None) -> Song:
    """Make a song of a full mix or a solo, of any length. Several threads may call this at once.

    Args:
        recording: A file's path, or its bytes.
        name: The file's name. Its stem becomes the song's id, and the title if no tag has one.
        stop: Once another thread sets this, the call raises `concurrent.futures.CancelledError`.

    Returns:
        The song, whose notes are timed in the recording's seconds. A recording with no melody
        raises `InputError`, and a file that is not a recording raises `NotSoundError`.
    """
    with open_recording(recording) as (tags, blocks):
        lines = lines_of(_until(stop, hear_melody(blocks)))
    stem = os.path.splitext(os.path.basename(name))[0]
    melody, *alternatives = lines.values()
    lyrics = (text for tag, text in tags.items() if tag.startswith(_LYRICS_TAGS))
    return Song(
        stem,
        melody,
        title=real_title(tags.get("title", "")) or title_from_name(stem),
        metadata=_metadata(tags),
        lyrics=next(lyrics, "")[:_LONGEST_LYRICS].strip(),
        alternatives=tuple(alternatives),
        chosen=tuple(f"recording, {line}" for line in lines),
    )


def _until(stop: Event | None, chunks: Iterator[Salience]) -> Iterator[Salience]:
    for chunk in chunks:
        if stop and stop.is_set():
            raise CancelledError
        yield chunk


def _metadata(tags: dict[str, str]) -> dict[str, str | int]:
    metadata: dict[str, str | int] = {}
    for field, names in _FIELD_TAGS.items():
        texts = (tidy(tags.get(name, "")[:_LONGEST_FIELD]) for name in names)
        if text := next(filter(None, texts), ""):
            metadata[field] = re.sub("; ?", "; ", text)  # FFmpeg joins several values by ";".
    if year := next(filter(None, (_YEAR.search(tags.get(name, "")) for name in _YEAR_TAGS)), None):
        metadata["year"] = int(year[0])
    return metadata
