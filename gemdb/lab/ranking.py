"""Fit a pipeline's score block and its confidence line."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError, require
from gemdb.lab.cases import CandidateTable
from gemdb.matching.ranker import RIVALS, Confidence, Curve, Ranker, rival_scores
from gemdb.matching.verifier.measures import DIRECTIONS

# A measure's curve may bend at these quantiles of its values.
KNOT_QUANTILES = (0.001, 0.1, 0.5, 0.9, 0.999)
# Ridge penalties on a curve's slopes, which are in points per standard deviation of its measure,
# and on the changes between them. With few queries, they keep the curves nearly straight.
SLOPE_PENALTY, BEND_PENALTY = 0.05, 3.0
# The chance, before a hum is heard, that the catalogue lacks its song.
ABSENT_SHARE = 0.5
ABSENT_WEIGHT = ABSENT_SHARE / (1 - ABSENT_SHARE)
UNREACHED = -1e4  # A score that leaves a candidate out of a softmax.


def softmax_loss(
    scores: NDArray[np.floating], starts: NDArray[np.int64], right: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The loss of each query `(queries,)`, and its gradient for each score `(candidates,)`.

    The loss is -log of the share of the softmax that falls on `right` candidates. A query's
    candidates begin at its entry of `starts`, and at least one of them is right.
    """
    everything, pull = _soft_maximum(scores, starts)
    rights, push = _soft_maximum(np.where(right, scores, UNREACHED), starts)
    return everything - rights, pull - push


