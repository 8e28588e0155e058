"""The charts of an explanation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemdb.lab import charts
from gemdb.lab.charts import BLUE, GREY, PALE, VERMILION, Axes, Figure
from gemdb.lab.reports.fits import CONTEXT, Fit, Note

_NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
_MARGIN = 3  # Semitones of room above and below the notes.
_MOST_LABELS = 14  # On the axis of pitch.
_LEGEND: dict[str, Any] = {"loc": "outside upper right", "ncols": 4, "frameon": False}


def note_name(pitch: float) -> str:
    """A MIDI pitch as a name with its octave, such as C4 for 60."""
    octave, step = divmod(round(pitch), 12)
    return f"{_NAMES[step]}{octave - 1}"


def heard(track: Sequence[NDArray[np.float32]] | None, notes: Sequence[Note]) -> Figure:
    """The `notes` of a query, under its pitch `track` (times, raw pitch, cleaned pitch) if any."""
    figure, axes = charts.figure(3.0)
    _roll(axes, notes, PALE, "notes")
    if track is not None:
        time, raw, used = track
        axes.plot(time, raw, ".", color=GREY, markersize=2.5, label="tracked pitch")
        axes.plot(time, used, color=BLUE, linewidth=1.3, label="after cleaning")
    axes.set_xlabel("seconds of the query")
    figure.legend(**_LEGEND)
    return figure


def aligned(fit: Fit) -> Figure:
    """The hum over the piano roll. Below: how its time was warped, and each note's evidence."""
    if fit.steps:
        figure, panels = charts.figure(4.8, rows=3, sharex=True, height_ratios=(6, 1, 2))
        axes, warping, evidence = panels
        _warping(warping, fit)
        _evidence(evidence, fit)
    else:
        figure, axes = charts.figure(3.2)
    inside = [fit.start <= note.start < fit.end for note in fit.melody]
    _roll(axes, fit.melody, [PALE if matched else "#e8e8e8" for matched in inside], None)
    axes.barh(0, 0, left=fit.start, color=PALE, label="melody")
    if fit.overlay is not None:
        axes.plot(*fit.overlay[:2], color="black", linewidth=1.2, label="hum, in the song's key")
    margin = CONTEXT * (fit.end - fit.start)
    axes.set_xlim(max(fit.start - margin, fit.melody[0].start - margin / 8), fit.end + margin)
    figure.axes[-1].set_xlabel("seconds of the song")
    figure.legend(**_LEGEND)
    return figure


def leads(measures: Sequence[tuple[str, float]], roles: Sequence[str]) -> Figure:
    """Each measure's points, less those of the other song if there are two."""
    figure, axes = charts.figure(0.8 + 0.24 * len(measures))
    names, points = zip(*measures, strict=True)
    bars = axes.barh(range(len(names)), points, color=_signed(points), tick_label=names)
    axes.bar_label(bars, fmt="%+.2f", padding=3, fontsize=9)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(x=0.1, y=0.02)
    axes.invert_yaxis()
    sides = f"← for the {roles[-1]} song     points     for the {roles[0]} song →"
    axes.set_xlabel(sides if len(roles) > 1 else "points")
    return figure


def _roll(axes: Axes, notes: Sequence[Note], colour: str | list[str], label: str | None) -> None:
    pitch, start, end = np.transpose(notes)
    axes.barh(pitch, end - start, 0.9, start, color=colour, edgecolor="white", label=label)
    low, high = round(pitch.min()) - _MARGIN, round(pitch.max()) + _MARGIN
    ticks = range(low + 1, high, -(-(high - low) // _MOST_LABELS))
    axes.set_yticks(ticks, map(note_name, ticks), fontsize=8)
    axes.set_ylim(low, high)


def _warping(axes: Axes, fit: Fit) -> None:
    """A line from each note's start down to where it is in the hum, played at an even pace."""
    sung = [step.sung.start for step in fit.steps]
    even = np.interp(sung, (sung[0], fit.steps[-1].sung.end), (fit.start, fit.end))
    ends = np.array([[step.note.start for step in fit.steps], even])
    axes.plot(ends, [1, 0], color=GREY, linewidth=1)
    axes.set_yticks([0, 1], ["hum's time", "song's time"], fontsize=8)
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
