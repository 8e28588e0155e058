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
from gemdb.errors import FormatError, InputError
from gemdb.storage import folder as files
from gemdb.storage.folder import MANIFEST

FORMAT_VERSION = 1
MAX_SHARDS = 1000  # Every query asks each of them.


class Layout(NamedTuple):
    """A set of shards. The `token` is random, so that no other set has folders of these names."""

    token: str
    shards: int

    @classmethod
    def new(cls, shards: int) -> "Layout":
        if whole_number(shards, "shards", least=1) > MAX_SHARDS:
            raise InputError(f"shards must be at most {MAX_SHARDS:,}, not {shards:,}")
        return cls(secrets.token_hex(6), int(shards))

    def name(self, shard: int) -> str:
        return f"shard-{shard:03}-{self.token}"

    def shard_of(self, id: str) -> int:
        return xxhash.xxh3_64_intdigest(id.encode(errors="surrogatepass")) % self.shards

    def series_shards(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Fibonacci hashing, since ids such as timestamps are often all multiples of something."""
        mixed = ids.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
        return (mixed * np.uint64(self.shards) >> np.uint64(32)).astype(np.int64)


class Manifest(NamedTuple):
    """What a sharded database is. It has no `layout` until it has been made in full."""

    kind: str
    settings: dict[str, Any]
    layout: Layout | None = None
    #: Layouts that were replaced or never finished. Their shards are deleted wherever they turn up.
    abandoned: tuple[Layout, ...] = ()
    #: The next song's number, or the next automatic id of a series.
    next_number: int = 0
    #: The first song number of an `add` that did not end.
    unfinished: int | None = None

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        with files.explained(str(folder)):
            data = (folder / MANIFEST).read_bytes()
        try:
            fields = json.loads(data)
            if (version := fields.pop("gemdb")) > FORMAT_VERSION:
                raise FormatError(f"{folder} has format {version}; upgrade gemdb")
            stored = cls(**fields)
            return stored._replace(
                layout=stored.layout and Layout(*stored.layout),
                abandoned=tuple(Layout(*layout) for layout in stored.abandoned),
            )
        except (ValueError, TypeError, KeyError, AttributeError):
            raise FormatError(f"{folder / MANIFEST} is damaged, or is not gemdb's") from None

    def write(self, folder: Path) -> None:
        text = json.dumps(
            {"gemdb": FORMAT_VERSION, **self._asdict()}, indent=1, default=np.generic.item
        )
        files.write_whole(folder / MANIFEST, text.encode())


def is_sharded(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(os.path.expanduser(path), MANIFEST))


def is_vacant(folder: Path) -> bool:
    """Whether there is nothing here, or only a sharded database that was never finished."""
    if is_sharded(folder):
        return Manifest.read(folder).layout is None
    return files.is_vacant(folder)
