"""Knowing a tune again by its notes and its title, wherever in whichever file it now stands."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from difflib import SequenceMatcher
from enum import IntEnum
from functools import lru_cache
from itertools import chain, product
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import xxhash

from gemdb.music.melody import Song
from gemdb.music.score import title_from_name
from gemdb.songs.keywords import fold

COMPARED_NOTES = 256  # A tune's opening is enough to tell it from another.
GRAM_NOTES = 6  # Unrelated tunes seldom share this many notes in a row.
SHORT_NOTES = 48  # In a tune as short as this, one changed note spoils many of its n-grams.
TELLING_GRAMS = 20  # Tunes that share this many different n-grams do not do so by chance.
HINTING_SHARE = 0.15  # With this share of n-grams in common, it is worth aligning two tunes.
MOST_CANDIDATES = 10  # That a `GramIndex` gives for one tune.
MOST_PAIRS = 400  # Up to this many pairs are all compared. Of more, a `GramIndex` picks some.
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


class Closeness(IntEnum):
    """How surely one tune is another."""

    NONE = 0
    SIMILAR = 1  # It may be an edit, or else another version.
    NEAR = 2  # At most its title, its key and a few notes differ.
    EXACT = 3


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

    def closeness(self, other: "Fingerprint") -> Closeness:
        if self.digest == other.digest:
            return Closeness.EXACT if self.is_exactly(other) else Closeness.NEAR
        if _similarity(self, other) < 1:
            return Closeness.NONE
        return Closeness.NEAR if _similarity(self, other, NEARLY_EQUAL) > 1 else Closeness.SIMILAR


#: Of a tune that is yet to be read.
UNKNOWN = Fingerprint("", b"", b"")


class GramIndex:
    """Finds, among many `tunes`, the few that are worth comparing with another."""

    def __init__(self, tunes: Iterable[Fingerprint]):
        self._positions: dict[bytes, list[int]] = defaultdict(list)
        for position, tune in enumerate(tunes):
            for key in (tune.digest, *_grams(tune.pitches, any_key=True)):
                self._positions[key].append(position)

    def candidates(self, wanted: Fingerprint) -> list[int]:
        """The positions of the tunes that share the most n-grams with `wanted`, if enough."""
        if not self._positions:
            return []
        keys = wanted.digest, *_grams(wanted.pitches, any_key=True)
        shared = Counter(chain.from_iterable(self._positions.get(key, ()) for key in keys))
        least = min(HINTING_SHARE * len(keys), TELLING_GRAMS)
        return [at for at, count in shared.most_common(MOST_CANDIDATES) if count >= least]


def pair_up(old: Mapping[int, Fingerprint], new: Mapping[int, Fingerprint]) -> dict[int, int]:
    """For each of the `new` tunes that is one of the `old`, the key of that one.

    Tunes that are unchanged are paired first, then those with the same notes, and then the rest,
    the closest first.
    """
    pairs: dict[int, int] = {}
    old, new = dict(old), dict(new)

    def pair(candidates: Iterable[tuple[int, int]]) -> None:
        for new_key, old_key in candidates:
            if new_key in new and old_key in old:
                pairs[new_key] = old_key
                del new[new_key], old[old_key]

    def groups(trait: Callable[[Fingerprint], Hashable]) -> Iterable[tuple[list[int], list[int]]]:
        keys: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, tunes in enumerate((new, old)):
            for key, tune in tunes.items():
                keys[trait(tune)][side].append(key)
        return keys.values()

    for trait in attrgetter("title", "digest"), attrgetter("digest"):
        for new_keys, old_keys in groups(trait):
            pair(zip(new_keys, old_keys, strict=False))
    compared: set[tuple[int, int]] = set()
    for new_keys, old_keys in (*groups(attrgetter("title")), (list(new), list(old))):
        if len(new_keys) * len(old_keys) <= MOST_PAIRS:
            compared.update(product(new_keys, old_keys))
        else:
            index = GramIndex(old[key] for key in old_keys)
            compared.update((a, old_keys[at]) for a in new_keys for at in index.candidates(new[a]))
    ranks = {
        (a, b): (closeness, _similarity(new[a], old[b]))
        for a, b in sorted(compared)
        if (closeness := new[a].closeness(old[b]))
    }
    pair(sorted(ranks, key=ranks.__getitem__, reverse=True))
    return pairs


@lru_cache(maxsize=4096)
def _similarity(a: Fingerprint, b: Fingerprint, threshold: Threshold | None = None) -> float:
    """How alike two tunes are: over 1 if they pass the threshold, and 1 if one is in the other.

    By default, the threshold is the one that suits their titles.
    """
    titled = UNDER_ONE_TITLE if a.title == b.title else NEARLY_EQUAL
    threshold = threshold or (titled if a.title and b.title else WITHOUT_A_TITLE)
    first, second = _grams(a.pitches, any_key=True), _grams(b.pitches, any_key=True)
    shared = len(first & second)
    is_telling, is_hinting = shared >= TELLING_GRAMS, shared >= HINTING_SHARE * len(first)
    if a.title != b.title and not is_telling:  # Scales and the like are the same in every key.
        first, second = _grams(a.pitches, any_key=False), _grams(b.pitches, any_key=False)
        shared = len(first & second)
    similarity = shared / max(len(first), len(second), 1) / threshold.grams
    if is_telling and shared >= NEARLY_EQUAL.grams * min(len(first), len(second)):
        similarity = max(similarity, 1)
    is_short = max(len(a.pitches), len(b.pitches)) <= SHORT_NOTES
    if is_telling or is_hinting or is_short or a.title == b.title != "":  # Aligning is slow.
        matcher = SequenceMatcher(None, a.pitches, b.pitches, autojunk=False)
        if matcher.quick_ratio() >= threshold.notes:  # An upper bound on the ratio.
            similarity = max(similarity, matcher.ratio() / threshold.notes)
    return similarity


@lru_cache(maxsize=4096)
def _grams(pitches: bytes, *, any_key: bool) -> frozenset[bytes]:
    """Every stretch of `GRAM_NOTES` notes, as its intervals or as its pitches."""
    steps = np.diff(np.frombuffer(pitches, np.uint8)).tobytes() if any_key else pitches
    size = GRAM_NOTES - any_key
    return frozenset(steps[first : first + size] for first in range(len(steps) - size + 1))
