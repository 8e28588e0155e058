"""Exact 10-NN in large sets of series against MESSI, and what each stage of a query does."""

import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import gemdb
from bench.common import cpu_timed, heading, parser, row, scratch, timed
from bench.messi import race
from bench.series_data import KINDS, LENGTH, RADIUS, Workload, series_database, walks
from gemdb.dtw.metric import Metric
from gemdb.dtw.pairs import ldtw_matrix
from gemdb.index import route

K = 10
# The kind of series, their number, length and radius.
HEADLINE = ("random walks", 500_000, LENGTH, RADIUS)
CASES = (HEADLINE, ("melodies", 500_000, LENGTH, RADIUS), ("random walks", 120_000, 208, 19))
PARTS = ("messi", "threads", "avx2")
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def against_messi(cases: Sequence[tuple[str, int, int, int]], shrink: int, queries: int) -> None:
    names = "series", "count", "length", "radius"
    heading(*names, "MESSI, ms", "gemdb, ms", "ratio", "same distances")
    funnels = []
    for kind, count, length, radius in cases:
        data = KINDS[kind](count // shrink, queries + 1, length)
        case = kind, len(data.rows), length, radius
        with series_database(data.rows, length=length, radius=radius) as db:
            row(*case, *race(db, data.rows, data.queries, K, 1))
            funnels.append((*case, *funnel(db, data)))
    stages = "pages", "pass the R-tree", "read", "series in them", "pass stage 1", "pass stage 2"
    heading(*names, *stages, "ms in one call", "without the range query")
    for cells in funnels:
        row(*cells)


def funnel(db: gemdb.SeriesDatabase, data: Workload) -> list[float]:
    """What each stage lets through, and what the R-tree saves over testing every page's box."""
    with_tree, near = cpu_timed(db.knn, data.queries, K)
    with mock.patch.object(route, "within_reach", lambda visits, *_: visits):
        without, _ = cpu_timed(db.knn, data.queries, K)
    tree, boxes, lb_paa, lb_keogh, _ = near.stats
    counts = [tree.candidates_in, tree.candidates_out, boxes.candidates_out, lb_paa.candidates_in]
    totals = [
        *counts,
        lb_paa.candidates_out,
        lb_keogh.candidates_out,
        with_tree * 1e3,
        without * 1e3,
    ]
    return [total / len(data.queries) for total in totals]


def two_threads(count: int, queries: int) -> None:
    """By the wall clock: one query on two threads, a matrix of queries, and two callers."""
    data = walks(count, queries + 1)
    many = np.resize(data.queries, (200, LENGTH))
    with series_database(data.rows) as db:
        heading("two threads: MESSI, ms", "gemdb, ms", "ratio", "same distances")
        row(*race(db, data.rows, data.queries, K, 2))
        matrix = [len(many) / timed(db.knn, many, K, threads=n)[0] for n in (1, 2)]
        calls = []
        for callers in (1, 2):
            with ThreadPoolExecutor(callers) as pool:
                calls.append(len(many) / timed(lambda: list(pool.map(db.knn, many)))[0])
    heading("queries a second: matrix", "two threads", "gain", "calls", "two callers", "gain")
    row(*matrix, matrix[1] / matrix[0], *calls, calls[1] / calls[0])


def kernel_speed() -> None:
    rows, queries = walks(20_000, 50)
    metric = Metric.of(LENGTH, RADIUS, "squared", "z")
    ldtw_matrix(queries[:1], rows[:1], metric)
    seconds, distances = cpu_timed(ldtw_matrix, queries, rows, metric)
    cells = LENGTH * (2 * RADIUS + 1) - RADIUS * (RADIUS + 1)
    heading("kernel", "ns a pair", "billion cells a second")
    row("LDTW in float64", seconds * 1e9 / distances.size, cells * distances.size / seconds / 1e9)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    args = options.parse_args()
    parts = args.only or PARTS
    shrink, queries = (25, 10) if args.quick else (1, 100 if args.full else 30)
    if "messi" in parts:
        against_messi(CASES, shrink, queries)
        kernel_speed()
    if "threads" in parts:
        two_threads(HEADLINE[1] // shrink, queries)
    if "avx2" in parts and platform.machine() == "x86_64":
        # numba chooses its target when it is imported.
        print("\nWith numba and numpy held to AVX2:", flush=True)
        calls = f"b.against_messi([b.HEADLINE], {shrink}, {queries}); b.kernel_speed()"
        command = [sys.executable, "-c", f"import bench.neighbours as b; {calls}"]
        with scratch() as cache:
            environment = os.environ | AVX2 | {"NUMBA_CACHE_DIR": str(cache)}
            subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
