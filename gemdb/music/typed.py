"""Melodies as people type them: note names, ABC or Parsons code."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.errors import InputError
from gemdb.music.formats.abc.book import with_line_feeds
from gemdb.music.formats.abc.fields import ASCII_SIGNS
from gemdb.music.formats.abc.fragment import whole_tune
from gemdb.music.formats.abc.tune import read_tune
from gemdb.music.melody import SEMITONES_ABOVE_C, Melody

MAX_TYPED = 20_000  # Characters: several whole songs.
BEAT_SECONDS = 0.5  # 120 beats a minute, as in MIDI. A search ignores the tempo.
_FEWEST_NOTES = 5  # Fewer fit nearly every song, and "cafe" is likelier to be a mistyped file.
_WIDEST_LEAP = 16  # Semitones. Past this, the 2 and 4 in "A2 G4" are ABC's lengths, not octaves.
_MOST_OCTAVE_GUESSES = 5  # Each costs a search, and a sixth finds no more songs.
# In guessing octaves, a leap costs 1 a semitone, and a note costs this much for each squared
# semitone of its distance from the tune's centre.
_PULL_TO_CENTRE = 0.1
_MIDDLE_OCTAVE = 4

_STEPS = {"u": 1, "d": -1, "r": 0, "s": 0}
_SOLFEGE = {"do": 0, "re": 2, "mi": 4, "fa": 5, "sol": 7, "so": 7, "la": 9, "si": 11, "ti": 11}
_SOLFEGE |= {"ut": 0, "doh": 0, "ray": 2, "me": 4, "fah": 5, "soh": 7, "lah": 9, "te": 11}
_PITCH_CLASSES = {name.lower(): step for name, step in SEMITONES_ABOVE_C.items()} | _SOLFEGE
_ACCIDENTALS = {"": 0, "♮": 0, "#": 1, "##": 2, "b": -1, "bb": -2, "♭": -1, "♭♭": -2}
_SIGNS = ASCII_SIGNS | {ord("♭"): "♭"}  # As a b, the flat sign would be a note in ABC.
_NOTE = re.compile(
    rf"(?:(?P<name>{'|'.join(_PITCH_CLASSES)})(?P<accidental>##?|bb?|♭♭?|♮|)(?P<octave>\d)?|r|rest)"
    r"(?::(?P<beats>\d*\.?\d+)(?:/(?P<parts>[1-9]\d*))?)?",
    re.IGNORECASE | re.ASCII,
)
_SPELLED_ACCIDENTAL = re.compile(
    r"(?i)(?<=[a-z])[ -]?(?:(sharp|diese|diesis|sostenido)|flat|bemol(?:le)?)(?![a-z])"
)
_WORD = re.compile(r"[^\s,;|-]+")
_ABC_FIELD = re.compile(r"^[ \t]*(?:[KLMQTX]:|[CRV]:.*(?:\s|\\n)K:)", re.MULTILINE)
_ABC_MUSIC = re.compile(r"(?:[A-Ga-gzxZ\d\s|:/<>,'^_=()\[\]~.`!$&-]|\\(?!\S))+")
_ABC_SHORTHAND = re.compile(r"[HLMOPSTuv]{1,4}(?=[A-Ga-g^_=(\[])|y")  # Trills, bowings and spacers.
# A chord's name, a decoration, grace notes, a field within a line, or a comment.
_ABC_ANNOTATION = re.compile(
    r'"[^"]*"|![^!|]{1,20}!|\+[^+|\s]{1,20}\+|\{[^{}]*\}|\[[A-Z]:[^][]*\]|\s%.*'
)
_FILE_NAME = re.compile(r"\.[A-Za-z]\w{1,7}$|^[.~]*[/\\]|^[\w-]*[a-z]{2}/[\w/-]*$")
_EXAMPLES = 'note names ("E4 E4 F4 G4:2"), ABC ("EEFG2") or Parsons code ("*RUURDDDD")'


class Contour(NamedTuple):
    """A melody's shape alone: for each note after the first, 1 (up), 0 (repeat) or -1 (down)."""

    steps: NDArray[np.int8]


class TypedMelody(Melody):
    """A melody from note names. Where octaves were guessed, `others` are the next best guesses."""

    others: tuple[Melody, ...] = ()


class RhythmlessMelody(TypedMelody):
    """A melody given as pitches alone. Its even durations say nothing about the song's."""

    def __init__(self, pitches: ArrayLike):
        super().__init__(pitches, np.full(np.shape(pitches), BEAT_SECONDS))


