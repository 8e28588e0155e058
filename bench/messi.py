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
from bench.common import cpu_timed
from bench.series_data import Matrix

TOLERANCE = 1e-3  # MESSI sums in float32.
ROUNDS = 3
HEADINGS = ("MESSI, ms", "gemdb, ms", "ratio", "ratio in one call", "same distances")


class Messi:
    def __init__(self, rows: Matrix, radius: int):
        self._index = daisy.Messi(daisy.DistanceType.DTW)
        self._index.setWarpingWindow(radius)
        self._index.setNumThreads(1)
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
    ratio_in_one_call: float
    agree: str


def race(db: gemdb.SeriesDatabase, rows: Matrix, queries: Matrix, k: int) -> Race:
    """The two take turns on one thread, and each one's best round counts, by CPU time.

    The last query is a warm-up. MESSI gets the others in one call. gemdb gets a call for each, and
    then all in one call too.
    """
    messi, asked = Messi(rows, db.radius or 0), queries[:-1]
    db.knn(queries[-1], k)
    messi.knn(queries[-1:], k)
    rounds = []
    for _ in range(ROUNDS):
        singly, answers = cpu_timed(lambda: [db.knn(query, k) for query in asked])
        together, _ = cpu_timed(db.knn, asked, k)
        theirs, distances = cpu_timed(messi.knn, asked, k)
        rounds.append((theirs, singly, together))
    theirs, singly, together = np.min(rounds, axis=0) * 1e3 / len(asked)
    agree = agreement(distances, np.array([near.distances for near in answers]))
    return Race(theirs, singly, theirs / singly, theirs / together, agree)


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
