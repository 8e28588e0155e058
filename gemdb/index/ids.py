"""Segment ids. No other module packs or unpacks their bits.

An id is an int64 with three fields, from the highest bits down:

- the owner (31 bits): what the segment was cut from, which is a line of a song or a stored series;
- the start (24 bits): where in the owner it begins, which for a song is its first note;
- the tag (8 bits): a byte whose meaning is up to the code that cut the segment.

Each function takes whole numbers or arrays of them.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Whole = TypeVar("Whole", int, NDArray[np.int64])

_OWNER_SHIFT = 32
_START_SHIFT = 8
_START_MASK = (1 << _OWNER_SHIFT - _START_SHIFT) - 1

MAX_OWNERS = 1 << 31
MAX_TAG = (1 << _START_SHIFT) - 1
# The most lines of one song. Each song has this many owners set aside, whether it uses them or not.
MAX_LINES = 16


def segment_id(owner: Whole, start: Whole | int = 0, tag: NDArray[np.uint8] | int = 0) -> Whole:
    return owner << _OWNER_SHIFT | start << _START_SHIFT | tag  # type: ignore[return-value]


def owner_of(segment: Whole) -> Whole:
    return segment >> _OWNER_SHIFT


def start_of(segment: Whole) -> Whole:
    return segment >> _START_SHIFT & _START_MASK


def tag_of(segment: Whole) -> Whole:
    return segment & MAX_TAG


def line_owner(song_number: Whole, line: Whole | int = 0) -> Whole:
    """The owner that stands for a line of a song. Line 0 is its melody."""
    return song_number * MAX_LINES + line


def song_number_of(owner: Whole) -> Whole:
    return owner // MAX_LINES


def line_of(owner: Whole) -> Whole:
    """Which of its song's lines an owner stands for."""
    return owner % MAX_LINES


def line_owners(song_number: int, lines: int) -> range:
    """The owners of a song that has this many lines."""
    return range(line_owner(song_number), line_owner(song_number, lines))
