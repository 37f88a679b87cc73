"""`geodesic` beside SciPy's solvers and closed forms in NumPy."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Bench, Comparison, Growth, Row, Run, require
from numpy.typing import NDArray
from scipy import integrate, optimize, special

Array = NDArray[Any]
SIZES = ("small", "large")


def geodesic(bench: Bench, text: str) -> Run:
    return bench.run("geodesic", "[geodesic]\n" + text)


def between(start: Array, end: Array) -> str:
    return f"from = {start.tolist()}\nto = {end.tolist()}\n"


def compare(
    bench: Bench,
    title: tuple[str, Any, str],
    text: str,
    reference: Callable[[], Any],
    tolerance: float = 1e-7,
) -> Comparison:
    """`title` is the feature, the size and the reference's name. The reference gives distances."""
    run = geodesic(bench, text)
    found = run["geodesic/distances" if "file =" in text else "geodesic/distance"]
    require(np.allclose(found, reference(), rtol=tolerance, atol=tolerance), f"{title}: differs")
    return Comparison(f"geodesic, {title[0]}", title[1], run.cost, title[2], bench.time(reference))


def dirichlet_distance(start: Array, end: Array) -> float:
    """By collocation in the logarithms of the concentrations."""
    size = len(start)

    def rate(_: Array, y: Array) -> Array:
        a, w = np.exp(y[:size]), y[size:]
        v, inverse = a * w, 1 / special.polygamma(1, a)
        force = special.polygamma(2, a.sum(0)) * v.sum(0) ** 2 - special.polygamma(2, a) * v**2
        plain = inverse * force / 2
        gap = 1 / special.polygamma(1, a.sum(0)) - inverse.sum(0)
        return np.r_[w, (plain + inverse * plain.sum(0) / gap) / a - w**2]

    times, ends = np.linspace(0, 1, 9), np.log([start, end])
    shift = (ends[1] - ends[0])[:, None]
    path = integrate.solve_bvp(
        rate,
        lambda first, last: np.r_[first[:size] - ends[0], last[:size] - ends[1]],
        times,
        np.r_[ends[0][:, None] + shift * times, shift + 0 * times],
        tol=1e-6,
    )
    v = start * path.y[size:, 0]
    square = special.polygamma(1, start) @ v**2 - special.polygamma(1, start.sum()) * v.sum() ** 2
    return float(np.sqrt(square))


def weibull_distance(start: Array, end: Array) -> float:
    """By collocation, on the metric's closed form in the logarithms of shape and scale."""
    cross = np.euler_gamma - 1
    own = cross**2 + np.pi**2 / 6

    def rate(_: Array, y: Array) -> Array:
        k, u, v = np.exp(y[0]), y[2], y[3]
        first, second = (k * v) ** 2, -cross * u**2 - 2 * k * u * v
        scale = own - cross**2
        return np.array(
            [u, v, (first - cross * second) / scale, (own * second - cross * first) / (k * scale)]
        )

    times, ends = np.linspace(0, 1, 9), np.log([start, end])
    shift = (ends[1] - ends[0])[:, None]
    path = integrate.solve_bvp(
        rate,
        lambda first, last: np.r_[first[:2] - ends[0], last[:2] - ends[1]],
        times,
        np.r_[ends[0][:, None] + shift * times, shift + 0 * times],
        tol=1e-6,
    )
    u, v = path.y[2, 0], start[0] * path.y[3, 0]
    return float(np.sqrt(own * u**2 + 2 * cross * u * v + v**2))


def alpha_length(start: Array, end: Array, power: float) -> float:
    """Of the normalised line in mass^(1/power), in the L^power metric."""
    first, slope = start ** (1 / power), end ** (1 / power) - start ** (1 / power)

    def speed(s: float) -> float:
        f = first + s * slope
        mass = f**power / (f**power).sum()
        score = power * slope / f
        return float(mass @ np.abs(score - mass @ score) ** power) ** (1 / power)

    return float(integrate.quad(speed, 0, 1, epsrel=1e-9)[0])


def lp_length(start: Array, end: Array, power: float) -> float:
    """Polygons of 16 and 32 segments on the sphere of L^power, by L-BFGS, and extrapolated."""
    ends = np.array([start, end]) ** (1 / power)

    def shortest(segments: int) -> float:
        def energy(inner: Array) -> tuple[float, Array]:
            z = inner.reshape(segments - 1, -1)
            norm = (np.abs(z) ** power).sum(1, keepdims=True) ** (1 / power)
            f = z / norm
            v = segments * np.diff(np.r_[ends[:1], f, ends[1:]], axis=0)
            tension = np.sign(v) * np.abs(v) ** (power - 1)
            pull = -power * np.diff(tension, axis=0)
            slope = (pull - (pull * f).sum(1, keepdims=True) * np.abs(f) ** (power - 1)) / norm
            return float((tension * v).sum()) / segments, slope.ravel()

        line = np.linspace(ends[0], ends[1], segments + 1)[1:-1].ravel()
        best = optimize.minimize(energy, line, jac=True, method="L-BFGS-B", tol=1e-10)
        return power * float(best.fun) ** (1 / power)

    return (4 * shortest(32) - shortest(16)) / 3


def deformed_length(start: Array, end: Array, q: float) -> float:
    """Along a line of q-Gaussians with the statistics x and x^2, on a fixed grid."""
    u = np.linspace(-12, 12, 385)
    x, volumes = np.sinh(u), np.cosh(u) * (u[1] - u[0])
    statistics = np.array([x, x**2])

    def speed(t: float) -> float:
        exponent = (start + t * (end - start)) @ statistics

        def density(psi: float) -> Array:
            return np.asarray((1 + (1 - q) * (exponent - psi)) ** (1 / (1 - q)))

        top = exponent.max()
        p = density(optimize.brentq(lambda psi: volumes @ density(psi) - 1, top - 2, top + 50))
        escort = volumes * p**q / (volumes @ p**q)
        change = (end - start) @ statistics
        return float(np.sqrt(escort @ (q * p ** (q - 1) * (change - escort @ change) ** 2)))

    return float(integrate.quad(speed, 0, 1, epsrel=1e-9)[0])


