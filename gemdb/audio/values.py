"""Recordings and pitch tracks."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector, whole_number
from gemdb.errors import InputError

HIGHEST_MIDI = 127


@dataclass(frozen=True, eq=False, init=False)
class Audio:
    """One channel of sound, at `rate` samples a second."""

    samples: NDArray[np.float32]
    rate: int

    def __init__(self, samples: ArrayLike, rate: int):
        self.__dict__.update(
            samples=finite_vector(samples, "samples"), rate=whole_number(rate, "rate", least=1)
        )


@dataclass(frozen=True, eq=False, init=False)
class PitchTrack:
    """A MIDI pitch for each frame, 0 where there is none, at `rate` frames a second.

    `loudness` (dB) and `confidence` (0 to 1) are known for a track made from a recording.
    """

    pitches: NDArray[np.float32]
    rate: float
    loudness: NDArray[np.float32] | None
    confidence: NDArray[np.float32] | None

    def __init__(
        self,
        pitches: ArrayLike,
        rate: float,
        loudness: ArrayLike | None = None,
        confidence: ArrayLike | None = None,
    ):
        pitches = finite_vector(pitches, "pitches")
        if pitches.max(initial=0) > HIGHEST_MIDI:
            raise InputError(
                f"pitches must be MIDI numbers up to {HIGHEST_MIDI} (60 is middle C), not Hz; "
                "gemdb.music.tuning.midi_of converts them"
            )
        if not isinstance(rate, Real) or not 0 < float(rate) < np.inf:
            raise InputError(f"rate must be above 0 frames a second, not {rate!r}")
        self.__dict__.update(pitches=pitches, rate=float(rate))
        for name, given in (("loudness", loudness), ("confidence", confidence)):
            values = self.__dict__[name] = None if given is None else finite_vector(given, name)
            if values is not None and len(values) != len(pitches):
                raise InputError(f"{name} has {len(values)} frames, and pitches {len(pitches)}")
