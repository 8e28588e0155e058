"""Skim a large catalogue: compare the hum's runs with the sketch of every line, 64 runs at once.

The index misses a song unless the hum has one of its windows right, and among a million songs a
window is seldom enough to tell it from the others. The skim weighs the whole hum. It is dynamic
programming like the scan, but on bytes, and it keeps no key or pace: it compares only the interval
and the ratio of lengths from each run to the next. That is cruder, and over ten times as quick.

The hum is cut into runs in three ways, so its runs form a graph. A *hop* is an edge of that graph.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.audio.spans import Spans
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.dtw.lanes import at_most, broadcast, load, maximum, minimum, store
from gemdb.dtw.ldtw import aligned
from gemdb.dtw.machine import first_bits, pointer, take_bit
from gemdb.dtw.metric import BYTE_LANES
from gemdb.index.owners import bitmap, holds
from gemdb.matching.verifier.values import Heard
from gemdb.songs.search.queries import hum_runs
from gemdb.songs.sketches import (
    LENGTH_SLACK,
    LEVEL,
    STEPS_A_DOUBLING,
    STEPS_A_SEMITONE,
    LoadedSketches,
)

Bytes = NDArray[np.uint8]

# Costs, in the steps of a sketch. They were fitted by coordinate descent on real hums, to put the
# right line among the first few thousand of a million.
CUTS = (0.026, 0.05, 0.14)  # The fine, middle and coarse way of cutting the hum: see `hum_runs`.
COARSE_RUN = 18  # For a run that only the coarse cut has.
PITCH_LEEWAY = 0.5  # An interval may be this far off at no cost.
LEEWAY_IF_SHORT = 0.5  # Divided by the seconds of an interval's shorter run, this is added leeway.
RATIO_LEEWAY = 2  # A ratio of lengths may be this far off at no cost.
WORST_HOP = 24  # The most that a hop costs, apart from its charge, unless it skips a song's run.
# A run of the hum may be a slide or a slip, which a hop skips. The charge grows with its seconds,
# with its semitones outside the runs around it, and with the attack of the run that follows.
HUM_SKIP, SKIP_A_SECOND, SKIP_A_SEMITONE, SKIP_AN_ATTACK = 4, 20, 1.5, 3
# A run is skipped only if its neighbours are over this many semitones apart. Otherwise the three
# are more likely one run.
LEAST_STEP = 1.5
DEAREST_SKIP = 17  # A skip with this charge or more is not tried, which saves time.
SONG_SKIP = 21  # For skipping a run of the song that is as long as its longer neighbour.
MID_LINE = 16  # For beginning anywhere but at the start of a line.
OVERHANG_A_SECOND = 28  # For each second that the hum goes on after the line has ended.

MOST_RUNS = 24  # A hum's later runs are left out. These are enough to tell its song.
COLUMNS = 1024  # Runs of the songs that are compared together, so that the rows stay in the cache.
# A row of costs begins with a vector that is carried over from the previous `COLUMNS`, so that a
# path can cross from those into these.
ROW_BYTES = BYTE_LANES + COLUMNS
NEVER = 255  # The cost of an impossible path. Sums and differences of bytes stop at 255 and at 0.
# What is known of each column, which is a run of a song:
# - INTERVAL and RATIO are those of its sketch.
# - TWO_INTERVALS and SKIP_CHARGE are the interval and the charge if the run before it is skipped.
# - BARRIER is `NEVER` where a line starts, since no hop may lead there from another line.
# - ENTRY is the charge for beginning a path there.
# - EXIT is 0 at a line's last run, where a path may end before the hum does, and else `NEVER`.
INTERVAL, RATIO, TWO_INTERVALS, SKIP_CHARGE, BARRIER, ENTRY, EXIT = range(7)

# A hop leads from the run of the hum in row `source` to that in row `target`. Row 0 is the first
# run and the last row the last. A hop costs as much as the song's interval lies outside `low` to
# `high`, and its ratio outside `shortest` to `longest`, up to `most`. A hop's own charge is paid by
# narrowing the interval's bounds, which may leave `low` above `high`.
HOP = np.dtype(
    [
        (name, np.uint8)
        for name in ("source", "target", "low", "high", "shortest", "longest", "most")
    ]
)


class Skimmed(NamedTuple):
    """The `owners` of some lines in rising order, and the `costs` that the skim found for them.

    `compared` is the number of lines that they were chosen from.
    """

    owners: NDArray[np.int64]
    costs: Bytes
    compared: int

    @classmethod
    def join(cls, parts: Iterable["Skimmed"]) -> "Skimmed":
        """The lines of one or more `parts`, which have none in common."""
        *columns, compared = zip(*parts, strict=True)
        owners, costs = map(np.concatenate, columns)
        order = np.argsort(owners)
        return cls(owners[order], costs[order], sum(compared))

    def best(self, count: int) -> "Skimmed":
        """The `count` lines that cost least. Ties go to the earlier."""
        kept = np.sort(np.argsort(self.costs, stable=True)[:count])
        return Skimmed(self.owners[kept], self.costs[kept], self.compared)


class HumGraph(NamedTuple):
    """A hum's `hops`, each after all that lead to its source.

    For each row, `exits` has the charge for a path whose line ends at that run of the hum.
    """

    hops: NDArray[np.void]
    exits: Bytes


class _Run(NamedTuple):
    """A run of the hum from second `start` to `end`, with the `charge` for a hop to it."""

    start: float
    end: float
    pitch: float
    attack: float
    charge: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


def hum_graph(heard: Heard) -> HumGraph:
    """The graph of a query's runs. A query of one run has no hops."""
    runs, end = _runs(heard.spans)
    inner = [run for run in runs if run.start > runs[0].start and run.end < end]
    rows = {run: row for row, run in enumerate(inner, 1)}
    hops = [
        (rows.get(one, 0), rows.get(other, len(rows) + 1), *_bounds(heard, one, other, charge, end))
        for (one, other), charge in _hop_charges(runs).items()
    ]
    hops.sort(key=itemgetter(1))
    exits = [NEVER, *(OVERHANG_A_SECOND * (end - run.end) for run in inner), NEVER]
    table = _bytes(hops).reshape(-1, HOP.itemsize).view(HOP)[:, 0]
    return HumGraph(table, _bytes(exits))


