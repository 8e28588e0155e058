"""ABC tunebooks.

`abc2midi`, which plays them, obeys directives that open files. So it never sees a user's text, only
a tune written afresh from the symbols of notes and bars and the few fields that shape them.
"""

import html
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from gemdb.errors import InputError
from gemdb.music.formats.abc_player import Player
from gemdb.music.formats.midi_events import PART, scan
from gemdb.music.score import Part, Score, real_title, tidy

MAX_TUNES = 50_000  # In a book. The largest collections have 40,000.
MAX_TUNE_CHARACTERS = 200_000  # A movement of a string quartet has 30,000.
_MAX_PLAYED_PARTS = 1_000  # From a part order such as (AB)3.
_MAX_REST_BARS = 10_000
_BATCH = 100

# Written at the top of every tune, so that none inherits other settings from the tune before.
_SETTINGS = ("%%MIDI chordattack 0", "%%propagate-accidentals pitch")
_METADATA = {"C": "composer", "O": "origin", "R": "rhythm", "S": "source", "B": "book"}
_PLAYED_FIELDS = "KLMQVP"
_FIELD = re.compile(r"([A-Za-z+]) ?:(?![|:])(.*)")
_START = re.compile(r"X ?:(?![|:]) *([\w.-]*).*|x ?: *(\w*) *(?:%.*)?")
_GLUED_START = re.compile(r"(?<=[|\]])(?=X: *\d+ *[\r\n])")  # Where two files were joined.
_ENTITY = re.compile(r"&#?\w{2,8};")
# What word processors and web pages put in place of ABC's signs.
_SIGNS = str.maketrans("“”‘’♯♭–", "\"\"''#b-")
_VOICE = re.compile(r"(?:^|\[)V ?: *([^\s\]]+)(?:[^\]]*?\b(?:name|nm)=(\"[^\"]*|[^\s\]]+))?")
_COMMENT = re.compile(r"(?<!\\)%.*")
_ACCIDENTALS = re.compile(r"(?:%%|I:) *(propagate-accidentals (?:not|octave|pitch))")
_INLINE_FIELD = re.compile(r"\[([A-Za-z]):([^\[\]]*)\]")
_OLD_CHORD = re.compile(r"\+(?!f+\+)((?:[_^=]*[A-Ga-g][,']*[\d/]* ?){2,12})\+")
_UNPLAYED = re.compile(r'"[^"]*"|![^!|\s]*!|![^!|]{0,20}[h-tw][^!|]{0,20}!|\+[^+|\s]*\+|\{[^{}]*\}')
_LOOSELY_QUOTED = re.compile(r'"[^"|]*"|"[^\s|"]*')  # For a line with a quote left open.
_NOT_MUSIC = re.compile(r"[^A-Ga-gzZxX\d^_=,'/<>()\[\]|:&\- ]", re.ASCII)
_NOT_FIELD = re.compile(r'"[^"]*"|[^\w #^=/+\-|().,]', re.ASCII)
_PROSE = re.compile(r"[h-tw]")  # The letters that are neither notes nor common ornaments.
_NO_NOTE = re.compile(r"[H-Yh-wy]")
_ACCENTS = dict(zip("`'^~\"c", "\u0300\u0301\u0302\u0303\u0308\u0327", strict=True))
_ESCAPES = ("ss", "aa", "AA", "ae", "AE", "oe", "OE", "/o", "/O", "%", "&")
_LETTERS = dict(zip(_ESCAPES, "ßåÅæÆœŒøØ%&", strict=True))


Result = TypeVar("Result")


class Tune(NamedTuple):
    """A tune's lines, and its reference number, which is made unique within its book."""

    number: str
    lines: list[str]


class _Rewritten(NamedTuple):
    music: str
    texts: dict[str, list[str]]  # The fields that are not played, by their letter.
    voices: list[str]  # Their names, in the order in which they first appear.


