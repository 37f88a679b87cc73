"""Panels of errors: against the family's dimension, and over time."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from fisherflow.figures import style
from fisherflow.result import Array, Grid, Group, Member, kind_and_size


def _dimension_axis(axes: Axes, dimensions: Array) -> None:
    axes.set_xlabel("dimension of the family")
    if len(dimensions) <= 12:
        axes.set_xticks(dimensions)


def _by_family(names: list[str], dimensions: Array) -> dict[str, NDArray[np.intp]]:
    """The rows of each family, by dimension."""
    order = np.argsort(dimensions, kind="stable")
    families = np.array([kind_and_size(name)[0] for name in names])[order]
    return {str(family): order[families == family] for family in dict.fromkeys(families)}


def measure(study: Group) -> tuple[str, str, str]:
    """The study's main error, its floor and its title. Paths give no divergence."""
    if study.attribute("reference") == "sample":
        return "moment_error", "moment_noise", "Worst error in the moments"
    return "kl", "kl_floor", "KL divergence"


def against_dimension(axes: Axes, study: Group, time: float) -> None:
    """Each member's error, with the floor that the reference's own error sets."""
    index = int(np.flatnonzero(study["time"] == time)[0])
    dimensions = study["dimension"]
    name, floor_name, title = measure(study)
    error, best, floor, hellinger = (
        style.positive(study[path][:, index]) for path in (name, "best_kl", floor_name, "hellinger")
    )
    families = _by_family(study.strings("member"), dimensions)
    every = np.argsort(dimensions, kind="stable")
    if len(families) > 1:
        for (family, rows), colour in zip(families.items(), itertools.cycle(style.DISTINCT)):
            axes.plot(
                dimensions[rows],
                error[rows],
                "o-",
                color=colour,
                label=style.label(family, 20),
            )
    else:
        axes.plot(dimensions, error, "o-", color=style.ACCENT, label=title)
    if len(families) == 1 and name == "kl":
        axes.plot(dimensions, hellinger, "s-", color=style.SECOND, ms=4, label="Hellinger distance")
        axes.plot(dimensions, best, ".--", color=style.TRUTH, lw=1, label="best KL in the family")
    axes.plot(
        dimensions[every],
        floor[every],
        "_-",
        color=style.MUTED,
        lw=1,
        label="the reference's floor",
    )
    hidden = study["hidden"][:, index] > 0
    if hidden.any():
        marks = (dimensions[hidden], error[hidden])
        axes.plot(*marks, "o", color=style.ACCENT, mfc="white", label="hidden by the floor")
    style.logarithmic(axes)
    axes.fill_between(dimensions[every], axes.get_ylim()[0], floor[every], color=style.SHADE, lw=0)
    _dimension_axis(axes, dimensions)
    axes.set_title(f"{'Error' if len(families) == 1 else title} {style.at_time(time)}")
    bottom, top = axes.get_ylim()
    if axes.get_yscale() == "log":
        axes.set_ylim(top=top * (top / bottom) ** (0.27 if hidden.any() else 0.18))
        axes.set_yticks([tick for tick in axes.get_yticks() if bottom <= tick <= top])
    axes.legend(loc="upper right", ncols=2, borderaxespad=0)


def estimate_against_dimension(axes: Axes, members: list[Member], time: float) -> None:
    """Where there is no truth: each member's own estimate of its error."""
    dimensions = np.array([member.dimension for member in members], dtype=np.float64)
    errors = np.array([member.at_time("error_estimate", time) for member in members])
    families = _by_family([member.name for member in members], dimensions)
    for (family, rows), colour in zip(families.items(), itertools.cycle(style.DISTINCT)):
        axes.plot(
            dimensions[rows],
            style.positive(errors[rows]),
            "o-",
            color=colour,
            label=style.label(family, 20),
        )
    if len(families) > 1:
        axes.legend()
    style.logarithmic(axes)
    _dimension_axis(axes, dimensions)
    axes.set_title(f"Estimated L1 error {style.at_time(time)}")


def divergence_over_time(axes: Axes, study: Group, members: list[Member]) -> None:
    places = style.time_axis(axes, study["time"])[1:]
    names = study.strings("member")
    name, _, title = measure(study)
    for member, colour in zip(members, style.ramp(len(members)), strict=True):
        row = names.index(member.name)
        kl = style.positive(study.row(name, row))[1:]
        measured = np.where(study.row("hidden", row)[1:] > 0, np.nan, kl)
        axes.plot(places, kl, ":", color=colour, lw=1, marker=style.marker_for(places), mfc="white")
        axes.plot(places, measured, color=colour, marker=style.marker_for(places))
    style.logarithmic(axes)
    hidden = study["hidden"][:, 1:].any()
    axes.set_title(title + (", dotted under the floor" if hidden else ""))


def residual_over_time(axes: Axes, members: list[Member]) -> None:
    longest = max((member["time"] for member in members), key=len)
    # A residual that is only rounding would squash all the others.
    least = 1e-11 * max(np.nanmax(member["residual"], initial=0.0) for member in members)
    for member, colour in zip(members, style.ramp(len(members)), strict=True):
        places = style.time_axis(axes, member["time"], longest)
        residual = np.where(member["residual"] > least, member["residual"], np.nan)
        name = style.label(member.name) + (
            ": zero" if np.nanmax(member["residual"], initial=0) <= least else ""
        )
        axes.plot(places, residual, color=colour, marker=style.marker_for(places), label=name)
    style.logarithmic(axes)
    axes.set_title("Residual of the projection")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=1 + len(members) // 16)


def grid_checks(axes: Axes, grid: Grid) -> None:
    places = style.time_axis(axes, grid["time"])[1:]
    for name, text, colour in (
        ("error_estimate", "estimated L1 error", style.ACCENT),
        ("negative_mass", "negative mass", style.SECOND),
        ("edge_mass", "mass near the box's edge", style.MUTED),
    ):
        sizes = np.abs(grid[name][1:])
        sizes[sizes < 1e-17] = np.nan
        if np.isfinite(sizes).any():
            axes.plot(places, sizes, color=colour, marker=style.marker_for(places), label=text)
    style.logarithmic(axes)
    axes.set_title("The grid's checks")
    if axes.lines:
        axes.legend()
