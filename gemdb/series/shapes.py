"""Series as users hold them: their shapes, channels, padding and numbers.

Users' series are `(length, channels)` as in tslearn, or `(channels, length)` as in aeon. Inside
gemdb a series is one flat row, channel after channel. Where a function takes a `name`, that is what
its messages call the argument.
"""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gemdb.dtw.metric import LARGEST, Padded, Values, as_values
from gemdb.errors import InputError

# More channels than samples are a sign that the axes were mixed up. But up to this many are usual
# in one pair, or among series of unequal lengths, where a few may well be that short.
USUAL_CHANNELS = 12
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


class GivenSeries(NamedTuple):
    """Series whose channel axis is not yet known, as `parts` of shape (series, rows, columns).

    If there are several parts, each has one series. `single` says that the user gave one series,
    and not a collection. `flat` says that they gave no axis for channels.
    """

    name: str
    parts: list[Values]
    single: bool
    flat: bool


class ChannelAxis(NamedTuple):
    """How many `channels` some series have, and whether they come `first`, before the samples."""

    channels: int
    first: bool


def given_series(series: Any, name: str, *, one: bool, column: bool = True) -> GivenSeries:
    """Take in one series or a collection, which may be a list of series of different lengths.

    A matrix is `one` series with channels, or else has a series of one channel in each row. But
    with `column`, a matrix of one column is one series.
    """
    series = _unpacked(series)
    is_nested = isinstance(series, list | tuple) and series and _shape(series[0])
    if is_nested and len(set(map(_shape, series))) > 1:
        members = [numbers_of(each, f"row {row} of {name}") for row, each in enumerate(series)]
        if all(each.ndim in (1, 2) for each in members):
            parts = [np.atleast_2d(each)[None] for each in members]
            return GivenSeries(name, parts, False, any(each.ndim == 1 for each in members))
    values = numbers_of(series, name)
    if values.ndim not in (1, 2, 3):
        raise InputError(
            f"{name} must be one series, or several with shape (n, length) or "
            f"(n, length, channels), not of shape {values.shape}"
        )
    if values.ndim == 3:
        return GivenSeries(name, [values], False, False)
    if values.ndim == 1 or one or (column and values.shape[1] == 1 < len(values)):
        return GivenSeries(name, [np.atleast_2d(values)[None]], True, values.ndim == 1 or not one)
    return GivenSeries(name, [values[:, None]], False, True)


def channel_axis(
    given: list[GivenSeries], channels: int | None = None, first: bool | None = None
) -> ChannelAxis:
    """Work out which axis holds the channels, which is the same in all that is `given`.

    The shapes decide where they can, together with the number of `channels` if that is known.
    Otherwise `first` does, and without that they come last.
    """
    if not isinstance(first, bool | np.bool_ | None):
        raise InputError(f"channels_first must be True, False or None, not {first!r}")
    shapes = {part.shape[1:] for each in given for part in each.parts}
    is_flat = any(each.flat for each in given)
    channels = 1 if is_flat and channels is None else channels
    if (channels == 1 or (channels is None and first is None)) and all(
        1 in shape for shape in shapes
    ):
        return ChannelAxis(1, False)
    rows, columns = map(set, zip(*shapes, strict=True))
    names = " and ".join(each.name for each in given)
    shown = " and ".join(map(str, sorted(shapes)[:3]))
    if channels is not None:
        if is_flat or {channels} not in (rows, columns):
            wanted = "one channel" if channels == 1 else f"the shape (length, {channels})"
            found = "one channel" if is_flat and channels > 1 else f"the shape {shown}"
            raise InputError(f"each series of {names} must have {wanted}, not {found}")
        return ChannelAxis(channels, rows == {channels} and (bool(first) or columns != rows))
    if first is None:
        first = len(rows) == 1 < len(columns) and max(rows) <= max(columns)
        usual = USUAL_CHANNELS if len(rows) > 1 or given[0].single else 0
        if len(columns) == 1 and max(columns) > max(usual, *rows):
            raise InputError(
                f"the series of {names} have the shape {shown}; pass channels_first=True if that "
                "is (channels, length), or channels_first=False if it is (length, channels)"
            )
    if len(counts := rows if first else columns) > 1 or 0 in counts:
        raise InputError(
            f"the series of {names} must have the same channels, but have the shapes {shown}"
        )
    return ChannelAxis(min(counts), bool(first))


