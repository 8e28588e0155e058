"""The ways in which a hum could be cut into notes.

No one cut is reliable, so the hum is cut too finely, at every frame where a note may begin. Any few
neighbouring pieces form a span, and each song then picks the spans that suit its own notes.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gemdb.audio.hum import Hum
from gemdb.audio.pitch import FRAME_RATE
from gemdb.dtw.jit import kernel

MOST_PIECES = 16  # In one span.
LEAST_FRAMES = 5  # Between cuts: 80 ms, the shortest note that people sing.
MOST_FRAMES = 20  # Of sound between cuts. A note repeated with no gap needs a cut to begin at.
LEAST_EVIDENCE = 0.22  # For a cut. A step of a semitone gives 0.5, and a gap 0.75 or more.
FARTHEST_FRAME = 2.0  # Semitones. A frame further from its span's pitch counts as this far.


class Spans(NamedTuple):
    """Where a note may begin, and what the hum does from each such cut to each of the next few.

    The first five fields have the shape (cuts,), and the last cut is the hum's end. The other three
    have the shape (cuts, MOST_PIECES), and are indexed `[first cut, pieces - 1]`.
    """

    time: NDArray[np.float32]  # Seconds, for each cut.
    gap: NDArray[np.float32]  # Seconds of silence just before the cut.
    dip: NDArray[np.float32]  # dB by which loudness rises at the cut.
    step: NDArray[np.float32]  # Semitones by which pitch moves at the cut.
    attack: NDArray[np.float32]  # Evidence, from gap and dip, that a syllable begins: 0 to 1.
    pitch: NDArray[np.float32]  # The span's MIDI pitch.
    weight: NDArray[np.float32]  # Seconds of trusted pitch in the span.
    scatter: NDArray[np.float32]  # Semitone-seconds by which its frames stray from that pitch.


def find_spans(hum: Hum) -> Spans:
    """Cut `hum` wherever a gap, a rise in loudness or a step in pitch suggests a new note."""
    voiced = hum.weight > 0
    frames = np.arange(len(voiced))
    silent_for = frames - np.maximum.accumulate(np.where(voiced, frames, 0))
    gap = np.concatenate([[0], silent_for[:-1]]) * voiced / FRAME_RATE

    def around(values: NDArray, reach: int) -> tuple[NDArray, NDArray]:
        """The `reach` frames before each frame, and the `reach` from it on."""
        windows = sliding_window_view(np.pad(values, reach, "edge"), reach).T
        return windows[:, : len(values)], windows[:, reach : reach + len(values)]

    before, after = around(hum.loudness, 3)
    dip = np.maximum(after.max(axis=0) - before.min(axis=0), 0)
    rise = np.maximum(after[:2].mean(axis=0) - before[1:].mean(axis=0), 0)
    before, after = around(hum.pitch, 4)
    step = after.mean(axis=0) - before.mean(axis=0)
    # Recordings differ in how deep their dips are, so judge each against the hum's own.
    deep = np.clip(np.sort(dip)[int(0.93 * len(dip))], 3.0, 12.0)
    silence = np.where(gap > 0, np.minimum(0.5 + 8 * gap, 1), 0)
    evidence = 1.5 * silence + np.minimum(rise / deep, 1) + np.minimum(np.abs(step) / 2, 1.2)
    cuts = _choose_cuts((evidence * voiced).astype(np.float32), hum.weight)

    inner = cuts[:-1]
    attack = 1 - (1 - 0.8 * silence) * (1 - 0.8 * np.clip((dip - 1) / deep, 0, 1))
    steadiness = 1 / (1 + (np.gradient(hum.pitch) / 0.35) ** 2)
    table = np.zeros((3, len(cuts), MOST_PIECES), np.float32)
    _fill_spans(hum.pitch, (hum.weight * steadiness / FRAME_RATE).astype(np.float32), cuts, table)
    at_cuts = (np.append(column[inner], 0) for column in (gap, dip, step, attack))
    return Spans(*(column.astype(np.float32) for column in (cuts / FRAME_RATE, *at_cuts)), *table)


@kernel
def _choose_cuts(evidence: NDArray[np.float32], weight: NDArray[np.float32]) -> NDArray[np.int64]:
    """The frames to cut at: each peak of `evidence`, and the best of a long stretch with none."""
    count = len(evidence)
    cuts = np.zeros(count + 1, np.int64)
    found, sounding = 1, 0
    for frame in range(LEAST_FRAMES, count - 3):
        sounding += weight[frame] > 0
        peak = evidence[frame] >= LEAST_EVIDENCE and frame - cuts[found - 1] >= LEAST_FRAMES - 1
        for other in range(frame - LEAST_FRAMES + 2, min(frame + LEAST_FRAMES - 1, count)):
            peak &= evidence[frame] >= evidence[other]
        if peak:
            cuts[found] = frame
            found, sounding = found + 1, 0
        elif sounding > MOST_FRAMES:
            best = frame - LEAST_FRAMES
            for other in range(frame - MOST_FRAMES + 2 * LEAST_FRAMES, best):
                if evidence[other] > evidence[best]:
                    best = other
            cuts[found] = best
            found, sounding = found + 1, frame - best
    cuts[found] = count
    return cuts[: found + 1]


@kernel
def _fill_spans(
    pitch: NDArray[np.float32],
    weight: NDArray[np.float32],
    cuts: NDArray[np.int64],
    table: NDArray[np.float32],
) -> None:
    """Fill `table` with the `pitch`, `weight` and `scatter` of `Spans`, in that order."""
    tiny, far = np.float32(1e-6), np.float32(FARTHEST_FRAME)
    for first in range(len(cuts) - 1):
        for last in range(first + 1, min(first + MOST_PIECES + 1, len(cuts))):
            p, w = pitch[cuts[first] : cuts[last]], weight[cuts[first] : cuts[last]]
            centre, sharpness = p[0], np.float32(0.0)
            for _ in range(4):  # A robust mean: each pass gives outlying frames less weight.
                total = moment = np.float32(0.0)
                for i in range(len(p)):
                    off = p[i] - centre
                    share = (w[i] + tiny) / (np.float32(1.0) + sharpness * off * off)
                    total += share
                    moment += share * off
                centre += moment / total
                sharpness += np.float32(0.7)
            total = scatter = np.float32(0.0)
            for i in range(len(p)):
                total += w[i]
                scatter += w[i] * min(abs(p[i] - centre), far)
            table[0, first, last - first - 1] = centre
            table[1, first, last - first - 1] = total
            table[2, first, last - first - 1] = scatter
