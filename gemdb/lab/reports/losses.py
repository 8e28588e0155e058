"""Follow one song through the stages of a search, to the one that dropped it."""

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import (
    line_owners,
    song_number_of,
)
from gemdb.matching.filters import Boost, Condition, Filter
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.vocabulary import describe
from gemdb.songs.search.sources import CandidateSource, Loss, Scope
from gemdb.songs.search.stages import KEYWORD

MOST_CONDITIONS = 2  # A reason names this many of the conditions that failed in a boosted filter.


class Replay:
    """A search, run again so that its candidates can be looked at.

    `parts` has the candidates that `source` finds in `scope` for each part of the query, and
    `outcomes` has what `pipeline` leaves of them when `k` songs are asked for.
    """

    def __init__(self, source: CandidateSource, scope: Scope, pipeline: Pipeline, k: int):
        self.source, self.scope, self.pipeline, self.k = source, scope, pipeline, k
        self.parts = [found for found, _ in source.candidates(scope)]
        self.outcomes = [pipeline.run(found, k=k) for found in self.parts]

    def unfiltered(self, number: int) -> list[SongCandidates]:
        """The candidates of the song with this `number`, had no stage dropped any."""
        snapshot = self.scope.snapshot
        lines = np.array(line_owners(number, len(snapshot.song(number).lines)))
        alone = [found for found, _ in self.source.candidates(Scope(snapshot, lines, None))]
        return [found.take(found.label == number) for found in self.parts] + alone

    def loss(self, number: int) -> Loss:
        """Why the song with this `number` has no score."""
        if self.scope.only is not None and number not in song_number_of(self.scope.only):
            return Loss(KEYWORD, "Its text lacks a word of the keyword, or a field fails `where`.")
        judged = [self._in_pipeline(found, number) for found in self.parts if number in found.label]
        if any(number in found.found_labels() for found in self.parts):
            return max(judged)[1]
        stage, reason = self.source.why_missed(self.scope, number)
        if judged:
            reason += f" Its opening was tried all the same, and fell at '{max(judged)[1].stage}'."
        return Loss(stage, reason)

    def _in_pipeline(self, found: SongCandidates, number: int) -> tuple[int, Loss]:
        """How many filters the song passed, and what the next one held against it."""
        filters = [(name, filter) for name, some in self.pipeline.sections for filter in some]
        for passed, (stage, filter) in enumerate(filters):
            left = found.take(filter.passes(found, self.k))
            if number not in left.label:
                return passed, Loss(stage, _objection(filter, found, number))
            found = left
        stage = self.outcomes[0].stats[-1].name
        return len(filters), Loss(stage, "The measure that it is ranked by is undefined for it.")


def _objection(filter: Filter, found: SongCandidates, number: int) -> str:
    rows = np.flatnonzero(found.label == number)
    best = f"Its best of {len(rows):,} {found.UNIT}" if len(rows) > 1 else "It"
    if isinstance(filter, Condition):
        return f"{best} fails {filter.lines()[0]}. {_failure(filter, found, rows)}"
    return f"{best} {_shortfall(filter, found, rows)}"


def _shortfall(boost: Boost, found: SongCandidates, rows: NDArray[np.int64]) -> str:
    sums = boost.sums(found)
    row = rows[sums[rows].argmax()]
    needed = f"and needs {boost.limit:.0%}"
    if boost.kind == "rank":
        needed = _ahead(-sums, -sums[row], boost.passes(found))
    heaviest = [boost.conditions[at] for at in np.argsort(np.negative(boost.weights), stable=True)]
    failed: dict[str, Condition] = {}
    for condition in heaviest:
        if not condition.passes(found)[row]:
            failed.setdefault(condition.measure, condition)
    named = (
        f"It fails {condition.lines()[0]}. {_failure(condition, found, row[None])}"
        for condition in list(failed.values())[:MOST_CONDITIONS]
    )
    return " ".join([f"earns {sums[row]:.0%} of the filter's weight, {needed}.", *named])


def _failure(condition: Condition, found: SongCandidates, rows: NDArray[np.int64]) -> str:
    """The value of whichever of `rows` comes nearest to meeting a condition."""
    values = found.measure(condition.measure)
    own = values[rows][~np.isnan(values[rows])]
    if not len(own):
        value = "undefined"
    elif condition.kind == "rank":
        value = f"{own.min():.3g}, {_ahead(values, own.min(), condition.passes(found))}"
    else:
        value = f"{own[np.abs(own[:, None] - condition.limits).min(axis=1).argmin()]:.3g}"
    return f"Its {condition.measure} is {value} ({describe(condition.measure)})."


def _ahead(values: NDArray[np.floating], own: float, passes: NDArray[np.bool_]) -> str:
    return f"behind {(values < own).sum():,} of {len(values):,} where {passes.sum():,} pass"
