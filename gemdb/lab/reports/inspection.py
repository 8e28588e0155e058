"""What a database holds, what its index prunes, and what to change."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from gemdb.common.checks import whole_number
from gemdb.common.display import TextTable, count, percent
from gemdb.index.index import Index
from gemdb.index.results import Stats
from gemdb.index.views import ROW_ID_BYTES
from gemdb.lab.examples import Progress
from gemdb.lab.reports.advice import (
    phrase_advice,
    recordings_advice,
    search_advice,
    series_advice,
    upkeep_advice,
)
from gemdb.lab.reports.funnel import (
    Funnel,
    filtering_sentence,
    funnel_chart,
    funnel_terms,
    pruning_sentence,
    pruning_table,
    run_funnels,
)
from gemdb.lab.reports.indexes import (
    IndexShape,
    sample_size,
    shape_of,
    shapes_table,
    tightness_chart,
    tightness_table,
)
from gemdb.lab.reports.queries import (
    PitchedQuery,
    Queries,
    ReadHums,
    any_length_queries,
    as_phrases,
    is_large,
    query_count,
    read_hums,
    recording_queries,
    require_database,
    series_queries,
    simulate_hums,
    stacked,
)
from gemdb.lab.reports.report import Block, Chart, Heading, Report
from gemdb.lab.reports.sampling import Matrix, sample_segments, sample_series
from gemdb.lab.reports.terms import ENVELOPE, KEOGH, PAGE_BOX, TRANSFORMED, terms
from gemdb.music.melody import NOTE
from gemdb.series.database import SeriesDatabase
from gemdb.series.recordings.places import Exclusion
from gemdb.series.recordings.tables import RecordingTables, Samples
from gemdb.series.shapes import users_shape
from gemdb.songs.database import Database
from gemdb.songs.search.queries import hear, hum_windows
from gemdb.songs.search.stages import search
from gemdb.songs.sketches import SketchTable
from gemdb.songs.snapshot import StoredSnapshot
from gemdb.storage import Transaction

FREE = "free space"
SEARCH, KNN, RECORDINGS_KNN = "search", "knn", "recordings.knn"  # The calls that get a funnel.


@dataclass(frozen=True, repr=False)
class Inspection(Report):
    """What `inspect` found. It prints as tables, and `save` writes it as a page with charts.

    `database` is the folder's name, and `kind` is "songs" or "series". `counts` says how many songs
    and notes it holds, or how many series and, if it has any, recordings and their samples. `bytes`
    divides the file's size among its parts. `indexes` describes each index. `funnels` holds what
    each stage pruned, `queries` says in words which queries that was measured on, and `refused` why
    any of the given ones was left out. `advice` says what to change, a paragraph each.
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
        yield Heading(f"{self.database}: {self._contents()}")
        yield from self._answers()
        yield from (f"Left out: {reason}" for reason in self.refused)
        if self.advice:
            yield Heading("What to change")
            yield from self.advice
        for funnel in self.funnels:
            yield Heading(f"What each stage of {funnel.call} keeps")
            if (self.kind, funnel.call) == ("songs", KNN):
                yield "knn finds the stored phrases that are nearest to a whole hum."
            yield Chart(f"funnel of {funnel.call}", partial(funnel_chart, funnel))
            yield funnel.table()
        if self.funnels:
            yield funnel_terms(self.funnels)
        if filled := [shape for shape in self.indexes if shape.segments]:
            yield Heading("What the index holds")
            yield shapes_table(filled)
            words = "length", "radius", "frames", "page_size", "tail", "fill", "overlap", "removed"
            yield terms("run", *words) if self.kind == "songs" else terms(*words)
        if measured := [shape for shape in self.indexes if shape.tightness]:
            yield Heading("Tightness of the lower bounds")
            yield (
                "A lower bound is a quick estimate that never exceeds the true distance. Its "
                "tightness is the estimate over that distance: the nearer to 1, the more it can "
                "prune. The table has the mean for all pairs of a query and a segment, and in "
                "brackets for the nearest 1%, which are the hardest to rule out."
            )
            yield Chart("tightness", partial(tightness_chart, measured))
            yield tightness_table(measured)
            yield terms(PAGE_BOX, KEOGH, TRANSFORMED, ENVELOPE, "both ways")
        yield Heading("What the file holds")
        yield self._bytes()

    def _contents(self) -> str:
        counts = (
            f"{number:,} series" if what == "series" else count(number, what.removesuffix("s"))
            for what, number in self.counts.items()
            if number
        )
        return ", ".join(counts) or f"no {self.kind}"

    def _answers(self) -> Iterator[Block]:
        """Which stage prunes most, for each call that users make, or why none was measured."""
        if not any(self.counts.values()):
            commands = "add" if self.kind == "songs" else "add-series or gemdb add-recording"
            yield f"The database is empty, with nothing to measure. Fill it with gemdb {commands}."
            return
        if not self.funnels:
            yield "Nothing in it is long enough to make a query of, so no search was measured."
            return
        for funnel in self.funnels:
            if funnel.call == SEARCH:
                pairs = "pairs of a hum's window and a song's window"
                yield f"{pruning_sentence(funnel, pairs)} {filtering_sentence(funnel)}"
                yield pruning_table(funnel, "pairs")
            elif funnel.call == RECORDINGS_KNN:
                yield pruning_sentence(funnel, "windows of the recordings")
                yield pruning_table(funnel, "windows")
            elif self.kind == "series":
                yield pruning_sentence(funnel, "series in the index")
                yield pruning_table(funnel, "series")
        yield f"Counts and times are for one query: the mean of {self.queries}."

    def _bytes(self) -> TextTable:
        total = sum(self.bytes.values())
        parts = (*self.bytes.items(), ("file", total))
        rows = [(part, f"{size:,}", percent(size, total)) for part, size in parts if size]
        return TextTable(("part", "bytes", "share"), rows, {"bytes", "share"})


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
    `sample` is how many queries to make up if none is given: synthetic hums of stored songs,
    stored series, or windows of recordings. It is 20 by default, and 3 in a database of over 2 GB.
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
        recorded = RecordingTables(transaction)
        lengths = [recording.size for recording in recorded.all()]
        stored, _ = sample_series(collection, sample_size(index.layout))
        drawn, ids = sample_series(collection, sample)
        rows, own = drawn.rows, ids.tolist()
        # Only the index needs queries of its own length.
        if queries is not None and (tally.series or not lengths):
            rows = series_queries(database, queries)
            own = [None] * len(rows)
        shape = shape_of("series", index, transaction, stored, rows)
        row_bytes = ROW_ID_BYTES + stored.rows.itemsize * index.layout.metric.size
        parts = {"series": tally.rows * row_bytes, "index": shape.bytes}
        counts = {"series": tally.series}
        if lengths:
            parts["recordings"] = recorded.samples.size()
            counts |= {"recordings": len(lengths), "samples": sum(lengths)}
        sizes = _with_remainder(parts, "ids", database, transaction)

    def knn(row: int) -> Stats:
        return database.knn(users_shape(rows[row], database.channels), k, exclude=own[row]).stats

    calls: dict[str, list[Callable[[], Stats]]] = {
        KNN: [partial(knn, row) for row in range(len(rows)) if tally.series],
        RECORDINGS_KNN: _scans(database, queries, k, sample) if lengths else [],
    }
    funnels = run_funnels(calls, {KNN: len(rows) * shape.segments}, progress)
    advice = [series_advice(f, shape) if f.call == KNN else recordings_advice(f) for f in funnels]
    advice += upkeep_advice([shape], sizes[FREE], sum(sizes.values()))
    name, described = database.path.name, _described(funnels, given=queries is not None)
    return Inspection(name, "series", counts, sizes, [shape], described, [], funnels, advice)


