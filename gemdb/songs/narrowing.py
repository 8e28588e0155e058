"""Which songs a search or a listing keeps to: those with a keyword, and with certain fields."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.songs.keywords import Keywords, Matching, fold
from gemdb.songs.records import SongTables
from gemdb.storage import Transaction
from gemdb.storage.metadata import Test, Value, Where, number_in, tests_of

OWN_FIELDS = ("id", "title")  # `where` takes these too, though they are not in the metadata.


class Narrowing(NamedTuple):
    """The songs whose text holds each word of `keyword`, and whose fields pass the `tests`."""

    keyword: str
    tests: Mapping[str, Test]

    @classmethod
    def of(cls, keyword: str | None, where: Where | None) -> "Narrowing":
        """Check the `keyword` and `where` that a user gave."""
        if not isinstance(keyword, str | None):
            raise InputError(f"keyword must be text, not {keyword!r}")
        tests = tests_of(where, _comparable)
        exact = {field: test for field, test in tests_of(where).items() if field.lower() == "id"}
        return cls(keyword or "", tests | exact)

    @property
    def keeps_all(self) -> bool:
        return not self.keyword and not self.tests

    def songs(self, transaction: Transaction) -> Matching:
        """The songs of one database that are kept."""
        tables = SongTables(transaction)
        own = {field: test for field, test in self.tests.items() if field.lower() in OWN_FIELDS}
        others = {field: test for field, test in self.tests.items() if field not in own}
        found = Keywords(transaction).matching(self.keyword)
        if others:
            passing = tables.metadata.select(others, any_case=True).keys
            found = found.only(np.isin(found.numbers, passing))
        for field, test in own.items():
            found = found.only(_own_field_passes(tables, found.numbers, field.lower(), test))
        return found


def _own_field_passes(
    tables: SongTables, numbers: NDArray[np.int64], field: str, test: Test
) -> NDArray[np.bool_]:
    records = map(tables.record, numbers.tolist())
    values = (record.id if field == "id" else record.title or record.id for record in records)
    return np.fromiter((bool(test(value)) for value in values), bool, len(numbers))


def _comparable(value: Value) -> Value:
    """A value as `where` compares it: the number that text spells, or else the text folded."""
    if not isinstance(value, str):
        return value
    number = number_in(value)
    return fold(value) if number is None else number
