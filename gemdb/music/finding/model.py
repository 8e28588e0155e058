"""The melody model: two small networks, and the features that they are given.

One network judges which part of a score holds the melody, and the other which notes of a part
belong to it. Their weights are kept as JSON, and they are evaluated with numpy.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.music.finding.skyline import CHORD_SECONDS, Notes
from gemdb.music.score import Part

MODEL_FILE = Path(__file__).with_name("model.json")

# The features of a part. Each is summed over its skyline, and then divided by the number of notes.
# `_sum_parts` defines them.
_MEANS = (
    *("pitch", "pitch_square", "velocity", "velocity_square", "gap", "gap_square", "legato"),
    *("chord", "extra_notes", "under", "over", "highest", "doubled", "alone"),
    *("repeat", "step", "third", "fifth", "leap", "octave", "back", "onward", "loop"),
    *("even", "short", "long", "breath", "rest"),
)
_TOTALS = ("count", "sounding", "active", "first", "last")
_SUMS = np.dtype([(name, "f8") for name in (*_MEANS, *_TOTALS)])

# General MIDI's families of eight programs, as: keys, mallets, organ, guitar, bass, strings,
# ensemble, brass and reeds, pipes and leads, pads and effects.
_FAMILY = np.eye(10)[[0, 1, 2, 3, 4, 5, 6, 7, 7, 8, 8, 9, 9, 3, 9, 9]]
_VOICES = (52, 53, 54, 85)  # Choir, voice, synth voice and voice lead.

_NEIGHBOURS = 6  # On each side: about a bar.
_OWN_FEATURES = np.dtype(
    [(name, "f4") for name in ("duration", "size", "below", "held", "overall")]
    + [(name, "f4") for name in ("near_mean", "near_top", "far_mean", "far_top", "accent")]
)
_NEIGHBOUR = np.dtype([(name, "f4") for name in ("interval", "delay", "longer", "louder")])
_NEAR_SECONDS, _FAR_SECONDS = 1.0, 4.0
_FARTHEST = 24  # Notes on each side, which bounds the work.


class Perceptron(NamedTuple):
    """A neural network with one hidden layer of rectified linear units."""

    weights: NDArray[np.float32]
    biases: NDArray[np.float32]
    output_weights: NDArray[np.float32]
    output_bias: NDArray[np.float32]

    def log_odds(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """The log odds of being melody, for each row of `features`."""
        hidden = features @ self.weights
        hidden += self.biases
        return np.maximum(hidden, 0, out=hidden) @ self.output_weights + self.output_bias


class MelodyModel(NamedTuple):
    """The networks for `part_features` and for `note_features`."""

    parts: Perceptron
    notes: Perceptron


@cache
def shipped_model() -> MelodyModel:
    """The model that `tools/train_melody.py` wrote."""
    stored = json.loads(MODEL_FILE.read_bytes())
    return MelodyModel(
        *(
            Perceptron(
                *(np.array(stored[network][name], np.float32) for name in Perceptron._fields)
            )
            for network in MelodyModel._fields
        )
    )


def part_features(skyline: Notes, parts: Sequence[Part]) -> NDArray[np.float32]:
    """A row of features for each of `parts`, from their `skyline`: alone, and beside the others."""
    sums = np.zeros(len(parts), _SUMS)
    _sum_parts(skyline, sums)
    counts = sums["count"]
    means = sums.view(np.float64).reshape(len(parts), -1)[:, : len(_MEANS)] / counts[:, None]
    for name in "pitch", "velocity", "gap":
        mean, square = means[:, _MEANS.index(name)], means[:, _MEANS.index(f"{name}_square")]
        square[:] = np.sqrt(np.maximum(square - mean**2, 0))
    pitch, velocity = means[:, _MEANS.index("pitch")], means[:, _MEANS.index("velocity")]
    length = sums["last"].max() - sums["first"].min() + 1
    programs = np.array([part.program for part in parts])
    standing = (
        np.log(counts / length),
        sums["sounding"] / length,
        sums["active"] / length,
        np.minimum(sums["first"] - sums["first"].min(), length / 4) / length,
        np.abs(pitch - 70),
        np.maximum(pitch - pitch.max(), -24),
        velocity / (velocity.max() + 1),
        [part.program in _VOICES for part in parts],
    )
    velocity[:] = np.clip(velocity - velocity.mean(), -30, 30)
    return np.hstack((means, np.array(standing).T, _FAMILY[programs // 8]), dtype=np.float32)


def note_features(skyline: Notes) -> NDArray[np.float32]:
    """A row of features for each note of one part's `skyline`: itself, and the notes around it."""
    own = np.zeros(len(skyline), _OWN_FEATURES)
    around = np.zeros((len(skyline), 2 * _NEIGHBOURS), _NEIGHBOUR)
    _describe_notes(skyline, own, around, float(skyline["pitch"].mean()))
    return np.hstack((own.view(np.float32).reshape(len(skyline), -1), around.view(np.float32)))


