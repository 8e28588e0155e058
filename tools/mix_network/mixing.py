"""Labelled mixes for training. Each is made afresh, as a studio might produce it.

The numbers here are ranges to draw from. They are wide on purpose, and were not tuned.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft
from scipy.signal import lfilter

from gemdb.audio.decode import RATE
from gemdb.audio.spectrogram import BINS, STEP, STEP_RATE, WINDOW, magnitudes, network_input
from gemdb.dtw.jit import kernel
from tools.mix_network import band, singing
from tools.mix_network.band import rms
from tools.mix_network.material import Material, RecordedVoice
from tools.mix_network.singing import TICK, TICK_RATE, Take

FRAMES = 156  # 5 s.
SAMPLES = (FRAMES - 1) * STEP + WINDOW
SECONDS, TICKS = SAMPLES / RATE, SAMPLES // TICK
TIMES = (np.arange(FRAMES) * STEP + WINDOW // 2) / RATE
FOURIER_SIZE = 81_920  # The first size above `SAMPLES` that is fast to transform.
UNKNOWN = -1.0  # A label that is left out of the loss.

Sound = NDArray[np.float32]  # Shape (2, SAMPLES): the middle and the side.


class Mix(NamedTuple):
    """A sound and its labels for each frame. A pitch is 0 where there is none."""

    sound: Sound
    voice: NDArray[np.float64]
    lead: NDArray[np.float64]  # The voice, or the instrument with the tune if nobody sings.
    onsets: NDArray[np.float64]  # The seconds at which the lead's notes begin.
    spoken: bool = False


def example(material: Material, random: Generator) -> tuple[NDArray, ...]:
    """The network's input for a random mix, and each frame's voice, lead, onset and speech."""
    kinds = (_real_singer, _arranged_song, _instrumental, _speech, _no_melody)
    mix = kinds[random.choice(len(kinds), p=[0.27, 0.19, 0.48, 0.035, 0.025])](material, random)
    onset = np.zeros(FRAMES)
    if len(mix.onsets):
        onset = np.clip(1.5 - np.abs(TIMES[:, None] - mix.onsets).min(axis=1) * STEP_RATE, 0, 1)
    return _mastered(mix.sound, random), mix.voice, mix.lead, onset, np.full(FRAMES, mix.spoken)


def _real_singer(material: Material, random: Generator) -> Mix:
    """A passage that somebody really sang, over their own band or any other."""
    voice = _pick(material.hummers if random.random() < 0.25 else material.singers, random)
    if natural := random.random() < 0.65:
        shift = random.uniform(-3, 5)
        take = singing.passage(voice, TICKS, throat := 2 ** (shift / 12), shift, random)
        dry = _resampled(voice.samples, take.position[0], throat, SAMPLES)
    else:
        take = singing.passage(voice, TICKS, random.uniform(1, 1.8), random.uniform(-4, 8), random)
        dry = singing.sing(voice, take, throat := random.uniform(0.88, 1.2), random)
    if natural and voice.band is not None and random.random() < 0.45:
        backing = _widened(_resampled(voice.band, take.position[0], throat, SAMPLES), random)
    else:
        backing = _any_band(material, random)
    return _song(voice, take, dry, throat, backing, random)


def _arranged_song(material: Material, random: Generator) -> Mix:
    """An arrangement whose melody is sung, so that voice and band share their harmony and beat."""
    voices = _pick([material.hummers] + [material.speakers] * 3 + [material.singers] * 8, random)
    voice = _pick(voices, random)
    part = band.excerpt(_pick(material.pieces, random), SECONDS, random.uniform(-5, 5), random)
    melody = part.melody.copy()
    wanted = np.median(voice.notes.pitches) + random.uniform(-1, 6)
    melody["pitch"] += 12 * np.rint((wanted - np.median(melody["pitch"])) / 12)
    melody["pitch"] = np.clip(melody["pitch"], 38, 88)
    take = singing.perform(voice, melody, TICKS, random)
    dry = singing.sing(voice, take, throat := random.uniform(0.88, 1.2), random)
    backing = _accompaniment(material, part, random)
    return _song(voice, take, dry, throat, backing, random)


def _instrumental(material: Material, random: Generator) -> Mix:
    piece = _pick(material.pieces, random)
    if not piece.programs.any():  # Pieces for a band are drawn more often than those for piano.
        piece = _pick(material.pieces, random)
    part = band.excerpt(piece, SECONDS, random.uniform(-6, 5), random)
    programs = band.choose_programs(piece, 0.4, random)
    is_lead = part.notes["part"] == piece.lead
    lead = band.play(material, part.notes[is_lead], programs, SAMPLES, random, lead=piece.lead)
    backing = band.play(material, part.notes[~is_lead], programs, SAMPLES, random)
    note = part.melody[np.maximum(np.searchsorted(part.melody["onset"], TIMES) - 1, 0)]
    pitch = note["pitch"] * ((note["onset"] <= TIMES) & (note["end"] + 0.02 > TIMES))
    balance = 20 * np.log10(rms(lead[0]) / np.sqrt(np.mean(pitch > 0) + 0.05) / rms(backing[0]))
    lead *= _decibels(np.clip(balance + random.normal(-1, 2), -12, 8) - balance)
    sound = lead + backing
    if random.random() < 0.75:
        sound += _reverb(sound[0], random) * _decibels(random.uniform(-22, -5))
    voice = np.full(FRAMES, UNKNOWN if programs[piece.lead] in band.CHOIRS else 0.0)
    return Mix(sound, voice, pitch.astype(np.float64), part.melody["onset"])


def _speech(material: Material, random: Generator) -> Mix:
    """Talk, alone as in a podcast or over a band as in rap, with a wide or a flat intonation."""
    voice = _pick(material.speakers, random)
    if random.random() < 0.35:
        take = singing.passage(voice, TICKS, throat := 2 ** random.uniform(-0.3, 0.1), 0, random)
        dry = _resampled(voice.samples, take.position[0], throat, SAMPLES)
    else:
        take = singing.passage(voice, TICKS, random.uniform(0.85, 1.5), 0, random)
        intonation = (take.pitch - np.median(voice.notes.pitches)) * random.uniform(0.35, 1.1)
        middle = random.uniform(42, 60)
        take = take._replace(pitch=np.clip(middle + intonation, 34, 80) * (take.pitch > 0))
        dry = singing.sing(voice, take, throat := random.uniform(0.82, 1.1), random)
    backing = (
        _any_band(material, random) if (over_band := random.random() < 0.6) else _noise(random)
    )
    balance = random.uniform(-3, 12) if over_band else random.uniform(15, 50)
    sound = _song(voice, take, dry, throat, backing, random, balance).sound
    return Mix(sound, unknown := np.full(FRAMES, UNKNOWN), unknown, take.onsets, spoken=True)


def _no_melody(material: Material, random: Generator) -> Mix:
    """A band that waits for its singer, drums alone, or noise."""
    none, kind = np.zeros(FRAMES), random.random()
    if kind < 0.6:
        return Mix(_any_band(material, random), none, none + UNKNOWN, none[:0])
    sound = _drums(material, random) if kind < 0.85 else _noise(random)
    return Mix(sound + _reverb(sound[0], random) * _decibels(-15), none, none, none[:0])


def _song(
    voice: RecordedVoice,
    take: Take,
    dry: NDArray,
    throat: float,
    backing: Sound,
    random: Generator,
    balance: float | None = None,
) -> Mix:
    """Produce a voice as a studio would, and set it `balance` dB over the `backing`."""
    compressor = singing.levelling(voice, take, random.uniform(0, 0.8))
    compressor = np.repeat(compressor.astype(np.float32), TICK)
    sound = np.zeros((2, SAMPLES), np.float32)
    sound[0] = dry * compressor
    sound[1] = sound[0] * np.float32(random.normal(0, 0.4 if random.random() < 0.12 else 0.02))
    level = rms(sound[0])
    others = [(0.0, -9, 0)] * (random.random() < 0.25)  # A double, then backing voices.
    if balance is None and random.random() < 0.3:
        others += [(_harmony(take, random), -13, -3) for _ in range(random.integers(1, 3))]
    for shift, quietest, loudest in others:
        second = singing.second_take(take, shift, random)
        other = (
            singing.sing(voice, second, throat * random.uniform(0.93, 1.07), random) * compressor
        )
        other *= _decibels(random.uniform(quietest, loudest)) * np.float32(level / rms(other))
        sound += np.float32([[1], [random.uniform(-1, 1)]]) * other
    sound = _equalised(sound, random)
    if random.random() < 0.15:
        sound[0] = band.overdriven(sound[0], random.uniform(0.3, 1.5), cabinet=0)
    if random.random() < 0.2:
        delay = int(random.uniform(0.07, 0.45) * RATE)
        echo = sound[0, :-delay] * _decibels(random.uniform(-20, -8))
        sound[:, delay:] += np.float32([[1], [random.uniform(-1, 1)]]) * echo
    pitch = take.pitch[np.rint(TIMES * TICK_RATE).astype(np.int64)]
    sound /= np.float32(max(rms(sound[0]), 0.02) / np.sqrt(np.mean(pitch > 0) + 0.05))
    if balance is None:
        balance = random.uniform(8, 35) if random.random() < 0.1 else random.uniform(-9, 6)
    backing = _equalised(backing, random)
    backing *= _decibels(-balance) / np.float32(rms(backing[0]))
    if random.random() < 0.7:
        send = sound[0] + backing[0] * np.float32(random.uniform(0, 0.8))
        sound += _reverb(send, random) * _decibels(random.uniform(-20, -3))
    return Mix(sound + backing, pitch, pitch, take.onsets)


def _harmony(take: Take, random: Generator) -> NDArray[np.float64]:
    """Semitones from the lead to a backing voice, whose thirds and sixths vary with the note."""
    pair = _pick(
        [(3, 4), (3, 4), (-3, -4), (-3, -4), (5, 7), (-5, -7), (-8, -9), (12,), (-12,)], random
    )
    note = np.searchsorted(take.onsets, np.arange(TICKS) / TICK_RATE)
    return random.choice(pair, len(take.onsets) + 1)[note]


def _any_band(material: Material, random: Generator) -> Sound:
    if random.random() < 0.45:
        piece = _pick(material.pieces, random)
        part = band.excerpt(piece, SECONDS, random.uniform(-5, 5), random)
        return _accompaniment(material, part, random)
    sound = _karaoke_band(material, random)
    if random.random() < 0.3:
        more = _drums(material, random)
        sound += more * np.float32(random.uniform(0.3, 1.2) * rms(sound[0]) / rms(more[0]))
    return sound


def _karaoke_band(material: Material, random: Generator) -> Sound:
    recorded, speed = _pick(material.singers, random).band, 2 ** random.uniform(-0.4, 0.4)
    start = random.uniform(0, max(len(recorded) - SAMPLES * speed, 1))
    sound = _resampled(recorded, start, speed, SAMPLES)
    if random.random() < 0.2:
        sound = band.overdriven(sound, random.uniform(1, 5), cabinet=0.3)
    return _widened(sound, random)


def _accompaniment(material: Material, part: band.Excerpt, random: Generator) -> Sound:
    """The band of an excerpt. At times an instrument plays the melody along with the singer."""
    notes = (
        part.notes if random.random() < 0.12 else part.notes[part.notes["part"] != part.piece.lead]
    )
    programs = band.choose_programs(part.piece, 0.5, random)
    programs[np.isin(programs, band.CHOIRS) & (random.random() < 0.5)] = 48
    sound = band.play(material, notes, programs, SAMPLES, random)
    if programs.min() >= 0 and random.random() < 0.5:
        more = _drums(material, random)
        sound += more * np.float32(random.uniform(0.3, 1.2) * rms(sound[0]) / rms(more[0]))
    return sound


def _drums(material: Material, random: Generator) -> Sound:
    while (piece := _pick(material.pieces, random)).programs.min() >= 0:
        pass
    notes = band.excerpt(piece, SECONDS, 0, random).notes
    drums = notes[piece.programs[notes["part"]] < 0]
    return band.play(material, drums, piece.programs, SAMPLES, random)


def _widened(mono: NDArray[np.float32], random: Generator) -> Sound:
    """Stereo from one channel: each frequency gets a place of its own between the speakers."""
    side = np.roll(mono, random.integers(20, 300)) + np.roll(mono, random.integers(300, 900))
    return np.stack([mono, side * np.float32(random.uniform(0, 0.6))])


def _noise(random: Generator) -> Sound:
    white = random.random((2, SAMPLES), np.float32) - np.float32(0.5)
    return lfilter(np.float32([1]), np.float32([1, -random.uniform(0, 0.98)]), white)


def _equalised(sound: Sound, random: Generator) -> Sound:
    """Less bass or less treble: studios thin a voice out, and make it bright."""
    zero, pole = random.uniform(0.75, 1), random.uniform(0.2, 0.97) ** 0.5
    return _shelved(sound, np.float32(zero), np.float32(pole))


def _reverb(send: NDArray[np.float32], random: Generator) -> Sound:
    room = _room(int(random.integers(100)))
    return fft.irfft(fft.rfft(send, FOURIER_SIZE) * room)[:, :SAMPLES]


@cache
def _room(seed: int) -> NDArray[np.complex64]:
    """The frequency response, in the middle and the side, of a room that rings for up to 3 s."""
    random = np.random.default_rng(seed)
    times = np.arange(SAMPLES) / RATE - random.uniform(0.003, 0.06)
    response = random.normal(size=(2, SAMPLES)) * (times > 0)
    response *= 1000 ** (-times / np.exp(random.uniform(np.log(0.25), np.log(3))))
    response = lfilter([1, -0.95], np.convolve([1, -0.85], [1, -random.uniform(0, 0.7)]), response)
    return fft.rfft((response / np.linalg.norm(response[0])).astype(np.float32), FOURIER_SIZE)


def _mastered(sound: Sound, random: Generator) -> NDArray[np.float32]:
    """The network's input, after a limiter, noise, an equaliser and a codec have had their way."""
    level = np.float32(rms(sound[0]))
    if random.random() < 0.15:
        sound = sound + (noise := _noise(random)) * (
            level * _decibels(random.uniform(-35, -8)) / np.float32(rms(noise[0]))
        )
    if random.random() < 0.3:
        sound[0] = band.overdriven(sound[0], random.uniform(0.2, 0.7), cabinet=0)
    spectra = magnitudes(sound[:1] if random.random() < 0.35 else sound)
    bins = np.arange(BINS)
    decibels = np.interp(bins, np.linspace(0, BINS, 12), random.normal(0, 3, 12))
    if random.random() < 0.2:  # A telephone, or a low bit rate: nothing above 3.5 to 7 kHz.
        decibels -= np.clip(bins - random.uniform(262, 300), 0, 8) * 7
    if random.random() < 0.2:  # A small loudspeaker: little below 80 to 400 Hz.
        decibels -= np.maximum(random.uniform(65, 150) - bins, 0) * 0.45
    spectra *= _decibels(decibels)
    if random.random() < 0.2:  # A codec rounds each magnitude to steps that suit its frame.
        step = spectra[0].mean(axis=1, keepdims=True) * np.float32(random.uniform(0.05, 0.4)) + 1e-9
        spectra = np.rint(spectra / step) * step
    return network_input(spectra)


