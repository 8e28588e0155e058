"""Which file each song came from, so that a file is known again when it is edited or moved."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gemdb.storage import Transaction


class KnownFile(NamedTuple):
    """A file as it was last added. The entries of its songs hold its `number`."""

    #: Its real path, without links or dots.
    path: str
    name: str
    number: int
    #: A hash of its content.
    digest: bytes
    track: int | str | None
    #: From the id that the file gives a song to the id that it has, which may end in a suffix.
    ids: dict[str, str]
    #: What the user set for each song, to be set again when the file is edited.
    fields: dict[str, Mapping[str, Any]]


class KnownFiles:
    """The known files of one transaction, by their path, and by their name and content."""

    def __init__(self, transaction: Transaction):
        self.by_path = transaction.table("file")
        self.paths = transaction.table("content")
        #: Each path that `remember` has changed, with the `ids` that its file had before.
        self.changed: dict[str, dict[str, str]] = {}

    def __iter__(self) -> Iterator[KnownFile]:
        """The files whose records are intact."""
        return (KnownFile(*stored) for stored in self.by_path.values())

    def at(self, path: str) -> KnownFile | None:
        stored = self.by_path.get(path)
        return None if stored is None else KnownFile(*stored)

    def find(self, path: str, name: str, digest: bytes) -> KnownFile | None:
        """The file at this path or, failing that, the one with the same name and content."""
        if (known := self.at(path)) is not None:
            return known
        other_path = self.paths.get(_content_key(name, digest))
        known = None if other_path is None else self.at(other_path)
        return known if known and known.digest == digest else None

    def remember(self, known: KnownFile, *, instead_of: KnownFile | None = None) -> None:
        self.changed.setdefault(known.path, instead_of.ids if instead_of else {})
        if instead_of is not None:
            self.by_path.delete(instead_of.path)
            key = _content_key(instead_of.name, instead_of.digest)
            if self.paths.get(key) == instead_of.path:
                self.paths.delete(key)
        self.by_path.put(known.path, known)
        self.paths.put(_content_key(known.name, known.digest), known.path)

    def replace_all(self, files: list[KnownFile]) -> None:
        self.by_path.clear()
        self.paths.clear()
        for known in files:
            self.remember(known)


def _content_key(name: str, digest: bytes) -> str:
    return f"{name}/{digest.hex()}"
