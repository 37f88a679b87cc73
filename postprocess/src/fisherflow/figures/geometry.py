"""The panels of flow, geodesic and fit."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from fisherflow.families.formula import evaluate
from fisherflow.figures import style
from fisherflow.figures.style import Panel
from fisherflow.result import Array, Group, Result

MOST_CURVES = 60
MOST_NAMED = 8
MOST_BARS = 31
TAIL = 1e-3


def curves(axes: Axes, times: Array, values: Array, names: list[str], title: str) -> None:
    """A column of `values` for each name."""
    columns = values.reshape(len(times), -1).T[:MOST_CURVES]
    colours = style.ramp(len(columns)) if len(columns) > 1 else [style.ACCENT]
    for k, (column, colour) in enumerate(zip(columns, colours, strict=True)):
        axes.plot(times, column, color=colour, label=style.label(names[k]) if names else "")
    axes.set_xlabel("t")
    axes.set_title(title)
    if 1 < len(names) <= MOST_NAMED:
        axes.legend()


def _over_time(group: Group, name: str, title: str, names: list[str] | None = None) -> Panel:
    return partial(curves, times=group["time"], values=group[name], names=names or [], title=title)


def _trace(axes: Axes, x: Array, y: Array) -> None:
    axes.plot(x, y, ".-", color=style.ACCENT, ms=4)
    axes.plot(x[0], y[0], "o", color=style.SECOND, label="start")
    axes.legend()


def _simplex(axes: Axes, path: Array) -> None:
    corners = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, 0.75**0.5]])
    axes.fill(*corners.T, color=style.SHADE, lw=0)
    for k, (x, y) in enumerate(corners):
        axes.text(x, y, f" {k + 1} ", ha="right" if k == 0 else "left")
    _trace(axes, *(path / path.sum(axis=1, keepdims=True) @ corners).T)
    axes.set_aspect("equal")
    axes.set_axis_off()
    axes.set_title("In the simplex")


def _law_panels(group: Group) -> list[Panel]:
    size = group["path"].shape[1]
    drawn = [_over_time(group, "path", "Masses", [f"point {k + 1}" for k in range(size)])]
    return [*drawn, partial(_simplex, path=group["path"])] if size == 3 else drawn


def _bars(axes: Axes, graph: Group, name: str, title: str) -> None:
    """Of a large model, the largest."""
    values, spins = graph[name], graph.strings("state")
    sets = np.sort(1 + np.argsort(-np.abs(values[1:]))[:MOST_BARS])
    labels = [
        "·".join(style.label(s, 8) for i, s in enumerate(spins) if mask >> i & 1) for mask in sets
    ]
    axes.barh(range(len(sets)), values[sets], color=style.ACCENT, tick_label=labels)
    axes.invert_yaxis()
    axes.set_title(title)


def flow_panels(result: Result, time: float | None) -> list[Panel]:
    if flow := result.group("flow"):
        last = _over_time(flow, "speed", "Speed")
        if "energy" in flow:
            drift = flow["energy"] - flow["energy"][0]
            last = partial(
                curves,
                times=flow["time"],
                values=drift,
                names=[],
                title="Energy, less its first value",
            )
        return [*_law_panels(flow), _over_time(flow, "functional", "Functional"), last]
    if ascent := result.group("ascent"):
        means = _over_time(ascent, "mean", "Mean of each spin", ascent.strings("state"))
        return [_over_time(ascent, "expectation", "Expectation of the objective"), means]
    if graph := result.group("graph"):
        shown = {"moment": "Moments"} | (
            {"theta": "Exponential coordinates"} if np.isfinite(graph["theta"]).all() else {}
        )
        return [
            partial(_bars, graph=graph, name=name, title=title) for name, title in shown.items()
        ]
    raise result.nothing_to_draw()


def _densities(axes: Axes, geodesic: Group, name: str, state: int) -> None:
    """With several states, the marginal of one, from the masses in even bins."""
    times, nodes = geodesic["time"], geodesic["nodes"]
    order = np.argsort(nodes[state])
    x = nodes[state][order]
    weights = geodesic["weights"][order] if "weights" in geodesic else np.gradient(x)
    indices = np.unique(np.linspace(0, len(times) - 1, 5).round().astype(int))
    rows = [geodesic.row(name, int(k))[order] for k in indices]
    running = np.cumsum(np.sum(rows, axis=0) * weights)
    ends = np.interp(running[-1] * np.array([TAIL, 1 - TAIL]), running, x)
    for k, row, colour in zip(indices, rows, style.ramp(len(indices)), strict=True):
        shown = (x, row)
        if len(nodes) > 1:
            places, inverse = np.unique(x, return_inverse=True)
            masses = np.bincount(inverse, row * weights)
            edges = np.linspace(ends[0], ends[1], 41)
            below = np.interp(edges, places, np.cumsum(masses) - masses / 2)
            shown = ((edges[1:] + edges[:-1]) / 2, np.diff(below) / np.diff(edges))
        axes.plot(*shown, color=colour, label=f"t = {times[k]:g}")
    axes.set_xlim(*ends)
    axes.set_xlabel(style.label(geodesic.strings("state")[state]))
    axes.set_title("Density" if len(nodes) == 1 else "Marginal density")
    axes.legend()


def _plane(axes: Axes, geodesic: Group) -> None:
    _trace(axes, *geodesic["path"].T[:2])
    first, second = (style.label(name) for name in geodesic.strings("parameter")[:2])
    axes.set(xlabel=first, ylabel=second)
    axes.set_title(f"Path of length {geodesic['distance']:.6g}")


def _matrix(axes: Axes, distances: Array) -> None:
    edge = len(distances) + 0.5
    image = axes.imshow(distances, cmap="viridis", extent=(0.5, edge, edge, 0.5))
    axes.figure.colorbar(image)
    axes.set_title("Distances")


def geodesic_panels(result: Result, time: float | None) -> list[Panel]:
    geodesic = result.group("geodesic")
    if geodesic is None:
        raise result.nothing_to_draw()
    if "distances" in geodesic:
        return [partial(_matrix, distances=geodesic["distances"])]
    drawn: list[Panel] = []
    if "parameter" in geodesic:
        names = geodesic.strings("parameter")
        drawn.append(_over_time(geodesic, "path", "Parameters", names))
        drawn += [partial(_plane, geodesic=geodesic)] * (len(names) > 1)
        if "eta" in geodesic:
            drawn.append(_over_time(geodesic, "eta", "Dual coordinates", names))
    if "nodes" in geodesic:
        name = "density" if "density" in geodesic else "path"
        drawn += [
            partial(_densities, geodesic=geodesic, name=name, state=i)
            for i in range(len(geodesic.strings("state")))
        ]
    return drawn or _law_panels(geodesic)


def _histogram(axes: Axes, fit: Group, state: int) -> None:
    states, edges = fit.strings("state"), fit["histogram_edges"]
    axes.stairs(
        fit["histogram"][state], edges[state], fill=True, color=style.SHADE, label="samples"
    )
    if "probability_formula" in fit:
        x = np.arange(np.ceil(edges[0, 0]), edges[0, -1] + 0.5)
        axes.plot(
            x,
            evaluate(fit.strings("probability_formula")[0], {states[0]: x}),
            ".",
            color=style.ACCENT,
            label="fit",
        )
    elif len(states) <= 3:
        spans = [np.linspace(row[0], row[-1], (400, 120, 60)[len(states) - 1]) for row in edges]
        mesh = dict(zip(states, np.meshgrid(*spans, indexing="ij"), strict=True))
        values = np.moveaxis(evaluate(fit.strings("density_formula")[0], mesh), state, 0)
        cell = np.prod([span[1] - span[0] for i, span in enumerate(spans) if i != state])
        axes.plot(
            spans[state],
            values.reshape(len(values), -1).sum(axis=1) * cell,
            color=style.ACCENT,
            label="fit",
        )
    axes.set_xlabel(style.label(states[state]))
    axes.set_title("Density" if len(states) == 1 else "Marginal density")
    axes.legend()


def fit_panels(result: Result, time: float | None) -> list[Panel]:
    if fit := result.group("fit"):
        return [partial(_histogram, fit=fit, state=i) for i in range(len(fit.strings("state")))]
    raise result.nothing_to_draw()
