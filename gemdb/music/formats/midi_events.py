"""A kernel that scans a Standard MIDI File. The tests check it against symusic and mido.

No library will do: symusic drops text, SysEx and SMPTE time, and mido slows `add` 4 to 25 times.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.errors import InputError
from gemdb.music.score import MAX_PARTS, MAX_SCORE_NOTES, SCORE_NOTE

MAX_EVENTS = 200_000  # Texts, tempos, signatures and parts. A dense karaoke file has 2,000.
MAX_CONTROLS = 1_000_000  # A guitar solo that bends every note has 20,000.

# Kinds of event. All but PART are the file's own meta event types.
TEXT, NAME, LYRIC, TEMPO, METRE, KEY, PART = 1, 3, 5, 0x51, 0x58, 0x59, 0x100
_PORT, _END_OF_TRACK = 0x21, 0x2F

# An event's bytes are `data[value : value + size]`. But the `value` of a TEMPO is the microseconds
# in a beat, and that of a PART is its program, with its channel as `size`.
EVENT = np.dtype(
    [("time", "f8"), *((name, "i4") for name in ("kind", "track", "value", "size", "tick"))]
)

# Kinds of control, which are messages that bear on the pitch of notes. Up to 127 they are the
# numbers of MIDI's controllers.
BANK, DATA, DATA_LOW, DATA_UP, DATA_DOWN = 0, 6, 38, 96, 97
PARAMETER_LOW, PARAMETER_HIGH, RESET = 100, 101, 121
PROGRAM, BEND, SYSEX = 0xC0, 0xE0, 0xF0
_VOLUME = 7
_NOTE_OFF, _NOTE_ON, _CONTROLLER, _PRESSURE = 0x80, 0x90, 0xB0, 0xD0  # The other commands.

# `channel` counts on through the ports, 16 to each. `part` is what the control's own track plays on
# that channel, or -1 for nothing. The bytes of a SYSEX are `data[value : value + size]`.
CONTROL = np.dtype(
    [("time", "f8"), ("value", "i4"), ("size", "i4")]
    + [(name, "i2") for name in ("kind", "channel", "part")],
    align=True,
)

_PORTS = 16
_CHANNEL = np.dtype([(name, "i4") for name in ("part", "program", "volume")])
_DEFAULT_VOLUME = 100
_DEFAULT_TEMPO = 500_000


class Scan(NamedTuple):
    """What a file holds, in the order of the file. A note's pitch is still the key it strikes."""

    notes: NDArray[np.void]
    events: NDArray[np.void]
    controls: NDArray[np.void]


def scan(data: bytes) -> Scan:
    """Read as much as can be read of a file that starts with its header chunk."""
    division = int.from_bytes(data[12:14])
    if len(data) < 14 or division & 0x7FFF == 0 or (division & 0x8000 and not data[13]):
        raise InputError("the MIDI header is damaged: it gives no unit of time")
    room = len(data) // 2  # No event is shorter than two bytes.
    notes = np.empty(min(room, MAX_SCORE_NOTES) + 1, SCORE_NOTE)
    events = np.empty(min(room, MAX_EVENTS) + 2, EVENT)
    controls = np.empty(min(room, MAX_CONTROLS) + 1, CONTROL)
    note_count, event_count, control_count, parts = _scan_tracks(
        np.frombuffer(data, np.uint8), notes, events, controls
    )
    if note_count > MAX_SCORE_NOTES:
        raise InputError(f"over the limit of {MAX_SCORE_NOTES:,} notes")
    if event_count > MAX_EVENTS or parts > MAX_PARTS:
        raise InputError(f"over the limit of {MAX_EVENTS:,} texts and tempos, or {MAX_PARTS} parts")
    if control_count > MAX_CONTROLS:
        raise InputError(f"over the limit of {MAX_CONTROLS:,} pitch bends and other controls")
    found = Scan(notes[:note_count], events[:event_count], controls[:control_count])
    _ticks_to_seconds(found, division)
    return found


def _ticks_to_seconds(found: Scan, division: int) -> None:
    if division & 0x8000:  # SMPTE time: frames a second, negated, and ticks a frame.
        frames = 256 - (division >> 8)
        ticks_a_second = (29.97 if frames == 29 else frames) * (division & 0xFF)
        _apply_tempos(*found, found.events[:0], ticks_a_second * _DEFAULT_TEMPO * 1e-6)
    elif not _apply_tempos(*found, found.events, float(division)):
        in_order = found.events.take(found.events["time"].argsort(kind="stable"))
        _apply_tempos(*found, in_order, float(division))


@kernel
def _apply_tempos(
    notes: np.ndarray, events: np.ndarray, controls: np.ndarray, tempos: np.ndarray, beat: float
) -> bool:
    """Time everything by the TEMPO events among `tempos`, where a beat has `beat` ticks.

    If those events are not in order of time, nothing is done and the result is False.
    """
    # From `ticks[i]` on, a tick lasts `steps[i]` seconds.
    table = np.zeros((3, len(tempos) + 1))
    ticks, steps, offsets = table[0], table[1], table[2]
    steps[0], count = _DEFAULT_TEMPO * 1e-6 / beat, 1
    for tempo in tempos:
        if tempo.kind == TEMPO:
            if tempo.time < ticks[count - 1]:
                return False
            ticks[count], steps[count] = tempo.time, tempo.value * 1e-6 / beat
            offsets[count] = offsets[count - 1] + tempo.time * (steps[count - 1] - steps[count])
            count += 1
    ticks = ticks[:count]
    for note in notes:
        note.onset = _seconds(note.onset, ticks, steps, offsets)
        note.end = _seconds(note.end, ticks, steps, offsets)
    for event in events:
        event.time = _seconds(event.time, ticks, steps, offsets)
    for control in controls:
        control.time = _seconds(control.time, ticks, steps, offsets)
    return True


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
def word_at(data: np.ndarray, at: int, size: int) -> int:
    """The big-endian number in `size` bytes from `at`."""
    value = 0
    for i in range(at, min(at + size, len(data))):
        value = value << 8 | data[i]
    return value


