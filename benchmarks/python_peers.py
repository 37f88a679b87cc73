"""Time to L1 error 1e-4 in one and two dimensions: fisherflow against py-pde, FiPy and fplanck.

usage: python_peers.py PATH_OF_FISHERFLOW

Each peer runs on about the coarsest grid and steps that meet the target, in capped time.
Imports are not timed. Our time is the result's compute_seconds, with only the tolerance given.
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fipy
import fplanck
import h5py
import numpy as np
import pde
from numpy.typing import NDArray
from scipy import constants, linalg

Array = NDArray[np.float64]

TARGET = 1e-4
CAP_SECONDS = 180.0


def gaussian(points: Array, mean: Array, variance: float) -> Array:
    squares = sum((x - m) ** 2 for x, m in zip(points, mean, strict=True))
    return np.asarray(np.exp(-squares / (2 * variance)) / (2 * np.pi * variance) ** (len(mean) / 2))


@dataclass(frozen=True)
class Case:
    """Equal, independent noise on each state, since fplanck takes no other."""

    name: str
    formulas: tuple[str, ...]
    drift: Callable[[Array], Array]
    noise: float
    mean: tuple[float, ...]
    variance: float
    end: float
    truth: Callable[["Case", Array], Array]
    centre: tuple[float, ...]  # Of the peers' box.
    half_width: float

    @property
    def diffusivity(self) -> float:
        return self.noise**2 / 2

    def start(self, points: Array) -> Array:
        return gaussian(points, np.array(self.mean), self.variance)

    def toml(self) -> str:
        identity = np.eye(len(self.mean))
        return f"""
            model.state = {["x", "y"][: len(self.mean)]}
            model.drift = {list(self.formulas)}
            model.noise = {(self.noise * identity).tolist()}
            initial.mean = {list(self.mean)}
            initial.covariance = {(self.variance * identity).tolist()}
            time = {{end = {self.end}, outputs = 1}}
            grid.tolerance = {TARGET}
        """


def spectral_truth(case: Case, points: Array) -> Array:
    """By Fourier collocation, on a period so long that the density never sees its seam."""
    count, period = 255, 7.0
    nodes = period * (np.arange(count) / count - 0.5)[np.newaxis]
    waves = 2j * np.pi * np.fft.fftfreq(count, period / count)
    slope = np.fft.ifft(waves[:, np.newaxis] * np.fft.fft(np.eye(count), axis=0), axis=0).real
    generator = case.diffusivity * slope @ slope - slope * case.drift(nodes)
    modes = np.fft.fft(linalg.expm(case.end * generator) @ case.start(nodes)) / count
    values = (np.exp(np.outer(points[0] + period / 2, waves)) @ modes).real
    return np.where(np.abs(points[0]) < period / 2, values, 0.0)


def spiral_truth(case: Case, points: Array) -> Array:
    mean = linalg.expm(case.end * case.drift(np.eye(2))) @ case.mean
    excess = (case.variance - case.diffusivity) * np.exp(-2 * case.end)
    return gaussian(points, mean, case.diffusivity + excess)


WELL = Case(
    name="double well, 1-D",
    formulas=("x - x^3",),
    drift=lambda x: x - x**3,
    noise=0.7,
    mean=(0.3,),
    variance=0.09,
    end=2.0,
    truth=spectral_truth,
    centre=(0.0,),
    half_width=2.1,
)
SPIRAL = Case(
    name="damped rotation, 2-D",
    formulas=("y - x", "-x - y"),
    drift=lambda p: np.array([p[1] - p[0], -p[0] - p[1]]),
    noise=1.0,
    mean=(1.0, 0.0),
    variance=0.2,
    end=1.0,
    truth=spiral_truth,
    centre=(0.25, -0.3),
    half_width=3.2,
)


@dataclass(frozen=True)
class Run:
    points: Array
    density: Array
    seconds: float
    compile_seconds: float = 0.0


def run_py_pde(case: Case, cells: int, steps: int) -> Run:
    """Explicit Euler steps, compiled by Numba. The compilation is timed apart."""
    reach = 1.1 * case.half_width  # Its edges absorb, so they must lie further out.
    grid = pde.CartesianGrid([(c - reach, c + reach) for c in case.centre], cells)
    points = np.moveaxis(grid.cell_coords, -1, 0)
    field = pde.ScalarField(grid, case.start(points))
    drift = {f"f{i}": pde.ScalarField(grid, f) for i, f in enumerate(case.drift(points))}
    transport = "".join(f" - d_d{axis}(f{i} * p)" for i, axis in enumerate(grid.axes))
    equation = pde.PDE(
        {"p": f"{case.diffusivity} * laplace(p){transport}"}, bc={"value": 0}, consts=drift
    )
    step = case.end / steps
    begin = time.perf_counter()
    stepper = pde.EulerSolver(equation, backend="numba", adaptive=False).make_stepper(field, step)
    stepper(field.copy(), 0.0, step)
    compiled = time.perf_counter()
    stepper(field, 0.0, case.end - step / 4)  # So that rounding adds no step.
    return Run(points, field.data, time.perf_counter() - compiled, compiled - begin)


def run_fipy(case: Case, cells: int, steps: int) -> Run:
    """Central differences and Crank-Nicolson, as an implicit half step that is extrapolated."""
    begin = time.perf_counter()
    width = 2 * case.half_width / cells
    flat = len(case.mean) == 1
    mesh = fipy.Grid1D(dx=width, nx=cells) if flat else fipy.Grid2D(width, width, cells, cells)
    corner = np.array(case.centre)[:, np.newaxis] - case.half_width
    points = mesh.cellCenters.value + corner
    p = fipy.CellVariable(mesh=mesh, value=case.start(points))
    drift = fipy.FaceVariable(mesh=mesh, rank=1, value=case.drift(mesh.faceCenters.value + corner))
    transport = fipy.CentralDifferenceConvectionTerm(drift)
    equation = fipy.TransientTerm() + transport == fipy.DiffusionTerm(case.diffusivity)
    solver = (fipy.LinearLUSolver if flat else fipy.LinearBicgstabSolver)(tolerance=1e-7)
    for _ in range(steps):
        before = p.value.copy()
        equation.solve(p, dt=case.end / steps / 2, solver=solver)
        p.setValue(2 * p.value - before)
    return Run(points, p.value, time.perf_counter() - begin)


def run_fplanck(case: Case, cells: int, _steps: int) -> Run:
    """A master equation and SciPy's matrix exponential."""
    vars(np).setdefault("product", np.prod)  # fplanck predates NumPy 2.

    def moved(axes: tuple[Any, ...]) -> Array:
        return np.array([x + c for x, c in zip(axes, case.centre, strict=True)])

    begin = time.perf_counter()
    solver = fplanck.fokker_planck(
        temperature=case.diffusivity / constants.k,
        drag=1.0,
        extent=[2 * case.half_width] * len(case.mean),
        resolution=2 * case.half_width / cells * (1 + 1e-12),
        force=lambda *axes: case.drift(moved(axes)),
    )
    density = solver.propagate(lambda *axes: case.start(moved(axes)), case.end, normalize=False)
    return Run(moved(solver.grid), density, time.perf_counter() - begin)


