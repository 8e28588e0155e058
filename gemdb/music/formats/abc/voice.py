"""One voice of an ABC tune: from the symbols in its lines of music to notes and signs, as written.

Times and lengths are in whole notes.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from gemdb.music.formats.abc import fields

#: The numbers that `Voice.notes` has for each note, in their order.
NOTE_FIELDS = 5
ONSET, END, PITCH, NATURAL, TIED = range(NOTE_FIELDS)

_LENGTH = r"\d{0,4}/{0,7}\d{0,4}"
_NOTE = rf"(?:[_^]\d?/\d?|\^\^?|__?|=)?[A-Ga-g][,']*{_LENGTH}[,']*"
_PASSES = r"\d{1,2}(?:[,-]\d{1,2}){0,20}"
# Each symbol that can bear on the notes. Spaces, slurs and unknown signs are passed over.
# Only for speed, a space before a symbol is matched with it, and a bare letter has its own branch.
SYMBOL = re.compile(
    rf"""(?x)\ ?+(
      D\.[CS]\.(?![^\s|:]) | [A-Ga-g](?![,'\d/]) | {_NOTE} | "[^"]*"
    | (?:[|:]|\[\|) (?:[]|:]|\[\|)* (?:{_PASSES})?
    | [xzXZy]{_LENGTH} | <+ | >+ | - | \([2-9](?::\d{{0,2}}){{0,2}} | \(1\d(?::\d{{0,2}}){{1,2}}
    | \[\ ?{_PASSES} | \[[A-Za-z]:[^][]*\] | \[[^][|:]{{1,200}}\]{_LENGTH} | \{{[^{{}}|]*\}}
    | ![^!|\s]{{0,40}}! | ![^!|]{{0,20}}[h-tw][^!|]{{0,20}}! | \+[^+|]{{0,60}}\+{_LENGTH}
    | \(& | &\)? | [H-Wh-w~])""",
    re.ASCII,
)
_NOTE_PARTS = re.compile(r"([_^=]*)(\d?/\d?)?([A-Ga-g][,']*)([\d/]*)([,']*)")
_IN_CHORD = re.compile(rf'"[^"]*"|![^!]*!|({_NOTE})\)?(\.?-)?', re.ASCII)
_OLD_CHORD = re.compile(rf"\+(?!f+\+)(?:{_NOTE}-? ?){{2,}}+\+")  # +fff+ is a dynamic.
_TUPLET_TIMES = {2: 3, 3: 2, 4: 3, 6: 2, 8: 3}  # The others depend on the metre.
_MARK = re.compile(
    r"""(?ix)[\s^_<>@]*(?:
        (?P<dacapo>d\.?\ ?c\b|da\ ?capo|d\.c\.) | (?P<dalsegno>d\.?\ ?s\b|dal?\ ?segno|d\.s\.)
      | (?P<tocoda>(?:to|da|al)\ ?coda\W*$) | (?P<coda>coda\W*$) | (?P<segno>segno\W*$)
      | (?P<fine>fine\W*$))"""
)
_OTTAVA = {"8va": 12, "8vb": -12, "15ma": 24, "15mb": -24}
_ENDING_NUMBERS = "0123456789,-"

_UntimedSign = tuple[str, tuple[int, ...]]  # The kind and passes of a `Sign`.


class Sign(NamedTuple):
    """A bar line that bears on repeats: "open", "close", "double" or "ending".

    `passes` holds the passes on which an ending is played, or the one number of a repeat's passes.
    """

    time: float
    kind: str
    passes: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class _WrittenNote:
    letter: str
    natural: int  # The MIDI pitch with no key and no accidental.
    accidental: float | None
    length: float  # In unit note lengths.


@dataclass
class Settings:
    """What fields and directives set. A voice begins with those of the tune's header."""

    key: fields.Key = fields.NO_SIGNATURE
    metre: fields.Metre | None = None
    unit: float = 0.0  # 0 until the header has ended, if it has no L: field.
    shifts: Mapping[str, int] = field(default_factory=dict)  # Semitones, by what asks for them.
    propagation: str = "pitch"  # How far an accidental reaches in its bar: not, octave or pitch.
    is_percussion: bool = False
    program: int = 0


class Voice:
    """The notes and signs of one voice so far.

    `notes` has five numbers for each note: its onset, its end, its MIDI pitch, its pitch without
    key or accidentals (negated if it has an accidental of its own), and 1 if it is tied onward.
    """

    def __init__(self, settings: Settings, name: str):
        self.settings = replace(settings)
        self.name = name
        self.time = 0.0
        self.notes: list[float] = []
        self.bar_lines = [0.0]
        self.signs: list[Sign] = []
        self.marks: list[tuple[float, str]] = []  # Such as segno, with MusicXML's names.
        self.verses: list[list[str]] = []
        self._marks_for_bar_line: list[str] = []
        self._accidentals: dict[str | int, float] = {}
        self._shift = 0  # The sum of `settings.shifts`.
        self._last_onset = 0.0
        self._last_notes = 0  # Where the latest note or chord begins in `notes`.
        self._broken = 1.0  # What a broken rhythm multiplies the next length by.
        self._tuplet: list[float] = []  # The same, for each of a tuplet's coming notes.

    def read(self, symbols: list[str], shorthands: Mapping[str, str]) -> None:
        """Take in `symbols`, none of them a field or an overlay. `shorthands` are those of `U:`."""
        self._shift = sum(self.settings.shifts.values())
        for symbol in symbols:
            if note := _written_note(symbol):
                onset = self._last_onset = self.time
                self._last_notes = len(self.notes)
                is_even = self._broken == 1.0 and not self._tuplet  # Most are, and spare a call.
                unit = self.settings.unit if is_even else self._unit()
                self.time = end = onset + note.length * unit
                self._add(note, onset, end)
            elif symbol == "|":
                self._end_bar()
            elif (first := symbol[0]) == '"' and not _decoration(symbol):
                continue
            elif first in "|:" or symbol.startswith("[|"):
                self._read_bar_line(symbol)
            elif first == "[" and symbol[1:].lstrip()[0].isdecimal() and "]" not in symbol:
                self._add_signs(_ending(symbol))
            elif first == "[" or (first == "+" and _OLD_CHORD.match(symbol)):
                self._read_chord(symbol)
            elif first in '"!+D' or symbol in shorthands:
                if decoration := _decoration(shorthands.get(symbol, symbol)):
                    self._read_decoration(decoration)
            else:
                self._read_other(symbol)

    def end_line(self) -> None:
        """A mark such as D.C. after a line's last bar line belongs to that bar line."""
        if self._marks_for_bar_line and self.time == self.bar_lines[-1]:
            self.place_marks()

    def place_marks(self) -> None:
        """Put the marks that wait for the end of their bar at the present time."""
        self.marks += [(self.time, mark) for mark in self._marks_for_bar_line]
        self._marks_for_bar_line.clear()

    def _unit(self) -> float:
        """The unit length for the next note or rest, which uses up its share of any tuplet."""
        unit, self._broken = self.settings.unit * self._broken, 1.0
        return unit * self._tuplet.pop() if self._tuplet else unit

    def _add(self, note: _WrittenNote, onset: float, end: float) -> None:
        letter, natural, settings = note.letter, note.natural, self.settings
        if (accidental := note.accidental) is not None:
            self._hold_accidental(note)
        else:
            accidental = settings.key.signature[letter]
            if held := self._accidentals:
                accidental = held.get(letter, held.get(natural, accidental))
        pitch = natural + accidental + self._shift
        if end > onset and not settings.is_percussion:
            self.notes += onset, end, pitch, natural if note.accidental is None else -natural, 0

    def _hold_accidental(self, note: _WrittenNote) -> None:
        if note.accidental is not None and (reach := self.settings.propagation) != "not":
            self._accidentals[note.letter if reach == "pitch" else note.natural] = note.accidental

    def _read_chord(self, symbol: str) -> None:
        inside, _, length = symbol[1:].rpartition("]" if symbol[0] == "[" else "+")
        notes = _notes_in(inside)
        if not notes:
            return
        onset, self._last_notes = self.time, len(self.notes)
        unit = self._unit() * _length(length)
        for note, is_tied in notes:
            self._add(note, onset, onset + note.length * unit)
            if is_tied and len(self.notes) > self._last_notes:
                self.notes[-1] = 1
        self._last_onset, self.time = onset, onset + notes[0][0].length * unit

    def _read_other(self, symbol: str) -> None:
        first, metre = symbol[0], self.settings.metre
        if first in "zxZX":
            self._last_onset, self._last_notes = self.time, len(self.notes)
            bar = metre.beats / metre.unit if metre else 1.0
            self.time += _length(symbol[1:]) * (self._unit() if first in "zx" else bar)
        elif first == "-":
            for tie in range(self._last_notes + TIED, len(self.notes), NOTE_FIELDS):
                self.notes[tie] = 1
        elif first in "<>":
            short = 0.5 ** min(len(symbol), 3)
            before, self._broken = (2 - short, short) if first == ">" else (short, 2 - short)
            self._stretch_last(before)
        elif first == "(":
            count, time, notes = (int(part or 0) for part in f"{symbol[1:]}::".split(":")[:3])
            is_compound = metre and metre.beats > 3 and metre.beats % 3 == 0
            time = time or _TUPLET_TIMES.get(count, 3 if is_compound else 2)
            outer = self._tuplet[-1] if self._tuplet else 1.0
            inner = [outer * time / count] * (notes or count)
            self._tuplet[-len(inner) :] = inner
        elif first == "{":  # Grace notes are not kept, but their accidentals hold for the bar.
            for note, _ in _notes_in(symbol):
                self._hold_accidental(note)

    def _stretch_last(self, factor: float) -> None:
        onset = self._last_onset
        for end in range(self._last_notes + END, len(self.notes), NOTE_FIELDS):
            self.notes[end] = onset + (self.notes[end] - onset) * factor
        time = onset + (self.time - onset) * factor
        if self.bar_lines[-1] == self.time:  # As in A|>B.
            self.bar_lines[-1] = time
        self.time = time

    def _end_bar(self) -> None:
        self._accidentals.clear()
        if self._marks_for_bar_line:
            self.place_marks()
        if self.time > self.bar_lines[-1]:
            self.bar_lines.append(self.time)

    def _read_bar_line(self, symbol: str) -> None:
        if symbol.rstrip(_ENDING_NUMBERS) != ":":
            self._end_bar()
            self._add_signs(_signs_of_bar_line(symbol))

    def _add_signs(self, signs: Iterable[_UntimedSign]) -> None:
        for kind, passes in signs:
            self.signs.append(Sign(self.time, kind, passes))
            if kind == "double":
                self._set_ottava(0)  # People forget to end it.

    def _set_ottava(self, shift: int) -> None:
        self.settings.shifts = {**self.settings.shifts, "ottava": shift}
        self._shift = sum(self.settings.shifts.values())

    def _read_decoration(self, name: str) -> None:
        if name[:-1] in _OTTAVA:
            self._set_ottava(_OTTAVA[name[:-1]] if name[-1] == "(" else 0)
        elif name == "segno" or (name == "coda" and self.time == self.bar_lines[-1]):
            self.marks.append((self.time, name))
        else:
            self._marks_for_bar_line.append(name)


@lru_cache(maxsize=4096)
def _written_note(symbol: str) -> _WrittenNote | None:
    if not (parts := _NOTE_PARTS.fullmatch(symbol)):
        return None
    sign, microtone, note, length, late_octaves = parts.groups()
    accidental = fields.ACCIDENTALS[sign] * _length(microtone or "") if sign else None
    natural = fields.natural_pitch(note + late_octaves)
    return _WrittenNote(note[0].upper(), natural, accidental, _length(length))


@lru_cache(maxsize=256)
def _signs_of_bar_line(symbol: str) -> list[_UntimedSign]:
    """What a bar line such as `:|2` closes and opens. Each colon asks for one more pass."""
    line = symbol.rstrip(_ENDING_NUMBERS)
    if line.strip(":"):
        closing = max(map(len, re.findall(":*", line.rstrip(":"))))
        opening = len(line) - len(line.rstrip(":"))
    else:
        closing = opening = len(line) // 2
    signs: list[_UntimedSign] = [("close", (closing + 1,))] if closing else []
    if opening and line == symbol:
        signs.append(("open", (opening + 1,)))
    elif len(line.replace("[|]", "|").replace(":", "")) > 1:
        signs.append(("double", ()))
    return signs + _ending(symbol)


def _ending(symbol: str) -> list[_UntimedSign]:
    """The ending that a symbol such as `[1,3` or `|1-3` begins, if it names any pass."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", symbol)
    passes = {at for low, high in ranges for at in range(int(low), int(high or low) + 1)}
    return [("ending", tuple(sorted(passes)))] if passes - {0} else []


def _notes_in(group: str) -> list[tuple[_WrittenNote, bool]]:
    """The notes of a chord or of a group of grace notes, and whether each is tied."""
    found = _IN_CHORD.findall(group)
    return [(note, bool(tie)) for symbol, tie in found if (note := _written_note(symbol))]


def _length(text: str) -> float:
    """The multiple that a length such as `3`, `3/2`, `/4` or `//` stands for."""
    above, _, below = text.partition("/")
    divisor = int(below.lstrip("/") or 2) * 2 ** below.count("/") if "/" in text else 1
    return int(above or 1) / max(divisor, 1)


@lru_cache(maxsize=1024)
def _decoration(symbol: str) -> str | None:
    """The name of a decoration or an annotation, if it bears on the notes or on their order."""
    text = symbol.strip('"!+')
    if text[:-1] in _OTTAVA and text[-1] in "()":
        return text
    mark = _MARK.match(text)
    return mark.lastgroup if mark else None
