"""What the default pipeline is trained on, and how its parts are fitted."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gemdb
from bench.hum_data import CorpusHum
from gemdb.audio.query import read_query
from gemdb.audio.spans import find_spans
from gemdb.lab.boosting import fit_boost
from gemdb.lab.cases import CandidateTable
from gemdb.lab.ranking import fit_ranker
from gemdb.matching.filters import Condition
from gemdb.matching.pipeline import BOOSTED, STATISTICAL, Pipeline, Section
from gemdb.matching.ranker import Curve, Ranker
from gemdb.matching.verifier.measures import OF_HUM, VERIFIED
from gemdb.matching.verifier.network import Network
from gemdb.matching.verifier.values import Heard
from gemdb.music.typed import RhythmlessMelody
from gemdb.songs.search.queries import hear
from gemdb.songs.search.sources import Scope
from gemdb.songs.search.windows import find_places
from tools.verifier_network import Lesson, fit_network

# The measures of the first boosted filter, of the second, and of the score beside the evidence.
CHEAP = (
    *("overhang", "spread_ratio", "outline_error", "outline_correlation", "outline_lag"),
    *("vote_lag", "voted", "vote_tempo"),
)
ROUGH = ("rough_lag", "rough_order", *CHEAP)
SCORED = (*(name for name in VERIFIED if name != "evidence"), "rough_cost", "rough_total")
# Stage 4 keeps ranks and sets no limits, so that a small catalogue always gives its k best.
STATISTICS = (
    Condition("rank", "spread_error", (4000, 0.9)),
    Condition("rank", "outline_error", (9000, 0.7)),
)
# The best-aligned places of a query, which the network and the score learn from.
LESSON_PLACES = 50
SAMPLED_WRONG = 60  # Wrong places of each query that a boosted filter is fitted to.
# Every MIR-QBSH hum begins at its song's start, and real users' hums do not. IOACAS counts double,
# so that the network does not learn to prefer the start.
WEIGHTS = {"mir": 1.0, "ioacas": 2.0}


class TrainingQuery(NamedTuple):
    """A recording, or a query made from it in the way that `kind` names.

    `catalogue` names the database to search in, and `song` is the right answer. `corpus` and `path`
    are those of the recording, and `seed` fixes every random choice about it.
    """

    heard: Heard
    kind: str
    catalogue: str
    corpus: str
    path: Path
    song: str
    seed: int


class Study(NamedTuple):
    """What is learned from one query.

    `lesson` is for the network, whose `inputs` these are, and for the score. `of_hum` holds the
    measures of the hum alone. `cheap` and `rough` are for the two boosted filters: a row of
    measures for the right place, then rows for wrong ones. They are None if the right place is not
    among the ten that align best.
    """

    inputs: tuple[str, ...]
    lesson: Lesson
    of_hum: np.ndarray
    cheap: np.ndarray | None
    rough: np.ndarray | None


class Trained(NamedTuple):
    pipeline: Pipeline
    network: Network


def queries_from(hums: Sequence[CorpusHum], db: gemdb.Database) -> Iterator[TrainingQuery]:
    """Each hum, and for many of them a part, the bare pitch labels, or its song typed in."""
    for seed, hum in enumerate(hums):
        random = np.random.default_rng(seed)
        about = hum.corpus, hum.path, hum.song, seed
        with suppress(gemdb.InputError):
            whole = hear(hum.track)[0]
            yield TrainingQuery(whole, "whole", hum.corpus, *about)
            if hum.corpus == "ioacas" or random.random() < 0.35:
                size = int(len(whole.hum.pitch) * random.uniform(0.45, 0.8))
                first = int(random.integers(len(whole.hum.pitch) - size))
                part = whole.hum.part(first, first + size)
                yield TrainingQuery(Heard(part, find_spans(part)), "part", "both", *about)
            if hum.corpus == "mir" and random.random() < 0.15:
                labels = hear(read_query(hum.path.with_suffix(".pv")))[0]
                yield TrainingQuery(labels, "pitch labels", "both", *about)
            if hum.corpus == "ioacas" or random.random() < 0.1:
                typed = hear(_typed(db[hum.song].melody, random))[0]
                yield TrainingQuery(
                    typed, "typed" if typed.has_rhythm else "typed, no rhythm", "both", *about
                )


def _typed(melody: gemdb.Melody, random: np.random.Generator) -> gemdb.Melody:
    """A few notes of a song, some of them wrong, with or without their rhythm."""
    count = min(int(random.integers(8, 21)), len(melody))
    first = int(random.integers(len(melody) - count + 1)) * (random.random() < 0.6)
    notes = slice(first, first + count)
    pitches = melody.pitches[notes] + random.choice([-2, -1, 1, 2], count) * (
        random.random(count) < 0.04
    )
    if random.random() < 0.6:
        return RhythmlessMelody(pitches)
    return gemdb.Melody(pitches, melody.durations[notes], melody.onsets[notes])


def study(db: gemdb.Database, query: TrainingQuery) -> Study:
    """Measure a query's places for training.

    Nothing that was trained chooses the places, so no held-out hum can influence them.
    """
    with db.snapshot() as snapshot:
        places, _ = find_places(Scope(snapshot), query.heard)
        answer = snapshot.number(query.song)
    cheap, rough = places.matrix(CHEAP), places.matrix(ROUGH)
    by_cost = np.argsort(places.measure("rough_cost"))
    rows = by_cost[places.measure("rough_order")[by_cost] < 3][:150]
    aligned = places.take(rows)
    guess = aligned.measure("align_cost") + 12 * aligned.measure("rough_cost")
    order = np.argsort(guess)[:LESSON_PLACES]
    best, rows = aligned.take(order), rows[order]
    right, verdicts = best.label == answer, best.verdicts
    steps = np.concatenate(list(map(np.arange, verdicts.begin, verdicts.end)))
    notes = np.transpose([values[steps] for values in verdicts.features.values()]).copy()
    sizes = verdicts.end - verdicts.begin
    lesson = Lesson(notes, sizes, best.matrix(SCORED), right, WEIGHTS[query.corpus])
    inputs, of_hum = tuple(verdicts.features), best.matrix(list(OF_HUM))[0]
    if not right[:10].any():
        return Study(inputs, lesson, of_hum, None, None)
    random, target = np.random.default_rng(query.seed), rows[np.argmax(right)]
    wrong = by_cost[places.label[by_cost] != answer]
    anywhere, close = (random.choice(some, SAMPLED_WRONG) for some in (wrong, wrong[:600]))
    return Study(inputs, lesson, of_hum, cheap[[target, *anywhere]], rough[[target, *close]])


def fit(studies: Sequence[Study]) -> Trained:
    """Fit the network, then the score on its evidence, then the boosted filters."""
    inputs = studies[0].inputs
    studies = [one for one in studies if 0 < one.lesson.right.mean() < 0.8]
    lessons = [one.lesson for one in studies]
    network = fit_network(inputs, lessons)
    matrix = np.concatenate([_scored(lesson, network) for lesson in lessons])
    query = np.repeat(np.arange(len(lessons)), [len(lesson.right) for lesson in lessons])
    right = np.concatenate([lesson.right for lesson in lessons])
    table = CandidateTable(matrix, query, np.arange(len(query)), right)
    ranker = fit_ranker(("evidence", *SCORED), table)
    scores = np.split(ranker.score(matrix), np.flatnonzero(np.diff(query)) + 1)
    ranker = Ranker((*ranker.curves, *_levelling(studies, scores)))

    cheap = _table([one.cheap for one in studies if one.cheap is not None])
    rough = _table([one.rough for one in studies if one.rough is not None])
    boosted = (
        fit_boost(CHEAP, cheap)._replace(kind="rank", limit=7000, share=0.4),
        fit_boost(ROUGH, rough)._replace(kind="rank", limit=100),
        Condition("rank", "rough_cost", (130,)),  # Breaks the boosted filter's ties.
    )
    sections = Section(STATISTICAL, STATISTICS), Section(BOOSTED, boosted), Section("verifier", ())
    return Trained(Pipeline(sections, ranker, segments="windows"), network)


def _levelling(studies: Sequence[Study], scores: Sequence[np.ndarray]) -> Iterator[Curve]:
    """Curves that bring the score of every hum's good wrong places to about 0.

    A long or clearly sung hum scores higher at any place. That does not change its ranking. But in
    a small catalogue, with few rivals to compare with, the confidence would take it for a match.
    """
    pairs = zip(studies, scores, strict=True)
    level = [np.sort(own[~study.lesson.right])[-7] for study, own in pairs]
    of_hum = np.array([study.of_hum for study in studies], float)
    slopes = np.linalg.lstsq(np.column_stack([of_hum, np.ones(len(level))]), level)[0]
    for name, values, slope in zip(OF_HUM, of_hum.T, slopes, strict=False):
        ends = np.array([np.floor(values.min() / 2), np.ceil(values.max() * 2)])
        points = -slope * (ends - values.mean()) - np.mean(level) / len(OF_HUM)
        yield Curve(name, tuple(ends.tolist()), tuple(points.round(3).tolist()))


def _scored(lesson: Lesson, network: Network) -> np.ndarray:
    evidence = network.evidence(dict(zip(network.inputs, lesson.notes.T, strict=True)))
    sums = np.add.reduceat(evidence, np.cumsum(lesson.sizes) - lesson.sizes)
    return np.column_stack([sums, lesson.measures])


def _table(matrices: Sequence[np.ndarray]) -> CandidateTable:
    query, position = np.divmod(np.arange(len(matrices) * (SAMPLED_WRONG + 1)), SAMPLED_WRONG + 1)
    return CandidateTable(np.concatenate(matrices), query, position, position == 0)
