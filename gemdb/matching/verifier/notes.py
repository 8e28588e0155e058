"""Describe each aligned note: how its pitch, rhythm and attack agree with the hum.

Every array has an entry for each step of each path. Signs of intervals and errors are kept where
they say something: singers shrink leaps, scoop up to notes and cut long ones short.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.matching.verifier.align import MOST_GROUPED
from gemdb.matching.verifier.values import Anchors, Floats32, Heard, Paths
from gemdb.music.windows import Timeline

Columns = dict[str, Floats32]

NEIGHBOURS = 4  # On each side, that set a note's local key and pace.
LENGTH_SLACK = 0.05  # Seconds added to lengths before they are compared.


class Description(NamedTuple):
    """Named columns of numbers that describe some alignments."""

    features: Columns  # Of each step, for the network.
    measures: Columns  # Of each place.


class Steps:
    """The steps of all paths, with sums and neighbours that stay within a path."""

    def __init__(self, heard: Heard, songs: Timeline, paths: Paths):
        self.spans, self.songs = heard.spans, songs
        self.first, self.last, self.note, self.count, self.main = (
            paths.steps[name].copy() for name in ("first", "last", "note", "count", "main")
        )
        self.begins, self.ends = paths.bounds[:-1], paths.bounds[1:] - 1
        self.sizes = np.diff(paths.bounds)
        self.has_previous, self.has_next = np.ones((2, len(paths.steps)), np.float32)
        self.has_previous[self.begins] = self.has_next[self.ends] = 0
        span = self.first, self.last - self.first - 1
        self.sung, self.weight = self.spans.pitch[span], self.spans.weight[span]
        self.scatter = self.spans.scatter[span]
        self.seconds = self.spans.time[self.last] - self.spans.time[self.first]
        self.written = songs.pitch[self.main]
        self.interval = (self.written - self.previous(self.written)) * self.has_previous
        self.tail = self.note + self.count - 1

    def total(self, values: Floats32) -> Floats32:
        """The sum over each path of `values`, which has an entry for each step."""
        return np.add.reduceat(values, self.begins)

    def mean(self, values: Floats32, weights: Floats32, prior: float = 1e-3) -> Floats32:
        """Each path's weighted mean, drawn towards 0 as if by a value of weight `prior`."""
        return self.total(values * weights) / (self.total(weights) + prior)

    def each(self, of_paths: Floats32) -> Floats32:
        """Repeat a value of each path for all of its steps."""
        return np.repeat(of_paths, self.sizes)

    def previous(self, values: Floats32) -> Floats32:
        """Each step's value at the step before it, or 0 at the start of a path."""
        return np.concatenate([values[..., -1:], values[..., :-1]], axis=-1) * self.has_previous

    def next(self, values: Floats32) -> Floats32:
        """Each step's value at the step after it, or 0 at the end of a path."""
        return np.concatenate([values[..., 1:], values[..., :1]], axis=-1) * self.has_next

    def around(self, values: Floats32, weights: Floats32, decay: float, prior: float) -> Floats32:
        """The weighted mean of the `values` of each step's neighbours, without the step itself.

        A weight shrinks by the factor `decay` with each step of distance. `prior` is as for `mean`.
        """
        own = np.array([values * weights, weights], np.float32)
        before = after = np.zeros_like(own)
        fade = np.float32(decay)
        for _ in range(NEIGHBOURS):
            before, after = self.previous(own + fade * before), self.next(own + fade * after)
        moment, total = before + after
        return moment / (total + prior)


def describe_notes(heard: Heard, songs: Timeline, anchors: Anchors, paths: Paths) -> Description:
    """Describe the alignments `paths` of the query `heard` at the `anchors` in `songs`.

    The result has the network's inputs for each step, and the measures of each place, by name.
    """
    steps = Steps(heard, songs, paths)
    pitch = _pitch(steps)
    rhythm, pace = _rhythm(steps, anchors, heard)
    features = pitch.features | rhythm.features | _articulation(steps, pace)
    spans, first_note = heard.spans, steps.note[steps.begins]
    opening = first_note == songs.bounds[anchors.line]
    features |= _setting(steps, heard, opening, pace)
    before = np.cumsum([0, *spans.weight[:-1, 0]], dtype=np.float32)
    measures = {
        "align_cost": paths.cost / heard.hum.seconds,
        "align_total": paths.cost,
        "unaligned_start": before[steps.first[steps.begins]],
        "unaligned_end": before[-1] - before[steps.last[steps.ends]],
        "opening": opening.astype(np.float32),
        "rest_before": np.minimum(np.where(opening, 1, songs.rest[first_note - 1]), 0.5),
    }
    return Description(features, measures | pitch.measures | rhythm.measures)


