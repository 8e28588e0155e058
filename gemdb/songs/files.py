"""What a catalogue remembers of the files that were added, and of the tunes that were in them."""

import ntpath
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

from gemdb.songs.identity import Fingerprint
from gemdb.storage import Transaction

#: Begins the made-up path of content that was given as bytes or text. No real path holds it.
NO_PATH = "\0"
UNREAD = 0  # As a reader's version, it has the file read again when it is next added.
FORMAT_1_KEY = "format 1"  # The migration lists each file under this key, until it is completed.
MOST_NAMESAKES = 100  # A title in more files than this, such as "Piano", points to none of them.


class TuneState(IntEnum):
    PRESENT = 0  # The file holds the tune, and the catalogue has its song.
    REMOVED = 1  # The file holds it, but the user removed its song.
    DETACHED = 2  # Another tune was saved over it. Its song stays until the folder is synced.
    DEPARTED = 3  # It left the file, and its song was removed. Its id and edits await its return.
    DISCARDED = 4  # The user removed its song, and then it left the file.


class KnownTune(NamedTuple):
    """A tune that is, or once was, in a file."""

    #: What the file calls it, such as "#3" in a book, or "" if it is the only tune.
    label: str
    id: str
    fingerprint: Fingerprint
    state: int = TuneState.PRESENT
    #: The title, lyrics and fields that the user set, which outrank the file's. None unsets one.
    edits: Mapping[str, Any] = {}
    #: Whether the user replaced its notes too.
    has_own_notes: bool = False
    #: The text of a song whose edits were never recorded. See `gemdb.songs.inheriting`.
    inherited: Mapping[str, Any] = {}

    @property
    def was_removed(self) -> bool:
        return self.state in (TuneState.REMOVED, TuneState.DISCARDED)

    @property
    def is_in_file(self) -> bool:
        return self.state in (TuneState.PRESENT, TuneState.REMOVED)

    @property
    def has_song(self) -> bool:
        return self.state in (TuneState.PRESENT, TuneState.DETACHED)

    def lookup_keys(self) -> list[str]:
        """The keys under which `KnownFiles` finds this tune."""
        notes, title = _notes_key(self.fingerprint), _title_key(self.fingerprint)
        return [key for key in (notes, title, _id_key(self.id)) if key]


class KnownFile(NamedTuple):
    """A file as it was last added."""

    #: Its real path, without links, and the absolute path by which it was reached.
    path: str
    source: str
    #: A hash of its content and, for a recording, the size and times that it then had.
    digest: bytes = b""
    stamp: str = ""
    #: The version of the code that read it, and the options that it was read with.
    reader: int = UNREAD
    track: int | str | None = None
    encoding: str | None = None
    tunes: tuple[KnownTune, ...] = ()
    #: Why a recording gave no song. It is kept so that the recording is not decoded again.
    failure: str = ""
    #: For a file that format 1 knew, and until it is completed, the number that its first song got.
    first_number: int | None = None

    @classmethod
    def unpack(cls, stored: list[Any]) -> "KnownFile":
        file = cls(*stored)
        packed: tuple[Any, ...] = file.tunes
        tunes = (KnownTune(label, id, Fingerprint(*of), *rest) for label, id, of, *rest in packed)
        return file._replace(tunes=tuple(tunes))

    @property
    def name(self) -> str:
        is_from_windows = ntpath.splitdrive(self.source)[0]  # The database may have moved since.
        return (ntpath if is_from_windows else os.path).basename(self.source)

    def lookup_keys(self) -> set[str]:
        """The keys under which `KnownFiles` finds this file."""
        keys = {key for tune in self.tunes for key in tune.lookup_keys()}
        if self.digest:
            keys.add(_content_key(self.digest))
        if self.first_number is not None:
            keys.add(FORMAT_1_KEY)
        return keys


class TuneInFile(NamedTuple):
    file: KnownFile
    tune: KnownTune


