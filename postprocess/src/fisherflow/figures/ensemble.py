"""The panels of ensemble: error against cost and against degree, calibration, and the spread."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from fisherflow.figures import style
from fisherflow.figures.filter import method_colour
from fisherflow.figures.style import Panel
from fisherflow.result import Array, Group, Result, ResultError, kind_and_size

BARS = 2  # Standard errors.
MOST_STATES = 4
MOST_CURVE_POINTS = 400


@dataclass(frozen=True)
class Kind:
    """Methods that differ only in size, such as tamed_4 and tamed_8."""

    name: str
    rows: list[int]
    sizes: list[str]
    colour: ColorType


def _kinds(summary: Group) -> list[Kind]:
    found: dict[str, Kind] = {}
    for row, name in enumerate(summary.strings("method")):
        stem, size = kind_and_size(name)
        kind = found.setdefault(stem, Kind(stem, [], [], method_colour(stem, len(found))))
        kind.rows.append(row)
        kind.sizes.append(size)
    return list(found.values())


def _statistic(summary: Group, name: str) -> tuple[Array, Array]:
    return summary[name], BARS * np.nan_to_num(summary[f"{name}_standard_error"])


def _measure(summary: Group, *preferred: str) -> tuple[str, str]:
    """The first of the measures that some method has, and its title."""
    reference = style.label(summary.attribute("reference"), 20)
    titles = {
        "median_hellinger": f"Median Hellinger distance to {reference}",
        "mean_error": f"Error of the mean, against {reference}",
        "rmse": "RMSE, against the simulated state",
    }
    name = next((name for name in preferred if (summary[name] > 0).any()), "rmse")
    return name, titles[name]


def _scale_errors(axes: Axes, measure: str) -> None:
    """RMSEs differ by per cents, and the other errors by decades."""
    if measure != "rmse":
        style.logarithmic(axes)


def against_cost(axes: Axes, summary: Group, methods: list[Group]) -> None:
    measure, title = _measure(summary, "mean_error")
    errors, bars = _statistic(summary, measure)
    costs = 1e6 * np.array([method.number("seconds_per_step") for method in methods])
    for kind in _kinds(summary):
        rows, name = kind.rows, style.label(kind.name, 20)
        if np.isnan(errors[rows]).all():
            if summary.strings("method")[rows[-1]] == summary.attribute("reference"):
                axes.axvline(costs[rows[-1]], color=kind.colour, ls=":", label=f"cost of {name}")
            continue
        axes.errorbar(
            costs[rows], errors[rows], bars[rows], fmt="o-", color=kind.colour, ms=5, label=name
        )
        for row, size in zip(rows, kind.sizes, strict=True):
            place = (costs[row], errors[row])
            axes.annotate(
                size, place, xytext=(5, 4), textcoords="offset points", color=kind.colour, size=8
            )
    _scale_errors(axes, measure)
    axes.set_xscale("log")
    axes.margins(x=0.12)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("{x:.2g}" if costs.max() < 5 * costs.min() else "")
    axes.set_xlabel("µs for each observation")
    axes.set_title(title)
    axes.legend()


def against_degree(axes: Axes, summary: Group) -> None:
    measure, title = _measure(summary, "median_hellinger", "mean_error")
    errors, bars = _statistic(summary, measure)
    degrees = summary["degree"]
    for kind in _kinds(summary):
        rows, name = kind.rows, style.label(kind.name, 20)
        if degrees[rows].any():
            axes.errorbar(
                degrees[rows], errors[rows], bars[rows], fmt="o-", color=kind.colour, label=name
            )
        elif len(rows) == 1 and errors[rows[0]] > 0:
            ends = [degrees[degrees > 0].min(), degrees.max()]
            axes.plot(ends, errors[rows * 2], "--", color=kind.colour, lw=1, label=name)
    _scale_errors(axes, measure)
    axes.set_xticks(np.unique(degrees[degrees > 0]))
    axes.set_xlabel("degree of the family")
    axes.set_title(title)
    axes.legend()


def calibration(axes: Axes, summary: Group) -> None:
    levels, names = summary["level"], summary.strings("method")
    coverage, bars = _statistic(summary, "coverage")
    places = np.arange(len(names))
    for level, colour, found, bar in zip(
        levels, style.ramp(len(levels)), coverage.T, bars.T, strict=True
    ):
        axes.axvline(level, color=colour, lw=1)
        axes.errorbar(found, places, xerr=bar, fmt="o", color=colour, ms=4)
    lost = [f" ({count:.0f} lost)" if count else "" for count in summary["lost"]]
    axes.set_yticks(
        places, [style.label(name, 20) + note for name, note in zip(names, lost, strict=True)]
    )
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel("share of states inside; lines mark the intervals' levels")
    axes.set_title("Coverage")


def worst_paths(axes: Axes, summary: Group, methods: list[Group]) -> None:
    """Each path's largest Hellinger distance, in increasing order."""
    shares = np.linspace(0, 100, MOST_CURVE_POINTS)
    for method, colour in zip(methods, style.ramp(len(methods)), strict=True):
        distances = style.positive(np.nanpercentile(method["max_hellinger"], shares))
        axes.plot(shares, distances, color=colour, label=style.label(method.name, 20))
    axes.plot([0, 100], [summary.number("lost_distance")] * 2, ":", color=style.TRUTH, label="lost")
    style.logarithmic(axes)
    axes.set_xlabel("per cent of the paths")
    axes.set_title("Largest Hellinger distance on a path")
    axes.legend(ncols=2)


def single_path(axes: Axes, summary: Group, track: Group, state: int) -> None:
    times = track["time"]
    names = summary.strings("method")
    axes.plot(times, track["truth"][:, state], color=style.MUTED, lw=1, label="simulated state")
    for name, colour in zip(names, style.ramp(len(names)), strict=True):
        axes.plot(times, track[f"mean_{name}"][:, state], color=colour, label=style.label(name, 20))
    axes.set_xlabel("t")
    name = style.label(track.strings("state")[state], 20)
    axes.set_title(f"State {name} on path {summary.number('first_path'):.0f}")
    axes.legend(ncols=2)


def panels(result: Result, time: float | None) -> list[Panel]:
    summary = result.group("ensemble")
    if summary is None or "method" not in summary:
        raise result.nothing_to_draw()
    groups = {group.name: group for group in summary.groups()}
    if track := groups.get("track"):
        states = range(min(len(track.strings("state")), MOST_STATES))
        return [partial(single_path, summary=summary, track=track, state=i) for i in states]
    if np.isnan(summary["rmse"]).all():
        raise ResultError("there is nothing to draw: no path finished")

    methods = [groups[name] for name in summary.strings("method")]
    drawn: list[Panel] = [partial(against_cost, summary=summary, methods=methods)]
    if np.unique(summary["degree"][summary["degree"] > 0]).size > 1:
        drawn.append(partial(against_degree, summary=summary))
    drawn.append(partial(calibration, summary=summary))
    compared = [methods[row] for row in np.flatnonzero(summary["median_hellinger"] >= 0)]
    if compared:
        drawn.append(partial(worst_paths, summary=summary, methods=compared))
    return drawn
