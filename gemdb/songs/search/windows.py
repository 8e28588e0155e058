"""The default source of candidates: places in songs, found by votes and by a scan of runs."""

import math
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
from gemdb.songs.search.queries import HumWindows, hum_windows
from gemdb.songs.search.scan import SongRuns, scan
from gemdb.songs.search.scope import Loss, PageBudget, Scope
from gemdb.songs.search.skim import hum_graph
from gemdb.songs.search.votes import best_lines, find_anchors, openings, weigh_hits
from gemdb.songs.snapshot import Snapshot, WindowSearch

STEP_CHARGE = 4  # Quarter semitones that LDTW adds for each step off the diagonal.
TEMPO_OCTAVES = 1.6  # Half to double the tempo, and room for a window's own rubato.
SMALL_CATALOGUE = 120_000  # Notes: about 2,000 songs, for which the least effort is enough.
# The scan visits every note that is read. So if songs have more notes than this on average, fewer
# lines are read.
LONG_SONG = 160
# To explain a miss, the page budget is multiplied by this. That reads all of a small index, and
# about a second's worth of a huge one.
WIDER = 16
SKIM, VOTES = "skim", "votes"


class Effort(NamedTuple):
    """How widely to look."""

    hits: int  # To keep for each window.
    pages: int | None  # To read for each window. None is no limit.
    lines: int  # How many lines have their notes read.
    voted: int = 400  # How many of those the votes choose. The skim chooses the rest.

    @classmethod
    def of(cls, note_count: int, page_budget: PageBudget = "auto") -> "Effort":
        """The effort for searching this many notes. It grows very slowly with their number."""
        size = max(note_count / SMALL_CATALOGUE, 1.0)
        pages = round(16 * size**0.1) if page_budget == "auto" else page_budget
        return cls(round(120 * size**0.04), pages, round(2500 * size**0.075))

    @classmethod
    def for_scope(cls, scope: Scope) -> "Effort":
        """The effort for `scope`. If its songs are long, fewer lines are read, down to a fifth."""
        effort = cls.of(scope.note_count, scope.page_budget)
        share = np.clip(LONG_SONG * scope.size / max(scope.note_count, 1), 0.2, 1)
        # The pages hold the windows of all songs, however few of them are in scope.
        pages = cls.of(scope.snapshot.note_count, scope.page_budget).pages
        lines = round(share * effort.lines)
        # Long songs are mostly recordings. Their wrong notes mislead the skim more than the votes.
        voted = max(min(effort.voted, math.ceil(lines / 2)), int((1 - share) * lines))
        return cls(effort.hits, pages, lines, voted)


class WindowSource(NamedTuple):
    """A `CandidateSource` that looks up short windows of each of a query's `parts`."""

    parts: list[Heard]

    def candidates(self, scope: Scope) -> Iterator[tuple[PlaceCandidates, Stats]]:
        return (find_places(scope, heard) for heard in self.parts)

    def why_missed(self, scope: Scope, song_number: int) -> Loss:
        effort, heard = Effort.for_scope(scope), self.parts[0]
        windows = hum_windows(heard.spans)
        found = _look_up(scope, windows, effort, any_tempo=not heard.has_tempo)
        r_tree, *_, ldtw = found.stats
        if effort.pages is not None:
            wider = scope._replace(page_budget=WIDER * effort.pages)
            if any(song_number in places.found_labels() for places, _ in self.candidates(wider)):
                return Loss(
                    r_tree.name,
                    f"Its windows lie beyond the {count(effort.pages, 'page')} read for each "
                    f"window of the hum. With page_budget={wider.page_budget} it gets past the "
                    "index.",
                )
        asked = len(windows.tag)
        if voters := len(np.unique(found.row[song_number_of(owner_of(found.id)) == song_number])):
            return Loss(
                VOTES,
                f"Only {voters} of the hum's {asked} windows found it, and the {effort.lines:,} "
                "lines that were read had more votes or did better in the skim.",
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
    windows = hum_windows(heard.spans)
    asked = len(windows.tag)
    stages = [Stage("hum windows", asked, asked, perf_counter() - began, "windows")]

    # Stages 1 to 3 run in the index: the R-tree, the envelope distance and LDTW.
    found = _look_up(scope, windows, effort, any_tempo=not heard.has_tempo)
    stages += found.stats

    # In a small scope, the notes of all lines are read, so that the scan and the openings give each
    # a place even if it has no hit. In a large one, the votes and the skim choose the lines.
    is_large, voted = scope.size > effort.lines, effort.voted
    if is_large:
        began = perf_counter()
        graph = hum_graph(heard)
        skimmed, _, compared = scope.snapshot.skim(graph, effort.lines - voted, scope.only)
        stages.append(Stage(SKIM, compared, len(skimmed), perf_counter() - began, "lines"))
    began = perf_counter()
    hits = weigh_hits(windows, found, effort.hits)
    if is_large:
        scope = scope._replace(only=np.union1d(skimmed, best_lines(hits, seconds, voted)))
    owners, lines, timeline, runs = scope.derived(_read_lines)

    # The places are those of the scan, those that hits vote for, and the opening of each line.
    scanned = scan(heard, runs)
    others = find_anchors(hits, owners, timeline, seconds), openings(len(owners), seconds)
    columns: Iterable[tuple[Any, ...]] = zip(scanned.anchors, *others, strict=True)
    anchors = Anchors._make(np.concatenate(column) for column in columns)
    scan_cost = np.concatenate([scanned.cost, *(scanned.line_cost[some.line] for some in others)])
    places = PlaceCandidates(heard, owners, lines, timeline, anchors, scan_cost, len(scanned.cost))
    voting = Stage(VOTES, len(hits.owner), len(places), perf_counter() - began, places.UNIT)
    return places, Stats([*stages, voting])


def _look_up(scope: Scope, windows: HumWindows, effort: Effort, *, any_tempo: bool) -> WindowHits:
    """The songs' windows that are nearest to the hum's."""
    # A tag encodes a window's duration, so a range of tags is a range of tempos.
    reach = MAX_TAG if any_tempo else round(TEMPO_OCTAVES * TAGS_AN_OCTAVE)
    tags = np.clip(windows.tag[:, None] + np.array([-reach, reach]), 0, MAX_TAG)
    search = WindowSearch(windows.values, tags, effort.hits, STEP_CHARGE, effort.pages, scope.only)
    return scope.snapshot.nearest_windows(search)


def _read_lines(
    snapshot: Snapshot, owners: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Lines, Timeline, SongRuns]:
    """The `owners`, the notes of their lines, when each of those notes sounds, and their runs."""
    lines = snapshot.lines(owners)
    timeline = Timeline.of(lines)
    return owners, lines, timeline, SongRuns.of(timeline)
