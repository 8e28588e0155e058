"""Series and recordings from files or pasted text: tables, `.npy`, `.npz`, `.ts` and Parquet."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.display import count
from gemdb.common.tables import CsvTable, InputTable
from gemdb.common.tables.cells import MAX_TABLE_BYTES, table_text
from gemdb.common.tables.parquet import ParquetTable
from gemdb.common.text import check_size, file_errors
from gemdb.errors import InputError, reading
from gemdb.series.files.columns import ReadOptions, TableColumns
from gemdb.series.files.formats import read_npy, read_npz, read_ts
from gemdb.series.files.layouts import Found, read_table
from gemdb.storage.metadata import Columns

__all__ = ["ReadOptions", "SeriesFile", "read_recordings", "read_series"]

_START_BYTES = 300  # Enough to see the name of the first file in an archive.
_NPY, _PARQUET, _NPZ = b"\x93NUM", b"PAR1", re.compile(rb"PK\x03\x04.*\.npy", re.DOTALL)
_FILE_NAME = re.compile(r"(?i)[^\r\n]{1,4096}\.(csv|tsv|txt|ts|npy|npz|parquet)")
_TS_START = re.compile(r"(\s*+[#%][^\r\n]*+)*+\s*+@[a-zA-Z]")  # Any comments, and then a tag.


class SeriesFile(NamedTuple):
    """What was read from a file.

    Attributes:
        rows: Shape (n, length) or (n, length, channels), or a list if the lengths differ.
            Text is read as float64, and a `.npy` file keeps its type.
        metadata: By field, a value for each series.
        names: What tells the series apart: an id, a column's name, or else a number from 0.
        notes: What each column was taken for, and what was left out.
        channel_names: The name of each channel, in lower case, if there are several with names.
    """

    rows: NDArray[Any] | list[NDArray[Any]]
    metadata: Columns
    names: list[str]
    notes: list[str]
    channel_names: list[str] | None = None

    @property
    def channels(self) -> int:
        return 1 if self.rows[0].ndim == 1 else self.rows[0].shape[1]

    def fields(self, number: int) -> dict[str, Any]:
        """The metadata of one series, by its position in `rows`."""
        return {field: values[number] for field, values in self.metadata.items()}

    def lengths(self) -> set[int]:
        return set(map(len, self.rows)) if isinstance(self.rows, list) else {self.rows.shape[1]}

    def summary(self) -> str:
        """How many series there are, how long, the range of their values, and the `notes`."""
        parts = self.rows if isinstance(self.rows, list) else [self.rows]
        low = np.fmin.reduce([np.fmin.reduce(part, axis=None) for part in parts])
        high = np.fmax.reduce([np.fmax.reduce(part, axis=None) for part in parts])
        missing = sum(int(np.isnan(part).sum()) for part in parts if np.isnan(part.min()))
        shortest, longest = min(self.lengths()), max(self.lengths())
        size = f"{shortest:,} to " if shortest < longest else ""
        size += count(longest, "sample")
        if self.channels > 1:
            size += f" in {self.channels} channels"
        said = f"{len(self.rows):,} series of {size}, values {low:.10g} to {high:.10g}"
        if missing:
            said += f", {missing:,} missing"
        fields = [f"metadata: {', '.join(self.metadata)}"] if self.metadata else []
        return "; ".join([said, *self.notes, *fields])


def read_series(source: Path | str | bytes, *, name: str = "text", **options: Any) -> SeriesFile:
    """Read series, which have no gaps. NaN at the end of one is padding.

    Args:
        source: A `Path`, a file's bytes, or text. A string is never opened as a file.
        name: What errors call bytes or text. A name such as `A_TRAIN.tsv` implies labels.
        **options: Any of the fields of `ReadOptions`, for what the file itself leaves open.

    >>> read_series("id,day,kg\\na,2,71.5\\na,1,72\\nb,1,60\\nb,2,61").rows.tolist()
    [[72.0, 71.5], [60.0, 61.0]]
    """
    return _read(source, name, ReadOptions(**options), recording=False)


def read_recordings(
    source: Path | str | bytes, *, name: str = "text", **options: Any
) -> SeriesFile:
    """Read long recordings, most often one, in which NaN is a gap. See `read_series`."""
    return _read(source, name, ReadOptions(**options), recording=True)


def _read(
    source: Path | str | bytes, name: str, options: ReadOptions, recording: bool
) -> SeriesFile:
    name = str(source) if isinstance(source, Path) else name
    with reading(name), file_errors(name), np.errstate(invalid="ignore"):
        found = _find_series(source, name, options, recording)
        names = list(found.names or map(str, range(len(found.series))))

        def fault(reason: str, number: int) -> InputError:
            return InputError(f"series {names[number]}: {reason}" if len(names) > 1 else reason)

        rows = _checked(found.series, found.fault or fault, recording)
    channels = list(found.channel_names)
    are_names = len(set(channels)) == len(channels) > 1 and all(channels)
    return SeriesFile(
        rows, found.metadata, names, list(found.notes), channels if are_names else None
    )


def _find_series(
    source: Path | str | bytes, name: str, options: ReadOptions, recording: bool
) -> Found:
    """Tell the format from the content, and read it."""

    def of_table(table: InputTable, *notes: str) -> Found:
        found = read_table(TableColumns(table, options), name, recording=recording)
        return found._replace(notes=[*notes, *table.notes])

    notes = []
    if isinstance(source, str):
        check_size(len(source), name, limit=MAX_TABLE_BYTES)
        if _FILE_NAME.fullmatch(source):
            raise InputError("no rows of numbers; to read a file by name, give a pathlib.Path")
        text = source if source.isascii() else source.encode(errors="replace").decode("utf-8-sig")
    else:
        start = source[:_START_BYTES] if isinstance(source, bytes) else _start(source)
        if start.startswith(_PARQUET):
            return of_table(ParquetTable(source))
        if _NPZ.match(start):
            return read_npz(source, name, options, recording=recording)
        if start.startswith(_NPY) or name.lower().endswith((".npy", ".npz")):
            return read_npy(source, options, recording=recording)
        text, encoding = table_text(source, options.encoding, name)
        notes = [f"text read as {encoding.name}"] if encoding.guessed else []
    if _TS_START.match(text):
        return read_ts(text)
    if wrapped := re.fullmatch(r"\s*[\w.]+\((\[.*\])[^]]*\)\s*", text, re.DOTALL):
        text = wrapped[1]  # As in `array([1, 2], dtype=int8)`.
    if re.match(r"\s*\[[\s\[]*[-\d.]", text):  # Lists, as Python and JSON print them.
        if re.match(r"\s*\[\s*\[\s*\[", text):
            raise InputError("lists of series with channels are not read; use .ts or .npy")
        text = re.sub(r"\][\s,\]]*", "\n", " ".join(text.split())).replace("[", "")
    return of_table(CsvTable(text, header=options.header, decimal=options.decimal), *notes)


def _start(path: Path) -> bytes:
    if path.is_dir():
        raise InputError(f"this is a folder; give the files in it, as in {path / '*.csv'}")
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _checked(series: Any, fault: Callable[[str, int], InputError], recording: bool) -> Any:
    """Drop the padding and the axis of a single channel, and refuse what cannot be stored."""
    if isinstance(series, list) or not np.isfinite([series.min(), series.max()]).all():
        series = list(series)
        for number, each in enumerate(series):
            if each.shape[1] != series[0].shape[1]:
                raise fault(f"{count(each.shape[1], 'channel')}, not {series[0].shape[1]}", number)
            if np.isinf(each).any():
                raise fault(f"sample {np.isinf(each).any(axis=1).argmax() + 1} is infinite", number)
            missing = np.isnan(each)
            if missing.all():
                raise fault("there are no samples", number)
            if not recording:
                series[number] = each = each[: len(each) - missing.all(axis=1)[::-1].argmin()]
                if np.isnan(each).any():
                    gap = missing.any(axis=1).argmax() + 1
                    raise fault(f"sample {gap} is missing; only a recording may have gaps", number)
        if len(set(map(len, series))) > 1:
            return [each[:, 0] if each.shape[1] == 1 else each for each in series]
        series = np.stack(series) if len(series) > 1 else series[0][None]
    return series[..., 0] if series.shape[2] == 1 else series
