"""Versions: songs that are the same tune, in any key or tempo.

A song's own windows are looked up in the index, as a hum's are. The songs with the most hits are
then compared with it in full, by `gemdb.songs.likeness`.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import line_of, line_owner, owner_of, song_number_of
from gemdb.music.melody import Lines, Song
from gemdb.music.windows import STRIDE, song_windows
from gemdb.songs.likeness import COMPARED_LINES, SAME_TUNE, Floats32, Tunes, are_sung
from gemdb.songs.search.matches import Match, Matches
from gemdb.songs.search.windows import SMALL_CATALOGUE, STEP_CHARGE
from gemdb.songs.snapshot import Owners, Snapshot, WindowSearch

Numbers = NDArray[np.int64]

SONGS_A_TUNE = 3  # A grouped search asks for this many songs for each tune that it lacks.
SONGS_AT_ONCE = 250  # In `duplicates`. Their windows are enough for the index to work in bulk.
PART = 1 / 1.6  # A song with less than this share of another's music is only a part of it.
HALF_VOTE = 40.0  # The distance in the index at which a hit's vote is halved.


class Reach(NamedTuple):
    """How widely to look for the versions of a song."""

    windows: int  # To look up for each of its lines.
    hits: int  # To keep for each window.
    pages: float  # To read for each window in a small catalogue. It grows with a root of the size.
    songs: int  # With the most votes, to compare in full.


# A written version shares many of a song's windows exactly, so a few of them find it. A recording's
# windows are only near its score's, and many are wrong.
WRITTEN_REACH = Reach(windows=36, hits=8, pages=3.2, songs=6)
SUNG_REACH = Reach(windows=200, hits=32, pages=16, songs=40)
ONE_SONG_REACH = Reach(windows=400, hits=100, pages=32, songs=400)


def versions_of(snapshot: Snapshot, id: str) -> list[Song]:
    """The other songs that are the same tune as the one with this `id`, the most alike first."""
    numbers, reach = np.array([snapshot.number(id)]), ONE_SONG_REACH
    while True:
        pairs = _likely_pairs(snapshot, *_read(snapshot, numbers), reach)
        likeness, _ = _compared(snapshot, pairs)
        order = np.lexsort((pairs[:, 1], -likeness))
        found = pairs[order[likeness[order] >= SAME_TUNE], 1]
        if 2 * len(found) < reach.hits:  # So few cannot have crowded other versions out.
            return snapshot.songs(found.tolist())
        reach = reach._replace(hits=4 * reach.hits, songs=4 * reach.songs)


def duplicates_in(
    snapshot: Snapshot, progress: Callable[[int, int], object] | None = None
) -> list[list[Song]]:
    """Every group of songs that are one tune, the largest first, each in the order of adding."""
    numbers = np.unique(song_number_of(snapshot.remembered(_compared_owners)))
    links: list[_Link] = []
    for first in range(0, len(numbers), SONGS_AT_ONCE):
        some = numbers[first : first + SONGS_AT_ONCE]
        links += _links(snapshot, some)
        if progress is not None:
            progress(first + len(some), len(numbers))
    groups = _groups(links)
    groups.sort(key=lambda group: (-len(group), group[0]))
    songs = iter(snapshot.songs([number for group in groups for number in group]))
    return [[next(songs) for _ in group] for group in groups]


def best_tunes(best_songs: Callable[[int], Matches], k: int) -> Matches:
    """The best match of each of `k` tunes, with the tune's other matches as its `versions`.

    `best_songs(count)` gives the matches of up to `count` songs, best first.
    """
    count = k * SONGS_A_TUNE
    while True:
        matches = best_songs(count)
        tunes = _by_tune(matches, k)
        if len(tunes) == k or len(matches) < count:
            firsts = (replace(first, versions=tuple(others)) for first, *others in tunes)
            return Matches(firsts, matches.stats)
        count *= SONGS_A_TUNE


def _by_tune(matches: Matches, k: int) -> list[list[Match]]:
    """The matches of the first `k` tunes. Each joins the best match that is its tune."""
    if not matches:
        return []
    tunes, left = Tunes.of([match.song for match in matches]), np.arange(len(matches))
    found: list[list[Match]] = []
    while len(left) and len(found) < k:
        best, left = left[0], left[1:]
        same = tunes.likeness(np.column_stack([np.full_like(left, best), left])) >= SAME_TUNE
        found.append([matches[at] for at in (best, *left[same])])
        left = left[~same]
    return found


class _Link(NamedTuple):
    """Two songs that are one tune, by their numbers, and how much music each has."""

    likeness: float
    short: int
    long: int
    short_size: float
    long_size: float

    @property
    def is_part(self) -> bool:
        return self.short_size < PART * self.long_size


def _links(snapshot: Snapshot, numbers: Numbers) -> Iterator[_Link]:
    """The links from the songs with these `numbers` to their versions."""
    owners, lines = _read(snapshot, numbers)
    sung = are_sung(lines)
    for some, reach in (owners[~sung], WRITTEN_REACH), (owners[sung], SUNG_REACH):
        if len(some):
            pairs = _likely_pairs(snapshot, some, snapshot.lines(some), reach)
            pairs = np.unique(np.sort(pairs), axis=0)
            likeness, sizes = _compared(snapshot, pairs)
            for at in np.flatnonzero(likeness >= SAME_TUNE):
                order = sizes[at].argsort()
                yield _Link(likeness[at], *pairs[at, order].tolist(), *sizes[at, order])


def _groups(links: list[_Link]) -> list[list[int]]:
    """Join linked songs into groups, each in rising order.

    Two parts of a medley are different tunes. So a song is not joined to a part of it if its group
    has such a part already. Whole songs are joined first, and then the parts that are most alike.
    """
    size: dict[int, float] = {}
    for link in links:
        size[link.short], size[link.long] = link.short_size, link.long_size
    group_of = {song: [song] for song in size}
    for link in sorted(links, key=lambda link: (link.is_part, -link.likeness, link)):
        group, other = group_of[link.long], group_of[link.short]
        has_part = link.is_part and min(map(size.__getitem__, group)) < PART * link.long_size
        if group is not other and not has_part:
            small, large = sorted((group, other), key=len)
            large += small
            group_of.update(dict.fromkeys(small, large))
    return [sorted(group) for song, group in group_of.items() if song == group[0] and group[1:]]


def _likely_pairs(snapshot: Snapshot, owners: Owners, lines: Lines, reach: Reach) -> Numbers:
    """Rows of a song that owns some of `lines`, and another song that its windows vote for."""
    line, windows = _some_windows(lines, reach.windows)
    pages = round(reach.pages * max(snapshot.note_count / SMALL_CATALOGUE, 1) ** 0.2)
    search = WindowSearch(windows, None, reach.hits, STEP_CHARGE, pages, None)
    hits = snapshot.nearest_windows(search)
    own, other, weights = owners[line[hits.row]], owner_of(hits.id), _votes(hits.row, hits.distance)

    # A pair is written as one number with two digits in this base, to add up its votes.
    base = int(max(own.max(initial=0), other.max(initial=0))) + 1
    own, other = song_number_of(own), song_number_of(other)
    pairs, position = np.unique((own * base + other)[own != other], return_inverse=True)
    votes = np.bincount(position, weights[own != other], len(pairs))
    own, other = np.divmod(pairs[np.lexsort((-votes, pairs // base))], base)
    rank = np.arange(len(own)) - np.searchsorted(own, own)
    return np.column_stack([own, other])[rank < reach.songs]


def _votes(row: Numbers, distance: NDArray[np.number]) -> NDArray[np.float64]:
    """A near hit counts for more, and the hits of a common window for less."""
    near = 0.5 ** (distance / HALF_VOTE)
    return near / np.sqrt(np.bincount(row, near)[row])


def _some_windows(lines: Lines, wanted: int) -> tuple[Numbers, NDArray[np.uint8]]:
    """Up to `wanted` windows from all along each line: the position of the line, and the values.

    The index has a window only at every `STRIDE`-th run. So windows are taken in groups of that
    many neighbours, one of which begins where an indexed window of the other version does.
    """
    windows = song_windows(lines, stride=1)
    groups = -(-np.bincount(windows.line)[windows.line] // STRIDE)
    group = (np.arange(len(windows.line)) - np.searchsorted(windows.line, windows.line)) // STRIDE
    kept = group * (wanted // STRIDE) % groups < wanted // STRIDE  # Evenly spaced.
    return windows.line[kept], windows.values[kept]


def _compared(snapshot: Snapshot, pairs: Numbers) -> tuple[Floats32, Floats32]:
    """The likeness of each pair of song numbers, and the `Tunes.sizes` of its two songs."""
    if not len(pairs):
        return np.zeros(0, np.float32), np.zeros((0, 2), np.float32)
    numbers = np.unique(pairs)
    owners, lines = _read(snapshot, numbers)
    firsts = np.append(np.searchsorted(song_number_of(owners), numbers), len(owners))
    tunes, positions = Tunes.of_lines(lines, firsts), np.searchsorted(numbers, pairs)
    return tunes.likeness(positions), tunes.sizes()[positions]


def _read(snapshot: Snapshot, numbers: Numbers) -> tuple[Owners, Lines]:
    """The lines that are compared of the songs with these `numbers`, and their owners."""
    every = snapshot.remembered(_compared_owners)
    possible = line_owner(numbers[:, None], np.arange(COMPARED_LINES)).ravel()
    owners = possible[every.take(np.searchsorted(every, possible), mode="clip") == possible]
    return owners, snapshot.lines(owners)


def _compared_owners(snapshot: Snapshot) -> Owners:
    owners = snapshot.owners()
    return owners[line_of(owners) < COMPARED_LINES]
