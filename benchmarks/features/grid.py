"""`solve` beside what an expert would write with SciPy, on models with exact densities.

Each reference is given a box that suits the answer, and about the fewest points that meet the
tolerance. It neither searches for them nor estimates its error, as `solve` does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
from harness import Bench, Comparison, Growth, Row, Run, require
from numpy.typing import NDArray
from scipy import integrate, linalg, sparse, special, stats
from scipy.sparse import linalg as sparse_linalg

Array = NDArray[np.float64]
Size = Literal["small", "large"]
Density = Callable[[Array], Array]  # Of points, with the states along the first axis.

NAMES = ["x", "y", "z"]
# Central differences of order 8.
FIRST = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / 840
SECOND = np.array([-9, 128, -1008, 8064, -14350, 8064, -1008, 128, -9]) / 5040
OUTPUTS = 20


def case(drift: Sequence[str], noise: Sequence[float], start: str, end: float) -> str:
    return f"""
        model.state = {NAMES[: len(drift)]}
        model.drift = {list(drift)}
        model.noise = {np.diag(noise).tolist()}
        initial = {{{start}}}
        time.end = {end}
    """


def solve(bench: Bench, text: str, truth: Density, tolerance: float, *settings: str) -> Run:
    run = bench.run("solve", text, f"grid.tolerance={tolerance}", *settings)
    weights = run["grid/weights"]
    axes = [run[f"grid/axis_{name}"] for name in NAMES[: weights.ndim]]
    exact = truth(np.array(np.meshgrid(*axes, indexing="ij")))
    error = np.sum(weights * np.abs(run["grid/density"][-1] - exact))
    require(error < tolerance, f"solve errs by {error:.1e}")
    return run


class Mesh:
    """Equal cells, with the Fokker-Planck operator as a sparse matrix."""

    def __init__(self, *axes: tuple[float, float, int]) -> None:
        self.axes = [np.linspace(*axis) for axis in axes]
        self.points = np.array(np.meshgrid(*self.axes, indexing="ij")).reshape(len(axes), -1)
        self.volume = float(np.prod([axis[1] - axis[0] for axis in self.axes]))

    def derivative(self, state: int, order: int) -> Any:
        factors = [sparse.identity(len(axis)) for axis in self.axes]
        axis = self.axes[state]
        taps = (FIRST, SECOND)[order - 1] / (axis[1] - axis[0]) ** order
        factors[state] = sparse.diags(taps, range(-4, 5), shape=(len(axis), len(axis)))
        return reduce(sparse.kron, factors).tocsr()

    def operator(self, drift: Array, noise: Sequence[float]) -> Any:
        return sum(
            sigma**2 / 2 * self.derivative(i, 2) - self.derivative(i, 1) @ sparse.diags(drift[i])
            for i, sigma in enumerate(noise)
        )

    def check(self, density: Array, truth: Density, tolerance: float) -> None:
        error = self.volume * np.abs(density - truth(self.points)).sum()
        require(error < tolerance, f"the reference errs by {error:.1e}")


def time_reference(
    bench: Bench, mesh: Mesh, work: Callable[[], Array], truth: Density, tolerance: float
) -> float:
    return bench.time(lambda: mesh.check(work(), truth, tolerance))


def gaussian(mean: Array, covariance: Array) -> Density:
    law = stats.multivariate_normal(mean, covariance)
    return lambda points: np.asarray(law.pdf(np.moveaxis(points, 0, -1)))


@dataclass(frozen=True)
class Linear:
    """dX = matrix X dt + diag(noise) dW from N(mean, variance I)."""

    matrix: list[list[float]]
    noise: list[float]
    mean: list[float]
    variance: float
    end: float

    def text(self) -> str:
        drift = [
            " + ".join(f"({a})*{x}" for a, x in zip(row, NAMES, strict=False))
            for row in self.matrix
        ]
        covariance = (self.variance * np.eye(len(drift))).tolist()
        return case(drift, self.noise, f"mean = {self.mean}, covariance = {covariance}", self.end)

    def density(self, t: float) -> Density:
        """By Van Loan's block exponential."""
        a, d = np.array(self.matrix), len(self.matrix)
        block = linalg.expm(t * np.block([[-a, np.diag(self.noise) ** 2], [0 * a, a.T]]))
        flow = block[d:, d:].T
        return gaussian(flow @ self.mean, flow @ block[:d, d:] + self.variance * flow @ flow.T)


SPIRAL = Linear([[-0.6, 1.3], [-0.8, -0.4]], [0.7, 0.9], [1.2, -0.4], 0.15, 2.5)
TRACK = Linear([[0, 1], [0, -0.05]], [0, 0.6], [0, 6], 0.25, 6)
CASCADE = Linear(
    [[-0.9, 0.5, 0], [0, -0.7, 0.6], [-0.3, 0, -1.1]], [0.8, 0.7, 0.9], [1, 0, -0.5], 0.2, 1.5
)


