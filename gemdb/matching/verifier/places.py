"""Places in songs, as the candidates of the default search."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import RATE
from gemdb.matching.candidates import Candidates
from gemdb.matching.features import Features, Ragged
from gemdb.matching.melodies import melody_base, melody_features
from gemdb.matching.verifier.align import align_notes
from gemdb.matching.verifier.network import Network
from gemdb.matching.verifier.notes import describe
from gemdb.matching.verifier.outline import compare_outlines
from gemdb.matching.verifier.rough import align_roughly
from gemdb.matching.verifier.values import Alignment, Anchors, Heard, Rough
from gemdb.music.notes import Lines
from gemdb.music.timeline import Timeline


@dataclass(frozen=True)
class Verdicts:
    """The alignments at some places. Place `i` has the steps from `begin[i]` to `end[i]`."""

    steps: NDArray[np.void]
    features: dict[str, NDArray[np.float32]]  # For each step: what the network is told,
    evidence: NDArray[np.float32]  # and what it says.
    begin: NDArray[np.int64]
    end: NDArray[np.int64]
    measures: dict[str, NDArray[np.float32]]

    def __getitem__(self, rows: NDArray[np.int64]) -> "Verdicts":
        measures = {name: values[rows] for name, values in self.measures.items()}
        return replace(self, begin=self.begin[rows], end=self.end[rows], measures=measures)


class PlaceCandidates(Candidates):
    """Ways to lay the hum on a song. `owner` is the song's number, and `line` its line's owner.

    `anchor` is the place's row in `anchors`, whose lines count within `lines` and `songs`.
    """

    COLUMNS = ("label", "line", "anchor")
    UNIT = "places"
    SEGMENTS = "windows"

    def __init__(
        self,
        heard: Heard,
        lines: Lines,
        songs: Timeline,
        anchors: Anchors,
        *,
        owner: NDArray[np.int64],
        line: NDArray[np.int64],
    ):
        notes = cache(lambda: melody_features(heard.hum.notes()))
        super().__init__(owner, Features(lambda name: notes().base(name)))
        self.heard, self.lines, self.songs, self._anchors = heard, lines, songs, anchors
        self.network = Network.default()
        self.line, self.anchor = line, np.arange(len(owner))

    @property
    def anchors(self) -> Anchors:
        return Anchors._make(column[self.anchor] for column in self._anchors)

    @property
    def rough(self) -> Rough:
        return Rough(*self.cached(_rough).T.copy())

    @property
    def verdicts(self) -> Verdicts:
        return self.cached(_verdicts)

    @property
    def start(self) -> NDArray[np.float32]:
        """The second of the song at which the first aligned note begins."""
        verdicts = self.verdicts
        return self.lines.notes["onset"][verdicts.steps["note"][verdicts.begin]]

    @property
    def end(self) -> NDArray[np.float32]:
        """The second of the song at which the last aligned note ends."""
        step = self.verdicts.steps[self.verdicts.end - 1]
        last = self.lines.notes[step["note"] + step["count"] - 1]
        return last["onset"] + last["duration"]

    def base(self, name: str) -> Ragged:
        """The notes that the hum covers, at the tempo that the votes suggest."""
        first, end = self.songs.covered(
            self.anchors.line, *self.anchors.span(self.heard.hum.seconds)
        )
        return melody_base(self.lines.notes, first, end - first, name)

    def alignment(self, row: int) -> Alignment:
        verdicts, notes = self.verdicts, self.lines.notes
        steps = verdicts.steps[verdicts.begin[row] : verdicts.end[row]]
        cuts = self.heard.spans.time[np.append(steps["first"], steps["last"][-1])]
        last = notes[steps["note"] + steps["count"] - 1]
        return Alignment(
            self.heard.hum,
            np.rint(cuts * RATE).astype(np.int64),
            notes["pitch"][steps["main"]],
            notes["onset"][steps["note"]],
            last["onset"] + last["duration"],
        )

    def outlines(self) -> NDArray[np.float32]:
        return compare_outlines(self.heard.hum, self.songs, self.anchors)

    def melodies(self) -> NDArray[np.float32]:
        """The song's pitch under each piece of the hum, a row a place; NaN where none is."""
        verdicts = self.verdicts
        pitches = np.full((len(self), len(self.heard.spans.time) - 1), np.nan, np.float32)
        for row, begin, end in zip(pitches, verdicts.begin, verdicts.end, strict=True):
            steps = verdicts.steps[begin:end]
            row[steps["first"][0] : steps["last"][-1]] = np.repeat(
                self.songs.pitch[steps["main"]], steps["last"] - steps["first"]
            )
        return pitches


def _rough(places: PlaceCandidates) -> NDArray[np.float32]:
    return np.transpose(align_roughly(places.heard, places.songs, places.anchors))


def _verdicts(places: PlaceCandidates) -> Verdicts:
    heard, songs, anchors = places.heard, places.songs, places.anchors
    paths = align_notes(heard, songs, anchors, places.rough)
    features, measures = describe(heard, songs, anchors, paths)
    evidence = places.network.evidence(features)
    begin, end = paths.bounds[:-1], paths.bounds[1:]
    measures["evidence"] = np.add.reduceat(evidence, begin)
    return Verdicts(paths.steps, features, evidence, begin, end, measures)
