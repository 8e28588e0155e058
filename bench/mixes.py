"""How often a hum finds a recording, by gemdb's melody network and by Melodia.

Melodia's rows need essentia, and the instrumentals need FluidSynth: see docs/recordings.md.
"""

import importlib.util
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

import gemdb
from bench import mix_data
from bench.common import heading, parser, row
from bench.hum_data import catalogue
from bench.mix_data import MixBenchmark
from gemdb.audio import recording
from gemdb.audio.decode import RATE, decode, resample
from gemdb.audio.query import read_query
from gemdb.audio.transcribe import transcribe
from gemdb.music.melody import midi_of

LAST_RANK = 20
MELODIA_RATE, MELODIA_HOP = 44_100, 128  # Its defaults.

Transcriber = Callable[[Path], gemdb.Song]


def by_gemdb(file: Path) -> gemdb.Song:
    return recording.song_of_recording(str(file), file.name)


def by_melodia(file: Path) -> gemdb.Song:
    """Melodia's pitch, cut into notes by `transcribe`. It is kept, since it takes minutes."""
    kept = Path(tempfile.gettempdir()) / "gemdb-mixes" / f"{file.stem}.melodia.npy"
    if not kept.exists():
        from essentia import standard

        sound = standard.EqualLoudness()(resample(decode(file), MELODIA_RATE))
        kept.parent.mkdir(exist_ok=True)
        np.save(kept, standard.PredominantPitchMelodia()(sound)[0])
    track = gemdb.PitchTrack(midi_of(np.load(kept)), MELODIA_RATE / MELODIA_HOP)
    return gemdb.Song(file.stem, transcribe(track))


def songs_of(files: Iterable[Path], transcriber: Transcriber = by_gemdb) -> list[gemdb.Song]:
    """The songs of those recordings that are not refused."""
    songs = []
    for file in files:
        with suppress(gemdb.InputError):
            songs.append(transcriber(file))
    return songs


def mean_reciprocal_rank(db: gemdb.Database, benchmark: MixBenchmark) -> float:
    total, read = 0.0, cache(read_query)
    for query, song, _ in benchmark.queries:
        tune = benchmark.tunes.get(song)
        others = {other for other, its in benchmark.tunes.items() if its == tune} - {song}
        with suppress(gemdb.InputError):
            matches = db.search(read(query), LAST_RANK + len(others))
            ids = [match.song.id for match in matches if match.song.id not in others][:LAST_RANK]
            total += 1 / (ids.index(song) + 1) if song in ids else 0
    return total / len(benchmark.queries)


def accuracy(benchmarks: dict[str, MixBenchmark], transcribers: dict[str, Transcriber]) -> None:
    heading("recordings", "songs", "queries", *(f"MRR, {name}" for name in transcribers))
    with catalogue(["mir"]) as db:
        for name, benchmark in benchmarks.items():
            scores = []
            for transcriber in transcribers.values():
                songs = songs_of(benchmark.recordings.values(), transcriber)
                db.add(songs)
                scores.append(mean_reciprocal_rank(db, benchmark))
                db.remove([song.id for song in songs])
            row(name, len(benchmark.recordings), len(benchmark.queries), *scores)


def speed(files: list[Path]) -> None:
    heading("released song", "times real time, on one core", "decoding alone")
    by_gemdb(files[0])  # Loads the network and the kernels.
    for file in files:
        start = time.process_time()
        seconds = len(decode(file).samples) / RATE
        decoded = time.process_time()
        by_gemdb(file)
        row(file.name, seconds / (time.process_time() - decoded), seconds / (decoded - start))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["accuracy", "speed"])
    args = options.parse_args()
    benchmarks = {"studio": mix_data.studio(2 if args.quick else 40)}
    transcribers: dict[str, Transcriber] = {"gemdb": by_gemdb}
    if not args.quick:
        benchmarks["karaoke"] = mix_data.karaoke()
        if shutil.which("fluidsynth") and mix_data.TEST_FONT.exists():
            benchmarks["instrumentals"] = mix_data.instrumentals(4)
        if importlib.util.find_spec("essentia"):
            transcribers["Melodia"] = by_melodia
    if args.only in (None, "accuracy"):
        accuracy(benchmarks, transcribers)
    if args.only in (None, "speed"):
        speed(list(benchmarks["studio"].recordings.values()))


if __name__ == "__main__":
    main()
