"""Follow one song through the stages of a search, to the one that dropped it."""

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import line_owners, song_number_of
from gemdb.index.results import Stats
from gemdb.matching.filters import Boost, Condition, Filter
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.vocabulary import describe
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.search.scope import CandidateSource, Loss, Scope
from gemdb.songs.search.stages import KEYWORD

MOST_CONDITIONS = 2  # A reason names this many of the conditions that failed in a boosted filter.
MOST_DIGITS = 8  # Enough to tell any two measures apart, which are float32.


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

    def loss(self, number: int, narrowing: Narrowing) -> Loss:
        """Why the song with this `number` has no score. `narrowing` is what made the scope."""
        if self.scope.only is not None and number not in song_number_of(self.scope.only):
            return Loss(KEYWORD, self._left_out(number, narrowing))
        judged = [self._in_pipeline(found, number) for found in self.parts if number in found.label]
        if any(number in found.found_labels() for found in self.parts):
            return max(judged)[1]
        stage, reason = self.source.why_missed(self.scope, number)
        if judged:
            reason += f' It was scanned anyway, and dropped at "{max(judged)[1].stage}".'
        return Loss(stage, reason)

    def _left_out(self, number: int, narrowing: Narrowing) -> str:
        """Which of the keyword and the fields keep the song out."""
        alone = {
            f'Its field "{field}" is missing, or is not what was asked for.': Narrowing(
                "", {field: test}
            )
            for field, test in narrowing.tests.items()
        }
        if keyword := narrowing.keyword:
            alone = {f'Its text does not match "{keyword}".': Narrowing(keyword, {})} | alone
        return " ".join(
            reason
            for reason, part in alone.items()
            if number not in song_number_of(self.scope.snapshot.owners_matching(part))
        )

    def _in_pipeline(self, found: SongCandidates, number: int) -> tuple[int, Loss]:
        """How many filters the song passed, and what the next one held against it."""
        stages = Stats.total(stage for outcome in self.outcomes for stage in outcome.stats)
        filters = [(name, filter) for name, some in self.pipeline.sections for filter in some]
        for passed, (name, filter) in enumerate(filters):
            passes, own = filter.passes(found, self.k), np.flatnonzero(found.label == number)
            if not passes[own].any():
                _, into, out, _, unit = next(stage for stage in stages if stage.name == name)
                objection = _objection(filter, found, own, passes)
                return passed, Loss(
                    name, f"That stage keeps {out:,} of {into:,} {unit}. {objection}"
                )
            found = found.take(passes)
        return len(filters), Loss(stages[-1].name, "Its score could not be computed.")


def in_words(measure: str) -> str:
    """What a `measure` is, in quotes, to stand inside a sentence."""
    return f'"{describe(measure) or measure}"'


def _objection(
    filter: Filter, found: SongCandidates, own: NDArray[np.int64], passes: NDArray[np.bool_]
) -> str:
    """What `filter` holds against the best of a song's `own` rows, none of which `passes`."""
    if isinstance(filter, Condition):
        return _failure(filter, found, own, passes)
    return _shortfall(filter, found, own, passes)


def _shortfall(
    boost: Boost, found: SongCandidates, own: NDArray[np.int64], passes: NDArray[np.bool_]
) -> str:
    sums = boost.sums(found)
    row = own[sums[own].argmax()]
    needed = sums[passes].min() if boost.kind == "rank" else boost.limit
    failed: dict[str, str] = {}
    for at in np.argsort(np.negative(boost.weights), stable=True):
        condition = boost.conditions[at]
        if condition.measure not in failed and not (met := condition.passes(found))[row]:
            failed[condition.measure] = _failure(condition, found, row[None], met)
    earned, least = _told_apart(100 * sums[row], 100 * needed, digits=2)
    vote = f"In a weighted vote of tests, the song gets {earned}% and needs {least}%."
    return " ".join([vote, *list(failed.values())[:MOST_CONDITIONS]])


def _failure(
    condition: Condition, found: SongCandidates, rows: NDArray[np.int64], passes: NDArray[np.bool_]
) -> str:
    """The value of whichever of `rows` comes nearest to meeting a condition, and what it needs."""
    values, measure = found.measure(condition.measure), in_words(condition.measure)
    own = values[rows][~np.isnan(values[rows])]
    if not len(own):
        return f"The measure {measure} could not be computed for it."
    limits = np.array([values[passes].max()] if condition.kind == "rank" else condition.limits)
    gaps = np.abs(own[:, None] - limits)
    row, side = np.unravel_index(gaps.argmin(), gaps.shape)
    value, limit = _told_apart(float(own[row]), float(limits[side]))
    if condition.kind == "e":
        return f"On the measure {measure} it has {value}, and fails a test of equality."
    needs = "at most" if own[row] > limits[side] else "at least"
    return f"On the measure {measure} it has {value}, and needs {needs} {limit}."


def _told_apart(value: float, limit: float, digits: int = 3) -> tuple[str, str]:
    """Two numbers with so many `digits`, or with more if they would look the same."""
    for precision in range(digits, MOST_DIGITS + 1):
        one, other = (
            np.format_float_positional(number, precision, fractional=False, trim="-")
            for number in (value, limit)
        )
        if one != other:
            break
    return one, other
