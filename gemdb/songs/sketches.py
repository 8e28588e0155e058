"""Sketches: every line of a catalogue in under three bytes a note, so that a query can read all.

A sketch has two bytes for each run, which `gemdb.songs.search.skim` compares with a hum's runs, and
one for each note, which is compared with a typed contour. Key and tempo are left out of it.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.music.melody import Lines
from gemdb.music.windows import SAME_PITCH, Timeline
from gemdb.storage import Transaction

Selection = slice | NDArray[np.bool_]

VERSION = 1  # Raise it when a sketch changes: databases then rebuild their indexes.
LINE_START = 0  # In place of the interval to a line's first run.
LEVEL = 128  # The byte for no interval, and for two runs of the same length.
STEPS_A_SEMITONE, STEPS_A_DOUBLING = 6, 8
LENGTH_SLACK = 0.2  # Seconds that are added to a run, since short ones are timed worst.

# Sketches are stored in chunks of about this many notes. Adding a song rewrites the last chunk,
# and a query visits every chunk.
CHUNK_NOTES = 32_768
# The key of the chunk that is being filled. A full chunk's key is the last owner it was given.
LAST_CHUNK = 2**62
# These end each chunk, because a kernel reads whole vectors and so passes the end of a field.
SPARE_BYTES = 64
# Where a kernel finds a chunk. It relies on `ratios` lying straight after `intervals`: the first
# ratio is a `LINE_START`, and so marks the end of the chunk's last line.
CHUNK_ADDRESSES = np.dtype(
    [(name, np.int64) for name in ("runs", "intervals", "ratios", "line_count", "run_count")]
)


class Sketches(NamedTuple):
    """The sketches of the lines with these `owners`, which have so many `runs` and `notes` each.

    `intervals` and `ratios` compare each run's pitch and length with those of the run before it.
    `contours` says of each note whether it is higher (1), lower (-1) or the same (0).
    """

    owners: NDArray[np.int64]
    runs: NDArray[np.int32]
    notes: NDArray[np.int32]
    intervals: NDArray[np.uint8]
    ratios: NDArray[np.uint8]
    contours: NDArray[np.int8]

    @classmethod
    def of(cls, lines: Lines, owners: NDArray[np.int64]) -> "Sketches":
        """Sketch `lines`, which have these `owners`."""
        timeline, first_notes = Timeline.of(lines), lines.bounds[:-1]
        steps = np.diff(timeline.pitch, prepend=np.float32(0))
        steps[first_notes] = np.inf
        moves = np.abs(steps) >= SAME_PITCH
        firsts = np.flatnonzero(moves)  # The first note of each run.
        bounds = np.searchsorted(firsts, lines.bounds)
        lengths = np.log2(np.add.reduceat(timeline.seconds, firsts) + np.float32(LENGTH_SLACK))
        intervals = _bytes(STEPS_A_SEMITONE * np.diff(timeline.pitch[firsts], prepend=0))
        ratios = _bytes(STEPS_A_DOUBLING * np.diff(lengths, prepend=0))
        intervals[bounds[:-1]] = ratios[bounds[:-1]] = LINE_START
        runs, notes = np.diff([bounds, lines.bounds]).astype(np.int32)
        return cls(owners, runs, notes, intervals, ratios, np.sign(steps).astype(np.int8) * moves)

    @classmethod
    def join(cls, parts: Sequence["Sketches"]) -> "Sketches":
        """The sketches of all `parts`, in that order."""
        return cls._make(map(np.concatenate, zip(_NONE, *parts, strict=True)))

    def only(self, kept: NDArray[np.bool_]) -> "Sketches":
        """A copy of the sketches of the lines that are `kept`."""
        return self._take(kept, kept.repeat(self.runs), kept.repeat(self.notes))

    def chunks(self) -> Iterator["Sketches"]:
        """Cut the sketches between lines, into parts of about `CHUNK_NOTES`."""
        runs, notes = (np.append(0, counts.cumsum()) for counts in (self.runs, self.notes))
        firsts = np.flatnonzero(np.diff(notes[:-1] // CHUNK_NOTES, prepend=-1))
        for first, end in pairwise([*firsts, len(self.owners)]):
            yield self._take(
                slice(first, end), slice(runs[first], runs[end]), slice(notes[first], notes[end])
            )

    def _take(self, lines: Selection, runs: Selection, notes: Selection) -> "Sketches":
        of_lines = self.owners[lines], self.runs[lines], self.notes[lines]
        return Sketches(*of_lines, self.intervals[runs], self.ratios[runs], self.contours[notes])


_TYPES = np.int64, np.int32, np.int32, np.uint8, np.uint8, np.int8
_NONE = Sketches._make(np.zeros(0, kind) for kind in _TYPES)


def _bytes(steps: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.clip(np.rint(steps + LEVEL), LINE_START + 1, 255).astype(np.uint8)


class Contours(NamedTuple):
    """The fields of `Sketches` that a typed contour is compared with."""

    owners: NDArray[np.int64]
    notes: NDArray[np.int32]
    contours: NDArray[np.int8]

    @classmethod
    def join(cls, parts: Iterable["Contours | Sketches"]) -> "Contours":
        """A copy of the contours of all `parts`, in that order."""
        fields = ((part.owners, part.notes, part.contours) for part in (_NONE, *parts))
        return cls._make(map(np.concatenate, zip(*fields, strict=True)))


class LoadedSketches(NamedTuple):
    """The stored `chunks`, the `CHUNK_ADDRESSES` by which a kernel reads them, and all `owners`."""

    chunks: list[Sketches]
    addresses: NDArray[np.void]
    owners: NDArray[np.int64]


class SketchTable:
    """The sketches of all lines, in the order of their owners, within one transaction.

    A chunk has the length of each field of `Sketches` as an int64, and then those fields.
    """

    def __init__(self, transaction: Transaction):
        self.table = transaction.table("index sketches")

    def add(self, sketches: Sketches) -> None:
        """Add the sketches of lines whose owners are higher than all that are stored."""
        earlier = [self._read(LAST_CHUNK)] if LAST_CHUNK in self.table else []
        *full, last = Sketches.join([*earlier, sketches]).chunks()
        for chunk in full:
            self._write(int(chunk.owners[-1]), chunk)
        self._write(LAST_CHUNK, last)

    def remove(self, owners: NDArray[np.int64]) -> None:
        """Delete the sketches of the lines with these `owners`."""
        left = np.sort(owners)
        while len(left) and (key := next(self.table.keys(int(left[0])), None)) is not None:
            own, left = np.split(left, [np.searchsorted(left, key, "right")])
            chunk = self._read(key)
            self._write(key, chunk.only(~np.isin(chunk.owners, own)))

    def load(self) -> LoadedSketches:
        """All the sketches, in place. They hold only in a transaction that sees this state."""
        chunks = list(map(self._read, self.table.keys()))
        addresses = [
            (*(field.ctypes.data for field in (runs, intervals, ratios)), len(runs), len(ratios))
            for _, runs, _, intervals, ratios, _ in chunks
        ]
        owners = np.concatenate([chunk.owners for chunk in (_NONE, *chunks)])
        return LoadedSketches(chunks, np.array(addresses, CHUNK_ADDRESSES), owners)

    def _read(self, key: int) -> Sketches:
        stored, fields = self.table.view(key), []
        at = np.dtype(np.int64).itemsize * len(_TYPES)
        for kind, length in zip(_TYPES, stored[:at].view(np.int64).tolist(), strict=True):
            fields.append(np.frombuffer(stored, kind, length, at))
            at += fields[-1].nbytes
        return Sketches._make(fields)

    def _write(self, key: int, chunk: Sketches) -> None:
        if len(chunk.owners):
            lengths = np.array([len(field) for field in chunk], np.int64)
            self.table.put_raw(key, lengths, *chunk, bytes(SPARE_BYTES))
        else:
            self.table.delete(key)
