"""The two hum benchmarks: their catalogues, and their hums with pitch tracked once."""

import csv
import hashlib
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gemdb
from bench import synthetic
from bench.common import corpora
from gemdb.audio import decode, mains, pitch
from gemdb.audio.hum import RATE
from gemdb.audio.query import read_query

NAMES = {"mir": "MIR-QBSH", "ioacas": "IOACAS"}


class CorpusHum(NamedTuple):
    corpus: str
    path: Path
    song: str
    singer: str
    track: gemdb.PitchTrack


def catalogue(path: Path, corpus: Sequence[str], *, songs: int = 0) -> gemdb.Database:
    """These corpora's songs and the Essen tunes, filled up to `songs` with synthetic ones."""
    db = gemdb.open(path)
    db.add([corpora() / "songs" / folder for folder in (*corpus, "essen")])
    if songs > len(db):
        db.add(synthetic.songs(songs - len(db)))
    return db


@cache
def recordings(corpus: str) -> list[CorpusHum]:
    folder = corpora() / "hums"
    with open(folder / f"{corpus}.csv", newline="") as table:
        rows = list(csv.DictReader(table))
    paths = [folder / row["query"] for row in rows]
    return [
        CorpusHum(corpus, path, row["song"], row["singer"], track)
        for path, row, track in zip(paths, rows, _tracks(paths), strict=True)
    ]


def _tracks(paths: list[Path]) -> list[gemdb.PitchTrack]:
    """Tracking takes minutes, so its results are kept until its code or its input changes."""
    code = b"".join(Path(module.__file__).read_bytes() for module in (decode, mains, pitch))
    digest = hashlib.sha256(code + repr(paths).encode()).hexdigest()[:16]
    kept = Path(tempfile.gettempdir()) / f"gemdb-tracks-{digest}.npz"
    if not kept.exists():
        with ThreadPoolExecutor(2) as pool:
            tracks = pool.map(read_query, paths)
            np.savez(kept, *([t.pitches, t.loudness, t.confidence] for t in tracks))
    with np.load(kept) as arrays:
        return [gemdb.PitchTrack(track[0], RATE, *track[1:]) for track in arrays.values()]
