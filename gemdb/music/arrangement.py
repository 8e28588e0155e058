"""From a score to a song: take the track that was asked for, or find the melody."""

import numpy as np

from gemdb.errors import InputError
from gemdb.music.finding.choice import PLAIN_POLYPHONY, Guess, duet_lines, find_lines, tune_of
from gemdb.music.finding.model import MelodyModel, shipped_model
from gemdb.music.finding.skyline import melody_of, polyphony, skyline_of
from gemdb.music.melody import MAX_LINES, Song
from gemdb.music.score import MAX_SECONDS, Score, title_from_name

_RELAY_POLYPHONY = 0.02  # Parts that overlap less than this are one melody, played in turns.
_LISTED_PARTS = 32  # In the error for an unknown track.


def song_of(
    score: Score, id: str, track: int | str | None = None, *, model: MelodyModel | None = None
) -> Song:
    """Make a song of the melody of a score.

    Args:
        score: What a reader of scores returned.
        id: The song's id, which also gives the title if the score has none.
        track: The part that holds the melody, by its number from 1 or its name. None finds it.
        model: What finds the melody, if not the model that comes with gemdb.

    Returns:
        The song, with alternatives if several lines may be its melody.
    """
    if not len(score.notes):
        raise InputError("no melody: it is silent, or has only percussion")
    if not np.maximum.reduce(score.notes["end"]) <= MAX_SECONDS:
        raise InputError(f"it plays for over {MAX_SECONDS / 3600:.0f} hours, which is the limit")
    lines = _lines(score, track, model or shipped_model())
    melody, *alternatives = (melody_of(line.notes) for line in lines)
    return Song(
        id,
        melody,
        title=score.title or title_from_name(id),
        metadata=dict(score.metadata),
        lyrics=score.lyrics,
        alternatives=tuple(alternatives),
        chosen=tuple(_describe(line, score) for line in lines),
    )


def _lines(score: Score, track: int | str | None, model: MelodyModel) -> list[Guess]:
    parts = len(score.parts)
    if track is not None:
        named = _named_parts(score, track)
        notes = score.notes[np.isin(score.notes["part"], named)]
        skyline = skyline_of(notes, parts=1)
        return [Guess(skyline if score.is_notation else tune_of(skyline, model), named, "as asked")]
    if score.is_export and parts <= MAX_LINES:
        skyline = skyline_of(score.notes, parts=parts)
        return [Guess(skyline[skyline["part"] == part], (part,)) for part in range(parts)]
    skyline = skyline_of(score.notes, parts=1)
    if polyphony(skyline) <= (PLAIN_POLYPHONY if parts == 1 else _RELAY_POLYPHONY):
        return [Guess(skyline, tuple(range(parts)))]
    return duet_lines(score) if score.is_all_sung else find_lines(score, model)


def _named_parts(score: Score, track: int | str) -> tuple[int, ...]:
    wanted = str(track).strip().casefold()
    numbers = range(len(score.parts))
    found = [part for part in numbers if wanted == str(part + 1)] or [
        part for part in numbers if wanted and wanted == score.parts[part].name.casefold()
    ]
    if not found:
        listed = ", ".join(_label(part, score) for part in numbers[:_LISTED_PARTS])
        raise InputError(f"there is no track {track!r}; the tracks with pitched notes are {listed}")
    return tuple(found)


def _label(part: int, score: Score) -> str:
    name = score.parts[part].name[:40]
    return f"{part + 1} ({name})" if name else str(part + 1)


def _describe(line: Guess, score: Score) -> str:
    labels = [_label(part, score) for part in line.parts]
    text = f"track {labels[0]}" if len(labels) == 1 else f"tracks {' + '.join(labels)}"
    return f"{text}, {line.how}" if line.how else text
