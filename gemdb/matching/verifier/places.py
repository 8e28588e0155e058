"""Places in songs, as the candidates of the default search."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.pitch import FRAME_RATE
from gemdb.matching.features import Feature, Features, Ragged, Values
from gemdb.matching.melodies import (
    SAME_TUNE,
    Passages,
    SongCandidates,
    melody_base,
    melody_features,
)
from gemdb.matching.transforms import SAME_NOTE
from gemdb.matching.verifier.align import align_notes
from gemdb.matching.verifier.network import Network
from gemdb.matching.verifier.notes import describe_notes
from gemdb.matching.verifier.rough import align_roughly
from gemdb.matching.verifier.values import Alignment, Anchors, Heard, Rough
from gemdb.music.melody import Lines
from gemdb.music.windows import Timeline

TELLING_STEPS = 8  # Changes of pitch. Unrelated tunes often agree under a hum that has fewer.


@dataclass(frozen=True)
class Verdicts:
    """The alignments at some places. Place `i` has the steps from `begin[i]` to `end[i]`."""

    steps: NDArray[np.void]
    features: dict[str, NDArray[np.float32]]  # The network's inputs, for each step.
    evidence: NDArray[np.float32]  # The network's output, for each step.
    begin: NDArray[np.int64]
    end: NDArray[np.int64]
    measures: dict[str, NDArray[np.float32]]  # For each place.

    def __getitem__(self, rows: NDArray[np.int64]) -> "Verdicts":
        measures = {name: values[rows] for name, values in self.measures.items()}
        return replace(self, begin=self.begin[rows], end=self.end[rows], measures=measures)


class PlaceCandidates(SongCandidates):
    """Places at which the query `heard` may lie in some `lines`, one for each of the `anchors`.

    `songs` is the timeline of those lines, and `owners` has the owner of each. The first `scanned`
    places were found by the scan of runs. `scan_cost` has the scan's cost for each of those, and
    for every other place the least cost in its line.
    """

    UNIT = "places"
    SEGMENTS = "windows"

    def __init__(
        self,
        heard: Heard,
        owners: NDArray[np.int64],
        lines: Lines,
        songs: Timeline,
        anchors: Anchors,
        scan_cost: NDArray[np.float32],
        scanned: int,
    ):
        notes = cache(lambda: melody_features(heard.hum.notes()))
        super().__init__(owners[anchors.line], Features(lambda name: notes().base(name)))
        self.heard, self.lines, self.songs, self._anchors = heard, lines, songs, anchors
        self.scan_cost, self.scanned = scan_cost, scanned
        self.network = Network.default()

    @property
    def anchors(self) -> Anchors:
        """Where the votes put each place."""
        return Anchors._make(column[self.row] for column in self._anchors)

    @property
    def rough(self) -> Rough:
        """The rough alignment at each place, which is computed when first asked for."""
        return Rough(*self.cached(_rough).T.copy())

    @property
    def verdicts(self) -> Verdicts:
        """The alignment note by note at each place, which is computed when first asked for."""
        return self.cached(_verdicts)

    def locate(self, row: int) -> tuple[float, float, Alignment]:
        verdicts, notes, spans = self.verdicts, self.lines.notes, self.heard.spans
        own = slice(verdicts.begin[row], verdicts.end[row])
        steps = verdicts.steps[own]
        first, last = steps["first"], steps["last"]
        last_notes = notes[steps["note"] + steps["count"] - 1]
        alignment = Alignment(
            self.heard.hum,
            frames=np.rint(spans.time[np.append(first, last[-1])] * FRAME_RATE).astype(np.int64),
            pitch=notes["pitch"][steps["main"]],
            start=notes["onset"][steps["note"]],
            end=last_notes["onset"] + last_notes["duration"],
            sung=spans.pitch[first, last - first - 1],
            evidence=verdicts.evidence[own].copy(),
        )
        return float(alignment.start[0]), float(alignment.end[-1]), alignment

    def passages(self) -> Passages:
        steps, first, last = self.verdicts.steps, self.verdicts.begin, self.verdicts.end - 1
        begin = steps["note"][first]
        return Passages(self.lines, begin, steps["note"][last] + steps["count"][last] - begin)

    def versions_of(self, row: int) -> NDArray[np.bool_]:
        # Lines that were transcribed or ornamented differ note by note, but still have the same
        # pitch under most pieces of the hum. A piece that is not aligned has NaN.
        verdicts, weight = self.verdicts, self.heard.spans.weight[:-1, 0]
        pitches = np.full((len(self), len(weight)), np.nan, np.float32)
        for own, begin, end in zip(pitches, verdicts.begin, verdicts.end, strict=True):
            steps = verdicts.steps[begin:end]
            own[steps["first"][0] : steps["last"][-1]] = np.repeat(
                self.songs.pitch[steps["main"]], steps["last"] - steps["first"]
            )
        apart = pitches - pitches[row]
        key = np.sort(apart)[np.arange(len(self)), np.isfinite(apart).sum(axis=1) // 2, None]
        agreeing = (np.abs(apart - key) < SAME_NOTE) @ weight >= SAME_TUNE * weight.sum()
        telling = np.count_nonzero(np.abs(np.diff(pitches[row])) >= SAME_NOTE) >= TELLING_STEPS
        return super().versions_of(row) | (agreeing & telling)

    def found_labels(self) -> NDArray[np.int64]:
        return self.label[self.anchors.votes > 0]  # Every line that is read has other places.

    def _feature(self, feature: Feature) -> Values:
        # Places differ from query to query, so features are computed only for those still left.
        return feature.compute(self._base, self.feature)

    def _base(self, name: str) -> Ragged:
        """The notes that the hum covers, at the tempo that the votes suggest."""
        anchors = self.anchors
        first, end = self.songs.covered(anchors.line, *anchors.span(self.heard.hum.seconds))
        return melody_base(self.lines.notes, first, end - first, name)


def _rough(places: PlaceCandidates) -> NDArray[np.float32]:
    return np.transpose(align_roughly(places.heard, places.songs, places.anchors))


def _verdicts(places: PlaceCandidates) -> Verdicts:
    heard, songs, anchors = places.heard, places.songs, places.anchors
    paths = align_notes(heard, songs, anchors, places.rough)
    features, measures = describe_notes(heard, songs, anchors, paths)
    evidence = places.network.evidence(features)
    begin, end = paths.bounds[:-1], paths.bounds[1:]
    measures["evidence"] = np.add.reduceat(evidence, begin)
    return Verdicts(paths.steps, features, evidence, begin, end, measures)
