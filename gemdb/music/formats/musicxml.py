"""MusicXML, plain or compressed, partwise or timewise.

Only what a melody needs is read, which takes a small fraction of music21's time and memory.
The tests check the notes against music21's.
"""

import re
from collections import defaultdict
from xml.etree.ElementTree import Element

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.music.formats.musicxml_playing import (
    ALWAYS,
    MAX_BARS,
    WrittenPiece,
    WrittenVoice,
    perform,
)
from gemdb.music.formats.musicxml_signs import number, passes_in
from gemdb.music.formats.musicxml_stream import ScoreStream
from gemdb.music.melody import HIGHEST_MIDI, SEMITONES_ABOVE_C
from gemdb.music.score import (
    MAX_PARTS,
    MAX_SECONDS,
    MAX_WORDS_BYTES,
    SCORE_NOTE,
    Part,
    Score,
    real_title,
    tidy,
    tidy_name,
)
from gemdb.music.signature import MOST_SHARPS, key_name

_LONGEST_BEATS = 1000 * MAX_SECONDS  # Longer notes are shortened to this, and so stay finite.
_MOST_CHANGES = 8  # Of transposition, within one measure.
_FIFTH = 7  # Semitones. Each sharp raises the tonic by a fifth.
_DEFAULT_CREATOR = re.compile(r"(?i)(composer|arranger|lyricist|music21|\W)*+")


def read_musicxml(data: bytes, encoding: str | None = None) -> Score:
    """Read a score at sounding pitch, with repeats played and ties joined. A voice is a part.

    `encoding` is that of the XML, if the user gives it. It outranks the file's declaration.
    """
    stream = ScoreStream(data, encoding)
    piece = WrittenPiece()
    readers: dict[str, _PartReader] = {}
    listed: dict[str | None, Element] = {}
    for id, measure in stream.measures():
        if id not in readers:
            if len(readers) == MAX_PARTS:
                raise InputError(f"over the limit of {MAX_PARTS:,} parts")
            if not readers:
                listed = {p.get("id"): p for p in stream.header.iterfind("part-list/score-part")}
            readers[id] = _PartReader(piece, len(readers), listed.get(id, Element("score-part")))
        readers[id].read_measure(measure)
    notes, syllables = perform(piece) if piece.notes else (np.empty(0, SCORE_NOTE), [])
    if not len(notes):
        return Score(notes, [])

    played = sorted(np.unique(notes["part"]).tolist(), key=piece.voices.__getitem__)
    numbers = np.zeros(len(piece.voices), np.int16)
    numbers[played] = range(len(played))
    notes["part"] = numbers[notes["part"]]
    first = next(reader for reader in readers.values() if reader.voices)
    verses = dict.fromkeys(tidy("".join(verse)) for verse in piece.verses.values())
    return Score(
        notes,
        [piece.voices[voice].part for voice in played],
        title=_title(stream.header),
        lyrics="\n".join(filter(None, verses)),
        syllables=syllables,
        metadata=_creators(stream.header) | first.key_and_metre(notes),
        guessed_encoding=stream.encoding.name if stream.encoding.guessed else None,
        is_notation=True,
    )


def _credits(header: Element, kind: str) -> list[str]:
    """What the page prints as its title, composer or the like."""
    return [
        " ".join(words.text or "" for words in credit.findall("credit-words"))
        for credit in header.findall("credit")
        if credit.findtext("credit-type") == kind
    ]


def _title(header: Element) -> str:
    titles = (
        real_title(header.findtext(path, "")) for path in ("work/work-title", "movement-title")
    )
    printed = next(filter(None, map(real_title, _credits(header, "title"))), "")
    return ": ".join(dict.fromkeys(filter(None, titles))) or printed


def _creators(header: Element) -> dict[str, str]:
    """The names in each role, such as composer. Several are joined by semicolons."""
    roles: dict[str, list[str]] = defaultdict(list)
    for creator in header.iterfind("identification/creator"):
        roles[tidy_name(creator.get("type", "")).lower() or "creator"].append(creator.text or "")
    for role in "composer", "lyricist", "arranger":
        roles[role] = roles[role] or _credits(header, role)
    fields = {}
    for role, names in roles.items():
        real = [name for name in map(tidy_name, names) if not _DEFAULT_CREATOR.fullmatch(name)]
        if real:
            fields[role] = "; ".join(dict.fromkeys(real))
    return fields


