"""MusicXML, plain or compressed, partwise or timewise.

Only what a melody needs is read, which takes a small fraction of music21's time and memory.
The tests check the notes against music21's.
"""

import io
import math
import re
import zipfile
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

import numpy as np

from gemdb.errors import InputError
from gemdb.music.formats.repeats import Mark, Signs, playing_order
from gemdb.music.melody import SEMITONES_ABOVE_C
from gemdb.music.score import MAX_PARTS, MAX_SCORE_NOTES, SCORE_NOTE, Part, Score, real_title, tidy

MAX_UNPACKED_BYTES = 64_000_000  # A symphony has up to 40 MB.
_MAX_TAGS = 4_000_000  # As many as that size holds when the tags are MusicXML's.
_MAX_PLAYED_BARS = 100_000
_DEFAULT_TEMPO = 120.0
_VELOCITY = 80
_BEATS = {"whole": 4.0, "half": 2.0, "quarter": 1.0, "eighth": 0.5, "16th": 0.25}
_MARKS = {"segno", "coda", "tocoda", "dacapo", "dalsegno", "fine"}
_SCORE_NAME = re.compile(r"(?i)(?!META-INF/|__MACOSX/).*\.(music)?xml")
_TIE_SLACK = 0.02  # Beats by which rounded durations may miss the note that they are tied to.


class _Note(NamedTuple):
    beat: float  # Quarter notes from the start of its bar.
    beats: float
    pitch: float
    voice: int
    is_tied: bool  # To the next note.
    is_sung: bool


@dataclass
class _Bar:
    """One bar of all the parts."""

    signs: Signs = field(default_factory=Signs)
    notes: list[_Note] = field(default_factory=list)
    tempos: dict[float, float] = field(default_factory=dict)  # By beat, in quarter notes a minute.
    beats: float = 0.0


def read_musicxml(data: bytes) -> Score:
    """Read a score at sounding pitch, with repeats played and ties joined. A voice is a part."""
    root = _parse(_unpack(data) if data.startswith(b"PK") else data)
    if root.tag not in ("score-partwise", "score-timewise"):
        raise InputError(f"not MusicXML: its root is <{root.tag[:40]}>, not <score-partwise>")
    measures: dict[str, list[Element]] = defaultdict(list)
    for part in root.iterfind("part"):
        measures[part.get("id", "")].extend(part.iter("measure"))
    for part in root.iterfind("measure/part"):
        measures[part.get("id", "")].append(part)
    listed = {part.get("id"): part for part in root.iterfind("part-list/score-part")}
    reader = _PartReader()
    for id, contents in measures.items():
        reader.read_part(contents, listed.get(id, Element("score-part")))

    titles = [root.findtext(path, "") for path in ("work/work-title", "movement-title")]
    titles += [root.findtext("credit[credit-type='title']/credit-words", "")]
    creators = {
        creator.get("type", "creator"): tidy(creator.text or "")
        for creator in root.iterfind("identification/creator")
    }
    notes, syllables = _perform(reader.bars)
    return Score(
        notes,
        reader.voices,
        title=": ".join(dict.fromkeys(filter(None, map(real_title, titles[:2]))))
        or real_title(titles[2]),
        lyrics="\n".join(dict.fromkeys(tidy("".join(verse)) for verse in reader.verses.values())),
        syllables=syllables,
        metadata={role: name for role, name in creators.items() if name},
        is_notation=True,
    )


def _unpack(data: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _member(archive, _score_name(archive))
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"not a readable .mxl archive: {error}") from None


def _score_name(archive: zipfile.ZipFile) -> str:
    """The archive's only XML file, or else the one that its container names.

    The container comes second, as some programs write a broken one for a name with an apostrophe.
    """
    names = [name for name in archive.namelist() if _SCORE_NAME.fullmatch(name)]
    if len(names) == 1:
        return names[0]
    entry = _parse(_member(archive, "META-INF/container.xml")).find(".//{*}rootfile")
    return "" if entry is None else entry.get("full-path", "")


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    entry = archive.getinfo(name)
    if entry.file_size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"unpacked: {entry.file_size / 1e6:,.1f} MB is over the limit of "
            f"{MAX_UNPACKED_BYTES / 1e6:,.0f} MB"
        )
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError("an .mxl archive must be compressed with deflate")
    with archive.open(entry) as file:
        return file.read(entry.file_size)  # Bounded even if the stated size is false.


