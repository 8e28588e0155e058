"""Melodies and songs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector
from gemdb.errors import InputError

MAX_LINES = 16  # Of one song. `gemdb.index.ids` sets this many owners aside for each song.
MAX_NOTES = 100_000  # In one line: hours of music.
_LATEST_SECONDS = 1e7  # Months. Later times are in another unit, and would overflow in kernels.


@dataclass(frozen=True, eq=False, init=False)
class Melody:
    """One note at a time: MIDI pitches, with durations and onsets in seconds.

    Without `onsets`, each note begins where the last one ends. A gap between notes is a rest.

    >>> Melody(pitches=[64, 64, 65, 67], durations=[0.5] * 4).seconds
    2.0
    """

    pitches: NDArray[np.float32]
    durations: NDArray[np.float32]
    onsets: NDArray[np.float32]

    def __init__(self, pitches: ArrayLike, durations: ArrayLike, onsets: ArrayLike | None = None):
        pitches = finite_vector(pitches, "pitches")
        durations = finite_vector(durations, "durations")
        if onsets is None:
            onsets = np.cumsum(durations, dtype=np.float64) - durations
        onsets = finite_vector(onsets, "onsets")
        if not len(pitches) == len(durations) == len(onsets):
            raise InputError(
                f"a melody needs a duration and an onset for each pitch; it has {len(pitches)} "
                f"pitches, {len(durations)} durations and {len(onsets)} onsets"
            )
        if not 1 <= len(pitches) <= MAX_NOTES:
            raise InputError(f"a melody has 1 to {MAX_NOTES:,} notes, not {len(pitches):,}")
        if pitches.min() < 0 or pitches.max() > 127:
            raise InputError("pitches must be MIDI numbers from 0 to 127 (60 is middle C), not Hz")
        if durations.min() <= 0:
            raise InputError("durations must be above 0 seconds")
        if onsets[0] < 0 or (onsets[1:] <= onsets[:-1]).any():
            raise InputError("onsets must be 0 seconds or later, each after the one before")
        if max(onsets[-1], durations.max()) > _LATEST_SECONDS:
            raise InputError(
                f"durations and onsets must be in seconds, up to {_LATEST_SECONDS:,.0f}"
            )
        self.__dict__.update(pitches=pitches, durations=durations, onsets=onsets)

    @classmethod
    def unchecked(
        cls,
        pitches: NDArray[np.float32],
        durations: NDArray[np.float32],
        onsets: NDArray[np.float32],
    ) -> "Melody":
        """A melody of read-only arrays that are known to be valid, made without the checks."""
        melody = cls.__new__(cls)
        melody.__dict__.update(pitches=pitches, durations=durations, onsets=onsets)
        return melody

    @property
    def seconds(self) -> float:
        """The time at which the last note ends."""
        return float(self.onsets[-1] + self.durations[-1])

    def __len__(self) -> int:
        return len(self.pitches)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Melody) and all(
            np.array_equal(mine, theirs)
            for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
        )

    def __repr__(self) -> str:
        return f"<Melody of {len(self)} notes, {self.seconds:.1f} s>"


@dataclass(frozen=True)
class Song:
    """A melody with an id, and the text that a keyword can find it by.

    `alternatives` are other lines of an arrangement that may be the melody; all are searched.
    `chosen` says, for each line, where in its file it came from, such as "track 3 (Flute)".
    """

    id: str
    melody: Melody
    title: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    lyrics: str = ""
    alternatives: tuple[Melody, ...] = ()
    chosen: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.id, str) or not self.id:
            raise InputError(f"a song's id must be text and not empty, not {self.id!r}")
        for name in "alternatives", "chosen":
            if isinstance(given := getattr(self, name), list):
                object.__setattr__(self, name, tuple(given))
            elif not isinstance(given, tuple):
                raise InputError(f"song {self.id!r}: {name} must be a tuple, not {given!r:.60}")
        if not all(isinstance(line, Melody) for line in self.lines):
            raise InputError(f"song {self.id!r}: its melody must be a gemdb.Melody")
        if len(self.lines) > MAX_LINES:
            raise InputError(f"song {self.id!r}: at most {MAX_LINES - 1} alternatives are kept")
        if not self.title:
            object.__setattr__(self, "title", self.id)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def lines(self) -> tuple[Melody, ...]:
        """The melody, then its alternatives."""
        return (self.melody, *self.alternatives)
