"""A search, from a query to its matches."""

from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.index.ids import line_of
from gemdb.index.results import Stage, Stats
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.filters import best_of_each
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.pipeline import Outcome, Pipeline
from gemdb.matching.ranker import RIVALS, rival_scores
from gemdb.music.typed import Contour
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.search.contours import ContourSource
from gemdb.songs.search.matches import Match, Matches
from gemdb.songs.search.phrases import PhraseSource, query_features
from gemdb.songs.search.queries import ReadQuery, hear
from gemdb.songs.search.sources import CandidateSource, PageBudget, Scope
from gemdb.songs.search.windows import WindowSource
from gemdb.songs.snapshot import Snapshot
from gemdb.songs.versions import best_tunes
from gemdb.storage.metadata import Where

KEYWORD = "keyword"  # The name of the stage that applies a search's `keyword` and `where`.


def search(
    snapshot: Snapshot,
    query: ReadQuery,
    k: int,
    *,
    keyword: str | None = None,
    where: Where | None = None,
    group: bool = False,
    pipeline: PipelineLike = "default",
    page_budget: PageBudget = "auto",
) -> Matches:
    """The `k` songs of `snapshot` that best match `query`, best first.

    The options are those of `SongDatabase.search`.
    """
    pipeline = pipeline_for(query, pipeline)
    scope, stages = scope_for(snapshot, Narrowing.of(keyword, where), page_budget)
    best_songs = partial(_best_songs, source_for(query, pipeline), scope, pipeline, stages)
    return best_tunes(best_songs, k) if group else best_songs(k)


def _best_songs(
    source: CandidateSource, scope: Scope, pipeline: Pipeline, earlier: list[Stage], k: int
) -> Matches:
    """Run the six stages. `earlier` are the statistics of narrowing the search to `scope`."""
    snapshot, stages = scope.snapshot, list(earlier)
    ranked: list[_Ranked] = []
    # Stages 1 to 3: the R-tree, the envelope distance and LDTW find the candidates. A long hum is
    # searched in several parts, and any other query in one.
    for candidates, index_stats in source.candidates(scope):
        # Stages 4 and 5: the statistical filters and then the boosted ones drop most of them.
        filtered = pipeline.apply_filters(candidates, k=k)
        # Stage 6: the verifier aligns the rest with the query, and scores them.
        outcome = pipeline.verify(filtered)
        ranked += _rank_songs(outcome, pipeline, k, snapshot.song_count)
        stages += [*index_stats, *outcome.stats]
    return Matches(_best_matches(snapshot, ranked, k), Stats.total(stages))


def pipeline_for(query: ReadQuery, pipeline: PipelineLike) -> Pipeline:
    """Load the `pipeline` that will judge `query`.

    A typed contour has no intervals to look up or align, so it gets the contour preset in place of
    any pipeline that needs windows.
    """
    chosen = load_pipeline(pipeline)
    cannot_judge = isinstance(query, Contour) and chosen.segments == "windows"
    return load_pipeline("contour") if cannot_judge else chosen


def scope_for(
    snapshot: Snapshot, narrowing: Narrowing, page_budget: PageBudget
) -> tuple[Scope, list[Stage]]:
    """Where `search` looks with these options, and the statistics of narrowing it, if any."""
    if page_budget is not None and str(page_budget) != "auto":
        page_budget = whole_number(page_budget, "page_budget", least=1)
    if narrowing.keeps_all:
        return Scope(snapshot, None, page_budget), []
    began = perf_counter()
    only = snapshot.owners_matching(narrowing)
    songs = int(np.count_nonzero(line_of(only) == 0))
    stage = Stage(KEYWORD, snapshot.song_count, songs, perf_counter() - began, "songs")
    return Scope(snapshot, only, page_budget), [stage]


def source_for(query: ReadQuery, pipeline: Pipeline) -> CandidateSource:
    """The source of the candidates that `pipeline` judges for `query`."""
    if isinstance(query, Contour):
        return ContourSource(query)
    if pipeline.segments == "windows":
        return WindowSource(hear(query))
    return PhraseSource(query_features(query), pipeline.nearest)


def rivals_of(best: SongCandidates, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """The soft maximum of the scores of each song's rivals.

    `best` has one candidate for each song, in falling order of `scores`. Another version of the
    same tune is no rival, because either is a right answer.
    """
    return rival_scores(scores[:RIVALS], best.same_tune(RIVALS))


class _Ranked(NamedTuple):
    """A song with the score of its best candidate, which is `row` of `candidates`."""

    song_number: int
    score: float
    confidence: float
    candidates: SongCandidates
    row: int


def _rank_songs(
    outcome: Outcome[SongCandidates], pipeline: Pipeline, k: int, song_count: int
) -> list[_Ranked]:
    """The best songs of one part of the query: `k` or more, with any that tie with the last."""
    rows = best_of_each(outcome.scores, outcome.candidates.label)
    if not len(rows):
        return []
    rows = rows[outcome.scores[rows] >= outcome.scores[rows[: max(k, RIVALS)][-1]]]
    best, scores = outcome.candidates.take(rows), outcome.scores[rows]
    confidence = np.zeros(len(rows))
    if pipeline.confidence is not None:
        rivals, terms = rivals_of(best, scores), best.matrix(pipeline.confidence.measures)
        confidence = pipeline.confidence.probability(scores, rivals, song_count, terms)
        confidence = np.minimum.accumulate(confidence)  # No match is surer than a better one.
    songs = zip(best.label.tolist(), scores.tolist(), confidence.tolist(), strict=True)
    return [_Ranked(*song, best, row) for row, song in enumerate(songs)]


def _best_matches(snapshot: Snapshot, ranked: list[_Ranked], k: int) -> list[Match]:
    """The `k` best songs, each with its best score in any part. Ties go to the lower id."""
    best = {each.song_number: each for each in sorted(ranked, key=lambda each: each.score)}
    least = min(sorted(each.score for each in best.values())[-k:], default=0.0)
    # A song's id is known only once it is read, so all that tie with the k-th are read too.
    numbers = [number for number, each in best.items() if each.score >= least]
    matches = []
    for number, song in zip(numbers, snapshot.songs(numbers), strict=True):
        _, score, confidence, candidates, row = best[number]
        start, end, alignment = candidates.locate(row)
        line = line_of(int(candidates.line_owner[row]))
        matches.append(Match(song, score, confidence, start, end, line, alignment))
    return sorted(matches, key=lambda match: (-match.score, match.song.id))[:k]
