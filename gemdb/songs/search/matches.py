"""The answer to a search."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gemdb.common.display import Tabular, TextTable, clock
from gemdb.index.results import Stats
from gemdb.matching.verifier.values import Alignment
from gemdb.music.melody import Song

GOOD_CONFIDENCE = 0.5  # Below this, the first match is more likely wrong than right.


@dataclass(frozen=True)
class Match:
    """A song, and the seconds of it from `start` to `end` that the hum matches.

    `score` orders one search's matches, highest first. `confidence` is the chance that this is the
    hummed tune. `line` is the position in `song.lines` of the line that matched.
    `alignment.overlay()` lays the hum on that line; a pipeline that judges phrases aligns nothing,
    and leaves it None. After a search with `group=True`, `versions` has the matches of the other
    songs that are the same tune, best first.
    """

    song: Song
    score: float
    confidence: float
    start: float
    end: float
    line: int = 0
    alignment: Alignment | None = field(default=None, compare=False, repr=False)
    versions: tuple["Match", ...] = field(default=(), repr=False)

    def to_json(self) -> dict[str, Any]:
        """The song's id and title, with the score, confidence, start and end to 4 decimals."""
        numbers = ("score", "confidence", "start", "end")
        rounded = {name: round(getattr(self, name), 4) for name in numbers}
        return {"id": self.song.id, "title": self.song.title, **rounded}


class Matches(Tabular, list[Match]):
    """Matches, best first. `stats` says what each stage of the search pruned."""

    def __init__(self, matches: Iterable[Match], stats: Stats):
        super().__init__(matches)
        self.stats = stats

    @property
    def good(self) -> bool:
        """Whether the first match is more likely right than wrong."""
        return bool(self) and self[0].confidence >= GOOD_CONFIDENCE

    def table(self) -> TextTable:
        """A row for each match, as `print` shows them."""
        rows = [
            (
                rank,
                f"{min(match.confidence, 0.99):.0%}",
                f"{clock(match.start)}-{clock(match.end)}",
                match.song.title,
                match.song.id,
            )
            for rank, match in enumerate(self, 1)
        ]
        return TextTable(("#", "confidence", "where", "title", "id"), rows, {"#", "confidence"})

    def to_json(self) -> dict[str, Any]:
        """The `matches` and the `stats`, as lists that `json.dumps` takes."""
        return {"matches": [match.to_json() for match in self], "stats": self.stats.to_json()}
