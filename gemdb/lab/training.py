"""Train a pipeline from examples, and test the training on examples that it didn't see."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.errors import InputError, require
from gemdb.lab.cases import Case, collect
from gemdb.lab.evaluation import Evaluation, Result
from gemdb.lab.examples import Catalogue, Example, Examples, Progress, checked_examples
from gemdb.lab.fitting import fit_pipeline
from gemdb.matching.collection import Collection
from gemdb.matching.features import Compared
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.filters import Boost, Condition
from gemdb.matching.names import find_measure
from gemdb.matching.pipeline import BOOSTED, RANKING, STATISTICAL, Pipeline, Section

# The default measures for a `Collection`: length, level, spread, roughness, outline and shape.
SERIES_MEASURES = (
    *("ts_len_ratio", "ts_avg", "ts_stddev_ratio", "ts_maxVSmin_ratio", "ts_zcr", "ts_MArank"),
    *("ts_rel_stddev_ratio", "ts_znorm_paa8", "ts_znorm_uni128_env5percent_paa8"),
    *("ts_ldtw5", "ts_znorm_ldtw5", "ts_znorm_ldtw15"),
)
SLOW_COMPARISONS = ("ldtw", "ldtwabs", "edit")  # Too slow to be worth a filter.
# Training takes this many of each hum's nearest phrases. The measures of all would fill memory.
TRAINED_PHRASES = 2000


class Split(NamedTuple):
    """The positions of the examples to train on, and of those to test on."""

    train: NDArray[np.int64]
    test: NDArray[np.int64]


class Fold(NamedTuple):
    """A `pipeline` trained on part of the examples, and how it did on those and on the rest."""

    pipeline: Pipeline
    train: Evaluation
    test: Evaluation


@dataclass(frozen=True, repr=False)
class CrossValidation(Evaluation):
    """An `Evaluation` in which each example was searched by a pipeline trained without it.

    `folds` has each of those pipelines, with its results on its `train` and its `test` examples.
    """

    folds: tuple[Fold, ...]

    def summary(self) -> dict[str, Any]:
        """The figures of an `Evaluation`, and each fold's size and MRR under `folds`."""
        folds = [
            {"queries": len(test.results), "train_mrr": train.mrr, "test_mrr": test.mrr}
            for _, train, test in self.folds
        ]
        return {**super().summary(), "folds": folds}


