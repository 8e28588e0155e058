"""Real voices made to sing other things, by pitch-synchronous overlap-add (PSOLA).

A few dozen amateurs are too few, and they sing slow ballads. Their cycles are therefore laid out
again at another pitch, speed and size of throat, also to the melodies of the arrangements.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from gemdb.audio.decode import RATE
from gemdb.audio.pitch import HOP
from gemdb.dtw.jit import kernel
from tools.mix_network.material import RecordedVoice

TICK = 64  # Samples between the values of a `Take`.
TICK_RATE = RATE / TICK


class Take(NamedTuple):
    """How a voice is to sing. The first three fields have one value for each tick."""

    position: NDArray[np.float64]  # The sample of the recording that is heard.
    pitch: NDArray[np.float64]  # 0 where there is none.
    gain: NDArray[np.float64]
    onsets: NDArray[np.float64]  # The seconds at which notes begin.


def passage(
    voice: RecordedVoice, ticks: int, speed: float, shift: float, random: Generator
) -> Take:
    """A random passage of the recording, `speed` times as fast and `shift` semitones higher."""
    start = random.uniform(0, max(len(voice.samples) - ticks * TICK * speed, 1))
    position = start + np.arange(ticks) * TICK * speed
    inside = position < len(voice.samples) - HOP
    position = np.minimum(position, len(voice.samples) - HOP)
    pitch = voice.pitch[_frames(voice, position)] * inside
    onsets = (voice.notes.onsets - start / RATE) / speed
    return Take(position, (pitch + shift) * (pitch > 0), 1.0 * inside, onsets)


def perform(voice: RecordedVoice, notes: NDArray[np.void], ticks: int, random: Generator) -> Take:
    """Sing `notes`, each to one of the voice's syllables, with slides, scoops and vibrato."""
    times = np.arange(ticks) / TICK_RATE
    position, gain, ornament = np.zeros((3, ticks))
    sung, scoops, vibrato = voice.notes, random.uniform(0, 0.6), random.uniform(0, 0.9) ** 2
    onsets, ends = notes["onset"].astype(float), notes["end"].astype(float)
    joined = np.append(onsets[1:] - ends[:-1] < random.uniform(0, 0.25), False)
    ends[joined] = onsets[1:][joined[:-1]]
    after_gap = np.append(1, sung.onsets[1:] - (sung.onsets + sung.durations)[:-1]) > 0.03
    for onset, end, pitch in zip(onsets, ends, notes["pitch"], strict=True):
        tried = random.integers(len(sung), size=8)
        misfit = np.abs(sung.pitches[tried] - pitch) / 6 - 0.7 * after_gap[tried]
        misfit += np.maximum(np.log((end - onset) / sung.durations[tried]), 0)
        syllable = tried[np.argmin(misfit)]
        consonant = min(random.uniform(0.02, 0.09), (end - onset) / 3) * after_gap[syllable]
        span = slice(*np.searchsorted(times, [onset - consonant, end]))
        since = times[span] - onset
        pace = min(sung.durations[syllable] / (end - onset), 1.5)
        position[span] = RATE * (sung.onsets[syllable] + np.minimum(since * pace, since * 1.5))
        middle = _frames(voice, RATE * (sung.onsets[syllable] + sung.durations[syllable] / 2))
        gain[span] = random.lognormal(0, 0.2) / (voice.level[middle] + 0.2)
        since = np.maximum(since, 0)
        wave = np.sin(2 * np.pi * random.uniform(4.5, 7) * since)
        ornament[span] = vibrato * np.clip(4 * since - 0.6, 0, 1) * wave + random.normal(0, 0.12)
        if random.random() < scoops:
            ornament[span] -= random.uniform(0.5, 2.5) * np.exp(-since / random.uniform(0.02, 0.08))
    steps = notes["pitch"][np.maximum(np.searchsorted(onsets, times + 0.02) - 1, 0)]
    pitch = _lagging(_lagging(steps, glide := random.uniform(1, 7)), glide) + ornament
    pitch += _wander(ticks, random.uniform(0.03, 0.25), random)
    voiced = (gain > 0) & (voice.pitch[_frames(voice, position)] > 0)
    return Take(position, pitch * voiced, gain, onsets)


def second_take(take: Take, shift: NDArray | float, random: Generator) -> Take:
    """The same words again, `shift` semitones higher, and never quite in time or in tune."""
    ticks = len(take.pitch)
    late = np.arange(ticks) + random.uniform(-4, 8) + _wander(ticks, 3, random)
    at = np.clip(late, 0, ticks - 1).astype(np.int64)
    pitch = (take.pitch + shift)[at] + _wander(ticks, 0.15, random)
    return Take(take.position[at], pitch * (take.pitch[at] > 0), take.gain[at], take.onsets)


def sing(voice: RecordedVoice, take: Take, throat: float, random: Generator) -> NDArray[np.float32]:
    """The sound of a take. `throat` scales the formants: above 1, the singer is smaller."""
    sound = np.zeros(len(take.pitch) * TICK, np.float32)
    rasp = random.normal(0, random.uniform(0, 1) ** 3, 4096)
    _overlap_add(voice.samples, voice.pulses, *take[:3], throat, rasp, sound)
    return sound


def levelling(voice: RecordedVoice, take: Take, amount: float) -> NDArray[np.float64]:
    """The gain for each tick of a compressor that removes `amount` of the changes in level."""
    level = voice.level[_frames(voice, take.position)] * take.gain
    return (_lagging(level, 4) + 0.15) ** -amount


def _frames(voice: RecordedVoice, position: NDArray) -> NDArray[np.int64]:
    return np.clip(np.rint(position / HOP).astype(np.int64), 0, len(voice.pitch) - 1)


def _lagging(values: NDArray, ticks: float) -> NDArray[np.float64]:
    keep = np.exp(-1 / ticks)
    return lfilter([1 - keep], [1, -keep], values - values[0]) + values[0]


def _wander(ticks: int, size: float, random: Generator) -> NDArray[np.float64]:
    knots = random.normal(0, size, ticks // 25 + 2)
    return np.interp(np.arange(ticks) / 25, np.arange(len(knots)), knots)


@kernel
def _overlap_add(samples, pulses, position, pitch, gain, throat, rasp, sound) -> None:
    taper = (0.5 + 0.5 * np.cos(np.arange(258) * np.pi / 256)).astype(np.float32)
    time, cycle = 0.0, 0
    while time < len(sound):
        tick = int(time) // TICK
        centre = position[tick] + time - tick * TICK
        reach = period = 96.0
        cycle += 1
        size, moment = gain[tick], time
        if pitch[tick] > 0:
            period = RATE / (440 * 2 ** ((pitch[tick] - 69) / 12))
            pulse = min(max(np.searchsorted(pulses, centre), 1), len(pulses) - 1)
            centre = pulses[pulse]
            reach = min((pulses[pulse] - pulses[pulse - 1]) / throat, 1.3 * period)
            size *= np.sqrt(period / reach) * (1 + 0.3 * rasp[cycle % 4096])
            moment += 0.02 * period * rasp[(cycle + 2000) % 4096]
        if size != 0 and 2 * reach + 2 < centre < len(samples) - 2 * reach - 2:
            scale = 256 / reach
            for at in range(max(int(moment - reach) + 1, 0), min(int(moment + reach), len(sound))):
                source = centre + (at - moment) * throat
                whole = int(source)
                value = samples[whole] + (source - whole) * (samples[whole + 1] - samples[whole])
                sound[at] += size * value * taper[int(abs(at - moment) * scale)]
        time += period