def _squash(values: Floats32, unit: float) -> Floats32:
    """Linear up to about `unit`, and logarithmic beyond."""
    return np.copysign(np.log1p(np.abs(values) / unit), values)


def _pitch(steps: Steps) -> Description:
    """Errors of pitch, judged in three ways.

    They are against one key for the whole path; against that key after fitting the singer's drift
    and the size of their intervals; and against the key of the neighbouring notes.
    """
    trust = np.sqrt(steps.weight) + 0.01
    in_key = steps.sung - steps.written
    in_key -= steps.each(steps.mean(in_key, trust))
    for _ in range(2):
        in_key -= steps.each(steps.mean(in_key, trust / (1 + in_key**2)))
    robust, fitted = trust / (1 + in_key**2 / 4), in_key
    time = steps.spans.time[steps.first] + steps.seconds / 2
    for cause, ridge in ((steps.written, 8), (time, 4)):
        cause = cause - steps.each(steps.mean(cause, robust))
        slope = steps.total(robust * cause * fitted) / (steps.total(robust * cause**2) + ridge)
        fitted = fitted - steps.each(slope) * cause
    local = fitted - steps.around(fitted, robust, decay=0.65, prior=0.3)

    leap = (steps.sung - steps.previous(steps.sung)) * steps.has_previous
    error, leap_error = _squash(local, 0.7), _squash(leap - steps.interval, 0.7)
    overshoot, leap = leap_error * np.sign(steps.interval), _squash(leap, 1)
    features = {
        "pitch_error": np.abs(error),
        "sharpness": error,
        "previous_pitch_error": steps.previous(np.abs(error)),
        "next_pitch_error": steps.next(np.abs(error)),
        "key_error": np.abs(_squash(in_key, 0.7)),
        "fitted_error": np.abs(_squash(fitted, 0.7)),
        "octave_error": 1 / (1 + (np.abs(in_key) - 12) ** 2),
        "leap": leap,
        "previous_leap": steps.previous(leap),
        "leap_size": np.abs(leap),
        "next_leap_size": steps.next(np.abs(leap)),
        "leap_error": np.abs(leap_error),
        "next_leap_error": steps.next(np.abs(leap_error)),
        "overshoot": overshoot,
        "next_overshoot": steps.next(overshoot),
    }
    measures = {
        "melody_error": steps.mean(np.minimum(np.abs(local), 3), trust),
        "key_error": steps.mean(np.minimum(np.abs(in_key), 3), trust),
    }
    return Description(features, measures)


def _rhythm(steps: Steps, anchors: Anchors, heard: Heard) -> tuple[Description, Floats32]:
    """Errors of length, against one tempo and against the neighbours' tempo.

    Also returns each step's pace: the seconds of the hum for one second of the song.
    """
    songs, seconds, whole = steps.songs, steps.seconds, steps.has_next  # The last may be cut off.
    written = songs.start[steps.tail] + songs.seconds[steps.tail] - songs.start[steps.note]
    if heard.cut_in:
        whole = whole * steps.has_previous
    length = np.log(seconds + LENGTH_SLACK)
    trust = whole * np.minimum(seconds, 0.6) / (1 + 6 * steps.spans.gap[steps.last])
    pace = steps.total(seconds * whole) + 0.1
    pace /= steps.total(written * whole) + 0.1 * anchors.tempo
    for _ in range(2):
        late = length - np.log(written * steps.each(pace) + LENGTH_SLACK)
        pace *= np.exp(steps.mean(late, trust / (1 + 9 * late**2), prior=0.05))
    expected = written * steps.each(pace)
    late = length - np.log(expected + LENGTH_SLACK)
    judged = ((whole > 0) | (late > 0)) & heard.has_rhythm
    local = (late - steps.around(np.clip(late, -0.5, 0.5), trust, decay=0.75, prior=0.4)) * judged
    # A misplaced cut makes one note long and the next short, but leaves the pair right.
    excess = (seconds - expected) * whole * heard.has_rhythm
    pair = (excess + steps.next(excess)) / (seconds + steps.next(seconds))
    lateness = _squash(local, 0.2)
    features = {
        "lateness": lateness,
        "rhythm_error": np.abs(lateness),
        "previous_lateness": steps.previous(lateness),
        "next_lateness": steps.next(lateness),
        "tempo_error": np.abs(_squash(late * judged, 0.2)),
        "pair_error": np.abs(_squash(pair, 0.2)),
        "length": length + 1,
        "previous_length": steps.previous(length + 1),
        "no_rhythm": np.full_like(length, not heard.has_rhythm),
    }
    measures = {
        "rhythm_error": steps.mean(np.minimum(np.abs(local), 1), trust),
        "tempo": np.abs(np.log2(pace)) * heard.has_tempo,
    }
    return Description(features, measures), steps.each(pace)


