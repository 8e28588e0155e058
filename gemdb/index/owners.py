"""Sets of owners, as bitmaps. Owners are counted up from 0, so these stay small."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Bitmap = NDArray[np.uint8]


def bitmap(owners: ArrayLike, start: Bitmap | None = None) -> Bitmap:
    """The set of `owners`, together with those in the set `start`."""
    numbers = np.asarray(owners, np.int64)
    start = np.zeros(0, np.uint8) if start is None else start
    flags = np.zeros(max(8 * len(start), int(numbers.max(initial=-1)) + 1), np.bool_)
    flags[numbers] = True
    bits = np.packbits(flags, bitorder="little")
    bits[: len(start)] |= start
    return bits


def holds(bits: Bitmap, owners: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each of `owners`, whether it is in the set `bits`."""
    if not len(bits):
        return np.zeros(len(owners), np.bool_)
    return (owners >> 3 < len(bits)) & (
        bits.take(owners >> 3, mode="clip") >> (owners & 7) & 1 == 1
    )


class OwnerFilter(NamedTuple):
    """The owners that a query may return: those in `marked` if `only`, or else all the others."""

    marked: Bitmap
    only: bool

    @classmethod
    def of(
        cls, removed: Bitmap, only: ArrayLike | None, exclude: ArrayLike | None
    ) -> "OwnerFilter":
        """Admit the owners in `only` (all, if it is None), less `removed` and `exclude`."""
        barred = removed if exclude is None else bitmap(exclude, removed)
        if only is None:
            return cls(barred, False)
        marked = bitmap(only)
        marked[: len(barred)] &= ~barred[: len(marked)]
        return cls(marked, True)
