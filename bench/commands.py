"""How long the commands take, on a first run and later, and what a second thread gains."""

import os
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.common import corpora, heading, parser, row, scratch, timed
from bench.hum_data import catalogue
from gemdb.audio.query import read_query

LIBRARIES = "import av, lmdb, msgpack, numba, numpy, rich.progress, rtree, swift_f0, typer"


def python(*arguments: Any, **environment: str) -> float:
    """The seconds that a new Python process takes."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | environment
    return timed(subprocess.run, command, env=environment, capture_output=True, check=True)[0]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--warm", action="store_true", help="leave out the first run")
    args = options.parse_args()
    repeats = 1 if args.quick else 9 if args.full else 3
    hums = sorted((corpora() / "hums" / "mir").glob("*/*.flac"))[:: 100 if args.quick else 50]
    with scratch() as folder, catalogue(["mir"]) as db:
        tracks = [read_query(hum) for hum in hums]
        db.search(tracks[0])

        heading(f"new process, {len(db):,} songs", "seconds")
        for name, arguments in {
            "importing the libraries": ["-c", LIBRARIES],
            "`gemdb search`": ["-m", "gemdb", "search", db.path, hums[0]],
            "`gemdb --help`": ["-m", "gemdb", "--help"],
            "`gemdb list`": ["-m", "gemdb", "list", db.path],
            "`gemdb demo`": ["-m", "gemdb", "demo"],
        }.items():
            row(name, statistics.median(python(*arguments) for _ in range(repeats)))
        if not (args.quick or args.warm):
            cold = python("-m", "gemdb", "demo", NUMBA_CACHE_DIR=str(folder / "kernels"))
            row("`gemdb demo`, first run", cold)

        def rate(queries: list[Any], threads: int) -> float:
            with ThreadPoolExecutor(threads) as pool:
                return len(queries) / timed(lambda: list(pool.map(db.search, queries)))[0]

        heading("searches a second", "one thread", "two threads", "ratio")
        for name, queries in {"from recordings": hums, "from pitch tracks": tracks * 2}.items():
            one, two = rate(queries, 1), rate(queries, 2)
            row(name, one, two, two / one)


if __name__ == "__main__":
    main()
