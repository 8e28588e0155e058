"""Other libraries' DTW, each timed in a process of its own.

aeon, wildboar and ucrdtw need older libraries than gemdb does, so they have another environment.
This module is imported there too, and so imports nothing of gemdb.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

ROOT = Path(__file__).parents[1]
ENVIRONMENT = ROOT / ".venv-peers"
PACKAGES = ("aeon==1.6.0", "wildboar==1.2.0", "scikit-learn<1.8", "setuptools<60", "wheel")
UCR_SUITE = "ucrdtw==0.201"  # It builds with numpy.distutils, on Python 3.11 at the latest.

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
K = 10  # The neighbours that a peer finds when it is given no labels.
PAIR_SAMPLES = 10_000  # One run of calls on a pair takes in this many samples of each.

Ask = Callable[[Any], list[Any]]


class Timing(NamedTuple):
    fit_seconds: float
    query_seconds: float
    answers: list[Any]


def add_option(options: argparse.ArgumentParser) -> None:
    options.add_argument(
        "--peers",
        type=Path,
        default=ENVIRONMENT,
        metavar="FOLDER",
        help="the virtual environment of aeon, wildboar and ucrdtw; pip makes it if it is missing",
    )


def python_of(environment: Path, name: str) -> Path:
    """The Python that has the peer `name`. The environment is made if that is missing."""
    python = environment.absolute() / "bin" / "python"
    if name not in ("aeon", "wildboar", "ucrdtw"):
        return Path(sys.executable)
    if not any(environment.glob(f"lib/*/site-packages/{name}*")):
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        for packages in (PACKAGES, ("--no-build-isolation", UCR_SUITE)):
            subprocess.run(
                [python, "-m", "pip", "install", "-q", "--no-compile", *packages], check=True
            )
    return python


def aeon_data(environment: Path) -> Path:
    """The folder of data sets in aeon's package."""
    python_of(environment, "aeon")
    return next(environment.glob("lib/*/site-packages/aeon/datasets/data"))


def time_peer(
    name: str, environment: Path, radius: int | None, queries: Any, **data: Any
) -> Timing:
    """A peer's CPU time. Series are arrays in tslearn's layout, and may be padded with NaN."""
    python = python_of(environment, name.partition("_")[0])
    with tempfile.TemporaryDirectory(prefix="gemdb-bench-") as folder:
        file = Path(folder, "data.npz")
        np.savez(file, queries=queries, **data)
        code = "from bench.research_peers import serve; serve()"
        command = [python, "-c", code, name, json.dumps(radius), file]
        printed = subprocess.run(
            command, cwd=ROOT, check=True, stdout=subprocess.PIPE, env=os.environ | ONE_THREAD
        ).stdout
    return Timing(*json.loads(printed))


def serve() -> None:
    """Time one peer, after a small run that imports and compiles it."""
    warnings.simplefilter("ignore")
    name, radius, file = sys.argv[1:]
    data = {key: values.astype(np.float64) for key, values in np.load(file).items()}
    queries, fit = data.pop("queries"), PEERS[name]
    few = {key: values[: 2 * queries.shape[1]] for key, values in data.items()}
    fit(json.loads(radius), **few)(queries[:1])
    began = time.process_time()
    ask = fit(json.loads(radius), **data)
    fitted = time.process_time()
    answers = ask(queries)
    print(json.dumps(Timing(fitted - began, time.process_time() - fitted, answers)))


def tslearn(radius: int | None, rows: Any, labels: Any = None) -> Ask:
    from tslearn.neighbors import KNeighborsTimeSeries

    band = {"global_constraint": "sakoe_chiba", "sakoe_chiba_radius": radius}
    fitted = KNeighborsTimeSeries(_k(labels), metric_params={} if radius is None else band).fit(
        rows
    )
    return lambda queries: _answers(fitted.kneighbors(queries, return_distance=False), labels)


def aeon(radius: int | None, rows: Any, labels: Any = None) -> Ask:
    from aeon.classification.distance_based import KNeighborsTimeSeriesClassifier

    def channels_first(series: Any) -> Any:
        turned = [np.ascontiguousarray(np.atleast_2d(each.T)) for each in _unpadded(series)]
        return turned if np.isnan(series).any() else np.array(turned)

    band = {"window": None if radius is None else _share(radius, rows.shape[1])}
    fitted = KNeighborsTimeSeriesClassifier(distance="dtw", distance_params=band)
    fitted.fit(channels_first(rows), np.arange(len(rows)) % 2 if labels is None else labels)
    if labels is not None:
        return lambda queries: fitted.predict(channels_first(queries)).tolist()
    return lambda queries: fitted.kneighbors(channels_first(queries), K)[1].tolist()


