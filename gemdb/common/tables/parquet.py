"""Parquet files, as tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables.numbers import Kind, kind_of
from gemdb.common.tables.table import InputTable
from gemdb.errors import InputError, require

_UNNAMED_INDEX = "__index_level_"  # pandas adds the level's number, as in `__index_level_0__`.


class ParquetTable(InputTable):
    """The columns of a Parquet file."""

    def __init__(self, source: Path | bytes):
        self._arrow = arrow = require("pyarrow", extra="parquet")
        parquet = require("pyarrow.parquet", extra="parquet")
        try:
            with (
                arrow.BufferReader(source)
                if isinstance(source, bytes)
                else source.open("rb") as file
            ):
                table = _with_falling_index(parquet.ParquetFile(file).read())
        except (arrow.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"the Parquet file is damaged: {error}") from None
        if not table.num_rows:
            raise InputError("no rows of numbers")
        self.names, self.notes = table.column_names, []
        self.times = [i for i, field in enumerate(table.schema) if self._is_time(field)]
        self._columns = [
            cells.cast("int64") if i in self.times or arrow.types.is_duration(cells.type) else cells
            for i, cells in enumerate(table.columns)
        ]
        if self.times and self.names[self.times[-1]].startswith(_UNNAMED_INDEX):
            self.names[self.times[-1]] = "time"
        self.kinds = [self._kind(column) for column in range(len(self.names))]
        self.lists = [i for i, field in enumerate(table.schema) if "list<" in str(field.type)[:20]]

    def __len__(self) -> int:
        return len(self._columns[0])

    def numbers(self, columns: Sequence[int]) -> NDArray[np.float64]:
        try:
            cast = [self._columns[column].cast("float64", safe=False) for column in columns]
        except self._arrow.ArrowException as error:
            raise InputError(f"a column of samples must hold numbers: {error}") from None
        return np.column_stack([column.to_numpy() for column in cast])

    def texts(self, column: int) -> list[str]:
        return ["" if cell is None else str(cell) for cell in self._columns[column].to_pylist()]

    def fault(self, reason: str, row: int) -> InputError:
        return InputError(f"row {row + 1}: {reason}")

    def list_cells(self, column: int) -> list[NDArray[np.float64]]:
        try:
            if column not in self.lists:
                raise TypeError
            return [np.array(cell.as_py() or [], np.float64) for cell in self._columns[column]]
        except (TypeError, ValueError):
            raise InputError(
                f"the column {self.names[column]!r} must hold lists of numbers"
            ) from None

    def _is_time(self, field: Any) -> bool:
        """Whether a column holds pandas's periods, or is an unnamed index of durations."""
        # Until pandas has registered its types, a period is an integer with a note of its type.
        noted = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
        is_period = getattr(field.type, "extension_name", noted) == "pandas.period"
        is_duration = self._arrow.types.is_duration(field.type)
        return is_period or (is_duration and field.name.startswith(_UNNAMED_INDEX))

    def _kind(self, column: int) -> Kind:
        cells, types = self._columns[column], self._arrow.types
        if cells.null_count == len(cells):
            return "empty"
        numeric = (types.is_integer, types.is_floating, types.is_decimal)
        if any(test(cells.type) for test in numeric):
            return "number"
        return "date" if kind_of(str(cells.drop_null()[0].as_py())) == "date" else "text"


def _with_falling_index(table: Any) -> Any:
    """`table` with a column for an index that counts down, such as years from the newest.

    pandas stores an evenly spaced index only as a range in the file's metadata.
    """
    for index in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["step"] < 0:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == table.num_rows:
                name = str(index["name"] or f"{_UNNAMED_INDEX}0__")
                table = table.append_column(name, [np.array(values)])
    return table
