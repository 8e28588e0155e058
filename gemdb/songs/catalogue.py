"""Where a database's songs are kept, as two protocols: `Catalogue` to read and `Editor` to change.

The public methods and the rules for adding are written once, on these. `StoredCatalogue` and
`StoredEditor` implement them for one database, and `gemdb.cluster` does so for shards.
"""

from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from itertools import islice
from threading import Event
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gemdb.common.threads import cores
from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.songs.files import KnownFiles
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.records import Entry, SongTables, require_storable
from gemdb.storage import Store, Transaction

# Whatever cuts or queries songs brings numba, so it is imported where it is first needed.
if TYPE_CHECKING:
    from gemdb.music.read import Reading
    from gemdb.songs.indexes import Indexes
    from gemdb.songs.snapshot import QueryCache, Snapshot, StoredSnapshot
    from gemdb.songs.sources import LoadedFile

    Readings = Generator[Reading | InputError, None, None]

#: From ids to the entries of those that are taken.
FindEntries = Callable[[list[str]], dict[str, Entry]]


class Listing(NamedTuple):
    """A page of `songs`, and the `total` of songs on all pages."""

    total: int
    songs: list[Song]


class Changes:
    """Changes to a catalogue that are yet to be written. It answers as if they had been.

    `interrupted` are the song numbers that were given out by a call which did not finish.
    """

    def __init__(
        self, files: KnownFiles, find: FindEntries, next_number: int, interrupted: range = range(0)
    ):
        self.files = files
        self.next_number = next_number
        self.interrupted = interrupted
        #: By id, the entries to write, and the numbers of the songs to delete.
        self.written: dict[str, Entry] = {}
        self.unwanted: dict[str, int] = {}
        self._find = find
        self._first_new_number = next_number
        self._entries: dict[str, Entry | None] = {}

    def look_up(self, ids: Iterable[str]) -> None:
        """Fetch many ids at once. On shards, `get` would take a round trip for each."""
        unknown = [id for id in ids if id not in self._entries]
        self._entries |= dict.fromkeys(unknown) | self._find(unknown)

    def get(self, id: str) -> Entry | None:
        if id not in self._entries:
            self.look_up([id])
        return self._entries[id]

    def put(self, song: Song) -> None:
        """Add a song, or replace the one with its id. With the same notes, it keeps its number."""
        require_storable(song)
        old = self.get(song.id)
        if old is not None and old.song.lines == song.lines:
            number = old.number
        else:
            self.remove(song.id)
            number, self.next_number = self.next_number, self.next_number + 1
        self._entries[song.id] = self.written[song.id] = Entry(number, song)

    def remove(self, id: str) -> None:
        """Remove the song with this id, if there is one."""
        if (old := self.get(id)) is not None:
            self._entries[id] = None
            self.written.pop(id, None)
            if old.number < self._first_new_number:
                self.unwanted[id] = old.number


class Editor(Protocol):
    """One call's access to a catalogue that it changes, in one commit or several."""

    #: How many times larger than in one database the next batch of songs should be.
    batch_scale: float
    #: How many files `read_files` should be given at once.
    files_at_once: int

    def read_files(self, files: "list[LoadedFile]") -> "Readings":
        """The songs of each file in turn, or the reason why it has none."""

    def viewing(self) -> AbstractContextManager[Changes]:
        """The songs and known files as they are, to look at only."""

    def changing(self) -> AbstractContextManager[Changes]:
        """Changes that are committed when the block ends, unless it raises."""


