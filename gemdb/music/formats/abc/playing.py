"""From the voices of an ABC tune, as written, to its notes as they are played."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.music.formats.abc.voice import END, NOTE_FIELDS, ONSET, PITCH, TIED, Sign, Voice
from gemdb.music.formats.repeats import Mark, Signs, playing_order
from gemdb.music.melody import HIGHEST_MIDI
from gemdb.music.score import MAX_SCORE_NOTES, NOTATED_VELOCITY, SCORE_NOTE, seconds_at

_SLACK = 1e-6  # Times this close are the same. The lengths of triplets do not add up exactly.
_MAX_PLAYED_STRETCHES = 20_000


class _Form(NamedTuple):
    """All that decides the order in which the `stretches` of a voice are played.

    A stretch is the music between two signs. Each of the `signs`, `marks` and `parts` comes with
    the position of the stretch that it precedes.
    """

    stretches: int
    signs: tuple[tuple[int, str, tuple[int, ...]], ...]  # With its kind and passes.
    marks: tuple[tuple[int, str], ...]
    parts: tuple[tuple[int, str], ...]
    order: str


def play(
    voices: Sequence[Voice], tempos: Mapping[float, float], parts: Mapping[str, float], order: str
) -> NDArray[np.void]:
    """Play the voices of a tune, with their repeats, jumps and ties.

    Args:
        voices: The voices, each with at least one note. The signs that only one of them has, as
            the top voice often does, hold for all.
        tempos: The whole notes a minute, from time 0 and from each written time of a change.
        parts: The written time at which each part begins, by its letter.
        order: The letters of the parts as they are played, or "" for the order of writing.

    Returns:
        `SCORE_NOTE` records in order of onset, whose `part` is a position in `voices`.
    """
    marks = _shared_marks(voices)
    leader = next((voice for voice in voices if _repeats(voice)), voices[0])
    end = max(voice.time for voice in voices)
    passages: dict[Voice, list[tuple[float, float]]] = {}
    played = []
    room = MAX_SCORE_NOTES
    for number, voice in enumerate(voices):
        # A voice with no repeat signs of its own follows those of the first voice that has some.
        guide = voice if _repeats(voice) or voice.time > leader.time + _SLACK else leader
        if guide not in passages:
            passages[guide] = _passages(guide, marks, parts, order, end)
        rows = _joined_ties(_in_order(voice, passages[guide], tempos, room))
        room -= len(rows)
        notes = np.empty(len(rows), SCORE_NOTE)
        notes["onset"], notes["end"] = rows[:, ONSET], rows[:, END]
        notes["pitch"] = np.minimum(np.maximum(rows[:, PITCH], 0), HIGHEST_MIDI)
        notes["velocity"], notes["part"] = NOTATED_VELOCITY, number
        played.append(notes)
    if len(played) == 1:
        return played[0]
    notes = np.concatenate(played)
    return notes[notes["onset"].argsort(kind="stable")]


def _repeats(voice: Voice) -> bool:
    return any(sign.kind in ("close", "ending") for sign in voice.signs)


def _shared_marks(voices: Sequence[Voice]) -> list[tuple[float, str]]:
    """The marks of each kind from the first voice that has that kind, if there is any jump."""
    times: dict[str, list[float]] = {}
    for voice in voices:
        for name in {name for _, name in voice.marks} - times.keys():
            times[name] = sorted({time for time, other in voice.marks if other == name})
    if not times.keys() & {"dacapo", "dalsegno"}:
        return []
    if len(times.get("dalsegno", ())) == 1:  # A second segno only stands beside the D.S.
        times["segno"] = times.get("segno", [])[:1]
    return [(time, name) for name in times for time in times[name]]


def _passages(
    voice: Voice, marks: list[tuple[float, str]], parts: Mapping[str, float], order: str, end: float
) -> list[tuple[float, float]]:
    """The written start and end of each stretch between two signs, in the order of playing."""
    if not (order and set(order) <= parts.keys()):
        order, parts = "", {}
    if not (order or marks or _repeats(voice)):
        return [(0.0, end)]
    signs = _with_short_last_endings(voice.signs, voice.bar_lines)
    marks = [] if order else marks  # An order of parts already spells the jumps out.
    times = sorted({0.0, end, *parts.values(), *(sign.time for sign in signs), *dict(marks)})
    times = times[:1] + [time for before, time in pairwise(times) if time > before + _SLACK]

    def position(time: float) -> int:
        return bisect_left(times, time - _SLACK)

    form = _Form(
        len(times) - 1,
        tuple([(position(time), kind, passes) for time, kind, passes in signs]),
        tuple([(position(time), name) for time, name in marks]),
        tuple([(position(time), letter) for letter, time in parts.items()]),
        order,
    )
    return [(times[at], times[at + 1]) for at in _played_stretches(form)]


@lru_cache(maxsize=256)  # Most tunes of a book have one of a few forms, such as AABB.
def _played_stretches(form: _Form) -> list[int]:
    """The positions of the stretches as they are played."""
    stretches = _stretches(form)
    for at, name in form.marks:
        at -= name not in ("segno", "coda")  # The other marks end the stretch before them.
        if 0 <= at < len(stretches):
            stretches[at].marks.append(Mark(name))
    return _parts_in_order(stretches, {letter: at for at, letter in form.parts}, form.order)


def _with_short_last_endings(signs: list[Sign], bar_lines: list[float]) -> list[Sign]:
    """`signs`, with a double bar where a last ending has had as many bars as the one before it.

    People seldom mark where a last ending stops, though the next repeat goes back to there.
    """
    endings = [sign for sign in signs if sign.kind == "ending"]
    added = []
    for at, (before, ending) in enumerate(pairwise(endings), 2):
        is_last = at == len(endings) or 1 in endings[at].passes
        if is_last and 1 not in ending.passes:
            first = bisect_left(bar_lines, ending.time + _SLACK)
            bars = max(first - bisect_left(bar_lines, before.time + _SLACK), 1)
            added += [Sign(time, "double") for time in bar_lines[first + bars - 1 : first + bars]]
    # At one time, what closes comes before what opens.
    return sorted(signs + added, key=lambda sign: (sign.time, sign.kind != "close"))


def _stretches(form: _Form) -> list[Signs]:
    """The repeat signs and endings on each stretch.

    A repeat that was never opened goes back to the latest double bar or end of a repeat.
    """
    stretches = [Signs() for _ in range(form.stretches + 1)]
    start, passes = 0, 0  # Of the present repeat; `passes` is 0 unless a sign opened it.
    double = 0  # The latest double bar. It becomes the start once some music has followed it.
    ending_start, ending = 0, frozenset[int]()  # The ending that is open, and its passes.
    for at, kind, numbers in form.signs:
        if double < at and not passes:
            start = max(start, double)
        if ending and at > ending_start:
            for stretch in stretches[ending_start:at]:
                stretch.endings = ending
            ending = frozenset()
        if kind == "open":
            start, passes = at, numbers[0]
            stretches[at].opens_repeat = True
        elif kind == "double":
            double = at
        elif at > 0:
            before = stretches[at - 1]
            if not before.endings:
                stretches[start].opens_repeat = True
            if kind == "close":
                before.passes = max(passes, numbers[0])
                start, passes = at, 0
            else:
                ending_start, ending = at, frozenset(numbers)
    if ending:
        for stretch in stretches[ending_start:]:
            stretch.endings = ending
    return stretches[: form.stretches]


def _parts_in_order(stretches: list[Signs], starts: Mapping[str, int], order: str) -> list[int]:
    """The positions of `stretches` as they are played. `starts` has the first one of each part.

    Music before the first part is played first, and parts that `order` leaves out are played last.
    """
    bounds = sorted({*starts.values(), len(stretches)})
    played = _with_repeats(stretches[: bounds[0]])
    plays, turns = Counter(order), Counter[str]()
    for letter in [*order, *(letter for letter in starts if letter not in plays)]:
        start = starts[letter]
        part = stretches[start : next((bound for bound in bounds if bound > start), start)]
        turns[letter] += 1
        last = max((max(stretch.endings, default=0) for stretch in part), default=0)
        # Endings count the plays of their part, unless they are those of an ordinary repeat.
        if 1 < last == plays[letter] and (last > 2 or not any(each.passes for each in part)):
            turn = turns[letter]
            chosen = [at for at, each in enumerate(part) if turn in (each.endings or {turn})]
        else:
            chosen = _with_repeats(part)
        played += [start + at for at in chosen]
        if len(played) > _MAX_PLAYED_STRETCHES:
            return list(range(len(stretches)))
    return played


def _with_repeats(stretches: list[Signs]) -> list[int]:
    """The positions of `stretches` as they are played.

    People put the repeat sign on any of the endings, or on none. Here each but the last leads back.
    """
    groups = [list(group) for _, group in groupby(enumerate(stretches), lambda at: at[1].endings)]
    numbers = [frozenset[int](), *(group[0][1].endings for group in groups), frozenset[int]()]
    written: list[tuple[int, Signs]] = []
    for group, before, own, after in zip(groups, numbers, numbers[1:], numbers[2:], strict=False):
        closing = group[-1][1]
        if own and after and min(after) > min(own):
            closing.passes = closing.passes or 2
        elif closing.passes and own and before and max(own) > max(before):
            # A last ending such as `[2,3 ... :|` leads back on all its passes but the final one.
            last = frozenset([max(own)])
            written += [(at, replace(each, endings=own - last)) for at, each in group if own - last]
            group = [(at, replace(each, endings=last, passes=0)) for at, each in group]
        written += group
    order = playing_order([signs for _, signs in written], limit=_MAX_PLAYED_STRETCHES)
    return [written[position][0] for position in order]


def _in_order(
    voice: Voice, passages: list[tuple[float, float]], tempos: Mapping[float, float], limit: int
) -> NDArray[np.float64]:
    """The rows of `voice.notes` in each of `passages`, with the times of playing in seconds."""
    rows = np.fromiter(voice.notes, np.float64, len(voice.notes)).reshape(-1, NOTE_FIELDS)
    spans = np.array(passages)
    first, last = rows[:, ONSET].searchsorted(spans - _SLACK).T
    counts = last - first
    ends = counts.cumsum()
    if ends[-1] > limit:
        raise InputError(f"over the limit of {MAX_SCORE_NOTES:,} notes")
    rows = rows.take(np.arange(ends[-1]) + (last - ends).repeat(counts), axis=0)
    times = rows[:, :PITCH]
    if len(tempos) == 1:  # As in nearly all tunes, for which this is much quicker.
        pace = 60 / tempos[0]
        times, spans = times * pace, spans * pace
    else:
        times, spans = seconds_at(times, tempos), seconds_at(spans, tempos)
    starts, stops = spans.T
    delays = ((stops - starts).cumsum() - stops).repeat(counts)
    rows[:, :PITCH] = np.maximum(times + delays[:, None], 0)
    return rows


def _joined_ties(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """`rows` with each tied note made one with the next, if that is played at the same pitch.

    A note that has no accidental of its own keeps that of the note tied to it, over a bar line too.
    """
    tied = rows[:, TIED].nonzero()[0].tolist()
    if not tied:
        return rows
    onsets, ends, pitches, naturals = rows[:, :TIED].T.tolist()
    heads: dict[int, int] = {}  # For each note that is held over, the note that was struck.
    for note in tied:
        head = heads.get(note, note)
        following = bisect_left(onsets, ends[note] - _SLACK, note + 1)
        for other in range(following, bisect_left(onsets, ends[note] + _SLACK, following)):
            if pitches[other] == pitches[head] or naturals[other] == abs(naturals[note]):
                heads[other], rows[head, END] = head, ends[other]
                break
    return np.delete(rows, list(heads), axis=0)