@dataclass(frozen=True)
class Peer:
    name: str
    case: Case
    solve: Callable[[Case, int, int], Run]
    cells: int  # On each axis.
    steps: int = 0


PEERS = (
    Peer("py-pde", WELL, run_py_pde, 300, 4300),
    Peer("FiPy", WELL, run_fipy, 1200, 37),
    Peer("fplanck", WELL, run_fplanck, 322),
    Peer("py-pde", SPIRAL, run_py_pde, 366, 5500),
    Peer("FiPy", SPIRAL, run_fipy, 388, 82),
    Peer("fplanck", SPIRAL, run_fplanck, 210),
)


def measure_peer(peer: Peer) -> tuple[float, float, float]:
    """The error, the best time and the time spent compiling."""
    runs = [peer.solve(peer.case, peer.cells, peer.steps)]
    while sum(run.seconds + run.compile_seconds for run in runs) < 1.0:
        runs.append(peer.solve(peer.case, peer.cells, peer.steps))
    volume = (np.ptp(runs[0].points[0]) / (peer.cells - 1)) ** len(peer.case.mean)
    error = volume * np.abs(runs[0].density - peer.case.truth(peer.case, runs[0].points)).sum()
    return float(error), min(run.seconds for run in runs), runs[0].compile_seconds


def measure_fisherflow(program: str, case: Case) -> tuple[float, float]:
    """The error and the best time."""
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "case.toml"), Path(folder, "result.h5")
        source.write_text(case.toml())
        times = []
        for _ in range(10):
            command = [program, "solve", str(source), "-o", str(result), "--overwrite"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            with h5py.File(result) as file:
                grid = file["grid"]
                times.append(grid.attrs["compute_seconds"].item())
                axes = [grid[f"axis_{name}"][:] for name in "xy"[: len(case.mean)]]
                truth = case.truth(case, np.array(np.meshgrid(*axes, indexing="ij")))
                error = np.sum(grid["weights"][:] * np.abs(grid["density"][-1] - truth))
    return float(error), min(times)


def stop_peer(*_: object) -> None:
    raise TimeoutError


def compare(program: str, case: Case) -> bool:
    """Prints one case's table, and tells whether all who finished met the target."""
    error, ours = measure_fisherflow(program, case)
    errors = [error]
    print(f"{case.name:<32}{'L1 error':>10}{'ms':>12}{'our speed-up':>14}")
    print(f"{'fisherflow':<32}{error:>10.1e}{1e3 * ours:>12.2f}")
    for peer in PEERS:
        if peer.case is not case:
            continue
        label = f"{peer.name}, {peer.cells} cells an axis"
        signal.setitimer(signal.ITIMER_REAL, CAP_SECONDS)
        try:
            error, seconds, compiling = measure_peer(peer)
        except TimeoutError:
            print(f"{label:<32} capped; with any compilation, over {CAP_SECONDS / ours:.0f}")
            continue
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        errors.append(error)
        print(f"{label:<32}{error:>10.1e}{1e3 * seconds:>12.2f}{seconds / ours:>14.0f}")
        if compiling:
            total = seconds + compiling
            print(f"{'  with its compilation':<42}{1e3 * total:>12.2f}{total / ours:>14.0f}")
    return max(errors) <= TARGET


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, stop_peer)
    accurate = [compare(sys.argv[1], case) for case in (WELL, SPIRAL)]
    sys.exit(0 if all(accurate) else 1)
