"""The order in which the bars of a score are played, with its repeats and jumps followed."""

from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

_MOST_PASSES = 8  # More times through the same bars add nothing to find.
_DEEPEST_NESTING = 4  # Of repeats within repeats. Printed music has two levels at most.
_JUMPS_BACK = ("dacapo", "dalsegno")


class Mark(NamedTuple):
    """A jump, or a place to jump to.

    `kind` is MusicXML's word for it. "segno" and "coda" stand at the start of their bar, and
    "dacapo", "dalsegno", "tocoda" and "fine" at its end. `name` tells apart several segnos or
    codas. `times` are the times through the bar on which a jump is taken, if the score says.
    """

    kind: str
    name: str = ""
    times: frozenset[int] = frozenset()


@dataclass(slots=True)
class Signs:
    """The signs on one bar."""

    opens_repeat: bool = False
    passes: int = 0  # Above 0 if the bar closes a repeat.
    repeats_after_jump: bool = False  # Whether a da capo or dal segno plays that repeat again.
    endings: frozenset[int] = frozenset()  # The passes on which it is played, if not on all.
    marks: list[Mark] = field(default_factory=list)

    def time_through(self, visit: int) -> int:
        """Which time through its passage it is when this bar is played for the `visit`th time."""
        return sorted(self.endings)[visit - 1] if visit <= len(self.endings) else visit


def playing_order(bars: Sequence[Signs], *, limit: int) -> list[int]:
    """The positions of `bars` in the order of playing, with repeats and jumps followed.

    If that takes more than `limit` bars, they come as written. Bars that the signs never reach come
    last, so that faulty signs lose no music.
    """
    endings = _whole_endings(bars)
    repeats = _find_repeats(bars, endings)
    jumps = _Jumps(bars, repeats)
    order: list[int] = []
    at = 0
    for _ in range(limit + 1):
        if at == len(bars):
            return order + sorted(set(range(len(bars))) - set(order))
        repeat = repeats.get(at)
        if repeat and at == repeat.fork:
            repeat.arrive(jumps.count)
        if repeat and endings[at] and repeat.turn not in endings[at]:
            at += 1
            continue
        order.append(at)
        goes_back = repeat is not None and repeat.leave(bars[at].passes)
        at = jumps.follow(at, back_to=repeat.start if repeat and goes_back else None)
    return list(range(len(bars)))


@dataclass
class _Repeat:
    """A repeated passage, and how far the player has come through its passes."""

    start: int
    fork: int  # Where its passes part: the first bar of its endings, or else its last bar.
    numbers: set[int] = field(default_factory=set)  # The passes that have an ending,
    returning: set[int] = field(default_factory=set)  # and those whose ending leads back.
    after_jump: bool = False
    turn: int = 0
    jumps: int = 0  # How many jumps the player had taken on last coming to the fork.
    is_looping: bool = False
    is_spent: bool = False  # It is played straight through, as is the custom after a jump.

    def arrive(self, jumps: int) -> None:
        """Count a pass, as the player comes to the fork after so many `jumps`."""
        if self.is_looping or not self.turn or self.turn + 1 in self.numbers:
            self.turn += 1
        elif self.is_spent or (jumps > self.jumps and not self.after_jump):
            self.is_spent = True
            self.turn = max(self.numbers - self.returning, default=-1)
        else:
            self.turn = 1
        self.jumps, self.is_looping = jumps, False

    def leave(self, passes: int) -> bool:
        """Whether the player goes back to the start from a bar that asks for so many `passes`."""
        has_more = bool(self.numbers) or self.turn < min(passes, _MOST_PASSES)
        self.is_looping = passes > 0 and has_more and not self.is_spent
        return self.is_looping


def _whole_endings(bars: Sequence[Signs]) -> list[frozenset[int]]:
    """The endings of each bar, where a bracket is drawn over only the first bars of an ending."""
    endings = [bar.endings for bar in bars]
    bracket = None  # The last bar under a bracket, while no repeat sign has come since.
    for at, bar in enumerate(bars):
        if bar.endings:
            bracket = at
        elif bar.opens_repeat:
            bracket = None
        if bar.passes and bracket is not None:
            following = bars[at + 1].endings if at + 1 < len(bars) else ()
            if max(endings[bracket]) + 1 in following:
                endings[bracket : at + 1] = [endings[bracket]] * (at + 1 - bracket)
        if bar.passes:
            bracket = None
    return endings


