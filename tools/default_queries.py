"""The catalogues and queries that the default pipeline is trained and tested on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

import gemdb
from bench import mix_data
from bench.common import corpora
from bench.hum_data import NAMES, CorpusHum
from gemdb.audio.pitch import FRAME_RATE
from gemdb.audio.query import read_query
from gemdb.audio.simulate import simulate_track
from gemdb.audio.transcribe import transcribe
from gemdb.matching.verifier.values import Heard
from gemdb.music.typed import RhythmlessMelody
from gemdb.songs.search.queries import hear

SHORT = int(4 * FRAME_RATE)  # Frames in the benchmarks of short hums.
# Every MIR-QBSH hum begins at its song's start, and real users' hums do not. The other corpora
# count double, so that the network does not learn to prefer the start.
WEIGHTS = {"mir": 1.0, "ioacas": 2.0, "karaoke": 2.0}
TWINS = {"davidson_3": "Kenshin_5"}  # One tune, which the karaoke table lists as two.
HUMS_AN_INSTRUMENTAL = 6
TAKES = 4  # Hums of each MIR-QBSH song that are transcribed, and stand for recordings of it.
# Queries that are made from the songs that nobody hummed, or from nothing.
SIMULATED, TYPED, DULL = 800, 1200, 200


class TrainingQuery(NamedTuple):
    """A recording, or a query that was made in the way that `kind` names.

    `catalogue` names the database to search in. `song` is the right answer, or empty if there is
    none, and `skipped` are songs that count as neither right nor wrong. `corpus`, `singer` and
    `tune` place the query in the grid, and `seed` fixes every random choice about it. `heard` is
    None if a search refuses the query.
    """

    heard: Heard | None
    kind: str
    catalogue: str
    song: str
    corpus: str
    singer: str
    tune: str
    seed: int
    skipped: tuple[str, ...] = ()

    @property
    def weight(self) -> float:
        """How much the query counts in training."""
        return WEIGHTS.get(self.corpus, 1.0)


def takes_of(hums: Sequence[CorpusHum]) -> dict[str, list[CorpusHum]]:
    """For each MIR-QBSH song, the hums of it that are transcribed as songs."""
    by_song = defaultdict(list)
    for hum in hums:
        if hum.corpus == "mir":
            by_song[hum.song].append(hum)
    return {song: own[:: -(-len(own) // TAKES)] for song, own in by_song.items()}


def catalogues(hums: Sequence[CorpusHum]) -> dict[str, list]:
    """What to add to each database. Transcribed lines are both right and wrong answers in them."""
    mir, ioacas, essen = (corpora() / "songs" / name for name in (*NAMES, "essen"))
    karaoke = mix_data.transcribed(mix_data.karaoke().recordings.values())
    played, takes = mix_data.transcribed(mix_data.instrumentals(0).recordings.values()), []
    for hum in (hum for own in takes_of(hums).values() for hum in own):
        takes.append(gemdb.Song(str(hum.path), transcribe(hum.track)))
    return {
        "mir": [mir, essen],
        "ioacas": [ioacas, essen],
        "karaoke": [mir, essen, *karaoke],
        "instrumentals": [mir, essen, *played],
        "mixed": [mir, ioacas, essen, *karaoke],
        "takes": [essen, *karaoke, *takes],
    }


def hummed(hums: Sequence[CorpusHum]) -> Iterator[TrainingQuery]:
    """Each hum, and for many of them a part, the bare pitch labels, or a search among takes."""
    takes = takes_of(hums)
    for seed, hum in enumerate(hums):
        random, about = np.random.default_rng(seed), (hum.corpus, hum.singer, hum.song, seed)
        yield TrainingQuery(_heard(hum.track), "whole", hum.corpus, hum.song, *about)
        for _ in range(2 if hum.corpus == "ioacas" else random.random() < 0.4):
            yield TrainingQuery(_heard(_part(hum.track, random)), "part", "mixed", hum.song, *about)
        if hum.corpus == "ioacas":
            continue
        for kind, frames in ("first 4 s", slice(SHORT)), ("last 4 s", slice(-SHORT, None)):
            if seed % 2 == 0:
                yield TrainingQuery(_heard(_cut(hum.track, frames)), kind, "mir", hum.song, *about)
        if random.random() < 0.1:
            labels = _heard(read_query(hum.path.with_suffix(".pv")))
            yield TrainingQuery(labels, "pitch labels", "mixed", hum.song, *about)
        others = [str(take.path) for take in takes[hum.song] if take.singer != hum.singer]
        if others and random.random() < 0.35:
            song = str(random.choice(others))
            skipped = tuple({str(take.path) for take in takes[hum.song]} - {song})
            part = _heard(_part(hum.track, random))
            yield TrainingQuery(part, "among takes", "takes", song, *about, skipped)


def sung(clips: Sequence[CorpusHum]) -> Iterator[TrainingQuery]:
    """Each clip of a karaoke singer, and a part of it, with another's recording as its answer."""
    tunes = {song: TWINS.get(tune, tune) for song, tune in mix_data.karaoke_tunes().items()}
    for seed, clip in enumerate(clips):
        tune = tunes[clip.song]
        skipped = tuple(song for song in tunes if tunes[song] == tune and song != clip.song)
        about = "karaoke", clip.song, "karaoke", clip.singer, tune, seed, skipped
        yield TrainingQuery(_heard(clip.track), "whole", *about)
        yield TrainingQuery(_heard(_part(clip.track, np.random.default_rng(seed))), "part", *about)