def _decibels(decibels: float | NDArray) -> NDArray[np.float32]:
    return np.float32(10 ** (decibels / 20))


def _pick(choices: list, random: Generator):
    return choices[random.integers(len(choices))]


@kernel
def _shelved(sound: Sound, zero: float, pole: float) -> Sound:
    """A filter with one zero and one pole, on both channels in one pass."""
    out = np.zeros_like(sound)
    middle = side = np.float32(0)
    for at in range(1, sound.shape[1]):
        middle = pole * middle + (sound[0, at] - zero * sound[0, at - 1] + np.float32(1e-12))
        side = pole * side + (sound[1, at] - zero * sound[1, at - 1] + np.float32(1e-12))
        out[0, at], out[1, at] = middle, side
    return out


@kernel
def _resampled(samples: NDArray, start: float, speed: float, count: int) -> NDArray[np.float32]:
    """`count` samples from `start` on, played `speed` times as fast, by cubic interpolation."""
    out = np.zeros(count, np.float32)
    for at in range(1, min(count, int((len(samples) - 3 - start) / speed))):
        exact = start + at * speed
        whole = int(exact)
        t = np.float32(exact - whole)
        a, b, c, d = samples[whole - 1], samples[whole], samples[whole + 1], samples[whole + 2]
        out[at] = b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
    return out
