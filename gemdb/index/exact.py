"""Exact nearest neighbours: the Python that drives the kernel in `gemdb.index.cascade`."""

from time import perf_counter
from typing import NamedTuple

import numpy as np

from gemdb.common.threads import map_threads
from gemdb.dtw.metric import Values
from gemdb.index import route
from gemdb.index.cascade import NeighbourHeaps, ScanScratch, scan
from gemdb.index.codes import ENVELOPES, HIGH, LOW
from gemdb.index.layout import PageLayout
from gemdb.index.owners import OwnerFilter
from gemdb.index.results import Neighbours
from gemdb.index.views import IndexView, Ints, SampleSource

BATCH = 32  # Queries that share one call of the kernel, and the Python around it.
BATCH_RESULTS = 1 << 20  # The most neighbours that a batch sets memory aside for.
# The cells of LDTW's tables that a full scan must have for each thread. With fewer, waking a
# thread takes longer than it saves.
CELLS_PER_THREAD = 3e7


class ExactSearch(NamedTuple):
    """A search of `view` for the `k` nearest segments of `owners`, up to the distance `farthest`.

    `layout` is the view's, with the radius that the search asks for.
    """

    view: IndexView
    layout: PageLayout
    samples: SampleSource
    owners: OwnerFilter
    k: int
    farthest: float

    def run(self, queries: Values, excluded: Ints, threads: int) -> list[Neighbours]:
        """The neighbours of each of `queries[query, sample]`, less the ids `excluded[query]`.

        The `threads` share out the queries or, if there are too few of those, each query's pages.
        """
        size = max(1, min(BATCH, BATCH_RESULTS // self.k, len(queries) // threads**2))
        across, within = (1, threads) if len(queries) < threads else (threads, 1)

        def search(start: int) -> list[Neighbours]:
            batch = slice(start, start + size)
            return self._search_batch(queries[batch], excluded[batch], within)

        answers = map_threads(search, range(0, len(queries), size), across)
        return [neighbours for answer in answers for neighbours in answer]

    def _search_batch(self, rows: Values, excluded: Ints, threads: int) -> list[Neighbours]:
        began = perf_counter()
        view, metric = self.view, self.layout.metric
        queries = route.prepare(rows, self.layout)
        if metric.radius > view.layout.metric.radius:
            # The stored envelopes bound only the radii up to their own. No gap leads to this box.
            queries.boxes[:, ENVELOPES, LOW] = -route.FAR
            queries.boxes[:, ENVELOPES, HIGH] = route.FAR
        pages = route.nearest_pages(queries.points, view)

        def new_heaps() -> NeighbourHeaps:
            empty = NeighbourHeaps.empty(len(rows), self.k, self.farthest, metric)
            return empty._replace(excluded=excluded) if excluded.size else empty

        # The nearest few pages give each query a limit.
        heaps = [new_heaps()]
        seeds, limits = route.seed_pages(view, self.k), heaps[0].limits
        scanning = self._scan(pages[:, :seeds], queries, heaps, may_defer=False)

        # The R-tree chooses among the other pages. Each thread has its own heaps, but all threads
        # lower the same limits.
        if view.page_count > seeds:
            rest = route.within_reach(pages[:, seeds:], view, queries.boxes, limits)
            cells = view.segments * metric.size * (2 * metric.radius + 1)
            for _ in range(1, min(threads, rest.shape[1], int(cells / CELLS_PER_THREAD))):
                heaps.append(new_heaps()._replace(limits=limits))
            for some in route.rounds(rest, view):
                scanning += self._scan(some, queries, heaps, may_defer=True)
        routing = (perf_counter() - began - scanning) / len(rows)
        return self._merge(heaps, routing, scanning)

    def _scan(
        self,
        pages: Ints,
        queries: route.PreparedQueries,
        heaps: list[NeighbourHeaps],
        *,
        may_defer: bool,
    ) -> float:
        """Deal `pages[query]` out to a thread for each of `heaps`. Return the seconds it took."""
        view, layout, samples, owners = self.view, self.layout, self.samples, self.owners
        if layout not in view.spare_scratch:  # Or trying many radii would keep scratch for each.
            view.spare_scratch.clear()
        spare = view.spare_scratch.setdefault(layout, [])

        def work(thread: int) -> None:
            try:
                scratch = spare.pop()
            except IndexError:
                scratch = ScanScratch.empty(layout, samples)
            own = np.ascontiguousarray(pages[:, thread :: len(heaps)])
            scan(
                layout, view.pages, samples, owners, queries, own, may_defer, scratch, heaps[thread]
            )
            spare.append(scratch)

        began = perf_counter()
        map_threads(work, range(len(heaps)), len(heaps))
        return perf_counter() - began

    def _merge(
        self, heaps: list[NeighbourHeaps], routing: float, scanning: float
    ) -> list[Neighbours]:
        """Each query's `k` nearest from the heaps of all threads, with its share of the seconds."""
        counts = sum((heap.counts for heap in heaps[1:]), heaps[0].counts).tolist()
        tick = scanning / max(1, sum(count[route.ALL_TICKS] for count in counts))
        answers = []
        for row, count in enumerate(counts):
            ids = np.concatenate([heap.ids[row, : heap.sizes[row]] for heap in heaps])
            distances = np.concatenate([heap.distances[row, : heap.sizes[row]] for heap in heaps])
            order = np.lexsort((ids, distances))[: self.k]
            seconds = count[route.ALL_TICKS] * tick
            stats = route.stats_of(count, self.view.page_count, len(order), routing, seconds)
            answers.append(Neighbours(ids[order], distances[order], stats))
        return answers
