"""Channels, unequal lengths, small sets and single pairs against other libraries, by CPU time."""

import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import gemdb
from bench import research_peers
from bench.common import heading, parser, row
from bench.research_peers import K, aeon_data, pair_seconds, time_peer
from bench.series_data import LENGTH, RADIUS, series_database, walks
from gemdb.estimators import KNeighborsClassifier
from gemdb.series.files import read_series

PARTS = ("neighbours", "classifier", "pair")
QUERIES = 10
# How many queries each peer is given, and what share of the series. Its time is scaled up to all of
# them. Those that abandon early get all series, since they gain from a near neighbour.
SEARCHERS = {"dtaidistance_loop": (2, 1), "aeon": (1, 0.02)}
SLOW_SEARCHERS = {"dtaidistance": (1, 1), "tslearn": (1, 0.01)}
# Channels, and the random walks that they are mixed from. A body's sensors share a few sources.
MIXTURES = ((3, 3), (12, 3), (12, 12))
# The share of a test set that each peer classifies, evenly spread. aeon's answers check gemdb's.
CLASSIFIERS = {"dtaidistance_loop": 0.5, "dtaidistance": 0.2, "aeon": 1}
SETS = ("BasicMotions", "JapaneseVowels", "PickupGestureWiimoteZ")
SETS_OF_ONE_CHANNEL = ("GunPoint", "ArrowHead", "ItalyPowerDemand")
SLOW_SETS = ("OSULeaf",)


def neighbours(count: int, searchers: dict[str, tuple[int, float]], peers: Path) -> None:
    heading(
        "channels", "sources", "library", "queries", "series", "ms a query", "× gemdb", "same ids"
    )
    for channels, sources in MIXTURES:
        series = _mixed_walks(count + QUERIES, channels, sources)
        rows, queries = series[:count], series[count:]
        with series_database(rows, channels=channels) as db:
            ids = db.knn(queries, K).ids.tolist()
            each = [_cpu_seconds(db.knn, query, K) for query in queries]
        row(channels, sources, "gemdb", QUERIES, count, 1e3 * float(np.mean(each)), "", "")
        for name, (asked, share) in searchers.items():
            some = rows[: round(share * count)]
            peer = time_peer(name, peers, RADIUS, queries[:asked], rows=some)
            seconds = peer.query_seconds / asked / share
            same = str(peer.answers == ids[:asked]) if share == 1 else ""
            ratio = seconds / float(np.mean(each[:asked] if share == 1 else each))
            row(channels, sources, name, asked, len(some), 1e3 * seconds, ratio, same)


def classifier(names: tuple[str, ...], peers: Path) -> None:
    heading("set", "accuracy", "same as aeon", "gemdb's ms", *(f"{n} × gemdb" for n in CLASSIFIERS))
    for name in names:
        folder = aeon_data(peers) / name
        (train, labels), (test, truth) = (
            _read(folder / f"{name}_{p}.ts") for p in ("TRAIN", "TEST")
        )
        classes = _classify(train, labels, test)
        ours, ratios = _cpu_seconds(_classify, train, labels, test), []
        for peer, share in CLASSIFIERS.items():
            some = test[:: round(1 / share)]
            timing = time_peer(peer, peers, None, some, rows=train, labels=labels)
            ratios.append(timing.query_seconds * len(test) / len(some) / ours)
        same = f"{(classes == timing.answers).sum():,} of {len(test):,}"
        row(name, float(np.mean(classes == truth)), same, 1e3 * ours, *ratios)


def pair(peers: Path) -> None:
    heading("length", "radius", "call", "gemdb's µs", "dtaidistance × gemdb", "aeon × gemdb")
    for length, radius in ((30, 3), (30, None), (150, 15), (150, None), (1000, None)):
        rows = walks(2, 0, length).rows.astype(np.float64)
        theirs = [
            time_peer(name, peers, radius, rows, rows=rows).answers
            for name in ("dtaidistance_pair", "aeon_pair")
        ]
        for call, *seconds in zip((gemdb.ldtw, gemdb.warping_path), *theirs, strict=True):
            ours = pair_seconds(call, rows, radius=radius)
            row(length, radius, call.__name__, 1e6 * ours, *(each / ours for each in seconds))


def _mixed_walks(count: int, channels: int, sources: int) -> Any:
    """Series (count, length, channels), each channel z-normalised, as the peers need."""
    series = walks(count * sources, 0).rows.reshape(count, sources, LENGTH)
    if sources < channels:
        series = np.random.default_rng(1).standard_normal((channels, sources), np.float32) @ series
        series /= series.std(axis=2, keepdims=True)
    return series.swapaxes(1, 2)


def _classify(train: Any, labels: Any, test: Any) -> Any:
    return KNeighborsClassifier().fit(train, labels).predict(test)


def _cpu_seconds(call: Callable[..., Any], *arguments: Any) -> float:
    """The best of three runs."""
    return min(timeit.repeat(lambda: call(*arguments), timer=time.process_time, repeat=3, number=1))


def _read(file: Path) -> tuple[Any, Any]:
    """A file's series, padded with NaN, and the number of each one's class."""
    from tslearn.utils import to_time_series_dataset

    read = read_series(file)
    series = to_time_series_dataset(read.rows)
    classes = np.unique(read.metadata["label"], return_inverse=True)[1]
    return series[:, :, 0] if read.channels == 1 else series, classes


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    research_peers.add_option(options)
    args = options.parse_args()
    parts = args.only or PARTS
    if "neighbours" in parts:
        searchers = SEARCHERS | (SLOW_SEARCHERS if args.full else {})
        neighbours(5000 if args.quick else 100_000, searchers, args.peers)
    if "classifier" in parts:
        names = SETS[:1] if args.quick else SETS + SETS_OF_ONE_CHANNEL + SLOW_SETS * args.full
        classifier(names, args.peers)
    if "pair" in parts:
        pair(args.peers)


if __name__ == "__main__":
    main()
