"""Choosing the lines of an arrangement: by names and lyrics, and by the model."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.music.finding.features import note_features, part_features
from gemdb.music.finding.model import Model
from gemdb.music.finding.tops import Notes, chord_tops, in_rests
from gemdb.music.score import Score

MAX_GUESSES = 3  # Lines kept of an arrangement: the likeliest melody, and two alternatives.
PLAIN_POLYPHONY = 0.15  # A part with fewer chords and held notes than this share is all melody.
_FEWEST_NOTES = 8  # A part with fewer is no melody, whatever its name, if others have more.

# Evidence from outside the notes, in log odds. The model's own lie within about 10 of zero.
_CERTAIN, _LIKELY = 20.0, 3.0
_MELODY_NAME = re.compile(
    r"(?i)(?<![a-z])(m[eé]lod|vocal|vox|gesang|singer|cant(o|us)\b|chant\b|zang)|主旋律|メロディ|멜로디"
)
_LEAD_NAME = re.compile(
    r"(?i)(?<![a-z])(lead|solo|voice|voce|voix|voz|sopran|tune|theme|right|rh\b)"
)
_BACKING_NAME = re.compile(
    r"(?i)back|harm|counter|contre|sub|echo|delay|acc[o.]|chord|bass|drum|ooh|aah|\bbg|\bbv|left"
)
_SYLLABLE_SECONDS = 0.1  # Lyrics are entered by hand, or a little early to be read in time.
_SUNG_SHARE = 0.6  # A part is sung if its notes and the syllables agree this well.

_PARTS_TRIED = 6
_ALTERNATIVE_MARGIN = 6.5  # A part this far behind the best, in log odds, is still kept.
_RIVAL_MARGIN = 5.0  # One this close that takes turns with the best shares the melody with it.
_TURN_ODDS = 0.0  # So does any that is more likely melody than not.
_TURN_SECONDS = 1.5  # In shorter rests it is playing off the beat, not taking a turn.
_TURN_SHARE = 0.9  # Of its notes, which must fall in the rests of the best.
_INTERLUDE_SECONDS = 6.0  # In a longer rest, a listener follows another instrument.
_INTERLUDE_ODDS = -2.0  # If that has at least these odds of being melody.
_NOTE_ODDS = -0.7  # Dropping a note of the melody does more harm than keeping another.
_NEW_SHARE = 0.15  # An alternative must have this share of notes that no earlier line has.


class Line(NamedTuple):
    """A guess at the melody: its tops, the parts that they come from, and how they were picked."""

    notes: Notes
    parts: tuple[int, ...]
    how: str = ""


def find_lines(score: Score, model: Model) -> list[Line]:
    """The likeliest melody of a score, and alternatives if it is unsure."""
    tops = chord_tops(score.notes, parts=len(score.parts)).notes
    odds, reasons = np.zeros(1), [""]
    if len(score.parts) > 1:
        evidence, reasons = _evidence(score, tops)
        odds = model.parts.log_odds(part_features(tops, score.parts)) + evidence
    best, *others = np.argsort(-odds, kind="stable")[:_PARTS_TRIED].tolist()

    @cache
    def whole(part: int) -> Notes:
        return tops.compress(tops["part"] == part)

    @cache
    def tune(part: int) -> Notes:
        return whole(part) if score.is_notation else tune_of(whole(part), model)

    line = Line(tune(best), (best,), reasons[best])
    for part in others:
        if odds[part] > min(odds[best] - _RIVAL_MARGIN, _CERTAIN if reasons[best] else _TURN_ODDS):
            turns = in_rests(line.notes, tune(part), seconds=_TURN_SECONDS)
            if len(turns) > _TURN_SHARE * len(tune(part)):
                line = _joined(line, turns, part)
    others = [part for part in others if part not in line.parts]
    filled = line
    for part in others:
        if odds[part] > _INTERLUDE_ODDS:
            interludes = in_rests(filled.notes, tune(part), seconds=_INTERLUDE_SECONDS)
            filled = _joined(filled, interludes, part)

    def guesses() -> Iterator[Line]:
        yield filled._replace(how="")
        if len(whole(best)) > len(tune(best)):
            yield Line(whole(best), (best,), "every top note")
        for part in others:
            if odds[part] > odds[best] - _ALTERNATIVE_MARGIN:
                yield Line(tune(part), (part,))

    lines = [line if reasons[best] else filled]  # A known melody stays pure.
    for guess in guesses():
        if all(_differs(guess.notes, kept.notes) for kept in lines):
            lines.append(guess)
            if len(lines) == MAX_GUESSES:
                break
    return lines


def is_plain(tops: Notes) -> bool:
    """Whether a part plays one note at a time, or nearly."""
    crowded = np.count_nonzero((tops["size"] > 1) | (tops["held"] > 0))
    return bool(crowded <= PLAIN_POLYPHONY * len(tops))


def tune_of(tops: Notes, model: Model) -> Notes:
    """The tops of one part, less those that only accompany, as a pianist's left hand does."""
    if is_plain(tops):
        return tops
    keep = model.notes.log_odds(note_features(tops)) > _NOTE_ODDS
    kept = tops["pitch"][keep]
    if len(kept) < _FEWEST_NOTES:
        return tops
    # A note as high as the tune on both sides of it is heard as the tune, whatever the model says.
    after = keep.cumsum()
    beside = np.maximum(kept.take(after - 1, mode="clip"), kept.take(after, mode="clip"))
    return tops.compress(keep | (tops["pitch"] >= beside))


