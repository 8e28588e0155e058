"""MusicXML's barlines and directions: repeats, endings, jumps and tempos."""

import math
import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple
from xml.etree.ElementTree import Element

from gemdb.errors import InputError
from gemdb.music.formats.repeats import Mark, Signs

Position = tuple[int, float]  # A measure, counted from 0, and the quarter notes from its start.

MAX_SIGNS = 100_000  # Barlines, directions and sounds in all parts. A symphony has about 30,000.

_END = math.inf  # The beat at which every measure ends.
_LATEST_PASS = 32  # Higher numbers in an ending or a `time-only` are faults.
_STARTS = ("segno", "coda")  # These marks start a passage, and the others end one.
_ENDS = ("tocoda", "dacapo", "dalsegno", "fine")
_PRINTED = {
    "dacapo": re.compile(r"\bD\. ?C\b|^DC\b|(?i:\bda capo\b)"),
    "dalsegno": re.compile(r"\bD\. ?S\b|^DS\b|(?i:\bdal segno\b)"),
    "tocoda": re.compile(r"(?i)^\W*(to|al|alla) coda\b"),
    "coda": re.compile(r"(?i)^\W*coda\W*$"),
    "fine": re.compile(r"(?i)^\W*fine\W*$"),
}
_LONGEST_DIRECTION = 80  # Characters. Longer words are a remark.
_UNITS = ("32nd", "16th", "eighth", "quarter", "half", "whole", "breve")
_QUARTERS = {unit: 2.0 ** (rank - _UNITS.index("quarter")) for rank, unit in enumerate(_UNITS)}


class Tempo(NamedTuple):
    """Quarter notes a minute, and the times through on which they apply, if not on all."""

    rate: float
    times: frozenset[int] = frozenset()


def number(text: str | None, default: float = 0.0) -> float:
    """`text` as a finite number, or else `default`."""
    try:
        value = float(text or "")
    except ValueError:
        return default
    return value if math.isfinite(value) else default


def passes_in(text: str | None) -> frozenset[int]:
    """The numbers in a list such as "1, 2" or "1.-3."."""
    spans = re.findall(r"(\d+)(?:\.? ?[-–] ?(\d+))?", (text or "")[:_LONGEST_DIRECTION])
    return frozenset(
        n for low, high in spans for n in range(int(low), min(int(high or low), _LATEST_PASS) + 1)
    )


