"""Stretches of songs as candidates: their base series, and Wang's alignment of their notes."""

from abc import ABC, abstractmethod
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import lean_kernel
from gemdb.index.ids import song_number_of
from gemdb.matching.candidates import NO_SERIES, Candidates
from gemdb.matching.comparisons import edits
from gemdb.matching.features import Features, Ragged
from gemdb.matching.registry import measures
from gemdb.matching.transforms import contour
from gemdb.matching.verifier.values import Alignment, Floats32
from gemdb.music.melody import Lines, Melody
from gemdb.music.phrases import sample_pitches

FRAMES_A_SECOND = 16  # The durations of `nd` are whole numbers, as the thesis has them.
STEP_CHARGE = 0.5  # Semitones, for matching several notes with one, so that repeats pair off.
SAME_TUNE = 0.75  # Two songs that agree in this share of a phrase are versions of one tune.
PHRASE_NOTES = (20, 48)  # The fewest and the most notes that are compared to see that.


class Passages(NamedTuple):
    """Passage `i` is the `size[i]` notes from position `first[i]` of `lines.notes`."""

    lines: Lines
    first: NDArray[np.int64]
    size: NDArray[np.int64]


class SongCandidates(Candidates, ABC):
    """Candidates that lie in songs. A candidate's `label` is its song's number.

    `line_owner` says which line each lies in (see `gemdb.index.ids`).
    """

    COLUMNS: ClassVar[tuple[str, ...]] = (*Candidates.COLUMNS, "line_owner")

    def __init__(
        self, line_owner: NDArray[np.int64], query: Features, references: Features = NO_SERIES
    ):
        super().__init__(song_number_of(line_owner), query, references)
        self.line_owner = line_owner

    @abstractmethod
    def locate(self, row: int) -> tuple[float, float, Alignment | None]:
        """The seconds of its song at which candidate `row` starts and ends, and its alignment."""

    @abstractmethod
    def passages(self) -> Passages:
        """The notes of its line that each candidate covers."""

    def versions_of(self, row: int) -> NDArray[np.bool_]:
        """Which candidates are the same tune as candidate `row`, as a mask.

        They are if they go on as it does for a whole phrase, even where the query is shorter. Many
        unrelated tunes share a few notes.
        """
        lines, first, count = self.passages()
        line = np.searchsorted(lines.bounds, first, "right") - 1
        low, high = lines.bounds[line, None], lines.bounds[line + 1, None]
        size = int(np.clip(count[row], *PHRASE_NOTES))
        at = first[:, None] + np.arange(-size, 2 * size)
        steps = np.rint(np.diff(lines.notes["pitch"][np.clip(at, low, high - 1)]))
        steps[(at[:, :-1] < low) | (at[:, 1:] >= high)] = np.inf
        # The phrase begins with the candidate or, near the end of the line, before it.
        own = steps[row, : 2 * size - 1]
        own = own[np.isfinite(own)][1 - size :]
        return edits(own, steps, anywhere=True)[:, 0] <= (1 - SAME_TUNE) * len(own)

    def found_labels(self) -> NDArray[np.int64]:
        """The labels of the candidates that the search found, rather than tried on a guess."""
        return self.label


def melody_base(
    notes: NDArray[np.void], first: NDArray[np.int64], count: NDArray[np.int64], name: str
) -> Ragged:
    """The base series `name` (ts, no, du or nd) of each stretch of notes.

    `notes` are `NOTE` records, and stretch `i` is the `count[i]` notes from `first[i]`, one or
    more. Pitches are in semitones less their mean, so that no measure depends on the key.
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
    """The features of one whole `melody`, which is a query."""
    lines = Lines.of([melody])
    return Features(partial(melody_base, lines.notes, lines.bounds[:1], lines.bounds[1:]))


@measures(
    {
        "contour_steps": "How many steps the query's contour has",
        "contour_surprise": "Nats that the query's contour holds, with patterns counting for less",
    }
)
def contour_information(candidates: Candidates) -> Floats32:
    """Two measures of the query alone, which say how well it would fit a song by chance.

    Each step is foretold from the steps that have so far followed a step like the one before it.
    """
    steps = contour(candidates.query.base("no").series(0)[None])[0].astype(int).tolist()
    seen, surprise = np.ones((3, 3)), 0.0
    for before, step in zip([0, *steps], steps, strict=False):
        surprise -= np.log(seen[before, step] / seen[before].sum())
        seen[before, step] += 1
    return np.tile(np.array([len(steps), surprise], np.float32), (len(candidates), 1))


@measures(
    {
        "no_align_cost": "Mean error in semitones, with the notes aligned by DTW",
        "no_align_local": "The same for the worst three aligned notes in a row",
        "du_align_rhythm": "Mean error of aligned notes' shares of the time, in octaves",
    }
)
def note_alignment(candidates: Candidates) -> Floats32:
    """The verifiers of the thesis's section 4.2.4, as a matrix of shape (candidates, 3)."""
    pitches, seconds = candidates.feature("no"), candidates.feature("du")
    assert isinstance(pitches, Ragged) and isinstance(seconds, Ragged)
    sung = np.array([candidates.query.base(name).series(0) for name in ("no", "du")], np.float32)
    notes = np.stack([pitches.values, seconds.values], axis=1).astype(np.float32)
    cost = np.full((sung.shape[1] + 1, notes.shape[2] + 1), np.inf, np.float32)
    cost[0, 0] = 0
    verdicts = np.empty((len(notes), 3), np.float32)
    _verify(sung, notes, np.array(pitches.lengths), cost, verdicts)
    return verdicts


@lean_kernel
def _verify(
    sung: Floats32, notes: Floats32, lengths: NDArray[np.int64], cost: Floats32, verdicts: Floats32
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
