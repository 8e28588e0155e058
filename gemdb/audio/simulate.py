"""Imperfect hums of a melody, for the demo, tests and benchmarks."""

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.decode import RATE, Audio
from gemdb.audio.pitch import FRAME_RATE, PitchTrack
from gemdb.music.melody import Melody, hz_of

# An untrained singer who knows the tune. Pitch errors are standard deviations, in semitones.
_VOICE = (48.0, 64.0)  # The range of a hum's mean MIDI pitch, from a low voice to a high one.
_WHISTLE = (82.0, 92.0)
_TEMPO = (0.8, 1.25)
_INTERVAL_SCALE = (0.9, 1.03)  # People shrink intervals more often than they stretch them.
_NOTE_ERROR = 0.3
_DRIFT_A_NOTE = 0.08  # The key wanders by this much with each note.
_WOBBLE = 0.08  # From frame to frame.
_WRONG_NOTES = 0.04  # The share that miss by a semitone or two.
_TIMING_ERROR = 0.12  # Of the logarithm of each note's length.
_VIBRATO_HZ, _VIBRATO_DEPTH = 5.5, 0.15
_GLIDE_FRAMES = 5
_LEGATO = 0.4  # The share of notes that are joined to the next with no gap.
_GAP_SECONDS = 0.06  # The gap between other notes, about as long as a consonant.
_LONGEST_REST = 1.0  # Nobody counts out a long rest.
_LEAD_IN_SECONDS = 0.25
_SUNG_DB, _ROOM_DB = -15.0, -55.0
_HARMONICS = (1.0, 0.5, 0.3, 0.15, 0.08)  # Their amplitudes, from the fundamental up.


def simulate_track(
    melody: Melody,
    *,
    seed: int = 0,
    seconds: float = 8.0,
    start: float | None = None,
    whistle: bool = False,
) -> PitchTrack:
    """Simulate the pitch of an untrained singer who hums a melody in their own key and tempo.

    Args:
        melody: What is hummed.
        seed: Picks the key, the tempo and the mistakes. The same seed gives the same hum.
        seconds: How long the singer hums, unless the melody ends first.
        start: Seconds into the melody at which they begin. None picks a random note that has
            enough of the melody after it.
        whistle: Whether to whistle instead, two or three octaves higher.

    Returns:
        A track of 62.5 frames a second, with a quarter of a second of silence at each end.
    """
    random = np.random.default_rng(seed)
    pitches, onsets, ends = _performance(melody, random, seconds, start)
    pitches += random.uniform(*(_WHISTLE if whistle else _VOICE))

    frames = int((min(ends[-1], seconds) + 2 * _LEAD_IN_SECONDS) * FRAME_RATE)
    times = np.arange(frames) / FRAME_RATE - _LEAD_IN_SECONDS
    note = np.maximum(np.searchsorted(onsets, times, side="right") - 1, 0)
    sung = (times >= 0) & (times < np.minimum(ends[note], seconds))
    curve = _smooth(pitches[note], _GLIDE_FRAMES)
    curve += _VIBRATO_DEPTH * np.sin(2 * np.pi * _VIBRATO_HZ * times)
    curve += random.normal(0, _WOBBLE, len(times))
    loudness = np.where(sung, random.normal(_SUNG_DB, 2, len(pitches))[note], _ROOM_DB)
    return PitchTrack(curve * sung, FRAME_RATE, loudness, 0.95 * sung)


def simulate_audio(
    melody: Melody,
    *,
    seed: int = 0,
    seconds: float = 8.0,
    start: float | None = None,
    whistle: bool = False,
) -> Audio:
    """Simulate a recording of a hum in a quiet room. The parameters are those of `simulate_track`.

    Returns:
        The sound of the track that `simulate_track` gives, at 16 kHz.
    """
    track = simulate_track(melody, seed=seed, seconds=seconds, start=start, whistle=whistle)
    assert track.loudness is not None
    frames = np.arange(len(track.pitches))
    at = np.arange(int(len(frames) * RATE / FRAME_RATE)) * FRAME_RATE / RATE
    sung = track.pitches > 0
    phase = 2 * np.pi * np.cumsum(hz_of(np.interp(at, frames[sung], track.pitches[sung]))) / RATE
    harmonics = _HARMONICS[:1] if whistle else _HARMONICS
    tone = sum(size * np.sin(number * phase) for number, size in enumerate(harmonics, 1))
    level = np.interp(at, frames, sung * 10 ** (track.loudness / 20))
    room = np.random.default_rng(seed).normal(0, 10 ** (_ROOM_DB / 20), len(at))
    return Audio(tone * level + room, RATE)


def _performance(
    melody: Melody, random: np.random.Generator, seconds: float, start: float | None
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64]]:
    """The pitches (around 0), onsets and ends of the notes as sung."""
    rests = np.append(np.diff(melody.onsets) - melody.durations[:-1], 0)
    spans = (melody.durations + np.minimum(rests, _LONGEST_REST)).astype(np.float64)
    spans *= random.lognormal(0, _TIMING_ERROR, len(spans)) / random.uniform(*_TEMPO)
    if start is None:
        time_left = np.cumsum(spans[::-1])
        first = int(random.integers(max(1, int(np.sum(time_left >= seconds)))))
    else:
        first = min(int(np.searchsorted(melody.onsets, start)), len(melody) - 1)
    onsets = np.cumsum(spans[first:]) - spans[first:]
    count = int(np.searchsorted(onsets, seconds))
    passage = slice(first, first + count)
    onsets, spans = onsets[:count], spans[passage]

    gaps = np.maximum(np.minimum(rests[passage], _LONGEST_REST), 0)
    gaps = np.maximum(gaps, _GAP_SECONDS * (random.random(count) > _LEGATO))
    written = melody.pitches[passage].astype(np.float64)
    pitches = (written - written.mean()) * random.uniform(*_INTERVAL_SCALE)
    pitches += random.normal(0, _NOTE_ERROR, count)
    pitches += np.cumsum(random.normal(0, _DRIFT_A_NOTE, count))
    pitches += random.choice([-2, -1, 1, 2], count) * (random.random(count) < _WRONG_NOTES)
    return pitches, onsets, onsets + np.maximum(spans - gaps, spans / 2)


def _smooth(values: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    return np.convolve(np.pad(values, width // 2, "edge"), np.ones(width) / width, "valid")
