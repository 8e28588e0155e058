"""Follow one song through the stages of a search, to the one that dropped it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.display import count
from gemdb.index.ids import (
    line_owners,
    owner_of,
    song_number_of,
)
from gemdb.lab.reports.fits import Found
from gemdb.lab.reports.funnel import LDTW, R_TREE
from gemdb.matching.filters import Boost, Condition, Filter
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.matching.vocabulary import describe
from gemdb.music.typed import Contour
from gemdb.songs.search.places import Effort, PageBudget, look_up
from gemdb.songs.search.queries import hum_windows
from gemdb.songs.search.stages import ReadQuery, candidates
from gemdb.songs.snapshot import Snapshot

KEYWORD, VOTES, CONTOUR_SCAN = "keyword", "votes", "contour scan"
WIDER = 16  # Times the page budget: all of a small index, and a second's worth of a huge one.
MOST_CONDITIONS = 2  # Of a boosted filter, that a reason names.


class Loss(NamedTuple):
    """The `stage` that dropped a song, as the statistics name it, and why."""

    stage: str
    reason: str


class Search(NamedTuple):
    """One search, which can be run again in other ways."""

    snapshot: Snapshot
    query: ReadQuery
    pipeline: Pipeline
    k: int
    only: NDArray[np.int64] | None
    page_budget: PageBudget

    def candidates(self) -> list[Found]:
        """Those of each part of the query."""
        snapshot, query, pipeline, _, only, page_budget = self
        parts = candidates(snapshot, query, pipeline, only=only, page_budget=page_budget)
        return [found for found, _ in parts]

    def narrowed_to(self, number: int) -> "Search":
        """The search among the lines of one song alone."""
        lines = line_owners(number, len(self.snapshot.song(number).lines))
        return self._replace(only=np.array(lines), page_budget=None)


def loss_of(search: Search, parts: list[Found], number: int) -> Loss:
    """Why the song with this `number` has no score. `parts` are the search's candidates."""
    if search.only is not None and number not in song_number_of(search.only):
        return Loss(KEYWORD, "Its title and other text lack a word of the keyword.")
    judged = [_in_pipeline(search, found, number) for found in parts if number in found.label]
    if _was_found(parts, number):
        return max(judged)[1]
    first = parts[0]
    if isinstance(search.query, Contour):
        return Loss(CONTOUR_SCAN, f"{len(first):,} lines fit the contour as well or better.")
    if not isinstance(first, PlaceCandidates):
        return Loss(LDTW, f"None of its phrases is among the {len(first):,} nearest to the hum.")
    stage, reason = _in_index(search, first, number)
    if judged:
        reason += f" Its opening was tried all the same, and fell at '{max(judged)[1].stage}'."
    return Loss(stage, reason)


def _was_found(parts: list[Found], number: int) -> bool:
    """Whether the index found the song. A line's opening is a place even without votes."""
    return any(
        number
        in (
            found.label[found.anchors.votes > 0]
            if isinstance(found, PlaceCandidates)
            else found.label
        )
        for found in parts
    )


def _in_index(search: Search, places: PlaceCandidates, number: int) -> Loss:
    snapshot, heard = search.snapshot, places.heard
    effort = Effort.among(snapshot, search.only, search.page_budget)
    if effort.pages is not None:
        wider = search._replace(page_budget=WIDER * effort.pages)
        if _was_found(wider.candidates(), number):
            return Loss(
                R_TREE,
                f"Its windows lie beyond the {count(effort.pages, 'page')} read for each window of "
                f"the hum. With page_budget={wider.page_budget} it gets past the index.",
            )
    windows = hum_windows(heard.spans, effort.windows)
    found = look_up(snapshot, windows, effort, any_tempo=not heard.has_tempo, only=search.only)
    asked = sum(len(batch.tag) for batch in windows.values())
    own = [hits.row[song_number_of(owner_of(hits.id)) == number] for hits in found.values()]
    if voters := sum(len(np.unique(rows)) for rows in own):
        return Loss(
            VOTES,
            f"Only {voters} of the hum's {asked} windows found it, and {effort.lines:,} lines of "
            "other songs had more votes.",
        )
    return Loss(
        LDTW,
        f"None of its windows is among the {effort.hits:,} nearest to any of the hum's {asked}.",
    )


def _in_pipeline(search: Search, found: Found, number: int) -> tuple[int, Loss]:
    """How many filters the song passed, and what the next one held against it."""
    filters = [(name, filter) for name, some in search.pipeline.sections for filter in some]
    for passed, (stage, filter) in enumerate(filters):
        left = found.take(filter.passes(found, search.k))
        if number not in left.label:
            return passed, Loss(stage, _objection(filter, found, number))
        found = left
    stage = search.pipeline.run(found.take(found.label == number)).stats[-1].name
    return len(filters), Loss(stage, "The measure that it is ranked by is undefined for it.")


def _objection(filter: Filter, found: Found, number: int) -> str:
    rows = np.flatnonzero(found.label == number)
    best = f"Its best of {len(rows):,} {found.UNIT}" if len(rows) > 1 else "It"
    if isinstance(filter, Condition):
        return f"{best} fails {filter.lines()[0]}. {_failure(filter, found, rows)}"
    return f"{best} {_shortfall(filter, found, rows)}"


def _shortfall(boost: Boost, found: Found, rows: NDArray[np.int64]) -> str:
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


def _failure(condition: Condition, found: Found, rows: NDArray[np.int64]) -> str:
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
