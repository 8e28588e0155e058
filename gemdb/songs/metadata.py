"""Titles and other fields that a user sets for songs as they are added."""

import os
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gemdb.common.checks import location
from gemdb.common.tables import read_records
from gemdb.errors import InputError
from gemdb.music.melody import Song

FILE_COLUMNS = ("file", "filename", "file name", "path")
KEY_COLUMNS = (*FILE_COLUMNS, "id", "song")

Given = str | os.PathLike[str] | Mapping[str, Mapping[str, Any]] | None


class GivenMetadata:
    """The `metadata` that was given to `add`: rows of fields, each for one song id or one file."""

    def __init__(self, given: Given):
        is_path = isinstance(given, str | os.PathLike)
        self.path = str(location(given, "metadata")) if is_path else None
        self.name = "metadata" if self.path is None else self.path
        self.rows: dict[str, Mapping[str, Any]] = {}
        if self.path is not None:
            self._read_table()
        elif isinstance(given, Mapping) and all(
            isinstance(key, str) and isinstance(fields, Mapping) for key, fields in given.items()
        ):
            self.rows = dict(given)
        elif given is not None:
            raise InputError("metadata must be a table's path, or {id or file: {field: value}}")
        self._loosely: dict[str, list[str]] = {}
        for key in self.rows:
            self._loosely.setdefault(_loose(key), []).append(key)
        self._used: set[str] = set()

    def fields(self, id: str, path: str | None = None) -> Mapping[str, Any]:
        """The row for a song: by its file's path or the end of it, overlaid by that for its id."""
        if not self.rows:
            return {}
        parts = [] if path is None else os.path.abspath(path).split(os.sep)
        endings = ("/".join(parts[first:]) for first in range(len(parts)))
        return {**next(filter(None, map(self._row, endings)), {}), **self._row(id)}

    def unused(self) -> list[str]:
        return [key for key in self.rows if key not in self._used]

    def _row(self, key: str) -> Mapping[str, Any]:
        keys = [key] if key in self.rows else self._loosely.get(_loose(key), [])
        if len(keys) != 1:
            return {}
        self._used.add(keys[0])
        return self.rows[keys[0]]

    def _read_table(self) -> None:
        for line, cells in read_records(self.name, required=[KEY_COLUMNS]):
            fields = {column: cell for column, cell in cells.items() if cell}
            column = next(filter(fields.__contains__, KEY_COLUMNS), None)
            if column is None:
                raise InputError("the row names no id or file", self.name, line)
            key = fields.pop(column)
            if self.rows.setdefault(key, fields) != fields:
                raise InputError(f"{key!r} has another row above", self.name, line)


def with_fields(song: Song, fields: Mapping[str, Any]) -> Song:
    """`title` and `lyrics` set those of the song; every other field but `id` is metadata."""
    if not fields:
        return song
    others = {name: value for name, value in fields.items() if name != "id"}
    title, lyrics = others.pop("title", song.title), others.pop("lyrics", song.lyrics)
    return replace(song, title=title, lyrics=lyrics, metadata={**song.metadata, **others})


def _loose(key: str) -> str:
    """A key as it may come back from Windows, a Mac or a spreadsheet, which drops leading zeros."""
    key = unicodedata.normalize("NFC", key).casefold().replace("\\", "/").removeprefix("./")
    return key.lstrip("0") if key.isdecimal() else key
