"""Exact 10-NN in large sets of series against MESSI, and what each stage of a query does."""

import gemdb
from bench.common import heading, parser, row
from bench.messi import HEADINGS, race
from bench.series_data import KINDS, LENGTH, RADIUS, Workload, series_database

K = 10
# The kind of series, their number, length and radius.
CASES = (
    ("random walks", 500_000, LENGTH, RADIUS),
    ("melodies", 500_000, LENGTH, RADIUS),
    ("random walks", 120_000, 208, 19),
)


def funnel(db: gemdb.SeriesDatabase, data: Workload) -> list[float]:
    """What each stage lets through, as a mean over the queries."""
    tree, boxes, lb_paa, lb_keogh, _ = db.knn(data.queries, K).stats
    pages = [tree.candidates_in, tree.candidates_out, boxes.candidates_out]
    series = [lb_paa.candidates_in, lb_paa.candidates_out, lb_keogh.candidates_out]
    return [total / len(data.queries) for total in pages + series]


def main() -> None:
    args = parser(__doc__).parse_args()
    shrink, queries = (25, 10) if args.quick else (1, 100 if args.full else 30)
    names = "series", "count", "length", "radius"
    heading(*names, *HEADINGS)
    funnels = []
    for kind, count, length, radius in CASES:
        data = KINDS[kind](count // shrink, queries + 1, length)
        case = kind, len(data.rows), length, radius
        with series_database(data.rows, length=length, radius=radius) as db:
            row(*case, *race(db, data.rows, data.queries, K))
            funnels.append((*case, *funnel(db, data)))
    pages = "pages", "pass the R-tree", "read"
    heading(*names, *pages, "series in them", "pass LB_PAA", "pass LB_Keogh")
    for cells in funnels:
        row(*cells)


if __name__ == "__main__":
    main()
