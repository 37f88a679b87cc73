"""The reader of result files. Arrays are read when they are asked for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

FORMAT_VERSION = 1

# How netCDF-4 marks a dimension that has no coordinate.
_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable."


class ResultError(Exception):
    """The file is no result, or does not hold what was asked for."""


def nearest_time(times: Array, wanted: float | None) -> int:
    """The index of the time nearest to `wanted`, or of the last."""
    if wanted is None or wanted == times[-1]:
        return len(times) - 1
    if not times[0] <= wanted <= times[-1]:
        raise ResultError(f"t = {wanted:g} is outside the result's {times[0]:g} to {times[-1]:g}")
    return int(np.argmin(np.abs(times - wanted)))


def kind_and_size(method: str) -> tuple[str, str]:
    """As "tamed" and "8" for tamed_8, and "ekf" and "" for ekf."""
    found = re.fullmatch(r"(.+)_(\d+|auto)", method)
    return (found[1], found[2]) if found else (method, "")


@dataclass(frozen=True)
class Field:
    """A density of one or more states on a tensor mesh."""

    axes: list[Array]
    values: Array

    def marginal(self, state: int) -> "Field":
        """Over an even mesh of midpoints."""
        others = tuple(i for i in range(len(self.axes)) if i != state)
        cell = np.prod([self.axes[i][1] - self.axes[i][0] for i in others])
        return Field([self.axes[state]], self.values.sum(axis=others) * cell)


@dataclass(frozen=True)
class Layout:
    """What a dataset is, without its values."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    long_name: str | None
    """The name that the case gave it, if HDF5 does not allow that one."""


def _decoded(value: Any) -> Any:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def _dimensions(name: str, dataset: h5py.Dataset, scales: dict[Any, str]) -> tuple[str, ...]:
    """Asking a scale for its name would make HDF5 search the whole file, so `scales` has them.

    A dataset that a user has added may have none.
    """
    links = dataset.attrs.get("DIMENSION_LIST", [()] * dataset.ndim)
    found = [h5py.h5r.dereference(link[0], dataset.id) if len(link) else None for link in links]
    return tuple(scales.get(scale, f"{name}_axis_{k}") for k, scale in enumerate(found))


class Group:
    """One group of a result. The name of a dataset may be a path below it."""

    def __init__(self, group: h5py.Group) -> None:
        self._group = group
        self.path: str = group.name
        self.name = self.path.rsplit("/", 1)[-1]

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def __getitem__(self, name: str) -> Array:
        return self.row(name, ())

    def row(self, name: str, index: int | tuple[int, ...]) -> Array:
        """One index of the first dimensions, without reading the rest."""
        return np.asarray(self.read(name, index), dtype=np.float64)

    def read(self, name: str, key: Any = ()) -> NDArray[Any]:
        """A selection of a dataset, in its own type. Text comes as objects of type str."""
        dataset = self._group[name]
        if dataset.dtype.kind == "S":
            return np.asarray(dataset.asstr("utf-8", "replace")[key], dtype=object)
        return np.asarray(dataset[key])

    def strings(self, name: str) -> list[str]:
        return list(self.read(name))

    def at_time(self, name: str, time: float) -> float:
        """NaN if the method did not reach `time`."""
        found = self[name][self["time"] == time]
        return float(found[0]) if found.size else np.nan

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return {name: _decoded(value) for name, value in self._group.attrs.items()}

    def attribute(self, name: str, default: str = "") -> str:
        return str(_decoded(self._group.attrs.get(name, default)))

    def number(self, name: str) -> float:
        """An attribute; NaN if there is none."""
        return float(self._group.attrs.get(name, np.nan))

    def group(self, path: str) -> "Group | None":
        """A step `*` in the path stands for the only group there, whatever its name."""
        above, star, below = path.partition("/*")
        found = self._group.get(above)
        if star and isinstance(found, h5py.Group):
            found = found.get(next(iter(found)) + below) if len(found) == 1 else None
        return Group(found) if isinstance(found, h5py.Group) else None

    def groups(self) -> list["Group"]:
        return [Group(item) for item in self._items.values() if isinstance(item, h5py.Group)]

    @cached_property
    def _items(self) -> dict[str, h5py.Group | h5py.Dataset]:
        return dict(self._group.items())

    @cached_property
    def datasets(self) -> dict[str, Layout]:
        """The group's own datasets, coordinates included."""
        items = {name: item for name, item in self._items.items() if isinstance(item, h5py.Dataset)}
        scales = {item.id: name for name, item in items.items() if item.is_scale}
        layouts = {}
        for name, item in items.items():
            if item.id not in scales:
                dimensions = _dimensions(name, item, scales)
            elif h5py.h5ds.get_scale_name(item.id).startswith(_BARE_DIMENSION):
                continue
            else:
                dimensions = (name,)
            long_name = _decoded(item.attrs.get("long_name")) if "%" in name else None
            layouts[name] = Layout(dimensions, item.shape, item.dtype, long_name)
        return layouts

    def names_over(self, *dimensions: str) -> list[str]:
        """The datasets that have just these dimensions, without the coordinate."""
        return [
            name
            for name, layout in self.datasets.items()
            if layout.dimensions == dimensions != (name,)
        ]

    def expectations(self) -> dict[str, str]:
        """The path of each expectation, by the name that the case gave it."""
        if (group := self.group("expectations")) is None:
            return {}
        return {
            group.datasets[link].long_name or link: f"expectations/{link}"
            for link in group.names_over("time")
        }


