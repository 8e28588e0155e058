"""The values of ABC's fields: keys, clefs, metres, tempos, the order of parts, and macros."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gemdb.errors import InputError
from gemdb.music.melody import MIDDLE_C, SEMITONES_ABOVE_C
from gemdb.music.signature import MODE_FIFTHS, ORDER_OF_SHARPS, key_name, mode_name

# What word processors and web pages put in place of ABC's signs.
ASCII_SIGNS = str.maketrans("“”„‘’′´♯♭–—\u00a0", "\"\"\"''''#b-- ")
ACCIDENTALS = {"^^": 2, "^": 1, "=": 0, "_": -1, "__": -2}

_MAX_PLAYED_PARTS = 1_000  # From an order such as (AB)3.
_SLOWEST_BARE_TEMPO = 15  # Whole notes a minute: one quarter note a second.
_LETTERS = "CDEFGAB"

KEY = re.compile(
    r"""(?ix)(?!bass|bari|alto|clef|exp)(?P<tonic>[A-G])
    (?: (?P<sharp>\#|is|[ -]?sharp) | (?P<flat>b(?!ass)|es|(?<=[AE])s|[ -]?flat) )?
    (?: [ -]* (?P<mode>
        (?:maj|min|mol|dur|ion|aeo|mix|dor|phr|lyd|loc)[a-z]* | m(?![a-z]|=\w\b)
    ))?"""
)
_NO_KEY = re.compile(r"(?i)$|none|treble|bass|bari|alto|tenor|perc|exp|[_^=]|\w+ ?=")
_KEY_ACCIDENTAL = re.compile(r"(\^\^?|__?|=)([A-Ga-g])")
_PROPERTY = re.compile(r'\b([A-Za-z]{2,20}|[tm]) ?= ?("[^"]*"?|\S+)')
_CLEF = re.compile(
    r"(?i)\b(?:treble|bass|baritone|alto|tenor|perc)(?:\d|ussion)?\b(?:[+-]\d+)?|[+-]8\b"
)
_OCTAVE_OF_CLEF = {"+8": 12, "-8": -12, "+15": 24, "-15": -24}
_PITCH = re.compile(r"(\^\^?|__?|=)?([A-Ga-g][,']*)")
_FRACTION = re.compile(r"([1-9]\d{0,3}) ?/ ?([1-9]\d{0,3})")
_METRE = re.compile(r"(\d{1,3}(?: ?\+ ?\d{1,3}){0,20})\)? ?/ ?([1-9]\d{0,2})")
_TEMPO = re.compile(r"(?:([^=]*)= *(?:ca?\.? *)?)?(\d{1,4}(?:\.\d+)?)(?![\d/])")


class Key(NamedTuple):
    """A key's `name`, or "" if it has none, and the semitones that it adds to each note letter."""

    name: str
    signature: Mapping[str, int]


class Metre(NamedTuple):
    beats: int
    unit: int

    def __str__(self) -> str:
        return f"{self.beats}/{self.unit}"


NO_SIGNATURE = Key("", dict.fromkeys(_LETTERS, 0))


def natural_pitch(note: str) -> int:
    """The MIDI pitch of a letter with its octave marks, such as `c'`, whatever the key."""
    octave = note[0].islower() + note.count("'") - note.count(",")
    return MIDDLE_C + 12 * octave + SEMITONES_ABOVE_C[note[0].upper()]


def read_key(value: str, before: Key) -> Key:
    """The key after the field `K:value`. One that only gives a clef keeps the key from `before`."""
    fifths, name, rest = _named_key(value)
    signature = dict(before.signature) if fifths is None else _signature(fifths)
    rest = _PROPERTY.sub("", rest)
    if "exp" in rest.lower().split():
        signature = _signature(0)
    for accidental, letter in _KEY_ACCIDENTAL.findall(rest):
        signature[letter.upper()] = ACCIDENTALS[accidental]
    return Key(before.name if fifths is None else name, signature)


@lru_cache(maxsize=256)
def _named_key(value: str) -> tuple[int | None, str, str]:
    """The sharps and the name of the key that `value` begins with, if any, and the rest of it."""
    if value.lower().startswith("none"):
        return 0, "", value[4:]
    if value.lower().startswith("hp"):  # Highland pipes have F and C sharp, written or not.
        return 2, "", value[2:]
    if not (key := KEY.match(value)):
        if not _NO_KEY.match(value):
            raise InputError(f"K:{value[:20]} is not a key; write one such as K:G or K:Ador")
        return None, "", value
    mode = "minor" if key["mode"] in ("m", "M") else key["mode"] or ""
    fifths = ORDER_OF_SHARPS.index(key["tonic"].upper()) - 1 + MODE_FIFTHS[mode_name(mode)]
    fifths += len(ORDER_OF_SHARPS) * (bool(key["sharp"]) - bool(key["flat"]))
    return fifths, key_name(fifths, mode), value[key.end() :]


def _signature(fifths: int) -> dict[str, int]:
    """The semitones that a key of so many sharps, or flats if negative, adds to each letter."""
    return {letter: (fifths + 6 - rank) // 7 for rank, letter in enumerate(ORDER_OF_SHARPS)}


def read_properties(text: str) -> dict[str, str]:
    """The settings in a `K:` or `V:` field, by name. A clef counts with or without `clef=`."""
    properties = {name.lower(): value.strip('"') for name, value in _PROPERTY.findall(text)}
    if clef := _CLEF.search(_PROPERTY.sub("", text)):
        properties.setdefault("clef", clef[0])
    return properties


def transpositions(properties: Mapping[str, str]) -> dict[str, int]:
    """The semitones by which each of `properties` moves the notes. They add up."""
    shifts = {}
    for name, value in properties.items():
        if name == "clef":
            shifts[name] = sum(shift for mark, shift in _OCTAVE_OF_CLEF.items() if mark in value)
        elif name == "octave":
            shifts[name] = 12 * integer(value)
        elif name in ("transpose", "t"):
            shifts["transpose"] = integer(value)
        elif name in ("sound", "shift") and len(notes := _PITCH.findall(value)) == 2:
            written, sounding = (natural_pitch(at) + ACCIDENTALS[by or "="] for by, at in notes)
            shifts[name] = sounding - written
    return shifts


def integer(text: str) -> int:
    """The first whole number in `text`, or 0."""
    found = re.search(r"-?\d{1,4}", text)
    return int(found[0]) if found else 0


@lru_cache(maxsize=256)
def read_metre(value: str) -> Metre | None:
    """The metre of an `M:` field, or None for free metre."""
    if metre := _METRE.search(value):
        return Metre(sum(map(int, metre[1].split("+"))), int(metre[2]))
    common = {"c": Metre(4, 4), "c|": Metre(2, 2), "¢": Metre(2, 2)}
    return common.get(value.lower().replace(" ", ""))


def read_unit(value: str) -> float | None:
    """The length in whole notes that an `L:` field gives, or None if it gives none."""
    if fraction := _FRACTION.match(value):
        return int(fraction[1]) / int(fraction[2])
    return 1.0 if value == "1" else None


def read_tempo(value: str, unit: float) -> float | None:
    """The whole notes a minute that a `Q:` field gives, or None if it has only words.

    The old forms `Q:120` and `Q:C3=40` count in the `unit` note length. But many people mean
    quarter notes by a bare number, as is clear when the tune would otherwise crawl.
    """
    tempo = _TEMPO.match(re.sub(r'"[^"]*"', "", value).strip())
    if not tempo or not (count := float(tempo[2])):
        return None
    if tempo[1] is None:
        return count * (unit if count * unit >= _SLOWEST_BARE_TEMPO else max(unit, 1 / 4))
    beat = sum(int(above) / int(below) for above, below in _FRACTION.findall(tempo[1]))
    return count * (beat or unit * max(integer(tempo[1]), 1))


def read_part_order(value: str) -> str:
    """The parts that a header's `P:` field plays, or "" if it is a remark or is endless.

    >>> read_part_order("A2.(BC)2"), read_part_order("Play it twice")
    ('AABCBC', '')
    """
    value = re.sub(r'[ ."]', "", value)
    if not re.fullmatch(r"[A-Z\d()]{1,200}", value):
        return ""
    groups = [""]
    for symbol, count in re.findall(r"([A-Z()])(\d*)", value):
        if symbol == "(":
            groups.append("")
            continue
        played = groups.pop() if symbol == ")" else symbol
        if (
            not groups
            or len(groups[-1]) + max(len(played), 1) * int(count or 1) > _MAX_PLAYED_PARTS
        ):
            return ""
        groups[-1] += played * int(count or 1)
    return "".join(groups)


def expand_macro(target: str, replacement: str, line: str, *, limit: int) -> str:
    """`line` with `replacement` for each `target`, unless that would pass `limit` characters.

    An `n` in `target` stands for any note, and the letters around n for the notes around that one.

    >>> expand_macro("~n2", "o/n/m/n/", "~c2 ~E2", limit=100)
    'd/c/B/c/ F/E/D/E/'
    """

    def transposed(use: re.Match[str]) -> str:
        if not use.lastindex:
            return replacement
        step = _LETTERS.index(use[1][0].upper()) + 7 * ((natural_pitch(use[1]) - MIDDLE_C) // 12)
        return re.sub(
            r'![^!]*!|"[^"]*"|([h-w])',
            lambda found: _note_at(step + ord(found[1]) - ord("n")) if found[1] else found[0],
            replacement,
        )

    uses = re.compile(re.escape(target).replace("n", "([A-Ga-g][,']{0,4})", 1))
    if len(line) + len(uses.findall(line)) * len(replacement) > limit:
        raise InputError("its macros make the tune too long")
    return uses.sub(transposed, line)


def _note_at(step: int) -> str:
    """The note that is `step` letters above middle C."""
    octave, letter = divmod(step, len(_LETTERS))
    if octave > 0:
        return _LETTERS[letter].lower() + "'" * (octave - 1)
    return _LETTERS[letter] + "," * -octave
