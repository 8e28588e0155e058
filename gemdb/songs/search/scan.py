"""Align the hum's runs with those of every line that is read, at every position in one pass.

The index finds a place only if the hum has one whole window right: seven runs, with none cut off,
added or missed. A hum of four seconds often has none. The scan forgives all three, but its work
grows with the notes, so in a large catalogue it sees only the lines that the votes or the skim
chose.

It is dynamic programming, with a row for each run of the hum and a column for each run of the
songs. A row depends on earlier rows alone, so its columns are computed side by side in the vector
lanes. Each path carries its own key and pace, as in the verifier.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import helper, kernel, lean_kernel
from gemdb.matching.verifier.values import NEVER, Anchors, F, Floats32, Heard
from gemdb.music.windows import SAME_PITCH, Timeline
from gemdb.songs.search.queries import hum_runs

# Costs, fitted by coordinate descent on real hums to put the right line first.
RUN_CHARGE = 0.04  # For cutting the hum into runs, as in `hum_runs`.
PITCH_A_RUN, PITCH_A_SECOND = 0.5, 1.5  # For each semitone of error: once, and for each second.
WORST_PITCH = F(5)  # Semitones. A larger error costs no more.
LONG_RUN = 0.6  # Seconds. A longer run says no more about the pitch.
RHYTHM = 2.6  # For the log ratio of the sung and the written length.
LENGTH_SLACK = 0.1  # Seconds that are added to both lengths, since short runs are timed worst.
KEY_MEMORY = 0.4  # Seconds: a run this long moves the key halfway to its own.
PACE_MEMORY = 7  # A path's pace is a mean over about this many of its last runs.
WRITTEN_PACE = 3  # The pace starts at the song's own tempo, which counts as this many runs.
# Several runs may be joined and stand for one, at a charge for each further run and for each
# semitone-second that they stray. People drop a song's ornaments more often than they add any.
HUM_JOIN, SONG_JOIN = (0.4, 3.0), (0.12, 1.9)
DEAREST_JOIN = 3.0  # A dearer join of the hum's runs is not tried, which saves time.
MOST_JOINED = 3
JOINS = ((1, 1), (2, 1), (3, 1), (1, 2), (1, 3))  # Runs of the hum, and of the song, in one move.

MOST_ROWS = 28  # A hum's later runs are left out. These are enough to find its place.
COLUMNS = 1024  # So many are computed together. Their rows then stay in the processor's cache.
RUNS_A_PLACE = 64  # A line gives one place for each so many runs.
BARRIER = F(-1000)  # The pitch of a column that lies between two lines, and that no path may take.

PITCH, LENGTH, CHARGE = range(3)  # The columns of `_joined`.
COST, KEY, PACE, ORIGIN = range(4)  # What a path carries. ORIGIN is the column where it began.
# One way to reach a `row`: `sung` runs of the hum stand for `written` runs of a song. `pitch`,
# `length` and `charge` are those of the hum's runs, joined. `if_long` and `if_short` weigh an error
# in length each way. The gains are the shares of an error that move the path's key and pace.
MOVE = np.dtype(
    [(name, np.int32) for name in ("row", "sung", "written")]
    + [(name, F) for name in ("pitch", "length", "charge", "pitch_weight", "key_gain")]
    + [(name, F) for name in ("if_long", "if_short", "pace_gain")]
)


class SongRuns(NamedTuple):
    """The runs of some lines as the columns of a scan, with a barrier after each line."""

    joined: Floats32  # As `_joined` gives them.
    start: Floats32  # Seconds into its line, for each column. A barrier has the line's end.
    bounds: NDArray[np.int64]  # The first column of each line, and then the end of the last.

    @classmethod
    def of(cls, songs: Timeline) -> "SongRuns":
        """The runs of the lines of `songs`."""
        runs = np.zeros((3, len(songs.pitch) + len(songs.bounds) + MOST_JOINED + COLUMNS), F)
        runs[0], bounds = BARRIER, np.empty_like(songs.bounds)
        _fill_runs(songs, *runs, bounds)
        pitch, seconds, start = runs[:, : bounds[-1] + COLUMNS]
        return cls(_joined(pitch, seconds, SONG_JOIN), start, bounds)


class Scanned(NamedTuple):
    """The places that a scan found, the `cost` of each, and the least cost in each line."""

    anchors: Anchors
    cost: Floats32
    line_cost: Floats32


def scan(heard: Heard, songs: SongRuns) -> Scanned:
    """The places in `songs` whose runs fit those of the query `heard` best: one or more a line.

    A line that is far too short for the hum has none.
    """
    time, pitch, seconds, _ = hum_runs(heard.spans, RUN_CHARGE)[:, : MOST_ROWS + 1].astype(F)
    moves = np.array(list(_moves(heard, pitch[:-1], seconds[:-1])), MOVE)
    ends = np.empty((2, songs.bounds[-1]), F)
    _scan(moves, songs.joined, np.zeros((MOST_JOINED + 1, 4, MOST_JOINED + COLUMNS), F), ends)
    line, last = _cheapest(ends[0], songs.bounds)
    cost, first = ends[0, last], last - ends[1, last].astype(np.int64)
    line_cost = np.full(len(songs.bounds) - 1, NEVER)
    np.minimum.at(line_cost, line, cost)
    # The first and last runs may be cut off, so only the stretch between them is timed.
    begins, sung = songs.start[first + 1], max(time[-2] - time[1], 0)
    written = np.maximum(songs.start[last] - begins, 0)
    tempo = np.clip((written + 0.2) / (sung + 0.2), 0.3, 3)
    middle, reach = np.full((2, len(line)), [[time[1] + sung / 2], [max(sung / 2, 0.5)]], F)
    anchors = Anchors(line, middle, begins + written / 2, tempo, reach, np.zeros_like(tempo))
    return Scanned(anchors, cost, line_cost)


def _moves(heard: Heard, pitch: Floats32, seconds: Floats32) -> Iterator[tuple[float, ...]]:
    """The fields of each `MOVE` for a hum whose runs have this `pitch` and these `seconds`."""
    lead = np.zeros(MOST_JOINED - 1, F)
    table = _joined(np.append(lead + BARRIER, pitch), np.append(lead, seconds), HUM_JOIN)
    lengths = seconds.tolist()
    for row, joined in enumerate(table[..., len(lead) :].transpose(2, 0, 1).tolist()):
        for sung, written in JOINS:
            first, charge = row + 1 - sung, joined[sung - 1][CHARGE]
            whole = first > 0 and row + 1 < len(lengths)  # The hum's ends may cut a run short.
            if charge > DEAREST_JOIN or (written > 1 and not whole):
                continue
            own = min(sum(lengths[first : row + 1]), LONG_RUN)
            key_gain = own / (own + min(sum(lengths[:first]), KEY_MEMORY))
            known = max(first - 1, 0) + WRITTEN_PACE * heard.has_tempo
            pace_gain = 1 / (1 + min(known, PACE_MEMORY))
            # An error counts for less while the key or the pace that it is judged by is unsure.
            pitch_weight = (PITCH_A_RUN + PITCH_A_SECOND * own) * (1 - key_gain)
            rhythm = RHYTHM * heard.has_rhythm * min(0.4 + 2 * own, 1) * (1 - pace_gain)
            timing = rhythm, rhythm * whole, pace_gain * whole
            yield row, sung, written, *joined[sung - 1], pitch_weight, key_gain, *timing


def _joined(pitch: Floats32, seconds: Floats32, charges: tuple[float, float]) -> Floats32:
    """Each run, alone and joined with the one or two before it. The first two must be barriers.

    The result is indexed `[runs - 1, column, last run]`. LENGTH is a logarithm.
    """
    table = np.zeros((MOST_JOINED, 3, len(pitch)), F)
    for more, (mean, length, charge) in enumerate(table[..., MOST_JOINED - 1 :]):
        _join(pitch, seconds, more, F(charges[0]), F(charges[1]), mean, length, charge)
    table[:, CHARGE, : MOST_JOINED - 1] = NEVER
    np.log(table[:, LENGTH] + F(LENGTH_SLACK), out=table[:, LENGTH])
    return table


@lean_kernel
def _join(
    pitch: Floats32,
    seconds: Floats32,
    more: int,
    a_run: float,
    for_straying: float,
    mean: Floats32,
    length: Floats32,
    charge: Floats32,
) -> None:
    """Join each run from the third on with `more` runs before it.

    Their pitch is a mean that is weighted by the cube of their lengths, so the longest dominates.
    """
    for at in range(len(mean)):
        p, q, r = pitch[at + 2], pitch[at + 1], pitch[at]
        a, b, c = seconds[at + 2], seconds[at + 1] * F(more > 0), seconds[at] * F(more > 1)
        shift = (b * b * b * (q - p) + c * c * c * (r - p)) / (a**3 + b**3 + c**3 + F(1e-9))
        stray = a * min(abs(shift), F(2)) + b * min(abs(q - p - shift), F(2))
        stray += c * min(abs(r - p - shift), F(2))
        barred = (p < 0) | ((q < 0) & (more > 0)) | ((r < 0) & (more > 1))
        mean[at], length[at] = p + shift, a + b + c
        charge[at] = NEVER if barred else F(more) * a_run + for_straying * stray


@lean_kernel
def _fill_runs(
    songs: Timeline, pitch: Floats32, seconds: Floats32, start: Floats32, bounds: NDArray[np.int64]
) -> None:
    column = bounds[0] = MOST_JOINED - 1
    for line in range(len(bounds) - 1):
        previous, column = BARRIER, column - 1
        for note in range(songs.bounds[line], songs.bounds[line + 1]):
            column += abs(songs.pitch[note] - previous) >= SAME_PITCH
            previous = pitch[column] = songs.pitch[note]
            seconds[column] += songs.seconds[note]
            start[column + 1] = songs.start[note] + songs.seconds[note]
        column = bounds[line + 1] = column + 2


@lean_kernel
def _scan(moves: NDArray[np.void], joined: Floats32, rows: Floats32, ends: Floats32) -> None:
    """Fill `ends` with the cost of the best path that ends in each column, and the runs before it.

    `rows` is a ring of the last few rows, indexed `[row, what a path carries, column]`.
    """
    overlap = MOST_JOINED * (moves[-1]["row"] + 1)  # No path is longer.
    for begin in range(0, ends.shape[1], COLUMNS - overlap):
        for at in range(rows.shape[2]):
            rows[0, COST, at] = rows[0, KEY, at] = rows[0, PACE, at] = 0
            rows[0, ORIGIN, at] = at + 1 - MOST_JOINED
        row, new = -1, rows[0]
        for move in moves:
            if move["row"] > row:
                row = move["row"]
                new = rows[(row + 1) % len(rows)]
                for at in range(rows.shape[2]):
                    new[COST, at] = NEVER
            old = rows[(row + 1 - move["sung"]) % len(rows)]
            _advance(move, joined[move["written"] - 1], begin, old, new)
        for at in range(overlap if begin else 0, min(COLUMNS, ends.shape[1] - begin)):
            ends[0, begin + at] = new[COST, MOST_JOINED + at]
            ends[1, begin + at] = at - new[ORIGIN, MOST_JOINED + at]


@helper
def _advance(move: np.void, written: Floats32, begin: int, old: Floats32, new: Floats32) -> None:
    """Make one move in the `COLUMNS` from `begin` on, and keep the paths that are best yet."""
    back, here = MOST_JOINED - move["written"], MOST_JOINED
    costs, keys, paces = old[COST, back:], old[KEY, back:], old[PACE, back:]
    new_costs, new_keys, new_paces = new[COST, here:], new[KEY, here:], new[PACE, here:]
    origins, new_origins = old[ORIGIN, back:], new[ORIGIN, here:]
    pitches, lengths = written[PITCH, begin:], written[LENGTH, begin:]
    charges = written[CHARGE, begin:]
    pitch, length, charge = move["pitch"], move["length"], move["charge"]
    weight, if_long, if_short = move["pitch_weight"], move["if_long"], move["if_short"]
    key_gain, pace_gain = move["key_gain"], move["pace_gain"]
    for at in range(len(new_costs)):
        key, pace, origin = keys[at], paces[at], origins[at]
        error, late = pitch - pitches[at] - key, length - lengths[at] - pace
        cost = costs[at] + charge + charges[at] + weight * min(abs(error), WORST_PITCH)
        cost += max(if_long * late, -if_short * late)
        if cost < new_costs[at]:
            new_costs[at], new_keys[at] = cost, key + key_gain * error
            new_paces[at], new_origins[at] = pace + pace_gain * late, origin


@kernel
def _cheapest(
    cost: Floats32, bounds: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The line and the column of the least `cost` in each `RUNS_A_PLACE` columns of each line."""
    most = len(bounds) + len(cost) // RUNS_A_PLACE
    lines, columns, count = np.empty(most, np.int64), np.empty(most, np.int64), 0
    for line in range(len(bounds) - 1):
        for first in range(bounds[line], bounds[line + 1], RUNS_A_PLACE):
            best, least = first, NEVER / 2
            for column in range(first, min(first + RUNS_A_PLACE, bounds[line + 1])):
                if cost[column] < least:
                    best, least = column, cost[column]
            lines[count], columns[count] = line, best
            count += int(least < NEVER / 2)
    return lines[:count], columns[:count]
