"""The indexes of a catalogue, and how songs are cut into their segments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.index.ids import segment_id
from gemdb.index.index import ByteIndex, PhraseIndex, WindowIndex
from gemdb.index.layout import SegmentBatch
from gemdb.music import phrases, windows
from gemdb.music.melody import Lines, Segments
from gemdb.songs import sketches
from gemdb.storage import Transaction

VERSIONS_KEY = 1  # In the table "state".
TABLE_PREFIX = "index "  # Of the tables of the indexes, and of the sketches.


class ByteScale(NamedTuple):
    """How a segment's bytes stand for semitones: the `steps` in one, and the byte for `zero`."""

    steps: int
    zero: int

    def semitones(self, values: NDArray[np.uint8]) -> NDArray[np.float32]:
        return ((values - float(self.zero)) / self.steps).astype(np.float32)


PHRASE_SCALE = ByteScale(steps=2, zero=0)


@dataclass(frozen=True)
class SegmentKind:
    """One way to cut songs into segments, with the index that holds those."""

    name: str
    index: ByteIndex
    scale: ByteScale
    cut: Callable[[Lines], Segments]
    #: From lines, and a segment's line, first note and tag: the note after its last.
    end: Callable[[Lines, int, int, int], int]

    def segments(self, lines: Lines, owners: NDArray[np.int64]) -> SegmentBatch:
        """Cut `lines`, which have these `owners`, and give each segment its id."""
        line, note, tag, values = self.cut(lines)
        return SegmentBatch(segment_id(owners[line], note, tag), values)


class Indexes:
    """An open catalogue's two indexes: of `windows` and of `phrases`."""

    def __init__(self) -> None:
        self.windows = WindowIndex(f"{TABLE_PREFIX}w")
        self.window_kind = SegmentKind(
            f"window of {windows.RUNS} runs",
            self.windows,
            ByteScale(steps=windows.STEPS_A_SEMITONE, zero=128),
            windows.song_windows,
            lambda lines, line, note, tag: windows.window_end(lines, line, note),
        )
        self.phrases = PhraseIndex(f"{TABLE_PREFIX}p", radius=phrases.RADIUS)
        self.phrase_kind = SegmentKind(
            "phrase",
            self.phrases,
            PHRASE_SCALE,
            phrases.song_phrases,
            lambda lines, line, note, tag: note + tag,
        )
        self.kinds = [self.window_kind, self.phrase_kind]

    def __iter__(self) -> Iterator[SegmentKind]:
        return iter(self.kinds)

    def versions(self) -> dict[str, Any]:
        """All that decides what the indexes hold."""
        return {
            "windows": [windows.VERSION, windows.RUNS, windows.STRIDE],
            "sketches": sketches.VERSION,
            "phrases": [phrases.VERSION, phrases.RADIUS],
            "layouts": [list(kind.index.layout[1:]) for kind in self.kinds],  # All but the metric.
        }

    def are_current(self, transaction: Transaction) -> bool:
        """Whether the stored indexes are empty, or hold segments as this release cuts them."""
        return transaction.table("state").get(VERSIONS_KEY, {}).items() <= self.versions().items()

    def clear(self, transaction: Transaction) -> None:
        """Empty the indexes, those of other releases too."""
        for name in list(transaction.table_names()):
            if name.startswith(TABLE_PREFIX):
                transaction.table(name).clear()
        for kind in self.kinds:
            kind.index.clear(transaction)
        self.mark_current(transaction)

    def mark_current(self, transaction: Transaction) -> None:
        transaction.table("state").put(VERSIONS_KEY, self.versions())
