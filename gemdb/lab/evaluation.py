"""How often a pipeline finds the right answer, how fast, and where it loses the others."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.query import read_query
from gemdb.common.checks import whole_number
from gemdb.errors import InputError
from gemdb.lab.examples import (
    Catalogue,
    Example,
    Examples,
    Progress,
    candidates_for,
    checked_examples,
    for_each,
)
from gemdb.matching.candidates import Candidates
from gemdb.matching.collection import Collection
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.pipeline import Outcome, Pipeline
from gemdb.songs.database import Database
from gemdb.songs.search.stages import pipeline_for

DEPTH = 20  # An answer further down counts as not found, as in MIREX.
TOPS = (1, 5, 10)
REFUSED, INDEX, TOO_LOW, UNTRACED = "refused", "index", f"below rank {DEPTH}", "not found"


class Result(NamedTuple):
    """One query. It has a `rank`, or else `lost_at` names the stage that lost its answer.

    `seconds` is the search alone, after `reading` the query and tracking its pitch.
    """

    example: Example
    rank: int | None
    lost_at: str | None = None
    seconds: float | None = None
    reading: float | None = None
    error: str | None = None

    @classmethod
    def refused(cls, example: Example, error: InputError) -> "Result":
        return cls(example, None, REFUSED, error=str(error))


@dataclass(frozen=True)
class Evaluation:
    """The results of some queries, in their order."""

    results: tuple[Result, ...]

    def top(self, k: int) -> float:
        """The share of queries whose answer is among the first `k`, up to 20."""
        return float(np.mean([bool(r.rank and r.rank <= k) for r in self.results]))

    @property
    def mrr(self) -> float:
        """The mean of 1/rank, with 0 past rank 20 and for a query that was refused."""
        return float(np.mean([1 / r.rank if r.rank else 0 for r in self.results]))

    @property
    def losses(self) -> dict[str, int]:
        """How many right answers each stage lost, most first."""
        return dict(Counter(r.lost_at for r in self.results if r.lost_at).most_common())

    @property
    def seconds(self) -> float | None:
        """The median time of a search."""
        return _median([result.seconds for result in self.results])

    def summary(self) -> dict[str, Any]:
        return {
            "queries": len(self.results),
            "mrr": self.mrr,
            **{f"top{k}": self.top(k) for k in TOPS},
            "seconds": self.seconds,
            "reading_seconds": _median([result.reading for result in self.results]),
            "losses": self.losses,
        }

    def to_json(self) -> dict[str, Any]:
        rows = [
            {
                "query": os.fspath(query) if isinstance(query, str | os.PathLike) else position,
                "song": answer,
                "rank": rank,
                "lost_at": lost_at,
                "error": error,
            }
            for position, ((query, answer, _), rank, lost_at, _, _, error) in enumerate(
                self.results
            )
        ]
        return {**self.summary(), "results": rows}

    def __repr__(self) -> str:
        tops = ", ".join(f"top {k} {self.top(k):.3f}" for k in TOPS)
        return f"<Evaluation of {len(self.results):,} queries: MRR {self.mrr:.3f}, {tops}>"


def evaluate(
    catalogue: Catalogue,
    examples: Examples,
    *,
    pipeline: PipelineLike = "default",
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Evaluation:
    """Search for each example, and see where its answer comes. A tie counts against it.

    `examples` is a table's path, or `(query, answer)` pairs with any query that `search` takes.
    `options`, which are `keyword` and `page_budget`, go to `search`.
    """
    loaded = load_pipeline(pipeline)
    given = checked_examples(catalogue, examples)
    known = () if isinstance(catalogue, Collection) else ("keyword", "page_budget")
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"evaluate has no option {unknown[0]!r} for this catalogue")

    def work(example: Example) -> Result:
        began = perf_counter()
        if isinstance(catalogue, Collection):
            result = judge(example, *candidates_for(catalogue, example, loaded), loaded)
            return result._replace(seconds=perf_counter() - began)
        query = read_query(example.query)
        read = perf_counter()
        # One match more shows whether a tie goes on past the last rank that counts.
        matches = catalogue.search(query, DEPTH + 1, pipeline=loaded, **options)
        seconds = perf_counter() - read
        own = [match.score for match in matches if match.song.id == example.answer]
        rank = sum(match.score >= own[0] for match in matches) if own else 0
        if 0 < rank <= DEPTH:
            return Result(example, rank, None, seconds, read - began)
        lost_at = TOO_LOW if own else UNTRACED
        if not own and not options and isinstance(catalogue, Database):
            used = pipeline_for(query, loaded)
            found = candidates_for(catalogue, example._replace(query=query), used)
            lost_at = judge(example, *found, used).lost_at or TOO_LOW
        return Result(example, None, lost_at, seconds, read - began)

    results = for_each(work, given, threads=threads, progress=progress)
    return Evaluation(
        tuple(
            Result.refused(example, result) if isinstance(result, InputError) else result
            for example, result in zip(given, results, strict=True)
        )
    )


def judge(example: Example, candidates: Candidates, answer: int, pipeline: Pipeline) -> Result:
    """Run a pipeline on one query's candidates, of which those of label `answer` are right."""
    outcome = pipeline.run(candidates, k=DEPTH, trace=True)
    if (ahead := labels_ahead(outcome, answer)) is not None:
        found = len(ahead) < DEPTH
        return Result(example, len(ahead) + 1 if found else None, None if found else TOO_LOW)
    stages = [stage for stage, _, dropped in outcome.dropped if answer in dropped.label]
    unscored = outcome.stats[-1].name if answer in candidates.label else INDEX
    return Result(example, None, stages[-1] if stages else unscored)


