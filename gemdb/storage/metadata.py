"""The one store of metadata, for songs, series and recordings, and the `where` that selects by it.

Each item has a whole number as its key. Items with neighbouring keys share a record, called a
chunk, which is `{field: {key: value}}`. So a filter on one field reads few records.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgpack import ExtType
from numpy.typing import NDArray

from gemdb.common.where import number_in
from gemdb.errors import InputError
from gemdb.storage.tables import Transaction

Keys = NDArray[np.int64]
#: None is a value that is missing. A date is stored as an `ExtType`, and read as a date.
Value: TypeAlias = str | int | float | bool | date | ExtType | None
#: Takes a field's name and a value, and gives the form in which `where` compares that value.
Comparable = Callable[[str, Value], Value]
Fields = dict[str, Any]
#: For each field, a list with the value of each of several items.
Columns = dict[str, list[Value]]
#: For each field, what passes: one value, any of several values, or what a function accepts.
Where = Mapping[str, Any]
Test = Callable[[Any], bool]
MetadataChunk = dict[Any, dict[int, Any]]
#: A chunk uses this in place of a field's name. It holds the order of the fields of each item
#: whose order differs from the chunk's own.
ORDER = None

_STORABLE = range(-(2**63), 2**64)  # The whole numbers that msgpack can store.
_SINGLE = frozenset({str, int, float, bool, ExtType})
# A date is stored as ISO 8601 text. The code of its `ExtType` says which function reads it.
_DATES = {1: date.fromisoformat, 2: datetime.fromisoformat}
_YEAR = re.compile(r"\d{4}-")  # How the text of every date begins.


class Selection(NamedTuple):
    """The `keys` of some items, and the `owners` by which an index knows the same items."""

    keys: Keys
    owners: Keys


class _FieldValues(NamedTuple):
    """One field of all items that have it: item `i` of `items` has `distinct[codes[i]]`.

    An item whose value is a list is there once for each value in the list.
    """

    items: Selection
    codes: NDArray[np.int64]
    distinct: list[Value]

    def passing(self, test: Test) -> Selection:
        passes = np.fromiter(map(bool, map(test, self.distinct)), bool)[self.codes]
        return Selection(self.items.keys[passes], self.items.owners[passes])


class MetadataTable:
    """The metadata in the table `name`, within one transaction.

    A change to one item rewrites its chunk of `chunk_size` keys. `owners_of` maps keys to owners,
    for items that an index knows by another number than their key.
    """

    def __init__(
        self,
        transaction: Transaction,
        name: str,
        chunk_size: int,
        owners_of: Callable[[Keys], Keys] = np.copy,
    ):
        self.table = transaction.table(name)
        self._transaction = transaction
        self._chunk_size = chunk_size
        self._owners_of = owners_of

    def get(self, keys: Iterable[int]) -> list[Fields]:
        """The fields of each key. An unknown key has none."""
        chunks: dict[int, MetadataChunk] = {}
        found = []
        for key in keys:
            number = key // self._chunk_size
            if number not in chunks:
                chunks[number] = self.table.get(number, {})
            fields = {name: _read(of[key]) for name, of in chunks[number].items() if key in of}
            order = fields.pop(ORDER, None)
            found.append(fields if order is None else {name: fields[name] for name in order})
        return found

    def update(self, keys: Keys, columns: Columns) -> None:
        """Set the given fields of each key, and keep its others. None removes a field."""
        for number, positions in self._by_chunk(keys) if columns else ():
            chunk: MetadataChunk = self.table.get(number, {})
            for name, values in columns.items():
                given = zip(
                    keys[positions].tolist(), map(values.__getitem__, positions), strict=True
                )
                merged = chunk.get(name, {}) | dict(given)
                chunk[name] = {key: value for key, value in merged.items() if value is not None}
            self._put(number, chunk)

    def replace(self, items: Mapping[int, Mapping[str, Any]]) -> None:
        """Give each key exactly these fields, in their order and with any that are None."""
        keys = np.fromiter(items, np.int64, len(items))
        for number, positions in self._by_chunk(keys):
            chunk: MetadataChunk = self.table.get(number, {})
            for key in keys[positions].tolist():
                for values in chunk.values():
                    values.pop(key, None)
                for name, value in items[key].items():
                    chunk.setdefault(name, {})[key] = value
                if (order := list(items[key])) != [name for name in chunk if name in items[key]]:
                    chunk.setdefault(ORDER, {})[key] = order
            self._put(number, chunk)

    def delete(self, keys: Keys) -> None:
        if next(self.table.keys(), None) is not None:
            self.replace(dict.fromkeys(keys.tolist(), {}))

    def select(self, tests: Mapping[str, Test], *, any_case: bool = False) -> Selection:
        """The items that pass all `tests`, of which there must be at least one.

        With `any_case`, the letter case of a field's name does not matter.
        """
        fields = (self._field(name, any_case) for name in tests)
        chosen, *others = map(_FieldValues.passing, fields, tests.values())
        for other in others:
            in_both = np.isin(chosen.owners, other.owners)
            chosen = Selection(chosen.keys[in_both], chosen.owners[in_both])
        return chosen

    def column(self, name: str) -> tuple[Keys, list[Value]]:
        """Every value of a field, named in any letter case, with the key of its item."""
        field = self._field(name, any_case=True)
        return field.items.keys, [field.distinct[code] for code in field.codes.tolist()]

    def names(self) -> set[str]:
        """The fields that any item has. They are read once for each state of the database."""

        def read() -> set[str]:
            return {name for _, chunk in self.table.items() for name in chunk if name is not ORDER}

        return self._transaction.remembered((self.table.name,), read)

    def damaged(self) -> Iterator[range]:
        """The keys of each chunk that fails its checksum."""
        for number in self.table.damaged():
            yield range(number * self._chunk_size, (number + 1) * self._chunk_size)

    def repair(self, live: Keys) -> None:
        """Drop damaged chunks, and the metadata of any key that is not among the `live` ones."""
        for number in list(self.table.damaged()):
            self.table.delete(number)
        held = {key for _, chunk in self.table.items() for of in chunk.values() for key in of}
        self.delete(np.setdiff1d(np.fromiter(held, np.int64), live))

    def _field(self, name: str, any_case: bool) -> _FieldValues:
        """Read a field of every item, once for each state of the database."""

        def read() -> _FieldValues:
            keys: list[int] = []
            values: list[Value] = []
            for _, chunk in self.table.items():
                for field, of in chunk.items():
                    if field == name or (any_case and field and field.lower() == name.lower()):
                        keys += of
                        values += of.values()
            if not _SINGLE.issuperset(map(type, values)):
                singles = [list(_singles(value)) for value in values]
                keys = [key for key, some in zip(keys, singles, strict=True) for _ in some]
                values = [value for some in singles for value in some]
            code = {value: position for position, value in enumerate(dict.fromkeys(values))}
            codes = np.fromiter(map(code.__getitem__, values), np.int64, len(values))
            holders = np.array(keys, np.int64)
            return _FieldValues(
                Selection(holders, self._owners_of(holders)), codes, [*map(_read, code)]
            )

        return self._transaction.remembered((self.table.name, name, any_case), read)

    def _put(self, number: int, chunk: MetadataChunk) -> None:
        if in_use := {name: values for name, values in chunk.items() if values}:
            self.table.put(number, in_use)
        else:
            self.table.delete(number)

    def _by_chunk(self, keys: Keys) -> Iterator[tuple[int, list[int]]]:
        """The number of each chunk that some of `keys` belong in, and their positions in `keys`."""
        order = keys.argsort(kind="stable")
        numbers, starts = np.unique(keys[order] // self._chunk_size, return_index=True)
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


def tests_of(where: Where | None, comparable: Comparable | None = None) -> dict[str, Test]:
    """Check a user's `where`, and give for each field the test that its value must pass.

    Values are compared as they are, or in the form that `comparable` gives them.
    """
    items = [] if where is None else _items(where, "where")
    return {field: _test(wanted, field, comparable) for field, wanted in items}


def _test(wanted: Any, field: str, comparable: Comparable | None) -> Test:
    """`wanted` is a value, a range or a function, or a collection of which any one will do."""
    several = _is_several(wanted) or isinstance(wanted, set | frozenset)
    choices = _listed(wanted) if several and not isinstance(wanted, range) else [wanted]
    tests = [_in_range(choice) for choice in choices if isinstance(choice, range)]
    tests += filter(callable, choices)
    values = {
        _value(choice, field)
        for choice in choices
        if not (callable(choice) or isinstance(choice, range))
    }
    values = {_day_or_instant(_read(each)) if type(each) is ExtType else each for each in values}
    if None in values:
        raise InputError(f"where asks for a missing value of {field!r}, which nothing matches")
    if comparable is not None:
        tests = [partial(_passes_as_number_or_text, test) for test in tests]
    if values and comparable is not None:
        forms = {comparable(field, value) for value in values}
        tests.append(lambda value: comparable(field, value) in forms)
    elif any(isinstance(value, str) and _YEAR.match(value) for value in values):
        tests.append(partial(_is_among, values))
    elif values:  # No date can be among them, so the set's own test will do, and is far quicker.
        tests.append(values.__contains__)
    return tests[0] if len(tests) == 1 else lambda value: any(test(value) for test in tests)


def _is_among(values: set[Value], value: Value) -> bool:
    if isinstance(value, date):
        return _day_or_instant(value) in values or value.isoformat() in values
    return value in values


def _day_or_instant(moment: date) -> str:
    """The text by which dates are compared. A midnight with no time zone is its day."""
    if isinstance(moment, datetime) and moment.tzinfo:
        moment = moment.astimezone(UTC)
    elif isinstance(moment, datetime) and moment.time() == time.min:
        moment = moment.date()
    return moment.isoformat()


def _read(stored: Any) -> Any:
    return _DATES[stored.code](stored.data.decode()) if type(stored) is ExtType else stored


def _in_range(wanted: range) -> Test:
    return lambda value: isinstance(value, int | float) and value % 1 == 0 and int(value) in wanted


def _passes_as_number_or_text(test: Test, value: Value) -> bool:
    """Apply a test to a field that may hold 1985, "1985" and "unknown".

    Text that spells a number is tried as that number first. A value of a type that the test cannot
    take does not pass.
    """
    number = number_in(value)
    for form in [value] if number is None else [number, str(value)]:
        with suppress(TypeError, AttributeError):
            return test(form)
    return False


def _singles(value: Any) -> Iterator[Value]:
    """The values that `where` can select a song by, whose field may hold a list, a dict or None."""
    if isinstance(value, list):
        for part in value:
            yield from _singles(part)
    elif type(value) in _SINGLE:
        yield value


def _items(given: Any, name: str) -> list[tuple[str, Any]]:
    if hasattr(given, "to_pydict"):  # A table of Arrow.
        given = given.to_pydict()
    elif hasattr(given, "get_columns"):  # A data frame of polars.
        given = given.to_dict()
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
    if hasattr(values, "to_pylist"):  # A column of Arrow.
        return list(values.to_pylist())
    is_plain = isinstance(values, np.ndarray) and values.dtype.kind not in "mM"
    return values.tolist() if is_plain else list(values)


def _value(value: Any, field: str) -> Value:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "mM":
        value = value.tolist()
    # numpy turns a time in nanoseconds into a number, so it is rounded to microseconds.
    elif isinstance(value, np.datetime64):
        value = value.item() if isinstance(value.item(), date) else value.astype("M8[us]").item()
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, date):  # The missing date of pandas differs from itself.
        code = 2 if isinstance(value, datetime) else 1
        return ExtType(code, value.isoformat().encode()) if value == value else None
    if (
        value is None
        or isinstance(value, str)
        or (isinstance(value, int) and int(value) in _STORABLE)
    ):
        return value
    raise InputError(
        f"the field {field!r} has {value!r:.60}; a value is text, a number, a date, True or False"
    )
