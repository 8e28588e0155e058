"""The classifier and search in a long recording against other libraries, on one thread."""

from pathlib import Path
from typing import Any

import numpy as np

from bench import research_peers
from bench.common import cpu_timed, heading, parser, row, timed
from bench.research_peers import time_peer
from bench.series_data import LENGTH, RADIUS, series_database, walks
from gemdb.estimators import KNeighborsClassifier

# How many of the queries each peer is given. Its time is scaled up to all of them.
CLASSIFIERS = {"dtaidistance_loop": 20, "dtaidistance": 10, "aeon": 10, "tslearn": 3}
SEARCHERS = {"ucrdtw": 4, "wildboar": 2}
PARTS = ("classifier", "recording")


def classifier(count: int, peers: Path) -> None:
    queries = count // 10
    heading("series", "library", "queries timed", "seconds", "× gemdb", "same classes")
    for kind, (series, labels) in {
        "random walks": _labelled_walks(count + queries),
        "cylinder, bell, funnel": _shapes(count + queries),
    }.items():
        problem = series[:count], labels[:count], series[count:]
        _classify(*problem)
        ours, classes = min((cpu_timed(_classify, *problem) for _ in range(3)), key=lambda t: t[0])
        row(kind, "gemdb", queries, ours, "", "")
        for name, asked in CLASSIFIERS.items():
            some = series[count:][:asked]
            peer = time_peer(name, peers, RADIUS, some, rows=problem[0], labels=problem[1])
            seconds = peer.fit_seconds + peer.query_seconds * queries / len(some)
            row(kind, name, len(some), seconds, seconds / ours, _same(peer.answers, classes))


def recording(size: int, peers: Path) -> None:
    random, count = np.random.default_rng(0), max(SEARCHERS.values())
    steps = random.standard_normal(size + count * LENGTH)
    heading("recording", "library", "queries", "ms a query", "gemdb's ms", "× gemdb", "same place")
    notes = []
    for kind, signal in {"random walk": steps.cumsum(), "pulse": _pulse(steps)}.items():
        samples, queries = signal[:size].astype(np.float32), signal[size:].reshape(count, LENGTH)
        with series_database() as db:
            adding, _ = timed(db.recordings.add, kind, samples)
            db.recordings.knn(queries[0], 1)
            seconds, places = zip(
                *(cpu_timed(db.recordings.knn, q, 1) for q in queries), strict=True
            )
            ten, _ = cpu_timed(db.recordings.knn, queries, 10)
            appending, _ = timed(db.recordings.append, kind, queries[0])
            notes.append((kind, adding, db.size() / size, 1e3 * appending, 1e3 * ten / count))
        for name, asked in SEARCHERS.items():
            peer = time_peer(name, peers, RADIUS, queries[:asked], samples=samples)
            theirs, ours = 1e3 * peer.query_seconds / asked, 1e3 * np.mean(seconds[:asked])
            same = _same(peer.answers, [each.offsets[0] for each in places])
            row(kind, name, asked, theirs, ours, theirs / ours, same)
    heading("recording", "seconds to add", "bytes a sample", "ms to append", "ms for 10 places")
    for note in notes:
        row(*note)


def _classify(rows: Any, labels: Any, queries: Any) -> Any:
    return KNeighborsClassifier(radius=RADIUS).fit(rows, labels).predict(queries)


def _same(theirs: list[Any], ours: Any) -> str:
    return f"{sum(a == b for a, b in zip(theirs, ours, strict=False)):,} of {len(theirs):,}"


def _labelled_walks(count: int) -> tuple[Any, Any]:
    """The labels are random, so that only the same neighbour gives the same class."""
    return walks(count, 0).rows, np.random.default_rng(0).integers(100, size=count)


def _shapes(count: int) -> tuple[Any, Any]:
    """Saito's three shapes in noise, on which lower bounds prune little."""
    random, time = np.random.default_rng(0), np.arange(LENGTH)
    labels, start = random.integers(3, size=count), random.integers(16, 33, (count, 1))
    rise = (time - start) / random.integers(32, 97, (count, 1))
    shape = np.choose(labels[:, None], [1, rise, 1 - rise]) * ((rise >= 0) & (rise <= 1))
    rows = random.normal(6, 1, (count, 1)) * shape + random.standard_normal((count, LENGTH))
    rows = (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, keepdims=True)
    return rows.astype(np.float32), labels


def _pulse(noise: Any) -> Any:
    """Beats of about 80 samples at a wandering rate, in noise. Every beat is a near match."""
    phase = np.cumsum(2 * np.pi / 80 * (1 + 0.3 * noise[::-1]))
    return np.exp(3 * np.cos(phase)) + 0.3 * noise


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS, action="append", help="run just this part")
    research_peers.add_option(options)
    args = options.parse_args()
    parts, scale = args.only or PARTS, 10 if args.quick else 1
    if "classifier" in parts:
        classifier(10_000 // scale, args.peers)
    if "recording" in parts:
        recording(10_000_000 // scale, args.peers)


if __name__ == "__main__":
    main()
