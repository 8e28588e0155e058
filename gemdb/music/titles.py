"""Titles: telling a real one from what a program or a hurried hand left in its place."""

import os
import re

from gemdb.common.text import decode_text

_LONGEST = 200
_CONTROLS = dict.fromkeys([*range(0x20), *range(0x7F, 0xA0)], " ")
_PLACEHOLDER = re.compile(
    r"""(?ix)
    (
        (untitled|unnamed|unbenannt|sans\ titre|senza\ titolo|sin\ t.tulo|no\ ?name|no\ title|new
        |title|song|score|tune|track|tk|trk|spur|piste|staff|part|seq(uence)?|midi|export|default
        |conduct(or)?|tempo|control|master|meta|system|set-?up|channel|ch|music21|fragment|demo
        |melod(y|ie|ia)|vocals?|voice|lead|words|lyrics|soft\ karaoke|acoustic|electric|grand|piano
        |guitar|bass|drums|strings|flute|violin|organ|instrument|winjammer|[\W\d_]
        )++
    |   (\W*|arr\w*?\W*)(copyright|\(c\)|©|https?:|www\.).*
    |   (sequenced|generated|created|arranged|composed|music|words\ and\ music)\ (by|with)\b.*
    |   \S+@\S+\.\w+ | .*\.(midi?|kar|mxl|xml|musicxml|mscz|mus|sib|wrk)
    )"""
)
# Words that only say what plays a track, as sequencers and score editors name it.
_INSTRUMENT = re.compile(
    r"""(?ix)\b(
        soprano|alto|tenor|baritone|solo|(right|left)\ hand|in\ [a-g][b♭]?|sax(ophone)?|clarinet
        |oboe|bassoon|piccolo|recorder|trumpet|trombone|(french\ )?horn|tuba|viola|(violon)?cello
        |fiddle|harp(sichord)?|banjo|mandolin|ukulele|accordion|harmonica|klavier|pianoforte
        |keyboard|synth|steinway|nylon|steel|classical|bright|inst|region|transport
        |microsoft\ gs\ wavetable
    )\b"""
)
# Keys struck at random, in one letter case: no vowel, a heap of consonants, or stray punctuation.
_MASH = re.compile(
    r"(?ai)^[^aeiouy\x80-\U0010ffff]*$|^[;:,!%*]|[;:,!%*§][a-z]|;$"
    r"|[b-df-hj-np-tv-xz]{6}|\b(?![sct]|mr|phr)[b-df-hj-np-tv-xz]{3}"
)


def tidy(text: str) -> str:
    """One line, with single spaces and no control characters."""
    return " ".join(text.translate(_CONTROLS).split())


def real_title(text: str, *, typed_freely: bool = False) -> str:
    """`text` as a title, or "" if it is a placeholder such as "untitled" or "Track 1".

    `typed_freely` is for a field that is not just for titles, such as the name of a MIDI track.
    """
    title = tidy(text[: 10 * _LONGEST])[:_LONGEST]
    bare = _INSTRUMENT.sub(" ", title) if typed_freely else title
    if _PLACEHOLDER.fullmatch(bare) and (typed_freely or not title.isdecimal()):
        return ""
    if typed_freely and (title.islower() or title.isupper()) and _MASH.search(title):
        return ""
    return title


def title_from_name(stem: str) -> str:
    """The title of a song that has only its file's name.

    >>> title_from_name("Ode_to_Joy")
    'Ode to Joy'
    """
    if re.search("[\udc80-\udcff]", stem):  # A name from before UTF-8.
        stem = decode_text(os.fsencode(stem))
    return " ".join(stem.replace("_", " ").replace("%20", " ").split())
