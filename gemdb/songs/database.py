"""The public classes for songs: what every database of songs can do, and the embedded one."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from numpy.typing import ArrayLike

from gemdb.common.checks import optional_callback, whole_number
from gemdb.errors import DamageError, InputError, reading
from gemdb.music.melody import Melody, Song
from gemdb.songs.catalogue import Catalogue, DryEditor, Listing, StoredCatalogue
from gemdb.songs.hums import KeptHums
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.records import unknown_id
from gemdb.storage import Embedded, OpenDatabase, Problem, Store, Transaction
from gemdb.storage.folder import UPLOADS, copy, explained
from gemdb.storage.metadata import Where
from gemdb.storage.store import Location, folder_of

# Whatever cuts or queries songs brings numba, so the methods that need it import it.
if TYPE_CHECKING:
    from gemdb.audio.query import Query
    from gemdb.matching.files import PipelineLike
    from gemdb.songs.adding import Progress
    from gemdb.songs.edits import Given
    from gemdb.songs.report import AddReport, SyncReport
    from gemdb.songs.search.matches import Matches
    from gemdb.songs.segments import Phrases, Segment
    from gemdb.songs.snapshot import Snapshot, StoredSnapshot
    from gemdb.songs.sources import Patterns, Source

PageBudget = int | Literal["auto"] | None


def open(path: Location, *, readonly: bool = False) -> "Database":
    """Open the database of songs in the folder `path`, and return it.

    It is made if it is missing, unless `readonly`. A read-only handle changes nothing on disk.
    """
    return Database(Store(path, "songs", readonly=readonly, create=dict))


class SongDatabase(OpenDatabase):
    """Songs by id, which can be found by a hum. It is embedded (`Database`) or sharded."""

    #: Where the songs are kept. It is for gemdb's own use.
    catalogue: Catalogue

    def add(
        self,
        source: "Source | None" = None,
        *,
        replace: bool = False,
        track: int | str | None = None,
        metadata: "Given" = None,
        include: "Patterns" = None,
        exclude: "Patterns" = None,
        encoding: str | None = None,
        progress: "Progress | None" = None,
    ) -> "AddReport":
        """Add songs, and report which ids were added and updated, and what was skipped.

        A file that is known and unchanged is skipped, and an edited one updates its songs. A bad
        file raises if it is given alone, and is otherwise skipped. Long input is committed in
        batches, so a call that was interrupted can simply be repeated.

        Args:
            source: The path of a file or a folder, a file's bytes, an open file, ABC text, a
                `Song`, or an iterable of those. Without one, `metadata` is applied to the songs
                that are there.
            replace: Whether a `Song` replaces the one with its id, which otherwise raises, and
                whether files bring back their songs that were removed.
            track: The part of each score that holds the melody, by number from 1 or by name.
            metadata: Titles and other fields: a table's path, or `{id or file: {field: value}}`.
            include: In folders, take only the files that match this pattern, or one of several,
                such as "*.mid".
            exclude: In folders, leave out what matches this pattern, or one of several.
            encoding: The encoding of the words in the files, such as "cp1251". By default it is
                the one that a file declares, or else it is detected.
            progress: Called as `progress(done, total)` after each file or song. `total` is None
                if the source is a stream.
        """
        from gemdb.songs.adding import Addition, Options

        options = Options(replace, track, metadata, include, exclude, encoding, progress)
        with self.catalogue.editing() as editor:
            addition = Addition(editor, self.path, options)
            if metadata is not None and (source is None or isinstance(source, list) and not source):
                return addition.edit(self.catalogue)
            return addition.add(source)

    def sync(
        self,
        folder: Location,
        *,
        track: int | str | None = None,
        metadata: "Given" = None,
        include: "Patterns" = None,
        exclude: "Patterns" = None,
        encoding: str | None = None,
        dry_run: bool = False,
        progress: "Progress | None" = None,
    ) -> "SyncReport":
        """Follow `folder`: add what is new or changed, and remove the songs of deleted files.

        Songs from elsewhere are left alone, and so are those of files that the patterns leave out.
        A folder that is missing raises, and one with no songs in it removes nothing. With
        `dry_run`, nothing is changed. The other parameters are those of `add`.

        Returns:
            The ids that were added, updated, moved and removed, and what was skipped.
        """
        from gemdb.songs.adding import Addition, Options

        options = Options(False, track, metadata, include, exclude, encoding, progress)
        with self.catalogue.editing() as editor, ExitStack() as stack:
            if dry_run:
                editor = DryEditor(editor, stack.enter_context(editor.viewing()))
            return Addition(editor, self.path, options).sync(folder)

    def update(
        self,
        id: str,
        *,
        title: str | None = None,
        lyrics: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Song:
        """Change the text of the song with this `id`, and return the song as it then is.

        What is set here outranks the song's file, however that changes later.

        Args:
            title: The new title. None leaves it as it is.
            lyrics: The new words. None leaves them as they are.
            metadata: The fields to set. A value of None removes its field, and the others stay.
        """
        from gemdb.songs.edits import update_song

        if not isinstance(metadata, Mapping | None):
            raise InputError(f"metadata must be {{field: value}}, not {metadata!r:.60}")
        if metadata and "id" in metadata:
            raise InputError("a song's id cannot be changed; give the field another name")
        texts = {
            name: text for name, text in (("title", title), ("lyrics", lyrics)) if text is not None
        }
        with self.catalogue.editing() as editor, editor.changing() as changes:
            return update_song(changes, _listed([id])[0], {**(metadata or {}), **texts})

    def remove(self, ids: str | Iterable[str]) -> None:
        """Remove the song with this id, or several. If any id is unknown, none is removed.

        A song stays removed when the folder of its file is added or synced again.
        """
        from gemdb.songs.edits import remove_songs

        unwanted = _listed(ids)
        with self.catalogue.editing() as editor, editor.changing() as changes:
            remove_songs(changes, unwanted)

    @abstractmethod
    def search(
        self,
        query: "Query",
        k: int = 10,
        *,
        keyword: str | None = None,
        where: Where | None = None,
        group: bool = False,
        pipeline: "PipelineLike" = "default",
        page_budget: PageBudget = "auto",
    ) -> "Matches":
        """Find the songs that best match a hum, and return their matches, best first.

        Args:
            query: A path, the bytes of a file, typed notes, an `Audio`, a `PitchTrack`, a
                `Melody` or a `Song`.
            k: How many matches to return at most.
            keyword: Keep to the songs whose text holds each of these words.
            where: Keep to the songs whose fields have these values, as in `{"artist": "Abba",
                "year": range(1980, 1990)}`. A field is `id`, `title` or one of the metadata. It
                takes a value, a collection of values, or a function that tests a value.
            group: Whether to give one match for each tune, with the rest in its `versions`.
            pipeline: Stages 4 to 6: a preset's name, a pipeline file, or a `Pipeline`.
            page_budget: The most index pages to read for each window of the hum. With None there
                is no limit, and stages 1 to 3 are exact.
        """

    @abstractmethod
    def knn(self, query: Melody | ArrayLike, k: int = 10) -> "Phrases":
        """Return the `k` phrases that are nearest to `query` under LDTW, exactly.

        `query` is a `Melody`, or a flat sequence of evenly spaced MIDI pitches. It is rescaled to
        the length of a phrase, and the mean is taken off both before they are compared.
        """

    def browse(
        self,
        keyword: str | None = None,
        *,
        where: Where | None = None,
        sort: str | None = None,
        start: int = 0,
        count: int = 50,
    ) -> Listing:
        """Return a page of songs, and their total.

        With a keyword, the exact title comes first, then titles that have its words whole, and then
        the rest.

        Args:
            keyword: Keep to the songs whose text holds each of these words.
            where: Keep to the songs whose fields have these values, as in `search`.
            sort: Order the songs by this field, or backwards with a minus in front, as in "-year".
                Numbers come before text, and the songs that lack the field come last.
            start: How many songs come before the page.
            count: How many songs the page has at most.
        """
        start, count = whole_number(start, "start", least=0), whole_number(count, "count", least=0)
        return self.catalogue.browse(Narrowing.of(keyword, where, sort), start, count)

    def fields(self) -> list[str]:
        """Return the name of every field in the songs' metadata, in alphabetical order."""
        return sorted(self.catalogue.fields(), key=lambda name: (name.lower(), name))

    def versions(self, id: str) -> list[Song]:
        """Return the other songs that are the same tune as the one with this `id`.

        They may be in any key or tempo, and a recording is a version of its score. The most alike
        comes first.
        """
        from gemdb.songs.versions import versions_of

        with self.snapshot() as snapshot:
            return versions_of(snapshot, id)

    def duplicates(self, *, progress: "Progress | None" = None) -> list[list[Song]]:
        """Return every group of two or more songs that are the same tune, the largest first.

        Each song of a group is a version of another in it. `progress` is called from time to time
        as `progress(done, total)`, in songs.
        """
        from gemdb.songs.versions import duplicates_in

        optional_callback(progress, "progress")
        with self.snapshot() as snapshot:
            return duplicates_in(snapshot, progress)

    def segments(self, id: str) -> "list[Segment]":
        """Return the windows and phrases under which the song with this id is indexed."""
        from gemdb.songs.segments import segments_of

        return segments_of(self[id])

    def export(
        self,
        folder: Location,
        ids: str | Iterable[str] | None = None,
        *,
        progress: "Progress | None" = None,
    ) -> list[Path]:
        """Write songs as MIDI files, with a table of their metadata, and return the files' paths.

        Args:
            folder: Where to write. It is made if it is missing.
            ids: The song or songs to write. By default, all.
            progress: Called as `progress(done, total)` after each song.
        """
        from gemdb.music.export import export_songs

        optional_callback(progress, "progress")
        songs = self.catalogue if ids is None else self._songs(_listed(ids))

        def reported() -> Iterator[Song]:
            total = len(songs)
            for done, song in enumerate(songs, 1):
                yield song
                if progress is not None:
                    progress(done, total)

        return export_songs(reported(), folder)

    def snapshot(self) -> "AbstractContextManager[Snapshot]":
        """Hold one state of the songs and their indexes, for gemdb's own tools."""
        return self.catalogue.snapshot()

    def __getitem__(self, id: str) -> Song:
        return self._songs(_listed([id]))[0]

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and bool(self.catalogue.entries([id]))

    def __len__(self) -> int:
        return len(self.catalogue)

    def __iter__(self) -> Iterator[Song]:
        """The songs, in the order in which their notes were added."""
        return iter(self.catalogue)

    def _songs(self, ids: list[str]) -> list[Song]:
        """The song of each id, once."""
        entries = self.catalogue.entries(ids)
        for id in ids:
            if id not in entries:
                raise unknown_id(id)
        return [entries[id].song for id in dict.fromkeys(ids)]


