"""Train the default pipeline and the verifier's network, and cross-validate that training.

    python -m tools.train_default

Each cell of a grid of singer groups by song groups is searched with a pipeline and a network that
were trained without its row and its column. Those searches give the published accuracy, and the
confidence is fitted to them. The files that gemdb ships are then trained on every hum.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import gemdb
from bench.common import heading, row
from bench.hum_data import NAMES, CorpusHum, catalogue, recordings
from gemdb.index.ids import line_owner
from gemdb.lab.evaluation import DEPTH
from gemdb.lab.examples import Example
from gemdb.lab.ranking import ABSENT_SHARE, fit_confidence_to_matches
from gemdb.lab.training import grid_splits
from gemdb.matching import files
from gemdb.matching.filters import best_of_each
from gemdb.matching.ranker import RIVALS, Confidence
from gemdb.matching.verifier.network import WEIGHTS, Network
from gemdb.songs.search.sources import Scope
from gemdb.songs.search.stages import rivals_of
from gemdb.songs.search.windows import find_places
from tools.default_fit import Study, Trained, TrainingQuery, fit, queries_from, study

DEFAULT = Path(files.__file__).with_name("presets") / "default.txt"
HEADER = """\
/ The default pipeline, written by tools/train_default.py. docs/search.md explains it.
/ Trained on the hums of MIR-QBSH (Jyh-Shing Roger Jang) and IOACAS (Chinese Academy of Sciences).
"""
GRID = 3  # Groups of singers, and of songs.
# The confidence is also fitted to catalogues of these many songs, so that it learns their effect.
SMALL_SIZES, LARGE_SIZE = (2, 10, 75, 400), 100_000
# A match is likelier if it begins a phrase, takes in the hum's end and keeps the song's tempo.
CONFIDENCE_TERMS = ("rest_before", "unaligned_end", "tempo")


class FirstMatch(NamedTuple):
    """A search's first match: what the confidence is given about it, and whether it is `right`."""

    score: float
    rivals: float
    songs: int
    terms: np.ndarray
    right: bool


class HeldOutSearch(NamedTuple):
    """A search's rank of the right song, and its first match with and without that song."""

    query: TrainingQuery
    rank: float
    present: FirstMatch | None
    absent: FirstMatch | None


def trial(
    db: gemdb.Database, query: TrainingQuery, model: Trained, among: int | None = None
) -> HeldOutSearch:
    """Search all of `db`, or the right song and random others, `among` in all."""
    with db.snapshot() as snapshot:
        answer, only = snapshot.number(query.song), None
        if among is not None:
            others = np.random.default_rng(query.seed).choice(snapshot.owners(), among - 1)
            only = np.union1d(others, [line_owner(answer)])
        places, _ = find_places(Scope(snapshot, only), query.heard)
    places.network = model.network
    outcome = model.pipeline.run(places, k=DEPTH)
    rows = best_of_each(outcome.scores, outcome.candidates.label)
    right = outcome.candidates.label[rows] == answer

    def first(rows: np.ndarray) -> FirstMatch | None:
        best, scores = outcome.candidates.take(rows[:RIVALS]), outcome.scores[rows[:RIVALS]]
        if not len(rows):
            return None
        rivals, terms = rivals_of(best, scores)[0], best.matrix(CONFIDENCE_TERMS)[0]
        return FirstMatch(scores[0], rivals, among or len(db), terms, best.label[0] == answer)

    rank = np.argmax(right) + 1 if right.any() else np.inf
    return HeldOutSearch(query, rank, first(rows), first(rows[~right]))


