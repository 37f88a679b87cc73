"""Evaluates projected densities from the result file alone."""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from fisherflow.families import fixed, many_states, tamed
from fisherflow.families.snapshot import Snapshot
from fisherflow.result import Array, ResultError

# So that a member's statistics at these points stay in the processor's cache.
_POINTS_AT_ONCE = 1 << 13


def evaluator_of(datasets: Container[Any] | Snapshot) -> Callable[[Snapshot, Array], Array]:
    """The density of the kind of member that has these datasets."""
    if "density_formula" in datasets and "theta" in datasets:
        return fixed.formula
    if "table_statistics" in datasets or "statistics" in datasets:
        return fixed.exponential
    if "powers" in datasets:
        return many_states.density
    if "span" in datasets:
        return tamed.density
    raise ResultError("this group is no member of a family of densities")


def density_at(member: Snapshot, x: Array) -> Array:
    """`x` has a row for each state. The density is NaN at a point start."""
    evaluate = evaluator_of(member)
    values = np.full(x.shape[1], np.nan)
    if np.isfinite(member["theta"]).all():
        with np.errstate(all="ignore"):
            for first in range(0, len(values), _POINTS_AT_ONCE):
                part = slice(first, first + _POINTS_AT_ONCE)
                values[part] = evaluate(member, x[:, part])
    values[np.isnan(x).any(axis=0)] = np.nan
    return values
