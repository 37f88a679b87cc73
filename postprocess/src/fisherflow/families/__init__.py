"""Evaluates projected densities from the result file alone."""

from collections.abc import Callable, Mapping

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from fisherflow.families import fixed, many_states, tamed
from fisherflow.result import Array, ResultError

_POINTS_AT_ONCE = 1 << 15


def _evaluator(member: xr.Dataset) -> Callable[[xr.Dataset, Array], Array]:
    """What takes the member at one time, and points with a row for each state."""
    if "density_formula" in member:
        return fixed.formula
    if "table_statistics" in member or "statistics" in member:
        return fixed.exponential
    if "powers" in member:
        return many_states.density
    if "span" in member:
        return tamed.density
    raise ResultError("this group is no member of a family of densities")


def _at_one_time(member: xr.Dataset, x: Array) -> Array:
    values = np.full(x.shape[1], np.nan)
    if np.isfinite(member["theta"].values).all():
        with np.errstate(all="ignore"):
            for first in range(0, len(values), _POINTS_AT_ONCE):
                part = slice(first, first + _POINTS_AT_ONCE)
                values[part] = _evaluator(member)(member, x[:, part])
    return np.where(np.isnan(x).any(axis=0), np.nan, values)


def _time_indices(times: Array, wanted: ArrayLike) -> xr.DataArray:
    asked = np.asarray(wanted, dtype=np.float64)
    slack = 1e-9 * np.diff(times).min(initial=1.0)
    matches = np.isclose(asked[..., None], times, rtol=1e-14, atol=slack)
    if not matches.any(axis=-1).all():
        stored = np.array2string(times, threshold=8, separator=", ")
        raise ResultError(
            f"t = {asked[~matches.any(axis=-1)][0]:g} is not among the times {stored}"
        )
    return xr.DataArray(matches.argmax(axis=-1), dims=["time"] * asked.ndim)


def _labelled(name: str, values: ArrayLike) -> xr.DataArray:
    if isinstance(values, xr.DataArray):
        return values
    array = np.asarray(values, dtype=np.float64)
    if array.ndim > 1:
        raise ResultError(f"give {name} as a number, a list, or a DataArray with named dimensions")
    return xr.DataArray(array, coords={name: array}, dims=[name] * array.ndim)


def density(
    member: xr.DataTree | xr.Dataset,
    points: Mapping[str, ArrayLike],
    time: ArrayLike | None = None,
) -> xr.DataArray:
    """The density of a group /projection/MEMBER. It is NaN at a point start.

    `points` has the values of each state, by name. Plain lists span a mesh; DataArrays broadcast by
    their dimensions, so those that share one are scattered points. `time` is one or several of the
    member's times, and all of them by default.
    """
    data = member.to_dataset() if isinstance(member, xr.DataTree) else member
    _evaluator(data)
    states = [str(name) for name in data["state"].values]
    if set(points) != set(states):
        raise ResultError(f"give points for {', '.join(states)}, not {', '.join(points)}")
    if time is not None:
        data = data.isel(time=_time_indices(np.atleast_1d(data["time"].values), time))
    # A state may be called "time", and a dimension can be so only once.
    labels = [name + "_" * (name == "time") for name in states]
    mesh = xr.broadcast(
        *(_labelled(label, points[n]) for label, n in zip(labels, states, strict=True))
    )
    x = np.array([axis.values.ravel() for axis in mesh], dtype=np.float64)
    times = data["time"]
    rows = [data.isel(time=k) for k in range(times.size)] if times.ndim else [data]
    return xr.DataArray(
        np.reshape([_at_one_time(row, x) for row in rows], times.shape + mesh[0].shape),
        dims=times.dims + mesh[0].dims,
        coords={
            "time": times.variable,
            **xr.merge(axis.coords.to_dataset() for axis in mesh).coords,
        },
        name="density",
    )
