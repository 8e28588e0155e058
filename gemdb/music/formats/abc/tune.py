"""One ABC tune: its lines are sorted into fields, music and prose, and give a score."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from gemdb.errors import InputError
from gemdb.music.formats.abc import fields
from gemdb.music.formats.abc.book import MAX_TUNE_CHARACTERS, check_tune_length
from gemdb.music.formats.abc.playing import play
from gemdb.music.formats.abc.voice import SYMBOL, Settings, Voice
from gemdb.music.formats.abc.words import lyrics_of, plain_text, without_entities
from gemdb.music.score import SCORE_NOTE, Part, Score, real_title

_MAX_VOICES = 100
_MAX_MACROS = 50
_LONGEST_SETTING = 300  # Characters of a field such as K: or V:. What follows is a remark.
_DRUM_CHANNEL = 10
_DEFAULT_TEMPO = 30.0  # Whole notes a minute, which is MIDI's 120 quarter notes.
_SHORT_BAR = 0.75  # Whole notes. Below this, the default unit is a sixteenth and not an eighth.
_LONGEST_PLAIN_KEY = 3  # Characters. A K: field this short has no room for a clef or the like.

_METADATA = {"C": "composer", "O": "origin", "S": "source", "B": "book"}
_RHYTHMS = {"slipjig": "slip jig", "slip-jig": "slip jig", "double jig": "jig"}

# After a note's letter, `:|` and `::` are bar lines.
_FIELD = re.compile(r"([H-Yh-w+](?=:)|[A-Za-z](?= ?:(?![|:]))) ?:\s*(.*)")
_COMMENT = re.compile(r"(?<!\\)%.*")
_DOUBLE_SPACED = re.compile(r"\n[^\S\n]*\n[^\S\n]*[Kk]:.*\n[^\S\n]*\n")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")
# A chord that a mail program has broken over two lines.
_WRAPPED_CHORD = re.compile(r"(\[[A-Ga-g^_=,'\d/]*+)\n(?=[A-Ga-g^_=,'\d/]*+\])")
_FIELD_OR_OVERLAY = re.compile(r"\[[A-Za-z]:|\(?&")
_LOOSELY_QUOTED = re.compile(r'"[^"|]*"|"[^\s|"]*')  # For a line with a quote left open.
# A space that people type within a repeat sign or before an ending, and the tags of a web page.
# Each branch begins with a plain character, which the search can skip to.
_INTRUDER = re.compile(
    r" (?:(?<=[^|:]: )(?=\|)|(?<=\| )(?=:[^|:]|[12](?![\d/])))|</?(?:br|p|pre) ?/?>"
)
_PROSE_LETTERS = frozenset("hijlmnopqrstw")  # Neither notes nor decorations in common use.
_PROSE_SHARE = 0.2  # A line with more of those than this share of its symbols may be prose.
# A word with two such letters, unless it is in quotes, a decoration or a field.
_WORD = re.compile(
    r'"[^"]*"|![^!|]*!|\[\w:[^]]*\]|\b((?=(?:[a-zA-Z]{0,20}?[h-jl-tw]){2})\w[a-z]+)\b'
)
# Bars of chord names without notes, as guitarists write them below a tune.
_CHORD_CHART = re.compile(
    r"(?:[]|:[\s/]*+[A-G][#b]?(?:m|maj|min|dim|sus)?[679]?(?=[]|:\s/]|$))+[]|:\s/]*"
)


def read_tune(text: str) -> Score:
    """Play the tune in `text`, whose lines end in line feeds. Its `X:` line is not needed."""
    check_tune_length(len(text))
    reader = _TuneReader()
    for letter, value in _lines(text):
        if letter:
            reader.read_field(letter, value)
        else:
            reader.read_line(value)
    return reader.score()


def _lines(text: str) -> list[tuple[str, str]]:
    """The letter and value of each field, and "" with each other line. A directive is an `I:`."""
    if _DOUBLE_SPACED.search(text):
        text = _BLANK_LINE.sub("\n", text)
    text = _WRAPPED_CHORD.sub(r"\1", text)
    lines: list[tuple[str, str]] = []
    latest_field = None
    for line in _outside_text_blocks(text):
        if "%" in line:
            line = _COMMENT.sub("", f"I:{line[2:]}" if line.startswith("%%") else line).rstrip()
            if not line:
                continue
        if not (field := _FIELD.match(line)):
            lines.append(("", line))
        elif field[1] != "+":
            latest_field = latest_field if field[1] == "I" else len(lines)
            lines.append((field[1], field[2]))
        elif latest_field is not None:
            letter, value = lines[latest_field]
            lines[latest_field] = letter, f"{value} {field[2]}"
    return lines


def _outside_text_blocks(text: str) -> Iterator[str]:
    is_text = False
    for line in map(str.strip, text.split("\n")):
        if line.startswith(("%%begin", "%%end")):
            is_text = line.startswith("%%begin")
        elif not is_text:
            yield line


class _TuneReader:
    """Gathers the voices and the text of a tune, a line at a time."""

    def __init__(self) -> None:
        self._header = Settings()
        self._in_body = False
        self._header_voices: list[str] = []
        self._header_tempo = ""
        self._texts: dict[str, list[str]] = {}
        self._shorthands = {"S": "!segno!", "O": "!coda!"}
        self._macros: dict[str, str] = {}
        self._room = MAX_TUNE_CHARACTERS  # For the music with its macros written out.
        self._voices: dict[str, Voice] = {}
        self._staves: list[str] = []  # The ids of the voices from the top down, if a tune says.
        self._id = ""  # Of the voice being read, with an & for each overlay; "" before any.
        self._overlay_start: float | None = None  # Of an overlay that spans bars.
        self._verse = 0  # The verse that the next `w:` line belongs to.
        self._tempos = {0.0: _DEFAULT_TEMPO}
        self._order = ""
        self._parts: dict[str, float] = {}
        self._new_part: float | None = None  # When a part begins, until it has some music.
        self._earliest = 0.0  # When the latest part that began in all voices did so.
        self._opening: tuple[fields.Key, fields.Metre | None] | None = None  # At the first note.
        self._after_gap = False  # Whether a blank line has come since the music began.
        self._has_ended = False  # Whether the latest line of music ended in `|]`.

    def read_field(self, letter: str, value: str) -> None:
        if not self._in_body and (letter in "tklq" or (letter == "m" and "=" not in value)):
            letter = letter.upper()
        if letter in "TKVP":
            self._after_gap = False
            self._has_ended &= letter not in "VP"
        if letter in "KLMQVPIUm":
            self._read_setting(letter, value[:_LONGEST_SETTING].translate(fields.ASCII_SIGNS))
        elif letter == "w" and self._in_body:
            verses = self._voice().verses
            if self._verse == len(verses):
                verses.append([])
            verses[min(self._verse, len(verses) - 1)].append(value)
            self._verse += not value.endswith("\\")
        elif value and letter in "TCOSBRWw":
            self._texts.setdefault(letter.upper(), []).append(plain_text(value))

    def read_line(self, line: str) -> None:
        """Read a line that is no field: music, prose, or a blank one."""
        if not line:
            self._after_gap = self._opening is not None
        if not line or not self._in_body:
            return
        for target, replacement in self._macros.items():
            if target.partition("n")[0] in line:
                line = fields.expand_macro(target, replacement, line, limit=self._room)
        self._room -= len(line)
        symbols = self._music_in(line)
        if not symbols:
            return
        if _FIELD_OR_OVERLAY.search(line) or "&" in self._id:
            for is_music, group in groupby(symbols, _is_plain):
                self._read_symbols(list(group), is_music)
        else:
            self._read_music(symbols)
        self._voice().end_line()
        self._verse, self._has_ended = 0, line.rpartition("|")[2].startswith("]")

    def score(self) -> Score:
        if not self._in_body:
            raise InputError("the tune has no K: line, which gives its key and ends its header")
        for voice in self._voices.values():
            voice.place_marks()
        ids = dict.fromkeys([*self._staves, *sorted(self._voices, key=lambda id: "&" in id)])
        voices = [self._voices[id] for id in ids if id in self._voices and self._voices[id].notes]
        notes = np.empty(0, SCORE_NOTE)
        if voices:
            notes = play(voices, self._tempos, self._parts, self._order)
        verses = (lyrics_of(verse) for voice in self._voices.values() for verse in voice.verses)
        return Score(
            notes,
            [Part(voice.name, voice.settings.program, bool(voice.verses)) for voice in voices],
            real_title(self._texts.get("T", [""])[0]),
            "\n".join([*dict.fromkeys(filter(None, verses)), *self._texts.get("W", ())]),
            metadata=self._metadata(),
            is_notation=True,
        )

    def _metadata(self) -> dict[str, str]:
        texts = self._texts
        key, metre = self._opening or (fields.NO_SIGNATURE, None)
        rhythms = [rhythm.lower() for rhythm in texts.get("R", ())]
        metadata = {name: "; ".join(texts.get(letter, ())) for letter, name in _METADATA.items()}
        metadata["other titles"] = "; ".join(texts.get("T", ())[1:])
        metadata["rhythm"] = "; ".join(dict.fromkeys(_RHYTHMS.get(each, each) for each in rhythms))
        metadata["key"], metadata["metre"] = key.name, str(metre or "")
        return {name: value for name, value in metadata.items() if value}

    def _music_in(self, line: str) -> list[str]:
        """The symbols of `line`, or none if it is prose.

        By the standard a blank line ends a tune. People leave them in tunes too, so bars of plain
        music still count after one, unless the tune has had its final bar line. Right below that
        bar line, only bars count.
        """
        line = _INTRUDER.sub("", without_entities(line))
        if not line.isascii():
            line = line.translate(fields.ASCII_SIGNS)
        if '\\"' in line:
            line = re.sub(r'\\"(?=[^"|]*")', "", line)  # A quote within quotes.
        if line.count('"') % 2:
            line = _LOOSELY_QUOTED.sub("", line)
        symbols = SYMBOL.findall(line)
        has_bars = "|" in line
        is_apart = self._after_gap or (self._has_ended and not has_bars)
        may_be_prose = is_apart and not line.startswith(("[V:", "[P:"))
        if may_be_prose and (self._has_ended or not has_bars or _CHORD_CHART.fullmatch(line)):
            return []
        if _PROSE_LETTERS.isdisjoint(symbols):
            return symbols
        strays = sum(each in _PROSE_LETTERS and each not in self._shorthands for each in symbols)
        if strays > max(1, _PROSE_SHARE * len(symbols)) and (self._after_gap or not has_bars):
            return []
        # A word among the notes, such as Fine, is an annotation that lacks its quotes.
        return SYMBOL.findall(_WORD.sub(lambda word: f'"{word[1]}"' if word[1] else word[0], line))

    def _read_symbols(self, symbols: list[str], is_music: bool) -> None:
        """Read some symbols in a row: either all music, or all fields and signs of overlays."""
        for position, symbol in enumerate(symbols):
            if not is_music and symbol[0] == "[":
                self.read_field(symbol[1], symbol[3:-1].strip())
            elif not is_music:
                self._read_overlay(symbol)
            elif "&" not in self._id or self._overlay_start is not None:
                self._read_music(symbols[position:])
                return
            else:
                if "|" in symbol or symbol[0] == ":":  # A bar line ends an overlay.
                    self._id = self._id.rstrip("&")
                self._read_music([symbol])

    def _read_music(self, symbols: list[str]) -> None:
        voice = self._voice()
        voice.read(symbols, self._shorthands)
        self._new_part = None
        if self._opening is None and voice.notes:
            self._opening = voice.settings.key, voice.settings.metre

    def _read_overlay(self, symbol: str) -> None:
        """`&` goes back to the start of the bar, or to a `(&`, for the notes of a further voice."""
        main = self._voices.get(self._id.rstrip("&")) or self._voice()
        if symbol == "(&":
            self._overlay_start = main.time
        elif symbol == "&)":
            self._id, self._overlay_start = self._id.rstrip("&"), None
        else:
            self._id += "&"
            start = main.bar_lines[-1] if self._overlay_start is None else self._overlay_start
            overlay = self._voice()
            overlay.settings, overlay.time = main.settings, max(start, overlay.time)

    def _voice(self) -> Voice:
        """The voice being read, which is made if it is new."""
        self._id = self._id or "1"
        if self._id not in self._voices:
            if len(self._voices) == _MAX_VOICES:
                raise InputError(f"over the limit of {_MAX_VOICES} voices in a tune")
            name = "" if self._id.isdecimal() or "&" in self._id else self._id
            self._voices[self._id] = Voice(self._header, name)
        return self._voices[self._id]

    def _read_setting(self, letter: str, value: str) -> None:
        # Until a voice is named or has music, a field holds for all the voices.
        settings = self._voice().settings if self._id else self._header
        if letter == "K":
            self._read_key(value, settings)
        elif letter == "L":
            settings.unit = fields.read_unit(value) or settings.unit
        elif letter == "M":
            settings.metre = fields.read_metre(value)
        elif letter == "I":
            self._read_directive(value, settings)
        elif letter in "Um":
            target, _, meaning = map(str.strip, value.partition("="))
            if letter == "U":
                self._shorthands[target] = meaning
            elif target and len(self._macros) < _MAX_MACROS:
                macros = self._macros | {target: meaning}  # The longest target is tried first.
                self._macros = dict(sorted(macros.items(), key=lambda macro: -len(macro[0])))
        elif not self._in_body:
            self._note_in_header(letter, value)
        elif letter == "V":
            self._read_voice(value)
        elif letter == "P":
            self._read_part(value)
        elif tempo := fields.read_tempo(value, settings.unit):
            self._tempos[self._voice().time if self._id else 0.0] = tempo

    def _note_in_header(self, letter: str, value: str) -> None:
        """Keep a `V:`, `Q:` or `P:` field for later, since the key and unit are not yet known."""
        if letter == "V":
            self._header_voices.append(value)
        elif letter == "Q":
            self._header_tempo = value
        else:
            self._order = fields.read_part_order(value)

    def _read_key(self, value: str, settings: Settings) -> None:
        settings.key = fields.read_key(value, settings.key)
        if len(value) > _LONGEST_PLAIN_KEY:
            _apply(fields.read_properties(value), settings)
        if self._in_body:
            return
        self._in_body = True  # The first K: field ends the header.
        is_short = settings.metre and settings.metre.beats / settings.metre.unit < _SHORT_BAR
        settings.unit = settings.unit or (1 / 16 if is_short else 1 / 8)
        self._read_setting("Q", self._header_tempo)
        for voice in self._header_voices:
            self._read_voice(voice)
        self._id = next(iter(self._voices), "")

    def _read_voice(self, value: str) -> None:
        id, _, rest = value.replace("\t", " ").partition(" ")
        self._id, self._overlay_start = id.replace("&", ""), None
        voice = self._voice()
        if self._new_part is not None:
            self._earliest = self._new_part
        voice.time = max(voice.time, self._earliest)
        if rest:
            properties = fields.read_properties(rest)
            _apply(properties, voice.settings)
            name = properties.get("name") or properties.get("nm") or ""
            voice.name = plain_text(name.replace("\\n", " ")) or voice.name

    def _read_part(self, value: str) -> None:
        time = self._voice().time if self._id else 0.0
        if label := re.match(r"(?:[Pp]art )?([A-Z])(?![\w.])", value):
            self._new_part = self._parts.setdefault(label[1], time)
        elif self._id:  # People also write marks such as D.S. in this field.
            self._voice().read([f'"{value}"'], {})
            self._voice().end_line()

    def _read_directive(self, value: str, settings: Settings) -> None:
        name, _, rest = re.sub(r"^MIDI[ =]+", "", " ".join(value.split())).partition(" ")
        if name == "propagate-accidentals" and rest in ("not", "octave", "pitch"):
            settings.propagation = rest
        elif name == "nobarlines":
            settings.propagation = "not"
        elif name in ("transpose", "octave"):
            _apply({name: rest}, settings)
        elif name == "rtranspose":
            moved = settings.shifts.get("transpose", 0) + fields.integer(rest)
            _apply({"transpose": str(moved)}, settings)
        elif name in ("score", "staves"):
            self._staves = self._staves or re.findall(r"\w+", rest)
        elif name in ("channel", "program") and rest:
            if not self._in_body and self._header_voices:  # It is for the latest voice alone.
                self._header_voices[-1] += f" {name}={rest.split()[-1]}"
            else:
                _apply({name: rest.split()[-1]}, settings)


def _apply(properties: dict[str, str], settings: Settings) -> None:
    settings.shifts = {**settings.shifts, **fields.transpositions(properties)}
    if "clef" in properties:
        settings.is_percussion = properties["clef"].lower().startswith("p")
    if "channel" in properties:
        settings.is_percussion |= fields.integer(properties["channel"]) == _DRUM_CHANNEL
    if "program" in properties:
        settings.program = fields.integer(properties["program"]) % 128


def _is_plain(symbol: str) -> bool:
    """Whether a voice can read `symbol` by itself: it is neither a field nor an overlay's sign."""
    return not _FIELD_OR_OVERLAY.match(symbol)
