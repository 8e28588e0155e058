"""The metadata of series, in blocks of neighbouring ids. A block is `{field: {id: value}}`."""

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from gemdb.index.views import Ints
from gemdb.series.fields import Columns, Fields, Test, Value
from gemdb.storage.handle import Problem
from gemdb.storage.tables import Transaction

TABLE = "metadata"
BLOCK_IDS = 512  # One series' change rewrites a block, and the first filter on a field reads all.

Block = dict[str, dict[int, Value]]


class Column(NamedTuple):
    """One field: the series `ids[i]`, in row `rows[i]`, has `distinct[codes[i]]`."""

    ids: Ints
    rows: Ints
    codes: Ints
    distinct: list[Value]

    def passing(self, test: Test) -> Ints:
        """The places of the series whose value passes."""
        return np.flatnonzero(np.array([bool(test(v)) for v in self.distinct], bool)[self.codes])


class ColumnCache:
    """The columns that have been read of the latest state. Any number of threads may use it."""

    def __init__(self) -> None:
        self._latest: tuple[Hashable, dict[str, Column]] = (None, {})

    def of(self, transaction: Transaction) -> dict[str, Column]:
        latest = self._latest
        if transaction.version is None:
            return {}
        if latest[0] != transaction.version:
            latest = self._latest = (transaction.version, {})
        return latest[1]


class Metadata:
    """The metadata within one transaction."""

    def __init__(self, transaction: Transaction):
        self.table = transaction.table(TABLE)

    def get(self, ids: Ints) -> list[Fields]:
        found: list[Fields] = [{} for _ in ids]
        for key, places in _by_block(ids):
            for field, values in self.table.get(key, {}).items():
                for place, id in zip(places, ids[places].tolist(), strict=True):
                    if id in values:
                        found[place][field] = values[id]
        return found

    def update(self, ids: Ints, columns: Columns) -> None:
        for key, places in _by_block(ids) if columns else ():
            block: Block = self.table.get(key, {})
            for field, values in columns.items():
                given = zip(ids[places].tolist(), map(values.__getitem__, places), strict=True)
                block.setdefault(field, {}).update(given)
            self._put(key, block)

    def delete(self, ids: Ints) -> None:
        if next(self.table.keys(), None) is None:
            return
        for key, places in _by_block(ids):
            if block := self.table.get(key):
                for values in block.values():
                    values.update(dict.fromkeys(ids[places].tolist()))
                self._put(key, block)

    def column(self, field: str, rows_of: Callable[[Ints], Ints]) -> Column:
        ids: list[int] = []
        values: list[Value] = []
        for _, block in self.table.items():
            ids += block.get(field, ())
            values += block.get(field, {}).values()
        code = {value: place for place, value in enumerate(dict.fromkeys(values))}
        codes = np.fromiter(map(code.__getitem__, values), np.int64, len(values))
        holders = np.array(ids, np.int64)
        return Column(holders, rows_of(holders), codes, list(code))

    def problems(self) -> Iterator[Problem]:
        for key in self.table.damaged():
            first = key * BLOCK_IDS
            what = f"the metadata of ids {first} to {first + BLOCK_IDS - 1}"
            yield Problem(f"{what} is damaged", what)

    def repair(self, live: Ints) -> None:
        """Drop damaged blocks, and the metadata of any series that is not `live`."""
        for key in list(self.table.damaged()):
            self.table.delete(key)
        held = {id for _, block in self.table.items() for ids in block.values() for id in ids}
        self.delete(np.setdiff1d(np.fromiter(held, np.int64), live))

    def _put(self, key: int, block: Block) -> None:
        present = {
            field: kept
            for field, values in block.items()
            if (kept := {id: value for id, value in values.items() if value is not None})
        }
        if present:
            self.table.put(key, present)
        else:
            self.table.delete(key)


def _by_block(ids: Ints) -> Iterator[tuple[int, list[int]]]:
    """The key of each block that some of `ids` belong in, and their places."""
    order = ids.argsort(kind="stable")
    keys, starts = np.unique(ids[order] // BLOCK_IDS, return_index=True)
    for key, places in zip(keys.tolist(), np.split(order, starts[1:]), strict=False):
        yield key, places.tolist()