def _evidence(score: Score, tops: Notes) -> tuple[NDArray[np.float64], list[str]]:
    """What its name and the lyrics say for each part, and the reason where that is decisive."""
    counts = np.bincount(tops["part"])
    evidence, reasons = np.zeros(len(counts)), [""] * len(counts)
    for number, part in enumerate(score.parts):
        if not part.name:
            continue
        if _BACKING_NAME.search(part.name):
            evidence[number] = -_LIKELY
        elif _MELODY_NAME.search(part.name):
            evidence[number], reasons[number] = _CERTAIN, "by name"
        elif _LEAD_NAME.search(part.name):
            evidence[number] = _LIKELY
    evidence[0] += _LIKELY * score.is_notation  # The top staff.
    if len(score.syllables) >= _FEWEST_NOTES:
        syllables = np.unique(score.syllables)
        first = syllables.searchsorted(tops["onset"] - _SYLLABLE_SECONDS)
        is_sung = syllables.searchsorted(tops["onset"] + _SYLLABLE_SECONDS) > first
        agreement = 2 * np.bincount(tops["part"], is_sung) / (counts + len(syllables))
        for number in np.flatnonzero(agreement > max(_SUNG_SHARE, 0.9 * agreement.max())).tolist():
            evidence[number], reasons[number] = max(evidence[number], 0) + _CERTAIN, "by lyrics"
    evidence[counts < min(_FEWEST_NOTES, counts.max())] = -_CERTAIN
    return evidence, reasons


def _joined(line: Line, notes: Notes, part: int) -> Line:
    if len(notes) < _FEWEST_NOTES // 2:
        return line
    both = np.concatenate((line.notes, notes))
    return Line(both.take(both["onset"].argsort(kind="stable")), (*line.parts, part), line.how)


def _differs(guess: Notes, kept: Notes) -> bool:
    """Whether `guess` is more than `kept` over again, in unison or in octaves."""
    if guess is kept:
        return False
    nearest = np.minimum(
        kept["onset"].searchsorted(guess["onset"] - _SYLLABLE_SECONDS), len(kept) - 1
    )
    is_known = np.abs(kept["onset"][nearest] - guess["onset"]) < _SYLLABLE_SECONDS
    is_known &= (kept["pitch"][nearest] - guess["pitch"]) % 12 == 0
    return int(np.count_nonzero(is_known)) < (1 - _NEW_SHARE) * len(guess)
