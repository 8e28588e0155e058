"""The spectrogram that the melody network reads: a semitone is three bins at every pitch."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gemdb.audio.decode import RATE
from gemdb.dtw.jit import kernel
from gemdb.music.melody import hz_of

WINDOW = 1024  # Samples, or 64 ms: long enough to part a chord's notes, short enough for vibrato.
STEP = 512  # Samples between frames. Notes last several frames, and half as many cost half.
STEP_RATE = RATE / STEP
BINS_A_SEMITONE = 3
LOWEST_PITCH, SEMITONES = 36, 60  # A melody lies in the five octaves from 65 Hz.
PITCHES = SEMITONES * BINS_A_SEMITONE
BINS_BELOW = 19 * BINS_A_SEMITONE  # The network also looks at a third of each frequency.
BINS = 306  # Up to just under 8 kHz.

_BATCH = 32  # Frames that are transformed at once. So few stay in the processor's cache.
_LEVEL_FRAMES = 129  # Each frame's level is set by the 4 s around it.
_GAIN = 12.0  # Magnitudes down to about a twelfth of that level are on a logarithmic scale.
_TILT_HZ = 500.0  # Above this, 3 dB an octave are added, as music falls by about so much.
TAPER = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


def pitch_of_bin(bins: NDArray) -> NDArray:
    """The MIDI pitch at each position among the network's `PITCHES`."""
    return LOWEST_PITCH + (bins - 1) / BINS_A_SEMITONE


def bin_of_pitch(pitches: NDArray) -> NDArray:
    """The position of each MIDI pitch among the network's `PITCHES`, not rounded."""
    return (pitches - LOWEST_PITCH) * BINS_A_SEMITONE + 1


def moving_mean(values: NDArray, count: int) -> NDArray[np.float64]:
    """The mean of the `count` values around each, for an odd `count`. The ends are mirrored."""
    return np.convolve(np.pad(values, count // 2, "symmetric"), np.ones(count) / count, "valid")


def magnitudes(sound: NDArray[np.float32]) -> NDArray[np.float32]:
    """The spectrum of each `WINDOW` of `sound`, every `STEP` samples.

    Args:
        sound: Shape (1 or 2, samples), at `RATE`: the mean of left and right, and for stereo half
            their difference.

    Returns:
        Shape (2, frames, BINS). The second row is 0 for mono sound.
    """
    frames = sliding_window_view(sound, WINDOW, axis=1)[:, ::STEP]
    found = np.zeros((2, frames.shape[1], BINS), np.float32)
    for row, channel in enumerate(frames):
        for first in range(0, len(channel), _BATCH):
            batch = slice(first, first + _BATCH)
            # With a `norm`, NumPy stays in single precision, and is six times as fast.
            spectra = np.fft.rfft(channel[batch] * TAPER, norm="forward")
            _gather(np.abs(spectra) * np.float32(WINDOW), *_filters(), found[row, batch])
    return found


def network_input(spectra: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn what `magnitudes` returns into an array of the same shape, whatever its level.

    The first row is the logarithm of the magnitude. The second says how far from the centre each
    sound is, from 0 to 1: a lead voice is in the centre.
    """
    middle, side = spectra
    power = np.square(middle, dtype=np.float64).sum(axis=1) / BINS
    level = np.sqrt(moving_mean(power, _LEVEL_FRAMES))
    floor = (level[:, None] / _GAIN + 1e-12).astype(np.float32)
    return np.stack([np.log(middle / floor + 1), side / (middle + side + floor)])


@cache
def _filters() -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float32]]:
    """Triangles on the Fourier bins: the first and last bin of each, and its weights."""
    hz = hz_of(pitch_of_bin(np.arange(BINS) - BINS_BELOW))
    centres = (hz * WINDOW / RATE)[:, None]
    widths = np.maximum(centres * (2 ** (1 / 12 / BINS_A_SEMITONE) - 1), 1)
    weights = np.maximum(1 - np.abs(np.arange(WINDOW // 2 + 1) - centres) / widths, 0)
    weights *= np.sqrt((1 + hz[:, None] / _TILT_HZ) / widths)
    first = np.argmax(weights > 0, axis=1)
    return first, first + np.count_nonzero(weights, axis=1), weights.astype(np.float32)


@kernel
def _gather(
    spectra: NDArray[np.float32],
    first: NDArray[np.int64],
    end: NDArray[np.int64],
    weights: NDArray[np.float32],
    found: NDArray[np.float32],
) -> None:
    for frame in range(len(spectra)):
        for band in range(len(first)):
            total = np.float32(0.0)
            for at in range(np.uint64(first[band]), np.uint64(end[band])):
                total += weights[band, at] * spectra[frame, at]
            found[frame, band] = total
