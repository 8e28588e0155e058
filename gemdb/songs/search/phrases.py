"""Whole phrases as candidates for a whole query, which is the method of both papers."""

from collections.abc import Iterator
from functools import cache, partial
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import hum_of_track
from gemdb.audio.pitch import PitchTrack
from gemdb.dtw.metric import rescale
from gemdb.index.ids import owner_of, start_of, tag_of
from gemdb.index.results import Stage, Stats
from gemdb.matching.features import Features, Ragged
from gemdb.matching.melodies import Passages, SongCandidates, melody_base, melody_features
from gemdb.matching.transforms import less_average
from gemdb.music.melody import Lines, Melody
from gemdb.music.phrases import LENGTH, song_phrases
from gemdb.songs.indexes import PHRASE_SCALE
from gemdb.songs.search.queries import check_length
from gemdb.songs.search.scope import Loss, Scope
from gemdb.songs.snapshot import Snapshot

# About 30,000 songs, whose phrases' features take up to a gigabyte. In a larger catalogue, the
# index chooses the nearest phrases even if the pipeline asks for all.
MOST_SCANNED_NOTES = 2_000_000
NEAREST_UNSCANNED = 10_000


class Stretches(NamedTuple):
    """Stretches of consecutive notes, each in the line `owner` from second `start` to `end`."""

    owner: NDArray[np.int64]
    start: NDArray[np.float32]
    end: NDArray[np.float32]
    features: Features
    passages: Passages

    @classmethod
    def of(
        cls,
        lines: Lines,
        owner: NDArray[np.int64],
        first: NDArray[np.int64],
        count: NDArray[np.int64],
    ) -> "Stretches":
        """Stretch `i` is the `count[i]` notes from position `first[i]` of `lines.notes`."""
        last = lines.notes[first + count - 1]
        features = Features(partial(melody_base, lines.notes, first, count))
        start, end = lines.notes["onset"][first], last["onset"] + last["duration"]
        return cls(owner, start, end, features, Passages(lines, first, count))


class PhraseCandidates(SongCandidates):
    """`stretches` of songs, each of which is compared with the whole `query`."""

    UNIT = "phrases"

    def __init__(self, stretches: Stretches, query: Features):
        super().__init__(stretches.owner, query, stretches.features)
        self._stretches = stretches

    def locate(self, row: int) -> tuple[float, float, None]:
        at = self.row[row]
        return float(self._stretches.start[at]), float(self._stretches.end[at]), None

    def passages(self) -> Passages:
        lines, first, size = self._stretches.passages
        return Passages(lines, first[self.row], size[self.row])


class PhraseSource(NamedTuple):
    """A `CandidateSource` of every phrase or, with `nearest`, of that many nearest under LDTW."""

    query: Features
    nearest: int | None

    def candidates(self, scope: Scope) -> Iterator[tuple[PhraseCandidates, Stats]]:
        if self.nearest is None and scope.note_count <= MOST_SCANNED_NOTES:
            began = perf_counter()
            found = PhraseCandidates(scope.derived(_every_phrase), self.query)
            seconds = perf_counter() - began
            yield found, Stats([Stage("phrase scan", len(found), len(found), seconds, found.UNIT)])
            return
        # Stages 1 to 3 run in the index: the R-tree, the envelope distance and LDTW.
        values = self.query.base("ts").values * np.float32(PHRASE_SCALE.steps)
        near = scope.snapshot.nearest_phrases(values, self.nearest or NEAREST_UNSCANNED, scope.only)
        owners, line = np.unique(owner_of(near.ids), return_inverse=True)
        lines = scope.snapshot.lines(owners)
        first, count = lines.bounds[line] + start_of(near.ids), tag_of(near.ids)
        yield (
            PhraseCandidates(Stretches.of(lines, owners[line], first, count), self.query),
            near.stats,
        )

    def why_missed(self, scope: Scope, song_number: int) -> Loss:
        found, stats = next(self.candidates(scope))
        reason = f"None of its phrases is among the {len(found):,} nearest to the hum."
        return Loss(stats[-1].name, reason)


def query_features(query: PitchTrack | Melody) -> Features:
    """The features of a whole `query`. A pitch track is cut into notes only if a measure asks."""
    if isinstance(query, Melody):
        check_length(query)
        return melody_features(query)
    hum = hum_of_track(query)
    series = Ragged.of(less_average(rescale(hum.pitch[None], LENGTH)))
    notes = cache(lambda: query_features(hum.notes()))
    return Features(lambda name: series if name == "ts" else notes().base(name))


def _every_phrase(snapshot: Snapshot, owners: NDArray[np.int64]) -> Stretches:
    lines = snapshot.lines(owners)
    line, note, count, _ = song_phrases(lines)
    return Stretches.of(lines, owners[line], lines.bounds[line] + note, count.astype(np.int64))
