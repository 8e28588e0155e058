"""Every operation through each interface, on a small and a large input.

It shows an interface that is far slower than Python, and a time that grows when it need not.
Times are milliseconds of processor time: of this process, of a new command, or of the server.
"""

import io
import time
import wave
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import gemdb
from bench import synthetic
from bench.adding import peak_memory
from bench.common import heading, parser, row, scratch
from bench.interfaces import Call, Timed, command, requests_to, upkeep
from bench.series_operations import channels, recordings, series, tables
from bench.syncing import write_tune
from gemdb.audio.simulate import simulate_audio, simulate_track
from gemdb.common.tables import table_bytes
from gemdb.songs.hums import COLUMNS, TABLE

NOTES, PARSONS = "E E F G G F E D C C D E", "*RUDUDDRUDUDDRUDDDD"
# Words in the synthetic songs' ids, by the share of 50,000 songs that they keep.
KEYWORDS = {"0.4%": "123", "5%": "12", "all": "synthetic"}
# A time is the mean of this many calls. Another process's time is counted in steps of 10 ms.
REPEATS = {"python": 2, "command": 1, "http": 10}


def songs(size: int, folder: Path) -> Iterator[Timed]:
    """A catalogue of `size` songs, each with an artist and a year."""
    catalogue = (
        replace(song, metadata={"artist": f"Band {number % 97}", "year": 1900 + number % 100})
        for number, song in enumerate(synthetic.songs(size))
    )
    with gemdb.open(folder / "db") as db:
        yield Timed("add all", lambda: db.add(catalogue), once=True)
        with requests_to(db.path) as request:
            yield from _searching(db, folder, request)
            yield from _browsing(db, request)
            yield from _changing(db, folder, request)
        yield from upkeep(db, folder)


def _searching(db: gemdb.Database, folder: Path, request: Callable[..., Call]) -> Iterator[Timed]:
    melody = db["synthetic-0-7"].melody
    hum = folder / "hum.wav"
    hum.write_bytes(_wav(simulate_audio(melody)))

    def typed(name: str, text: str, flags: str = "", **options: Any) -> Timed:
        return Timed(
            name,
            partial(db.search, text, **options),
            command("search", db.path, text, "--json", *flags.split()),
            request("POST search", json={"text": text, **options}),
        )

    yield Timed(
        "search, a hum",
        partial(db.search, hum),
        command("search", db.path, hum, "--json"),
        request("POST search", files={"file": hum.read_bytes()}),
    )
    by_track = partial(db.search, simulate_track(melody))
    yield Timed("search, a pitch track", by_track)
    for preset in ("zhu2003", "wang2006", "contour"):
        yield Timed(f"with the preset `{preset}`", partial(by_track, pipeline=preset))
    yield typed("search, typed notes", NOTES)
    for share, word in KEYWORDS.items():
        yield typed(f"with a keyword that keeps {share}", NOTES, f"--keyword {word}", keyword=word)
    yield typed("with a `where` that keeps 1%", NOTES, "--where year=1950", where={"year": 1950})
    yield typed("with `group`", NOTES, "--group", group=True)
    yield typed("search, Parsons code", PARSONS)
    pitches = melody.pitches[:12].tolist()
    yield Timed(
        "`knn`", partial(db.knn, pitches), http=request("POST knn", json={"query": pitches})
    )
    yield Timed(
        "versions of a song",
        partial(db.versions, "synthetic-0-7"),
        command("duplicates", db.path, "synthetic-0-7"),
        request("GET versions/synthetic-0-7"),
    )


def _browsing(db: gemdb.Database, request: Callable[..., Call]) -> Iterator[Timed]:
    yield Timed(
        "read a song",
        lambda: db["synthetic-0-7"],
        command("show", db.path, "synthetic-0-7"),
        request("GET songs/synthetic-0-7"),
    )
    yield Timed("list all", lambda: list(db), command("list", db.path), once=True)
    last = len(db) - 50
    yield Timed(
        "the last page", partial(db.browse, start=last), http=request(f"GET songs?start={last}")
    )
    yield Timed(
        "a page, sorted by a field",
        partial(db.browse, sort="-year"),
        http=request("GET songs?sort=-year"),
    )
    yield Timed(
        "find by a keyword",
        partial(db.browse, "1234"),
        command("list", db.path, "--keyword", "1234"),
        request("GET songs?keyword=1234"),
    )
    yield Timed(
        "find by `where`",
        partial(db.browse, where={"year": 1950}),
        command("list", db.path, "--where", "year=1950"),
        request("GET songs?where=year=1950"),
    )
    yield Timed(
        "find by a keyword that keeps all",
        partial(db.browse, "synthetic"),
        http=request("GET songs?keyword=synthetic"),
    )
    yield Timed("the fields' names", db.fields, http=request("GET fields"))


