"""Families whose densities the result holds as formulas, or as tables."""

import numpy as np

from fisherflow.families.formula import evaluate
from fisherflow.families.interpolation import interpolate
from fisherflow.families.snapshot import Snapshot
from fisherflow.result import Array, ResultError

# It cancels against the exponent, and beyond this leaves the density fewer than six digits.
_LARGEST_NORMALISER = 1e9


def _variables(member: Snapshot, x: Array) -> tuple[dict[str, Array], Array]:
    """The states by name, each within its period, and whether they are in bounds."""
    inside = np.isfinite(x).all(axis=0)
    x = x.copy()
    for i, row in enumerate(x if "box_lower" in member else ()):
        lower, upper = member["box_lower"][i], member["box_upper"][i]
        if "chart" in member and member["chart"][i] == "periodic":
            row[:] = lower + (row - lower) % member["chart_scale"][i]
        inside &= (row >= lower) & (row <= upper)
    return dict(zip(map(str, member["state"]), x, strict=True)), np.asarray(
        inside, dtype=np.float64
    )


def exponential(member: Snapshot, x: Array) -> Array:
    variables, inside = _variables(member, x)
    theta, normaliser = member["theta"], member["log_normaliser"]
    if abs(normaliser) > _LARGEST_NORMALISER:
        raise ResultError("this density lies too far from zero to be evaluated from its theta")
    if "table_statistics" in member:
        table = np.tensordot(theta, member["table_statistics"], 1)
        axes = [member[f"table_axis_{name}"] for name in variables]
        points = np.array(list(variables.values()))
        exponent = interpolate(axes, table + member["table_log_background"], points)
    else:
        statistics = [evaluate(text, variables) for text in member["statistics"]]
        exponent = theta @ statistics
    background = evaluate(member.attrs["background"], variables)
    values = member["mass"] * np.exp(exponent + np.log(background) - normaliser)
    return np.where(inside, values, 0.0)


def formula(member: Snapshot, x: Array) -> Array:
    variables, inside = _variables(member, x)
    return np.where(inside, evaluate(member["density_formula"], variables), 0.0)
