"""From sound to a pitch track: remove mains hum, set the level, and apply the swift-f0 model."""

import os
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.audio.decode import RATE, Audio, resample
from gemdb.common.checks import finite_vector
from gemdb.errors import InputError
from gemdb.music.melody import HIGHEST_MIDI, midi_of

HOP = 256  # Samples a frame, fixed by the model.
FRAME_RATE = RATE / HOP
MIN_CONFIDENCE = 0.3  # Below the model's own 0.5, so that later steps can weigh the unsure frames.

_LEVEL = 0.5  # The loudest samples are scaled to this, since the model's result depends on level.
_LEVEL_PERCENTILE = 99.5
_KNOCK_FRAMES = 40  # 0.64 s: a click or a knock is over sooner, and any hum lasts longer.
_KNOCK_RATIO = 4.0  # A voice's loudest moments are within 12 dB of its sustained level.
_SILENT_LEVEL = 1e-3  # -60 dB. If a quieter recording has no pitch either, the microphone was off.

_WHISTLE_HZ = 650.0  # Whistles lie above this, and hums below.
_WHISTLE_PURITY = 0.6  # The share of a frame's power in one peak; a voice spreads over harmonics.
_WHISTLE_SLOWDOWN = 2  # Lifts the top of the model's range to 4,188 Hz; 4 is no more accurate.
_SPECTRUM = 512  # Samples in each of the spectra that tell a whistle from a voice.
_RUMBLE_HZ = 140.0  # Mains hum and breath on the microphone lie below this.

MAINS_HZ = (50.0, 60.0)
_MAINS_DRIFT = 0.004  # The share by which the mains frequency, or a recorder's clock, may be off.
_TESTED_HARMONICS, _REMOVED_HARMONICS = 6, 16
# A harmonic of the mains has this many times the power just beside it. No voice is so steady.
_PROMINENCE = 8.0
_DOWNSAMPLING = 16  # The tested harmonics are low, so a sixteenth of the sample rate finds them.
_NOTCH_BINS = 3  # On each side. An 8 s recording loses under a hertz at each harmonic.
# A longer recording is cleaned in halves: the mains would drift out of the notches, and one
# Fourier transform would take gigabytes.
_NOTCH_SECONDS = 45


@dataclass(frozen=True, eq=False, init=False)
class PitchTrack:
    """Pitch over time, in evenly spaced frames. The arrays are kept as read-only float32.

    Args:
        pitches: Shape (frames,). MIDI numbers, whole or not, and 0 where there is no pitch.
        rate: Frames a second.
        loudness: Shape (frames,), in dB, if known. Dips in it tell repeated notes apart.
        confidence: Shape (frames,), if known. How sure the tracker is of each pitch, from 0 to 1.
    """

    pitches: NDArray[np.float32]
    rate: float
    loudness: NDArray[np.float32] | None
    confidence: NDArray[np.float32] | None

    def __init__(
        self,
        pitches: ArrayLike,
        rate: float,
        loudness: ArrayLike | None = None,
        confidence: ArrayLike | None = None,
    ):
        pitches = finite_vector(pitches, "pitches")
        if pitches.max(initial=0) > HIGHEST_MIDI:
            raise InputError(
                f"pitches must be MIDI numbers up to {HIGHEST_MIDI} (60 is middle C), not Hz; "
                "gemdb.music.melody.midi_of converts them"
            )
        if not isinstance(rate, Real) or not 0 < float(rate) < np.inf:
            raise InputError(f"rate must be above 0 frames a second, not {rate!r}")
        self.__dict__.update(pitches=pitches, rate=float(rate))
        for name, given in (("loudness", loudness), ("confidence", confidence)):
            values = self.__dict__[name] = None if given is None else finite_vector(given, name)
            if values is not None and len(values) != len(pitches):
                raise InputError(f"{name} has {len(values)} frames, and pitches {len(pitches)}")

    def frames_at(self, rate: float) -> NDArray[np.int64]:
        """The positions of the frames to take, to resample this track at `rate` frames a second."""
        middles = np.arange(int(len(self.pitches) * rate / self.rate)) + 0.5
        return (middles * self.rate / rate).astype(np.int64)


def track_pitch(audio: Audio) -> PitchTrack:
    """Track the pitch of one voice, whistle or instrument.

    Args:
        audio: A recording of up to 15 minutes, at any level and sample rate.

    Returns:
        A MIDI pitch (0 for none), a loudness in dB and a confidence for each frame, at 62.5 frames
        a second. A silent recording raises `InputError`.
    """
    samples = resample(audio, RATE)
    if len(samples) < _SPECTRUM:
        raise InputError("the recording is too short to have a pitch; hum for a few seconds")
    samples = without_mains(samples - np.median(samples[::16]))
    level = _level(samples)
    if level > np.finfo(np.float32).tiny:
        samples = np.clip(samples, -8 * level, 8 * level) * np.float32(_LEVEL / level)
        track = _track(samples, _WHISTLE_SLOWDOWN if _is_whistle(samples) else 1)
        if level > _SILENT_LEVEL or track.pitches.any():
            return track
    raise InputError("the recording is silent; check that the microphone is on and not muted")


