"""`project` in each kind of family, and `study`.

With one or two states the reference is our own grid at the same L1 error, which is much faster
than any other solver that we have timed.
"""

import tomllib
from collections.abc import Iterator
from typing import Any, Literal

import h5py
import numpy as np
from harness import Bench, Comparison, Growth, Row, Run, require
from numpy.typing import NDArray
from scipy.linalg import expm

Size = Literal["small", "large"]

# A gene that activates itself.
SWITCH = """
[model]
state = ["x"]
drift = ["0.4 + 3*x^2/(2 + x^2) - x"]
noise = [[0.45]]
[initial]
mean = [0.8]
covariance = [[0.04]]
[time]
end = 6
"""

# A rolling ship, whose righting moment stiffens.
ROLL = """
[model]
state = ["x", "v"]
drift = ["v", "-0.6*v - x - 0.4*x^3"]
noise = [[0], [0.8]]
[initial]
mean = [1, 0]
covariance = [[0.05, 0], [0, 0.05]]
[time]
end = 5
"""

# Two coupled particles in soft wells.
PAIR = """
[model]
state = ["x", "y"]
drift = ["-x - 0.3*x^3 + 0.5*y", "-1.5*y - 0.2*y^3 + 0.5*x"]
noise = [[1, 0], [0, 1]]
[initial]
mean = [0.5, -0.3]
covariance = [[0.2, 0], [0, 0.2]]
[time]
end = 2
"""

# Four rate neurons on a ring.
RING = """
[model]
state = ["a", "b", "c", "d"]
drift = ["-a + tanh(b)", "-b - tanh(c)", "-c + tanh(d)", "-d + tanh(a)"]
noise = [[0.6, 0, 0, 0], [0, 0.6, 0, 0], [0, 0, 0.6, 0], [0, 0, 0, 0.6]]
[initial]
point = [1, 0, -0.5, 0]
[time]
end = 3
outputs = 6
"""

BUMPS = [f"exp(-4*(x - {centre:.2f})^2)" for centre in np.arange(-0.8, 4.5, 0.35)]
KINDS: list[tuple[str, Size, str, str]] = [
    ("polynomial", "large", PAIR, "degree = 2"),
    ("custom", "small", SWITCH, 'statistics = ["x", "x^2", "atan(x)", "log(2 + x^2)"]'),
    ("eigenfunctions", "small", SWITCH, "degree = 6"),
    ("eigenfunctions", "large", PAIR, "degree = 5"),
    ("mixture", "small", SWITCH, f"components = {BUMPS}"),
    ("student", "large", PAIR, "nu = 30"),
]
# The grid is never asked for less than this, as it would not notice.
LOOSEST_GRID = 1e-3


def member(run: Run, dataset: str) -> NDArray[Any]:
    """Of the run's only member."""
    with h5py.File(run.result) as file:
        (group,) = file["projection"].values()
        return np.asarray(group[dataset])


def moment_error(run: Run, mean: NDArray[Any], covariance: NDArray[Any]) -> float:
    """The worst at the end, in units of the standard deviations."""
    spread = np.sqrt(np.diag(covariance))
    shift = (member(run, "mean")[-1] - mean) / spread
    stretch = (member(run, "covariance")[-1] - covariance) / np.outer(spread, spread)
    return float(max(np.abs(shift).max(), np.abs(stretch).max()))


def against_grid(bench: Bench, feature: str, size: Size, case: str, family: str = "") -> Row:
    ours = bench.run("project", case + family, name="member")
    error = float(member(ours, "error_estimate")[1:].max())
    grid = bench.run("solve", case, f"grid.tolerance={min(error, LOOSEST_GRID)}")
    missed = moment_error(ours, grid["grid/mean"][-1], grid["grid/covariance"][-1])
    require(missed < 3 * error < 1, f"{feature}: L1 error {error}, moments off by {missed}")
    return Comparison(feature, size, ours.cost, "our grid, at that error", grid.cost.compute)


def against_paths(bench: Bench) -> Row:
    """The time of the paths is scaled to the noise that equals our error."""
    best = bench.run("project", RING, "family.degree=6", name="best")
    mean, covariance = member(best, "mean")[-1], member(best, "covariance")[-1]
    ours = bench.run("project", RING, name="member")
    paths = bench.run("sample", RING)
    spread = np.sqrt(np.diag(covariance))
    noise = float((paths["sample/standard_error/mean"][-1] / spread).max())
    found = moment_error(best, paths["sample/mean"][-1], paths["sample/covariance"][-1])
    require(found < 6 * noise, f"the paths and the projection differ by {found}")
    # The richer member is itself good to about this.
    error = max(moment_error(ours, mean, covariance), 1e-3)
    seconds = paths.cost.compute * (noise / error) ** 2
    return Comparison("project, 4 states", "large", ours.cost, "our paths, at that error", seconds)