def _runs(spans: Spans) -> tuple[list[_Run], float]:
    """The runs of all cuts in the order of time, and the second at which the skim leaves off."""
    fine, middle, coarse = (hum_runs(spans, charge)[:2].tolist() for charge in CUTS)
    end = middle[0][: MOST_RUNS + 1][-1]
    attacks = dict(zip(spans.time.tolist(), spans.attack.tolist(), strict=True))
    runs = {
        span: _Run(*span, pitch, attacks[span[0]], charge)
        for (times, pitches), charge in ((coarse, COARSE_RUN), (middle, 0), (fine, 0))
        for span, pitch in zip(pairwise(times), pitches, strict=False)
        if span[0] < end
    }
    return sorted(runs.values()), end


def _hop_charges(runs: list[_Run]) -> dict[tuple[_Run, _Run], float]:
    """The pairs of `runs` that may stand for two runs in a row of a song, each with its charge."""
    starting = defaultdict(list)
    for run in runs:
        starting[run.start].append(run)
    charges: dict[tuple[_Run, _Run], float] = {}
    for one in runs:
        for following in starting[one.end]:
            charges[one, following] = following.charge
            for other in starting[following.end]:
                low, high = sorted((one.pitch, other.pitch))
                outside = min(max(low - following.pitch, following.pitch - high, 0), 2)
                charge = HUM_SKIP + SKIP_A_SECOND * following.seconds + SKIP_A_SEMITONE * outside
                charge += SKIP_AN_ATTACK * other.attack + other.charge
                if high - low > LEAST_STEP and charge < charges.get((one, other), DEAREST_SKIP):
                    charges[one, other] = charge
    return charges


