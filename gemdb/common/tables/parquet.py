"""Parquet files, as tables."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables.numbers import Kind, kind_of
from gemdb.common.tables.table import InputTable
from gemdb.errors import InputError, require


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
                table = parquet.ParquetFile(file).read()
        except (arrow.ArrowException, OSError) as error:
            raise InputError(f"the Parquet file is damaged: {error}") from None
        if not table.num_rows:
            raise InputError("no rows of numbers")
        is_duration = arrow.types.is_duration
        self._columns = [c.cast("int64") if is_duration(c.type) else c for c in table.columns]
        self.names, self.notes = table.column_names, []
        if self.names[-1].startswith("__index") and is_duration(table.schema[-1].type):
            self.names[-1] = "time"  # The index of a pandas table, which had no name.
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

    def _kind(self, column: int) -> Kind:
        cells, types = self._columns[column], self._arrow.types
        if cells.null_count == len(cells):
            return "empty"
        numeric = (types.is_integer, types.is_floating, types.is_decimal)
        if any(test(cells.type) for test in numeric):
            return "number"
        return "date" if kind_of(str(cells.drop_null()[0].as_py())) == "date" else "text"
