"""Series in storage: rows of an id and samples, and the table that finds an id's row.

Samples are never rounded. A stored value holds them as float32 if that loses nothing, and else as
float64. A row never moves until the database is compacted, so the index knows a series by its row.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.metric import FLOAT32, FLOAT64, Values
from gemdb.index.views import FLOAT64_MARK, ROW_ID_BYTES, Chunks, Ints, stride_in
from gemdb.storage.tables import Table, Transaction

ROWS_TABLE, IDS_TABLE = "rows", "ids"
TALLY_TABLE, TALLY_KEY = "tally", 0
# Rows are stored in chunks of this size as float32. Larger ones would slow the adding of one
# series, which rewrites the last chunk. Smaller ones would slow the first query, which looks up
# every chunk. With LMDB's header and the checksum, a chunk fills whole pages of the file.
CHUNK_BYTES = (1 << 18) - 24
CHUNK_PAIRS = 1022  # A chunk of (id, row) pairs fills whole pages in the same way.
MAX_ID = 2**63 - 1
ABSENT = -1  # The row of an id that no series has.


class Tally(NamedTuple):
    """The counts of `series`, and of `rows` with those of removed series included.

    `next_id` is above every id that there has ever been.
    """

    series: int = 0
    rows: int = 0
    next_id: int = 0

    @classmethod
    def read(cls, transaction: Transaction) -> "Tally":
        return cls(*transaction.table(TALLY_TABLE).get(TALLY_KEY, ()))

    def write(self, transaction: Transaction) -> None:
        transaction.table(TALLY_TABLE).put(TALLY_KEY, self)


def narrowed(values: Values) -> Values:
    """`values` as float32 if that changes none of them, or else as they are."""
    if values.itemsize == FLOAT32:
        return values
    with np.errstate(under="ignore"):
        rounded = values.astype(np.float32)
    return rounded if ((rounded == values) | np.isnan(values)).all() else values


def put_samples(table: Table, key: int, samples: Values) -> None:
    """Store contiguous `samples` as one value, which `samples_in` reads."""
    samples = narrowed(samples)
    table.put_raw(key, samples, _mark(samples.itemsize))


def samples_in(value: NDArray[np.uint8]) -> Values:
    """A flat view of the samples in a stored `value`."""
    return _unmarked(value).view(f"<f{stride_in(value)}")


def _mark(stride: int) -> bytes:
    return FLOAT64_MARK if stride == FLOAT64 else b""


def _unmarked(value: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return value[: len(value) - len(_mark(stride_in(value)))]


def rows_per_chunk(size: int) -> int:
    """How many series of `size` numbers a new database puts in one chunk."""
    return max(1, CHUNK_BYTES // (ROW_ID_BYTES + FLOAT32 * size))


def chunks_of(size: int, rows: int) -> Chunks:
    """Tell an index where to find series of `size` numbers, stored `rows` to a chunk."""
    return Chunks(ROWS_TABLE, rows, size, lambda within: Tally.read(within).rows)


class RowTable:
    """The rows, within one transaction."""

    def __init__(self, transaction: Transaction, chunks: Chunks):
        self.table = transaction.table(chunks.table)
        self.per_chunk = chunks.rows
        self._size = chunks.size

    def chunk(self, number: int) -> NDArray[np.void]:
        """A chunk's "id" and "values" columns: a view, valid until the next write."""
        value = self.table.view(number)
        return _unmarked(value).view(self._dtype(stride_in(value)))

    def values(self, row: int) -> Values:
        """A copy of the samples in one row."""
        number, position = divmod(row, self.per_chunk)
        return narrowed(self.chunk(number)["values"][position].copy())

    def write(self, first: int, ids: Ints, values: Values) -> None:
        """Store `ids` (n,) and `values` (n, size) as the rows from number `first` on.

        Any later rows in the last chunk that this writes are dropped.
        """
        number, kept = divmod(first, self.per_chunk)
        while len(ids):
            taken = self.per_chunk - kept
            new, old = narrowed(values[:taken]), self.chunk(number)[:kept] if kept else None
            stride = max(new.itemsize, FLOAT32 if old is None else old["values"].itemsize)
            chunk = np.empty(len(new), self._dtype(stride))
            chunk["id"], chunk["values"] = ids[:taken], new
            parts = [chunk] if old is None else [old.astype(chunk.dtype, copy=False), chunk]
            self.table.put_raw(number, *(part.view(np.uint8) for part in parts), _mark(stride))
            ids, values, number, kept = ids[taken:], values[taken:], number + 1, 0

    def _dtype(self, stride: int) -> np.dtype[np.void]:
        return np.dtype([("id", "<i8"), ("values", f"<f{stride}", (self._size,))])


class IdTable:
    """Which row each id is in, within one transaction.

    Sorted (id, row) pairs are kept in chunks, so that looking up one id and looking up a million
    are both quick. A chunk's key is the highest id that belongs in it.
    """

    def __init__(self, transaction: Transaction):
        self.table = transaction.table(IDS_TABLE)

    def rows(self, ids: Ints) -> Ints:
        """The row of each id, or `ABSENT`."""
        rows = np.full(len(ids), ABSENT)
        for _, pairs, positions in self._chunks_of(ids):
            if len(pairs):
                found = pairs.take(pairs[:, 0].searchsorted(ids[positions]), axis=0, mode="clip")
                rows[positions] = np.where(found[:, 0] == ids[positions], found[:, 1], ABSENT)
        return rows

    def pairs(self) -> Ints:
        """Every (id, row), as an array of shape (n, 2) that is sorted by id."""
        chunks = [_pairs(data) for _, data in self.table.raw_items()]
        return np.concatenate([_pairs(b""), *chunks])

    def insert(self, ids: Ints, rows: Ints) -> None:
        """Record the row of each of these ids, which must be new."""
        for key, pairs, positions in self._chunks_of(ids):
            pairs = np.concatenate([pairs, np.column_stack([ids[positions], rows[positions]])])
            pairs = pairs.take(pairs[:, 0].argsort(kind="stable"), axis=0)
            *earlier, last = np.array_split(pairs, -(-len(pairs) // CHUNK_PAIRS))
            for chunk in earlier:
                self.table.put_raw(int(chunk[-1, 0]), chunk)
            self.table.put_raw(key, last)

    def delete(self, ids: Ints) -> None:
        """Forget the rows of these ids."""
        for key, pairs, positions in self._chunks_of(ids):
            kept = pairs[~np.isin(pairs[:, 0], ids[positions])]
            if len(kept):
                self.table.put_raw(key, kept)
            else:
                self.table.delete(key)

    def _chunks_of(self, ids: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """For each chunk that some of `ids` belong in: its key, its pairs, and their positions."""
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
