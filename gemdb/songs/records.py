"""Songs as they are stored. These tables are the truth, and all else is derived from them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError, NotFoundError
from gemdb.index.ids import line_owners
from gemdb.music.melody import Melody, Song
from gemdb.storage import Transaction
from gemdb.storage.metadata import MetadataTable
from gemdb.storage.tables import pack

# Notes that are cut and indexed at one time. They take about 300 bytes each in memory, and an
# index packs better from a large batch.
BATCH_NOTES = 1_000_000
BATCH_SONGS = 20_000  # The same bound for very short songs.
TOTALS_KEY = 0  # In the table "state".
# Songs whose metadata shares a record. Reading one song unpacks them all, and damage hits them all.
METADATA_CHUNK = 16


class Entry(NamedTuple):
    """A song in a catalogue, with its number."""

    number: int
    song: Song


class SongRecord(NamedTuple):
    """What is stored of a song beside its notes and metadata. An empty title stands for the id."""

    id: str
    title: str
    lines: int
    lyrics: str
    chosen: Sequence[str]
    source: str | None

    @classmethod
    def of(cls, entry: Entry) -> "SongRecord":
        song = entry.song
        title = "" if song.title == song.id else song.title
        return cls(song.id, title, len(song.lines), song.lyrics, song.chosen, song.source)

    def entry(self, number: int, lines: Sequence[Melody], metadata: Mapping[str, Any]) -> Entry:
        melody, *others = lines
        id, title, _, lyrics, chosen, source = self
        return Entry(
            number, Song(id, melody, title, metadata, lyrics, tuple(others), tuple(chosen), source)
        )


class Totals(NamedTuple):
    """The number that the next song will get, and the counts of songs and notes."""

    next_number: int = 0
    songs: int = 0
    notes: int = 0


class SongTables:
    """The songs of one transaction, by number and by id.

    A number is never given out twice, and a song whose notes change gets a new one.
    """

    def __init__(self, transaction: Transaction):
        self.transaction = transaction
        self.records = transaction.table("song")
        # This name sorts last, since LMDB fills its pages only when keys arrive at the tree's end.
        self.notes = transaction.table("~lines")
        self.metadata = MetadataTable(transaction, "metadata", METADATA_CHUNK)
        self.numbers = transaction.table("id")
        self.state = transaction.table("state")

    def totals(self) -> Totals:
        return Totals(*self.state.get(TOTALS_KEY, ()))

    def find(self, id: object) -> int | None:
        """The number of the song with this id, if there is one."""
        stored = self.numbers.get(id) if isinstance(id, str) else None
        return None if stored is None else stored[0]

    def number(self, id: object) -> int:
        number = self.find(id)
        if number is None:
            raise unknown_id(id)
        return number

    def record(self, number: int) -> SongRecord:
        stored = self.records.get(number)
        if stored is None:
            raise self.records.damage(f"song number {number} is missing")
        return SongRecord(*stored)

    def melodies(self, owners: Sequence[int]) -> list[Melody]:
        return [_melody(notes) for notes in self.notes.fetch(owners)]

    def entry(self, number: int) -> Entry:
        record = self.record(number)
        [metadata] = self.metadata.get([number])
        return record.entry(number, self.melodies(line_owners(number, record.lines)), metadata)

    def entries(self, ids: Iterable[str]) -> dict[str, Entry]:
        """The entries of those `ids` that are taken."""
        return {id: self.entry(number) for id in ids if (number := self.find(id)) is not None}

    def song(self, number: int) -> Song:
        return self.entry(number).song

    def __iter__(self) -> Iterator[Song]:
        missing = self.totals().songs
        for number in self.records.keys():  # noqa: SIM118
            yield self.song(number)
            missing -= 1
        if missing:
            raise self.records.damage(f"{missing} songs are missing")

    def owners(self) -> NDArray[np.int64]:
        """The owner of every line, in order."""
        return np.fromiter(self.notes.keys(), np.int64)


def unknown_id(id: object) -> NotFoundError:
    return NotFoundError(f"no song has the id {id!r}")


def require_storable(song: Song) -> None:
    """Raise unless a song's text and metadata can be stored and read back."""
    if not all(
        isinstance(text, str) for text in (song.title, song.lyrics, *song.chosen, song.source or "")
    ):
        raise InputError(f"song {song.id!r}: its title and lyrics must be text")
    if song.metadata == {}:
        return
    if not (isinstance(song.metadata, Mapping) and _keyed_by_text(song.metadata)):
        raise InputError(f"song {song.id!r}: its metadata must be a dict with text for keys")
    try:
        pack(dict(song.metadata))
    except InputError as error:
        raise InputError(f"song {song.id!r}: in its metadata, {error.reason}") from None


def _melody(stored: bytes) -> Melody:
    columns = np.frombuffer(stored, np.float32).reshape(-1, 3).T.copy()
    columns.flags.writeable = False
    pitches, onsets, durations = columns
    return Melody.unchecked(pitches, durations, onsets)


def _keyed_by_text(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) and _keyed_by_text(part) for key, part in value.items())
    return not isinstance(value, list | tuple) or all(map(_keyed_by_text, value))
