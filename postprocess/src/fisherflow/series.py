"""The densities of a result over time."""

import numpy as np

from fisherflow.families import density_at
from fisherflow.families.snapshot import snapshot_of
from fisherflow.result import Array, Field, Grid, Group, Result, ResultError

# Along each axis, by the number of states, where there is no grid to take the mesh from.
NODES = {1: 400, 2: 120, 3: 48}
_DEVIATIONS = 5


def _spread_times(method: Group) -> Array:
    """A point has no density, and neither has what is all absorbed."""
    spread = np.trace(method["covariance"], axis1=1, axis2=2) > 0
    return np.asarray(method["time"][spread & (method["mass"] > 0)])


def _stored_density(result: Result) -> Grid | None:
    """The grid's, or else that of the filter that got furthest."""
    methods = [
        method for method in (result.grid, *result.filters) if method and "density" in method
    ]
    return max(methods, key=lambda m: (m.name == "grid", len(m["time"])), default=None)


class Series:
    """The density that the result stores, if any, and each member's."""

    def __init__(self, result: Result) -> None:
        self.stored = _stored_density(result)
        self.members = {member.name: member for member in result.members}
        methods = [method for method in (self.stored, *result.members) if method]
        self.times = np.unique(np.concatenate([[], *map(_spread_times, methods)]))
        if not self.times.size:
            raise ResultError("this result holds no density")
        self.states = methods[0].strings("state")
        if self.stored and f"axis_{self.states[0]}" not in self.stored:
            raise ResultError("a law of spins cannot be put on a mesh")
        if len(self.states) not in NODES:
            raise ResultError(f"a density of {len(self.states)} states cannot be put on a mesh")
        # Of several observations at one time, the last counts.
        self._rows = {m.path: {time: k for k, time in enumerate(m["time"])} for m in methods}
        self._last = methods[-1]

    def axes(self, time: float) -> list[Array]:
        """The stored density's mesh, or one that holds the largest member at all times."""
        if self.stored:
            return self.stored.axes(self._rows[self.stored.path].get(time, 0))
        mean = self._last["mean"]
        reach = _DEVIATIONS * np.sqrt(np.diagonal(self._last["covariance"], axis1=1, axis2=2))
        ends = zip(np.nanmin(mean - reach, axis=0), np.nanmax(mean + reach, axis=0), strict=True)
        return [np.linspace(lower, upper, NODES[len(self.states)]) for lower, upper in ends]

    def truth(self, time: float) -> Field | None:
        if self.stored is None or (row := self._rows[self.stored.path].get(time)) is None:
            return None
        return self.stored.density(row)

    def member(self, name: str, time: float, axes: list[Array]) -> Field | None:
        member = self.members[name]
        if (row := self._rows[member.path].get(time)) is None:
            return None
        mesh = np.array(np.meshgrid(*axes, indexing="ij", copy=False))
        values = density_at(snapshot_of(member, row), mesh.reshape(len(axes), -1))
        return Field(axes, values.reshape(mesh.shape[1:]))
