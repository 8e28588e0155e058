"""One worker against two, each held to one core: adding songs, and answering a batch of hums."""

import os
import random
import statistics
import sys
from pathlib import Path
from typing import NamedTuple

import psutil

import gemdb
from bench import synthetic
from bench.common import corpora, heading, hum_files, parser, row, scratch, timed
from gemdb.cluster.local import local_client
from gemdb.index.results import Stats

SHARDS = 2
WARM_UP_SONGS = 2000
WARM_UP_HUMS = 20
SINGLE_HUMS = 20
PARTS = slice(WARM_UP_HUMS), slice(-SINGLE_HUMS, None), slice(WARM_UP_HUMS, -SINGLE_HUMS)


class Throughput(NamedTuple):
    songs_a_second: float
    hums_a_second: float
    latency: float
    first: float
    bytes_a_song: float
    stats: Stats


def hold_to(core: int) -> None:
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})


def measure(
    workers: int, shards: int, songs: list[gemdb.Song], hums: dict[Path, str]
) -> Throughput:
    """No hum is asked twice, so that caches help no more than they would in use."""
    warm_up, alone, batch = (list(hums)[part] for part in PARTS)
    with scratch() as folder, local_client(workers) as client:
        for worker, core in zip(client.nthreads(), sorted(os.sched_getaffinity(0)), strict=False):
            client.run(hold_to, core, workers=[worker])
        with gemdb.cluster.open(folder / "small", shards=shards, client=client) as db:
            db.add(songs[:WARM_UP_SONGS])
        with gemdb.cluster.open(folder / "large", shards=shards, client=client) as db:
            adding, _ = timed(db.add, songs)
            size = db.size()
            db.add(corpora() / "songs" / "mir")
            db.search_many(warm_up)
            searching, answers = timed(db.search_many, batch)
            singles = [timed(db.search, hum) for hum in alone]
    right = [found[0].song.id == hums[hum] for hum, found in zip(batch, answers, strict=True)]
    return Throughput(
        len(songs) / adding,
        len(batch) / searching,
        statistics.median(seconds for seconds, _ in singles),
        statistics.mean(right),
        size / len(songs),
        Stats.total(stage for _, found in singles for stage in found.stats),
    )


def main() -> None:
    options = parser(__doc__).parse_args()
    if not hasattr(os, "sched_setaffinity") or len(os.sched_getaffinity(0)) < 2:
        sys.exit("this benchmark needs Linux and two cores")
    count, asked = (20_000, 60) if options.quick else (200_000, 120)
    songs = list(synthetic.songs(count))
    examples = hum_files("mir")
    chosen = random.Random(0).sample(examples, WARM_UP_HUMS + asked + SINGLE_HUMS)
    hums = {path: song for path, song, _ in chosen}
    print(f"{count:,} songs, a batch of {asked} recordings")
    heading("workers", "shards", "songs a second", "hums a second", "one hum, ms", "top 1")
    results = {}
    for layout in [(1, SHARDS), (2, SHARDS)] + [(1, 1)] * options.full:
        results[layout] = done = measure(*layout, songs, hums)
        row(*layout, done.songs_a_second, done.hums_a_second, 1e3 * done.latency, done.first)
    one, two = results[1, SHARDS], results[2, SHARDS]
    gains = two.songs_a_second / one.songs_a_second, two.hums_a_second / one.hums_a_second
    row("2 over 1", SHARDS, *gains, "", "")
    heading("stage of one hum, on one worker", "ms")
    for stage in one.stats:
        row(stage.name, 1e3 * stage.seconds / SINGLE_HUMS)
    print(f"\n{one.bytes_a_song:,.0f} bytes a song on disk")


if __name__ == "__main__":
    main()