def labels_ahead(outcome: Outcome[Any], answer: int) -> np.ndarray | None:
    """The other labels that score as high as `answer`, or None if it didn't survive."""
    right = outcome.candidates.label == answer
    if not right.any():
        return None
    as_high = outcome.scores >= outcome.scores[right].max()
    return np.unique(outcome.candidates.label[as_high & ~right])


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


RANKED = 1000  # Songs scored for each query. An answer below these is lost at every size.
STEPS = 5  # Sizes tested when none are given.


class Scale(NamedTuple):
    """Means over the rounds at one size of catalogue, each with its standard deviation."""

    size: int
    mrr: float
    mrr_deviation: float
    top1: float
    top1_deviation: float
    top10: float
    top10_deviation: float


def bootstrap(
    catalogue: Catalogue,
    examples: Examples,
    *,
    sizes: Sequence[int] | None = None,
    rounds: int = 1000,
    pipeline: PipelineLike = "default",
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Scale]:
    """Accuracy among the examples' answers and other songs drawn with replacement, at each size.

    Each query is searched once, in the whole catalogue, and ranked again among each draw.
    """
    loaded, given = load_pipeline(pipeline), checked_examples(catalogue, examples)
    whole_number(rounds, "rounds", least=1)
    least, most = len({example.answer for example in given}), len(catalogue)
    if sizes is None:
        sizes = np.unique(np.geomspace(least, most, STEPS).round().astype(int)).tolist()
    sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    for size in sizes:
        if not least <= whole_number(size, "a size", least=1) <= most:
            raise InputError(f"sizes go from {least:,}, the answers alone, to {most:,}, not {size}")

    def work(example: Example) -> tuple[int, NDArray[np.int64] | None]:
        candidates, answer = candidates_for(catalogue, example, loaded)
        return answer, labels_ahead(loaded.run(candidates, k=RANKED), answer)

    results = for_each(work, given, threads=threads, progress=progress)
    searched = [result for result in results if not isinstance(result, InputError)]
    ahead = [owners for _, owners in searched if owners is not None]
    query = np.repeat(np.arange(len(ahead)), [len(owners) for owners in ahead])
    rivals, rival = np.unique(np.concatenate([np.empty(0, int), *ahead]), return_inverse=True)
    always = np.isin(rivals, [answer for answer, _ in searched])
    chances = np.append(~always / max(most - least, int((~always).sum()), 1), 0)

    random = np.random.default_rng(0)
    scales = []
    for size in sizes:
        figures = np.empty((rounds, 3))
        for row in figures:
            # The last count takes the draws of songs that outrank no answer.
            copies = random.multinomial(size - least, chances)[:-1] + always
            ranks = 1 + np.bincount(query, copies[rival], len(ahead))
            row[:] = ((ranks <= DEPTH) / ranks).sum(), (ranks == 1).sum(), (ranks <= 10).sum()
        figures /= len(given)
        scales.append(Scale(size, *np.c_[figures.mean(0), figures.std(0)].ravel().tolist()))
    return scales
