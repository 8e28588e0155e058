"""Songs whose edits were never recorded: those of format 1, and those that were added as a `Song`.

Such a song's tune inherits all of its text. When the tune is next read, whatever differs from its
file is taken to be the user's.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from gemdb.music.melody import Song
from gemdb.songs.catalogue import Changes, Editor
from gemdb.songs.files import KnownFile, KnownTune, TuneState
from gemdb.songs.identity import UNKNOWN, Fingerprint

FILES_AT_ONCE = 5_000  # Their songs are in memory together.


def adopted(changes: Changes, song: Song) -> KnownTune | None:
    """If a song with no file has the id and notes that a file gives, a tune for it."""
    entry = changes.get(song.id)
    if entry is None or entry.song.lines != song.lines or changes.files.with_id(song.id):
        return None
    return KnownTune("", song.id, UNKNOWN, inherited=_text_of(entry.song))


def with_inherited_edits(tune: KnownTune, song: Song, guessed_encoding: str | None) -> KnownTune:
    """Turn what a tune inherited into edits, now that its file has been read as `song`."""
    if not tune.inherited:
        return tune
    in_file = _text_of(song)
    edits = {
        name: value
        for name, value in tune.inherited.items()
        if value not in (None, "", _misread(in_file.get(name), guessed_encoding), in_file.get(name))
        and (name, value) != ("title", tune.id)
    }
    return tune._replace(edits={**edits, **tune.edits}, inherited={})


def complete_all(editor: Editor) -> None:
    """Complete the files that format 1 knew, if there are any left."""
    with editor.viewing() as changes:
        are_left = bool(changes.files.of_format_1(1))
    while are_left:
        with editor.changing() as changes:
            files = changes.files.of_format_1(FILES_AT_ONCE)
            changes.look_up(tune.id for file in files for tune in file.tunes)
            for file in files:
                changes.files.remember(completed(changes, file))
            are_left = len(files) == FILES_AT_ONCE


def completed(changes: Changes, known: KnownFile) -> KnownFile:
    """Format 1 kept no fingerprints, nor edits made with `replace=True`. Its songs give both."""
    if known.first_number is None:
        return known
    tunes = []
    for first_given, tune in enumerate(known.tunes, known.first_number):
        entry = changes.get(tune.id) if tune.has_song else None
        if entry is not None and (entry.song.source or entry.song.chosen):  # It is from a file.
            song = replace(entry.song, title="") if "title" in tune.edits else entry.song
            tune = tune._replace(fingerprint=Fingerprint.of(song, known.name))
            if entry.number != first_given:  # Each change gave a song a new number.
                text = _text_of(entry.song)
                in_force = {
                    name: value for name, value in tune.edits.items() if value == text.get(name)
                }
                tune = tune._replace(edits=in_force, inherited=text)
        elif known.digest:  # Without a digest, its songs never reached their shards.
            tune = tune._replace(state=TuneState.REMOVED)
        tunes.append(tune)
    return known._replace(tunes=tuple(tunes), first_number=None)


def _text_of(song: Song) -> dict[str, Any]:
    return {**song.metadata, "title": song.title, "lyrics": song.lyrics}


def _misread(value: Any, encoding: str | None) -> Any:
    """Text in a legacy code page as release 0.1.0 read it, which took most of them for Western."""
    if encoding and isinstance(value, str):
        with suppress(UnicodeError):
            return value.encode(encoding).decode("cp1252", errors="replace")
    return value
