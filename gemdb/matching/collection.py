"""Labelled series of any kind, for a pipeline to match against."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector, whole_number
from gemdb.errors import InputError
from gemdb.matching.candidates import Candidates
from gemdb.matching.features import Features, Ragged
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.filters import best_of_each
from gemdb.matching.ranker import RIVALS, rival_scores


class SeriesMatch(NamedTuple):
    """A label, with the `row` of its best series. `confidence` is NaN if the pipeline has none."""

    label: Any
    row: int
    score: float
    confidence: float


class Collection:
    """Series of any lengths, in memory. Those that share a label are one answer.

    `series` is a matrix with one in each row, or a list of them. `labels` has a name or a number
    for each; without it, a series' label is its row. Features are computed when first used, and
    kept.
    """

    def __init__(self, series: Iterable[ArrayLike], labels: Iterable[Any] | None = None):
        rows = [_checked(one, f"series {row}") for row, one in enumerate(_rows(series))]
        try:
            given = list(range(len(rows)) if labels is None else labels)
            set(given)
        except TypeError:
            raise InputError("labels must be a list of names or numbers, one a series") from None
        if not rows or len(given) != len(rows):
            raise InputError(
                f"a collection needs series, each with a label: {len(rows)} series have "
                f"{len(given)} labels"
            )
        given = [label.item() if isinstance(label, np.generic) else label for label in given]
        self.labels = list(dict.fromkeys(given))
        self.positions = {label: position for position, label in enumerate(self.labels)}
        self._label = np.array([self.positions[label] for label in given])
        self._features = Features.of_series(Ragged.of(rows))

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: object) -> bool:
        return label in self.positions

    def candidates(self, query: ArrayLike) -> Candidates:
        """Every series, as a candidate for the series `query`.

        Each candidate's `label` is the position of its label in `self.labels`.
        """
        features = Features.of_series(Ragged.of(_checked(query, "the query")[None]))
        return Candidates(self._label, features, self._features)

    def search(self, query: ArrayLike, k: int = 10, *, pipeline: PipelineLike) -> list[SeriesMatch]:
        """Up to `k` labels whose series best match the series `query`, best first.

        `pipeline` is a pipeline file's path or a `Pipeline`, whose measures all begin with `ts`.
        """
        ranked = max(whole_number(k, "k", least=1), RIVALS)
        pipeline = load_pipeline(pipeline)
        survivors, scores, _, _ = pipeline.run(self.candidates(query), k=ranked)
        best = best_of_each(scores, survivors.label)[:ranked]
        scores, chances = scores[best], np.full(len(best), np.nan)
        if pipeline.confidence is not None:
            rivals, terms = rival_scores(scores), survivors.matrix(pipeline.confidence.measures)
            chances = pipeline.confidence.probability(scores, rivals, len(self), terms[best])
        labels = [self.labels[position] for position in survivors.label[best]]
        columns = labels, survivors.row[best].tolist(), scores.tolist(), chances.tolist()
        return list(map(SeriesMatch, *columns))[:k]


def _rows(series: Any) -> Iterable[ArrayLike]:
    """A data frame iterates over its column names, so it is made an array first."""
    if not isinstance(series, Iterable):
        raise InputError("series must be a matrix with one in each row, or a list of them")
    return np.asarray(series) if hasattr(series, "columns") else series


def _checked(series: ArrayLike, name: str) -> NDArray[np.float32]:
    if not len(values := finite_vector(series, name)):
        raise InputError(f"{name} is empty")
    return values