def split_tunes(text: str) -> list[Tune]:
    """The tunes of a book, in order. Text without any `X:` line is one tune."""
    preamble: list[str] = []
    tunes: list[Tune] = []
    seen: Counter[str] = Counter()
    for line in _with_starts(_lines(text)):
        if not (start := _START.fullmatch(line)):
            (tunes[-1].lines if tunes else preamble).append(line)
            continue
        if len(tunes) == MAX_TUNES:
            raise InputError(f"over the limit of {MAX_TUNES:,} tunes in a book")
        number = start[1] or start[2] or str(len(tunes) + 1)
        seen[number] += 1
        tunes.append(Tune(number if seen[number] == 1 else f"{number}-{seen[number]}", []))
    if any(line.startswith("K:") for line in preamble) and any("|" in line for line in preamble):
        tunes.insert(0, Tune("0", preamble))  # The first tune lacks its X:.
        preamble = []
    shared = {line[:2]: line for line in preamble if line[:2] in ("L:", "M:", "C:", "O:")}
    for tune in tunes:
        own = {line[:2] for line in tune.lines}
        tune.lines[:0] = [line for key, line in shared.items() if key in "L:M:" or key not in own]
    return tunes or [Tune("1", preamble)]


def _lines(text: str) -> Iterator[str]:
    """The lines with single spaces, less the blocks of text to be printed between tunes."""
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text.replace("\ufeff", ""))
    is_text = False
    for line in _GLUED_START.sub("\n", text).splitlines():
        line = " ".join(line.split())
        if line.startswith(("%%begintext", "%%endtext", "X:")):
            is_text = line.startswith("%%begintext")
        if not is_text:
            yield line


def _with_starts(lines: Iterator[str]) -> list[str]:
    """Put an `X:` before each header that lacks one: from a `T:` after a gap, to a `K:`."""
    kept: list[str] = []
    title = None  # The position of a T: that may begin a tune.
    has_start = False
    for line in lines:
        if _START.fullmatch(line):
            has_start, title = True, None
        elif line.startswith("T:") and not has_start and title is None and not any(kept[-1:]):
            title = len(kept)
        elif line.startswith("K:"):
            if title is not None:
                kept.insert(title, "X:")
            has_start, title = False, None
        elif line and not line.startswith("%") and not _FIELD.match(line):
            title = None
        kept.append(line)
    return kept


def read_tunes(tunes: Sequence[Tune]) -> Iterator[Score | InputError]:
    """Play each tune with its repeats and no accompaniment or ornaments, or say why not."""
    player = Player()
    for start in range(0, len(tunes), _BATCH):
        batch = [_attempt(_rewrite, tune.lines) for tune in tunes[start : start + _BATCH]]
        played = iter(player.play([tune.music for tune in batch if isinstance(tune, _Rewritten)]))
        for tune in batch:
            yield tune if isinstance(tune, InputError) else _attempt(_score, next(played), tune)


def _attempt(call: Callable[..., Result], *args: object) -> Result | InputError:
    try:
        return call(*args)
    except InputError as error:
        return error


def _rewrite(lines: list[str]) -> _Rewritten:
    if sum(map(len, lines)) > MAX_TUNE_CHARACTERS:
        raise InputError(f"over the limit of {MAX_TUNE_CHARACTERS:,} characters in a tune")
    header, body, texts = _sort_lines(lines)
    music = "\n".join([*_SETTINGS, *_checked_order(header, body), *body])
    if sum(int(bars[:9]) for bars in re.findall(r"[ZX] *0*(\d+)", music)) > _MAX_REST_BARS:
        raise InputError(f"over the limit of {_MAX_REST_BARS:,} bars of rest")
    voices: dict[str, str] = {}
    for id, name in (voice for line in lines if "V" in line for voice in _VOICE.findall(line)):
        voices[id] = voices.get(id) or _text(name.lstrip('"'))
    return _Rewritten(
        music, texts, [name or id * (not id.isdecimal()) for id, name in voices.items()]
    )


def _score(midi: bytes | None, tune: _Rewritten) -> Score:
    if midi is None:
        raise InputError("the tune cannot be played; check its fields, note lengths and repeats")
    notes, events = scan(midi, early_ticks=1)  # abc2midi starts each note a tick late.
    texts = tune.texts
    title, *other_titles = texts.get("T", [""])
    metadata = {name: "; ".join(texts[key]) for key, name in _METADATA.items() if key in texts}
    if other_titles:
        metadata["other titles"] = "; ".join(other_titles)
    syllables = [re.sub(r" ?- ?|[*_|\\]", "", line) for line in texts.get("w", [])]
    lyrics = "\n".join(tidy(line.replace("~", " ")) for line in [*syllables, *texts.get("W", [])])
    tracks = events["track"][events["kind"] == PART].tolist()  # Track 0 holds the tempo.
    has_names = all(0 < track <= len(tune.voices) for track in tracks)
    parts = [Part(tune.voices[track - 1] if has_names else "") for track in tracks]
    return Score(notes, parts, real_title(title), lyrics, metadata=metadata, is_notation=True)


