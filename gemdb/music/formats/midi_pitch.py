"""From the keys that a MIDI file strikes to the pitches that are heard.

The controls of all tracks are followed in order of time. Drums are dropped, notes are tuned, and a
note that the pitch wheel holds at several pitches in turn becomes several notes.
"""

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.errors import InputError
from gemdb.music.formats.midi_channels import (
    DRUM_CHANNEL,
    SETTINGS,
    TUNING_TABLES,
    apply_control,
    apply_sysex,
    pitch_of,
    reset,
)
from gemdb.music.formats.midi_events import BEND, RESET, SYSEX, Scan
from gemdb.music.melody import HIGHEST_MIDI
from gemdb.music.score import MAX_SCORE_NOTES, SCORE_NOTE

# A bend is heard as a note once it stays nearest to one semitone for this long. That is longer than
# a scoop into a note, or a swing of vibrato.
_HELD_SECONDS = 0.12
_SLIDE_SECONDS = 0.5  # A slide that passes a semitone without a pause takes less than this over it.
_IN_TUNE = 0.2  # Semitones. A steady bend this near a semitone is detuning; beyond, a microtone.
_MAX_BENT = 20_000_000  # Moves of the wheel, counted once for each note that they move.
_WHEEL_CENTRE = 8192

# A move of a pitch wheel, from -1 to 1, and the position of that wheel's next move, or -1.
_MOVE = np.dtype([("time", "f8"), ("bend", "f4"), ("next", "i4")])


def sounding_notes(
    data: bytes, found: Scan, channels: list[int]
) -> tuple[NDArray[np.void], list[bool]]:
    """The pitched notes in order of onset, and whether each part has any.

    `channels` has the channel of each part. The parts that have no pitched notes lose their number.
    """
    notes, controls = found.notes, found.controls
    if not len(controls) and DRUM_CHANNEL not in [channel % 16 for channel in channels]:
        return _by_time(notes, "onset") if len(channels) > 1 else notes, [True] * len(channels)
    is_pitched = np.zeros(len(channels), np.bool_)
    notes, is_split, fits_limits = _play(
        np.frombuffer(data, np.uint8),
        notes,
        notes["onset"].argsort(kind="stable"),
        _by_time(controls, "time"),
        np.array(channels, np.int64),
        is_pitched,
    )
    if not fits_limits:
        raise InputError(
            f"over the limit of {MAX_SCORE_NOTES:,} notes, or of {_MAX_BENT:,} bends in all notes"
        )
    return _by_time(notes, "onset") if is_split else notes, is_pitched.tolist()


def _by_time(records: NDArray[np.void], field: str) -> NDArray[np.void]:
    return records.take(records[field].argsort(kind="stable"))