def readings(melody: Melody) -> tuple[Melody, ...]:
    """`melody` itself, and then any other guesses at its octaves, likeliest first."""
    return (melody, *melody.others) if isinstance(melody, TypedMelody) else (melody,)


def looks_typed(text: str) -> bool:
    """Whether `text` was meant as a melody, even a faulty one, rather than as a file's name."""
    is_no_name = "\n" in text or "|" in text  # No file's name has these, so a few notes will do.
    text = _plain(text)
    if _ABC_FIELD.match(text) and not re.match(r"\s*.:(?:\\|/\S*$)", text):  # K:\ is a drive.
        return True
    if is_no_name:
        names = {bool(_NOTE.fullmatch(word)) for word in _words(text)} == {True}
        if names or _ABC_FIELD.search(text) or _is_abc(text) or _is_parsons(text):
            return True
    if _FILE_NAME.search(text):
        return False
    words = _WORD.findall(text)
    if len(words) > 1 and 2 * sum(bool(_NOTE.fullmatch(word)) for word in words) > len(words):
        return True
    if len(_words(text)) >= max(_FEWEST_NOTES, len(words) + 1):
        return True
    enough = len(re.findall("[A-Za-z]", text)) >= _FEWEST_NOTES
    return text.startswith("*") or (enough and bool(_is_parsons(text) or _is_abc(text)))


def parse_typed(text: str) -> Melody | Contour:
    """Read a melody that someone typed. No file is ever opened.

    Args:
        text: Note names ("E4 E4 F4 G4:2", "do re mi"), ABC ("EEFG2") or Parsons code ("*RUUR").

    Returns:
        A `Contour` for Parsons code, and otherwise a `Melody`, in which a beat of the note names
        lasts half a second. If no lengths were typed, it is a `RhythmlessMelody`.

    >>> parse_typed("E4 F4:1/2 G4:2").durations.tolist()
    [0.5, 0.25, 1.0]
    """
    if len(text) > MAX_TYPED:
        raise InputError(f"a typed melody has at most {MAX_TYPED:,} characters")
    text = _plain(text)
    if _is_parsons(text):
        steps = [_STEPS[letter] for letter in text.lower() if letter in _STEPS]
        return Contour(np.array(steps, np.int8))
    words = _words(text)
    notes = [note for word in words if (note := _NOTE.fullmatch(word))]
    if notes and len(notes) == len(words):
        pitches, *others = _pitches([note for note in notes if note["name"]])
        if not (_is_abc(text) and _reads_better_as_abc(text, notes, pitches)):
            melody = _with_rhythm(notes, pitches)
            melody.others = tuple(_with_rhythm(notes, other) for other in others)
            return melody
    if _is_abc(text):
        return _read_abc(text)
    stray = next((word for word in words if not _NOTE.fullmatch(word)), text)
    raise InputError(f"{stray[:20]!r} is not a note; type {_EXAMPLES}")


def _plain(text: str) -> str:
    """`text` without what keyboards and languages add: curly quotes, accents, "sharp" for #."""
    text = unicodedata.normalize("NFKD", with_line_feeds(text).translate(_SIGNS))
    text = "".join(character for character in text if not unicodedata.combining(character))
    text = re.sub(r"(?m)^[klmqtx]:", lambda field: field[0].upper(), text.strip())
    if _ABC_FIELD.search(text):
        return text
    text = text.removesuffix(".") if " " in text else text
    return _SPELLED_ACCIDENTAL.sub(lambda word: "#" if word[1] else "♭", text)


def _is_parsons(text: str) -> bool:
    """Whether `text` is Parsons code. D is also a note, so a *, U, R or S must be there too."""
    return bool(re.fullmatch(r"(?i)(?:\*|(?=.*[urs]))[\s,-]*[udrs][udrs\s,-]*", text))


def _is_abc(text: str) -> bool:
    bare = _ABC_ANNOTATION.sub("", text)
    if bare != text or "|" in text:  # Without other signs of ABC, "Tea bag" is no melody.
        bare = _ABC_SHORTHAND.sub("", bare)
    has_notes = re.search("[A-Ga-g]", bare)
    return bool(has_notes and (_ABC_FIELD.search(text) or _ABC_MUSIC.fullmatch(bare)))


