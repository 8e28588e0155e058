"""Series as they were added: rows of an id and float32 samples, in chunks of a fixed size.

A row never moves until the database is compacted, so the index knows a series by its row.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.views import LABEL_BYTES, Chunks, Ints
from gemdb.storage.tables import Transaction

TABLE = "rows"
TALLY_TABLE, TALLY_KEY = "tally", 0
# Adding one series rewrites the last chunk, and the first query looks up all of them.
# With LMDB's header and the checksum, a chunk fills whole pages.
CHUNK_BYTES = (1 << 18) - 24


class Tally(NamedTuple):
    """`rows` counts those of removed series too. `next_id` is above every id there has been."""

    series: int = 0
    rows: int = 0
    next_id: int = 0

    @classmethod
    def read(cls, transaction: Transaction) -> "Tally":
        return cls(*transaction.table(TALLY_TABLE).get(TALLY_KEY, ()))

    def write(self, transaction: Transaction) -> None:
        transaction.table(TALLY_TABLE).put(TALLY_KEY, self)


def rows_per_chunk(length: int) -> int:
    return max(1, CHUNK_BYTES // (LABEL_BYTES + 4 * length))


def chunks_of(length: int, rows: int) -> Chunks:
    return Chunks(TABLE, rows, LABEL_BYTES + 4 * length, lambda within: Tally.read(within).rows)


class Rows:
    """The rows within one transaction."""

    def __init__(self, transaction: Transaction, chunks: Chunks):
        self.table = transaction.table(chunks.table)
        self.per_chunk = chunks.rows
        length = (chunks.row_bytes - LABEL_BYTES) // 4
        self._dtype = np.dtype([("id", "<i8"), ("values", "<f4", (length,))])

    def chunk(self, number: int) -> NDArray[np.void]:
        """A view, which holds until the transaction ends or writes."""
        return self.table.view(number).view(self._dtype)

    def values(self, row: int) -> NDArray[np.float32]:
        number, place = divmod(row, self.per_chunk)
        return self.chunk(number)["values"][place].copy()

    def write(self, first: int, ids: Ints, values: NDArray[np.float32]) -> None:
        """Store rows from `first` on, in place of the rest of their chunks."""
        number, kept = divmod(first, self.per_chunk)
        chunk = np.empty(min(self.per_chunk, kept + len(ids)), self._dtype)
        raw = chunk.view(np.uint8)
        if kept:
            raw[: kept * chunk.itemsize] = self.table.view(number)[: kept * chunk.itemsize]
        while len(ids):
            end = min(self.per_chunk, kept + len(ids))
            taken = end - kept
            chunk["id"][kept:end], chunk["values"][kept:end] = ids[:taken], values[:taken]
            self.table.put_raw(number, raw[: end * chunk.itemsize])
            ids, values, number, kept = ids[taken:], values[taken:], number + 1, 0
