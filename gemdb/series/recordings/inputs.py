"""Checks on the samples, names and exclusions that users give."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np

from gemdb.common.checks import floats, whole_number
from gemdb.errors import InputError
from gemdb.series.recordings.tables import Recording, Samples

#: A recording's name, or a name with the `start` and `stop` of some of its samples.
Exclusion = str | tuple[str, int, int]


def name_of(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise InputError(f"a recording's name must be some text, not {name!r:.60}")
    return str(name)


def samples_of(samples: Any, name: str = "the recording") -> Samples:
    """One channel of numbers, in which NaN and masked values are gaps."""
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


def exclusions_of(exclude: Any) -> dict[str, list[tuple[int, int]]]:
    """By recording, the start and stop of each excluded span."""
    spans: dict[str, list[tuple[int, int]]] = {}
    if isinstance(exclude, str) or _is_span(exclude) or not isinstance(exclude, Iterable):
        exclude = [] if exclude is None else [exclude]
    for item in exclude:
        name, start, stop = item if _is_span(item) else (item, 0, np.iinfo(np.int64).max)
        if not isinstance(name, str):
            raise InputError(f"exclude takes names and (name, start, stop), not {item!r}")
        start = whole_number(start, "an excluded start", least=0)
        stop = whole_number(stop, "an excluded stop", least=start + 1)
        spans.setdefault(name, []).append((start, stop))
    return spans


def open_offsets(
    recording: Recording, length: int, excluded: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """The start and stop of each run of offsets whose windows touch no `excluded` span."""
    first = 0
    for start, stop in [*sorted(excluded), (recording.size, recording.size)]:
        if first < (end := min(start, recording.size) - length + 1):
            yield first, end
        first = max(first, stop)


def _is_span(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 3 and isinstance(item[1], Real)
