"""Stages 1 to 3 for a hum: look its windows up, and let the hits vote for places in songs."""

from time import perf_counter
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index import neighbours
from gemdb.index.ids import (
    MAX_TAG,
    owner_of,
    song_number_of,
    start_of,
    tag_of,
)
from gemdb.index.stats import Stage, Stats
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.matching.verifier.values import Heard
from gemdb.music.notes import Lines
from gemdb.music.timeline import Timeline
from gemdb.music.windows import TAGS_AN_OCTAVE
from gemdb.songs.search.queries import WINDOWS_A_SECOND, HumWindows, hum_windows
from gemdb.songs.search.votes import Hits, best_lines, find_anchors
from gemdb.songs.snapshot import Snapshot, WindowQuery, WindowSearch

PageBudget = int | Literal["auto"] | None

STEP_CHARGE = 4  # For a step off the diagonal, in quarter semitones.
TEMPO_OCTAVES = 1.6  # Half to double the tempo, and room for a window's own rubato.
DISTANCES = 256


class Effort(NamedTuple):
    """How widely to look."""

    windows: float  # For each index and each second of the hum.
    hits: int  # For each window.
    pages: int | None  # The same.
    lines: int  # Whose notes are read.

    @classmethod
    def of(cls, note_count: int, page_budget: PageBudget = "auto") -> "Effort":
        """The effort grows with a root of the catalogue's size, from that for 2,000 songs."""
        size = max(note_count / 120_000, 1.0)
        pages = round(16 * size**0.42) if page_budget == "auto" else page_budget
        hits = round(120 * size**0.32)
        return cls(WINDOWS_A_SECOND * size**0.07, hits, pages, round(2500 * size**0.3))

    @classmethod
    def among(
        cls, snapshot: Snapshot, only: NDArray[np.int64] | None, page_budget: PageBudget
    ) -> "Effort":
        """The lines that a keyword keeps are searched as a catalogue of their size would be."""
        share = 1.0 if only is None else min(len(only) / max(snapshot.song_count, 1), 1.0)
        return cls.of(round(share * snapshot.note_count), page_budget)


def find_places(
    snapshot: Snapshot,
    heard: Heard,
    *,
    only: NDArray[np.int64] | None = None,
    page_budget: PageBudget = "auto",
) -> tuple[PlaceCandidates, Stats]:
    """The places that a pipeline judges, in all lines or `only` in these."""
    began = perf_counter()
    effort = Effort.among(snapshot, only, page_budget)
    windows = hum_windows(heard.spans, effort.windows)
    count = sum(len(batch.tag) for batch in windows.values())
    cutting = Stage("hum windows", count, count, perf_counter() - began, "windows")
    found = look_up(snapshot, windows, effort, any_tempo=not heard.has_tempo, only=only)
    places, voting = vote(snapshot, heard, windows, found, effort, only)
    looking = Stats.total(stage for hits in found.values() for stage in hits.stats)
    return places, Stats([cutting, *looking, voting])


def look_up(
    snapshot: Snapshot,
    windows: dict[int, HumWindows],
    effort: Effort,
    *,
    any_tempo: bool,
    only: NDArray[np.int64] | None,
) -> dict[int, neighbours.Hits]:
    """The nearest song windows in each index for which the hum has any."""
    reach = MAX_TAG if any_tempo else round(TEMPO_OCTAVES * TAGS_AN_OCTAVE)
    span = np.array([-reach, reach])
    queries = {
        runs: WindowQuery(batch.values, np.clip(batch.tag[:, None] + span, 0, MAX_TAG))
        for runs, batch in windows.items()
        if len(batch.tag)
    }
    search = WindowSearch(queries, effort.hits, STEP_CHARGE, effort.pages, only)
    return snapshot.nearest_windows(search)


def vote(
    snapshot: Snapshot,
    heard: Heard,
    windows: dict[int, HumWindows],
    found: dict[int, neighbours.Hits],
    effort: Effort,
    only: NDArray[np.int64] | None,
) -> tuple[PlaceCandidates, Stage]:
    """Read the lines with the most votes, and gather their hits into places.

    `found` may join the hits of several shards: only each window's nearest are used.
    """
    began, seconds = perf_counter(), heard.hum.seconds
    hits = _weigh(windows, found, effort.hits)
    if (snapshot.song_count if only is None else len(only)) > effort.lines:
        owners, lines, songs = _read(snapshot, best_lines(hits, seconds, effort.lines))
    else:  # Few enough to read them all, so that no opening is missed.
        owners, lines, songs = (
            snapshot.remembered(_read_all) if only is None else _read(snapshot, only)
        )
    anchors = find_anchors(hits, owners, songs, seconds)
    line = owners[anchors.line]
    places = PlaceCandidates(heard, lines, songs, anchors, owner=song_number_of(line), line=line)
    return places, Stage("votes", len(hits.owner), len(places), perf_counter() - began, "places")


def _read(
    snapshot: Snapshot, owners: NDArray[np.int64]
) -> tuple[NDArray[np.int64], Lines, Timeline]:
    lines = snapshot.lines(owners)
    return owners, lines, Timeline.of(lines)


def _read_all(snapshot: Snapshot) -> tuple[NDArray[np.int64], Lines, Timeline]:
    return _read(snapshot, snapshot.owners())


def _weigh(windows: dict[int, HumWindows], found: dict[int, neighbours.Hits], most: int) -> Hits:
    """A hit is as strong as it is rare: the fewer windows lie as near, the more it says."""
    offsets = np.cumsum([0, *(len(windows[runs].tag) for runs in found)])
    row = np.concatenate([hits.row + at for hits, at in zip(found.values(), offsets, strict=False)])
    ids = np.concatenate([hits.id for hits in found.values()])
    cell = row * DISTANCES + np.concatenate([hits.distance for hits in found.values()])
    here = np.bincount(cell, minlength=offsets[-1] * DISTANCES).reshape(-1, DISTANCES)
    as_near = here.cumsum(axis=1)
    strength = np.clip(4 * np.log2(3 * most / np.maximum(as_near, 1)), 1, 63).astype(np.int64)
    strength = np.where(as_near - here < most, strength, 0).ravel()[cell]
    owner, note = owner_of(ids), start_of(ids)
    # One order, whatever order the pages were read in: owner, strength, window and note. The
    # last three fit in 6, 9 and 17 bits, and one sort is several times quicker than four.
    order = np.argsort(owner << 32 | (63 - strength) << 26 | row << 17 | note)
    order = order[strength[order] > 0]
    start = np.concatenate([windows[runs].start for runs in found])[row[order]]
    end = np.concatenate([windows[runs].end for runs in found])[row[order]]
    return Hits(owner[order], note[order], tag_of(ids[order]), strength[order], start, end)
