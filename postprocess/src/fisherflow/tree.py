"""A result file as xarray objects."""

from pathlib import Path

import xarray as xr

from fisherflow.result import open_result


def open(path: str | Path) -> xr.DataTree:
    """Every group of a result. Arrays are read when they are used.

    Raises ResultError if the file is no result of a known format.
    """
    with open_result(path):
        return xr.open_datatree(path, engine="h5netcdf", decode_timedelta=False)
