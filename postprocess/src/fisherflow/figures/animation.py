"""An animation of the density."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib import animation, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fisherflow.figures import densities, style
from fisherflow.result import Field, ResultError
from fisherflow.series import NODES, Series

MOST_FRAMES = 120
FRAMES_A_SECOND = 8


@dataclass(frozen=True)
class _Frame:
    time: float
    truth: Field | None
    members: densities.Coloured


def _flattened(field: Field) -> Field:
    """Of three states, the marginal of the first two."""
    if len(field.axes) < 3:
        return field
    return Field(field.axes[:2], field.values @ np.gradient(field.axes[2]))


def _frame(series: Series, time: float) -> _Frame:
    """With one state the two smallest members and the largest, and with more only the largest."""
    names = list(series.members)
    colours = dict(zip(names, style.ramp(len(names)), strict=True))
    mesh = series.axes(time)
    if len(mesh) == 1:
        mesh, shown = [densities.refined(mesh[0])], names[:2] + names[2:][-1:]
    else:
        # A fine grid has far more nodes than a picture needs.
        mesh, shown = [axis[:: max(len(axis) // NODES[len(mesh)], 1)] for axis in mesh], names[-1:]
    members: densities.Coloured = [
        (name, _flattened(field), colours[name])
        for name in shown
        if (field := series.member(name, time, mesh)) is not None
    ]
    truth = series.truth(time)
    return _Frame(time, truth and _flattened(truth), members)


def _draw(axes: Axes, series: Series, frame: _Frame) -> None:
    # Clearing the axes would make all their ticks again.
    for artist in [*axes.lines, *axes.collections]:
        artist.remove()
    title = f"Density {style.at_time(frame.time)}"
    if frame.truth is None and not frame.members:
        axes.set_title(f"No density {style.at_time(frame.time)}")
    elif len(series.states) == 1:
        name = series.stored.name if series.stored else ""
        densities.curves(axes, series.states[0], frame.truth, frame.members, title, name)
        axes.legend(loc="upper right")
    else:
        densities.contours(axes, series.states, frame.truth, frame.members, title)


def write_animation(series: Series, path: Path, dpi: int = 100) -> None:
    """Writes a GIF, or through ffmpeg an MP4. All frames have the same limits."""
    name = "pillow" if path.suffix.lower() == ".gif" else "ffmpeg"
    if not animation.writers.is_available(name):
        raise ResultError("an MP4 needs the program ffmpeg; a GIF does not")
    writer = animation.writers[name](fps=FRAMES_A_SECOND)
    times = series.times[np.unique(np.linspace(0, len(series.times) - 1, MOST_FRAMES).astype(int))]
    frames = [_frame(series, time) for time in times]
    fields = [densities.all_fields(frame.truth, frame.members) for frame in frames]
    limits = np.array([densities.limits(shown) for shown in fields if shown])
    lowest, highest = limits[:, :, 0].min(axis=0), limits[:, :, 1].max(axis=0)
    with rc_context(style.SETTINGS):
        figure = Figure(figsize=(6.4, 4.4))
        axes = figure.add_subplot()
        with writer.saving(figure, path, dpi):
            for frame in frames:
                _draw(axes, series, frame)
                axes.set(xlim=(lowest[0], highest[0]), ylim=(lowest[1], highest[1]))
                writer.grab_frame()