def table(bench: Bench, rows: Array) -> str:
    names = [f"c{k}" for k in range(rows.shape[1])]
    np.savetxt(bench.folder / "laws.csv", rows, "%.17g", ",", header=",".join(names), comments="")
    return f"file = 'laws.csv'\ncolumns = {names}\n"


def paths(bench: Bench, random: np.random.Generator) -> Iterator[Row]:
    for size, count in zip(SIZES, (3, 24), strict=True):
        a, b = random.uniform(0.4, 12, (2, count))
        text = "family = 'dirichlet'\n" + between(a, b)
        title = ("in a named family", size, "SciPy's solve_bvp")
        yield compare(bench, title, text, lambda a=a, b=b: dirichlet_distance(a, b))
    weibull = "density = 'x^(k - 1) * exp(-(x/s)^k)'\nvariables = { x = [0, inf] }\n"
    weibull += "coordinates = { k = [0, inf], s = [0, inf] }\n"
    for size, b in zip(SIZES, np.array([[1.9, 2.6], [7.0, 15.0]]), strict=True):
        a = np.array([0.8, 1.7])
        title = ("in a typed family", size, "solve_bvp, on a metric found by hand")
        text = weibull + between(a, b)
        yield compare(bench, title, text, lambda a=a, b=b: weibull_distance(a, b))
    for size, count in zip(SIZES, (12, 20_000), strict=True):
        a, b = random.dirichlet(np.full(count, 2.0), 2)
        text = "kind = 'alpha'\nalpha = 0.4\n" + between(a, b)
        title = ("alpha", size, "SciPy's quad, for the length alone")
        yield compare(bench, title, text, lambda a=a, b=b: alpha_length(a, b, 10 / 3))
    for size, count in zip(SIZES, (6, 600), strict=True):
        a, b = random.dirichlet(np.full(count, 2.0), 2)
        title = ("Lp", size, "L-BFGS on a polygon, for the length alone")
        text = "kind = 'lp'\np = 3\n" + between(a, b)
        yield compare(bench, title, text, lambda a=a, b=b: lp_length(a, b, 3), 1e-5)
    a, b = np.array([[0.3, -0.9], [1.1, -2.4]])
    text = "kind = 'deformed'\nq = 1.3\nstatistics = ['x', 'x^2']\n" + between(a, b)
    title = ("deformed", "small", "SciPy's quad and brentq, for the length alone")
    yield compare(bench, title, text, lambda: deformed_length(a, b, 1.3))

    def overlap() -> float:
        def total(power: float) -> float:
            def f(x: float) -> float:
                return float(np.exp(-power * (x * x - 2) ** 2) / (1 + x * x) ** (3 - 3 * power))

            return float(integrate.quad(f, -np.inf, np.inf, epsrel=1e-10)[0])

        return float(2 * np.arccos(total(0.5) / np.sqrt(total(0) * total(1))))

    text = "from = 'exp(-(x^2 - 2)^2)'\nto = '1/(1 + x^2)^3'\n"
    yield compare(bench, ("of densities", "small", "SciPy's quad"), text, overlap)

    a, b = random.dirichlet(np.full(20_000, 2.0), 2)
    usual, tenfold = (
        geodesic(bench, between(a[:n] / a[:n].sum(), b[:n] / b[:n].sum())).cost
        for n in (2000, None)
    )
    yield Growth("geodesic", "masses, from 2000", usual, tenfold)
    text = weibull + "from = [0.8, 1.7]\nto = [1.9, 2.6]\noutputs = "
    usual, tenfold = (geodesic(bench, text + str(n)).cost for n in (500, 5000))
    yield Growth("geodesic, in a typed family", "output times, from 500", usual, tenfold)


def matrices(bench: Bench, random: np.random.Generator) -> Iterator[Row]:
    for size, count in zip(SIZES, (100, 2000), strict=True):
        laws = random.dirichlet(np.full(100, 0.7), count)

        def on_sphere(laws: Array = laws) -> Array:
            roots = np.sqrt(laws)
            cosines = np.minimum(roots @ roots.T, 1)
            np.fill_diagonal(cosines, 1)
            return np.asarray(2 * np.arccos(cosines))

        title = ("distances between laws", size, "a matrix product in NumPy, with no files")
        yield compare(bench, title, table(bench, laws), on_sphere)
        m, s = random.normal(0, 5, count), random.lognormal(0, 1, count)

        def hyperbolic(m: Array = m, s: Array = s) -> Array:
            chords = np.subtract.outer(m, m) ** 2 / 2 + np.subtract.outer(s, s) ** 2
            return np.asarray(np.sqrt(8) * np.arcsinh(np.sqrt(chords / (4 * np.outer(s, s)))))

        title = ("distances between normal laws", size, "the closed form in NumPy, with no files")
        yield compare(bench, title, "family = 'normal'\n" + table(bench, np.c_[m, s]), hyperbolic)
    betas = random.uniform(0.4, 12, (127, 2))
    usual, tenfold = (
        geodesic(bench, "family = 'beta'\n" + table(bench, betas[:n])).cost for n in (40, 127)
    )
    yield Growth("geodesic, distances between beta laws", "pairs, from 780", usual, tenfold)


def measure(bench: Bench) -> Iterator[Row]:
    yield from paths(bench, np.random.default_rng(31))
    yield from matrices(bench, np.random.default_rng(32))
