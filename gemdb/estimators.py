"""scikit-learn estimators on exact LDTW neighbours. Their index is in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb import errors
from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Cost, Normalize
from gemdb.errors import InputError
from gemdb.index.index import SeriesIndex
from gemdb.index.layout import PageLayout
from gemdb.index.results import Neighbours
from gemdb.series.inputs import matrix_of
from gemdb.series.rows import RowTable, Tally, chunks_of, rows_per_chunk
from gemdb.series.settings import require_length
from gemdb.storage.tables import in_memory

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


class MemoryIndex:
    """An index of the series `values` (n, length) that touches no file. A series' id is its row.

    A pickle holds only the series, and the index is built again on loading.
    """

    def __init__(self, values: NDArray[np.float32], layout: PageLayout):
        count, length = values.shape
        self._count, self._chunks = count, chunks_of(length, rows_per_chunk(length))
        self._index = SeriesIndex("index", layout, self._chunks)
        writing, self._transaction = in_memory()
        RowTable(writing, self._chunks).write(0, np.arange(count), values)
        Tally(count, count, count).write(writing)
        self._index.add_rows(writing, range(count))

    def values(self) -> NDArray[np.float32]:
        """A copy of the series, with shape (n, length)."""
        rows = RowTable(self._transaction, self._chunks)
        chunks = range(-(-self._count // rows.per_chunk))
        return np.concatenate([rows.chunk(number)["values"] for number in chunks])

    def nearest(self, queries: NDArray[np.float32], k: int, threads: int) -> list[Neighbours]:
        """The `k` nearest series to each row of `queries` (m, length)."""
        return self._index.nearest(self._transaction, queries, k=k, threads=threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return MemoryIndex, (self.values(), self._index.layout)


class _Neighbours(base.BaseEstimator):
    """What both estimators share: the index of the training series, and `kneighbors`."""

    n_neighbors: int
    radius: int | None
    normalize: Normalize
    cost: Cost
    n_jobs: int | None

    @overload
    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: Literal[True] = True,
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
    @overload
    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        *,
        return_distance: Literal[False],
    ) -> NDArray[np.int64]: ...
    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]] | NDArray[np.int64]:
        """Find the training series nearest to each row of `X` (m, length), nearest first.

        Returns their distances and their rows in the training set, both of shape (m, n_neighbors),
        or only the rows if not `return_distance`. `n_neighbors` is by default the estimator's.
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
            # A series with many duplicates may be missing from its own answer: drop the last then.
            others[others.all(axis=1), -1] = False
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
        """Index the training series `X` (n, length) with the classes `y` (n,), and return self."""
        _require_choice(self.weights, "weights", ("uniform", "distance"))
        series, labels = self._checked(X, y, reset=True)
        with _own_errors():
            check_classification_targets(labels)
        self._fit(series)
        self.classes_, self.class_of_row_ = np.unique(labels, return_inverse=True)
        return self

    def predict(self, X: ArrayLike | None) -> NDArray[Any]:
        """The class of each row of `X` (m, length), with shape (m,).

        With None, each training series is predicted from all the others (leave-one-out).
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike | None) -> NDArray[np.float64]:
        """Each class's share of the vote, with shape (m, classes), in the order of `classes_`.

        `X` is as for `predict`.
        """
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

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the training series `X` (n, length), and return self. `y` is ignored."""
        _require_choice(self.mode, "mode", ("distance", "connectivity"))
        self._fit(self._checked(X, reset=True))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: ArrayLike) -> csr_matrix:
        """The graph (m, n) from each row of `X` (m, length) to its nearest training series."""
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
    """Make scikit-learn's errors about bad input `gemdb.Error`s as well."""
    try:
        yield
    except TypeError as error:
        raise _InputTypeError(str(error)) from None
    except ValueError as error:
        raise InputError(str(error)) from None
