"""What a page holds, and how its bytes are laid out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.metric import BYTE_LANES, WINDOW, Cost, Metric, Normalize

Bytes = NDArray[np.uint8]

PAGE_SIZE = 1024  # Segments. Smaller pages prune better, but each costs a box test and a look-up.
# The PAA frames of each channel. At length 128, a quarter as many series pass LB_PAA as with 16.
SERIES_FRAMES = 32
SEGMENT_FRAMES = 8  # A song has many segments, so each must be small.
# A page of 1,024 segments would spill into one more of LMDB's pages by just its header. This has
# another block of 64, to use that room.
SEGMENT_PAGE_SIZE = 1088
PHRASE_LENGTH = 64


class PageLayout(NamedTuple):
    """A page holds up to `page_size` segments, in blocks of 64 with a segment in each lane.

    A page has three parts, end to end:

    - codes, `uint8[planes, blocks, frames, 64]`. The first plane is each segment's PAA. Two more
      may follow, with the PAA of its lower and upper envelope. `gemdb.index.codes` has the scale.
    - samples, `uint8[blocks, sample_bytes, 64]`. Series have none here: they stay in their rows.
    - segment ids, `int64[blocks, 64]`.

    A database of songs stores the fields after `metric`, in this order, to tell whether its
    indexes are current.
    """

    metric: Metric
    frames: int
    planes: int
    sample_bytes: int
    page_size: int

    @classmethod
    def windows(cls) -> "PageLayout":
        """For windows. They are so short that their own envelopes would prune next to nothing."""
        return cls(WINDOW, SEGMENT_FRAMES, 1, WINDOW.length, SEGMENT_PAGE_SIZE)

    @classmethod
    def phrases(cls, *, radius: int, cost: Cost = "squared") -> "PageLayout":
        """For phrases, which are compared less their mean. `radius` is in samples."""
        metric = Metric.of(PHRASE_LENGTH, radius, cost, "mean")
        return cls(metric, SEGMENT_FRAMES, 3, PHRASE_LENGTH, SEGMENT_PAGE_SIZE)

    @classmethod
    def series(
        cls,
        length: int,
        radius: int | None,
        cost: Cost,
        normalize: Normalize,
        channels: int = 1,
        *,
        frames: int | None = None,
        page_size: int = PAGE_SIZE,
    ) -> "PageLayout":
        """For series of floats, compared as `Metric.of` says for the first five arguments.

        Their PAA has at most `frames` frames in all, but one for each channel at least. `page_size`
        must be a multiple of 64.
        """
        metric = Metric.of(length, radius, cost, normalize, channels)
        usual = min(SERIES_FRAMES, -(-metric.length // 2))
        width = -(-metric.length // (max(1, frames // metric.channels) if frames else usual))
        return cls(metric, -(-metric.length // width) * metric.channels, 3, 0, page_size)

    @property
    def boxes(self) -> int:
        """A page has one bounding box for the plane of PAA points, and one for both envelopes'."""
        return 1 + self.planes // 2

    @property
    def frame_width(self) -> int:
        """The samples in one frame of the PAA."""
        return -(-self.metric.size // self.frames)

    @property
    def summary(self) -> np.dtype[np.void]:
        """What the directory of a page group records about each of its pages.

        `count` is the page's segments, `centre` the mean of their PAA points, and `spread` their
        root mean square distance from it. `boxes` is `[box, LOW/HIGH, frame]`.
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
        """The size of a page of `count` segments."""
        return blocks_of(count) * BYTE_LANES * (self.planes * self.frames + self.sample_bytes + 8)


class SegmentBatch(NamedTuple):
    """Segments' ids, and `samples[segment, sample]` with as many samples as their pages hold."""

    ids: NDArray[np.int64]
    samples: Bytes

    def take(self, positions: NDArray[np.int64]) -> "SegmentBatch":
        """A copy of the segments at `positions`."""
        return SegmentBatch(self.ids.take(positions), self.samples.take(positions, axis=0))

    @classmethod
    def join(cls, parts: Sequence["SegmentBatch"]) -> "SegmentBatch":
        """The segments of all `parts`, of which there must be at least one."""
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def blocks_of(count: int) -> int:
    """The blocks that `count` segments take up."""
    return -(-count // BYTE_LANES)


def write_page(segments: SegmentBatch, codes: Bytes) -> Bytes:
    """The bytes of a page that holds `segments` and their `codes[segment, plane, frame]`."""
    parts = (
        _in_blocks(codes).transpose(2, 0, 3, 1),
        _in_blocks(segments.samples).transpose(0, 2, 1),
        _in_blocks(segments.ids.astype("<i8")).view(np.uint8),
    )
    return np.concatenate([part.ravel() for part in parts])


def read_page(page: Bytes, count: int, layout: PageLayout) -> SegmentBatch:
    """A copy of the `count` segments in the bytes of a `page`."""
    blocks, width = blocks_of(count), layout.sample_bytes
    lanes = blocks * BYTE_LANES
    after_codes = page[lanes * layout.planes * layout.frames :]
    samples, ids = after_codes[: lanes * width], after_codes[lanes * width :]
    rows = samples.reshape(blocks, width, BYTE_LANES).transpose(0, 2, 1).copy()
    return SegmentBatch(ids.view("<i8")[:count].copy(), rows.reshape(lanes, width)[:count])


def _in_blocks(rows: NDArray[Any]) -> NDArray[Any]:
    """Split the first axis into `[block, lane]`, and fill the last block up with zeros."""
    blocks = blocks_of(len(rows))
    if unused := blocks * BYTE_LANES - len(rows):
        rows = np.concatenate([rows, np.zeros((unused, *rows.shape[1:]), rows.dtype)])
    return rows.reshape(blocks, BYTE_LANES, *rows.shape[1:])
