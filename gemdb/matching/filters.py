"""Conditions on measures, and boosted filters that weigh several."""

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
        return (self.measure,)

    def passes(self, candidates: Candidates, labels: int = 0) -> NDArray[np.bool_]:
        """Which candidates pass. A rank widens until it keeps as many different `labels`."""
        values = candidates.measure(self.measure)
        if self.kind == "rank":
            return _best(values, candidates.label, labels, *self.limits)
        return self.holds(values)

    def holds(self, values: NDArray[np.floating]) -> NDArray[np.bool_]:
        """Which values of the measure meet a condition other than a rank."""
        if self.kind == "e" and isinstance(find_measure(self.measure), Compared):
            # The thesis's reading: 1 asks for equal features, and 0 for different ones.
            return values == 0 if self.limits[0] else np.abs(values) > 0
        if self.kind == "le":
            return values <= self.limits[0]
        if self.kind == "ge":
            return values >= self.limits[0]
        return (values >= self.limits[0]) & (values <= self.limits[-1])

    def lines(self) -> list[str]:
        return [",".join([self.kind, self.measure, *(f"{limit:.7g}" for limit in self.limits)])]


class Boost(NamedTuple):
    """A `boost{ ... }` block. Its sum is the share of the weight whose conditions are met.

    With `kind` "ge", a sum of `limit` or more passes; with "rank", the `limit` highest do, or
    that `share` of the candidates if it is more.
    """

    weights: tuple[float, ...]
    conditions: tuple[Condition, ...]
    kind: str = "ge"
    limit: float = 0.5
    share: float = 0.0

    @property
    def measures(self) -> tuple[str, ...]:
        return tuple(condition.measure for condition in self.conditions)

    def shares(self, candidates: Candidates) -> NDArray[np.float64]:
        """What each condition, in a row, adds to each candidate's sum."""
        met = np.array([condition.passes(candidates) for condition in self.conditions])
        return np.divide(self.weights, sum(self.weights))[:, None] * met

    def sums(self, candidates: Candidates) -> NDArray[np.float64]:
        return self.shares(candidates).sum(axis=0).round(SUM_DECIMALS)

    def passes(self, candidates: Candidates, labels: int = 0) -> NDArray[np.bool_]:
        if self.kind == "rank":
            return _best(-self.sums(candidates), candidates.label, labels, self.limit, self.share)
        return self.sums(candidates) >= round(self.limit, SUM_DECIMALS)

    def lines(self) -> list[str]:
        majority = (self.kind, self.limit) == ("ge", 0.5)
        share = f",{self.share:.7g}" if self.share else ""
        return [
            "boost{" + ",".join(f"{weight:.7g}" for weight in self.weights),
            *(line for condition in self.conditions for line in condition.lines()),
            "}" if majority else f"}},{self.kind},{self.limit:.7g}{share}",
        ]


Filter = Condition | Boost


def best_of_each(scores: NDArray[np.floating], label: NDArray[np.int64]) -> NDArray[np.int64]:
    """The row of each label's highest score, best first. Ties go to the lower label."""
    order = np.lexsort((label, -scores))
    return order[np.sort(np.unique(label[order], return_index=True)[1])]


def _best(
    values: NDArray[np.floating],
    label: NDArray[np.int64],
    labels: int,
    least: float,
    share: float = 0.0,
) -> NDArray[np.bool_]:
    """The `least` lowest values, or that `share`, and their ties, so that order doesn't matter."""
    count = int(max(least, round(share * len(values))))
    passes = _lowest(values, count)
    kept = label[passes]
    # Its first few nearly always show that enough labels are kept.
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
