"""Choosing the lines of an arrangement: by names and lyrics, and by the model."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.music.finding.model import MelodyModel, note_features, part_features
from gemdb.music.finding.skyline import Notes, in_rests, polyphony, skyline_of
from gemdb.music.score import Score

MAX_GUESSES = 3  # Lines kept of an arrangement: the likeliest melody, and two alternatives.
PLAIN_POLYPHONY = 0.15  # A part with fewer chords and held notes than this share is all melody.
_FEWEST_NOTES = 8  # A part with fewer is no melody, whatever its name, if others have more.

# What a part's name or the lyrics add to its log odds. The model gives from about -10 to 10.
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
_SYLLABLE_SECONDS = 0.1  # A syllable may be this far from its note, as lyrics are timed loosely.
_SUNG_SHARE = 0.6  # A part is sung if its notes and the syllables agree this well.

# Odds and margins are log odds that a part holds the melody.
_PARTS_TRIED = 6  # Only so many of the likeliest parts can give notes to a line.
_ALTERNATIVE_MARGIN = 6.5  # A part within this margin of the best is kept as an alternative,
_NEW_SHARE = 0.15  # if this share of its notes are in no earlier line.

# A part that takes turns with the best one, as in a duet, is joined to it. It must be within the
# margin of the best, or have these odds by itself.
_RIVAL_MARGIN, _TURN_ODDS = 5.0, 0.0
_TURN_SHARE = 0.9  # This share of its notes must fall in rests of the best part,
_TURN_SECONDS = 1.5  # and in rests this long. In shorter ones it is only playing off the beat.

# In a rest this long, a listener follows another part, if that part has these odds.
_INTERLUDE_SECONDS, _INTERLUDE_ODDS = 6.0, -2.0

# A note with these log odds is kept. They are below even, since it does more harm to drop a note of
# the melody than to keep one of the accompaniment.
_NOTE_ODDS = -0.7


class Guess(NamedTuple):
    """A line that may be the melody: skyline notes, their parts, and how they were chosen."""

    notes: Notes
    parts: tuple[int, ...]
    how: str = ""


def find_lines(score: Score, model: MelodyModel) -> list[Guess]:
    """Up to `MAX_GUESSES` lines that may be the melody of `score`, the likeliest first."""
    skyline = skyline_of(score.notes, parts=len(score.parts))
    odds, reasons = np.zeros(1), [""]
    if len(score.parts) > 1:
        evidence, reasons = _evidence(score, skyline)
        odds = model.parts.log_odds(part_features(skyline, score.parts)) + evidence
    best, *others = np.argsort(-odds, kind="stable")[:_PARTS_TRIED].tolist()

    @cache
    def whole(part: int) -> Notes:
        return skyline.compress(skyline["part"] == part)

    @cache
    def tune(part: int) -> Notes:
        return whole(part) if score.is_notation else tune_of(whole(part), model)

    line = Guess(tune(best), (best,), reasons[best])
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

    def guesses() -> Iterator[Guess]:
        yield filled._replace(how="")
        if len(whole(best)) > len(tune(best)):
            yield Guess(whole(best), (best,), "every top note")
        for part in others:
            if odds[part] > odds[best] - _ALTERNATIVE_MARGIN:
                yield Guess(tune(part), (part,))

    lines = [line if reasons[best] else filled]  # A known melody gets no interludes.
    for guess in guesses():
        if all(_differs(guess.notes, kept.notes) for kept in lines):
            lines.append(guess)
            if len(lines) == MAX_GUESSES:
                break
    return lines


def duet_lines(score: Score) -> list[Guess]:
    """A line for each singer of `score`, with what the others sing while that singer rests."""
    skyline = skyline_of(score.notes, parts=len(score.parts))
    voices = [skyline.compress(skyline["part"] == part) for part in range(len(score.parts))]
    lines: list[Guess] = []
    for singer, notes in enumerate(voices):
        line = Guess(notes, (singer,))
        for other, others_notes in enumerate(voices):
            if other != singer:
                turns = in_rests(line.notes, others_notes, seconds=_TURN_SECONDS)
                line = _joined(line, turns, other)
        if not any(np.array_equal(line.notes["pitch"], kept.notes["pitch"]) for kept in lines):
            lines.append(line)
    return lines


def is_plain(skyline: Notes) -> bool:
    """Whether the part with this skyline plays one note at a time, or nearly."""
    return bool(polyphony(skyline) <= PLAIN_POLYPHONY)


def tune_of(skyline: Notes, model: MelodyModel) -> Notes:
    """One part's skyline, without the notes that only accompany, such as a pianist's left hand."""
    if is_plain(skyline):
        return skyline
    keep = model.notes.log_odds(note_features(skyline)) > _NOTE_ODDS
    kept = skyline["pitch"][keep]
    if len(kept) < _FEWEST_NOTES:
        return skyline
    # A note as high as the tune on both sides of it is heard as the tune, whatever the model says.
    after = keep.cumsum()
    beside = np.maximum(kept.take(after - 1, mode="clip"), kept.take(after, mode="clip"))
    return skyline.compress(keep | (skyline["pitch"] >= beside))


def _evidence(score: Score, skyline: Notes) -> tuple[NDArray[np.float64], list[str]]:
    """The log odds that names and lyrics add to each part, and the reason if they decide."""
    counts = np.bincount(skyline["part"])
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
        first = syllables.searchsorted(skyline["onset"] - _SYLLABLE_SECONDS)
        is_sung = syllables.searchsorted(skyline["onset"] + _SYLLABLE_SECONDS) > first
        agreement = 2 * np.bincount(skyline["part"], is_sung) / (counts + len(syllables))
        for number in np.flatnonzero(agreement > max(_SUNG_SHARE, 0.9 * agreement.max())).tolist():
            evidence[number], reasons[number] = max(evidence[number], 0) + _CERTAIN, "by lyrics"
    evidence[counts < min(_FEWEST_NOTES, counts.max())] = -_CERTAIN
    for number in (number for number, part in enumerate(score.parts) if part.is_sung):
        evidence[number], reasons[number] = max(evidence[number], 0) + _CERTAIN, "by lyrics"
    return evidence, reasons


def _joined(line: Guess, notes: Notes, part: int) -> Guess:
    """`line` with the `notes` of another part added, unless they are too few to matter."""
    if len(notes) < _FEWEST_NOTES // 2:
        return line
    both = np.concatenate((line.notes, notes))
    return Guess(both.take(both["onset"].argsort(kind="stable")), (*line.parts, part), line.how)


def _differs(guess: Notes, kept: Notes) -> bool:
    """Whether `guess` is more than `kept` over again, in unison or in octaves."""
    if guess is kept:
        return False
    nearest = np.minimum(
        kept["onset"].searchsorted(guess["onset"] - _SYLLABLE_SECONDS), len(kept) - 1
    )
    is_known = np.abs(kept["onset"][nearest] - guess["onset"]) < _SYLLABLE_SECONDS
    is_known &= np.rint(kept["pitch"][nearest] - guess["pitch"]) % 12 == 0
    return int(np.count_nonzero(is_known)) < (1 - _NEW_SHARE) * len(guess)
