"""Panels of what every method reports over time: moments, expectations and mass."""

from matplotlib.axes import Axes

from fisherflow.figures import style
from fisherflow.result import Group


def _line(axes: Axes, method: Group, path: str, colour: str, name: str, column: int = 0) -> None:
    """One series; from paths, with bars of two standard errors."""
    places = style.time_axis(axes, method["time"])
    values = method[path].reshape(len(places), -1)[:, column]
    axes.plot(places, values, color=colour, marker=style.marker_for(places), label=name)
    if f"standard_error/{path}" in method:
        bars = 2 * method[f"standard_error/{path}"].reshape(len(places), -1)[:, column]
        every = 1 + len(places) // 50
        axes.errorbar(places, values, bars, fmt="none", color=colour, capsize=2, errorevery=every)


def moments(axes: Axes, method: Group, state: int) -> None:
    places = style.time_axis(axes, method["time"])
    mean = method["mean"][:, state]
    deviation = method["covariance"][:, state, state].clip(min=0) ** 0.5
    band = (mean - deviation, mean + deviation)
    axes.fill_between(places, *band, color=style.SHADE, lw=0, label="± standard deviation")
    _line(axes, method, "mean", style.ACCENT, "mean", state)
    axes.set_title(f"State {style.label(method.strings('state')[state])}")
    axes.legend()


def expectation(axes: Axes, method: Group, name: str) -> None:
    _line(axes, method, method.expectations()[name], style.ACCENT, "")
    axes.set_title(f"Expectation {style.label(name, 36)}")


def absorption(axes: Axes, method: Group) -> None:
    _line(axes, method, "mass", style.TRUTH, "surviving")
    for k, side in enumerate(method.strings("side")):
        _line(
            axes,
            method,
            "absorbed",
            style.DISTINCT[k % len(style.DISTINCT)],
            f"out at {style.label(side)}",
            k,
        )
    axes.set_title("Mass")
    axes.legend()
