"""The experiments of Zhu and Shasha (2003) and of Wang (2006), on our songs and hums."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gemdb
from bench.common import corpora, heading, parser, row, scratch, timed
from bench.hum_data import NAMES, tuning_split
from bench.series_data import Workload, walks
from gemdb.dtw.metric import Metric
from gemdb.dtw.pairs import ldtw_matrix
from gemdb.index.layout import PageLayout
from gemdb.lab import charts
from gemdb.lab.examples import Example
from gemdb.lab.reports.queries import as_phrases, read_hums
from gemdb.lab.reports.sampling import sample_segments
from gemdb.lab.reports.terms import ENVELOPE, KEOGH, TRANSFORMED
from gemdb.lab.reports.tightness import lower_bounds
from gemdb.music.phrases import LENGTH

HUMS, QUICK_HUMS, TIMED_HUMS = 200, 12, 40  # Of each corpus.
QUERIES, FRAMES, K = 40, 8, 10
RADII = (1, 3, 6, 13)  # Of 64 samples: bands of 0.05, 0.1, 0.2 and 0.4 of the length.
SIZES, SIZES_RADIUS = (1000, 3000, 10_000, 30_000), 3
BOUNDS = {KEOGH: "Keogh", TRANSFORMED: "Zhu and Shasha", ENVELOPE: "whole envelope"}
RANKS = {"1": 1, "2-3": 3, "4-5": 5, "6-10": 10, "over 10": np.inf}
FOLK_SONGS = (0, 2000)  # Added to the corpus's own, much as the thesis grows its pool.


class Pruning(NamedTuple):
    """For each of `BOUNDS`: T, and the candidates that an exact search can't avoid."""

    tightness: list[float]
    candidates: list[float]


def prunings(data: Workload, radius: int) -> Iterator[Pruning]:
    """One for each of `SIZES`. A candidate is a series whose bound is within the K-th distance."""
    metric, rows = Metric.of(LENGTH, radius, "squared", "mean"), data.rows[: SIZES[-1]]
    one_way = PageLayout.windows()._replace(metric=metric, frames=FRAMES)
    bounds = lower_bounds(data.queries, rows, one_way)
    every = ldtw_matrix(data.queries, rows, metric)
    for size in SIZES:
        distances, own = every[:, :size], [bounds[name][:, :size] for name in BOUNDS]
        limit = np.sort(distances)[:, K - 1, None]
        yield Pruning(
            [float(np.mean(bound / distances)) for bound in own],
            [float(np.mean((bound <= limit).sum(axis=1))) for bound in own],
        )


def transforms(workloads: dict[str, Workload], chart: Path | None) -> None:
    found = {name: {r: list(prunings(data, r)) for r in RADII} for name, data in workloads.items()}
    names = list(BOUNDS.values())
    heading("data", "radius", *(f"{what}: {n}" for what in ("T", "candidates") for n in names))
    for name, by_radius in found.items():
        for radius, (*_, largest) in by_radius.items():
            row(name, radius, *largest.tightness, *largest.candidates)
    heading("data", "series", *(f"candidates: {name}" for name in names), "Keogh / Zhu and Shasha")
    for name, by_radius in found.items():
        for size, (_, candidates) in zip(SIZES, by_radius[SIZES_RADIUS], strict=True):
            row(name, size, *candidates, candidates[0] / candidates[1])
    if chart is not None:
        charts.save(plot(*next(iter(found.items()))), chart)


def plot(name: str, found: dict[int, list[Pruning]]) -> charts.Figure:
    figure, (tight, by_width, by_size) = charts.figure(3.2, columns=3)
    tight.plot(RADII, [found[r][-1].tightness for r in RADII], "o-", label=list(BOUNDS.values()))
    tight.set(xlabel="radius", xticks=RADII, ylabel=f"T, {name}", ylim=(0, 1))
    by_width.plot(RADII, [found[radius][-1].candidates for radius in RADII], "o-")
    by_width.set(xlabel="radius", xticks=RADII, ylabel=f"candidates of {SIZES[-1]:,}", ylim=0)
    by_size.plot(SIZES, [pruning.candidates for pruning in found[SIZES_RADIUS]], "o-")
    by_size.set(xlabel="size of database", ylabel=f"candidates, radius {SIZES_RADIUS}", ylim=0)
    figure.legend(loc="outside lower center", ncols=len(BOUNDS), frameon=False)
    return figure


def ldtw_alone(radius: int) -> gemdb.Pipeline:
    """Zhu and Shasha's measure as published. A pipeline's radius is 1 and a percentage."""
    percent = 100 * (radius - 1) / LENGTH
    return gemdb.parse_pipeline(f"candidates,phrases\nrank,ts_ldtw{percent:g},{K}")