def _scans(
    database: SeriesDatabase, queries: Any, k: int, sample: int
) -> list[Callable[[], Stats]]:
    """A search of the recordings for each of the user's `queries`, or for their own windows."""

    def scan(query: Samples, own: Exclusion | None = None) -> Stats:
        return database.recordings.knn(query, k, exclude=own).stats

    if queries is None:
        return [partial(scan, *each) for each in recording_queries(database, sample)]
    return [partial(scan, query) for query in any_length_queries(database, queries)]


def _described(funnels: Sequence[Funnel], *, given: bool) -> str:
    """The queries of a database of series, in words."""
    if given:
        return f"your {max((funnel.queries for funnel in funnels), default=0):,} series"
    kinds = [
        f"{f.queries:,} stored series" if f.call == KNN else count(f.queries, "stored window")
        for f in funnels
    ]
    return f"{' and '.join(kinds) or '0 stored series'}, each left out of its own answer"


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
        for kind in snapshot.indexes:
            stored = sample_segments(kind.index, transaction, sample_size(kind.index.layout))
            shapes.append(shape_of(kind.name, kind.index, transaction, stored, asked[kind.index]))
        parts = {"notes": snapshot.note_count * NOTE.itemsize}
        parts |= {f"index: {shape.name}": shape.bytes for shape in shapes}
        parts["sketches"] = SketchTable(transaction).table.size()
        sizes = _with_remainder(parts, "titles, keywords", database, transaction)

        def find(hum: int) -> Stats:
            return search(snapshot, hums[hum], k).stats

        def knn(hum: int) -> Stats:
            phrase = asked[snapshot.indexes.phrases][hum, None]
            return snapshot.indexes.phrases.nearest(transaction, phrase, k=k)[0].stats

        each = range(len(hums) if snapshot.song_count else 0)
        calls: dict[str, list[Callable[[], Stats]]] = {SEARCH: [partial(find, hum) for hum in each]}
        # A process's first `knn` verifies every page of phrases, which is slow in a large database.
        if not is_large(database):
            calls[KNN] = [partial(knn, hum) for hum in each]
        full_scans = {SEARCH: 0, KNN: 0}
        for kind, shape in zip(snapshot.indexes, shapes, strict=True):
            call = KNN if kind.index is snapshot.indexes.phrases else SEARCH
            full_scans[call] += len(asked[kind.index]) * shape.segments
        funnels = run_funnels(calls, full_scans, progress)
        counts = {"songs": snapshot.song_count, "notes": snapshot.note_count}
    advice = [*map(search_advice, funnels[:1]), *map(phrase_advice, funnels[1:])]
    advice += upkeep_advice(shapes, sizes[FREE], sum(sizes.values()))
    name = database.path.name
    return Inspection(name, "songs", counts, sizes, shapes, described, refused, funnels, advice)


def _index_queries(snapshot: StoredSnapshot, hums: Sequence[PitchedQuery]) -> dict[Index, Matrix]:
    """What each index is asked: the hums' windows, or each whole hum as a phrase."""
    asked: dict[Index, Matrix] = {snapshot.indexes.phrases: as_phrases(snapshot, hums)}
    windows = [hum_windows(part.spans).values for hum in hums for part in hear(hum)]
    asked[snapshot.indexes.windows] = stacked(windows, snapshot.indexes.windows)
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
