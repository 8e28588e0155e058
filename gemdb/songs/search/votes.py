"""Turn the windows that were found into places in songs: hits that agree vote together."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel
from gemdb.matching.verifier.values import Anchors
from gemdb.music.timeline import Timeline
from gemdb.music.windows import TAGS_AN_OCTAVE

SLICES = 16  # The hum is cut into this many slices of time, and each slice votes once.
TEMPO_AGREEMENT = 0.5  # Octaves of tempo within which two hits agree.
TIME_AGREEMENT = 0.45  # Seconds within which they agree,
TIME_SLACK = 0.15  # and this much more for each second between them.
MOST_PLACES_A_LINE = 12
OPENING_TEMPOS = (0.8, 1.1)  # An alignment bridges about 20% each way.


class Hits(NamedTuple):
    """Song windows that lie near a window of the hum, sorted by owner, strongest first."""

    owner: NDArray[np.int64]
    note: NDArray[np.int64]
    tag: NDArray[np.int64]
    strength: NDArray[np.int64]  # Whole numbers, so that sums don't depend on their order.
    start: NDArray[np.float32]  # The seconds of the hum that the window covers.
    end: NDArray[np.float32]


def best_lines(hits: Hits, seconds: float, count: int) -> NDArray[np.int64]:
    """The `count` owners with the most votes if all their hits agreed, and any that tie."""
    edges = np.flatnonzero(np.diff(hits.owner, prepend=-1, append=-1))
    votes = np.empty(max(len(edges) - 1, 0), np.float32)
    _line_votes(hits, edges, seconds, votes)
    least = np.partition(votes, -count)[-count] if len(votes) > count else 0
    return hits.owner[edges[:-1][votes >= least]]


def find_anchors(hits: Hits, owners: NDArray[np.int64], songs: Timeline, seconds: float) -> Anchors:
    """The places that hits point to in the lines of `owners`, and each line's opening."""
    first, end = np.searchsorted(hits.owner, owners), np.searchsorted(hits.owner, owners, "right")
    most = int(np.minimum(end - first, MOST_PLACES_A_LINE).sum())
    anchors = Anchors(np.empty(most, np.int64), *np.empty((5, most), np.float32))
    count = _gather(hits, first, end, songs, seconds, anchors)
    pairs: Iterable[tuple[Any, Any]] = zip(anchors, _openings(len(first), seconds), strict=True)
    return Anchors._make(np.append(voted[:count], opening) for voted, opening in pairs)


def _openings(lines: int, seconds: float) -> Anchors:
    """Every line's beginning is a place too, with no votes.

    Many people begin there, and a hum with few runs or many slips may have no window that hits.
    """
    tempo = np.tile(np.array(OPENING_TEMPOS, np.float32), lines)
    middle = np.full_like(tempo, seconds / 4)
    line = np.repeat(np.arange(lines), len(OPENING_TEMPOS))
    return Anchors(line, middle, middle * tempo, tempo, middle, np.zeros_like(tempo))


@helper
def _cover(hits: Hits, hit: int, seconds: float, slices: NDArray[np.int64]) -> int:
    """Let a hit vote in the slices that it covers, and return the votes that it adds."""
    added = hits.strength[hit]
    first = int(hits.start[hit] * SLICES / seconds + 0.5)
    for at in range(first, min(int(hits.end[hit] * SLICES / seconds + 0.5), SLICES)):
        added += 2 * max(hits.strength[hit] - slices[at], 0)
        slices[at] = max(slices[at], hits.strength[hit])
    return added


@kernel
def _line_votes(
    hits: Hits, edges: NDArray[np.int64], seconds: float, votes: NDArray[np.float32]
) -> None:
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
    hits: Hits,
    first: NDArray[np.int64],
    end: NDArray[np.int64],
    songs: Timeline,
    seconds: float,
    anchors: Anchors,
) -> int:
    """Each hit joins the first place that it agrees with, or founds one."""
    founders = np.empty((MOST_PLACES_A_LINE, 3))  # Hum time, song time, tempo.
    sums = np.empty((MOST_PLACES_A_LINE, 4))  # The same, times strength; and strength.
    slices = np.empty((MOST_PLACES_A_LINE, SLICES), np.int64)
    limit = 2.0**TEMPO_AGREEMENT
    count = 0
    for line in range(len(first)):
        found = 0
        for hit in range(first[line], end[line]):
            note = min(songs.bounds[line] + hits.note[hit], songs.bounds[line + 1] - 1)
            song_seconds = np.exp2((hits.tag[hit] - 128) / TAGS_AN_OCTAVE)
            tempo = song_seconds / (hits.end[hit] - hits.start[hit])
            hum_time = (hits.start[hit] + hits.end[hit]) / 2
            song_time = songs.start[note] + song_seconds / 2
            place = 0
            while place < found:
                apart = hum_time - founders[place, 0]
                off = (song_time - founders[place, 1]) / founders[place, 2] - apart
                near = abs(off) < TIME_AGREEMENT + TIME_SLACK * abs(apart)
                if near and 1 / limit < tempo / founders[place, 2] < limit:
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
