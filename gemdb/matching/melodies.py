"""The base series of stretches of melody."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import lean_kernel
from gemdb.matching.features import Features, Ragged
from gemdb.matching.registry import measures
from gemdb.music.melody import Melody
from gemdb.music.notes import Lines
from gemdb.music.phrases import sample_pitches

FRAMES_A_SECOND = 16  # The durations of `nd` are whole numbers, as the thesis has them.


def melody_base(
    notes: NDArray[np.void], first: NDArray[np.int64], count: NDArray[np.int64], name: str
) -> Ragged:
    """A base series for each stretch `notes[first : first + count]`, of one note or more.

    Pitches are less their mean, so that no measure depends on the key.
    """
    if name == "ts":
        samples = sample_pitches(notes, first, count) / np.float32(2)
        return Ragged.of(samples - samples.mean(axis=1, keepdims=True))
    offsets = np.arange(count.max(initial=1))
    inside = offsets < count[:, None]
    at = first[:, None] + offsets * inside
    pitches = notes["pitch"][at] * inside
    pitches -= (pitches.sum(axis=1) / count)[:, None]
    if name == "no":
        return Ragged(pitches, count)
    # A note lasts until the next begins: singers and scores disagree on where a rest starts.
    until_next = notes["onset"][np.minimum(at + 1, len(notes) - 1)] - notes["onset"][at]
    seconds = np.where(offsets < count[:, None] - 1, until_next, notes["duration"][at])
    if name == "du":
        return Ragged(seconds, count)
    frames = np.maximum(np.rint(seconds * FRAMES_A_SECOND), 1)
    return Ragged(np.stack([pitches, frames], axis=1), count)


def melody_features(melody: Melody) -> Features:
    """The features of a query's notes."""
    lines = Lines.of([melody])
    return Features(partial(melody_base, lines.notes, lines.bounds[:1], lines.bounds[1:]))


Floats = NDArray[np.float32]

STEP_CHARGE = 0.5  # Semitones, for matching several notes with one: repeated notes align in turn.


@measures(
    {
        "no_align_cost": "Mean error in semitones, with the notes aligned by DTW",
        "no_align_local": "The same for the worst three aligned notes in a row",
        "du_align_rhythm": "Mean error of aligned notes' shares of the time, in octaves",
    }
)
def note_alignment(candidates: Any) -> Floats:
    pitches, seconds = candidates.feature("no"), candidates.feature("du")
    sung = np.array([candidates.query.base(name).series(0) for name in ("no", "du")], np.float32)
    notes = np.stack([pitches.values, seconds.values], axis=1).astype(np.float32)
    cost = np.full((sung.shape[1] + 1, notes.shape[2] + 1), np.inf, np.float32)
    cost[0, 0] = 0
    verdicts = np.empty((len(notes), 3), np.float32)
    _verify(sung, notes, np.array(pitches.lengths), cost, verdicts)
    return verdicts


@lean_kernel
def _verify(
    sung: Floats, notes: Floats, lengths: NDArray[np.int64], cost: Floats, verdicts: Floats
) -> None:
    for row in range(len(notes)):
        written, i, j = notes[row], sung.shape[1], lengths[row]
        sung_total = written_total = 0.0
        for a in range(i):
            sung_total += sung[1, a]
            for b in range(j):
                before = min(cost[a, b], min(cost[a, b + 1], cost[a + 1, b]) + STEP_CHARGE)
                cost[a + 1, b + 1] = before + abs(sung[0, a] - written[0, b])
        for b in range(j):
            written_total += written[1, b]
        verdicts[row, 0] = cost[i, j] / sung.shape[1]

        # Walk the path back. A diagonal step closes a group of notes that stand for each other.
        worst = last = second_last = rhythm = sung_time = written_time = 0.0
        new_sung = new_written = True
        while i > 0:
            error = abs(sung[0, i - 1] - written[0, j - 1])
            worst, last, second_last = max(worst, error + last + second_last), error, last
            sung_time += new_sung * sung[1, i - 1] / sung_total
            written_time += new_written * written[1, j - 1] / written_total
            up, left = cost[i - 1, j], cost[i, j - 1]
            diagonal = cost[i - 1, j - 1] <= min(up, left) + STEP_CHARGE
            if diagonal:
                rhythm += abs(np.log2(sung_time / written_time)) * (sung_time + written_time) / 2
                sung_time = written_time = 0.0
            new_sung, new_written = diagonal or up <= left, diagonal or up > left
            i, j = i - new_sung, j - new_written
        verdicts[row, 1], verdicts[row, 2] = worst / 3, rhythm
