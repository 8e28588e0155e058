"""How a hum fits one song: what each measure earned, and which sound is which note."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import Hum
from gemdb.audio.pitch import FRAME_RATE
from gemdb.index.ids import line_of
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.verifier.values import Alignment, Overlay
from gemdb.matching.vocabulary import describe
from gemdb.music.melody import Melody, Song

CONTEXT = 0.12  # The melody shown on each side of a matched stretch, as a share of its length.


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


class AlignedNote(NamedTuple):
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
    steps: list[AlignedNote]
    overlay: Overlay | None


def fit_of(
    song: Song, number: int, found: SongCandidates, pipeline: Pipeline, hum: Hum | None
) -> Fit:
    """How the best candidate of `song` in `found` fits, as `pipeline` scores it.

    `number` is the song's number. `hum` is the cleaned query, or None for a typed contour.
    """
    names, points = pipeline.shares(found)
    rows = np.flatnonzero(found.label == number)
    row = rows[np.nan_to_num(points[rows].sum(axis=1), nan=-np.inf).argmax()]
    values = found.matrix(names)[row].tolist()
    shares = list(map(Share, names, values, points[row].tolist(), map(describe, names)))
    start, end, alignment = found.take(row[None]).locate(0)
    line = line_of(int(found.line_owner[row]))
    melody, margin = song.lines[line], CONTEXT * (end - start)
    around = [n for n in notes_of(melody) if n.end > start - margin and n.start < end + margin]
    steps: list[AlignedNote] = []
    overlay = None
    if alignment is not None:
        steps, overlay = _aligned(alignment)
    elif hum is not None:
        overlay = _stretched(hum, melody, start, end)
    score = float(points[row].sum())
    return Fit(song.id, song.title, score, start, end, line, shares, around, steps, overlay)


def notes_of(melody: Melody) -> list[Note]:
    """The notes of `melody`, in their order."""
    return _notes(melody.pitches, melody.onsets, melody.onsets + melody.durations)


def sung_notes(hum: Hum) -> list[Note]:
    """The hum's likeliest notes, on the clock of the recording, whose pauses are not shortened."""
    clock = np.arange(len(hum.time)) / FRAME_RATE
    return [
        Note(pitch, *np.interp([start, end - 1 / FRAME_RATE], clock, hum.time).tolist())
        for pitch, start, end in notes_of(hum.notes())
    ]


def _aligned(alignment: Alignment) -> tuple[list[AlignedNote], Overlay]:
    overlay, hum, frames = alignment.overlay(), alignment.hum, alignment.frames
    notes = _notes(alignment.pitch, alignment.start, alignment.end)
    sung = _notes(alignment.sung - overlay.key, hum.time[frames[:-1]], hum.time[frames[1:] - 1])
    return list(map(AlignedNote, notes, sung, alignment.evidence.tolist())), overlay


def _notes(*columns: NDArray[np.float32]) -> list[Note]:
    return list(map(Note, *(column.tolist() for column in columns)))


def _stretched(hum: Hum, melody: Melody, start: float, end: float) -> Overlay:
    time = np.linspace(start, end, len(hum.pitch), endpoint=False, dtype=np.float32)
    under = melody.pitches[melody.onsets.searchsorted(time, side="right") - 1]
    key = float(np.mean(hum.pitch - under))
    return Overlay(time, np.where(hum.weight > 0, hum.pitch - key, np.nan), hum.time, key)
