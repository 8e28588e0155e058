"""How often and how fast a pipeline finds the right answer, and how that scales."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.query import read_query
from gemdb.common.checks import whole_number
from gemdb.errors import InputError
from gemdb.lab.examples import (
    Catalogue,
    Example,
    Examples,
    ExportedQuery,
    Progress,
    candidates_for,
    checked_examples,
    for_each,
)
from gemdb.matching.candidates import Candidates
from gemdb.matching.collection import Collection
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.pipeline import Outcome, Pipeline
from gemdb.songs.search.stages import pipeline_for

DEPTH = 20  # An answer further down counts as not found, as in MIREX.
TOP_RANKS = (1, 5, 10)  # A summary gives the share of answers that rank at least this high.
# Why an answer has no rank, where no stage of the pipeline is to blame.
REFUSED, INDEX, TOO_LOW, UNTRACED = "refused", "index", f"below rank {DEPTH}", "not found"
BOOTSTRAP_DEPTH = 1000  # Songs scored for each query. An answer below them is lost at every size.
BOOTSTRAP_SIZES = 5  # How many sizes of catalogue are tested if none is given.


class Result(NamedTuple):
    """How one example fared.

    `rank` is that of its answer, from 1 to 20. If it is None, `lost_at` says where the answer was
    lost. `reading` is the seconds spent on reading the query and tracking its pitch, and `seconds`
    those of the search after that; each is None if it was not timed. `error` says why a query was
    refused, and `reason` says the same without the name of its file.
    """

    example: Example
    rank: int | None
    lost_at: str | None = None
    seconds: float | None = None
    reading: float | None = None
    error: str | None = None
    reason: str | None = None

    @classmethod
    def refused(cls, example: Example, error: InputError) -> "Result":
        return cls(example, None, REFUSED, error=str(error), reason=error.detail)


@dataclass(frozen=True)
class Evaluation:
    """How well some examples were answered. `results` has a `Result` for each, in order."""

    results: tuple[Result, ...]

    def top(self, k: int) -> float:
        """The share of queries whose answer is among the first `k`, up to 20."""
        if whole_number(k, "k", least=1) > DEPTH:
            raise InputError(f"ranks are known only up to {DEPTH}, so k cannot be {k}")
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
        """The median seconds of a search, or None if no search was timed."""
        return _median([result.seconds for result in self.results])

    def summary(self) -> dict[str, Any]:
        """The figures by name: `queries`, `mrr`, `top1`, `top5`, `top10`, times and `losses`."""
        return {
            "queries": len(self.results),
            "mrr": self.mrr,
            **{f"top{k}": self.top(k) for k in TOP_RANKS},
            "seconds": self.seconds,
            "reading_seconds": _median([result.reading for result in self.results]),
            "losses": self.losses,
        }

    def to_json(self) -> dict[str, Any]:
        """The summary, and under `results` a row for each example, as values that JSON holds."""
        rows = []
        for position, result in enumerate(self.results):
            query, song, _ = result.example
            query = query.name if isinstance(query, ExportedQuery) else query
            name = os.fspath(query) if isinstance(query, str | os.PathLike) else position
            outcome = {"rank": result.rank, "lost_at": result.lost_at, "error": result.error}
            rows.append({"query": name, "song": song, **outcome})
        return {**self.summary(), "results": rows}

    def __repr__(self) -> str:
        shares = ", ".join(f"top {k} {self.top(k):.3f}" for k in TOP_RANKS)
        return f"<Evaluation of {len(self.results):,} queries: MRR {self.mrr:.3f}, {shares}>"


class EvaluateOptions(TypedDict, total=False):
    """The options that `evaluate` passes on to a database's `search`."""

    keyword: str | None
    page_budget: int | Literal["auto"] | None


def evaluate(
    catalogue: Catalogue,
    examples: Examples,
    *,
    pipeline: PipelineLike = "default",
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[EvaluateOptions],
) -> Evaluation:
    """Search for each example, and measure how high its answer ranks. A tie counts against it.

    `catalogue` is an open database of songs, or a `Collection` of series.
    `examples` is the path of a table with the columns `query`, `song` and perhaps `singer`, or
    `(query, answer)` or `(query, answer, singer)` tuples. A query is any that the catalogue's
    `search` takes, and an answer is a song's id or a collection's label.
    `pipeline` is a preset's name, a file's path or a `Pipeline`.
    `threads` is how many examples are searched at a time; by default, one on each core.
    `progress(done, total)` is called after each example.
    `options` are `keyword` and `page_budget`, which are passed on to a database's `search`.

    Returns an `Evaluation`, with the `mrr`, the `top(k)` shares and each example's result. A query
    that cannot be searched counts as a miss.
    """
    loaded = load_pipeline(pipeline)
    given = checked_examples(catalogue, examples)
    known = () if isinstance(catalogue, Collection) else EvaluateOptions.__optional_keys__
    if unknown := [name for name in options if name not in known]:
        raise InputError(f"evaluate has no option {unknown[0]!r} for this catalogue")

    def work(example: Example) -> Result:
        began = perf_counter()
        if isinstance(catalogue, Collection):
            result = judge(example, *candidates_for(catalogue, example, loaded), loaded)
            return result._replace(seconds=perf_counter() - began)
        query = read_query(example.query)
        read = perf_counter()
        # The extra match shows whether a tie reaches past the last rank that counts.
        matches = catalogue.search(query, DEPTH + 1, pipeline=loaded, **options)
        seconds = perf_counter() - read
        own = [match.score for match in matches if match.song.id == example.answer]
        rank = sum(match.score >= own[0] for match in matches) if own else 0
        if 0 < rank <= DEPTH:
            return Result(example, rank, None, seconds, read - began)
        lost_at = TOO_LOW if own else UNTRACED
        if not own and not options:
            used = pipeline_for(query, loaded)
            found = candidates_for(catalogue, example._replace(query=query), used)
            lost_at = judge(example, *found, used).lost_at or TOO_LOW
        return Result(example, None, lost_at, seconds, read - began)

    results = for_each(work, given, threads=threads, progress=progress, refused=Result.refused)
    return Evaluation(tuple(results))


