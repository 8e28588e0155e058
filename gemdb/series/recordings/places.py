"""A search of recordings: what is asked, which windows are scanned, and the places found."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.common.display import TextTable
from gemdb.common.threads import map_threads
from gemdb.dtw.metric import Metric
from gemdb.errors import InputError
from gemdb.index.results import Stats
from gemdb.series.recordings.tables import RecordingInfo, RecordingTables, Samples
from gemdb.storage.metadata import Test

#: A recording's name, or a name with the `start` and `stop` of some of its samples.
Exclusion = str | tuple[str, int, int]


class PlaceQuery(NamedTuple):
    """The checked arguments of a search of recordings. `values` has shape (queries, length).

    It asks for the `k` best places, or all if `k` is None, that are no farther than `distance`.
    """

    values: Samples
    metric: Metric
    k: int | None
    distance: float
    tests: dict[str, Test]
    excluded: dict[str, list[tuple[int, int]]]
    threads: int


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

    def table(self) -> TextTable:
        """The first places, a row each, for display."""
        places = zip(self.recordings, self.offsets, self.distances, strict=True)
        rows = (
            (rank, name, offset, f"{distance:.6g}")
            for rank, (name, offset, distance) in enumerate(places, 1)
        )
        columns = ("#", "recording", "offset", "distance")
        return TextTable.first_of(columns, rows, {"#", "offset", "distance"})

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


def find_places(tables: RecordingTables, query: PlaceQuery) -> list[Places]:
    """The answer to each row of the query, among the recordings in `tables`."""
    from gemdb.series.recordings.search import best_places
    from gemdb.series.recordings.sliding import Stretch

    chosen, length = tables.all(), query.metric.length
    if query.tests:
        passing = set(tables.metadata.select(query.tests).keys.tolist())
        chosen = [each for each in chosen if each.number in passing]
    # The scan numbers samples as if the recordings lay end to end, each from its base on. The room
    # between two keeps their windows from counting as overlapping.
    bases = np.cumsum([0, *(each.size + 2 * length for each in chosen)])
    chunks = [[tables.chunk(each, key) for key in each.chunks()] for each in chosen]
    stretches = []
    for each, base, views in zip(chosen, bases.tolist(), chunks, strict=False):
        addresses = np.array([view.ctypes.data for view in views], np.int64)
        for offsets in _open_offsets(each, length, query.excluded.get(each.name, ())):
            stretches.append(Stretch(addresses, each.per_chunk, base, *offsets))

    def answer(values: Samples) -> Places:
        positions, distances, stats = best_places(
            values, query.metric, stretches, query.k, query.distance
        )
        found_in = bases.searchsorted(positions, side="right") - 1
        names = [chosen[recording].name for recording in found_in]
        return Places(names, positions - bases[found_in], distances, stats)

    return map_threads(answer, list(query.values), query.threads)


def exclusions_of(exclude: Any) -> dict[str, list[tuple[int, int]]]:
    """Check a user's `exclude`, and give by recording the start and stop of each excluded span."""
    spans: dict[str, list[tuple[int, int]]] = {}
    if isinstance(exclude, str) or _is_span(exclude) or not isinstance(exclude, Iterable):
        exclude = [] if exclude is None else [exclude]
    for item in exclude:
        name, start, stop = item if _is_span(item) else (item, 0, np.iinfo(np.int64).max)
        if not isinstance(name, str):
            raise InputError(f"exclude takes names and (name, start, stop), not {item!r}")
        start = whole_number(start, "an excluded start", least=0)
        stop = whole_number(stop, "an excluded stop", least=start + 1)
        spans.setdefault(name, []).append((start, stop))
    return spans


def _open_offsets(
    recording: RecordingInfo, length: int, excluded: Iterable[tuple[int, int]]
) -> Iterator[tuple[int, int]]:
    """The start and stop of each range of offsets whose windows touch no `excluded` span."""
    first = 0
    for start, stop in [*sorted(excluded), (recording.size, recording.size)]:
        if first < (end := min(start, recording.size) - length + 1):
            yield first, end
        first = max(first, stop)


def _is_span(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 3 and isinstance(item[1], Real)
