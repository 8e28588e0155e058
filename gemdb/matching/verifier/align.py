"""Align a hum with a place, note by note.

Each note of the song takes a span of the hum, at a cost for its error in pitch and in rhythm. Every
path carries its own key and pace, and moves them after each note, so that it follows a singer who
drifts. A note may be left unsung, and so may the hum's beginning and end, each at a charge.
"""

from typing import NamedTuple

import numpy as np

from gemdb.audio.spans import MOST_PIECES, Spans
from gemdb.dtw.jit import helper, lean_kernel
from gemdb.matching.verifier.values import NEVER, STEP, Anchors, F, Floats32, Heard, Paths, Rough
from gemdb.music.windows import Timeline, note_at

# Costs, fitted by coordinate descent on real hums to put the right song's place first.
PITCH_A_SECOND, PITCH_A_NOTE = F(3.0), F(0.3)  # For each semitone of error: per second, and once.
PITCH_SLACK = F(0.6)  # Semitones. An error of this size counts half, and a smaller one even less.
WORST_PITCH = F(2.5)  # No error counts as more semitones than this.
SCATTER = F(6.0)  # For each semitone-second that the hum strays within a span.
RHYTHM, RHYTHM_KNEE = F(10.0), F(0.35)  # For the relative error in length: squared, then linear.
RHYTHM_SLACK = F(0.18)  # Seconds added to both lengths, since short notes are timed worst.
BREATH = F(0.3)  # The share of a gap that may be hesitation.
CUT_SHORT = F(0.6)  # A note that ends early for a breath is charged this share.
NOTE = F(0.3)  # For each note that is sung.
ATTACK = F(3.0)  # A reward for a note that begins where the hum has an attack.
SKIP, SKIP_PITCH = F(1.5), F(2.0)  # For an unsung note, and for each semitone-second of it.
UNALIGNED = F(9.0)  # For each second of the hum that is left out.
KEY_MEMORY = F(0.5)  # Seconds: a note this long moves the key halfway to its own.
PACE_GAIN = F(0.25)  # The share of a note's error in length that moves the pace.

BEAM = F(7.0)  # A path this far behind the best at its cut is given up.
MOST_GROUPED = 3  # Notes that one span may stand for.
MOST_NOTES = 192  # One hum is aligned with at most this many notes of a song.
START_SLACK = 0.5  # Seconds by which the first note may lie off the rough alignment's start.
LATEST_START = 0.3  # The share of the hum that may be left out before its first note.

# The columns of the tables in `Scratchpad`: of `spans`, of `groups` and of `states`. SHORTFALL
# weighs a note that is sung too short, and FIXED is the part of a span's cost that no note changes.
# CAME_BY encodes the pieces and notes of a path's last step, and is -1 where a path begins.
SUNG, GAP, SHORTFALL, PITCH, WEIGHT, FIXED, KEY_GAIN = range(7)
GROUP_PITCH, SECONDS, CHARGE, MAIN, REST = range(5)
COST, KEY, PACE, CAME_BY = range(4)


class Scratchpad(NamedTuple):
    """The tables that the kernel works in. `states` has the best path to each note and cut."""

    spans: Floats32  # [cut, column, pieces - 1]
    unaligned: Floats32  # [cut]: the charge for leaving out the hum before it.
    groups: Floats32  # [note, notes - 1, column]
    states: Floats32  # [note, column, cut]
    rhythm: np.float32  # The weight of errors in rhythm.


