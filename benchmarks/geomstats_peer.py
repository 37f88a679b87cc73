"""Fisher-Rao distances beside geomstats. The argument is the path of the program.

Each side's time is its own for one distance, after a first call that is not counted. The truth is
from shooting with SciPy at a tolerance of 1e-13.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.dirichlet import DirichletDistributions
from geomstats.information_geometry.gamma import GammaDistributions
from scipy.integrate import solve_ivp
from scipy.optimize import fsolve
from scipy.special import polygamma

PAIRS = [
    ("beta", [2, 5], [6, 1.5]),
    ("beta", [0.7, 11], [3.2, 2.9]),
    ("gamma", [2, 1], [6, 4]),
    ("gamma", [0.8, 3], [9, 1.7]),
    ("dirichlet", [1, 2, 3], [5, 2, 1]),
    ("dirichlet", [4, 1.5, 2, 7, 3], [1, 3, 6, 2.5, 2]),
]
COPIES = 8


def metric(family: str, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """g_ij, and its derivative by x_k at [k, i, j]."""
    slopes = np.zeros((len(x),) * 3)
    if family == "gamma":
        k, m = x
        slopes[0] = np.diag([polygamma(2, k) + k**-2, m**-2])
        slopes[1, 1, 1] = -2 * k / m**3
        return np.diag([polygamma(1, k) - 1 / k, k / m**2]), slopes
    slopes[np.diag_indices(len(x), 3)] = polygamma(2, x)
    return np.diag(polygamma(1, x)) - polygamma(1, x.sum()), slopes - polygamma(2, x.sum())


def truth(family: str, start: np.ndarray, end: np.ndarray) -> float:
    def rate(_: float, y: np.ndarray) -> np.ndarray:
        x, v = np.split(y, 2)
        g, slopes = metric(family, x)
        return np.r_[v, np.linalg.solve(g, slopes @ v @ v / 2 - v @ (slopes @ v))]

    def miss(v: np.ndarray, target: np.ndarray) -> np.ndarray:
        path = solve_ivp(rate, (0, 1), np.r_[start, v], "DOP853", rtol=1e-13, atol=1e-13)
        return np.log(path.y[: len(v), -1] / target)

    v = start * np.log(end / start) / 3
    for third in (1, 2, 3):
        target = start * (end / start) ** (third / 3)
        v = fsolve(
            miss, v * third / max(third - 1, 1), (target,), xtol=1e-11 if third == 3 else 1e-3
        )
    return float(np.sqrt(v @ metric(family, start)[0] @ v))


def ours(family: str, start: list[float], end: list[float]) -> tuple[float, float]:
    """Among copies of both ends, only the pairs that differ are counted."""
    with tempfile.TemporaryDirectory() as folder:
        case = Path(folder, "case.toml")
        case.write_text(
            f"[geodesic]\nfamily = '{family}'\npoints = {[start] * COPIES + [end] * COPIES}"
        )
        command = [os.path.abspath(sys.argv[1]), "geodesic", case, "--quiet"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with h5py.File(Path(folder, "case.geodesic.h5")) as file:
            group = file["geodesic"]
            return group["distances"][0, -1], group.attrs["compute_seconds"] / COPIES**2


def timed(distance: Callable[[], float]) -> tuple[float, float]:
    distance()
    begin = time.process_time()
    return float(distance()), time.process_time() - begin


def main() -> int:
    print("family     n   geomstats: seconds  error   fisherflow: seconds  error   ratio")
    worst = 0.0
    for family, start, end in PAIRS:
        a, b = np.array(start, float), np.array(end, float)
        spaces = {"beta": BetaDistributions, "gamma": GammaDistributions}
        space = spaces[family]() if family in spaces else DirichletDistributions(len(a))
        exact = truth(family, a, b)
        theirs, their_seconds = timed(
            lambda space=space, a=a, b=b: np.squeeze(space.metric.dist(a, b))
        )
        found, seconds = ours(family, start, end)
        worst = max(worst, abs(found - exact))
        print(
            f"{family:9} {len(a):2} {their_seconds:20.3g} {abs(theirs - exact):7.0e} "
            f"{seconds:20.2e} {abs(found - exact):7.0e} {their_seconds / seconds:7.0f}"
        )
    return int(worst > 1e-8)


if __name__ == "__main__":
    sys.exit(main())
