"""What a user sets for a song: its title, lyrics and fields, which outrank what its file says."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from gemdb.common.checks import location
from gemdb.common.tables import read_records
from gemdb.errors import InputError
from gemdb.music.melody import Song
from gemdb.songs.catalogue import Changes
from gemdb.songs.files import TuneState
from gemdb.songs.inheriting import completed
from gemdb.songs.records import unknown_id
from gemdb.songs.sources import File, Skipped

FILE_COLUMNS = ("file", "filename", "file name", "path")
KEY_COLUMNS = (*FILE_COLUMNS, "id", "song")
TEXTS = ("title", "lyrics")
_YEAR_AS_FLOAT = re.compile(r"[12]\d{3}\.0")  # As pandas saves a column with an empty cell.

#: Values by name. `title` and `lyrics` are the song's own, and any other name but `id` is a field
#: of its metadata. None unsets one.
Edits = Mapping[str, Any]
Given = str | os.PathLike[str] | Mapping[str, Edits] | None


def edited(song: Song, edits: Edits) -> Song:
    if not edits:
        return song
    texts: dict[str, Any] = {
        name: "" if edits[name] is None else edits[name] for name in TEXTS if name in edits
    }
    fields = {name: value for name, value in edits.items() if name not in (*TEXTS, "id")}
    metadata = {**song.metadata, **fields}
    for name in fields:
        if fields[name] is None:
            del metadata[name]
    return replace(song, metadata=metadata, **texts)


def edits_between(old: Song, new: Song) -> Edits:
    """The edits that make the text and metadata of `new` from those of `old`."""
    names = [name for name in {**old.metadata, **new.metadata} if name not in (*TEXTS, "id")]
    fields = {n: new.metadata.get(n) for n in names if new.metadata.get(n) != old.metadata.get(n)}
    return fields | {n: getattr(new, n) for n in TEXTS if getattr(new, n) != getattr(old, n)}


def update_song(changes: Changes, id: str, edits: Edits) -> Song:
    """Edit a stored song, and return it as it then is."""
    entry = changes.get(id)
    if entry is None:
        raise unknown_id(id)
    # A name stands for the song's field of that name in any letter case, as it does in `where`.
    names = [*TEXTS, *entry.song.metadata]
    spelled = {name.lower(): name for name in reversed(names)}
    edits = {
        name if name in names else spelled.get(str(name).lower(), name): value
        for name, value in edits.items()
    }
    song = edited(entry.song, edits)
    replace_song(changes, entry.song, song, edits)
    return song


def replace_song(changes: Changes, old: Song, new: Song, edits: Edits | None = None) -> None:
    """Store `new` in place of `old`, and record the difference as the user's edits."""
    changes.put(replace(new, source=old.source or new.source))
    edits = edits_between(old, new) if edits is None else edits
    for found in changes.files.with_id(old.id):
        if (tune := found.tune).has_song:
            has_own_notes = tune.has_own_notes or new.lines != old.lines
            kept = tune._replace(edits={**tune.edits, **edits}, has_own_notes=has_own_notes)
            changes.files.replace_tune(found, kept)


def remove_songs(changes: Changes, ids: list[str]) -> None:
    """Remove songs, so that adding their folders again does not bring them back."""
    changes.look_up(ids)
    unwanted = dict.fromkeys(ids)
    found = {file.path: file for id in unwanted for file, _ in changes.files.with_id(id)}
    files = [completed(changes, file) for file in found.values()]
    for id in unwanted:
        if changes.get(id) is None:
            raise unknown_id(id)
        changes.remove(id)
    for file in files:
        tunes = (
            tune._replace(state=TuneState.REMOVED, edits={}, has_own_notes=False, inherited={})
            if tune.has_song and tune.id in unwanted
            else tune
            for tune in file.tunes
        )
        changes.files.remember(file._replace(tunes=tuple(tunes)))


