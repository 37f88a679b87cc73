"""The panels of price and calibrate."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.typing import ColorType

from fisherflow.figures import style
from fisherflow.figures.style import Panel
from fisherflow.result import Array, Group, Result, kind_and_size, nearest_time

BASIS_POINT = 1e-4
MOST_MATURITIES = 8

Shown = list[tuple[float, ColorType]]


def _few(times: Array) -> Shown:
    """At most MOST_MATURITIES of the times, with the first and the last, each with its colour."""
    chosen = np.unique(np.linspace(0, len(times) - 1, MOST_MATURITIES).round().astype(int))
    return list(zip(times[chosen].tolist(), style.ramp(len(chosen)), strict=True))


def _by_strike(method: Group, values: Array, maturity: float) -> tuple[Array, Array]:
    strikes = method["strike"]
    rows = np.flatnonzero(method["maturity"] == maturity)
    rows = rows[np.argsort(strikes[rows])]
    return strikes[rows], values[rows]


def _finish(axes: Axes, title: str, horizontal: str, legend: str = "maturity") -> None:
    axes.set_title(title)
    axes.set_xlabel(horizontal)
    axes.legend(title=legend, ncols=2)


def _smiles(axes: Axes, method: Group, shown: Shown) -> None:
    market = method["market_vol"]
    is_quoted = np.isfinite(market).any()
    for maturity, colour in shown:
        strikes, vols = _by_strike(method, 100 * method["implied_vol"], maturity)
        marker = "_" if is_quoted and len(strikes) == 1 else "" if is_quoted else "."
        axes.plot(strikes, vols, marker=marker, color=colour, label=f"{maturity:.3g}")
        axes.plot(*_by_strike(method, 100 * market, maturity), "o", color=colour, ms=4, mfc="none")
    source = "model (lines) and market (circles)" if is_quoted else style.label(method.name)
    _finish(axes, f"Implied volatility, %: {source}", "strike")


def _misfit(axes: Axes, method: Group, shown: Shown) -> None:
    errors = (method["implied_vol"] - method["market_vol"]) / BASIS_POINT
    axes.axhline(0, color=style.SHADE)
    for maturity, colour in shown:
        line = _by_strike(method, errors, maturity)
        axes.plot(*line, ".-", color=colour, lw=1, label=f"{maturity:.3g}")
    _finish(axes, "Model less market, in basis points", "strike")


def _densities(axes: Axes, method: Group, shown: Shown) -> None:
    ends: list[float] = []
    for maturity, colour in shown:
        index = nearest_time(method["time"], maturity)
        asset, density = method.row("asset", index), method.row("density", index)
        axes.plot(asset, density, color=colour, label=f"{maturity:.3g}")
        if np.isfinite(density).all():
            ends.extend(asset[asset * density > 0.01 * (asset * density).max()][[0, -1]])
    if ends:
        axes.set_xlim(min(ends), max(ends))
    axes.set_ylim(bottom=0)
    _finish(axes, "Density of the asset", "price")


def _worst(method: Group) -> float:
    return float(np.fmax.reduce(method["error_estimate"])) / BASIS_POINT


def _against_dimension(axes: Axes, members: list[Group], grid: Group | None) -> None:
    kinds = sorted({kind_and_size(member.name)[0] for member in members})
    colours = [style.ACCENT] if len(kinds) == 1 else style.ramp(len(kinds))
    for kind, colour in zip(kinds, colours, strict=True):
        family = [member for member in members if kind_and_size(member.name)[0] == kind]
        errors = style.positive(np.array([_worst(member) for member in family]))
        dimensions = [member.number("dimension") for member in family]
        axes.plot(dimensions, errors, "o-", color=colour, label=style.label(kind))
    if grid is not None:
        span = [members[0].number("dimension"), members[-1].number("dimension")]
        axes.plot(span, [_worst(grid)] * 2, color=style.MUTED, lw=1, label="the grid's own error")
    style.logarithmic(axes)
    _finish(axes, "Worst error of volatility, in basis points", "dimension of the family", "")


def _member_errors(axes: Axes, members: list[Group], maturity: float) -> None:
    for member, colour in zip(members, style.ramp(len(members)), strict=True):
        errors = style.positive(member["error_estimate"] / BASIS_POINT)
        line = _by_strike(member, errors, maturity)
        axes.plot(*line, ".-", color=colour, label=style.label(member.name))
    style.logarithmic(axes)
    _finish(axes, f"Error in basis points {style.at_time(maturity)}", "strike", "")


def _leverage(axes: Axes, table: Group) -> None:
    times, levels, values = table["time"], table["level"], table["value"]
    for time, colour in _few(times):
        axes.plot(levels, values[nearest_time(times, time)], color=colour, label=f"{time:.3g}")
    _finish(axes, "Leverage function", style.label(table.attribute("argument")), "t")


def panels(result: Result, time: float | None) -> list[Panel]:
    prices = result.group("price")
    methods = [m for m in (prices.groups() if prices else []) if np.isfinite(m["call"]).any()]
    if not methods:
        raise result.nothing_to_draw()
    grid = next((method for method in methods if method.name == "grid"), None)
    members = sorted((m for m in methods if m is not grid), key=lambda m: m.number("dimension"))
    best = grid or members[-1]
    maturity = float(best["time"][nearest_time(best["time"], time)])
    shown: Shown = _few(best["time"]) if time is None else [(maturity, style.ACCENT)]

    drawn: list[Panel] = [partial(_smiles, method=best, shown=shown)]
    if np.isfinite(best["market_vol"]).any():
        drawn.append(partial(_misfit, method=best, shown=shown))
    drawn.append(partial(_densities, method=best, shown=shown))
    if members:
        drawn.append(partial(_against_dimension, members=members, grid=grid))
        drawn.append(partial(_member_errors, members=members, maturity=maturity))
    if table := result.group("calibration/leverage"):
        drawn.append(partial(_leverage, table=table))
    return drawn
