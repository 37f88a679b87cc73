"""The tamed family of three or more states. docs/many-states.md gives the formula."""

import math

import numpy as np

from fisherflow.families.frame import to_frame
from fisherflow.families.snapshot import Snapshot
from fisherflow.result import Array


def density(member: Snapshot, x: Array) -> Array:
    z, stretch = to_frame(member, x)
    degree = int(member.attrs["degree"])
    powers = [np.ones_like(z)]
    for _ in range(degree):
        powers.append(powers[-1] * z)
    polynomial = np.zeros(x.shape[1])
    for theta, row in zip(member["theta"], member["powers"].tolist(), strict=True):
        polynomial += math.prod((powers[k][i] for i, k in enumerate(row) if k), start=theta)
    square = np.sum(z * z, axis=0)
    exponent = polynomial * (1 + square / member.attrs["taming"] ** 2) ** (1 - degree / 2)
    values = member["mass"] * np.exp(exponent - member["log_normaliser"]) / stretch
    return np.where((square <= member["radius"] ** 2) & np.isfinite(square), values, 0.0)