class Grid(Group):
    """A group with densities on a mesh: /grid, or a filter's, whose mesh moves."""

    def axes(self, index: int) -> list[Array]:
        names = [f"axis_{state}" for state in self.strings("state")]
        return [self.row(name, (index,) * (self._group[name].ndim - 1)) for name in names]

    def marginal(self, state: int, index: int) -> Field:
        name = self.strings("state")[state]
        return Field([self.axes(index)[state]], self.row(f"marginal_{name}", index))

    def density(self, index: int) -> Field:
        return Field(self.axes(index), self.row("density", index))


class Member(Group):
    """A group /projection/MEMBER."""

    @property
    def degree(self) -> int:
        return int(self.number("degree"))

    @property
    def dimension(self) -> int:
        return int(self._group["theta"].shape[-1])

    @property
    def sketch_times(self) -> Array:
        return self["sketch_time"] if "sketch_time" in self else np.empty(0)

    def sketch(self, time: float) -> Field | None:
        """The density as the program drew it; None unless `time` is one of `sketch_times`."""
        for index in np.flatnonzero(self.sketch_times == time):
            axes = list(self.row("sketch_axes", int(index)))
            return Field(axes, self.row("sketch_density", int(index)))
        return None


class Result(Group):
    """The root of a result file. Its fields leave out a method that reached no time."""

    def __init__(self, file: h5py.File) -> None:
        if "format_version" not in file.attrs or "command" not in file.attrs:
            raise ResultError("this HDF5 file is not a result of fisherflow")
        if (version := file.attrs["format_version"]) != FORMAT_VERSION:
            raise ResultError(f"the format is {version}, and this package reads {FORMAT_VERSION}")
        super().__init__(file)
        self.name = Path(file.filename).name
        self.command = self.attribute("command")
        self.status = self.attribute("status", "incomplete")
        self.grid = next((Grid(group) for group in self._reached("grid")), None)
        self.sample = next((Group(group) for group in self._reached("sample")), None)
        self.study = next((Group(group) for group in self._reached("study")), None)
        members = self._reached(*(f"projection/{name}" for name in file.get("projection", ())))
        self.members = sorted(map(Member, members), key=lambda member: member.dimension)
        filters = self._reached(*(f"filter/{name}" for name in file.get("filter", ())))
        self.filters = [Grid(group) for group in filters]

    def _reached(self, *paths: str) -> list[h5py.Group]:
        groups = [self._group[path] for path in paths if f"{path}/time" in self]
        return [group for group in groups if group["time"].size > 0]

    @property
    def methods(self) -> list[Group]:
        return [group for group in (self.grid, self.sample, *self.members) if group is not None]

    @property
    def states(self) -> list[str]:
        return self.methods[0].strings("state")

    def nothing_to_draw(self) -> ResultError:
        cause = "it has no figure" if self.status == "complete" else f"the run {self.status}"
        return ResultError(f"there is nothing to draw: {cause}")


def open_file(path: str | Path) -> h5py.File:
    if not Path(path).is_file():
        raise ResultError("there is no such file") from None
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise ResultError(f"cannot be read as an HDF5 result: {error}") from None


@contextmanager
def open_result(path: str | Path) -> Iterator[Result]:
    """The result at `path`, readable until the block ends. Raises ResultError if it is none."""
    with open_file(path) as file:
        yield Result(file)
