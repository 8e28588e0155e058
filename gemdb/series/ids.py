"""Which row each id is in.

Sorted (id, row) pairs are kept in blocks, so that one id and a million are both quick. A block's
key is the highest id that belongs in it.
"""

from collections.abc import Iterator

import numpy as np

from gemdb.index.views import Ints
from gemdb.storage.tables import Transaction

TABLE = "ids"
MAX_ID = 2**63 - 1
BLOCK_PAIRS = 1022  # With LMDB's header and the checksum, a block fills whole pages.
ABSENT = -1


class Ids:
    """The ids within one transaction."""

    def __init__(self, transaction: Transaction):
        self.table = transaction.table(TABLE)

    def rows(self, ids: Ints) -> Ints:
        """The row of each id, or `ABSENT`."""
        rows = np.full(len(ids), ABSENT)
        for _, pairs, places in self._blocks_of(ids):
            if len(pairs):
                found = pairs.take(pairs[:, 0].searchsorted(ids[places]), axis=0, mode="clip")
                rows[places] = np.where(found[:, 0] == ids[places], found[:, 1], ABSENT)
        return rows

    def pairs(self) -> Ints:
        """Every (id, row), by id."""
        blocks = [_pairs(data) for _, data in self.table.raw_items()]
        return np.concatenate([_pairs(b""), *blocks])

    def insert(self, ids: Ints, rows: Ints) -> None:
        """Add ids that are not there."""
        for key, pairs, places in self._blocks_of(ids):
            pairs = np.concatenate([pairs, np.column_stack([ids[places], rows[places]])])
            pairs = pairs.take(pairs[:, 0].argsort(kind="stable"), axis=0)
            *earlier, last = np.array_split(pairs, -(-len(pairs) // BLOCK_PAIRS))
            for block in earlier:
                self.table.put_raw(int(block[-1, 0]), block)
            self.table.put_raw(key, last)

    def delete(self, ids: Ints) -> None:
        for key, pairs, places in self._blocks_of(ids):
            kept = pairs[~np.isin(pairs[:, 0], ids[places])]
            if len(kept):
                self.table.put_raw(key, kept)
            else:
                self.table.delete(key)

    def _blocks_of(self, ids: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """The key and pairs of each block that some of `ids` belong in, and their places."""
        order = ids.argsort(kind="stable")
        ordered = ids[order]
        start = int(ordered.searchsorted(0))
        while start < len(ids):
            key, data = next(self.table.raw_items(int(ordered[start])), (MAX_ID, b""))
            end = int(ordered.searchsorted(key, side="right"))
            yield key, _pairs(data), order[start:end]
            start = end


def _pairs(data: bytes) -> Ints:
    return np.frombuffer(data, "<i8").reshape(-1, 2)
