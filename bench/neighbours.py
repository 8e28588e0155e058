"""Exact 10-NN among 500,000 series of length 128 with radius 6, against MESSI and other peers."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np

import gemdb
from bench.common import heading, parser, row, scratch, timed
from bench.messi import Messi, agreement, race
from bench.series_data import KINDS, LENGTH, RADIUS, Workload, series_database, walks
from gemdb.dtw.metric import Metric
from gemdb.dtw.pairs import ldtw_matrix
from gemdb.index import route

K = 10
SLOW_PEER_ROWS = 20_000  # They scan, so a larger set would only take longer.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def against_messi(count: int, queries: int, thread_counts: tuple[int, ...]) -> None:
    heading("series", "threads", "MESSI, ms", "gemdb, ms", "ratio", "same distances")
    scaling, funnels = [], []
    for kind in ("random walks", "melodies"):
        data = KINDS[kind](count, queries + 1, LENGTH)
        with series_database(data.rows) as db:
            for threads in thread_counts:
                messi = Messi(data.rows, RADIUS, threads)
                row(kind, threads, *race(db, messi, data.queries, K, threads))
            scaling.append((kind, *throughput(db, data)))
            funnels.append((kind, *funnel(db, data)))
    heading("queries a second", "matrix", "two threads", "gain", "calls", "two callers", "gain")
    for cells in scaling:
        row(*cells)
    stages = (
        "pages",
        "pass the R-tree",
        "read",
        "segments in them",
        "pass stage 1",
        "pass stage 2",
    )
    heading("a query", *stages, "ms", "ms without the range query")
    for cells in funnels:
        row(*cells)


def funnel(db: gemdb.SeriesDatabase, data: Workload) -> list[float]:
    """What each stage lets through, and what the R-tree saves over testing every page's box."""
    with_tree, near = timed(db.knn, data.queries, K)
    with mock.patch.object(route, "within_reach", lambda visits, *_: visits):
        without, _ = timed(db.knn, data.queries, K)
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


def throughput(db: gemdb.SeriesDatabase, data: Workload) -> list[float]:
    """With one thread and two: for a matrix of queries, then for callers that send one each."""
    queries = np.resize(data.queries, (200, LENGTH))
    matrix = [len(queries) / timed(db.knn, queries, K, threads=n)[0] for n in (1, 2)]
    calls = []
    for callers in (1, 2):
        with ThreadPoolExecutor(callers) as pool:
            calls.append(len(queries) / timed(lambda: list(pool.map(db.knn, queries)))[0])
    return [*matrix, matrix[1] / matrix[0], *calls, calls[1] / calls[0]]


def against_scans(count: int) -> None:
    from dtaidistance.subsequence.dtw import subsequence_search
    from tslearn.neighbors import KNeighborsTimeSeries

    rows, queries = walks(count, 4)
    doubles = rows.astype(np.float64)
    band = {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": RADIUS}
    tslearn = KNeighborsTimeSeries(K, metric="dtw", metric_params=band)
    tslearn.fit(doubles[:K]).kneighbors(doubles[:1, :, None])
    tslearn.fit(doubles)

    def dtaidistance(query: np.ndarray) -> list[float]:
        options = {"window": RADIUS + 1}
        search = subsequence_search(query, doubles, dists_options=options, use_c=True)
        return [match.distance for match in search.kbest_matches(K)]

    peers = {
        "dtaidistance": dtaidistance,
        "tslearn": lambda q: tslearn.kneighbors(q[None, :, None])[0][0],
    }
    with series_database(rows) as db:
        db.knn(rows[0], K)
        ours, answers = timed(lambda: np.array([db.knn(q, K).distances for q in queries]))
    heading(f"{count:,} random walks", "peer, ms", "gemdb, ms", "ratio", "same distances")
    for name, peer in peers.items():
        theirs, found = timed(list, map(peer, queries.astype(np.float64)))
        milliseconds = (seconds * 1e3 / len(queries) for seconds in (theirs, ours))
        row(name, *milliseconds, theirs / ours, agreement(np.array(found), answers))


def kernel_speed() -> None:
    rows, queries = walks(20_000, 50)
    metric = Metric.of(LENGTH, RADIUS, "squared", "z")
    ldtw_matrix(queries[:1], rows[:1], metric)
    seconds, distances = timed(ldtw_matrix, queries, rows, metric)
    cells = LENGTH * (2 * RADIUS + 1) - RADIUS * (RADIUS + 1)
    heading("kernel", "ns a pair", "billion cells a second")
    row("LDTW in lanes", seconds * 1e9 / distances.size, cells * distances.size / seconds / 1e9)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["messi", "scans", "avx2"], help="one part")
    args = options.parse_args()
    count, queries = (20_000, 10) if args.quick else (500_000, 100 if args.full else 30)
    if args.only in (None, "messi"):
        against_messi(count, queries, (1, 2))
        kernel_speed()
    if args.only in (None, "scans"):
        against_scans(min(count // 10, SLOW_PEER_ROWS))
    if args.only in (None, "avx2") and platform.machine() == "x86_64":
        # numba chooses its target when it is imported.
        print("\nWith numba and numpy held to AVX2:", flush=True)
        calls = f"b.against_messi({count}, {queries}, (1,)); b.kernel_speed()"
        command = [sys.executable, "-c", f"import bench.neighbours as b; {calls}"]
        with scratch() as cache:
            environment = os.environ | AVX2 | {"NUMBA_CACHE_DIR": str(cache)}
            subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