def against_exponential(bench: Bench) -> Row:
    """Heat along a rod of 24 cells, which is linear."""
    size, end, outputs = 24, 4.0, 20
    slope = np.eye(size, k=1) + np.eye(size, k=-1) - 2.1 * np.eye(size)
    start = np.linspace(1, 0, size)
    drift = [" + ".join(f"({a})*u{j}" for j, a in enumerate(row) if a) for row in slope]
    case = f"""
    [model]
    state = {[f"u{i}" for i in range(size)]}
    drift = {drift}
    noise = {np.eye(size).tolist()}
    [initial]
    point = {start.tolist()}
    [time]
    end = {end}
    """

    def van_loan() -> tuple[NDArray[Any], NDArray[Any]]:
        blocks = expm(end / outputs * np.block([[-slope, np.eye(size)], [0 * slope, slope.T]]))
        step = blocks[size:, size:].T
        mean, covariance = start, 0 * slope
        for _ in range(outputs):
            mean, covariance = step @ mean, step @ (covariance @ step.T + blocks[:size, size:])
        return mean, covariance

    ours = bench.run("project", case)
    require(moment_error(ours, *van_loan()) < 1e-6, "the rod's moments are wrong")
    seconds = bench.time(van_loan)
    return Comparison("project, 24 linear states", "large", ours.cost, "SciPy's expm", seconds)


def against_parts(bench: Bench, size: Size, case: str) -> Row:
    """A study cannot be faster than its members and its last grid."""
    ours = bench.run("study", case, name="study")
    with h5py.File(ours.result) as file:
        seconds = file["grid"].attrs["compute_seconds"].item()
    kl, best = ours["study/kl"][:, -1], ours["study/best_kl"][:, -1]
    require(np.all(best <= kl) and kl[-1] < 1e-3, f"the study's divergences are {kl}")
    seconds += float(ours["study/cost"].sum())
    states = len(tomllib.loads(case)["model"]["state"])
    feature = f"study, {states} state{'s' * (states > 1)}"
    return Comparison(feature, size, ours.cost, "its members and last grid alone", seconds)


def growth(bench: Bench) -> Iterator[Row]:
    def both(command: str, usual: str, tenfold: str, *settings: str) -> Any:
        return (bench.run(command, case, *settings).cost for case in (usual, tenfold))

    def outputs(case: str, count: int) -> tuple[str, str]:
        return f"{case}outputs = {count}", f"{case}outputs = {10 * count}"

    def members(count: int) -> str:
        return PAIR + "".join(f'[[family]]\nname = "m{k}"\ndegree = 4\n' for k in range(count))

    def points(side: int) -> str:
        return f"{PAIR}outputs = 4\n[grid]\npoints = [{side}, {side}]"

    runs = both("project", *outputs(SWITCH, 200), "family.degree=12")
    yield Growth("project, 1 state", "output times, from 200", *runs)
    runs = both("project", *outputs(PAIR, 50), "family.degree=6")
    yield Growth("project, 2 states", "output times, from 50", *runs)
    runs = both("study", *outputs(SWITCH, 100))
    yield Growth("study, 1 state", "output times, from 100", *runs)
    yield Growth("project, 2 states", "members, from 2", *both("project", members(2), members(20)))
    # The grid's steps shorten with the square of its spacing, and its series with the first power.
    runs = both("study", points(100), points(316))
    yield Growth("study, 2 states", "grid points, from 10,000", *runs, needed=32)


def measure(bench: Bench) -> Iterator[Row]:
    yield against_grid(bench, "project, 1 state", "small", SWITCH)
    yield against_grid(bench, "project, 2 states", "large", ROLL)
    for kind, size, case, keys in KINDS:
        family = f'[family]\nkind = "{kind}"\n{keys}'
        yield against_grid(bench, f"project, {kind}", size, case, family)
    yield against_paths(bench)
    yield against_exponential(bench)
    yield against_parts(bench, "small", SWITCH)
    yield against_parts(bench, "large", PAIR)
    yield from growth(bench)
