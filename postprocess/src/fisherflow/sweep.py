"""The points of a sweep, side by side."""

from typing import Any

import numpy as np
import xarray as xr

from fisherflow.result import ResultError


def sweep(tree: xr.DataTree, path: str) -> xr.DataArray:
    """A dataset, such as "grid/mean", of every point: NaN where a point lacks it.

    A product of parameters gives a dimension to each. Zipped ones are coordinates along `point`.
    """
    if "sweep" not in tree:
        raise ResultError("this result is no sweep")
    parameters = tree["sweep/parameters"]
    points = np.asarray(tree["sweep/point"])
    arrays: dict[int, xr.DataArray] = {}
    for number in points:
        try:
            found = tree[f"sweep/point_{number}/{path}"]
        except KeyError:
            continue
        if isinstance(found, xr.DataArray):
            arrays[int(number)] = found.drop_vars("point", errors="ignore")
    if not arrays:
        raise ResultError(f"no point of the sweep has the dataset {path}")
    along = "sweep_point" if "point" in next(iter(arrays.values())).dims else "point"
    numbers = xr.DataArray(list(arrays), dims=along)
    stack = xr.concat(arrays.values(), numbers, join="outer", coords="minimal", compat="override")
    stack = stack.reindex({along: points})
    # A parameter may share its name with a dimension.
    names = {name: name + "_" * (name in stack.dims) for name in map(str, parameters.data_vars)}
    stack = stack.assign_coords(
        {new: (along, np.asarray(parameters[old])) for old, new in names.items()}
    )
    if parameters.attrs["combine"] != "product":
        return stack
    levels: dict[str, Any] = {along: list(names.values())}
    if len(names) == 1:
        return stack.swap_dims({along: next(iter(names.values()))})
    return stack.set_index(levels).unstack(along).transpose(*names.values(), ...)