def _parse(data: bytes) -> Element:
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise InputError("the XML defines entities, which gemdb does not expand")
    if data.count(b"<") > _MAX_TAGS:
        raise InputError(f"over the limit of {_MAX_TAGS:,} XML tags")
    builder = TreeBuilder()
    try:
        parser = XMLParser(target=builder)
        parser.feed(data.lstrip(b" \t\r\n"))
        return parser.close()
    except (ParseError, ValueError, LookupError) as error:
        root = builder.close()
        notes = 0 if root is None else len(root.findall(".//note"))
        if 0 < notes == data.count(b"</note>") and b"</score-" in data[-100:]:
            return root  # The fault, such as a tag left open, shows only after the last note.
        raise InputError(f"not well-formed XML: {error}") from None


def _number(text: str | None, default: float = 0.0) -> float:
    try:
        value = float(text or "")
    except ValueError:
        return default
    return value if math.isfinite(value) else default


class _PartReader:
    """Gathers bars, voices and verses, a part at a time."""

    def __init__(self) -> None:
        self.bars: list[_Bar] = []
        self.voices: list[Part] = []
        self.verses: dict[tuple[int, str], list[str]] = defaultdict(list)

    def read_part(self, measures: list[Element], listing: Element) -> None:
        program = _number(listing.findtext("midi-instrument/midi-program"), 1) - 1
        self._part = Part(tidy(listing.findtext("part-name", "")), int(program) % 128)
        self._voice_numbers: dict[str, int] = {}
        self._divisions, self._transposition = 1.0, 0.0
        self._endings: frozenset[int] = frozenset()
        self.bars += [_Bar() for _ in measures[len(self.bars) :]]
        for measure, bar in zip(measures, self.bars, strict=False):
            self._read_measure(measure, bar)

    def _read_measure(self, measure: Element, bar: _Bar) -> None:
        now = onset = 0.0
        bar.signs.endings |= self._endings
        for element in measure:
            beats = max(_number(element.findtext("duration")), 0) / self._divisions
            if element.tag == "note" and element.find("grace") is None:
                if element.find("chord") is None:
                    onset, now = now, now + beats
                self._read_note(element, bar, onset, beats)
            elif element.tag == "backup":
                now = max(now - beats, 0)
            elif element.tag == "forward":
                now += beats
            elif element.tag == "attributes":
                self._read_attributes(element)
            elif element.tag == "barline":
                self._read_barline(element, bar.signs)
            elif element.tag in ("direction", "sound"):
                _read_direction(element, bar, now)
            bar.beats = max(bar.beats, now)

    def _read_note(self, note: Element, bar: _Bar, onset: float, beats: float) -> None:
        pitch = note.find("pitch")
        if pitch is None or not beats or note.find("cue") is not None:
            return
        step = pitch.findtext("step", "").strip().upper()
        if step not in SEMITONES_ABOVE_C:
            raise InputError(f"a note has the step {step[:10]!r}, which is not one of A to G")
        octave, alter = _number(pitch.findtext("octave"), 4), _number(pitch.findtext("alter"))
        key = 12 * (octave + 1) + SEMITONES_ABOVE_C[step] + alter + self._transposition
        if note.find("chord") is None or not bar.notes:
            voice = self._voice(note.findtext("voice", "1").strip())
        else:
            voice = bar.notes[-1].voice
        lyrics = note.findall("lyric")
        for lyric in lyrics:
            self.verses[voice, lyric.get("number", "1")] += [
                " ".join(text.text or "" for text in lyric.findall("text")),
                "" if lyric.findtext("syllabic") in ("begin", "middle") else " ",
            ]
        ties = (*note.iter("tie"), *note.iter("tied"))
        is_tied = any(tie.get("type") in ("start", "continue") for tie in ties)
        bar.notes.append(_Note(onset, beats, min(max(key, 0), 127), voice, is_tied, bool(lyrics)))

    def _voice(self, name: str) -> int:
        if name not in self._voice_numbers:
            if len(self.voices) == MAX_PARTS:
                raise InputError(f"over the limit of {MAX_PARTS:,} voices")
            self._voice_numbers[name] = len(self.voices)
            self.voices.append(self._part)
        return self._voice_numbers[name]

    def _read_attributes(self, attributes: Element) -> None:
        if (divisions := _number(attributes.findtext("divisions"))) > 0:
            self._divisions = divisions
        if (transpose := attributes.find("transpose")) is not None:
            octaves = _number(transpose.findtext("octave-change"))
            self._transposition = _number(transpose.findtext("chromatic")) + 12 * octaves

    def _read_barline(self, barline: Element, signs: Signs) -> None:
        if (ending := barline.find("ending")) is not None:
            numbers = frozenset(map(int, re.findall(r"\d{1,3}", ending.get("number", ""))))
            self._endings = numbers if ending.get("type") == "start" else frozenset()
            signs.endings |= self._endings
        if (repeat := barline.find("repeat")) is not None:
            if repeat.get("direction") == "forward":
                signs.opens_repeat = True
            else:
                signs.passes = int(_number(repeat.get("times"), 2))
                self._endings = frozenset()


