"""Checking, repairing and compacting series.

Everything else can be rebuilt from the rows, except which of them are removed. That is recorded
twice, in the table of ids and in the index, so that either can be rebuilt from the other.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import DamageError
from gemdb.index.ids import segment_id
from gemdb.index.owners import bitmap, holds
from gemdb.index.views import Ints
from gemdb.series.rows import Tally
from gemdb.series.tables import SeriesTables
from gemdb.storage.handle import Problem


def problems(series: SeriesTables) -> Iterator[Problem]:
    """Find damaged series and metadata, and counts or an index that disagree with the rows."""
    ids, rows = series.ids.pairs().T
    stored = np.full(int(rows.max(initial=-1)) + 1, -1)
    for first, chunk in _intact_chunks(series):
        part = stored[first : first + len(chunk)]
        part[:] = chunk["id"][: len(part)]
    for id in sorted({*ids[stored[rows] != ids].tolist(), *series.originals.damaged()}):
        yield Problem(f"series {id} is damaged", id)
    for number in series.rows.table.damaged():
        yield Problem(f"chunk {number} of the rows fails its checksum")
    for keys in series.metadata.damaged():
        what = f"the metadata of ids {keys[0]} to {keys[-1]}"
        yield Problem(f"{what} is damaged", what)
    if (counted := series.tally().series) != len(ids):
        yield Problem(f"there are {len(ids)} series, but their count says {counted}")
    if broken := series.index.check(series.transaction):
        yield from map(Problem, broken)
    elif not np.array_equal(
        np.sort(series.index.ids(series.transaction)), segment_id(np.sort(rows))
    ):
        yield Problem("the index does not hold the same series as the database")


def repack(series: SeriesTables) -> None:
    """Drop the rows of removed series, and lay the index out as one bulk `add` would have."""
    tally = series.tally()
    if tally.series == tally.rows:
        series.index.compact(series.transaction)
        return
    for number in series.rows.table.keys():  # noqa: SIM118
        series.rows.chunk(number)  # Raises if it is damaged: only a repair may drop such rows.
    live = bitmap(series.ids.pairs()[:, 1])
    _rewrite(series, lambda rows, ids: holds(live, rows), tally.next_id)


def repair(series: SeriesTables) -> None:
    """Drop damaged series and metadata, and rebuild the ids and the index from the rows."""
    live, lost, next_id = _live_rows(series), list(series.originals.damaged()), 0
    with suppress(DamageError):
        next_id = series.tally().next_id
    _rewrite(series, lambda rows, ids: holds(live, rows) & ~np.isin(ids, lost), next_id)
    series.metadata.repair(series.ids.pairs()[:, 0])
    originals = np.fromiter(series.originals.keys(), np.int64)
    for id in np.setdiff1d(originals, series.ids.pairs()[:, 0]).tolist():
        series.originals.delete(id)


def _live_rows(series: SeriesTables) -> NDArray[np.uint8]:
    """A bitmap of the rows that were not removed: by the table of ids, or else by the index."""
    with suppress(DamageError):
        return bitmap(series.ids.pairs()[:, 1])
    latest: dict[int, int] = {}  # An id's earlier rows were replaced or removed.
    for first, chunk in _intact_chunks(series):
        latest.update(zip(chunk["id"].tolist(), range(first, first + len(chunk)), strict=True))
    rows = np.fromiter(latest.values(), np.int64)
    with suppress(DamageError):  # If the index is lost too, removed series come back.
        rows = rows[~holds(series.index.removed(series.transaction), rows)]
    return bitmap(rows)


def _intact_chunks(series: SeriesTables) -> Iterator[tuple[int, NDArray[np.void]]]:
    """The chunks that can be read, each with the number of its first row."""
    for number in list(series.rows.table.keys()):
        try:
            chunk = series.rows.chunk(number)
        except DamageError:
            continue
        yield number * series.rows.per_chunk, chunk


def _rewrite(
    series: SeriesTables, keep: Callable[[Ints, Ints], NDArray[np.bool_]], next_id: int
) -> None:
    """Move the rows that `keep(rows, ids)` marks to the front, and rebuild the ids and index."""
    kept, count = [np.zeros(0, np.int64)], 0
    for first, chunk in _intact_chunks(series):
        next_id = max(next_id, int(chunk["id"].max()) + 1)
        chunk = chunk[keep(np.arange(first, first + len(chunk)), chunk["id"])]
        series.rows.write(count, chunk["id"], chunk["values"])  # Overwrites only rows already read.
        kept.append(chunk["id"].copy())
        count += len(chunk)
    for number in list(series.rows.table.keys(-(-count // series.rows.per_chunk))):
        series.rows.table.delete(number)
    series.ids.table.clear()
    series.index.clear(series.transaction)
    series.enter(np.concatenate(kept), Tally(next_id=next_id))