def of_instrumentals(db: gemdb.Database) -> Iterator[TrainingQuery]:
    """Simulated hums of the tunes whose synthesised arrangements were transcribed for `db`."""
    for seed, (track, song, _) in enumerate(mix_data.instrumentals(HUMS_AN_INSTRUMENTAL).queries):
        if song in db:
            about = "instrumentals", song, "instrumentals", str(seed), song, seed
            yield TrainingQuery(_heard(track), "whole", *about)


def made_up(db: gemdb.Database) -> Iterator[TrainingQuery]:
    """Simulated hums and typed notes of any of the songs of `db`, and queries that say little."""
    songs = [song for song in db if not (song.melody.pitches % 1).any()]
    for seed in range(SIMULATED + TYPED + DULL):
        random = np.random.default_rng(seed)
        song = songs[random.integers(len(songs))]
        answer, melody = song.id, song.melody
        if seed < SIMULATED:
            start = 0.0 if random.random() < 0.3 else None
            seconds, kind = random.uniform(3, 12), "simulated"
            query = simulate_track(melody, seed=seed, seconds=seconds, start=start)
        elif seed < SIMULATED + TYPED:
            query = _typed(melody, random)
            kind = "typed, no rhythm" if isinstance(query, RhythmlessMelody) else "typed"
        else:
            answer, kind, query = "", "dull", _dull(random)
            if seed % 2:
                query = simulate_track(query, seed=seed, start=0.0)
        yield TrainingQuery(_heard(query), kind, "mixed", answer, "", str(seed), song.id, seed)


def _heard(query: gemdb.PitchTrack | gemdb.Melody) -> Heard | None:
    with suppress(gemdb.InputError):
        return hear(query)[0]
    return None


def _cut(track: gemdb.PitchTrack, frames: slice) -> gemdb.PitchTrack:
    loudness, confidence = track.loudness[frames], track.confidence[frames]
    return gemdb.PitchTrack(track.pitches[frames], track.rate, loudness, confidence)


def _part(track: gemdb.PitchTrack, random: np.random.Generator) -> gemdb.PitchTrack:
    """From 3 to 7 seconds of a recording, from anywhere in it."""
    size = min(int(random.uniform(3, 7) * FRAME_RATE), int(0.8 * len(track.pitches)))
    first = int(random.integers(len(track.pitches) - size))
    return _cut(track, slice(first, first + size))


def _typed(melody: gemdb.Melody, random: np.random.Generator) -> gemdb.Melody:
    """A few notes of a song, some of them wrong, with or without their rhythm."""
    count = min(int(random.integers(6, 25)), len(melody))
    first = int(random.integers(len(melody) - count + 1)) * (random.random() < 0.5)
    notes = slice(first, first + count)
    slips = random.choice([-2, -1, 1, 2], count) * (random.random(count) < 0.04)
    if random.random() < 0.6:
        return RhythmlessMelody(melody.pitches[notes] + slips)
    # Two printings of a tune often differ in a dotted note or in the length of a phrase's last.
    lengths = np.diff(melody.onsets, append=melody.seconds)[notes]
    lengths *= random.choice([0.5, 0.67, 1.5, 2], count) ** (random.random(count) < 0.1)
    return gemdb.Melody(melody.pitches[notes] + slips, lengths)


def _dull(random: np.random.Generator) -> gemdb.Melody:
    """One note, two notes in turn, or part of a scale. None of these is any song in particular."""
    count = int(random.integers(6, 16))
    scale = np.cumsum(np.resize(np.roll([2, 2, 1, 2, 2, 2, 1], random.integers(7)), 8))
    shapes = [0], [0, random.integers(1, 13)], [*scale, *scale[-2:0:-1]], [*-scale, *-scale[-2::-1]]
    pitches = 60 + np.resize(shapes[random.integers(len(shapes))], count)
    if random.random() < 0.5:
        return RhythmlessMelody(pitches)
    return gemdb.Melody(pitches, np.full(count, random.uniform(0.3, 0.8)))
