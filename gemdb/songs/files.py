"""Which file each song came from, so that a file is known again when it is edited or moved."""

from typing import NamedTuple

from gemdb.songs.metadata import Fields
from gemdb.songs.records import SongTables
from gemdb.songs.sources import File


class Known(NamedTuple):
    """A file as it was last added. Its songs' records hold its `number`."""

    path: str
    name: str
    number: int
    digest: bytes
    track: int | str | None
    #: From the id that the file gives a song to the id that it has, which may end in a suffix.
    ids: dict[str, str]
    #: What the user set for each, to be set again when the file is edited.
    fields: dict[str, Fields]


class Files:
    """Known files by their real path, and those paths by name and content."""

    def __init__(self, songs: SongTables):
        self._songs = songs
        self.by_path = songs.transaction.table("file")
        self.paths = songs.transaction.table("content")

    def at(self, path: str) -> Known | None:
        stored = self.by_path.get(path)
        return None if stored is None else Known(*stored)

    def like(self, file: File, digest: bytes) -> Known | None:
        """The known file of the same name and content."""
        path = self.paths.get(_content_key(file.name, digest))
        known = None if path is None else self.at(path)
        return known if known and known.digest == digest else None

    def song_numbers(self, known: Known) -> dict[str, int]:
        """The file's songs that have not been removed since, by the id that the file gives them."""
        numbers = {own: self._songs.find(id) for own, id in known.ids.items()}
        return {
            own: number
            for own, number in numbers.items()
            if number is not None and self._songs.record(number).file == known.number
        }

    def is_current(self, known: Known, digest: bytes, track: int | str | None) -> bool:
        """Whether reading the file again would give the songs that are stored."""
        return (
            known.digest == digest
            and track in (None, known.track)
            and len(self.song_numbers(known)) == len(known.ids)
        )

    def remember(self, known: Known, *, instead_of: Known | None) -> None:
        if instead_of is not None:
            self.by_path.delete(instead_of.path)
            key = _content_key(instead_of.name, instead_of.digest)
            if self.paths.get(key) == instead_of.path:
                self.paths.delete(key)
        self.by_path.put(known.path, known)
        self.paths.put(_content_key(known.name, known.digest), known.path)


def _content_key(name: str, digest: bytes) -> str:
    return f"{name}/{digest.hex()}"
