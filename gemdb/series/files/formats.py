"""The formats that say themselves where their series are: `.npy`, `.npz` and `.ts`."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.typing import NDArray

from gemdb.common.tables import CsvTable
from gemdb.common.tables.cells import lines_of
from gemdb.common.tables.numbers import number_of
from gemdb.common.text import check_size
from gemdb.errors import InputError
from gemdb.series.files.columns import FEW_COLUMNS, LABEL, ReadOptions, TableColumns, values_of
from gemdb.series.files.layouts import Found, Samples, may_be_channels, read_table

MAX_NPZ_BYTES = 8_000_000_000  # Unpacked. Unlike a `.npy` file, an archive is read into memory.


def read_npy(source: Path | bytes, options: ReadOptions, *, recording: bool) -> Found:
    """The series in an array. A file is mapped and not copied, and a pickle is never loaded."""
    with _saved_by_numpy():
        if isinstance(source, bytes):
            values = np.lib.format.read_array(io.BytesIO(source), allow_pickle=False)
        else:
            values = np.lib.format.open_memmap(source, mode="r")
    return _series_in(values, options, recording)


def read_npz(source: Path | bytes, name: str, options: ReadOptions, *, recording: bool) -> Found:
    """The series in an archive of arrays, in which `options.columns` names those of the samples.

    By default they are in the one array with the most axes. An array with a value for each
    series, or one value for all, is metadata.
    """
    arrays = _arrays_of(source, name)
    chosen = [each.lower() for each in options.columns or options.channels_among(arrays)]
    axes = {key: array.squeeze().ndim for key, array in arrays.items() if _is_numeric(array)}
    likely = [key for key in axes if axes[key] == max(axes.values())]
    if not (chosen or len(likely) == 1) or not arrays.keys() >= set(chosen):
        raise InputError(f"choose the array of samples among {', '.join(arrays)} with --column")
    chosen = chosen or likely
    values = arrays[chosen[0]]
    if len(chosen) > 1:
        if values.ndim > 2 or any(arrays[key].shape != values.shape for key in chosen):
            raise InputError("channels need one shape: (length,) or (series, length)")
        values = np.stack([np.atleast_2d(arrays[key]) for key in chosen], axis=-1)
        options = replace(options, channels=len(chosen))
    series = _series_in(values, options, recording).series
    metadata, unused = {}, []
    for key in (key for key in arrays if key not in chosen):
        cells = arrays[key].squeeze()
        if cells.shape in ((), (len(series),)) and (_is_numeric(cells) or cells.dtype.kind in "US"):
            metadata[key] = [_value_of(cell) for cell in np.resize(cells, len(series)).tolist()]
        else:
            unused.append(key)
    notes = [f"samples from array {', '.join(chosen)}"]
    notes += [f"not used: {', '.join(unused)}"] if unused else []
    return Found(series, metadata, notes=notes, channel_names=chosen)


def _arrays_of(source: Path | bytes, name: str) -> dict[str, NDArray[Any]]:
    """The arrays of a `.npz` file, by their names in lower case. A pickle is never loaded."""
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    arrays = {}
    with _saved_by_numpy(), ZipFile(file) as archive:
        check_size(sum(each.file_size for each in archive.infolist()), name, limit=MAX_NPZ_BYTES)
        for member in archive.namelist():
            key = member.removesuffix(".npy").lower()
            if key in arrays:  # As with `X` and `x`.
                raise InputError(f"two arrays are named {key!r}")
            with archive.open(member) as stream:
                arrays[key] = np.lib.format.read_array(stream, allow_pickle=False)
    return arrays


@contextmanager
def _saved_by_numpy() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, RuntimeError, BadZipFile, zlib.error) as error:
        if "object" in str(error).lower():
            raise InputError(
                "an array holds Python objects, which are unsafe to load; save labels with "
                ".astype(str), and pad series of unequal lengths with NaN"
            ) from None
        raise InputError(f"not as numpy.save or numpy.savez writes it: {error}") from None


def _is_numeric(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "biuf"


def _value_of(cell: Any) -> Any:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else cell


def _series_in(values: NDArray[Any], options: ReadOptions, recording: bool) -> Found:
    if not _is_numeric(values) or not values.size or not 0 < values.ndim <= 3:
        raise InputError(f"an array of {values.dtype} with shape {values.shape} holds no series")
    if values.size == max(values.shape):
        return Found(values.reshape(1, -1, 1), {})
    if values.ndim == 3:
        sides = values, values.swapaxes(1, 2)  # tslearn has the channels last, and aeon second.
        fitting = [each for each in sides if each.shape[2] in (1, options.channels)]
        fitting += [each for each in sides if each.shape[1] == options.length]
        fitting += [each for each in sides if each.shape[2] <= FEW_COLUMNS < each.shape[1]]
        if not fitting:
            raise InputError(f"either side of {values.shape} may be the channels; give --length")
        return Found(fitting[0], {})
    if options.layout == "channels" or (values.shape[1] == options.channels and not options.layout):
        return Found(values[None], {})
    is_expected = options.channels or values.shape[1] == options.length
    if not options.layout and (recording or (may_be_channels(*values.shape) and not is_expected)):
        raise InputError(
            f"the array has shape {values.shape}; say what it holds with --layout channels "
            "(a channel a column), --layout rows or --layout columns (a series each)"
        )
    return Found((values.T if options.layout == "columns" else values)[..., None], {})


def read_ts(text: str) -> Found:
    """The format of the UCR and UEA archives: a series a line, with a colon after each channel."""
    tags: dict[str, str] = {}
    series, labels = [], []
    for number, line in enumerate(map(str.strip, lines_of(text)), 1):
        if not line or line[0] in "#%":
            continue
        if "@data" not in tags:
            tag, value, *_ = *line.lower().split(), ""
            tags[tag] = value
            continue
        if "@attribute" in tags:
            raise InputError("ARFF and .tsf are not read; use the .ts or TSV form of the data")
        is_timed = tags.get("@timestamps") == "true"
        parts = re.split(r"(?<=\))\s*:", line) if is_timed else line.split(":")
        if "true" in (tags.get("@classlabel"), tags.get("@targetlabel")):
            labels.append(parts.pop().strip())
        try:
            channels = [_timed(part) if is_timed else _plain(part) for part in parts]
        except ValueError as error:
            raise InputError(getattr(error, "reason", str(error)), line=number) from None
        if len(set(map(len, channels))) != 1:
            raise InputError("a series needs channels of one length, then any label", line=number)
        series.append(np.column_stack(channels))
    if not series:
        raise InputError("no series follow a line @data")
    return Found(series, {LABEL: values_of(labels)} if labels else {})


def _plain(channel: str) -> Samples:
    return np.array([number_of(cell, ".") for cell in channel.split(",")])


def _timed(channel: str) -> Samples:
    """The samples in `(time,value),(time,value)`, which is a table of two columns."""
    table = CsvTable("\n".join(["time,value", *re.findall(r"\((.*?)\)", channel)]), decimal=".")
    return read_table(TableColumns(table, ReadOptions()), "", recording=True).series[0][:, 0]
