"""Numbers as people write them, and what kind of thing a cell holds."""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Literal

from gemdb.common.tables.times import DATE
from gemdb.errors import InputError

Kind = Literal["number", "date", "text", "empty"]

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "--undefined--"}
MISSING |= {".", "..", ":"}  # Of FRED and Stata, the World Bank, and Eurostat.
CURRENCY = re.compile(r"(?:^|(?<=^-))[$€£¥] ?(?=-?\d)|(?<=\d) ?[$€£¥]$")
_MARKED_CELLS = 1000  # If so many leave the decimal mark open, more are unlikely to settle it.
# A number, by its decimal mark. The other mark, a space or an apostrophe may group its digits.
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[.,]?\d)(\d*|[1-9]\d?\d?([{other} '’]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})"
        rf"([{mark}]\d*)?(e[-+]?\d+)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
# What stands where a number should, and so must be refused rather than taken for a name or a
# label: a spreadsheet's error, infinity, and a number with a sign or a unit beside it.
_SPOILT = re.compile(
    r"#[^\W\d][\w/]*[!?]|#{3,}|Err:\d+|[-+]?inf(inity)?|[-(<>~$€£¥ ]+\d[\d.,]*\W*"
    r"|-?\d[\d.,]*( ?[-%$€£°*\]]\w?| [^\W\d][\w/]{0,3})|-?\d+[.,]\d+\D+",
    re.IGNORECASE,
)


def number_of(cell: str, decimal: str) -> float:
    """The number in a cell whose decimal mark is `decimal`, NaN if none, or else `ValueError`."""
    try:
        return float(cell if decimal == "." else _with_decimal_point(cell))
    except ValueError:
        cell = _plain(cell)
    if cell.lower() in MISSING:
        return math.nan
    if not _NUMBER[decimal].fullmatch(cell):
        raise ValueError(f"{cell!r} is not a number")
    return float(re.sub(rf"[^-+\deE{decimal}]", "", cell).replace(",", "."))


def lone_number(cell: str) -> float:
    """The number in a cell that has no others to show its decimal mark, or NaN if it has none."""
    return number_of(cell, marks[0]) if (marks := marks_of(cell)) else math.nan


def marks_of(cell: str) -> str:
    """The decimal marks with which a cell is a number: ".", ",", both or neither."""
    cell = _plain(cell)
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(cell))


def kind_of(cell: str) -> Kind:
    cell = _plain(cell)
    if cell.lower() in MISSING:
        return "empty"
    if marks_of(cell):
        return "number"
    return "date" if DATE.match(cell) else "number" if _SPOILT.fullmatch(cell) else "text"


def decimal_mark(cells: Iterable[str], separator: str, *, has_whole: bool) -> str:
    """The decimal mark of a table, which the first of its `cells` with only one reading shows.

    If all are like `1,050`, the mark is a comma between semicolons and otherwise a point, unless
    the table `has_whole` numbers too, as it would if the mark stood between thousands.
    """
    unclear = []
    for cell in islice((cell for cell in cells if "." in cell or "," in cell), _MARKED_CELLS):
        if len(marks := marks_of(cell)) == 1:
            return marks
        unclear += [cell.strip()] if marks else []
    usual = "," if separator == ";" else "."
    if all(usual in cell for cell in unclear) and (separator in ", " or not has_whole):
        return usual
    # A program that writes 950 without decimals would write 1,2 and not 1,200. So 1,200 is whole.
    if not unclear or (separator == "," and has_whole and any(cell[-1] == "0" for cell in unclear)):
        return "."
    raise InputError(
        f"{unclear[0]} may have a decimal mark or a thousands separator; "
        "say which mark is decimal with --decimal . or --decimal ,"
    )


def _with_decimal_point(cell: str) -> str:
    """A cell with a decimal comma, for `float` to read. A point is spoilt, so that it refuses."""
    return cell.replace(".", "point").replace(",", ".")


def _plain(cell: str) -> str:
    """A cell without full-width forms, no-break spaces, the typographic minus or a currency."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip()
    return CURRENCY.sub("", cell)
