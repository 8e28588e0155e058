"""An index of series that lives in memory, and touches no file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.index.index import SeriesIndex
from gemdb.index.layout import PageLayout
from gemdb.index.results import Neighbours
from gemdb.series.chunks import Rows, Tally, chunks_of, rows_per_chunk
from gemdb.storage.tables import in_memory


class MemoryIndex:
    """A fixed set of series, known by their rows. A pickle holds the rows alone."""

    def __init__(self, values: NDArray[np.float32], layout: PageLayout):
        count, length = values.shape
        self._count, self._chunks = count, chunks_of(length, rows_per_chunk(length))
        self._index = SeriesIndex("index", layout, self._chunks)
        writing, self._transaction = in_memory()
        Rows(writing, self._chunks).write(0, np.arange(count), values)
        Tally(count, count, count).write(writing)
        self._index.add_rows(writing, range(count))

    def values(self) -> NDArray[np.float32]:
        rows = Rows(self._transaction, self._chunks)
        chunks = range(-(-self._count // rows.per_chunk))
        return np.concatenate([rows.chunk(number)["values"] for number in chunks])

    def nearest(self, queries: NDArray[np.float32], k: int, threads: int) -> list[Neighbours]:
        return self._index.nearest(self._transaction, queries, k=k, threads=threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryIndex, (self.values(), self._index.layout)
