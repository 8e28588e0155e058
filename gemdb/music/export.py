"""Songs written back as MIDI files, which read back with their lines, text and metadata."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import xxhash
from mido import Message, MetaMessage, MidiFile, MidiTrack

from gemdb.common.checks import location
from gemdb.common.tables import read_records, table_bytes
from gemdb.errors import InputError
from gemdb.music.melody import Melody, Song
from gemdb.music.score import EXPORT_MARK

_TICKS_A_BEAT = 4_800  # At MIDI's default of two beats a second, a tick is 0.1 ms.
_LONGEST_DELTA = 0x0FFFFFFF
_VELOCITY = 90
# A channel for each line. The drum channel comes last, and is switched to a bank of pitched sounds.
_DRUM_CHANNEL, _PITCHED_BANK = 9, 121
_CHANNELS = (*range(_DRUM_CHANNEL), *range(_DRUM_CHANNEL + 1, 16), _DRUM_CHANNEL)
_STEM_BYTES = 200  # File systems allow 255, with the suffix.
# What some system forbids in a file name: characters, first characters, and Windows's devices.
_UNSAFE = re.compile(
    r'(?i)[\x00-\x1f\x7f<>:"/\\|?*]|^[.\- ]'
    r"|^(?=(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$))"
)
# A file carries a hash of itself, so that a later export can tell whether it has been edited.
_NO_CHECKSUM = b"0" * 16
_CHECKSUM = re.compile(rb'(?<="checksum": ")[0-9a-f]{16}(?="\}\x00\xff\x2f)')
_COLUMNS = ("file", "id", "title")


def export_songs(songs: Iterable[Song], folder: str | os.PathLike[str]) -> list[Path]:
    """Write a MIDI file for each of `songs` into `folder`, and a `metadata.csv` that lists them.

    An earlier export of the same song is replaced, unless it has been edited since. If any other
    file has the name, the new file's name gets a number. The same goes for the table, which keeps
    its rows for the songs of earlier exports.

    Returns:
        The paths of the MIDI files, in the order of `songs`.
    """
    folder = location(folder, "the folder")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        table = _free_path(folder, "metadata", ".csv", _is_untouched_table)
        earlier = _files_in(table) if table.exists() else []
        paths = [_write_song(song, folder) for song in songs]
        written = set(paths)
        table.write_bytes(_table_of([*(path for path in earlier if path not in written), *paths]))
    except OSError as error:
        raise InputError(f"{error.strerror}", error.filename or folder) from None
    return paths


def midi_bytes(song: Song) -> bytes:
    """`song` as a type 1 MIDI file: a track of text, then a track for each line."""
    fields = {
        "id": song.id,
        "title": song.title,
        "lyrics": song.lyrics,
        "metadata": dict(song.metadata),
        "checksum": _NO_CHECKSUM.decode(),
    }
    text = [
        MetaMessage("track_name", name=song.title.encode(errors="replace").decode()),
        MetaMessage("text", text=EXPORT_MARK.decode() + json.dumps(fields, default=str)),
    ]
    tracks = [MidiTrack(text), *(_track(line, number) for number, line in enumerate(song.lines))]
    output = io.BytesIO()
    MidiFile(ticks_per_beat=_TICKS_A_BEAT, charset="utf-8", tracks=tracks).save(file=output)
    return _with_checksum(output.getvalue())


def _with_checksum(data: bytes) -> bytes:
    """An exported file with the hash of all its other bytes written in."""
    checksum = xxhash.xxh3_64_hexdigest(_CHECKSUM.sub(_NO_CHECKSUM, data)).encode()
    signed, found = _CHECKSUM.subn(checksum, data)
    return signed if found else b""


def _fields_in(data: bytes) -> dict[str, Any]:
    """The id, text and metadata that an exported file holds. Any other file has none."""
    with suppress(ValueError, TypeError):
        return dict(
            json.JSONDecoder().raw_decode(data.partition(EXPORT_MARK)[2].decode("latin-1"))[0]
        )
    return {}


def _table_of(paths: list[Path]) -> bytes:
    """The table for these exported files, made from what they hold."""
    rows = []
    for path in paths:
        song = _fields_in(path.read_bytes())
        fields = {name.strip().lower(): value for name, value in song["metadata"].items()}
        rows.append(fields | {"file": path.name, "id": song["id"], "title": song["title"]})
    columns = [*_COLUMNS, *sorted(set().union(*rows) - set(_COLUMNS))]
    return table_bytes(columns, ([row.get(column) for column in columns] for row in rows))


def _files_in(table: Path) -> list[Path]:
    return [table.with_name(row.fields["file"]) for row in read_records(table, required=_COLUMNS)]


def _is_untouched_table(table: Path) -> bool:
    with suppress(ValueError, KeyError, AttributeError, OSError):
        return table.read_bytes() == _table_of(_files_in(table))
    return False


def _write_song(song: Song, folder: Path) -> Path:
    stem = _UNSAFE.sub("_", song.id).encode(errors="replace")[:_STEM_BYTES].decode(errors="ignore")

    def is_untouched_export(path: Path) -> bool:
        data = path.read_bytes()
        return _fields_in(data).get("id") == song.id and _with_checksum(data) == data

    path = _free_path(folder, stem, ".mid", is_untouched_export)
    path.write_bytes(midi_bytes(song))
    return path


def _free_path(folder: Path, stem: str, suffix: str, is_ours: Callable[[Path], bool]) -> Path:
    """The first of `stem`, `stem-2`, `stem-3`... that is unused or holds an earlier export."""
    stems = chain([stem], (f"{stem}-{number}" for number in count(2)))
    paths = (folder / f"{each}{suffix}" for each in stems)
    return next(
        path for path in paths if not os.path.lexists(path) or (path.is_file() and is_ours(path))
    )


def _track(line: Melody, number: int) -> MidiTrack:
    name = f"Alternative {number}" if number else "Melody"
    track = MidiTrack([MetaMessage("track_name", name=name)])
    channel = _CHANNELS[number]
    if channel == _DRUM_CHANNEL:
        track.append(Message("control_change", channel=channel, control=0, value=_PITCHED_BANK))
        track.append(Message("program_change", channel=channel))
    onsets = [round(onset * 2 * _TICKS_A_BEAT) for onset in line.onsets.tolist()]
    now = tuning = 0
    for pitch, duration, onset, following in zip(
        line.pitches.tolist(), line.durations.tolist(), onsets, [*onsets[1:], None], strict=True
    ):
        key = round(pitch)
        # A sung pitch lies between keys. MIDI's fine tuning moves it in 64ths of a semitone.
        if tuning != (tuning := round((pitch - key) * 64)):
            # The first two controllers select that parameter, and the third sets it.
            for control, value in (101, 0), (100, 1), (6, 64 + tuning):
                track.append(
                    Message("control_change", channel=channel, control=control, value=value)
                )
        rest = min(max(onset - now, 0), _LONGEST_DELTA)
        length = min(round(duration * 2 * _TICKS_A_BEAT), _LONGEST_DELTA)
        length = max(length if following is None else min(length, following - onset), 1)
        track.append(Message("note_on", channel=channel, note=key, velocity=_VELOCITY, time=rest))
        track.append(Message("note_off", channel=channel, note=key, time=length))
        now += rest + length
    return track
