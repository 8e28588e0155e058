"""What each stage pruned over one query or several: in a sentence, a table and a chart."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from gemdb.common.display import TextTable, percent
from gemdb.index.results import Stage, Stats
from gemdb.lab import charts
from gemdb.lab.charts import BLUE, GREY, PALE, VERMILION, Figure
from gemdb.lab.examples import Progress
from gemdb.lab.reports.terms import (
    ENVELOPE,
    LDTW,
    PAGE_BOXES,
    R_TREE,
    TRANSFORMED,
    Terms,
    stage_terms,
)
from gemdb.songs.search.windows import VOTES

HITS = "hits"  # What goes into the stage of votes, which is the only one that changes the unit.
SKIPPED, MEASURED = "skipping pages", "nothing: distance computed"


class Funnel(NamedTuple):
    """The `stats` of a `call`, "search", "knn" or "recordings.knn", summed over some `queries`.

    `full_scan` is how many segments they would have been compared with, had there been no index.
    """

    call: str
    queries: int
    stats: Stats
    full_scan: int = 0

    @property
    def slowest(self) -> Stage:
        """The stage that took the most time."""
        return max(self.stats, key=lambda stage: stage.seconds)

    def stage(self, name: str) -> Stage:
        """The stage of this `name`."""
        return next(stage for stage in self.stats if stage.name == name)

    def mean(self, total: float) -> str:
        """A count for one query, as sentences, tables and charts all write it."""
        return f"{total / self.queries:,.0f}"

    def milliseconds(self, seconds: float) -> str:
        """A time for one query, as sentences, tables and charts all write it."""
        each = 1000 * seconds / self.queries
        return f"{each:,.{3 if 0 < each < 1 else 1}f}"

    def breakdown(self) -> dict[str, int]:
        """What became of the segments of a full scan: how many each step ruled out, and the rest.

        The R-tree and the page boxes count pages, so here they are one step, `SKIPPED`.
        """
        transformed, envelope, ldtw = map(self.stage, (TRANSFORMED, ENVELOPE, LDTW))
        unread = self.full_scan - transformed.candidates_in
        tested = {stage.name: _dropped(stage) for stage in (transformed, envelope)}
        return (
            ({SKIPPED: unread} if self.full_scan else {}) | tested | {MEASURED: ldtw.candidates_in}
        )

    def table(self) -> TextTable:
        """A row for each stage with its means, and one for the whole query."""
        rows = [
            (stage.name, *self.flow(stage), _kept(stage), self.milliseconds(stage.seconds))
            for stage in self.stats
        ]
        rows.append(("all stages", "", "", "", self.milliseconds(self.stats.seconds)))
        return TextTable(("stage", "in", "out", "kept", "ms"), rows, {"in", "out", "kept", "ms"})

    def flow(self, stage: Stage) -> tuple[str, str]:
        """What goes into a `stage` and what comes out, with the unit wherever it is new."""
        into, out = self.mean(stage.candidates_in), self.mean(stage.candidates_out)
        if stage.name == VOTES:
            return f"{into} {HITS}", f"{out} {stage.unit}"
        return f"{into} {stage.unit}", out


def run_funnels(
    calls: Mapping[str, list[Callable[[], Stats]]],
    full_scans: Mapping[str, int],
    progress: Progress | None,
) -> list[Funnel]:
    """A funnel for each of `calls` that has any queries, each of which is a function that asks it.

    `full_scans` has the `full_scan` of the calls that use an index. Every query is asked twice and
    only the second counts, since the first may compile kernels and verify pages.
    """
    funnels, done, total = [], 0, 2 * sum(map(len, calls.values()))
    for name, queries in calls.items():
        answers = []
        for ask in 2 * queries:
            answers.append(ask())
            done += 1
            if progress is not None:
                progress(done, total)
        if stages := [stage for stats in answers[len(queries) :] for stage in stats]:
            funnels.append(Funnel(name, len(queries), Stats.total(stages), full_scans.get(name, 0)))
    return funnels


def pruning_sentence(funnel: Funnel, compared: str) -> str:
    """Which step prunes most, as a share of the things `compared` in a full scan."""
    spared = funnel.breakdown()
    whole, reaching = sum(spared.values()), spared.pop(MEASURED)
    step, everything = max(spared, key=spared.__getitem__), f"{funnel.mean(whole)} {compared}"
    if not spared[step]:
        return f"Nothing is pruned: the true distance is computed for all {everything}."
    name = f'The stage "{step}"'
    if step == SKIPPED:
        name = f'Skipping pages (the stages "{R_TREE}" and "{PAGE_BOXES}")'
    return (
        f"{name} prunes most: it rules out {percent(spared[step], whole)} of the {everything}. "
        f"The true distance is computed for {funnel.mean(reaching)} ({percent(reaching, whole)})."
    )


def pruning_table(funnel: Funnel, unit: str) -> TextTable:
    """What each step rules out of a full scan, all counted in one `unit`."""
    counts = funnel.breakdown()
    whole = sum(counts.values())
    rows = [
        (step, funnel.mean(n), percent(n, whole)) for step, n in (*counts.items(), ("all", whole))
    ]
    return TextTable(("ruled out by", unit, "share"), rows, {unit, "share"})


def filtering_sentence(funnel: Funnel) -> str:
    """Which stage of a search's pipeline drops the most places."""
    names = [stage.name for stage in funnel.stats]
    votes, *later = funnel.stats[names.index(VOTES) :]
    stage = max(later, key=_dropped)
    places = f"The search then weighs {funnel.mean(votes.candidates_out)} {votes.unit} in songs"
    if not _dropped(stage):
        return f"{places}, and drops none."
    share = percent(_dropped(stage), votes.candidates_out)
    return f'{places}, and the stage "{stage.name}" drops the most: {share}.'


