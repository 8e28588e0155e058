"""Kill a writer at random moments, and verify the database after each kill.

    python -m tools.kill_writer [--kills 500] [--seed 0]

Each writer is a forked process that makes a few changes and reports each as it returns. It gets
SIGKILL at a random time within one of them. The database must then hold every change that had
returned, all or none of the one in progress, and an index that agrees with it.
"""

import argparse
import os
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from tools.kinds import KINDS

ACTIONS = ("add", "remove", "transaction", "bulk add", "compact", "repair")
KILLS_A_DATABASE = 12  # Then a new one is begun, so that verifying stays quick.

Contents = dict[int, int]


class WriterStep(NamedTuple):
    action: str
    put: Contents
    removed: list[int]

    def run(self, kind: Any, db: Any) -> None:
        if self.action == "compact":
            db.compact()
        elif self.action == "repair":
            db.check(repair=True)
        elif self.action == "transaction":
            with db.transaction():
                kind.remove(db, self.removed)
                kind.put(db, self.put)
        elif self.action == "remove":
            kind.remove(db, self.removed)
        else:
            kind.put(db, self.put)

    def after(self, contents: Contents) -> Contents:
        return {key: seed for key, seed in contents.items() if key not in self.removed} | self.put


class Killer:
    """Runs writers on one kind of database."""

    def __init__(self, kind: Any, chance: random.Random):
        self.kind = kind
        self.chance = chance
        self.seeds = count(1)
        self.seconds: dict[str, float] = {}  # How long each action took when it last finished.

    def step(self, action: str, contents: Contents) -> WriterStep:
        size = {"add": 3, "transaction": 3, "bulk add": self.kind.bulk}.get(action, 0)
        keys = self.chance.sample(range(self.kind.bulk + 20), size)  # Some replace, some are new.
        removes = action in ("remove", "transaction")
        removed = self.chance.sample(sorted(contents), min(2, len(contents))) if removes else []
        return WriterStep(action, {key: next(self.seeds) for key in keys}, removed)

    def warm_up(self, path: Path) -> None:
        """Compile the kernels once, before any fork, and time each action."""
        with self.kind.open(path) as db:
            for action in ACTIONS * 2:
                step = self.step(action, self.kind.contents(db) if action == "remove" else {})
                start = time.perf_counter()
                step.run(self.kind, db)
                self.seconds[action] = time.perf_counter() - start
            self.kind.nearest(db, 0, 1)

    def kill(self, path: Path, contents: Contents, target: str) -> tuple[str, Contents]:
        """Kill one writer. Return what it was doing, and what the database holds now."""
        steps, states = [], [contents]
        for action in (self.chance.choice(ACTIONS[:3]), target, target, target):
            steps.append(self.step(action, states[-1]))
            states.append(steps[-1].after(states[-1]))
        reading, writing = os.pipe()
        if not (child := os.fork()):
            self.write(path, steps, writing)
        os.close(writing)
        with open(reading, "rb", buffering=0) as reports:
            done = len(reports.read(1))
            time.sleep(self.chance.uniform(0, 1.5 * self.seconds[target]))
            os.kill(child, signal.SIGKILL)
            _, status = os.waitpid(child, 0)
            done += len(reports.read())
        assert os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGKILL, "the writer failed"
        with self.kind.open(path) as db:
            found = self.kind.contents(db)
            assert found in states[done : done + 2], f"wrong contents after {done} steps"
            assert len(db) == len(found)
            assert not db.check().problems
            assert all(key in found for key, _ in self.kind.nearest(db, 0, 5))
        return (target if done < len(steps) else "nothing"), found

    def write(self, path: Path, steps: list[WriterStep], reports: int) -> None:
        try:
            db = self.kind.open(path)
            for step in steps:
                step.run(self.kind, db)
                os.write(reports, b".")
            signal.pause()
        finally:
            traceback.print_exc()
            os._exit(1)


def run(kind: Any, kills: int, seed: int, folder: Path) -> Counter[str]:
    """Kill writers until `kills` have died in the middle of a change. Count them by action."""
    killer = Killer(kind, random.Random(seed))
    killer.warm_up(folder / "warm")
    tally: Counter[str] = Counter()
    contents: dict[Path, Contents] = {}
    while (done := tally.total()) < kills:
        path = folder / str(done // KILLS_A_DATABASE)
        target = ACTIONS[(done + seed) % len(ACTIONS)]
        action, contents[path] = killer.kill(path, contents.get(path, {}), target)
        if action == target:
            tally[action] += 1
        else:
            killer.seconds[target] *= 0.7
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=500, help="half for each kind of database")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            tally = run(kind, options.kills // len(KINDS), options.seed, Path(folder))
        during = ", ".join(f"{tally[action]} in {action}" for action in ACTIONS)
        print(f"{kind.name}: sound after each of {tally.total()} kills ({during})")


if __name__ == "__main__":
    main()
