"""A query of a sharded catalogue, as one task: the embedded code, on the shards joined."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from gemdb.audio.decode import Audio
from gemdb.audio.query import Query, read_query
from gemdb.cluster.joined import ChangedError, JoinedSnapshot
from gemdb.cluster.manifest import ShardLayout
from gemdb.cluster.peers import Peers
from gemdb.cluster.workers import SENT_BYTES
from gemdb.common.text import read_bytes
from gemdb.errors import InputError
from gemdb.matching.files import PipelineLike, load_pipeline
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.registry import COMPARISONS, MEASURES, TRANSFORMS, enter, is_built_in
from gemdb.songs.search.matches import Matches

T = TypeVar("T")

TABLES: tuple[dict[str, Any], ...] = (TRANSFORMS, COMPARISONS, MEASURES)
# The most hums in one task. A task costs the caller and the scheduler a tenth of a hum's time.
LARGEST_BUNDLE = 8
# A query starts again if a song is removed between its stages, up to this many times.
RESTARTS = 10


class SearchRequest(NamedTuple):
    """The options of a search, with the user's own measures that a worker needs for it."""

    k: int
    pipeline: Pipeline
    options: dict[str, Any]
    custom: list[dict[str, Any]]

    @classmethod
    def of(cls, k: int, pipeline: PipelineLike, **options: Any) -> "SearchRequest":
        loaded = load_pipeline(pipeline)
        return cls(k, loaded, options, _custom(loaded))


def portable(query: Query) -> Query:
    """The query as a worker can read it. Sound stays sound, so that the worker tracks its pitch."""
    if isinstance(query, bytes | Audio):
        return query
    name = os.fspath(query) if isinstance(query, str | os.PathLike) else ""
    if os.path.isfile(name) and os.path.getsize(name) <= SENT_BYTES:
        return read_bytes(name, limit=SENT_BYTES)
    return read_query(query)


def _custom(pipeline: Pipeline) -> list[dict[str, Any]]:
    """For each table of the registry, the user's own entries that the pipeline may use."""
    own = [{n: entry for n, entry in table.items() if not is_built_in(entry)} for table in TABLES]
    rated = pipeline.confidence.measures if pipeline.confidence else ()
    names = " ".join([*pipeline.measures, *rated]).lower()
    named = [{name: entry for name, entry in table.items() if name in names} for table in own]
    uses_own_measure = bool(named[-1])
    return own if uses_own_measure else named  # Such a measure's code may ask for any other name.


def search_each(
    peers: Peers, layout: ShardLayout, request: SearchRequest, queries: list[Query]
) -> list[Matches | InputError]:
    """On a worker: the matches of each query, or the reason why it was refused."""
    from gemdb.songs.search.stages import search

    k, pipeline, options, custom = request
    for table, entries in zip(TABLES, custom, strict=True):
        if entries:
            enter(table, entries)
    run = partial(search, k=k, pipeline=pipeline, **options)
    answers: list[Matches | InputError] = []
    for query in queries:
        try:
            answers.append(joined(peers, layout, run, read_query(query)))
        except InputError as error:
            answers.append(error)
    return answers


def bundles(queries: list[T], in_flight: int) -> list[list[T]]:
    """Group queries, a group to a task. The groups shrink, so that all workers end together."""
    found, first = [], 0
    while first < len(queries):
        size = min((len(queries) - first) // (2 * in_flight) + 1, LARGEST_BUNDLE)
        found.append(queries[first : first + size])
        first += size
    return found


def joined(peers: Peers, layout: ShardLayout, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(snapshot, *arguments)` on the whole catalogue."""
    for _ in range(RESTARTS):
        with suppress(ChangedError):
            return function(JoinedSnapshot(peers.ask, layout), *arguments)
    return function(JoinedSnapshot(peers.ask, layout), *arguments)