def chance_loss(
    scores: NDArray[np.floating], starts: NDArray[np.int64], right: NDArray[np.bool_]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """As `softmax_loss`, with one more answer that always scores 0: "it is none of these".

    Each query counts twice: as it is, and without its right candidates, when "none" is the answer.
    So a score comes to mean the same for all queries: the log odds of a candidate against chance.
    A query may lack right candidates, and then counts only in the second way.
    """
    sizes, found = np.diff(starts, append=len(scores)), np.logical_or.reduceat(right, starts)
    rights, push = _soft_maximum(np.where(right, scores, UNREACHED), starts)
    wrongs, pull = _soft_maximum(np.where(right, UNREACHED, scores), starts)
    absent = np.logaddexp(wrongs, 0)
    present = np.logaddexp(absent - rights, 0) * found
    missed = -np.expm1(-present)  # The share of the softmax that is not on the right candidates.
    pull *= np.repeat(np.exp(wrongs - absent) * (missed + ABSENT_WEIGHT), sizes)
    return present + ABSENT_WEIGHT * absent, pull - push * np.repeat(missed, sizes)


def _soft_maximum(
    values: NDArray[np.floating], starts: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The log-sum-exp of each group of `values` from `starts` on, and each value's share of it."""
    sizes = np.diff(starts, append=len(values))
    top = np.maximum.reduceat(values, starts)
    weights = np.exp(np.maximum(values - np.repeat(top, sizes), -40))  # Tinier numbers are slow.
    total = np.add.reduceat(weights, starts)
    return top + np.log(total), weights / np.repeat(total, sizes)


def fit_ranker(
    measures: Sequence[str], table: CandidateTable, *, against_chance: bool = False
) -> Ranker:
    """Fit a curve for each of `measures`, so that each query's right candidates score highest.

    `table` has a column for each measure. It should hold the candidates that the ranker will see:
    if the poor wrong ones are left out, the ranker learns to prefer poor ones. A measure that has
    a better direction gets a monotone curve. `against_chance` fits by `chance_loss`, which also
    sets the level of the score.
    """
    optimize = require("scipy.optimize", extra="lab")
    matrix, query, label, right = table
    rows = np.flatnonzero(np.isin(query, query[right]) | against_chance)
    if not right.any():
        raise InputError("no query has its right answer among the candidates: nothing to learn")
    rows = rows[np.lexsort((label[rows], query[rows]))]
    matrix, right = np.nan_to_num(matrix[rows]), right[rows]
    starts = np.unique(query[rows], return_index=True)[1]
    knots = [_knots(column) for column in matrix.T]
    spreads = [
        max(np.clip(c, k[0], k[-1]).std(), np.ptp(k) / 100)
        for c, k in zip(matrix.T, knots, strict=True)
    ]
    # One weight for each straight piece: its slope, in points a standard deviation.
    pieces = [
        (m, low, high) for m, k in enumerate(knots) for low, high in zip(k, k[1:], strict=False)
    ]
    basis = np.zeros((len(pieces), len(rows)), np.float32)
    for row, (m, low, high) in zip(basis, pieces, strict=True):
        row[:] = (np.clip(matrix[:, m], low, high) - low) / spreads[m]
    of_measure = np.array([m for m, _, _ in pieces])
    bends = np.diff(np.eye(len(pieces)), axis=0)[of_measure[1:] == of_measure[:-1]]
    penalty = SLOPE_PENALTY * np.eye(len(pieces)) + BEND_PENALTY * bends.T @ bends

    means = basis.mean(axis=1)
    basis -= means[:, None]
    loss = chance_loss if against_chance else softmax_loss

    def objective(weights: NDArray) -> tuple[float, NDArray]:
        slopes, level = weights[:-1], np.float32(weights[-1])
        losses, gradient = loss(slopes.astype(np.float32) @ basis + level, starts, right)
        cost = losses.sum(dtype=float) + slopes @ penalty @ slopes / 2
        by_slope = basis @ gradient.astype(np.float32) + penalty @ slopes
        return cost, np.append(by_slope, gradient.sum())

    limits = {1: (0, None), -1: (None, 0), 0: (None, None)}
    bounds = [*(limits[DIRECTIONS.get(measures[m].lower(), 0)] for m in of_measure), limits[0]]
    weights = optimize.minimize(
        objective, np.zeros(len(bounds)), jac=True, bounds=bounds, options={"maxiter": 200}
    ).x
    slopes, level = weights[:-1], weights[-1] - weights[:-1] @ means
    curves = []
    for m, values in enumerate(knots):
        points = np.cumsum([0, *(slopes[of_measure == m] * np.diff(values) / spreads[m])])
        typical = np.interp(np.median(matrix[:, m]), values, points)  # Such a value earns 0.
        curves.append(points - typical)
        level += typical
    curves[0] += level * against_chance
    return Ranker(
        tuple(
            Curve(name, tuple(values.tolist()), tuple(points.round(3).tolist()))
            for name, values, points in zip(measures, knots, curves, strict=True)
        )
    )


def _knots(values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Where a curve may bend. The ends lie further out, since a curve is level beyond them."""
    knots = np.quantile(values, KNOT_QUANTILES)
    margin = (knots[-1] - knots[0]) / 4 or 1.0
    knots[[0, -1]] += -margin, margin
    return np.unique([float(f"{knot:.4g}") for knot in knots])


def fit_confidence(scores: NDArray[np.floating], table: CandidateTable, songs: int) -> Confidence:
    """Fit the confidence line to the `scores` of a table's rows, in a catalogue of size `songs`.

    Each query counts twice: as it is, and with its right song removed.
    """
    _, query, label, right = table
    matches = []
    order = np.lexsort((-scores, query))
    for rows in np.split(order, np.flatnonzero(np.diff(query[order])) + 1):
        best = rows[np.sort(np.unique(label[rows], return_index=True)[1])]
        for weight, kept in ((1 - ABSENT_SHARE, best), (ABSENT_SHARE, best[~right[best]])):
            if len(kept):
                rival = rival_scores(scores[kept[:RIVALS]])[0]
                matches.append((scores[kept[0]], rival, songs, right[kept[0]], weight))
    return fit_confidence_to_matches(*np.array(matches).T)


def fit_confidence_to_matches(
    scores: NDArray,
    rivals: NDArray,
    songs: NDArray,
    right: NDArray,
    weights: NDArray,
    **measures: NDArray,
) -> Confidence:
    """Fit the confidence line to first matches, by weighted logistic regression.

    Each array has a value for each first match: its score, that of its rivals, the size of its
    catalogue, 1 if it is right, and its weight in the fit. `measures` are further terms, by name.
    """
    optimize = require("scipy.optimize", extra="lab")
    matrix = np.transpose(list(measures.values()))
    floor = np.median(scores[right == 0]) if 0 in right else 0.0
    guess = np.array([0.0, 0.0, 1.0, 0.0, floor, *[0.0] * len(measures)])
    # If all catalogues have one size, a huge penalty holds the weight of the size at 0.
    penalty = np.array(
        [0.01, 0.5, 0.5, 0.5 if np.ptp(songs) else 1e6, 0.05, *[0.5] * len(measures)]
    )

    def confidence(line: NDArray) -> Confidence:
        bias, score, lead, size, floor, *terms = line.tolist()
        return Confidence(bias, score, lead, size, floor, tuple(zip(measures, terms, strict=True)))

    def cost(line: NDArray) -> float:
        odds = confidence(line).log_odds(scores, rivals, songs, matrix)
        return weights @ (np.logaddexp(0, odds) - right * odds) + penalty @ (line - guess) ** 2

    return confidence(optimize.minimize(cost, guess).x.round(3) + 0.0)
