"""Features, which are chains of transforms of a series, and the measures that compare them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.matching.registry import Component

BLOCK_SAMPLES = 1 << 18  # Worked on at once: few enough that temporary arrays stay in the cache.


class PipelineError(InputError):
    """A pipeline can't work on these candidates, through no fault of the query."""


@dataclass(frozen=True, eq=False)
class Ragged:
    """Series that may differ in length, padded to one array: `values[i, ..., : lengths[i]]`.

    `values` is (series, longest). For envelopes (lower, upper) and for pairs (values, durations)
    it is (series, 2, longest).
    """

    values: NDArray[np.float32]
    lengths: NDArray[np.int64]

    @classmethod
    def of(cls, series: NDArray[np.floating] | Sequence[NDArray[np.floating]]) -> "Ragged":
        """Take a matrix with a series in each row, or a list of series of any lengths."""
        if isinstance(series, np.ndarray):
            lengths = np.full(len(series), series.shape[-1])
            return cls(series.astype(np.float32, copy=False), lengths)
        lengths = np.array([np.shape(one)[-1] for one in series], np.int64)
        middle = np.shape(series[0])[:-1] if series else ()
        values = np.zeros((len(series), *middle, lengths.max(initial=0)), np.float32)
        for row, one, length in zip(values, series, lengths, strict=True):
            row[..., :length] = one
        return cls(values, lengths)

    @classmethod
    def join(cls, size: int, parts: Sequence[tuple[NDArray[np.int64], "Ragged"]]) -> "Ragged":
        """Make `size` series from `parts`, each `(rows, their series)`. Other rows are empty."""
        if len(parts) == 1 and len(parts[0][0]) == size:
            return parts[0][1]
        longest = max((part.values.shape[-1] for _, part in parts), default=0)
        middle = parts[0][1].values.shape[1:-1] if parts else ()
        whole = cls(np.zeros((size, *middle, longest), np.float32), np.zeros(size, np.int64))
        for rows, part in parts:
            whole.values[rows, ..., : part.values.shape[-1]] = part.values
            whole.lengths[rows] = part.lengths
        return whole

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, rows: NDArray[np.int64]) -> "Ragged":
        return Ragged(self.values[rows], self.lengths[rows])

    def series(self, row: int) -> NDArray[np.float32]:
        """The series in this row, without its padding."""
        return self.values[row, ..., : self.lengths[row]]

    def matrices(self) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
        """Yield rows whose series have one length, and a copy of those series as a matrix.

        Every row comes once, except those whose series are empty.
        """
        for length in np.flatnonzero(np.bincount(self.lengths)[1:]) + 1:
            rows = np.flatnonzero(self.lengths == length)
            for start in range(0, len(rows), step := max(BLOCK_SAMPLES // int(length), 1)):
                block = rows[start : start + step]
                yield block, self.values[block, ..., :length]


Values = Ragged | NDArray[np.float32]  # A series or a number for each candidate.


class Operation(NamedTuple):
    """A transform or a comparison, with the value of its parameter if it has one."""

    component: Component
    parameter: float | None

    def apply(self, *inputs: NDArray[np.float32]) -> Any:
        """Call the registered function on one matrix or two, and return its result unchecked."""
        parameters = () if self.parameter is None else (self.parameter,)
        with np.errstate(all="ignore"):
            return self.component.function(*inputs, *parameters)

    def transform(self, series: Ragged) -> Values:
        """The transform of each of these series. An empty one gives NaN, or stays empty."""
        if self.component.gives == "scalar":
            return _scalars(series, self.apply, self.component.name)
        parts = [(rows, self._series(matrix)) for rows, matrix in series.matrices()]
        return Ragged.join(len(series), parts)

    def _series(self, matrix: NDArray[np.float32]) -> Ragged:
        result, count = self.apply(matrix), len(matrix)
        keeps_envelope = "envelope" in self.component.takes and matrix.ndim == 3
        dimensions = 1 if self.component.gives == "series" and not keeps_envelope else 2
        sized = isinstance(result, list | np.ndarray) and len(result) == count
        if not sized or np.ndim(result[0]) != dimensions:
            raise PipelineError(
                f"{self.component.name} must return {self.component.gives} for each of the "
                f"{count} rows that it was given"
            )
        return Ragged.of(result)


class Feature(NamedTuple):
    """A base series, such as `ts`, and the transforms that are applied to it, in their order."""

    base: str
    steps: tuple[Operation, ...] = ()

    @property
    def unenveloped(self) -> "Feature":
        """The same without its envelope: the side that is measured against the envelope."""
        return Feature(self.base, tuple(s for s in self.steps if s.component.gives != "envelope"))

    def compute(self, base: Callable[[str], Ragged], lookup: Callable[["Feature"], Any]) -> Values:
        """The feature's values for some series.

        `base` gives their base series by name, and `lookup` gives any other feature of them. Only
        the last transform is applied here, so features that begin alike share that work.
        """
        if not self.steps:
            return base(self.base)
        return self.steps[-1].transform(lookup(Feature(self.base, self.steps[:-1])))


class Features:
    """The features of some series. Each is computed once, for all of the series together.

    `base` gives a base series by its name: `ts`, and for melodies also `no`, `du` and `nd`.
    """

    def __init__(self, base: Callable[[str], Ragged]):
        self.base = cache(base)
        self._cache: dict[Feature, Values] = {}

    @classmethod
    def of_series(cls, series: Ragged) -> "Features":
        """The features of plain time series, whose only base is `ts`."""

        def base(name: str) -> Ragged:
            if name != "ts":
                raise PipelineError(f"plain series have no {name!r}, which is of notes; use 'ts'")
            return series

        return cls(base)

    def feature(self, feature: Feature) -> Values:
        """The values of `feature`: a number or a series for each of the series."""
        if feature not in self._cache:
            self._cache[feature] = feature.compute(self.base, self.feature)
        return self._cache[feature]


class Compared(NamedTuple):
    """A measure that compares the query's feature with each candidate's.

    `reverse` exchanges the two, and `absolute` drops the sign.
    """

    feature: Feature
    comparison: Operation
    reverse: bool = False
    absolute: bool = False

    def values(self, query: Features, lookup: Callable[[Feature], Values]) -> NDArray[np.float32]:
        """Each candidate's measure against `query`. `lookup` gives the candidates' features."""
        plain, full = self.feature.unenveloped, self.feature
        of_query = query.feature(full if self.reverse else plain)
        references = lookup(plain if self.reverse else full)
        one = of_query.series(0) if isinstance(of_query, Ragged) else of_query[0]

        def compare(block: NDArray[np.float32]) -> Any:
            pair = np.broadcast_to(one, (len(block), *one.shape)), block
            return self.comparison.apply(*(pair[::-1] if self.reverse else pair))

        name = self.comparison.component.name
        if not one.size:
            return np.full(len(references), np.nan, np.float32)
        if isinstance(references, Ragged):
            values = _scalars(references, compare, name)
        else:
            values = checked_numbers(compare(references), (len(references),), name)
        return np.abs(values) if self.absolute else values


def checked_numbers(result: object, shape: tuple[int, ...], name: str) -> NDArray[np.float32]:
    """The `result` of the registered function `name`, as an array that must have this `shape`."""
    try:
        array = np.asarray(result, np.float32)
    except (TypeError, ValueError):
        array = np.empty((), np.float32)
    if array.shape != shape and (*array.shape, 1) != shape:
        raise PipelineError(
            f"{name} must return a number for each of the {shape[0]} rows that it was given, not "
            f'shape {array.shape}; a transform that returns series needs gives="series"'
        )
    return array.reshape(shape)


def _scalars(
    series: Ragged, function: Callable[[NDArray[np.float32]], Any], name: str
) -> NDArray[np.float32]:
    values = np.full(len(series), np.nan, np.float32)
    for rows, matrix in series.matrices():
        values[rows] = checked_numbers(function(matrix), (len(rows),), name)
    return values
