"""Melodies and songs, their notes as flat arrays for the kernels, and MIDI pitch."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector
from gemdb.errors import InputError

MAX_LINES = 16  # Of one song. `gemdb.index.ids` sets this many owners aside for each song.
MAX_NOTES = 100_000  # In one line: hours of music.
MIDDLE_C, HIGHEST_MIDI = 60, 127
_A_PITCH, _A_HZ = 69, 440.0  # The A above middle C, to which all other pitches are tuned.
SEMITONES_ABOVE_C = {"C": 0, "D": 2, "E": 4, "F": 5, "G": 7, "A": 9, "B": 11}
# About four months. A larger time was given in another unit, and would overflow in the kernels.
_LATEST_SECONDS = 1e7

NOTE = np.dtype([("pitch", "<f4"), ("onset", "<f4"), ("duration", "<f4")])  # Times in seconds.

# Metadata may hold bytes and NaN, which JSON cannot. These turn them into text and null.
_encode_json = json.JSONEncoder(default=repr).encode
_decode_json = json.JSONDecoder(parse_constant=lambda _: None).decode


@dataclass(frozen=True, eq=False, init=False)
class Melody:
    """A sequence of notes, one at a time. Each parameter is kept as a read-only float32 array.

    Args:
        pitches: Shape (notes,). MIDI numbers from 0 to 127, where 60 is middle C and a step of 1 is
            a semitone. They need not be whole.
        durations: Shape (notes,). How long each note sounds, in seconds.
        onsets: Shape (notes,). When each note begins, in seconds, in rising order. A gap between
            two notes is a rest. By default each note begins where the one before it ends.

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
        if pitches.min() < 0 or pitches.max() > HIGHEST_MIDI:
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
        """The time in seconds at which the last note ends."""
        return float(self.onsets[-1] + self.durations[-1])

    def __len__(self) -> int:
        return len(self.pitches)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Melody) and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in ("pitches", "durations", "onsets")
        )

    def __repr__(self) -> str:
        return f"<Melody of {len(self)} notes, {self.seconds:.1f} s>"


@dataclass(frozen=True)
class Song:
    """What a database stores and a search finds: a melody, with an id and text.

    Args:
        id: The song's name, unique in its database.
        melody: The main line.
        title: The id, if left empty.
        metadata: Values by field name, such as `{"composer": "Beethoven", "year": 1824}`.
        lyrics: The words. A search's keyword looks in the title, the metadata and the lyrics.
        alternatives: Up to 15 other lines that someone might hum. All lines are searched.
        chosen: For each line, where in its file it came from, such as "track 3 (Flute)".
        source: The absolute path of the file that it came from, or None.
    """

    id: str
    melody: Melody
    title: str = ""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    lyrics: str = ""
    alternatives: tuple[Melody, ...] = ()
    chosen: tuple[str, ...] = ()
    source: str | None = field(default=None, compare=False)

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

    def to_json(self) -> dict[str, Any]:
        """Return a summary, in which the melody is only its count of `notes` and its `seconds`."""
        return {
            "id": self.id,
            "title": self.title,
            "notes": len(self.melody),
            "seconds": round(self.melody.seconds, 2),
            "chosen": list(self.chosen),
            "source": self.source,
            "metadata": _decode_json(_encode_json(dict(self.metadata))),
        }


class Lines(NamedTuple):
    """The notes of many melodies in one flat array, which is how kernels take them.

    `notes` holds `NOTE` records, and line `i` is `notes[bounds[i] : bounds[i + 1]]`.
    """

    notes: NDArray[np.void]
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, melodies: Sequence[Melody]) -> "Lines":
        """Put the notes of `melodies` end to end, as one line each."""
        bounds = np.cumsum([0, *map(len, melodies)], dtype=np.int64)
        notes = np.empty(bounds[-1], NOTE)
        if melodies:
            notes["pitch"] = np.concatenate([melody.pitches for melody in melodies])
            notes["onset"] = np.concatenate([melody.onsets for melody in melodies])
            notes["duration"] = np.concatenate([melody.durations for melody in melodies])
        return cls(notes, bounds)

    def melody(self, line: int) -> Melody:
        """The line at position `line`, as a `Melody`."""
        notes = self.notes[self.bounds[line] : self.bounds[line + 1]]
        return Melody(notes["pitch"], notes["duration"], notes["onset"])


class Segments(NamedTuple):
    """Windows or phrases, ready to be indexed. Each field has one row for each segment.

    `line` is the position of its line in the `Lines` that were cut, and `note` that of its first
    note in the line. `song_windows` and `song_phrases` each say what their `tag` and `values` are.
    """

    line: NDArray[np.int64]
    note: NDArray[np.int64]
    tag: NDArray[np.uint8]
    values: NDArray[np.uint8]


def midi_of(hz: ArrayLike) -> NDArray[np.float64]:
    """The MIDI pitch of each frequency in `hz`. One below MIDI's range gives 0, for no pitch."""
    return 12 * np.log2(np.fmax(np.asarray(hz, np.float64) / hz_of(0), 1))


def hz_of(pitches: ArrayLike) -> NDArray[np.float64]:
    """The frequency in Hz of each of the MIDI `pitches`."""
    return _A_HZ * 2 ** ((np.asarray(pitches, np.float64) - _A_PITCH) / 12)
