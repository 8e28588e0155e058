"""Join the shards' exact neighbours."""

from collections.abc import Sequence

import numpy as np

from gemdb.index.results import Neighbours, Stats


def nearest_of(parts: Sequence[Neighbours], k: int | None) -> Neighbours:
    """The `k` nearest of all, or all, for one query or for a row of each of several."""
    ids = np.concatenate([part.ids for part in parts], axis=-1)
    distances = np.concatenate([part.distances for part in parts], axis=-1)
    order = np.lexsort((ids, distances))[..., :k]
    return Neighbours(
        np.take_along_axis(ids, order, -1),
        np.take_along_axis(distances, order, -1),
        Stats.total(stage for part in parts for stage in part.stats),
    )
