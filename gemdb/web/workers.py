"""The threads that do a server's work, and a tally of its queries."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier
from typing import TypeVar

from gemdb.common.threads import cores
from gemdb.index.results import Stats

Result = TypeVar("Result")


class Workers:
    """A thread a core for queries, so memory stays level however many clients wait.

    Changes have a thread of their own, since they may have to wait for another process.
    """

    def __init__(self) -> None:
        self._threads = cores()
        self._querying = ThreadPoolExecutor(self._threads, "gemdb-query")
        self._changing = ThreadPoolExecutor(1, "gemdb-change")
        self.queries, self.stats = 0, Stats()

    async def query(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._querying.submit(work))

    async def change(self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._changing.submit(work))

    def count(self, stats: Stats) -> None:
        """Add a query to the tally. Only the event loop calls this, so it needs no lock."""
        self.queries, self.stats = self.queries + 1, Stats.total([*self.stats, *stats])

    def warm_up(self, work: Callable[[], object]) -> None:
        """Do `work` once on every query thread, so that no client pays for a first time."""
        together = Barrier(self._threads)

        def rehearse(_: int) -> None:
            together.wait()
            work()

        work()  # Alone at first, since it may compile.
        list(self._querying.map(rehearse, range(self._threads)))

    def close(self) -> None:
        self._querying.shutdown()
        self._changing.shutdown()
