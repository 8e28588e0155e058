"""Adding series: in bulk against `np.save`, one at a time, and what that does to queries."""

import os
from pathlib import Path

import numpy as np

from bench.common import heading, parser, row, scratch, timed
from bench.series_data import Matrix, series_database, walks

ROUNDS = 3
SINGLE_ADDS = 300


def save(path: Path, rows: Matrix) -> None:
    with path.open("wb") as file:
        np.save(file, rows)
        file.flush()
        os.fsync(file.fileno())


def bulk(rows: Matrix) -> None:
    saves, adds = [], []
    for _ in range(ROUNDS):
        with scratch() as folder, series_database() as db:
            saves.append(timed(save, folder / "rows.npy", rows)[0])
            adds.append(timed(db.add, rows)[0])
            size = sum(path.stat().st_size for path in db.path.iterdir())
    saving, adding = np.median(saves), np.median(adds)
    heading("series", "np.save and fsync, s", "add, s", "ratio", "bytes a series")
    row(len(rows), saving, adding, adding / saving, size // len(rows))


def singly(rows: Matrix) -> None:
    heading("series held", "one add, median ms", "mean ms", "the next query, median ms")
    with series_database() as db:
        for held in (len(rows) // 500, len(rows) // 10, len(rows)):
            db.add(rows[len(db) : held])
            adds = [timed(db.add, -series)[0] * 1e3 for series in rows[:SINGLE_ADDS]]
            queries = []
            for series in rows[:20]:
                db.add(series[::-1])
                queries.append(timed(db.knn, -series[::-1])[0] * 1e3)
            row(held, np.median(adds), np.mean(adds), np.median(queries))


def filled_singly(rows: Matrix, queries: Matrix) -> None:
    with series_database(rows) as at_once, series_database() as one_by_one:
        for some in np.array_split(rows, len(rows) // 1000):
            with one_by_one.transaction():  # The same pages as with a commit each, but sooner.
                for series in some:
                    one_by_one.add(series)
        bulk_ms, singly_ms = (
            min(timed(list, map(db.knn, queries))[0] for _ in range(ROUNDS)) * 1e3 / len(queries)
            for db in (at_once, one_by_one)
        )
    heading("series", "query if filled in bulk, ms", "if filled one by one, ms", "ratio")
    row(len(rows), bulk_ms, singly_ms, singly_ms / bulk_ms)


def main() -> None:
    args = parser(__doc__).parse_args()
    rows, queries = walks(20_000 if args.quick else 500_000, 50)
    with series_database(rows[:10_000]) as db:
        db.knn(queries[0])  # Loads the kernels.
    bulk(rows)
    singly(rows)
    filled_singly(rows if args.full else rows[: len(rows) // 10], queries)


if __name__ == "__main__":
    main()