class KnownFiles:
    """The known files of one transaction: by path, by content, and by their tunes and ids.

    Changes are gathered in memory, since a book may change many times in a row, until `save`.
    """

    def __init__(self, transaction: Transaction):
        self.by_path = transaction.table("file")
        self.paths = transaction.table("file keys")
        self._files: dict[str, KnownFile | None] = {}
        self._paths: dict[str, dict[str, None]] = {}  # Under the keys that have been changed.
        self._tunes: dict[str, dict[str, list[KnownTune]]] = {}  # By path, and then by key.
        #: The paths whose files have been changed.
        self.changed: set[str] = set()

    def __iter__(self) -> Iterator[KnownFile]:
        """The saved files whose records are intact."""
        return map(KnownFile.unpack, self.by_path.values())

    def at(self, path: str) -> KnownFile | None:
        if path not in self._files:
            stored = self.by_path.get(path)
            self._files[path] = None if stored is None else KnownFile.unpack(stored)
        return self._files[path]

    def with_content(self, digest: bytes) -> list[KnownFile]:
        return self._under(_content_key(digest))

    def of_format_1(self, most: int) -> list[KnownFile]:
        """Some of the files that are as the migration left them."""
        return list(filter(None, map(self.at, islice(self._paths_under(FORMAT_1_KEY), most))))

    def with_notes(self, tune: Fingerprint) -> list[TuneInFile]:
        """The tunes, past ones included, that have these notes."""
        return self._tunes_under(_notes_key(tune))

    def with_exactly(self, tune: Fingerprint) -> list[TuneInFile]:
        return [each for each in self.with_notes(tune) if tune.is_exactly(each.tune.fingerprint)]

    def with_title(self, tune: Fingerprint) -> list[TuneInFile]:
        """The tunes, past ones included, that have this title."""
        key = _title_key(tune)
        return self._tunes_under(key) if len(self._paths_under(key)) <= MOST_NAMESAKES else []

    def with_id(self, id: str) -> list[TuneInFile]:
        """The tunes that have this id, or had it when they departed. Removed ones are left out."""
        return [each for each in self._tunes_under(_id_key(id)) if not each.tune.was_removed]

    def has_given(self, id: str) -> bool:
        """Whether any tune has this id, or had it when it departed or was removed."""
        return bool(self._paths_under(_id_key(id)))

    def replace_tune(self, found: TuneInFile, new: KnownTune | None) -> None:
        """Change one tune, but not its keys; or, for None, strike it from its file.

        Unlike `remember`, this takes next to no time in a book of thousands.
        """
        file, old = found
        at, by_key = file.tunes.index(old), self._tunes_by_key(file)
        for key in old.lookup_keys():
            by_key[key] = list(filter(None, (new if each == old else each for each in by_key[key])))
            if not by_key[key]:
                self._list(key, file.path, is_listed=False)
        file = file._replace(tunes=file.tunes[:at] + ((new,) if new else ()) + file.tunes[at + 1 :])
        if new is None:  # The file must be read again, whatever it turns out to hold.
            self._list(_content_key(file.digest), file.path, is_listed=False)
            file = file._replace(digest=b"")
        self._files[file.path] = file if file.tunes else None
        self.changed.add(file.path)

    def remember(self, file: KnownFile) -> None:
        self._set(file.path, file)

    def forget(self, path: str) -> None:
        self._set(path, None)

    def replace_all(self, files: list[KnownFile]) -> None:
        self.by_path.clear()
        self.paths.clear()
        self._files, self._paths, self._tunes = {}, {}, {}
        for file in files:
            self.remember(file)
        self.save()

    def save(self) -> None:
        for path in self.changed:
            if (file := self._files[path]) is None:
                self.by_path.delete(path)
            else:
                self.by_path.put(path, file)
        for key, paths in self._paths.items():
            if paths:
                self.paths.put(key, list(paths))
            else:
                self.paths.delete(key)

    def _set(self, path: str, file: KnownFile | None) -> None:
        old = self.at(path)
        if file == old:
            return
        before, after = old.lookup_keys() if old else set(), file.lookup_keys() if file else set()
        for key in before ^ after:
            self._list(key, path, is_listed=key in after)
        self._files[path] = file
        self._tunes.pop(path, None)
        self.changed.add(path)

    def _list(self, key: str, path: str, *, is_listed: bool) -> None:
        if key not in self._paths:
            self._paths[key] = dict.fromkeys(self._paths_under(key))
        if is_listed:
            self._paths[key][path] = None
        else:
            self._paths[key].pop(path, None)

    def _paths_under(self, key: str) -> Collection[str]:
        return self._paths[key] if key in self._paths else self.paths.get(key, []) if key else []

    def _under(self, key: str) -> list[KnownFile]:
        return [file for path in self._paths_under(key) if (file := self.at(path))]

    def _tunes_under(self, key: str) -> list[TuneInFile]:
        files = self._under(key)
        return [TuneInFile(file, tune) for file in files for tune in self._tunes_by_key(file)[key]]

    def _tunes_by_key(self, file: KnownFile) -> dict[str, list[KnownTune]]:
        if file.path not in self._tunes:
            self._tunes[file.path] = defaultdict(list)
            for tune in file.tunes:
                for key in tune.lookup_keys():
                    self._tunes[file.path][key].append(tune)
        return self._tunes[file.path]


def _content_key(digest: bytes) -> str:
    return f"c{digest.hex()}"


def _notes_key(tune: Fingerprint) -> str:
    return f"n{tune.digest.hex()}" if tune.digest else ""


def _title_key(tune: Fingerprint) -> str:
    return f"t{tune.title}" if tune.title else ""


def _id_key(id: str) -> str:
    return f"i{id}"