def padded(given: GivenSeries, axis: ChannelAxis, *, padding: bool) -> Padded:
    """Check the numbers of some series, and lay them out for the kernels.

    With `padding`, a series ends where only NaN follows in all its channels.
    """
    parts = [
        part.reshape(len(part), 1, part.shape[1] * part.shape[2])
        if axis.channels == 1
        else part
        if axis.first
        else part.swapaxes(1, 2)
        for part in given.parts
    ]
    lengths = np.array([part.shape[2] for part in parts]).repeat(len(parts[0]))
    if not all(part.shape[2] for part in parts):
        raise InputError(f"{given.name} has an empty series; a series has at least 1 sample")
    if len(parts) == 1:
        values = np.ascontiguousarray(parts[0])
    else:
        kind = np.result_type(*{part.dtype for part in parts})
        values = np.zeros((len(parts), axis.channels, lengths.max()), kind)
        for row, [series] in zip(values, parts, strict=True):
            row[:, : series.shape[1]] = series
    if _in_range(values):
        return Padded(values, lengths)
    positions = np.arange(values.shape[2])
    if padding:
        present = ~np.isnan(values).all(axis=1) & (positions < lengths[:, None])
        lengths = (present * positions).max(axis=1) + 1
    wrong = ~(np.abs(values) <= LARGEST).all(axis=1) & (positions < lengths[:, None])
    if wrong.any():
        row, position = np.argwhere(wrong)[0]
        at = f"position {position}" if given.single else f"row {row}, position {position}"
        raise InputError(
            f"{given.name} has NaN, infinity or a number too large for float32 at {at}"
        )
    return Padded(np.ascontiguousarray(values[:, :, : lengths.max()]), lengths)


def with_channels(
    series: Any, name: str, channels: int, *, padding: bool = False, column: bool = True
) -> tuple[Padded, bool]:
    """Check series that must have so many `channels`, and say whether it was just one."""
    given = given_series(series, name, one=channels > 1, column=column)
    return padded(given, channel_axis([given], channels), padding=padding), given.single


def in_channel_order(series: Any, names: list[str] | None) -> Any:
    """Put the columns of a data frame, or of each in a list, in the order of the channels' `names`.

    Whatever lacks one of the names, in any letter case, is left as it is.
    """
    if names is None:
        return series
    if isinstance(series, list | tuple | Iterator):
        return [
            in_channel_order(each, names) if hasattr(each, "columns") else each for each in series
        ]
    columns = {str(column).lower(): column for column in getattr(series, "columns", ())}
    found = [columns[name.lower()] for name in names if name.lower() in columns]
    return series[found] if len(set(found)) == len(names) else series


def users_shape(rows: Values, channels: int) -> Values:
    """Flat rows (..., channels * length) as users get them: (..., length, channels).

    With one channel they stay as they are.
    """
    if channels == 1:
        return rows
    by_channel = rows.reshape(*rows.shape[:-1], channels, rows.shape[-1] // channels)
    return np.ascontiguousarray(by_channel.swapaxes(-1, -2))


def samples_of(samples: Any, name: str, channels: int) -> Values:
    """Check a recording, and return it as (n,) or, with several `channels`, as (n, channels).

    Masked values become NaN, which is a gap.
    """
    samples = _unpacked(samples)
    if _is_masked(samples):
        with _as_numbers(name):
            samples = np.ma.array(samples, np.float64).filled(np.nan)
    values = numbers_of(samples, name)
    if not values.size or (channels == 1 and sum(side > 1 for side in values.shape) <= 1):
        values = values.reshape(-1, channels)
    elif values.ndim == 2 and channels in values.shape:
        values = values if values.shape[1] == channels else np.ascontiguousarray(values.T)
    else:
        wanted = "one channel" if channels == 1 else f"{channels} channels"
        raise InputError(f"{name} has shape {values.shape}, but this database has {wanted}")
    if not _in_range(values) and (too_large := np.abs(values) > LARGEST).any():
        raise InputError(
            f"{name} has infinity or a number too large for float32 at position "
            f"{too_large.argmax() // channels}; mark a gap with NaN"
        )
    return values[:, 0] if channels == 1 else values


def numbers_of(given: Any, name: str) -> Values:
    """Return `given` as a contiguous array of floats, unrounded. It may hold NaN or infinity."""
    if type(given) is np.ndarray and given.dtype in _FLOATS:  # The usual case, kept quick.
        return np.asarray(given, order="C")
    if _is_masked(given):
        raise InputError(f"{name} has masked values; fill them in first")
    with _as_numbers(name):
        numbers = np.asarray(given)
        if numbers.dtype.kind == "c":
            raise TypeError("they are complex")
        return as_values(numbers)


def _in_range(values: Values) -> bool:
    """Whether all `values` are finite, and no larger than a float32 can be."""
    return not values.size or bool(values.min() >= -LARGEST and values.max() <= LARGEST)


@contextmanager
def _as_numbers(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers, in rows of one length: {error}") from None


def _is_masked(given: Any) -> bool:
    """Whether an array has masked values, or any array within nested lists."""
    if not isinstance(given, list | tuple):
        return isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given)
    holders = (list, tuple, np.ma.MaskedArray)
    nested = any(issubclass(kind, holders) for kind in set(map(type, given)))
    return nested and any(map(_is_masked, given))


def _unpacked(series: Any) -> Any:
    """Make a list of what numpy would not look into, such as a data frame's column of arrays."""
    if isinstance(series, Iterator):
        return list(series)
    if hasattr(series, "__array__") and not np.ma.isMaskedArray(series):
        series = np.asarray(series)
        return list(series) if series.dtype == np.object_ and series.ndim == 1 else series
    return series


def _shape(series: Any) -> tuple[int, ...]:
    """The shape of an array, or of nested lists as their first items have it."""
    if isinstance(series, list | tuple):
        return (len(series), *(_shape(series[0]) if series else ()))
    return getattr(series, "shape", (len(series),) if isinstance(series, Sized) else ())