@helper
def _set_event(event: np.void, tick: int, kind: int, track: int, value: int, size: int) -> None:
    event["time"], event["tick"], event["kind"], event["track"] = tick, tick, kind, track
    event["value"], event["size"] = value, size


@helper
def _set_control(
    control: np.void, tick: int, kind: int, channel: int, value: int, size: int
) -> None:
    control["time"], control["kind"], control["channel"] = tick, kind, channel
    control["value"], control["size"] = value, size


@helper
def _is_control(controller: int) -> bool:
    is_parameter = controller in (DATA, DATA_LOW) or DATA_UP <= controller <= PARAMETER_HIGH
    return is_parameter or controller in (BANK, RESET)


@kernel
def _scan_tracks(
    data: np.ndarray, notes: np.ndarray, events: np.ndarray, controls: np.ndarray
) -> tuple[int, int, int, int]:
    """Fill the arrays, with times in ticks. Returns their counts, and that of parts."""
    channels = np.zeros(16, _CHANNEL)
    # The notes that sound on each key of each channel wait in a queue for their note-offs.
    oldest, newest = np.zeros(16 * 128, np.int32), np.empty(16 * 128, np.int32)
    behind = np.empty(len(notes) + 1, np.int32)  # These three count notes from 1.
    note_count = event_count = control_count = parts = track = tick = 0
    first_port = -1  # Ports count from the first that is named, which tracks that name none use.
    at = 14
    while at + 8 <= len(data):
        if data[at] != 0x4D or word_at(data, at, 4) != 0x4D54726B:
            at += 1  # On to the next "MTrk". Lengths are too often wrong to skip by.
            continue
        end = min(at + 8 + word_at(data, at + 4, 4), len(data))
        at += 8
        if data[9] != 2:  # The tracks of a type 2 file play one after another.
            tick = 0
        first_note, first_control, status, port = note_count, control_count, 0, 0
        for number in range(16):
            channels[number].part = -1
        while at < end:
            is_full = note_count == len(notes) or control_count == len(controls)
            if is_full or event_count == len(events) or parts > MAX_PARTS:
                return note_count, event_count, control_count, parts
            delta, at = _quantity(data, at, end)
            if at + 2 > end:
                break
            tick += delta
            if data[at] >= SYSEX:  # A system exclusive message or, after 0xFF, a meta event.
                kind = data[at + 1] if data[at] == 0xFF else -1
                size, at = _quantity(data, at + (2 if kind >= 0 else 1), end)
                if kind == _END_OF_TRACK or at + size > end:
                    break
                value = word_at(data, at, 3) if kind == TEMPO else at
                if kind in (TEXT, NAME, LYRIC, TEMPO, METRE, KEY) and size and value:
                    _set_event(events[event_count], tick, kind, track, value, size)
                    event_count += 1
                elif kind == _PORT and size:
                    first_port = word_at(data, at, 1) if first_port < 0 else first_port
                    port = (word_at(data, at, 1) - first_port) % _PORTS
                elif kind < 0:
                    _set_control(controls[control_count], tick, SYSEX, 16 * port, at, size)
                    control_count += 1
                at += size
                continue
            if data[at] >= 0x80:  # Otherwise the status of the previous message runs on.
                status = data[at]
                at += 1
            command, number = status & 0xF0, status & 15
            channel = channels[number]
            first, second = data[at] & 0x7F, min(data[min(at + 1, end - 1)], 127)
            at += 1 if command in (PROGRAM, _PRESSURE) else 2
            key = number * 128 + first
            kind = value = -1
            if command == _NOTE_ON and second:
                if channel.part < 0:
                    channel.part = parts
                    event = events[event_count]
                    _set_event(event, tick, PART, track, channel.program, 16 * port + number)
                    parts += 1
                    event_count += 1
                note = notes[note_count]
                note.onset, note.end, note.pitch, note.part = tick, -1, first, channel.part
                note.velocity = second * (channel.volume or _DEFAULT_VOLUME) // 127
                note_count += 1
                behind[note_count] = 0
                if oldest[key] > first_note:
                    behind[newest[key]] = note_count
                else:
                    oldest[key] = note_count
                newest[key] = note_count
            elif command in (_NOTE_OFF, _NOTE_ON) and oldest[key] > first_note:
                notes[oldest[key] - 1].end = tick
                oldest[key] = behind[oldest[key]]
            elif command == PROGRAM:
                channel.program = first
                kind, value = PROGRAM, first
            elif command == BEND:
                kind, value = BEND, second << 7 | first
            elif command == _CONTROLLER and _is_control(first):
                kind, value = first, second
            elif command == _CONTROLLER and first == _VOLUME and second:
                channel.volume = second  # Volume 0 is the start of a fade, or a muted guide melody.
            if kind >= 0:
                _set_control(controls[control_count], tick, kind, 16 * port + number, value, 0)
                control_count += 1
        for i in range(first_note, note_count):
            if notes[i].end < 0:
                notes[i].end = tick
        for i in range(first_control, control_count):
            controls[i].part = channels[controls[i].channel & 15].part
        track += 1
    for control in controls[:control_count]:
        if control.kind != PROGRAM:
            return note_count, event_count, control_count, parts
    return note_count, event_count, 0, parts  # With no bank to take, a program changes no pitch.
