"""Knowing a tune again by its notes and its title, wherever in whichever file it now stands."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
import xxhash

from gemdb.music.melody import Song
from gemdb.music.score import title_from_name
from gemdb.songs.keywords import fold

COMPARED_NOTES = 256  # A tune's opening is enough to tell it from another.
GRAM_NOTES = 6  # Unrelated tunes seldom share this many notes in a row.
SHORT_NOTES = 48  # In a tune as short as this, one changed note spoils many of its n-grams.
MOST_PAIRS = 1_000_000  # Beyond this, tunes with different titles are not compared.
# Titles that say nothing about which tune it is.
_NO_TITLE = re.compile(
    r"(untitled|unknown|unnamed|no name|no title|gan ainm|track|song|tune)?[ \d]*"
)


class Threshold(NamedTuple):
    """Two tunes are one if this share of their `notes` agree in order, or of their n-`grams`."""

    notes: float
    grams: float


# Unrelated tunes in one key agree in about half of their notes, and in next to no n-grams.
UNDER_ONE_TITLE = Threshold(notes=0.7, grams=0.3)
WITHOUT_A_TITLE = Threshold(notes=0.85, grams=0.6)
# For a tune under another title or in another file. Two settings of a tune seldom come so close.
NEARLY_EQUAL = Threshold(notes=0.9, grams=0.85)


class Fingerprint(NamedTuple):
    """What a file says that a tune is.

    `title` is folded, and empty if the file gives none. `digest` is a hash of the melody, and
    `pitches` are its first ones, a byte each.
    """

    title: str
    digest: bytes
    pitches: bytes

    @classmethod
    def of(cls, song: Song, file_name: str) -> "Fingerprint":
        title = fold(song.title)
        stand_ins = song.id, title_from_name(os.path.splitext(file_name)[0])
        if song.title in stand_ins or _NO_TITLE.fullmatch(title):
            title = ""
        melody = song.melody
        digest = xxhash.xxh3_64_digest(melody.pitches.tobytes() + melody.onsets.tobytes())
        return cls(title, digest, np.rint(melody.pitches[:COMPARED_NOTES]).astype("u1").tobytes())

    def is_exactly(self, other: "Fingerprint") -> bool:
        """Whether the notes are the same, and the titles too unless one of the two has none."""
        return self.digest == other.digest and len({self.title, other.title} - {""}) < 2

    def is_nearly(self, other: "Fingerprint") -> bool:
        """Whether the titles are the same, and at most a few notes differ."""
        return self.title == other.title != "" and _likeness(self, other, NEARLY_EQUAL) >= 1


#: Of a tune that format 1 knew, until its file is read again.
UNKNOWN = Fingerprint("", b"", b"")


def pair_up(old: Mapping[int, Fingerprint], new: Mapping[int, Fingerprint]) -> dict[int, int]:
    """For each of the `new` tunes that is one of the `old`, the key of that one.

    Tunes that are unchanged are paired first. Then come those with the same title and similar
    notes, those with the same notes, and those with very similar notes.
    """
    pairs: dict[int, int] = {}
    old, new = dict(old), dict(new)

    def pair_within(group: Callable[[Fingerprint], Hashable], threshold: Threshold | None) -> None:
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, tunes in enumerate((new, old)):
            for key, tune in tunes.items():
                groups[group(tune)][side].append(key)
        for new_keys, old_keys in groups.values():
            if threshold is None:
                found = list(zip(new_keys, old_keys, strict=False))
            elif len(new_keys) * len(old_keys) <= MOST_PAIRS:
                likeness = {
                    (a, b): _likeness(new[a], old[b], threshold)
                    for a, b in product(new_keys, old_keys)
                }
                alike = [pair for pair, value in likeness.items() if value >= 1]
                found = sorted(alike, key=likeness.__getitem__, reverse=True)
            else:
                found = []
            for new_key, old_key in found:
                if new_key in new and old_key in old:
                    pairs[new_key] = old_key
                    del new[new_key], old[old_key]

    pair_within(lambda tune: (tune.title, tune.digest), None)
    pair_within(lambda tune: tune.title or object(), UNDER_ONE_TITLE)
    pair_within(lambda tune: tune.digest, None)
    pair_within(lambda tune: None, WITHOUT_A_TITLE)
    return pairs


def _likeness(a: Fingerprint, b: Fingerprint, threshold: Threshold) -> float:
    """How alike two tunes are, where 1 is just at the threshold.

    A tune may have changed its key or its title, but not both: scales and the like are the same
    in every key.
    """
    any_key = a.title == b.title
    if a.title and b.title and not any_key:
        threshold = NEARLY_EQUAL
    first, second = _grams(a.pitches, any_key), _grams(b.pitches, any_key)
    likeness = len(first & second) / max(len(first), len(second), 1) / threshold.grams
    if (a.title and any_key) or max(len(a.pitches), len(b.pitches)) <= SHORT_NOTES:
        matcher = SequenceMatcher(None, a.pitches, b.pitches, autojunk=False)
        if matcher.quick_ratio() >= threshold.notes:  # An upper bound on the ratio.
            likeness = max(likeness, matcher.ratio() / threshold.notes)
    return likeness


@lru_cache(maxsize=4096)
def _grams(pitches: bytes, any_key: bool) -> frozenset[bytes]:
    """Every stretch of `GRAM_NOTES` notes, as its intervals or as its pitches."""
    steps = np.diff(np.frombuffer(pitches, np.uint8)).tobytes() if any_key else pitches
    size = GRAM_NOTES - any_key
    return frozenset(steps[first : first + size] for first in range(len(steps) - size + 1))
