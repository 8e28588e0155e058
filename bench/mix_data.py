"""The recordings of the mix benchmarks, and which of them the melody network must never hear."""

import csv
import hashlib
import pickle
import subprocess
import tempfile
import wave
import zlib
from collections.abc import Callable, Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import symusic
from numpy.typing import NDArray

import gemdb
from bench.common import corpora, hum_files, scratch
from gemdb.audio import lines, notes, salience, spectrogram
from gemdb.audio.decode import RATE, SUFFIXES, Audio, decode, open_recording
from gemdb.audio.recording import read_recording
from gemdb.audio.simulate import simulate_track
from gemdb.lab.examples import Example, read_examples
from gemdb.music.read import read_songs

FONTS = Path("/usr/share/sounds")  # Where Debian's packages put their sound fonts.
TEST_FONT = FONTS / "sf2" / "TimGM6mb.sf2"
READINGS = Path("/usr/share/pocketsphinx/test/data")  # Real speech, from pocketsphinx-testdata.
SYNTHESIS_RATE = 22_050
QUERY_SECONDS = 12.0
SPOKEN_TEXT = Path(__file__).parents[1] / "LICENSE"
KEPT = Path(tempfile.gettempdir()) / "gemdb-mixes"  # For what takes minutes to make.


def karaoke_tunes() -> dict[str, str]:
    """The tune of each karaoke recording."""
    with open(corpora() / "mixes" / "karaoke.csv", encoding="utf-8", newline="") as file:
        return {row["song"]: row["tune"] for row in csv.DictReader(file)}


def karaoke_file(song: str, part: str) -> Path:
    """The "voice.opus", "band.opus" or "pitch" of a karaoke recording."""
    return corpora() / "mixes" / "karaoke" / f"{song}.{part}"


def karaoke_sound(song: str, part: str) -> NDArray[np.float32]:
    """The "voice" or the "band" of a karaoke recording.

    It is clipped as a player would clip it. FFmpeg decodes a tenth of a second of one voice at
    thousands of times full scale, which would be nearly all of its RMS.
    """
    return np.clip(decode(karaoke_file(song, f"{part}.opus")).samples, -1, 1)


def sung_queries() -> list[Example]:
    """Clips of one singer's voice, each with another singer's recording of the same words."""
    return read_examples(corpora() / "mixes" / "sung.csv")


def training_karaoke() -> list[str]:
    """The karaoke recordings of the tunes that no query asks for."""
    tunes = karaoke_tunes()
    asked = {tunes[query.answer] for query in sung_queries()}
    return [song for song, tune in tunes.items() if tune not in asked]


def arrangement_files(*, held_out: bool) -> list[Path]:
    """Every third of the hobbyists' arrangements if `held_out`, and else all the other files."""
    files = sorted((corpora() / "arrangements" / "full").glob("*.mid"))
    tested = [file for file in files if file.name.startswith("web-")][::3]
    return tested if held_out else [file for file in files if file not in tested]


def melody_file(arrangement: Path) -> Path:
    """The file with only the track that the arrangement's author named as its melody."""
    return arrangement.parents[1] / "melody" / arrangement.name


def split_hums(corpus: str, *, held_out: bool) -> list[Example]:
    """The hums of half the singers of "mir" or "ioacas": those tested on, or those trained on."""
    return [hum for hum in hum_files(corpus) if zlib.crc32(hum.singer.encode()) % 2 == held_out]


def synthesise(midi: Path, font: Path, rate: int, *, effects: bool) -> NDArray[np.float32]:
    """Play a MIDI file with FluidSynth, with or without reverb and chorus. Shape (2, samples)."""
    with scratch() as folder:
        switch = str(int(effects))
        options = ["-niq", "-r", str(rate), "-R", switch, "-C", switch, "-T", "raw", "-O", "float"]
        command = ["fluidsynth", *options, "-F", folder / "sound", font, midi]
        subprocess.run(command, check=True, capture_output=True)
        return np.fromfile(folder / "sound", np.float32).reshape(-1, 2).T


class MixBenchmark(NamedTuple):
    """Recordings by their songs' ids, and queries for them.

    `tunes` names the tune of each song that shares one. In a rank, the others of it are skipped.
    """

    recordings: dict[str, Path]
    queries: list[Example]
    tunes: dict[str, str]


def karaoke() -> MixBenchmark:
    """Each voice and its band at equal RMS, to be found by other singers' voices."""

    def mix(song: str) -> NDArray[np.float32]:
        parts = [karaoke_sound(song, part) for part in ("voice", "band")]
        return sum(part[: min(map(len, parts))] / part.std() for part in parts)[None]

    tunes = karaoke_tunes()
    return MixBenchmark({song: _kept(song, RATE, mix) for song in tunes}, sung_queries(), tunes)


def studio(each: int) -> MixBenchmark:
    """The released songs, and `each` simulated hums from the chart of each."""
    folder = corpora() / "mixes" / "studio"
    recordings = {file.stem: file for file in sorted(folder.iterdir()) if file.suffix in SUFFIXES}
    charts = {song: folder / f"{song}.txt" for song in recordings}
    return MixBenchmark(recordings, _hums(charts, each), {})


