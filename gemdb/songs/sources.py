"""From what `add` is given to files, and from a file to its songs."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import xxhash

from gemdb.common.text import check_size, file_errors, read_bytes
from gemdb.errors import InputError, reading
from gemdb.music import read
from gemdb.music.melody import Song
from gemdb.music.score import title_from_name
from gemdb.songs.hums import HUMS_SUFFIX
from gemdb.storage.store import Location

NOT_A_SONG = "not a MIDI, ABC or MusicXML file, nor a recording"
MAX_RECORDING_BYTES = 2_000_000_000  # A quarter of an hour of phone video.

Source = Location | Song | Iterable[Location | Song]


class Skipped(NamedTuple):
    """A file, or a tune in one, that gave no new song, and why."""

    source: str
    reason: str


class File(NamedTuple):
    """A file to add. `path` is as the user spelled it, and `real` has no links or dots."""

    path: str
    real: str
    #: False for a file found in a folder, which need not be meant as a song.
    named: bool

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


class LoadedFile(NamedTuple):
    """A file whose content has been hashed to `digest`, and whose songs can now be read.

    `content` is None for a recording that is streamed from its path, to spare memory.
    `track` is the part that the user named as the melody, if any.
    """

    file: File
    digest: bytes
    is_score: bool
    content: bytes | None
    track: int | str | None

    def songs(self) -> read.Reading:
        if self.is_score and self.content is not None:
            return read.read_songs(self.content, self.file.path, track=self.track)
        from gemdb.audio.decode import NotSoundError
        from gemdb.audio.transcribe import melody_of_recording

        with reading(self.file.path):
            try:
                melody = melody_of_recording(
                    self.file.path if self.content is None else self.content
                )
            except NotSoundError:
                raise InputError(f"{NOT_A_SONG} that can be read") from None
        stem = os.path.splitext(self.file.name)[0]
        return read.Reading([Song(stem, melody, title_from_name(stem), chosen=("recording",))], [])

    def songs_or_error(self) -> read.Reading | InputError:
        try:
            return self.songs()
        except InputError as error:
            return error


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def expand(source: Source, ignored: set[str]) -> Iterator[Song | File | Skipped]:
    """Walk folders in the order of their names, passing over the `ignored` real paths."""
    single = isinstance(source, str | os.PathLike | Song | bytes | Mapping)
    for item in source if isinstance(source, Iterable) and not single else [source]:
        if isinstance(item, Song):
            yield item
        elif (
            isinstance(item, str | os.PathLike) and (path := os.fsdecode(item)) and "\0" not in path
        ):
            path = os.path.expanduser(path)
            if os.path.isdir(path):
                yield from _walk(path, os.path.realpath(path), ignored, set())
            else:
                yield File(path, os.path.realpath(path), named=True)
        else:
            raise InputError(
                "add takes the path of a file or folder, a gemdb.Song(id, melody), or an iterable "
                f"of those, not {item!r:.60}"
            )


def load(file: File, track: int | str | None) -> LoadedFile:
    """Hash a file, and keep its content if it is a score."""
    suffix = os.path.splitext(file.path)[1].lower()
    if suffix not in read.SUFFIXES and os.path.isfile(file.path):
        with file_errors(file.path), open(file.path, "rb") as stream:
            if not read.score_format(stream.read(read.HEAD_BYTES)):
                from gemdb.audio import decode

                if not file.named and suffix not in decode.SUFFIXES:
                    raise InputError(NOT_A_SONG, file.path)
                check_size(stream.seek(0, os.SEEK_END), file.path, limit=MAX_RECORDING_BYTES)
                stream.seek(0)
                digest = hashlib.file_digest(stream, xxhash.xxh3_128).digest()
                return LoadedFile(file, digest, False, None, track)
    score = read_bytes(file.path, limit=read.MAX_SCORE_BYTES)
    return LoadedFile(file, xxhash.xxh3_128_digest(score), True, score, track)


def parse_songs(data: bytes, name: str) -> tuple[list[Song], list[Skipped]]:
    """Read the songs in a file's bytes, such as an upload, without opening any file.

    `data` is a score or a recording of one voice. `name` is the file's name, whose stem becomes
    the id. Returns at least one song, and the tunes of a book that could not be read.
    """
    is_score = os.path.splitext(name)[1].lower() in read.SUFFIXES or bool(read.score_format(data))
    songs, failures = LoadedFile(File(name, name, True), b"", is_score, data, None).songs()
    return songs, [Skipped(*failure) for failure in failures]


def _walk(folder: str, real: str, ignored: set[str], seen: set[str]) -> Iterator[File | Skipped]:
    if real in seen or real in ignored:  # A link may lead back up.
        return
    seen.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield Skipped(folder, error.strerror or "cannot be read")
        return
    for entry in entries:
        linked = entry.is_symlink()
        target = os.path.realpath(entry.path) if linked else os.path.join(real, entry.name)
        if entry.name.startswith("."):
            yield Skipped(entry.path, "hidden")
        elif entry.name.endswith(HUMS_SUFFIX):
            yield Skipped(entry.path, "labelled hums, not songs")
        elif os.path.isdir(target) if linked else entry.is_dir():
            yield from _walk(entry.path, target, ignored, seen)
        elif target not in ignored:
            yield File(entry.path, target, named=False)
