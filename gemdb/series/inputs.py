"""Checks on the series, queries and ids that users give.

Where a function takes a `name`, that is what its messages call the argument.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral, Real
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np

from gemdb.dtw.metric import Values, rescale
from gemdb.errors import InputError, NotFoundError
from gemdb.index.results import NO_ID
from gemdb.index.views import Ints
from gemdb.series.rows import MAX_ID
from gemdb.series.shapes import with_channels
from gemdb.storage.metadata import Columns, Test, columns_of

#: A query's radius: so many samples, None for no band, or `...` for the database's own.
Radius = int | EllipsisType | None
#: To a type checker, a query of one channel that gets one answer, and those that get a list.
OneSeries = Sequence[float] | np.ndarray[tuple[int], Any]
SeveralSeries = Sequence[OneSeries] | np.ndarray[tuple[int, int], Any]


class SeriesBatch(NamedTuple):
    """Checked series, as `values` of shape (n, channels * length): a flat row for each.

    `originals` has, by row, each series that had to be rescaled, as it was before. `single` says
    that the user gave one series, and not a collection.
    """

    values: Values
    originals: dict[int, Values]
    single: bool

    def take(self, rows: Ints) -> "SeriesBatch":
        """A batch of just these rows."""
        kept = enumerate(rows.tolist() if self.originals else ())
        originals = {new: self.originals[old] for new, old in kept if old in self.originals}
        return SeriesBatch(self.values[rows], originals, False)


class NeighbourQuery(NamedTuple):
    """The checked arguments of `knn` or `within`. `values` and `single` are as in `SeriesBatch`.

    `exclude` and `exclude_each` are from `excluded_ids`.
    """

    values: Values
    single: bool
    radius: int | None
    tests: dict[str, Test]
    exclude: Ints | None
    exclude_each: Ints | None
    threads: int


def batch_of(series: Any, name: str, length: int, channels: int, *, rescaling: bool) -> SeriesBatch:
    """Check one series of `length` samples and so many `channels`, or a collection of them.

    If `rescaling`, series of other lengths are stretched to fit, and a collection may mix lengths.
    """
    column = length > 1 and not (rescaling and isinstance(series, list | tuple))
    given, single = with_channels(series, name, channels, padding=rescaling, column=column)
    others = (given.lengths != length).nonzero()[0].tolist()
    if not others:
        return SeriesBatch(given.values.reshape(-1, channels * length), {}, single)
    if not rescaling:
        hint = "; a database made with rescale=True takes any length"
        if given.is_ragged:
            raise InputError(f"{name} must be of one length, {length}{hint}")
        if channels == 1 and len(given.lengths) == length > 1:
            hint = f", in each of {length} rows; a series is one row, and here has one channel"
        raise InputError(f"{name} has length {given.lengths[0]}, not {length}{hint}")
    each = [values[:, :own] for values, own in zip(*given, strict=True)]
    rows = np.stack([rescale(values, length).ravel() for values in each])
    return SeriesBatch(rows, {row: each[row].ravel() for row in others}, single)


def excluded_ids(exclude: Any, queries: int) -> tuple[Ints | None, Ints | None]:
    """Check the `exclude` of so many `queries`. Return the ids for all, and those for each.

    The second has a sorted row for each query, which `NO_ID` fills up. One of the two is None.
    """
    if exclude is None:
        return None, None
    if isinstance(exclude, Iterator):
        exclude = list(exclude)
    is_nested = isinstance(exclude, list | tuple) and exclude and _holds_ids(exclude[0])
    if not is_nested and getattr(exclude, "ndim", 1) != 2:
        return ids_of(exclude, "exclude"), None
    rows = [
        ids_of(row, "each row of exclude")
        for row in (exclude if is_nested else np.asarray(exclude))
    ]
    if len(rows) != queries:
        raise InputError(f"exclude has {len(rows)} rows of ids for {queries} queries")
    each = np.full((queries, max(map(len, rows), default=0)), NO_ID)
    for row, ids in zip(each, rows, strict=True):
        row[: len(ids)] = ids
    return None, np.sort(each)


def _holds_ids(item: object) -> bool:
    return isinstance(item, Iterable) and getattr(item, "ndim", 1) > 0


def ids_of(ids: Any, name: str) -> Ints:
    """Check one id or any number of them, and return them with shape (n,)."""
    if isinstance(ids, Iterable) and not hasattr(ids, "__array__"):
        ids = ids if isinstance(ids, str | bytes) else list(ids)
    try:
        array = np.atleast_1d(ids)
    except ValueError:
        array = np.array([None])
    if array.ndim != 1 or (array.size and (array.dtype.kind not in "iu" or array.max() > MAX_ID)):
        raise InputError(f"{name} must be one whole number below 2**63, or a flat sequence of them")
    return array.astype(np.int64)


def new_ids(ids: Any, count: int) -> Ints:
    """Check the ids for `count` new series, and return them with shape (count,)."""
    array = ids_of(ids, "ids")
    if len(array) != count:
        raise InputError(f"there are {len(array)} ids for {count} series")
    ordered = np.sort(array)
    if count and ordered[0] < 0:
        raise InputError(f"ids must be 0 or more, not {ordered[0]}")
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise InputError(f"the id {repeated[0]} is given twice")
    return array


def columns_for(ids: Ints, metadata: Any) -> Columns:
    """Check the `metadata` of the series with these `ids`, whose rows count by position.

    A pandas index that holds the same ids in another order may be meant instead, so it is refused.
    """
    for table in metadata.values() if isinstance(metadata, Mapping) else [metadata]:
        index = np.asarray(getattr(table, "index", None))
        is_comparable = index.shape == ids.shape and index.dtype.kind in "iu"
        if is_comparable and (index != ids).any() and (np.sort(index) == np.sort(ids)).all():
            raise InputError(
                "the metadata's index has these ids in another order; pass table.loc[ids] to match "
                "rows by the index, or table.set_axis(ids) to match them by position"
            )
    return columns_of(metadata, len(ids))


def next_ids(first: int, count: int) -> Ints:
    """The automatic ids of `count` new series, which count up from `first`."""
    if first + count - 1 > MAX_ID:
        raise InputError("there are no ids left above the highest one in use; give ids=")
    return np.arange(count) + min(first, MAX_ID)


def refuse_taken(taken: Ints, replace: bool) -> None:
    """Raise if some ids of new series are `taken`, unless the user wants to `replace` those."""
    if len(taken) and not replace:
        raise InputError(f"the id {taken[0]} is taken; pass replace=True to overwrite it")


def refuse_unknown(unknown: Ints) -> None:
    """Raise if there are any `unknown` ids."""
    if len(unknown):
        raise NotFoundError(f"no series has the id {unknown[0]}")


def is_id(id: object) -> bool:
    """Whether a series could have this id."""
    return isinstance(id, Integral) and not isinstance(id, bool) and 0 <= int(id) <= MAX_ID


def distance_of(distance: Any) -> float:
    """Check the `distance` of a `within` query."""
    if isinstance(distance, bool) or not isinstance(distance, Real) or not float(distance) >= 0:
        raise InputError(f"distance must be a number, 0 or more, not {distance!r}")
    return float(distance)
