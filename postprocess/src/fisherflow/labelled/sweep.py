"""The points of a sweep, side by side."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fisherflow.labelled.tree import dimensions_of
from fisherflow.result import Result, ResultError, open_result

# The dataset at each point that has it; and the group /sweep/parameters.
_Points = tuple[dict[int, xr.DataArray], xr.Dataset]


def _from_tree(tree: xr.DataTree, path: str) -> _Points:
    if "sweep" not in tree:
        raise ResultError("this result is no sweep")
    arrays = {}
    for number in np.asarray(tree["sweep/point"]):
        with suppress(KeyError):
            above, star, below = path.partition("/*")
            found = tree[f"sweep/point_{number}/{above}"]
            if star and isinstance(found, xr.DataTree) and len(found.children) == 1:
                found = found[next(iter(found.children)) + below]
            if isinstance(found, xr.DataArray):
                arrays[int(number)] = found.drop_vars("point", errors="ignore")
    return arrays, tree["sweep"].children["parameters"].to_dataset()


def _from_file(result: Result, path: str) -> _Points:
    """Reads nothing else, which is ten times as fast as opening every group."""
    if (parameters := result.group("sweep/parameters")) is None:
        raise ResultError("this result is no sweep")
    folder, _, name = path.rpartition("/")
    groups = {
        int(number): group
        for number in parameters.read("point")
        if (group := result.group(f"sweep/point_{number}/{folder}")) and name in group
    }
    arrays = {}
    first = next(iter(groups.values()), None)
    if first and name in first.datasets:
        dimensions = dimensions_of(first, name)
        coordinates = [each for each in dimensions if each in first.datasets]
        for number, group in groups.items():
            coords = {each: group.read(each) for each in coordinates}
            arrays[number] = xr.DataArray(group.read(name), coords, dimensions, name)
    values = {name: ("point", parameters[name]) for name in parameters.names_over("point")}
    return arrays, xr.Dataset(values, attrs=parameters.attributes)


def sweep(source: xr.DataTree | str | Path, path: str) -> xr.DataArray:
    """A dataset, such as "grid/mean", of every point: NaN where a point lacks it.

    `source` is a result's file, or its tree. A product of parameters gives a dimension to each.
    Zipped ones, or a product with a repeated value, are coordinates along `point`. In
    "projection/*/mean", the star stands for each point's only member, whatever its degree.
    """
    if isinstance(source, xr.DataTree):
        arrays, parameters = _from_tree(source, path)
    else:
        with open_result(source) as result:
            arrays, parameters = _from_file(result, path)
    if not arrays:
        raise ResultError(f"no point of the sweep has the dataset {path}")
    numbers = xr.DataArray(list(arrays), dims="point")
    try:
        stack = xr.concat(
            arrays.values(), numbers, join="outer", coords="minimal", compat="override"
        )
    except ValueError as error:
        raise ResultError(f"{path} differs in shape between the points") from error
    stack = stack.reindex(point=np.arange(parameters.sizes["point"]))
    # A parameter may share its name with a dimension.
    names = {name: name + "_" * (name in stack.dims) for name in map(str, parameters.data_vars)}
    stack = stack.assign_coords({new: parameters[old].variable for old, new in names.items()})
    is_repeated = parameters.to_dataframe().duplicated().any()
    if parameters.attrs["combine"] != "product" or is_repeated:
        return stack
    if len(names) == 1:
        return stack.swap_dims(point=next(iter(names.values())))
    levels: dict[str, Any] = {"point": list(names.values())}
    return stack.set_index(levels).unstack("point").transpose(*names.values(), ...)