class Database(Embedded, SongDatabase):
    """An embedded database of songs. Get one from `gemdb.open`."""

    catalogue: StoredCatalogue

    def __init__(self, store: Store):
        super().__init__(store)
        self.catalogue = StoredCatalogue(store)
        if store.was_migrated:
            # Damaged songs can't be indexed, but the database must open so that it can be repaired.
            with suppress(DamageError), self.catalogue.editing(), self.snapshot():
                pass  # Taking a snapshot brings the indexes up to date.

    def search(
        self,
        query: "Query",
        k: int = 10,
        *,
        keyword: str | None = None,
        where: Where | None = None,
        group: bool = False,
        pipeline: "PipelineLike" = "default",
        page_budget: PageBudget = "auto",
    ) -> "Matches":
        from gemdb.audio.query import read_query, source_of
        from gemdb.songs.search.stages import search

        k = whole_number(k, "k", least=1)
        heard = read_query(query)  # Before the snapshot, which `close` and `compact` wait for.
        with self.snapshot() as snapshot, reading(source_of(query)):
            return search(
                snapshot,
                heard,
                k,
                keyword=keyword,
                where=where,
                group=group,
                pipeline=pipeline,
                page_budget=page_budget,
            )

    def knn(self, query: Melody | ArrayLike, k: int = 10) -> "Phrases":
        from gemdb.songs.segments import nearest_phrases

        k = whole_number(k, "k", least=1)
        with self.snapshot() as snapshot:
            return nearest_phrases(snapshot, query, k)

    def snapshot(self) -> "AbstractContextManager[StoredSnapshot]":
        return self.catalogue.snapshot()

    def __repr__(self) -> str:
        return f"<gemdb.Database {self._store.name!r}>"

    def backup(self, path: Location) -> None:
        """As `Embedded.backup`, with the kept hums and the uploaded recordings."""
        with backing_up_sound(self.path, path):
            super().backup(path)

    def _problems(self, transaction: Transaction) -> Iterable[Problem]:
        from gemdb.songs.checking import problems

        return problems(transaction, self.catalogue.indexes)

    def _repair(self, transaction: Transaction) -> None:
        from gemdb.songs.checking import repair

        repair(transaction, self.catalogue.indexes)

    def _repack(self, transaction: Transaction) -> None:
        self.catalogue.update_indexes(transaction)
        for kind in self.catalogue.indexes:
            kind.index.compact(transaction)


@contextmanager
def backing_up_sound(source: Path, target: Location) -> Iterator[None]:
    """Add the kept hums and the uploads of a database to the backup that the block makes of it."""
    with KeptHums.beside(source).backing_up(target):
        yield
    if (source / UPLOADS).is_dir():
        with explained(os.fsdecode(target)):
            copy(source / UPLOADS, folder_of(target) / UPLOADS)


def _listed(ids: str | Iterable[str]) -> list[str]:
    """One id or several, as a list. Anything but text is no song's id."""
    listed = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    for id in listed:
        if not isinstance(id, str):
            raise unknown_id(id)
    return listed
