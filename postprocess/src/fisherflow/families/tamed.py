"""The tamed family of one or two states. docs/projection.md gives the formulas."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.legendre import legvander

from fisherflow.families.frame import to_frame
from fisherflow.families.snapshot import Snapshot
from fisherflow.result import Array

LINE, HALF_LINE, INTERVAL, CIRCLE, SQUARED = range(5)
TAMING = 2.5
SOFTENING = 0.25


def _legendre(w: Array, degree: int) -> Array:
    return np.asarray(legvander(w, degree).T, dtype=np.float64)


def _axis_factors(member: Snapshot, span: int, z: Array) -> tuple[Array, Array]:
    """T_0 to T_n as they stand alone, and as they stand beside another unbounded factor."""
    degree, reach = int(member.attrs["degree"]), member.attrs["reach"]
    if span == SQUARED:
        z = np.sqrt(z + SOFTENING**2) - SOFTENING
    if span == CIRCLE:
        k = np.arange(degree + 1)[:, None]
        waves = np.where(k % 2, np.sin(np.pi * z * (k + 1) / 2), np.cos(np.pi * z * k / 2))
        return waves, waves
    if span == INTERVAL:
        alone = mixed = _legendre(z, degree)
    else:
        if span == LINE:
            r = np.sqrt(1 + (z / TAMING) ** 2)
            w = z * np.hypot(1 / TAMING, 1 / reach) / r
        else:
            r = 1 + z / TAMING
            w = 2 * z * (1 / TAMING + 1 / reach) / r - 1
        mixed = r * _legendre(w, degree)
        alone = mixed.copy()
        if not member.attrs["linear_tails"]:
            alone[:: 2 if span == LINE else 1] *= r
    alone[0] = mixed[0] = 1
    alone[1] = mixed[1] = z
    alone[2] = z * z
    return alone, mixed


def _plane_statistics(member: Snapshot, z: Array) -> Iterator[Array]:
    degree = int(member.attrs["degree"])
    yield from (z[0], z[1], z[0] ** 2, z[0] * z[1], z[1] ** 2)
    r = np.sqrt(1 + (z[0] ** 2 + z[1] ** 2) / TAMING**2)
    w = z * np.hypot(1 / TAMING, 1 / member.attrs["reach"]) / r
    first, second = _legendre(w[0], degree), _legendre(w[1], degree)
    for n in range(3, degree + 1):
        growth = r if n % 2 or member.attrs["linear_tails"] else r * r
        yield from (growth * first[n - b] * second[b] for b in range(n + 1))


def _statistics(member: Snapshot, z: Array) -> Iterator[Array]:
    spans = [int(span) for span in member["span"]]
    if spans == [LINE, LINE]:
        yield from _plane_statistics(member, z)
        return
    factors = [_axis_factors(member, span, row) for span, row in zip(spans, z, strict=True)]
    alone, mixed = zip(*factors, strict=True)
    if len(spans) == 1:
        yield from alone[0][1:]
        return
    first, second = alone if {INTERVAL, CIRCLE} & set(spans) else mixed
    for n in range(1, len(first)):
        yield alone[0][n]
        yield from (first[n - b] * second[b] for b in range(1, n))
        yield alone[1][n]


def density(member: Snapshot, x: Array) -> Array:
    z, stretch = to_frame(member, x)
    factor = member["mass"] / stretch
    for i, span in enumerate(member["span"]):
        upper = (
            1.0 if span in (INTERVAL, CIRCLE) else member.attrs["reach"] ** (1 + (span == SQUARED))
        )
        lower = 0.0 if span in (HALF_LINE, SQUARED) else -upper
        # Rounding must not push a point on a wall out of the box.
        factor = factor * ((z[i] >= lower - 1e-12) & (z[i] <= upper + 1e-12))
        z[i] = np.clip(z[i], lower, upper)
        factor *= (z[i] - lower) ** member["power_lower"][i]
        factor *= (upper - z[i]) ** member["power_upper"][i]
    exponent = sum(t * c for t, c in zip(member["theta"], _statistics(member, z), strict=True))
    return np.where(factor > 0, factor * np.exp(exponent - member["log_normaliser"]), 0.0)