def judge(example: Example, candidates: Candidates, answer: int, pipeline: Pipeline) -> Result:
    """Run a pipeline on one query's candidates, and rank those with the label `answer`."""
    outcome = pipeline.run(candidates, k=DEPTH, trace=True)
    if (ahead := labels_ahead(outcome, answer)) is not None:
        found = len(ahead) < DEPTH
        return Result(example, len(ahead) + 1 if found else None, None if found else TOO_LOW)
    stages = [stage for stage, _, dropped in outcome.dropped if answer in dropped.label]
    unscored = outcome.stats[-1].name if answer in candidates.label else INDEX
    return Result(example, None, stages[-1] if stages else unscored)


def labels_ahead(outcome: Outcome[Any], answer: int) -> NDArray[np.int64] | None:
    """The other labels that score at least as high as `answer`; None if it has no score."""
    right = outcome.candidates.label == answer
    if not right.any():
        return None
    as_high = outcome.scores >= outcome.scores[right].max()
    return np.unique(outcome.candidates.label[as_high & ~right])


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.median(known)) if known else None


class Scale(NamedTuple):
    """Accuracy in a catalogue of `size` songs, as `bootstrap` estimates it.

    `mrr`, `top1` and `top10` are means over the rounds, from 0 to 1. Each `_deviation` is the
    standard deviation of that figure between rounds.
    """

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
    """Estimate how accuracy falls as the catalogue grows, by the test in Wang (2006), 3.3.4.

    Each round makes a catalogue of the examples' answers and of other songs drawn with replacement.
    A query is searched only once, in the whole catalogue, and then ranked again in each round.

    `sizes` are numbers of songs, from that of the answers alone to that of the whole catalogue; by
    default, five that span this range. `rounds` is how many catalogues are drawn at each size.
    The other parameters are as in `evaluate`.

    Returns a `Scale` for each size, in the order of `sizes`.
    """
    loaded, given = load_pipeline(pipeline), checked_examples(catalogue, examples)
    whole_number(rounds, "rounds", least=1)
    least, most = len({example.answer for example in given}), len(catalogue)
    if sizes is None:
        sizes = np.unique(np.geomspace(least, most, BOOTSTRAP_SIZES).round().astype(int)).tolist()
    sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    for size in sizes:
        if not least <= whole_number(size, "a size", least=1) <= most:
            raise InputError(f"sizes go from {least:,}, the answers alone, to {most:,}, not {size}")

    def work(example: Example) -> tuple[int, NDArray[np.int64] | None]:
        candidates, answer = candidates_for(catalogue, example, loaded)
        return answer, labels_ahead(loaded.run(candidates, k=BOOTSTRAP_DEPTH), answer)

    searched = for_each(work, given, threads=threads, progress=progress)
    ahead = [owners for _, owners in searched if owners is not None]
    query = np.repeat(np.arange(len(ahead)), [len(owners) for owners in ahead])
    rivals, rival = np.unique(np.concatenate([np.empty(0, int), *ahead]), return_inverse=True)
    # The examples' answers are in every catalogue. Each other rival is drawn with the same chance.
    always = np.isin(rivals, [answer for answer, _ in searched])
    chances = np.append(~always / max(most - least, int((~always).sum()), 1), 0)

    random = np.random.default_rng(0)
    scales = []
    for size in sizes:
        figures = np.empty((rounds, 3))
        for row in figures:
            # The last count is that of all the drawn songs that outrank no answer.
            copies = random.multinomial(size - least, chances)[:-1] + always
            ranks = 1 + np.bincount(query, copies[rival], len(ahead))
            row[:] = ((ranks <= DEPTH) / ranks).sum(), (ranks == 1).sum(), (ranks <= 10).sum()
        figures /= len(given)
        scales.append(Scale(size, *np.c_[figures.mean(0), figures.std(0)].ravel().tolist()))
    return scales