class GivenMetadata:
    """The `metadata` that was given to `add`: rows of edits, each for one song id or one file."""

    def __init__(self, given: Given, encoding: str | None = None):
        is_path = isinstance(given, str | os.PathLike)
        self.path = str(location(given, "metadata")) if is_path else None
        self.name = "metadata" if self.path is None else self.path
        self.rows: dict[str, Edits] = {}
        self.guessed_encoding: str | None = None  # The legacy code page that a table was read in.
        if self.path is not None:
            self._read_table(encoding)
        elif isinstance(given, Mapping) and all(
            isinstance(key, str) and isinstance(edits, Mapping) for key, edits in given.items()
        ):
            self.rows = dict(given)
        elif given is not None:
            raise InputError("metadata must be a table's path, or {id or file: {field: value}}")
        self._by_loose_key: dict[str, list[str]] = defaultdict(list)
        for key in self.rows:
            self._by_loose_key[_loose(key)].append(key)
        self._key_of_file: dict[str, str] = {}  # By the file's absolute path.
        self._unclear: dict[str, list[str]] = {}  # The files that each row could be for.
        self._id_of_key: dict[str, str] = {}
        self._used: set[str] = set()
        self._titles_of_books: set[str] = set()  # Rows that give a whole book one title or text.

    def expect(self, ids: Iterable[str]) -> None:
        """Reserve the rows that name these ids exactly, so that no id spelled alike takes them."""
        self._id_of_key |= {id: id for id in (ids if self.rows else ()) if id in self.rows}

    def assign(self, files: Iterable[File]) -> None:
        """Settle which of these files each row is for. No row is ever for two."""
        fitting: dict[str, dict[str, File]] = defaultdict(dict)
        for file in files if self.rows else ():
            self.expect([file.stem])
            names = file.absolute.replace(os.sep, "/").split("/")
            endings = ("/".join(names[first:]) for first in range(len(names)))
            if key := next(filter(None, map(self._key, endings)), None):
                fitting[key][file.absolute] = file
        taken = set(self._key_of_file.values())
        for key, candidates in fitting.items():
            meant = self._meant(key, list(candidates.values()))
            if len(meant) > 1:
                self._unclear[key] = [file.path for file in meant]
            elif meant and key not in taken:
                self._key_of_file[meant[0].absolute] = key

    def edits_for(
        self,
        changes: Changes,
        id: str,
        absolute_path: str | None = None,
        *,
        is_only_song: bool = True,
    ) -> Edits:
        """The row for a song's file, overlaid by the row for its id.

        A file's row gives its title and lyrics only to a song that is the only one in that file.
        """
        if not self.rows:
            return {}
        edits: dict[str, Any] = {}
        if key := self._key_of_file.get(absolute_path or ""):
            self._used.add(key)
            edits = {
                name: v for name, v in self.rows[key].items() if is_only_song or name not in TEXTS
            }
            if len(edits) < len(self.rows[key]):
                self._titles_of_books.add(key)
        key = self._key(id)
        # A row that only resembles the id counts if it is not meant for another song.
        if key and (key == id or (not changes.get(key) and self._id_of_key.get(key, id) == id)):
            self._id_of_key[key] = id
            self._used.add(key)
            edits |= self.rows[key]
        return edits

    def left_over(self) -> list[Skipped]:
        """What became of the rows that changed no song."""
        reasons = [
            f"the row {key!r} fits both {paths[0]} and {paths[1]}; give more of its path"
            for key, paths in self._unclear.items()
        ]
        reasons += [
            f"{key} holds several tunes, so give a title or lyrics in a row with the tune's id"
            for key in sorted(self._titles_of_books)
        ]
        if unused := [
            key for key in self.rows if key not in self._used and key not in self._unclear
        ]:
            reasons.append(
                f"no song was given for {len(unused):,} of its rows, such as {unused[0]!r}"
            )
        return [Skipped(self.name, reason) for reason in reasons]

    def _meant(self, key: str, candidates: list[File]) -> list[File]:
        """Of the files whose paths end in `key`, those that it may mean.

        A path is first read from the table's own folder, and then from the folder that was given.
        """
        home = os.path.realpath(os.path.dirname(self.path or ""))
        beside_table = os.path.normpath(os.path.join(home, key.replace("\\", "/")))
        if exact := [file for file in candidates if _loose(file.absolute) == _loose(beside_table)]:
            return exact
        if os.path.isfile(beside_table):
            candidates = [
                file for file in candidates if not file.absolute.startswith(home + os.sep)
            ]
        return [
            file for file in candidates if _loose(file.within or "") == _loose(key)
        ] or candidates

    def _key(self, name: str) -> str | None:
        """The key of the row with this id or path, or else of the only row that resembles it."""
        keys = [name] if name in self.rows else self._by_loose_key.get(_loose(name), [])
        return keys[0] if len(keys) == 1 else None

    def _read_table(self, encoding: str | None) -> None:
        records = read_records(self.name, required=[KEY_COLUMNS], encoding=encoding)
        self.guessed_encoding = records.encoding.name if records.encoding.guessed else None
        for line, cells in records:
            fields = {column: cell for column, cell in cells.items() if cell}
            column = next(filter(fields.__contains__, KEY_COLUMNS), None)
            if column is None:
                raise InputError("the row names no id or file", self.name, line)
            key = fields.pop(column)
            for name, cell in fields.items():
                if name not in (*TEXTS, "id") and _YEAR_AS_FLOAT.fullmatch(cell):
                    fields[name] = cell.removesuffix(".0")
            if self.rows.setdefault(key, fields) != fields:
                raise InputError(f"{key!r} has another row above", self.name, line)


def _loose(key: str) -> str:
    """A key as it may come back from Windows, a Mac or a spreadsheet, which drops leading zeros."""
    key = unicodedata.normalize("NFC", key).casefold().replace("\\", "/").removeprefix("./")
    return key.lstrip("0") if key.isdecimal() else key
