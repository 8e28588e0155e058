"""What is fixed when a database of series is made."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemdb.common.checks import whole_number
from gemdb.dtw.metric import BYTE_LANES
from gemdb.errors import InputError
from gemdb.index.layout import PAGE_SIZE, PageLayout
from gemdb.series.rows import rows_per_chunk

REQUIRED = ("length", "radius", "normalize")
DEFAULTS = {
    "channels": 1,
    "channel_names": None,
    "cost": "squared",
    "rescale": False,
    "frames": None,
    "page_size": PAGE_SIZE,
}
MAX_LENGTH = 1 << 20  # In all channels together. A query's scratch space is 800 bytes a sample.
MAX_PAGE_SIZE = 1 << 16


def settings_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Check the arguments `given` to `open_series`, and return all that a new database stores."""
    if missing := [name for name in REQUIRED if name not in given]:
        raise InputError(
            f"there is no database at this path, and a new one needs {' and '.join(missing)}, "
            'as in length=128, radius=6, normalize="z"'
        )
    settings = {**DEFAULTS, **given}
    if not isinstance(settings["rescale"], bool | np.bool_):
        raise InputError(f"rescale must be True or False, not {settings['rescale']!r}")
    if settings["frames"] is not None:
        settings["frames"] = whole_number(settings["frames"], "frames", least=1)
    page_size = whole_number(settings["page_size"], "page_size", least=BYTE_LANES)
    if page_size % BYTE_LANES or page_size > MAX_PAGE_SIZE:
        raise InputError(
            f"page_size must be a multiple of {BYTE_LANES} up to {MAX_PAGE_SIZE}, not {page_size}"
        )
    layout = layout_of(settings)
    require_length(layout.metric.length, layout.metric.channels)
    if (names := settings["channel_names"]) is not None:
        names = settings["channel_names"] = list(names) if isinstance(names, list | tuple) else []
        are_texts = all(isinstance(name, str) for name in names)
        if not (are_texts and len(set(names)) == len(names) == layout.metric.channels):
            raise InputError("channel_names must be a list with a different name for each channel")
    return {**settings, "frames": layout.frames, "chunk_rows": rows_per_chunk(layout.metric.size)}


def arguments_of(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `open_series` among the `stored` settings. Format 1 stored no `channels`."""
    settings = {**DEFAULTS, **stored}
    return {name: settings[name] for name in (*REQUIRED, *DEFAULTS)}


def require_length(length: int, channels: int) -> int:
    """Return a `length` in samples, or raise if the index cannot take it."""
    if not 1 <= length <= (most := MAX_LENGTH // channels):
        raise InputError(f"length must be at most {most:,} and at least 1, not {length:,}")
    return length


def require_same(stored: Mapping[str, Any], given: Mapping[str, Any], database: str) -> None:
    """Raise if the settings `given` on reopening differ from the `stored` ones of `database`."""
    stored = arguments_of(stored)
    wanted = settings_of({**stored, **given})
    for name in given:
        if wanted[name] != stored[name]:
            raise InputError(
                f"{database} was made with {name}={stored[name]!r}, not {given[name]!r}; "
                f"leave {name} out, or make a new database"
            )


def layout_of(settings: Mapping[str, Any]) -> PageLayout:
    """The layout of the index of a database with these settings."""
    settings = arguments_of(settings)
    return PageLayout.series(
        settings["length"],
        settings["radius"],
        settings["cost"],
        settings["normalize"],
        settings["channels"],
        frames=settings["frames"],
        page_size=int(settings["page_size"]),
    )
