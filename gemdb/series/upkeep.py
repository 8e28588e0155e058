"""Checking, repairing and compacting series.

The rows are the truth. Which of them are removed is recorded twice, in the ids and in the index,
so that either can be rebuilt from the other.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import DamageError
from gemdb.index.ids import (
    segment_id,
)
from gemdb.index.owners import bitmap, holds
from gemdb.index.views import Ints
from gemdb.series.chunks import Tally
from gemdb.series.collection import Collection
from gemdb.storage.handle import Problem


def problems(series: Collection) -> Iterator[Problem]:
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


def repack(series: Collection) -> None:
    tally = series.tally()
    if tally.series == tally.rows:
        series.index.compact(series.transaction)
        return
    for number in series.rows.table.keys():  # noqa: SIM118
        series.rows.chunk(number)  # Only a repair may drop damaged rows.
    live = bitmap(series.ids.pairs()[:, 1])
    _rewrite(series, lambda rows, ids: holds(live, rows), tally.next_id)


def repair(series: Collection) -> None:
    try:
        marked, are_live = bitmap(series.ids.pairs()[:, 1]), True
    except DamageError:
        marked, are_live = bitmap([]), False
        with suppress(DamageError):  # With both lost, a removed series is better than none.
            marked = series.index.removed(series.transaction)
    next_id = 0
    with suppress(DamageError):
        next_id = series.tally().next_id
    latest = np.zeros(0, np.uint8)
    if not are_live:
        latest = _latest_rows(series)
    lost = list(series.originals.damaged())

    def keep(rows: Ints, ids: Ints) -> NDArray[np.bool_]:
        live = holds(marked, rows) if are_live else holds(latest, rows) & ~holds(marked, rows)
        return live & ~np.isin(ids, lost)

    _rewrite(series, keep, next_id)
    series.metadata.repair(series.ids.pairs()[:, 0])
    originals = np.fromiter(series.originals.keys(), np.int64)
    for id in np.setdiff1d(originals, series.ids.pairs()[:, 0]).tolist():
        series.originals.delete(id)


def _latest_rows(series: Collection) -> NDArray[np.uint8]:
    """The last row of each id. Those before it were replaced or removed."""
    latest: dict[int, int] = {}
    for first, chunk in _intact_chunks(series):
        latest.update(zip(chunk["id"].tolist(), range(first, first + len(chunk)), strict=True))
    return bitmap(list(latest.values()))


def _intact_chunks(series: Collection) -> Iterator[tuple[int, NDArray[np.void]]]:
    """The chunks that can be read, each with the number of its first row."""
    for number in list(series.rows.table.keys()):
        try:
            chunk = series.rows.chunk(number)
        except DamageError:
            continue
        yield number * series.rows.per_chunk, chunk


def _rewrite(
    series: Collection, keep: Callable[[Ints, Ints], NDArray[np.bool_]], next_id: int
) -> None:
    """Close up the rows that `keep(rows, ids)` marks, and derive all else from them."""
    kept, count = [np.zeros(0, np.int64)], 0
    for first, chunk in _intact_chunks(series):
        next_id = max(next_id, int(chunk["id"].max()) + 1)
        chunk = chunk[keep(np.arange(first, first + len(chunk)), chunk["id"])]
        series.rows.write(count, chunk["id"], chunk["values"])  # Never ahead of what was read.
        kept.append(chunk["id"].copy())
        count += len(chunk)
    for number in list(series.rows.table.keys(-(-count // series.rows.per_chunk))):
        series.rows.table.delete(number)
    series.ids.table.clear()
    series.index.clear(series.transaction)
    series.enter(np.concatenate(kept), Tally(next_id=next_id))