def _find_repeats(bars: Sequence[Signs], endings: list[frozenset[int]]) -> dict[int, _Repeat]:
    """The repeat of each bar that closes one or is in one of its endings."""
    repeats: dict[int, _Repeat] = {}
    opened: deque[int] = deque(maxlen=_DEEPEST_NESTING)
    free = 0  # A repeat that no sign opens starts here, after the one before it.
    for at, bar in enumerate(bars):
        repeat = repeats.get(at - 1)
        if repeat and endings[at] and 1 not in endings[at] and not repeat.numbers:
            continue  # A second ending with no first one is just what follows the repeat.
        is_same_ending = at > 0 and endings[at] == endings[at - 1] and not bars[at - 1].passes
        if not (
            repeat and endings[at] and (is_same_ending or repeat.numbers.isdisjoint(endings[at]))
        ):
            repeat = None
        if bar.opens_repeat:
            opened.append(at)
        if repeat is None and (bar.passes or endings[at]):
            repeat = _Repeat(opened[-1] if opened else free, at)
        if repeat is None:
            continue
        repeats[at] = repeat
        repeat.numbers |= endings[at]
        if bar.passes:
            if repeat.start in opened:
                opened.remove(repeat.start)
            repeat.returning |= endings[at]
            repeat.after_jump |= bar.repeats_after_jump
        if bar.passes or repeat.returning:
            free = at + 1
    return repeats


class _Jumps:
    """Follows da capo, dal segno, to coda and fine."""

    def __init__(self, bars: Sequence[Signs], repeats: dict[int, _Repeat]):
        self.count = 0
        self._bars = bars
        self._marks = {at: bar.marks for at, bar in enumerate(bars) if bar.marks}
        self._places: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        for at, marks in self._marks.items():
            for mark in marks:
                self._places[mark.kind, None].append(at)
                self._places[mark.kind, mark.name].append(at)
        codas = sorted(set(self._places["coda", None]))
        if len(codas) > 1 and not self._places["tocoda", None]:  # The first sign means "to coda".
            self._marks[codas[0] - 1] = [*self._marks.get(codas[0] - 1, ()), Mark("tocoda")]
        self._has_jump_back = any(self._places[kind, None] for kind in _JUMPS_BACK)
        self._played_again = {
            at: repeat
            for fork, repeat in reversed(repeats.items())
            if repeat.after_jump and fork == repeat.fork
            for at in range(repeat.start, fork)
        }
        self._visits: Counter[int] = Counter()
        self._taken: set[tuple[int, str]] = set()
        self._origin = -1  # The bar from which the player last jumped back.
        self._furthest = 0

    def follow(self, at: int, *, back_to: int | None) -> int:
        """The bar that is played after bar `at`, from which a repeat may lead `back_to` a bar."""
        self._furthest = max(self._furthest, at)
        if at in self._marks:
            self._visits[at] += 1
            for mark in self._due(at, is_repeating=back_to is not None):
                if (target := self._target(at, mark)) is not None:
                    self._taken.add((at, mark.kind))
                    self._origin = at if mark.kind in _JUMPS_BACK else -1
                    self.count += mark.kind in _JUMPS_BACK
                    return target
        return at + 1 if back_to is None else back_to

    def _due(self, at: int, *, is_repeating: bool) -> Iterator[Mark]:
        """The jumps that apply this time through the bar."""
        visit, bar = self._visits[at], self._bars[at]
        repeat = self._played_again.get(at)
        is_last_pass = repeat is None or repeat.is_looping
        has_returned = at <= self._origin or (self._origin >= 0 and bool(bar.endings))
        for mark in self._marks[at]:
            is_new = (at, mark.kind) not in self._taken
            if mark.times:
                is_due = bar.time_through(visit) in mark.times
            elif mark.kind in _JUMPS_BACK:
                is_due = is_new and not is_repeating
            elif mark.kind == "tocoda" and not self._has_jump_back:
                is_due = visit == 2
            else:
                is_due = has_returned and is_last_pass and not is_repeating
                is_due &= is_new or mark.kind == "fine"
            if is_due:
                yield mark

    def _target(self, at: int, mark: Mark) -> int | None:
        if mark.kind == "dacapo":
            return 0
        if mark.kind == "fine":  # What has not been played yet is a further movement.
            return self._furthest + 1
        if mark.kind == "dalsegno":
            segnos = self._named("segno", mark.name)
            return segnos[max(bisect_right(segnos, at) - 1, 0)] if segnos else 0
        if mark.kind == "tocoda":
            codas = self._named("coda", mark.name)
            later = bisect_right(codas, max(at, self._origin))
            return codas[later] if later < len(codas) else None
        return None

    def _named(self, kind: str, name: str) -> list[int]:
        """The bars with a mark of this kind and name or, if there are none, of any name."""
        return self._places[kind, name] or self._places[kind, None]