def import_quietly(name: str) -> ModuleType:
    """Import onnxruntime, or a module that uses it, with its telemetry switched off first."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    return import_module(name)


def swift_f0() -> ModuleType:
    """The library that tracks the pitch of a hum."""
    return import_quietly("swift_f0")


@cache
def _detector() -> Any:
    return swift_f0().SwiftF0(threads=1, spin=False)


def _frames(samples: NDArray[np.float32], size: int) -> NDArray[np.float32]:
    return samples[: len(samples) // size * size].reshape(-1, size)


def _level(samples: NDArray[np.float32]) -> float:
    """The amplitude of the loud samples, such that neither a knock nor a long silence sways it."""
    sizes = np.abs(samples)
    peaks = np.sort(_frames(sizes, HOP).max(axis=1))
    sustained = float(peaks[-min(_KNOCK_FRAMES, len(peaks) // 2)])
    level = float(np.percentile(sizes, _LEVEL_PERCENTILE))
    if sustained == 0:
        return level
    return min(max(level, sustained / _KNOCK_RATIO), sustained * _KNOCK_RATIO)


def _is_whistle(samples: NDArray[np.float32]) -> bool:
    """Whether most of the loud frames hold one high, pure tone."""
    frames = _frames(samples, _SPECTRUM) * np.hanning(_SPECTRUM).astype(np.float32)
    power = np.abs(np.fft.rfft(frames)) ** 2
    hz = np.fft.rfftfreq(_SPECTRUM, 1 / RATE)
    power[:, hz < _RUMBLE_HZ] = 0
    total = power.sum(axis=1)
    loud = total >= np.sort(total)[-min(_KNOCK_FRAMES // 2, len(total))] / 4
    power, total = power[loud], total[loud]
    peak = power.argmax(axis=1)
    near_peak = np.abs(np.arange(len(hz)) - peak[:, None]) <= 2
    pure = (power * near_peak).sum(axis=1) > _WHISTLE_PURITY * total
    return bool(np.mean(pure & (hz[peak] > _WHISTLE_HZ)) > 0.5)


def _track(samples: NDArray[np.float32], slowdown: int) -> PitchTrack:
    """Track the sound played `slowdown` times slower, and report it at its true speed and pitch."""
    if slowdown > 1:
        samples = resample(Audio(samples, RATE), RATE * slowdown)
    found = _detector().detect(samples, RATE)
    confidence = found.confidence[::slowdown]
    pitches = midi_of(found.pitch_hz[::slowdown] * slowdown)
    pitches[confidence < MIN_CONFIDENCE] = 0
    return PitchTrack(pitches, FRAME_RATE, found.loudness_db[::slowdown], confidence)


def without_mains(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Remove mains hum from `samples` at 16 kHz, before the tracker mistakes it for the voice.

    If two or more harmonics of 50 or 60 Hz stand out as sharp peaks, all are notched out, and less
    than one cycle is cut from the end. Otherwise the samples come back as they are.
    """
    seconds = len(samples) / RATE
    if seconds < 2:  # Too short to tell mains hum from a held note.
        return samples
    if seconds > _NOTCH_SECONDS:
        first = without_mains(samples[: len(samples) // 2])
        return np.concatenate([first, without_mains(samples[len(first) :])])
    thin = (
        samples[: len(samples) // _DOWNSAMPLING * _DOWNSAMPLING]
        .reshape(-1, _DOWNSAMPLING)
        .mean(axis=1)
    )
    size = 1 << (4 * len(thin)).bit_length()
    power = np.abs(np.fft.rfft(thin * np.hanning(len(thin)), size)) ** 2
    tried = np.outer(MAINS_HZ, 1 + np.linspace(-_MAINS_DRIFT, _MAINS_DRIFT, 33)).ravel()
    harmonics = np.outer(tried, np.arange(1, _TESTED_HARMONICS + 1))

    def at(hz: NDArray[np.float64]) -> NDArray[np.float64]:
        return power[np.rint(hz * size * _DOWNSAMPLING / RATE).astype(np.int64)]

    beside = np.array([-8, -6, -5, -4, -3, 3, 4, 5, 6, 8]) / seconds
    prominence = at(harmonics) / (at(harmonics[..., None] + beside).mean(axis=2) + 1e-30)
    best = np.log1p(prominence).sum(axis=1).argmax()
    if np.count_nonzero(prominence[best] > _PROMINENCE) < 2:
        return samples
    # Whole cycles are notched, so that each harmonic falls on one bin and leaks into no other.
    cycles = int(seconds * tried[best])
    whole = round(cycles / tried[best] * RATE)
    spectrum = np.fft.rfft(samples[:whole])
    bins = cycles * np.arange(1, _REMOVED_HARMONICS + 1)[:, None]
    bins = bins + np.arange(-_NOTCH_BINS, _NOTCH_BINS + 1)
    spectrum[bins] = 0
    return np.fft.irfft(spectrum, whole).astype(np.float32)