def align_notes(heard: Heard, songs: Timeline, anchors: Anchors, rough: Rough) -> Paths:
    """The cheapest alignment of the query `heard` at each of the `anchors`.

    `songs` holds the lines that they lie in, and `rough` gives each place's starting time and key.
    """
    spans, places = heard.spans, len(anchors.line)
    cuts = len(spans.time)
    work = Scratchpad(
        _span_table(spans, heard.cut_in),
        np.cumsum([0, *(UNALIGNED * spans.weight[:-1, 0])], dtype=F),
        np.empty((MOST_NOTES, MOST_GROUPED, 5), F),
        np.zeros((MOST_NOTES + 1, 4, cuts + MOST_PIECES), F),
        RHYTHM * F(heard.has_rhythm),
    )
    # The rough alignment's start gives a second opinion on the tempo, if it is far enough away.
    implied = (anchors.song_time - rough.start) / np.maximum(anchors.hum_time, 1)
    tempo = anchors.tempo + 0.4 * (anchors.hum_time > 1) * (implied - anchors.tempo)
    anchors = anchors._replace(tempo=np.maximum(tempo, 0.8 * anchors.tempo).astype(F))
    paths = Paths(
        np.empty(places * cuts, STEP), np.zeros(places + 1, np.int64), np.empty(places, F)
    )
    _align(spans, songs, anchors, rough, work, paths)
    return paths._replace(steps=paths.steps[: paths.bounds[-1]])


def _span_table(spans: Spans, cut_in: bool) -> Floats32:
    """All that a step's cost needs of the hum, laid out so that one vector holds every span."""
    end = len(spans.time) - 1
    beyond = np.arange(end + 1)[:, None] + np.arange(1, MOST_PIECES + 1)
    last = np.minimum(beyond, end)
    gap = spans.gap[last]
    # The recording may have stopped within the last note, or begun within the first.
    shortfall = np.where(last == end, 0, np.where(gap > 0.15, CUT_SHORT, 1))
    shortfall[0] *= not cut_in
    fixed = SCATTER * spans.scatter + (NOTE - ATTACK * spans.attack)[:, None]
    columns = (
        *(spans.time[last] - spans.time[:, None], BREATH * gap, shortfall, spans.pitch),
        PITCH_A_SECOND * spans.weight + PITCH_A_NOTE,
        np.where(beyond > end, NEVER, fixed),
        spans.weight / (spans.weight + KEY_MEMORY),
    )
    return np.stack(columns, axis=1, dtype=F)


@lean_kernel
def _align(
    spans: Spans, songs: Timeline, anchors: Anchors, rough: Rough, work: Scratchpad, paths: Paths
) -> None:
    time, states, end = spans.time, work.states, len(spans.time) - 1
    for place in range(len(anchors.line)):
        line, tempo, start = anchors.line[place], anchors.tempo[place], rough.start[place]
        first = note_at(songs, line, start - START_SLACK * tempo)
        last = note_at(songs, line, max(start, 0) + 1.5 * tempo * (time[end] + 1))
        count = min(last + 1 - first, MOST_NOTES)
        _group_notes(songs, first, count, tempo, work.groups)
        for note in range(count + 1):
            for cut in range(end + 1):
                states[note, COST, cut] = NEVER
        best, best_cut, best_note, reached = NEVER, 0, 0, 0
        for cut in range(end + 1):
            if cut == 0 or (time[cut] <= LATEST_START * time[end] and spans.attack[cut] > 0.5):
                low = note_at(songs, line, start + (time[cut] - START_SLACK) * tempo) - first
                high = note_at(songs, line, start + (time[cut] + START_SLACK) * tempo) - first
                fresh = work.unaligned[cut] + np.float32(cut > 0)
                for note in range(max(low, 0) if cut else 0, min(high + 1, count)):
                    if fresh < states[note, COST, cut]:
                        states[note, COST, cut], states[note, KEY, cut] = fresh, rough.key[place]
                        states[note, PACE, cut], states[note, CAME_BY, cut] = 1 / tempo, -1
                        reached = max(reached, note)
            least = NEVER / 2
            for note in range(reached + 1):
                least = min(least, states[note, COST, cut])
            for note in range(reached + 1):
                cost = states[note, COST, cut]
                if cost > least + BEAM:
                    continue
                cost += work.unaligned[end] - work.unaligned[cut] + F(cut < end)
                if cost < best and states[note, CAME_BY, cut] >= 0:
                    best, best_cut, best_note = cost, cut, note
                for more in range(min(MOST_GROUPED, count - note) if cut < end else 0):
                    if states[note, COST, cut] + work.groups[note, more, CHARGE] > least + BEAM:
                        break
                    _extend(work, cut, note, more)
                    reached = max(reached, note + more + 1)
        paths.cost[place] = best
        _trace(work, first, best_cut, best_note, paths, place)


