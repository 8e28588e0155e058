"""Seeded sets of series for the exact-neighbour benchmarks, each with queries from outside it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.common import corpora, scratch
from gemdb import Melody, SeriesDatabase, open_series
from gemdb.music.read import read_songs

Matrix = NDArray[np.float32]

LENGTH, RADIUS = 128, 6  # Of the series in every benchmark that does not vary them.
SEGMENT_NOTES = (8, 12, 16, 24)
MELODY_FOLDERS = ("songs/essen", "songs/ioacas", "songs/mir", "arrangements/melody")
HELD_OUT = 20  # Every 20th song gives queries, and no stored segment.


class Workload(NamedTuple):
    """Series to store and series to ask for, a row each. They are z-normalised, as MESSI needs."""

    rows: Matrix
    queries: Matrix


@contextmanager
def series_database(rows: Matrix | None = None, **settings: Any) -> Iterator[SeriesDatabase]:
    """A temporary database that holds `rows`. `settings` replace the usual ones."""
    settings = {"length": LENGTH, "radius": RADIUS, "normalize": "z", **settings}
    with scratch() as folder, open_series(folder / "series.gem", **settings) as db:
        if rows is not None:
            db.add(rows)
        yield db


def noise(count: int, queries: int, length: int = LENGTH) -> Workload:
    return _split(_steps(count + queries, length), count)


def walks(count: int, queries: int, length: int = LENGTH) -> Workload:
    steps = _steps(count + queries, length)
    return _split(steps.cumsum(axis=1, out=steps), count)


def melodies(count: int, queries: int, length: int = LENGTH) -> Workload:
    """Stretches of real tunes from every note, of several lengths, sampled evenly in time."""
    tunes = _tunes()
    stored = [tune for position, tune in enumerate(tunes) if position % HELD_OUT]
    return Workload(_segments(stored, count, length), _segments(tunes[::HELD_OUT], queries, length))


KINDS: dict[str, Callable[[int, int, int], Workload]] = {
    "random walks": walks,
    "melodies": melodies,
    "noise": noise,
}


def _steps(count: int, length: int) -> Matrix:
    return np.random.default_rng(0).standard_normal((count, length), np.float32)


def _split(rows: Matrix, count: int) -> Workload:
    _normalise(rows)
    return Workload(rows[:count], rows[count:])


def _normalise(rows: Matrix) -> Matrix:
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])[:, None]
    return rows


@cache
def _tunes() -> list[Melody]:
    paths = sorted(path for folder in MELODY_FOLDERS for path in (corpora() / folder).iterdir())
    return [read_songs(path.read_bytes(), path.name).songs[0].melody for path in paths]


def _segments(tunes: list[Melody], count: int, length: int) -> Matrix:
    shares = (np.arange(length) + 0.5) / length
    parts = []
    for tune in tunes:
        for notes in SEGMENT_NOTES:
            starts, ends = tune.onsets[:-notes, None], tune.onsets[notes:, None]
            times = starts + (ends - starts) * shares
            parts.append(tune.pitches[tune.onsets.searchsorted(times, side="right") - 1])
    rows = np.concatenate(parts)
    varied = np.flatnonzero(np.ptp(rows, axis=1))
    return _normalise(rows[np.random.default_rng(0).choice(varied, count, replace=False)])
