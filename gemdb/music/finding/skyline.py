"""The skyline: the highest note of each chord, which is the first guess at a melody."""

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import lean_kernel
from gemdb.errors import InputError
from gemdb.music.melody import MAX_NOTES, Melody
from gemdb.music.score import SCORE_NOTE

CHORD_SECONDS = 0.04  # The notes of a chord that is played by hand begin this close together.
_SHORTEST = 0.001  # Seconds. A note of no length, as sequencers write, is given this one.
_LEGATO_SECONDS = 0.12  # A note may ring this long under the next one without being a second voice.

# `size` counts the notes of the chord, and `below` is the pitch of the next one down, or 0.
# `held` is the pitch of the highest earlier skyline note that rings on through this one, or 0.
SKYLINE_NOTE = np.dtype(
    [*SCORE_NOTE.descr, ("size", "f4"), ("below", "f4"), ("held", "f4")], align=True
)

Notes = NDArray[np.void]


def skyline_of(notes: Notes, *, parts: int) -> Notes:
    """Keep the highest note of each chord, in each part on its own.

    Args:
        notes: A score's notes, in order of onset.
        parts: The score's number of parts, or 1 to take all the notes as one part.

    Returns:
        `SKYLINE_NOTE` records, in order of onset.
    """
    skyline = np.empty(len(notes), SKYLINE_NOTE)
    latest, ringing = np.zeros(parts, np.int64), np.zeros(parts, np.int64)
    return skyline[: _fill_skyline(notes, skyline, latest, ringing)]


@lean_kernel
def polyphony(skyline: np.ndarray) -> float:
    """The share of a skyline's notes that are in a chord, or sound over a held note."""
    crowded = 0
    for note in skyline:
        crowded += note.size > 1 or note.held > 0
    return crowded / len(skyline)


def melody_of(skyline: Notes) -> Melody:
    """The notes of `skyline` as a `Melody`, each cut off where the next begins."""
    if len(skyline) > MAX_NOTES:
        raise InputError(f"its melody is over the limit of {MAX_NOTES:,} notes")
    columns = np.empty((3, len(skyline)), np.float32)
    count = _fill_columns(skyline, columns)
    columns.setflags(write=False)
    return Melody.unchecked(columns[0, :count], columns[1, :count], columns[2, :count])


def in_rests(line: Notes, filler: Notes, *, seconds: float) -> Notes:
    """The notes of `filler` that begin in a rest of `line` that lasts `seconds` or more."""
    after = line["onset"].searchsorted(filler["onset"])
    starts = np.concatenate(([-np.inf], line["end"]))[after]
    stops = np.concatenate((line["onset"], [np.inf]))[after]
    onsets = filler["onset"]
    fits = (onsets > starts - _LEGATO_SECONDS) & (onsets < stops - CHORD_SECONDS)
    return filler.compress(fits & (stops - starts >= seconds))


@lean_kernel
def _fill_skyline(
    notes: np.ndarray, skyline: np.ndarray, latest: np.ndarray, ringing: np.ndarray
) -> int:
    # For each part, its `latest` skyline note and the highest that may still be `ringing`.
    # Both are positions plus 1, so that 0 means none.
    count = 0
    for note in notes:
        part = note.part if len(latest) > 1 else 0
        held = np.float32(0)
        if latest[part]:
            top = skyline[latest[part] - 1]
            delay = note.onset - top.onset
            # A note of no length neither cuts a real one short nor takes its place.
            if note.end - note.onset < _SHORTEST <= top.end - note.onset:
                continue
            if top.end - top.onset < _SHORTEST <= note.end - note.onset and delay < _SHORTEST:
                top.end, top.pitch, top.velocity = note.end, note.pitch, note.velocity
                continue
            if delay < _SHORTEST or (delay < CHORD_SECONDS and top.end - note.onset > delay):
                top.size += 1
                top.below = max(top.below, min(top.pitch, note.pitch))
                if note.pitch > top.pitch:
                    top.end, top.pitch, top.velocity = note.end, note.pitch, note.velocity
                continue
            if not ringing[part]:
                ringing[part] = latest[part]
            high = skyline[ringing[part] - 1]
            if top.pitch >= high.pitch or high.end < note.onset + _LEGATO_SECONDS:
                ringing[part], high = latest[part], top
            if high.end - note.onset > max(_LEGATO_SECONDS, min(note.end - note.onset, 1.0) / 2):
                held = high.pitch
        top = skyline[count]
        top.onset, top.end, top.pitch = note.onset, note.end, note.pitch
        top.velocity, top.part, top.size, top.below, top.held = note.velocity, part, 1, 0, held
        count += 1
        latest[part] = count
    return count


@lean_kernel
def _fill_columns(skyline: np.ndarray, columns: np.ndarray) -> int:
    pitches, durations, onsets = columns[0], columns[1], columns[2]
    count = 0
    for top in skyline:
        onset = np.float32(top.onset)
        if count:
            if onset <= onsets[count - 1]:  # Too close for a float32 to tell apart.
                continue
            durations[count - 1] = min(durations[count - 1], onset - onsets[count - 1])
        pitches[count], onsets[count] = top.pitch, onset
        durations[count] = max(top.end - top.onset, _SHORTEST)
        count += 1
    return count
