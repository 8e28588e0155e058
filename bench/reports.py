"""What a query's statistics cost, how long the reports take, and what a sweep's advice gains."""

import runpy
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import thread_time
from typing import Any
from unittest.mock import patch

import numpy as np

import gemdb
from bench import synthetic
from bench.common import heading, parser, row, scratch, timed
from bench.series_data import Workload, series_database, walks
from gemdb.audio.simulate import simulate_track
from gemdb.dtw import jit, machine
from gemdb.index import exact, route, windows
from gemdb.index.results import Stats

QUERIES, ROUNDS = 20, 40
POOR_LAYOUT = {"frames": 4, "page_size": 4096}


def bare_parts() -> list[tuple[Any, str, Any]]:
    """Stand-ins that read no clock and build no statistics. The kernels' counters remain."""
    with (
        patch.object(machine, "ticks", jit.helper(lambda: 0)),
        patch.object(jit, "_cached", lambda kernel: kernel),
        warnings.catch_warnings(action="ignore"),  # That the modules are imported already.
    ):
        scan = runpy.run_module("gemdb.index.cascade")["scan"]
        scan_windows = runpy.run_module("gemdb.index.windows")["_scan"]
    nothing = Stats()
    return [
        (exact, "scan", scan),
        (windows, "_scan", scan_windows),
        (route, "stats_of", lambda *_: nothing),
        (Stats, "total", lambda _: nothing),
    ]


def least_seconds(calls: Sequence[Callable[[], Any]], parts: list[Any]) -> tuple[float, float]:
    """The mean of each call's least CPU time: as it is, and by turns with `parts` put in."""
    seconds = np.empty((ROUNDS, 2, len(calls)))
    for turn, bare in np.ndindex(ROUNDS, 2):
        with ExitStack() as patches:
            for part in parts * bare:
                patches.enter_context(patch.object(*part))
            for position, call in enumerate(calls):
                began = thread_time()
                call()
                seconds[turn, bare, position] = thread_time() - began
    return tuple(seconds.min(axis=0).mean(axis=1))


def statistics(folder: Path, data: Workload) -> None:
    heading("query", "ms", "ms without statistics", "cost")
    parts = bare_parts()

    def show(name: str, calls: Sequence[Callable[[], Any]]) -> None:
        usual, bare = least_seconds(calls, parts)
        row(name, 1000 * usual, 1000 * bare, f"{usual / bare - 1:.1%}")

    for count in (1000, len(data.rows)):
        with series_database(data.rows[:count]) as database:
            show(f"knn, {count:,} series", [partial(database.knn, query) for query in data.queries])
    with gemdb.open(folder / "few.gem") as songs:
        songs.add(synthetic.songs(2000))
        hums = [simulate_track(song.melody) for song in synthetic.songs(QUERIES // 2)]
        show("search, 2,000 songs", [partial(songs.search, hum) for hum in hums])


def advice(data: Workload) -> None:
    """Sweep a sample of a database with a poor layout, and try the advice on all of it."""
    heading("layout", "frames", "page_size", f"ms a query, {len(data.rows):,} series")

    def show(name: str, database: gemdb.SeriesDatabase) -> None:
        seconds = min(timed(database.knn, data.queries)[0] for _ in range(3)) / QUERIES
        row(name, database.settings["frames"], database.settings["page_size"], 1000 * seconds)

    with series_database(data.rows, **POOR_LAYOUT) as poor:
        show("poor", poor)
        sweeping, sweep = timed(gemdb.sweep, poor)
    with series_database(data.rows, **sweep.recommended) as tuned:
        show("recommended", tuned)
        heading("report", "database", "seconds")
        row("sweep", f"{len(tuned):,} series", sweeping)
        row("inspect", f"{len(tuned):,} series", timed(gemdb.inspect, tuned)[0])


def main() -> None:
    options = parser(__doc__).parse_args()
    series = 1_000_000 if options.full else 5000 if options.quick else 300_000
    songs = 1_000_000 if options.full else 1000 if options.quick else 20_000
    data = walks(series, QUERIES)
    with scratch() as folder:
        statistics(folder, data)
        advice(data)
        with gemdb.open(folder / "songs.gem") as database:
            database.add(synthetic.songs(songs))
            hum = simulate_track(next(synthetic.songs(1)).melody)
            row("inspect", f"{songs:,} songs", timed(gemdb.inspect, database)[0])
            row("explain", f"{songs:,} songs", timed(gemdb.explain, database, hum)[0])


if __name__ == "__main__":
    main()
