"""What a database holds, what its index prunes, and what to change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gemdb.common.checks import whole_number
from gemdb.common.display import TextTable, count, percent
from gemdb.index.index import Index
from gemdb.index.results import Stats
from gemdb.index.views import ROW_ID_BYTES
from gemdb.lab.examples import Progress
from gemdb.lab.reports.advice import phrase_advice, search_advice, series_advice, upkeep_advice
from gemdb.lab.reports.funnel import Funnel, funnel_chart, run_funnels
from gemdb.lab.reports.indexes import (
    IndexShape,
    sample_size,
    shape_of,
    tightness_chart,
    tightness_table,
)
from gemdb.lab.reports.queries import (
    PitchedQuery,
    Queries,
    ReadHums,
    as_phrases,
    is_large,
    query_count,
    read_hums,
    require_database,
    series_queries,
    simulate_hums,
    stacked,
)
from gemdb.lab.reports.report import Block, Chart, Heading, Report
from gemdb.lab.reports.sampling import Matrix, sample_segments, sample_series
from gemdb.music.melody import NOTE
from gemdb.series.database import SeriesDatabase
from gemdb.series.shapes import users_shape
from gemdb.songs.database import Database
from gemdb.songs.search.queries import hear, hum_windows
from gemdb.songs.search.stages import search
from gemdb.songs.search.windows import Effort
from gemdb.songs.snapshot import StoredSnapshot
from gemdb.storage import Transaction

FREE = "free space"


@dataclass(frozen=True, repr=False)
class Inspection(Report):
    """What `inspect` found. It prints as tables, and `save` writes it as a page with charts.

    `database` is the folder's name, and `kind` is "songs" or "series". `counts` says how many songs
    and notes, or series, it holds, and `bytes` divides the file's size among its parts. `indexes`
    describes each index. `funnels` holds what each stage pruned, `queries` says in words which
    queries that was measured on, and `refused` why any of the given ones was left out. `advice`
    says what to change, a paragraph each.
    """

    database: str
    kind: str
    counts: dict[str, int]
    bytes: dict[str, int]
    indexes: list[IndexShape]
    queries: str
    refused: list[str]
    funnels: list[Funnel]
    advice: list[str]

    def blocks(self) -> Iterator[Block]:
        counts = ", ".join(
            f"{number:,} series" if what == "series" else count(number, what.removesuffix("s"))
            for what, number in self.counts.items()
        )
        yield Heading(f"{self.database}: {counts}")
        yield self._bytes()
        yield self._pages()
        for funnel in self.funnels:
            yield Heading(f"Funnel of {funnel.call}: the mean of {self.queries}")
            yield Chart(f"funnel of {funnel.call}", partial(funnel_chart, funnel))
            yield funnel.stats.table(funnel.queries)
        yield from (f"Left out: {reason}" for reason in self.refused)
        if measured := [shape for shape in self.indexes if shape.tightness]:
            yield Heading("Tightness T: bound over LDTW, for all pairs (and for the nearest 1%)")
            yield Chart("tightness", partial(tightness_chart, measured))
            yield tightness_table(measured)
        if self.advice:
            yield Heading("What to change")
            yield from self.advice

    def _bytes(self) -> TextTable:
        total = sum(self.bytes.values())
        parts = (*self.bytes.items(), ("file", total))
        rows = [(part, f"{size:,}", percent(size, total)) for part, size in parts]
        return TextTable(("part", "bytes", "share"), rows, {"bytes", "share"})

    def _pages(self) -> TextTable:
        numbers = ("length", "radius", "frames", "segments", "tail", "pages", "page_size")
        shares = ("fill", "overlap", "removed")
        rows = [
            [shape.name]
            + [f"{getattr(shape, name):,}" for name in numbers]
            + [percent(getattr(shape, name)) for name in shares]
            for shape in self.indexes
        ]
        return TextTable(("index", *numbers, *shares), rows, numbers + shares)


def inspect(
    database: Database | SeriesDatabase,
    queries: Queries | None = None,
    *,
    k: int = 10,
    sample: int | None = None,
    progress: Progress | None = None,
) -> Inspection:
    """Measure a database's indexes, and what each stage of a query prunes.

    `database` is an open database of songs or of series, which is only read. For a sharded one,
    call `db.map_shards(gemdb.inspect)`.
    `queries` is one or several hums as `search` takes them, or a matrix `(queries, length)` of
    series. `k` is the number of answers that each query asks for.
    `sample` is how many queries to make up if none is given: synthetic hums of stored songs, or
    stored series. It is 20 by default, and 3 in a database of over 2 GB.
    `progress(done, total)` is called as the queries are answered.

    Returns an `Inspection`.
    """
    require_database(database)
    k, sample = whole_number(k, "k", least=1), query_count(database, sample)
    if isinstance(database, SeriesDatabase):
        return _of_series(database, queries, k, sample, progress)
    return _of_songs(database, None if queries is None else read_hums(queries), k, sample, progress)


def _of_series(
    database: SeriesDatabase, queries: Any, k: int, sample: int, progress: Progress | None
) -> Inspection:
    with database.snapshot() as collection:
        index, transaction, tally = collection.index, collection.transaction, collection.tally()
        stored, _ = sample_series(collection, sample_size(index.layout))
        if queries is None:
            drawn, ids = sample_series(collection, sample)
            rows, own = drawn.rows, ids.tolist()
            described = f"{len(rows):,} stored series, each left out of its own answer"
        else:
            rows = series_queries(database, queries)
            own, described = [None] * len(rows), f"your {len(rows):,} series"
        shape = shape_of("series", index, transaction, stored, rows)
        row_bytes = ROW_ID_BYTES + stored.rows.itemsize * index.layout.metric.size
        parts = {"series": tally.rows * row_bytes, "index": shape.bytes}
        sizes = _with_remainder(parts, "ids", database, transaction)

    def knn(row: int) -> Stats:
        return database.knn(users_shape(rows[row], database.channels), k, exclude=own[row]).stats

    funnels = run_funnels({"knn": knn}, len(rows) if tally.series else 0, progress)
    advice = [series_advice(funnel, shape) for funnel in funnels]
    advice += upkeep_advice([shape], sizes[FREE], sum(sizes.values()))
    name, counts = database.path.name, {"series": tally.series}
    return Inspection(name, "series", counts, sizes, [shape], described, [], funnels, advice)


def _of_songs(
    database: Database, given: ReadHums | None, k: int, sample: int, progress: Progress | None
) -> Inspection:
    with database.snapshot() as snapshot:
        transaction = snapshot.transaction
        hums, refused = given or simulate_hums(snapshot, sample)
        described = (
            f"your {count(len(hums), 'hum')}" if given else count(len(hums), "synthetic hum")
        )
        shapes, asked = [], _index_queries(snapshot, hums)
        for cut in snapshot.indexes:
            stored = sample_segments(cut.index, transaction, sample_size(cut.index.layout))
            shapes.append(shape_of(cut.kind, cut.index, transaction, stored, asked[cut.index]))
        parts = {"notes": snapshot.note_count * NOTE.itemsize}
        parts |= {f"index: {shape.name}": shape.bytes for shape in shapes}
        sizes = _with_remainder(parts, "titles, keywords", database, transaction)

        def find(hum: int) -> Stats:
            return search(snapshot, hums[hum], k).stats

        def knn(hum: int) -> Stats:
            phrase = asked[snapshot.indexes.phrases][hum, None]
            return snapshot.indexes.phrases.nearest(transaction, phrase, k=k)[0].stats

        # A process's first `knn` verifies every page of phrases, which is slow in a large database.
        calls = {"search": find} if is_large(database) else {"search": find, "knn": knn}
        funnels = run_funnels(calls, len(hums) if snapshot.song_count else 0, progress)
        counts = {"songs": snapshot.song_count, "notes": snapshot.note_count}
    advice = [*map(search_advice, funnels[:1]), *map(phrase_advice, funnels[1:])]
    advice += upkeep_advice(shapes, sizes[FREE], sum(sizes.values()))
    name = database.path.name
    return Inspection(name, "songs", counts, sizes, shapes, described, refused, funnels, advice)


def _index_queries(snapshot: StoredSnapshot, hums: Sequence[PitchedQuery]) -> dict[Index, Matrix]:
    """What each index is asked: the hums' windows, or each whole hum as a phrase."""
    asked: dict[Index, Matrix] = {snapshot.indexes.phrases: as_phrases(snapshot, hums)}
    density = Effort.of(snapshot.note_count).windows
    windows = [hum_windows(hear(hum)[0].spans, density) for hum in hums]
    for runs, index in snapshot.indexes.windows.items():
        asked[index] = stacked([of_hum[runs].values for of_hum in windows], index)
    return asked


def _with_remainder(
    parts: dict[str, int],
    others: str,
    database: Database | SeriesDatabase,
    transaction: Transaction,
) -> dict[str, int]:
    """The bytes of `parts`, of all `others` that are in use, and of the free space.

    The others are found by subtraction, which saves reading their many small records.
    """
    used = transaction.used_bytes()
    remainder = {f"{others} and overhead": used - sum(parts.values())}
    return parts | remainder | {FREE: max(database.size() - used, 0)}
