"""The shape of one index: its pages' fill and overlap, and its bounds' tightness."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemdb.common.display import TextTable, percent
from gemdb.dtw.bounds import Floats
from gemdb.index.codes import HIGH, LOW, POINTS
from gemdb.index.groups import TAIL, PageGroups
from gemdb.index.index import Index
from gemdb.index.layout import PageLayout
from gemdb.lab import charts
from gemdb.lab.charts import Figure
from gemdb.lab.reports.sampling import Matrix, Sample
from gemdb.lab.reports.tightness import Tightness, tightness
from gemdb.storage import Transaction

SAMPLED = 2000  # With this many segments, a mean tightness varies by about 0.005 between samples.
SAMPLED_VALUES = 1 << 19  # Long series are sampled less, to keep to about a second.
TIGHTNESS_QUERIES = 50  # The most queries that tightness is measured with.
TIGHTNESS_CELLS = 2e9  # Fewer are used if LDTW would fill more table cells than this in all.
OVERLAP_PAGES = 300  # Overlap is measured between all pairs of this many pages.


class IndexShape(NamedTuple):
    """One index: its settings, how full its pages are, and how tight its lower bounds are.

    `length`, `radius`, `frames` and `page_size` are as in `open_series`. `segments` counts all in
    its `pages`, including the share `removed` that queries skip, and the `tail` of new segments
    that are not yet sorted. `fill` is the share of the pages' room that is used. `overlap` is the
    share of pairs of pages whose boxes around their PAA points meet, or NaN with under two pages.
    `bytes` is its size on disk, and `tightness` has an entry for each lower bound.
    """

    name: str
    length: int
    radius: int
    frames: int
    page_size: int
    segments: int
    removed: float
    tail: int
    pages: int
    fill: float
    overlap: float
    bytes: int
    tightness: list[Tightness]


def sample_size(layout: PageLayout) -> int:
    """How many segments to measure tightness on."""
    return max(2, min(SAMPLED, SAMPLED_VALUES // layout.metric.size))


def shape_of(
    name: str, index: Index, transaction: Transaction, sample: Sample, queries: Matrix
) -> IndexShape:
    """Measure an index. Tightness is that between `queries` and the `sample` of its segments."""
    layout, metric, pages = index.layout, index.layout.metric, index.describe(transaction)
    counts = pages["count"].tolist()
    groups = PageGroups(transaction.table(index.name), layout).all()
    cells = max(len(sample.rows), 1) * metric.size * (2 * metric.radius + 1)
    queries = _evenly(queries, max(1, min(TIGHTNESS_QUERIES, int(TIGHTNESS_CELLS / cells))))
    return IndexShape(
        name,
        metric.length,
        metric.radius,
        layout.frames,
        layout.page_size,
        segments=sum(counts),
        removed=sample.removed,
        tail=sum(group.segments for group in groups if group.cell == TAIL),
        pages=len(counts),
        fill=sum(counts) / (len(counts) * layout.page_size) if counts else np.nan,
        overlap=_overlap(pages["boxes"][:, POINTS]),
        bytes=sum(map(layout.page_bytes, counts)) + pages.nbytes,
        tightness=tightness(queries, sample.rows, layout, pages["boxes"][sample.pages]),
    )


def _evenly(rows: Matrix, most: int) -> Matrix:
    return rows[:: max(1, -(-len(rows) // most))]


def _overlap(boxes: Floats) -> float:
    boxes = np.random.default_rng(0).permutation(boxes)[:OVERLAP_PAGES]
    lows, highs = boxes[:, LOW], boxes[:, HIGH]
    met = sum(int(((lows <= high) & (highs >= low)).all(axis=1).sum()) - 1 for low, high in boxes)
    return met / (len(boxes) * (len(boxes) - 1)) if len(boxes) > 1 else np.nan


def tightness_chart(shapes: Sequence[IndexShape], *, narrow: bool = False) -> Figure:
    """For each index and bound, the share of pairs for which T is at least so high."""
    height = 2.2 + 1.4 / len(shapes) if narrow else 3.6  # The legend's room is needed once.
    figure, grid = charts.figure(
        height, columns=len(shapes), narrow=narrow, sharey=True, squeeze=False
    )
    panels = grid.ravel()
    names = [bound.bound for bound in max((shape.tightness for shape in shapes), key=len)]
    lines = {}
    for axes, shape in zip(panels, shapes, strict=True):
        for bound in shape.tightness:
            above = np.append(100 * bound.histogram[::-1].cumsum()[::-1], 0)
            colour = charts.COLOURS[names.index(bound.bound)]
            [lines[bound.bound]] = axes.plot(np.linspace(0, 1, len(above)), above, color=colour)
        axes.set(xlabel="tightness", xlim=(0, 1), ylim=(0, 102))
        axes.set_title(shape.name, fontsize=10)
    for axes in panels if narrow else panels[:1]:
        axes.set_ylabel("% of pairs that reach it")
    handles = [lines[name] for name in names]
    figure.legend(
        handles, names, loc="outside lower center", ncols=1 if narrow else 3, frameon=False
    )
    return figure


def shapes_table(shapes: Sequence[IndexShape]) -> TextTable:
    """A row for each measure of the indexes, and a column for each index."""
    numbers = ("segments", "length", "radius", "frames", "pages", "page_size", "tail")
    rows = [(name, *(f"{getattr(shape, name):,}" for shape in shapes)) for name in numbers]
    rows += [
        (name, *(percent(getattr(shape, name)) for shape in shapes))
        for name in ("fill", "overlap", "removed")
    ]
    names = [shape.name for shape in shapes]
    return TextTable(("index of", *names), rows, names)


def tightness_table(shapes: Sequence[IndexShape]) -> TextTable:
    """Each bound's mean tightness in each index, with that of the nearest pairs in brackets."""
    cells = {
        shape.name: {t.bound: f"{t.mean:.2f} ({t.near:.2f})" for t in shape.tightness}
        for shape in shapes
    }
    bounds = max(cells.values(), key=len)
    rows = [(bound, *(column.get(bound, "") for column in cells.values())) for bound in bounds]
    return TextTable(("bound", *cells), rows, list(cells))
