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

MOST_BYTES = 8e9  # The most memory that the measures of all cases may take.
# Once it is fitted again, a filter is expected to pass at most this many times as many candidates.
SLACK = 2
# The memory needed is estimated as if from at least this many examples, since one example may have
# several times the candidates of another.
ESTIMATE_FROM = 10


class Case(NamedTuple):
    """An example with its measured `candidates`.

    `answer` is the label of the right candidates, and `songs` the size of the catalogue. A query
    that was refused has an `error` and no candidates.
    """

    example: Example
    candidates: Measured
    answer: int
    songs: int
    error: InputError | None = None

    @property
    def right(self) -> NDArray[np.bool_]:
        """Which candidates belong to the answer."""
        return self.candidates.label == self.answer

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> "Case":
        return self._replace(candidates=self.candidates.take(rows))

    def result(self, pipeline: Pipeline) -> Result:
        """How the example fares under `pipeline`, which may use only the collected measures."""
        if self.error is not None:
            return Result.refused(self.example, self.error)
        return judge(self.example, self.candidates, self.answer, pipeline)


class CandidateTable(NamedTuple):
    """The candidates of several cases, a row each.

    `matrix` is `(candidates, measures)`. For each row, `query` is the position of its case, `label`
    says what it belongs to, and `right` whether that is the case's answer.
    """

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
    """Take `measures` of the candidates that `pipeline` is given, and return a case an example.

    A pipeline on windows has too many candidates to take every measure of them all. So its filters
    are run, widened, and a wrong candidate that one turns away gets none of the later measures.
    """
    for name in measures:
        find_measure(name)  # Raises for an unknown name, before the long work.
    given, songs = checked_examples(catalogue, examples), len(catalogue)
    filters = list(map(_widened, pipeline.filters)) if pipeline.segments == "windows" else []
    sizes: list[int] = []

    def work(example: Example) -> Case:
        candidates, answer = candidates_for(catalogue, example, pipeline)
        measured = _measured(candidates, answer, measures, filters)
        sizes.append(16 * len(measured) + sum(c.nbytes for c in measured.columns.values()))
        size = sum(sizes) * len(given) / max(len(sizes), min(ESTIMATE_FROM, len(given)))
        if size > MOST_BYTES:
            raise PipelineError(
                f"{len(measures)} measures for {len(given):,} examples take {size / 1e9:.1f} GB or "
                f"more, and the limit is {MOST_BYTES / 1e9:.0f}; use fewer of either"
            )
        return Case(example, measured, answer, songs)

    def refused(example: Example, error: InputError) -> Case:
        values = np.empty((0, len(measures)), np.float32)
        return Case(example, Measured(np.empty(0, np.int64), measures, values), -1, songs, error)

    return for_each(work, given, threads=threads, progress=progress, refused=refused)


def _widened(filter: Filter) -> Filter:
    """A filter that passes whatever this one is likely to pass after it is fitted again."""
    if isinstance(filter, Condition):
        if filter.kind != "rank":
            return filter._replace(kind="le", limits=(np.inf,))
        return filter._replace(limits=tuple(SLACK * limit for limit in filter.limits))
    if filter.kind == "rank":
        return filter._replace(limit=SLACK * filter.limit, share=SLACK * filter.share)
    return filter._replace(limit=filter.limit / SLACK)


def _measured(
    candidates: Candidates, answer: int, measures: Sequence[str], filters: Sequence[Filter]
) -> Measured:
    """Take each measure of the right candidates, and of those that reach a filter using it."""
    label, rows, left = candidates.label, np.arange(len(candidates)), list(measures)
    reached = np.zeros(len(candidates), np.int64)
    tiers = []
    for filter in (*filters, None):
        names = [name for name in left if filter is None or name in filter.measures]
        left = [name for name in left if name not in names]
        tiers.append((rows, names, candidates.matrix(names)))
        reached[rows] += 1
        if filter is not None:
            kept = filter.passes(candidates, DEPTH) | (candidates.label == answer)
            candidates, rows = candidates.take(kept), rows[kept]
    # Sort the candidates by how many filters they reached, most first. Each measure is then known
    # for the leading rows, which is how `Measured` stores it.
    measured = Measured(
        label[np.argsort(-reached, kind="stable")], (), np.empty((len(label), 0), np.float32)
    )
    for rows, names, values in tiers:
        measured.add(names, values[np.argsort(-reached[rows], kind="stable")])
    return measured
