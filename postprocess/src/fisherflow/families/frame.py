"""From the case's coordinates, through a member's chart, to its moving frame."""

import numpy as np

from fisherflow.families.snapshot import Snapshot
from fisherflow.result import Array, ResultError


def _chart(member: Snapshot, state: int, x: Array) -> tuple[Array, Array]:
    """The chart coordinate y, NaN outside the chart, and dx/dy."""
    origin, scale, power = (member[f"chart_{name}"][state] for name in ("origin", "scale", "power"))
    match chart := member["chart"][state]:
        case "identity":
            return x, np.ones_like(x)
        case "periodic":
            shift = x - (middle := member["frame_origin"][state])
            return middle + shift - scale * np.round(shift / scale), np.ones_like(x)
        case "exponential":
            return np.sign(scale) * np.log((x - origin) / scale), np.abs(x - origin)
        case "power":
            root = ((x - origin) / scale) ** (1 / power)
            root = np.where((x - origin) / scale >= 0, root, np.nan)
            return np.sign(scale) * root, abs(scale) * power * root ** (power - 1)
        case "logistic":
            share = (x - origin) / scale
            return np.log(share) - np.log1p(-share), scale * share * (1 - share)
        case "softplus":
            soft = np.maximum((x - origin) / scale, 0) ** (1 / power)
            rise = -np.expm1(-soft)
            slope = abs(scale) * power * soft ** (power - 1) * rise
            return np.sign(scale) * (soft + np.log(rise)), slope
    raise ResultError(f"this package does not know the chart '{chart}'")


def to_frame(member: Snapshot, x: Array) -> tuple[Array, Array]:
    """The frame coordinates z of the points, and |det dx/dz|: infinite outside the chart."""
    y, slopes = np.swapaxes([_chart(member, i, row) for i, row in enumerate(x)], 0, 1)
    inside = np.isfinite(y).all(axis=0)
    matrix = member["frame_matrix"]
    z = np.linalg.inv(matrix) @ np.where(inside, y - member["frame_origin"][:, None], 0)
    return z, np.where(inside, abs(np.linalg.det(matrix)) * slopes.prod(axis=0), np.inf)
