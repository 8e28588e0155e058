"""Clean a pitch track into a hum: an unbroken line of pitch, with a weight for each frame."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gemdb.audio.pitch import FRAME_RATE, MAINS_HZ, PitchTrack
from gemdb.audio.transcribe import transcribe
from gemdb.dtw.jit import lean_kernel
from gemdb.errors import InputError
from gemdb.music.melody import Melody, midi_of

LEAST_SECONDS = 1.0  # Of pitched sound. Less can't hold the few notes that tell tunes apart.
LEAST_CONFIDENCE = 0.45  # A frame of which the tracker is less sure counts as a gap.
QUIET_DB = 28.0  # Sound this far below the voice is an echo, or other people.
LONGEST_GAP = 0.9  # Seconds. A longer pause is hesitation, not rhythm, and is cut to this.
STRAY_SECONDS = 0.3  # A shorter sound, alone before or after the hum, is a cough or a click.
# A tone that moves by less than so many semitones a frame, for so many seconds, is a machine.
DRONE_WOBBLE, DRONE_SECONDS = 0.06, 5.0
# An unbroken stretch of sound needs this mean weight. The mean counts three more frames of weight
# 0, so that a short stretch must be stronger than a long one.
FAINTEST = 0.22
FARTHEST = 17.0  # Semitones from the hum's median pitch. No singer reaches further.
MAINS = midi_of(np.outer(MAINS_HZ, [1, 2, 3]).ravel())  # The pitches that mains hum is tracked at.


class Hum(NamedTuple):
    """A hum at `FRAME_RATE`, with its silent ends removed and its long pauses shortened.

    Each field has one value for each frame. `pitch` is in MIDI numbers.
    In a gap, `weight` is 0 and `pitch` holds its last value.
    """

    pitch: NDArray[np.float32]
    weight: NDArray[np.float32]  # How far to trust the pitch, from 0 to 1.
    loudness: NDArray[np.float32]  # dB, 0 at the level of the voice.
    time: NDArray[np.float32]  # Seconds into the recording.

    @property
    def seconds(self) -> float:
        return len(self.pitch) / FRAME_RATE

    def notes(self) -> Melody:
        """The hum's notes, as `transcribe` hears them."""
        return transcribe(PitchTrack(self.pitch * (self.weight > 0), FRAME_RATE, self.loudness))

    def part(self, first: int, end: int) -> "Hum":
        """The frames from position `first` up to `end`, without any gap at their start."""
        first += int(np.argmax(self.weight[first:end] > 0))
        return Hum(*(column[first:end] for column in self))


def hum_of_track(track: PitchTrack) -> Hum:
    """Clean `track`: drop what is not the voice, mend octave errors, and shorten long gaps.

    A track with less than `LEAST_SECONDS` of voice raises `InputError`.
    """
    at = track.frames_at(FRAME_RATE)
    pitch = track.pitches[at]
    confidence = np.ones_like(pitch) if track.confidence is None else track.confidence[at]
    voiced = (pitch > 0) & (confidence >= LEAST_CONFIDENCE)
    _need_sound(voiced)
    if track.loudness is None:
        loudness = np.where(voiced, 0, -20).astype(np.float32)
    else:
        loudness = track.loudness[at]
        voiced &= ~_mains_hum(pitch, loudness) & ~_drones(pitch)
        _need_sound(voiced)
        loudness = np.maximum(loudness - _quantile(loudness[voiced], 0.85), -50)
        voiced &= loudness > -QUIET_DB
    weight = np.clip((confidence - 0.3) / 0.6, 0, 1) * np.clip(1.3 + loudness / 25, 0.2, 1)

    voiced = _without_strays(voiced, weight)
    frames = np.flatnonzero(voiced)
    middle = _quantile(pitch[frames], 0.5)
    pitch[frames] = _fold_octaves(pitch[frames], weight[frames], frames, middle)
    voiced = _without_strays(voiced & (np.abs(pitch - middle) < FARTHEST), weight)

    frames = np.flatnonzero(voiced)
    every = np.arange(frames[0], frames[-1] + 1)
    last_voiced = frames[np.searchsorted(frames, every, side="right") - 1]
    kept = every - last_voiced <= LONGEST_GAP * FRAME_RATE
    every, last_voiced = every[kept], last_voiced[kept]
    # The last frames before a gap often fall away, so hold a pitch from just before them.
    steady = np.sort(sliding_window_view(np.pad(pitch[frames], (6, 0), "edge"), 7))[:, 3]
    held = np.where(voiced[every], pitch[every], steady[np.searchsorted(frames, last_voiced)])
    columns = held, weight[every] * voiced[every], loudness[every], every / FRAME_RATE
    return Hum(*(column.astype(np.float32) for column in columns))


