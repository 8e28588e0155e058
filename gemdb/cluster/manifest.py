"""The record of a sharded database's layout, and the rule that gives each id its shard."""

import json
import os
import secrets
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.common.system import patiently
from gemdb.errors import FormatError, InputError
from gemdb.storage import folder as files
from gemdb.storage import kind_of
from gemdb.storage.folder import MANIFEST

FORMAT_VERSION = 1
MAX_SHARDS = 1000  # Every query asks each of them.


class ShardLayout(NamedTuple):
    """A set of shards. The `token` is random, so that no other set has folders of these names."""

    token: str
    shards: int

    @classmethod
    def new(cls, shards: int) -> "ShardLayout":
        """A layout of this many `shards`, whose folders have names that were never used."""
        if whole_number(shards, "shards", least=1) > MAX_SHARDS:
            raise InputError(f"shards must be at most {MAX_SHARDS:,}, not {shards:,}")
        return cls(secrets.token_hex(6), int(shards))

    def name(self, shard: int) -> str:
        """The name of the folder of the shard with this number, counted from 0."""
        return f"shard-{shard:03}-{self.token}"

    def shard_of(self, id: str) -> int:
        """The number of the shard that holds the song with this id, or the recording so named."""
        return xxhash.xxh3_64_intdigest(id.encode(errors="surrogatepass")) % self.shards

    def series_shards(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """The number of the shard that holds each of these series.

        The ids are mixed by Fibonacci hashing. A plain remainder would fill the shards unevenly,
        since ids such as timestamps are often all multiples of one number.
        """
        mixed = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
        return (mixed * np.uint64(self.shards) >> np.uint64(32)).astype(np.int64)


class Manifest(NamedTuple):
    """A sharded database's `kind` ("songs" or "series"), its settings, and its shards.

    It has no `layout` until the database has been made in full.
    """

    kind: str
    settings: dict[str, Any]
    layout: ShardLayout | None = None
    #: Layouts that were replaced or never finished. Their shards are deleted wherever they turn up.
    abandoned: tuple[ShardLayout, ...] = ()
    #: The next song's number, or the next automatic id of a series.
    next_number: int = 0
    #: The number of the first song of an `add` that was interrupted, if one was.
    unfinished: int | None = None

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """The manifest of the sharded database in `folder`."""
        with files.explained(str(folder)):
            data = patiently((folder / MANIFEST).read_bytes)
        try:
            fields = json.loads(data)
            if (version := fields.pop("gemdb")) > FORMAT_VERSION:
                raise FormatError(f"{folder} has format {version}; upgrade gemdb")
            stored = cls(**fields)
            return stored._replace(
                layout=stored.layout and ShardLayout(*stored.layout),
                abandoned=tuple(ShardLayout(*layout) for layout in stored.abandoned),
            )
        except (ValueError, TypeError, KeyError, AttributeError):
            raise FormatError(f"{folder / MANIFEST} is damaged, or is not gemdb's") from None

    def holds_the_same_as(self, other: "Manifest") -> bool:
        """Whether both describe databases of one kind, with the same settings."""
        return (self.kind, self.settings) == (other.kind, other.settings)

    def write(self, folder: Path) -> None:
        """Replace the manifest in `folder`, in one step."""
        text = json.dumps(
            {"gemdb": FORMAT_VERSION, **self._asdict()}, indent=1, default=np.generic.item
        )
        files.write_whole(folder / MANIFEST, text.encode())


def is_sharded(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is the folder of a sharded database, finished or not."""
    return os.path.isfile(Path(os.path.expanduser(path), MANIFEST))


def is_vacant(path: str | os.PathLike[str]) -> bool:
    """Whether a database can be made at `path`: nothing is there, or only an unfinished one."""
    folder = Path(os.path.expanduser(path))
    if is_sharded(folder):
        return Manifest.read(folder).layout is None
    return files.is_vacant(folder)


def database_kind(path: str | os.PathLike[str]) -> str:
    """Whether the database at `path`, embedded or sharded, holds "songs" or "series".

    Raises a `StorageError` if there is no database.
    """
    if is_sharded(path):
        return Manifest.read(Path(os.path.expanduser(path))).kind
    return kind_of(path)
