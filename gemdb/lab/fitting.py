"""Fit every part of a pipeline to measured cases, each on the candidates that it will see."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.lab.boosting import fit_boost
from gemdb.lab.cases import CandidateTable, Case
from gemdb.lab.evaluation import DEPTH
from gemdb.lab.ranking import fit_confidence, fit_ranker
from gemdb.matching.features import Compared
from gemdb.matching.files import parse_pipeline
from gemdb.matching.filters import Boost, Condition, Filter
from gemdb.matching.names import find_measure
from gemdb.matching.pipeline import Pipeline, Section
from gemdb.matching.ranker import Curve, Ranker

LOSS = 2e-4  # The share of right answers that one limit may turn away.
DIGITS = 3  # Significant digits of a limit, so that a pipeline's file is easy to read.
# Training needs this many examples whose answer is among the candidates. Fewer cannot even suggest
# a limit.
FEWEST_CASES = 5
# A trained pipeline counts as this many examples. With fewer new ones it is adapted, not replaced.
PRIOR_EXAMPLES = 200
LEAST_PRUNING = 0.01  # A condition that turns away a smaller share doesn't repay its time.
BOOST_ROWS, RANKER_ROWS = 150_000, 300_000  # The most candidates in a fit, so it takes seconds.


def fit_pipeline(
    cases: Sequence[Case], template: Pipeline, measures: Sequence[str] = (), *, loss: float = LOSS
) -> Pipeline:
    """Return a pipeline with the stages and rank lines of `template`, and all else fitted.

    Conditions get limits that each lose a share `loss` of the right answers, boosted filters are
    rebuilt from their measures, and the score is fitted on its own measures and on `measures`.
    `cases` must hold all those measures.
    """
    names = _score_measures(template, measures)
    cases = [case for case in cases if case.right.any()]
    if len(cases) < FEWEST_CASES:
        raise InputError(
            f"only {len(cases)} examples have their answer among the candidates; training needs "
            f"{FEWEST_CASES}, and a few dozen to do any good"
        )
    # An answer may have many candidates. Filters must keep its target: the one that `guide`, a
    # first version of the score, likes best.
    guide = template.ranker or fit_ranker(names, _ranker_table(cases, names, None))
    trained = template.ranker is not None and template.confidence is not None
    adapting = trained and len(cases) < PRIOR_EXAMPLES
    scores = [guide.score(case.candidates.matrix(guide.measures)) for case in cases]
    # A trained filter is loosened only for a target that would then rank first.
    depth = 1 if adapting else DEPTH
    targets = [_target(case, score, depth) for case, score in zip(cases, scores, strict=True)]

    sections = []
    for section in template.sections:
        filters = []
        for old in section.filters:
            targeted = _target_cases(cases, targets)
            new = _loosened(old, targeted) if adapting else _refitted(old, targeted, loss)
            if new is not None:
                filters.append(new)
                cases = [case.take(new.passes(case.candidates, DEPTH)) for case in cases]
        if filters or section is template.sections[-1]:
            sections.append(Section(section.name, tuple(filters)))

    table = _ranker_table(cases, names, guide)
    ranker, confidence = fit_ranker(names, table), template.confidence
    if adapting:
        ranker = _blended(guide, ranker, _target_cases(cases, targets))
    else:
        confidence = fit_confidence(ranker.score(table.matrix), table, cases[0].songs)
    fitted = replace(template, sections=tuple(sections), ranker=ranker, confidence=confidence)
    return parse_pipeline(str(fitted))  # Rounded as in its file, so that the two behave alike.


def _score_measures(template: Pipeline, extra: Sequence[str]) -> list[str]:
    own = template.measures if template.ranker is None else template.ranker.measures
    return list({name.lower(): name for name in (*own, *extra)}.values())


def _target(case: Case, scores: NDArray[np.float64], depth: int) -> int:
    """The row of the answer's best candidate; -1 if it scores below rank `depth`."""
    best = int(np.argmax(np.where(case.right, scores, -np.inf)))
    hopeless = len(np.unique(case.candidates.label[scores > scores[best]])) >= depth
    return -1 if hopeless else int(case.candidates.row[best])


def _target_cases(cases: Sequence[Case], targets: Sequence[int]) -> list[Case]:
    """The cases that still have their target, cut down to it and then some wrong candidates."""
    targeted = []
    step = sum(len(case.candidates) for case in cases) // BOOST_ROWS + 1
    for position, (case, target) in enumerate(zip(cases, targets, strict=True)):
        if len(own := np.flatnonzero(case.candidates.row == target)):
            wrong = np.flatnonzero(~case.right)[position % step :: step]
            targeted.append(case.take(np.concatenate([own, wrong])))
    return targeted


def _refitted(old: Filter, targeted: Sequence[Case], loss: float) -> Filter | None:
    """A filter like `old` fitted to the cases, or None if it would not be worth running."""
    if isinstance(old, Condition) and old.kind in ("rank", "e"):
        return old
    if len(targeted) < FEWEST_CASES:
        return None
    names = list(dict.fromkeys(old.measures))
    table = CandidateTable.of(targeted, names)
    if isinstance(old, Condition):
        new = _limited(old, table.matrix[table.right, 0], loss)
    elif (boost := fit_boost(names, table)) is None:
        return None
    elif old.kind == "rank":
        return old._replace(weights=boost.weights, conditions=boost.conditions)
    else:
        new = _limited(boost, boost.sums(table.measured(names))[table.right], loss)
    prunes = new is not None and 1 - new.passes(table.measured(names)).mean() >= LEAST_PRUNING
    return new if prunes else None


