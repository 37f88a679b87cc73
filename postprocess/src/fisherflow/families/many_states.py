"""The tamed family of three or more states. docs/many-states.md gives the formula."""

import numpy as np
import xarray as xr

from fisherflow.families.frame import to_frame
from fisherflow.result import Array


def density(member: xr.Dataset, x: Array) -> Array:
    z, stretch = to_frame(member, x)
    degree = int(member.attrs["degree"])
    powers = z ** np.arange(degree + 1)[:, None, None]
    polynomial = np.zeros(x.shape[1])
    for theta, row in zip(member["theta"].values, member["powers"].values, strict=True):
        used = np.flatnonzero(row)
        polynomial += theta * powers[row[used], used].prod(axis=0)
    square = np.sum(z * z, axis=0)
    exponent = polynomial * (1 + square / member.attrs["taming"] ** 2) ** (1 - degree / 2)
    values = member["mass"].item() * np.exp(exponent - member["log_normaliser"].item()) / stretch
    return np.where((square <= member["radius"].item() ** 2) & np.isfinite(square), values, 0.0)
