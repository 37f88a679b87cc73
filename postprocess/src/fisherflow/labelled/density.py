"""A member's density at labelled points and times."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from fisherflow.families import density_at, evaluator_of
from fisherflow.families.snapshot import Snapshot
from fisherflow.result import Array, ResultError


def _time_indices(times: Array, wanted: ArrayLike | None) -> NDArray[np.intp]:
    """Of the shape of `wanted`."""
    if wanted is None:
        return np.arange(times.size).reshape(times.shape)
    times, asked = np.atleast_1d(times), np.asarray(wanted, dtype=np.float64)
    slack = 1e-9 * np.diff(times).min(initial=1.0)
    matches = np.isclose(asked[..., None], times, rtol=1e-14, atol=slack)
    if not matches.any(axis=-1).all():
        stored = np.array2string(times, threshold=8, separator=", ")
        raise ResultError(
            f"t = {asked[~matches.any(axis=-1)][0]:g} is not among the times {stored}"
        )
    return np.asarray(matches.argmax(axis=-1))


def _labelled(name: str, values: ArrayLike) -> xr.DataArray:
    if isinstance(values, xr.DataArray):
        return values
    array = np.asarray(values, dtype=np.float64)
    if array.ndim > 1:
        raise ResultError(f"give {name} as a number, a list, or a DataArray with named dimensions")
    # A state may be called "time", and a dimension can be so only once.
    label = name + "_" * (name == "time")
    return xr.DataArray(array, coords={label: array}, dims=[label] * array.ndim)


def _snapshot(member: xr.DataTree | xr.Dataset, index: int) -> Snapshot:
    variables = member.variables

    def read(name: str) -> Any:
        variable = variables[name]
        return variable.values[index if variable.dims[:1] == ("time",) else ()]

    return Snapshot(variables, read, member.attrs)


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
    evaluator_of(member.variables)
    states = [str(name) for name in member.variables["state"].values]
    if set(points) != set(states):
        raise ResultError(f"give points for {', '.join(states)}, not {', '.join(points)}")
    times = member.variables["time"].values
    indices = _time_indices(times, time)

    axes = [_labelled(name, points[name]) for name in states]
    mesh = xr.broadcast(*axes) if len(axes) > 1 else axes
    x = np.array([axis.values.ravel() for axis in mesh], dtype=np.float64)
    values = np.empty((indices.size, x.shape[1]))
    for row, index in zip(values, indices.flat, strict=True):
        row[:] = density_at(_snapshot(member, int(index)), x)

    over_time = ("time",) * indices.ndim
    coords = {name: coord.variable for axis in mesh for name, coord in axis.coords.items()}
    coords["time"] = xr.Variable(over_time, np.atleast_1d(times)[indices])
    shape, dims = indices.shape + mesh[0].shape, over_time + mesh[0].dims
    return xr.DataArray(values.reshape(shape), coords, dims, name="density")
