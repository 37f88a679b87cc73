"""Colours, labels and axes that all panels share."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from fisherflow.result import Array

Panel = Callable[[Axes], None]

TRUTH = "#1a1a1a"
SHADE = "#dfe3e8"
ACCENT = "#1f5fa8"
SECOND = "#d9730d"
MUTED = "#8b939e"
ALARM = "#b3261e"
DISTINCT = (ACCENT, SECOND, "#2f8f5b", "#b03a6b", "#7a5cc0", MUTED)

SETTINGS: dict[Any, Any] = {
    # Names come from the user's case: they are never TeX.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-3, 5),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
}

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def ramp(count: int) -> list[ColorType]:
    """Colours for an ordered sequence, from light to dark."""
    return [colormaps["plasma"](float(at)) for at in np.linspace(0.05, 0.82, count)[::-1]]


def label(name: str, width: int = 48) -> str:
    """A user's text on one line of limited length."""
    line = "".join(c if c.isprintable() else " " for c in name)
    # A legend leaves out a label that starts with an underscore.
    line = " " + line if line.startswith("_") else line
    return line if len(line) <= width else line[: width - 1] + "…"


def paragraph(text: str, width: int) -> str:
    return "\n".join(textwrap.wrap(text, width, max_lines=3, placeholder=" …"))


def positive(values: Array) -> Array:
    """With NaN for what a logarithmic axis cannot show."""
    return np.where(values > 0, values, np.nan)


def logarithmic(axes: Axes) -> None:
    """Makes the vertical axis logarithmic, over whole decades, once its lines are drawn."""
    lowest, highest = axes.dataLim.intervaly
    if not 0 < lowest <= highest < np.inf:
        axes.set_yticks([])
        axes.text(0.5, 0.5, "zero or unknown throughout", ha="center", transform=axes.transAxes)
        return
    axes.set_yscale("log")
    axes.set_ylim(10 ** np.floor(np.log10(lowest) - 0.05), 10 ** np.ceil(np.log10(highest) + 0.05))
    axes.yaxis.set_major_formatter(
        lambda value, _: "10" + str(round(np.log10(value))).translate(_SUPERSCRIPTS)
    )
    axes.minorticks_off()
    axes.grid(axis="y", color="#eceef1")
    axes.set_axisbelow(True)


def time_axis(axes: Axes, times: Array, longest: Array | None = None) -> Array:
    """Labels the horizontal axis, and returns where `times` lie on it.

    An infinite time goes a little to the right of the last finite one. `times` may be the first few
    of `longest`.
    """
    every = times if longest is None else longest
    axes.set_xlabel("t")
    if np.isfinite(every[-1]):
        return times
    first, last = every[0], every[-2]
    place = last + 0.2 * (last - first) if last > first else first + 1.0
    ticks = np.unique(np.linspace(first, last, 5))
    axes.set_xticks([*ticks, place], [*(f"{tick:.4g}" for tick in ticks), "∞"])
    return np.where(np.isfinite(times), times, place)


def marker_for(times: Array) -> str:
    """A line through a few points needs them marked, and one through a single point is no line."""
    return "o" if len(times) <= 6 else ""


def at_time(time: float) -> str:
    return f"at t = {time:g}" if np.isfinite(time) else "in the long run"
