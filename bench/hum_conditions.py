"""Hum search on MIR-QBSH recordings that are spoiled, shortened or turned into whistles."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

import gemdb
from bench.common import heading, parser, row
from bench.hum_data import CorpusHum, catalogue, recordings
from gemdb.audio.decode import decode
from gemdb.audio.hum import hum_of_track
from gemdb.music.melody import hz_of

RATE = 16_000
Sound = NDArray[np.floating]
Spoiler = Callable[[Sound, CorpusHum, np.random.Generator], Sound]


def mixed(sound: Sound, other: Sound, decibels: float) -> Sound:
    return sound + other * sound.std() / other.std() / 10 ** (decibels / 20)


def white_noise(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    return mixed(sound, random.normal(size=len(sound)), 10)


def pink_noise(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    spectrum = np.fft.rfft(random.normal(size=len(sound)))
    spectrum /= np.sqrt(np.maximum(np.fft.rfftfreq(len(sound), 1 / RATE), 40))
    return mixed(sound, np.fft.irfft(spectrum, len(sound)), 10)


def mains(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    hz = random.choice([50, 60]) + random.uniform(-0.1, 0.1)
    phase = 2 * np.pi * hz * np.arange(len(sound)) / RATE
    return mixed(sound, sum(np.sin(n * phase + random.uniform(0, 7)) / n for n in range(1, 6)), 10)


def echo(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    time = np.arange(RATE // 2) / RATE
    response = random.normal(size=len(time)) * 1000 ** (-time / 0.5) * (time > 0.005)
    response /= np.linalg.norm(response)
    response[0] = 1
    size = len(sound) + len(response)
    return np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size), size)


def quiet(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    return np.round(sound / np.abs(sound).max() * 10 ** (-50 / 20) * 32768) / 32768


def silence(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    padded = np.pad(sound - sound.mean(), 5 * RATE)
    return padded + random.normal(0, sound.std() / 100, len(padded))


def whistle(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
    """The singer's own pitch and loudness, as a breathy sine around 1,400 Hz."""
    sung, time = hum_of_track(hum.track), np.arange(len(sound)) / RATE
    pitch = np.interp(time, sung.time, sung.pitch - np.median(sung.pitch) + 89)
    level = np.interp(time, sung.time, 10 ** (sung.loudness / 20) * (sung.weight > 0), 0, 0)
    tone = level * np.sin(2 * np.pi * np.cumsum(hz_of(pitch)) / RATE)
    return mixed(tone, random.normal(size=len(tone)), 25)


def first(seconds: float) -> Spoiler:
    def cut(sound: Sound, hum: CorpusHum, random: np.random.Generator) -> Sound:
        return sound[: int((hum_of_track(hum.track).time[0] + seconds) * RATE)]

    return cut


CONDITIONS: dict[str, Spoiler] = {
    "as recorded, 8 s": lambda sound, hum, random: sound,
    "white noise at 10 dB SNR": white_noise,
    "pink noise at 10 dB SNR": pink_noise,
    "mains hum at 10 dB SNR": mains,
    "room echo, RT60 0.5 s, as loud as the voice": echo,
    "peak at -50 dB, 16 bits": quiet,
    "5 s of silence on each side": silence,
    "turned into a whistle": whistle,
    "the first 5 s of hum": first(5),
    "the first 3 s of hum": first(3),
}


def wrong_keyword(db: gemdb.Database, hums: Sequence[CorpusHum]) -> None:
    """How often a search that is narrowed to one wrong song gives a good match."""
    songs = sorted({hum.song for hum in hums})
    wrong = dict(zip(songs, np.roll(songs, 1).tolist(), strict=True))
    good = [db.search(hum.track, keyword=wrong[hum.song]).good for hum in hums]
    heading("a keyword that names another song", "good matches")
    row(f"{len(hums)} hums", f"{np.mean(good):.1%}")


def main() -> None:
    args = parser(__doc__).parse_args()
    hums = recordings("mir")[:: 1 if args.full else 100 if args.quick else 9]
    sounds = [decode(hum.path).samples for hum in hums]
    random = np.random.default_rng(0)
    heading(f"{len(hums)} hums", "MRR", "top 1", "top 10")
    with catalogue(["mir"]) as db:
        for name, spoil in CONDITIONS.items():
            examples = [
                (gemdb.Audio(spoil(sound, hum, random), RATE), hum.song)
                for sound, hum in zip(sounds, hums, strict=True)
            ]
            found = gemdb.evaluate(db, examples)
            row(name, *(f"{share:.3f}" for share in (found.mrr, found.top(1), found.top(10))))
        wrong_keyword(db, hums)


if __name__ == "__main__":
    main()
