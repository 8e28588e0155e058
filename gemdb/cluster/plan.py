"""Changes to a sharded catalogue, gathered by the embedded database's own rules for adding."""

from collections.abc import Iterable
from typing import Any

from gemdb.cluster.entries import Entry, stored
from gemdb.cluster.shards import Shards
from gemdb.music.melody import Song
from gemdb.songs.records import Record


class Plan:
    """Stands in for a `Writer`. It answers as the shards will once its changes reach them."""

    def __init__(self, shards: Shards, next_number: int):
        self.next_number = next_number
        self.transaction: Any = None  # The ledger's.
        self._shards = shards
        self._numbers: dict[str, int | None] = {}
        self._entries: dict[int, Entry] = {}
        self._new: dict[int, Entry] = {}
        self._unwanted: dict[str, int] = {}

    def fetch(self, ids: Iterable[str]) -> None:
        """Learn of many ids in one round, where `find` would take a round for each."""
        unknown = [id for id in ids if id not in self._numbers]
        found = stored(self._shards, unknown)
        self._numbers |= dict.fromkeys(unknown)
        for entry in found.values():
            self._keep(entry)

    def take(self) -> tuple[list[Entry], dict[str, int]]:
        """The entries to write and the numbers to delete.

        Only these are remembered from now on, since all earlier ones land before the next are made.
        """
        new, unwanted = list(self._new.values()), self._unwanted
        self._numbers = dict.fromkeys(unwanted) | {song.id: number for number, song, _ in new}
        self._entries, self._new, self._unwanted = self._new, {}, {}
        return new, unwanted

    def find(self, id: str) -> int | None:
        if id not in self._numbers:
            self.fetch([id])
        return self._numbers[id]

    def record(self, number: int) -> Record:
        _, song, file = self._entries[number]
        return Record.of(song, file)

    def song(self, number: int) -> Song:
        return self._entries[number].song

    def insert(self, song: Song, file: int | None) -> None:
        entry = self._new[self.next_number] = Entry(self.next_number, song, file)
        self._keep(entry)
        self.next_number += 1

    def delete(self, number: int) -> None:
        id = self._entries.pop(number).song.id
        self._numbers[id] = None
        if self._new.pop(number, None) is None:
            self._unwanted[id] = number

    def _keep(self, entry: Entry) -> None:
        self._numbers[entry.song.id] = entry.number
        self._entries[entry.number] = entry
