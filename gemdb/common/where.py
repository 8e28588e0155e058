"""`where` as it is typed, such as `year>=1980`, for the command line and the HTTP API."""

import math
import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from gemdb.errors import InputError

OWN_FIELDS = ("id", "title")  # Every song has these, beside the fields of its metadata.

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_TYPED = re.compile(r"([^<>=!]+)(<=|>=|<|>|=)(.+)", re.DOTALL)
_NUMBER = re.compile(r"[+-]?\d{1,18}(\.\d+)?([eE][+-]?\d{1,2})?")
_DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")


def parse_where(typed: Iterable[str], database: Any) -> dict[str, list[Any]]:
    """Turn what a user typed into the `where` of a query.

    Args:
        typed: Texts such as `artist=Abba`, `year>=1980` or `year=1980..1989`. All fields must
            pass. A field passes if it has any of its values after `=`, or meets all its limits.
        database: Songs, series or recordings. A field that none of them has is refused as a slip.
    """
    where: dict[str, list[Any]] = {}
    limits: dict[str, list[Limit]] = {}
    for each in typed:
        parts = _TYPED.fullmatch(each.strip())
        if parts is None:
            raise InputError(
                f"where takes FIELD=VALUE, FIELD=LOW..HIGH or FIELD>=LOW, not {each!r}; "
                "in a shell, put quotes around one that has < or >"
            )
        name, sign, text = (part.strip() for part in parts.groups())
        field = known_field(name, database)
        if sign == "=":
            where.setdefault(field, []).extend(_readings(text))
        elif (limit := _limit_in(text)) is None:
            raise InputError(f"{each!r} needs a number, or a date such as 1980-12-31")
        else:
            limits.setdefault(field, []).append(Limit(sign, limit))
    for field, some in limits.items():
        where.setdefault(field, []).append(WithinLimits(some))
    return where


def known_field(name: str, database: Any) -> str:
    """The field that a user means by `name`. Those from a table's header are in lower case."""
    for field in name, name.lower():
        if _has_field(database, field):
            return field
    raise InputError(f"nothing has the field {name!r}; `gemdb list --json` shows the fields")


def _has_field(database: Any, field: str) -> bool:
    anything = {field: lambda _: True}
    if hasattr(database, "browse"):
        return field in OWN_FIELDS or database.browse(where=anything, count=0).total > 0
    if hasattr(database, "select"):
        return len(database.select(anything)) > 0
    return any(field in database.metadata(name) for name in database)


class Limit(NamedTuple):
    """A `sign` such as "<=", and the number or date on its right."""

    sign: str
    bound: float | str

    def admits(self, value: object) -> bool:
        """A date is compared as far as the bound goes: by its day, its month or its year."""
        compare = _COMPARISONS[self.sign]
        if isinstance(self.bound, str):
            date = _DATE.match(str(value))
            return date is not None and compare(date[0][: len(self.bound)], self.bound)
        number = number_in(value)
        if number is None and (date := _DATE.match(str(value))):
            number = int(date[0][:4])
        return number is not None and compare(number, self.bound)


class WithinLimits:
    """A test for `where`, which passes the values that all `limits` admit."""

    def __init__(self, limits: list[Limit]):
        self.limits = limits

    def __call__(self, value: object) -> bool:
        return all(limit.admits(value) for limit in self.limits)


def number_in(value: object) -> float | None:
    """The number that a value is, or that it spells in digits. None if there is none."""
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else None
    spelt = _NUMBER.fullmatch(value.strip())
    return None if spelt is None else float(spelt[0]) if any(spelt.groups()) else int(spelt[0])


def number_or_text(text: str) -> float | str:
    """The number that `text` is, if Python would write it so; else the text, as for `007`."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text and math.isfinite(number):
                return number
    return text


def _readings(text: str) -> list[Any]:
    """All that the text after `=` may stand for: itself, a number, a truth value or a range."""
    readings: list[Any] = [text]
    readings.append({"true": True, "false": False}.get(text.lower(), number_or_text(text)))
    low, _, high = map(_limit_in, text.partition(".."))
    if low is not None and high is not None:
        readings.append(WithinLimits([Limit(">=", low), Limit("<=", high)]))
    return readings


def _limit_in(text: str) -> float | str | None:
    return text.strip() if _DATE.fullmatch(text.strip()) else number_in(text)
