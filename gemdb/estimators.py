"""scikit-learn estimators on exact LDTW neighbours. Their index is in memory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb import errors
from gemdb.common.checks import whole_number
from gemdb.dtw.metric import Cost, Normalize, Padded
from gemdb.errors import InputError
from gemdb.index.layout import PageLayout
from gemdb.series.memory import MemoryIndex
from gemdb.series.settings import require_length
from gemdb.series.shapes import ChannelAxis, channel_axis, given_series, padded

errors.require("sklearn", extra="lab")

from joblib import effective_n_jobs  # noqa: E402
from scipy.sparse import csr_matrix  # noqa: E402
from sklearn import base, exceptions  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    assert_all_finite,
    check_array,
    check_consistent_length,
    column_or_1d,
    validate_data,
)

__all__ = ["KNeighborsClassifier", "KNeighborsTransformer", "NotFittedError"]

#: Series as `gemdb.ldtw_matrix` takes them: with channels or not, and of any lengths.
Collection = ArrayLike | Iterable[ArrayLike]


class NotFittedError(errors.Error, exceptions.NotFittedError):
    """An estimator was used before `fit`."""


class _InputTypeError(InputError, TypeError):
    """scikit-learn's callers expect a TypeError for sparse input, and for objects."""


class _Neighbours(base.BaseEstimator):
    """What both estimators share: the index of the training series, and `kneighbors`."""

    n_neighbors: int
    radius: int | None
    normalize: Normalize
    cost: Cost
    channels_first: bool | None
    n_jobs: int | None
    channel_axis_: ChannelAxis

    @overload
    def kneighbors(
        self,
        X: Collection | None = None,
        n_neighbors: int | None = None,
        return_distance: Literal[True] = True,
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
    @overload
    def kneighbors(
        self,
        X: Collection | None = None,
        n_neighbors: int | None = None,
        *,
        return_distance: Literal[False],
    ) -> NDArray[np.int64]: ...
    def kneighbors(
        self,
        X: Collection | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]] | NDArray[np.int64]:
        """Find the training series nearest to each of the m series in `X`, nearest first.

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
        queries = self.index_.series() if X is None else self._checked(X, reset=False)
        with _own_errors():
            threads = effective_n_jobs(self.n_jobs)
        distances, rows = self.index_.nearest(queries, asked, threads)
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            # A series with many duplicates may be missing from its own answer: drop the last then.
            others[others.all(axis=1), -1] = False
            rows, distances = rows[others].reshape(-1, k), distances[others].reshape(-1, k)
        return (distances, rows) if return_distance else rows

    def _fit(self, series: Padded) -> Self:
        whole_number(self.n_neighbors, "n_neighbors", least=1)
        self.n_samples_fit_, channels, length = series.values.shape
        require_length(length, channels)
        layout = PageLayout.series(length, self.radius, self.cost, self.normalize, channels)
        self.index_ = MemoryIndex(series, layout)
        return self

    def _checked(self, X: Any, *, reset: bool) -> Padded:
        """Check the series `X`: those for training if `reset`, and otherwise queries."""
        is_table = getattr(X, "ndim", None) == 2
        if is_table and not _is_plain(X, "f") and not np.ma.is_masked(X):
            with _own_errors():  # For the refusals that scikit-learn's callers expect.
                check_array(X, ensure_all_finite=False, dtype=(np.float64, np.float32))
        given = given_series(X, "X", one=False, column=False)
        if given.single or not sum(map(len, given.parts)):
            raise InputError("X must hold one series or more. Reshape your data, as in [series]")
        known = (None, self.channels_first) if reset else self.channel_axis_
        axis = channel_axis([given], *known)
        series = padded(given, axis, padding=True)
        # The columns of a full table are features to scikit-learn, so their number must not change.
        is_full = is_table and series.lengths.min() == X.shape[1]
        if reset:
            self.channel_axis_ = axis
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        if is_full and (reset or hasattr(self, "n_features_in_")):
            with _own_errors():
                validate_data(self, X, reset=reset, skip_check_array=True)
        elif reset and not series.is_ragged:
            self.n_features_in_ = series.values.shape[2]
        return series


class KNeighborsClassifier(base.ClassifierMixin, _Neighbours):
    """The vote of the `n_neighbors` nearest training series. A tied vote goes to the first class.

    Series are an array (n, length) or (n, length, channels), which may be padded with NaN, or a
    list of series of any lengths. `radius`, `normalize`, `cost` and `channels_first` are those of
    `gemdb.ldtw`. A `radius` of None allows any warping, which is far slower. `weights` is
    "uniform", or "distance" for its inverse. `n_jobs` counts threads.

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
        channels_first: bool | None = None,
        n_jobs: int | None = None,
    ):
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.normalize = normalize
        self.cost = cost
        self.weights = weights
        self.channels_first = channels_first
        self.n_jobs = n_jobs

    def fit(self, X: Collection, y: ArrayLike) -> Self:
        """Index the n training series `X` with the classes `y` (n,), and return self."""
        _require_choice(self.weights, "weights", ("uniform", "distance"))
        series = self._checked(X, reset=True)
        is_plain = _is_plain(y, "biuU") and np.shape(y) == series.lengths.shape
        labels = y if is_plain else _checked_classes(y, series)
        self._fit(series)
        self.classes_, self.class_of_row_ = np.unique(labels, return_inverse=True)
        return self

    def predict(self, X: Collection | None) -> NDArray[Any]:
        """The class of each of the m series in `X`, with shape (m,).

        With None, each training series is predicted from all the others (leave-one-out).
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Collection | None) -> NDArray[np.float64]:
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
        channels_first: bool | None = None,
        n_jobs: int | None = None,
    ):
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.radius = radius
        self.normalize = normalize
        self.cost = cost
        self.channels_first = channels_first
        self.n_jobs = n_jobs

    def fit(self, X: Collection, y: object = None) -> Self:
        """Index the n training series `X`, and return self. `y` is ignored."""
        _require_choice(self.mode, "mode", ("distance", "connectivity"))
        self._fit(self._checked(X, reset=True))
        self._n_features_out = self.n_samples_fit_
        return self

    def transform(self, X: Collection) -> csr_matrix:
        """The graph (m, n) from each of the m series in `X` to its nearest training series."""
        has_distances = self.mode == "distance"
        distances, rows = self.kneighbors(X, self.n_neighbors + has_distances)
        values = distances.ravel() if has_distances else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return csr_matrix((values, rows.ravel(), starts), shape=(len(rows), self.n_samples_fit_))


def _is_plain(given: Any, kinds: str) -> bool:
    """Whether `given` is an array of one of numpy's `kinds` that scikit-learn would not refuse.

    Its checks take as long as classifying a small set.
    """
    return type(given) is np.ndarray and given.dtype.kind in kinds and given.size > 0


def _checked_classes(y: ArrayLike | None, series: Padded) -> NDArray[Any]:
    with _own_errors():
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None")
        labels: NDArray[Any] = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_consistent_length(series.lengths, labels)
        check_classification_targets(labels)
    return labels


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
