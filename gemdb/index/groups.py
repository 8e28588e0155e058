"""An index as it is stored: a list of page groups, and the set of removed owners.

A page group is some pages that were written together, and a directory with a summary of each. A
group never changes, and its key is random. So whatever is cached under that key is right in any
transaction that holds the group, even after a rollback or another process's write.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import owner_of
from gemdb.index.layout import Bytes, PageLayout, SegmentBatch, read_page
from gemdb.index.owners import Bitmap, holds
from gemdb.storage.tables import Table

GROUPS_KEY, REMOVED_KEY = 0, 1
KEYS_PER_GROUP = 4096  # Its directory is under the first of them, and its pages under the next.
KEY_LIMIT = 2**62
TAIL = -1  # In place of a cell: the newest segments, which are not in the R-tree.


class PageGroup(NamedTuple):
    """The `key` of a group's directory, its `cell` (see `gemdb.index.growth`) and its size."""

    key: int
    cell: int
    segments: int


class PackedPages(NamedTuple):
    """Pages that are not yet stored, and a `PageLayout.summary` of each."""

    directory: NDArray[np.void]
    pages: list[Bytes]


class PageGroups:
    """Reads and writes the `table` of an index, within one transaction."""

    def __init__(self, table: Table, layout: PageLayout):
        self.table = table
        self.layout = layout

    def all(self) -> list[PageGroup]:
        """The index's groups. Those of one cell are oldest first."""
        return [PageGroup(*group) for group in self.table.get(GROUPS_KEY, [])]

    def save(self, groups: Sequence[PageGroup]) -> None:
        """Make `groups` the list that `all` returns."""
        self.table.put(GROUPS_KEY, groups)

    def removed(self) -> Bitmap:
        """The owners that have been removed, and may still have segments in the pages."""
        return np.frombuffer(self.table.get_raw(REMOVED_KEY) or b"", np.uint8).copy()

    def save_removed(self, owners: Bitmap) -> None:
        """Make `owners` the set that `removed` returns."""
        self.table.put_raw(REMOVED_KEY, owners.data)

    def directory(self, groups: Sequence[PageGroup]) -> NDArray[np.void]:
        """A `PageLayout.summary` of each page in `groups`."""
        data = bytearray().join(self.table.view(group.key).data for group in groups)
        return np.frombuffer(data, self.layout.summary)

    def page_keys(self, group: PageGroup) -> range:
        """The keys of a group's pages, of which all but the last are full."""
        return range(group.key + 1, group.key + 1 + -(-group.segments // self.layout.page_size))

    def segments(self, groups: Sequence[PageGroup], removed: Bitmap) -> Iterator[SegmentBatch]:
        """The segments of `groups`, page by page, without those of `removed` owners."""
        size = self.layout.page_size
        for group in groups:
            for number, key in enumerate(self.page_keys(group)):
                count = min(size, group.segments - number * size)
                page = read_page(self.table.view(key), count, self.layout)
                if len(removed):
                    page = page.take(np.flatnonzero(~holds(removed, owner_of(page.ids))))
                yield page

    def write(self, cell: int, packed: PackedPages) -> PageGroup:
        """Store pages as a new group of `cell`. It joins the index when it is passed to `save`."""
        key = (secrets.randbelow(KEY_LIMIT // KEYS_PER_GROUP) + 1) * KEYS_PER_GROUP
        group = PageGroup(key, cell, int(packed.directory["count"].sum()))
        self.table.put_raw(key, packed.directory.tobytes())
        for page_key, page in zip(self.page_keys(group), packed.pages, strict=True):
            self.table.put_raw(page_key, page)
        return group

    def delete(self, group: PageGroup) -> None:
        """Delete a group's directory and pages."""
        for key in (group.key, *self.page_keys(group)):
            self.table.delete(key)
