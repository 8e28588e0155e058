"""The keyword filter: every song's text, folded, in blocks that are scanned as bytes."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.music.melody import Song
from gemdb.storage import Transaction

# This many song numbers share a record, called a block. Adding one song rewrites its block, and a
# query visits every block.
BLOCK_SONGS = 128

# Accents of Latin, Greek and Cyrillic, the optional vowels of Hebrew and Arabic, and apostrophes.
_IGNORED = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c7\u064b-\u065f'`\u2018\u2019\u02bc]")
# Letters whose accent Unicode does not take apart.
_PLAIN = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})


def fold(text: str) -> str:
    """One line without letter case or accents."""
    text = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_PLAIN))
    return " ".join(text.split())


def searchable(song: Song) -> bytes:
    """All that a keyword can find a song by."""
    title = "" if song.title == song.id else song.title
    parts = [song.id, title, song.lyrics, *(_values(song.metadata) if song.metadata else ())]
    return _encode(fold(" ".join(parts)))


class Matching(NamedTuple):
    """The `numbers` of some songs, in ascending order, and how many `lines` each has."""

    numbers: NDArray[np.int64]
    lines: NDArray[np.uint8]

    def only(self, kept: NDArray[np.bool_]) -> "Matching":
        return Matching(self.numbers[kept], self.lines[kept])


class Keywords:
    """The searchable text of all songs, within one transaction.

    A block begins with a byte for each song number, which is the song's count of lines, or 0 if
    there is no such song. Then come their texts, with a line feed between them.
    """

    def __init__(self, transaction: Transaction):
        self.table = transaction.table("text")

    def update(self, songs: Mapping[int, Song | None]) -> None:
        """Set the text of these song numbers. None erases it."""
        for block, numbers in groupby(sorted(songs), lambda number: number // BLOCK_SONGS):
            counts, texts = self.block(block)
            for number in numbers:
                song, slot = songs[number], number % BLOCK_SONGS
                counts[slot], texts[slot] = (
                    (len(song.lines), searchable(song)) if song else (0, b"")
                )
            if any(counts):
                self.table.put_raw(block, bytes(counts), b"\n".join(texts))
            else:
                self.table.delete(block)

    def block(self, block: int) -> tuple[bytearray, list[bytes]]:
        """The count of lines and the text of each song number in a block."""
        stored = self.table.get_raw(block)
        if stored is None:
            return bytearray(BLOCK_SONGS), [b""] * BLOCK_SONGS
        return bytearray(stored[:BLOCK_SONGS]), stored[BLOCK_SONGS:].split(b"\n")

    def matching(self, keyword: str) -> Matching:
        """The songs whose text holds every word of `keyword`."""
        words = [_encode(_trim(word)) for word in fold(keyword).split()]
        words = [word for word in words if word] or _encode(fold(keyword)).split()
        blocks, counts = [], bytearray()
        for block, stored in self.table.raw_items():
            if all(word in stored for word in words):
                kept, texts = list(stored[:BLOCK_SONGS]), stored[BLOCK_SONGS:].split(b"\n")
                for word in words:
                    pairs = zip(kept, texts, strict=True)
                    kept = [count if text.find(word) >= 0 else 0 for count, text in pairs]
                blocks.append(block)
                counts.extend(kept)
        lines = np.frombuffer(counts, np.uint8).reshape(-1, BLOCK_SONGS)
        row, slot = lines.nonzero()
        return Matching(np.array(blocks, np.int64)[row] * BLOCK_SONGS + slot, lines[row, slot])


def _trim(word: str) -> str:
    """A word without the punctuation around it."""
    return word.strip("".join(c for c in word if unicodedata.category(c).startswith("P")))


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _values(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from _values(part)
    elif value is not None:
        yield str(value)