@kernel
def _play(
    data: np.ndarray,
    struck: np.ndarray,
    order: np.ndarray,
    controls: np.ndarray,
    channels: np.ndarray,
    is_pitched: np.ndarray,
) -> tuple[np.ndarray, bool, bool]:
    """Play the `struck` notes in the given `order`, and mark each part that `is_pitched`.

    Returns the notes heard, whether a bend split any of them, and whether they fit the limits.
    """
    ports = 1
    for number in channels:
        ports = max(ports, number // 16 + 1)
    settings = np.zeros(16 * ports, SETTINGS)
    for port in range(ports):
        reset(settings[16 * port : 16 * port + 16])
    tables = np.zeros((TUNING_TABLES, 128), np.float32)
    moves, latest = _wheels(controls, channels, len(settings))
    # Each move of a wheel can split each note once.
    notes = np.empty(min(len(struck) * (1 + len(moves)), MAX_SCORE_NOTES) + 1, SCORE_NOTE)
    count = done = bent = 0
    is_split = False
    for position in order:
        note = struck[position]
        while done < len(controls) and controls[done].time <= note.onset:
            control = controls[done]
            done += 1
            if control.channel >= len(settings):
                continue
            if control.kind == SYSEX:
                message = data[control.value : control.value + control.size]
                apply_sysex(settings[control.channel : control.channel + 16], tables, message)
            elif control.kind != BEND:
                apply_control(settings[control.channel], control.kind, control.value)
        channel = settings[channels[note.part]]
        if channel.drums:
            continue
        is_pitched[note.part] = True
        note.pitch = pitch_of(int(note.pitch), channel, tables)
        move = latest[note.part]
        if move < 0:
            notes[count] = note
            count += 1
        else:
            while moves[move].next >= 0 and moves[moves[move].next].time <= note.onset:
                move, bent = moves[move].next, bent + 1
            latest[note.part] = move
            pieces, passed = _bend(note, moves, move, channel.bend_range, notes[count:])
            count, bent, is_split = count + pieces, bent + passed, is_split or pieces > 1
        if count == len(notes) or bent > _MAX_BENT:
            return notes, is_split, False
    numbers = np.cumsum(is_pitched) - 1
    for note in notes[:count]:
        note.pitch, note.part = min(max(note.pitch, 0), HIGHEST_MIDI), numbers[note.part]
    return notes[:count], is_split, True


@kernel
def _wheels(controls: np.ndarray, channels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The moves of all the pitch wheels, and the first move for each part, or -1 if it has none.

    Workstations often put every track on one channel, and mean a bend for its own track alone. So
    each part has a wheel, and one that never moves it follows the tracks that play no notes there.
    """
    parts = len(channels)
    first = np.full(parts + size, -1, np.int64)  # The wheels of the parts, then of the channels.
    count = 0
    for control in controls:
        if control.kind == BEND and control.value != _WHEEL_CENTRE and control.channel < size:
            count = len(controls) + len(first)
            first[control.part if control.part >= 0 else parts + control.channel] = 0
    moves = np.empty(count, _MOVE)
    count = 0
    for wheel in range(len(first)):
        if first[wheel] == 0:  # A wheel starts at rest.
            moves[count].time, moves[count].bend, moves[count].next = 0, 0, -1
            first[wheel] = count
            count += 1
    last = first.copy()
    for control in controls:
        if (control.kind == BEND or control.kind == RESET) and control.channel < size:
            wheel = control.part if control.part >= 0 else parts + control.channel
            bend = control.value / _WHEEL_CENTRE - 1 if control.kind == BEND else 0
            if last[wheel] >= 0 and bend != moves[last[wheel]].bend:
                moves[count].time, moves[count].bend, moves[count].next = control.time, bend, -1
                moves[last[wheel]].next, last[wheel] = count, count
                count += 1
    for part in range(parts):
        if first[part] < 0:
            first[part] = first[parts + channels[part]]
    return moves[:count], first


@helper
def _bend(
    note: np.ndarray, moves: np.ndarray, move: int, reach: float, notes: np.ndarray
) -> tuple[int, int]:
    """Put in `notes` a note for each pitch at which the wheel holds `note`.

    `move` is the wheel's last move before the note, and `reach` its range in semitones. Returns how
    many notes that makes, and how many moves were passed.
    """
    now, stop = note["onset"], note["end"]
    count = passed = 0
    total, came_from = 0.0, _step(moves, move, reach)
    whole_pause, whole_steady = 0.0, moves[move].bend * reach
    while now < stop and count < len(notes):
        # A stretch is the time for which the bend stays nearest to one semitone, its `step`.
        # `steady` is the bend at which the wheel makes its longest `pause` in the stretch.
        start, step, pause, steady = now, _step(moves, move, reach), 0.0, 0.0
        while now < stop and _step(moves, move, reach) == step:
            bend, after = moves[move].bend * reach, moves[move].next
            until = stop if after < 0 else min(moves[after].time, stop)
            if until - now > pause:
                pause, steady = until - now, bend
            total += bend * (until - now)
            now, passed = until, passed + 1
            if now < stop:
                move = after
        if pause > whole_pause:
            whole_pause, whole_steady = pause, steady
        is_passing = (step - came_from) * (_step(moves, move, reach) - step) > 0
        came_from = step
        if pause < _HELD_SECONDS and now - start < (
            _SLIDE_SECONDS if is_passing else _HELD_SECONDS
        ):
            continue
        pitch = note["pitch"] + (_in_tune(steady) if 2 * pause >= now - start else step)
        if count == 0 or abs(pitch - notes[count - 1].pitch) >= 0.5:
            notes[count] = note
            notes[count].pitch = pitch
            if count:
                notes[count].onset = notes[count - 1].end = start
            count += 1
    if count == 0:  # The note is short, or its wheel never stops.
        seconds = stop - note["onset"]
        notes[0] = note
        is_steady = 2 * whole_pause >= seconds
        notes[0].pitch += _in_tune(whole_steady) if is_steady else np.rint(total / seconds)
    return max(count, 1), passed


@helper
def _step(moves: np.ndarray, move: int, reach: float) -> int:
    """The whole number of semitones that is nearest to a move's bend."""
    return round(moves[move].bend * reach)


@helper
def _in_tune(bend: float) -> float:
    return np.rint(bend) if abs(bend - np.rint(bend)) < _IN_TUNE else bend
