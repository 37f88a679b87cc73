"""The panels of filter: the posterior's band over the data, and over each state."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from fisherflow.figures import style
from fisherflow.figures.style import Panel
from fisherflow.result import Array, Group, Result, kind_and_size

MOST_CHANNELS = 3
MOST_STATES = 4
MOST_EXPECTATIONS = 2
MOST_POINTS = 2000
CONTINUOUS_WINDOWS = 25
DATA = "#6b7480"
BAND = "#bcd3ee"

_COLOURS = {"grid": style.TRUTH, "particle": style.SECOND, "ekf": "#b03a6b", "ukf": "#2f8f5b"}
_FAMILY_COLOURS = (style.ACCENT, "#7a5cc0", "#1596a8")


def method_colour(kind: str, position: int) -> ColorType:
    return _COLOURS.get(kind, _FAMILY_COLOURS[position % len(_FAMILY_COLOURS)])


def _one_of_each_kind(methods: Sequence[Group], answer: str) -> list[Group]:
    """The filters' answer, and the largest of each other kind.

    The first has its band drawn. It is the one that got furthest, and of those the answer.
    """
    by_size = sorted(methods, key=lambda m: (m.name == answer, kind_and_size(m.name)[1].zfill(20)))
    chosen = {kind_and_size(method.name)[0]: method for method in by_size}
    order = {kind: place for place, kind in enumerate(_COLOURS, start=1)}

    def rank(kind: str) -> tuple[int, bool, int]:
        return -len(chosen[kind]["time"]), chosen[kind].name != answer, order.get(kind, 0)

    return [chosen[kind] for kind in sorted(chosen, key=rank)]


def _starts(count: int, most: int = MOST_POINTS) -> slice:
    """The first row of each of at most `most` windows."""
    return slice(0, count, -(-count // most))


def _line(
    axes: Axes, times: Array, values: Array, colour: ColorType, name: str, form: str = "-"
) -> None:
    rows = _starts(len(times))
    marker = style.marker_for(times)
    axes.plot(
        times[rows], values[rows], form, color=colour, lw=1.1, marker=marker, ms=3, label=name
    )


def _band(axes: Axes, times: Array, lower: Array, upper: Array, colour: str, name: str) -> None:
    """A long series is drawn as its envelope."""
    starts = np.arange(len(times))[_starts(len(times))]
    ends = np.minimum.reduceat(lower, starts), np.maximum.reduceat(upper, starts)
    axes.fill_between(times[starts], *ends, color=colour, lw=0, label=name)


def _finish(axes: Axes, data: Group, title: str) -> None:
    unit, origin = data.attribute("time_unit"), data.attribute("time_origin")
    since = f"{unit.lower().removesuffix('s')}s since {origin.removesuffix('T00:00:00')}"
    axes.set_xlabel(since if origin else "t")
    axes.set_title(title)
    bottom, top = axes.get_ylim()
    entries = len(axes.get_legend_handles_labels()[1])
    axes.set_ylim(top=top + 0.09 * -(-entries // 3) * (top - bottom))
    axes.legend(loc="upper left", ncols=3, borderaxespad=0, columnspacing=1, handlelength=1.4)


def _rates(data: Group, increments: Array) -> tuple[Array, Array]:
    """Single increments are nearly all noise, so these are their rates over a few windows."""
    times = data["time"]
    spans = np.where(np.isnan(increments), 0.0, np.diff(times, prepend=data.number("start")))
    starts = np.arange(len(times))[_starts(len(times), CONTINUOUS_WINDOWS)]
    lengths = style.positive(np.add.reduceat(spans, starts))
    middles = np.add.reduceat(spans * times, starts) / lengths
    return middles, np.add.reduceat(np.nan_to_num(increments), starts) / lengths


def over_data(axes: Axes, data: Group, method: Group, channel: int) -> None:
    """The data, and the posterior of what they measure."""
    times, values, name = data["time"], data["values"][:, channel], "data"
    if data.attribute("mode") == "continuous":
        (times, values), name = _rates(data, values), "data, as rates"
    if "sensor_mean" in method and method["sensor_deviation"][:, channel].any():
        mean, spread = method["sensor_mean"][:, channel], 2 * method["sensor_deviation"][:, channel]
        if period := data["period"][channel]:
            mean = np.unwrap(mean, period=period)
            values = values - period * np.rint(
                (values - np.interp(times, method["time"], mean)) / period
            )
        _band(axes, method["time"], mean - spread, mean + spread, BAND, "± 2 deviations")
        _line(axes, method["time"], mean, style.ACCENT, style.label(method.name, 16))
    rows = _starts(len(times))
    axes.plot(
        times[rows], values[rows], ".", color=DATA, ms=5 if len(times) < 200 else 2.5, label=name
    )
    _finish(axes, data, f"Sensor {style.label(data.strings('channel')[channel], 36)}")


def _interval(method: Group, state: int) -> tuple[Array, Array, str]:
    """Between the outer quantiles, or else two standard deviations."""
    if "level" in method and len(levels := method["level"]) > 1:
        quantiles = method["quantiles"][:, state]
        return quantiles[:, 0], quantiles[:, -1], f"{100 * levels[0]:g} to {100 * levels[-1]:g}%"
    mean = method["mean"][:, state]
    spread = 2 * np.sqrt(method["covariance"][:, state, state].clip(min=0))
    return mean - spread, mean + spread, "± 2 deviations"


def over_state(
    axes: Axes, data: Group, methods: list[Group], forecast: Group | None, state: int
) -> None:
    first = methods[0]
    lower, upper, name = _interval(first, state)
    _band(axes, first["time"], lower, upper, BAND, name)
    for position, method in enumerate(methods):
        colour = method_colour(kind_and_size(method.name)[0], position)
        form = "-" if method is first else "--"
        _line(
            axes,
            method["time"],
            method["mean"][:, state],
            colour,
            style.label(method.name, 16),
            form,
        )

    parts = {part.name: part for part in first.groups() if "mean" in part and len(part["time"])}
    if smoothed := parts.get("smoothed"):
        _line(axes, smoothed["time"], smoothed["mean"][:, state], "#b8860b", "smoothed")
    if forecast and len(forecast["time"]):
        times = np.append(first["time"][-1], forecast["time"])
        below, above, _ = _interval(forecast, state)
        _band(
            axes,
            times,
            np.append(lower[-1], below),
            np.append(upper[-1], above),
            style.SHADE,
            "forecast",
        )
        mean = np.append(first["mean"][-1, state], forecast["mean"][:, state])
        _line(axes, times, mean, style.ACCENT, "", ":")
    if (flagged := first["flags"] != 0).any():
        axes.plot(
            first["time"][flagged],
            first["mean"][flagged, state],
            "x",
            color=style.ALARM,
            label="flagged",
        )
    _finish(axes, data, f"State {style.label(first.strings('state')[state], 36)}")


def expectation(axes: Axes, data: Group, methods: list[Group], name: str) -> None:
    for position, method in enumerate(methods):
        colour = method_colour(kind_and_size(method.name)[0], position)
        values, form = method[method.expectations()[name]], "--" if position else "-"
        _line(axes, method["time"], values, colour, style.label(method.name, 16), form)
    _finish(axes, data, f"Expectation {style.label(name, 32)}")


def panels(result: Result, time: float | None) -> list[Panel]:
    data, filters = result.group("observations"), result.group("filter")
    if data is None or filters is None or not result.filters:
        raise result.nothing_to_draw()
    methods = _one_of_each_kind(result.filters, filters.attribute("answer"))
    channels = range(min(len(data.strings("channel")), MOST_CHANNELS))
    states = range(min(len(methods[0].strings("state")), MOST_STATES))
    names = list(methods[0].expectations())[:MOST_EXPECTATIONS]
    forecast = result.group(f"forecast/{methods[0].name}")
    return [
        *(partial(over_data, data=data, method=methods[0], channel=j) for j in channels),
        *(
            partial(over_state, data=data, methods=methods, forecast=forecast, state=i)
            for i in states
        ),
        *(partial(expectation, data=data, methods=methods, name=name) for name in names),
    ]