def _read_direction(direction: Element, bar: _Bar, beat: float) -> None:
    for mark in direction.iter("metronome"):
        unit = _BEATS.get(mark.findtext("beat-unit", ""), 0)
        unit *= 1 if mark.find("beat-unit-dot") is None else 1.5
        if (tempo := unit * _number(mark.findtext("per-minute"))) > 0:
            bar.tempos.setdefault(beat, tempo)
    for sound in direction.iter("sound"):
        bar.signs.marks += [Mark(mark) for mark in _MARKS if sound.get(mark, "no") != "no"]
        if (tempo := _number(sound.get("tempo"))) > 0:
            bar.tempos[beat] = tempo


def _perform(bars: list[_Bar]) -> tuple[np.ndarray, list[float]]:
    """The notes as they are played, and the times of those in the first voice that sings."""
    order = playing_order([bar.signs for bar in bars], limit=_MAX_PLAYED_BARS)
    if sum(len(bars[index].notes) + len(bars[index].tempos) for index in order) > MAX_SCORE_NOTES:
        raise InputError(f"over the limit of {MAX_SCORE_NOTES:,} notes")
    singer = min((note.voice for bar in bars for note in bar.notes if note.is_sung), default=None)
    rows: list[list[float]] = []
    tied: dict[tuple[int, float], list[float]] = {}
    tempos, sung, now = {0.0: _DEFAULT_TEMPO}, [], 0.0
    for index in order:
        tempos.update((now + beat, tempo) for beat, tempo in bars[index].tempos.items())
        for note in bars[index].notes:
            onset = now + note.beat
            row = tied.pop((note.voice, note.pitch), None)
            if row is None or abs(row[1] - onset) > _TIE_SLACK:
                row = [onset, onset, note.pitch, _VELOCITY, note.voice]
                rows.append(row)
            row[1] = onset + note.beats
            if note.is_tied:
                tied[note.voice, note.pitch] = row
            if note.is_sung and note.voice == singer:
                sung.append(onset)
        now += bars[index].beats

    notes = np.array(sorted(map(tuple, rows)), SCORE_NOTE)
    beats = [*sorted(tempos), max(now, notes["end"].max(initial=0)) + 1]
    with np.errstate(all="ignore"):  # Absurd durations are refused later, as too long a piece.
        seconds = np.cumsum([0, *np.diff(beats) * [60 / tempos[beat] for beat in beats[:-1]]])
    for name in "onset", "end":
        notes[name] = np.interp(notes[name], beats, seconds)
    return notes, np.interp(sung, beats, seconds).tolist()
