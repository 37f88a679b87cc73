"""A result file, as typed objects. Arrays are read when they are asked for."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

FORMAT_VERSION = 1


class ResultError(Exception):
    """The file is no result, or does not hold what was asked for."""


def _text(value: object) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


def nearest_time(times: Array, wanted: float | None) -> int:
    """The index of the time nearest to `wanted`, or of the last."""
    if wanted is None or wanted == times[-1]:
        return len(times) - 1
    if not times[0] <= wanted <= times[-1]:
        raise ResultError(f"t = {wanted:g} is outside the result's {times[0]:g} to {times[-1]:g}")
    return int(np.argmin(np.abs(times - wanted)))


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


class Group:
    """One group of a result: a method's, or /study."""

    def __init__(self, group: h5py.Group) -> None:
        self._group = group
        self.name: str = group.name.rsplit("/", 1)[-1]

    def __contains__(self, name: str) -> bool:
        return name in self._group

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self._group[name][()], dtype=np.float64)

    def row(self, name: str, index: int) -> Array:
        """One index of the first dimension, without reading the rest."""
        return np.asarray(self._group[name][index], dtype=np.float64)

    def at_time(self, name: str, time: float) -> float:
        """NaN if the method did not reach `time`."""
        found = self[name][self["time"] == time]
        return float(found[0]) if found.size else np.nan

    def names_over(self, *dimensions: str) -> list[str]:
        """The datasets that have just these dimensions."""
        return [
            name
            for name, item in self._group.items()
            if isinstance(item, h5py.Dataset)
            and tuple(scale.name.rsplit("/")[-1] for dim in item.dims for scale in dim.values())
            == dimensions
        ]

    def attribute(self, name: str, default: str = "") -> str:
        return _text(self._group.attrs.get(name, default))

    def number(self, name: str) -> float:
        """An attribute; NaN if there is none."""
        return float(self._group.attrs.get(name, np.nan))

    def groups(self) -> list["Group"]:
        return [Group(item) for item in self._group.values() if isinstance(item, h5py.Group)]

    def strings(self, name: str) -> list[str]:
        return [_text(value) for value in self._group[name][()]]

    def expectations(self) -> dict[str, str]:
        """The path of each expectation, by the name that the case gave it."""
        return {
            _text(dataset.attrs.get("long_name", link)): f"expectations/{link}"
            for link, dataset in self._group.get("expectations", {}).items()
            if not dataset.is_scale
        }


class Grid(Group):
    """The group /grid."""

    def marginal(self, state: int, index: int) -> Field:
        name = self.strings("state")[state]
        return Field([self[f"axis_{name}"]], self.row(f"marginal_{name}", index))

    def density(self, index: int) -> Field:
        axes = [self[f"axis_{name}"] for name in self.strings("state")]
        return Field(axes, self.row("density", index))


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

    def density(self, time: float) -> Field | None:
        """None unless `time` is one of `sketch_times`."""
        for index in np.flatnonzero(self.sketch_times == time):
            axes = list(self.row("sketch_axes", int(index)))
            return Field(axes, self.row("sketch_density", int(index)))
        return None


def family_of(member: str) -> str:
    """A member's name without its degree."""
    return re.sub(r"_(\d+|auto)$", "", member)


class Result:
    """The groups of a result file. A method that reached no time is left out."""

    def __init__(self, file: h5py.File) -> None:
        if "format_version" not in file.attrs or "command" not in file.attrs:
            raise ResultError("this HDF5 file is not a result of fisherflow")
        if (version := file.attrs["format_version"]) != FORMAT_VERSION:
            raise ResultError(f"the format is {version}, and this package reads {FORMAT_VERSION}")

        def reached(path: str) -> bool:
            return f"{path}/time" in file and file[path]["time"].size > 0

        self._file = file
        self.name = Path(file.filename).name
        self.command = _text(file.attrs["command"])
        self.status = _text(file.attrs.get("status", "incomplete"))
        self.grid = Grid(file["grid"]) if reached("grid") else None
        self.sample = Group(file["sample"]) if reached("sample") else None
        self.study = Group(file["study"]) if reached("study") else None
        paths = [f"projection/{name}" for name in file.get("projection", ())]
        members = [Member(file[path]) for path in paths if reached(path)]
        self.members = sorted(members, key=lambda member: member.dimension)

    def group(self, path: str) -> Group | None:
        return Group(self._file[path]) if path in self._file else None

    @property
    def methods(self) -> list[Group]:
        return [group for group in (self.grid, self.sample, *self.members) if group is not None]

    @property
    def states(self) -> list[str]:
        return self.methods[0].strings("state")


@contextmanager
def open_result(path: str | Path) -> Iterator[Result]:
    """The result at `path`, readable until the block ends. Raises ResultError if it is none."""
    if not Path(path).is_file():
        raise ResultError("there is no such file")
    try:
        file = h5py.File(path, "r")
    except OSError as error:
        raise ResultError(f"cannot be read as an HDF5 result: {error}") from error
    with file:
        yield Result(file)
