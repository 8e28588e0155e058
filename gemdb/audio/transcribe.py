"""From a pitch track to notes, and from a recording of one voice to a song's melody."""

import os

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gemdb.audio.decode import RATE, Audio, decode
from gemdb.audio.pitch import FRAME_RATE, HOP, PitchTrack, swift_f0, track_pitch
from gemdb.errors import InputError
from gemdb.music.melody import Melody, hz_of, midi_of

_HOLD_MS = 100.0  # How long a step of a semitone must last to be a new note.
_QUIET_DB = 25.0  # This far below the loud notes, a pitch is an echo or noise in the room.
_DEFAULT_CONFIDENCE = 0.9  # For a track that gives no confidence of its own.

_FEWEST_NOTES = 6  # In a song: the shortest window that the index holds.

# A recording is a solo if enough of its loud frames hold one pitch, its harmonics and little else.
_LEAST_SOLO = 0.45  # The share of such frames. Solos have 0.5 or more, and mixes up to 0.3.
_LOUD_DB = 12.0  # Frames this near the loudest are judged; the rest are breaths and pauses.
_MOST_FRAMES = 1000  # Judging this many is enough, however long the recording is.
_STRETCH_FRAMES = 500  # 8 s of sound. Each stretch is judged alone: a band may come in late.
_MOST_STRETCHES = 10
_SURE = 0.5  # The tracker's own threshold of confidence for a pitched frame.
_BAND_HZ = (70.0, 4500.0)  # From above the mains to the highest whistle.

# The first test of a frame: little of its power lies off the harmonics.
_SPECTRUM = 1024  # Samples, or 64 ms, which tells apart the notes of a chord.
_MOST_STRAY = 0.15  # The share of the power. It is about 0.004 in hums, and 0.4 in mixes.

# The second test: few other tones stand out, as those of a quiet accompaniment would.
_FINE_SPECTRUM = 2048  # Samples. Steady tones make sharper peaks in a longer spectrum.
_TONE_SURROUND = 10  # Bins on each side of a peak, whose median is the noise under it.
_TONE_PROMINENCE = 20.0  # A tone is 13 dB above that noise,
_FAINTEST_TONE = 1e-3  # and at most 30 dB below the frame's strongest.
_MOST_TONES = 3  # An instrument's last note, ringing on, leaves 1 or 2; a band, 4 or more.


def transcribe(track: PitchTrack) -> Melody:
    """Cut a pitch track into notes, at changes of pitch, gaps and dips in loudness.

    Args:
        track: The pitch of one voice, at any frame rate, such as `track_pitch` returns.

    Returns:
        The notes, timed in seconds from the track's start. Their MIDI pitches are as sung, not
        rounded to semitones. A track with no notes raises `InputError`.
    """
    library = swift_f0()
    frames = track.frames_at(FRAME_RATE)
    times = np.arange(len(frames)) / FRAME_RATE
    pitches = track.pitches[frames]
    voiced = pitches > 0
    loudness = np.zeros(len(frames)) if track.loudness is None else track.loudness[frames]
    confidence = _DEFAULT_CONFIDENCE if track.confidence is None else track.confidence[frames]
    if voiced.any():
        voiced &= loudness > np.percentile(loudness[voiced], 90) - _QUIET_DB
    heard = library.PitchResult(times, hz_of(pitches) * voiced, confidence * voiced, loudness)
    notes = library.segment_notes(heard, pitch_hold_ms=_HOLD_MS)
    if not notes:
        raise InputError("no notes can be heard; hum for a few seconds, a 'ta' to each note")
    onsets, ends, hz = np.array([(note.start, note.end, note.pitch_hz) for note in notes]).T
    return Melody(midi_of(hz), ends - onsets, onsets)


def melody_of_recording(source: str | os.PathLike[str] | bytes) -> Melody:
    """Transcribe a recording of one voice or instrument, to be stored as a song.

    Args:
        source: A file's path, or its bytes.

    Returns:
        The notes, as `transcribe` gives them. A full mix, chords or noise raise `InputError`.
    """
    audio = decode(source)
    track = track_pitch(audio)
    if _solo_share(audio, track) < _LEAST_SOLO:
        raise InputError(
            "this sounds like a full mix, chords or noise, and its melody cannot be told reliably; "
            "record one voice or instrument alone, or add a MIDI file"
        )
    melody = transcribe(track)
    if len(melody) < _FEWEST_NOTES:
        raise InputError(f"a song needs {_FEWEST_NOTES} notes, and {len(melody)} can be heard")
    return melody


def _solo_share(audio: Audio, track: PitchTrack) -> float:
    """The share of loud frames that hold only the tracked pitch, in the worst stretch."""
    assert track.loudness is not None and track.confidence is not None
    sure = track.confidence > _SURE
    if not sure.any():
        return 0.0
    loud = np.flatnonzero(track.loudness > np.percentile(track.loudness[sure], 95) - _LOUD_DB)
    stretches = min(max(len(loud) // _STRETCH_FRAMES, 1), _MOST_STRETCHES)
    loud = loud[:: len(loud) // _MOST_FRAMES + 1]
    fundamental = hz_of(track.pitches[loud])[:, None]
    power, stray = _spectra(audio, loud, fundamental, _SPECTRUM)
    explained = sure[loud] & ((power * stray).sum(axis=1) < _MOST_STRAY * power.sum(axis=1))
    explained &= _stray_tones(*_spectra(audio, loud, fundamental, _FINE_SPECTRUM)) <= _MOST_TONES
    return min(float(stretch.mean()) for stretch in np.array_split(explained, stretches))


def _spectra(
    audio: Audio, frames: NDArray[np.int64], fundamental: NDArray[np.float64], size: int
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The power of each frame by frequency, and which frequencies are none of its harmonics."""
    windows = sliding_window_view(np.pad(audio.samples, size // 2), size)
    tapered = windows[np.minimum(frames * HOP, len(audio.samples))] * np.hanning(size)
    hz = np.fft.rfftfreq(size, 1 / RATE)
    band = (hz > _BAND_HZ[0]) & (hz < _BAND_HZ[1])
    power, hz = np.abs(np.fft.rfft(tapered)[:, band]) ** 2, hz[band]
    harmonic = np.maximum(np.rint(hz / fundamental), 1) * fundamental
    # A peak is as wide as the window makes it, plus vibrato, which grows with the frequency.
    width = np.minimum(2 * RATE / _SPECTRUM + 0.02 * hz, fundamental / 3)
    return power, np.abs(hz - harmonic) > width


def _stray_tones(power: NDArray[np.float64], stray: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Count each frame's clear peaks off its harmonics: a quiet band has many, and noise few."""
    reach = _TONE_SURROUND
    padded = np.pad(power, ((0, 0), (reach, reach)), "reflect")
    around = sliding_window_view(padded, 2 * reach + 1, axis=1)
    is_peak = power == around[..., reach - 3 : reach + 4].max(axis=2)
    floor = np.maximum(
        _TONE_PROMINENCE * np.sort(around)[..., reach], _FAINTEST_TONE * power.max(axis=1)[:, None]
    )
    return (is_peak & stray & (power > floor)).sum(axis=1)
