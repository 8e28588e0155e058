"""UltraStar charts: the sung notes and words of a recording, as karaoke games keep them.

A chart is a text file. Headers such as `#TITLE:Northern Star` come first, then a line for each
syllable: its kind, its first beat, its length in beats, its pitch in semitones from middle C, and
its text.
"""

import codecs
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from gemdb.common.text import Encoding, find_encoding
from gemdb.errors import InputError
from gemdb.music.melody import HIGHEST_MIDI, MIDDLE_C
from gemdb.music.score import (
    NOTATED_VELOCITY,
    SCORE_NOTE,
    Part,
    Score,
    real_title,
    seconds_at,
    tidy,
    tidy_name,
)

MAX_CHART_BYTES = 2_000_000  # A long duet has 50 kB.

_SUNG_RANGE = (36, 96)  # MIDI pitches. Games ignore the octave, so some charts are far outside.
_PITCHED = ":*"  # Plain and golden notes. Rap and freestyle notes have words, but no pitch.
_FIELDS = ("artist", "year", "genre", "language", "edition")

_NUMBER = r"[-+]?(?:\d{1,9}(?:[.,]\d*)?|[.,]\d+)"
_NOTE = re.compile(rf"(\S)\s*({_NUMBER})\s+({_NUMBER})\s+({_NUMBER})(?:\s(.*))?")
_LINE_END = re.compile(rf"-\s*({_NUMBER})?(?:\s+({_NUMBER}))?(?:\s.*)?")
_TEMPO_CHANGE = re.compile(rf"B\s*({_NUMBER})\s+({_NUMBER})\s*")
_VOICE_CHANGE = re.compile(r"P\s*([1-9])\s*")
_ENCODING = re.compile(rb"(?i)#[ \t]*ENCODING[ \t]*:[ \t]*(?!AUTO|LOCALE)([\w-]+)")
_NAMES = re.compile(rb"(?i)#(?:TITLE|ARTIST)[ \t]*:([^\r\n]*)")
_SYLLABLES = re.compile(rb"[\r\n][:*FRG](?:[ \t]+-?\d+){3}[ \t]~?([^\r\n]*)")
_CHART_HEADER = re.compile(rb"(?im)(?:^|\r|\A\W{1,3})[ \t]*#[ \t]*(?:TITLE|ARTIST|BPM)[ \t]*:")
_CHART_NOTE = re.compile(rb"[\r\n][ \t]*[:*FRG][ \t]*-?\d+[ \t]+\d+[ \t]+-?\d")


@dataclass
class _Voice:
    """One singer's notes as (beat, beats, pitch), and lines of words as (beat, syllables)."""

    notes: list[tuple[float, float, float]] = field(default_factory=list)
    lines: list[tuple[float, list[str]]] = field(default_factory=list)
    is_in_line: bool = False
    origin: float = 0.0  # The beat from which a relative chart counts this line's beats.

    def sing(self, kind: str, beat: float, beats: float, pitch: float, syllable: str) -> None:
        if kind in _PITCHED and beats > 0:
            self.notes.append((self.origin + beat, beats, pitch))
        if not self.is_in_line:
            self.lines.append((self.origin + beat, []))
            self.is_in_line = True
        self.lines[-1][1].append(syllable)


def is_chart(head: bytes) -> bool:
    """Whether a text file that starts with `head` is a chart: it has a header and a note."""
    return bool(_CHART_HEADER.search(head) and _CHART_NOTE.search(head))


def read_ultrastar(data: bytes, encoding: str | None = None) -> Score:
    """Read a chart. Each singer is a part, and times are those of the chart's recording.

    `encoding` is that of its words, if the user gives it. It outranks the `#ENCODING` header.
    """
    if len(data) > MAX_CHART_BYTES:
        raise InputError(f"over the limit of {MAX_CHART_BYTES / 1e6:.0f} MB for a chart")
    found = _encoding(data, encoding)
    headers: dict[str, str] = {}
    body = []
    for number, line in _lines(found.decode(data)):
        if line.startswith("#"):
            key, _, value = line[1:].partition(":")
            if value := tidy(value):
                headers.setdefault(key.strip().lower(), value)
        else:
            body.append((number, line))
    voices, tempos = _read_body(body, headers)
    singers = [number for number in sorted(voices) if voices[number].notes]
    names = [headers.get(f"p{n}") or headers.get(f"duetsingerp{n}", "") for n in singers]
    metadata: dict[str, str | int] = {name: headers[name] for name in _FIELDS if name in headers}
    if re.fullmatch(r"\d{4}", headers.get("year", "")):
        metadata["year"] = int(headers["year"])
    return Score(
        _notes([voices[number] for number in singers], tempos, headers),
        [Part(tidy_name(name)) for name in names],
        title=real_title(headers.get("title", "")),
        lyrics=_lyrics(list(voices.values())),
        metadata=metadata,
        guessed_encoding=found.name if found.guessed else None,
        is_notation=True,
        is_all_sung=True,
    )


