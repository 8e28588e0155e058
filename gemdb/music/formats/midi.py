"""MIDI files: types 0, 1 and 2, in an RMID wrapper or not, with karaoke lyrics or without."""

import json
import re
from collections import defaultdict
from typing import NamedTuple

from gemdb.common.text import decode_text
from gemdb.errors import InputError
from gemdb.music.formats.midi_events import LYRIC, NAME, PART, TEXT, scan
from gemdb.music.score import EXPORT_MARK, Part, Score, real_title, tidy

_HEADER_WITHIN = 512  # An RMID or MacBinary wrapper comes before the header.
_FEWEST_SYLLABLES = 16  # Fewer texts than this in a track are remarks, unless the file is karaoke.
_LONGEST_SYLLABLE = 8  # Bytes, on average. Longer texts are remarks or whole lines.
_NOT_SUNG = (b"@", b"%")  # Karaoke headers, and chord names.
_LINE_BREAK = re.compile(r"\s*[\\/\r\n][\s\\/]*")


class _Text(NamedTuple):
    time: float
    data: bytes


Texts = dict[int, list[_Text]]  # By track.


def read_midi(data: bytes) -> Score:
    """Read a file, or as much of a damaged one as makes sense."""
    start = data.find(b"MThd", 0, _HEADER_WITHIN)
    if start < 0:
        is_page = b"<html" in data[:_HEADER_WITHIN].lower()
        raise InputError(f"not a MIDI file: {'a web page' if is_page else 'no MThd header'}")
    data = data[start:]
    notes, events = scan(data)
    programs = []
    texts: dict[int, Texts] = defaultdict(lambda: defaultdict(list))
    for time, kind, track, value, size in events.tolist():
        if kind == PART:
            programs.append((track, value))
        elif kind in (TEXT, NAME, LYRIC):
            texts[kind][track].append(_Text(time, data[value : value + size]))
    if not texts:
        return Score(notes, [Part("", program) for _, program in programs])

    tracks = {track for track, _ in programs}
    names = {
        track: _decode(texts[NAME][track][0].data) for track in {0, *tracks} & set(texts[NAME])
    }
    title = names.get(0, "") if 0 not in tracks or len(tracks) == 1 else ""
    title = real_title(title, typed_freely=True)
    if title:
        del names[0]
    parts = [Part(tidy(names.get(track, "")), program) for track, program in programs]
    remarks = [text.data for found in texts[TEXT].values() for text in found]
    if remarks and remarks[0].startswith(EXPORT_MARK):
        return _exported(Score(notes, parts), remarks[0].removeprefix(EXPORT_MARK))

    headings = [_decode(remark[2:]) for remark in remarks if remark.startswith(b"@T")]
    is_karaoke = any(remark.startswith((b"@K", b"@T")) for remark in remarks)
    sung = _syllables(texts, is_karaoke)
    return Score(
        notes,
        parts,
        title=(real_title(headings[0]) if headings else "") or title,
        lyrics=_lyrics(sung),
        syllables=[syllable.time for syllable in sung if syllable.data.strip(b"\\/\r\n ")],
        metadata={"credits": tidy("; ".join(headings[1:]))} if len(headings) > 1 else {},
    )


def _decode(data: bytes) -> str:
    data = data.replace(b"\0", b"")
    return data.decode() if data.isascii() else decode_text(data)


def _syllables(texts: dict[int, Texts], is_karaoke: bool) -> list[_Text]:
    """The fullest track of lyric events, or of text events that are used for lyrics."""
    best: list[_Text] = []
    for kind in LYRIC, TEXT:
        for found in texts[kind].values():
            if kind == TEXT and len(found) < _FEWEST_SYLLABLES and not is_karaoke:
                continue
            sung = [text for text in found if not text.data.startswith(_NOT_SUNG)]
            looks_sung = len({text.time for text in sung}) >= _FEWEST_SYLLABLES and sum(
                len(text.data) for text in sung
            ) <= _LONGEST_SYLLABLE * len(sung)
            if len(sung) > len(best) and (kind == LYRIC or is_karaoke or looks_sung):
                best = sung
    return best


def _lyrics(syllables: list[_Text]) -> str:
    """Join syllables into words. Either spaces end the words, or hyphens continue them."""
    pieces = [syllable.data for syllable in syllables]
    is_spaced = any(piece[:1] == b" " or piece[-1:] == b" " for piece in pieces)
    gap = b" " if not is_spaced and all(piece.isascii() for piece in pieces[:4]) else b""
    words = (
        re.sub(rb"- ?$", b"", piece) if b"-" in piece[-2:] else piece + gap for piece in pieces
    )
    text = _decode(b"".join(words)).replace("~", "")  # A tilde draws a syllable out.
    return "\n".join(filter(None, map(tidy, _LINE_BREAK.split(text))))


def _exported(score: Score, text: bytes) -> Score:
    """Restore what `gemdb export` wrote."""
    try:
        fields = json.loads(text)
        title, lyrics, metadata = str(fields["title"]), str(fields["lyrics"]), fields["metadata"]
        return score._replace(title=title, lyrics=lyrics, metadata=dict(metadata), is_export=True)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InputError("the metadata that gemdb wrote in this file is damaged") from None
