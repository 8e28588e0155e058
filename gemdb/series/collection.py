"""The series in a database, changed together with their ids and their index."""

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError, NotFoundError
from gemdb.index.ids import (
    MAX_OWNERS,
)
from gemdb.index.index import Index
from gemdb.index.views import Chunks, Ints
from gemdb.series.chunks import Rows, Tally
from gemdb.series.ids import ABSENT, MAX_ID, Ids
from gemdb.series.inputs import Batch
from gemdb.storage.metadata import MetadataTable
from gemdb.storage.tables import Transaction

ORIGINALS_TABLE = "originals"
METADATA_BLOCK = 512  # Ids. Larger blocks make a filter quicker, and a change to one series slower.


class Collection:
    """The series within one transaction."""

    def __init__(self, transaction: Transaction, index: Index, chunks: Chunks):
        self.transaction = transaction
        self.index = index
        self.rows = Rows(transaction, chunks)
        self.ids = Ids(transaction)
        self.metadata = MetadataTable(transaction, "metadata", METADATA_BLOCK, self.ids.rows)
        #: By id, each series that had to be rescaled, as it was given.
        self.originals = transaction.table(ORIGINALS_TABLE)

    def tally(self) -> Tally:
        return Tally.read(self.transaction)

    def add(self, batch: Batch, ids: Ints | None, *, replace: bool) -> Ints:
        count = len(batch.values)
        if ids is None:
            first = self.tally().next_id
            if first + count - 1 > MAX_ID:
                raise InputError("there are no ids left above the highest one in use; give ids=")
            ids = np.arange(count) + min(first, MAX_ID)
        elif len(taken := ids[self.ids.rows(ids) != ABSENT]):
            if not replace:
                raise InputError(f"the id {taken[0]} is taken; pass replace=True to overwrite it")
            self.remove(taken)
        if count:
            tally = self.tally()
            if tally.rows + count > MAX_OWNERS:
                raise InputError(f"a database holds {MAX_OWNERS:,} rows; compact it, or use shards")
            self.rows.write(tally.rows, ids, batch.values)
            for place, original in batch.originals.items():
                self.originals.put_raw(int(ids[place]), original)
            self.enter(ids, tally, batch.values)
        return ids

    def enter(self, ids: Ints, tally: Tally, values: NDArray[np.float32] | None = None) -> None:
        """Count and index the rows that have been written after those in `tally`."""
        rows = range(tally.rows, tally.rows + len(ids))
        self.ids.insert(ids, np.arange(rows.start, rows.stop))
        self.index.add_rows(self.transaction, rows, values)
        next_id = max(tally.next_id, int(ids.max(initial=-1)) + 1)
        Tally(tally.series + len(ids), tally.rows + len(ids), next_id).write(self.transaction)

    def remove(self, ids: Ints) -> None:
        ids = np.unique(ids)
        self.index.remove(self.transaction, self.rows_of(ids))
        self.ids.delete(ids)
        self.metadata.delete(ids)
        if next(self.originals.keys(), None) is not None:
            for id in ids.tolist():
                self.originals.delete(id)
        tally = self.tally()
        tally._replace(series=tally.series - len(ids)).write(self.transaction)

    def get(self, id: int) -> NDArray[np.float32]:
        row = int(self.rows_of(np.array([id]))[0])
        original = self.originals.get_raw(id)
        return self.rows.values(row) if original is None else np.frombuffer(original, "<f4").copy()

    def owners(self, ids: Ints) -> Ints:
        """What the index knows these ids by. Unknown ones are left out."""
        rows = self.ids.rows(ids)
        return rows[rows != ABSENT]

    def rows_of(self, ids: Ints) -> Ints:
        """The row of each id, which must be known."""
        rows = self.ids.rows(ids)
        if len(unknown := ids[rows == ABSENT]):
            raise NotFoundError(f"no series has the id {unknown[0]}")
        return rows
