"""From the chances of each pitch in each frame to the likeliest notes.

Choosing a pitch for each frame and cutting that into notes would lose what the network is unsure
of. Here one pass of the Viterbi algorithm does both: its states are the notes that may be sounding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.spectrogram import BINS_A_SEMITONE, PITCHES, pitch_of_bin
from gemdb.dtw.jit import kernel

# `first` and `end` are frames. `chance` is the network's mean chance of a pitch near the note's.
HEARD_NOTE = np.dtype([("first", "i8"), ("end", "i8"), ("pitch", "f4"), ("chance", "f4")])

OCTAVE = 12 * BINS_A_SEMITONE
NEAR = 2  # Bins. A note's pitch is the mean of the chances so near its state.

# A note costs less where the network hears an onset, and more where it hears none.
_USUAL_ONSET_ODDS = 0.25  # At these odds it costs its `note_cost`.
_SUREST_ONSET = 0.02  # The chance of an onset is trusted no nearer to 0 or 1 than this.
_LEAST_NOTE_COST = 0.1  # A note that cost nothing would begin again in every frame.


class NoteCut(NamedTuple):
    """A way to cut notes. Costs are in nats, and a frame that is a semitone off costs about 1."""

    note_cost: float = 3.0  # Of each note. With more, ornaments are left out.
    leap_cost: float = 0.2  # For each semitone between two notes.
    rest_weight: float = 1.0  # What the chance of no pitch is multiplied by.
    octave_weight: float = 0.05  # How much a pitch speaks for the notes an octave from it.
    width: float = 2.5  # Bins. A pitch this far from a note speaks for it a quarter as much.
    least_chance: float = 0.01  # Added to every chance, so that no one frame can end a note.
    repeat_onset: float = 0.3  # The chance of an onset at which a note begins again.


def cut_notes(
    chances: NDArray[np.float32], onsets: NDArray[np.float32], cut: NoteCut
) -> NDArray[np.void]:
    """Find the likeliest notes.

    Args:
        chances: The `voice` or `lead` of a `Salience`.
        onsets: Its `onsets`.
        cut: How fine the notes are.

    Returns:
        `HEARD_NOTE` records, in order.
    """
    reach = np.arange(-3 * BINS_A_SEMITONE, 3 * BINS_A_SEMITONE + 1)
    closeness = (1 / (1 + (reach / cut.width) ** 2) ** 2).astype(np.float32)
    least = np.float32(cut.least_chance)
    costs = _support(chances, closeness, cut.octave_weight)
    costs += least  # In place, since fresh memory would take longer than the arithmetic.
    np.negative(np.log(costs, out=costs), out=costs)
    rests = -np.log(chances[:, -1] * np.float32(cut.rest_weight) + least)
    chance = np.clip(onsets, _SUREST_ONSET, 1 - _SUREST_ONSET)
    entries = np.float32(cut.note_cost) - np.log(chance / (1 - chance) / _USUAL_ONSET_ODDS)
    states, begins = _likeliest(
        costs, rests, np.maximum(entries, _LEAST_NOTE_COST), cut.leap_cost / BINS_A_SEMITONE
    )
    _split_repeats(states, begins, onsets, cut.repeat_onset)
    notes = np.zeros(np.count_nonzero(begins), HEARD_NOTE)
    _describe(states, begins, chances, notes)
    notes["pitch"] = pitch_of_bin(notes["pitch"])
    return notes[notes["end"] - notes["first"] > 1]


@kernel
def _support(
    chances: NDArray[np.float32], closeness: NDArray[np.float32], octave_weight: float
) -> NDArray[np.float32]:
    """For each frame and pitch, the chance that a note of that pitch is being aimed at."""
    support = np.zeros((len(chances), PITCHES), np.float32)
    reach = len(closeness) // 2
    padded = np.zeros(PITCHES + 2 * reach, np.float32)
    for frame in range(len(chances)):
        row, out = chances[frame], support[frame]
        for at in range(PITCHES):
            padded[reach + at] = row[at]
        for at in range(PITCHES - OCTAVE):
            padded[reach + at] += np.float32(octave_weight) * row[at + OCTAVE]
        for at in range(PITCHES - OCTAVE):
            padded[reach + at + OCTAVE] += np.float32(octave_weight) * row[at]
        for offset in range(len(closeness)):
            weight, shifted = closeness[offset], padded[offset:]
            for at in range(PITCHES):
                out[at] += weight * shifted[at]
    return support


@kernel
def _likeliest(
    costs: NDArray[np.float32],
    rests: NDArray[np.float32],
    entries: NDArray[np.float32],
    leap_cost: float,
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The cheapest path: its bin in each frame, or -1 in a rest, and where its notes begin.

    Each bin has a state for its note and one for the rest after it, so that a leap costs the same
    across a rest. A note may be entered from any state, at the cost in `entries` plus the leap's.
    """
    frames = len(costs)
    sounding, resting = np.full(PITCHES, 1e9), np.zeros(PITCHES)
    reached, origin = np.zeros(PITCHES), np.zeros(PITCHES, np.int16)
    entered_from = np.empty((frames, PITCHES), np.int16)  # -1 for a note that goes on.
    was_sounding = np.empty((frames + 1, PITCHES), np.bool_)  # Which state was cheaper before.
    for frame in range(frames):
        for at in range(PITCHES):
            was_sounding[frame, at] = sounding[at] < resting[at]
            resting[at] = min(sounding[at], resting[at])
        best, source = 1e18, 0
        for at in range(PITCHES):
            best += leap_cost
            if resting[at] < best:
                best, source = resting[at], at
            reached[at], origin[at] = best, source
        for at in range(PITCHES - 1, -1, -1):
            if reached[at] < best:
                best, source = reached[at], origin[at]
            entry = best + entries[frame, at // BINS_A_SEMITONE]
            entered_from[frame, at] = source if entry < sounding[at] else -1
            sounding[at] = min(entry, sounding[at]) + costs[frame, at]
            resting[at] += rests[frame]
            best += leap_cost
    states, begins = np.full(frames, -1), np.zeros(frames, np.bool_)
    at = int(np.argmin(np.minimum(sounding, resting)))
    sounds = sounding[at] < resting[at]
    for frame in range(frames - 1, -1, -1):
        if sounds:
            states[frame] = at
            if entered_from[frame, at] < 0:
                continue
            begins[frame], at = True, entered_from[frame, at]
        sounds = was_sounding[frame, at]
    return states, begins


@kernel
def _split_repeats(
    states: NDArray[np.int64], begins: NDArray[np.bool_], onsets: NDArray[np.float32], least: float
) -> None:
    """Begin a note again at each peak of `onsets` within it that reaches `least`."""
    for frame in range(3, len(states) - 3):
        if states[frame] < 0 or states[frame + 2] < 0 or begins[frame - 2 : frame + 3].any():
            continue
        near = onsets[frame - 2 : frame + 3, states[frame] // BINS_A_SEMITONE]
        begins[frame] = near[2] >= least and near[2] == near.max()


@kernel
def _describe(
    states: NDArray[np.int64],
    begins: NDArray[np.bool_],
    chances: NDArray[np.float32],
    notes: NDArray[np.void],
) -> None:
    """Fill `notes`, with a position among the bins for each pitch."""
    for note, first in enumerate(np.flatnonzero(begins)):
        state, end = states[first], first + 1
        while end < len(states) and states[end] == state and not begins[end]:
            end += 1
        total, moment = 1e-3, 0.0
        for frame in range(first, end):
            for at in range(max(state - NEAR, 0), min(state + NEAR + 1, PITCHES)):
                total += chances[frame, at]
                moment += chances[frame, at] * (at - state)
        notes[note]["first"], notes[note]["end"] = first, end
        notes[note]["pitch"], notes[note]["chance"] = state + moment / total, total / (end - first)