def _sort_lines(lines: list[str]) -> tuple[list[str], list[str], dict[str, list[str]]]:
    """The header and the body as they may be played, and the text of all other fields."""
    header: list[str] = []
    body: list[str] = []  # From the first K: field on.
    texts: dict[str, list[str]] = {}
    has_gap = False
    for line in lines:
        has_gap |= bool(body and not line)
        if directive := _ACCIDENTALS.match(line):
            (body or header).append(f"%%{directive[1]}")
        line = _COMMENT.sub("", line)
        if not (field := _FIELD.match(line)):
            if body:
                body.append(_music(line.translate(_SIGNS), after_gap=has_gap))
            continue
        key, value = field[1], field[2].strip()
        if not body and (key in "tklq" or (key == "m" and "=" not in value)):
            key = key.upper()
        if key in _PLAYED_FIELDS:
            (body if body or key == "K" else header).append(_field(key, value))
        elif value:
            texts.setdefault(key, []).append(_text(value))
    if not body:
        raise InputError("the tune has no K: line, which gives its key and ends its header")
    return header, list(filter(None, body)), texts


def _field(key: str, value: str) -> str:
    value = _NOT_FIELD.sub(" ", value.translate(_SIGNS)).strip()[:80]
    if key == "K":
        value = re.sub(r"(?i)^([A-G])is(?![a-z]{2})", r"\1#", value)  # German: Fis, Des and Es.
        value = re.sub(r"(?i)^([CDG](?=es)|[AE](?=s))e?s(?![a-z]{2})", r"\1b", value)
        value = re.sub(r"(?i)^([A-G][#b]?)[ -]?(?:moll|minor)", r"\1m", value)
        value = re.sub(r"^([\w#]+) ?/.*", r"\1", value)  # Of two keys, as in Em/G, the first.
        value = re.sub(r"^(?!none|bass|alto|clef)[a-g]", lambda tonic: tonic[0].upper(), value)
        if not re.match(r"(?i)$|[A-G]|HP|none|treble|bass|alto|tenor|perc|\w+=", value):
            raise InputError(f"K:{value} is not a key; write one such as K:G or K:Ador")
    return f"{key}:{value or 'C' * (key == 'K')}"


def _music(line: str, *, after_gap: bool) -> str:
    """The notes, bars and inline fields of a line. Prose between tunes gives nothing.

    By the standard a blank line ends a tune. People leave them in tunes too, so what plainly is
    music still counts after one.
    """
    line = re.sub(r'\\"(?=[^"|]*")', "", line)  # A quote within quotes.
    if line.count('"') % 2:
        line = _LOOSELY_QUOTED.sub("", line)
    pieces = _INLINE_FIELD.split(_UNPLAYED.sub("", _OLD_CHORD.sub(r"[\1]", line)))
    notes = "".join(pieces[::3])
    is_wordy = len(_PROSE.findall(notes)) > max(1, sum(map(str.isalpha, notes)) / 5)
    has_bars = "|" in notes
    if (is_wordy and (after_gap or not has_bars)) or (
        after_gap and not has_bars and _NO_NOTE.search(notes)
    ):
        return ""
    music = _NOT_MUSIC.sub("", pieces[0])
    for key, value, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        music += f"[{_field(key, value)}]" if key in _PLAYED_FIELDS else ""
        music += _NOT_MUSIC.sub("", after)
    return f" {music}" if music.strip() else ""


def _text(value: str) -> str:
    """Text with ABC's escapes for accents undone."""
    value = re.sub(
        r"\\([`'^~\"c])([A-Za-z])",
        lambda escape: unicodedata.normalize("NFC", escape[2] + _ACCENTS[escape[1]]),
        value,
    )
    value = re.sub(r"\\u([\da-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), value)
    return tidy(re.sub(rf"\\({'|'.join(_ESCAPES)})", lambda escape: _LETTERS[escape[1]], value))


def _checked_order(header: list[str], body: list[str]) -> list[str]:
    """The header, less any part order that is a remark, is endless, or would leave music out."""
    labels = set(re.findall(r"P:([A-Z])", "".join(body)))
    return [
        line
        for line in header
        if not line.startswith("P:")
        or (
            set(re.findall(r"[^\d(). ]", line[2:])) == labels
            and len(line) * math.prod(map(int, re.findall(r"[1-9]\d*", line))) <= _MAX_PLAYED_PARTS
        )
    ]
