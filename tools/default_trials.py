"""Search with a model that was trained without the query, and fit a confidence to such searches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import gemdb
from bench.common import heading, row
from gemdb.lab.evaluation import DEPTH
from gemdb.lab.ranking import ABSENT_SHARE, fit_confidence_to_matches
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.ranker import Confidence
from gemdb.songs.likeness import same_tune
from gemdb.songs.search.confidence import FEWEST_SONGS, RankedSongs, is_dull
from gemdb.songs.search.matches import GOOD_CONFIDENCE
from gemdb.songs.snapshot import Snapshot

FEW_SONGS = "few songs"  # The kind of a trial in a catalogue of one of these sizes.
SMALL_SIZES = (2, 10, 75, 400)
# For these kinds of trial, a missing song counts so many times more. A small catalogue lacks most
# tunes. People type well-known tunes, which resemble each other more than the folk songs here do.
ABSENT_WEIGHTS = {FEW_SONGS: 4.0, "typed": 3.0, "typed, no rhythm": 3.0}
SURE = 0.9


class FirstMatch(NamedTuple):
    """A search's first match: what the confidence is given about it, and whether it is `right`."""

    score: float
    rivals: float
    songs: int
    terms: NDArray[np.float32]
    right: bool
    dull: bool


class SearchTrial(NamedTuple):
    """A search of some `kind`, with the rank of the right song.

    `present` is its first match, and `absent` the first without the song and its versions.
    """

    kind: str
    rank: float = np.inf
    present: FirstMatch | None = None
    absent: FirstMatch | None = None


def trial(
    db: gemdb.Database,
    kind: str,
    candidates: SongCandidates,
    answer: int,
    pipeline: Pipeline,
    terms: Sequence[str],
) -> SearchTrial:
    """Run `pipeline` on a query's `candidates` in `db`. `answer` is the right label, or -1.

    `terms` are the measures that the confidence will be given.
    """
    left, scores, *_ = pipeline.run(candidates, k=DEPTH)
    ranked = RankedSongs.of(left, scores, DEPTH)
    labels, tune = ranked.best.label.tolist(), [answer]
    with db.snapshot() as snapshot:
        for at, label in enumerate(labels):  # Only versions ahead of every other song matter.
            if label != answer:
                if answer < 0 or not _is_version(snapshot, ranked.best, at, answer):
                    break
                tune.append(label)

    def first(songs: RankedSongs) -> FirstMatch | None:
        best, size = songs.best, max(len(db), FEWEST_SONGS)
        if not len(best):
            return None
        about = best.matrix(terms)[0], best.label[0] in tune, is_dull(best)
        return FirstMatch(songs.scores[0], songs.rivals[0], size, *about)

    others = ~np.isin(left.label, tune)
    absent = RankedSongs.of(left.take(others), scores[others], DEPTH)
    rank = labels.index(answer) + 1 if answer in labels else np.inf
    return SearchTrial(kind, rank, first(ranked), first(absent))


def _is_version(snapshot: Snapshot, best: SongCandidates, at: int, answer: int) -> bool:
    """Whether song `at` of the `best` has the answer's notes, as a whole or for a whole phrase."""
    if SongCandidates.versions_of(best, at)[best.label == answer].any():
        return True
    return same_tune(*snapshot.songs([answer, int(best.label[at])]))


def among_few(candidates: SongCandidates, answer: int, seed: int) -> SongCandidates:
    """The `candidates` that a small catalogue would give: the answer's, and a few random songs'."""
    random = np.random.default_rng(seed)
    others = random.choice(np.unique(candidates.label), random.choice(SMALL_SIZES))
    return candidates.take(np.isin(candidates.label, [answer, *others]))


def calibrate(trials: Sequence[SearchTrial], terms: Sequence[str]) -> Confidence:
    """Fit the confidence to `trials`, and print their accuracy and how well it holds."""
    cases = [(*t.present, 1 - ABSENT_SHARE) for t in trials if t.present]
    cases += [(*t.absent, ABSENT_SHARE * ABSENT_WEIGHTS.get(t.kind, 1)) for t in trials if t.absent]
    columns = zip(*(case for case in cases if not FirstMatch(*case[:-1]).dull), strict=True)
    scores, rivals, songs, matrix, right, _, weight = map(np.array, columns)
    named = dict(zip(terms, matrix.T, strict=True))
    confidence = fit_confidence_to_matches(scores, rivals, songs, right, weight, **named)
    report(trials, confidence)
    stated = confidence.probability(scores, rivals, songs, matrix)
    heading("confidence", "first matches", "their mean", "right")
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 0.99), (0.99, 1)):
        if (band := (stated > low) & (stated <= high)).any():
            means = (np.average(values[band], weights=weight[band]) for values in (stated, right))
            row(f"{low} to {high}", int(band.sum()), *(f"{mean:.3f}" for mean in means))
    return confidence


def report(trials: Sequence[SearchTrial], confidence: Confidence) -> None:
    """Print a row of figures for each kind of trial."""

    def reaches(first: FirstMatch | None, least: float) -> bool:
        return bool(first and not first.dull and confidence.probability(*first[:4]) >= least)

    def figures(one: SearchTrial) -> list[float]:
        ranks = [(one.rank <= DEPTH) / one.rank, one.rank == 1, one.rank <= 10]
        sure = reaches(one.present, SURE) and one.present.right
        return [*ranks, sure, reaches(one.absent, SURE), reaches(one.absent, GOOD_CONFIDENCE)]

    sureness = f"right at {SURE}", f"absent: any at {SURE}", f"at {GOOD_CONFIDENCE}"
    heading("queries", "count", "MRR", "top 1", "top 10", *sureness)
    for kind in sorted({one.kind for one in trials}):
        own = [figures(one) for one in trials if one.kind == kind]
        row(kind, len(own), *(f"{mean:.3f}" for mean in np.mean(own, axis=0)))