def instrumentals(each: int, step: int = 1) -> MixBenchmark:
    """Every `step`th held-out arrangement in the held-out sound font, and `each` hums of each."""
    files = {file.stem: file for file in arrangement_files(held_out=True)[::step]}

    def play(song: str) -> NDArray[np.float32]:
        return synthesise(files[song], TEST_FONT, SYNTHESIS_RATE, effects=True)

    recordings = {song: _kept(song, SYNTHESIS_RATE, play) for song in files}
    melodies = {song: melody_file(file) for song, file in files.items()}
    return MixBenchmark(recordings, _hums(melodies, each), {})


def transcribed(files: Iterable[Path]) -> list[gemdb.Song]:
    """The songs of those recordings that are not refused, with the files' stems for ids.

    They are kept until the network or the code around it changes.
    """
    sources = [Path(module.__file__) for module in (lines, notes, salience, spectrogram)]
    code = b"".join(source.read_bytes() for source in (*sources, salience.NETWORK))
    folder = KEPT / hashlib.sha256(code).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    songs = []
    for file in files:
        kept = folder / f"{file.parent.name} {file.name}.pickle"
        if not kept.exists():
            try:
                found = read_recording(str(file), file.name).songs
            except gemdb.InputError:
                found = []
            kept.write_bytes(pickle.dumps(found))
        songs += pickle.loads(kept.read_bytes())
    return songs


def _hums(scores: dict[str, Path], each: int) -> list[Example]:
    """Hums from anywhere in each score: out of tune, and in another key and tempo."""
    hums: list[Example] = []
    for song, file in scores.items():
        melody = read_songs(file.read_bytes(), file.name).songs[0].melody
        for seed in range(len(hums), len(hums) + each):
            hums.append(Example(simulate_track(melody, seed=seed, seconds=QUERY_SECONDS), song))
    return hums


def _kept(song: str, rate: int, make: Callable[[str], NDArray[np.float32]]) -> Path:
    """A WAV file of the channels that `make` gives. It is kept, since synthesis takes minutes."""
    path = KEPT / f"{song}.wav"
    if not path.exists():
        sound = make(song)
        path.parent.mkdir(exist_ok=True)
        with wave.open(str(unfinished := path.with_suffix(".part")), "wb") as file:
            file.setparams((len(sound), 2, rate, 0, "NONE", ""))
            file.writeframes((sound.T * (30_000 / np.abs(sound).max())).astype("<i2").tobytes())
        unfinished.replace(path)
    return path


def accompanied(hum: Path, backing: str, decibels: float, seed: int) -> Audio:
    """A hum that is `decibels` louder than a "guitar" or a "radio" behind it.

    The guitar strums chords in the held-out font. The radio plays one of the released songs.
    """
    random, samples = np.random.default_rng(seed), decode(hum).samples
    behind = _backings(backing)[seed % len(_backings(backing))]
    behind = behind[random.integers(len(behind) - len(samples)) :][: len(samples)]
    return Audio(samples / samples.std() + behind / behind.std() / 10 ** (decibels / 20), RATE)


@cache
def _backings(kind: str) -> list[NDArray[np.float32]]:
    if kind == "radio":
        return [decode(file).samples for file in studio(0).recordings.values()]
    guitar, beat = symusic.Track(program=25), 240  # A steel-string guitar, in eighth notes.
    for strum in range(240):
        root, third = [(40, 4), (45, 4), (42, 3), (47, 4), (43, 4), (45, 3)][strum // 8 % 6]
        for string, step in enumerate((0, 7, 12, 12 + third, 19, 24)):
            onset, velocity = strum * beat + 8 * string, 70 if strum % 2 else 95
            guitar.notes.append(symusic.Note(onset, beat, root + step, velocity))
    score = symusic.Score(2 * beat)
    score.tracks.append(guitar)
    return [_played(score)[0]]


def without_melody() -> dict[str, list[Path]]:
    """Recordings that nobody could hum, by their kind. The network has heard none of the voices."""
    readers = [np.concatenate([decode(file).samples for file in sorted(READINGS.glob("*/*.wav"))])]
    with scratch() as folder:
        for voice in ("en-us", "en+f3", "de+m3"):
            command = ["espeak-ng", "-v", voice, "-w", folder / "talk.wav", "-f", SPOKEN_TEXT]
            subprocess.run(command, check=True, capture_output=True)
            with open_recording(folder / "talk.wav") as talk:
                readers.append(np.concatenate(list(islice(talk.blocks, 15)), axis=1)[0])
    scores = (symusic.Score(file).to("second") for file in arrangement_files(held_out=True))
    beats = [
        score for score in scores if sum(len(t.notes) for t in score.tracks if t.is_drum) > 900
    ]

    def drums(number: int) -> NDArray[np.float32]:
        score = beats[number].clip(30, 70).shift_time(-30)
        score.tracks = [track for track in score.tracks if track.is_drum]
        return _played(score.to("tick"))

    def rap(number: int) -> NDArray[np.float32]:
        talk = readers[number % len(readers)]
        beat = np.resize(drums(number)[0], len(talk))
        return (talk / talk.std() + beat / beat.std())[None]

    makers = {"speech": lambda number: readers[number][None], "rap": rap, "drum loops": drums}
    counts = {"speech": len(readers), "rap": 8, "drum loops": 8}
    return {
        kind: [
            _kept(f"{kind} {n}", RATE, lambda _, n=n, make=make: make(n))
            for n in range(counts[kind])
        ]
        for kind, make in makers.items()
    }


def _played(score: symusic.Score) -> NDArray[np.float32]:
    with scratch() as folder:
        score.dump_midi(folder / "score.mid")
        return synthesise(folder / "score.mid", TEST_FONT, RATE, effects=True)
