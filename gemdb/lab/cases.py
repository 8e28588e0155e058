"""Measure every candidate of every example once, so that fitting can be repeated cheaply."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.lab.evaluation import DEPTH, Result, judge
from gemdb.lab.examples import (
    Catalogue,
    Example,
    Examples,
    Progress,
    candidates_for,
    checked_examples,
    for_each,
)
from gemdb.matching.candidates import Candidates, Measured
from gemdb.matching.features import PipelineError
from gemdb.matching.filters import Condition, Filter
from gemdb.matching.names import find_measure
from gemdb.matching.pipeline import Pipeline

MOST_BYTES = 8e9  # Of measures held in memory.
SLACK = 2  # How many times more than its template a refitted filter may be expected to pass.
ESTIMATE_FROM = 10  # Examples. Some have several times the candidates of others.


class Case(NamedTuple):
    """An example's measured candidates, the label of its answer, and the catalogue's size.

    A query that was refused has an `error` and no candidates.
    """

    example: Example
    candidates: Measured
    answer: int
    songs: int
    error: InputError | None = None

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.candidates.label == self.answer

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> "Case":
        return self._replace(candidates=self.candidates.take(rows))

    def result(self, pipeline: Pipeline) -> Result:
        if self.error is not None:
            return Result.refused(self.example, self.error)
        return judge(self.example, self.candidates, self.answer, pipeline)


class CandidateTable(NamedTuple):
    """Cases as one matrix of candidates by measures. `query` is a case's position."""

    matrix: NDArray[np.float32]
    query: NDArray[np.int64]
    label: NDArray[np.int64]
    right: NDArray[np.bool_]

    @classmethod
    def of(cls, cases: Sequence[Case], measures: Sequence[str]) -> "CandidateTable":
        return cls(
            np.concatenate([case.candidates.matrix(measures) for case in cases]),
            np.repeat(np.arange(len(cases)), [len(case.candidates) for case in cases]),
            np.concatenate([case.candidates.label for case in cases]),
            np.concatenate([case.right for case in cases]),
        )

    def measured(self, measures: Sequence[str]) -> Measured:
        return Measured(self.label, measures, self.matrix)


def collect(
    catalogue: Catalogue,
    examples: Examples,
    pipeline: Pipeline,
    measures: Sequence[str],
    *,
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Case]:
    """Take `measures` of all the candidates that `pipeline` would be given, before any filter.

    Places are too many to align them all. A measure is left undefined for wrong ones that even a
    looser copy of the filters would turn away before it is needed.
    """
    for name in measures:
        find_measure(name)
    given, songs = checked_examples(catalogue, examples), len(catalogue)
    sieves = list(map(_loosened, pipeline.filters)) if pipeline.segments == "windows" else []
    sizes: list[int] = []

    def work(example: Example) -> Case:
        candidates, answer = candidates_for(catalogue, example, pipeline)
        measured = _measured(candidates, answer, measures, sieves)
        sizes.append(16 * len(measured) + sum(c.nbytes for c in measured.columns.values()))
        size = sum(sizes) * len(given) / max(len(sizes), min(ESTIMATE_FROM, len(given)))
        if size > MOST_BYTES:
            raise PipelineError(
                f"{len(measures)} measures for {len(given):,} examples take {size / 1e9:.1f} GB or "
                f"more, and the limit is {MOST_BYTES / 1e9:.0f}; use fewer of either"
            )
        return Case(example, measured, answer, songs)

    cases = for_each(work, given, threads=threads, progress=progress)
    nothing = Measured(np.empty(0, np.int64), measures, np.empty((0, len(measures)), np.float32))
    return [
        Case(example, nothing, -1, songs, case) if isinstance(case, InputError) else case
        for example, case in zip(given, cases, strict=True)
    ]


def _loosened(filter: Filter) -> Filter:
    """A filter that passes whatever this one is likely to, once it is fitted again."""
    if isinstance(filter, Condition):
        if filter.kind != "rank":
            return filter._replace(kind="le", limits=(np.inf,))
        return filter._replace(limits=tuple(SLACK * limit for limit in filter.limits))
    if filter.kind == "rank":
        return filter._replace(limit=SLACK * filter.limit, share=SLACK * filter.share)
    return filter._replace(limit=filter.limit / SLACK)


def _measured(
    candidates: Candidates, answer: int, measures: Sequence[str], sieves: Sequence[Filter]
) -> Measured:
    """Each measure, of the right candidates and of those that reach the first sieve to use it."""
    label, rows, left = candidates.label, np.arange(len(candidates)), list(measures)
    reached = np.zeros(len(candidates), np.int64)
    tiers = []
    for sieve in (*sieves, None):
        names = [name for name in left if sieve is None or name in sieve.measures]
        left = [name for name in left if name not in names]
        tiers.append((rows, names, candidates.matrix(names)))
        reached[rows] += 1
        if sieve is not None:
            kept = sieve.passes(candidates, DEPTH) | (candidates.label == answer)
            candidates, rows = candidates.take(kept), rows[kept]
    # Those that went furthest come first, so that each tier is the leading rows.
    measured = Measured(
        label[np.argsort(-reached, kind="stable")], (), np.empty((len(label), 0), np.float32)
    )
    for rows, names, values in tiers:
        measured.add(names, values[np.argsort(-reached[rows], kind="stable")])
    return measured
