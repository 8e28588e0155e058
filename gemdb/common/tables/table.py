"""Tables of numbers, which may also have columns of dates and of text."""

import math
import re
import unicodedata
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import compress, count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables.cells import (
    HEAD_ROWS,
    MAX_TABLE_BYTES,
    SEPARATORS,
    Row,
    check_width,
    lines_of,
    rows_of,
    text_of,
)
from gemdb.common.tables.header import column_kinds, find_header
from gemdb.common.tables.numbers import Kind, decimal_mark, marks_of, number_of
from gemdb.errors import InputError

# A cell takes a digit and a separator, so a table has more only once its short rows are padded.
MAX_CELLS = MAX_TABLE_BYTES // 2
# A wide table shows what its columns hold in fewer rows: enough for so many cells, if not too few.
_HEAD_CELLS, _FEWEST_HEAD_ROWS = 20_000, 10
_HEAD_CHARACTERS = 300  # As much of a line as it takes to see its separator.
_EMPTY_ROW = re.compile(r'\n[\t;|, "]+[\r\n]')
_DASH_BELOW_NAME = re.compile(r'[^\r\n]+[\r\n]+(-|"")[\r\n]+[-\d]')
_R_TABLE = re.compile(r'"[^\r\n]+[\r\n]+"1"')  # R numbers its rows, and gives that column no name.
_TOTAL_ROW = re.compile(r'[\r\n][\t;|, "]*((grand )?totals?|sum|summe|gesamt):?"?[\t;|,].*\Z', re.I)


class InputTable(ABC):
    """Columns of one length. Methods take a column by its position, from 0.

    Attributes:
        names: The header, or nothing if the table has none.
        kinds: What each column holds.
        notes: What was left out or guessed in reading, for the user.
        lists: The columns with a list of numbers in each cell.
        times: The columns whose type shows that they hold times, whatever their names.
        may_be_one_column: Whether its rows, such as `60,5`, could each be one number.
    """

    names: list[str]
    kinds: list[Kind]
    notes: list[str]
    lists: Sequence[int] = ()
    times: Sequence[int] = ()
    may_be_one_column = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """The cells of `columns`, shape (rows, columns). NaN is a missing value."""

    @abstractmethod
    def texts(self, column: int) -> list[str]:
        """The cells of `column` as they are written."""

    @abstractmethod
    def fault(self, reason: str, row: int) -> InputError:
        """An error that says where in the file the `row` is."""

    def finite_numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        """As `numbers`, but infinity is refused."""
        values = self.numbers(columns)
        if (infinite := np.isinf(values)).any():
            raise self.fault("a number is infinite", int(infinite.any(axis=1).argmax()))
        return values

    def list_cells(self, column: int) -> list[NDArray[np.float64]]:
        """The numbers in each cell of one of the `lists`. NaN is a missing value."""
        raise NotImplementedError

    def check_no_empty_rows(self) -> None:  # noqa: B027
        """Refuse empty rows between the others, since each may stand for a missing sample."""


