"""How a hum fits one song: what each measure earned, and which sound is which note."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import RATE, Hum
from gemdb.index.ids import (
    line_of,
)
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.matching.verifier.values import Overlay
from gemdb.matching.vocabulary import describe
from gemdb.music.melody import Melody, Song
from gemdb.songs.search.phrases import Phrases

Found = PlaceCandidates | Phrases

CONTEXT = 0.12  # Of the matched stretch: how much of the melody is shown on each side of it.


class Note(NamedTuple):
    """A MIDI pitch, from `start` to `end` seconds."""

    pitch: float
    start: float
    end: float


class Share(NamedTuple):
    """A measure's `value`, and the `points` that it adds to the score."""

    measure: str
    value: float
    points: float
    description: str


class Step(NamedTuple):
    """A note of the song, and what was `sung` for it, in the song's key and the recording's time.

    `evidence` is the verifier's verdict: the higher, the more it sounds like that note.
    """

    note: Note
    sung: Note
    evidence: float


class Fit(NamedTuple):
    """A song at its best place, from `start` to `end` seconds of its line `line`.

    `melody` is its notes around there. A pipeline that judges phrases has no `steps`, and its
    `overlay` is the hum stretched evenly. A typed contour has no overlay.
    """

    id: str
    title: str
    score: float
    start: float
    end: float
    line: int
    shares: list[Share]
    melody: list[Note]
    steps: list[Step]
    overlay: Overlay | None


def fit_of(song: Song, number: int, found: Found, pipeline: Pipeline, hum: Hum | None) -> Fit:
    """The best of the candidates in `found` that belong to the song with this `number`."""
    names, points = pipeline.shares(found)
    rows = np.flatnonzero(found.label == number)
    row = rows[np.nan_to_num(points[rows].sum(axis=1), nan=-np.inf).argmax()]
    values = found.matrix(names)[row].tolist()
    shares = list(map(Share, names, values, points[row].tolist(), map(describe, names)))
    best = found.take(row[None])
    start, end, line = float(best.start[0]), float(best.end[0]), line_of(int(best.line[0]))
    melody, margin = song.lines[line], CONTEXT * (end - start)
    around = [n for n in notes_of(melody) if n.end > start - margin and n.start < end + margin]
    steps: list[Step] = []
    overlay = None
    if isinstance(best, PlaceCandidates):
        steps, overlay = _aligned(best)
    elif hum is not None:
        overlay = _stretched(hum, melody, start, end)
    score = float(points[row].sum())
    return Fit(song.id, song.title, score, start, end, line, shares, around, steps, overlay)


def notes_of(melody: Melody) -> list[Note]:
    ends = melody.onsets + melody.durations
    return list(map(Note, melody.pitches.tolist(), melody.onsets.tolist(), ends.tolist()))


def sung_notes(hum: Hum) -> list[Note]:
    """The hum's likeliest notes, on the clock of the recording, whose pauses are not shortened."""
    clock = np.arange(len(hum.time)) / RATE
    return [
        Note(pitch, *np.interp([start, end - 1 / RATE], clock, hum.time).tolist())
        for pitch, start, end in notes_of(hum.notes())
    ]


def _aligned(place: PlaceCandidates) -> tuple[list[Step], Overlay]:
    alignment, verdicts = place.alignment(0), place.verdicts
    overlay, hum, frames = alignment.overlay(), alignment.hum, alignment.frames
    own = slice(verdicts.begin[0], verdicts.end[0])
    first, last = verdicts.steps["first"][own], verdicts.steps["last"][own]
    pitches = place.heard.spans.pitch[first, last - first - 1] - overlay.key
    notes = _notes(alignment.pitch, alignment.start, alignment.end)
    sung = _notes(pitches, hum.time[frames[:-1]], hum.time[frames[1:] - 1])
    return list(map(Step, notes, sung, verdicts.evidence[own].tolist())), overlay


def _notes(*columns: NDArray[np.float32]) -> list[Note]:
    return list(map(Note, *(column.tolist() for column in columns)))


def _stretched(hum: Hum, melody: Melody, start: float, end: float) -> Overlay:
    time = np.linspace(start, end, len(hum.pitch), endpoint=False, dtype=np.float32)
    under = melody.pitches[melody.onsets.searchsorted(time, side="right") - 1]
    key = float(np.mean(hum.pitch - under))
    return Overlay(time, np.where(hum.weight > 0, hum.pitch - key, np.nan), hum.time, key)