def _changing(db: gemdb.Database, folder: Path, request: Callable[..., Call]) -> Iterator[Timed]:
    ids, seeds = (f"synthetic-0-{number}" for number in count(8)), count()

    def new_file() -> Path:
        seed = next(seeds)
        write_tune(folder / f"{seed}.abc", seed)
        return folder / f"{seed}.abc"

    def edit() -> None:
        db.update(next(ids), metadata={"year": 1950})

    def edit_by_http() -> None:
        request(f"PATCH songs/{next(ids)}", json={"metadata": {"year": 1950}})()

    yield Timed(
        "add a file",
        lambda: db.add(new_file()),
        command("add", db.path, new_file()),
        lambda: request("POST songs", files={"file": ("air.abc", new_file().read_bytes())})(),
    )
    yield Timed(
        "edit a song", edit, command("edit", db.path, next(ids), "--set", "year=1950"), edit_by_http
    )
    yield Timed(
        "edit, and then find by `where`",
        lambda: (edit(), db.browse(where={"year": 1950})),
        http=lambda: (edit_by_http(), request("GET songs?where=year=1950")()),
    )
    yield Timed(
        "remove a song",
        lambda: db.remove(next(ids)),
        command("remove", db.path, next(ids)),
        lambda: request(f"DELETE songs/{next(ids)}")(),
    )
    some = [next(ids) for _ in range(100)]
    yield Timed(
        "export 100",
        partial(db.export, folder / "midi", some),
        command("export", db.path, folder / "more midi", *some),
        once=True,
    )


def files(size: int, folder: Path) -> Iterator[Timed]:
    """A folder of `size` scores, which a catalogue follows."""
    tunes, table, seeds = folder / "tunes", folder / "years.csv", count(size)
    for seed in range(size):
        write_tune(tunes / f"{seed}.abc", seed)

    def after_an_edit(call: Call) -> Call:
        return lambda: (write_tune(tunes / "0.abc", next(seeds)), call())

    def with_new_years(call: Call) -> Call:
        def write_table() -> None:
            year = str(next(seeds))
            table.write_bytes(table_bytes(["id", "year"], ([str(id), year] for id in range(size))))

        return lambda: (write_table(), call())

    with gemdb.open(folder / "db") as db, requests_to(db.path, "--sync", tunes) as request:
        yield Timed(
            "add all", partial(db.add, tunes), command("add", folder / "other", tunes), once=True
        )
        syncs = partial(db.sync, tunes), command("sync", db.path, tunes), request("POST sync")
        yield Timed("sync, nothing changed", *syncs)
        yield Timed("sync, one file edited", *map(after_an_edit, syncs))
        yield Timed(
            "a table of metadata for all",
            with_new_years(partial(db.add, metadata=table)),
            with_new_years(command("add", db.path, "--metadata", table)),
        )
        db.versions("1")  # Loads the kernels.
        yield Timed(
            "duplicates",
            db.duplicates,
            command("duplicates", db.path),
            request("GET duplicates"),
            once=True,
        )


def sound(seconds: int, folder: Path) -> Iterator[Timed]:
    """A recording of so many `seconds`, beside 2,000 songs."""
    parts = [simulate_audio(song.melody, seconds=10) for song in synthetic.songs(6)]
    samples, rate = np.concatenate([part.samples for part in parts]), parts[0].rate
    # Each interface adds a recording of its own, since a known one would be skipped.
    paths = [folder / f"take-{number}.wav" for number in range(3)]
    for number, path in enumerate(paths):
        path.write_bytes(_wav(gemdb.Audio(np.resize(samples[number:], seconds * rate), rate)))
    with gemdb.open(folder / "db") as db:
        db.add(synthetic.songs(2000))
        with requests_to(db.path) as request:
            upload = {"file": (paths[2].name, paths[2].read_bytes())}
            yield Timed(
                "search for it",
                partial(db.search, paths[0]),
                command("search", db.path, paths[0]),
                request("POST search", files=upload),
                once=True,
            )
            yield Timed(
                "add it as a song",
                partial(db.add, paths[0]),
                command("add", db.path, paths[1]),
                request("POST songs", files=upload),
                once=True,
            )
            yield Timed(
                "play its last 10 s", http=request(f"GET sound/take-0?start={seconds - 10}")
            )


