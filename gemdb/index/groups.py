"""An index as it is stored: a list of runs, each of which is some pages and their directory.

A run never changes, and its key is random. So whatever is cached under that key is right in any
transaction that holds the run, even after a rollback or another process's write.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import (
    owner_of,
)
from gemdb.index.layout import Bytes, Entries, PageLayout, read_page
from gemdb.index.owners import Bitmap, holds
from gemdb.storage.tables import Table

RUNS_KEY, REMOVED_KEY = 0, 1
PAGE_BITS = 12  # A run's directory is under its key, and its pages under the keys that follow.
TAIL = -1  # In place of a cell: new segments, which every query reads.


class Run(NamedTuple):
    key: int
    cell: int
    segments: int


class Packed(NamedTuple):
    """Pages that are not yet stored, and their `PageLayout.entry` records."""

    directory: NDArray[np.void]
    pages: list[Bytes]


class PageGroups:
    """The stored index within one transaction."""

    def __init__(self, table: Table, layout: PageLayout):
        self.table = table
        self.layout = layout

    def all(self) -> list[Run]:
        """The runs, oldest first."""
        return [Run(*run) for run in self.table.get(RUNS_KEY, [])]

    def save(self, runs: Sequence[Run]) -> None:
        self.table.put(RUNS_KEY, runs)

    def removed(self) -> Bitmap:
        return np.frombuffer(self.table.get_raw(REMOVED_KEY) or b"", np.uint8).copy()

    def save_removed(self, owners: Bitmap) -> None:
        self.table.put_raw(REMOVED_KEY, owners.data)

    def directory(self, runs: Sequence[Run]) -> NDArray[np.void]:
        """The entries of all pages in `runs`."""
        data = bytearray().join(self.table.view(run.key).data for run in runs)
        return np.frombuffer(data, self.layout.entry)

    def page_keys(self, run: Run) -> range:
        return range(run.key + 1, run.key + 1 + -(-run.segments // self.layout.page_size))

    def entries(self, runs: Sequence[Run], removed: Bitmap) -> Iterator[Entries]:
        """The segments of `runs`, page by page, without those of `removed` owners."""
        size = self.layout.page_size
        for run in runs:
            for number, key in enumerate(self.page_keys(run)):
                count = min(size, run.segments - number * size)
                entries = read_page(self.table.view(key), count, self.layout)
                if len(removed):
                    gone = holds(removed, owner_of(entries.ids))
                    entries = entries.take(np.flatnonzero(~gone))
                yield entries

    def write(self, cell: int, packed: Packed) -> Run:
        key = (secrets.randbits(62 - PAGE_BITS) + 1) << PAGE_BITS
        run = Run(key, cell, int(packed.directory["count"].sum()))
        self.table.put_raw(key, packed.directory.tobytes())
        for page_key, page in zip(self.page_keys(run), packed.pages, strict=True):
            self.table.put_raw(page_key, page)
        return run

    def delete(self, run: Run) -> None:
        for key in (run.key, *self.page_keys(run)):
            self.table.delete(key)