def ranks(
    database: gemdb.Database, hums: Sequence[Example], pipeline: gemdb.Pipeline
) -> np.ndarray:
    results = gemdb.evaluate(database, hums, pipeline=pipeline).results
    return np.array([result.rank or np.inf for result in results])


def by_rank(found: np.ndarray) -> list[str]:
    columns = np.searchsorted(list(RANKS.values()), found)
    return [f"{np.mean(columns == column):.0%}" for column in range(len(RANKS))]


def poorest_third(database: gemdb.Database, hums: Sequence[Example]) -> np.ndarray:
    """The hums whose notes lie farthest in pitch from those of their song, once aligned to it."""

    def error(hum: Example) -> float:
        try:
            fit = gemdb.explain(database, hum.query, song=hum.answer).expected.fit
        except gemdb.InputError:
            return np.inf
        return np.mean([abs(s.sung.pitch - s.note.pitch) for s in fit.steps]) if fit else np.inf

    return np.argsort([error(hum) for hum in hums])[-len(hums) // 3 :]


def growth(corpus: str, database: gemdb.Database, hums: Sequence[Example]) -> None:
    """Fill the database step by step, and at each size compare the thesis's chain with LDTW."""
    wang = gemdb.load_pipeline("wang2006")
    on_notes = wang.filters[-1].measures[0]
    pipelines = {
        "LDTW on pitch": gemdb.load_pipeline("zhu2003"),
        "LDTW on notes": gemdb.parse_pipeline(f"candidates,phrases\nrank,{on_notes},{K}"),
        "multi-filter": wang,
    }
    folk = sorted((corpora() / "songs" / "essen").iterdir())
    database.add(corpora() / "songs" / corpus)
    heading(f"{NAMES[corpus]}, songs", *(f"{name}: top 1, 5, 10; ms" for name in pipelines))
    for count in FOLK_SONGS:
        database.add(folk[:count])
        both = (
            f"{hit_rates(database, hums, p)}; {median_ms(database, hums, p)}"
            for p in pipelines.values()
        )
        row(len(database), *both)


def hit_rates(database: gemdb.Database, hums: Sequence[Example], pipeline: gemdb.Pipeline) -> str:
    result = gemdb.evaluate(database, hums, pipeline=pipeline)
    return ", ".join(f"{100 * result.top(k):.0f}" for k in (1, 5, 10))


def median_ms(database: gemdb.Database, hums: Sequence[Example], pipeline: gemdb.Pipeline) -> str:
    seconds = [
        timed(database.search, hum.query, pipeline=pipeline)[0] for hum in evenly(hums, TIMED_HUMS)
    ]
    return f"{1000 * np.median(seconds):.1f}"


def evenly(hums: Sequence[Example], most: int) -> list[Example]:
    return [hums[at] for at in np.linspace(0, len(hums) - 1, min(most, len(hums)), dtype=int)]


def tables(corpus: str, database: gemdb.Database, hums: Sequence[Example]) -> None:
    """Zhu and Shasha's tables 2 and 3."""
    by_radius = {radius: ranks(database, hums, ldtw_alone(radius)) for radius in RADII}
    poor = poorest_third(database, hums)
    heading(f"{NAMES[corpus]}, by rank", "hums", *RANKS)
    row("contour", len(hums), *by_rank(ranks(database, hums, gemdb.load_pipeline("contour"))))
    for radius, found in by_radius.items():
        row(f"time series, radius {radius}", len(hums), *by_rank(found))
    for radius, found in by_radius.items():
        row(f"poorest third, radius {radius}", len(poor), *by_rank(found[poor]))


def hums_and_phrases(database: gemdb.Database, hums: Sequence[Example]) -> Workload:
    queries = read_hums([hum.query for hum in evenly(hums, QUERIES)]).usable
    with database.snapshot() as snapshot:
        phrases = sample_segments(snapshot.indexes.phrases, snapshot.transaction, SIZES[-1])
        return Workload(phrases.rows, as_phrases(snapshot, queries))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--chart", type=Path, help="also draw the transforms' comparison")
    options = arguments.parse_args()
    for corpus in NAMES:
        _, unseen = tuning_split(corpus)
        count = len(unseen) if options.full else QUICK_HUMS if options.quick else HUMS
        hums = evenly(unseen, count)
        with scratch() as folder, gemdb.open(folder / "songs.gem") as database:
            growth(corpus, database, hums)
            tables(corpus, database, hums)
            phrases = hums_and_phrases(database, hums)  # Of the last corpus, which has the most.
    random_walks = walks(SIZES[-1], QUERIES, LENGTH)
    transforms({"hums and phrases": phrases, "random walks": random_walks}, options.chart)


if __name__ == "__main__":
    main()
