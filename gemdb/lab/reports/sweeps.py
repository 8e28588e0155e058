"""Try other settings of the index on a sample of a database, and recommend one."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import thread_time
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gemdb.common.checks import whole_number
from gemdb.common.display import TextTable, percent
from gemdb.dtw.metric import BYTE_LANES
from gemdb.errors import InputError
from gemdb.index.layout import PageLayout
from gemdb.index.results import Stats
from gemdb.index.views import Ints
from gemdb.lab import charts
from gemdb.lab.charts import Axes, Figure
from gemdb.lab.examples import Progress
from gemdb.lab.reports.funnel import Funnel
from gemdb.lab.reports.queries import (
    PitchedQuery,
    Queries,
    as_phrases,
    query_count,
    read_hums,
    require_database,
    series_queries,
    simulate_hums,
)
from gemdb.lab.reports.report import Block, Chart, Code, Heading, Report
from gemdb.lab.reports.sampling import Matrix, sample_segments, sample_series
from gemdb.lab.reports.terms import LDTW, PAGE_BOXES, R_TREE, TRANSFORMED, terms
from gemdb.series.database import SeriesDatabase, open_series
from gemdb.series.settings import layout_of
from gemdb.series.shapes import users_shape
from gemdb.songs.database import Database
from gemdb.songs.search.windows import Effort

T = TypeVar("T")

FRAMES = (4, 8, 16, 32, 64, 128)  # Only those that leave two samples or more in a frame.
PAGE_SIZES = (256, 1024, 4096)
RADIUS_FACTORS = (0, 0.5, 1, 2)  # Multiples of the present radius.
# Multiples of the default page budget. No budget at all is not tried, since a hum then takes
# seconds in a million songs.
BUDGET_FACTORS = (0.25, 0.5, 1, 2, 4, 16)
# The most values in the sample. They take 64 MB, and each trial about as much disk.
SAMPLED_VALUES = 1 << 24
# The most LDTW cells in a full scan of the sample, which then takes about 0.1 s a query.
SAMPLED_CELLS = 2_000_000_000
FEWEST_SERIES = 2
WORTH_CHANGING = 0.85  # Another setting must take under this share of the time; less may be noise.
LEAST_GAIN = 2e-5  # It must also save this many seconds, which is what any query takes to set up.
REPEATS, REPEAT_SECONDS = 5, 0.25  # Time a call up to 5 times, but stop after this many seconds.

_PRUNING = ("pages read", "pass PAA", "reach LDTW")
# The column of a table that shows each field of a `Trial`.
_COLUMNS = ("frames", "page_size", "radius", "bytes", "ms", *_PRUNING, "same answers")


class Trial(NamedTuple):
    """How one setting of `frames`, `page_size` and `radius` did.

    `bytes` is the index's size for each series, and `seconds` the CPU time of a query. The rest are
    shares: `read` of the pages, `passed` of the series through the transformed envelope, `warped`
    of the series by LDTW, and `same` of the neighbours that the present setting finds too.
    """

    frames: int
    page_size: int
    radius: int
    bytes: int
    seconds: float
    read: float
    passed: float
    warped: float
    same: float


class Budget(NamedTuple):
    """How one `page_budget` did.

    `seconds` is the CPU time of a hum. `same` is the share of hums whose first match is the one
    that the highest budget gives.
    """

    page_budget: int
    is_default: bool
    seconds: float
    same: float

    @property
    def label(self) -> str:
        return f"{self.page_budget}{' (auto)' * self.is_default}"


@dataclass(frozen=True, repr=False)
class Sweep(Report):
    """What `sweep` found. It prints as tables, and `save` writes it as a page with charts.

    `database` is the path, and `kind` is "songs" or "series". `sampled` counts the series or
    phrases that were indexed again, and `queries` those that were timed. `layouts` vary frames and
    page size at the present radius; `present` and `best` are two of them. `radii` vary the radius
    of the best. `budgets` vary the page budget, for songs only. `recommended` holds keyword
    arguments: of `open_series` for series, and of `search` for songs.
    """

    database: str
    kind: str
    sampled: int
    queries: int
    layouts: list[Trial]
    radii: list[Trial]
    present: Trial
    best: Trial
    budgets: list[Budget]
    recommended: dict[str, Any]

    def blocks(self) -> Iterator[Block]:
        name, what = Path(self.database).name, "phrases" if self.budgets else "series"
        asked = f"{self.queries:,} {'query' if self.queries == 1 else 'queries'}"
        yield Heading(f"Sweep of {name}: {self.sampled:,} {what} and {asked}")
        yield from self._for_songs() if self.budgets else self._for_series()
        yield Heading("Frames and page size")
        if self.budgets:
            yield (
                "Songs have a fixed layout, so the rest is only for study: their phrases were "
                "indexed again as series, with other settings."
            )
        yield "These two change the time, and never the answers."
        yield Chart("sweep", partial(_trials_chart, self.layouts, self.radii, self.best))
        yield self._table(self.layouts, ["frames", "page_size", "ms", "bytes", *_PRUNING])
        yield terms("frames", "page_size", "ms", "bytes", *_PRUNING)
        yield Heading("Radius")
        yield "The radius changes the answers, so it is yours to choose."
        yield self._table(self.radii, ["radius", "ms", "reach LDTW", "same answers"])
        yield terms("radius", "same answers")

    def _table(self, trials: Sequence[Trial], columns: Sequence[str]) -> TextTable:
        rows = []
        for trial in trials:
            values = *trial[:4], f"{1000 * trial.seconds:,.3f}", *map(percent, trial[5:])
            cells = dict(zip(_COLUMNS, values, strict=True))
            mark = "present" if trial == self.present else "best" if trial == self.best else ""
            rows.append((*(cells[column] for column in columns), mark))
        return TextTable((*columns, ""), rows, columns)

    def _for_series(self) -> Iterator[Block]:
        setting = f"{self.best.frames} frames and a page size of {self.best.page_size}"
        if self.best == self.present:
            yield f"Keep the present {setting}: no other setting is clearly quicker."
            return
        yield (
            f"Use {setting}: on this sample that is {self.present.seconds / self.best.seconds:.1f} "
            "times as fast, with the same answers. They are fixed in a database, so copy it:"
        )
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.recommended.items())
        yield Code(
            f"old = gemdb.open_series({self.database!r}, readonly=True)\n"
            f"new = gemdb.open_series('tuned.gem', {arguments})\n"
            "new.add([old[id] for id in old], ids=list(old), metadata=old.metadata(list(old)))\n"
            "for name in old.recordings:\n"
            "    fields = old.recordings.metadata(name)\n"
            "    new.recordings.add(name, old.recordings[name], metadata=fields)"
        )

    def _for_songs(self) -> Iterator[Block]:
        budget = self.recommended["page_budget"]
        default = next(each for each in self.budgets if each.is_default)
        if budget == "auto":
            yield (
                f"Keep the default page budget of {default.page_budget}: reading more of the index "
                "gives no better first match. A few hums can't show that a lower one is safe; "
                "gemdb.evaluate(db, hums, page_budget=N) can."
            )
        else:
            yield (
                f"Raise the page budget from {default.page_budget} to {budget}: the default reads "
                "too little of the index, which changes the first match of "
                f"{percent(1 - default.same)} of these hums."
            )
            yield Code(f"db.search(hum, page_budget={budget})")
        yield Heading("Page budget of search, on the whole catalogue")
        yield Chart("page budget", partial(_budgets_chart, self.budgets))
        columns = ("page_budget", "ms", "same first match as the highest")
        rows = [(b.label, f"{1000 * b.seconds:,.1f}", percent(b.same)) for b in self.budgets]
        yield TextTable(columns, rows, columns)
        yield terms("page_budget", "ms")


def sweep(
    database: Database | SeriesDatabase,
    queries: Queries | None = None,
    *,
    k: int = 10,
    sample: int | None = None,
    size: int = 100_000,
    progress: Progress | None = None,
) -> Sweep:
    """Index a sample of a database again with other settings, time them, and recommend one.

    `size` is the most series, or phrases of songs, that the sample holds. It is indexed in a
    temporary folder, and the database is only read. `progress(done, total)` is called after each
    setting. `database`, `queries`, `k` and `sample` are as in `inspect`.

    Returns a `Sweep`.
    """
    require_database(database)
    k, size = whole_number(k, "k", least=1), whole_number(size, "size", least=FEWEST_SERIES)
    sample = query_count(database, sample)
    if isinstance(database, SeriesDatabase):
        if not len(database) and len(database.recordings):
            raise InputError(
                f"{database.path} holds only recordings, which have no index to tune; "
                "inspect shows what a search of them prunes"
            )
        hums: list[PitchedQuery] = []
        settings = database.settings
        rows, asked = _from_series(database, queries, sample, size)
    else:
        hums, settings, rows, asked = _from_songs(database, queries, sample, size)
    if not len(rows) or not len(asked):
        raise InputError(f"{database.path} holds too little to sweep; add more to it first")
    layouts, radii, present, best = _try_settings(rows, asked, k, settings, progress)
    budgets: list[Budget] = []
    recommended = {**settings, "frames": best.frames, "page_size": best.page_size}
    if isinstance(database, Database):
        budgets = _try_budgets(database, hums, k)
        choice = max(budgets[[b.is_default for b in budgets].index(True) :], key=lambda b: b.same)
        recommended = {"page_budget": "auto" if choice.is_default else choice.page_budget}
    facts = str(database.path), "songs" if budgets else "series", len(rows), len(asked)
    return Sweep(*facts, layouts, radii, present, best, budgets, recommended)


def _from_series(
    database: SeriesDatabase, queries: Any, sample: int, size: int
) -> tuple[Matrix, Matrix]:
    """The series to index, and the queries: the user's, or more series that are held out."""
    metric = layout_of(database.settings).metric
    cells = metric.size * min(2 * metric.radius + 1, metric.length)
    size = max(min(size, SAMPLED_VALUES // metric.size, SAMPLED_CELLS // cells), FEWEST_SERIES)
    with database.snapshot() as collection:
        rows = sample_series(collection, size + sample * (queries is None))[0].rows
    if queries is not None:
        return rows, series_queries(database, queries)
    held_out = min(sample, len(rows) // 2)
    return rows[held_out:], rows[:held_out]


def _from_songs(
    database: Database, queries: Any, sample: int, size: int
) -> tuple[list[PitchedQuery], dict[str, Any], Matrix, Matrix]:
    given = None if queries is None else read_hums(queries)
    with database.snapshot() as snapshot:
        hums = (given or simulate_hums(snapshot, sample)).usable
        layout = snapshot.indexes.phrases.layout
        size = min(size, SAMPLED_VALUES // layout.metric.length)
        rows = sample_segments(snapshot.indexes.phrases, snapshot.transaction, size).rows
        return hums, _as_series(layout), rows, as_phrases(snapshot, hums)


def _as_series(phrases: PageLayout) -> dict[str, Any]:
    metric = phrases.metric
    settings = {"length": metric.length, "radius": metric.radius, "normalize": "mean"}
    settings["cost"] = "squared" if metric.squared else "absolute"
    return settings | {"frames": phrases.frames, "page_size": phrases.page_size}


def _try_settings(
    rows: Matrix, queries: Matrix, k: int, settings: dict[str, Any], progress: Progress | None
) -> tuple[list[Trial], list[Trial], Trial, Trial]:
    """The trials of layouts and of radii, and among them the present setting and the best."""
    layout = layout_of(settings)
    now = (layout.frames, layout.page_size, layout.metric.radius)
    length, channels = layout.metric.length, layout.metric.channels
    wanted = [layout.frames, *(n * channels for n in FRAMES if 2 * n <= length)]
    frames = {layout_of(settings | {"frames": n}).frames for n in wanted}
    sizes = {now[1], *(size for size in PAGE_SIZES if not now[1] / 2 < size < 2 * now[1])}
    grid = sorted((n, size, now[2]) for n in frames for size in sizes)
    radii = {min(round(f * max(now[2], 1)), layout.metric.length - 1) for f in RADIUS_FACTORS}
    trials: dict[tuple[int, int, int], Trial] = {}
    answers: list[Ints] = []

    def trial(setting: tuple[int, int, int]) -> Trial:
        if setting not in trials:
            changed = dict(zip(Trial._fields, setting, strict=False))
            seconds, ids, stats = _time_setting(rows, queries, k, settings | changed)
            answers.append(ids)
            same = np.mean([np.isin(*pair).mean() for pair in zip(ids, answers[0], strict=True)])
            shares = _shares(Funnel("knn", len(queries), stats), len(rows))
            size = layout_of(settings | changed).page_bytes(BYTE_LANES) // BYTE_LANES
            trials[setting] = Trial(*setting, size, seconds / len(queries), *shares, float(same))
            if progress is not None:
                progress(len(trials), len(grid) + len(radii) - 1)
        return trials[setting]

    present, layouts = trial(now), [trial(setting) for setting in grid]
    best = choose(layouts, present)
    return layouts, [trial((*best[:2], radius)) for radius in sorted(radii)], present, best


def choose(trials: Sequence[Trial], present: Trial) -> Trial:
    """The present setting if it is nearly the quickest, or else the smallest index that is."""
    least = min(trial.seconds for trial in trials)
    quick = [t for t in trials if t.seconds <= max(least / WORTH_CHANGING, least + LEAST_GAIN)]
    return min(quick, key=lambda trial: (trial != present, trial.bytes, trial.seconds))


def _time_setting(
    rows: Matrix, queries: Matrix, k: int, settings: dict[str, Any]
) -> tuple[float, Ints, Stats]:
    """Index `rows` with these settings. Return the seconds, ids and statistics of a `knn`."""
    with (
        tempfile.TemporaryDirectory(prefix="gemdb-") as folder,
        open_series(Path(folder, "trial.gem"), **settings) as database,
    ):
        database.add(users_shape(rows, database.channels))
        queries = users_shape(queries, database.channels)
        seconds, near = _timed(partial(database.knn, queries, k))
    return seconds, near.ids, near.stats


def _shares(funnel: Funnel, series: int) -> tuple[float, float, float]:
    """The `read`, `passed` and `warped` of a `Trial`."""
    tree, pairs = funnel.stage(R_TREE), series * funnel.queries
    passed, warped = funnel.stage(TRANSFORMED).candidates_out, funnel.stage(LDTW).candidates_in
    return (
        funnel.stage(PAGE_BOXES).candidates_out / tree.candidates_in,
        passed / pairs,
        warped / pairs,
    )


def _try_budgets(database: Database, hums: Sequence[PitchedQuery], k: int) -> list[Budget]:
    with database.snapshot() as snapshot:
        auto = Effort.of(snapshot.note_count).pages
    assert auto is not None

    def first_matches(budget: int) -> list[list[str]]:
        found = (database.search(hum, k, page_budget=budget) for hum in hums)
        return [[match.song.id for match in matches[:1]] for matches in found]

    tried = sorted({max(1, round(factor * auto)) for factor in BUDGET_FACTORS})
    timings = {budget: _timed(partial(first_matches, budget)) for budget in tried}
    budgets = []
    for budget, (seconds, firsts) in timings.items():
        same = sum(mine == exact for mine, exact in zip(firsts, timings[tried[-1]][1], strict=True))
        budgets.append(Budget(budget, budget == auto, seconds / len(hums), same / len(hums)))
    return budgets


def _timed(call: Callable[[], T]) -> tuple[float, T]:
    """The least CPU time of a few timings, which other programs hardly disturb, and the result."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < REPEATS and sum(times[1:]) < REPEAT_SECONDS):
        began = thread_time()
        result = call()
        times.append(thread_time() - began)
    return min(times), result


def _trials_chart(
    layouts: Sequence[Trial], radii: Sequence[Trial], best: Trial, *, narrow: bool = False
) -> Figure:
    """Time and pruning by frames and page size, and then time by radius."""
    figure, (times, passes, widths) = charts.figure(
        2.4 if narrow else 3.4, columns=3, narrow=narrow
    )
    for page_size in sorted({trial.page_size for trial in layouts}):
        line = [trial for trial in layouts if trial.page_size == page_size]
        frames = [trial.frames for trial in line]
        times.plot(frames, [1000 * t.seconds for t in line], "o-", label=f"page_size {page_size}")
        passes.plot(frames, [100 * t.passed for t in line], "o-")
    ring = {"s": 190, "facecolors": "none", "edgecolors": "black", "zorder": 3}
    times.scatter(best.frames, 1000 * best.seconds, label="best", **ring)
    ticks = sorted({trial.frames for trial in layouts})
    for axes in (times, passes):
        axes.set(xscale="log", xlabel="frames")
        axes.set_xticks(ticks, map(str, ticks))
        axes.minorticks_off()
    times.set_ylabel("ms a query")
    passes.set_ylabel("pass PAA (%)")
    widths.plot([t.radius for t in radii], [1000 * t.seconds for t in radii], "o-", color="black")
    widths.set(xlabel="radius", xticks=[t.radius for t in radii], ylabel="ms a query")
    _from_zero(times, passes, widths)
    figure.legend(loc="outside upper center", ncols=2 if narrow else 5, frameon=False)
    return figure


def _budgets_chart(budgets: Sequence[Budget], *, narrow: bool = False) -> Figure:
    """Time by page budget, and how often the first match is that of the highest budget."""
    figure, (times, same) = charts.figure(2.4, columns=2, narrow=narrow)
    labels = [budget.label.replace(" ", "\n") for budget in budgets]
    times.plot(labels, [1000 * budget.seconds for budget in budgets], "o-")
    times.set(xlabel="page_budget", ylabel="ms a hum")
    same.plot(labels, [100 * budget.same for budget in budgets], "o-")
    same.set(xlabel="page_budget", ylabel="same first match (%)")
    _from_zero(times, same)
    return figure


def _from_zero(*panels: Axes) -> None:
    """Start each vertical axis at 0, and leave room for the highest marker."""
    for axes in panels:
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
