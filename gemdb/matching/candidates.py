"""The candidates for one query, with everything that has been computed about them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.matching.features import (
    Feature,
    Features,
    PipelineError,
    Ragged,
    Values,
    checked_numbers,
)
from gemdb.matching.names import WholeMeasure, find_feature, find_measure
from gemdb.matching.registry import Group

T = TypeVar("T")


class Candidates:
    """The `n` candidates for one query. `label` says which song or class each belongs to.

    A subclass lists in `COLUMNS` its attributes that have a row for each candidate, and gives
    `base`, the candidates' base series. `query` holds the query's.
    """

    COLUMNS: ClassVar[tuple[str, ...]] = ("label",)
    UNIT: ClassVar[str] = "segments"  # What statistics call them.
    SEGMENTS: ClassVar[str] = "phrases"  # The `candidates` line that asks for them.

    def __init__(self, label: NDArray[np.int64], query: Features):
        self.label = label
        self.query = query
        self._cache: dict[Hashable, Any] = {}
        self._taken_from: tuple[Candidates, NDArray[np.int64]] | None = None

    def base(self, name: str) -> Ragged:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArray[np.int64] | NDArray[np.bool_]) -> Self:
        """Those in `rows`, a mask or row numbers. What was computed for them stays known."""
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        taken = object.__new__(type(self))
        taken.__dict__.update(self.__dict__, _cache={}, _taken_from=(self, rows))
        for name in self.COLUMNS:
            taken.__dict__[name] = self.__dict__[name][rows]
        return taken

    def cached(self, function: Callable[[Self], T]) -> T:
        """`function(self)`, computed once. It gives a row for each candidate, which `[rows]` takes.

        Measures that share work, such as an alignment, get it this way.
        """
        return self._once(function, lambda: function(self))

    def feature(self, feature: str | Feature) -> Values:
        """A number or a series for each candidate, such as `ts_stddev` or `no_rel`."""
        found = find_feature(feature) if isinstance(feature, str) else feature
        return self._once(found, lambda: self._feature(found))

    def measure(self, name: str) -> NDArray[np.float32]:
        """A measure of each candidate against the query; NaN where it is undefined."""
        found = find_measure(name)
        if not len(self):
            return np.empty(0, np.float32)
        if isinstance(found, WholeMeasure):
            group = found.group
            return self._once(group.function, lambda: self._group(group))[:, found.column]
        return self._once(found, lambda: found.values(self.query, self.feature))

    def matrix(self, names: Sequence[str]) -> NDArray[np.float32]:
        """Several measures, as a matrix of candidates by `names`."""
        matrix = np.empty((len(names), len(self)), np.float32)
        for row, name in enumerate(names):
            matrix[row] = self.measure(name)
        return matrix.T

    def _feature(self, feature: Feature) -> Values:
        return feature.compute(self.base, self.feature)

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
        """Look here, then among the candidates that these were taken from."""
        value = self._cache.get(key)
        if value is None and self._taken_from is not None:
            parent, rows = self._taken_from
            if (whole := parent._known(key)) is not None:
                value = self._cache[key] = whole[rows]
        return value


class Rows(Candidates):
    """Rows of `references`, whose features are kept from one query to the next."""

    COLUMNS: ClassVar[tuple[str, ...]] = ("label", "row")

    def __init__(self, label: NDArray[np.int64], query: Features, references: Features):
        super().__init__(label, query)
        self.references = references
        self.row = np.arange(len(label))

    def _feature(self, feature: Feature) -> Values:
        whole = self.references.feature(feature)
        return whole if self._taken_from is None else whole[self.row]


class Measured(Candidates):
    """Candidates of which only some measures remain, as a matrix of candidates by `names`.

    A pipeline that uses no others runs on them, without the query or the catalogue.
    """

    COLUMNS = ("label", "row")

    def __init__(self, label: NDArray[np.int64], names: Sequence[str], values: NDArray[np.float32]):
        self.label = label
        self._cache, self._taken_from = {}, None
        self.row = np.arange(len(label))
        self.columns: dict[str, NDArray[np.float32]] = {}
        self.known = len(label)  # Every measure was taken of the rows before this one.
        self.add(names, values)

    def add(self, names: Sequence[str], values: NDArray[np.float32]) -> None:
        """Add measures of the first `len(values)` rows. For later rows, they are undefined."""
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
