"""The charts of an explanation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.lab import charts
from gemdb.lab.charts import BLUE, GREY, PALE, VERMILION, Axes, Figure
from gemdb.lab.reports.fits import CONTEXT, Fit, Note

_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
_MARGIN = 2  # Semitones of room above and below the notes.
_MOST_LABELS = 14  # On the axis of pitch.
_LEGEND: dict[str, Any] = {"loc": "outside upper right", "frameon": False}


def note_name(pitch: float) -> str:
    """A MIDI pitch as a name with its octave, such as C4 for 60."""
    octave, step = divmod(round(pitch), 12)
    return f"{_NAMES[step]}{octave - 1}"


def heard(
    track: Sequence[NDArray[np.float32]] | None, notes: Sequence[Note], *, narrow: bool = False
) -> Figure:
    """The `notes` of a query, under its pitch `track` (times, raw pitch, cleaned pitch) if any."""
    figure, axes = charts.figure(3.2, narrow=narrow)
    _roll(axes, notes, PALE, "notes", () if track is None else track[1:])
    if track is not None:
        time, raw, used = track
        axes.plot(time, raw, ".", color=GREY, markersize=2.5, label="tracked pitch")
        axes.plot(time, used, color=BLUE, linewidth=1.3, label="after cleaning")
    axes.set_xlabel("seconds of the query")
    figure.legend(ncols=2 if narrow else 3, **_LEGEND)
    return figure


def aligned(fit: Fit, *, narrow: bool = False) -> Figure:
    """The hum over the piano roll. Below: how its time was warped, and each note's evidence."""
    if fit.steps:
        figure, panels = charts.figure(
            4.8, rows=3, narrow=narrow, sharex=True, height_ratios=(6, 1, 2)
        )
        axes, warping, evidence = panels
        _warping(warping, fit)
        _evidence(evidence, fit)
    else:
        figure, axes = charts.figure(3.2, narrow=narrow)
    inside = [fit.start <= note.start < fit.end for note in fit.melody]
    colours = [PALE if matched else "#cccccc" for matched in inside]
    _roll(axes, fit.melody, colours, None, () if fit.overlay is None else [fit.overlay.pitch])
    axes.barh(0, 0, left=fit.start, color=PALE, label="melody")
    if fit.overlay is not None:
        axes.plot(*fit.overlay[:2], color="black", linewidth=1.2, label="hum, in the song's key")
    margin = CONTEXT * (fit.end - fit.start)
    axes.set_xlim(max(fit.start - margin, fit.melody[0].start - margin / 8), fit.end + margin)
    figure.axes[-1].set_xlabel("seconds of the song")
    figure.legend(ncols=2, **_LEGEND)
    return figure


def leads(
    measures: Sequence[tuple[str, float]], roles: Sequence[str], *, narrow: bool = False
) -> Figure:
    """Each measure's points, less those of the other song if there are two."""
    figure, axes = charts.figure(0.8 + 0.24 * len(measures), narrow=narrow)
    names, points = zip(*measures, strict=True)
    bars = axes.barh(range(len(names)), points, color=_signed(points), tick_label=names)
    axes.bar_label(bars, fmt="%+.2f", padding=3, fontsize=9)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.4 if narrow else 0.1, y=0.02)
    axes.invert_yaxis()
    axes.tick_params(labelsize=9)
    sides = f"points\n← {roles[-1]} song | {roles[0]} song →"
    axes.set_xlabel(sides if len(roles) > 1 else "points", fontsize=9)
    return figure


def _roll(
    axes: Axes,
    notes: Sequence[Note],
    colour: str | list[str],
    label: str | None,
    curves: Sequence[NDArray[np.float32]],
) -> None:
    """Draw `notes`, on an axis of pitch that also has room for all of the `curves`."""
    pitch, start, end = np.transpose(notes)
    axes.barh(pitch, end - start, 0.9, start, color=colour, edgecolor="white", label=label)
    shown = np.concatenate([pitch, *curves])
    low, high = round(np.nanmin(shown)) - _MARGIN, round(np.nanmax(shown)) + _MARGIN
    ticks = range(low + 1, high, -(-(high - low) // _MOST_LABELS))
    axes.set_yticks(ticks, map(note_name, ticks), fontsize=9)
    axes.set_ylim(low, high)


def _warping(axes: Axes, fit: Fit) -> None:
    """A line from each note's start down to where it is in the hum, played at an even pace."""
    sung = [step.sung.start for step in fit.steps]
    even = np.interp(sung, (sung[0], fit.steps[-1].sung.end), (fit.start, fit.end))
    ends = np.array([[step.note.start for step in fit.steps], even])
    axes.plot(ends, [1, 0], color=GREY, linewidth=1)
    axes.set_yticks([0, 1], ["hum", "song"], fontsize=9)
    axes.spines[["left", "bottom"]].set_visible(False)
    axes.tick_params(left=False, bottom=False)


def _evidence(axes: Axes, fit: Fit) -> None:
    _, start, end = np.transpose([step.note for step in fit.steps])
    heights = [step.evidence for step in fit.steps]
    axes.bar(start, heights, end - start, align="edge", color=_signed(heights), edgecolor="white")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_ylabel("evidence")


def _signed(values: Sequence[float]) -> list[str]:
    return [BLUE if value >= 0 else VERMILION for value in values]