def _words(text: str) -> list[str]:
    """One word for each note, also where they have no spaces, as in "CCGG AAG" or "EF#G#"."""
    words = _WORD.findall(text)
    if all(_NOTE.fullmatch(word) for word in words):
        return words
    letters = "".join(words)
    if re.fullmatch("(?:[A-G][#♭]?)+|(?:[a-g][#♭]?)+", letters):
        return re.findall(".[#♭]?", letters)
    if re.fullmatch(r"(?:[A-G][#b♭]?[3-6])+", letters):
        return re.findall(r".\D?\d", letters)
    return words


def _reads_better_as_abc(text: str, notes: list[re.Match[str]], pitches: list[int]) -> bool:
    """For text that is valid both ways, whether it uses ABC's lengths or its marks for octaves."""
    if any(note["accidental"] or note["beats"] for note in notes):
        return False
    digits = [note["octave"] for note in notes]
    if any(digits):
        some_lengths = not all(digits) and (not digits[0] or "2" in digits)
        return some_lengths or np.abs(np.diff(pitches)).max(initial=0) > _WIDEST_LEAP
    # The first note is left out, because a phone's keyboard capitalises it.
    both_cases = len({note["name"].islower() for note in notes[1:]}) > 1
    return both_cases or 0 < text.count(",") < len(notes) // 2


def _pitches(notes: list[re.Match[str]]) -> list[list[int]]:
    """The notes' MIDI pitches: one list, or one for each guess if octaves were left out."""
    if not notes:
        raise InputError(f"there are only rests; type {_EXAMPLES}")
    classes = [
        _PITCH_CLASSES[note["name"].lower()] + _ACCIDENTALS[note["accidental"].lower()]
        for note in notes
    ]
    return _guess_octaves(
        classes, [int(note["octave"]) if note["octave"] else None for note in notes]
    )


def _with_rhythm(notes: list[re.Match[str]], pitches: list[int]) -> TypedMelody:
    if not any(note["beats"] for note in notes):
        return RhythmlessMelody(pitches)
    beats = [float(note["beats"] or 1) / float(note["parts"] or 1) for note in notes]
    durations = BEAT_SECONDS * np.array(beats)
    sounded = [bool(note["name"]) for note in notes]
    return TypedMelody(pitches, durations[sounded], (np.cumsum(durations) - durations)[sounded])


def _read_abc(text: str) -> Melody:
    """Read a whole tune, the first of several, or a fragment, which is in C unless it says."""
    from gemdb.music.arrangement import song_of  # It loads numba, which note names do not need.

    try:
        melody = song_of(read_tune(whole_tune(text)), "typed").melody
    except InputError as error:
        raise InputError(f"ABC: {error.reason}") from None
    spans = np.diff(melody.onsets)
    even = len(spans) and np.allclose(spans, spans[0], rtol=0.05)
    return RhythmlessMelody(melody.pitches) if even else melody


def _guess_octaves(classes: Sequence[int], octaves: Sequence[int | None]) -> list[list[int]]:
    """Guesses at the notes' MIDI pitches, the smoothest and most compact first.

    `classes` holds each note's semitones above C, and `octaves` its octave or None. For each centre
    that the tune might have, the Viterbi algorithm finds the cheapest octaves. Guesses that are the
    same tune in another octave count once.
    """
    given = sorted(octave for octave in octaves if octave is not None)
    usual = given[len(given) // 2] if given else _MIDDLE_OCTAVE
    near = np.clip(usual + np.arange(-2, 3), 0, 8)
    choices = np.array([near if each is None else np.full(len(near), each) for each in octaves])
    options = np.array(classes)[:, None] + 12 * (choices + 1)

    centres = 12 * (usual + 1) + np.arange(-6, 18)[:, None]
    cost = np.zeros((len(centres), len(near)))
    came_from = []
    for before, here in zip([options[0], *options[:-1]], options, strict=True):
        through = cost[:, :, None] + np.abs(before[:, None] - here)
        came_from.append(through.argmin(axis=1))
        cost = through.min(axis=1) + _PULL_TO_CENTRE * (here - centres) ** 2

    lines = np.empty((len(centres), len(options)), int)
    choice = cost.argmin(axis=1)
    for note in reversed(range(len(options))):
        lines[:, note] = options[note, choice]
        choice = came_from[note][np.arange(len(centres)), choice]
    by_intervals: dict[bytes, list[int]] = {}
    for line in lines[cost.min(axis=1).round(6).argsort(kind="stable")]:
        by_intervals.setdefault(np.diff(line).tobytes(), line.tolist())
    return list(by_intervals.values())[:_MOST_OCTAVE_GUESSES]
