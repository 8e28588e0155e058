"""The one store of metadata, for songs, series and recordings, and the `where` that selects by it.

Each item has a whole number as its key. Items with neighbouring keys share a record, called a
block, which is `{field: {key: value}}`. So a filter on one field reads few records.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.storage.tables import Transaction

Keys = NDArray[np.int64]
#: None is a value that is missing.
Value = str | int | float | bool | None
Fields = dict[str, Any]
#: By field, a value for each of several items.
Columns = dict[str, list[Value]]
#: By field: the value to have, a collection of values to have one of, or a test of the value.
Where = Mapping[str, Any]
Test = Callable[[Any], bool]
Block = dict[str, dict[int, Any]]

_STORABLE = range(-(2**63), 2**64)  # The whole numbers of msgpack.


class Selection(NamedTuple):
    """The `keys` of some items, and the `owners` by which an index knows the same items."""

    keys: Keys
    owners: Keys


class _FieldValues(NamedTuple):
    """One field of all items that have it: item `i` of `items` has `distinct[codes[i]]`."""

    items: Selection
    codes: NDArray[np.int64]
    distinct: list[Value]

    def passing(self, test: Test) -> Selection:
        passes = np.array([bool(test(value)) for value in self.distinct], bool)[self.codes]
        return Selection(self.items.keys[passes], self.items.owners[passes])


class MetadataTable:
    """The metadata in the table `name`, within one transaction.

    A change to one item rewrites its block of `block_size` keys. `owners_of` maps keys to owners,
    for items that an index knows by another number than their key.
    """

    def __init__(
        self,
        transaction: Transaction,
        name: str,
        block_size: int,
        owners_of: Callable[[Keys], Keys] = np.copy,
    ):
        self.table = transaction.table(name)
        self._transaction = transaction
        self._block_size = block_size
        self._owners_of = owners_of

    def get(self, keys: Iterable[int]) -> list[Fields]:
        """The fields of each key. An unknown key has none."""
        blocks: dict[int, Block] = {}
        found = []
        for key in keys:
            number = key // self._block_size
            if number not in blocks:
                blocks[number] = self.table.get(number, {})
            found.append({name: of[key] for name, of in blocks[number].items() if key in of})
        return found

    def update(self, keys: Keys, columns: Columns) -> None:
        """Set the given fields of each key, and keep its others. None removes a field."""
        for number, positions in self._by_block(keys) if columns else ():
            block: Block = self.table.get(number, {})
            for name, values in columns.items():
                given = zip(
                    keys[positions].tolist(), map(values.__getitem__, positions), strict=True
                )
                merged = block.get(name, {}) | dict(given)
                block[name] = {key: value for key, value in merged.items() if value is not None}
            self._put(number, block)

    def replace(self, items: Mapping[int, Mapping[str, Any]]) -> None:
        """Give each key exactly these fields, None included."""
        keys = np.fromiter(items, np.int64, len(items))
        for number, positions in self._by_block(keys):
            block: Block = self.table.get(number, {})
            for key in keys[positions].tolist():
                for values in block.values():
                    values.pop(key, None)
                for name, value in items[key].items():
                    block.setdefault(name, {})[key] = value
            self._put(number, block)

    def delete(self, keys: Keys) -> None:
        if next(self.table.keys(), None) is not None:
            self.replace(dict.fromkeys(keys.tolist(), {}))

    def select(self, tests: Mapping[str, Test]) -> Selection:
        """The items that pass all `tests`, of which there must be at least one."""
        chosen, *others = (self._field(name).passing(test) for name, test in tests.items())
        for other in others:
            in_both = np.isin(chosen.owners, other.owners)
            chosen = Selection(chosen.keys[in_both], chosen.owners[in_both])
        return chosen

    def damaged(self) -> Iterator[range]:
        """The keys of each block that fails its checksum."""
        for number in self.table.damaged():
            yield range(number * self._block_size, (number + 1) * self._block_size)

    def repair(self, live: Keys) -> None:
        """Drop damaged blocks, and the metadata of any key that is not among the `live` ones."""
        for number in list(self.table.damaged()):
            self.table.delete(number)
        held = {key for _, block in self.table.items() for of in block.values() for key in of}
        self.delete(np.setdiff1d(np.fromiter(held, np.int64), live))

    def _field(self, name: str) -> _FieldValues:
        """Read a field of every item, once for each state of the database."""

        def read() -> _FieldValues:
            keys: list[int] = []
            values: list[Value] = []
            for _, block in self.table.items():
                keys += block.get(name, ())
                values += block.get(name, {}).values()
            code = {value: position for position, value in enumerate(dict.fromkeys(values))}
            codes = np.fromiter(map(code.__getitem__, values), np.int64, len(values))
            holders = np.array(keys, np.int64)
            return _FieldValues(Selection(holders, self._owners_of(holders)), codes, list(code))

        return self._transaction.remembered((self.table.name, name), read)

    def _put(self, number: int, block: Block) -> None:
        if in_use := {name: values for name, values in block.items() if values}:
            self.table.put(number, in_use)
        else:
            self.table.delete(number)

    def _by_block(self, keys: Keys) -> Iterator[tuple[int, list[int]]]:
        """The number of each block that some of `keys` belong in, and their positions in `keys`."""
        order = keys.argsort(kind="stable")
        numbers, starts = np.unique(keys[order] // self._block_size, return_index=True)
        for number, positions in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
            yield number, positions.tolist()


def columns_of(metadata: Any, count: int) -> Columns:
    """Each field's value for each of `count` series.

    `metadata` is a data frame, a dict for each series, or one dict in which a field has a value
    for each series or one for all.
    """
    if metadata is None:
        return {}
    if isinstance(metadata, list | tuple) and all(isinstance(row, Mapping) for row in metadata):
        if len(metadata) != count:
            raise InputError(f"there are {len(metadata)} rows of metadata for {count} series")
        names = dict.fromkeys(field for row in metadata for field in row)
        metadata = {field: [row.get(field) for row in metadata] for field in names}
    columns = {}
    for field, given in _items(metadata, "metadata"):
        values = _listed(given) if _is_several(given) else [given] * count
        if len(values) != count:
            raise InputError(f"the field {field!r} has {len(values)} values for {count} series")
        columns[field] = [_value(value, field) for value in values]
    return columns


def columns_of_one(metadata: Any) -> Columns:
    """The same for one item, whose fields are given as a dict of single values."""
    items = [] if metadata is None else _items(metadata, "metadata")
    return {field: [_value(value, field)] for field, value in items}


def tests_of(where: Where | None) -> dict[str, Test]:
    """Check a user's `where`, and give for each field the test that its value must pass."""
    items = [] if where is None else _items(where, "where")
    return {field: _test(wanted, field) for field, wanted in items}


