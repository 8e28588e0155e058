"""Songs written back as MIDI files, which read back with their lines, text and metadata."""

import io
import json
import os
import re
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path
from typing import Any

from mido import Message, MetaMessage, MidiFile, MidiTrack

from gemdb.common.checks import location
from gemdb.common.tables import read_records, write_table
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
    r'(?i)[\x00-\x1f\x7f<>:"/\\|?*]|^[.\- ]|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))'
)
_COLUMNS = ("file", "id", "title")


def export_songs(songs: Iterable[Song], folder: str | os.PathLike[str]) -> list[Path]:
    """Write a MIDI file for each of `songs` into `folder`, and a `metadata.csv` that lists them.

    An earlier export of the same song is replaced. If any other file has the name, the new file's
    name gets a number. The table keeps its rows for other songs that are still in the folder.

    Returns:
        The paths of the MIDI files, in the order of `songs`.
    """
    folder = location(folder, "the folder")
    paths: list[Path] = []
    rows: list[dict[str, Any]] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for song in songs:
            paths.append(_write_song(song, folder))
            fields = {str(name).strip().lower(): value for name, value in song.metadata.items()}
            rows.append(fields | {"file": paths[-1].name, "id": song.id, "title": song.title})
        header = ",".join(_COLUMNS).encode("utf-8-sig")
        table = _free_path(folder, "metadata", ".csv", lambda data: data.startswith(header))
    except OSError as error:
        raise InputError(f"{error.strerror}", error.filename or folder) from None
    rows = [*_earlier_rows(table, paths), *rows]
    columns = [*_COLUMNS, *sorted(set().union(*rows) - set(_COLUMNS))]
    write_table(table, columns, ([row.get(column) for column in columns] for row in rows))
    return paths


def midi_bytes(song: Song) -> bytes:
    """`song` as a type 1 MIDI file: a track of text, then a track for each line."""
    fields = {
        "id": song.id,
        "title": song.title,
        "lyrics": song.lyrics,
        "metadata": dict(song.metadata),
    }
    text = [
        MetaMessage("track_name", name=song.title.encode(errors="replace").decode()),
        MetaMessage("text", text=EXPORT_MARK.decode() + json.dumps(fields, default=str)),
    ]
    tracks = [MidiTrack(text), *(_track(line, number) for number, line in enumerate(song.lines))]
    output = io.BytesIO()
    MidiFile(ticks_per_beat=_TICKS_A_BEAT, charset="utf-8", tracks=tracks).save(file=output)
    return output.getvalue()


def _earlier_rows(table: Path, written: list[Path]) -> list[dict[str, Any]]:
    """The rows of an existing table whose files are still there, and were not just replaced."""
    if not table.exists():
        return []
    others = set(os.listdir(table.parent)) - {path.name for path in written}
    rows = (record.fields for record in read_records(table, required=_COLUMNS))
    return [row for row in rows if row["file"] in others]


def _write_song(song: Song, folder: Path) -> Path:
    stem = _UNSAFE.sub("_", song.id).encode(errors="replace")[:_STEM_BYTES].decode(errors="ignore")
    signature = EXPORT_MARK + json.dumps({"id": song.id}).removesuffix("}").encode()
    path = _free_path(folder, stem, ".mid", lambda data: signature in data)
    path.write_bytes(midi_bytes(song))
    return path


def _free_path(folder: Path, stem: str, suffix: str, is_ours: Callable[[bytes], bool]) -> Path:
    """The first of `stem`, `stem-2`, `stem-3`... that is unused or holds an earlier export."""
    paths = (folder / f"{stem}{f'-{number}' * (number > 1)}{suffix}" for number in count(1))
    return next(
        path
        for path in paths
        if not os.path.lexists(path) or (path.is_file() and is_ours(path.read_bytes()))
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
