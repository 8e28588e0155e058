"""How sure a match is: its rivals, the tunes that the catalogue lacks, and what the query says."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.matching.filters import best_of_each
from gemdb.matching.melodies import SongCandidates
from gemdb.matching.ranker import RIVALS, Confidence, rival_scores
from gemdb.matching.verifier.places import PlaceCandidates
from gemdb.songs.search.queries import FINE_CUT, hum_runs

# A smaller catalogue is judged as if it had this many songs. A tune is no rarer for having fewer
# rivals in the catalogue.
FEWEST_SONGS = 2000
MOST_IF_DULL = 0.3  # The confidence that a query gets at best, if it says little.
WIDEST_STEP = 2.7  # Semitones. A wider interval is a leap.
ONE_PITCH = 0.95  # Semitones. Notes that lie within so many count as one pitch,
LEAP_ERROR = 0.15  # or within this share of the query's range, since wide leaps are sung worse.
SHORTEST_RUN = 0.13  # Seconds. A shorter run of a hum is a slide between two notes.


class RankedSongs(NamedTuple):
    """The `best` candidate of each of the best songs, for one part of a query.

    They are in falling order of `scores`. `rivals` is the soft maximum of the scores of each one's
    rivals.
    """

    best: SongCandidates
    scores: NDArray[np.float64]
    rivals: NDArray[np.float64]

    @classmethod
    def of(cls, candidates: SongCandidates, scores: NDArray[np.float64], k: int) -> "RankedSongs":
        """Rank the songs of `candidates` with these `scores`. Keep `k` or more, and any ties."""
        rows = best_of_each(scores, candidates.label)
        if not len(rows):
            return cls(candidates, scores, scores)
        rows = rows[scores[rows] >= scores[rows[: max(k, RIVALS)][-1]]]
        leaders, scores = candidates.take(rows[:RIVALS]), scores[rows]
        # The versions of the first song's tune are not each other's rivals, because any of them is
        # a right answer. Several songs may tie for first.
        firsts = np.flatnonzero(scores[:RIVALS] == scores[0]).tolist()
        versions = np.array([leaders.versions_of(row) for row in firsts])
        same = np.eye(len(rows), len(leaders), dtype=bool)
        same[:RIVALS] |= versions.T @ versions
        return cls(candidates.take(rows), scores, rival_scores(scores[:RIVALS], same))

    def against(self, whole: "RankedSongs") -> "RankedSongs":
        """These songs of a narrowed search, with the rivals that they have in the `whole` one."""
        known = dict(zip(whole.best.label.tolist(), whole.rivals.tolist(), strict=True))
        everyone = np.logaddexp.reduce(whole.scores[:RIVALS], initial=-np.inf)
        rivals = np.array([known.get(label, everyone) for label in self.best.label.tolist()])
        return self._replace(rivals=np.maximum(self.rivals, rivals))

    def confidences(
        self, line: Confidence | None, song_count: int, part: int = 0
    ) -> NDArray[np.float64]:
        """The chance that each song is the hummed tune by a confidence `line`, or 0 without one.

        `song_count` is the size of the whole catalogue. `part` is the position of this part or
        reading of the query: each further one is one more try at a match by chance.
        """
        if line is None or not len(self.best):
            return np.zeros(len(self.best))
        songs, terms = max(song_count, FEWEST_SONGS), self.best.matrix(line.measures)
        chance = line.probability(self.scores, self.rivals, songs, terms)
        chance /= 1 + part * (1 - chance)  # Divides the odds by `1 + part`.
        return chance * MOST_IF_DULL if is_dull(self.best) else chance


def is_dull(candidates: SongCandidates) -> bool:
    """Whether the query of these `candidates` is one note, two in turn, or a scale up and down.

    People sing those to try a microphone. A song may well hold them, but they don't point to it.
    """
    pitches = _query_pitches(candidates)
    runs = pitches[np.abs(np.diff(pitches, prepend=np.inf)) >= ONE_PITCH / 2]
    steps = np.diff(runs)
    if len(steps) and np.abs(steps).max() <= WIDEST_STEP:
        # A scale begins and turns only at its lowest and its highest note.
        turns = runs[1:-1][steps[1:] * steps[:-1] < 0]
        runs = np.append(turns, [runs[0], runs.min(), runs.max()])
    return _count_pitches(runs) <= 2


def _count_pitches(pitches: NDArray[np.floating]) -> int:
    rising, count, lowest = sorted(pitches.tolist()), 0, -np.inf
    for pitch in rising:
        if pitch > lowest + max(ONE_PITCH, LEAP_ERROR * (rising[-1] - rising[0])):
            count, lowest = count + 1, pitch
    return count


def _query_pitches(candidates: SongCandidates) -> NDArray[np.floating]:
    if isinstance(candidates, PlaceCandidates):
        _, pitches, seconds, _ = hum_runs(candidates.heard.spans, FINE_CUT)
        return pitches[seconds >= SHORTEST_RUN]
    try:
        return candidates.query.base("no").series(0)
    except InputError:  # No notes can be heard in the hum.
        return np.empty(0)
