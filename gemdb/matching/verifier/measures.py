"""The measures of a place, from the quickest to compute to the slowest."""

import numpy as np
from numpy.typing import NDArray

from gemdb.matching.registry import measures
from gemdb.matching.verifier.align import START_SLACK
from gemdb.matching.verifier.outline import compare_outlines
from gemdb.matching.verifier.places import PlaceCandidates

Matrix = NDArray[np.floating]

FAR_BEHIND = 10_000  # The rank among openings of a place that is no opening.


# These are the same for every place. The score uses them to put all hums on one scale.
OF_HUM = {
    "hum_seconds": "The hum's length",
    "hum_attacks": "About how many of the hum's notes are attacked",
    "hum_gaps": "How many gaps the hum has",
    "hum_spread": "The logarithm of the hum's spread of pitch",
    "hum_typed": "1 for notes that were typed or read from a score, and 0 for sound",
    "hum_rhythmless": "1 for notes that were typed without lengths",
}


@measures(OF_HUM, segments="windows")
def _of_hum(places: PlaceCandidates) -> Matrix:
    hum, spans, has_tempo, has_rhythm = places.heard
    gaps, spread = np.count_nonzero(spans.gap), np.log(hum.pitch.std() + 0.5)
    values = [hum.seconds, spans.attack @ spans.attack, gaps, spread, not has_tempo, not has_rhythm]
    return np.tile(np.array(values), (len(places), 1))


@measures(
    {
        "votes": "The strength of the windows that agree on the place",
        "vote_lag": "The log ratio of the most votes that any place has to this one's",
        "voted": "1 if windows found the place, and 0 if not",
        "vote_tempo": "Octaves between the hum's tempo and the song's, by the votes",
        "overhang": "The share of the hum that falls before or after the song",
    },
    segments="windows",
)
def _of_votes(places: PlaceCandidates) -> Matrix:
    anchors, heard = places.anchors, places.heard
    start, end = anchors.span(heard.hum.seconds)
    outside = np.maximum(-start, 0) + np.maximum(end - places.songs.line_seconds(anchors.line), 0)
    lag = np.log((anchors.votes.max() + 10) / (anchors.votes + 10))
    tempo = np.abs(np.log2(anchors.tempo)) * heard.has_tempo
    return np.transpose([anchors.votes, lag, anchors.votes > 0, tempo, outside / (end - start)])


@measures(
    {
        "scanned": "1 if the scan of runs found the place, and 0 if not",
        "scan_lag": "The logarithm of how many places the scan of runs found to fit better",
        "found_lag": "The logarithm of how many places lead it, in the scan or in votes if fewer",
    },
    segments="windows",
)
def _of_scan(places: PlaceCandidates) -> Matrix:
    found = np.sort(places.scan_cost[: places.scanned])
    better = np.searchsorted(found, places.scan_cost[places.row])
    # A wrong octave can spoil the whole scan and leave most windows right.
    votes = places.anchors.votes
    voted = np.sort(votes[votes > 0])
    stronger = np.where(votes > 0, len(voted) - np.searchsorted(voted, votes, "right"), better)
    lags = np.log1p([better, np.minimum(better, stronger)])
    return np.transpose([places.row < places.scanned, *lags])


@measures(
    {
        "outline_error": "The mean error of the song's PAA, unwarped, over the hum's spread",
        "outline_correlation": "The correlation of the hum's PAA and the song's",
        "spread_ratio": "Octaves by which the hum's spread of pitch exceeds the song's",
        "spread_error": "Octaves between the hum's spread of pitch and the song's",
        "outline_lag": "The outline's error less the least that any place has",
    },
    segments="windows",
)
def _of_outlines(places: PlaceCandidates) -> Matrix:
    error, correlation, spread = compare_outlines(places.heard.hum, places.songs, places.anchors).T
    return np.column_stack([error, correlation, spread, np.abs(spread), error - error.min()])


@measures(
    {
        "rough_cost": "The mean cost of a frame in the rough alignment",
        "rough_total": "The rough alignment's mean cost times the hum's seconds",
        "rough_opening": "1 if the rough alignment begins where the song does",
    },
    segments="windows",
)
def _of_rough_alignment(places: PlaceCandidates) -> Matrix:
    cost, opening = places.rough.cost, np.abs(places.rough.start) < START_SLACK
    return np.transpose([cost, cost * places.heard.hum.seconds, opening])


@measures(
    {
        "rough_order": "How many places of the same song align better, roughly",
        "rough_lag": "The logarithm of how many places align better, roughly, three a song at most",
        "opening_lag": "For a song's opening, the same among openings alone",
    },
    segments="windows",
)
def _of_rough_order(places: PlaceCandidates) -> Matrix:
    cost, order = places.rough.cost, np.empty(len(places))
    rows = np.lexsort((cost, places.label))
    order[rows] = np.arange(len(rows)) - np.searchsorted(places.label[rows], places.label[rows])
    # A recording has several lines and repeats its chorus. All those copies are one rival.
    rivals, opening = order < 3, places.measure("rough_opening") > 0
    better = np.searchsorted(np.sort(cost[rivals]), cost)
    among_openings = np.searchsorted(np.sort(cost[rivals & opening]), cost)
    return np.transpose([order, *np.log1p([better, np.where(opening, among_openings, FAR_BEHIND)])])


VERIFIED = {
    "evidence": "The network's evidence for each aligned note, added up",
    "align_cost": "The cost of the alignment of notes, for each second of the hum",
    "align_total": "The whole cost of the alignment of notes",
    "melody_error": "Mean semitones between a sung note and the song's, in its neighbours' key",
    "key_error": "Mean semitones between a sung note and the song's, in one key throughout",
    "rhythm_error": "The mean log ratio of a note's sung and written length, at the local tempo",
    "tempo": "Octaves between the hum's tempo and the song's",
    "unaligned_start": "Seconds of sound that are left out at the hum's start",
    "unaligned_end": "Seconds of sound that are left out at the hum's end",
    "opening": "1 if the hum begins on the song's first note",
    "rest_before": "Seconds of rest before the first aligned note, at most a half",
}


@measures(VERIFIED, segments="windows")
def _of_alignment(places: PlaceCandidates) -> Matrix:
    return np.transpose([places.verdicts.measures[name] for name in VERIFIED])


# The measures that have a better direction: 1 if more is better, and -1 if less is. Training keeps
# their curves monotone, even where overlapping measures would let one curve undo another.
DIRECTIONS = dict.fromkeys([*VERIFIED, "rough_cost", "rough_total", "no_uds0.7_edit"], -1)
DIRECTIONS |= dict.fromkeys(["evidence", "opening", "rest_before"], 1)
