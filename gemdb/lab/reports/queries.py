"""The queries that a report puts to a database: the user's, or made-up ones."""

import os
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.audio.pitch import PitchTrack
from gemdb.audio.query import Query, read_query, source_of
from gemdb.audio.simulate import simulate_track
from gemdb.common.checks import whole_number
from gemdb.errors import InputError, reading
from gemdb.index.ids import song_number_of
from gemdb.index.index import Index
from gemdb.lab.reports.sampling import MOST_DRAWS, Matrix, sample_segments
from gemdb.music.melody import Melody
from gemdb.music.typed import Contour
from gemdb.series.database import SeriesDatabase
from gemdb.series.inputs import batch_of
from gemdb.series.recordings.tables import Samples
from gemdb.series.shapes import users_shape, with_channels
from gemdb.songs.database import Database
from gemdb.songs.indexes import PHRASE_SCALE
from gemdb.songs.search.phrases import query_features
from gemdb.songs.search.queries import hear
from gemdb.songs.snapshot import StoredSnapshot

PitchedQuery = PitchTrack | Melody
Queries = Query | Iterable[Query] | ArrayLike  # Hums for songs, or a matrix for series.

QUERIES, FEWER_QUERIES = 20, 3  # How many to make up: usually, and for a large database.
LARGE_BYTES = 2e9  # In a larger database, each query may read hundreds of megabytes from disk.
SHORTEST_WINDOW = 2  # The fewest samples in a query. A single one has no shape to look for.


class ReadHums(NamedTuple):
    """The hums that are `usable` as queries, and the reason why each other one was `refused`."""

    usable: list[PitchedQuery]
    refused: list[str]


def require_database(database: object) -> None:
    """Raise unless this is an open, unsharded database."""
    if hasattr(database, "map_shards"):
        raise InputError("each shard has its own index: use db.map_shards(gemdb.inspect), or sweep")
    if not isinstance(database, Database | SeriesDatabase):
        raise InputError("this needs an open database of songs or of series")


def is_large(database: Database | SeriesDatabase) -> bool:
    return database.size() > LARGE_BYTES


def query_count(database: Database | SeriesDatabase, sample: int | None) -> int:
    """How many queries to make up."""
    if sample is None:
        return FEWER_QUERIES if is_large(database) else QUERIES
    return whole_number(sample, "sample", least=1)


def series_queries(database: SeriesDatabase, queries: ArrayLike) -> Matrix:
    """A user's series as a checked matrix, with a flat row for each."""
    shape = database.length, database.channels
    return _some(batch_of(queries, "each query", *shape, rescaling=database.rescale).values)


def any_length_queries(database: SeriesDatabase, queries: ArrayLike) -> list[Samples]:
    """A user's series as queries of recordings, which may each have any length."""
    padded, _ = with_channels(queries, "each query", database.channels)
    return [
        users_shape(values[:, :length].ravel(), database.channels)
        for values, length in zip(_some(padded.values), padded.lengths, strict=True)
    ]


def _some(queries: Matrix) -> Matrix:
    if not len(queries):
        raise InputError("there are no queries; give some, or leave them out to use a sample")
    return queries


def recording_queries(
    database: SeriesDatabase, size: int
) -> list[tuple[Samples, tuple[str, int, int]]]:
    """Up to `size` windows of the recordings, drawn evenly, each with its name, start and stop.

    They have the database's length, or half the longest recording's if that is less.
    """
    recordings = database.recordings
    names = list(recordings)
    sizes = np.array([recordings.size(name) for name in names], np.int64)
    length = min(database.length, int(sizes.max(initial=0)) // 2)
    if length < SHORTEST_WINDOW:
        return []
    offsets, random = np.maximum(sizes - length + 1, 0), np.random.default_rng(0)
    drawn = random.choice(len(names), MOST_DRAWS * size, p=offsets / offsets.sum())
    starts = random.integers(offsets[drawn]).tolist()
    spans = ((names[at], start, start + length) for at, start in zip(drawn, starts, strict=True))
    windows = ((recordings.read(*span), span) for span in spans)
    return list(islice((each for each in windows if not np.isnan(each[0]).any()), size))


def read_hums(queries: Queries) -> ReadHums:
    """Read a user's hums. If none can be used, the first one's error is raised."""
    is_one = isinstance(queries, str | bytes | os.PathLike | Contour) or hasattr(queries, "read")
    given: Any = queries if isinstance(queries, Iterable) and not is_one else [queries]
    hums = ReadHums([], [])
    for query in given:
        try:
            hum = read_query(query)
            with reading(source_of(query)):
                if isinstance(hum, Contour):
                    raise InputError("a contour is found without the index; give a hum or notes")
                hear(hum)
            hums.usable.append(hum)
        except InputError as error:
            hums.refused.append(str(error))
    if not hums.usable:
        raise InputError(hums.refused[0] if hums.refused else "there are no hums; give some")
    return hums


def simulate_hums(snapshot: StoredSnapshot, size: int) -> ReadHums:
    """A synthetic hum of each of `size` random songs, less those too short to hum."""
    owners = sample_segments(snapshot.indexes.phrases, snapshot.transaction, size).owners
    melodies = [snapshot.song(song_number_of(owner)).melody for owner in owners.tolist()]
    tracks = [simulate_track(melody, seed=seed) for seed, melody in enumerate(melodies)]
    try:
        return ReadHums(read_hums(tracks).usable, [])
    except InputError:
        return ReadHums([], [])


def as_phrases(snapshot: StoredSnapshot, hums: Iterable[PitchedQuery]) -> Matrix:
    """Each whole hum as a query for the index of phrases: `(hums, length)`."""
    steps = PHRASE_SCALE.steps
    return stacked(
        [query_features(hum).base("ts").values * steps for hum in hums], snapshot.indexes.phrases
    )


def stacked(queries: Iterable[NDArray[Any]], index: Index) -> Matrix:
    """Join matrices of queries for `index`. If there are none, the result has no rows."""
    return np.vstack([np.empty((0, index.layout.metric.length)), *queries], dtype=np.float32)
