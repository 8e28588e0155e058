"""Candidates for a typed contour (Parsons code): the stretch of each line that it fits best."""

from collections.abc import Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gemdb.index.ids import MAX_OWNERS
from gemdb.index.owners import bitmap, holds
from gemdb.index.results import Stage, Stats
from gemdb.matching.comparisons import edits
from gemdb.matching.features import Features, Ragged
from gemdb.matching.transforms import less_average
from gemdb.music.typed import Contour, RhythmlessMelody
from gemdb.songs.search.phrases import PhraseCandidates, Stretches, query_features
from gemdb.songs.search.queries import LONGEST_MELODY
from gemdb.songs.search.scope import Loss, Scope
from gemdb.songs.snapshot import Snapshot

CONTOUR_LINES = 1000  # The candidates that are kept. Any further ones fit only by chance.


class LineContours(NamedTuple):
    """The `owners` of some lines of one length, and their contours as `steps[line, note]`."""

    owners: NDArray[np.int64]
    steps: NDArray[np.int8]


class ContourSource(NamedTuple):
    """A `CandidateSource` that scans the sketch of every line by edit distance."""

    query: Contour

    def candidates(self, scope: Scope) -> Iterator[tuple[PhraseCandidates, Stats]]:
        steps = self.query.steps[: LONGEST_MELODY - 1]
        features, began = _features(steps), perf_counter()
        only = None if scope.only is None else bitmap(scope.only)
        found = [(np.zeros(0, np.int64), np.zeros((0, 3), np.int64))]
        for owners, contours in scope.snapshot.remembered(_line_contours):
            kept = slice(None) if only is None else holds(only, owners)
            found.append((owners[kept], edits(steps, contours[kept], anywhere=True)))
        owners, fits = map(np.concatenate, zip(*found, strict=True))
        # The fewest edits, and of those the earliest lines.
        best = np.argsort(fits[:, 0] * MAX_OWNERS + owners)[:CONTOUR_LINES]
        best = best[np.argsort(owners[best])]
        _, start, end = fits[best].T  # In steps. A stretch has one more note than it has steps.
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


def _line_contours(snapshot: Snapshot) -> list[LineContours]:
    """The contours of all lines, grouped by length, since `edits` compares rows of one matrix."""
    owners, notes, steps = snapshot.contours()
    firsts = notes.cumsum() - notes + 1  # A line's first note has no step.
    order = np.argsort(notes)
    return [
        LineContours(owners[lines], sliding_window_view(steps, notes[lines[0]] - 1)[firsts[lines]])
        for lines in np.split(order, np.flatnonzero(np.diff(notes[order])) + 1)
        if len(lines)
    ]
