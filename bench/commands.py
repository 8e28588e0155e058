"""How long the commands take, on a first run and later."""

import os
import statistics
import subprocess
import sys
from typing import Any

from bench.common import corpora, heading, parser, row, scratch, timed
from bench.hum_data import catalogue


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
    hum = min((corpora() / "hums" / "mir").glob("*/*.flac"))
    with scratch() as folder, catalogue(["mir"]) as db:
        db.search(hum)  # Compiles the kernels, if they are not cached yet.
        heading(f"new process, {len(db):,} songs", "seconds")
        for name, arguments in {
            "`gemdb search`": ["-m", "gemdb", "search", db.path, hum],
            "`gemdb --help`": ["-m", "gemdb", "--help"],
            "`gemdb list`": ["-m", "gemdb", "list", db.path],
            "`gemdb demo`": ["-m", "gemdb", "demo"],
        }.items():
            row(name, statistics.median(python(*arguments) for _ in range(repeats)))
        if not (args.quick or args.warm):
            cold = python("-m", "gemdb", "demo", NUMBA_CACHE_DIR=str(folder / "kernels"))
            row("`gemdb demo`, first run", cold)


if __name__ == "__main__":
    main()
