"""Decision trees propose weak filters, and AdaBoost.MR weighs them into a boosted one."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import require
from gemdb.lab.cases import CandidateTable
from gemdb.matching.filters import Boost, Condition

# Each measure gets a decision tree with this many leaves. One or two of its thresholds make a weak
# filter.
LEAVES = 10
TREE_ROWS = 20_000  # Wrong candidates that a tree sees: plenty to place nine thresholds.
ROUNDS = 24  # More rounds lengthen the pipeline's file, and prune little more.
LEAST_EDGE = 1e-3  # Boosting stops when the best filter is this near to chance.
MAX_EDGE = 0.98  # A filter with no error has an edge of 1, and would earn an infinite weight.


def propose_thresholds(
    values: NDArray[np.float32], right: NDArray[np.bool_]
) -> NDArray[np.float32]:
    """The `values` at which a decision tree best parts the `right` candidates from the rest."""
    trees = require("sklearn.tree", extra="lab")
    seen = right | (np.arange(len(values)) % (len(values) // TREE_ROWS + 1) == 0)
    seen &= np.isfinite(values)
    if not seen.any():
        return np.empty(0, np.float32)
    model = trees.DecisionTreeClassifier(
        max_leaf_nodes=LEAVES, class_weight="balanced", random_state=0
    )
    tree = model.fit(values[seen, None], right[seen]).tree_
    rounded = [f"{threshold:.4g}" for threshold in tree.threshold[tree.feature == 0]]
    return np.unique(np.array(rounded, np.float32))


def fit_boost(
    measures: Sequence[str], table: CandidateTable, *, rounds: int = ROUNDS
) -> Boost | None:
    """Fit a boosted filter with up to `rounds` weak filters, or return None if none helps.

    `measures` names the columns of `table`, in which each query has exactly one right candidate.
    AdaBoost.MR learns to order pairs; here a pair is a wrong candidate and its query's right one.
    """
    thresholds = [propose_thresholds(column, table.right) for column in table.matrix.T]
    bins = list(map(_bins_of, table.matrix.T, thresholds))
    weak = list(map(_weak_filters, measures, thresholds))
    wrong = ~table.right
    rights = np.flatnonzero(table.right)[np.argsort(table.query[table.right])]
    # The weight of each pair stands in its wrong candidate's row. At first all queries weigh alike.
    pairs = wrong / np.maximum(np.bincount(table.query, wrong), 1)[table.query]
    weights: dict[Condition, float] = {}
    for _ in range(rounds if wrong.any() else 0):
        pairs /= pairs.sum()
        signed = -pairs
        signed[rights] = np.bincount(table.query, pairs)
        # A filter's edge: the weight of the pairs that it orders, less those that it misorders.
        edges = [
            passing @ np.bincount(binned, signed, passing.shape[1])
            for (_, passing), binned in zip(weak, bins, strict=True)
        ]
        measure = int(np.argmax([edge.max(initial=0) for edge in edges]))
        if edges[measure].max(initial=0) < LEAST_EDGE:
            break
        best = int(np.argmax(edges[measure]))
        conditions, passing = weak[measure]
        alpha = float(np.arctanh(min(edges[measure][best], MAX_EDGE)))
        passes = passing[best][bins[measure]]
        pairs *= np.exp(alpha * (passes - passes[rights][table.query]))
        weights[conditions[best]] = weights.get(conditions[best], 0) + alpha
    if not weights:
        return None
    strongest = sorted(weights, key=weights.__getitem__, reverse=True)
    return Boost(tuple(float(f"{weights[c]:.3g}") for c in strongest), tuple(strongest))


def _bins_of(values: NDArray[np.float32], thresholds: NDArray[np.float32]) -> NDArray[np.intp]:
    """The bin of each value.

    Even bins hold the values between two thresholds. Odd bins hold those equal to a threshold,
    which pass a limit on either side. The last bin holds NaN.
    """
    bins = np.searchsorted(thresholds, values) + np.searchsorted(thresholds, values, "right")
    return np.where(np.isnan(values), 2 * len(thresholds) + 1, bins)


def _weak_filters(
    measure: str, thresholds: NDArray[np.float32]
) -> tuple[list[Condition], NDArray[np.float64]]:
    """The conditions on these thresholds, and a matrix `(conditions, bins)`: 1 where one passes."""
    limits = {2 * i + 1: float(f"{threshold:.4g}") for i, threshold in enumerate(thresholds)}
    top = 2 * len(thresholds)
    by_bins = {(0, at): Condition("le", measure, (threshold,)) for at, threshold in limits.items()}
    by_bins |= {
        (at, top): Condition("ge", measure, (threshold,)) for at, threshold in limits.items()
    }
    for low, high in combinations(limits, 2):
        by_bins[low, high] = Condition("in", measure, (limits[low], limits[high]))
    passing = np.zeros((len(by_bins), top + 2))
    for row, (low, high) in zip(passing, by_bins, strict=True):
        row[low : high + 1] = 1
    return list(by_bins.values()), passing