@helper
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@helper
def _length(seconds: float) -> float:
    """Like a logarithm over the lengths of notes, but cheaper, and between 0 and 1."""
    return seconds / (seconds + 0.4)


@kernel
def _sum_parts(skyline: np.ndarray, sums: np.ndarray) -> None:
    parts = len(sums)
    # The positions, plus 1, of each part's last four notes, newest first. 0 means none.
    recent = np.zeros((parts, 4), np.int64)
    for index in range(len(skyline)):
        top = skyline[index]
        mine, past = sums[top.part], recent[top.part]
        if not mine.count:
            mine.first = top.onset
        mine.count += 1
        mine.last = top.onset
        mine.pitch += top.pitch
        mine.pitch_square += top.pitch**2
        mine.velocity += top.velocity
        mine.velocity_square += float(top.velocity) ** 2
        mine.chord += top.size > 1
        mine.extra_notes += min(top.size - 1, 4)
        mine.under += top.held > top.pitch
        mine.over += 0 < top.held <= top.pitch

        is_highest, is_doubled, is_alone = True, False, True
        for other_index in range(max(index - 12, 0), min(index + 8, len(skyline))):
            other = skyline[other_index]
            if other.part != top.part and other.onset - CHORD_SECONDS < top.onset < other.end:
                is_highest &= other.pitch <= top.pitch
                if top.onset - other.onset < CHORD_SECONDS:
                    is_alone = False
                    is_doubled |= int(other.pitch - top.pitch) % 12 == 0
        mine.highest += is_highest
        mine.doubled += is_doubled
        mine.alone += is_alone

        if past[0]:
            last = skyline[past[0] - 1]
            gap, interval = top.onset - last.onset, abs(top.pitch - last.pitch)
            sounding = min(last.end - last.onset, gap)
            mine.sounding += sounding
            mine.active += min(gap, sounding + 2)
            mine.gap += _length(gap)
            mine.gap_square += _length(gap) ** 2
            mine.legato += sounding / gap
            mine.short += gap < 0.14
            mine.long += sounding > 1.5
            mine.breath += 0.25 < gap - sounding <= 4
            mine.rest += gap - sounding > 4
            mine.repeat += interval < 0.5
            mine.step += 0.5 <= interval < 2.5
            mine.third += 2.5 <= interval < 4.5
            mine.fifth += 4.5 <= interval < 7.5
            mine.leap += interval >= 7.5
            mine.octave += interval == 12
            if past[3]:
                before = skyline[past[1] - 1]
                mine.even += abs(last.onset - before.onset - gap) < 0.1 * gap
                mine.back += top.pitch == before.pitch and interval > 0
                mine.onward += (top.pitch - last.pitch) * (last.pitch - before.pitch) > 0
                mine.loop += top.pitch == skyline[past[3] - 1].pitch
        past[3], past[2], past[1], past[0] = past[2], past[1], past[0], index + 1


@kernel
def _describe_notes(skyline: np.ndarray, own: np.ndarray, around: np.ndarray, mean: float) -> None:
    for index in range(len(skyline)):
        top, mine = skyline[index], own[index]
        mine.duration = _length(top.end - top.onset)
        mine.size = min(top.size, 5)
        mine.below = _clip(top.pitch - top.below, 24) if top.below else 0
        mine.held = _clip(top.held - top.pitch, 12) if top.held else 0
        mine.overall = _clip(top.pitch - mean, 24)
        near = far = 0
        for other_index in range(
            max(index - _FARTHEST, 0), min(index + _FARTHEST + 1, len(skyline))
        ):
            other = skyline[other_index]
            interval, delay = _clip(other.pitch - top.pitch, 19), abs(other.onset - top.onset)
            louder = _clip(float(other.velocity - top.velocity), 20)
            if delay < _FAR_SECONDS:
                far += 1
                mine.far_mean += interval
                mine.far_top = max(mine.far_top, interval)
                mine.accent -= louder
            if delay < _NEAR_SECONDS:
                near += 1
                mine.near_mean += interval
                mine.near_top = max(mine.near_top, interval)
            offset = other_index - index
            if 0 < abs(offset) <= _NEIGHBOURS:
                neighbour = around[index, offset + _NEIGHBOURS - (offset > 0)]
                neighbour.interval, neighbour.delay = interval, _length(delay)
                neighbour.longer = _length(other.end - other.onset) - mine.duration
                neighbour.louder = louder
        mine.near_mean /= near
        mine.far_mean /= far
        mine.accent /= far
