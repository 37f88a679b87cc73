"""`filter`, `ensemble` and estimation, beside filters that are written for one model with Numba.

A reference reads the same file, and writes its means, covariances and likelihoods to HDF5. It has
no quantiles, no residual and no check of its own error, which all count in our time.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, Literal

import filter_references as plain
import h5py
import numpy as np
import pandas as pd
from filter_references import Array, Track
from harness import Bench, Comparison, Growth, Row, Run, require
from scipy.optimize import minimize

Size = Literal["small", "large"]

TAIL = """
time = { start = 0 }
[observation]
mode = "discrete"
file = "data.csv"
"""

# A rate of events whose logarithm is pulled back to zero, seen through counts.
COUNTS = f"""
parameters = {{ pull = 0.5, sigma = 0.6 }}
model = {{ state = "x", drift = "-pull*x", noise = "sigma" }}
initial = {{ mean = 0, covariance = 0.36 }}
{TAIL}distribution = {{ kind = "poisson", rate = "2*exp(x)" }}
"""

# A queue that drains towards a reflecting wall.
QUEUE = f"""
model = {{ state = "x", drift = -0.5, noise = 1 }}
domain.x = {{ lower = 0, boundary = "reflecting" }}
initial = {{ mean = 2, covariance = 0.04 }}
{TAIL}sensor = "x"
noise = 0.5
"""

PENDULUM = f"""
model = {{ state = ["x", "v"], drift = ["v", "-sin(x) - 0.5*v"], noise = [[0], [0.4]] }}
initial = {{ mean = [1, 0], covariance = [[0.1, 0], [0, 0.1]] }}
{TAIL}sensor = "x"
noise = 0.2
"""

VOLATILITY = f"""
model = {{ state = ["x", "z"], drift = ["0", "-0.5*z"], noise = [["exp(z)", 0], [0, 0.4]] }}
initial = {{ mean = [1, 0], covariance = [[0.1, 0], [0, 0.1]] }}
{TAIL}sensor = "x"
noise = 0.2
"""

WINDY_PENDULUM = f"""
model.state = ["x", "v", "wind"]
model.drift = ["v", "-sin(x) - 0.5*v + wind", "-0.5*wind"]
model.noise = [[0], [0], [0.4]]
initial = {{ mean = [1, 0, 0], covariance = {(0.1 * np.eye(3)).tolist()} }}
{TAIL}sensor = "x"
noise = 0.2
"""

TWO_PENDULUMS = f"""
model.state = ["x", "y", "u", "v"]
model.drift = ["u", "v", "-sin(x) - 0.5*u + 0.3*(y - x)", "-sin(y) - 0.5*v + 0.3*(x - y)"]
model.noise = [[0, 0], [0, 0], [0.4, 0], [0, 0.4]]
initial = {{ mean = [1, 0, 0, 0], covariance = {(0.1 * np.eye(4)).tolist()} }}
{TAIL}sensor = ["x", "y"]
noise = [[0.2, 0], [0, 0.2]]
"""

TRACKING = f"""
model.state = ["x", "y", "u", "v"]
model.drift = ["u", "v", "-0.1*u", "-0.1*v"]
model.noise = [[0, 0], [0, 0], [1, 0], [0, 1]]
initial.mean = [0, 0, 0, 0]
initial.covariance = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
{TAIL}sensor = ["x", "y"]
noise = [[1, 0], [0, 1]]
"""

# The most data of each case. A shorter series is the beginning of the same path.
LONGEST = {
    COUNTS: 200_000,
    QUEUE: 1000,
    PENDULUM: 100_000,
    VOLATILITY: 200,
    WINDY_PENDULUM: 200,
    TWO_PENDULUMS: 200,
    TRACKING: 100_000,
}


def without_data(case: str) -> str:
    return case.replace('file = "data.csv"', "")


@cache
def simulated_lines(bench: Bench, case: str) -> list[str]:
    """The lines of a file of data, from a path of `ensemble`."""
    settings = (f"time.end={LONGEST[case] * plain.GAP}", f"ensemble.interval={plain.GAP}")
    run = bench.run(
        "ensemble", without_data(case), *settings, "ensemble.paths=1", "filter.methods=ekf"
    )
    data = run["ensemble/track/data"]
    columns = ["y"] if data.shape[1] == 1 else ["y1", "y2"]
    rows = np.column_stack([run["ensemble/track/time"], data]).tolist()
    form = ",".join(["{:.10g}"] * (1 + len(columns))) + "\n"
    return [",".join(["t", *columns]) + "\n", *(form.format(*row) for row in rows)]


def simulate(bench: Bench, case: str, count: int) -> None:
    """Writes the file of data."""
    lines = simulated_lines(bench, case)
    require(count < len(lines), f"the path is shorter than {count} data")
    (bench.folder / "data.csv").write_text("".join(lines[: count + 1]))


def read_data(bench: Bench) -> Array:
    return np.ascontiguousarray(pd.read_csv(bench.folder / "data.csv").to_numpy(float)[:, 1:])


def timed(bench: Bench, reference: Callable[[Array], Track]) -> tuple[Track, float]:
    def work() -> Track:
        track = reference(read_data(bench))
        with h5py.File(bench.folder / "reference.h5", "w") as file:
            for name, values in zip(("mean", "covariance", "evidence"), track, strict=True):
                file[name] = values
        return track

    return work(), bench.time(work)


def distance(run: Run, group: str, track: Track, measure: Callable[[Any], Any] = np.max) -> float:
    """Between the means, in standard deviations. ANSWER stands for the default method."""
    with h5py.File(run.result) as file:
        group = group.replace(
            "ANSWER", np.asarray(file["filter"].attrs["answer"]).astype(str).item()
        )
    deviation = np.sqrt(np.einsum("kii->ki", track[1]))
    return float(measure(np.abs(run[f"filter/{group}/mean"] - track[0]) / deviation))


def race(
    bench: Bench,
    size: Size,
    feature: str,
    ours: tuple[str, str, list[str]],
    reference: tuple[str, Callable[[Array], Track]],
    tolerance: float,
) -> Comparison:
    case, group, settings = ours
    run = bench.run("filter", case, *settings)
    track, seconds = timed(bench, reference[1])
    # The largest value of a particle filter's noise grows with the data.
    gap = distance(run, group, track, np.mean if "particles" in reference[0] else np.max)
    require(gap < tolerance, f"{feature}: the means differ by {gap:.2g} deviations")
    return Comparison(feature, size, run.cost, reference[0], seconds)


def one_state(bench: Bench, size: Size, count: int) -> Iterator[Row]:
    simulate(bench, COUNTS, count)
    masses = "a point-mass filter"
    coarse = masses, lambda y: plain.count_masses(y, 0.5, 0.6, 48)
    yield race(bench, size, "filter, 1 state", (COUNTS, "ANSWER", []), coarse, 0.01)
    grid = COUNTS, "grid", ["filter.methods=grid"]
    fine = masses, lambda y: plain.count_masses(y, 0.5, 0.6, 96)
    simulate(bench, COUNTS, count // 10)
    yield race(bench, size, "filter, grid, 1 state", grid, fine, 1e-5)
    smooth = COUNTS, "ANSWER/smoothed", ["filter.smooth=true"]
    backward = "a point-mass smoother", lambda y: plain.count_masses(y, 0.5, 0.6, 48, smooth=True)
    yield race(bench, size, "filter, smoothing, 1 state", smooth, backward, 0.01)
    simulate(bench, QUEUE, count // 100)
    wall = masses, plain.queue_masses
    yield race(bench, size, "filter, at a wall", (QUEUE, "ANSWER", []), wall, 0.01)
    by_grid = QUEUE, "grid", ["filter.methods=grid", "grid.tolerance=1e-3"]
    yield race(bench, size, "filter, grid, at a wall", by_grid, wall, 0.01)


def two_states(bench: Bench, size: Size, count: int) -> Iterator[Row]:
    simulate(bench, PENDULUM, count)
    for name in ("ekf", "ukf"):
        ours = PENDULUM, name, [f"filter.methods={name}"]
        kalman = f"an {name.upper()} with RK4", lambda y, n=name: plain.pendulum(y, n == "ukf")
        yield race(bench, size, f"filter, {name}", ours, kalman, 1e-3)
    simulate(bench, PENDULUM, count // 100)
    ours = PENDULUM, "particle_10000", ["filter.methods=particle", "filter.particles=10000"]
    particles = "as many particles", partial(plain.pendulum_particles, states=2)
    yield race(bench, size, "filter, particles", ours, particles, 0.03)


def pendulums(bench: Bench, size: Size, count: int) -> Iterator[Row]:
    for states, case, share in (
        (2, PENDULUM, 100),
        (3, WINDY_PENDULUM, 500),
        (4, TWO_PENDULUMS, 500),
    ):
        simulate(bench, case, count // share)
        particles = "10,000 particles", partial(plain.pendulum_particles, states=states)
        yield race(bench, size, f"filter, {states} states", (case, "ANSWER", []), particles, 0.03)


def volatility(bench: Bench, size: Size, count: int) -> Iterator[Row]:
    simulate(bench, VOLATILITY, count)
    particles = "10,000 particles", plain.volatility_particles
    yield race(bench, size, "filter, volatility", (VOLATILITY, "ANSWER", []), particles, 0.03)


def linear(bench: Bench, size: Size, count: int) -> Iterator[Row]:
    simulate(bench, TRACKING, count)
    kalman = "Kalman's filter", plain.tracking
    yield race(bench, size, "filter, linear", (TRACKING, "ANSWER", []), kalman, 1e-6)
    ours = TRACKING, "ANSWER/smoothed", ["filter.smooth=true"]
    backward = "the RTS smoother", lambda y: plain.tracking(y, smooth=True)
    yield race(bench, size, "filter, smoothing, linear", ours, backward, 1e-6)


def estimation(bench: Bench, size: Size, count: int) -> Iterator[Row]:
    simulate(bench, COUNTS, count)
    run = bench.run("filter", COUNTS, 'estimation.parameters=["pull", "sigma"]')

    def search() -> Any:
        y = read_data(bench)
        return minimize(
            lambda p: -plain.count_masses(y, p[0], p[1], 48)[2].sum(),
            [0.5, 0.6],
            method="L-BFGS-B",
            bounds=[(0.01, 5), (0.3, 2)],
        ).x

    for name, value in zip(("pull", "sigma"), search(), strict=True):
        miss = abs(run[f"estimation/parameters/{name}"] - value)
        require(miss < 0.05 * run[f"estimation/standard_error/{name}"], f"{name} is not {value}")
    reference = "L-BFGS-B on a point-mass filter"
    yield Comparison("filter, estimation", size, run.cost, reference, bench.time(search))


def ensemble(bench: Bench, paths: int) -> Run:
    settings = ("time.end=25", f"ensemble.interval={plain.GAP}", f"ensemble.paths={paths}")
    return bench.run("ensemble", without_data(COUNTS), *settings)


def ensembles(bench: Bench, size: Size, paths: int) -> Iterator[Row]:
    run = ensemble(bench, paths)
    miss = abs(plain.count_ensemble(paths, 100) - run["ensemble/rmse"][0])
    require(miss < 6 * run["ensemble/rmse_standard_error"][0], "the ensembles' errors differ")
    seconds = bench.time(lambda: plain.count_ensemble(paths, 100))
    yield Comparison("ensemble", size, run.cost, "a point-mass filter on each path", seconds)


def growth(bench: Bench) -> Iterator[Row]:
    costs = []
    for count in (20_000, 200_000):
        simulate(bench, COUNTS, count)
        costs.append(bench.run("filter", COUNTS).cost)
    yield Growth("filter", "observations, from 20,000", *costs)
    yield Growth("ensemble", "paths, from 1000", *(ensemble(bench, n).cost for n in (1000, 10_000)))
    simulate(bench, PENDULUM, 100)
    settings = [("filter.methods=particle", f"filter.particles={n}") for n in (30_000, 300_000)]
    costs = [bench.run("filter", PENDULUM, *pair).cost for pair in settings]
    # The steps also shorten, as the fourth root of the particles.
    yield Growth("filter, particles", "particles, from 30,000", *costs, needed=10**1.25)


def measure(bench: Bench) -> Iterator[Row]:
    sizes: tuple[tuple[Size, int], ...] = (("small", 5000), ("large", 100_000))
    for size, count in sizes:
        yield from one_state(bench, size, count)
        yield from two_states(bench, size, count)
        yield from pendulums(bench, size, count)
        yield from volatility(bench, size, count // 500)
        yield from linear(bench, size, count)
        yield from estimation(bench, size, count // 10)
        yield from ensembles(bench, size, count // 20)
    yield from growth(bench)
