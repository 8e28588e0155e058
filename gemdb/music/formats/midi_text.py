"""The words of a MIDI file: its title, the names of its tracks, and its lyrics.

Lyrics are lyric events, with the tags of RP-026 or without, or the text events of Soft Karaoke.
"""

import codecs
import re
from typing import NamedTuple

from gemdb.common.text import Encoding, find_encoding
from gemdb.errors import InputError
from gemdb.music.formats.midi_events import LYRIC, NAME, TEXT
from gemdb.music.score import MAX_WORDS_BYTES, real_title, tidy, tidy_name

_FEWEST_SYLLABLES = 16  # Fewer texts than this in a track are remarks, unless the file is karaoke.
_LONGEST_SYLLABLE = 8  # Bytes, on average. Longer texts are remarks or whole lines.
_NOT_SUNG = (b"@", b"%")  # Karaoke headers, and chord names.

_CHARSET_TAG = re.compile(rb"\{@([\w-]{1,20})\}")
_CHARSETS = {b"LATIN": "cp1252", b"JP": "cp932", b"UNICODE": "utf-8", b"UTF-8": "utf-8"}
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_MARKS = tuple(_MARKED)  # Byte order marks.
_FIELD_OF_TAG = {"lyrics": "lyricist"}  # Title, composer and artist keep their names.
# What RP-026 writes among the words: an escape, a tag, or the reading of the word before it.
_MARKUP = re.compile(r"\\(.)|\{#([^={}]{0,40})=([^{}]*)\}?|\{[#@][^{}]*\}|\[[^\[\]]*\]")
_ESCAPES = {"r": "\n", "n": "\n", "t": " "}
# Without those tags, these break a line, and Yamaha's XF has a caret for a space.
_LINE_BREAK = re.compile(r"\\[rn](?=\s*$|\\)|[\\/]|^<")
_SYLLABLE_END = "\x1f"


class Text(NamedTuple):
    """A text event: its time in seconds, and its bytes."""

    time: float
    data: bytes


Texts = dict[int, dict[int, list[Text]]]  # By kind of event, then by track.


class Words(NamedTuple):
    """What a file says. `fields` may have a "title", and `syllables` are times in seconds."""

    track_names: dict[int, str]
    fields: dict[str, str]
    lyrics: str = ""
    syllables: tuple[float, ...] = ()
    guessed_encoding: str | None = None


def read_words(texts: Texts, encoding: str | None) -> Words:
    """Decode a file's texts, in the `encoding` that the user gives, if any."""
    remarks = [text.data for found in texts[TEXT].values() for text in found]
    headings = [remark[2:] for remark in remarks if remark.startswith(b"@T")]
    sung = _sung_texts(texts, any(remark.startswith((b"@K", b"@T")) for remark in remarks))
    names = {track: found[0].data for track, found in texts[NAME].items()}
    lyrics = [text.data for text in sung]
    found = _file_encoding([*names.values(), *headings], lyrics, encoding)

    def line(data: bytes) -> str:
        return tidy_name(_decoded([data], found, is_given=encoding is not None)[0])

    words = Words({track: line(name) for track, name in names.items()}, {})
    fields = words.fields
    if sung:
        syllables = _decoded(lyrics, found, is_given=encoding is not None)
        if any(b"{@" in piece or b"{#" in piece or piece.startswith(_MARKS) for piece in lyrics):
            syllables = _without_markup(syllables, fields)
        else:
            syllables = [_LINE_BREAK.sub("\n", piece).replace("^", " ") for piece in syllables]
        times = [text.time for text, piece in zip(sung, syllables, strict=True) if piece.strip()]
        words = words._replace(lyrics=_joined(syllables), syllables=tuple(times))
    if headings and (title := real_title(line(headings[0]))):
        fields.setdefault("title", title)
    if credits := "; ".join(filter(None, map(line, headings[1:]))):
        fields["credits"] = credits
    return words._replace(guessed_encoding=found.name) if found.guessed else words


def _sung_texts(texts: Texts, is_karaoke: bool) -> list[Text]:
    """The fullest track of lyric events, or of text events that are used for lyrics."""
    best: list[Text] = []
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
    # Tags may stand in a track of their own.
    tags = [
        text
        for found in texts[LYRIC].values()
        if not best or found[-1] is not best[-1]
        for text in found
        if text.data.startswith((b"{@", b"{#"))
    ]
    return tags + best


