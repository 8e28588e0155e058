"""What a query returns: its neighbours, and what each stage pruned and how long it took."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.display import Tabular, TextTable, percent

NO_ID = -1  # Fills up a row of ids that is shorter than the others.


class Stage(NamedTuple):
    """One stage of one query. `unit` is what it counts: pages, segments, places or songs."""

    name: str
    candidates_in: int
    candidates_out: int
    seconds: float
    unit: str = "segments"


class Stats(Tabular, tuple[Stage, ...]):
    """The stages of a query, in the order in which they ran."""

    __slots__ = ()

    @classmethod
    def total(cls, stages: Iterable[Stage]) -> "Stats":
        """Add up those of `stages` that share a name, in order of first appearance."""
        sums: dict[str, Stage] = {}
        for stage in stages:
            old = sums.get(stage.name, Stage(stage.name, 0, 0, 0.0))
            sums[stage.name] = stage._replace(
                candidates_in=old.candidates_in + stage.candidates_in,
                candidates_out=old.candidates_out + stage.candidates_out,
                seconds=old.seconds + stage.seconds,
            )
        return cls(sums.values())

    @property
    def seconds(self) -> float:
        """The time of all stages together."""
        return sum(stage.seconds for stage in self)

    def to_json(self) -> list[dict[str, Any]]:
        """Each stage as a dictionary of its fields."""
        return [stage._asdict() for stage in self]

    def table(self, queries: int = 1) -> TextTable:
        """A row for each stage. If these are the totals of several `queries`, it shows means."""
        columns = ("stage", "in", "out", "of", "kept", "ms", "time")
        rows = [
            (name, f"{into / queries:,.0f}", f"{out / queries:,.0f}", unit)
            + (percent(out, into) if out <= into else "",)  # Votes make places out of fewer hits.
            + (f"{1000 * seconds / queries:,.3f}", percent(seconds, self.seconds))
            for name, into, out, seconds, unit in self
        ]
        return TextTable(columns, rows, {"in", "out", "kept", "ms", "time"})


class Neighbours(NamedTuple):
    """The `ids` and `distances` of neighbours: nearest first, and the lower id first in a tie.

    For a matrix of queries, both have a row for each query. If a query's own exclusions leave it
    fewer neighbours than the others, its row ends in ids of -1 at an infinite distance. `stats`
    says what the search pruned.
    """

    ids: NDArray[np.int64]
    distances: NDArray[np.float64]
    stats: Stats

    @classmethod
    def stack(cls, answers: Sequence["Neighbours"]) -> "Neighbours":
        """The answers to several queries as one, with a row for each."""
        shape = len(answers), max((len(answer.ids) for answer in answers), default=0)
        ids, distances = np.full(shape, NO_ID), np.full(shape, np.inf)
        for row, answer in enumerate(answers):
            ids[row, : len(answer.ids)] = answer.ids
            distances[row, : len(answer.ids)] = answer.distances
        return cls(ids, distances, Stats.total(stage for each in answers for stage in each.stats))

    def to_json(self) -> dict[str, Any]:
        """Return `ids`, `distances` and `stats` as lists."""
        columns = {"ids": self.ids.tolist(), "distances": self.distances.tolist()}
        return columns | {"stats": self.stats.to_json()}

    def table(self) -> TextTable:
        """A row for each of the first neighbours."""
        columns = ("query", "#", "id", "distance")[2 - self.ids.ndim :]
        rows = (
            (*position[:-1], position[-1] + 1, id, f"{self.distances[position]:.6g}")
            for position, id in np.ndenumerate(self.ids)
        )
        return TextTable.first_of(columns, rows, columns)

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


class WindowHits(NamedTuple):
    """For each hit: the `row` of the query's window, the stored one's `id`, and their distance."""

    row: NDArray[np.int64]
    id: NDArray[np.int64]
    distance: NDArray[np.int64]
    stats: Stats