def held_out(
    dbs: dict[str, gemdb.Database], queries: Sequence[TrainingQuery], model: Trained
) -> Iterator[HeldOutSearch]:
    """Every query in its own catalogue, and some in a small one and in the large one."""
    for query in queries:
        yield trial(dbs[query.catalogue], query, model)
        if query.seed % 3 == 0:
            among = SMALL_SIZES[query.seed // 3 % len(SMALL_SIZES)]
            yield trial(dbs["both"], query._replace(kind="small"), model, among)
        if query.seed % 5 == 1 and query.corpus == "mir":
            yield trial(dbs["large"], query._replace(kind="large"), model)


def cells(hums: Sequence[CorpusHum]) -> Iterator[tuple[set[Path], set[Path]]]:
    """The recordings to train on and to test on. Each corpus is dealt into the grid by itself."""
    corpora = [[hum for hum in hums if hum.corpus == name] for name in NAMES]
    grids = [grid_splits([Example(None, h.song, h.singer) for h in own], GRID) for own in corpora]
    for splits in zip(*grids, strict=True):
        yield tuple(
            {own[at].path for own, split in zip(corpora, splits, strict=True) for at in split[part]}
            for part in range(2)
        )


def report(title: str, trials: Sequence[HeldOutSearch], hums: Sequence[CorpusHum]) -> None:
    heading(title, "hums", "MRR", "top 1", "top 5", "top 10")
    for corpus, name in NAMES.items():
        ranks = {t.query.path: t.rank for t in trials if t.query.kind == "whole"}
        rank = np.array([ranks.get(hum.path, np.inf) for hum in hums if hum.corpus == corpus])
        shares = (f"{np.mean(rank <= top):.3f}" for top in (1, 5, 10))
        row(name, len(rank), f"{np.mean((rank <= DEPTH) / rank):.3f}", *shares)


def calibrate(trials: Sequence[HeldOutSearch]) -> Confidence:
    """Fit the confidence to held-out searches, and print how well it holds."""
    cases = [(*t.present, 1 - ABSENT_SHARE) for t in trials if t.present]
    cases += [(*t.absent, ABSENT_SHARE) for t in trials if t.absent]
    scores, rivals, songs, terms, right, weight = map(np.array, zip(*cases, strict=True))
    named = dict(zip(CONFIDENCE_TERMS, terms.T, strict=True))
    confidence = fit_confidence_to_matches(scores, rivals, songs, right, weight, **named)

    def sure(first: FirstMatch | None) -> bool:
        return first is not None and confidence.probability(*first[:4]) >= 0.9

    heading("queries", "count", "right first", "right at 0.9", "song removed: any at 0.9")
    for kind, corpus in sorted({(t.query.kind, t.query.corpus) for t in trials}):
        own = [t for t in trials if (t.query.kind, t.query.corpus) == (kind, corpus)]
        counts = [(t.rank == 1, t.rank == 1 and sure(t.present), sure(t.absent)) for t in own]
        row(f"{NAMES[corpus]}, {kind}", len(own), *(f"{n:.3f}" for n in np.mean(counts, axis=0)))
    stated = confidence.probability(scores, rivals, songs, terms)
    heading("confidence", "first matches", "mean confidence", "right")
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        band = (stated > low) & (stated <= high)
        means = (
            f"{np.average(values[band], weights=weight[band]):.3f}" for values in (stated, right)
        )
        row(f"{low} to {high}", int(band.sum()), *means)
    return confidence


def network_file(network: Network) -> str:
    """The JSON that `Network.default` reads, with one unit on each line."""
    layers = [layer.astype(float).round(4).tolist() for layer in network.layers]
    text = json.dumps({"inputs": network.inputs, "layers": layers}, separators=(",", ":"))
    return text.replace("],", "],\n") + "\n"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    hums = [hum for corpus in NAMES for hum in recordings(corpus)]
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool, threadpool_limits(1):
        dbs = {corpus: stack.enter_context(catalogue([corpus])) for corpus in NAMES}
        dbs["both"] = stack.enter_context(catalogue(list(NAMES)))
        dbs["large"] = stack.enter_context(catalogue(["mir"], songs=LARGE_SIZE))
        queries = list(queries_from(hums, dbs["both"]))
        studies: list[Study] = list(pool.map(lambda q: study(dbs[q.catalogue], q), queries))

        def validate(train: set[Path], test: set[Path], whole: bool = False) -> list[HeldOutSearch]:
            model = fit([s for s, q in zip(studies, queries, strict=True) if q.path in train])
            own = [query for query in queries if query.path in test]
            if whole:
                return [trial(dbs[q.catalogue], q, model) for q in own if q.kind == "whole"]
            return list(held_out(dbs, own, model))

        trials = sum(pool.map(validate, *zip(*cells(hums), strict=True)), [])
        report("on the grid", trials, hums)
        confidence = calibrate(trials)
        paths = [{hum.path for hum in hums if hum.corpus == corpus} for corpus in NAMES]
        crossed = pool.map(validate, paths, paths[::-1], [True, True])
        report("trained on the other corpus", sum(crossed, []), hums)
        model = fit(studies)
    DEFAULT.write_text(HEADER + str(replace(model.pipeline, confidence=confidence)))
    WEIGHTS.write_text(network_file(model.network))


if __name__ == "__main__":
    main()
