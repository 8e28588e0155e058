"""Exact nearest neighbours for a batch of queries: stages 1 to 3."""

from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.threads import map_threads
from gemdb.dtw.bounds import Floats
from gemdb.dtw.ldtw import ROUNDING
from gemdb.index import route
from gemdb.index.cascade import Best, Source, Work, scan
from gemdb.index.results import Neighbours
from gemdb.index.snapshot import Snapshot
from gemdb.index.views import Ints

BATCH = 32  # Queries that share one turn of Python.
BATCH_RESULTS = 1 << 20  # Room is kept for all that a batch may find.
CELLS_PER_THREAD = 3e7  # In a full scan. With less, waking a thread takes longer than it saves.


class Search(NamedTuple):
    """The `k` nearest that are no farther than `farthest`."""

    snapshot: Snapshot
    tree: route.TreeSource
    source: Source
    k: int
    farthest: float

    def run(self, queries: NDArray[np.float32], threads: int) -> list[Neighbours]:
        """Threads share out the queries, or the pages if there are too few queries."""
        if len(queries) == 1 or len(queries) < threads:
            return [self._batch(query[None], threads)[0] for query in queries]
        size = max(1, min(BATCH, BATCH_RESULTS // self.k, len(queries) // threads**2))
        batches = [queries[start : start + size] for start in range(0, len(queries), size)]
        answers = map_threads(lambda batch: self._batch(batch, 1), batches, threads)
        return [neighbours for answer in answers for neighbours in answer]

    def _batch(self, queries: NDArray[np.float32], threads: int) -> list[Neighbours]:
        began = perf_counter()
        snapshot, metric = self.snapshot, self.source.layout.metric
        probes = route.probes_of(queries, self.source.layout)
        order = route.nearest_pages(probes.points, snapshot)
        limit = self.farthest * (self.farthest if metric.squared else 1) * (1 + ROUNDING)
        limits = np.array([limit] * len(queries))
        shares = [self._best(limits)]
        seeds = route.seed_pages(snapshot, self.k)
        scanning = self._read(order[:, :seeds], probes, shares, seeds=True)
        if order.shape[1] > seeds:
            rest = route.within_reach(order[:, seeds:], snapshot, self.tree, probes.spans, limits)
            cells = snapshot.segments * metric.length * (2 * metric.radius + 1)
            threads = min(threads, rest.shape[1], int(cells / CELLS_PER_THREAD))
            shares += [self._best(limits) for _ in range(1, threads)]
            scanning += self._read(rest, probes, shares, seeds=False)
        routing = (perf_counter() - began - scanning) / len(queries)
        return self._answers(shares, routing, scanning)

    def _best(self, limits: Floats) -> Best:
        rows, shape = len(limits), (len(limits), self.k)
        sizes, counts = np.zeros(rows, np.int64), np.zeros((rows, route.COUNTERS), np.int64)
        return Best(
            np.empty(shape), np.empty(shape, np.int64), sizes, limits, self.farthest, counts
        )

    def _read(
        self, visits: Ints, probes: route.Probes, shares: list[Best], *, seeds: bool
    ) -> float:
        """Deal the pages out to a thread for each of `shares`, and return the seconds it took."""
        source = self.source
        spare = self.snapshot.spare_work.setdefault(source.layout, [])

        def read(thread: int) -> None:
            try:
                work = spare.pop()
            except IndexError:
                work = Work.empty(source.layout, len(source.chunks) * source.rows)
            own = np.ascontiguousarray(visits[:, thread :: len(shares)])
            scan(source, own, probes.outlines, probes.spans, shares[thread], work, seeds)
            spare.append(work)

        began = perf_counter()
        map_threads(read, range(len(shares)), len(shares))
        return perf_counter() - began

    def _answers(self, shares: list[Best], routing: float, scanning: float) -> list[Neighbours]:
        counts = sum((best.counts for best in shares[1:]), shares[0].counts).tolist()
        tick = scanning / max(1, sum(count[route.ALL_TICKS] for count in counts))
        pages = len(self.snapshot.spreads)
        answers = []
        for row, count in enumerate(counts):
            ids = np.concatenate([best.ids[row, : best.sizes[row]] for best in shares])
            distances = np.concatenate([best.distances[row, : best.sizes[row]] for best in shares])
            order = np.lexsort((ids, distances))[: self.k]
            stats = route.stats_of(count, pages, len(order), routing, count[route.ALL_TICKS] * tick)
            answers.append(Neighbours(ids[order], distances[order], stats))
        return answers
