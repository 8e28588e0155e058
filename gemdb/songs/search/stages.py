"""A search, from a query to its matches."""

from functools import partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.index.ids import line_of
from gemdb.index.results import Stage, Stats
from gemdb.matching.files import PipelineLike, load_pipeline, read_preset
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.pipeline import Pipeline
from gemdb.music.typed import Contour
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.search.confidence import RankedSongs
from gemdb.songs.search.contours import ContourSource
from gemdb.songs.search.matches import Match, Matches
from gemdb.songs.search.phrases import PhraseSource, query_features
from gemdb.songs.search.queries import ReadQuery, hear
from gemdb.songs.search.scope import CandidateSource, PageBudget, Scope
from gemdb.songs.search.windows import WindowSource
from gemdb.songs.snapshot import Snapshot
from gemdb.songs.versions import best_tunes
from gemdb.storage.metadata import Where

KEYWORD = "keyword"  # The name of the stage that applies a search's `keyword` and `where`.
# A narrowed search's first confidence is in doubt between these two. Outside them, the songs that
# were left out would hardly ever change the verdict, and are not worth the time.
IN_DOUBT = (0.1, 0.99)
ALL_BUT_NEVER = 1e-12  # A chance. It keeps the log odds of 0 and of 1 finite.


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
    parts, stages = _run_stages(source, scope, pipeline, k)
    chances = _confidences(parts, pipeline, scope)
    # Taking rivals away is no evidence. So if a narrowed search's verdict is in doubt, the songs
    # that were left out are searched too. Statistics count that as a cost of narrowing.
    first = max((chance.max(initial=0) for chance in chances), default=0)
    if scope.only is not None and IN_DOUBT[0] < first < IN_DOUBT[1]:
        began = perf_counter()
        whole, _ = _run_stages(source, scope._replace(only=None), pipeline, 1)
        parts = [part.against(others) for part, others in zip(parts, whole, strict=True)]
        chances = _confidences(parts, pipeline, scope)
        earlier = [earlier[0]._replace(seconds=earlier[0].seconds + perf_counter() - began)]
    matches = _best_matches(scope.snapshot, parts, chances, k)
    return Matches(matches, Stats.total([*earlier, *stages]))


def _run_stages(
    source: CandidateSource, scope: Scope, pipeline: Pipeline, k: int
) -> tuple[list[RankedSongs], list[Stage]]:
    """The `k` or more best songs for each part of the query, and the statistics of every stage."""
    parts, stages = [], []
    # Stages 1 to 3: the R-tree, the envelope distance and LDTW find the candidates. A long hum is
    # searched in several parts, and any other query in one.
    for candidates, index_stats in source.candidates(scope):
        # Stages 4 and 5: the statistical filters and then the boosted ones drop most of them.
        filtered = pipeline.apply_filters(candidates, k=k)
        # Stage 6: the verifier aligns the rest with the query, and scores them.
        outcome = pipeline.verify(filtered)
        parts.append(RankedSongs.of(outcome.candidates, outcome.scores, k))
        stages += [*index_stats, *outcome.stats]
    return parts, stages


def pipeline_for(query: ReadQuery, pipeline: PipelineLike) -> Pipeline:
    """Load the `pipeline` that will judge `query`.

    A typed contour has no intervals to look up or align, and has none of a hum's errors. So it gets
    a pipeline of its own in place of the contour preset, and of any pipeline that needs windows.
    """
    chosen = load_pipeline(pipeline)
    if isinstance(query, Contour) and (chosen.segments == "windows" or pipeline == "contour"):
        return read_preset("parsons")
    return chosen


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


def _confidences(
    parts: list[RankedSongs], pipeline: Pipeline, scope: Scope
) -> list[NDArray[np.float64]]:
    line, songs = pipeline.confidence, scope.snapshot.song_count
    return [part.confidences(line, songs, position) for position, part in enumerate(parts)]


def _on_one_scale(
    parts: list[RankedSongs], chances: list[NDArray[np.float64]]
) -> list[RankedSongs]:
    """The `parts` of a query, with scores that can be compared from one part to another.

    A score is made to order the songs for one part, and a part that is only talk may score as high
    as a tune. So each part's first song is put behind that of the surest part, by at least the
    difference in their log odds.
    """
    firsts = np.array([chance.max(initial=0) for chance in chances])
    if len(parts) == 1 or not firsts.any():
        return parts
    odds = np.log(firsts + ALL_BUT_NEVER) - np.log(1 - firsts + ALL_BUT_NEVER)
    highest = parts[firsts.argmax()].scores[0] + odds - odds.max()
    return [
        part._replace(scores=part.scores - (part.scores.max(initial=most) - most))
        for part, most in zip(parts, highest, strict=True)
    ]


class _BestCandidate(NamedTuple):
    """A song's best candidate in one part of the query, which is `row` of `candidates`."""

    score: float
    confidence: float
    candidates: SongCandidates
    row: int


def _best_matches(
    snapshot: Snapshot, parts: list[RankedSongs], chances: list[NDArray[np.float64]], k: int
) -> list[Match]:
    """The `k` best songs, each with its best score in any part. Ties go to the lower id."""
    best: dict[int, _BestCandidate] = {}
    for (candidates, scores, _), chance in zip(_on_one_scale(parts, chances), chances, strict=True):
        songs = zip(candidates.label.tolist(), scores.tolist(), chance.tolist(), strict=True)
        for row, (number, score, confidence) in enumerate(songs):
            if number not in best or score > best[number].score:
                best[number] = _BestCandidate(score, confidence, candidates, row)
    least = min(sorted(each.score for each in best.values())[-k:], default=0.0)
    # A song's id is known only once it is read, so all that tie with the k-th are read too.
    numbers = [number for number, each in best.items() if each.score >= least]
    found = zip(snapshot.songs(numbers), map(best.__getitem__, numbers), strict=True)
    in_order = sorted(found, key=lambda pair: (-pair[1].score, pair[0].id))
    matches, surest = [], 1.0
    for song, (score, confidence, candidates, row) in in_order[:k]:
        surest = min(surest, confidence)  # No match is surer than one before it.
        start, end, alignment = candidates.locate(row)
        line = line_of(int(candidates.line_owner[row]))
        matches.append(Match(song, score, surest, start, end, line, alignment))
    return matches
