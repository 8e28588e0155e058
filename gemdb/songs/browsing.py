"""The catalogue, a page at a time."""

from itertools import islice
from typing import NamedTuple

from gemdb.music.melody import Song
from gemdb.songs.keywords import Keywords
from gemdb.songs.records import SongTables


class Listing(NamedTuple):
    """Some `songs`, of the `total` that were asked for."""

    total: int
    songs: list[Song]


def browse(songs: SongTables, keyword: str | None, start: int, count: int) -> Listing:
    """Only the songs on the page are read."""
    if keyword is None or keyword == "":
        total, numbers = songs.totals().songs, songs.records.keys()
    else:
        matching = Keywords(songs.transaction).matching(keyword)[0].tolist()
        total, numbers = len(matching), iter(matching)
    page = islice(numbers, min(start, total), min(start + count, total))
    return Listing(total, [songs.song(number) for number in page])