class SignReader:
    """Gathers the signs of all the parts, which often repeat each other's."""

    def __init__(self) -> None:
        self.tempos: dict[Position, list[Tempo]] = {}
        self._count = 0
        self._inner_barlines: set[Position] = set()  # Those within a measure.
        self._opens: set[Position] = set()
        self._closes: dict[Position, tuple[int, bool]] = {}
        self._endings: dict[Position, frozenset[int]] = {}  # An empty set stops an ending.
        self._marks: dict[tuple[Position, str, str], Mark] = {}
        self._printed: set[tuple[Position, str]] = set()

    def read(self, element: Element, measure: int, beat: float, beats: float) -> None:
        """Read a barline, direction or sound that stands at `beat` of a measure of `beats`."""
        printed = [shown for kind in element.findall("direction-type") for shown in kind]
        sounds = list(element.iter("sound"))
        self._count += max(len(printed) + len(sounds), 1)
        if self._count > MAX_SIGNS:
            raise InputError(f"over the limit of {MAX_SIGNS:,} barlines and directions")
        if element.tag == "barline":
            self._read_barline(element, measure, beat, beats)
            return
        at = measure, _END if 0 < beats <= beat else beat
        for shown in printed:
            self._read_printed(shown, (measure, beat), is_late=0 < beats <= 2 * beat)
        for sound in sounds:
            times = passes_in(sound.get("time-only"))
            self._read_marks(sound, at, times)
            if sound.get("forward-repeat") == "yes":
                self._opens.add(at)
            if (rate := number(sound.get("tempo"))) > 0:
                self.tempos.setdefault((measure, beat), []).append(Tempo(rate, times))

    def bars(self, measures: int) -> tuple[list[Position], list[Signs]]:
        """Where each bar starts, and its signs. A barline within a measure makes two bars of it."""
        starts = sorted(self._inner_barlines.union((measure, 0.0) for measure in range(measures)))
        # One more takes the signs that lie beyond either end of the piece.
        signs = [Signs() for _ in range(len(starts) + 1)]

        def starting(at: Position) -> int:
            return bisect_left(starts, at) if at[1] == _END else bisect_right(starts, at) - 1

        for at in self._opens:
            signs[starting(at)].opens_repeat = True
        for at, (passes, after_jump) in self._closes.items():
            bar = signs[bisect_left(starts, at) - 1]
            bar.passes, bar.repeats_after_jump = passes, after_jump
        # What a score only prints counts where it gives no sound for that kind of mark.
        sounded = {kind for _, kind, _ in self._marks}
        printed = {(at, kind, ""): Mark(kind) for at, kind in self._printed if kind not in sounded}
        for (at, kind, _), mark in sorted(
            (self._marks | printed).items(), key=lambda item: item[0]
        ):
            is_first = kind in _STARTS or at[1] == 0
            signs[starting(at) if is_first else bisect_left(starts, at) - 1].marks.append(mark)
        changes = {starting(at): numbers for at, numbers in sorted(self._endings.items())}
        endings: frozenset[int] = frozenset()
        for position, bar in enumerate(signs):
            bar.endings = endings = changes.get(
                position, frozenset() if bar.opens_repeat else endings
            )
            if bar.passes:
                endings = frozenset()
        return starts, signs[:-1]

    def _read_barline(self, barline: Element, measure: int, beat: float, beats: float) -> None:
        repeat, ending = barline.find("repeat"), barline.find("ending")
        is_forward = repeat is not None and repeat.get("direction") == "forward"
        side = barline.get("location")
        if side == "middle" and 0 < beat < beats:
            at = measure, beat
            self._inner_barlines.add(at)
        elif side == "left" or (side != "right" and beat == 0 and (is_forward or side == "middle")):
            at = measure, 0.0
        else:
            at = measure, _END
        self._read_marks(barline, at, frozenset())
        self._printed.update((at, kind) for kind in _STARTS if barline.find(kind) is not None)
        if is_forward:
            self._opens.add(at)
        elif repeat is not None:
            passes = max(int(number(repeat.get("times"), 2)), 1)
            self._closes[at] = passes, repeat.get("after-jump") == "yes"
        if ending is not None and ending.get("type") == "start":
            numbers = passes_in(ending.get("number")) or passes_in(ending.text)
            self._endings[(measure, 0.0) if at[1] == _END else at] = numbers
        elif ending is not None:
            self._endings.setdefault(at, frozenset())

    def _read_marks(self, element: Element, at: Position, times: frozenset[int]) -> None:
        for kind, name in element.items():
            if kind in _STARTS + _ENDS and name != "no":
                self._marks[at, kind, name] = Mark(
                    kind, name, times if kind in _ENDS else frozenset()
                )

    def _read_printed(self, shown: Element, at: Position, *, is_late: bool) -> None:
        if shown.tag == "metronome":
            unit = _QUARTERS.get(shown.findtext("beat-unit", ""), 0)
            unit *= 2 - 0.5 ** len(shown.findall("beat-unit-dot"))
            count = re.search(r"\d+(\.\d+)?", shown.findtext("per-minute", ""))  # As in "c. 120".
            if count and (rate := unit * number(count[0])) > 0:
                self.tempos.setdefault(at, [Tempo(rate)])
            return
        words = (shown.text or "").strip() if shown.tag == "words" else ""
        for kind in (*_STARTS, *_ENDS) if len(words) <= _LONGEST_DIRECTION else ():
            if shown.tag == kind or (kind in _PRINTED and _PRINTED[kind].search(words)):
                # A coda sign late in a measure stands for the barline after it.
                self._printed.add(((at[0], _END) if is_late and kind == "coda" else at, kind))