def _encoding(data: bytes, given: str | None) -> Encoding:
    if b"\0" in data:  # UTF-16, in which no pattern of bytes finds the words.
        return find_encoding(data, encoding=given)
    declared = None if data.startswith(codecs.BOM_UTF8) else _ENCODING.search(data)
    words = b" ".join(_NAMES.findall(data)) + b" " + b"".join(_SYLLABLES.findall(data))
    return find_encoding(data, words=words, encoding=given or (declared and declared[1].decode()))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not empty, with their numbers, up to the `E` that ends a chart."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip(" \t\n\0\x1a") == "E":
            return
        if line.strip():
            yield number, line.lstrip().removesuffix("\n")


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _header_number(headers: dict[str, str], key: str) -> float:
    value = headers.get(key, "0")
    if not re.fullmatch(_NUMBER, value):
        raise InputError(f"#{key.upper()} must be a number, not {value[:40]!r}")
    return _number(value)


def _read_body(
    body: list[tuple[int, str]], headers: dict[str, str]
) -> tuple[dict[int, _Voice], dict[float, float]]:
    """The voices by their number, and the value of `#BPM` from each beat at which it changes."""
    is_relative = headers.get("relative", "").lower() == "yes"
    voices = {1: _Voice(), 2: _Voice()}
    singing = [voices[1]]
    tempos = {0.0: _header_number(headers, "bpm")}
    for number, line in body:
        if found := _LINE_END.fullmatch(line):
            for voice in singing:
                voice.is_in_line = False
                voice.origin += _number(found[2] or found[1] or "0") if is_relative else 0
        elif found := _TEMPO_CHANGE.fullmatch(line):
            tempos[singing[0].origin + _number(found[1])] = _number(found[2])
        elif found := _VOICE_CHANGE.fullmatch(line):
            # In old duets, which name no third singer, P3 marks what both sing.
            is_both = found[1] == "3" and "p3" not in headers
            singing = [
                voices.setdefault(n, _Voice()) for n in ((1, 2) if is_both else (int(found[1]),))
            ]
        elif found := _NOTE.fullmatch(line):
            beat, beats, pitch = map(_number, found.group(2, 3, 4))
            for voice in singing:
                voice.sing(found[1], beat, beats, pitch, found[5] or "")
        elif line[0] in _PITCHED:
            raise InputError("a note needs a beat, a length and a pitch", line=number)
    if min(tempos.values()) <= 0:
        raise InputError("an UltraStar chart needs a #BPM above 0")
    return voices, tempos


def _notes(
    voices: list[_Voice], tempos: dict[float, float], headers: dict[str, str]
) -> NDArray[np.void]:
    rows = [
        (beat, beat + beats, MIDDLE_C + pitch, NOTATED_VELOCITY, part)
        for part, voice in enumerate(voices)
        for beat, beats, pitch in voice.notes
    ]
    notes = np.array(sorted(rows), SCORE_NOTE)
    if not rows:
        return notes
    # Before version 2 of the format, #BPM counts groups of four beats.
    beats_a_count = 1 if re.match(r"[2-9]\.", headers.get("version", "")) else 4
    tempos = {beat: beats_a_count * tempo for beat, tempo in tempos.items()}
    for name in "onset", "end":
        notes[name] = _header_number(headers, "gap") / 1000 + seconds_at(notes[name], tempos)
    early = min(notes["onset"][0], 0)  # Beats and #GAP may be negative.
    notes["onset"] -= early
    notes["end"] -= early
    if not _SUNG_RANGE[0] <= (middle := np.median(notes["pitch"])) <= _SUNG_RANGE[1]:
        notes["pitch"] -= 12 * ((middle - MIDDLE_C) // 12)
    notes["pitch"] = notes["pitch"].clip(0, HIGHEST_MIDI)
    return notes


def _lyrics(voices: list[_Voice]) -> str:
    """The lines of all the singers in order. A line that they sing together stands once."""
    lines = dict.fromkeys(
        (beat, tidy("".join(syllables).replace("~", "")))  # A tilde draws a syllable out.
        for voice in voices
        for beat, syllables in voice.lines
    )
    return "\n".join(words for _, words in sorted(lines, key=lambda line: line[0]) if words)