class CsvTable(InputTable):
    """CSV and its kin. The first rows show the layout, and the rest must keep to it.

    Args:
        text: The whole table.
        header: Whether it has a header, if that is known.
        decimal: Its decimal mark, "." or ",", if that is known.
        one_column: Whether a row such as `60,5` is known to be one number.

    >>> CsvTable("Time;Hz\\n0,5;1.046,5").numbers([0, 1]).tolist()
    [[0.5, 1046.5]]
    """

    def __init__(
        self,
        text: str,
        *,
        header: bool | None = None,
        decimal: str | None = None,
        one_column: bool = False,
    ):
        self.notes = []
        text = text.rstrip("\r\n\x1a " + SEPARATORS)
        if total := _TOTAL_ROW.search(text, max(text.rfind("\n"), text.rfind("\r"), 0)):
            text = text[: total.start()].rstrip()
            self.notes.append(f"the row {total[1]!r} was left out")
        self._text = unicodedata.normalize("NFC", text)
        self._separator = self._find_separator(decimal, one_column)
        head = list(self._head())
        self.names, self.units, start = find_header(head, header)
        if self._separator == " " and self.names[:1] == [""]:  # The # of `# time hz`.
            del self.names[0]
        if start == len(head):
            raise InputError("no rows of numbers")
        self._first_line, head = head[start].line, head[start:]
        self._refuse_second_header()
        if len(head[0].cells) == len(self.names) + 1 > 1 and _R_TABLE.match(text):
            self.names.insert(0, "")
        self.kinds = column_kinds(head)
        if len(self.names) == 1 and _DASH_BELOW_NAME.match(text):
            reason = "this may be a missing sample or part of the header; write NaN, or delete it"
            raise InputError(reason, line=self._first_line)
        self._decimal = decimal or self._find_decimal_mark(head)
        line_ends = self._text.count("\n") + self._text.count("\r") - self._text.count("\r\n")
        self._lines: Sequence[int] = range(self._first_line, line_ends + 2)
        # numpy reads a regular table quickly. Any other is read cell by cell when it is asked for.
        self._values = self._read_numbers()
        if self._values is None:
            self._lines = self._scan()
        self.kinds += ["empty"] * (len(self.names) - len(self.kinds))

    def __len__(self) -> int:
        return len(self._lines)

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        if self._values is not None and all(self.kinds[i] == "number" for i in columns):
            is_all = list(columns) == list(range(self._values.shape[1]))
            return self._values if is_all else self._values[:, columns]
        if len(self) * len(columns) > MAX_CELLS:
            raise InputError(f"{len(self):,} rows of up to {len(columns):,} cells are too many")
        values = array("d")
        for line, cells in self._rows():
            try:
                values.extend(
                    [
                        number_of(cells[i], self._decimal) if i < len(cells) else math.nan
                        for i in columns
                    ]
                )
            except ValueError as error:
                raise InputError(str(error), line=line) from None
        return np.frombuffer(values).reshape(-1, len(columns))

    def texts(self, column: int) -> list[str]:
        cells: Any = None
        if self._values is not None:
            cells = self._load(self._text, ndmin=1, dtype=object, usecols=column)
        if cells is None:
            cells = (row.cells[column] if column < len(row.cells) else "" for row in self._rows())
        return list(map(cache(text_of), cells))

    def fault(self, reason: str, row: int) -> InputError:
        return InputError(reason, line=self._lines[row])

    def check_no_empty_rows(self) -> None:
        if isinstance(self._lines, range):
            return
        steps = np.diff(self._lines)
        if len(skips := np.flatnonzero(steps > steps.min(initial=MAX_CELLS))):
            raise InputError(
                "an empty line may be a missing sample; write NaN there, or delete the line",
                line=self._lines[skips[0]] + 1,
            )

    def _find_separator(self, decimal: str | None, one_column: bool) -> str:
        """The separator under which the first rows have the most digits in numbers."""
        head = islice(filter(str.strip, lines_of(self._text)), HEAD_ROWS)
        lines = [line[:_HEAD_CHARACTERS].rstrip("\r\n") for line in head]
        if self._is_one_column(lines, one_column or decimal == ","):
            # pandas writes a gap as "". Above a name, that is only an empty row.
            self._text = re.sub(r'""(?=[\r\n]+([^a-zA-Z\s]|\Z)|\Z)', "NaN", self._text)
            return "\t"
        self.may_be_one_column &= not decimal
        body = lines[len(lines) // 2 :]

        def digits(separator: str) -> int:
            cells = []
            for line in body:
                whole = -1 if len(line) == _HEAD_CHARACTERS else None  # Its last cell is partial.
                cells += [cell for row in rows_of([line], separator) for cell in row.cells[:whole]]
            numbers = list(filter(marks_of, cells))
            # In a row such as `Route 66,5`, the space is part of a name.
            is_in_a_name = separator == " " and "," in "".join(body[:1]) and numbers != cells
            if is_in_a_name or separator not in "".join(body):
                return 0
            return sum(map(str.isdigit, "".join(numbers)))

        # If no cell is a number, a separator that occurs in the rows gives the better error.
        present = [mark for mark in SEPARATORS if mark in "".join(body)]
        return max([*(present or "\t"), " "], key=digits)

    def _find_decimal_mark(self, head: list[Row]) -> str:
        def cells(rows: Iterable[Row], *kinds: Kind) -> Iterator[str]:
            is_wanted = [kind in kinds for kind in self.kinds]
            return (cell for row in rows for cell in compress(row.cells, is_wanted))

        has_marks = any(mark in self._text for mark in {".", ",", '"'} - {self._separator})
        return decimal_mark(
            cells(self._rows(), "number", "empty") if has_marks else (),
            self._separator,
            has_whole=any(cell.strip(" -0").isdecimal() for cell in cells(head, "number")),
        )

    def _is_one_column(self, lines: list[str], is_known: bool) -> bool:
        """Whether each line is one number, although a comma or a space in it could split it.

        If the table leaves that open, the answer is no, and `may_be_one_column` is set.
        """
        numbers = [line.strip() for line in lines if marks_of(line)]
        title = next((line for line in reversed(lines) if not marks_of(line)), "")
        if not numbers or any(
            re.search(r"\d", line) and not marks_of(line) for line in lines[len(lines) // 2 :]
        ):
            return False
        if not all(re.search("[, ]", line) for line in numbers):
            return "," not in title or not re.search(",", "".join(numbers))
        if "," in title:
            return False
        is_pairs = all(
            re.fullmatch(r"[-+]?[\d.]+,\d+", line) and "," in marks_of(line) for line in numbers
        )
        # `1,5` and `2,7` below a header may be row numbers and samples, but `60,05` is one number.
        is_counted = all(line.startswith(f"{i},") for i, line in enumerate(numbers[1:], 1))
        is_padded = any(re.search(r"[, ]0\d", line) for line in numbers)
        self.may_be_one_column = is_pairs and not (
            is_known or is_padded or (bool(title) and not is_counted)
        )
        return is_known or is_padded or (is_pairs and not self.may_be_one_column)

    def _refuse_second_header(self) -> None:
        """Refuse a header of numbers, such as years, that comes again where files were joined."""
        if not any(map(marks_of, self.names)) or all(map(marks_of, self.names)):
            return
        lines = lines_of(self._text)
        *_, header = filter(str.strip, islice(lines, self._first_line - 1))
        if header.strip("\r\n" + SEPARATORS) and header in lines:
            raise InputError(f"the header {header.strip()[:40]!r} comes again; delete it there")

    def _head(self) -> Iterator[Row]:
        cells = 0
        rows = islice(rows_of(lines_of(self._text), self._separator), HEAD_ROWS)
        for number, row in enumerate(rows, 1):
            yield row
            cells += len(row.cells)
            if cells > _HEAD_CELLS and number >= _FEWEST_HEAD_ROWS:
                return

    def _rows(self) -> Iterator[Row]:
        rows = rows_of(lines_of(self._text), self._separator, strict_after=self._first_line - 1)
        return (row for row in rows if row.line >= self._first_line)

    def _read_numbers(self) -> NDArray[np.float64] | None:
        """All the cells, if the rows have one length and no empty line lies between them.

        A column of text or dates only keeps its place, with values that mean nothing.
        """
        others = {i: len for i, kind in enumerate(self.kinds) if kind != "number"}
        # Among spaces, numpy and the csv module take quotation marks differently.
        if "empty" in self.kinds or (others and (self._separator == " " or ' "' in self._text)):
            return None
        text, is_plain = self._text, self._decimal == "."
        if not is_plain and self._separator != "," and "." not in text:
            text, is_plain = text.replace(",", "."), True
        values = self._load(text, ndmin=2, converters=others) if is_plain else None
        if values is None and not _EMPTY_ROW.search(text):
            careful = partial(number_of, decimal="." if is_plain else ",")
            converters = dict.fromkeys(range(len(self.kinds)), careful) | others
            values = self._load(text, ndmin=2, converters=converters)
        is_whole = values is not None and values.shape[1] == len(self.names or self.kinds)
        return values if is_whole else None

    def _load(self, text: str, **options: Any) -> NDArray[Any] | None:
        """What numpy's quick reader makes of the rows, if it finds a good one on every line."""
        with suppress(ValueError):
            rows = np.loadtxt(
                lines_of(text),
                delimiter=self._separator.strip(" ") or None,
                skiprows=self._first_line - 1,
                comments=None,
                quotechar='"',
                **options,
            )
            return rows if len(rows) == len(self._lines) else None
        return None

    def _scan(self) -> Sequence[int]:
        """Return the line of each row, and add the columns that are empty in the first rows."""
        lines, filled = array("q"), set[int]()
        for row in self._rows():
            if self.names:
                check_width(row, len(self.names))
            lines.append(row.line)
            filled.update(compress(count(), row.cells))
        self.kinds += ["empty"] * (max(filled) + 1 - len(self.kinds))
        self.kinds = [
            "number" if k == "empty" and i in filled else k for i, k in enumerate(self.kinds)
        ]
        return lines
