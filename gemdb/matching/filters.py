"""Stages 4 and 5: conditions on measures, and boosted filters that weigh several of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.matching.candidates import Candidates
from gemdb.matching.features import Compared
from gemdb.matching.names import find_measure

# Each condition, and the numbers that follow its measure.
CONDITIONS = {
    "e": ("value",),
    "le": ("highest",),
    "ge": ("lowest",),
    "in": ("lowest", "highest"),
    "rank": ("count",),
}
# A sum of weights that is exactly on a threshold passes, whatever its rounding.
SUM_DECIMALS = 6


class Condition(NamedTuple):
    """A line such as `in,no_len_ratio,-0.5,0.5`. An undefined measure meets no condition."""

    kind: str
    measure: str
    limits: tuple[float, ...]

    @property
    def measures(self) -> tuple[str, ...]:
        """The name of its one measure, in the form in which a `Boost` gives its several."""
        return (self.measure,)

    def passes(self, candidates: Candidates, labels: int = 0) -> NDArray[np.bool_]:
        """Which of the `candidates` pass, as a mask.

        A rank lets more pass if it must, so that this many different `labels` are left.
        """
        values = candidates.measure(self.measure)
        if self.kind == "rank":
            return _best(values, candidates.label, labels, *self.limits)
        return self.holds(values)

    def holds(self, values: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Which `values` of the measure meet the condition, which must not be a rank."""
        if self.kind == "e" and isinstance(find_measure(self.measure), Compared):
            # The thesis's reading: 1 asks for equal features, and 0 for different ones.
            return values == 0 if self.limits[0] else np.abs(values) > 0
        if self.kind == "le":
            return values <= self.limits[0]
        if self.kind == "ge":
            return values >= self.limits[0]
        return (values >= self.limits[0]) & (values <= self.limits[-1])

    def lines(self) -> list[str]:
        """The condition as the one line of a pipeline file that states it."""
        return [",".join([self.kind, self.measure, *(f"{limit:.7g}" for limit in self.limits)])]


class Boost(NamedTuple):
    """A `boost{ ... }` block: conditions with a weight each.

    A candidate's sum is the share of the total weight whose conditions it meets. With `kind` "ge",
    a sum of `limit` or more passes. With "rank", the `limit` highest sums pass, or that `share` of
    the candidates if it is more.
    """

    weights: tuple[float, ...]
    conditions: tuple[Condition, ...]
    kind: str = "ge"
    limit: float = 0.5
    share: float = 0.0

    @property
    def measures(self) -> tuple[str, ...]:
        """The name of each condition's measure."""
        return tuple(condition.measure for condition in self.conditions)

    def shares(self, candidates: Candidates) -> NDArray[np.float64]:
        """What each condition adds to each candidate's sum, with shape (conditions, candidates)."""
        met = np.array([condition.passes(candidates) for condition in self.conditions])
        return np.divide(self.weights, sum(self.weights))[:, None] * met

    def sums(self, candidates: Candidates) -> NDArray[np.float64]:
        """Each candidate's sum, from 0 to 1."""
        return self.shares(candidates).sum(axis=0).round(SUM_DECIMALS)

    def passes(self, candidates: Candidates, labels: int = 0) -> NDArray[np.bool_]:
        """Which of the `candidates` pass, as a mask. `labels` is as for a `Condition`."""
        if self.kind == "rank":
            return _best(-self.sums(candidates), candidates.label, labels, self.limit, self.share)
        return self.sums(candidates) >= round(self.limit, SUM_DECIMALS)

    def lines(self) -> list[str]:
        """The block as lines of a pipeline file."""
        majority = (self.kind, self.limit) == ("ge", 0.5)
        share = f",{self.share:.7g}" if self.share else ""
        return [
            "boost{" + ",".join(f"{weight:.7g}" for weight in self.weights),
            *(line for condition in self.conditions for line in condition.lines()),
            "}" if majority else f"}},{self.kind},{self.limit:.7g}{share}",
        ]


Filter = Condition | Boost


def best_of_each(scores: NDArray[np.floating], label: NDArray[np.int64]) -> NDArray[np.int64]:
    """The position of each label's highest score, best first. Ties go to the lower label.

    `scores` and `label` have an entry for each candidate.
    """
    order = np.lexsort((label, -scores))
    return order[np.sort(np.unique(label[order], return_index=True)[1])]


def _best(
    values: NDArray[np.floating],
    label: NDArray[np.int64],
    labels: int,
    least: float,
    share: float = 0.0,
) -> NDArray[np.bool_]:
    """A mask of the `least` lowest values, or of that `share` of them if it is more.

    Ties pass together, so that the order of the candidates doesn't matter. The mask is widened
    until it holds `labels` different labels.
    """
    count = int(max(least, round(share * len(values))))
    passes = _lowest(values, count)
    kept = label[passes]
    # The first few that pass nearly always have enough labels, which spares counting them all.
    if labels > 1 and all(len(set(some.tolist())) < labels for some in (kept[: 16 * labels], kept)):
        # Sorting all of many candidates would take longer than measuring them.
        while count < len(values) and len(np.unique(label[passes])) < labels:
            count *= 8
            passes = _lowest(values, count)
        near = values[passes]
        bests = near[best_of_each(-near, label[passes])]
        if len(bests) >= labels:
            return values <= bests[labels - 1]
    return passes


def _lowest(values: NDArray[np.floating], count: int) -> NDArray[np.bool_]:
    last = np.partition(values, count - 1)[count - 1] if count < len(values) else np.inf
    return values <= (np.inf if np.isnan(last) else last)
