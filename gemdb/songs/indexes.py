"""The indexes of a catalogue, and how songs are cut into their segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import segment_id
from gemdb.index.index import ByteIndex, PhraseIndex, WindowIndex
from gemdb.music import phrases, windows
from gemdb.music.melody import Lines, Segments
from gemdb.storage import Transaction

CUTS_KEY = 1  # In the table "state".
TABLE_PREFIX = "index "


class CutSegments(NamedTuple):
    """The segments of some lines: an id and a row of values for each."""

    ids: NDArray[np.int64]
    values: NDArray[np.uint8]


class ByteScale(NamedTuple):
    """How a segment's bytes stand for semitones."""

    steps: int
    zero: int

    def semitones(self, values: NDArray[np.uint8]) -> NDArray[np.float32]:
        return ((values - float(self.zero)) / self.steps).astype(np.float32)


PHRASE_SCALE = ByteScale(steps=2, zero=0)


@dataclass(frozen=True)
class Cut:
    """One way to cut songs, with the index that holds its segments."""

    kind: str
    index: ByteIndex
    scale: ByteScale
    segments: Callable[[Lines], Segments]
    #: From lines, and a segment's line, first note and tag: the note after its last.
    end: Callable[[Lines, int, int, int], int]

    def entries(self, lines: Lines, owners: NDArray[np.int64]) -> CutSegments:
        cut = self.segments(lines)
        ids = segment_id(owners[cut.line], cut.note, cut.tag)
        return CutSegments(ids, cut.values)


class Indexes:
    """An open catalogue's indexes: `windows` by their number of runs, and `phrases`."""

    def __init__(self) -> None:
        self.windows = {runs: WindowIndex(f"{TABLE_PREFIX}w{runs}") for runs in windows.RUN_COUNTS}
        self.phrases = PhraseIndex(f"{TABLE_PREFIX}p", radius=phrases.RADIUS)
        self.phrase_cut = Cut(
            "phrase",
            self.phrases,
            PHRASE_SCALE,
            phrases.song_phrases,
            lambda lines, line, note, tag: note + tag,
        )
        self.cuts = [*map(_window_cut, self.windows, self.windows.values()), self.phrase_cut]

    def __iter__(self) -> Iterator[Cut]:
        return iter(self.cuts)

    def versions(self) -> dict[str, Any]:
        """All that decides what the indexes hold."""
        return {
            "windows": [windows.VERSION, *windows.RUN_COUNTS],
            "phrases": [phrases.VERSION, phrases.RADIUS],
            "layouts": [list(cut.index.layout[1:]) for cut in self.cuts],  # All but the metric.
        }

    def are_current(self, transaction: Transaction) -> bool:
        """Whether the stored indexes were cut as this release cuts, or are yet to be."""
        return transaction.table("state").get(CUTS_KEY, {}).items() <= self.versions().items()

    def clear(self, transaction: Transaction) -> None:
        """Empty the indexes, those of other releases too."""
        for name in list(transaction.table_names()):
            if name.startswith(TABLE_PREFIX):
                transaction.table(name).clear()
        for cut in self.cuts:
            cut.index.clear(transaction)
        self.mark_current(transaction)

    def mark_current(self, transaction: Transaction) -> None:
        transaction.table("state").put(CUTS_KEY, self.versions())


def _window_cut(runs: int, index: WindowIndex) -> Cut:
    return Cut(
        f"window of {runs} runs",
        index,
        ByteScale(steps=windows.STEPS_A_SEMITONE, zero=128),
        partial(windows.song_windows, runs=runs),
        lambda lines, line, note, tag: windows.window_end(lines, line, note, runs),
    )
