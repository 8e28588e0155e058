"""A kernel that scans a Standard MIDI File. The tests check it against symusic and mido.

No library will do: symusic drops text, SysEx and SMPTE time, and mido slows `add` 4 to 25 times.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.errors import InputError
from gemdb.music.score import MAX_PARTS, MAX_SCORE_NOTES, SCORE_NOTE

MAX_EVENTS = 200_000  # Texts, tempo changes and parts. A dense karaoke file has 2,000.

# Kinds of event. Up to TEMPO they are the file's own meta event types.
TEXT, NAME, LYRIC, TEMPO, PART = 1, 3, 5, 0x51, 0x100

# A text is `data[value : value + size]`. `value` is the program of a PART, and the microseconds
# in a beat of a TEMPO.
EVENT = np.dtype([("time", "f8"), ("kind", "i4"), ("track", "i4"), ("value", "i4"), ("size", "i4")])

_CHANNEL = np.dtype(
    [(name, "i4") for name in ("part", "program", "drums", "volume", "parameter", "fine", "coarse")]
)
_DRUM_CHANNEL = 9
_MASTER = 16  # After the channels: the tuning of the whole instrument, and whether it is XG.
_FINE_TUNING, _COARSE_TUNING = 1, 2  # Registered parameters, in 64ths of a semitone and semitones.
_DEFAULT_VOLUME = 100
_DEFAULT_TEMPO = 500_000


class Scan(NamedTuple):
    """The pitched notes in order of onset, and the other events in the order of the file."""

    notes: NDArray[np.void]
    events: NDArray[np.void]


def scan(data: bytes, *, early_ticks: int = 0) -> Scan:
    """Read as much as can be read of a file that starts with its header chunk.

    Every note begins `early_ticks` before the file says.
    """
    division = int.from_bytes(data[12:14])
    if len(data) < 14 or division & 0x7FFF == 0 or (division & 0x8000 and not data[13]):
        raise InputError("the MIDI header is damaged: it gives no unit of time")
    room = len(data) // 3  # No event is shorter than three bytes.
    notes = np.empty(min(room, MAX_SCORE_NOTES) + 1, SCORE_NOTE)
    events = np.empty(min(room, MAX_EVENTS) + 2, EVENT)
    note_count, event_count, parts = _scan_tracks(np.frombuffer(data, np.uint8), notes, events)
    if note_count > MAX_SCORE_NOTES:
        raise InputError(f"over the limit of {MAX_SCORE_NOTES:,} notes")
    if event_count > MAX_EVENTS or parts > MAX_PARTS:
        raise InputError(f"over the limit of {MAX_EVENTS:,} texts and tempos, or {MAX_PARTS} parts")
    notes, events = notes[:note_count], events[:event_count]
    if parts > 1:
        notes = notes.take(np.argsort(notes["onset"], kind="stable"))
    if early_ticks:
        notes["onset"] = np.maximum(notes["onset"] - early_ticks, 0)
    _ticks_to_seconds(notes, events, division)
    return Scan(notes, events)


def _ticks_to_seconds(notes: NDArray[np.void], events: NDArray[np.void], division: int) -> None:
    if division & 0x8000:  # SMPTE time: frames a second, negated, and ticks a frame.
        frames = 256 - (division >> 8)
        steps = {0.0: 1 / ((29.97 if frames == 29 else frames) * (division & 0xFF))}
    else:
        steps = {0.0: _DEFAULT_TEMPO * 1e-6 / division}
        for tick, kind, _, tempo, _ in events.tolist():
            if kind == TEMPO:
                steps[tick] = tempo * 1e-6 / division
    ticks = sorted(steps)
    _apply_tempos(notes, events, np.array(ticks), np.array([steps[tick] for tick in ticks]))


@kernel
def _apply_tempos(
    notes: np.ndarray, events: np.ndarray, ticks: np.ndarray, steps: np.ndarray
) -> None:
    """From `ticks[i]` on, a tick lasts `steps[i]` seconds."""
    offsets = np.empty(len(ticks))
    offsets[0] = 0.0
    for i in range(1, len(ticks)):
        offsets[i] = offsets[i - 1] + ticks[i] * (steps[i - 1] - steps[i])
    for note in notes:
        note.onset = _seconds(note.onset, ticks, steps, offsets)
        note.end = _seconds(note.end, ticks, steps, offsets)
    for event in events:
        event.time = _seconds(event.time, ticks, steps, offsets)


@helper
def _seconds(tick: float, ticks: np.ndarray, steps: np.ndarray, offsets: np.ndarray) -> float:
    tempo = np.searchsorted(ticks, tick, side="right") - 1
    return offsets[tempo] + tick * steps[tempo]


@helper
def _quantity(data: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """A variable-length number, and the position after it."""
    value, stop = 0, min(at + 4, end)
    while at < stop:
        value = value << 7 | data[at] & 0x7F
        at += 1
        if data[at - 1] < 0x80:
            break
    return value, at


@helper
def _word(data: np.ndarray, at: int, size: int) -> int:
    """The big-endian number in `size` bytes from `at`."""
    value = 0
    for i in range(at, min(at + size, len(data))):
        value = value << 8 | data[i]
    return value


@helper
def _control(channels: np.ndarray, number: int, control: int, value: int) -> None:
    channel = channels[number]
    if control == 0:  # A bank: drums or not in General MIDI 2, and drums in XG.
        if value == 120 or (value >= 126 and channels[_MASTER].drums):
            channel.drums = 1
        elif value == 121 or (channels[_MASTER].drums and number != _DRUM_CHANNEL):
            channel.drums = 0
    elif control == 7 and value:  # Volume 0 is the start of a fade, or a muted guide melody.
        channel.volume = value
    elif 98 <= control <= 100:
        channel.parameter = value if control == 100 else -1
    elif control == 6 and channel.parameter == _FINE_TUNING:
        channel.fine = value - 64
    elif control == 6 and channel.parameter == _COARSE_TUNING:
        channel.coarse = value - 64


@helper
def _system_exclusive(channels: np.ndarray, data: np.ndarray, at: int, size: int) -> None:
    address = _word(data, at + 2, 5)
    if size == 7 and address >> 24 == 0x0403:
        channels[_MASTER].fine = data[at + 5] - 64
    elif size == 7 and address >> 24 == 0x0404:
        channels[_MASTER].coarse = data[at + 5] - 64
    elif size == 8 and address == 0x4C00007E00:  # XG on.
        channels[_MASTER].drums = 1
    elif size == 10 and address & ~0xF00 == 0x4212401015:  # Roland's "use for rhythm part".
        block = data[at + 5] & 15
        number = _DRUM_CHANNEL if block == 0 else block - 1 if block < 10 else block
        channels[number].drums = data[at + 7]


@kernel
def _scan_tracks(data: np.ndarray, notes: np.ndarray, events: np.ndarray) -> tuple[int, int, int]:
    """Fill `notes` and `events`, with times in ticks. Returns their counts, and that of parts."""
    channels = np.zeros(_MASTER + 1, _CHANNEL)
    channels[_DRUM_CHANNEL].drums = 1
    master = channels[_MASTER]
    # The notes that sound on each key of each channel wait in a queue for their note-offs.
    oldest, newest = np.zeros(16 * 128, np.int32), np.empty(16 * 128, np.int32)
    behind = np.empty(len(notes) + 1, np.int32)  # These three count notes from 1.
    note_count = event_count = parts = track = tick = 0
    at = 14
    while at + 8 <= len(data):
        if _word(data, at, 4) != 0x4D54726B:  # "MTrk". Lengths are too often wrong to skip by.
            at += 1
            continue
        end = min(at + 8 + _word(data, at + 4, 4), len(data))
        at += 8
        if data[9] != 2:  # The tracks of a type 2 file play one after another.
            tick = 0
        first_note, status = note_count, 0
        for number in range(_MASTER):
            channels[number].part = -1
        while at < end:
            if note_count == len(notes) or event_count == len(events) or parts > MAX_PARTS:
                return note_count, event_count, parts
            delta, at = _quantity(data, at, end)
            if at + 2 > end:
                break
            tick += delta
            if data[at] >= 0xF0:
                kind = data[at + 1] if data[at] == 0xFF else -1
                size, at = _quantity(data, at + (2 if kind >= 0 else 1), end)
                if kind == 0x2F or at + size > end:
                    break
                value = _word(data, at, 3) if kind == TEMPO else at
                if kind in (TEXT, NAME, LYRIC, TEMPO) and size and value:
                    event = events[event_count]
                    event.time, event.kind, event.track = tick, kind, track
                    event.value, event.size = value, size
                    event_count += 1
                elif kind < 0:
                    _system_exclusive(channels, data, at, size)
                at += size
                continue
            if data[at] >= 0x80:
                status = data[at]
                at += 1
            command, channel = status >> 4, channels[status & 15]
            first, second = data[at] & 0x7F, min(data[min(at + 1, end - 1)], 127)
            at += 1 if command == 0xC or command == 0xD else 2
            key = (status & 15) * 128 + first
            if command == 0x9 and second and not channel.drums:
                if channel.part < 0:
                    channel.part = parts
                    event = events[event_count]
                    event.time, event.kind, event.track = tick, PART, track
                    event.value, event.size = channel.program, 0
                    parts += 1
                    event_count += 1
                note = notes[note_count]
                note.onset, note.end, note.part = tick, -1, channel.part
                note.velocity = second * (channel.volume or _DEFAULT_VOLUME) // 127
                tuning = channel.coarse + master.coarse + (channel.fine + master.fine) / 64
                note.pitch = min(max(first + tuning, 0.0), 127.0)
                note_count += 1
                behind[note_count] = 0
                if oldest[key] > first_note:
                    behind[newest[key]] = note_count
                else:
                    oldest[key] = note_count
                newest[key] = note_count
            elif (command == 0x8 or command == 0x9) and oldest[key] > first_note:
                notes[oldest[key] - 1].end = tick
                oldest[key] = behind[oldest[key]]
            elif command == 0xC:
                channel.program = first
            elif command == 0xB:
                _control(channels, status & 15, first, second)
        for i in range(first_note, note_count):
            if notes[i].end < 0:
                notes[i].end = tick
        track += 1
    return note_count, event_count, parts
