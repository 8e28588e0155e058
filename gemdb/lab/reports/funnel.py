"""What each stage pruned over several queries."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from gemdb.index.results import Stage, Stats
from gemdb.lab import charts
from gemdb.lab.charts import BLUE, GREY, PALE, VERMILION, Figure
from gemdb.lab.examples import Progress

# The stages of an index, as its statistics name them.
R_TREE, TRANSFORMED, ENVELOPE, LDTW = "r-tree", "transformed envelope", "envelope distance", "ldtw"
PAGE_BOXES = "page boxes"


class Funnel(NamedTuple):
    """The `stats` of a `call`, "search" or "knn", summed over a number of `queries`."""

    call: str
    queries: int
    stats: Stats

    @property
    def slowest(self) -> Stage:
        return max(self.stats, key=lambda stage: stage.seconds)

    def stage(self, name: str) -> Stage:
        return next(stage for stage in self.stats if stage.name == name)


def run_funnels(
    calls: Mapping[str, Callable[[int], Stats]], queries: int, progress: Progress | None
) -> list[Funnel]:
    """A funnel for each of `calls`, each of which answers the query at a given position.

    Every query is asked twice and only the second counts, since the first may compile kernels and
    verify pages.
    """
    stages: dict[str, list[Stage]] = {name: [] for name in calls}
    for turn in range(2 * queries):
        for name, call in calls.items():
            stats = call(turn % queries)
            if turn >= queries:
                stages[name] += stats
        if progress is not None:
            progress(turn + 1, 2 * queries)
    return [Funnel(name, queries, Stats.total(own)) for name, own in stages.items() if own]


def funnel_chart(funnel: Funnel) -> Figure:
    """Candidates into and out of each stage, beside its time."""
    stats = funnel.stats
    figure, (counts, times) = charts.figure(
        1.2 + 0.34 * len(stats), columns=2, sharey=True, width_ratios=(5, 2)
    )
    names = [stage.name for stage in stats]
    into, out, seconds = np.array([stage[1:4] for stage in stats]).T / funnel.queries
    bars = counts.barh(names, into, color=PALE, label="in")
    counts.barh(names, out, color=BLUE, label="out")
    labels = [f"{a:,.0f} → {b:,.0f} {s.unit}" for a, b, s in zip(into, out, stats, strict=True)]
    counts.bar_label(bars, labels, padding=4, fontsize=9)
    # The power leaves two fifths of the log axis free for the labels.
    counts.set(xscale="log", xlim=(1, max(into.max(), 10) ** 1.65), xlabel="candidates a query")
    counts.invert_yaxis()
    counts.set_xticks(10.0 ** np.arange(round(np.log10(max(into.max(), 10))) + 1))
    counts.minorticks_off()
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    colours = [VERMILION if stage is funnel.slowest else GREY for stage in stats]
    times.bar_label(times.barh(names, 1000 * seconds, color=colours), fmt="%.2f", padding=4, size=9)
    times.set_xlabel("ms a query")
    times.margins(x=0.3)
    times.tick_params(left=False)
    return figure