def _test(wanted: Any, field: str) -> Test:
    if callable(wanted):
        return wanted
    if isinstance(wanted, range):
        return lambda value: (
            isinstance(value, int | float) and value % 1 == 0 and int(value) in wanted
        )
    several = _is_several(wanted) or isinstance(wanted, set | frozenset)
    values = {_value(value, field) for value in (_listed(wanted) if several else [wanted])}
    if None in values:
        raise InputError(f"where asks for a missing value of {field!r}, which nothing matches")
    return values.__contains__


def _items(given: Any, name: str) -> list[tuple[str, Any]]:
    items = list(given.items()) if hasattr(given, "items") else None
    if items is None or not all(isinstance(field, str) for field, _ in items):
        raise InputError(f'{name} must give values by field name, as in {{"label": "walking"}}')
    return items


def _is_several(given: Any) -> bool:
    """Whether `given` is several values in an order, such as a list or a column."""
    unordered = isinstance(given, str | bytes | Mapping | set | frozenset)
    return isinstance(given, Iterable) and not unordered and getattr(given, "ndim", 1) > 0


def _listed(values: Any) -> list[Any]:
    if hasattr(values, "isna"):  # pandas has missing values of its own.
        return [None if gone else value for value, gone in zip(values, values.isna(), strict=True)]
    is_plain = isinstance(values, np.ndarray) and values.dtype.kind not in "mM"
    return values.tolist() if is_plain else list(values)


def _value(value: Any, field: str) -> Value:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "mM":
        value = value.tolist()
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if (
        value is None
        or isinstance(value, str)
        or (isinstance(value, int) and int(value) in _STORABLE)
    ):
        return value
    raise InputError(
        f"the field {field!r} has {value!r:.60}; a value is text, a number, True or False"
    )