def _bounds(heard: Heard, one: _Run, other: _Run, charge: float, end: float) -> tuple[float, ...]:
    """The fields of a `HOP` from `low` on. The last run, which passes `end`, may be cut short."""
    interval = LEVEL + STEPS_A_SEMITONE * (other.pitch - one.pitch)
    leeway = PITCH_LEEWAY + LEEWAY_IF_SHORT / min(one.seconds, other.seconds) - charge
    after = other.seconds + (other.start - one.end) / 2  # With half of any run that is skipped.
    ratio = math.log2((after + LENGTH_SLACK) / (one.seconds + LENGTH_SLACK))
    ratio, give = LEVEL + STEPS_A_DOUBLING * ratio, RATIO_LEEWAY if heard.has_rhythm else NEVER
    longest = ratio + give if other.end < end else NEVER
    return interval - leeway, interval + leeway, ratio - give, longest, WORST_HOP + charge


def _bytes(values: ArrayLike) -> Bytes:
    return np.clip(np.rint(values), 0, NEVER).astype(np.uint8)


class _Ranking(NamedTuple):
    """The least cost so far in each line, and a `histogram` of those, to find the `k` best.

    A line that is not wanted starts at no cost, so nothing improves on it and it is never counted.
    """

    costs: Bytes
    histogram: NDArray[np.int64]
    k: int


def skim(
    graph: HumGraph, sketches: LoadedSketches, count: int, only: NDArray[np.int64] | None
) -> Skimmed:
    """The `count` lines with the cheapest paths through a hum's `graph`, of all or `only` these."""
    owners = sketches.owners
    wanted = np.full(len(owners), True) if only is None else holds(bitmap(only), owners)
    ranking = _Ranking(wanted * np.uint8(NEVER), np.zeros(NEVER + 1, np.int64), count)
    columns = aligned((EXIT + 1, COLUMNS), np.uint8)
    rows = aligned((len(graph.exits), ROW_BYTES), np.uint8)
    _skim(graph, sketches.addresses, columns, rows, ranking)
    found = np.flatnonzero(wanted & (ranking.costs < NEVER))
    return Skimmed(owners[found], ranking.costs[found], int(np.count_nonzero(wanted))).best(count)


@lean_kernel
def _skim(
    graph: HumGraph, chunks: NDArray[np.void], columns: Bytes, rows: Bytes, ranking: _Ranking
) -> None:
    """Enter in `ranking` each path that costs less than the k-th best line so far.

    That cost is `to_beat`, and `leaders` counts the lines that cost less. `rows` has a row for each
    run of the hum, with the cost of the cheapest path that puts this run on each column.
    """
    to_beat, leaders, first_line, never = NEVER, 0, 0, broadcast(np.uint8(NEVER))
    for chunk in chunks:
        runs = pointer(chunk["runs"], np.int32)
        line, line_end = first_line, runs[0]
        for first in range(0, chunk["run_count"], COLUMNS):
            size = min(COLUMNS, chunk["run_count"] - first)
            _unpack(chunk["intervals"] + first, chunk["ratios"] + first, size, columns)
            # Paths begin in row 0, and reach the last row by hops or by leaving at a line's end.
            for row in range(len(rows)):
                store(rows[row], 0, load(rows[row], COLUMNS))
                for at in range(0, COLUMNS, BYTE_LANES):
                    store(rows[row], BYTE_LANES + at, never if row else load(columns[ENTRY], at))
            for hop in graph.hops:
                _advance(hop, columns, rows[hop["source"]], rows[hop["target"]])
            for row in range(len(rows)):
                if graph.exits[row] < to_beat:
                    _leave(graph.exits[row], columns, rows[row], rows[-1])
            # Few paths are cheap enough to count, so only those are traced to their lines.
            for at in range(0, size if to_beat else 0, BYTE_LANES):
                better = at_most(load(rows[-1], BYTE_LANES + at), np.uint8(to_beat - 1))
                better &= first_bits(min(size - at, BYTE_LANES))
                while better:
                    lane, better = take_bit(better)
                    while line_end <= first + at + lane:
                        line += 1
                        line_end += runs[line - first_line]
                    cost, before = rows[-1, BYTE_LANES + at + lane], ranking.costs[line]
                    if cost < before:
                        ranking.costs[line] = cost
                        ranking.histogram[before] -= 1
                        ranking.histogram[cost] += 1
                        leaders += before >= to_beat
            while leaders >= ranking.k:
                to_beat -= 1
                leaders -= ranking.histogram[to_beat]
        first_line += chunk["line_count"]


