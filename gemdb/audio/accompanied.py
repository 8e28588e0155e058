"""The pitch of a query that is not one voice alone: a mix, or a hum over a guitar or a radio."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gemdb.audio.decode import RATE, Audio, resample
from gemdb.audio.hum import LEAST_SECONDS
from gemdb.audio.lines import LEAD, LEAD_CUTS, VOICE, VOICE_CUTS, is_sung
from gemdb.audio.notes import NEAR, cut_notes
from gemdb.audio.pitch import FRAME_RATE, HOP, PitchTrack
from gemdb.audio.salience import Salience, hear_melody
from gemdb.audio.spectrogram import (
    BINS_A_SEMITONE,
    PITCHES,
    STEP,
    TAPER,
    WINDOW,
    bin_of_pitch,
    pitch_of_bin,
)
from gemdb.music.melody import hz_of

# A sound is a solo if enough of its loud frames hold one pitch, its harmonics and little else.
_LEAST_SOLO = 0.6  # The share of such frames. Real hums have 0.7 or more, and mixes up to 0.5.
_LOUD_DB = 12.0  # Frames this near the loudest are judged; the rest are breaths and pauses.
_JUDGED_FRAMES = 40  # Enough to tell, in a hundredth of the time that tracking the pitch takes.
_SURE = 0.5  # The tracker's own threshold of confidence for a pitched frame.
_BAND_HZ = (70.0, 4500.0)  # From above the mains to the highest whistle.
_MOST_STRAY = 0.15  # The share of a frame's power off the harmonics: 0.004 in hums, 0.4 in mixes.

_SWING = 2 * BINS_A_SEMITONE  # How far from its note a frame's pitch is looked for.
_DIP_DB = 12.0  # The dip in loudness that stands for a certain onset.


def best_track(audio: Audio, solo: PitchTrack) -> PitchTrack:
    """The track to search by, given the one that `track_pitch` found in `audio`.

    That one is kept for a voice alone, and where the network hears next to nothing.
    """
    if _solo_share(audio, solo) >= _LEAST_SOLO:
        return solo
    melody = track_melody(audio)
    return melody if np.count_nonzero(melody.pitches) > LEAST_SECONDS * FRAME_RATE else solo


def _solo_share(audio: Audio, track: PitchTrack) -> float:
    """The share of the loud frames of `audio` that hold only the pitch that `track_pitch` found."""
    assert track.loudness is not None and track.confidence is not None
    sure = track.confidence > _SURE
    if not sure.any():
        return 0.0
    loud = np.flatnonzero(track.loudness > np.percentile(track.loudness[sure], 95) - _LOUD_DB)
    loud = loud[:: len(loud) // _JUDGED_FRAMES + 1]
    windows = sliding_window_view(np.pad(resample(audio, RATE), WINDOW // 2), WINDOW)
    spectra = np.fft.rfft(windows[np.minimum(loud * HOP, len(windows) - 1)] * TAPER)
    hz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    band = (hz > _BAND_HZ[0]) & (hz < _BAND_HZ[1])
    power, hz = np.square(np.abs(spectra[:, band]), dtype=np.float64), hz[band]
    fundamental = hz_of(track.pitches[loud])[:, None]
    harmonic = np.maximum(np.rint(hz / fundamental), 1) * fundamental
    # A peak is as wide as the window makes it, plus vibrato, which grows with the frequency.
    stray = np.abs(hz - harmonic) > np.minimum(2 * RATE / WINDOW + 0.02 * hz, fundamental / 3)
    explained = (power * stray).sum(axis=1) < _MOST_STRAY * power.sum(axis=1)
    return float(np.mean(sure[loud] & explained))


def track_melody(audio: Audio) -> PitchTrack:
    """Track the voice in a mix with the melody network, or the lead instrument if nobody sings.

    Returns:
        A track like that of `track_pitch`. The voice's own loudness is not known, so the track's
        is level, with a dip before each note.
    """
    samples = resample(audio, RATE)
    heard = Salience.joined(hear_melody([np.stack([samples, np.zeros_like(samples)])]))
    voice = cut_notes(heard.voice, heard.onsets, VOICE_CUTS[VOICE])
    lead = cut_notes(heard.lead, heard.onsets, LEAD_CUTS[LEAD])
    notes, chances = (voice, heard.voice) if is_sung(voice, lead) else (lead, heard.lead)
    pitches, onsets, confidence = np.zeros((3, len(chances)))
    for first, end, pitch, chance in notes.tolist():
        middle = round(float(bin_of_pitch(np.array(pitch))))
        bins = np.arange(max(middle - _SWING, 0), min(middle + _SWING + 1, PITCHES))
        near = chances[first:end, bins] + 1e-3 / (1 + (bins - middle) ** 2)
        near *= np.abs(bins - bins[near.argmax(axis=1), None]) <= NEAR
        pitches[first:end] = pitch_of_bin(near @ bins / near.sum(axis=1)) + heard.shift[first:end]
        onsets[first:end] = heard.onsets[first:end, middle // BINS_A_SEMITONE]
        confidence[first:end] = 0.6 + 0.4 * chance
    loudness = -_DIP_DB * np.maximum(np.append(onsets[1:], 0) - onsets / 2, 0) - 20 * (pitches == 0)
    columns = (np.repeat(column, STEP // HOP) for column in (pitches, loudness, confidence))
    return PitchTrack(next(columns), FRAME_RATE, *columns)
