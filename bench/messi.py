"""MESSI, the fastest exact DTW index that we found, timed beside gemdb on the same queries."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import daisy
import numpy as np

import gemdb
from bench.common import cpu_timed, timed
from bench.series_data import Matrix

TOLERANCE = 1e-3  # MESSI sums in float32.
ROUNDS = 3


class Messi:
    def __init__(self, rows: Matrix, radius: int, threads: int):
        self._index = daisy.Messi(daisy.DistanceType.DTW)
        self._index.setWarpingWindow(radius)
        self._index.setNumThreads(threads)
        with _silence():
            self._index.buildIndex(rows)

    def knn(self, queries: Matrix, k: int) -> Matrix:
        """The distances of each query's neighbours."""
        with _silence():
            _, sums = self._index.searchIndex(queries, k)
        return np.sqrt(np.sort(sums, axis=1))


class Race(NamedTuple):
    """Mean milliseconds a query, and whether the two found the same distances."""

    messi: float
    gemdb: float
    ratio: float
    agree: str


def race(db: gemdb.SeriesDatabase, rows: Matrix, queries: Matrix, k: int, threads: int) -> Race:
    """The two take turns, and each one's best round counts. One thread is timed by CPU time.

    The last query is a warm-up. gemdb is called once for each of the others, as a user would.
    """
    messi = Messi(rows, db.radius or 0, threads)
    clock = cpu_timed if threads == 1 else timed
    db.knn(queries[-1], k, threads=threads)
    messi.knn(queries[-1:], k)
    ours = theirs = np.inf
    for _ in range(ROUNDS):
        seconds, answers = clock(lambda: [db.knn(q, k, threads=threads) for q in queries[:-1]])
        ours = min(ours, seconds)
        seconds, distances = clock(messi.knn, queries[:-1], k)
        theirs = min(theirs, seconds)
    agree = agreement(distances, np.array([near.distances for near in answers]))
    return Race(theirs * 1e3 / len(answers), ours * 1e3 / len(answers), theirs / ours, agree)


def agreement(theirs: np.ndarray, ours: np.ndarray) -> str:
    """How many queries got the same distances. A peer that finds nearer ones ends the run."""
    same = np.isclose(theirs, ours, rtol=TOLERANCE, atol=TOLERANCE)
    if ((theirs < ours) & ~same).any():
        sys.exit("a peer found a nearer series than gemdb did")
    return f"{same.all(axis=1).sum()} of {len(ours)}"


@contextmanager
def _silence() -> Iterator[None]:
    """MESSI prints from C."""
    sys.stdout.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    with open(os.devnull, "w") as nowhere:
        for stream in saved:
            os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
