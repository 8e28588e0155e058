"""Turn the windows that were found into places in songs: hits that agree vote together."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.index.ids import owner_of, start_of, tag_of
from gemdb.index.results import WindowHits
from gemdb.matching.verifier.values import Anchors
from gemdb.music.windows import TAG_OF_A_SECOND, TAGS_AN_OCTAVE, Timeline
from gemdb.songs.search.queries import HumWindows

SLICES = 16  # The hum is cut into this many slices of time, and each slice votes once.
TEMPO_AGREEMENT = 0.5  # Octaves of tempo within which two hits agree.
TIME_AGREEMENT = 0.45  # Seconds within which they agree,
TIME_SLACK = 0.15  # and this much more for each second between them.
MOST_PLACES_A_LINE = 12
DISTANCES = 256  # A hit's distance is a byte.
STRENGTHS = 64  # A hit's strength is a whole number below this.
OPENING_TEMPOS = (0.8, 1.1)  # Two are enough, since an alignment bridges about 20% each way.


class WeighedHits(NamedTuple):
    """Song windows that lie near a window of the hum, sorted by owner, strongest first."""

    owner: NDArray[np.int64]
    note: NDArray[np.int64]  # The position in its line of the window's first note.
    tag: NDArray[np.int64]  # It encodes the window's duration.
    strength: NDArray[np.int64]  # Whole numbers, so that sums don't depend on their order.
    start: NDArray[np.float32]  # The seconds of the hum that the window covers.
    end: NDArray[np.float32]


def weigh_hits(windows: HumWindows, found: WindowHits, most: int) -> WeighedHits:
    """Give each hit a strength: the fewer song windows lie as near, the more it says.

    `windows` are the hum's and `found` their hits. `found` may join the hits of several shards, so
    only each window's `most` nearest are kept, with ties.
    """
    row, ids, rows = found.row, found.id, len(windows.tag)
    # Count the hits in a table with a row for each window of the hum and a column for each
    # distance. `as_near` then says how many of a window's hits are at that distance or nearer.
    cell = row * DISTANCES + found.distance
    at_distance = np.bincount(cell, minlength=rows * DISTANCES).reshape(-1, DISTANCES)
    as_near = at_distance.cumsum(axis=1)
    rarity = 4 * np.log2(3 * most / np.maximum(as_near, 1))
    strength = np.clip(rarity, 1, STRENGTHS - 1).astype(np.int64)
    strength = np.where(as_near - at_distance < most, strength, 0).ravel()[cell]
    # Sort by owner, falling strength, window and note, so that the order in which pages were read
    # doesn't matter. Sorting one combined key is several times quicker than `lexsort`.
    owner, note = owner_of(ids), start_of(ids)
    key = (owner * STRENGTHS + (STRENGTHS - 1 - strength)) * rows + row
    order = np.argsort(key * (note.max(initial=0) + 1) + note)
    order = order[strength[order] > 0]
    start, end = windows.start[row[order]], windows.end[row[order]]
    return WeighedHits(owner[order], note[order], tag_of(ids[order]), strength[order], start, end)


def best_lines(hits: WeighedHits, seconds: float, count: int) -> NDArray[np.int64]:
    """The owners of the `count` lines with the most votes, and of any that tie, in rising order.

    `seconds` is the hum's length. A line's votes are counted here as if all its `hits` agreed.
    """
    edges = np.flatnonzero(np.diff(hits.owner, prepend=-1, append=-1))
    votes = np.empty(max(len(edges) - 1, 0), np.float32)
    _line_votes(hits, edges, seconds, votes)
    least = np.partition(votes, -count)[-count] if len(votes) > count else 0
    return hits.owner[edges[:-1][votes >= least]]


def find_anchors(
    hits: WeighedHits, owners: NDArray[np.int64], songs: Timeline, seconds: float
) -> Anchors:
    """The places that `hits` point to in the lines of `owners`.

    `songs` is the timeline of those lines, and `seconds` is the hum's length.
    """
    first, end = np.searchsorted(hits.owner, owners), np.searchsorted(hits.owner, owners, "right")
    most = int(np.minimum(end - first, MOST_PLACES_A_LINE).sum())
    anchors = Anchors(np.empty(most, np.int64), *np.empty((5, most), np.float32))
    count = _gather(hits, first, end, songs, seconds, anchors)
    return Anchors._make(column[:count] for column in anchors)


def openings(lines: int, seconds: float) -> Anchors:
    """The beginning of each of so many `lines` as a place with no votes, for a hum of `seconds`.

    Many people begin there, and a hum with few runs or many slips may have no window that hits.
    """
    tempo = np.tile(np.array(OPENING_TEMPOS, np.float32), lines)
    middle = np.full_like(tempo, seconds / 4)
    line = np.repeat(np.arange(lines), len(OPENING_TEMPOS))
    return Anchors(line, middle, middle * tempo, tempo, middle, np.zeros_like(tempo))


@helper
def _cover(hits: WeighedHits, hit: int, seconds: float, slices: NDArray[np.int64]) -> int:
    """Let a hit vote in the slices of the hum that it covers, and return the votes that it adds.

    `slices` holds the greatest strength so far in each. A hit adds its own strength, and twice
    what it raises each slice by, so hits on different parts of the hum count for the most.
    """
    added = hits.strength[hit]
    first = int(hits.start[hit] * SLICES / seconds + 0.5)
    for at in range(first, min(int(hits.end[hit] * SLICES / seconds + 0.5), SLICES)):
        added += 2 * max(hits.strength[hit] - slices[at], 0)
        slices[at] = max(slices[at], hits.strength[hit])
    return added


@kernel
def _line_votes(
    hits: WeighedHits, edges: NDArray[np.int64], seconds: float, votes: NDArray[np.float32]
) -> None:
    """Fill `votes`. The hits of line `i` are those from `edges[i]` to `edges[i + 1]`."""
    slices = np.empty(SLICES, np.int64)
    for line in range(len(votes)):
        for at in range(SLICES):
            slices[at] = 0
        total = 0
        for hit in range(edges[line], edges[line + 1]):
            total += _cover(hits, hit, seconds, slices)
        votes[line] = total


@kernel
def _gather(
    hits: WeighedHits,
    first: NDArray[np.int64],
    end: NDArray[np.int64],
    songs: Timeline,
    seconds: float,
    anchors: Anchors,
) -> int:
    """Write the places to `anchors`, and return their number.

    The hits of line `i` are those from `first[i]` to `end[i]`. Each joins the first place whose
    time and tempo it agrees with, or else founds a new one.
    """
    founders = np.empty((MOST_PLACES_A_LINE, 3))  # First hits: hum time, song time and tempo.
    sums = np.empty((MOST_PLACES_A_LINE, 4))  # Weighted sums of those, and the total weight.
    slices = np.empty((MOST_PLACES_A_LINE, SLICES), np.int64)
    tempo_ratio = 2.0**TEMPO_AGREEMENT
    count = 0
    for line in range(len(first)):
        found = 0
        for hit in range(first[line], end[line]):
            note = min(songs.bounds[line] + hits.note[hit], songs.bounds[line + 1] - 1)
            song_seconds = np.exp2((hits.tag[hit] - TAG_OF_A_SECOND) / TAGS_AN_OCTAVE)
            tempo = song_seconds / (hits.end[hit] - hits.start[hit])
            hum_time = (hits.start[hit] + hits.end[hit]) / 2
            song_time = songs.start[note] + song_seconds / 2
            place = 0
            while place < found:
                apart = hum_time - founders[place, 0]
                off = (song_time - founders[place, 1]) / founders[place, 2] - apart
                near = abs(off) < TIME_AGREEMENT + TIME_SLACK * abs(apart)
                if near and 1 / tempo_ratio < tempo / founders[place, 2] < tempo_ratio:
                    break
                place += 1
            if place == MOST_PLACES_A_LINE:
                continue
            if place == found:
                found += 1
                founders[place, 0], founders[place, 1] = hum_time, song_time
                founders[place, 2] = tempo
                for column in range(4):
                    sums[place, column] = 0.0
                for at in range(SLICES):
                    slices[place, at] = 0
                anchors.votes[count + place] = 0
                anchors.reach[count + place] = (hits.end[hit] - hits.start[hit]) / 2
            weight = hits.strength[hit] ** 2
            sums[place, 0] += weight * hum_time
            sums[place, 1] += weight * song_time
            sums[place, 2] += weight * tempo
            sums[place, 3] += weight
            anchors.votes[count + place] += _cover(hits, hit, seconds, slices[place])
        for place in range(found):
            anchors.line[count] = line
            anchors.hum_time[count] = sums[place, 0] / sums[place, 3]
            anchors.song_time[count] = sums[place, 1] / sums[place, 3]
            anchors.tempo[count] = sums[place, 2] / sums[place, 3]
            count += 1
    return count