def linear(
    bench: Bench, feature: str, size: Size, model: Linear, mesh: Mesh, tolerance: float
) -> Row:
    def reference() -> Array:
        operator = mesh.operator(np.array(model.matrix) @ mesh.points, model.noise)
        start = model.density(0)(mesh.points)
        return np.asarray(
            sparse_linalg.expm_multiply(operator, start, 0, model.end, OUTPUTS + 1)[-1]
        )

    truth = model.density(model.end)
    ours = solve(bench, model.text(), truth, tolerance).cost
    seconds = time_reference(bench, mesh, reference, truth, tolerance)
    return Comparison(feature, size, ours, "order 8, expm_multiply", seconds)


def benes(bench: Bench) -> Row:
    """With the drift tanh(x), a point at 0 becomes two Gaussians that move apart."""

    def density(t: float) -> Density:
        return lambda p: np.asarray(
            np.cosh(p[0]) * np.exp(-t / 2) * stats.norm.pdf(p[0], 0, t**0.5)
        )

    mesh = Mesh((-13, 13, 90))

    def reference() -> Array:
        step = linalg.expm(3 / OUTPUTS * mesh.operator(np.tanh(mesh.points), [1]).toarray())
        return reduce(lambda p, _: step @ p, range(OUTPUTS), density(0.5)(mesh.points))

    text = case(["tanh(x)"], [1], "density = 'cosh(x)*exp(-x^2)'", 3)
    ours = solve(bench, text, density(3.5), 1e-6).cost
    seconds = time_reference(bench, mesh, reference, density(3.5), 1e-6)
    return Comparison("solve, 1 state", "small", ours, "order 8, dense expm", seconds)


def forced(bench: Bench) -> Row:
    """A stiff spring whose anchor swings over 30 widths of the density."""
    rate, end = 200, 3
    mesh = Mesh((-1.1, 1.1, 240))
    mean = 0.8 * rate * (rate * np.sin(2 * end) - 2 * np.cos(2 * end)) / (rate**2 + 4)
    truth = gaussian(np.array([mean]), np.array([[0.5 / rate]]))

    def reference() -> Array:
        still = mesh.operator(-rate * mesh.points, [1])
        push = -0.8 * rate * mesh.derivative(0, 1)
        start = gaussian(np.zeros(1), np.array([[0.5 / rate]]))(mesh.points)
        return np.asarray(
            integrate.odeint(
                lambda p, t: still @ p + np.sin(2 * t) * (push @ p),
                start,
                np.linspace(0, end, OUTPUTS + 1),
                ml=4,
                mu=4,
                rtol=1e-7,
                atol=1e-7,
                mxstep=10**6,
            )[-1]
        )

    text = case(
        [f"{rate}*(0.8*sin(2*t) - x)"], [1], f"mean = [0], covariance = [[{0.5 / rate}]]", end
    )
    ours = solve(bench, text, truth, 1e-6).cost
    seconds = time_reference(bench, mesh, reference, truth, 1e-6)
    return Comparison("solve, stiff and forced", "large", ours, "order 8, banded LSODA", seconds)


