"""The cubic sensor at equal error of the posterior mean: fisherflow against `particles`.

usage: filter_peers.py PATH_OF_FISHERFLOW

The error is the root mean square, over data and paths, against the grid filter. A small bootstrap
filter gives the constant in error = c / sqrt(N), and the N that should match us is then run on as
many paths as time allows. We are timed twice, by compute_seconds. A path of `ensemble` gives what
the particles give here: the means. A run of `filter` adds the set-up, and the quantiles and the
residual at every datum.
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
BUDGET_SECONDS = 18.0

random = np.random.default_rng(1)
np.random.seed(1)  # noqa: NPY002 (`particles` resamples with the global generator.)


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


def launch(program: str, command: str, result: Path, settings: list[str]) -> h5py.File:
    words = [program, command, str(CASE), "-o", str(result), "--overwrite", "--quiet"]
    for setting in ["family.degree=4", *settings]:
        words += ["--set", setting]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
    return h5py.File(result)


def run_filter(program: str, folder: Path, increments: Array) -> tuple[Array, Array, float]:
    """The grid's means, those of degree 4, and the time of degree 4."""
    data = folder / "data.csv"
    rows = np.column_stack([INTERVAL * np.arange(1, DATA + 1), increments])
    np.savetxt(data, rows, fmt=["%.2f", "%.17g"], delimiter=",", header="t,dy", comments="")
    settings = [f"observation.file={data}", 'filter.methods=["projection", "grid"]']
    with launch(program, "filter", folder / "filter.h5", settings) as file:
        truth, ours = (file[f"filter/{name}/mean"][:, 0] for name in ("grid", "tamed_4"))
        return truth, ours, file["filter/tamed_4"].attrs["compute_seconds"].item()


def time_ensemble_path(program: str, folder: Path) -> float:
    paths = 10_000
    settings = [f"ensemble.paths={paths}", 'filter.methods=["projection"]']
    with launch(program, "ensemble", folder / "ensemble.h5", settings) as file:
        return float(file["ensemble/tamed_4"].attrs["compute_seconds"].item()) / paths


def root_mean_square(errors: list[Array]) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def report(name: str, error: float, seconds: float) -> None:
    print(f"{name:<40}{error:>10.1e}{1e3 * seconds:>12.3f}")


def measure_particles(paths: list[Array], truths: list[Array], count: int) -> tuple[float, float]:
    """Prints and returns the error and the best time."""
    errors, seconds = [], []
    for path, truth in zip(paths, truths, strict=True):
        mean, spent = run_particles(path, count)
        errors.append(mean - truth)
        seconds.append(spent)
        if sum(seconds) + spent > BUDGET_SECONDS:
            break
    error = root_mean_square(errors)
    report(f"particles, N = {count}, on {len(errors)} paths", error, min(seconds))
    return error, min(seconds)


def compare(program: str, folder: Path) -> bool:
    """Prints the table, and tells whether the particles approached the grid's answer."""
    paths = [draw_increments() for _ in range(PATHS)]
    runs = [run_filter(program, folder, path) for path in paths]
    truths = [truth for truth, _, _ in runs]
    error = root_mean_square([means - truth for truth, means, _ in runs])
    ours = {
        "ensemble": time_ensemble_path(program, folder),
        "filter": min(seconds for _, _, seconds in runs),
    }
    print(f"{'cubic sensor, one path':<40}{'error':>10}{'ms':>12}")
    for command, seconds in ours.items():
        report(f"fisherflow {command}, degree 4", error, seconds)

    run_particles(10 * paths[0], 100)  # Makes it resample, which Numba compiles.
    coarse, _ = measure_particles(paths, truths, FEW_PARTICLES)
    fine, theirs = measure_particles(paths, truths, round(FEW_PARTICLES * (coarse / error) ** 2))
    theirs *= min(1.0, fine / error) ** 2  # They get credit if they did better than asked.
    for command, seconds in ours.items():
        print(f"At equal error, {command} is {theirs / seconds:.0f} times as fast.")
    return fine < coarse


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if compare(sys.argv[1], Path(scratch)) else 1)
