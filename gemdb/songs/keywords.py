"""Finding songs by words: every song's text, folded, in chunks that are scanned as bytes."""

import re
import string
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.music.melody import Song
from gemdb.storage import Transaction

# This many song numbers share a record, called a chunk. Adding one song rewrites its chunk, and a
# query visits every chunk.
CHUNK_SONGS = 128

# Accents of Latin, Greek and Cyrillic, the optional vowels of Hebrew and Arabic, and apostrophes.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f'`\u2018\u2019\u02bc]")
# Letters whose accent Unicode does not take apart.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
# Dashes, quotation marks and stops beyond ASCII, which part words as those of ASCII do.
_MARKS = re.compile("[¡«·»¿\u060c\u061f\u0964\u2010-\u2027\u3001-\u3003\u3008-\u3011]")
_MARKS_AS_SPACES = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
# A web address holds words by chance, such as the "abba" in a video's code.
_ADDRESS = re.compile(r"(?:\bhttps?://|\bftp://|\bwww\.|(?<![\w.-])[\w.-]+\.[a-z]{2,3}/)\S*")

# How well a song's text fits a keyword. The lowest is the best. Between the first two lie the
# titles that have all its words whole, which rank by their length.
EXACT_TITLE, WHOLE_WORDS, PARTS_OF_WORDS = 0, 1 << 30, 1 << 31


def fold(text: str) -> str:
    """One line without letter case or accents."""
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_PLAIN))
    return " ".join(text.split())


def searchable(song: Song) -> bytes:
    """All that a keyword can find a song by: its title, a tab, and the rest."""
    rest = fold(" ".join([song.lyrics, *(_values(song.metadata) if song.metadata else ())]))
    if "/" in rest or "www." in rest:
        rest = _ADDRESS.sub("", rest)
    id = "" if song.id == song.title else fold(song.id)
    return _encode(f"{fold(song.title)}\t{id} {rest}".rstrip(" "))


class FoundSongs(NamedTuple):
    """The `numbers` of some songs, in ascending order, and how many `lines` each has."""

    numbers: NDArray[np.int64]
    lines: NDArray[np.uint8]

    def only(self, kept: NDArray[np.bool_]) -> "FoundSongs":
        return FoundSongs(self.numbers[kept], self.lines[kept])


class Keywords:
    """The searchable text of all songs, within one transaction.

    A chunk begins with a byte for each song number, which is the song's count of lines, or 0 if
    there is no such song. Then come their texts, with a line feed between them.
    """

    def __init__(self, transaction: Transaction):
        self.table = transaction.table("text")

    def update(self, songs: Mapping[int, Song | None]) -> None:
        """Set the text of these song numbers. None erases it."""
        for chunk, numbers in groupby(sorted(songs), lambda number: number // CHUNK_SONGS):
            counts, texts = self.read_chunk(chunk)
            for number in numbers:
                song, slot = songs[number], number % CHUNK_SONGS
                counts[slot], texts[slot] = (
                    (len(song.lines), searchable(song)) if song else (0, b"")
                )
            if any(counts):
                self.table.put_raw(chunk, bytes(counts), b"\n".join(texts))
            else:
                self.table.delete(chunk)

    def read_chunk(self, chunk: int) -> tuple[bytearray, list[bytes]]:
        """The count of lines and the text of each song number in a chunk."""
        stored = self.table.get_raw(chunk)
        if stored is None:
            return bytearray(CHUNK_SONGS), [b""] * CHUNK_SONGS
        return bytearray(stored[:CHUNK_SONGS]), stored[CHUNK_SONGS:].split(b"\n")

    def matching(self, keyword: str) -> FoundSongs:
        """The songs whose text holds every word of `keyword`."""
        words = [_encode(_trim(word)) for word in fold(keyword).split()]
        words = [word for word in words if word] or _encode(fold(keyword)).split()
        chunks, counts = [], bytearray()
        for chunk, stored in self.table.raw_items():
            if all(word in stored for word in words):
                kept = list(stored[:CHUNK_SONGS])
                texts = _quick_to_scan(stored[CHUNK_SONGS:]).split("\n") if words else []
                for word in map(_quick_to_scan, words):
                    pairs = zip(kept, texts, strict=True)
                    kept = [count if word in text else 0 for count, text in pairs]
                chunks.append(chunk)
                counts.extend(kept)
        lines = np.frombuffer(counts, np.uint8).reshape(-1, CHUNK_SONGS)
        row, slot = lines.nonzero()
        return FoundSongs(np.array(chunks, np.int64)[row] * CHUNK_SONGS + slot, lines[row, slot])

    def ranks(self, keyword: str, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        """How well each of the songs that `matching` found fits `keyword`. The lowest is best."""
        words = _bare(_encode(fold(keyword))).split()
        if not words:
            return np.zeros(len(numbers), np.int64)
        whole = [f" {word} " for word in words]
        ranks = []
        for chunk, some in groupby(numbers.tolist(), lambda number: number // CHUNK_SONGS):
            # With spaces around every title and text, a whole word always has one on each side.
            stored = (self.table.get_raw(chunk) or b"")[CHUNK_SONGS:]
            spaced = _bare(stored).replace("\t", " \t ").replace("\n", " \n ")
            texts = f" {spaced} ".split("\n")
            ranks += [_rank(texts[number % CHUNK_SONGS], words, whole) for number in some]
        return np.array(ranks, np.int64)


def _rank(text: str, words: list[str], whole: list[str]) -> int:
    """How well a song's `text` fits the `words`. `whole` has each with a space on both sides."""
    title, in_title = text[: text.find("\t")], True
    for word in whole:
        if word not in title:
            if word not in text:
                return PARTS_OF_WORDS
            in_title = False
    if not in_title:
        return WHOLE_WORDS
    return EXACT_TITLE if title.split() == words else len(title)


def _bare(encoded: bytes) -> str:
    """Text with spaces in place of its punctuation."""
    return _quick_to_scan(encoded.translate(_MARKS_AS_SPACES))


def _quick_to_scan(encoded: bytes) -> str:
    """A character for each byte. Python finds a word in this much faster than in bytes."""
    return encoded.decode("ascii", "surrogateescape")


def _trim(word: str) -> str:
    """A word without the punctuation around it."""
    return word.strip("".join(c for c in word if unicodedata.category(c).startswith("P")))


def _encode(text: str) -> bytes:
    return (text if text.isascii() else _MARKS.sub("-", text)).encode(errors="replace")


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _values(part)
    elif value is not None:
        yield str(value)
