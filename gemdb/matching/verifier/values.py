"""The values that the verifier's parts pass to each other, and the alignment that results."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import Hum
from gemdb.audio.spans import Spans

F = np.float32  # In a kernel, a plain float constant would turn the arithmetic into float64.
Floats32 = NDArray[np.float32]

NEVER = F(1e9)  # The cost of a path that is impossible.

CUT_IN = 0.1  # Seconds. Nobody begins to sing sooner than this after a recording starts.

# One step of an alignment. The hum from cut `first` to cut `last` (see `Spans`) stands for `count`
# notes of a timeline, from `note` on. `main` is the one that is sung; the others are repeats or
# ornaments.
STEP = np.dtype([(name, np.int64) for name in ("first", "last", "note", "count", "main")])


class Heard(NamedTuple):
    """A query, ready to be aligned. A typed one has no true tempo, and may have no rhythm."""

    hum: Hum
    spans: Spans
    has_tempo: bool = True
    has_rhythm: bool = True

    @property
    def cut_in(self) -> bool:
        """Whether the recording begins with sound, so that its first note may be cut short."""
        return self.has_tempo and bool(self.hum.time[0] < CUT_IN)


class Anchors(NamedTuple):
    """Where places lie, with an entry for each place.

    Second `hum_time` of the hum falls on second `song_time` of a line. `line` is that line's
    position in the timeline.
    """

    line: NDArray[np.int64]
    hum_time: NDArray[np.float32]
    song_time: NDArray[np.float32]
    tempo: NDArray[np.float32]  # The song's seconds for one of the hum's.
    reach: NDArray[np.float32]  # Seconds on each side of `hum_time` that the best hit covers.
    votes: NDArray[np.float32]

    def span(self, seconds: float) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The seconds of each line at which a hum that lasts `seconds` would begin and end."""
        start = self.song_time - self.hum_time * self.tempo
        return start, start + seconds * self.tempo


class Rough(NamedTuple):
    """For each place, what the rough alignment found."""

    cost: NDArray[np.float32]  # Semitones a frame, with the charges and rewards.
    start: NDArray[np.float32]  # The second of the line at which the hum begins.
    key: NDArray[np.float32]  # Semitones from the song up to the hum, at that moment.


class Paths(NamedTuple):
    """The alignment at place `i` is `steps[bounds[i] : bounds[i + 1]]`, one step or more."""

    steps: NDArray[np.void]
    bounds: NDArray[np.int64]
    cost: NDArray[np.float32]  # For each place.


class Overlay(NamedTuple):
    """The hum on the song's clock and in its key, a frame at a time, ready to be drawn."""

    time: NDArray[np.float32]  # Seconds of the song.
    pitch: NDArray[np.float32]  # MIDI pitch; NaN in a gap.
    hum_time: NDArray[np.float32]  # Seconds of the recording.
    key: float  # Semitones by which the hum lay above the song.


class Alignment(NamedTuple):
    """Which part of a hum is which note of a song.

    In step `i`, the frames of `hum` from `frames[i]` to `frames[i + 1]` are sung for the song's
    MIDI `pitch[i]`, which sounds from second `start[i]` to `end[i]`. `sung[i]` is the pitch that
    was sung for it, and `evidence[i]` is higher the more that sounds like the song's note.
    """

    hum: Hum
    frames: NDArray[np.int64]
    pitch: NDArray[np.float32]
    start: NDArray[np.float32]
    end: NDArray[np.float32]
    sung: NDArray[np.float32]
    evidence: NDArray[np.float32]

    def overlay(self) -> Overlay:
        """Stretch the sound of each step over its note, and move the whole hum by one key."""
        hum, frames = self.hum, np.arange(self.frames[0], self.frames[-1])
        step = np.repeat(np.arange(len(self.pitch)), np.diff(self.frames))
        voiced = hum.weight[frames] > 0
        into = frames - self.frames[step] + 0.5
        sounding = np.maximum.reduceat(into * voiced, self.frames[:-1] - self.frames[0]) + 0.5
        share = np.minimum(into / sounding[step], 1).astype(np.float32)
        time = self.start[step] + share * (self.end - self.start)[step]
        key = float(np.median((hum.pitch[frames] - self.pitch[step])[voiced]))
        pitch = np.where(voiced, hum.pitch[frames] - key, np.float32(np.nan))
        return Overlay(time, pitch, hum.time[frames], key)
