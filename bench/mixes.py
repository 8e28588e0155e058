"""How often a hum finds a recording, by gemdb's melody network and by Melodia.

Some rows need other programs, and are left out without them: see docs/benchmarks/hums.md.
"""

import importlib.util
import shutil
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gemdb
from bench import mix_data
from bench.adding import peak_memory
from bench.common import cpu_timed, heading, hum_files, parser, row, scratch
from bench.hum_data import NAMES, catalogue, rank_of
from bench.mix_data import MixBenchmark, transcribed
from gemdb.audio.decode import RATE, decode, resample
from gemdb.audio.query import read_query
from gemdb.audio.transcribe import transcribe
from gemdb.lab.examples import Example
from gemdb.music.melody import midi_of

PARTS = ("accuracy", "speed", "long", "others", "queries")
LAST_RANK = 20
MELODIA_RATE, MELODIA_HOP = 44_100, 128  # Its defaults.

Transcriber = Callable[[Iterable[Path]], list[gemdb.Song]]


def by_melodia(files: Iterable[Path]) -> list[gemdb.Song]:
    """Melodia's pitch, cut into notes by `transcribe`."""
    songs = []
    for file in files:
        track = gemdb.PitchTrack(midi_of(_melodia_hz(file)), MELODIA_RATE / MELODIA_HOP)
        with suppress(gemdb.InputError):
            songs.append(gemdb.Song(file.stem, transcribe(track)))
    return songs


def _melodia_hz(file: Path) -> NDArray[np.float32]:
    """It is kept, since it takes minutes."""
    kept = mix_data.KEPT / f"{file.stem}.melodia.npy"
    if not kept.exists():
        from essentia import standard

        sound = standard.EqualLoudness()(resample(decode(file), MELODIA_RATE))
        kept.parent.mkdir(exist_ok=True)
        np.save(kept, standard.PredominantPitchMelodia()(sound)[0])
    return np.load(kept)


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


def accuracy(benchmarks: dict[str, MixBenchmark], for_melodia: Container[str]) -> None:
    heading("recordings", "songs", "queries", "MRR", "MRR, Melodia")
    with catalogue(["mir"]) as db:

        def score(benchmark: MixBenchmark, transcriber: Transcriber) -> float:
            added = db.add(transcriber(benchmark.recordings.values())).added
            found = mean_reciprocal_rank(db, benchmark)
            db.remove(added)
            return found

        for name, benchmark in benchmarks.items():
            sizes = len(benchmark.recordings), len(benchmark.queries)
            melodia = score(benchmark, by_melodia) if name in for_melodia else ""
            row(name, *sizes, score(benchmark, transcribed), melodia)


def speed(files: list[Path]) -> None:
    heading("released song", "times real time, on one core")
    with catalogue([]) as db:
        db.add(hum_files("mir")[0].query)  # Loads the network and the kernels.
        for file in files:
            row(file.name, len(decode(file).samples) / RATE / cpu_timed(db.add, file)[0])


def long_mix(files: list[Path]) -> None:
    """MP3 files that are joined end to end are one long recording."""
    heading("minutes of a mix", "notes", "peak of memory, MB")
    songs = b"".join(file.read_bytes() for file in files if file.suffix == ".mp3")
    for copies in (2, 29):
        with scratch() as folder, gemdb.open(folder / "songs.gem") as db:
            (folder / "mix.mp3").write_bytes(songs * copies)
            with peak_memory() as peak:
                db.add(folder / "mix.mp3")
            melody = db["mix"].melody
            row(round(melody.seconds / 60), len(melody), round(peak[0] / 1e6))


def other_recordings(benchmarks: dict[str, MixBenchmark], hums: int) -> None:
    """What has no melody should be refused, and no recording should take a hum from its song."""
    heading("recordings", "files", "refused")
    kinds = {name: [*benchmark.recordings.values()] for name, benchmark in benchmarks.items()}
    songs = []
    for kind, files in (kinds | mix_data.without_melody()).items():
        songs += (added := transcribed(files))
        row(kind, len(files), len(files) - len(added))
    heading("hums", "queries", "MRR", f"MRR with those {len(songs)} recordings added")
    for corpus, name in NAMES.items():
        queries = _some(mix_data.split_hums(corpus, held_out=True), hums)
        benchmark = MixBenchmark({}, [q._replace(query=read_query(q.query)) for q in queries], {})
        with catalogue([corpus]) as db:
            before = mean_reciprocal_rank(db, benchmark)
            db.add(songs)
            row(name, len(queries), before, mean_reciprocal_rank(db, benchmark))


def accompanied_queries(count: int) -> None:
    heading("hums over", "queries", "MRR")
    hums = _some(mix_data.split_hums("mir", held_out=True), count)
    with catalogue(["mir"]) as db:
        for backing, decibels in (("guitar", 0), ("guitar", -5), ("radio", 3)):
            ranks = []
            for seed, (file, song, _) in enumerate(hums):
                audio = mix_data.accompanied(file, backing, decibels, seed)
                ranks.append(rank_of(db, audio, song, LAST_RANK))
            row(f"a {backing}, at {decibels:+} dB", len(hums), np.mean(1 / np.array(ranks)))


def _some(examples: list[Example], count: int) -> list[Example]:
    return examples[:: max(len(examples) // count, 1)][:count]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=PARTS)
    args = options.parse_args()
    hums = 4 if args.quick else 1000 if args.full else 100
    benchmarks = {"studio": mix_data.studio(2 if args.quick else 40)}
    released = list(benchmarks["studio"].recordings.values())
    samples: dict[str, MixBenchmark] = {}
    parts = {
        "accuracy": lambda: accuracy(benchmarks | samples, for_melodia),
        "speed": lambda: speed(released),
    }
    if not args.quick:
        parts["long"] = lambda: long_mix(released)
        benchmarks["karaoke"] = mix_data.karaoke()
        if shutil.which("fluidsynth") and mix_data.TEST_FONT.exists():
            benchmarks["instrumentals"] = mix_data.instrumentals(4)
            samples["every fourth instrumental"] = mix_data.instrumentals(8, step=4)
            parts["queries"] = lambda: accompanied_queries(hums // 2)
            if shutil.which("espeak-ng") and mix_data.READINGS.exists():
                parts["others"] = lambda: other_recordings(benchmarks, 2 * hums)
    for_melodia = {*benchmarks, *samples} if importlib.util.find_spec("essentia") else set()
    if not args.full:
        for_melodia -= {*benchmarks} if args.quick else {"instrumentals"}  # They take 11 minutes.
    for name in [args.only] if args.only else parts:
        if name not in parts:
            options.error(f"{name} needs the programs in docs/benchmarks/hums.md, and no --quick")
        parts[name]()


if __name__ == "__main__":
    main()
