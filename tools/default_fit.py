"""Fit the default pipeline: first the filters, and then what judges their survivors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import gemdb
from gemdb.lab.boosting import fit_boost
from gemdb.lab.cases import CandidateTable
from gemdb.lab.ranking import fit_ranker
from gemdb.matching.filters import Condition
from gemdb.matching.pipeline import BOOSTED, STATISTICAL, Pipeline, Section
from gemdb.matching.ranker import Ranker
from gemdb.matching.verifier.measures import DIRECTIONS, OF_HUM, VERIFIED
from gemdb.matching.verifier.network import Network
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.matching.verifier.values import Anchors, Heard
from gemdb.music.windows import Timeline
from gemdb.songs.search.scope import Scope
from gemdb.songs.search.windows import find_places
from tools.default_queries import TrainingQuery
from tools.verifier_network import Lesson, fit_network

# The measures of the first boosted filter, of the second, and of the score beside the evidence.
CHEAP = (
    *("overhang", "spread_ratio", "outline_error", "outline_correlation", "outline_lag"),
    *("vote_lag", "voted", "vote_tempo", "scanned", "scan_lag", "found_lag"),
)
ROUGH = ("rough_lag", "rough_order", "rough_opening", "opening_lag", *CHEAP)
SCORED = (*(name for name in VERIFIED if name != "evidence"), "rough_cost", "rough_total")
SCORED += tuple(OF_HUM)
# Stage 4 keeps ranks and sets no limits, so that a small catalogue always gives its k best.
STATISTICS = (
    Condition("rank", "found_lag", (4500, 0.4)),
    Condition("rank", "spread_error", (4000, 0.95)),
)
ROUGHLY_ALIGNED = {"limit": 1500, "share": 0.25}  # Places that the first boosted filter passes.
VERIFIED_PLACES = 100  # Those that the second passes, before ties.
PLACES_A_SONG = 6  # Of those, so that a recording's many lines and repeats can't fill them all.
SAMPLED_WRONG = 60  # Wrong places of each query that a boosted filter is fitted to.
# A lesson has a query's best-aligned places and every so many of the poor ones, which would
# otherwise be free to earn any score.
LESSON_PLACES, POOR_STEP = 22, 20
ROUGH_WEIGHT = 12  # Puts `rough_cost` on the scale of `align_cost`, when places are chosen.


class FilterSample(NamedTuple):
    """For each boosted filter, a row of measures for a query's right place, then wrong ones'."""

    cheap: NDArray[np.float32]
    rough: NDArray[np.float32]


class Shortlist(NamedTuple):
    """The places that passed the filters, without all that was computed about them.

    `answer` is the right song's label, or -1. The `anchors` lie in the lines of `owners`.
    """

    heard: Heard
    answer: int
    owners: NDArray[np.int64]
    anchors: Anchors

    @classmethod
    def of(cls, places: PlaceCandidates, answer: int) -> "Shortlist":
        owners, line = np.unique(places.line_owner, return_inverse=True)
        return cls(places.heard, answer, owners, places.anchors._replace(line=line))

    def places(self, db: gemdb.Database) -> PlaceCandidates:
        """The places as candidates again. `db` is the database that they were found in."""
        with db.snapshot() as snapshot:
            lines = snapshot.lines(self.owners)
        songs, unscanned = Timeline.of(lines), np.zeros(len(self.anchors.line), np.float32)
        return PlaceCandidates(self.heard, self.owners, lines, songs, self.anchors, unscanned, 0)


class Verifier(NamedTuple):
    """The trained parts of stage 6."""

    network: Network
    ranker: Ranker


def places_for(db: gemdb.Database, query: TrainingQuery) -> tuple[PlaceCandidates, int]:
    """The query's places outside the songs that it skips, and its answer's label, or -1."""
    with db.snapshot() as snapshot:
        places, _ = find_places(Scope(snapshot), query.heard)
        if query.skipped:
            places = places.take(~np.isin(places.label, list(map(snapshot.number, query.skipped))))
        return places, snapshot.number(query.song) if query.song else -1


def filter_sample(db: gemdb.Database, query: TrainingQuery) -> FilterSample | None:
    """Measure a query's places for the filters. None if the right one doesn't align well."""
    places, answer = places_for(db, query)
    places = places.take(STATISTICS[0].passes(places))
    cheap, rough = places.matrix(CHEAP), places.matrix(ROUGH)
    by_cost = np.argsort(places.measure("rough_cost"))
    own, wrong = (by_cost[(places.label[by_cost] == answer) == right] for right in (True, False))
    rows = np.concatenate([own[:4], wrong[:30]])
    best = rows[np.argsort(_untrained_cost(places.take(rows)))[:10]]
    if answer not in places.label[best]:
        return None
    random, target = np.random.default_rng(query.seed), best[places.label[best] == answer][0]
    anywhere, close = (random.choice(some, SAMPLED_WRONG) for some in (wrong, wrong[:600]))
    return FilterSample(cheap[[target, *anywhere]], rough[[target, *close]])


def fit_filters(samples: Sequence[FilterSample]) -> Pipeline:
    """A pipeline with stages 4 and 5, and no score yet."""
    cheap, rough = map(_table, zip(*samples, strict=True))
    boosted = (
        fit_boost(CHEAP, cheap)._replace(kind="rank", **ROUGHLY_ALIGNED),
        Condition("le", "rough_order", (PLACES_A_SONG - 1,)),
        fit_boost(ROUGH, rough)._replace(kind="rank", limit=VERIFIED_PLACES),
        Condition("rank", "rough_cost", (VERIFIED_PLACES + 40,)),  # Breaks that filter's ties.
    )
    sections = Section(STATISTICAL, STATISTICS), Section(BOOSTED, boosted), Section("verifier", ())
    return Pipeline(sections, segments="windows")


def lesson_of(places: PlaceCandidates, answer: int, weight: float) -> Lesson:
    """What the network and the score learn from a query's shortlisted `places`."""
    order = np.argsort(_untrained_cost(places))
    # Places that begin on the same note have come to the same alignment.
    order = order[np.sort(np.unique(places.passages().first[order], return_index=True)[1])]
    position, right = np.arange(len(order)), places.label[order] == answer
    first_right = right & (right.cumsum() == 1)
    best = places.take(
        order[(position < LESSON_PLACES) | (position % POOR_STEP == 0) | first_right]
    )
    if (right := best.label == answer).any():  # Another version is neither right nor wrong.
        best = best.take(right | ~best.versions_of(int(np.argmax(right))))
    verdicts = best.verdicts
    steps = np.concatenate(list(map(np.arange, verdicts.begin, verdicts.end)))
    notes = np.transpose([values[steps] for values in verdicts.features.values()]).copy()
    sizes, inputs = verdicts.end - verdicts.begin, tuple(verdicts.features)
    return Lesson(notes, sizes, best.matrix(SCORED), best.label == answer, weight, inputs)


