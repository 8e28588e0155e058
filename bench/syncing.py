"""`sync` of a folder of small scores, from Python and as a command, against hashing its files."""

import random
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil
import xxhash

import gemdb
from bench.common import heading, parser, row, scratch, timed

FOLDERS = 100
REPEATS = 3


def write_tune(path: Path, seed: int, ending: str = "C") -> None:
    notes = "".join(random.Random(seed).choices("CDEFGABcdefg", k=63))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"X:1\nT:Air number {seed}\nK:C\n{notes}{ending}\n")


def cpu_seconds() -> float:
    """Of this process, and of the commands that it has run."""
    times = psutil.Process().cpu_times()
    return time.process_time() + float(times.children_user + times.children_system)


def measure(name: str, call: Callable[[], object], repeats: int = REPEATS) -> None:
    def once() -> tuple[float, float]:
        began = cpu_seconds()
        return timed(call)[0], cpu_seconds() - began

    row(name, *map(min, zip(*(once() for _ in range(repeats)), strict=True)))


def main() -> None:
    count = 500 if parser(__doc__).parse_args().quick else 10_000
    with scratch() as root, gemdb.open(root / "songs.gem") as db:
        folder = root / "tunes"
        paths = [folder / str(seed % FOLDERS) / f"{seed}.abc" for seed in range(count)]
        for seed, path in enumerate(paths):
            write_tune(path, seed)
        sync = partial(db.sync, folder)
        command = [sys.executable, "-m", "gemdb", "sync", str(db.path), str(folder)]
        heading(f"{count:,} files", "seconds", "CPU seconds")
        measure("all new", sync, repeats=1)
        measure("hashing them", lambda: [xxhash.xxh3_128(path.read_bytes()) for path in paths])
        measure("unchanged, `db.sync`", sync)
        run = partial(subprocess.run, command, check=True, capture_output=True)
        measure("unchanged, `gemdb sync`", run)
        for seed, path in enumerate(paths[: count // 100]):
            path.unlink()
            write_tune(path.with_stem(f"renamed {seed}"), seed, ending="D")
        measure("1% renamed and edited", sync, repeats=1)
        assert len(db) == count and "0" in db


if __name__ == "__main__":
    main()
