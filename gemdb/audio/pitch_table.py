"""Pitch tracks that other programs saved: `.pv` files, and tables of time and frequency."""

import re
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.decode import MAX_SECONDS
from gemdb.audio.pitch import FRAME_RATE, PitchTrack
from gemdb.common.tables import CsvTable
from gemdb.common.tables.cells import table_text
from gemdb.common.tables.header import role_of
from gemdb.errors import InputError, reading
from gemdb.music.melody import HIGHEST_MIDI, midi_of

PV_RATE = 31.25  # Frames a second in a `.pv` file, as in the MIR-QBSH corpus.
_MIN_CONFIDENCE = 0.5  # CREPE and its like give a frequency for silence too.
_LONGEST_STEP = 0.1  # Seconds between rows. Any longer, and short notes fall between them.
_MOST_ROWS_A_SECOND = 1000  # No tracker writes more, so a longer table is refused unread.
_LOWEST_HUM_HZ = 75.0  # Nobody hums lower, so smaller values with no unit are MIDI numbers.

_TIME = r"time|^t\b|sec|\bm?s\b"
_HZ = r"hz|freq|f0"
_MIDI = r"midi|semitone|note"
_CONFIDENCE = r"conf|prob|periodicity|voic"

Column = NDArray[np.float64]


def read_pitch_table(data: bytes, name: str) -> PitchTrack:
    """Read one MIDI pitch a line, or rows of time, pitch and perhaps confidence.

    Args:
        data: The file's content.
        name: Its name, for errors. A name that ends in ".pv" means that there is one column.

    Returns:
        The pitches, at `PV_RATE` frames a second for one column, and otherwise at `FRAME_RATE`.
    """
    with reading(name):
        check_length(max(data.count(b"\n"), data.count(b"\r")) / _MOST_ROWS_A_SECOND)
        table = CsvTable(table_text(data, name=name)[0], one_column=name.lower().endswith(".pv"))
        if "date" in table.kinds and table.kinds.count("number") < 2:
            raise InputError("a pitch table needs its times in seconds or milliseconds")
        numeric = [column for column, kind in enumerate(table.kinds) if kind == "number"] or [0]
        values = table.finite_numbers(numeric)
        if not table.names:
            return _read_timed(_unnamed(values)) if len(numeric) > 1 else _read_pv(table, values)
        titles = [
            " ".join(pair).lower() for pair in zip_longest(table.names, table.units, fillvalue="")
        ]
        columns = [
            (titles[column], cells)
            for column, cells in zip(numeric, values.T, strict=True)
            if role_of(table.names[column]) in (None, "time")
        ]
        for title, kind in zip(titles, table.kinds, strict=False):
            if kind == "empty" and re.search(f"{_TIME}|{_HZ}|pitch", title):
                raise InputError(f"the column {title.strip()!r} is empty")
        if len(columns) > 1:
            return _read_timed(columns)
        if not columns or role_of(columns[0][0]) == "time":
            raise InputError("no column holds pitches")
        return _read_pv(table, columns[0][1])


def _read_pv(table: CsvTable, values: Column) -> PitchTrack:
    pitches = np.fmax(values.ravel(), 0)
    if pitches.max(initial=0) > HIGHEST_MIDI:
        raise table.fault(
            f"{pitches.max():g} is not a MIDI pitch; "
            "frequencies need a column of times before them",
            int(pitches.argmax()),
        )
    check_length(len(pitches) / PV_RATE)
    return PitchTrack(pitches, PV_RATE)


def _read_timed(columns: list[tuple[str, Column]]) -> PitchTrack:
    time_name, times = _take(columns, _TIME) or columns.pop(0)
    confidence = _take(columns, _CONFIDENCE) if len(columns) > 1 else None
    pitch_name, values = _take(columns, f"{_HZ}|{_MIDI}|pitch|value") or columns[0]
    if re.search(_CONFIDENCE, pitch_name) and not re.search(_HZ, pitch_name):
        raise InputError("no column holds pitches")
    values = np.fmax(values, 0)  # Some trackers mark a frame with no pitch by a minus sign.
    if confidence and np.nanmax(confidence[1]) <= 1:
        values[confidence[1] < _MIN_CONFIDENCE] = 0
    pitches = _as_midi(values, pitch_name)
    pitches[pitches > HIGHEST_MIDI] = 0  # Trackers report such pitches for hiss.

    order = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    times, step = _as_seconds(times[order] - times[order[0]], time_name)
    check_length(times[-1])
    frames = np.arange(int(times[-1] * FRAME_RATE) + 1) / FRAME_RATE
    nearest = np.rint(np.interp(frames, times, np.arange(len(times)))).astype(int)
    has_row = np.abs(times[nearest] - frames) < step  # Sonic Visualiser leaves silence out.
    return PitchTrack(pitches[order][nearest] * has_row, FRAME_RATE)


def _unnamed(values: Column) -> list[tuple[str, Column]]:
    """With no header, the columns are time, pitch and confidence. Constant ones are skipped."""
    times, *others = values.T
    varying = [column for column in others if (column != column[0]).any()] or others
    return list(zip(("", "", "confidence"), (times, *varying), strict=False))


def _take(columns: list[tuple[str, Column]], pattern: str) -> tuple[str, Column] | None:
    """Remove and return the first column whose name matches."""
    for position, (name, _) in enumerate(columns):
        if re.search(pattern, name):
            return columns.pop(position)
    return None


def _as_midi(values: Column, name: str) -> Column:
    if re.search(_HZ, name) or values.max() > HIGHEST_MIDI:
        return midi_of(values)
    if re.search(_MIDI, name) or not values.any() or np.median(values[values > 0]) < _LOWEST_HUM_HZ:
        return values
    raise InputError("the pitches could be Hz or MIDI numbers; head their column 'hz' or 'midi'")


def _as_seconds(times: Column, name: str) -> tuple[Column, float]:
    """The times in seconds, and the usual step between them."""
    steps = np.diff(np.unique(times))
    if not len(steps):
        raise InputError("a pitch table needs rows at different times")
    step = float(np.median(steps))
    unit = 1e-3 if step > 1 or re.search(r"(?<![a-z])(ms|milli)", name) else 1.0
    if round(step * unit, 6) > _LONGEST_STEP:
        raise InputError(
            f"the times are {step:g} apart; a pitch table needs seconds or milliseconds in its "
            f"first column, and at least {1 / _LONGEST_STEP:.0f} rows a second"
        )
    return times * unit, step * unit


def check_length(seconds: float) -> None:
    """Refuse a pitch track that lasts more `seconds` than a recording may."""
    if seconds > MAX_SECONDS:
        raise InputError(f"the pitch track is over {MAX_SECONDS // 60} minutes long")
