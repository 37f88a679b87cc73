"""With only [model], [initial] and [time], answers are right at any size, offset and horizon.

Each law is stated for U on a scale of 1, and posed for X(t) = offset + size * U(t / unit).
"""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from program import result, values

MeansAndVariances = tuple[list[float], list[float]]


@dataclass(frozen=True)
class Law:
    """Formulas in the states U and V. The start is a point unless it has a variance."""

    drift: list[str]
    noise: list[list[str]]
    start: list[float]
    exact: Callable[[float], MeansAndVariances]
    variance: float = 0.0
    end: float = 1.0


def benes(t: float) -> MeansAndVariances:
    """A mixture of two Brownian motions with drifts 1 and -1."""
    return [0.4 + t * math.tanh(0.4)], [t + (t / math.cosh(0.4)) ** 2]


def hyperbolic(t: float) -> MeansAndVariances:
    """The sinh of a Brownian motion with noise 0.4."""
    mean = 0.5 * math.exp(0.08 * t)
    return [mean], [(1.5 * math.exp(0.32 * t) - 1) / 2 - mean**2]


def square_root(t: float) -> MeansAndVariances:
    fade = math.exp(-2 * t)
    return [1 + 0.5 * fade], [0.1875 * fade * (1 - fade) + 0.0625 * (1 - fade) ** 2]


def growth(t: float) -> MeansAndVariances:
    return [math.exp(0.3 * t)], [math.exp(0.6 * t) * math.expm1(0.09 * t)]


def banana(t: float) -> MeansAndVariances:
    """V is a Brownian motion plus U^2 / 4."""
    return [0, t / 4], [t, t + t**2 / 8]


def coasting(t: float) -> MeansAndVariances:
    """U is the integral of V."""
    return [t, 1], [0.1 + 0.1 * t**2 + t**3 / 3, 0.1 + t]


def settling(t: float) -> MeansAndVariances:
    return [3 * math.exp(-t)], [0.5 - 0.4 * math.exp(-2 * t)]


LAWS = {
    "benes": Law(["tanh(U)"], [["1"]], [0.4], benes),
    "hyperbolic": Law(["0.08*U"], [["0.4*sqrt(1 + U^2)"]], [0.5], hyperbolic),
    "square_root": Law(["2*(1 - U)"], [["0.5*sqrt(U)"]], [1.5], square_root),
    "growth": Law(["0.3*U"], [["0.3*U"]], [1], growth),
    "banana": Law(["0", "1/4"], [["1", "0"], ["U/2", "1"]], [0, 0], banana),
    "coasting": Law(["V", "0"], [["0"], ["1"]], [0, 1], coasting, variance=0.1),
    "benes_briefly": Law(["tanh(U)"], [["1"]], [0.4], benes, end=1e-3),
    "square_root_for_long": Law(["2*(1 - U)"], [["0.5*sqrt(U)"]], [1.5], square_root, end=1e3),
    "settling_for_long": Law(["-U"], [["1"]], [3], settling, variance=0.1, end=1e3),
    "travelling_for_long": Law(["1"], [["1"]], [0], lambda t: ([t], [1 + t]), 1.0, end=1e3),
}

# The sizes of the first and second state, their offset in sizes, and the unit of time.
SCALES = {
    "small_quick": ((1e-6, 1e6), 0.0, 1e-3),
    "large_slow": ((1e6, 1e-6), 0.0, 1e3),
    "far": ((1.0, 1.0), 1e6, 1.0),
    "small_far_slow": ((1e-6, 1e-6), -1e4, 1e3),
}


def case_text(law: Law, sizes: list[float], offsets: list[float], unit: float) -> str:
    states = ["x", "y"][: len(sizes)]

    def scaled(formula: str, factor: float) -> str:
        for name, state, size, offset in zip("UV", states, sizes, offsets, strict=False):
            formula = re.sub(name, f"(({state} - ({offset!r}))/{size!r})", formula)
        return f"{factor!r}*({formula})"

    drift = [scaled(f, size / unit) for f, size in zip(law.drift, sizes, strict=True)]
    noise = [
        [scaled(f, size / math.sqrt(unit)) for f in row]
        for row, size in zip(law.noise, sizes, strict=True)
    ]
    start = (np.array(law.start) * sizes + offsets).tolist()
    covariance = np.diag(law.variance * np.square(sizes)).tolist()
    initial = f"mean = {start}\ncovariance = {covariance}" if law.variance else f"point = {start}"
    return (
        f"[model]\nstate = {json.dumps(states)}\ndrift = {json.dumps(drift)}\n"
        f"noise = {json.dumps(noise)}\n[initial]\n{initial}\n[time]\nend = {law.end * unit!r}\n"
    )


# Two states take far longer, so they get only the two most awkward scales.
PAIRS = [
    (name, scale)
    for name, law in LAWS.items()
    for scale in SCALES
    if len(law.start) == 1 or scale.startswith("small")
]


@pytest.mark.parametrize(("name", "scale"), PAIRS)
def test_a_study_is_right_at_any_scale(tmp_path: Path, name: str, scale: str) -> None:
    law = LAWS[name]
    both_sizes, offset, unit = SCALES[scale]
    sizes = list(both_sizes[: len(law.start)])
    offsets = [offset * size for size in sizes]
    case = tmp_path / "case.toml"
    case.write_text(case_text(law, sizes, offsets, unit))
    tree = result(tmp_path, "study", case)

    exact = np.array([law.exact(t / unit) for t in values(tree, "grid/time")[1:]])
    means, variances = exact[:, 0], exact[:, 1]
    largest = f"projection/{values(tree, 'study/member')[-1]}"
    for method, tolerance in (("grid", 2e-5), (largest, 2e-3)):
        mean = (values(tree, f"{method}/mean")[1:] - offsets) / sizes
        covariance = values(tree, f"{method}/covariance")[1:]
        variance = np.diagonal(covariance, axis1=1, axis2=2) / np.square(sizes)
        assert np.max(np.abs(mean - means) / np.sqrt(variances)) < tolerance, method
        assert np.max(np.abs(variance / variances - 1)) < tolerance, method
    assert values(tree, "study/kl")[-1, -1] < 1e-4
