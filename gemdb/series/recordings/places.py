"""A search of recordings: what is asked, which windows are scanned, and the places found."""

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.common.display import TextTable
from gemdb.common.threads import map_threads
from gemdb.dtw.metric import Metric, Values
from gemdb.errors import InputError
from gemdb.index.results import Stats
from gemdb.series.recordings.tables import RecordingInfo, RecordingTables
from gemdb.storage.metadata import Test

#: A recording's name, or a name with the `start` and `stop` of some of its samples.
Exclusion = str | tuple[str, int, int]
#: By recording, the start and stop of some spans.
Spans = dict[str, list[tuple[int, int]]]


class PlaceQuery(NamedTuple):
    """The checked arguments of a search of recordings. `values` has a flat row for each query.

    It asks for the `k` best places, or all if `k` is None, that are no farther than `distance`.
    `excluded` has the spans that each query leaves out.
    """

    values: Values
    metric: Metric
    k: int | None
    distance: float
    tests: dict[str, Test]
    excluded: list[Spans]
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
    whole = []
    for each, base, views in zip(chosen, bases.tolist(), chunks, strict=False):
        addresses = np.array([view.ctypes.data for view in views], np.int64)
        strides = np.array([view.itemsize for view in views], np.int64)
        whole.append(Stretch(addresses, strides, each.per_chunk, base, 0, 0))

    def answer(row: int) -> Places:
        stretches = [
            stretch._replace(start=start, stop=stop)
            for each, stretch in zip(chosen, whole, strict=True)
            for start, stop in _open_offsets(each, length, query.excluded[row].get(each.name, ()))
        ]
        positions, distances, stats = best_places(
            query.values[row], query.metric, stretches, query.k, query.distance
        )
        found_in = bases.searchsorted(positions, side="right") - 1
        names = [chosen[recording].name for recording in found_in]
        return Places(names, positions - bases[found_in], distances, stats)

    return map_threads(answer, range(len(query.values)), query.threads)


def exclusions_of(exclude: Any, queries: int) -> list[Spans]:
    """Check a user's `exclude`, and give the spans that each of so many `queries` leaves out."""
    items = list(exclude) if _is_collection(exclude) else [] if exclude is None else [exclude]
    if not items or not all(map(_is_collection, items)):
        return [_spans_of(items)] * queries
    if len(items) != queries:
        raise InputError(f"exclude has {len(items)} lists for {queries} queries")
    return [_spans_of(own) for own in items]


def _spans_of(exclusions: Iterable[Any]) -> Spans:
    spans: Spans = {}
    for item in exclusions:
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


def _is_collection(item: Any) -> bool:
    return isinstance(item, Iterable) and not isinstance(item, str) and not _is_span(item)


def _is_span(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 3 and isinstance(item[1], Real)
