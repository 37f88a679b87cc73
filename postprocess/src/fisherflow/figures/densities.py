"""Panels of densities: curves for one state, contours for two."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from fisherflow.figures import style
from fisherflow.result import Array, Field, Grid

Coloured = list[tuple[str, Field, ColorType]]

SHARES = (0.999, 0.99, 0.9, 0.6, 0.3)  # Of the mass, inside each contour.


def all_fields(truth: Field | None, members: Coloured) -> list[Field]:
    return ([truth] if truth else []) + [field for _, field, _ in members]


def _masses(field: Field) -> Array:
    masses = np.maximum(field.values, 0.0)
    for i, axis in enumerate(field.axes):
        masses = np.moveaxis(np.moveaxis(masses, i, -1) * np.gradient(axis), -1, i)
    return masses


def _extent(fields: list[Field], state: int, tail: float) -> tuple[float, float]:
    """The range of one state that leaves out `tail` of each field's mass at either end."""
    ends: list[float] = []
    for field in fields:
        axis = field.axes[state]
        others = tuple(i for i in range(len(field.axes)) if i != state)
        running = np.cumsum(_masses(field).sum(axis=others))
        first, last = np.searchsorted(running, running[-1] * np.array([tail, 1 - tail]))
        ends += [axis[max(first - 1, 0)], axis[min(last + 1, len(axis) - 1)]]
    return min(ends), max(ends)


def _levels(field: Field) -> Array:
    order = np.argsort(field.values, axis=None)[::-1]
    running = np.cumsum(_masses(field).ravel()[order])
    places = np.searchsorted(running, running[-1] * np.array(SHARES))
    return np.unique(field.values.ravel()[order[places]])


def _smooth(field: Field, least: int) -> Field:
    """On a mesh of `least` nodes an axis or more, by cubics through the nearest four.

    A grid of high order has too few nodes to look smooth when they are joined by lines.
    """
    axes, values = list(field.axes), field.values
    for i, axis in enumerate(field.axes):
        count = len(axis)
        if not 4 <= count < least:
            continue
        at = np.linspace(0, count - 1, -(-least // count) * (count - 1) + 1)
        first = np.clip(at.astype(int) - 1, 0, count - 4)
        weights = np.zeros((len(at), count))
        for j in range(4):
            factors = [(at - first - k) / (j - k) for k in range(4) if k != j]
            weights[np.arange(len(at)), first + j] = np.prod(factors, axis=0)
        axes[i] = np.maximum.accumulate(weights @ axis)
        values = np.moveaxis(np.tensordot(weights, values, (1, i)), 0, i)
    return Field(axes, values)


def refined(axis: Array) -> Array:
    """Enough nodes for a curve to look smooth."""
    return _smooth(Field([axis], axis), 400).axes[0]


def limits(fields: list[Field]) -> Array:
    """The range of each axis of a panel that shows these densities."""
    if len(fields[0].axes) == 2:
        return np.array([_extent(fields, state, 5e-5) for state in range(2)])
    # A density that is infinite at an edge would flatten all the rest.
    heights = [min(field.values.max(), 3 * _levels(field)[-1]) for field in fields]
    return np.array([_extent(fields, 0, 2e-4), (0, 1.08 * max(heights) or 1.0)])


def _finish(axes: Axes, states: list[str], fields: list[Field], title: str) -> None:
    horizontal, vertical = limits(fields)
    axes.set(xlim=horizontal, ylim=vertical)
    axes.set_xlabel(style.label(states[0]))
    axes.set_title(title)
    if len(states) == 1:
        axes.legend()
    else:
        axes.set_ylabel(style.label(states[1]))


def curves(
    axes: Axes,
    state: str,
    truth: Field | None,
    members: Coloured,
    title: str,
    truth_name: str = "truth",
) -> None:
    """Members' densities of one state, over the truth if there is one."""
    if truth is not None:
        fine = _smooth(truth, 400)
        label = style.label(truth_name)
        axes.fill_between(fine.axes[0], fine.values, fc=style.SHADE, ec=style.MUTED, label=label)
    for name, field, colour in members:
        axes.plot(field.axes[0], field.values, color=colour, label=style.label(name))
    _finish(axes, [state], all_fields(truth, members), title)


def evolution(axes: Axes, grid: Grid, state: int, last: int) -> None:
    """The density of one state at a few times, up to that of index `last`."""
    times = grid["time"]
    indices = [int(k) for k in np.unique(np.linspace(0, last, 6).round())]
    if last > 0 and grid["covariance"][0, state, state] <= 0:
        indices = indices[1:]
    fields = [grid.marginal(state, k) for k in indices]
    for k, field, colour in zip(indices, fields, style.ramp(len(indices)), strict=True):
        fine = _smooth(field, 400)
        axes.plot(fine.axes[0], fine.values, color=colour, label=f"t = {times[k]:g}")
    states = grid.strings("state")
    _finish(axes, [states[state]], fields, "Density" if len(states) == 1 else "Marginal density")


def contours(
    axes: Axes, states: list[str], truth: Field | None, members: Coloured, title: str
) -> None:
    """Lines of the members over shades of the truth, at the same levels."""
    fields = all_fields(truth, members)
    levels = _levels(_smooth(fields[0], 200))
    if truth is not None:
        fine = _smooth(truth, 200)
        shades = ["#eef1f4", "#dde2e8", "#c5cdd7", "#a8b3c1", "#8996a8"]
        axes.contourf(*fine.axes, fine.values.T, [*levels, np.inf], colors=shades[: len(levels)])
    for name, field, colour in members:
        title += f": {name}" + (" on the shaded truth" if truth else "")
        fine = _smooth(field, 200)
        axes.contour(*fine.axes, fine.values.T, levels, colors=[colour], linewidths=1.1)
    _finish(axes, states, fields, title)
