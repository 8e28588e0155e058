"""Make a query ready for the default search: cleaned, cut, and in parts if it is long."""

import numpy as np

from gemdb.audio.hum import RATE, Hum, hum_of_melody, hum_of_track
from gemdb.audio.spans import find_spans
from gemdb.audio.values import PitchTrack
from gemdb.errors import InputError
from gemdb.matching.verifier.values import Heard
from gemdb.music.melody import Melody
from gemdb.music.typed import RhythmlessMelody, readings

LONGEST_WHOLE = 21.0  # Seconds. In a longer hum, people skip lines and start again.
PART_SECONDS = 12.0
MOST_PARTS = 6
FEWEST_NOTES = 3  # Two notes are one interval, which every song has.
LONGEST_MELODY = 400  # Notes of a melody that are used. A whole song is known by then.
USUAL_NOTE = 0.4  # Seconds. A melody is played at about this pace, whatever its file says.


def hear(query: PitchTrack | Melody) -> list[Heard]:
    """The whole query or, if it is long, its most song-like parts, best first."""
    if isinstance(query, PitchTrack):
        return [Heard(part, find_spans(part)) for part in _best_parts(hum_of_track(query))]
    # Notes that were typed without octaves can be read in several ways.
    hums = [hum_of_melody(_paced(reading)) for reading in readings(query)]
    has_rhythm = not isinstance(query, RhythmlessMelody)
    parts = (part for hum in hums for part in _best_parts(hum))
    return [Heard(part, find_spans(part), False, has_rhythm) for part in parts]


def check_length(melody: Melody) -> None:
    if len(melody) < FEWEST_NOTES:
        raise InputError(f"too short: {len(melody)} notes; a query needs {FEWEST_NOTES} or more")


def _paced(melody: Melody) -> Melody:
    check_length(melody)
    used = slice(LONGEST_MELODY)
    onsets = melody.onsets[used] - melody.onsets[0]
    scale = USUAL_NOTE / np.median(np.diff(onsets))
    return Melody(melody.pitches[used], melody.durations[used] * scale, onsets * scale)


def _best_parts(hum: Hum) -> list[Hum]:
    """Singing holds its pitch and then moves on; speech never holds, and a drone never moves."""
    if hum.seconds <= LONGEST_WHOLE:
        return [hum]
    size = int(PART_SECONDS * RATE)
    firsts = np.linspace(0, len(hum.pitch) - size, round(hum.seconds / PART_SECONDS * 1.5))
    parts = [hum.part(first, first + size) for first in firsts.astype(int).tolist()]

    def tunefulness(part: Hum) -> float:
        held = np.abs(part.pitch[6:] - part.pitch[:-6]) < 0.5
        return float(held @ part.weight[6:] * min(part.pitch.std(), 1.5))

    return sorted(parts, key=tunefulness, reverse=True)[:MOST_PARTS]
