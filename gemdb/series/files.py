"""Series and recordings from files: `.npy`, CSV-like tables, and the UCR archive's TSV."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables import Numbers, read_numbers
from gemdb.common.text import file_errors
from gemdb.errors import InputError
from gemdb.series.inputs import MAX_CHANNELS, matrix_of, samples_of
from gemdb.storage.metadata import Columns

LABEL = "label"
_FIELD_NAMES = {LABEL, "class", "target", "id"}
_TIME_NAME = re.compile(r"(t|time|times|timestamp|seconds|date|datetime)(\W+[a-zµ]+\W*|_m?s)?")
_INDEX_NAMES = {"", "index", "unnamed: 0"}
_UCR_NAME = re.compile(r".*_(train|test)", re.IGNORECASE)


class SeriesFile(NamedTuple):
    """`rows` is a matrix, or a list if their lengths differ."""

    rows: NDArray[np.float32] | list[NDArray[np.float32]]
    metadata: Columns

    def lengths(self) -> set[int]:
        return set(map(len, self.rows)) if isinstance(self.rows, list) else {self.rows.shape[1]}


def read_series(
    path: Path, *, labels: bool | None = None, column: str | None = None, length: int | None = None
) -> SeriesFile:
    """A series in each row, or one in a column. NaN at the end of a row is padding.

    `labels` says whether a table with no header begins each row with its label. If it is None the
    table must show which, with the help of the `length` that the series should have.
    """
    if _is_npy(path):
        return SeriesFile(np.atleast_2d(matrix_of(_array(path), str(path))), {})
    table = read_numbers(path, keep_gaps=True)
    samples = _sample_columns(table)
    if column is not None or len(samples) == 1 or _is_over_time(table, samples):
        return SeriesFile(matrix_of(_channel(table, column, path), str(path))[None], {})
    metadata: Columns = {name or LABEL: list(cells) for name, cells in table.texts.items()}
    for place, name in enumerate(table.header):
        if place not in samples and name not in _INDEX_NAMES:
            metadata[name] = _plain(table.values[:, place])
    values = table.values[:, samples]
    if not table.header:
        if len(values) > 1 and np.array_equal(values[0], np.arange(values.shape[1])):
            raise InputError(
                f"{path}, line {table.lines[0]}: 0, 1, 2... may be a header or a series; "
                "delete the line, or put a header of words above it"
            )
        if not metadata and (_has_labels(values, path, length) if labels is None else labels):
            metadata[LABEL], values = _plain(values[:, 0]), values[:, 1:]
    return SeriesFile(_unpadded(values, table.lines, path), metadata)


def read_recording(path: Path, *, column: str | None = None) -> NDArray[np.float32]:
    """One channel. `column` picks it from a table, by its name or its number from 1."""
    if _is_npy(path):
        return samples_of(_array(path), str(path))
    table = read_numbers(path, keep_gaps=True)
    if len(table.values) == 1 and not table.header and column is None:
        return samples_of(table.values[0], str(path))
    return samples_of(_channel(table, column, path), str(path))


def _is_npy(path: Path) -> bool:
    return path.suffix.lower() in (".npy", ".npz")


def _array(path: Path) -> NDArray[Any]:
    with file_errors(path):
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except (ValueError, EOFError) as error:
            raise InputError(f"{path}: not one array of numbers from numpy.save: {error}") from None


def _sample_columns(table: Numbers) -> list[int]:
    """The columns that are not an index, a time or a field."""
    if not table.header:
        return list(range(table.values.shape[1]))
    names = {
        place: name
        for place, name in enumerate(table.header)
        if name not in _INDEX_NAMES | _FIELD_NAMES and not _TIME_NAME.fullmatch(name)
    }
    counted = [place for place, name in names.items() if name.isdecimal()]
    numbered = [place for place, name in names.items() if name[-1].isdigit()]
    return counted or (numbered if 2 * len(numbered) > len(names) else list(names))


def _is_over_time(table: Numbers, samples: list[int]) -> bool:
    """Whether the rows are moments, and the columns a few channels."""
    if len(samples) > MAX_CHANNELS:
        return False
    if not table.header:
        return len(table.values) > MAX_CHANNELS and bool((np.diff(table.values[:, 0]) > 0).all())
    is_timed = any(map(_TIME_NAME.fullmatch, (*table.header, *table.texts)))
    return is_timed or not any(table.header[place][-1].isdigit() for place in samples)


def _channel(table: Numbers, column: str | None, path: Path) -> NDArray[np.float64]:
    names = table.header or [str(place + 1) for place in range(table.values.shape[1])]
    places = _sample_columns(table)
    if column is not None:
        places = [place for place, name in enumerate(names) if name == column.strip().lower()]
    if len(places) != 1:
        problem = "a series has one channel" if column is None else f"no one column is {column!r}"
        listed = ", ".join(filter(None, names[:MAX_CHANNELS]))
        listed += ", ..." if len(names) > MAX_CHANNELS else ""
        raise InputError(f"{path}: {problem}; choose among {listed} with --column")
    steps = np.diff(table.lines)
    if (
        len(names) == 1
        and not table.texts
        and len(skips := np.flatnonzero(steps > steps.min(initial=2**62)))
    ):
        raise InputError(
            f"{path}, line {table.lines[skips[0]] + 1}: an empty line may be a missing sample; "
            "write NaN there, or delete the line"
        )
    return table.values[:, places[0]]


def _has_labels(values: NDArray[np.float64], path: Path, length: int | None) -> bool:
    first, rest = values[:, 0], values[:, 1:]
    if (first % 1 != 0).any() or values.shape[1] == length:
        return False
    if _UCR_NAME.fullmatch(path.stem) or rest.shape[1] == length:
        return True
    if len(np.unique(first)) == 1 or not (rest % 1 > 0).any():
        return False
    if path.suffix.lower() == ".tsv":
        return True
    raise InputError(
        f"{path}: only the first column is whole numbers, so it may hold labels; "
        "say which with --labels or --no-labels"
    )


def _unpadded(values: NDArray[np.float64], lines: list[int], path: Path) -> Any:
    present = ~np.isnan(values)
    lengths = present.sum(axis=1)
    is_padded = (present == (np.arange(values.shape[1]) < lengths[:, None])).all(axis=1)
    if len(broken := np.flatnonzero(~is_padded | (lengths == 0))):
        raise InputError(
            f"{path}, line {lines[broken[0]]}: sample {present[broken[0]].argmin() + 1} is "
            "missing; only a recording may have gaps"
        )
    rows = matrix_of(np.where(present, values, 0), str(path), column=False)
    if len(set(lengths)) == 1:
        return rows[:, : lengths[0]]
    return [row[:length] for row, length in zip(rows, lengths, strict=True)]


def _plain(numbers: NDArray[np.float64]) -> list[Any]:
    return [int(number) if number.is_integer() else number for number in numbers.tolist()]
