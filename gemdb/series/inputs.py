"""Checks on the series and ids that users give."""

from collections.abc import Iterable, Iterator, Sized
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import floats
from gemdb.dtw.metric import rescale
from gemdb.errors import InputError
from gemdb.index.views import Ints
from gemdb.series.ids import MAX_ID

# In a tall table, so few columns are channels: nobody compares shapes of this length.
MAX_CHANNELS = 12


class Batch(NamedTuple):
    """Series of one length, a row each. `single` says that one flat series was given.

    `originals` has, by row, those that were rescaled.
    """

    values: NDArray[np.float32]
    originals: dict[int, NDArray[np.float32]]
    single: bool


def batch_of(series: Any, name: str, length: int, *, rescaling: bool) -> Batch:
    """Check one series, a matrix of them or, if `rescaling`, a list of them of any lengths."""
    series = _unpacked(series)
    if rescaling and isinstance(series, list | tuple) and series and isinstance(series[0], Sized):
        rows = [matrix_of(row, f"row {place} of {name}") for place, row in enumerate(series)]
        if any(row.ndim != 1 or not row.size for row in rows):
            raise InputError(f"each row of {name} must be a flat sequence of one number or more")
        originals = {place: row for place, row in enumerate(rows) if len(row) != length}
        return Batch(np.stack([rescale(row, length) for row in rows]), originals, False)
    values = matrix_of(series, name, column=length > 1)
    single = values.ndim == 1
    values = values[None] if single else values
    if values.shape[1] == length:
        return Batch(values, {}, single)
    if not rescaling or not values.shape[1]:
        hint = "" if rescaling else "; a database made with rescale=True takes any length"
        if len(values) == length > 1:
            hint = f", in each of {length} rows; a series is one row, and has one channel"
        raise InputError(f"{name} has length {values.shape[1]}, not {length}{hint}")
    return Batch(rescale(values, length), dict(enumerate(values)), single)


def one_series(series: Any, name: str) -> NDArray[np.float32]:
    values = matrix_of(series, name)
    if values.ndim != 1:
        raise InputError(
            f"{name} must be a flat sequence of numbers, not of shape {values.shape}; "
            "a series has one channel"
        )
    return values


def matrix_of(series: Any, name: str, *, column: bool = True) -> NDArray[np.float32]:
    """One finite series, or a matrix of them. With `column`, a lone column is one series."""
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
        place = f"row {row[0]}, position {position}" if row else f"position {position}"
        raise InputError(f"{name} has NaN, infinity or a number too large for float32 at {place}")
    return values


def _unpacked(series: Any) -> Any:
    """Make a list of what numpy would not look into, such as a data frame's column of arrays."""
    is_objects = getattr(series, "dtype", None) == np.object_ and np.ndim(series) == 1
    return list(series) if is_objects or isinstance(series, Iterator) else series


def ids_of(ids: Any, name: str) -> Ints:
    """One id or any number of them, as an array."""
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
    array = ids_of(ids, "ids")
    if len(array) != count:
        raise InputError(f"there are {len(array)} ids for {count} series")
    ordered = np.sort(array)
    if count and ordered[0] < 0:
        raise InputError(f"ids must be 0 or more, not {ordered[0]}")
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        raise InputError(f"the id {repeated[0]} is given twice")
    return array


def is_id(id: Any) -> bool:
    return isinstance(id, Integral) and not isinstance(id, bool) and 0 <= int(id) <= MAX_ID


def distance_of(distance: Any) -> float:
    if isinstance(distance, bool) or not isinstance(distance, Real) or not float(distance) >= 0:
        raise InputError(f"distance must be a number, 0 or more, not {distance!r}")
    return float(distance)
