"""From the notes of a MusicXML score as they are written to its notes as they are played."""

from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.errors import InputError
from gemdb.music.formats.musicxml_signs import MAX_SIGNS, Position, SignReader, Tempo
from gemdb.music.formats.repeats import playing_order
from gemdb.music.melody import HIGHEST_MIDI
from gemdb.music.score import MAX_SCORE_NOTES, NOTATED_VELOCITY, SCORE_NOTE, Part, seconds_at

MAX_BARS = 100_000  # As written, and as played.
_DEFAULT_TEMPO = 120.0
_TIE_SLACK = 0.02  # Beats by which rounded durations may miss the note that they are tied to.
ALWAYS = 2**40 - 1  # A bit for every time through, as many as a float holds with ease.

# A note as written. `beat` counts quarter notes from the start of its measure. `plays` and `tied`
# have a bit for each time through on which it is played, and is tied to the next note.
WRITTEN_NOTE = np.dtype(
    [
        (name, "f8")
        for name in (
            "pitch",
            "measure",
            "beat",
            "beats",
            "voice",
            "plays",
            "tied",
            "ends_tie",
            "sung",
        )
    ]
)


class WrittenVoice(NamedTuple):
    """A voice. These sort as a page shows them, from the top staff down."""

    part_number: int
    staff: float
    rank: float
    part: Part


@dataclass
class WrittenPiece:
    """What has been read of all the parts."""

    #: The fields of each `WRITTEN_NOTE`, end to end.
    notes: "array[float]" = field(default_factory=lambda: array("d"))
    lengths: list[float] = field(default_factory=list)  # Of each measure, in quarter notes.
    voices: list[WrittenVoice] = field(default_factory=list)
    verses: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    signs: SignReader = field(default_factory=SignReader)
    letters: int = 0  # In all the verses.


def perform(piece: WrittenPiece) -> tuple[NDArray[np.void], list[float]]:
    """The notes as they are played, and the times of those in the first voice that sings."""
    positions, signs = piece.signs.bars(len(piece.lengths))
    order = playing_order(signs, limit=MAX_BARS)
    measure_starts = np.cumsum([0, *piece.lengths])
    # Where each bar starts as written, and then where the last one ends.
    starts = np.array([measure_starts[at] + beat for at, beat in positions] + [measure_starts[-1]])
    visits: Counter[int] = Counter()
    times = []
    for bar in order:
        visits[bar] += 1
        times.append(min(signs[bar].time_through(visits[bar]), ALWAYS.bit_length() - 1))
    lengths = np.diff(starts)[order]
    shifts = np.cumsum(lengths) - lengths - starts[order]  # From written beats to played ones.

    written = np.frombuffer(piece.notes, WRITTEN_NOTE)
    beats = measure_starts[written["measure"].astype(np.intp)] + written["beat"]
    by_beat = beats.argsort(kind="stable")
    firsts = beats[by_beat].searchsorted(starts)
    counts = np.diff(firsts)[order]
    if counts.sum() > MAX_SCORE_NOTES:
        raise InputError(f"over the limit of {MAX_SCORE_NOTES:,} notes")
    # For each played note: its bar's position in `order`, and its own in `written`.
    turns = np.repeat(np.arange(len(order)), counts)
    rows = by_beat[(firsts[order] - counts.cumsum() + counts)[turns] + np.arange(len(turns))]
    bits = 1 << np.array(times, np.int64)
    is_played = written["plays"].astype(np.int64)[rows] & bits[turns] > 0
    turns, rows = turns[is_played], rows[is_played]

    notes = np.empty(len(rows), SCORE_NOTE)
    notes["onset"] = beats[rows] + shifts[turns]
    notes["end"] = notes["onset"] + written["beats"][rows]
    notes["pitch"] = written["pitch"].clip(0, HIGHEST_MIDI)[rows]
    notes["velocity"], notes["part"] = NOTATED_VELOCITY, written["voice"][rows]
    singers = np.unique(written["voice"][written["sung"] > 0]).astype(int).tolist()
    singer = min(singers, key=piece.voices.__getitem__, default=-1)
    sung = notes["onset"][(notes["part"] == singer) & (written["sung"][rows] > 0)]
    notes = _tied_together(
        notes,
        is_tied=written["tied"].astype(np.int64)[rows] & bits[turns] > 0,
        ends_tie=(written["ends_tie"] > 0)[rows],
        passages=np.cumsum(np.diff(order, prepend=0) != 1)[turns],
    )
    tempos = _tempo_map(piece, positions, order, times, shifts.tolist(), measure_starts.tolist())
    for name in "onset", "end":
        notes[name] = seconds_at(notes[name], tempos)
    return notes, seconds_at(sung, tempos).tolist()


def _tied_together(
    notes: NDArray[np.void],
    *,
    is_tied: NDArray[np.bool_],
    ends_tie: NDArray[np.bool_],
    passages: NDArray[np.int64],
) -> NDArray[np.void]:
    """`notes` with each chain of tied notes as one, in order of onset.

    A repeat or a jump starts a new one of the `passages`. A tie leads into that only if the note
    there `ends_tie`, since it may have been meant for the next note on the page.
    """
    if is_tied.any():
        by_key = np.lexsort((notes["pitch"], notes["part"]))
        this, following = by_key[:-1], by_key[1:]
        goes_on = is_tied[this] & (ends_tie[following] | (passages[this] == passages[following]))
        for name in "pitch", "part":
            goes_on &= notes[name][this] == notes[name][following]
        goes_on &= np.abs(notes["end"][this] - notes["onset"][following]) <= _TIE_SLACK
        heads, tails = by_key[np.append(True, ~goes_on)], by_key[np.append(~goes_on, True)]
        notes["end"][heads] = notes["end"][tails]
        notes = notes.take(np.sort(heads))
    return notes.take(notes["onset"].argsort(kind="stable"))


def _tempo_map(
    piece: WrittenPiece,
    positions: list[Position],
    order: list[int],
    times: list[int],
    shifts: list[float],
    measure_starts: list[float],
) -> dict[float, float]:
    """The tempo from each played beat on. Going back resumes the tempo that is written there."""
    changes: dict[int, list[tuple[float, Tempo]]] = defaultdict(list)
    for (measure, beat), found in sorted(piece.signs.tempos.items()):
        bar = bisect_right(positions, (measure, beat)) - 1
        changes[bar] += [(measure_starts[measure] + beat, tempo) for tempo in found]
    if sum(len(changes.get(bar, ())) for bar in order) > MAX_SIGNS:
        raise InputError(f"over the limit of {MAX_SIGNS:,} changes of tempo")
    tempos = {0.0: _DEFAULT_TEMPO}
    rate = 0.0  # The last tempo played that applies on every pass.
    first_rates: dict[int, float] = {}
    for turn, bar in enumerate(order):
        if first_rates.setdefault(bar, rate) and turn and bar <= order[turn - 1]:
            measure, beat = positions[bar]
            tempos[measure_starts[measure] + beat + shifts[turn]] = rate = first_rates[bar]
        for beat, tempo in changes.get(bar, ()):
            if not tempo.times or times[turn] in tempo.times:
                tempos[beat + shifts[turn]] = tempo.rate
                rate = rate if tempo.times else tempo.rate
    return tempos
