"""Exact neighbours among series in memory, for the estimators. It touches no file."""

from typing import Any

import numpy as np

from gemdb.common.threads import map_threads
from gemdb.dtw import pairs
from gemdb.dtw.bounds import Floats
from gemdb.dtw.metric import Padded
from gemdb.index.index import SeriesIndex
from gemdb.index.layout import PageLayout
from gemdb.index.views import Ints
from gemdb.series.rows import RowTable, Tally, chunks_of, rows_per_chunk
from gemdb.storage.tables import in_memory

# Fewer series are scanned: the Python around one query of the index would take as long as that.
LEAST_INDEXED = 512
SCANNED_AT_ONCE = 1 << 20  # Distances.


class MemoryIndex:
    """A copy of some `series`, compared as `layout` says. A series' id is its row.

    Many series of one length get an index, which serves the queries of that length. All else is
    scanned. A pickle holds only the series, and the index is built again on loading.
    """

    def __init__(self, series: Padded, layout: PageLayout):
        self._layout, self._count = layout, len(series.lengths)
        self._scanned: Padded | None = None
        if self._count < LEAST_INDEXED or series.is_ragged:
            self._scanned = Padded(series.values.copy(), series.lengths)
            return
        self._chunks = chunks_of(layout.metric.size, rows_per_chunk(layout.metric.size))
        self._index = SeriesIndex("index", layout, self._chunks)
        writing, self._transaction = in_memory()
        RowTable(writing, self._chunks).write(0, np.arange(self._count), series.rows)
        Tally(self._count, self._count, self._count).write(writing)
        self._index.add_rows(writing, range(self._count))

    def series(self) -> Padded:
        """All of the series."""
        if self._scanned is not None:
            return self._scanned
        rows = RowTable(self._transaction, self._chunks)
        chunks = [rows.chunk(n)["values"] for n in range(-(-self._count // rows.per_chunk))]
        return Padded.of(np.concatenate(chunks), self._layout.metric.channels)

    def nearest(self, queries: Padded, k: int, threads: int) -> tuple[Floats, Ints]:
        """The distances and the rows of the `k` nearest series, each as `[query, rank]`."""
        metric = self._layout.metric
        if self._scanned is None and (queries.lengths == metric.length).all():
            found = self._index.nearest(self._transaction, queries.rows, k=k, threads=threads)
            ids, distances, _ = zip(*found, strict=True)
            return np.array(distances), np.array(ids)
        series, count = self.series(), len(queries.lengths)
        step = max(1, min(SCANNED_AT_ONCE // self._count, -(-count // threads)))

        def scan(first: int) -> tuple[Floats, Ints]:
            matrix = pairs.distances(queries.take(slice(first, first + step)), series, metric, k)
            if k == 1:  # Among short series, a sort would be a good part of the work.
                rows = matrix.argmin(axis=1, keepdims=True)
            else:
                rows = matrix.argsort(axis=1, kind="stable")[:, :k].copy()
            return np.take_along_axis(matrix, rows, axis=1), rows

        distances, rows = zip(*map_threads(scan, range(0, count, step), threads), strict=True)
        return np.concatenate(distances), np.concatenate(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryIndex, (self.series(), self._layout)
