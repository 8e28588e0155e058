"""`sync` of a folder of small scores: when they are new, unchanged, and renamed."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gemdb
from bench.common import heading, parser, row, scratch, timed

FOLDERS = 100
REPEATS = 3


def write_tune(path: Path, seed: int, ending: str = "C") -> None:
    notes = "".join(random.Random(seed).choices("CDEFGABcdefg", k=63))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"X:1\nT:Air number {seed}\nK:C\n{notes}{ending}\n")


def measure(name: str, call: Callable[[], object], repeats: int = REPEATS) -> None:
    row(name, min(timed(call)[0] for _ in range(repeats)))


def main() -> None:
    count = 500 if parser(__doc__).parse_args().quick else 10_000
    with scratch() as root, gemdb.open(root / "songs.gem") as db:
        folder = root / "tunes"
        paths = [folder / str(seed % FOLDERS) / f"{seed}.abc" for seed in range(count)]
        for seed, path in enumerate(paths):
            write_tune(path, seed)
        sync = partial(db.sync, folder)
        heading(f"{count:,} files", "seconds")
        measure("all new", sync, repeats=1)
        measure("unchanged", sync)
        for seed, path in enumerate(paths[: count // 100]):
            path.unlink()
            write_tune(path.with_stem(f"renamed {seed}"), seed, ending="D")
        measure("1% renamed and edited", sync, repeats=1)
        assert len(db) == count and "0" in db


if __name__ == "__main__":
    main()
