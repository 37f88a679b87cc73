"""The densities of a result over time, on one mesh."""

import numpy as np
import xarray as xr

from fisherflow.families import density
from fisherflow.result import Array, Field, ResultError

# Along each axis, by the number of states, where there is no grid to take the mesh from.
_NODES = {1: 400, 2: 120, 3: 48}
_DEVIATIONS = 5


def _spread_times(group: xr.Dataset) -> Array:
    """A point has no density, and neither has what is all absorbed."""
    spread = np.trace(group["covariance"].values, axis1=1, axis2=2) > 0
    return np.asarray(group["time"].values[spread & (group["mass"].values > 0)])


class Series:
    """The grid's density, if the result has it, and each member's."""

    def __init__(self, tree: xr.DataTree) -> None:
        groups = [
            node.to_dataset() for node in tree.subtree if node.path in ("/grid", "/filter/grid")
        ]
        self.grid = next((group for group in groups if "density" in group), None)
        members = tree["projection"].children if "projection" in tree else {}
        self.members = {
            name: node.to_dataset()
            for name, node in sorted(members.items(), key=lambda item: item[1].attrs["dimension"])
            if node.sizes.get("time")
        }
        methods = [*([] if self.grid is None else [self.grid]), *self.members.values()]
        if not methods:
            raise ResultError("this result holds no density")
        self.states = [str(name) for name in methods[0]["state"].values]
        if len(self.states) not in _NODES:
            raise ResultError(f"a density of {len(self.states)} states cannot be put on a mesh")
        self.times = np.unique(np.concatenate([_spread_times(method) for method in methods]))
        if not self.times.size:
            raise ResultError("this result holds no density")
        self.axes = [self._axis(methods[-1], i) for i in range(len(self.states))]

    def _axis(self, method: xr.Dataset, state: int) -> Array:
        if self.grid is not None:
            return np.asarray(self.grid[f"axis_{self.states[state]}"].values)
        mean = method["mean"].values[:, state]
        reach = _DEVIATIONS * np.sqrt(method["covariance"].values[:, state, state])
        return np.linspace(
            np.nanmin(mean - reach), np.nanmax(mean + reach), _NODES[len(self.states)]
        )

    def truth(self, time: float) -> Field | None:
        if self.grid is None or time not in self.grid["time"]:
            return None
        return Field(self.axes, self.grid["density"].sel(time=time).values)

    def member(self, name: str, time: float, axes: list[Array] | None = None) -> Field | None:
        if time not in self.members[name]["time"]:
            return None
        axes = axes or self.axes
        points = dict(zip(self.states, axes, strict=True))
        return Field(axes, density(self.members[name], points, time).values)

    def densities(self, time: float) -> dict[str, Field]:
        """By the method's name. One that did not reach `time` is NaN."""
        unknown = Field(self.axes, np.full([len(axis) for axis in self.axes], np.nan))
        fields = {} if self.grid is None else {"grid": self.truth(time)}
        fields |= {name: self.member(name, time) for name in self.members}
        return {name: field or unknown for name, field in fields.items()}
