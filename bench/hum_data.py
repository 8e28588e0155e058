"""The two hum benchmarks: their catalogues, and their hums with pitch tracked once."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gemdb
from bench import synthetic
from bench.common import corpora, hum_files, scratch
from gemdb.audio import decode, pitch
from gemdb.audio.pitch import FRAME_RATE
from gemdb.audio.query import Query, read_query
from gemdb.lab.examples import Example

NAMES = {"mir": "MIR-QBSH", "ioacas": "IOACAS"}
TUNING_STEP = {"mir": 12, "ioacas": 4}  # The papers' presets are tuned on every 12th or 4th hum.


class CorpusHum(NamedTuple):
    corpus: str
    path: Path
    song: str
    singer: str
    track: gemdb.PitchTrack


@contextmanager
def catalogue(
    names: Sequence[str], *, songs: int = 0, keep: Path | None = None
) -> Iterator[gemdb.Database]:
    """The named corpora's songs and the Essen tunes, filled up to `songs` with synthetic ones.

    The database is temporary, unless `keep` is a path for it.
    """
    with scratch() as folder, gemdb.open(keep or folder / "songs.gem") as db:
        db.add([corpora() / "songs" / name for name in (*names, "essen")])
        if songs > len(db):
            db.add(synthetic.songs(songs - len(db)))
        yield db


@cache
def recordings(corpus: str) -> list[CorpusHum]:
    """The hums of "mir" or "ioacas", with their pitch tracks."""
    examples = hum_files(corpus)
    tracks = _tracks([example.query for example in examples])
    return [CorpusHum(corpus, *one, track) for one, track in zip(examples, tracks, strict=True)]


def tuning_split(corpus: str) -> tuple[list[Example], list[Example]]:
    """A corpus's pitch tracks: those that the papers' presets are tuned on, and the others."""
    examples, step = [Example(h.track, h.song) for h in recordings(corpus)], TUNING_STEP[corpus]
    return examples[::step], [example for at, example in enumerate(examples) if at % step]


def rank_of(db: gemdb.Database, query: Query, song: str, k: int) -> float:
    """Where `search` lists `song`, from 1. Infinity if not in the first `k`, or if it refuses."""
    try:
        return rank_in(db.search(query, k), song)
    except gemdb.InputError:
        return np.inf


def rank_in(matches: gemdb.Matches, song: str) -> float:
    return next((rank for rank, match in enumerate(matches, 1) if match.song.id == song), np.inf)


def _tracks(paths: list[Path]) -> list[gemdb.PitchTrack]:
    """Tracking takes minutes, so its results are kept until its code or its input changes."""
    code = b"".join(Path(module.__file__).read_bytes() for module in (decode, pitch))
    digest = hashlib.sha256(code + repr(paths).encode()).hexdigest()[:16]
    kept = Path(tempfile.gettempdir()) / f"gemdb-tracks-{digest}.npz"
    if not kept.exists():
        with ThreadPoolExecutor(2) as pool:
            tracks = pool.map(read_query, paths)
            np.savez(kept, *([t.pitches, t.loudness, t.confidence] for t in tracks))
    with np.load(kept) as arrays:
        return [gemdb.PitchTrack(track[0], FRAME_RATE, *track[1:]) for track in arrays.values()]
