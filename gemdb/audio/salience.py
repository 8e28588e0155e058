"""The melody network: how likely each pitch is to be the melody, at each moment of a mix."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.decode import centred
from gemdb.audio.pitch import import_quietly
from gemdb.audio.spectrogram import (
    BINS_A_SEMITONE,
    BINS_BELOW,
    PITCHES,
    STEP,
    WINDOW,
    magnitudes,
    network_input,
)

NETWORK = Path(__file__).with_name("melody.onnx")
POOL = 4  # The network's slow layers take this many frames as one, so it needs a multiple of them.

_CHUNK = 1024  # Frames that are heard at once, or 33 s. More would not fit the processor's cache.
_CONTEXT = 40  # Frames on each side of a chunk, which the network needs to judge its ends.
_ONE_SOURCE = 0.97  # A side that correlates so well with the middle is mono, set off the centre.
# A whistle may lie above the network's range. If over this share of the power is in pure tones
# up there, the spectrogram is moved down by so many semitones.
_SHRILL_SHARE, _SHRILL_SHIFT = 0.2, 24


class Salience(NamedTuple):
    """What the network hears. Each field has a row for each frame, at `STEP_RATE`.

    `voice` and `lead` have the shape (frames, PITCHES + 1). A row holds the chance of each pitch,
    and last the chance that there is none.
    """

    voice: NDArray[np.float32]  # The lead singer.
    lead: NDArray[np.float32]  # The same or, where nobody sings, the instrument with the tune.
    onsets: NDArray[np.float32]  # Shape (frames, SEMITONES): the chance that a note begins.
    speech: NDArray[np.float32]  # Shape (frames,): the chance that the voice talks or raps.
    shift: NDArray[np.float32]  # Shape (frames,): semitones to add to each pitch.

    @classmethod
    def joined(cls, parts: Iterable["Salience"]) -> "Salience":
        """`parts`, one after the other."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def hear_melody(blocks: Iterable[NDArray[np.float32]]) -> Iterator[Salience]:
    """Apply the network to sound of any length, in bounded memory.

    Args:
        blocks: The sound, in arrays of any length, as `Recording.blocks` gives them.

    Returns:
        The salience of each half minute in turn. Frame `i` is centred on sample `i * STEP`.
    """
    waiting = [np.zeros((2, WINDOW // 2), np.float32)]
    samples, context = WINDOW // 2, 0
    for block in blocks:
        waiting.append(block)
        samples += block.shape[1]
        while samples >= (needed := (context + _CHUNK + _CONTEXT - 1) * STEP + WINDOW):
            sound = waiting[0] if len(waiting) == 1 else np.concatenate(waiting, axis=1)
            yield _heard(sound[:, :needed], slice(context, context + _CHUNK))
            waiting = [sound[:, (context + _CHUNK - _CONTEXT) * STEP :]]
            samples, context = waiting[0].shape[1], _CONTEXT
    sound = np.concatenate([*waiting, np.zeros((2, WINDOW // 2), np.float32)], axis=1)
    yield _heard(sound, slice(context, 1 + (sound.shape[1] - WINDOW) // STEP))


def _heard(sound: NDArray[np.float32], kept: slice) -> Salience:
    sound = centred(sound)
    middle, side = sound[:, ::7].astype(np.float64)
    is_mono = np.sum(middle * side) ** 2 >= _ONE_SOURCE**2 * np.sum(middle**2) * np.sum(side**2)
    spectra = magnitudes(sound[:1] if is_mono else sound)
    shift = _SHRILL_SHIFT * _is_shrill(spectra[0])
    bins = shift * BINS_A_SEMITONE
    padding = (0, 0), (0, -spectra.shape[1] % POOL), (0, bins)
    spectrogram = np.pad(network_input(spectra)[..., bins:], padding)
    (voice, lead), onsets, speech = _network().run(None, {"spectrogram": spectrogram[None]})
    return Salience(
        voice[kept], lead[kept], onsets[kept], speech[kept], np.full_like(speech[kept], shift)
    )


def _is_shrill(spectra: NDArray[np.float32]) -> bool:
    """Whether much of the sound is pure tones above the network's highest pitch."""
    power = np.square(spectra[::4], dtype=np.float64)
    peaks, totals = power[:, BINS_BELOW + PITCHES :].max(axis=1), power.sum(axis=1)
    return bool(totals[peaks > totals / 3].sum() > _SHRILL_SHARE * totals.sum())


@cache
def _network() -> Any:
    """One session for all threads. Each call runs on its caller's thread, without the GIL."""
    runtime = import_quietly("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # It would keep a plan for each length of input.
    return runtime.InferenceSession(NETWORK.read_bytes(), options, ["CPUExecutionProvider"])