def fit_verifier(lessons: Sequence[Lesson]) -> Verifier:
    """Fit the network, and then the score on its evidence."""
    lessons = [lesson for lesson in lessons if lesson.right.mean() < 0.8]
    network = fit_network(lessons, [DIRECTIONS.get(name, 0) for name in SCORED])
    matrix = np.concatenate([_scored(lesson, network) for lesson in lessons])
    query = np.repeat(np.arange(len(lessons)), [len(lesson.right) for lesson in lessons])
    right = np.concatenate([lesson.right for lesson in lessons])
    table = CandidateTable(matrix, query, np.arange(len(query)), right)
    return Verifier(network, fit_ranker(("evidence", *SCORED), table, against_chance=True))


def _untrained_cost(places: PlaceCandidates) -> NDArray[np.float32]:
    return ROUGH_WEIGHT * places.measure("rough_cost") + places.measure("align_cost")


def _scored(lesson: Lesson, network: Network) -> NDArray[np.float32]:
    evidence = network.evidence(dict(zip(network.inputs, lesson.notes.T, strict=True)))
    sums = np.add.reduceat(evidence, np.cumsum(lesson.sizes) - lesson.sizes)
    return np.column_stack([sums, lesson.measures])


def _table(matrices: Sequence[NDArray[np.float32]]) -> CandidateTable:
    query, position = np.divmod(np.arange(len(matrices) * (SAMPLED_WRONG + 1)), SAMPLED_WRONG + 1)
    return CandidateTable(np.concatenate(matrices), query, position, position == 0)
