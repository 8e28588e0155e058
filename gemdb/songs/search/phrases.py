"""Phrases as the candidates for a whole query, as both papers have it."""

from functools import cache, partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import hum_of_track
from gemdb.audio.values import PitchTrack
from gemdb.dtw.scaling import rescale
from gemdb.index.ids import (
    owner_of,
    song_number_of,
    start_of,
    tag_of,
)
from gemdb.index.stats import Stage, Stats
from gemdb.matching.candidates import Rows
from gemdb.matching.comparisons import edits
from gemdb.matching.features import Features, Ragged
from gemdb.matching.melodies import melody_base, melody_features
from gemdb.matching.transforms import contour, less_average
from gemdb.music.melody import Melody
from gemdb.music.notes import Lines
from gemdb.music.phrases import LENGTH, song_phrases
from gemdb.music.typed import Contour, RhythmlessMelody
from gemdb.songs.indexes import PHRASE_SCALE
from gemdb.songs.search.queries import LONGEST_MELODY, check_length
from gemdb.songs.snapshot import Snapshot

# About 30,000 songs, whose phrases' features take up to a gigabyte. Beyond, the index chooses.
MOST_SCANNED_NOTES = 2_000_000
NEAREST_UNSCANNED = 10_000
CONTOUR_LINES = 1000  # Candidates for a typed contour. More are ties by chance.
LINES_A_SCAN = 20_000  # Read at once, so that a contour's scan needs little memory.


class Stretches(NamedTuple):
    """Runs of notes. `line` is a line's owner in storage; `start` and `end` are song seconds."""

    line: NDArray[np.int64]
    start: NDArray[np.float32]
    end: NDArray[np.float32]
    features: Features

    @classmethod
    def of(
        cls,
        lines: Lines,
        owners: NDArray[np.int64],
        line: NDArray[np.int64],
        note: NDArray[np.int64],
        count: NDArray[np.int64],
    ) -> "Stretches":
        """`count` notes from `note` of each `line`, which counts within `lines` and `owners`."""
        first = lines.bounds[line] + note
        last = lines.notes[first + count - 1]
        features = Features(partial(melody_base, lines.notes, first, count))
        start, end = lines.notes["onset"][first], last["onset"] + last["duration"]
        return cls(owners[line], start, end, features)


class Contours(NamedTuple):
    """Lines' contours, at a byte a note. Each group is rows of `owners`, and their steps."""

    owners: NDArray[np.int64]
    groups: list[tuple[NDArray[np.int64], NDArray[np.int8]]]


class Phrases(Rows):
    """Stretches as candidates. `owner` is the song's number."""

    COLUMNS = (*Rows.COLUMNS, "line", "start", "end")
    UNIT = "phrases"

    def __init__(self, stretches: Stretches, query: Features):
        super().__init__(song_number_of(stretches.line), query, stretches.features)
        self.line, self.start, self.end = stretches.line, stretches.start, stretches.end


def phrase_candidates(
    snapshot: Snapshot,
    query: PitchTrack | Melody | Contour,
    *,
    nearest: int | None = None,
    only: NDArray[np.int64] | None = None,
) -> tuple[Phrases, Stats]:
    """Every phrase, or the `nearest` under LDTW, of all lines or `only` of these.

    A contour has no phrasing, so its candidates are the stretch of each line that it fits best.
    """
    if isinstance(query, Contour):
        query = Contour(query.steps[: LONGEST_MELODY - 1])
    features = query_features(query)
    began = perf_counter()
    if isinstance(query, Contour):
        contours = (
            snapshot.remembered(_every_contour) if only is None else _contours(snapshot, only)
        )
        found = Phrases(_contour_stretches(snapshot, query, contours), features)
        lines = len(contours.owners)
        stage = Stage("contour scan", lines, len(found), perf_counter() - began, "lines")
        return found, Stats([stage])
    share = 1.0 if only is None else len(only) / max(snapshot.song_count, 1)
    if nearest is None and share * snapshot.note_count > MOST_SCANNED_NOTES:
        nearest = NEAREST_UNSCANNED
    if nearest is not None:
        stretches, stats = _nearest(snapshot, features, nearest, only)
        return Phrases(stretches, features), stats
    found = Phrases(
        snapshot.remembered(_every_phrase) if only is None else _cut(snapshot, only), features
    )
    stage = Stage("phrase scan", len(found), len(found), perf_counter() - began, found.UNIT)
    return found, Stats([stage])


def query_features(query: PitchTrack | Melody | Contour) -> Features:
    """A query's base series. A pitch track is transcribed only if a measure needs its notes."""
    if isinstance(query, Contour):
        pitches = np.cumsum([0, *query.steps], dtype=np.float32)
        rhythm = _notes(RhythmlessMelody(np.zeros(len(pitches))))
        shape = Ragged.of(less_average(pitches[None]))  # It may climb past any MIDI pitch.
        return Features(lambda name: shape if name == "no" else rhythm.base(name))
    if isinstance(query, Melody):
        return _notes(query)
    hum = hum_of_track(query)
    series = Ragged.of(less_average(rescale(hum.pitch[None], LENGTH)))
    notes = cache(lambda: _notes(hum.notes()))
    return Features(lambda name: series if name == "ts" else notes().base(name))


def _notes(melody: Melody) -> Features:
    check_length(melody)
    return melody_features(melody)


def _nearest(
    snapshot: Snapshot, query: Features, count: int, only: NDArray[np.int64] | None
) -> tuple[Stretches, Stats]:
    values = query.base("ts").values * np.float32(PHRASE_SCALE.steps)
    near = snapshot.nearest_phrases(values, count, only)
    owner, note, tag = owner_of(near.ids), start_of(near.ids), tag_of(near.ids)
    owners, line = np.unique(owner, return_inverse=True)
    return Stretches.of(snapshot.lines(owners), owners, line, note, tag), near.stats


def _every_phrase(snapshot: Snapshot) -> Stretches:
    return _cut(snapshot, snapshot.owners())


def _cut(snapshot: Snapshot, owners: NDArray[np.int64]) -> Stretches:
    lines = snapshot.lines(owners)
    line, note, count, _ = song_phrases(lines)
    return Stretches.of(lines, owners, line, note, count.astype(np.int64))


def _every_contour(snapshot: Snapshot) -> Contours:
    return _contours(snapshot, snapshot.owners())


def _contours(snapshot: Snapshot, owners: NDArray[np.int64]) -> Contours:
    groups = []
    for first in range(0, len(owners), LINES_A_SCAN):
        lines = snapshot.lines(owners[first : first + LINES_A_SCAN])
        sizes = np.diff(lines.bounds)
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            steps = contour(lines.notes["pitch"][lines.bounds[rows, None] + np.arange(size)])
            groups.append((first + rows, steps.astype(np.int8)))
    return Contours(owners, groups)


def _contour_stretches(snapshot: Snapshot, query: Contour, contours: Contours) -> Stretches:
    owners = contours.owners
    fits = np.empty((len(owners), 3), np.int64)
    for rows, steps in contours.groups:
        fits[rows] = edits(query.steps, steps, anywhere=True)
    distance, start, end = fits.T
    best = np.sort(np.argsort(distance, kind="stable")[:CONTOUR_LINES])
    count = (end - start + 1)[best]
    lines = snapshot.lines(owners[best])
    return Stretches.of(lines, owners[best], np.arange(len(best)), start[best], count)