@helper
def _group_notes(songs: Timeline, first: int, count: int, tempo: float, groups: Floats32) -> None:
    """One span may stand for a few notes: the longest is sung, and the others are charged for."""
    for note in range(count):
        seconds, main = F(0), first + note
        for more in range(min(MOST_GROUPED, count - note)):
            last = first + note + more
            seconds += songs.seconds[last]
            main = last if songs.seconds[last] > F(1.1) * songs.seconds[main] else main
            charge = F(0)
            for other in range(first + note, last + 1):
                off = min(abs(songs.pitch[other] - songs.pitch[main]), F(3))
                length = songs.seconds[other] / tempo * F(other != main)
                charge += SKIP * min(F(5) * length, F(1)) + SKIP_PITCH * off * length
                charge += NEVER * F((off > 0.5) & (length > 0.33))  # No ornament is this long.
            group = groups[note, more]
            group[GROUP_PITCH], group[SECONDS], group[CHARGE] = songs.pitch[main], seconds, charge
            group[MAIN], group[REST] = main - first, songs.rest[last]


@helper
def _extend(work: Scratchpad, cut: int, note: int, more: int) -> None:
    """Give `more + 1` notes each of the spans from `cut`, and keep the paths that are best yet."""
    group, span, here = work.groups[note, more], work.spans[cut], work.states[note]
    cost, key, pace = here[COST, cut] + group[CHARGE], here[KEY, cut], here[PACE, cut]
    written, rest, target = group[SECONDS] * pace, group[REST] * pace, group[GROUP_PITCH] + key
    there, rhythm = work.states[note + more + 1], work.rhythm
    for pieces in range(span.shape[1]):
        sung = span[SUNG, pieces]
        over = max(sung - written - span[GAP, pieces], F(0))
        over += min(sung - written + rest, F(0)) * span[SHORTFALL, pieces]
        late = F(2) * over / (sung + written + RHYTHM_SLACK)
        error = span[PITCH, pieces] - target
        total = cost + span[FIXED, pieces] + rhythm * abs(late) * min(abs(late), RHYTHM_KNEE)
        total += span[WEIGHT, pieces] * min(error * error / (abs(error) + PITCH_SLACK), WORST_PITCH)
        new_key = key + span[KEY_GAIN, pieces] * min(max(error, F(-1.5)), F(1.5))
        change = PACE_GAIN * min(max(late, F(-0.4)), F(0.4)) * min(F(2.5) * sung, F(1))
        at = np.uint64(cut + 1 + pieces)
        if total < there[COST, at]:
            there[COST, at], there[KEY, at], there[PACE, at] = total, new_key, pace + pace * change
            there[CAME_BY, at] = np.int32(pieces * MOST_GROUPED + more)


@helper
def _trace(work: Scratchpad, first: int, cut: int, note: int, paths: Paths, place: int) -> None:
    """Write the path that ends at this cut and note: backwards, then turned around."""
    begin = end = paths.bounds[place]
    while work.states[note, CAME_BY, cut] >= 0:
        pieces, more = divmod(int(work.states[note, CAME_BY, cut]), MOST_GROUPED)
        step = paths.steps[end]
        step["last"], step["count"] = cut, more + 1
        cut, note, end = cut - pieces - 1, note - more - 1, end + 1
        step["first"], step["note"] = cut, first + note
        step["main"] = first + int(work.groups[note, more, MAIN])
    spare = len(paths.steps) - 1  # A path has fewer steps than cuts, so the last is never used.
    for at in range((end - begin) // 2):
        paths.steps[spare] = paths.steps[begin + at]
        paths.steps[begin + at] = paths.steps[end - 1 - at]
        paths.steps[end - 1 - at] = paths.steps[spare]
    paths.bounds[place + 1] = end
