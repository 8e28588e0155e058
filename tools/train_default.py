"""Train the default pipeline and the verifier's network, and cross-validate that training.

    python -m tools.train_default

The filters are fitted first, to a sample of the queries. Each query is then taken through them
once. Each cell of a grid of singer groups by song groups has its survivors judged by a network and
a score that were trained without its row and its column. That gives the published accuracy, and the
confidence is fitted to it. The network and the score that gemdb ships are trained on every cell.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from threadpoolctl import threadpool_limits

import gemdb
from bench import synthetic
from bench.common import scratch
from bench.hum_data import NAMES, recordings
from gemdb.lab.examples import Example
from gemdb.lab.training import Split, grid_splits
from gemdb.matching.files import PRESET_FOLDER
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.ranker import Confidence
from gemdb.matching.verifier.network import WEIGHTS, Network
from tools.default_fit import (
    Shortlist,
    Verifier,
    filter_sample,
    fit_filters,
    fit_verifier,
    lesson_of,
    places_for,
)
from tools.default_queries import TrainingQuery, catalogues, hummed, made_up, of_instrumentals, sung
from tools.default_trials import FEW_SONGS, SearchTrial, among_few, calibrate, trial
from tools.verifier_network import Lesson

HEADER = """\
/ The default pipeline, written by tools/train_default.py. docs/pipelines.md explains it.
/ Trained on the hums of MIR-QBSH (Jyh-Shing Roger Jang) and IOACAS (Chinese Academy of Sciences),
/ and the karaoke recordings of MIR-1K (Chao-Ling Hsu and Jyh-Shing Roger Jang).
"""
GRID = 3  # Groups of singers, and of songs.
LARGE_SIZE = 50_000  # The confidence is also fitted to so many songs, to learn the effect of size.
# Each kind of query has its own odds, and a match is likelier if it takes in the hum's end.
CONFIDENCE_TERMS = ("hum_typed", "hum_rhythmless", "unaligned_end")
BENCHMARKS = ("whole", "first 4 s", "last 4 s")  # Of the other kinds, only a third is tested.
FILTER_STEP = 7  # The filters are fitted to one query in so many.

Databases = dict[str, gemdb.Database]


class Study(NamedTuple):
    """A query's `lesson`, if it is trained on, and the searches that it is tested in.

    `searches` has the catalogue and the shortlist of each, by the name of its row in the report.
    """

    lesson: Lesson | None
    searches: dict[str, tuple[str, Shortlist | None]]


def study(dbs: Databases, filters: Pipeline, query: TrainingQuery) -> Study:
    """Search for `query` in its own catalogue, and perhaps in a small one and in the large one."""
    kind = ", ".join(filter(None, [NAMES.get(query.corpus, query.corpus), query.kind]))
    tested = query.kind in BENCHMARKS or query.seed % 3 == 0
    if query.heard is None:
        return Study(None, {kind: (query.catalogue, None)} if tested else {})
    places, answer = places_for(dbs[query.catalogue], query)
    left = filters.apply_filters(places, k=10).candidates
    # Half of MIR-QBSH's benchmark queries are plenty to train on.
    spare = query.corpus == "mir" and query.kind in BENCHMARKS and query.seed % 4 >= 2
    lesson = None if spare else lesson_of(left, answer, query.weight)
    searches = {kind: (query.catalogue, Shortlist.of(left, answer))} if tested else {}
    if query.seed % 15 == 0:
        few = filters.apply_filters(among_few(places, answer, query.seed), k=10).candidates
        searches[FEW_SONGS] = query.catalogue, Shortlist.of(few, answer)
    if query.catalogue == "mir" and query.seed % 22 == 0:
        places, answer = places_for(dbs["large"], query)
        left = filters.apply_filters(places, k=10).candidates
        searches[f"{LARGE_SIZE:,} songs"] = "large", Shortlist.of(left, answer)
    return Study(lesson, searches)


def held_out(dbs: Databases, one: Study, verifier: Verifier) -> Iterator[SearchTrial]:
    """Finish the searches of a study with a `verifier` that was trained without it."""
    pipeline = Pipeline(ranker=verifier.ranker, segments="windows")
    for kind, (catalogue, shortlist) in one.searches.items():
        if shortlist is None:
            yield SearchTrial(kind)
            continue
        places = shortlist.places(dbs[catalogue])
        places.network = verifier.network
        yield trial(dbs[catalogue], kind, places, shortlist.answer, pipeline, CONFIDENCE_TERMS)


def cells(queries: Sequence[TrainingQuery]) -> list[Split]:
    """The positions of the queries to train on and to test on, for each cell of the grid."""
    return grid_splits([Example(None, query.tune, query.singer) for query in queries], GRID)


def validate(dbs: Databases, studies: Sequence[Study], cell: Split) -> list[SearchTrial]:
    """Train on one cell's training queries, and judge its test queries."""
    verifier = fit_verifier([studies[at].lesson for at in cell[0] if studies[at].lesson])
    return [one for at in cell[1] for one in held_out(dbs, studies[at], verifier)]


def save(filters: Pipeline, verifier: Verifier, confidence: Confidence) -> None:
    text = HEADER + str(replace(filters, ranker=verifier.ranker, confidence=confidence))
    (PRESET_FOLDER / "default.txt").write_text(text, encoding="utf-8")
    WEIGHTS.write_text(network_file(verifier.network), encoding="utf-8")


def network_file(network: Network) -> str:
    """The JSON that `Network.default` reads, with one unit on each line."""
    layers = [layer.astype(float).round(4).tolist() for layer in network.layers]
    text = json.dumps({"inputs": network.inputs, "layers": layers}, separators=(",", ":"))
    return text.replace("],", "],\n") + "\n"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    hums = [hum for corpus in NAMES for hum in recordings(corpus)]
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool, threadpool_limits(1):
        folder, contents = stack.enter_context(scratch()), catalogues(hums)
        contents["large"] = [*contents["mir"], *synthetic.songs(LARGE_SIZE)]
        dbs = {name: stack.enter_context(gemdb.open(folder / name)) for name in contents}
        for name, db in dbs.items():
            db.add(contents[name])
        queries = [*hummed(hums), *sung(recordings("karaoke")), *made_up(dbs["mixed"])]
        queries += of_instrumentals(dbs["instrumentals"])
        some = [query for query in queries[::FILTER_STEP] if query.heard and query.song]
        samples = pool.map(lambda query: filter_sample(dbs[query.catalogue], query), some)
        filters = fit_filters(list(filter(None, samples)))
        studies = list(pool.map(partial(study, dbs, filters), queries))
        trials = pool.map(partial(validate, dbs, studies), cells(queries))
        confidence = calibrate(sum(trials, []), CONFIDENCE_TERMS)
        save(filters, fit_verifier([one.lesson for one in studies if one.lesson]), confidence)


if __name__ == "__main__":
    main()
