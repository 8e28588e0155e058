"""Well-known public-domain tunes to try gemdb on, and synthetic hums of them.

>>> import gemdb.starter
>>> gemdb.starter.song("ode-to-joy").title
'Ode to Joy'
"""

import re
import unicodedata
from dataclasses import replace
from functools import cache
from importlib.resources import files

from gemdb.audio.decode import Audio
from gemdb.audio.simulate import simulate_audio
from gemdb.errors import NotFoundError
from gemdb.music.melody import Song
from gemdb.music.read import read_songs

__all__ = ["hum", "song", "songs"]


def songs() -> list[Song]:
    """All the tunes, ready for `Database.add`. Each id is made from the title: "ode-to-joy"."""
    return list(_songs().values())


def song(id: str) -> Song:
    """The tune whose id is `id`, such as "ode-to-joy". An unknown id raises `NotFoundError`."""
    if id not in _songs():
        raise NotFoundError(f"no starter tune is called {id!r}; gemdb.starter.songs() lists them")
    return _songs()[id]


def hum(id: str = "ode-to-joy", *, seed: int = 0, start: float | None = 0.0) -> Audio:
    """Synthesise someone humming a tune, a little out of tune and out of time.

    Args:
        id: The tune's id.
        seed: Picks the singer's key, tempo and mistakes. The same seed gives the same hum.
        start: Seconds into the tune at which the hum begins. None begins at a random note.

    Returns:
        Up to 8 seconds of humming at 16 kHz, with a moment of quiet at each end.
    """
    return simulate_audio(song(id).melody, seed=seed, start=start)


@cache
def _songs() -> dict[str, Song]:
    book = read_songs((files(__name__) / "tunes.abc").read_bytes(), "tunes.abc")
    named = [replace(tune, id=_id_of(tune.title), chosen=()) for tune in book.songs]
    return {tune.id: tune for tune in named}


def _id_of(title: str) -> str:
    """The title in lower case with hyphens, without accents or other names in brackets."""
    plain = unicodedata.normalize("NFKD", title.partition("(")[0]).encode("ascii", "ignore")
    return "-".join(re.findall(r"\w+", plain.decode().lower().replace("'", "")))
