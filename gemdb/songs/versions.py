"""Versions: songs that are the same tune, in any key or tempo."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gemdb.music.melody import Song
from gemdb.songs.search.matches import Match, Matches

SONGS_A_TUNE = 3  # A grouped search asks for this many songs for each tune that it still lacks.


def same_tune(first: Song, second: Song) -> bool:
    """Whether two songs are versions of one tune."""
    return np.array_equal(np.diff(first.melody.pitches), np.diff(second.melody.pitches))


def best_tunes(best_songs: Callable[[int], Matches], k: int) -> Matches:
    """The best match of each of `k` tunes, with the tune's other matches as its `versions`.

    `best_songs(count)` gives the matches of up to `count` songs, best first.
    """
    count = k * SONGS_A_TUNE
    while True:
        matches = best_songs(count)
        tunes: list[list[Match]] = []
        for match in matches:
            tune = next((tune for tune in tunes if same_tune(tune[0].song, match.song)), None)
            if tune is None:
                tunes.append([match])
            else:
                tune.append(match)
        if len(tunes) >= k or len(matches) < count:
            firsts = (replace(first, versions=tuple(others)) for first, *others in tunes[:k])
            return Matches(firsts, matches.stats)
        count *= SONGS_A_TUNE
