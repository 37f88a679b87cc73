"""The panels of solve, project, study and sample."""

from functools import partial

import numpy as np

from fisherflow.figures import densities, errors, style, summaries
from fisherflow.figures.style import Panel
from fisherflow.result import Grid, Group, Result, nearest_time

MOST_STATES = 6
MOST_EXPECTATIONS = 6
LEAST_MASS = 1e-6


def _last_with_mass(method: Group) -> float:
    times = method["time"]
    return float(times[method["mass"] > LEAST_MASS].max(initial=times[0]))


def _compared_time(result: Result, wanted: float | None) -> float:
    """A time at which members have sketches, and the truth too if it got that far."""
    times = max((member.sketch_times for member in result.members), key=len)
    if not times.size:
        times = max((member["time"][1:] for member in result.members), key=len)
    shared = np.intersect1d(times, result.grid["time"][1:]) if result.grid else times
    times = shared if shared.size else times
    if wanted is None:
        last = max(_last_with_mass(member) for member in result.members)
        return float(times[times <= last].max(initial=times[0]))
    if result.members[0]["time"][0] <= wanted < times[0]:
        wanted = times[0]
    return float(times[nearest_time(times, wanted)])


def _density_panels(result: Result, time: float) -> list[Panel]:
    """The truth against the smallest member, the next, and the largest."""
    coloured: densities.Coloured = [
        (member.name, field, colour)
        for member, colour in zip(result.members, style.ramp(len(result.members)), strict=True)
        if (field := member.sketch(time)) is not None
    ]
    if not coloured:
        largest = max(reversed(result.members), key=lambda member: len(member["time"]))
        return _summary_panels(largest)[:3]
    shown = coloured[:2] + coloured[2:][-1:]
    states = result.states
    grid = result.grid if result.grid and time in result.grid["time"] else None
    index = nearest_time(grid["time"], time) if grid else 0
    title = f"Density {style.at_time(time)}"
    if len(states) == 2 and (grid is None or "density" in grid):
        truth = grid.density(index) if grid else None
        return [
            partial(densities.contours, states=states, truth=truth, members=[one], title=title)
            for one in shown
        ]
    return [
        partial(
            densities.curves,
            state=state,
            truth=grid.marginal(i, index) if grid else None,
            members=[(name, field.marginal(i), colour) for name, field, colour in shown],
            title=title,
        )
        for i, state in enumerate(states)
    ]


def _projection_panels(result: Result, wanted: float | None) -> list[Panel]:
    members, study = result.members, result.study
    residual: Panel = partial(errors.residual_over_time, members=members)
    time = _compared_time(result, wanted)
    pictures = _density_panels(result, time)
    over_time: Panel
    if study and np.isfinite(study[errors.measure(study)[0]][:, 1:]).any():
        error: Panel = partial(errors.against_dimension, study=study, time=time)
        over_time = partial(errors.divergence_over_time, study=study, members=members)
    else:
        error = partial(errors.estimate_against_dimension, members=members, time=time)
        furthest = max(reversed(members), key=lambda member: len(member["time"]))
        over_time = partial(summaries.moments, method=furthest, state=0)
    if len(pictures) == 1:
        return [error, *pictures, over_time, residual]
    return [error, over_time, residual, *pictures]


def _summary_panels(method: Group) -> list[Panel]:
    count = min(len(method.strings("state")), MOST_STATES)
    drawn: list[Panel] = [partial(summaries.moments, method=method, state=i) for i in range(count)]
    if "absorbed" in method:
        drawn.append(partial(summaries.absorption, method=method))
    for name in list(method.expectations())[:MOST_EXPECTATIONS]:
        drawn.append(partial(summaries.expectation, method=method, name=name))
    return drawn


def _grid_panels(grid: Grid, wanted: float | None) -> list[Panel]:
    states = grid.strings("state")
    index = nearest_time(grid["time"], _last_with_mass(grid) if wanted is None else wanted)
    drawn: list[Panel] = []
    # A point has no density.
    is_spread = grid["covariance"][index].trace() > 0 and grid["mass"][index] > 0
    if is_spread and len(states) == 2 and "density" in grid:
        title = f"Density {style.at_time(grid['time'][index])}"
        truth = grid.density(index)
        drawn += [partial(densities.contours, states=states, truth=truth, members=[], title=title)]
    for i in range(len(states) if is_spread else 0):
        drawn.append(partial(densities.evolution, grid=grid, state=i, last=index))
    return [*drawn, *_summary_panels(grid), partial(errors.grid_checks, grid=grid)]


def panels(result: Result, time: float | None) -> list[Panel]:
    if any(
        _last_with_mass(member) > member["time"][0]
        or (member.sketch_times <= _last_with_mass(member)).any()
        for member in result.members
    ):
        return _projection_panels(result, time)
    if result.grid:
        return _grid_panels(result.grid, time)
    if result.sample:
        return _summary_panels(result.sample)
    if result.members:
        return _summary_panels(result.members[-1])
    raise result.nothing_to_draw()
