"""How one measure is distributed for right and wrong candidates, as in Wang (2006), 3.6.1."""

import os
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.lab import charts
from gemdb.lab.examples import (
    Catalogue,
    Example,
    Examples,
    Progress,
    candidates_for,
    checked_examples,
    for_each,
)
from gemdb.lab.fitting import lower_limit, upper_limit
from gemdb.matching.collection import Collection
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.filters import Condition
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.vocabulary import describe

WRONG_A_QUERY = 500  # Wrong candidates sampled for each query, which is plenty for a histogram.
BINS = 50
USELESS_LIMIT = 0.005  # A limit that turns away a smaller share of wrong candidates is left out.


@dataclass(frozen=True)
class Analysis:
    """How well the `measure` of this name tells right candidates from wrong ones.

    `right` holds its value for each query's right candidate, and `wrong` for a sample of the wrong
    ones; both are flat, with NaN where the measure is undefined. `condition` is the suggested
    filter. It keeps the share `kept` of the right candidates, and turns away the share `pruned` of
    the wrong ones.
    """

    measure: str
    condition: Condition
    kept: float
    pruned: float
    right: NDArray[np.float32] = field(repr=False)
    wrong: NDArray[np.float32] = field(repr=False)

    @property
    def line(self) -> str:
        """The suggested filter, as a line for a pipeline file."""
        return self.condition.lines()[0]

    def histogram(
        self, bins: int = BINS
    ) -> tuple[NDArray[np.floating], NDArray[np.floating], NDArray[np.floating]]:
        """Count the values in about `bins` bins. The outer two also hold any values beyond.

        Returns the edges `(n + 1,)`, and each bin's share of right and of wrong values `(n,)`.
        """
        right, wrong = (values[np.isfinite(values)] for values in (self.right, self.wrong))
        ends = np.concatenate([np.quantile(values, [0.005, 0.995]) for values in (right, wrong)])
        low, high = ends.min(), ends.max()
        if (right % 1 == 0).all() and (wrong % 1 == 0).all():  # Centre the bins on whole numbers.
            width = np.ceil((high - low + 1) / bins)
            edges = np.arange(np.floor(low), np.ceil(high) + width + 1, width) - 0.5
        else:
            edges = np.histogram_bin_edges(ends, bins)
        shares = [np.histogram(v.clip(*edges[[0, -1]]), edges)[0] / len(v) for v in (right, wrong)]
        return edges, shares[0], shares[1]

    def plot(self, path: str | os.PathLike[str] | None = None) -> charts.Figure:
        """Return the histogram as a matplotlib figure. Save it to `path`, if that is given."""
        figure, axes = charts.figure(4)
        edges, right, wrong = self.histogram()
        for shares, colour, label in (
            (wrong, charts.VERMILION, f"wrong ({len(self.wrong):,})"),
            (right, charts.BLUE, f"right ({len(self.right):,})"),
        ):
            axes.stairs(100 * shares, edges, fill=True, color=colour, alpha=0.55, label=label)
        for limit in self.condition.limits:
            axes.axvline(limit, color="black", linestyle="--", linewidth=1)
        title = f"{self.line} keeps {self.kept:.1%} of right, drops {self.pruned:.1%} of wrong"
        axes.set(xlabel=self.measure, ylabel="candidates (%)")
        axes.set_title(title, fontsize=10)
        axes.legend(frameon=False)
        if path is not None:
            charts.save(figure, path)
        return figure

    def to_json(self) -> dict[str, Any]:
        """The suggested filter, its effect and the histogram, as values that JSON holds."""
        edges, right, wrong = (values.tolist() for values in self.histogram())
        return {
            "measure": self.measure,
            "description": describe(self.measure),
            "suggested": self.line,
            "kept": self.kept,
            "pruned": self.pruned,
            "histogram": {"edges": edges, "right": right, "wrong": wrong},
        }


def analyze(
    catalogue: Catalogue,
    examples: Examples,
    measure: str,
    *,
    pipeline: PipelineLike | None = None,
    loss: float = 0.01,
    threads: int | None = None,
    progress: Progress | None = None,
) -> Analysis:
    """Take one measure of right and of wrong candidates, and suggest a filter on it.

    `measure` is a name such as `no_len_ratio`; `gemdb measures` lists the parts of such names.
    `pipeline` decides which kind of candidates are measured, before any of its filters. Where an
    answer has several candidates, the right one is the one that it scores highest. It is
    "default" for songs, unless given. `loss` is the share of right candidates, between 0 and 1,
    that the filter may turn away.
    `catalogue`, `examples`, `threads` and `progress` are as in `evaluate`.

    Returns an `Analysis`, with the values and the suggested `line` for a pipeline file.
    """
    describe(measure)  # Raises for an unknown name, before the long work.
    if not (isinstance(loss, float | np.floating) and 0 < loss < 1):
        raise InputError(f"loss is a share between 0 and 1, such as 0.01, not {loss!r}")
    usual = Pipeline() if isinstance(catalogue, Collection) else "default"
    loaded = load_pipeline(usual if pipeline is None else pipeline)

    def work(example: Example) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        candidates, answer = candidates_for(catalogue, example, loaded)
        right = candidates.take(candidates.label == answer)
        wrong = np.flatnonzero(candidates.label != answer)
        sample = candidates.take(wrong[:: len(wrong) // WRONG_A_QUERY + 1])
        return right.measure(measure)[np.argsort(-loaded.score(right))[:1]], sample.measure(measure)

    given = checked_examples(catalogue, examples)
    measured = for_each(work, given, threads=threads, progress=progress)
    right, wrong = map(np.concatenate, zip(*measured, strict=True))
    if not np.isfinite(right).any() or not np.isfinite(wrong).any():
        raise InputError(f"{measure} needs right and wrong candidates for which it is defined")
    condition = _suggested(measure, right[np.isfinite(right)], wrong, loss)
    kept, passed = (float(condition.holds(values).mean()) for values in (right, wrong))
    return Analysis(measure, condition, kept, 1 - passed, right, wrong)


def _suggested(
    measure: str, right: NDArray[np.float32], wrong: NDArray[np.float32], loss: float
) -> Condition:
    """A range that splits `loss` between its ends, or one limit if the other prunes nothing."""
    low, high = lower_limit(right, loss / 2), upper_limit(right, loss / 2)
    if np.mean(wrong < low) < USELESS_LIMIT:
        return Condition("le", measure, (upper_limit(right, loss),))
    if np.mean(wrong > high) < USELESS_LIMIT:
        return Condition("ge", measure, (lower_limit(right, loss),))
    return Condition("in", measure, (low, high))