def _limited(old: Filter, right: NDArray[np.floating], loss: float) -> Filter | None:
    """`old` with limits that lose a share `loss` of the `right` values; None if any is NaN."""
    if isinstance(old, Boost):
        return old._replace(limit=lower_share(right, loss))
    if not np.isfinite(right).all():
        return None
    low, high = lower_limit(right, loss), upper_limit(right, loss)
    if isinstance(find_measure(old.measure), Compared):  # An exact copy must pass.
        low, high = min(low, 0), max(high, 0)
    return _between(old, low, high)


def _loosened(old: Filter, targeted: Sequence[Case]) -> Filter | None:
    """The same filter, opened just enough to let the targets through."""
    if old.kind in ("rank", "e") or not targeted:
        return old
    if isinstance(old, Boost):
        sums = [round_down(float(old.sums(case.candidates)[0])) for case in targeted]
        return old._replace(limit=min([old.limit, *filter(None, sums)]))  # A limit of 0 passes all.
    right = np.array([case.candidates.measure(old.measure)[0] for case in targeted])
    if not np.isfinite(right).all():
        return None
    low = min(old.limits[0], round_down(float(right.min())))
    high = max(old.limits[-1], round_up(float(right.max())))
    return _between(old, low, high)


def _between(old: Condition, low: float, high: float) -> Condition:
    return old._replace(limits={"le": (high,), "ge": (low,), "in": (low, high)}[old.kind])


def _ranker_table(
    cases: Sequence[Case], names: Sequence[str], guide: Ranker | None
) -> CandidateTable:
    """A sample of the cases' candidates that is small enough to fit a ranker on.

    With a guide, it holds those that score best and an even sample of the rest, right or wrong.
    Keeping poor right ones but not poor wrong ones would teach the ranker to prefer poor ones.
    """
    most = max(RANKER_ROWS // len(cases), 5 * DEPTH)
    thinned = []
    for case in cases:
        case = case.take(case.candidates.row < case.candidates.known)
        if (count := len(case.candidates)) > most:
            keep = np.arange(count) % -(-2 * count // most) == 0
            if guide is None:
                keep |= case.right
            else:
                scores = guide.score(case.candidates.matrix(guide.measures))
                keep[np.argsort(-scores)[: most // 2]] = True
            case = case.take(keep)
        thinned.append(case)
    return CandidateTable.of(thinned, names)


def _blended(old: Ranker, new: Ranker, targeted: Sequence[Case]) -> Ranker:
    """A weighted mean of two scores. Right answers keep their level, so confidence still holds."""
    share = len(targeted) / (len(targeted) + PRIOR_EXAMPLES)
    before = {curve.measure: curve for curve in old.curves}
    curves = []
    for name, values, points in new.curves:
        prior = before.get(name, Curve(name, values, (0.0,) * len(values)))
        columns = [case.candidates.measure(name) for case in targeted]
        if all((column == column[0]).all() for column in columns):
            # A measure of the query alone ranks nothing, but sets the level for the confidence.
            curves.append(prior)
            continue
        right = [column[0] for column in columns]
        # The old knots are kept, so that the file doesn't grow with each training.
        at = np.concatenate([prior.values, np.nan_to_num(right)])
        change = np.interp(at, values, points) - np.interp(at, prior.values, prior.points)
        knots = len(prior.values)
        moved = prior.points + share * (change[:knots] - change[knots:].mean())
        curves.append(Curve(name, prior.values, tuple(moved.round(3).tolist())))
    return Ranker(tuple(curves))


def upper_limit(right: NDArray[np.floating], loss: float = LOSS) -> float:
    """A limit that all but a share `loss` of values like these stay below.

    Too few values can't show where that is, so the limit goes beyond the largest of them, as far
    as an exponential tail would.
    """
    middle = float(np.median(right))
    edge = float(np.quantile(right, 1 - loss, method="higher"))
    return round_up(middle + _tail_factor(len(right), loss) * (edge - middle))


def lower_limit(right: NDArray[np.floating], loss: float = LOSS) -> float:
    """A limit that all but a share `loss` of values like these stay above."""
    return 0.0 - upper_limit(-right, loss)


def lower_share(right: NDArray[np.floating], loss: float = LOSS) -> float:
    """`lower_limit` for values that cannot be negative: it moves towards 0, and never past it."""
    edge = float(np.quantile(right, loss, method="lower"))
    return round_down(edge / _tail_factor(len(right), loss))


def round_down(value: float) -> float:
    return 0.0 - round_up(-value)


def round_up(value: float) -> float:
    """Round up to `DIGITS` significant digits."""
    if not value or not math.isfinite(value):
        return value
    unit = 10.0 ** (math.floor(math.log10(abs(value))) + 1 - DIGITS)
    return float(f"{math.ceil(value / unit - 1e-9) * unit:.{DIGITS}g}")


def _tail_factor(count: int, loss: float) -> float:
    """How much further out an exponential tail's last share `loss` is than `count` draws go."""
    return max(math.log(1 / loss) / math.log(count + 1), 1)