def _articulation(steps: Steps, pace: Floats32) -> Columns:
    """Whether notes begin and end where the hum has attacks and gaps, and what was left unsung."""
    spans, songs = steps.spans, steps.songs
    attacks = np.cumsum(spans.attack**2)
    skipped = repeated = np.zeros_like(pace)
    for offset in range(MOST_GROUPED):
        note = np.minimum(steps.note + offset, steps.tail)
        seconds = songs.seconds[note] * pace * ((offset < steps.count) & (note != steps.main))
        off = np.minimum(np.abs(songs.pitch[note] - steps.written), 3)
        skipped = skipped + off * seconds
        repeated = repeated + (off < 0.5) * np.minimum(seconds, 0.5)
    # Someone who sings legato attacks no note, and that says nothing against any song.
    moves = np.minimum(np.abs(spans.step), 2)
    return {
        "articulation": np.full_like(pace, 2 * (moves @ spans.attack) / (moves.sum() + 1)),
        "attack": 2 * spans.attack[steps.first],
        "next_attack": 2 * spans.attack[steps.last],
        "attacks_within": _squash(attacks[steps.last - 1] - attacks[steps.first], 0.3),
        "step_along": _squash(spans.step[steps.first] * np.sign(steps.interval), 1),
        "is_repeat": (np.abs(steps.interval) < 0.5) * steps.has_previous,
        "weight": 2 * np.sqrt(steps.weight),
        "scatter": _squash(steps.scatter, 0.1),
        "mean_scatter": _squash(steps.scatter / (steps.weight + 0.02), 0.3),
        "gap_before": _squash(spans.gap[steps.first], 0.1),
        "gap_after": _squash(spans.gap[steps.last], 0.1),
        "rest_after": _squash(songs.rest[steps.tail] * pace, 0.15) * steps.has_next,
        "unsung_notes": (steps.count - 1).astype(np.float32),
        "unsung_pitch": _squash(skipped, 0.2),
        "unsung_repeats": 4 * repeated,
        "is_first": 1 - steps.has_previous,
        "is_last": 1 - steps.has_next,
    }


def _setting(steps: Steps, heard: Heard, opening: NDArray[np.bool_], pace: Floats32) -> Columns:
    """What kind of query and line these are, and whether the hum begins where a phrase might.

    `opening` says for each path whether it begins on its line's first note.
    """
    is_first, at_opening = 1 - steps.has_previous, steps.each(opening.astype(np.float32))
    # Written pitches are whole numbers. Those of a recording are not, and hold errors of their own.
    transcribed = steps.total(np.abs(steps.written - np.rint(steps.written))) > 0
    pause = np.where(at_opening, 2, np.minimum(steps.songs.seconds[steps.note - 1] * pace, 2))
    return {
        "typed": np.full_like(pace, not heard.has_tempo),
        "transcribed": steps.each(transcribed.astype(np.float32)),
        "cut_in": is_first * heard.cut_in,
        "opening": is_first * at_opening,
        "pause_before": is_first * _squash(pause, 0.3),
    }
