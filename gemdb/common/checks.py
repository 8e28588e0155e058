"""Checks on arguments, made once where they enter."""

import os
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.errors import InputError


def whole_number(value: Any, name: str, *, least: int) -> int:
    """Return `value` as an int, or raise if it is fractional or below `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def location(value: Any, name: str) -> Path:
    """Return `value` as a path, with a leading `~` for the home folder."""
    if (
        not isinstance(value, str | os.PathLike)
        or not os.fspath(value)
        or "\0" in os.fsdecode(value)
    ):
        raise InputError(f"{name} must be text or a Path, not {value!r}")
    return Path(os.path.expanduser(value))


def optional_callback(value: Any, name: str) -> None:
    """Raise now, rather than halfway through the work, if `value` cannot be called."""
    if value is not None and not callable(value):
        raise InputError(f"{name} must be a function or None, not {value!r}")


def floats(values: ArrayLike, name: str) -> NDArray[np.float32]:
    """Return `values` as a contiguous float32 array, which may hold NaN or infinity."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        with np.errstate(over="ignore"):
            return np.asarray(values, dtype=np.float32, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers, in rows of one length: {error}") from None


def finite_vector(values: ArrayLike, name: str) -> NDArray[np.float32]:
    """Return a read-only float32 copy of a flat sequence of finite numbers."""
    array = floats(values, name).copy()
    if array.ndim != 1:
        raise InputError(f"{name} must be a flat sequence of numbers, not of shape {array.shape}")
    if not np.isfinite(array).all():
        position = np.flatnonzero(~np.isfinite(array))[0]
        raise InputError(f"{name} has NaN or infinity at position {position}")
    array.flags.writeable = False
    return array
