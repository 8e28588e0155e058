"""The default source of candidates: the places in songs that a hum's windows vote for."""

from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.display import count
from gemdb.index.ids import MAX_TAG, owner_of, song_number_of
from gemdb.index.results import Stage, Stats, WindowHits
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.matching.verifier.values import Anchors, Heard
from gemdb.music.melody import Lines
from gemdb.music.windows import TAGS_AN_OCTAVE, Timeline
from gemdb.songs.search.queries import WINDOWS_A_SECOND, HumWindows, hum_windows
from gemdb.songs.search.scan import SongRuns, scan
from gemdb.songs.search.scope import Loss, PageBudget, Scope
from gemdb.songs.search.votes import best_lines, find_anchors, openings, weigh_hits
from gemdb.songs.snapshot import Snapshot, WindowQuery, WindowSearch

STEP_CHARGE = 4  # Quarter semitones that LDTW adds for each step off the diagonal.
TEMPO_OCTAVES = 1.6  # Half to double the tempo, and room for a window's own rubato.
SMALL_CATALOGUE = 120_000  # Notes: about 2,000 songs, for which the least effort is enough.
LONG_SONG = 160  # Notes. The scan visits every note that is read, so longer songs cost more.
# To explain a miss, the page budget is multiplied by this. That reads all of a small index, and
# about a second's worth of a huge one.
WIDER = 16
VOTES = "votes"


class Effort(NamedTuple):
    """How widely to look."""

    windows: float  # To look up in each index, for each second of the hum.
    hits: int  # To keep for each window.
    pages: int | None  # To read for each window. None is no limit.
    lines: int  # How many of the lines with the most votes have their notes read.

    @classmethod
    def of(cls, note_count: int, page_budget: PageBudget = "auto") -> "Effort":
        """The effort for searching this many notes. It grows with a root of their number."""
        size = max(note_count / SMALL_CATALOGUE, 1.0)
        pages = round(16 * size**0.42) if page_budget == "auto" else page_budget
        hits = round(120 * size**0.32)
        return cls(WINDOWS_A_SECOND * size**0.07, hits, pages, round(2500 * size**0.3))

    @classmethod
    def for_scope(cls, scope: Scope) -> "Effort":
        """The effort for `scope`. If its songs are long, fewer lines are read, down to a fifth."""
        effort = cls.of(scope.note_count, scope.page_budget)
        share = np.clip(LONG_SONG * scope.size / max(scope.note_count, 1), 0.2, 1)
        return effort._replace(lines=round(share * effort.lines))


class WindowSource(NamedTuple):
    """A `CandidateSource` that looks up short windows of each of a query's `parts`."""

    parts: list[Heard]

    def candidates(self, scope: Scope) -> Iterator[tuple[PlaceCandidates, Stats]]:
        return (find_places(scope, heard) for heard in self.parts)

    def why_missed(self, scope: Scope, song_number: int) -> Loss:
        effort, heard = Effort.for_scope(scope), self.parts[0]
        windows = hum_windows(heard.spans, effort.windows)
        found = _look_up(scope, windows, effort, any_tempo=not heard.has_tempo)
        r_tree, *_, ldtw = next(iter(found.values())).stats
        if effort.pages is not None:
            wider = scope._replace(page_budget=WIDER * effort.pages)
            if any(song_number in places.found_labels() for places, _ in self.candidates(wider)):
                return Loss(
                    r_tree.name,
                    f"Its windows lie beyond the {count(effort.pages, 'page')} read for each "
                    f"window of the hum. With page_budget={wider.page_budget} it gets past the "
                    "index.",
                )
        asked = sum(len(some.tag) for some in windows.values())
        own = [
            hits.row[song_number_of(owner_of(hits.id)) == song_number] for hits in found.values()
        ]
        if voters := sum(len(np.unique(rows)) for rows in own):
            return Loss(
                VOTES,
                f"Only {voters} of the hum's {asked} windows found it, and {effort.lines:,} lines "
                "of other songs had more votes.",
            )
        return Loss(
            ldtw.name,
            f"None of its windows is among the {effort.hits:,} nearest to any of the hum's "
            f"{asked}.",
        )


def find_places(scope: Scope, heard: Heard) -> tuple[PlaceCandidates, Stats]:
    """The places in `scope` at which the query `heard` may lie, and each step's statistics."""
    began, seconds = perf_counter(), heard.hum.seconds
    effort = Effort.for_scope(scope)
    windows = hum_windows(heard.spans, effort.windows)
    asked = sum(len(some.tag) for some in windows.values())
    cutting = Stage("hum windows", asked, asked, perf_counter() - began, "windows")

    # Stages 1 to 3 run in the index: the R-tree, the envelope distance and LDTW.
    found = _look_up(scope, windows, effort, any_tempo=not heard.has_tempo)
    index_stats = Stats.total(stage for hits in found.values() for stage in hits.stats)

    # Read the notes of the lines with the most votes. In a small scope, read those of all lines, so
    # that the scan and the openings give each a place even if it has no hit.
    began = perf_counter()
    hits = weigh_hits(windows, found, effort.hits)
    if scope.size > effort.lines:
        scope = scope._replace(only=best_lines(hits, seconds, effort.lines))
    owners, lines, timeline, runs = scope.derived(_read_lines)
    scanned = scan(heard, runs)
    others = find_anchors(hits, owners, timeline, seconds), openings(len(owners), seconds)
    columns: Iterable[tuple[Any, ...]] = zip(scanned.anchors, *others, strict=True)
    anchors = Anchors._make(np.concatenate(column) for column in columns)
    scan_cost = np.concatenate([scanned.cost, *(scanned.line_cost[some.line] for some in others)])
    places = PlaceCandidates(heard, owners, lines, timeline, anchors, scan_cost, len(scanned.cost))
    voting = Stage(VOTES, len(hits.owner), len(places), perf_counter() - began, places.UNIT)
    return places, Stats([cutting, *index_stats, voting])


def _look_up(
    scope: Scope, windows: dict[int, HumWindows], effort: Effort, *, any_tempo: bool
) -> dict[int, WindowHits]:
    """The songs' windows that are nearest to the hum's, by the number of runs in a window."""
    # A tag encodes a window's duration, so a range of tags is a range of tempos.
    reach = MAX_TAG if any_tempo else round(TEMPO_OCTAVES * TAGS_AN_OCTAVE)
    queries = {
        runs: WindowQuery(
            some.values, np.clip(some.tag[:, None] + np.array([-reach, reach]), 0, MAX_TAG)
        )
        for runs, some in windows.items()
        if len(some.tag)
    }
    search = WindowSearch(queries, effort.hits, STEP_CHARGE, effort.pages, scope.only)
    return scope.snapshot.nearest_windows(search)


def _read_lines(
    snapshot: Snapshot, owners: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Lines, Timeline, SongRuns]:
    """The `owners`, the notes of their lines, when each of those notes sounds, and their runs."""
    lines = snapshot.lines(owners)
    timeline = Timeline.of(lines)
    return owners, lines, timeline, SongRuns.of(timeline)
