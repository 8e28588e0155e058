"""Phrases: stretches of melody about as long as a hum, which begin and end at rests or long notes.

A line is cut into short pieces, and a phrase is a few pieces in a row. Zhu and Shasha, and Wang,
match a whole hum against such segments. `Database.knn` and the papers' presets search them.
"""

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import kernel
from gemdb.music.melody import Lines, Segments

VERSION = 2  # Raised whenever the cuts or the values change, so that stored indexes are rebuilt.
LENGTH = 64  # Samples in a phrase, which gives most notes a few.
RADIUS = 6  # Samples. Zhu and Shasha's widest band, 0.2 of the length; narrower ones miss hums.

# A piece has this many notes. Within the range, it ends at the longest note or rest.
PIECE_LEAST, PIECE_MOST = 7, 14
# A phrase has this many notes. A shorter one would match any hum.
PHRASE_LEAST, PHRASE_MOST = 10, 48
# Phrases of this many lengths begin at each piece. That makes about one phrase for four notes.
PHRASES_A_START = 3


def song_phrases(lines: Lines) -> Segments:
    """Cut `lines` into phrases. A line that is too short to cut is one phrase.

    Returns:
        The phrases. `tag` is the number of notes, and `values` are those of `sample_pitches`.
    """
    notes = np.require(lines.notes, requirements=["C", "W"])
    starts = np.zeros(len(notes) + 1, np.bool_)
    _mark_pieces(notes, np.array(lines.bounds), starts)
    first, count = _merge(np.flatnonzero(starts), lines.bounds)
    values = sample_pitches(notes, first, count)
    line = np.searchsorted(lines.bounds, first, side="right") - 1
    return Segments(line, first - lines.bounds[line], count.astype(np.uint8), values)


def sample_pitches(
    notes: NDArray[np.void], first: NDArray[np.int64], count: NDArray[np.int64]
) -> NDArray[np.uint8]:
    """Sample stretches of notes at evenly spaced times. A pitch lasts through the rest after it.

    Args:
        notes: `NOTE` records.
        first: Shape (stretches,). The position in `notes` of each stretch's first note.
        count: Shape (stretches,). Its number of notes.

    Returns:
        Shape (stretches, LENGTH). Twice the MIDI pitch, rounded.
    """
    values = np.empty((len(first), LENGTH), np.uint8)
    notes = np.require(notes, requirements=["C", "W"])
    _sample(notes, first.astype(np.int64), count.astype(np.int64), values)
    return values


def _merge(
    starts: NDArray[np.int64], bounds: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Join neighbouring pieces. Return each phrase's first note and its number of notes."""
    first = starts[:-1, None]
    line = np.searchsorted(bounds, first, side="right") - 1
    shortest = np.searchsorted(starts, np.minimum(first + PHRASE_LEAST, bounds[line + 1]))
    ends = shortest + np.arange(PHRASES_A_START)
    end = starts[np.minimum(ends, len(starts) - 1)]
    count = end - first
    whole = (first == bounds[line]) & (end == bounds[line + 1])
    keep = (ends < len(starts)) & (end <= bounds[line + 1]) & (count <= PHRASE_MOST)
    keep &= (count >= PHRASE_LEAST) | whole
    return np.broadcast_to(first, keep.shape)[keep], count[keep]


@kernel
def _mark_pieces(
    notes: NDArray[np.void],
    bounds: NDArray[np.int64],
    starts: NDArray[np.bool_],
) -> None:
    """Set `starts` at the first note of each piece, and after the last note of all."""
    starts[bounds[-1]] = True
    for line in range(len(bounds) - 1):
        start, end = bounds[line], bounds[line + 1]
        starts[start] = True
        while end - start >= 2 * PIECE_LEAST:
            longest, cut = -np.inf, start + PIECE_LEAST
            for note in range(cut, min(start + PIECE_MOST, end - PIECE_LEAST) + 1):
                step = notes[note]["onset"] - notes[note - 1]["onset"]
                rest = max(step - notes[note - 1]["duration"], 0.0)
                pause = step + rest  # A rest counts twice.
                # A near tie goes to the earlier note, so that rounding cannot move a cut.
                if pause > longest * 1.05:
                    longest, cut = pause, note
            start = cut
            starts[start] = True


@kernel
def _sample(
    notes: NDArray[np.void],
    first: NDArray[np.int64],
    count: NDArray[np.int64],
    values: NDArray[np.uint8],
) -> None:
    for row in range(len(first)):
        note, last = first[row], first[row] + count[row] - 1
        begin = notes[note]["onset"]
        step = (notes[last]["onset"] + notes[last]["duration"] - begin) / LENGTH
        for sample in range(LENGTH):
            time = begin + (sample + 0.5) * step
            while note < last and notes[note + 1]["onset"] <= time:
                note += 1
            values[row, sample] = int(2 * notes[note]["pitch"] + 0.5)
