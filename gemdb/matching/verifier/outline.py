"""Compare the outline (PAA) of a hum with that of the notes at each place, with no warping."""

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import Hum
from gemdb.dtw.jit import lean_kernel
from gemdb.matching.verifier.values import Anchors
from gemdb.music.windows import Timeline, note_at

FRAMES = 16  # Of the PAA. More would need the tempo to be known better than votes know it.
FLAT = 0.5  # Semitones added to each spread, so that a flat stretch has a ratio.


def compare_outlines(hum: Hum, songs: Timeline, anchors: Anchors) -> NDArray[np.float32]:
    """Compare `hum` with the notes at each of the `anchors` in `songs`.

    Returns (places, 3): the PAA's mean error over the hum's spread of pitch, its correlation, and
    the octaves by which the hum's spread exceeds the song's.
    """
    edges = np.linspace(0, len(hum.pitch), FRAMES + 1)
    area = np.interp(edges, np.arange(len(hum.pitch) + 1), np.cumsum([0, *hum.pitch.tolist()]))
    sung = np.diff(area) / np.diff(edges)
    sung = (sung - sung.mean()).astype(np.float32)[:, None]
    start, end = anchors.span(hum.seconds)
    written = np.zeros((len(start), FRAMES + 1), np.float32)
    _paa(songs, anchors.line, start, (end - start) / FRAMES, written)
    written = written.T[:FRAMES].copy()
    written -= written.mean(axis=0)
    spread, own = np.sqrt(np.square(written).mean(axis=0)) + FLAT, sung.std() + FLAT
    correlation = (written * sung).mean(axis=0) / (spread * own)
    written -= sung
    error = np.minimum(np.abs(written, out=written), 3, out=written).mean(axis=0) / own
    return np.transpose([error, correlation, np.log2(own / spread)])


@lean_kernel
def _paa(
    songs: Timeline,
    lines: NDArray[np.int64],
    start: NDArray[np.float32],
    step: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    """Write each place's PAA to `out`, as pitches above its first note.

    A change of pitch counts in part in its own frame, and in full in all later ones. So the changes
    are entered first, and then summed. Beyond a line's ends, its first or last note holds.
    """
    pitch, begins = songs.pitch, songs.start
    for place in range(len(lines)):
        first, frames = note_at(songs, lines[place], start[place]), out[place]
        rate = 1 / step[place]
        for note in range(np.uint64(first + 1), np.uint64(songs.bounds[lines[place] + 1])):
            at = (begins[note] - start[place]) * rate
            if at >= FRAMES:
                break
            frame, change = np.uint64(at), pitch[note] - pitch[note - np.uint64(1)]
            late = change * (at - np.float32(frame))
            frames[frame] += change - late
            frames[frame + np.uint64(1)] += late
        for later in range(1, FRAMES):
            frames[later] += frames[later - 1]
