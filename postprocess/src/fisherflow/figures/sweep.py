"""The panels of a sweep: what each point ended with, against the first parameter."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fisherflow.figures import style
from fisherflow.figures.style import Panel
from fisherflow.result import Array, Group, Result, ResultError

MOST_PANELS = 6
MOST_CURVES = 12

_LAST_VALUES = ("log_likelihood", "distance", "functional", "expectation", "sse")


def _endings(group: Group) -> dict[str, float]:
    """The last value of the group's main datasets, and of those of the groups in it."""
    found: dict[str, float] = {}
    if "mean" in group and "state" in group and group["mean"].size:
        means = group["mean"].reshape(-1, len(states := group.strings("state")))[-1]
        found |= {f"mean {state}": mean for state, mean in zip(states, means, strict=True)}
    paths = group.expectations() | {name: name for name in _LAST_VALUES if name in group}
    found |= {name: group[path].ravel()[-1] for name, path in paths.items() if group[path].size}
    if "implied_vol" in group:
        found["mean implied volatility"] = float(np.mean(group["implied_vol"]))
    if "rmse" in group:
        found["mean RMSE"] = float(np.mean(group["rmse"]))
    found = {f"{group.name}: {name}": value for name, value in found.items()}
    for inner in group.groups():
        found |= _endings(inner)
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
        axes.plot(
            np.sort(x), y[np.argsort(x)], "o-", ms=4, color=colour, label=" " + style.label(curve)
        )
    axes.set_xlabel(style.label(first))
    axes.set_title(style.label(title))
    if others:
        axes.legend()


def panels(result: Result, time: float | None) -> list[Panel]:
    sweep, parameters = result.group("sweep"), result.group("sweep/parameters")
    assert sweep and parameters
    points = [result.group(f"sweep/point_{number}") for number in range(len(sweep["point"]))]
    endings = [
        {k: v for group in point.groups() for k, v in _endings(group).items()} if point else {}
        for point in points
    ]
    titles = list(dict.fromkeys(title for ending in endings for title in ending))[:MOST_PANELS]
    if not titles:
        raise ResultError(f"there is nothing to draw: the run {result.status}")
    return [
        partial(
            _against,
            title=title,
            values=np.array([e.get(title, np.nan) for e in endings]),
            parameters=parameters,
        )
        for title in titles
    ]