def dtaidistance(radius: int | None, rows: Any, labels: Any = None) -> Ask:
    """It has no classifier. This is its search: in C, with LB_Keogh and early abandoning."""
    from dtaidistance.subsequence.dtw import subsequence_search

    series, use_lb = _unpadded(rows), radius is not None and rows.ndim == 2

    def nearest(query: Any) -> list[int]:
        options = {"window": _window(radius)}
        search = subsequence_search(query, series, options, use_lb=use_lb, use_c=True)
        return [match.idx for match in search.kbest_matches(_k(labels))]

    return lambda queries: _answers(list(map(nearest, _unpadded(queries))), labels)


def dtaidistance_loop(radius: int | None, rows: Any, labels: Any = None) -> Ask:
    """The same early abandoning, in a bare loop over its C function. This is quicker."""
    from dtaidistance import dtw_cc

    series, k, window = _unpadded(rows), _k(labels), _window(radius) or 0
    distance = dtw_cc.distance if rows.ndim == 2 else dtw_cc.distance_ndim

    def nearest(query: Any) -> list[int]:
        best, limit = [(np.inf, 0)] * k, np.inf
        for row, each in enumerate(series):
            found = distance(query, each, window=window, max_dist=limit if limit < np.inf else 0)
            if found < limit:
                best = sorted([*best, (found, row)])[:k]
                limit = best[-1][0]
        return [row for _, row in best]

    return lambda queries: _answers(list(map(nearest, _unpadded(queries))), labels)


def dtaidistance_pair(radius: int | None, rows: Any) -> Ask:
    from dtaidistance import dtw

    calls = dtw.distance_fast, dtw.warping_path_fast
    return lambda _: [pair_seconds(call, rows, window=_window(radius)) for call in calls]


def aeon_pair(radius: int | None, rows: Any) -> Ask:
    from aeon.distances import dtw_alignment_path, dtw_distance

    window = None if radius is None else _share(radius, rows.shape[1])
    calls = dtw_distance, dtw_alignment_path
    return lambda _: [pair_seconds(call, rows, window=window) for call in calls]


def pair_seconds(call: Callable[..., Any], pair: Any, **options: Any) -> float:
    """The CPU time of one `call` on a pair of series: the best of 25 runs of many calls."""
    a, b = pair
    call(a, b, **options)
    timer, count = (
        timeit.Timer(lambda: call(a, b, **options), timer=time.process_time),
        1 + PAIR_SAMPLES // len(a),
    )
    return min(timer.repeat(25, count)) / count


def ucrdtw(radius: int, samples: Any) -> Ask:
    import _ucrdtw

    return lambda queries: [_ucrdtw.ucrdtw(samples, q, _share(radius, len(q)))[0] for q in queries]


def wildboar(radius: int, samples: Any) -> Ask:
    from wildboar.distance import pairwise_subsequence_distance

    def best(query: Any) -> int:
        options = {"metric": "scaled_dtw", "metric_params": {"r": _share(radius, len(query))}}
        return int(pairwise_subsequence_distance(query, samples, return_index=True, **options)[1])

    return lambda queries: [best(query) for query in queries]


def _unpadded(series: Any) -> list[Any]:
    lengths = (~np.isnan(series.reshape(*series.shape[:2], -1)[:, :, 0])).sum(axis=1)
    return [each[:length] for each, length in zip(series, lengths, strict=True)]


def _k(labels: Any) -> int:
    return K if labels is None else 1


def _answers(rows: Any, labels: Any) -> list[Any]:
    """For each query, the label of its nearest row or, without labels, all of its `rows`."""
    return (np.array(rows) if labels is None else labels[np.array(rows)[:, 0]]).tolist()


def _window(radius: int | None) -> int | None:
    """The band as dtaidistance counts it."""
    return None if radius is None else radius + 1


def _share(radius: int, length: int) -> float:
    """The share of a length that these libraries round down to `radius`."""
    return (radius + 0.5) / length


PEERS: dict[str, Callable[..., Ask]] = {
    peer.__name__: peer
    for peer in (tslearn, aeon, dtaidistance, dtaidistance_loop, ucrdtw, wildboar)
    + (aeon_pair, dtaidistance_pair)
}
