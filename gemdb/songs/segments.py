"""Segments as users see them: those of one song, and the phrases nearest to a melody."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector
from gemdb.common.display import Tabular, TextTable, clock
from gemdb.dtw.metric import rescale
from gemdb.errors import InputError
from gemdb.index.ids import line_of, owner_of, song_number_of, start_of, tag_of
from gemdb.index.results import Stats
from gemdb.music import phrases
from gemdb.music.melody import HIGHEST_MIDI, Lines, Melody, Song
from gemdb.songs.indexes import Indexes, SegmentKind
from gemdb.songs.snapshot import Snapshot


class Segment(NamedTuple):
    """A stretch of line `line` of a song, from `start` to `end` seconds, as it was indexed.

    `values` are semitones: a phrase's MIDI pitches, or a window's offsets from its mean.
    """

    kind: str
    start: float
    end: float
    values: NDArray[np.float32]
    line: int


class Phrase(NamedTuple):
    """A phrase from `start` to `end` seconds of a song, at an LDTW `distance` in semitones."""

    song: Song
    start: float
    end: float
    distance: float


class Phrases(Tabular, list[Phrase]):
    """The nearest phrases, nearest first, with the pruning statistics of their query."""

    def __init__(self, found: Iterable[Phrase], stats: Stats):
        super().__init__(found)
        self.stats = stats

    def to_json(self) -> dict[str, Any]:
        """Return the `phrases`, each with its song's `id` and `title`, and the `stats`."""
        phrases = [
            {"id": song.id, "title": song.title, "start": start, "end": end, "distance": distance}
            for song, start, end, distance in self
        ]
        return {"phrases": phrases, "stats": self.stats.to_json()}

    def table(self) -> TextTable:
        rows = (
            (rank, f"{distance:.2f}", f"{clock(start)}-{clock(end)}", song.title, song.id)
            for rank, (song, start, end, distance) in enumerate(self, 1)
        )
        return TextTable.first_of(
            ("#", "distance", "where", "title", "id"), rows, {"#", "distance"}
        )


def segments_of(song: Song) -> list[Segment]:
    lines = Lines.of(song.lines)
    found = []
    for kind in Indexes():
        for line, note, tag, values in zip(*kind.cut(lines), strict=True):
            start, end = _start_and_end(kind, lines, int(line), int(note), int(tag))
            found.append(Segment(kind.name, start, end, kind.scale.semitones(values), int(line)))
    return found


def nearest_phrases(snapshot: Snapshot, query: Melody | ArrayLike, k: int) -> Phrases:
    kind = Indexes().phrase_kind
    values = _sampled(query) * np.float32(kind.scale.steps)
    near = snapshot.nearest_phrases(values[None], k)
    songs: dict[int, tuple[Song, Lines]] = {}
    found = []
    for id, distance in zip(near.ids.tolist(), near.distances.tolist(), strict=True):
        owner, note, tag = owner_of(id), start_of(id), tag_of(id)
        number, line = song_number_of(owner), line_of(owner)
        if number not in songs:
            song = snapshot.song(number)
            songs[number] = song, Lines.of(song.lines)
        song, lines = songs[number]
        found.append(
            Phrase(song, *_start_and_end(kind, lines, line, note, tag), distance / kind.scale.steps)
        )
    return Phrases(found, near.stats)


def _sampled(query: Melody | ArrayLike) -> NDArray[np.float32]:
    """The query's pitch at as many evenly spaced times as a phrase has."""
    if isinstance(query, Melody):
        times = np.linspace(query.onsets[0], query.seconds, 2 * phrases.LENGTH + 1)[1::2]
        return query.pitches[np.searchsorted(query.onsets, times, side="right") - 1]
    pitches = finite_vector(query, "the query")
    if not len(pitches) or np.abs(pitches).max() > HIGHEST_MIDI:
        raise InputError("the query must be a Melody, or MIDI pitches up to 127 (60 is middle C)")
    return rescale(pitches, phrases.LENGTH)


def _start_and_end(
    kind: SegmentKind, lines: Lines, line: int, note: int, tag: int
) -> tuple[float, float]:
    notes = lines.notes[lines.bounds[line] : lines.bounds[line + 1]]
    last = notes[kind.end(lines, line, note, tag) - 1]
    return float(notes[note]["onset"]), float(last["onset"] + last["duration"])
