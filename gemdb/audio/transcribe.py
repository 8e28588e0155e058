"""From a pitch track to notes."""

import numpy as np

from gemdb.audio.pitch import FRAME_RATE, PitchTrack, swift_f0
from gemdb.errors import InputError
from gemdb.music.melody import Melody, hz_of, midi_of

_HOLD_MS = 100.0  # How long a step of a semitone must last to be a new note.
_QUIET_DB = 25.0  # This far below the loud notes, a pitch is an echo or noise in the room.
_DEFAULT_CONFIDENCE = 0.9  # For a track that gives no confidence of its own.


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
