"""Songs as they are stored. These records are the truth; all else is derived from them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.errors import InputError, NotFoundError
from gemdb.index.ids import (
    line_owners,
)
from gemdb.music.melody import Melody, Song
from gemdb.music.notes import NOTE, Lines
from gemdb.storage import Transaction

TOTALS_KEY = 0


class Record(NamedTuple):
    """A song but for its notes. `file` is the number of the file that it came from, if any."""

    id: str
    title: str
    lines: int
    metadata: Mapping[str, Any]
    lyrics: str
    chosen: Sequence[str]
    file: int | None

    @classmethod
    def of(cls, song: Song, file: int | None) -> "Record":
        texts = (song.title, song.lyrics, *song.chosen)
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f"song {song.id!r}: its title and lyrics must be text")
        if song.metadata != {} and not (
            isinstance(song.metadata, Mapping) and _keyed_by_text(song.metadata)
        ):
            raise InputError(f"song {song.id!r}: its metadata must be a dict with text for keys")
        title = "" if song.title == song.id else song.title
        metadata = dict(song.metadata)
        return cls(song.id, title, len(song.lines), metadata, song.lyrics, song.chosen, file)

    def song(self, lines: Sequence[Melody]) -> Song:
        melody, *alternatives = lines
        return Song(
            self.id,
            melody,
            self.title,
            self.metadata,
            self.lyrics,
            tuple(alternatives),
            tuple(self.chosen),
        )


class Totals(NamedTuple):
    """`next_number` is the next song's. Numbers are never reused."""

    next_number: int = 0
    songs: int = 0
    notes: int = 0


class SongTables:
    """The songs of one transaction, by number and by id."""

    def __init__(self, transaction: Transaction):
        self.transaction = transaction
        self.records = transaction.table("song")
        # It sorts last, since LMDB fills its pages only when keys arrive at the end of the tree.
        self.notes = transaction.table("~notes")
        self.numbers = transaction.table("id")
        self.state = transaction.table("state")

    def totals(self) -> Totals:
        return Totals(*self.state.get(TOTALS_KEY, ()))

    def find(self, id: object) -> int | None:
        """The number of the song with this id."""
        entry = self.numbers.get(id) if isinstance(id, str) else None
        return None if entry is None else entry[0]

    def number(self, id: object) -> int:
        number = self.find(id)
        if number is None:
            raise NotFoundError(f"no song has the id {id!r}")
        return number

    def record(self, number: int) -> Record:
        stored = self.records.get(number)
        if stored is None:
            raise self.records.damage(f"song number {number} is missing")
        return Record(*stored)

    def song(self, number: int) -> Song:
        return self.with_notes(number, self.record(number))

    def with_notes(self, number: int, record: Record) -> Song:
        return record.song(
            [_melody(notes) for notes in self._fetch(line_owners(number, record.lines))]
        )

    def lines(self, owners: ArrayLike) -> Lines:
        """A copy of the notes of these lines, in the order given."""
        values = self._fetch(np.asarray(owners, np.int64).tolist())
        bounds = np.fromiter(accumulate(map(len, values), initial=0), np.int64, len(values) + 1)
        return Lines(np.frombuffer(bytearray().join(values), NOTE), bounds // NOTE.itemsize)

    def _fetch(self, owners: Sequence[int]) -> list[bytes]:
        return self.notes.fetch(owners)

    def __iter__(self) -> Iterator[Song]:
        missing = self.totals().songs
        for number, stored in self.records.items():
            yield self.with_notes(number, Record(*stored))
            missing -= 1
        if missing:
            raise self.records.damage(f"{missing} songs are missing")

    def owners(self) -> NDArray[np.int64]:
        """The owner of every line, in order."""
        return np.fromiter(self.notes.keys(), np.int64)


def _melody(stored: bytes) -> Melody:
    columns = np.frombuffer(stored, np.float32).reshape(-1, 3).T.copy()
    columns.flags.writeable = False
    pitches, onsets, durations = columns
    return Melody.unchecked(pitches, durations, onsets)


def _keyed_by_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _keyed_by_text(part) for key, part in value.items())
    return not isinstance(value, list | tuple) or all(map(_keyed_by_text, value))
