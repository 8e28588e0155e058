"""The memory and time of compaction, repair and reindexing on a large catalogue."""

import time
from collections.abc import Callable
from pathlib import Path

import gemdb
from bench import synthetic
from bench.adding import peak_memory
from bench.common import heading, parser, row, scratch


def measure(name: str, call: Callable[[], object]) -> None:
    with peak_memory() as peak:
        start = time.process_time()
        call()
        seconds = time.process_time() - start
    row(name, seconds, peak[0] >> 20)


def upkeep(path: Path) -> None:
    heading("songs", "processor s", "peak MiB")
    measure("open, which migrates and reindexes format 1", lambda: gemdb.open(path).close())
    measure("open, read-only", lambda: gemdb.open(path, readonly=True).close())
    with gemdb.open(path) as db:
        measure("the first `browse`", db.browse)
        [song] = synthetic.songs(1, seed=1)
        measure("the first `add`", lambda: db.add(song, replace=True))
        db.remove(song.id)  # So that every page is repacked.
        measure("`compact`", db.compact)
        measure("`check`", db.check)
        measure("`check(repair=True)`, which reindexes", lambda: db.check(repair=True))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--database", type=Path, help="use and change this one, of any format")
    args = options.parse_args()
    with scratch() as folder:
        if not args.database:
            with gemdb.open(folder) as db:
                db.add(synthetic.songs(2000 if args.quick else 10**6 if args.full else 50_000))
        upkeep(args.database or folder)


if __name__ == "__main__":
    main()