def hums(size: int, folder: Path) -> Iterator[Timed]:
    """`size` kept hums, beside 2,000 songs."""
    kept, song = gemdb.KeptHums.beside(folder / "db"), "synthetic-0-7"
    kept.folder.mkdir()
    rows = [[f"{number}.txt", song, "", ""] for number in range(size)]
    (kept.folder / TABLE).write_bytes(table_bytes(COLUMNS, rows))
    for name, *_ in rows:
        (kept.folder / name).write_text(NOTES)
    texts, ids = (f"{NOTES} C:{beats / 10}\n" for beats in count(1)), map(str, count(1))
    with gemdb.open(folder / "db") as db:
        db.add(synthetic.songs(2000))
        with requests_to(db.path) as request:
            yield Timed(
                "keep one",
                lambda: kept.keep(next(texts).encode(), None, song=song, singer=""),
                http=lambda: request("POST labels", data={"song": song, "text": next(texts)})(),
            )
            yield Timed(
                "relabel one",
                partial(kept.relabel, "0", singer="Ann"),
                http=request("PATCH labels/0", json={"singer": "Ben"}),
            )
            yield Timed("list", kept.rows, http=request("GET labels"))
            yield Timed(
                "read one", partial(kept.recording, "0"), http=request("GET labels/0/recording")
            )
            yield Timed(
                "delete one",
                lambda: kept.delete(next(ids)),
                http=lambda: request(f"DELETE labels/{next(ids)}")(),
            )
            yield Timed(
                "export",
                partial(kept.export, io.BytesIO(), db),
                http=request("GET labels/export"),
                once=True,
            )


def _wav(audio: gemdb.Audio) -> bytes:
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, int(audio.rate), 0, "NONE", ""))
        file.writeframes((audio.samples * 30_000).astype("<i2").tobytes())
    return content.getvalue()


def _childrens_seconds() -> float:
    """The processor time of the commands that have ended, and of a server that runs."""
    this = psutil.Process()
    running = sum(sum(child.cpu_times()[:2]) for child in this.children())
    return float(sum(this.cpu_times()[2:4]) + running)


def milliseconds(operation: Timed, interface: str) -> float | str:
    """The time of an operation through an interface, or "" if the interface doesn't have it."""
    if (call := getattr(operation, interface)) is None:
        return ""
    clock = time.process_time if interface == "python" else _childrens_seconds
    repeats = 1 if operation.once else REPEATS[interface]
    if repeats > 1:
        call()
    began = clock()
    for _ in range(repeats):
        call()
    return 1e3 * (clock() - began) / repeats


def measure(
    kind: Callable[[int, Path], Iterator[Timed]], size: int, interfaces: list[str]
) -> dict[str, list[float | str]]:
    """By each operation's name, its times and then this process's peak megabytes."""
    results = {}
    with scratch() as folder:
        for operation in kind(size, folder):
            with peak_memory() as peak:
                times = [milliseconds(operation, interface) for interface in interfaces]
            results[operation.name] = [*times, peak[0] >> 20 or ""]
    return results


SIZES = {
    songs: (2000, 50_000),
    files: (200, 5000),
    sound: (12, 600),
    hums: (20, 5000),
    series: (10_000, 500_000),
    channels: (2000, 100_000),
    tables: (1000, 20_000),
    recordings: (100_000, 5_000_000),
}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=[kind.__name__ for kind in SIZES], action="append")
    options.add_argument("--interface", choices=list(REPEATS), action="append")
    args = options.parse_args()
    # Python always takes part, since later operations need what its calls have added.
    interfaces = list(dict.fromkeys(["python", *(args.interface or REPEATS)]))
    for kind, (small, large) in SIZES.items():
        if args.only and kind.__name__ not in args.only:
            continue
        large *= 10 if args.full and kind in (songs, series) else 1
        sizes = [small] if args.quick else [small, large]
        measure(kind, small, ["python"])  # Loads the kernels.
        by_size = [measure(kind, size, interfaces) for size in sizes]
        columns = (f"{interface}, {size:,}" for interface in interfaces for size in sizes)
        heading(kind.__name__, *columns, "peak MB")
        for name, (*_, megabytes) in by_size[-1].items():
            times = (results[name][at] for at in range(len(interfaces)) for results in by_size)
            row(name, *times, megabytes)


if __name__ == "__main__":
    main()
