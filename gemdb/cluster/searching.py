"""A query of a sharded catalogue, as one task: the embedded code, on the shards joined."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from gemdb.audio.query import Query, read_query
from gemdb.audio.values import Audio
from gemdb.cluster.joined import ChangedError, JoinedSnapshot
from gemdb.cluster.manifest import ShardLayout
from gemdb.cluster.peers import Peers
from gemdb.cluster.workers import SENT_BYTES
from gemdb.common.text import read_bytes
from gemdb.errors import InputError
from gemdb.matching.files import load_pipeline
from gemdb.matching.pipeline import Pipeline
from gemdb.matching.registry import COMPARISONS, MEASURES, TRANSFORMS, enter, is_built_in
from gemdb.songs.search.matches import Matches

T = TypeVar("T")

TABLES: tuple[dict[str, Any], ...] = (TRANSFORMS, COMPARISONS, MEASURES)
LARGEST_BUNDLE = 8  # A task costs the caller and the scheduler a tenth of what a hum costs.
RESTARTS = 10  # Of a query whose candidates keep being removed between its stages.


class Request(NamedTuple):
    """A search with all that it needs of the caller's. A `named` query was a file or text."""

    query: Query
    named: bool
    k: int
    options: dict[str, Any]
    custom: list[dict[str, Any]]

    @classmethod
    def of(cls, query: Query, k: int, options: dict[str, Any]) -> "Request":
        custom = []
        if "pipeline" in options:
            options = {**options, "pipeline": load_pipeline(options["pipeline"])}
            custom = _custom(options["pipeline"])
        return cls(_portable(query), isinstance(query, str | os.PathLike), k, options, custom)


def _portable(query: Query) -> Query:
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
    return own if named[-1] else named  # A whole measure may ask for any other name.


def search_each(
    peers: Peers, layout: ShardLayout, requests: list[Request]
) -> list[Matches | InputError]:
    answers: list[Matches | InputError] = []
    for request in requests:
        try:
            answers.append(_search(peers, layout, request))
        except InputError as error:
            answers.append(error)
    return answers


def bundles(queries: list[T], in_flight: int) -> list[list[T]]:
    """Runs of queries for one task each. They shrink, so that all workers end together."""
    found, first = [], 0
    while first < len(queries):
        size = min((len(queries) - first) // (2 * in_flight) + 1, LARGEST_BUNDLE)
        found.append(queries[first : first + size])
        first += size
    return found


def _search(peers: Peers, layout: ShardLayout, request: Request) -> Matches:
    from gemdb.songs.search.stages import search

    for table, entries in zip(TABLES, request.custom, strict=False):
        if entries:
            enter(table, entries)
    try:
        heard = read_query(request.query)
    except InputError as error:
        raise InputError(str(error).removeprefix("query: " * request.named)) from None

    def run(snapshot: JoinedSnapshot) -> Matches:
        return search(snapshot, heard, request.k, **request.options)

    return joined(peers, layout, run)


def joined(peers: Peers, layout: ShardLayout, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function(snapshot, *arguments)` on the whole catalogue."""
    for _ in range(RESTARTS):
        with suppress(ChangedError):
            return function(JoinedSnapshot(peers.ask, layout), *arguments)
    return function(JoinedSnapshot(peers.ask, layout), *arguments)
