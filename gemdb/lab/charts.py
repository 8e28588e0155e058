"""The look of every chart. Nothing imports matplotlib until one is drawn."""

import io
import os
from typing import TYPE_CHECKING, Any

from gemdb.errors import InputError, require

# Okabe and Ito's colours, which are distinct to colour-blind readers too.
BLUE, VERMILION = "#0072b2", "#d55e00"
COLOURS = (BLUE, VERMILION, "#009e73", "#e69f00", "#56b4e9", "#cc79a7")
GREY, PALE = "#999999", "#9cc6e3"
WIDTH = 9.0  # Inches. Text of 10 points is then about as large as a page's.
NARROW_WIDTH = 3.7  # The width that does the same on a phone.
DPI = 120

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:  # matplotlib is optional, and slow to import.
    Figure = Axes = object


def figure(
    height: float, *, rows: int = 1, columns: int = 1, narrow: bool = False, **grid: Any
) -> tuple[Figure, Any]:
    """A figure of `height` inches and its axes, without pyplot's global state.

    A `narrow` one fits a phone, and has its columns one below another.
    """
    size = (NARROW_WIDTH, height * columns) if narrow else (WIDTH, height)
    if narrow:
        rows, columns = rows * columns, 1
    made = require("matplotlib.figure", extra="lab").Figure(size, layout="constrained")
    panels = made.subplots(rows, columns, **grid)
    for axes in made.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_prop_cycle(color=COLOURS)
    return made, panels


def save(chart: Figure, path: str | os.PathLike[str]) -> None:
    """Write PNG, SVG or PDF, by the path's ending."""
    try:
        chart.savefig(path, dpi=DPI)
    except (OSError, ValueError) as error:
        raise InputError(str(getattr(error, "strerror", error)), path) from None


def svg(chart: Figure) -> str:
    text = io.StringIO()
    chart.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()
