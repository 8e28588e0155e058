"""A hum laid on the melody that it matched."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import RATE, Hum
from gemdb.matching.verifier.places import Places


class Overlay(NamedTuple):
    """The hum on the song's clock and in its key, a frame at a time, ready to be drawn."""

    time: NDArray[np.float32]  # Seconds of the song.
    pitch: NDArray[np.float32]  # MIDI pitch; NaN in a gap.
    hum_time: NDArray[np.float32]  # Seconds of the recording.
    key: float  # Semitones by which the hum lay above the song.


class Alignment(NamedTuple):
    """Which part of a hum is which note of a song.

    In step `i`, the frames of `hum` from `frames[i]` to `frames[i + 1]` are sung for the song's
    `pitch[i]`, which sounds from second `start[i]` to `end[i]`.
    """

    hum: Hum
    frames: NDArray[np.int64]
    pitch: NDArray[np.float32]
    start: NDArray[np.float32]
    end: NDArray[np.float32]

    @classmethod
    def of(cls, places: Places, row: int) -> "Alignment":
        verdicts, notes = places.verdicts, places.lines.notes
        steps = verdicts.steps[verdicts.begin[row] : verdicts.end[row]]
        cuts = places.heard.spans.time[np.append(steps["first"], steps["last"][-1])]
        last = notes[steps["note"] + steps["count"] - 1]
        return cls(
            places.heard.hum,
            np.rint(cuts * RATE).astype(np.int64),
            notes["pitch"][steps["main"]],
            notes["onset"][steps["note"]],
            last["onset"] + last["duration"],
        )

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
