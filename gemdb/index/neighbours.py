"""The answers of an index."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.display import Table
from gemdb.index.stats import Stats


class Neighbours(NamedTuple):
    """Nearest first, and of two that are as near, the lower id first."""

    ids: NDArray[np.int64]
    distances: NDArray[np.float64]
    stats: Stats

    def table(self) -> Table:
        columns = ("query", "#", "id", "distance")[2 - self.ids.ndim :]
        rows = (
            (*place[:-1], place[-1] + 1, id, f"{self.distances[place]:.6g}")
            for place, id in np.ndenumerate(self.ids)
        )
        return Table.first_of(columns, rows, columns)

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


class Hits(NamedTuple):
    """The window in `row` of a batch is at `distance` from the stored one with `id`."""

    row: NDArray[np.int64]
    id: NDArray[np.int64]
    distance: NDArray[np.int64]
    stats: Stats
