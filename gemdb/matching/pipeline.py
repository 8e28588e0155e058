"""A pipeline: the filters that candidates go through, and the score of those that are left."""

import os
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.common.text import file_errors
from gemdb.index.stats import Stage, Stats
from gemdb.matching.candidates import Candidates
from gemdb.matching.filters import Boost, Condition, Filter
from gemdb.matching.ranker import Confidence, Ranker
from gemdb.matching.vocabulary import describe

STATISTICAL, BOOSTED, RANKING = "statistical filters", "boosted filter", "ranking"
LAST_RESORT = Condition("rank", "ts_ldtw5", (1,))  # Orders what a pipeline doesn't rank itself.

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


class Outcome(NamedTuple, Generic[C]):
    """The survivors, in the order in which they came. A higher score is better."""

    candidates: C
    scores: NDArray[np.float64]
    stats: Stats
    dropped: tuple[Dropped[C], ...]


@dataclass(frozen=True)
class Pipeline:
    """What a pipeline file says; `str` gives the file.

    `segments` is "phrases" or "windows". With `nearest`, the index gives that many phrases;
    without, every phrase is a candidate. The score is the last section's work.
    """

    sections: tuple[Section, ...] = ()
    ranker: Ranker | None = None
    confidence: Confidence | None = None
    segments: str = "phrases"
    nearest: int | None = None

    @property
    def filters(self) -> tuple[Filter, ...]:
        return tuple(filter for section in self.sections for filter in section.filters)

    @property
    def measures(self) -> tuple[str, ...]:
        """Every measure that it names, once each."""
        names = [name for filter in self.filters for name in filter.measures]
        return tuple(dict.fromkeys([*names, *(self.ranker.measures if self.ranker else ())]))

    def run(self, candidates: C, *, k: int = 0, trace: bool = False) -> Outcome[C]:
        """Filter and score. No rank leaves fewer than `k` labels; `trace` fills `dropped`."""
        stages, dropped = [], []
        sections = self.sections or (Section(RANKING, ()),)
        for position, section in enumerate(sections, 1):
            began, count = perf_counter(), len(candidates)
            for filter in section.filters:
                passes = filter.passes(candidates, k)
                if trace:
                    dropped.append(Dropped(section.name, filter, candidates.take(~passes)))
                candidates = candidates.take(passes)
            if position == len(sections):
                scores = self.score(candidates)
                if not (defined := np.isfinite(scores)).all():
                    candidates, scores = candidates.take(defined), scores[defined]
            seconds = perf_counter() - began
            stages.append(Stage(section.name, count, len(candidates), seconds, candidates.UNIT))
        return Outcome(candidates, scores, Stats(stages), tuple(dropped))

    def score(self, candidates: Candidates) -> NDArray[np.float64]:
        """The score block's sum or, without one, what the last rank goes by. Higher is better."""
        if self.ranker is not None:
            return self.ranker.score(candidates.matrix(self.ranker.measures))
        last = self._last_rank()
        if isinstance(last, Boost):
            return last.sums(candidates)
        return 0.0 - candidates.measure(last.measure).astype(np.float64)

    def shares(self, candidates: Candidates) -> tuple[tuple[str, ...], NDArray[np.float64]]:
        """The measures behind the score, and each candidate's points from each."""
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
        """Write its file, which ends with comments that say what each measure is."""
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
