"""What a catalogue remembers of the files that were added, and of the tunes that were in them."""

import ntpath
import os
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from gemdb.songs.identity import Fingerprint
from gemdb.storage import Transaction

#: Begins the made-up path of content that was given as bytes or text. No real path holds it.
NO_PATH = "\0"
UNREAD = 0  # As a reader's version, it has the file read again when it is next added.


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

    @property
    def was_removed(self) -> bool:
        return self.state in (TuneState.REMOVED, TuneState.DISCARDED)

    @property
    def is_in_file(self) -> bool:
        return self.state in (TuneState.PRESENT, TuneState.REMOVED)

    @property
    def has_song(self) -> bool:
        return self.state in (TuneState.PRESENT, TuneState.DETACHED)


class KnownFile(NamedTuple):
    """A file as it was last added."""

    #: Its real path, without links, and the absolute path by which it was reached.
    path: str
    source: str
    #: A hash of its content and, for a recording, the size and times that vouch for that hash.
    digest: bytes = b""
    stamp: str = ""
    #: The version of the code that read it, and the options that it was read with.
    reader: int = UNREAD
    track: int | str | None = None
    encoding: str | None = None
    tunes: tuple[KnownTune, ...] = ()
    #: Why a recording gave no song. It is kept so that the recording is not decoded again.
    failure: str = ""
    #: For a file that format 1 knew, the number that its first song got.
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

    def with_tune(self, old: KnownTune, new: KnownTune | None) -> "KnownFile":
        """This file with `new` in place of the tune `old` or, for None, without that tune."""
        tunes = (new if tune is old else tune for tune in self.tunes)
        return self._replace(tunes=tuple(filter(None, tunes)))

    def keys(self) -> set[str]:
        """The keys under which `KnownFiles` finds this file."""
        keys = {_content_key(self.digest)} if self.digest else set()
        for tune in self.tunes:
            keys.update(_tune_keys(tune.fingerprint))
            if not tune.was_removed:
                keys.add(_id_key(tune.id))
        return keys


class KnownFiles:
    """The known files of one transaction: by path, by content, and by their tunes and ids.

    Changes are gathered in memory, since a book may change many times in a row, until `save`.
    """

    def __init__(self, transaction: Transaction):
        self.by_path = transaction.table("file")
        self.paths = transaction.table("file keys")
        self._files: dict[str, KnownFile | None] = {}
        self._paths: dict[str, list[str]] = {}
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

    def with_tune_like(self, tune: Fingerprint) -> list[KnownFile]:
        """The files that have had a tune with this title, or with these notes."""
        return self._under(*_tune_keys(tune))

    def tune_of(self, id: str) -> tuple[KnownFile, KnownTune] | None:
        """The file and the tune that the song with this id came from, if any."""
        found = ((file, tune) for file in self.with_id(id) for tune in file.tunes)
        return next((pair for pair in found if pair[1].id == id and pair[1].has_song), None)

    def with_id(self, id: str) -> list[KnownFile]:
        """The files with a tune that has this id, or had it when it departed."""
        return self._under(_id_key(id))

    def remember(self, file: KnownFile) -> None:
        self._set(file.path, file)

    def forget(self, path: str) -> None:
        self._set(path, None)

    def replace_all(self, files: list[KnownFile]) -> None:
        self.by_path.clear()
        self.paths.clear()
        self._files, self._paths = {}, {}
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
                self.paths.put(key, paths)
            else:
                self.paths.delete(key)

    def _set(self, path: str, file: KnownFile | None) -> None:
        old = self.at(path)
        if file == old:
            return
        before, after = old.keys() if old else set(), file.keys() if file else set()
        for key in before ^ after:
            others = [other for other in self._paths_under(key) if other != path]
            self._paths[key] = [*others, path] if key in after else others
        self._files[path] = file
        self.changed.add(path)

    def _paths_under(self, key: str) -> list[str]:
        return self._paths[key] if key in self._paths else self.paths.get(key, [])

    def _under(self, *keys: str) -> list[KnownFile]:
        paths = dict.fromkeys(path for key in keys for path in self._paths_under(key))
        return [file for path in paths if (file := self.at(path))]


def _content_key(digest: bytes) -> str:
    return f"c{digest.hex()}"


def _tune_keys(tune: Fingerprint) -> list[str]:
    return [kind + key for kind, key in (("n", tune.digest.hex()), ("t", tune.title)) if key]


def _id_key(id: str) -> str:
    return f"i{id}"