@helper
def _unpack(intervals: int, ratios: int, count: int, columns: Bytes) -> None:
    """Fill `columns` from the sketches at these addresses."""
    level, never = broadcast(np.uint8(LEVEL)), broadcast(np.uint8(NEVER))
    interval_at, ratio_at = pointer(intervals, np.uint8), pointer(ratios, np.uint8)
    for at in range(0, count, BYTE_LANES):
        interval, earlier = load(interval_at, at), load(interval_at, at - 1)
        ratio, barrier = load(ratio_at, at), _barrier(interval)
        # The shorter a run is beside the longer of its neighbours, the less it costs to skip.
        length = minimum(load(ratio_at, at - 1), never - ratio)
        charge = length - broadcast(np.uint8(LEVEL - SONG_SKIP)) + _barrier(earlier)
        store(columns[INTERVAL], at, interval)
        store(columns[RATIO], at, ratio)
        # Only one of these two differences is above 0, since a byte stops there.
        store(columns[TWO_INTERVALS], at, interval + (earlier - level) - (level - earlier))
        store(columns[SKIP_CHARGE], at, charge)
        store(columns[BARRIER], at, barrier)
        store(columns[ENTRY], at, broadcast(np.uint8(MID_LINE)) - barrier)
        store(columns[EXIT], at, never - _barrier(load(interval_at, at + 1)))


@helper
def _barrier(intervals: Any) -> Any:
    """`NEVER` in the lanes where a line starts, and else zero."""
    return (broadcast(np.uint8(1)) - intervals) * broadcast(np.uint8(NEVER))


@helper
def _advance(hop: np.void, columns: Bytes, source: Bytes, target: Bytes) -> None:
    """Make a hop to every column: from the song's run before it, or from the one before that."""
    low, high, most = broadcast(hop["low"]), broadcast(hop["high"]), broadcast(hop["most"])
    shortest, longest = broadcast(hop["shortest"]), broadcast(hop["longest"])
    for at in range(0, COLUMNS, BYTE_LANES):
        error = _outside(load(columns[INTERVAL], at), low, high)
        error = minimum(error + _outside(load(columns[RATIO], at), shortest, longest), most)
        cost = error + load(source, BYTE_LANES + at - 1)
        error = _outside(load(columns[TWO_INTERVALS], at), low, high)
        error = error + load(columns[SKIP_CHARGE], at)
        cost = minimum(cost, error + load(source, BYTE_LANES + at - 2))
        cost = maximum(cost, load(columns[BARRIER], at))
        store(target, BYTE_LANES + at, minimum(cost, load(target, BYTE_LANES + at)))


@helper
def _outside(values: Any, low: Any, high: Any) -> Any:
    """How far each of `values` lies above `high` or below `low`."""
    return maximum(values - high, low - values)


@helper
def _leave(charge: int, columns: Bytes, source: Bytes, last: Bytes) -> None:
    """Let the paths in the row `source` that have reached a line's end go on to the `last` row."""
    for at in range(0, COLUMNS, BYTE_LANES):
        cost = load(source, BYTE_LANES + at) + load(columns[EXIT], at) + broadcast(charge)
        store(last, BYTE_LANES + at, minimum(cost, load(last, BYTE_LANES + at)))
