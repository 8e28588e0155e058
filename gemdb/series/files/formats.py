"""The formats that say themselves where their series are: `.npy` and `.ts`."""

import io
import re
from pathlib import Path

import numpy as np

from gemdb.common.tables import CsvTable
from gemdb.common.tables.cells import lines_of
from gemdb.common.tables.numbers import number_of
from gemdb.errors import InputError
from gemdb.series.files.columns import FEW_COLUMNS, LABEL, ReadOptions, TableColumns, values_of
from gemdb.series.files.layouts import Found, Samples, read_table


def read_npy(source: Path | bytes, options: ReadOptions, *, recording: bool) -> Found:
    """The series in an array. A file is mapped and not copied, and a pickle is never loaded."""
    try:
        if isinstance(source, bytes):
            values = np.lib.format.read_array(io.BytesIO(source), allow_pickle=False)
        else:
            values = np.lib.format.open_memmap(source, mode="r")
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"not one array of numbers from numpy.save: {error}") from None
    if values.dtype.kind not in "biuf" or not values.size or not 0 < values.ndim <= 3:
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
    if recording and not options.layout:
        raise InputError(
            f"the array has shape {values.shape}; say what it holds with --layout channels "
            "(a channel a column), --layout rows or --layout columns (a recording each)"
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
