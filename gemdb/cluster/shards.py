"""The shards of one layout: which worker serves each, and calls that survive a worker's death."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import NamedTuple, TypeVar

import numpy as np

from gemdb.cluster import disks
from gemdb.cluster.manifest import Manifest, ShardLayout
from gemdb.cluster.peers import LostError, Peers, Requests, Route
from gemdb.cluster.workers import POLL_SECONDS, Workers, at_once
from gemdb.errors import ShardError, StorageError
from gemdb.index.results import Neighbours, Stats

T = TypeVar("T")

ATTEMPTS = 3  # A call that has seen this many workers die may well be what kills them.


class Placement(NamedTuple):
    """The `routes` by which the `workers` serve each shard. A `copied` one is on several disks."""

    workers: list[str]
    routes: dict[int, list[Route]]
    copied: list[int]

    @classmethod
    def of(cls, surveys: Mapping[str, disks.DiskSurvey]) -> "Placement":
        """Share out the shards, given the survey that each worker has made of its disks.

        A shard gets one worker, so that its pages stay in that worker's cache. It gets more only
        where a worker would otherwise be idle.
        """
        reach: dict[int, list[Route]] = {}
        for worker, survey in surveys.items():
            for shard, path in survey.found.items():
                reach.setdefault(shard, []).append(Route(worker, path))
        load: Counter[str] = Counter()
        routes = {}
        for shard in sorted(reach, key=lambda shard: (len(reach[shard]), shard)):
            route = min(reach[shard], key=lambda route: load[route.worker])
            routes[shard] = [route]
            load[route.worker] += 1
        for worker, survey in surveys.items():
            if survey.found and not load[worker]:
                shard = min(survey.found, key=lambda shard: len(routes[shard]))
                routes[shard].append(Route(worker, survey.found[shard]))
        copied = [
            shard
            for shard, ways in reach.items()
            if len({(surveys[worker].host, path) for worker, path in ways}) > 1
        ]
        return cls(list(surveys), routes, copied)


class Shards:
    """Calls functions on the shards of one `layout`, which are numbered by `all`.

    A call is repeated if a worker dies during it. So a function that writes must have the same
    effect when it runs twice as when it runs once.
    """

    def __init__(
        self, workers: Workers, folder: Path, layout: ShardLayout, *, readonly: bool, wait: float
    ):
        self.workers = workers
        self.folder = folder
        self.layout = layout
        self.all = range(layout.shards)
        self._readonly = readonly
        self._wait = wait
        self._placement: Placement | None = None
        self._surveying = Lock()
        self._was_current = Manifest.read(folder).layout == layout

    def replaced(self) -> bool:
        """Whether the database has been resharded since these were its shards."""
        return self._was_current and Manifest.read(self.folder).layout != self.layout

    def create(self, manifest: Manifest) -> None:
        """Make the shards, empty, on the workers in turn."""
        deadline = time.monotonic() + self._wait
        while not self.workers.living() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        surveys = self.workers.call_all(disks.survey, self.folder, self.layout)
        homes = [(worker, survey.home) for worker, survey in surveys.items() if survey.home]
        if not homes:
            raise ShardError(
                f"none of the {len(surveys)} workers has a folder for the shards of {self.folder}; "
                f"start each with {disks.OWN_FOLDER} set to a folder on its own disk"
            )

        mode = self.folder.stat().st_mode & 0o777

        def create(turn: int) -> None:
            worker, home = homes[turn]
            paths = [home / self.layout.name(shard) for shard in self.all[turn :: len(homes)]]
            try:
                self.workers.call(worker, disks.create, paths, manifest, mode)
            except LostError:
                raise ShardError(f"the worker {worker} died making shards; try again") from None

        at_once(create, list(range(len(homes))))

    def placement(self, needed: Iterable[int]) -> Placement:
        """Which workers serve which shards. Waits until one reaches each of the `needed`."""
        deadline = time.monotonic() + self._wait
        while True:
            with self._surveying:
                placement = remembered = self._placement
                if placement is None or placement.workers != list(self.workers.living()):
                    surveys = self.workers.call_all(disks.survey, self.folder, self.layout)
                    placement = self._placement = Placement.of(surveys)
            missing = [shard for shard in needed if shard not in placement.routes]
            if placement.workers and not missing:
                return placement
            self._placement = None
            if placement is remembered:  # The shard may have come back since that survey.
                continue
            if time.monotonic() > deadline or self.replaced():
                raise ShardError(
                    f"{self.folder}: no worker reaches {self._named(missing or self.all)}. Start "
                    f"one whose {disks.OWN_FOLDER} folder holds it, and repeat the call"
                )
            time.sleep(POLL_SECONDS)

    def release(self) -> None:
        """Have every worker close these shards. The next call opens them again."""
        self.workers.call_all(disks.release, [self.layout])

    def require_writable(self) -> None:
        """Raise if any shard has several copies, since a write would reach only one."""
        if copied := self.placement(()).copied:
            raise StorageError(
                f"{self.folder} can only be read: workers reach {self._named(copied)} on several "
                "machines or disks, and a change would reach only one"
            )

    def run(self, function: Callable[..., T], *arguments: object, on: Iterable[int]) -> T:
        """Call `function(peers, *arguments)` on a worker, from which it may ask the shards `on`."""
        needed = list(on)
        for _ in range(ATTEMPTS):
            placement = self.placement(needed)
            choices = {shard: placement.routes[shard] for shard in needed}
            holders = [route.worker for routes in choices.values() for route in routes]
            worker = self.workers.take(holders if len(needed) == 1 else placement.workers)
            peers = Peers.near(worker, choices, self._readonly)
            others = {route.worker for route in peers.routes.values()}
            try:
                return self.workers.call(worker, function, peers, *arguments, others=others)
            except LostError as error:
                hit = [shard for shard in needed if peers.routes[shard].worker == error.worker]
                self._placement = None
            finally:
                self.workers.give_back(worker)
        where = f" at {self._named(hit)}" if hit else ""
        raise ShardError(f"{self.folder}: a worker was lost {ATTEMPTS} times in one call{where}")

    def ask(self, function: Callable[..., T], requests: Requests) -> dict[int, T]:
        """By shard, the result of `function(shard, *requests[shard])`. It takes one Dask task."""
        return self.run(Peers.ask, function, requests, on=requests) if requests else {}

    def ask_all(self, function: Callable[..., T], *arguments: object) -> list[T]:
        """The result of `function(shard, *arguments)` on every shard, in order."""
        return list(self.ask(function, dict.fromkeys(self.all, arguments)).values())

    def ask_one(self, shard: int, function: Callable[..., T], *arguments: object) -> T:
        """The result of `function(shard, *arguments)` on the shard with this number."""
        return self.ask(function, {shard: arguments})[shard]

    def tell(self, function: Callable[..., T], requests: Requests) -> list[T]:
        """As `ask`, but with a task for each shard, which suits large or long writes.

        The results are in the order of `requests`.
        """
        return at_once(lambda shard: self.ask_one(shard, function, *requests[shard]), [*requests])

    def _named(self, shards: Iterable[int]) -> str:
        return ", ".join(f"shard {shard} ({self.layout.name(shard)})" for shard in shards)


def nearest_of(parts: Sequence[Neighbours], k: int | None) -> Neighbours:
    """Join the shards' answers, and keep the `k` nearest, or all if `k` is None.

    Each part answers the same one query, or has a row for each of the same queries.
    """
    ids = np.concatenate([part.ids for part in parts], axis=-1)
    distances = np.concatenate([part.distances for part in parts], axis=-1)
    order = np.lexsort((ids, distances))[..., :k]
    return Neighbours(
        np.take_along_axis(ids, order, -1),
        np.take_along_axis(distances, order, -1),
        Stats.total(stage for part in parts for stage in part.stats),
    )