def train(
    catalogue: Catalogue,
    examples: Examples,
    *,
    pipeline: PipelineLike | None = None,
    measures: Sequence[str] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> Pipeline:
    """Fit a pipeline's filters, score and confidence to examples.

    `pipeline` is the one to start from: a preset's name, a file's path or a `Pipeline`. Its stages
    are kept. `measures` are the names of further measures for its score. Without a pipeline, songs
    start from "default", and a `Collection` from `measures` alone or from a dozen general ones.
    `catalogue`, `examples`, `threads` and `progress` are as in `evaluate`.

    Returns the fitted `Pipeline`, whose `save` writes it to a file.
    """
    cases, fit = _prepare(catalogue, examples, pipeline, measures, threads, progress)
    return fit(cases)


def cross_validate(
    catalogue: Catalogue,
    examples: Examples,
    *,
    folds: int = 10,
    grid: int | None = None,
    pipeline: PipelineLike | None = None,
    measures: Sequence[str] = (),
    threads: int | None = None,
    progress: Progress | None = None,
) -> CrossValidation:
    """Measure how well `train` does on examples that it was not given.

    The examples are dealt at random into `folds` parts, and each part is tested on a pipeline
    trained on the others. With `grid`, singers and songs are instead dealt into that many groups
    each, and each cell is tested on a pipeline that saw neither its singers nor its songs.
    `progress(done, total)` counts the examples, and then the folds. The other parameters are as in
    `train`.

    Returns a `CrossValidation`: the results of all the tests, and each fold's pipeline.
    """
    given = checked_examples(catalogue, examples)
    splits = fold_splits(len(given), folds) if grid is None else grid_splits(given, grid)
    cases, fit = _prepare(catalogue, given, pipeline, measures, threads, progress)
    fitted = []
    results: dict[int, Result] = {}
    for done, split in enumerate(splits, 1):
        trained = fit([cases[at] for at in split.train])
        seen, unseen = (tuple(cases[at].result(trained) for at in part) for part in split)
        fitted.append(Fold(trained, Evaluation(seen), Evaluation(unseen)))
        results.update(zip(split.test.tolist(), unseen, strict=True))
        if progress is not None:
            progress(done, len(splits))
    return CrossValidation(tuple(results[at] for at in sorted(results)), tuple(fitted))


def fold_splits(count: int, folds: int) -> list[Split]:
    """Test on each of `folds` random parts in turn. The parts are the same in every run."""
    if whole_number(folds, "folds", least=2) > count:
        raise InputError(f"{folds} folds need as many examples, and there are {count}")
    part = np.random.default_rng(0).permutation(count) % folds
    return [Split(np.flatnonzero(part != i), np.flatnonzero(part == i)) for i in range(folds)]


def grid_splits(examples: Sequence[Example], groups: int) -> list[Split]:
    """Test on each cell of singer groups by song groups, trained without its row and column."""
    whole_number(groups, "grid", least=2)
    if not all(example.singer for example in examples):
        raise InputError("a grid needs each example's singer; add a column 'singer' to the table")
    row = _dealt([example.singer for example in examples], groups, "singers")
    column = _dealt([example.answer for example in examples], groups, "songs")
    cells = sorted(set(zip(row.tolist(), column.tolist(), strict=True)))
    return [
        Split(
            np.flatnonzero((row != i) & (column != j)), np.flatnonzero((row == i) & (column == j))
        )
        for i, j in cells
    ]


def untrained_pipeline(measures: Sequence[str]) -> Pipeline:
    """An untrained pipeline that offers each of the cheap measures to both kinds of filter."""
    cheap = tuple(Condition("in", name, (-np.inf, np.inf)) for name in measures if _is_cheap(name))
    filters = [Section(STATISTICAL, cheap), Section(BOOSTED, (Boost((1.0,) * len(cheap), cheap),))]
    return Pipeline((*(filters if cheap else ()), Section(RANKING, ())))


def _prepare(
    catalogue: Catalogue,
    examples: Examples,
    pipeline: PipelineLike | None,
    measures: Sequence[str],
    threads: int | None,
    progress: Progress | None,
) -> tuple[list[Case], Callable[[Sequence[Case]], Pipeline]]:
    """Measure the examples' candidates. Return the cases, and a function that fits to any."""
    require("sklearn", extra="lab")  # Raises now if it is missing, not after the long work.
    is_many = isinstance(measures, Iterable) and not isinstance(measures, str)
    measures = list(measures) if is_many else [str(measures)]
    if isinstance(catalogue, Collection) and pipeline is None:
        measures = measures or list(SERIES_MEASURES)
        template = untrained_pipeline(measures)
    else:
        template = load_pipeline("default" if pipeline is None else pipeline)
    if not isinstance(catalogue, Collection) and template.segments == "phrases":
        template = replace(template, nearest=template.nearest or TRAINED_PHRASES)
    names = list(dict.fromkeys([*template.measures, *measures]))
    cases = collect(catalogue, examples, template, names, threads=threads, progress=progress)
    return cases, lambda some: fit_pipeline(some, template, measures)


def _is_cheap(name: str) -> bool:
    found = find_measure(name)
    return isinstance(found, Compared) and found.comparison.component.name not in SLOW_COMPARISONS


def _dealt(keys: Sequence[Hashable], groups: int, what: str) -> NDArray[np.int64]:
    """Deal the distinct keys into groups in turn, and return each key's group."""
    group = {key: at % groups for at, key in enumerate(sorted(set(keys), key=str))}
    if len(group) < groups:
        raise InputError(f"a grid of {groups} needs as many {what}, and there are {len(group)}")
    return np.array([group[key] for key in keys])
