"""A search, from a query to its matches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.values import PitchTrack
from gemdb.common.checks import whole_number
from gemdb.index.ids import (
    line_of,
)
from gemdb.index.stats import Stage, Stats
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.filters import best_of_each
from gemdb.matching.pipeline import Outcome, Pipeline
from gemdb.matching.ranker import RIVALS, rival_scores
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.music.melody import Melody, Song
from gemdb.music.typed import Contour
from gemdb.songs.search.matches import Match, Matches
from gemdb.songs.search.phrases import Phrases, phrase_candidates
from gemdb.songs.search.places import PageBudget, find_places
from gemdb.songs.search.queries import hear
from gemdb.songs.snapshot import Snapshot

ReadQuery = PitchTrack | Melody | Contour
ReadSongs = Callable[[list[int]], Iterable[Song]]  # By their numbers.

SAME_TUNE = 0.75  # Two songs with the same notes under this share of the hum are one tune.


def search(
    snapshot: Snapshot,
    query: ReadQuery,
    k: int,
    *,
    keyword: str | None = None,
    pipeline: PipelineLike = "default",
    page_budget: PageBudget = "auto",
) -> Matches:
    """Narrow by keyword, find candidates (stages 1 to 3), and judge them (stages 4 to 6)."""
    if page_budget is not None and str(page_budget) != "auto":
        page_budget = whole_number(page_budget, "page_budget", least=1)
    chosen = pipeline_for(query, pipeline)
    stages: list[Stage] = []
    only = None
    if keyword is not None and str(keyword):
        began = perf_counter()
        only = snapshot.owners_matching(keyword)
        kept = int(np.count_nonzero(line_of(only) == 0))
        stages.append(Stage("keyword", snapshot.song_count, kept, perf_counter() - began, "songs"))
    outcomes = []
    for found, stats in candidates(snapshot, query, chosen, only=only, page_budget=page_budget):
        outcomes.append(chosen.run(found, k=k))
        stages += [*stats, *outcomes[-1].stats]
    matches = best_matches(outcomes, chosen, k, songs=snapshot.song_count, read=snapshot.songs)
    return Matches(matches, Stats.total(stages))


def pipeline_for(query: ReadQuery, pipeline: PipelineLike) -> Pipeline:
    """A typed contour has no intervals to look up or align, so it has a preset of its own."""
    chosen = load_pipeline(pipeline)
    is_contour = isinstance(query, Contour) and chosen.segments == PlaceCandidates.SEGMENTS
    return load_pipeline("contour") if is_contour else chosen


def candidates(
    snapshot: Snapshot,
    query: ReadQuery,
    pipeline: Pipeline,
    *,
    only: NDArray[np.int64] | None = None,
    page_budget: PageBudget = "auto",
) -> Iterator[tuple[PlaceCandidates | Phrases, Stats]]:
    """What the pipeline is run on: once for the query, or once for each part of a long one."""
    if isinstance(query, Contour) or pipeline.segments != PlaceCandidates.SEGMENTS:
        yield phrase_candidates(snapshot, query, nearest=pipeline.nearest, only=only)
    else:
        for heard in hear(query):
            yield find_places(snapshot, heard, only=only, page_budget=page_budget)


def best_matches(
    outcomes: Sequence[Outcome],
    pipeline: Pipeline,
    k: int,
    *,
    songs: int,
    read: ReadSongs,
) -> list[Match]:
    """Each song at its best place in any part. Ties go to the lower id."""
    rated = [each for outcome in outcomes for each in _rate(outcome, pipeline, k, songs)]
    best = {each.number: each for each in sorted(rated, key=lambda each: each.score)}
    least = min(sorted(each.score for each in best.values())[-k:], default=0.0)
    winners = [each for each in best.values() if each.score >= least]  # With the k-th's ties.
    matches = map(_Rated.match, winners, read([each.number for each in winners]))
    return sorted(matches, key=lambda match: (-match.score, match.song.id))[:k]


class _Rated(NamedTuple):
    """A song at its best place, which is `row` of `among`. Only the winners are read."""

    among: PlaceCandidates | Phrases
    row: int
    number: int
    score: float
    confidence: float
    start: float
    end: float
    line: int

    def match(self, song: Song) -> Match:
        among, row, _, score, confidence, start, end, line = self
        alignment = among.alignment(row) if isinstance(among, PlaceCandidates) else None
        return Match(song, score, confidence, start, end, line, alignment)


def _rate(outcome: Outcome, pipeline: Pipeline, k: int, songs: int) -> list[_Rated]:
    """The best songs."""
    rows = best_of_each(outcome.scores, outcome.candidates.label)
    if not len(rows):
        return []
    rows = rows[outcome.scores[rows] >= outcome.scores[rows[: max(k, RIVALS)][-1]]]
    best, scores = outcome.candidates.take(rows), outcome.scores[rows]
    confidence = np.zeros(len(rows))
    if pipeline.confidence is not None:
        matrix = best.matrix(pipeline.confidence.measures)
        confidence = pipeline.confidence.probability(scores, rivals_of(best, scores), songs, matrix)
        confidence = np.minimum.accumulate(confidence)  # None is surer than a better match.
    columns = best.label, scores, confidence, best.start, best.end, line_of(best.line)
    table = zip(*(column.tolist() for column in columns), strict=True)
    return [_Rated(best, row, *values) for row, values in enumerate(table)]


def rivals_of(best: PlaceCandidates | Phrases, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """For songs in falling order of score, the soft maximum of each one's rivals.

    Another version of the same tune is no rival: either is a right answer.
    """
    same = np.eye(len(scores), min(len(scores), RIVALS), dtype=bool)
    if isinstance(best, PlaceCandidates):
        melodies = best.melodies()
        apart = melodies[:, None] - melodies[None, :RIVALS]
        key = np.sort(apart)[..., apart.shape[-1] // 2, None]
        weight = best.heard.spans.weight[:-1, 0]
        same |= (np.abs(apart - key) < 0.5) @ weight >= SAME_TUNE * weight.sum()
    return rival_scores(scores[:RIVALS], same)