def friction(bench: Bench) -> Row:
    """The drift -sign(x), from 0. The reference has a node on the jump, and fitted fluxes."""
    end = 2
    mesh = Mesh((-7, 7, 2801))

    def truth(points: Array) -> Array:
        x = np.abs(points[0])
        return np.asarray(
            stats.norm.pdf(x + end, 0, end**0.5)
            + np.exp(-2 * x) * special.ndtr((end - x) / end**0.5)
        )

    def reference() -> Array:
        x, cell = mesh.points[0], mesh.volume
        root = np.exp(-np.abs(x))  # Of the stationary density, which makes the operator symmetric.
        link = 0.5 / (cell * np.sinh(cell))
        outflow = link * (np.append(root[1:], 0) + np.append(0, root[:-1])) / root
        rates, modes = linalg.eigh_tridiagonal(
            outflow, np.full(len(x) - 1, -link), select="v", select_range=(-1, 15 * OUTPUTS / end)
        )
        return np.asarray(root * (modes @ (np.exp(-end * rates) * modes[len(x) // 2])) / cell)

    ours = solve(bench, case(["-sign(x)"], [1], "point = [0]", end), truth, 1e-5).cost
    seconds = time_reference(bench, mesh, reference, truth, 1e-5)
    return Comparison(
        "solve, drift with a jump", "small", ours, "finite volumes, eigenvectors", seconds
    )


def stationary(bench: Bench, size: Size, mesh: Mesh, tolerance: float) -> Row:
    """Down the potential x^4/4 - x^2/2 + (y^2 + z^2)/2, and around it."""
    d = len(mesh.axes)
    noise = [2**0.5] * d
    normaliser = integrate.quad(lambda x: np.exp(x**2 / 2 - x**4 / 4), -9, 9)[0] * (2 * np.pi) ** (
        (d - 1) / 2
    )

    def truth(p: Array) -> Array:
        return np.asarray(
            np.exp(p[0] ** 2 / 2 - p[0] ** 4 / 4 - (p[1:] ** 2).sum(0) / 2) / normaliser
        )

    def reference() -> Array:
        x, y, *z = mesh.points
        drift = np.array([x - x**3 + y / 2, (x - x**3) / 2 - y, *np.negative(z)])
        operator = mesh.operator(drift, noise).tocsc()
        guess = np.exp(-(mesh.points**2).sum(0))
        if d == 2:
            density = sparse_linalg.spsolve(operator, guess)
        else:
            guess /= guess.sum()
            pinned = sparse_linalg.LinearOperator(
                operator.shape, lambda p: operator @ p - guess * p.sum()
            )
            density = sparse_linalg.bicgstab(pinned, -guess, guess, rtol=tolerance / 10)[0]
        return np.asarray(density / (mesh.volume * density.sum()))

    drift = ["x - x^3 + y/2", "(x - x^3)/2 - y", "-z"][:d]
    text = case(drift, noise, f"mean = {[0] * d}, covariance = {np.eye(d).tolist()}", np.inf)
    ours = solve(bench, text, truth, tolerance).cost
    seconds = time_reference(bench, mesh, reference, truth, tolerance)
    method = "order 8, SuperLU" if d == 2 else "order 8, BiCGStab"
    return Comparison(f"stationary density, {d} states", size, ours, method, seconds)


def modes(bench: Bench) -> Row:
    """The rates of a linear model are sums of its matrix's; here the least are 0.5, 0.8 and 1."""
    model = Linear([[-0.5, 0.4], [0, -0.8]], [0.7, 0.9], [0, 0], 0.3, np.inf)
    mesh = Mesh((-5.4, 5.4, 42), (-4.6, 4.6, 42))

    def check(rates: Array) -> None:
        require(np.allclose(rates, [0.5, 0.8, 1], rtol=3e-5, atol=0), f"the rates are {rates}")

    def reference() -> None:
        operator = mesh.operator(np.array(model.matrix) @ mesh.points, model.noise).tocsc()
        check(np.sort(-sparse_linalg.eigs(operator.T, 4, sigma=0.01)[0].real)[1:])

    run = bench.run("solve", model.text(), "grid.modes=3")
    check(run["grid/decay_rate"])
    return Comparison(
        "modes, 2 states", "small", run.cost, "order 8, ARPACK", bench.time(reference)
    )


def exit_time(bench: Bench) -> Row:
    """The mean time to climb a barrier, which is a double integral."""

    def reference() -> float:
        x = np.linspace(-2.5, 0.5, 601)
        weight = np.exp((x**2 / 2 - x**4 / 4) / 0.045)
        inner = integrate.cumulative_simpson(weight, x=x, initial=0)
        return float(integrate.simpson((inner / weight)[300:], x=x[300:]) / 0.045)

    walls = "domain.x = {upper = 0.5, boundary = 'absorbing'}"
    run = bench.run("solve", case(["x - x^3"], [0.3], "point = [-1]", np.inf) + walls)
    require(abs(run["grid/mean_exit_time"] / reference() - 1) < 3e-5, "the exit times differ")
    return Comparison(
        "exit time, 1 state", "small", run.cost, "Simpson's rule", bench.time(reference)
    )


def growth(bench: Bench) -> Iterator[Row]:
    def grown(quantity: str, usual: str, tenfold: str, needed: float = 10) -> Row:
        costs = (bench.run("solve", SPIRAL.text(), setting).cost for setting in (usual, tenfold))
        return Growth("solve, 2 states", quantity, *costs, needed=needed)

    def expectations(count: int) -> str:
        formulas = (f"e{k} = 'max(x + {k / count}*y, 0) + cos(x*y)'" for k in range(count))
        return f"expectations={{{', '.join(formulas)}}}"

    # Cells that are 3.2 times as small take that many times the terms.
    yield grown("points, from 120 x 120", "grid.points=[120,120]", "grid.points=[380,380]", 32)
    yield grown("output times, from 100", "time.outputs=100", "time.outputs=1000")
    yield grown("expectations, from 10", expectations(10), expectations(100))


def measure(bench: Bench) -> Iterator[Row]:
    yield benes(bench)
    yield friction(bench)
    yield forced(bench)
    yield linear(
        bench, "solve, 2 states", "small", SPIRAL, Mesh((-4.9, 4.5, 64), (-4.7, 4.5, 60)), 1e-6
    )
    yield linear(
        bench,
        "solve, 2 states, travelling",
        "large",
        TRACK,
        Mesh((-3, 54, 440), (-1.5, 10.5, 80)),
        1e-4,
    )
    yield linear(
        bench,
        "solve, 3 states",
        "large",
        CASCADE,
        Mesh((-2.9, 3.3, 26), (-2.9, 2.7, 26), (-3, 2.6, 26)),
        1e-4,
    )
    yield exit_time(bench)
    yield stationary(bench, "small", Mesh((-3.2, 3.2, 66), (-5.7, 5.7, 60)), 1e-6)
    yield stationary(bench, "large", Mesh((-3, 3, 40), (-4.8, 4.8, 34), (-4.8, 4.8, 30)), 1e-4)
    yield modes(bench)
    yield from growth(bench)
