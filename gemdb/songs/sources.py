"""From what `add` is given to files, and from a file to its songs."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from threading import Event
from typing import IO, Any, NamedTuple

import xxhash

from gemdb.common.text import check_size, file_errors, read_bytes
from gemdb.errors import InputError
from gemdb.music import read
from gemdb.music.melody import Song
from gemdb.songs.files import NO_PATH, KnownFile
from gemdb.songs.hums import HUMS_SUFFIX
from gemdb.storage.store import Location

NOT_A_SONG = "not a MIDI, ABC, MusicXML or UltraStar file, nor a recording"
MAX_OPENED_BYTES = 2_000_000_000  # Of an open file, which is read into memory.
# Raise this when recordings come to give other notes: `add` then transcribes known ones again.
RECORDING_VERSION = 1
UNNAMED = "song"  # The stem of the name that bytes and text are read under.

OneSource = Location | Song | bytes | IO[Any]
Source = OneSource | Iterable[OneSource]
Patterns = str | Iterable[str] | None


class Skipped(NamedTuple):
    """A file, or a tune in one, that gave no new song, and why."""

    source: str
    reason: str


class File(NamedTuple):
    """A file to add, or the `content` of one that was given as bytes, text or an open file."""

    #: Its path as the user spelled it; made absolute; and without any links.
    path: str
    absolute: str
    real: str
    #: Its path from the folder that was given, with `/` between names. None if it was named.
    within: str | None = None
    content: bytes | None = None
    #: The encoding of `content`, if that was given as text.
    encoding: str | None = None

    @classmethod
    def named(cls, path: str) -> "File":
        folder, name = os.path.split(path)
        return cls(path, os.path.join(os.path.realpath(folder), name), os.path.realpath(path))

    @classmethod
    def of(cls, content: bytes | str, name: str) -> "File":
        """Content with no file behind it. It is known again by its name and its hash."""
        encoding = "utf-8" if isinstance(content, str) else None
        data = content.encode(errors="replace") if isinstance(content, str) else content
        path = f"{NO_PATH}{xxhash.xxh3_128_hexdigest(data)}/{name}"
        return cls(name, path, path, None, data, encoding)

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def is_unnamed(self) -> bool:
        return self.content is not None and self.stem == UNNAMED

    @property
    def stem(self) -> str:
        return os.path.splitext(self.name)[0]


class LoadedFile(NamedTuple):
    """A file whose content has been hashed to `digest`, and whose songs can now be read.

    `content` is None for a recording that is streamed from its path, to spare memory. `stamp` is
    the size and times of such a file. `track` and `encoding` are as the user gave them.
    """

    file: File
    digest: bytes
    is_score: bool
    content: bytes | None
    stamp: str = ""
    track: int | str | None = None
    encoding: str | None = None

    @property
    def reader(self) -> int:
        """The version of the code that reads it."""
        return read.VERSION if self.is_score else RECORDING_VERSION

    def songs(self, stop: Event | None = None) -> read.Reading:
        """Setting `stop` cancels the transcription of a recording, which may be hours long."""
        file = self.file
        if self.is_score and self.content is not None:
            encoding = file.encoding or self.encoding
            return read.read_songs(self.content, file.path, track=self.track, encoding=encoding)
        from gemdb.audio.decode import SUFFIXES, NotSoundError
        from gemdb.audio.recording import read_recording

        recording = file.path if self.content is None else self.content
        try:
            return read_recording(recording, file.path, stop, self.encoding)
        except NotSoundError:
            if os.path.splitext(file.path)[1].lower() in SUFFIXES:
                raise InputError("the recording is empty or damaged", file.path) from None
            raise InputError(f"{NOT_A_SONG} that can be read", file.path) from None

    def songs_or_error(self, stop: Event | None = None) -> read.Reading | InputError:
        try:
            return self.songs(stop)
        except InputError as error:
            return error


class FileFilter:
    """Which files of a folder are wanted: those that match `include`, if given, and not `exclude`.

    A pattern is held against a file's path from the folder, and against each name and each
    stretch of names in that path. Letter case is ignored.
    """

    def __init__(self, include: Patterns = None, exclude: Patterns = None):
        self._include = _patterns(include, "include")
        self._exclude = _patterns(exclude, "exclude")

    def wants(self, within: str) -> bool:
        is_included = not self._include or _matches(within, self._include)
        return is_included and not self.excludes(within)

    def excludes(self, within: str) -> bool:
        return bool(self._exclude) and _matches(within, self._exclude)


def is_single(source: object) -> bool:
    """Whether `source` is one thing to add, and not an iterable of them."""
    kinds = str | os.PathLike | Song | bytes | bytearray | memoryview | Mapping
    return isinstance(source, kinds) or hasattr(source, "read") or not isinstance(source, Iterable)


def expand(source: Any, ignored: set[str], wanted: FileFilter) -> Iterator[Song | File | Skipped]:
    """Walk folders in the order of their names, passing over the `ignored` real paths."""
    for item in [source] if is_single(source) else source:
        if isinstance(item, Song):
            yield item
        elif isinstance(item, bytes | bytearray | memoryview):
            yield File.of(bytes(item), UNNAMED)
        elif isinstance(item, str) and re.search(r"(?m)^\s*K:.*[\r\n]", item):
            yield File.of(item, f"{UNNAMED}.abc")
        elif hasattr(item, "read"):
            yield _opened(item)
        elif (
            isinstance(item, str | os.PathLike) and (path := os.fsdecode(item)) and "\0" not in path
        ):
            path = os.path.expanduser(path)
            if os.path.isdir(path):
                real = os.path.realpath(path)
                yield from _walk(File(path, real, real, ""), ignored, wanted, set())
            else:
                yield File.named(path)
        else:
            raise InputError(
                "add takes the path of a file or folder, a file's bytes, an open file, ABC text, a "
                f"gemdb.Song(id, melody), or an iterable of those, not {item!r:.60}"
            )


def known_beside(given: list[File], known: Iterable[KnownFile]) -> Iterator[File]:
    """The `known` files, deleted ones included, of the folders that the `given` ones came from."""
    folders = {file.absolute[: -len(file.within)] for file in given if file.within}
    for each in known if folders else ():
        for folder in filter(each.source.startswith, folders):
            within = each.source.removeprefix(folder).replace(os.sep, "/")
            yield File(each.source, each.source, each.path, within)


def load(
    file: File, find_known: Callable[[str], KnownFile | None] = lambda path: None
) -> LoadedFile:
    """Hash a file, and keep its content if it is a score.

    A recording is not read at all if `find_known` knows its path, with the same size and times.
    """
    suffix = os.path.splitext(file.path)[1].lower()
    if file.content is not None:
        is_score = suffix in read.SUFFIXES or bool(read.score_format(file.content))
        return LoadedFile(file, xxhash.xxh3_128_digest(file.content), is_score, file.content)
    if suffix not in read.SUFFIXES and os.path.isfile(file.path):
        with file_errors(file.path):
            status = os.stat(file.path)
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            if (known := find_known(file.real)) and known.stamp == stamp and known.digest:
                return LoadedFile(file, known.digest, False, None, stamp)
            with open(file.path, "rb") as stream:
                if not read.score_format(stream.read(read.HEAD_BYTES)):
                    from gemdb.audio import decode

                    if file.within is not None and suffix not in decode.SUFFIXES:
                        raise InputError(NOT_A_SONG, file.path)
                    stream.seek(0)
                    digest = hashlib.file_digest(stream, xxhash.xxh3_128).digest()
                    return LoadedFile(file, digest, False, None, stamp)
    score = read_bytes(file.path, limit=read.MAX_SCORE_BYTES)
    return LoadedFile(file, xxhash.xxh3_128_digest(score), True, score)


def parse_songs(data: bytes, name: str) -> tuple[list[Song], list[Skipped]]:
    """Read the songs in a file's bytes, such as an upload, without adding them.

    `data` is a score or a recording. `name` is the file's name, whose stem becomes the id.
    Returns at least one song, and the tunes of a book that could not be read.
    """
    found = load(File.of(data, name)).songs()
    return found.songs, [Skipped(*failure) for failure in found.failures]


def named_by_title(song: Song, file: File) -> Song:
    """A song from bytes or text has no file name to take its id from, so it takes its title."""
    words = re.findall(r"\w+", song.title.casefold().replace("'", ""))
    if not file.is_unnamed or song.title == song.id or not words:
        return song
    return replace(song, id="-".join(words))


def _opened(stream: IO[Any]) -> File:
    """The rest of an open file, under the name that it has, if any."""
    name = getattr(stream, "name", None)
    name = os.path.basename(os.fsdecode(name)) if isinstance(name, str | os.PathLike) else ""
    try:
        content = stream.read(MAX_OPENED_BYTES + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"it cannot be read: {error}", name or "the open file") from None
    check_size(len(content), name or "the open file", limit=MAX_OPENED_BYTES)
    return File.of(content, name or (f"{UNNAMED}.abc" if isinstance(content, str) else UNNAMED))


def _walk(
    folder: File, ignored: set[str], wanted: FileFilter, seen: set[str]
) -> Iterator[File | Skipped]:
    if folder.real in seen or folder.real in ignored:  # A link may lead back up.
        return
    seen.add(folder.real)
    try:
        entries = sorted(os.scandir(folder.path), key=lambda entry: entry.name)
    except OSError as error:
        yield Skipped(folder.path, error.strerror or "cannot be read")
        return
    for entry in entries:
        # Any folder may be a link: Windows's junctions do not count as symbolic links.
        resolves = entry.is_symlink() or entry.is_dir()
        real = os.path.realpath(entry.path) if resolves else os.path.join(folder.real, entry.name)
        within = f"{folder.within}/{entry.name}" if folder.within else entry.name
        file = File(entry.path, os.path.join(folder.absolute, entry.name), real, within)
        is_folder = resolves and os.path.isdir(real)
        if wanted.excludes(within) or not (is_folder or wanted.wants(within)):
            continue
        if entry.name.startswith("."):
            yield Skipped(entry.path, "hidden")
        elif entry.name.endswith(HUMS_SUFFIX):
            yield Skipped(entry.path, "labelled hums, not songs")
        elif is_folder:
            yield from _walk(file, ignored, wanted, seen)
        elif real not in ignored and real not in seen:  # Several links may lead to one file.
            seen.add(real)
            yield file


def _patterns(given: Patterns, name: str) -> list[str]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    patterns: list[Any] = [] if given is None else list(given) if is_several else [given]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError(f'{name} must be a pattern such as "*.mid", or several, not {given!r:.60}')
    return [each.casefold().replace("\\", "/").removeprefix("./").strip("/") for each in patterns]


def _matches(within: str, patterns: list[str]) -> bool:
    names = within.casefold().split("/")
    stretches = (
        "/".join(names[first:end]) for end in range(len(names), 0, -1) for first in range(end)
    )
    return any(fnmatchcase(stretch, pattern) for stretch in stretches for pattern in patterns)
