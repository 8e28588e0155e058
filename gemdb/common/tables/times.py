"""Dates and times as people write them, and where they put the samples of a series."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError

#: The names that come round again, in their order.
CYCLES = {
    "months": (
        *("january", "february", "march", "april", "may", "june", "july", "august"),
        *("september", "october", "november", "december"),
    ),
    "weekdays": ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
}
_PLACES = {
    name[:letters]: (cycle, place)
    for cycle, names in CYCLES.items()
    for place, name in enumerate(names)
    for letters in range(3, len(name) + 1)
}
_MONTH = rf"({'|'.join(name[:3] for name in CYCLES['months'])})[a-z]*"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+", re.IGNORECASE)
#: How a date or a time of day begins.
DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d|(19|20)\d\d([-/](0?[1-9]|1[0-2])$|\W?[qm]\d)"
    rf"|\d\d?/\d{{4}}$|q\d\W\d{{4}}|\d\d{_MONTH}\d{{4}}\b"
    rf"|\d+:\d\d|({_WEEKDAY.pattern})?(\d+(st|nd|rd|th)?\W+{_MONTH}\b|{_MONTH}\W+\d)"
    rf"|{_WEEKDAY.pattern}\d+[-/.]\d|\d{{4}}(-w\d\d|[年년] ?\d)|\d\d?\.? [^\W\d]{{3,}}\.? \d{{4}}$",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"[ t,]*(\d+):(\d\d(?:[.,]\d+)?)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m)? ?(z|utc|[-+]\d\d:?\d\d)?$"
)
# A column's name that may end in a date. A number after `q` or `week` is no month.
_PREFIXED_DATE = re.compile(r"(?!(?:q|quarter|w|wk|week)[\W_]*\d)(\D+)(\d.*)")
_DAY_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y", "%d %b %y"),
    *("%y %m %d", "%b %d %Y", "%Y %b %d", "%Y %m", "%m %Y", "%Y %b", "%b %Y", "%b %y", "%Y%m"),
)
_YEARLESS_FORMATS = ("%d %b", "%b %d", "%d %m", "%m %d")
_DAYS_IN_YEAR = {2000: 366, 2001: 365}  # A date with no year may lie in either kind.
_DAY = 86_400  # Seconds.
_CENTURY = 36_525 * _DAY
# Days. If a shorter stretch of dates has no Saturday or Sunday, it may just have lost two rows.
_WEEK_AND_WEEKEND = 9
# Clocks jitter and times are rounded, so a step counts as one within this share of the usual step.
_JITTER = 0.51
_MOST_IN_GAPS = 10_000_000  # More missing samples than this come from a mistyped time.

Times = NDArray[np.float64]
Positions = NDArray[np.int64]


class UnevenTimes(InputError):
    """The time at `position` does not fit among the others."""

    def __init__(self, reason: str, position: int = 0):
        super().__init__(reason)
        self.position = position


def cycle_of(name: str) -> str | None:
    """Which of the `CYCLES` has this name, whole or shortened."""
    return _PLACES.get(name.lower(), (None, 0))[0]


def readings_of(cells: Sequence[str]) -> list[Times]:
    """Each way to read all the cells as dates or times, in seconds. `01/02/2024` has two."""
    with suppress(ValueError):
        seconds = {cell: _seconds(datetime.fromisoformat(cell)) for cell in dict.fromkeys(cells)}
        return [np.array([seconds[cell] for cell in cells])]
    days, clocks = zip(*map(cache(_day_and_clock), cells), strict=True)
    if not any(days) and all(":" in cell for cell in cells):  # Times of day pass midnight.
        may_pass = len(set(clocks)) == len(clocks) and max(clocks) <= _DAY
        return [np.unwrap(clocks, period=_DAY) if may_pass else np.array(clocks)]
    readings = [starts + clocks for starts in _day_starts(days, _DAY_FORMATS)]
    # `Jan-24` is a month of a year, unless the same month comes twice in a row.
    months = [day[:3] for day in dict.fromkeys(days)]
    if readings and all(one != other for one, other in pairwise(months)):
        return readings
    for year, length in _DAYS_IN_YEAR.items():
        for starts in _day_starts(days, _YEARLESS_FORMATS, year=f"{year}"):
            readings.append(np.unwrap(starts, period=length * _DAY) + clocks)
    return readings


def readings_of_names(cells: Sequence[str]) -> list[Times]:
    """The order of names such as `March`, `week 3` or `2019/20`, if all are of one kind."""
    cycle, is_distinct = cycle_of(cells[0]), len(set(cells)) == len(cells)
    if cycle and all(cycle_of(cell) == cycle for cell in cells):
        places = np.array([_PLACES[cell.lower()][1] for cell in cells], np.float64)
        counted = np.unwrap(places, period=len(CYCLES[cycle]))  # A year may start in any month.
        if is_distinct:
            return [counted if is_monotonic(counted) else places]
        return [counted] if cycle == "months" else []  # Weeks may lack their weekends.
    matches = [re.fullmatch(r"\D*(\d{4})\D+\d+\D*|\D*(\d+)\D*", cell) for cell in cells]
    numbers = [float(found[1] or found[2]) for found in matches if found]
    words = {"".join(filter(str.isalpha, cell.lower())) for cell in set(cells)}
    return [counted_on(np.array(numbers))] if len(numbers) == len(cells) and len(words) == 1 else []


def with_plain_dates(names: Sequence[str]) -> list[str]:
    """Column names in lower case, with those that are a prefix and a date turned into the date.

    R and SAS allow no digit at the start of a name, and no dash or colon in it. Dates are restored
    only if they all have one prefix, since several prefixes may stand for channels.

    >>> with_plain_dates(["iso3", "x2020.03.02", "x2020.03.01.08.30.00"])
    ['iso3', '2020/03/02', '2020/03/01 08:30:00']
    """
    by_prefix: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if parts := _PREFIXED_DATE.fullmatch(name):
            date = re.sub(r"[-._]", "/", parts[2])
            date = re.sub(r"^(\w+/\w+/\d+)[/t](\d\d?)/(\d\d)/?", r"\1 \2:\3:", date).rstrip(":")
            by_prefix[parts[1]][name] = date
    dated = [
        dates
        for dates in by_prefix.values()
        if all(map(DATE.match, dates.values())) and readings_of(list(dates.values()))
    ]
    return [dated[0].get(name, name) for name in names] if len(dated) == 1 else list(names)


def counted_on(numbers: Times) -> Times:
    """Let a count that starts again go on instead, and leave any other `numbers` as they are.

    >>> counted_on(np.array([51.0, 52, 1, 2])).tolist()
    [51.0, 52.0, 53.0, 54.0]
    """
    distinct = np.array(list(dict.fromkeys(numbers.tolist())))
    if len(distinct) < 3 or distinct.min() > 1:
        return numbers
    step = np.diff(np.sort(distinct)).min()
    counted = np.unwrap(distinct, period=np.ptp(distinct) + step)
    # Any order of three neighbours would pass for a count that starts again.
    if np.ptp(distinct) < 3 * step or (np.abs(np.diff(counted)) != step).any():
        return numbers
    return np.asarray(np.interp(numbers, np.sort(distinct), counted[distinct.argsort()]))


def is_monotonic(numbers: Times) -> bool:
    """Whether the `numbers` rise all the way, or fall all the way."""
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())


def positions_of(readings: list[Times], series: Positions, *, gaps: bool) -> Positions:
    """The position of each time in its series, counted in the usual step from the earliest.

    Args:
        readings: The ways to read the times, each of shape (n,). The one with the fewest gaps
            wins, unless even that is mostly gaps.
        series: The number of the series that each time belongs to, shape (n,).
        gaps: Whether positions may be left out.
    """
    found, errors = [], []
    for times in readings:
        try:
            found.append(_positions(_without_weekends(times), series, gaps))
        except UnevenTimes as error:
            errors.append(error)
    if not found:
        raise errors[0] if errors else UnevenTimes("is not a date like the others")
    shortest = min(each.max() for each in found)
    if shortest < 2 * np.bincount(series).max():
        found = [each for each in found if each.max() == shortest]
    if any((each != found[0]).any() for each in found):
        raise UnevenTimes("may have the day or the month first; write dates as 2024-01-31")
    return found[0]


def _positions(times: Times, series: Positions, gaps: bool) -> Positions:
    """`positions_of` for one way to read the times."""
    order = np.lexsort((times, series))
    within = np.diff(series[order]) == 0
    steps, later = np.diff(times[order])[within], order[1:][within]
    counted = np.zeros(len(times))
    if len(steps):
        if not steps.all():
            raise UnevenTimes(
                "comes twice; name what tells series apart with --id", later[steps.argmin()]
            )
        usual = np.quantile(steps, 0.5, method="lower")
        if steps.min() < usual * (1 - _JITTER):
            raise UnevenTimes("breaks the even spacing; resample first", later[steps.argmin()])
        is_single = steps <= usual * (1 + _JITTER)
        counted[1:][within] = np.where(is_single, 1, np.rint(steps / steps[is_single].mean()))
        if (counted - 1).clip(0).sum() > (_MOST_IN_GAPS if gaps else 0):
            cause = (
                "is too far from the others"
                if gaps
                else "comes after a gap; fill it, use add-recording"
            )
            raise UnevenTimes(cause, order[counted.argmax()])
    counted = np.cumsum(counted)
    positions = np.empty(len(times), np.int64)
    starts = np.searchsorted(series[order], series[order])
    positions[order] = counted - counted[starts]
    return positions


def _without_weekends(times: Times) -> Times:
    """Count in working days if the times are whole days, and never a Saturday or a Sunday."""
    if (times % _DAY).any() or np.ptp(times) < _WEEK_AND_WEEKEND * _DAY:
        return times
    days = (times // _DAY).astype("datetime64[D]")
    is_daily = np.diff(np.unique(times)).min() == _DAY and np.is_busday(days).all()
    return np.busday_count(days.min(), days).astype(np.float64) if is_daily else times


def _day_and_clock(cell: str) -> tuple[str, float]:
    """The words and numbers of a cell's date, and its seconds from that midnight in UTC."""
    cell, seconds = _WEEKDAY.sub("", cell.lower()), 0.0
    cell = re.sub(r"( \d+:[\d:]+)( \d{4})$", r"\2\1", cell)  # As in `Jan 3 10:00:00 2024`.
    if clock := _CLOCK.search(cell):
        hour, minute, second = (float(part.replace(",", ".")) for part in clock.groups("0")[:3])
        hour = hour % 12 + 12 * (clock[4] == "pm") if clock[4] else hour
        zone = datetime.strptime(clock[5], "%z") if clock[5] and clock[5][0] in "+-" else None
        seconds = hour * 3600 + minute * 60 + second
        seconds += _seconds(zone) - _seconds(zone.replace(tzinfo=None)) if zone else 0
        cell = cell[: clock.start()]
    if elapsed := re.fullmatch(r"(\d+) days?", cell):  # As pandas writes `2 days 08:00:00`.
        return "", int(elapsed[1]) * _DAY + seconds
    cell = re.sub(r"q([1-4])", lambda quarter: f" {int(quarter[1]) * 3} ", cell)
    return " ".join(re.findall(r"\d+|(?<![a-z])[a-z]{3}", cell)), seconds


def _day_starts(days: Sequence[str], formats: Sequence[str], year: str = "") -> Iterator[Times]:
    """The midnight of each day, under each format that fits all. `year` is for days with none."""
    distinct = set(days)
    for format in formats:
        dated = f"{format}/%Y" if year else f"{format}/"
        with suppress(ValueError):
            starts = {day: _seconds(datetime.strptime(f"{day}/{year}", dated)) for day in distinct}
            times = np.array([starts[day] for day in days])
            yield np.unwrap(times, period=_CENTURY) if "%y" in format else times


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
