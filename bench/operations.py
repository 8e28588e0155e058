"""Every operation on a small and a large input, to show any that is out of proportion."""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import psutil

import gemdb
from bench import synthetic
from bench.adding import peak_memory
from bench.commands import python
from bench.common import heading, parser, row, scratch
from bench.series_data import series_database, walks
from bench.server import serving
from gemdb.audio.simulate import simulate_audio, simulate_track

REQUESTS = 10  # Another process's time is counted in steps of 10 ms.
PARSONS = "*RUDUDDRUDUDDRUDDDD"
# Words in the synthetic songs' ids, by the share of 50,000 songs that they keep.
KEYWORDS = {"0.03%": "1234", "0.4%": "123", "5%": "12", "all": "synthetic"}


class TimedCall(NamedTuple):
    """Its time is the mean of `repeats` calls. If there are several, one more goes before them."""

    name: str
    call: Callable[[], object]
    repeats: int = 2


def songs(size: int, folder: Path) -> Iterator[TimedCall]:
    with gemdb.open(folder / "db") as db:
        yield TimedCall("`add` all", lambda: db.add(synthetic.songs(size)), 1)
        song, others = db["synthetic-0-7"], list(synthetic.songs(3, seed=1))
        track, ids = simulate_track(song.melody), (f"synthetic-0-{n}" for n in count(8))
        search = partial(db.search, track)
        yield TimedCall("`search`, a pitch track", search)
        for share, keyword in KEYWORDS.items():
            yield TimedCall(f"with a keyword that keeps {share}", partial(search, keyword=keyword))
        for preset in ("zhu2003", "wang2006", "contour"):
            yield TimedCall(f"with the preset `{preset}`", partial(search, pipeline=preset))
        yield TimedCall("`search`, Parsons code", lambda: db.search(PARSONS))
        yield TimedCall("`knn`", lambda: db.knn(song.melody.pitches[:12]))
        yield TimedCall("`db[id]`", lambda: db[song.id])
        yield TimedCall("`browse`, the last page", lambda: db.browse(start=size - 50))
        yield TimedCall("`browse`, a keyword that keeps all", lambda: db.browse("synthetic"))
        yield TimedCall("iterate", lambda: sum(1 for _ in db), 1)
        yield TimedCall("`add` one", lambda: db.add(others.pop()))
        yield TimedCall("`remove` one", lambda: db.remove(next(ids)))
        some = [next(ids) for _ in range(100)]
        yield TimedCall("`export` 100", lambda: db.export(folder / "midi", some), 1)
        yield from _upkeep(db, folder)
        yield _command("search", db.path, "E E F G G F E D C C D E")
        yield _command("list", db.path)
        with serving(db.path) as server, server.connect() as connection:
            form = urlencode({"text": "E E F G G F E D C C D E"})
            yield _request(connection, "/api/search", form, "application/x-www-form-urlencoded")
            yield _request(connection, "/api/songs?keyword=12")


def series(size: int, folder: Path) -> Iterator[TimedCall]:
    rows, [query] = walks(size, 1)
    numbers = np.arange(size)
    with series_database() as db:
        fields, ids = {"half": numbers % 2, "name": numbers.astype(str)}, count()
        yield TimedCall("`add` all, with two fields", lambda: db.add(rows, metadata=fields), 1)
        knn = partial(db.knn, query)
        yield TimedCall("`knn`", knn)
        yield TimedCall("with the first `where` after a change", partial(knn, where={"half": 1}), 1)
        yield TimedCall("with a `where` that keeps half", partial(knn, where={"half": 1}))
        yield TimedCall("with a `where` that keeps one", partial(knn, where={"name": "7"}))
        yield TimedCall("with `exclude` of half", partial(knn, exclude=numbers[::2]))
        yield TimedCall("`within`, finding all", lambda: db.within(query, 1e9))
        yield TimedCall("`db[id]`", lambda: db[7])
        yield TimedCall("`add` one", lambda: db.add(-query, metadata={"half": 0}))
        yield TimedCall("`remove` one", lambda: db.remove(next(ids)))
        yield from _upkeep(db, folder)
        np.save(folder / "query.npy", query)
        yield _command("knn", db.path, folder / "query.npy")
        with serving(db.path) as server, server.connect() as connection:
            yield _request(connection, "/api/knn", json.dumps({"query": query.tolist()}))


def sound(seconds: int, folder: Path) -> Iterator[TimedCall]:
    with gemdb.open(folder / "db") as db:
        db.add(synthetic.songs(2000))
        parts = [simulate_audio(song.melody, seconds=10) for song in synthetic.songs(6)]
        samples = np.concatenate([part.samples for part in parts])
        audio = gemdb.Audio(np.resize(samples, seconds * parts[0].rate), parts[0].rate)
        yield TimedCall("`search`, a recording", lambda: db.search(audio), 1)


def _upkeep(db: gemdb.Database | gemdb.SeriesDatabase, folder: Path) -> Iterator[TimedCall]:
    yield TimedCall("`check`", db.check, 1)
    yield TimedCall("`inspect`", lambda: gemdb.inspect(db), 1)
    yield TimedCall("`backup`", lambda: db.backup(folder / "backup"), 1)
    yield TimedCall("`compact`", db.compact, 1)


def _command(name: str, *arguments: Any) -> TimedCall:
    return TimedCall(f"`gemdb {name}`", lambda: python("-m", "gemdb", name, *arguments), 1)


def _request(
    connection: HTTPConnection, url: str, body: str | None = None, kind: str = "application/json"
) -> TimedCall:
    method = "GET" if body is None else "POST"

    def send() -> None:
        connection.request(method, url, body, {"Content-Type": kind})
        response = connection.getresponse()
        content = response.read()
        assert response.status == 200, content

    return TimedCall(f"`{method} {url}`", send, REQUESTS)


def _childrens_seconds() -> float:
    """The processor time of the commands that have ended, and of a server that runs."""
    this = psutil.Process()
    running = sum(sum(child.cpu_times()[:2]) for child in this.children())
    return float(sum(this.cpu_times()[2:4]) + running)


def measure(operations: Callable[[int, Path], Iterator[TimedCall]], size: int) -> dict[str, Any]:
    """By name, the milliseconds of processor time and the process's peak megabytes."""
    results = {}
    with scratch() as folder:
        for name, call, repeats in operations(size, folder):
            with peak_memory() as peak:
                if repeats > 1:
                    call()
                others, own = _childrens_seconds(), time.process_time()
                for _ in range(repeats):
                    call()
                seconds = time.process_time() - own + _childrens_seconds() - others
            results[name] = 1e3 * seconds / repeats, peak[0] >> 20
    return results


SIZES = {songs: (2000, 50_000), series: (10_000, 500_000), sound: (12, 600)}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=[kind.__name__ for kind in SIZES])
    args = options.parse_args()
    for kind, (small, large) in SIZES.items():
        if args.only in (None, kind.__name__):
            large = 2 * small if args.quick else large
            large *= 10 if args.full and kind is not sound else 1
            measure(kind, small)  # Loads the kernels.
            before, after = measure(kind, small), measure(kind, large)
            heading(kind.__name__, f"{small:,}, ms", f"{large:,}, ms", "peak MB")
            for name, (ms, megabytes) in after.items():
                row(name, before[name][0], ms, megabytes or "")


if __name__ == "__main__":
    main()
