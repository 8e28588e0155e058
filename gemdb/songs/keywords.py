"""The keyword filter: every song's text, folded, in blocks that are scanned as bytes."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.storage import Transaction

# A block has a line of text for each of this many song numbers. Adding one song rewrites its
# block, and a query visits every block.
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


class Keywords:
    """A line is a song's number of lines, as one byte, then its text; it is empty for no song."""

    def __init__(self, transaction: Transaction):
        self.table = transaction.table("text")

    def update(self, songs: Mapping[int, Song | None]) -> None:
        """Set the text of these song numbers; None erases it."""
        for block, numbers in groupby(sorted(songs), lambda number: number // BLOCK_SONGS):
            slots = self.block(block)
            for number in numbers:
                slots[number % BLOCK_SONGS] = self.line(songs[number])
            if any(slots):
                self.table.put_raw(block, b"\n".join(slots))
            else:
                self.table.delete(block)

    def block(self, block: int) -> list[bytes]:
        stored = self.table.get_raw(block)
        return [b""] * BLOCK_SONGS if stored is None else stored.split(b"\n")

    @staticmethod
    def line(song: Song | None) -> bytes:
        return b"" if song is None else bytes([len(song.lines)]) + searchable(song)

    def matching(self, keyword: str) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        """The numbers, and the counts of lines, of the songs whose text holds every word."""
        if not isinstance(keyword, str):
            raise InputError(f"keyword must be text, not {keyword!r}")
        words = [_encode(_trim(word)) for word in fold(keyword).split()]
        words = [word for word in words if word] or _encode(fold(keyword)).split()
        blocks, counts = [], bytearray()
        for block, stored in self.table.raw_items():
            if all(word in stored for word in words):
                slots = stored.split(b"\n")
                for word in words:
                    slots = [line if line.find(word) >= 0 else b"" for line in slots]
                blocks.append(block)
                counts.extend([line[0] if line else 0 for line in slots])
        lines = np.frombuffer(counts, np.uint8).reshape(-1, BLOCK_SONGS)
        row, slot = lines.nonzero()
        return np.array(blocks, np.int64)[row] * BLOCK_SONGS + slot, lines[row, slot]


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
