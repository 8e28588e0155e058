"""Checks on metadata, and on the `where=` that picks by it."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gemdb.errors import InputError

#: None is a value that is missing.
Value = str | int | float | bool | None
Fields = dict[str, Value]
Columns = dict[str, list[Value]]
#: By field: the value to have, a collection of values to have one of, or a test of the value.
Where = Mapping[str, Any]
Test = Callable[[Any], bool]

_STORABLE = range(-(2**63), 2**64)  # The whole numbers of msgpack.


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


def fields_of(metadata: Any) -> Fields:
    """The metadata of one recording."""
    items = [] if metadata is None else _items(metadata, "metadata")
    return {field: _value(value, field) for field, value in items}


def present(fields: Fields) -> Fields:
    return {field: value for field, value in fields.items() if value is not None}


def tests_of(where: Where | None) -> dict[str, Test]:
    """By field, the test that its value must pass."""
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
    """Whether it is values in an order."""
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
