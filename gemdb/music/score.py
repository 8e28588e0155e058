"""What every reader of a score file returns: all the notes of a piece, its parts and its title.

The melody has not been chosen yet; `gemdb.music.arrangement` does that.
"""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.common.text import decode_text

MAX_SCORE_NOTES = 1_000_000  # In all parts. A long symphony has about 100,000.
MAX_PARTS = 1_000
MAX_WORDS_BYTES = 500_000  # Of names and lyrics. An opera's libretto has about 100,000.
MAX_SECONDS = 86_400.0  # A day. Up to here a float32 still tells apart notes 10 ms from each other.
NOTATED_VELOCITY = 80  # For every note of a format whose dynamics are not read.

EXPORT_MARK = b"gemdb:"  # Starts the MIDI text event that holds an exported song's fields, as JSON.

# Times are in seconds, `velocity` includes the channel's volume, and
# `part` is an index into `Score.parts`.
SCORE_NOTE = np.dtype(
    [("onset", "f8"), ("end", "f8"), ("pitch", "f4"), ("velocity", "i2"), ("part", "i2")]
)

_LONGEST_NAME = 200  # Characters, of a title or of a part's name.
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")
# What programs put in a field for the title when nobody typed one, and what is plainly no title.
_NO_TITLE = re.compile(
    r"""(?ix)
    [\W_]*+ (
        (untitled|unnamed|unbenannt(e\ partitur)?|ohne\ titel|(partition\ )?sans\ titre
        |(partitura\ )?(senza\ titolo|sin\ t.tulo)|no\ ?name|no\ title|無題|无标题|未命名
        |new\ ?(score|project|file))(\ (score|song|project))?[\W\d_]*+
    |   (title|titel|titre|t[ií]tulo|track\ ?\d+|music21(\ fragment)?)\W*+
    |   (copyright\W*+(\d|by\b|c\b)|©|https?://|www\.).*
    )?
    |   \(c\).* | \S+@\S+\.\w+ | .*\.(midi?|kar|mxl|xml|musicxml|mscz|mus|sib|wrk)
    """
)


class Part(NamedTuple):
    """One instrument or voice. `program` is its General MIDI sound, from 0."""

    name: str = ""
    program: int = 0
    is_sung: bool = False  # The file puts lyrics under this part.


class Score(NamedTuple):
    """The pitched notes of a piece, and its text."""

    notes: NDArray[np.void]  # `SCORE_NOTE` records, in order of onset.
    parts: Sequence[Part]  # Each has at least one note.
    title: str = ""  # Empty if the file has none, or only a placeholder.
    lyrics: str = ""
    syllables: Sequence[float] = ()  # The times at which the lyrics are sung, where known.
    metadata: Mapping[str, Any] = {}
    guessed_encoding: str | None = None  # The legacy code page that its words were taken to be in.
    is_notation: bool = False  # Not MIDI: each part is one voice, from the top staff down.
    is_all_sung: bool = False  # An UltraStar chart: each part is a lead singer.
    is_export: bool = False  # Written by `gemdb export`: each part is one line of a song.


def seconds_at(beats: ArrayLike, tempos: Mapping[float, float]) -> NDArray[np.float64]:
    """The time in seconds from beat 0 to each of `beats`.

    `tempos` has the beats a minute from beat 0, and from each later beat at which they change.

    >>> seconds_at([1, 2, 3], {0: 60, 2: 120}).tolist()
    [1.0, 2.0, 2.5]
    """
    beats, changes = np.asarray(beats, np.float64), np.array(sorted(tempos), np.float64)
    tempo = np.maximum(changes.searchsorted(beats, side="right") - 1, 0)
    with np.errstate(all="ignore"):  # Absurd times are refused later, as too long a piece.
        steps = 60 / np.array([tempos[beat] for beat in changes.tolist()], np.float64)
        starts = np.concatenate(([0], np.cumsum(np.diff(changes) * steps[:-1])))
        return starts[tempo] + (beats - changes[tempo]) * steps[tempo]


def tidy(text: str) -> str:
    """`text` on one line, with single spaces and no control characters."""
    return " ".join((text if text.isprintable() else text.translate(_CONTROLS)).split())


def tidy_name(text: str) -> str:
    """`text` tidied, and shortened to the length of a title."""
    return tidy(text[: 10 * _LONGEST_NAME])[:_LONGEST_NAME]


def real_title(text: str) -> str:
    """What a file gives as its title, or "" if that is a program's default, such as "Untitled".

    >>> real_title(" Song  2 "), real_title("Untitled score")
    ('Song 2', '')
    """
    title = tidy_name(text)
    return "" if _NO_TITLE.fullmatch(title) else title


def title_from_name(stem: str) -> str:
    """The title of a song that has only `stem`, its file's name without the suffix.

    >>> title_from_name("Ode_to_Joy")
    'Ode to Joy'
    """
    if re.search("[\udc80-\udcff]", stem):  # The file's name is in a legacy code page, not UTF-8.
        stem = decode_text(os.fsencode(stem))
    return " ".join(stem.replace("_", " ").replace("%20", " ").split())
