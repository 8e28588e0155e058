"""The lines of a recording: its voice, cut into notes in several ways, and its instruments.

No one reading of a mix is reliable. A search finds a song by its best line, so a few are kept.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.notes import OCTAVE, NoteCut, cut_notes
from gemdb.audio.salience import Salience
from gemdb.audio.spectrogram import BINS_A_SEMITONE, PITCHES, STEP_RATE, bin_of_pitch, moving_mean
from gemdb.errors import InputError
from gemdb.music.melody import MAX_NOTES, Melody

FEWEST_NOTES = 6  # In a line: the shortest window that the index holds.

VOICE, LEAD, SECOND = "voice", "lead instrument", "second instrument"
FINE_VOICE, FINE_LEAD = "voice in fine notes", "lead instrument in fine notes"
# No cut is much better than another, but they fail in different places. Dear leaps avoid octave
# errors, and heavy rests leave out the band between phrases; both also lose some true notes.
VOICE_CUTS = {
    VOICE: NoteCut(rest_weight=2, leap_cost=0.5, octave_weight=0.2, least_chance=0.02),
    FINE_VOICE: NoteCut(note_cost=1.5, rest_weight=0.5, repeat_onset=0.2),
    "voice in coarse notes": NoteCut(note_cost=6, rest_weight=3, repeat_onset=0.4),
}
LEAD_CUTS = {
    LEAD: NoteCut(rest_weight=1, width=1.6, leap_cost=0.3, octave_weight=0.1),
    FINE_LEAD: NoteCut(note_cost=2, rest_weight=0.3, width=1.6, repeat_onset=0.2),
    "lead instrument in small steps": NoteCut(
        rest_weight=3, width=1.6, leap_cost=0.6, octave_weight=0.5
    ),
}
SECOND_CUT = NoteCut(rest_weight=0.03, width=1.6, least_chance=0.002)
# The lines that are kept, the main one first. In a song, the lead is the voice once more, with
# what the network did not take for a voice and the riffs between the verses.
_SUNG_LINES = (*VOICE_CUTS, FINE_LEAD)
_PLAYED_LINES = (*LEAD_CUTS, SECOND, VOICE)

_SECTION_CHUNKS = 10  # Of `hear_melody`, or five minutes, are cut into notes at once.
_AROUND = int(8 * STEP_RATE) | 1  # Frames by which each moment is judged as speech or song.
_SPOKEN = 0.5  # The mean chance of speech from which a passage is left out.
# A gruff singer can sound like speech for a phrase. So the fine line of a song leaves out only
# longer and surer speech: that with this mean chance over so many frames.
_SURELY_SPOKEN, _WIDELY_AROUND = 0.7, int(32 * STEP_RATE) | 1
# The voice is the main line if it sounds for this share of the lead's time, and if the network is
# nearly as sure of it. It takes some instruments for a voice, but without conviction.
_LEAST_SUNG, _AS_SURE = 0.3, 0.9
_LEAST_CHANCE = 0.1  # The network's mean chance of the notes of a passage. Less is guesswork.
_NEIGHBOURS = 9  # The notes of such a passage.

Notes = NDArray[np.void]


def lines_of(chunks: Iterable[Salience]) -> dict[str, Melody]:
    """Cut what the network heard into lines.

    Args:
        chunks: What `hear_melody` returns.

    Returns:
        The lines by their names, the main one first, timed in the recording's seconds. Speech, rap
        and sound with no tune are left out, and raise `InputError` if there is nothing else.
    """
    found: dict[str, list[Notes]] = {}
    frames = spoken_frames = 0
    for section in _sections(iter(chunks)):
        spoken = moving_mean(section.speech, _AROUND) > _SPOKEN
        surely_spoken = moving_mean(section.speech, _WIDELY_AROUND) > _SURELY_SPOKEN
        for name, notes in _readings(section):
            left_out = spoken & surely_spoken if name == FINE_VOICE else spoken
            notes = _trusted(notes[~left_out[notes["first"]]])
            notes["pitch"] += section.shift[notes["first"]]
            notes["first"] += frames
            notes["end"] += frames
            found.setdefault(name, []).append(notes)
            if sum(map(len, found[name])) > MAX_NOTES:
                raise InputError(f"the recording has over {MAX_NOTES:,} notes, the limit; split it")
        frames, spoken_frames = frames + len(spoken), spoken_frames + int(spoken.sum())
    lines = {name: np.concatenate(parts) for name, parts in found.items()}
    wanted = _SUNG_LINES if is_sung(lines[VOICE], lines[LEAD]) else _PLAYED_LINES
    lines = {name: lines[name] for name in wanted}
    kept = {name: _melody(notes) for name, notes in lines.items() if len(notes) >= FEWEST_NOTES}
    if spoken_frames > frames / 2 and kept.keys() <= {FINE_VOICE}:
        raise InputError("this sounds like speech or rap, and has no melody to hum")
    if kept:
        return kept
    if most := max(map(len, lines.values())):
        raise InputError(f"a song needs {FEWEST_NOTES} notes, and {most} can be heard")
    raise InputError("no melody can be heard, only silence, noise or drums")


def is_sung(voice: Notes, lead: Notes) -> bool:
    """Whether a sound's melody is its `voice` rather than its `lead`, as `cut_notes` gives them."""
    if not len(voice) or not len(lead):
        return len(voice) > 0
    sung, played = (notes["end"] - notes["first"] for notes in (voice, lead))
    sureness = np.average(voice["chance"], weights=sung) / np.average(
        lead["chance"], weights=played
    )
    return bool(sung.sum() >= _LEAST_SUNG * played.sum() and sureness >= _AS_SURE)


def _sections(chunks: Iterator[Salience]) -> Iterator[Salience]:
    while section := list(islice(chunks, _SECTION_CHUNKS)):
        yield Salience.joined(section)


def _readings(heard: Salience) -> Iterator[tuple[str, Notes]]:
    for name, cut in VOICE_CUTS.items():
        yield name, cut_notes(heard.voice, heard.onsets, cut)
    leads = {name: cut_notes(heard.lead, heard.onsets, cut) for name, cut in LEAD_CUTS.items()}
    yield from leads.items()
    yield SECOND, _second_line(heard, leads[FINE_LEAD])


def _second_line(heard: Salience, lead: Notes) -> Notes:
    """The likeliest notes if it is known that `lead` is not the melody, in any octave."""
    chances = heard.lead.copy()
    offsets = (np.arange(PITCHES) - np.rint(bin_of_pitch(lead["pitch"]))[:, None]) % OCTAVE
    allowed = np.minimum(offsets, OCTAVE - offsets) >= BINS_A_SEMITONE
    for first, end, keep in zip(lead["first"], lead["end"], allowed, strict=True):
        chances[first:end, :-1] *= keep
    left = chances.sum(axis=1) + np.float32(1e-9)
    notes = cut_notes(chances / left[:, None], heard.onsets, SECOND_CUT)
    # They are judged by what the network itself gave them, or a solo's overtones would be a line.
    notes["chance"] *= left[(notes["first"] + notes["end"]) // 2]
    return notes


def _trusted(notes: Notes) -> Notes:
    """The notes of those passages that are not guesswork."""
    return notes[moving_mean(notes["chance"], _NEIGHBOURS) > _LEAST_CHANCE] if len(notes) else notes


def _melody(notes: Notes) -> Melody:
    onsets, ends = (np.maximum(notes[edge] - 0.5, 0) / STEP_RATE for edge in ("first", "end"))
    return Melody(notes["pitch"], ends - onsets, onsets)
