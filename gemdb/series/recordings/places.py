"""The answer of a search in recordings."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.display import Table
from gemdb.index.results import Stats


class Places(NamedTuple):
    """Windows that do not overlap, nearest first: each one's recording, first sample and distance.

    Of two that are as near, the one in the recording added first comes first, and then the earlier.
    """

    recordings: list[str]
    offsets: NDArray[np.int64]
    distances: NDArray[np.float64]
    stats: Stats

    def to_json(self) -> dict[str, Any]:
        """Return `recordings`, `offsets`, `distances` and `stats` as lists."""
        columns = {"offsets": self.offsets.tolist(), "distances": self.distances.tolist()}
        return {"recordings": self.recordings, **columns, "stats": self.stats.to_json()}

    def table(self) -> Table:
        places = zip(self.recordings, self.offsets, self.distances, strict=True)
        rows = (
            (rank, name, offset, f"{distance:.6g}")
            for rank, (name, offset, distance) in enumerate(places, 1)
        )
        columns = ("#", "recording", "offset", "distance")
        return Table.first_of(columns, rows, {"#", "offset", "distance"})

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()