def hum_of_melody(melody: Melody) -> Hum:
    """`melody` as a faultless singer would hum it, with a short gap after each note."""
    until_next = np.diff(melody.onsets, append=np.float32(melody.seconds))
    sizes = np.clip(np.minimum(until_next, melody.durations + LONGEST_GAP), 0.04, 8) * FRAME_RATE
    ends = np.cumsum(sizes).round().astype(np.int64)
    sizes = np.diff(ends, prepend=0)
    note = np.repeat(np.arange(len(melody)), sizes)
    into = np.arange(ends[-1]) - (ends - sizes)[note]
    sounding = np.maximum(
        np.minimum(melody.durations * FRAME_RATE, sizes - np.minimum(sizes // 4, 4)), 2
    )
    voiced = into < sounding[note]
    columns = (
        melody.pitches[note],
        voiced,
        20.0 * voiced - 20,
        melody.onsets[note] + into / FRAME_RATE,
    )
    return Hum(*(column.astype(np.float32) for column in columns))


def _need_sound(voiced: NDArray[np.bool_]) -> None:
    if (seconds := np.count_nonzero(voiced) / FRAME_RATE) < LEAST_SECONDS:
        raise InputError(f"too short: {seconds:.1f} s of pitched sound; hum for at least 3 s")


def _quantile(values: NDArray[np.float32], share: float) -> float:
    return float(np.sort(values)[int(share * len(values))])


def _mains_hum(pitch: NDArray[np.float32], loudness: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Frames at a mains frequency in which nothing is louder than the background noise."""
    at_mains = np.abs(pitch[:, None] - MAINS).min(axis=1) < 0.5
    if not at_mains.any():
        return at_mains
    floor = _quantile(loudness[loudness > loudness.max() - 60], 0.03)
    return at_mains & (loudness < min(floor + 3, loudness.max() - 5))


def _drones(pitch: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Frames of a tone that is steadier, for longer, than any voice: a fridge or a fan."""
    size = int(DRONE_SECONDS * FRAME_RATE)
    unsteady = np.cumsum((np.abs(np.diff(pitch)) > DRONE_WOBBLE) | (pitch[1:] == 0))
    if len(unsteady) <= size or (steady := unsteady[size:] == unsteady[:-size]).sum() == 0:
        return np.zeros(len(pitch), bool)
    return np.convolve(steady, [0, *[1] * (size + 1)]) > 0


def _without_strays(voiced: NDArray[np.bool_], weight: NDArray[np.float32]) -> NDArray[np.bool_]:
    """`voiced` without its faint stretches, or brief sounds long before or after the hum."""
    stretch = np.cumsum(~voiced)
    total_weight = np.bincount(stretch, weight * voiced)[stretch]
    size = np.bincount(stretch, voiced)[stretch]
    frames = np.flatnonzero(voiced & (size >= 3) & (total_weight >= FAINTEST * (size + 3)))
    edges = np.concatenate(
        [[0], np.flatnonzero(np.diff(frames) > 0.5 * FRAME_RATE) + 1, [len(frames)]]
    )
    solid = np.flatnonzero(np.diff(edges) >= STRAY_SECONDS * FRAME_RATE)
    kept = np.zeros_like(voiced)
    kept[frames[edges[solid[0]] : edges[solid[-1] + 1]] if len(solid) else frames] = True
    _need_sound(kept)
    return kept


def _fold_octaves(
    pitch: NDArray[np.float32],
    weight: NDArray[np.float32],
    frames: NDArray[np.int64],
    middle: float,
) -> NDArray[np.float32]:
    """Mend the tracker's octave errors in `pitch`, and return it.

    A singer glides to a real leap or breathes before it, but an error jumps between two adjacent
    frames. Each frame may move an octave down or up, and the Viterbi algorithm finds the moves that
    cost least. Jumps cost, and so do moving a trusted frame and lying far from `middle`. `frames`
    holds each pitch's position in the track, which shows where the gaps are.
    """
    cost, came_from = np.zeros((len(pitch), 3)), np.zeros((len(pitch), 3), np.int64)
    _fill_octave_costs(pitch, weight, frames, middle, cost, came_from)
    _move_octaves(pitch, came_from, int(cost[-1].argmin()))
    return pitch


@lean_kernel
def _fill_octave_costs(
    pitch: NDArray[np.float32],
    weight: NDArray[np.float32],
    frames: NDArray[np.int64],
    middle: float,
    cost: NDArray[np.float64],
    came_from: NDArray[np.int64],
) -> None:
    for i in range(len(pitch)):
        for octave in range(3):
            here = pitch[i] + 12.0 * (octave - 1)
            best = 0.0 if i == 0 else np.inf
            for before in range(3 if i else 0):
                jump = abs(here - pitch[i - 1] - 12.0 * (before - 1))
                charge = 2.0 if frames[i] - frames[i - 1] <= 2 else 0.5
                total = cost[i - 1, before] + charge * max(jump - 6.0, 0.0)
                if total < best:
                    best, came_from[i, octave] = total, before
            moved = 0.0 if octave == 1 else 0.1 + 0.7 * (weight[i] * weight[i])
            cost[i, octave] = best + moved + 0.2 * max(abs(here - middle) - 9.0, 0.0)


@lean_kernel
def _move_octaves(pitch: NDArray[np.float32], came_from: NDArray[np.int64], octave: int) -> None:
    """Follow the cheapest path back from its last `octave`."""
    for i in range(len(pitch) - 1, -1, -1):
        pitch[i] += 12.0 * (octave - 1)
        octave = came_from[i, octave]
