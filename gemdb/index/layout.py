"""What an index holds, and how its pages are laid out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.metric import BYTE_LANES, WINDOW, Cost, Metric, Normalize

PAGE_SIZE = 1024  # Segments. Smaller pages prune better, but each costs a box test and a look-up.
SERIES_FRAMES = 32  # At length 128, a quarter as many series pass as with 16.
SEGMENT_FRAMES = 8  # A song has many segments, so each must be small.
SEGMENT_PAGE_SIZE = 1088  # With its header, a page of 1,024 spills into one more of LMDB's.
PHRASE_LENGTH = 64


class PageLayout(NamedTuple):
    """A page holds up to `page_size` segments, in blocks of 64 with a segment in each lane.

    Its parts, end to end:

    - codes, `uint8[planes, blocks, frames, 64]`: each segment's PAA and, if there are three planes,
      its transformed envelope, on a scale that follows from the page's boxes;
    - samples, `uint8[blocks, stored, 64]`; `stored` is 0 for series, which are kept as float rows;
    - ids, `int64[blocks, 64]`.
    """

    metric: Metric
    frames: int
    planes: int
    sample_bytes: int
    page_size: int

    @classmethod
    def windows(cls) -> "PageLayout":
        """Hum windows. They are so short that their own envelopes would prune next to nothing."""
        return cls(WINDOW, SEGMENT_FRAMES, 1, WINDOW.length, SEGMENT_PAGE_SIZE)

    @classmethod
    def phrases(cls, *, radius: int, cost: Cost = "squared") -> "PageLayout":
        """Phrases of songs, compared less their mean."""
        metric = Metric.of(PHRASE_LENGTH, radius, cost, "mean")
        return cls(metric, SEGMENT_FRAMES, 3, PHRASE_LENGTH, SEGMENT_PAGE_SIZE)

    @classmethod
    def series(
        cls,
        length: int,
        radius: int,
        cost: Cost,
        normalize: Normalize,
        *,
        frames: int | None = None,
        page_size: int = PAGE_SIZE,
    ) -> "PageLayout":
        """Series of float32, with at most `frames` frames. `page_size` is a multiple of 64."""
        metric = Metric.of(length, radius, cost, normalize)
        width = -(-metric.length // (frames or min(SERIES_FRAMES, -(-metric.length // 2))))
        return cls(metric, -(-metric.length // width), 3, 0, page_size)

    @property
    def boxes(self) -> int:
        """A page has a box around its PAA points, and may have one around its envelopes."""
        return 1 if self.planes == 1 else 2

    @property
    def frame_width(self) -> int:
        return -(-self.metric.length // self.frames)

    @property
    def entry(self) -> np.dtype[np.void]:
        """A page's entry in its run's directory.

        `spread` is the segments' RMS distance from `centre`; `boxes` is `[box, low/high, frame]`.
        """
        return np.dtype(
            [
                ("count", "<i4"),
                ("spread", "<f4"),
                ("centre", "<f4", (self.frames,)),
                ("boxes", "<f8", (self.boxes, 2, self.frames)),
            ]
        )

    def page_bytes(self, count: int) -> int:
        return blocks_of(count) * BYTE_LANES * (self.planes * self.frames + self.sample_bytes + 8)


def blocks_of(count: int) -> int:
    return -(-count // BYTE_LANES)


Bytes = NDArray[np.uint8]


class Entries(NamedTuple):
    """Segments in rows. `samples` has no columns in an index of series."""

    ids: NDArray[np.int64]
    samples: Bytes

    def take(self, rows: NDArray[np.int64]) -> "Entries":
        return Entries(self.ids.take(rows), self.samples.take(rows, axis=0))

    @classmethod
    def join(cls, parts: Sequence["Entries"]) -> "Entries":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


class Parts(NamedTuple):
    """Views of a page's bytes, as `PageLayout` describes them."""

    codes: Bytes
    samples: Bytes
    ids: NDArray[np.int64]

    @classmethod
    def of(cls, page: Bytes, count: int, layout: PageLayout) -> "Parts":
        blocks = blocks_of(count)
        samples = blocks * BYTE_LANES * layout.planes * layout.frames
        ids = samples + blocks * BYTE_LANES * layout.sample_bytes
        return cls(
            page[:samples].reshape(layout.planes, blocks, layout.frames, BYTE_LANES),
            page[samples:ids].reshape(blocks, layout.sample_bytes, BYTE_LANES),
            page[ids:].view("<i8")[:count],
        )


def write_page(entries: Entries, codes: Bytes, layout: PageLayout) -> Bytes:
    """Lay out segments and their `codes[segment, plane, frame]`."""
    count = len(entries.ids)
    page = np.zeros(layout.page_bytes(count), np.uint8)
    parts = Parts.of(page, count, layout)
    parts.codes[:] = _in_blocks(codes).transpose(2, 0, 3, 1)
    parts.samples[:] = _in_blocks(entries.samples).transpose(0, 2, 1)
    parts.ids[:] = entries.ids
    return page


def read_page(page: Bytes, count: int, layout: PageLayout) -> Entries:
    """A copy of the segments in a page."""
    parts = Parts.of(page, count, layout)
    rows = parts.samples.transpose(0, 2, 1).copy()
    return Entries(
        parts.ids.copy(), rows.reshape(len(rows) * BYTE_LANES, layout.sample_bytes)[:count]
    )


def _in_blocks(rows: Bytes) -> Bytes:
    blocks = blocks_of(len(rows))
    if unused := blocks * BYTE_LANES - len(rows):
        rows = np.concatenate([rows, np.zeros((unused, *rows.shape[1:]), np.uint8)])
    return rows.reshape(blocks, BYTE_LANES, *rows.shape[1:])


Layout = PageLayout
