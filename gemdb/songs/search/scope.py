"""What the three sources of candidates share: windows, phrases and contours."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from gemdb.index.results import Stats
from gemdb.matching.melodies import SongCandidates
from gemdb.songs.snapshot import Snapshot

T = TypeVar("T")
PageBudget = int | Literal["auto"] | None
Derive = Callable[[Snapshot, NDArray[np.int64]], T]


class Scope(NamedTuple):
    """Where a search looks: in all lines of a `snapshot`, or `only` in those with these owners.

    `page_budget` is the most index pages to read for each window of a hum, or None for no limit.
    """

    snapshot: Snapshot
    only: NDArray[np.int64] | None = None
    page_budget: PageBudget = "auto"

    @property
    def size(self) -> int:
        """The number of songs in the catalogue, or of lines in `only`."""
        return self.snapshot.song_count if self.only is None else len(self.only)

    @property
    def note_count(self) -> int:
        """About how many notes there are to search."""
        share = min(self.size / max(self.snapshot.song_count, 1), 1.0)
        return round(share * self.snapshot.note_count)

    def derived(self, derive: Derive[T]) -> T:
        """Return `derive(snapshot, owners)` for the lines in scope.

        The result for a whole catalogue is kept in memory until the catalogue changes.
        """
        if self.only is None:
            return self.snapshot.remembered(_of_every_line(derive))
        return derive(self.snapshot, self.only)


class Loss(NamedTuple):
    """The `stage` that dropped a song, as the statistics name it, and the `reason` in words."""

    stage: str
    reason: str


class CandidateSource(Protocol):
    """One way to find candidates for a query, which the source is given when it is made."""

    def candidates(self, scope: Scope) -> Iterator[tuple[SongCandidates, Stats]]:
        """Stages 1 to 3: yield the candidates in `scope`, and the statistics of finding them.

        There is one such pair for the query or, if it is searched in parts, one for each part.
        """

    def why_missed(self, scope: Scope, song_number: int) -> Loss:
        """Why `candidates` doesn't find this song, although it is in `scope`."""


@cache  # A snapshot remembers by function, so each `derive` must always give the same one.
def _of_every_line(derive: Derive[T]) -> Callable[[Snapshot], T]:
    return lambda snapshot: derive(snapshot, snapshot.owners())