def _file_encoding(names: list[bytes], lyrics: list[bytes], given: str | None) -> Encoding:
    """The encoding of the texts that do not say theirs."""
    everything = b"".join(names + lyrics)
    if len(everything) > MAX_WORDS_BYTES:
        raise InputError(f"over the limit of {MAX_WORDS_BYTES:,} bytes of names and lyrics")
    if everything.isascii():
        return Encoding("utf-8")
    unmarked = [name for name in names if not name.startswith(_MARKS)]
    if not any(piece.startswith(_MARKS) for piece in lyrics):
        unmarked.append(b"".join(lyrics))
    words = b" ".join(unmarked).replace(b"\0", b"")
    if words.isascii():
        return Encoding("utf-8")
    for tag in _CHARSET_TAG.findall(words) if given is None else ():
        if tag.upper() in _CHARSETS:
            return Encoding(_CHARSETS[tag.upper()])
    return find_encoding(words, words=words, encoding=given)


def _decoded(pieces: list[bytes], encoding: Encoding, *, is_given: bool) -> list[str]:
    """Each of `pieces` as text. A tag or a byte order mark sets the encoding from there on."""
    if len(pieces) == 1 and pieces[0].isascii() and b"{" not in pieces[0]:
        return [pieces[0].replace(b"\0", b"").decode()]
    decoder = codecs.getincrementaldecoder(encoding.name)("replace")  # A character may be split.
    decoded = []
    for piece in pieces:
        name = None
        if piece.startswith(_MARKS):
            name = _MARKED.get(piece[:3]) or _MARKED[piece[:2]]
        elif tag := _CHARSET_TAG.match(piece):
            name = encoding.name if is_given else _CHARSETS.get(tag[1].upper(), encoding.name)
            piece = piece[tag.end() :]
        if name:
            decoder = codecs.getincrementaldecoder(name)("replace")
        try:
            decoded.append(decoder.decode(piece).replace("\0", "").removeprefix("\ufeff"))
        except UnicodeError:  # UTF-16 was given, and the text has no byte order mark.
            raise InputError(f"the text is not in {encoding.name}") from None
    return decoded


def _without_markup(syllables: list[str], fields: dict[str, str]) -> list[str]:
    """The syllables without RP-026's markup, which may span several. Its tags go into `fields`."""
    values: dict[str, dict[str, None]] = {}

    def replace(markup: re.Match[str]) -> str:
        escaped, tag, value = markup.groups()
        if escaped is not None:
            return _ESCAPES.get(escaped, escaped)
        if tag is not None:
            tag, value = tidy(tag).lower(), tidy(value.replace(_SYLLABLE_END, ""))
            if tag and (value := real_title(value) if tag == "title" else value):
                values.setdefault(_FIELD_OF_TAG.get(tag, tag), {})[value] = None
        return _SYLLABLE_END * markup[0].count(_SYLLABLE_END)

    text = _SYLLABLE_END.join(piece.replace(_SYLLABLE_END, "") for piece in syllables)
    plain = _MARKUP.sub(replace, text)
    fields.update((name, "; ".join(found)) for name, found in values.items())
    return plain.split(_SYLLABLE_END)


def _joined(syllables: list[str]) -> str:
    """Join syllables into words. Either spaces end the words, or hyphens continue them."""
    pieces = [piece for piece in syllables if piece]
    is_spaced = any(piece[0] == " " or piece[-1] == " " for piece in pieces)
    words = []
    for piece in pieces:
        if piece.endswith(("-", "- ")):
            words.append(piece.rstrip()[:-1])
        else:  # Thai, Chinese and Japanese put no spaces between words.
            is_run_on = is_spaced or "\u0e00" <= piece[-1] <= "\u0eff" or piece[-1] >= "\u2e80"
            words.append(piece if is_run_on else piece + " ")
    text = "".join(words).replace("~", "")  # A tilde draws a syllable out.
    return "\n".join(filter(None, map(tidy, filter(None, text.splitlines()))))
