"""A result file as a DataTree."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray, CachingFileManager
from xarray.core import indexing

from fisherflow.result import Group, Layout, Result, open_file

# As in xarray's own readers: a selection reads only itself, and what has been read is kept.
_WRAPPERS: list[Any] = [
    indexing.LazilyIndexedArray,
    indexing.CopyOnWriteArray,
    indexing.MemoryCachedArray,
]


class _UnreadArray(BackendArray):
    """A dataset in the file, which is opened again if it was closed, or in another process."""

    def __init__(self, file: CachingFileManager[Any], path: str, layout: Layout) -> None:
        self.file, self.path = file, path
        self.shape, self.dtype = layout.shape, layout.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> NDArray[Any]:
        return Group(self.file.acquire()).read(self.path, key)


def dimensions_of(group: Group, name: str) -> list[str]:
    """A node inherits the dimensions above it, but the points of a space are not the sweep's."""
    renamed = {"point": "point_"} if group.path.startswith("/sweep/point_") else {}
    return [renamed.get(each, each) for each in group.datasets[name].dimensions]


def _node(file: CachingFileManager[Any], group: Group) -> xr.DataTree:
    variables = {}
    for name, layout in group.datasets.items():
        values: Any
        if layout.dimensions == (name,) or layout.dtype.kind == "S":
            values = group.read(name)
        else:
            values = _UnreadArray(file, f"{group.path}/{name}", layout)
            for wrapper in _WRAPPERS:
                values = wrapper(values)
        attrs = {"long_name": layout.long_name} if layout.long_name else None
        variables[name] = xr.Variable(dimensions_of(group, name), values, attrs)
    return xr.DataTree(xr.Dataset(variables, attrs=group.attributes))


def _add_children(file: CachingFileManager[Any], group: Group, node: xr.DataTree) -> None:
    """From the top down, since xarray checks the whole of each subtree that it is given."""
    children = group.groups()
    node.children = {child.name: _node(file, child) for child in children}
    for child in children:
        _add_children(file, child, node.children[child.name])


def open(path: str | Path) -> xr.DataTree:
    """Every group of a result. Arrays are read when they are used.

    Raises ResultError if the file is no result of a known format.
    """
    file = CachingFileManager(open_file, Path(path).expanduser().absolute())
    try:
        result = Result(file.acquire())
        tree = _node(file, result)
        _add_children(file, result, tree)
    except BaseException:
        file.close()
        raise
    tree.set_close(file.close)
    return tree
