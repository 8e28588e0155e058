"""The candidates for one query, with everything that has been computed about them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.matching.features import (
    Feature,
    Features,
    PipelineError,
    Values,
    checked_numbers,
)
from gemdb.matching.names import WholeMeasure, find_feature, find_measure
from gemdb.matching.registry import Group

T = TypeVar("T")


def _no_series(name: str) -> NoReturn:
    raise PipelineError(f"these candidates have no series {name!r}, only measures")


NO_SERIES = Features(_no_series)


class Candidates:
    """What a pipeline judges for one query: series, phrases, or places in songs.

    `label` has a whole number for each candidate, which says what song or class it belongs to.
    `query` holds the query's features. `references` holds the candidates' own, and can be shared
    between queries, so that each feature is computed only once.

    `row` is each candidate's position in the set as it was first made, before any `take`.
    """

    COLUMNS: ClassVar[tuple[str, ...]] = ("label", "row")  # Arrays with an entry per candidate.
    UNIT: ClassVar[str] = "segments"  # What statistics call the candidates.
    SEGMENTS: ClassVar[str] = "phrases"  # What a pipeline's `candidates` line calls them.

    def __init__(
        self,
        label: NDArray[np.int64],
        query: Features = NO_SERIES,
        references: Features = NO_SERIES,
    ):
        self.label, self.row = label, np.arange(len(label))
        self.query, self.references = query, references
        self._cache: dict[Hashable, Any] = {}
        self._taken_from: tuple[Candidates, NDArray[np.int64]] | None = None

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        """The candidates in `rows`, a mask or positions. Nothing is computed for them again."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        taken = object.__new__(type(self))
        taken.__dict__.update(self.__dict__, _cache={}, _taken_from=(self, rows))
        for name in self.COLUMNS:
            taken.__dict__[name] = self.__dict__[name][rows]
        return taken

    def cached(self, function: Callable[[Self], T]) -> T:
        """Return `function(self)`, which is computed once for these candidates and any taken from
        them.

        The result must have an entry for each candidate, and allow indexing by an array of
        positions. Measures that share work, such as an alignment, get it this way.
        """
        return self._once(function, lambda: function(self))

    def feature(self, feature: str | Feature) -> Values:
        """A number or a series for each candidate. `feature` is a name such as `ts_stddev`."""
        found = find_feature(feature) if isinstance(feature, str) else feature
        return self._once(found, lambda: self._feature(found))

    def measure(self, name: str) -> NDArray[np.float32]:
        """The measure `name` of each candidate against the query, or NaN where it is undefined."""
        found = find_measure(name)
        if not len(self):
            return np.empty(0, np.float32)
        if isinstance(found, WholeMeasure):
            group = found.group
            return self._once(group.function, lambda: self._group(group))[:, found.column]
        return self._once(found, lambda: found.values(self.query, self.feature))

    def matrix(self, names: Sequence[str]) -> NDArray[np.float32]:
        """Several measures, as a matrix of shape (candidates, names)."""
        matrix = np.empty((len(names), len(self)), np.float32)
        for row, name in enumerate(names):
            matrix[row] = self.measure(name)
        return matrix.T

    def _feature(self, feature: Feature) -> Values:
        whole = self.references.feature(feature)
        return whole if self._taken_from is None else whole[self.row]

    def _group(self, group: Group) -> NDArray[np.float32]:
        if group.segments not in (None, self.SEGMENTS):
            raise PipelineError(
                f"{group.names[0]} needs songs, and a pipeline with 'candidates,{group.segments}'"
            )
        return checked_numbers(group.function(self), (len(self), len(group.names)), group.names[0])

    def _once(self, key: Hashable, compute: Callable[[], T]) -> T:
        value = self._known(key)
        if value is None:
            value = self._cache[key] = compute()
        return value

    def _known(self, key: Hashable) -> Any:
        """The value that is cached here or in a set that these were taken from, or else None."""
        value = self._cache.get(key)
        if value is None and self._taken_from is not None:
            parent, rows = self._taken_from
            if (whole := parent._known(key)) is not None:
                value = self._cache[key] = whole[rows]
        return value


class Measured(Candidates):
    """Candidates of which only some measures remain: `values` is (candidates, names).

    A pipeline that uses no other measures runs on them without the query or the catalogue, which
    makes training quick.
    """

    def __init__(self, label: NDArray[np.int64], names: Sequence[str], values: NDArray[np.float32]):
        super().__init__(label)
        self.columns: dict[str, NDArray[np.float32]] = {}
        self.known = len(label)  # This many leading rows have every measure.
        self.add(names, values)

    def add(self, names: Sequence[str], values: NDArray[np.float32]) -> None:
        """Add the measures `names`. `values` is (leading rows, names); later rows get NaN."""
        for name, column in zip(names, values.T, strict=True):
            self.columns[name.lower()] = np.append(column, np.float32(np.nan))
        self.known = min(self.known, len(values))

    def measure(self, name: str) -> NDArray[np.float32]:
        if name.lower() not in self.columns:
            raise PipelineError(f"{name} is not among the measures that were collected")
        return self.columns[name.lower()].take(self.row, mode="clip")

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        taken = super().take(rows)
        taken._taken_from = None  # Nothing is cached, so the larger set can be freed.
        return taken
