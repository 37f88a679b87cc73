"""The cubic sensor at equal error of the posterior mean: fisherflow against `particles`.

usage: filter_peers.py PATH_OF_FISHERFLOW

The error is the root mean square, over data and paths, against the grid filter. A small bootstrap
filter gives the constant in error = c / sqrt(N), and the N that should match us is then run on as
many paths as time allows. Our time is the `filter` command's compute_seconds for one path, which
also holds the set-up, the quantiles and the residual at every datum.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import particles
from numpy.typing import NDArray
from particles.collectors import Moments

Array = NDArray[np.float64]

CASE = Path(__file__).resolve().parents[1] / "inputs" / "cubic_sensor.toml"
INTERVAL = 0.01
DATA = 140
PATHS = 8
FEW_PARTICLES = 10_000
BUDGET_SECONDS = 12.0
TARGET = 1000

random = np.random.default_rng(1)


def draw_start(count: int) -> Array:
    """From exp(x^2 - x^4), by inverting its distribution function."""
    x = np.linspace(-3, 3, 20_001)
    density = np.exp(x**2 - x**4)
    below = (np.cumsum(density) - density / 2) / density.sum()
    return np.interp(random.random(count), below, x)


def move(x: Array) -> Array:
    return x + 0.4 * np.sqrt(INTERVAL) * random.standard_normal(x.shape)


def sensor(x: Array) -> Array:
    return 0.8 * x * x * x


def draw_increments() -> Array:
    states = draw_start(1) + np.cumsum(move(np.zeros(DATA)))
    return sensor(states) * INTERVAL + np.sqrt(INTERVAL) * random.standard_normal(DATA)


class Bootstrap(particles.FeynmanKac):
    """The model written directly, which is faster than through `StateSpaceModel`."""

    def __init__(self, increments: Array) -> None:
        super().__init__(T=len(increments))
        self.increments = increments

    def M0(self, N: int) -> Array:  # noqa: N802, N803
        return move(draw_start(N))

    def M(self, t: int, xp: Array) -> Array:  # noqa: N802
        return move(xp)

    def logG(self, t: int, xp: Array, x: Array) -> Array:  # noqa: N802
        reading = sensor(x)
        return np.asarray(reading * (self.increments[t] - 0.5 * INTERVAL * reading))


def run_particles(increments: Array, count: int) -> tuple[Array, float]:
    """The means and the processor time."""
    smc = particles.SMC(fk=Bootstrap(increments), N=count, collect=[Moments(mom_func=np.dot)])
    begin = time.process_time()
    smc.run()
    return np.array(smc.summaries.moments), time.process_time() - begin


def run_fisherflow(program: str, increments: Array) -> tuple[Array, Array, float]:
    """The grid's means, those of degree 4, and the best time of degree 4."""
    with tempfile.TemporaryDirectory() as folder:
        data, result = Path(folder, "data.csv"), Path(folder, "result.h5")
        rows = np.column_stack([INTERVAL * np.arange(1, DATA + 1), increments])
        np.savetxt(data, rows, fmt=["%.2f", "%.17g"], delimiter=",", header="t,dy", comments="")
        settings = [
            f"observation.file={data}",
            "family.degree=4",
            'filter.methods=["projection", "grid"]',
        ]
        command = [program, "filter", str(CASE), "-o", str(result), "--overwrite", "--quiet"]
        command += [word for setting in settings for word in ("--set", setting)]
        times = []
        for _ in range(2):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            with h5py.File(result) as file:
                truth, ours = (file[f"filter/{name}/mean"][:, 0] for name in ("grid", "tamed_4"))
                times.append(file["filter/tamed_4"].attrs["compute_seconds"].item())
    return truth, ours, min(times)


def root_mean_square(errors: list[Array]) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def report(name: str, error: float, seconds: float, ours: float) -> None:
    print(f"{name:<40}{error:>10.1e}{1e3 * seconds:>12.2f}{seconds / ours:>14.0f}")


def compare(program: str) -> bool:
    """Prints the table, and tells whether the particles approached the grid's answer."""
    paths = [draw_increments() for _ in range(PATHS)]
    truths, means, times = zip(*(run_fisherflow(program, path) for path in paths), strict=True)
    error = root_mean_square([mean - truth for mean, truth in zip(means, truths, strict=True)])
    ours = float(np.median(times))
    print(f"{'cubic sensor, one path':<40}{'error':>10}{'ms':>12}{'our speed-up':>14}")
    report("fisherflow, degree 4", error, ours, ours)

    def measure(count: int) -> float:
        errors, seconds = [], []
        for path, truth in zip(paths, truths, strict=True):
            mean, spent = run_particles(path, count)
            errors.append(mean - truth)
            seconds.append(spent)
            if sum(seconds) + spent > BUDGET_SECONDS:
                break
        reached = root_mean_square(errors)
        report(f"particles, N = {count}, on {len(errors)} paths", reached, min(seconds), ours)
        return reached

    run_particles(10 * paths[0], 100)  # Makes it resample, which Numba compiles.
    coarse = measure(FEW_PARTICLES)
    fine = measure(round(FEW_PARTICLES * (coarse / error) ** 2))
    print(f"The target for the last row is {TARGET}.")
    return fine < coarse


if __name__ == "__main__":
    sys.exit(0 if compare(sys.argv[1]) else 1)
