"""The answer to a search."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gemdb.common.display import Tabular, TextTable, clock, count
from gemdb.index.results import Stats
from gemdb.matching.verifier.values import Alignment
from gemdb.music.melody import Song

GOOD_CONFIDENCE = 0.5  # Below this, the first match is more likely wrong than right.
SHOWN_VERSIONS = 3  # Under a match in the table, so that ten tunes still fit on a screen.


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

    @property
    def artist(self) -> str:
        """The song's field `artist`, or else its `composer`. It is empty if there is neither."""
        fields = {name.lower(): value for name, value in self.song.metadata.items()}
        names = fields.get("artist") or fields.get("composer") or ""
        return "; ".join(map(str, names)) if isinstance(names, list | tuple) else str(names)

    def to_json(self) -> dict[str, Any]:
        """The song's id, title, artist and metadata, the match's numbers, and its `versions`."""
        numbers = ("score", "confidence", "start", "end")
        return {
            "id": self.song.id,
            "title": self.song.title,
            **{name: round(getattr(self, name), 4) for name in numbers},
            "artist": self.artist,
            "metadata": self.song.to_json()["metadata"],
            "versions": [version.to_json() for version in self.versions],
        }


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
        """A row for each match, as `print` shows them, with rows for its versions under it."""
        rows = []
        for rank, match in enumerate(self, 1):
            rows.append(_row(match, rank, f"{min(match.confidence, 0.99):.0%}"))
            rows += [_row(other, "", "also") for other in match.versions[:SHOWN_VERSIONS]]
            if hidden := match.versions[SHOWN_VERSIONS:]:
                rows.append({"title": f"and {count(len(hidden), 'more version')}"})
        columns = ["#", "confidence", "where", "title", "artist", "id"]
        if not any(row.get("artist") for row in rows):
            columns.remove("artist")
        cells = [tuple(row.get(column, "") for column in columns) for row in rows]
        return TextTable(tuple(columns), cells, {"#", "confidence"})

    def to_json(self) -> dict[str, Any]:
        """The `matches` and the `stats`, as lists that `json.dumps` takes."""
        return {"matches": [match.to_json() for match in self], "stats": self.stats.to_json()}


def _row(match: Match, rank: object, confidence: str) -> dict[str, object]:
    return {
        "#": rank,
        "confidence": confidence,
        "where": f"{clock(match.start)}-{clock(match.end)}",
        "title": match.song.title,
        "artist": match.artist,
        "id": match.song.id,
    }
