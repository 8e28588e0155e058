"""The series of an embedded database: their rows, ids, metadata and index, kept in step."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.metric import Values
from gemdb.errors import InputError
from gemdb.index.ids import MAX_OWNERS
from gemdb.index.index import SeriesIndex
from gemdb.index.results import Neighbours
from gemdb.index.views import Chunks, Ints
from gemdb.series.inputs import NeighbourQuery, SeriesBatch, next_ids, refuse_taken, refuse_unknown
from gemdb.series.rows import ABSENT, IdTable, RowTable, Tally, chunks_of, put_samples, samples_in
from gemdb.series.settings import layout_of
from gemdb.series.shapes import users_shape
from gemdb.storage import Store, Transaction
from gemdb.storage.metadata import Columns, Fields, MetadataTable, Test

INDEX_TABLE, ORIGINALS_TABLE = "index", "originals"
METADATA_CHUNK = 512  # Ids. Larger chunks make a filter quicker, and a change to one series slower.


class SeriesTables:
    """The series, within one transaction."""

    def __init__(self, transaction: Transaction, index: SeriesIndex, chunks: Chunks):
        self.transaction = transaction
        self.index = index
        self.rows = RowTable(transaction, chunks)
        self.ids = IdTable(transaction)
        self.metadata = MetadataTable(transaction, "metadata", METADATA_CHUNK, self.ids.rows)
        #: By id, each series that had to be rescaled, as it was given.
        self.originals = transaction.table(ORIGINALS_TABLE)

    def tally(self) -> Tally:
        """The counts of series and of rows, and the next automatic id."""
        return Tally.read(self.transaction)

    def append(self, ids: Ints, batch: SeriesBatch) -> None:
        """Store and index the series of `batch` under `ids`, none of which is in use."""
        tally = self.tally()
        if tally.rows + len(ids) > MAX_OWNERS:
            raise InputError(f"a database holds {MAX_OWNERS:,} rows; compact it, or use shards")
        self.rows.write(tally.rows, ids, batch.values)
        for position, original in batch.originals.items():
            put_samples(self.originals, int(ids[position]), original)
        self.enter(ids, tally, batch.values)

    def enter(self, ids: Ints, tally: Tally, values: Values | None = None) -> None:
        """Count and index the rows that were written after those in `tally`, one for each id.

        `values` (n, size) are their samples. Without them the index reads them from the rows.
        """
        rows = range(tally.rows, tally.rows + len(ids))
        self.ids.insert(ids, np.arange(rows.start, rows.stop))
        self.index.add_rows(self.transaction, rows, values)
        next_id = max(tally.next_id, int(ids.max(initial=-1)) + 1)
        Tally(tally.series + len(ids), tally.rows + len(ids), next_id).write(self.transaction)

    def remove(self, ids: Ints) -> None:
        """Remove these series. Their rows stay, unused, until the database is compacted."""
        ids = np.unique(ids)
        self.index.remove(self.transaction, self.rows_of(ids))
        self.ids.delete(ids)
        self.metadata.delete(ids)
        if next(self.originals.keys(), None) is not None:
            for id in ids.tolist():
                self.originals.delete(id)
        tally = self.tally()
        tally._replace(series=tally.series - len(ids)).write(self.transaction)

    def get(self, id: int) -> Values:
        """A copy of a series' samples as they were given, before any rescaling."""
        row = int(self.rows_of(np.array([id]))[0])
        rescaled = id in self.originals
        values = samples_in(self.originals.view(id)).copy() if rescaled else self.rows.values(row)
        return users_shape(values, self.index.layout.metric.channels)

    def rows_of(self, ids: Ints) -> Ints:
        """The row of each id. Raises `NotFoundError` if any is unknown."""
        rows = self.ids.rows(ids)
        refuse_unknown(ids[rows == ABSENT])
        return rows


class StoredSeries:
    """The `SeriesBackend` of an embedded database, and of one shard. Each call is a transaction."""

    def __init__(self, store: Store):
        self._store = store
        layout = layout_of(store.settings)
        self._chunks = chunks_of(layout.metric.size, store.settings["chunk_rows"])
        self._index = SeriesIndex(INDEX_TABLE, layout, self._chunks)

    def tables(self, transaction: Transaction) -> SeriesTables:
        """The series as `transaction` sees them."""
        return SeriesTables(transaction, self._index, self._chunks)

    @contextmanager
    def reading(self) -> Iterator[SeriesTables]:
        """One consistent state of the series, for the length of a `with` block."""
        with self._store.read() as transaction:
            yield self.tables(transaction)

    def add(self, batch: SeriesBatch, ids: Ints | None, columns: Columns, replace: bool) -> Ints:
        with self._store.write() as transaction:
            tables = self.tables(transaction)
            if ids is None:
                ids = next_ids(tables.tally().next_id, len(batch.values))
            elif len(taken := ids[tables.ids.rows(ids) != ABSENT]):
                refuse_taken(taken, replace)
                tables.remove(taken)
            if len(ids):
                tables.append(ids, batch)
                tables.metadata.update(ids, columns)
        return ids

    def remove(self, ids: Ints) -> None:
        with self._store.write() as transaction:
            self.tables(transaction).remove(ids)

    def set_metadata(self, ids: Ints, columns: Columns) -> None:
        with self._store.write() as transaction:
            tables = self.tables(transaction)
            tables.rows_of(ids)
            tables.metadata.update(ids, columns)

    def metadata(self, ids: Ints) -> list[Fields]:
        with self.reading() as tables:
            tables.rows_of(ids)
            return tables.metadata.get(ids.tolist())

    def get(self, id: int) -> Values:
        with self.reading() as tables:
            return tables.get(id)

    def holds(self, ids: Ints) -> NDArray[np.bool_]:
        with self.reading() as tables:
            return tables.ids.rows(ids) != ABSENT

    def count(self) -> int:
        with self.reading() as tables:
            return tables.tally().series

    def select(self, tests: Mapping[str, Test]) -> Ints:
        with self.reading() as tables:
            return np.sort(
                tables.metadata.select(tests).keys if tests else tables.ids.pairs()[:, 0]
            )

    def knn(self, query: NeighbourQuery, k: int) -> Neighbours:
        answers = self._nearest(query, k, math.inf)
        return answers[0] if query.single else Neighbours.stack(answers)

    def within(self, query: NeighbourQuery, distance: float) -> list[Neighbours]:
        return self._nearest(query, None, distance)

    def _nearest(self, query: NeighbourQuery, k: int | None, distance: float) -> list[Neighbours]:
        """Ask the index, which is told the series to keep and to leave out by their rows."""
        with self.reading() as tables:
            excluded = None if query.exclude is None else tables.ids.rows(query.exclude)
            return self._index.nearest(
                tables.transaction,
                query.values,
                k=k,
                distance=distance,
                radius=query.radius,
                only=tables.metadata.select(query.tests).owners if query.tests else None,
                exclude=None if excluded is None else excluded[excluded != ABSENT],
                exclude_each=query.exclude_each,
                threads=query.threads,
            )
