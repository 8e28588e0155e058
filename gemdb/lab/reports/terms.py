"""What the words in a report mean, for a reader who has not read the docs."""

from collections.abc import Iterable
from typing import NamedTuple

from gemdb.songs.search.stages import KEYWORD
from gemdb.songs.search.windows import SKIM, VOTES

# The stages of an index, as its statistics name them.
R_TREE, TRANSFORMED, ENVELOPE, LDTW = "r-tree", "transformed envelope", "envelope distance", "ldtw"
PAGE_BOXES = "page boxes"
# The lower bounds that a report shows, though they are not stages of a query.
PAGE_BOX, KEOGH, BOTH_WAYS = "page box", "Keogh's transform", ", both ways"


class Terms(NamedTuple):
    """The part of a report that says what some of its words mean."""

    meanings: dict[str, str]


_UNITS = {
    "windows": "Short stretches of a hum, a song or a recording.",
    "pages": "Groups of similar segments, which are read or skipped together.",
    "segments": "What an index holds: series, or the windows or phrases of songs.",
    "places": "Where in a song the query may lie. A song can have many.",
    "phrases": "Stretches of a song, about as long as a hum.",
    "lines": "The melodies of songs. Most songs have one.",
}
_STAGES = {
    KEYWORD: "Keeps the songs that have the keyword and the fields that were asked for.",
    "hum windows": "Cuts the hum into windows. The index's counts are summed over them.",
    R_TREE: "Skips the pages that a tree of boxes puts too far away, or that exceed the budget.",
    PAGE_BOXES: "Skips each page whose own range of values is too far from the query.",
    TRANSFORMED: "Compares a few averages (PAA) of a candidate with those of the query's envelope.",
    ENVELOPE: "Compares each value with the envelope, the band that the query can warp to fill.",
    LDTW: "Computes the true distance, with time warped a little, and keeps the nearest.",
    SKIM: "Compares the whole hum with a sketch of every line, and keeps those that fit best.",
    VOTES: "Turns the hits, the windows that were found, into places.",
    "contour scan": "Compares the typed ups and downs with every line, and keeps the nearest.",
    "phrase scan": "Takes every phrase as a candidate.",
    "statistical filters": "Drop candidates by one quick measure at a time.",
    "boosted filter": "Drops candidates by a weighted vote of several tests.",
    "verifier": "Aligns the query with each remaining place, note by note, and scores it.",
    "ranking": "Orders the remaining candidates, and keeps the best.",
}
_OTHER_STAGE = "A stage of the pipeline, which drops the candidates that fail its tests."
_MEANINGS = _UNITS | {
    "run": "A note with its repeats. Search looks up windows of a few runs.",
    "length": "The values in a segment, for each channel.",
    "radius": "How many values earlier or later one may be matched, when time is warped.",
    "frames": "How many averages (PAA) stand for a segment, all channels together, in quick tests.",
    "page_size": "The most segments in a page, which is read or skipped as a whole.",
    "tail": "New segments that are not yet sorted into pages.",
    "fill": "The share of the pages' room that is used.",
    "overlap": "The share of pairs of pages whose ranges meet. Less lets more be skipped.",
    "removed": "The share of segments that were removed, and stay until gemdb compact.",
    PAGE_BOX: "From the query to the range of values of the segment's whole page.",
    KEOGH: "From each frame's highest and lowest envelope value. It is shown only to compare.",
    TRANSFORMED: "From each frame's mean of the query's envelope (Zhu and Shasha).",
    ENVELOPE: "From every value of the query's envelope (LB_Keogh).",
    "both ways": "The larger of that bound, and the same with query and segment exchanged.",
    "ms": "Milliseconds of processor time for one query.",
    "bytes": "The size of the index, for each series.",
    "pages read": "The share of the pages that a query could not skip.",
    "pass PAA": "The share of the series that the quick test on frames could not rule out.",
    "reach LDTW": "The share of the series whose true distance had to be computed.",
    "same answers": "The share of the neighbours that the present radius finds too.",
    "page_budget": "The most pages of the index that are read for each short window of a hum.",
    "confidence": "The chance that this is the tune of the query.",
    "where": "The minutes and seconds of the song that match.",
    "measure": "One number that says something about how the query fits a song.",
    "points": "What a measure's value adds to the score. Only differences between songs matter.",
    "lead": "The first song's points less the other's.",
    "sung off by": "Semitones above the song's note, once the query is moved to the song's key.",
    "evidence": "How much a sung note sounds like the song's. Compare one note's with another's.",
}


def terms(*words: str) -> Terms:
    """The meanings of these `words`."""
    return Terms({word: _MEANINGS[word] for word in words})


def stage_terms(stages: Iterable[str], units: Iterable[str]) -> Terms:
    """What each of the `stages` does, and what the `units` are in which they count."""
    meanings = {stage: _STAGES.get(stage, _OTHER_STAGE) for stage in stages}
    return Terms(meanings | {unit: _UNITS[unit] for unit in units if unit in _UNITS})
