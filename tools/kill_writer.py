"""Kill a writer at random moments, and verify the database after each kill.

    python -m tools.kill_writer [--kills 500] [--seed 0]

Each writer is a process that makes a few changes and reports each as it returns. It is
killed at a random time within one of them. The database must then hold every change that had
returned, all or none of the one in progress, and an index that agrees with it.
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from tools.kinds import KINDS

ACTIONS = ("add", "remove", "transaction", "bulk add", "compact", "repair")
KILLS_A_DATABASE = 12  # Then a new one is begun, so that verifying stays quick.

# A forked writer starts at once, with its kernels loaded.
PROCESSES = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")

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
        reports, theirs = PROCESSES.Pipe(duplex=False)
        writer = PROCESSES.Process(target=write, args=(self.kind, path, steps, theirs))
        writer.start()
        theirs.close()
        done = reports.recv()
        time.sleep(self.chance.uniform(0, 1.5 * self.seconds[target]))
        assert writer.is_alive(), "the writer failed"
        writer.kill()
        writer.join()
        with reports, suppress(EOFError):
            while True:
                done = reports.recv()
        with self.kind.open(path) as db:
            found = self.kind.contents(db)
            assert found in states[done : done + 2], f"wrong contents after {done} steps"
            assert len(db) == len(found)
            assert not db.check().problems
            assert all(key in found for key, _ in self.kind.nearest(db, 0, 5))
        return (target if done < len(steps) else "nothing"), found


def write(kind: Any, path: Path, steps: list[WriterStep], reports: Connection) -> None:
    """Take the steps, report how many are done after each, and wait to be killed."""
    db = kind.open(path)
    for done, step in enumerate(steps, 1):
        step.run(kind, db)
        reports.send(done)
    time.sleep(3600)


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
