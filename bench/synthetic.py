"""Synthetic songs, to fill large catalogues: a Markov chain fitted to melodies that nobody hummed.

A note is its pitch above the tune's last note, and its length against the tune's usual one. The
next note is drawn from what follows, anywhere in the real melodies, the same three pitches and two
lengths. So the songs keep to a key and a metre, and are full of real tunes' turns of phrase.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.common import corpora, hum_files
from gemdb import Melody, Song
from gemdb.music.read import read_songs

FEWEST_NOTES, MOST_NOTES = 60, 72
BATCH = 5000
# Songs go at the pace that people hum at, so that tempo doesn't tell them from the hummed ones.
USUAL_SECONDS, PACE_SPREAD = 0.33, 0.25


class Chain(NamedTuple):
    """Every note of the real melodies, with an entry in each array but `openings`.

    The notes that end the same context as note `i` are `peer_count[i]` entries of `peers`, from
    `first[i]` on. `openings` are the tunes' first notes.
    """

    pitch: NDArray[np.float32]
    until_next: NDArray[np.float32]
    duration: NDArray[np.float32]
    following: NDArray[np.int64]  # After a tune's last note comes its first.
    openings: NDArray[np.int64]
    peers: NDArray[np.int64]
    first: NDArray[np.int64]
    peer_count: NDArray[np.int64]


def songs(count: int, seed: int = 0) -> Iterator[Song]:
    """The first `count` songs of a seed's endless series."""
    chain, random = _chain(), np.random.default_rng(seed)
    for done in range(0, count, BATCH):
        walk = np.empty((MOST_NOTES, BATCH), np.int64)
        walk[0] = random.choice(chain.openings, BATCH)
        for step in range(1, MOST_NOTES):
            at = walk[step - 1]
            peer = chain.peers[chain.first[at] + random.integers(chain.peer_count[at])]
            walk[step] = chain.following[peer]
        pace = USUAL_SECONDS * random.lognormal(0, PACE_SPREAD, (BATCH, 1))
        pitches = np.clip(chain.pitch[walk.T] + random.integers(57, 69, (BATCH, 1)), 0, 127)
        until_next, durations = chain.until_next[walk.T] * pace, chain.duration[walk.T] * pace
        onsets = until_next.cumsum(axis=1) - until_next
        sizes = random.integers(FEWEST_NOTES, MOST_NOTES + 1, BATCH)
        for row, size in enumerate(sizes[: count - done].tolist()):
            melody = Melody(pitches[row, :size], durations[row, :size], onsets[row, :size])
            yield Song(f"synthetic-{seed}-{done + row}", melody)


def _unhummed() -> Iterator[Melody]:
    hummed = {hum.answer for hum in hum_files("ioacas")}
    for folder in ("essen", "ioacas"):
        for path in sorted((corpora() / "songs" / folder).iterdir()):
            if path.stem not in hummed:
                yield read_songs(path.read_bytes(), path.name).songs[0].melody


@cache
def _chain() -> Chain:
    tunes = []
    for melody in _unhummed():
        until_next = np.diff(melody.onsets, append=np.float32(melody.seconds))
        usual = np.median(until_next)
        until_next = np.clip(until_next / usual, 0.1, 12)
        duration = np.minimum(melody.durations / usual, until_next)
        tunes.append([melody.pitches - melody.pitches[-1], until_next, duration])
    pitch, until_next, duration = np.concatenate(tunes, axis=1)
    ends = np.cumsum([len(tune[0]) for tune in tunes])
    openings = np.concatenate([[0], ends[:-1]])
    following = np.arange(1, len(pitch) + 1)
    following[ends - 1] = openings
    before = np.argsort(following)
    length = np.round(2 * np.log2(until_next)) + 0.0
    context = np.transpose([pitch, pitch[before], pitch[before[before]], length, length[before]])
    _, kind, count = np.unique(context, axis=0, return_inverse=True, return_counts=True)
    first = np.cumsum(count) - count
    peers = np.argsort(kind, kind="stable")
    return Chain(pitch, until_next, duration, following, openings, peers, first[kind], count[kind])
