"""A pipeline: the filters that candidates go through, and the score of those that are left."""

import os
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.common.text import file_errors
from gemdb.index.results import Stage, Stats
from gemdb.matching.candidates import Candidates
from gemdb.matching.filters import Boost, Condition, Filter
from gemdb.matching.ranker import Confidence, Ranker
from gemdb.matching.vocabulary import describe

STATISTICAL, BOOSTED, RANKING = "statistical filters", "boosted filter", "ranking"
LAST_RESORT = Condition("rank", "ts_ldtw5", (1,))  # Gives the order if a pipeline has no rank.

C = TypeVar("C", bound=Candidates)


class Section(NamedTuple):
    """Filters that statistics count as one stage."""

    name: str
    filters: tuple[Filter, ...]


class Dropped(NamedTuple, Generic[C]):
    """The candidates that one filter turned away."""

    stage: str
    filter: Filter
    candidates: C


class Filtered(NamedTuple, Generic[C]):
    """The candidates that passed every filter, with a stage of statistics for each section."""

    candidates: C
    stages: list[Stage]
    dropped: tuple[Dropped[C], ...]


class Outcome(NamedTuple, Generic[C]):
    """The survivors, in the order in which they came, with a score each. Higher is better."""

    candidates: C
    scores: NDArray[np.float64]
    stats: Stats
    dropped: tuple[Dropped[C], ...]


@dataclass(frozen=True)
class Pipeline:
    """What a pipeline file says. `str` gives the text of that file.

    `sections` hold the filters. `ranker` is the score block and `confidence` the confidence line,
    if there are any. `segments` is "phrases" or "windows". With `nearest`, the index chooses that
    many phrases; without it, every phrase is a candidate.
    """

    sections: tuple[Section, ...] = ()
    ranker: Ranker | None = None
    confidence: Confidence | None = None
    segments: str = "phrases"
    nearest: int | None = None

    @property
    def filters(self) -> tuple[Filter, ...]:
        """The filters of all sections, in the order in which they run."""
        return tuple(filter for section in self.sections for filter in section.filters)

    @property
    def measures(self) -> tuple[str, ...]:
        """The measures of the filters and of the score block, once each."""
        names = [name for filter in self.filters for name in filter.measures]
        return tuple(dict.fromkeys([*names, *(self.ranker.measures if self.ranker else ())]))

    def run(self, candidates: C, *, k: int = 0, trace: bool = False) -> Outcome[C]:
        """Stages 4 to 6: `apply_filters`, which explains the parameters, and then `verify`."""
        return self.verify(self.apply_filters(candidates, k=k, trace=trace))

    def apply_filters(self, candidates: C, *, k: int = 0, trace: bool = False) -> Filtered[C]:
        """Stages 4 and 5: put the `candidates` through each filter in turn.

        No rank leaves fewer than `k` different labels. With `trace`, the result also says which
        candidates each filter dropped.
        """
        stages, dropped = [], []
        for section in self.sections or (Section(RANKING, ()),):
            began, count = perf_counter(), len(candidates)
            for filter in section.filters:
                passes = filter.passes(candidates, k)
                if trace:
                    dropped.append(Dropped(section.name, filter, candidates.take(~passes)))
                candidates = candidates.take(passes)
            seconds = perf_counter() - began
            stages.append(Stage(section.name, count, len(candidates), seconds, candidates.UNIT))
        return Filtered(candidates, stages, tuple(dropped))

    def verify(self, filtered: Filtered[C]) -> Outcome[C]:
        """Stage 6: score what the filters left, and drop any candidate whose score is undefined.

        Statistics count this as part of the last section.
        """
        began, (candidates, (*stages, last), dropped) = perf_counter(), filtered
        scores = self.score(candidates)
        if not (defined := np.isfinite(scores)).all():
            candidates, scores = candidates.take(defined), scores[defined]
        seconds = last.seconds + perf_counter() - began
        last = last._replace(candidates_out=len(candidates), seconds=seconds)
        return Outcome(candidates, scores, Stats([*stages, last]), dropped)

    def score(self, candidates: Candidates) -> NDArray[np.float64]:
        """A score for each of the `candidates`. Higher is better.

        It is the score block's sum or, without that block, the value that the last rank goes by.
        """
        if self.ranker is not None:
            return self.ranker.score(candidates.matrix(self.ranker.measures))
        last = self._last_rank()
        if isinstance(last, Boost):
            return last.sums(candidates)
        return 0.0 - candidates.measure(last.measure).astype(np.float64)

    def shares(self, candidates: Candidates) -> tuple[tuple[str, ...], NDArray[np.float64]]:
        """The measures behind the score, and their points with shape (candidates, measures)."""
        if self.ranker is not None:
            return self.ranker.measures, self.ranker.shares(candidates.matrix(self.ranker.measures))
        last = self._last_rank()
        if isinstance(last, Boost):
            return last.measures, last.shares(candidates).T
        return last.measures, self.score(candidates)[:, None]

    def _last_rank(self) -> Filter:
        for filter in reversed(self.filters):
            inner = filter.conditions[::-1] if isinstance(filter, Boost) else ()
            for part in (filter, *inner):
                if part.kind == "rank":
                    return part
        return LAST_RESORT

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pipeline file to `path`, with comments that say what each measure is."""
        glossary = "".join(f"/ {name}: {describe(name)}\n" for name in self.measures)
        with file_errors(path):
            Path(path).write_text(f"{self}\n{glossary}", encoding="utf-8")

    def __str__(self) -> str:
        lines = [f"candidates,{self.segments}" + (f",{self.nearest}" if self.nearest else "")]
        for section in self.sections:
            lines += ["", f"stage,{section.name}"]
            lines += [line for filter in section.filters for line in filter.lines()]
        if self.ranker is not None:
            lines += ["score{", *self.ranker.lines(), "}"]
        if self.confidence is not None:
            lines += ["", self.confidence.line()]
        return "\n".join(lines) + "\n"
