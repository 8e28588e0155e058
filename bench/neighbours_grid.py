"""Exact neighbours away from the headline, one change at a time, against MESSI and a full scan."""

from typing import NamedTuple

from bench.common import cpu_timed, heading, parser, row
from bench.messi import HEADINGS, race
from bench.series_data import KINDS, LENGTH, RADIUS, series_database
from gemdb.dtw.metric import Metric
from gemdb.dtw.pairs import ldtw_matrix


class Variation(NamedTuple):
    kind: str = "random walks"
    series: int = 100_000
    length: int = LENGTH
    radius: int = RADIUS
    k: int = 10
    queries: int = 10


QUICK = [Variation(series=1000, queries=50), Variation("noise", 5000)]
USUAL = [
    Variation(series=1000, queries=100),
    Variation(series=10_000, queries=50),
    Variation(k=1),
    Variation(k=100),
    Variation("melodies", radius=26, queries=4),
    Variation(series=20_000, length=1024, radius=10),
    Variation("noise", 50_000, queries=2),
]
FULL = [
    Variation(series=2_000_000),
    Variation(length=1024, radius=51, queries=4),
    Variation("noise", 500_000),
    Variation("noise", 2000, length=1024, radius=51, queries=2),
]


def measure(case: Variation) -> None:
    rows, queries = KINDS[case.kind](case.series, case.queries + 1, case.length)
    with series_database(rows, length=case.length, radius=case.radius) as db:
        result = race(db, rows, queries, case.k)
    metric = Metric.of(case.length, case.radius, "squared", "z")

    def scan() -> None:
        for query in queries[:-1]:
            ldtw_matrix(query[None], rows, metric)[0].argpartition(case.k)

    ldtw_matrix(queries[:1], rows[:1], metric)
    scanning = cpu_timed(scan)[0] * 1e3 / case.queries
    row(*case[:-1], *result, result.gemdb / scanning)


def main() -> None:
    args = parser(__doc__).parse_args()
    heading(*Variation._fields[:-1], *HEADINGS, "gemdb / scan")
    for case in QUICK if args.quick else USUAL + FULL if args.full else USUAL:
        measure(case)


if __name__ == "__main__":
    main()
