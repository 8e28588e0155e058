"""scikit-learn estimators on exact LDTW neighbours. Their index is in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb import errors
from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Cost, Normalize
from gemdb.errors import InputError
from gemdb.index.layout import PageLayout
from gemdb.series.inputs import matrix_of
from gemdb.series.memory import MemoryIndex
from gemdb.series.settings import require_length

errors.require("sklearn", extra="lab")

from joblib import effective_n_jobs  # noqa: E402
from scipy.sparse import csr_matrix  # noqa: E402
from sklearn import base, exceptions  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import validate_data  # noqa: E402

__all__ = ["KNeighborsClassifier", "KNeighborsTransformer", "NotFittedError"]


class NotFittedError(errors.Error, exceptions.NotFittedError):
    """An estimator was used before `fit`."""


class _InputTypeError(InputError, TypeError):
    """scikit-learn's callers expect a TypeError for sparse input, and for objects."""


class _Neighbours(base.BaseEstimator):
    n_neighbors: int
    radius: int | None
    normalize: Normalize
    cost: Cost
    n_jobs: int | None

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """The distances and rows of each series' nearest training series, nearest first.

        Without `X`, the training series are the queries, and none is its own neighbour.
        """
        if not hasattr(self, "index_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")
        wanted = self.n_neighbors if n_neighbors is None else n_neighbors
        k = whole_number(wanted, "n_neighbors", least=1)
        asked = k + (X is None)
        if asked > self.n_samples_fit_:
            raise InputError(
                f"{asked} neighbours are needed, but n_samples_fit = {self.n_samples_fit_}; "
                "lower n_neighbors"
            )
        queries = self.index_.values() if X is None else self._checked(X, reset=False)
        with _own_errors():
            threads = effective_n_jobs(self.n_jobs)
        answers = self.index_.nearest(queries, asked, threads)
        rows = np.array([answer.ids for answer in answers])
        distances = np.array([answer.distances for answer in answers])
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = False  # Its duplicates have crowded a series out.
            rows, distances = rows[others].reshape(-1, k), distances[others].reshape(-1, k)
        return (distances, rows) if return_distance else rows

    def _fit(self, series: NDArray[np.float32]) -> Self:
        whole_number(self.n_neighbors, "n_neighbors", least=1)
        length = require_length(series.shape[1])
        radius = length if self.radius is None else self.radius
        self.index_ = MemoryIndex(
            series, PageLayout.series(length, radius, self.cost, self.normalize)
        )
        self.n_samples_fit_ = len(series)
        return self

    def _checked(self, X: Any, *labels: Any, reset: bool) -> Any:
        """`X` as a finite float32 matrix, and with it the `labels`, if those are given."""
        with _own_errors():
            if (X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim) > 2 or np.ma.is_masked(X):
                X = matrix_of(X, "X")
            return validate_data(self, X, *labels, reset=reset, dtype=np.float32, order="C")


class KNeighborsClassifier(base.ClassifierMixin, _Neighbours):
    """The vote of the `n_neighbors` nearest training series. A tied vote goes to the first class.

    `radius` is in samples and inclusive; None allows any warping, which is far slower. `normalize`
    and `cost` are those of `gemdb.open_series`. `weights` is "uniform", or "distance" for its
    inverse. `n_jobs` counts threads.

    >>> KNeighborsClassifier(radius=1).fit([[0, 1, 0], [1, 0, 1]], [7, 8]).predict([[0, 2, 0]])
    array([7])
    """

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        radius: int | None = None,
        normalize: Normalize = None,
        cost: Cost = "squared",
        weights: Literal["uniform", "distance"] = "uniform",
        n_jobs: int | None = None,
    ):
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.normalize = normalize
        self.cost = cost
        self.weights = weights
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        _require_choice(self.weights, "weights", ("uniform", "distance"))
        series, labels = self._checked(X, y, reset=True)
        with _own_errors():
            check_classification_targets(labels)
        self._fit(series)
        self.classes_, self.class_of_row_ = np.unique(labels, return_inverse=True)
        return self

    def predict(self, X: ArrayLike | None) -> NDArray[Any]:
        """A class for each series. With None, leave-one-out predictions for the training set."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike | None) -> NDArray[np.float64]:
        """Each class's share of the vote, in the order of `classes_`."""
        distances, rows = self.kneighbors(X)
        weights = np.ones_like(distances)
        if self.weights == "distance":  # Neighbours at no distance take the whole vote.
            np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
        votes = np.zeros((len(rows), len(self.classes_)))
        np.add.at(votes, (np.arange(len(rows))[:, None], self.class_of_row_[rows]), weights)
        return votes / votes.sum(axis=1, keepdims=True)


class KNeighborsTransformer(
    base.ClassNamePrefixFeaturesOutMixin, base.TransformerMixin, _Neighbours
):
    """Series to a sparse graph of their nearest training series, for `metric="precomputed"`.

    In `mode` "distance" a row has `n_neighbors + 1` distances, as in scikit-learn's transformer,
    since a training series finds itself. In "connectivity" it has `n_neighbors` ones. The other
    parameters are those of `KNeighborsClassifier`.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: Literal["distance", "connectivity"] = "distance",
        radius: int | None = None,
        normalize: Normalize = None,
        cost: Cost = "squared",
        n_jobs: int | None = None,
    ):
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.radius = radius
        self.normalize = normalize
        self.cost = cost
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        _require_choice(self.mode, "mode", ("distance", "connectivity"))
        self._fit(self._checked(X, reset=True))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        has_distances = self.mode == "distance"
        distances, rows = self.kneighbors(X, self.n_neighbors + has_distances)
        values = distances.ravel() if has_distances else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return csr_matrix((values, rows.ravel(), starts), shape=(len(rows), self.n_samples_fit_))


def _require_choice(value: Any, name: str, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


@contextmanager
def _own_errors() -> Iterator[None]:
    """Make scikit-learn's complaints `gemdb.Error`s too."""
    try:
        yield
    except TypeError as error:
        raise _InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None
