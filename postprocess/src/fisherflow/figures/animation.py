"""An animation of the density."""

from pathlib import Path

import numpy as np
from matplotlib import animation, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fisherflow.figures import densities, style
from fisherflow.result import Field, ResultError
from fisherflow.series import Series

MOST_FRAMES = 120
FRAMES_A_SECOND = 8


def _draw(axes: Axes, series: Series, time: float) -> None:
    """With several states, only the largest member; with three, marginals over the last."""
    names = list(series.members)
    colours = dict(zip(names, style.ramp(len(names)), strict=True))

    def shown(field: Field) -> Field:
        if len(field.axes) < 3:
            return field
        return Field(field.axes[:2], field.values @ np.gradient(field.axes[2]))

    truth = series.truth(time)
    is_line = len(series.states) == 1
    mesh = [densities.refined(series.axes[0])] if is_line else None
    members: densities.Coloured = [
        (name, shown(field), colours[name])
        for name in (names[:2] + names[2:][-1:] if is_line else names[-1:])
        if (field := series.member(name, time, mesh)) is not None
    ]
    title = f"Density {style.at_time(time)}"
    axes.clear()
    if truth is None and not members:
        axes.set_title(f"No density {style.at_time(time)}")
    elif is_line:
        densities.curves(axes, series.states[0], truth, members, title)
        axes.legend(loc="upper right")
    else:
        densities.contours(axes, series.states, truth and shown(truth), members, title)


def write_animation(series: Series, path: Path, dpi: int = 100) -> None:
    """Writes a GIF, or through ffmpeg an MP4. All frames have the same limits."""
    name = "pillow" if path.suffix.lower() == ".gif" else "ffmpeg"
    if not animation.writers.is_available(name):
        raise ResultError("an MP4 needs the program ffmpeg; a GIF does not")
    writer = animation.writers[name](fps=FRAMES_A_SECOND)
    times = series.times[np.unique(np.linspace(0, len(series.times) - 1, MOST_FRAMES).astype(int))]
    with rc_context(style.SETTINGS):
        figure = Figure(figsize=(6.4, 4.4))
        axes = figure.add_subplot()
        limits = []
        for time in times:
            _draw(axes, series, time)
            limits.append([axes.get_xlim(), axes.get_ylim()])
        lowest, highest = np.min(limits, axis=0)[:, 0], np.max(limits, axis=0)[:, 1]
        with writer.saving(figure, path, dpi):
            for time in times:
                _draw(axes, series, time)
                axes.set(xlim=(lowest[0], highest[0]), ylim=(lowest[1], highest[1]))
                writer.grab_frame()
