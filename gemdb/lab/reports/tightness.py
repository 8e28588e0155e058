"""Lower bounds of LDTW for pairs of series, and their tightness T: the bound over the distance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.bounds import LOWER, UPPER, VALUES, Floats, with_envelopes
from gemdb.dtw.metric import Metric
from gemdb.dtw.pairs import ldtw_matrix
from gemdb.index.codes import ENVELOPES, HIGH, LOW, POINTS
from gemdb.index.layout import PageLayout
from gemdb.lab.reports.sampling import Matrix
from gemdb.lab.reports.terms import BOTH_WAYS, ENVELOPE, KEOGH, PAGE_BOX, TRANSFORMED

NEAR_SHARE = 0.01  # The nearest pairs decide what is pruned, and every bound is looser for them.
BINS = 20


class Tightness(NamedTuple):
    """The tightness of one `bound`: its `mean` T over all pairs, and over the `near`est 1%.

    `histogram` has the share of all pairs in each twentieth of T, from 0 to 1.
    """

    bound: str
    mean: float
    near: float
    histogram: Floats


def lower_bounds(
    queries: Matrix, rows: Matrix, layout: PageLayout, boxes: Floats | None = None
) -> dict[str, Floats]:
    """Each lower bound of LDTW by name, as distances `(queries, rows)`.

    `queries` and `rows` have a series in each row. `boxes` has the boxes of each row's page.

    The envelope distance (LB_Keogh) compares a row with the query's envelope. "Both ways" is the
    larger of that and the query against the row's envelope. The two transforms shorten the
    envelope to frames: Zhu and Shasha's takes a frame's mean, and Keogh's its maximum and minimum.
    """
    metric, width = layout.metric, layout.frame_width
    outlines, summaries = with_envelopes(queries, metric, frames=layout.frames)
    row_outlines, row_summaries = with_envelopes(rows, metric, frames=layout.frames)
    starts = np.arange(0, metric.length, width)
    starts = (starts + metric.length * np.arange(metric.channels)[:, None]).ravel()
    filled = np.diff(starts, append=metric.size) / width  # A short last frame is padded with 0.
    extremes = summaries.copy()
    extremes[:, LOWER] = np.minimum.reduceat(outlines[:, LOWER], starts, axis=1) * filled
    extremes[:, UPPER] = np.maximum.reduceat(outlines[:, UPPER], starts, axis=1) * filled

    def between(mine: Floats, theirs: Floats, weight: int) -> Floats:
        return _apart(mine[:, [LOWER, UPPER]], theirs[:, [VALUES, VALUES]], weight, metric)

    bounds = {}
    if boxes is not None:
        spans = {POINTS: summaries[:, [LOWER, UPPER]], ENVELOPES: summaries[:, [VALUES, VALUES]]}
        sides = [_apart(spans[box], boxes[:, box], width, metric) for box in range(layout.boxes)]
        bounds[PAGE_BOX] = np.max(sides, axis=0)
    bounds[KEOGH] = between(extremes, row_summaries, width)
    for name, mine, theirs, weight in (
        (TRANSFORMED, summaries, row_summaries, width),
        (ENVELOPE, outlines, row_outlines, 1),
    ):
        bounds[name] = between(mine, theirs, weight)
        if layout.planes > 1:
            bounds[name + BOTH_WAYS] = np.maximum(bounds[name], between(theirs, mine, weight).T)
    return bounds


def tightness(
    queries: Matrix, rows: Matrix, layout: PageLayout, boxes: Floats | None = None
) -> list[Tightness]:
    """The tightness of each bound over all pairs whose distance is not 0."""
    distances = ldtw_matrix(queries, rows, layout.metric)
    apart = distances > 0
    if not apart.any():
        return []
    rank = np.where(apart, distances, np.inf).argsort(axis=1, kind="stable").argsort(axis=1)
    near = (rank < max(1, NEAR_SHARE * len(rows)))[apart]
    found = []
    for name, bound in lower_bounds(queries, rows, layout, boxes).items():
        ratios = bound[apart] / distances[apart]
        counts, _ = np.histogram(ratios.clip(0, 1), BINS, range=(0, 1))
        means = float(ratios.mean()), float(ratios[near].mean())
        found.append(Tightness(name, *means, counts / len(ratios)))
    return found


def _apart(some: Floats, others: Floats, weight: int, metric: Metric) -> NDArray[np.float64]:
    """The distance from each of `some` bands to each of `others`. Both are `(bands, 2, n)`."""
    lows, highs = others[:, LOW], others[:, HIGH]
    sums = np.empty((len(some), len(others)))
    for row, (low, high) in enumerate(some):
        gaps = np.maximum(np.maximum(lows - high, low - highs), 0)
        sums[row] = np.einsum("ij,ij->i", gaps, gaps) if metric.squared else gaps.sum(axis=1)
    return np.sqrt(weight * sums) if metric.squared else weight * sums
