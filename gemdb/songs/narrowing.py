"""Which songs a search or a listing keeps to: those with a keyword, and with certain fields."""

import heapq
import math
import re
from collections.abc import Mapping
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.where import OWN_FIELDS, number_in
from gemdb.errors import InputError
from gemdb.music.signature import mode_name
from gemdb.songs.keywords import CHUNK_SONGS, FoundSongs, Keywords, fold
from gemdb.songs.records import SongRecord, SongTables
from gemdb.storage import Transaction
from gemdb.storage.metadata import Test, Value, Where, tests_of

# A tonic and a mode, so that "D" is "D major", and "Bm" is "Bminor".
_KEY = re.compile(r"([a-g][#b]?)[ -]?(|m|(?:maj|ion|min|aeo|dor|phr|lyd|mix|loc)[a-z]*)")
_LAST = (2, 0)  # The rank of a song without the field: after numbers (0) and text (1).
_ACCIDENTALS = str.maketrans("♯♭", "#b")


class Narrowing(NamedTuple):
    """The songs whose text holds each word of `keyword`, and whose fields pass the `tests`.

    A listing of them is ordered by the field `sort`, if there is one, as in `browse`.
    """

    keyword: str
    tests: Mapping[str, Test]
    sort: str = ""

    @classmethod
    def of(cls, keyword: str | None, where: Where | None, sort: str | None = None) -> "Narrowing":
        """Check the `keyword`, `where` and `sort` that a user gave."""
        if not isinstance(sort, str | None):
            raise InputError(f'sort must name a field, as in "year" or "-year", not {sort!r}')
        if not isinstance(keyword, str | None):
            raise InputError(f"keyword must be text, not {keyword!r}")
        tests = tests_of(where, _comparable)
        exact = {field: test for field, test in tests_of(where).items() if field.lower() == "id"}
        return cls(keyword or "", tests | exact, sort or "")

    @property
    def keeps_all(self) -> bool:
        return not self.keyword and not self.tests

    def songs(self, transaction: Transaction) -> FoundSongs:
        """The songs of one database that are kept."""
        tables = SongTables(transaction)
        own = {field: test for field, test in self.tests.items() if field.lower() in OWN_FIELDS}
        others = {
            field: _or_any_part(test) for field, test in self.tests.items() if field not in own
        }
        found = _keywords(transaction).matching(self.keyword)
        if others:
            passing = tables.metadata.select(others, any_case=True).keys
            found = found.only(np.isin(found.numbers, passing))
        for field, test in own.items():
            numbers, values = _own_field(tables, field.lower())
            kept = np.searchsorted(numbers, found.numbers).tolist()
            found = found.only(np.array([bool(test(values[at])) for at in kept], bool))
        return found

    def leaders(self, transaction: Transaction, most: int) -> tuple[int, list[tuple[Any, int]]]:
        """How many songs are kept, and the rank and number of the first `most` in a listing.

        Ranks from different shards can be compared.
        """
        numbers = self.songs(transaction).numbers
        if self.sort:
            by_number = _ranks_by_field(SongTables(transaction), self.sort)
            rows = [(by_number.get(number, _LAST), number) for number in numbers.tolist()]
            return len(numbers), heapq.nsmallest(most, rows)
        ranks = _keywords(transaction).ranks(self.keyword, numbers)
        first = np.argsort(ranks, stable=True)[:most]
        return len(numbers), list(zip(ranks[first].tolist(), numbers[first].tolist(), strict=True))


class _Backwards(str):
    """Text that sorts from Z to A."""

    def __lt__(self, other: str) -> bool:
        return str.__gt__(self, other)


def _ranks_by_field(tables: SongTables, sort: str) -> dict[int, tuple[int, Any]]:
    """What to sort each song by, if it has the field. Of several values, the first counts."""
    field, backwards = sort.removeprefix("-").lower(), sort.startswith("-")

    @cache
    def rank(value: Value) -> tuple[int, Any]:
        number = number_in(value)
        if number is None:
            text = fold(str(value)).strip()
            return (1, _Backwards(text) if backwards else text) if text else _LAST
        return _LAST if math.isnan(number) else (0, -number if backwards else number)

    is_own = field in OWN_FIELDS
    numbers, values = _own_field(tables, field) if is_own else tables.metadata.column(field)
    return dict(zip(numbers[::-1].tolist(), map(rank, reversed(values)), strict=True))


def _keywords(transaction: Transaction) -> Keywords:
    """The keywords. A migration empties their table, so a read-only handle fills it in memory."""
    if next(Keywords(transaction).table.keys(), None) is None:
        transaction = transaction.amended(_fill_keywords)
    return Keywords(transaction)


def _fill_keywords(transaction: Transaction) -> None:
    tables, keywords = SongTables(transaction), Keywords(transaction)
    for _, numbers in groupby(list(tables.records.keys()), lambda number: number // CHUNK_SONGS):
        keywords.update({number: tables.song(number) for number in numbers})


def _own_field(tables: SongTables, field: str) -> tuple[NDArray[np.int64], list[str]]:
    """The number of every song, and its id or title. They are kept until the songs change."""

    def read() -> tuple[NDArray[np.int64], list[str]]:
        numbers, values = [], []
        for number, stored in tables.records.items():
            record = SongRecord(*stored)
            numbers.append(number)
            values.append(record.id if field == "id" else record.title or record.id)
        return np.array(numbers, np.int64), values

    return tables.transaction.remembered((tables.records.name, field), read)


def _or_any_part(test: Test) -> Test:
    """Let `test` pass text such as "Lennon; McCartney" if it passes any one of the values."""

    def passes(value: Value) -> bool:
        parts = value.split(";") if isinstance(value, str) and ";" in value else ()
        return test(value) or any(test(part.strip()) for part in parts)

    return passes


def _comparable(field: str, value: Value) -> Value:
    """A value as `where` compares it: the number that text spells, or else the text folded."""
    if not isinstance(value, str):
        return value
    if (number := number_in(value)) is not None:
        return number
    text = fold(value)
    key = _KEY.fullmatch(text.translate(_ACCIDENTALS)) if field.lower() == "key" else None
    return text if key is None else f"{key[1]} {mode_name(key[2])}"
