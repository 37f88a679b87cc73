"""Densities for ParaView: an XDMF file, and an HDF5 file of its arrays."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import h5py
import numpy as np

from fisherflow.result import Array, Field
from fisherflow.series import Series


def arrays_path(path: Path) -> Path:
    """XDMF cannot name a file that has a colon in its name, or that starts with a blank."""
    return path.with_name(re.sub(r"[^\w.+-]", "_", path.name) + ".h5")


def _store(parent: Element, file: h5py.File, values: Array) -> None:
    # Arrays are numbered, so that no name of the user's gets into a path.
    name = str(len(file))
    file[name] = values
    item = SubElement(parent, "DataItem", Format="HDF", NumberType="Float", Precision="8")
    item.set("Dimensions", " ".join(map(str, values.shape)))
    item.text = f"{Path(file.filename).name}:/{name}"


def _add_mesh(
    parent: Element, file: h5py.File, axes: list[Array], fields: Iterable[tuple[str, Field | None]]
) -> Element:
    """The first axis becomes X, which XDMF stores fastest."""
    padded = axes + [np.zeros(1)] * (3 - len(axes))
    shape = [len(axis) for axis in reversed(padded)]
    grid = SubElement(parent, "Grid", Name="densities", GridType="Uniform")
    SubElement(grid, "Topology", TopologyType="3DRectMesh", Dimensions=" ".join(map(str, shape)))
    geometry = SubElement(grid, "Geometry", GeometryType="VXVYVZ")
    for axis in padded:
        _store(geometry, file, axis)
    for name, field in fields:
        attribute = SubElement(grid, "Attribute", Name=name, Center="Node")
        # A method that did not reach this time is NaN.
        _store(attribute, file, field.values.T.reshape(shape) if field else np.full(shape, np.nan))
    return grid


def _densities(
    series: Series, time: float, axes: list[Array]
) -> Iterator[tuple[str, Field | None]]:
    if series.stored:
        yield series.stored.name, series.truth(time)
    for name in series.members:
        yield name, series.member(name, time, axes)


def write_xdmf(series: Series, path: Path) -> None:
    """Writes `path` and `arrays_path(path)`: each density at each time that has one."""
    root = Element("Xdmf", Version="2.0")
    steps = SubElement(
        SubElement(root, "Domain"), "Grid", GridType="Collection", CollectionType="Temporal"
    )
    finite = series.times[np.isfinite(series.times)]
    with h5py.File(arrays_path(path), "w") as file:
        for time in series.times:
            axes = series.axes(time)
            grid = _add_mesh(steps, file, axes, _densities(series, time, axes))
            # The stationary density comes one unit after the last finite time.
            shown = time if np.isfinite(time) else (finite[-1] if finite.size else 0.0) + 1.0
            SubElement(grid, "Time", Value=repr(float(shown)))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
