"""Seeded samples of what an index holds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gemdb.dtw.metric import Values
from gemdb.index.groups import PageGroups
from gemdb.index.ids import owner_of
from gemdb.index.index import Index
from gemdb.index.layout import read_page
from gemdb.index.owners import holds
from gemdb.index.views import Ints
from gemdb.series.rows import narrowed
from gemdb.series.tables import SeriesTables
from gemdb.storage import Transaction

Matrix = Values  # A series or a segment in each row. Channels follow one another.

# Removed segments and gaps waste draws, so more are drawn, up to this many times as many.
MOST_DRAWS = 16


class Sample(NamedTuple):
    """Segments in random order: their `rows`, their `owners`, and the `pages` that hold them.

    A page is given as its position in `Index.describe`. `removed` is the share of the index's
    segments that have been removed, but are still in pages.
    """

    rows: Matrix
    owners: Ints
    pages: Ints
    removed: float


def sample_segments(index: Index, transaction: Transaction, size: int) -> Sample:
    """Up to `size` segments, drawn evenly. It reads only the pages that they are in."""
    sample = _draw(index, transaction, size)
    if sample.removed:
        sample = _draw(
            index, transaction, round(2 * size / max(1 - sample.removed, 1 / MOST_DRAWS))
        )
    return Sample(sample.rows[:size], sample.owners[:size], sample.pages[:size], sample.removed)


def sample_series(collection: SeriesTables, size: int) -> tuple[Sample, Ints]:
    """Up to `size` series, as they are stored, and their ids."""
    sample = sample_segments(collection.index, collection.transaction, size)
    chunks, positions = np.divmod(sample.owners, collection.rows.per_chunk)
    rows = np.empty((len(chunks), collection.index.layout.metric.size))
    ids = np.empty(len(chunks), np.int64)
    for chunk, drawn in _groups(chunks):
        records = collection.rows.chunk(chunk)[positions[drawn]]
        rows[drawn], ids[drawn] = records["values"], records["id"]
    return sample._replace(rows=narrowed(rows)), ids


def _draw(index: Index, transaction: Transaction, size: int) -> Sample:
    stored = PageGroups(transaction.table(index.name), index.layout)
    keys = [key for group in stored.all() for key in stored.page_keys(group)]
    counts = index.describe(transaction)["count"].astype(np.int64)
    total = int(counts.sum())
    drawn = np.random.default_rng(0).choice(total, min(size, total), replace=False)
    ends = counts.cumsum()
    pages = ends.searchsorted(drawn, side="right")
    positions = drawn - (ends - counts)[pages]
    rows = np.empty((len(drawn), index.layout.sample_bytes), np.float32)
    owners = np.empty(len(drawn), np.int64)
    for page, here in _groups(pages):
        entries = read_page(stored.table.view(keys[page]), int(counts[page]), index.layout)
        ids, rows[here] = entries.take(positions[here])
        owners[here] = owner_of(ids)
    live = ~holds(index.removed(transaction), owners)
    return Sample(rows[live], owners[live], pages[live], float((~live).sum() / max(len(live), 1)))


def _groups(values: Ints) -> Iterable[tuple[int, Ints]]:
    """Each distinct value, with the positions at which it occurs."""
    order = values.argsort()
    distinct, firsts = np.unique(values[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False)
