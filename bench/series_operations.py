"""The operations on series that `bench.operations` times."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from bench.interfaces import Timed, command, requests_to, upkeep
from bench.series_data import LENGTH, RADIUS, series_database, walks
from gemdb.series.files import read_recordings, read_series
from gemdb.web.gate import MAX_JSON_BYTES

NEW_SERIES = ("--radius", RADIUS, "--normalize", "z")


def series(size: int, folder: Path, channels: int = 1) -> Iterator[Timed]:
    """`size` random walks, each with two fields."""
    walked = walks((size + 1) * channels, 0).rows.reshape(size + 1, channels, LENGTH)
    rows, query = walked[1:].swapaxes(1, 2).squeeze(), walked[0].T.squeeze()
    file, numbers, ids = folder / "query.npy", np.arange(size), count()
    np.save(file, query[None])
    with series_database(channels=channels) as db:
        fields = {"half": numbers % 2, "name": numbers.astype(str)}
        yield Timed("add all", partial(db.add, rows, metadata=fields), once=True)
        with requests_to(db.path) as request:

            def nearest(name: str, flags: str = "", **options: Any) -> Timed:
                return Timed(
                    name,
                    partial(db.knn, query, **options),
                    command("knn", db.path, file, *flags.split()),
                    request("POST knn", json={"query": query.tolist(), **options}),
                )

            yield nearest("`knn`")
            by_half = nearest("with a `where` that keeps half", "--where half=1", where={"half": 1})
            yield by_half._replace(name="with the first `where`", command=None, once=True)
            yield by_half
            yield nearest("with a `where` that keeps one", "--where name=7", where={"name": "7"})
            yield Timed("with `exclude` of half", partial(db.knn, query, exclude=numbers[::2]))
            if channels == 1:  # With more, it is a full scan that takes seconds.
                yield Timed("`within`, finding all", partial(db.within, query, 1e9))
            yield Timed("read a series", lambda: db[7], http=request("GET series/7"))
            yield Timed(
                "add a series",
                partial(db.add, -query[None]),
                command("add-series", db.path, file),
                request("POST series", json={"series": [query.tolist()]}),
            )
            yield Timed(
                "remove a series",
                lambda: db.remove(next(ids)),
                command("remove", db.path, next(ids)),
                lambda: request(f"DELETE series/{next(ids)}")(),
            )
        yield from upkeep(db, folder)


def channels(size: int, folder: Path) -> Iterator[Timed]:
    """The same, with three channels."""
    return series(size, folder, channels=3)


def tables(size: int, folder: Path) -> Iterator[Timed]:
    """`size` series in each kind of file. Python and the server read them, and the command adds."""
    rows = walks(size, 0).rows
    ids, times = np.indices(rows.shape).reshape(2, -1)
    long_format = {"id": ids, "time": times, "value": rows.ravel()}
    np.save(folder / "matrix.npy", rows)
    np.savetxt(folder / "rows.csv", rows, "%.4f", ",")
    cells = np.column_stack([*long_format.values()])
    np.savetxt(folder / "long.csv", cells, "%d,%d,%.4f", header="id,time,value", comments="")
    np.savetxt(
        folder / "rows.ts", rows, "%.4f", ",", header="@classLabel false\n@data", comments=""
    )
    pyarrow.parquet.write_table(pyarrow.table(long_format), folder / "long.parquet")
    paths = sorted(folder.iterdir())
    with series_database() as db, requests_to(db.path) as request:
        for path in paths:
            # JSON spends a second byte on each line break, which the margin allows for.
            can_paste = path.suffix == ".csv" and path.stat().st_size < 0.9 * MAX_JSON_BYTES
            yield Timed(
                f"`{path.name}`",
                partial(read_series, path),
                command("add-series", f"{path}.gem", path, *NEW_SERIES),
                request("POST read", json={"text": path.read_text()}) if can_paste else None,
                once=True,
            )


def recordings(size: int, folder: Path) -> Iterator[Timed]:
    """A long recording of `size` samples."""
    [samples], [query] = walks(1, 0, size).rows, walks(1, 0).rows
    table, file = folder / "night.csv", folder / "query.npy"
    np.savetxt(table, samples, "%.6f")
    np.save(file, query)
    with series_database() as db:
        yield Timed(
            "add it from a table",
            lambda: db.recordings.add("night", read_recordings(table).rows[0]),
            command("add-recording", folder / "other", table, "--length", LENGTH, *NEW_SERIES),
            once=True,
        )
        with requests_to(db.path) as request:
            yield Timed(
                "locate",
                partial(db.recordings.knn, query),
                command("locate", db.path, file),
                request("POST locate", json={"query": query.tolist()}),
            )
            more = {"name": "night", "samples": query.tolist(), "append": True}
            yield Timed(
                "append",
                partial(db.recordings.append, "night", query),
                command("add-recording", db.path, file, "--name", "night", "--append"),
                request("POST recordings", json=more),
            )