def funnel_terms(funnels: Iterable[Funnel]) -> Terms:
    """The meaning of each stage and unit in these `funnels`."""
    stages = [stage for funnel in funnels for stage in funnel.stats]
    return stage_terms((stage.name for stage in stages), (stage.unit for stage in stages))


def funnel_chart(funnel: Funnel, *, narrow: bool = False) -> Figure:
    """Candidates into and out of each stage, beside its time, or above it if `narrow`."""
    stats, height = funnel.stats, 1.2 + 0.34 * len(funnel.stats)
    figure, (counts, times) = charts.figure(height, columns=2, narrow=narrow, sharey=True)
    names = [stage.name.replace(" ", "\n") if narrow else stage.name for stage in stats]
    into, out, seconds = np.array([stage[1:4] for stage in stats]).T / funnel.queries
    rows = np.arange(len(stats))
    counts.barh(rows - 0.2, into, 0.4, color=PALE, label="in")
    counts.barh(rows + 0.2, out, 0.4, color=BLUE, label="out")
    for row, stage, end in zip(rows, stats, np.maximum(into, out).clip(1), strict=True):
        label = ("\n→ " if narrow else " → ").join(funnel.flow(stage))
        counts.annotate(label, (end, row), (4, 0), textcoords="offset points", va="center", size=9)
    most = max(into.max(), out.max(), 10)
    # The power leaves half of the log axis free for the labels.
    counts.set(xscale="log", xlim=(1, max(most**2.1, 1000)), xlabel="candidates a query")
    counts.set_yticks(rows, names, fontsize=9 if narrow else 10)
    counts.invert_yaxis()
    counts.set_xticks(10.0 ** np.arange(0, np.log10(most) + 1, 1 + (most > 1000)))
    counts.minorticks_off()
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    colours = [VERMILION if stage is funnel.slowest else GREY for stage in stats]
    labels = [funnel.milliseconds(stage.seconds) for stage in stats]
    times.bar_label(times.barh(rows, 1000 * seconds, color=colours), labels, padding=4, size=9)
    times.set_xlabel("ms a query")
    times.margins(x=0.3)
    times.locator_params(axis="x", nbins=4)
    times.tick_params(axis="y", left=narrow, labelsize=9)
    return figure


def _dropped(stage: Stage) -> int:
    return stage.candidates_in - stage.candidates_out


def _kept(stage: Stage) -> str:
    return "" if stage.name == VOTES else percent(stage.candidates_out, stage.candidates_in)