def _bits(times: str | None) -> int:
    """A `time-only` attribute as a bit for each time through."""
    return ALWAYS if times is None else sum(1 << time for time in passes_in(times)) or ALWAYS


class _PartReader:
    """Reads the measures of one part into the piece. A staff of None stands for all its staves."""

    def __init__(self, piece: WrittenPiece, part_number: int, listing: Element):
        program = number(listing.findtext("midi-instrument/midi-program"), 1) - 1
        self.voices: dict[str, int] = {}
        self._piece, self._number = piece, part_number
        self._part = Part(tidy_name(listing.findtext("part-name", "")), int(program) % 128)
        self._measure = -1
        self._voice = "1"
        self._divisions = 1.0
        self._transpositions: dict[str | None, float] = {}
        self._changes: list[tuple[float, str | None, float]] = []  # Of those, in this measure.
        self._unpitched: set[tuple[str, str | None]] = set()  # Staves of percussion or slashes.
        self._key: Element | None = None
        self._key_shift = 0  # The sharps that transposition adds to the written key.
        self._metre = ""

    def read_measure(self, measure: Element) -> None:
        piece = self._piece
        self._measure += 1
        now = onset = length = 0.0
        notes, signs = [], []
        for element in measure:
            tag = element.tag
            if tag == "note":
                beats = 0 if element.find("grace") is not None else self._beats(element)
                if element.find("chord") is None:
                    onset, now = now, now + beats
                    self._voice = element.findtext("voice", "1").strip()
                if note := self._read_note(element, onset, beats):
                    notes.append(note)
            elif tag == "backup":
                now = max(now - self._beats(element), 0)
            elif tag == "forward":
                now += self._beats(element)
            elif tag == "attributes":
                self._read_attributes(element, now)
            elif tag in ("barline", "direction", "sound"):
                signs.append((element, now))
            if now > length:
                length = now
        if piece.letters > MAX_WORDS_BYTES:
            raise InputError(f"over the limit of {MAX_WORDS_BYTES:,} characters of lyrics")
        if self._measure == MAX_BARS:
            raise InputError(f"over the limit of {MAX_BARS:,} measures")
        for element, beat in signs:
            piece.signs.read(element, self._measure, beat, length)
        if self._measure == len(piece.lengths):
            piece.lengths.append(length)
        piece.lengths[self._measure] = max(piece.lengths[self._measure], length)
        self._store(notes)

    def key_and_metre(self, notes: NDArray[np.void]) -> dict[str, str]:
        """The key and the metre in which the part begins. `notes` are those of the whole piece."""
        fields = {}
        if self._key is not None and (fifths := self._key.findtext("fifths")):
            sharps = int(number(fifths)) + self._key_shift
            mode = self._key.findtext("mode", "").strip()
            if not mode:  # The signature fits two keys. The bass note at the end may say which.
                last = notes[notes["end"] > notes["onset"][-1]]["pitch"].min(initial=HIGHEST_MIDI)
                above_major_tonic = (round(last) - _FIFTH * sharps) % 12
                mode = {0: "major", 9: "minor"}.get(above_major_tonic, "none")
            if mode != "none" and abs(sharps) <= MOST_SHARPS:
                fields["key"] = key_name(sharps, mode)
        if self._metre:
            fields["metre"] = self._metre
        return fields

    def _beats(self, element: Element) -> float:
        beats = number(element.findtext("duration")) / self._divisions
        return beats if 0 < beats < _LONGEST_BEATS else 0 if beats <= 0 else _LONGEST_BEATS

    def _read_note(
        self, note: Element, onset: float, beats: float
    ) -> tuple[str, list[float]] | None:
        """Keep a note's lyrics. If it sounds a pitch, return its staff and its written fields."""
        lyrics = note.findall("lyric")
        for lyric in lyrics:
            syllable = " ".join(text.text or "" for text in lyric.findall("text"))
            gap = "" if lyric.findtext("syllabic") in ("begin", "middle") else " "
            verse = lyric.get("number") or lyric.get("name", "1")
            self._piece.verses[f"{self._number} {self._voice}", verse].append(syllable + gap)
            self._piece.letters += len(syllable) + 1
        pitch, staff = note.find("pitch"), note.findtext("staff", "1").strip()
        if pitch is None or not beats or note.find("cue") is not None:
            return None
        if note.findtext("notehead") == "slash" or (self._unpitched and self._is_unpitched(staff)):
            return None
        step = pitch.findtext("step", "").strip().upper()
        if step not in SEMITONES_ABOVE_C:
            raise InputError(f"a note has the step {step[:10]!r}, which is not one of A to G")
        octave, alter = number(pitch.findtext("octave"), 4), number(pitch.findtext("alter"))
        key = 12 * (octave + 1) + SEMITONES_ABOVE_C[step] + alter
        tied = ends_tie = 0
        for tie in note.findall("tie") or note.iter("tied"):  # The sound, or else what is drawn.
            ends_tie |= tie.get("type") in ("stop", "continue")
            if tie.get("type") in ("start", "continue"):
                tied = _bits(tie.get("time-only"))
        voice = self.voices[self._voice] if self._voice in self.voices else self._new_voice(staff)
        plays = _bits(note.get("time-only"))
        return staff, [key, self._measure, onset, beats, voice, plays, tied, ends_tie, bool(lyrics)]

    def _is_unpitched(self, staff: str) -> bool:
        return not self._unpitched.isdisjoint([("clef", staff), ("slash", staff), ("slash", None)])

    def _new_voice(self, staff: str) -> int:
        voices = self._piece.voices
        if len(voices) == MAX_PARTS:
            raise InputError(f"over the limit of {MAX_PARTS:,} voices")
        self.voices[self._voice] = len(voices)
        voices.append(WrittenVoice(self._number, number(staff), number(self._voice), self._part))
        return len(voices) - 1

    def _store(self, notes: list[tuple[str, list[float]]]) -> None:
        """Keep a measure's notes, each with the transposition of its staff at its beat."""
        changes = sorted(self._changes[-_MOST_CHANGES:], key=lambda change: change[0])
        for staff, note in notes:
            pitch, onset = note[0], note[2]  # As in `WRITTEN_NOTE`.
            shift = self._transpositions.get(staff, self._transpositions.get(None, 0))
            for beat, changed, semitones in changes:
                if beat <= onset and changed in (None, staff):
                    shift = semitones
            note[0] = pitch + shift
            self._piece.notes.fromlist(note)
        for _, changed, semitones in changes:
            if changed is None:
                self._transpositions.clear()
            self._transpositions[changed] = semitones
        self._changes.clear()

    def _read_attributes(self, attributes: Element, beat: float) -> None:
        is_opening = not self.voices  # The part has had no note yet.
        for element in attributes:
            staff = element.get("number")
            if element.tag == "divisions" and (divisions := number(element.text)) > 0:
                self._divisions = divisions
            elif element.tag == "transpose":
                semitones = number(element.findtext("chromatic"))
                octaves = number(element.findtext("octave-change"))
                self._changes.append((beat, staff, min(max(semitones + 12 * octaves, -128), 128)))
                if is_opening and staff in (None, "1"):
                    self._key_shift = (_FIFTH * round(semitones) + 5) % 12 - 5  # From -5 to 6.
            elif element.tag == "clef":
                self._mark(("clef", staff or "1"), element.findtext("sign") == "percussion")
            elif element.tag == "measure-style" and (slash := element.find("slash")) is not None:
                self._mark(("slash", staff), slash.get("type") == "start")
            elif element.tag == "key" and is_opening and staff in (None, "1"):
                self._key = element
            elif element.tag == "time" and is_opening:
                self._metre = _metre(element)

    def _mark(self, staff: tuple[str, str | None], is_unpitched: bool) -> None:
        (self._unpitched.add if is_unpitched else self._unpitched.discard)(staff)


def _metre(time: Element) -> str:
    """A time signature such as "6/8", "3+2/8" or "2/4+3/8". It is empty for free time."""
    pairs = zip(time.findall("beats"), time.findall("beat-type"), strict=False)
    metre = "+".join(f"{top.text}/{bottom.text}" for top, bottom in pairs)
    return tidy_name(metre).replace(" ", "")
