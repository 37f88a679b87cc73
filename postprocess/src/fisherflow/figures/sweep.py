"""The panels of a sweep: what each point ended with, against the first parameter."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fisherflow.figures import style
from fisherflow.figures.style import Panel
from fisherflow.result import Array, Group, Result

MOST_PANELS = 6
MOST_CURVES = 12
# The points whose results are searched for things to draw.
MOST_SEARCHED = 8

_FIRST_GROUPS = ("study", "estimation", "calibration")
_LAST_VALUES = ("log_likelihood", "distance", "functional", "expectation", "sse")
_AVERAGES = {"implied_vol": "mean implied volatility", "rmse": "mean RMSE"}


@dataclass(frozen=True)
class _Quantity:
    """One number of a point's result."""

    group: str
    dataset: str
    index: tuple[int, ...] = ()
    """What it selects of the dataset is averaged."""

    def of(self, point: Group | None) -> float:
        """NaN for a method that failed, since its last value is that of an earlier time."""
        group = point and point.group(self.group)
        if not group or self.dataset not in group or group.attribute("status").startswith("failed"):
            return np.nan
        return float(np.mean(group.row(self.dataset, self.index)))


def _quantities(group: Group, path: str) -> dict[str, _Quantity]:
    """The main ones of a point's group and of those in it, by their titles."""
    if group.attribute("status").startswith("failed"):
        return {}
    shapes = {
        name: layout.shape for name, layout in group.datasets.items() if layout.dtype.kind != "S"
    }
    found = {}
    if "kl" in shapes:
        found[f"KL of {group.strings('member')[-1]}"] = _Quantity(path, "kl", (-1, -1))
    for name in group.names_over() if group.name == "parameters" else ():
        found[name] = _Quantity(path, name)
    for i, state in enumerate(group.strings("state") if "mean" in shapes else ()):
        found[f"mean {state}"] = _Quantity(path, "mean", (-1, i))
    found |= {name: _Quantity(path, link, (-1,)) for name, link in group.expectations().items()}
    for name in shapes:
        if name in _LAST_VALUES:
            is_timed = group.datasets[name].dimensions == ("time",)
            found[name] = _Quantity(path, name, (-1,) * is_timed)
        elif name in _AVERAGES:
            found[_AVERAGES[name]] = _Quantity(path, name)
    if group.name == "ensemble":
        found = {}  # Its datasets are over methods, each of which has a group.
    name = "projection" if path == "projection/*" else group.name
    found = {f"{name}: {title}": quantity for title, quantity in found.items()}
    for inner in (inners := group.groups()):
        # An automatic degree, and so its member's name, differs from point to point.
        step = "*" if path == "projection" and len(inners) == 1 else inner.name
        if inner.name not in ("expectations", "standard_error", "smoothed"):
            found |= _quantities(inner, f"{path}/{step}")
    return found


def _against(axes: Axes, title: str, values: Array, parameters: Group) -> None:
    first, *others = parameters.names_over("point")
    if parameters.attribute("combine") != "product":
        others = []
    columns = [parameters[name] for name in others]
    labels = np.array(
        [
            ", ".join(f"{n} = {c[k]:g}" for n, c in zip(others, columns, strict=True))
            for k in range(len(values))
        ]
    )
    curves = list(dict.fromkeys(labels))[:MOST_CURVES]
    for curve, colour in zip(
        curves, style.ramp(len(curves)) if others else [style.ACCENT], strict=True
    ):
        x, y = parameters[first][labels == curve], values[labels == curve]
        axes.plot(np.sort(x), y[np.argsort(x)], "o-", ms=4, color=colour, label=style.label(curve))
    axes.set_xlabel(style.label(first))
    axes.set_title(style.label(title))
    if others:
        axes.legend()


def panels(result: Result, time: float | None) -> list[Panel]:
    sweep, parameters = result.group("sweep"), result.group("sweep/parameters")
    assert sweep and parameters
    points = [result.group(f"sweep/point_{number}") for number in range(len(sweep["point"]))]
    # Those that failed come last, since they may hold nothing.
    order = np.argsort(sweep.read("status") != "complete", kind="stable")
    quantities: dict[str, _Quantity] = {}
    for point in filter(None, (points[k] for k in order[:MOST_SEARCHED])):
        for group in sorted(point.groups(), key=lambda group: group.name not in _FIRST_GROUPS):
            quantities |= _quantities(group, group.name)
    if not quantities:
        raise result.nothing_to_draw()
    return [
        partial(
            _against,
            title=title,
            values=np.array([quantity.of(point) for point in points]),
            parameters=parameters,
        )
        for title, quantity in list(quantities.items())[:MOST_PANELS]
    ]
