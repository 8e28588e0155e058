"""Turn segments into pages of similar ones."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gemdb.common.threads import cores, map_threads
from gemdb.dtw.bounds import Floats, paa_at
from gemdb.dtw.metric import BYTE_LANES, LARGEST
from gemdb.index.codes import HIGH, LOW, encode
from gemdb.index.groups import PackedPages
from gemdb.index.kdtree import Points, kd_order
from gemdb.index.layout import Bytes, PageLayout, SegmentBatch, write_page
from gemdb.index.views import SampleAddresses

POINTS_AT_ONCE = 8192  # With one channel, their PAA in float64 stays in the CPU's cache.


class Packer:
    """Packs pages of a `layout` on all cores. `locate` says where segments' samples are."""

    def __init__(self, layout: PageLayout, locate: Callable[[SegmentBatch], SampleAddresses]):
        self._layout = layout
        self._locate = locate

    def points(self, segments: SegmentBatch) -> Points:
        """The PAA, `[segment, frame]`. It only decides where segments go, so float32 will do."""
        return self._points(self._locate(segments))

    def pack(self, segments: SegmentBatch) -> PackedPages:
        """Sort `segments` into the leaves of a k-d tree on their PAA, and make a page of each."""
        layout, size = self._layout, self._layout.page_size
        samples = self._locate(segments)
        order = np.arange(len(segments.ids))
        if len(order) > BYTE_LANES:
            order = kd_order(self._points(samples), size)
        directory = np.zeros(-(-len(order) // size), layout.summary)

        def page(number: int) -> Bytes:
            members, summary = order[number * size : (number + 1) * size], directory[number]
            addresses, strides = samples.addresses[members], samples.strides[members]
            paa = paa_at(addresses, strides, layout.metric, layout.frames, layout.planes)
            boxes, centre = np.empty((layout.boxes, 2, layout.frames)), np.zeros(layout.frames)
            boxes[:, LOW], boxes[:, HIGH] = np.inf, -np.inf
            codes = np.empty(paa.shape, np.uint8)
            summary["spread"] = min(encode(paa, boxes, centre, codes), LARGEST)
            summary["count"], summary["centre"] = len(members), _as_float32(centre)
            summary["boxes"] = boxes
            return write_page(segments.take(members), codes)

        return PackedPages(directory, map_threads(page, range(len(directory)), cores()))

    def _points(self, samples: SampleAddresses) -> Points:
        metric, frames = self._layout.metric, self._layout.frames
        points = np.empty((len(samples.addresses), frames), np.float32)

        def fill(start: int) -> None:
            part = slice(start, start + POINTS_AT_ONCE)
            paa = paa_at(samples.addresses[part], samples.strides[part], metric, frames, planes=1)
            points[part] = _as_float32(paa[:, 0])

        map_threads(fill, range(0, len(points), POINTS_AT_ONCE), cores())
        return points


def _as_float32(values: Floats) -> NDArray[np.float32]:
    """Convert with no warning: less its mean, a series can reach twice the largest float32."""
    with np.errstate(over="ignore", under="ignore"):
        return values.astype(np.float32)