class Catalogue(Protocol):
    """The songs of a database."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Song]:
        """All songs, in the order of their numbers."""

    def entries(self, ids: list[str]) -> dict[str, Entry]:
        """The entries of those `ids` that are taken."""

    def browse(self, narrowing: Narrowing, start: int, count: int) -> Listing:
        """As `SongDatabase.browse`."""

    def fields(self) -> set[str]:
        """The names in the metadata of any song."""

    def snapshot(self) -> "AbstractContextManager[Snapshot]":
        """One state of the songs and their indexes, for a query."""

    def editing(self) -> AbstractContextManager[Editor]:
        """Begin a call that changes songs. Raises if the database is read-only."""


class StoredCatalogue(Catalogue):
    """The songs of one embedded database."""

    def __init__(self, store: Store):
        self.store = store

    @cached_property
    def indexes(self) -> "Indexes":
        from gemdb.songs.indexes import Indexes

        return Indexes()

    def __len__(self) -> int:
        with self.store.read() as transaction:
            return SongTables(transaction).totals().songs

    def __iter__(self) -> Iterator[Song]:
        return self.store.stream(SongTables)

    def entries(self, ids: list[str]) -> dict[str, Entry]:
        with self.store.read() as transaction:
            return SongTables(transaction).entries(ids)

    def browse(self, narrowing: Narrowing, start: int, count: int) -> Listing:
        with self.store.read() as transaction:
            tables = SongTables(transaction)
            if narrowing.keeps_all and not narrowing.sort:
                total, numbers = tables.totals().songs, tables.records.keys()
            else:
                total, leaders = narrowing.leaders(transaction, start + count)
                numbers = (number for _, number in leaders)
            page = islice(numbers, min(start, total), min(start + count, total))
            return Listing(total, [tables.song(number) for number in page])

    def fields(self) -> set[str]:
        with self.store.read() as transaction:
            return SongTables(transaction).metadata.names()

    @contextmanager
    def snapshot(self) -> Iterator["StoredSnapshot"]:
        """Indexes of another release are rebuilt first: in memory, if the handle is read-only."""
        from gemdb.songs.snapshot import StoredSnapshot

        while True:
            with self.store.read() as transaction:
                if self.store.readonly and not self.indexes.are_current(transaction):
                    transaction = transaction.amended(self.update_indexes)
                if self.indexes.are_current(transaction):
                    yield StoredSnapshot(transaction, self.indexes, self._cache)
                    return
            with self.store.write() as transaction:
                self.update_indexes(transaction)

    @contextmanager
    def editing(self) -> Iterator[Editor]:
        self.store.require_writable()
        size = self.store.size()
        yield StoredEditor(self)
        self.store.trim(grown_from=size)

    def update_indexes(self, transaction: Transaction) -> None:
        from gemdb.songs.writer import rebuild_if_outdated

        rebuild_if_outdated(transaction, self.indexes)

    @cached_property
    def _cache(self) -> "QueryCache":
        from gemdb.songs.snapshot import QueryCache

        return QueryCache()


class StoredEditor(Editor):
    """Files are read outside any transaction, so other writers wait only for the commits."""

    batch_scale = 1.0
    files_at_once = 256  # So many that the cores seldom wait for the last recording of a group.

    def __init__(self, catalogue: StoredCatalogue):
        self._catalogue = catalogue

    def read_files(self, files: "list[LoadedFile]") -> "Readings":
        """Recordings are transcribed on all cores. Scores hold the GIL, so they take turns."""
        threads, stop = ThreadPoolExecutor(cores()), Event()
        try:
            started = [
                None if file.is_score else threads.submit(file.songs_or_error, stop)
                for file in files
            ]
            for file, future in zip(files, started, strict=True):
                yield file.songs_or_error() if future is None else future.result()
        finally:
            stop.set()
            threads.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def viewing(self) -> Iterator[Changes]:
        with self._catalogue.store.read() as transaction:
            yield _changes_in(transaction)

    @contextmanager
    def changing(self) -> Iterator[Changes]:
        with self._catalogue.store.write() as transaction:
            changes = _changes_in(transaction)
            yield changes
            changes.files.save()
            if changes.written or changes.unwanted:
                from gemdb.songs.writer import write_songs

                written, unwanted = changes.written.values(), changes.unwanted.values()
                write_songs(transaction, self._catalogue.indexes, written, unwanted)


class DryEditor(Editor):
    """For a dry run: it gathers all changes in `changes`, and never commits them."""

    def __init__(self, editor: Editor, changes: Changes):
        self.batch_scale, self.files_at_once = editor.batch_scale, editor.files_at_once
        self._editor = editor
        self._changes = changes

    def read_files(self, files: "list[LoadedFile]") -> "Readings":
        return self._editor.read_files(files)

    def viewing(self) -> AbstractContextManager[Changes]:
        return nullcontext(self._changes)

    def changing(self) -> AbstractContextManager[Changes]:
        return nullcontext(self._changes)


def _changes_in(transaction: Transaction) -> Changes:
    tables = SongTables(transaction)
    return Changes(KnownFiles(transaction), tables.entries, tables.totals().next_number)
