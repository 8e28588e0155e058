"""Candidates for a typed contour (Parsons code): the stretch of each line that it fits best."""

from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.results import Stage, Stats
from gemdb.matching.comparisons import edits
from gemdb.matching.features import Features, Ragged
from gemdb.matching.transforms import contour, less_average
from gemdb.music.typed import Contour, RhythmlessMelody
from gemdb.songs.search.phrases import PhraseCandidates, Stretches, query_features
from gemdb.songs.search.queries import LONGEST_MELODY
from gemdb.songs.search.scope import Loss, Scope
from gemdb.songs.snapshot import Snapshot

CONTOUR_LINES = 1000  # The candidates that are kept. Any further ones fit only by chance.
LINES_A_SCAN = 20_000  # Read at once, so that a scan needs little memory.


class LineContours(NamedTuple):
    """The contours of the lines with these `owners`, at a byte a note.

    Lines of one length form a group: their positions in `owners`, and a matrix of their steps.
    """

    owners: NDArray[np.int64]
    groups: list[tuple[NDArray[np.int64], NDArray[np.int8]]]


class ContourSource(NamedTuple):
    """A `CandidateSource` that scans every line by edit distance. No index holds contours."""

    query: Contour

    def candidates(self, scope: Scope) -> Iterator[tuple[PhraseCandidates, Stats]]:
        steps = self.query.steps[: LONGEST_MELODY - 1]
        features, began = _features(steps), perf_counter()
        owners, groups = scope.derived(_line_contours)
        fits = np.empty((len(owners), 3), np.int64)
        for rows, contours in groups:
            fits[rows] = edits(steps, contours, anywhere=True)
        best = np.sort(np.argsort(fits[:, 0], kind="stable")[:CONTOUR_LINES])
        _, start, end = fits[best].T
        lines = scope.snapshot.lines(owners[best])
        stretches = Stretches.of(lines, owners[best], lines.bounds[:-1] + start, end - start + 1)
        scan = Stage("contour scan", len(owners), len(best), perf_counter() - began, "lines")
        yield PhraseCandidates(stretches, features), Stats([scan])

    def why_missed(self, scope: Scope, song_number: int) -> Loss:
        found, [scan] = next(self.candidates(scope))
        return Loss(scan.name, f"{len(found):,} lines fit the contour as well or better.")


def _features(steps: NDArray[np.int8]) -> Features:
    """The features of even notes that move by one semitone for each step up or down."""
    pitches = np.cumsum([0, *steps], dtype=np.float32)
    # These pitches may climb past any MIDI pitch, so a melody can only supply the rhythm.
    rhythm = query_features(RhythmlessMelody(np.zeros(len(pitches))))
    shape = Ragged.of(less_average(pitches[None]))
    return Features(lambda name: shape if name == "no" else rhythm.base(name))


def _line_contours(snapshot: Snapshot, owners: NDArray[np.int64]) -> LineContours:
    groups = []
    for first in range(0, len(owners), LINES_A_SCAN):
        lines = snapshot.lines(owners[first : first + LINES_A_SCAN])
        sizes = np.diff(lines.bounds)
        for size in np.unique(sizes):
            rows = np.flatnonzero(sizes == size)
            steps = contour(lines.notes["pitch"][lines.bounds[rows, None] + np.arange(size)])
            groups.append((first + rows, steps.astype(np.int8)))
    return LineContours(owners, groups)
