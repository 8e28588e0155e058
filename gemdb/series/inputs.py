"""Checks on the series, recordings and ids that users give.

Where a function takes a `name`, that is what its messages call the argument.
"""

from collections.abc import Iterable, Iterator, Sequence, Sized
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import floats
from gemdb.dtw.metric import rescale
from gemdb.errors import InputError, NotFoundError
from gemdb.index.views import Ints
from gemdb.series.rows import MAX_ID
from gemdb.storage.metadata import Test

# A table with many rows and at most this many columns is taken to hold channels, and not series:
# nobody compares series that are so short.
MAX_CHANNELS = 12

#: To a type checker, a query that gets one answer, and queries that get a list of answers.
OneSeries = Sequence[float] | np.ndarray[tuple[int], Any]
SeveralSeries = Sequence[OneSeries] | np.ndarray[tuple[int, int], Any]


class SeriesBatch(NamedTuple):
    """Checked series, as `values` of shape (n, length).

    `originals` has, by row, each series that had to be rescaled, as it was given. `single` says
    that the user gave one flat series, and not a matrix.
    """

    values: NDArray[np.float32]
    originals: dict[int, NDArray[np.float32]]
    single: bool

    def take(self, rows: Ints) -> "SeriesBatch":
        """A batch of just these rows."""
        kept = enumerate(rows.tolist() if self.originals else ())
        originals = {new: self.originals[old] for new, old in kept if old in self.originals}
        return SeriesBatch(self.values[rows], originals, False)


class NeighbourQuery(NamedTuple):
    """The checked arguments of `knn` or `within`. `values` and `single` are as in `SeriesBatch`."""

    values: NDArray[np.float32]
    single: bool
    radius: int | None
    tests: dict[str, Test]
    exclude: Ints | None
    threads: int


def batch_of(series: Any, name: str, length: int, *, rescaling: bool) -> SeriesBatch:
    """Check one series of `length` samples, or a matrix with one in each row.

    If `rescaling`, series of other lengths are stretched to fit, and a list may mix lengths.
    """
    series = _unpacked(series)
    if rescaling and isinstance(series, list | tuple) and series and isinstance(series[0], Sized):
        rows = [matrix_of(row, f"row {number} of {name}") for number, row in enumerate(series)]
        if any(row.ndim != 1 or not row.size for row in rows):
            raise InputError(f"each row of {name} must be a flat sequence of one number or more")
        originals = {number: row for number, row in enumerate(rows) if len(row) != length}
        return SeriesBatch(np.stack([rescale(row, length) for row in rows]), originals, False)
    values = matrix_of(series, name, column=length > 1)
    single = values.ndim == 1
    values = values[None] if single else values
    if values.shape[1] == length:
        return SeriesBatch(values, {}, single)
    if not rescaling or not values.shape[1]:
        hint = "" if rescaling else "; a database made with rescale=True takes any length"
        if len(values) == length > 1:
            hint = f", in each of {length} rows; a series is one row, and has one channel"
        raise InputError(f"{name} has length {values.shape[1]}, not {length}{hint}")
    return SeriesBatch(rescale(values, length), dict(enumerate(values)), single)


def one_series(series: Any, name: str) -> NDArray[np.float32]:
    """Check one finite series of any length, and return it with shape (length,)."""
    values = matrix_of(series, name)
    if values.ndim != 1:
        raise InputError(
            f"{name} must be a flat sequence of numbers, not of shape {values.shape}; "
            "a series has one channel"
        )
    return values


def matrix_of(series: Any, name: str, *, column: bool = True) -> NDArray[np.float32]:
    """Check finite series, and return one as (length,) or several as (n, length).

    With `column`, a matrix of one column is taken as one series.
    """
    if np.ma.is_masked(series):
        raise InputError(f"{name} has masked values; fill them in first")
    values = floats(_unpacked(series), name)
    if values.ndim == 3 and values.shape[2] == 1:  # How tslearn holds one channel.
        values = values[:, :, 0]
    elif values.ndim == 3 and values.shape[1] == 1:  # How aeon does.
        values = values[:, 0]
    elif column and values.shape[1:] == (1,) and len(values) > 1:
        values = values.ravel()
    if values.ndim not in (1, 2):
        raise InputError(
            f"{name} must be one series or a matrix with one in each row, not of shape "
            f"{values.shape}; a series has one channel"
        )
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        *row, position = np.argwhere(~np.isfinite(values))[0]
        at = f"row {row[0]}, position {position}" if row else f"position {position}"
        raise InputError(f"{name} has NaN, infinity or a number too large for float32 at {at}")
    return values


def samples_of(samples: Any, name: str = "the recording") -> NDArray[np.float32]:
    """Check a recording, and return its samples (n,). Masked values become NaN, which is a gap."""
    values = floats(samples, name)
    if np.ma.is_masked(samples):
        values = np.where(samples.mask, np.float32("nan"), values)
    if sum(side > 1 for side in values.shape) > 1:
        raise InputError(
            f"{name} has shape {values.shape}, but a recording has one channel; "
            "add each channel as a recording of its own"
        )
    values = values.reshape(-1)
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise InputError(
            f"{name} has infinity or a number too large for float32 at position {infinite[0]}; "
            "mark a gap with NaN"
        )
    return values


def _unpacked(series: Any) -> Any:
    """Make a list of what numpy would not look into, such as a data frame's column of arrays."""
    is_objects = getattr(series, "dtype", None) == np.object_ and np.ndim(series) == 1
    return list(series) if is_objects or isinstance(series, Iterator) else series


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
