"""Arrangements played from recorded notes, with other instruments, key and balance each time."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from gemdb.audio.decode import RATE
from gemdb.dtw.jit import kernel
from tools.mix_network.material import DRUMS, KEYS, PROGRAMS, Material, Piece

# General MIDI programs that may carry a tune, and those that play a rock or pop band's chords.
LEADS = [
    *range(14),
    *range(16, 32),
    *range(40, 47),
    *range(48, 52),
    *range(56, 89),
    *range(104, 112),
]
CHORDS = [0, 1, 2, 4, 5, 16, 17, 18, 24, 25, 25, 25, 26, 27, 27, 28, 29, 29, 30, 30, 48, 50, 81, 90]
CHOIRS = (52, 53, 54, 85, 91)  # They sound like voices, so that the voice's label is in doubt.
MOST_NOTES = 350  # In an excerpt. The quietest are left out, to bound the time.


class Excerpt(NamedTuple):
    """Some seconds of a piece, timed from the excerpt's start."""

    piece: Piece
    notes: NDArray[np.void]
    melody: NDArray[np.void]


def excerpt(piece: Piece, seconds: float, shift: float, random: Generator) -> Excerpt:
    """A random part of `piece` around a melody note, `shift` semitones up and at another tempo."""
    speed = random.uniform(0.8, 1.4)
    start = random.choice(piece.melody["onset"]) - random.uniform(0, seconds * speed)

    def cut(notes: NDArray[np.void]) -> NDArray[np.void]:
        notes = notes[(notes["end"] > start - 0.2) & (notes["onset"] < start + seconds * speed)]
        for field in ("onset", "end"):
            notes[field] = (notes[field] - start) / speed
        notes["pitch"] += shift * (piece.programs[notes["part"]] >= 0)
        return notes

    return Excerpt(piece, cut(piece.notes), cut(piece.melody))


def choose_programs(piece: Piece, change: float, random: Generator) -> NDArray[np.int64]:
    """The piece's programs, of which the share `change` is replaced. Piano pieces change more."""
    programs = piece.programs.copy()
    change = 0.8 if not programs.any() else change
    for part, program in enumerate(programs):
        if program >= 0 and not 32 <= program < 40 and random.random() < change:
            choices = LEADS if part == piece.lead or random.random() < 0.25 else CHORDS
            programs[part] = choices[random.integers(len(choices))]
    return programs


def play(
    material: Material,
    notes: NDArray[np.void],
    programs: NDArray[np.int64],
    samples: int,
    random: Generator,
    *,
    lead: int = -1,
) -> NDArray[np.float32]:
    """The middle and side of `notes`, of shape (2, samples). The part `lead` is central."""
    sound = np.zeros((2, samples), np.float32)
    notes = notes[np.argsort(-notes["gain"])[:MOST_NOTES]]
    width = random.uniform(0, 1.2)
    for part in np.unique(notes["part"]):
        own, program = notes[notes["part"] == part], programs[part]
        gain = own["gain"] * np.float32(random.lognormal(0, 0.3) / 1000)
        if program < 0:
            bank = material.kits[random.integers(len(material.kits))]
            key = np.clip(own["pitch"].astype(np.int64) - DRUMS[0], 0, len(DRUMS) - 1)
            speed = np.full(len(own), random.uniform(0.85, 1.15))
            ends, gain = own["onset"] + np.float32(0.5), gain * np.float32(random.uniform(0.4, 1.2))
        elif program < PROGRAMS:
            bank = material.instruments[random.choice(4, p=[0.3, 0.3, 0.3, 0.1]), program]
            key = np.rint((own["pitch"] - KEYS[0]) / KEYS.step + random.uniform(-0.5, 0.5))
            key = np.clip(key.astype(np.int64), 0, len(KEYS) - 1)
            speed = 2 ** ((own["pitch"] - KEYS[0] - key * KEYS.step + random.normal(0, 0.04)) / 12)
            ends = own["end"].copy()
        else:
            continue
        track = np.zeros(samples, np.float32)
        vibrato = random.uniform(0, 0.025) * (part == lead and random.random() < 0.25)
        release = random.uniform(0.03, 0.25)
        _add_notes(bank, key, own["onset"].copy(), ends, speed, gain, release, vibrato, track)
        if 24 <= program < 31 and part != lead and random.random() < 0.3:
            track = overdriven(track, random.uniform(2, 15), cabinet=0.6)
        sound[0] += track
        central = part == lead or program < 0 or 32 <= program < 40
        if random.random() < 0.25:  # Two microphones, a chorus, or a second take on the other side.
            track = np.roll(track, random.integers(30, 400))
        sound[1] += (
            np.float32(np.clip(random.normal(0, 0.25 if central else 0.7) * width, -1, 1)) * track
        )
    return sound


def overdriven(sound: NDArray[np.float32], drive: float, cabinet: float) -> NDArray[np.float32]:
    """`sound` saturated, and dulled by `cabinet` from 0 to 1, at the level that it had."""
    level = rms(sound)
    driven = np.tanh(sound * np.float32(drive / level))
    if cabinet:
        driven = lfilter(np.float32([1]), np.float32([1, -cabinet]), driven)
    return driven * np.float32(level / rms(driven))


def rms(sound: NDArray[np.float32]) -> float:
    """The root mean square of one channel, and never 0."""
    return float(np.sqrt(np.dot(sound, sound) / len(sound))) + 1e-6


@kernel
def _add_notes(bank, key, onsets, ends, speeds, gains, release, vibrato, track) -> None:
    """A note that outlasts its recording goes back and forth over the recording's last part."""
    block, last = 128, bank.shape[1] - 1200
    loop = last // 3
    for note in range(len(key)):
        recorded, position = bank[key[note]], 0.0
        first, end = int(onsets[note] * RATE), ends[note] * RATE
        for start in range(first, min(int(end + release * RATE), len(track) - block), block):
            speed = min(speeds[note], 4.0) * (1 + vibrato * np.sin((start - first) * 0.0022))
            at, step = position, speed
            if position > last:
                phase = (position - last) % (2 * loop)
                at, step = last - loop + abs(phase - loop), speed * np.sign(phase - loop)
            position += speed * block
            if start < 0:
                continue
            gain = np.float32(gains[note] * min(1 - (start - end) / (release * RATE), 1) ** 2)
            source, out = recorded[int(at) - 600 * (step < 0) :], track[start : start + block]
            offset, stride = np.float32(at % 1 + 600 * (step < 0)), np.float32(step)
            for i in range(block):
                exact = offset + stride * np.float32(i)
                whole = np.uint32(exact)
                here, after = np.float32(source[whole]), np.float32(source[whole + np.uint32(1)])
                out[i] += gain * (here + (exact - np.float32(whole)) * (after - here))
