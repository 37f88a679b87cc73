"""`fit` beside pandas' reader followed by NumPy or SciPy. Those give no standard errors."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from harness import Bench, Comparison, Growth, Row, require
from numpy.typing import NDArray
from scipy import optimize, special, stats

Array = NDArray[Any]
DEGREE = 6
BOUNDS = [-2, 4.5]


def normal(x: Array) -> Array:
    return np.r_[x.mean(0), np.cov(x.T, bias=True)[np.tril_indices(x.shape[1])]]


def gamma(x: Array) -> Array:
    shape, _, scale = stats.gamma.fit(x[:, 0], floc=0)
    return np.array([shape, shape * scale])


def student(x: Array) -> Array:
    """With exact gradients, which is many times faster than `stats.t.fit`."""

    def loss(theta: Array) -> tuple[float, Array]:
        s, nu = np.exp(theta[1:])
        z = (x[:, 0] - theta[0]) / s
        logs, pull = np.log1p(z * z / nu).mean(), (nu + 1) * z / (nu + z * z)
        spread = (pull * z).mean()
        halves = np.array([nu + 1, nu]) / 2
        value = np.diff(special.gammaln(halves))[0] + np.log(s * np.sqrt(nu)) + halves[0] * logs
        by_nu = (nu * (np.diff(special.digamma(halves))[0] + logs) + 1 - spread) / 2
        return value, np.array([-pull.mean() / s, 1 - spread, by_nu])

    start = [np.median(x[:999]), np.log(x[:999].std()), 1.0]
    best = optimize.minimize(loss, start, jac=True, method="BFGS", tol=1e-8).x
    return np.r_[best[0], np.exp(best[1:])]


def weibull(x: Array) -> Array:
    """The scale is eliminated by hand."""
    logs = np.log(x[:, 0])
    mean = logs.mean()
    k = optimize.brentq(lambda k: special.softmax(k * logs) @ logs - 1 / k - mean, 0.5, 8)
    return np.array([k, np.exp(k * logs).mean() ** (1 / k)])


def powers(x: Array, degree: int) -> Array:
    z = (x[:, 0] - x.mean()) / x.std()
    return np.asarray(np.polynomial.polynomial.polyvander(z, degree).mean(0))


def polynomial(x: Array) -> Array:
    """Newton's method on the moments, with one Gauss rule on the bounded range."""
    means = powers(x, DEGREE)[1:]
    nodes, weights = special.roots_legendre(100)
    z = (np.interp(nodes, [-1, 1], BOUNDS) - x.mean()) / x.std()
    grid, logs = np.polynomial.polynomial.polyvander(z, DEGREE)[:, 1:] - means, np.log(weights)

    def loss(theta: Array) -> tuple[float, Array]:
        return special.logsumexp(logs + grid @ theta), special.softmax(logs + grid @ theta) @ grid

    def hessian(theta: Array) -> Array:
        return np.cov(grid.T, aweights=special.softmax(logs + grid @ theta), bias=True)

    start = -0.5 * np.eye(DEGREE)[1]
    return np.asarray(
        optimize.minimize(loss, start, jac=True, hess=hessian, method="trust-exact", tol=1e-9).x
    )


def matched_polynomial(x: Array) -> Array:
    means, k = powers(x, 2 * DEGREE - 2), np.arange(1, DEGREE + 1)
    gram = np.outer(k, k) * means[np.add.outer(k, k) - 2]
    return np.linalg.solve(gram, -k * (k - 1) * means[k - 2])


def robust_normal(x: Array) -> Array:
    """The q-likelihood at q = 0.8, by reweighting."""
    mean, variance = x.mean(), x.var()
    while True:
        weights = np.exp(-0.1 * (x[:, 0] - mean) ** 2 / variance)
        mean, last = weights @ x[:, 0] / weights.sum(), variance
        variance = weights @ (x[:, 0] - mean) ** 2 / weights.sum()
        if abs(variance / last - 1) < 1e-9:
            return np.array([mean, np.sqrt(variance)])


def measure(bench: Bench) -> Iterator[Row]:
    random, most = np.random.default_rng(41), 1_000_000
    wells = np.where(random.random(most) < 0.35, -1.4, 0.9) + 3 * random.beta(3, 3, most)
    skewed = random.gamma(2.7, 3.1, most)
    typed = "density = 'x^(k - 1) * exp(-(x/s)^k)'\nvariables = { x = [0, inf] }\n"
    typed += "coordinates = { k = [0, inf], s = [0, inf] }\nstart = [1, 1]"
    sextic = f"family = 'polynomial'\ndegree = {DEGREE}\n"
    cases: list[tuple[str, Array, str, Callable[[Array], Array]]] = [
        (
            "normal in 5 variables",
            random.normal(size=(most // 5, 5)) @ random.random((5, 5)),
            "",
            normal,
        ),
        ("gamma", skewed, "family = 'gamma'", gamma),
        ("Student", 12 + 0.4 * random.standard_t(3.5, most), "family = 'student'", student),
        ("typed", skewed, typed, weibull),
        ("polynomial", wells, sextic + f"variables = {{ c0 = {BOUNDS} }}", polynomial),
        ("score matching", wells, sextic + "method = 'score-matching'", matched_polynomial),
        ("q-likelihood", skewed, "method = 'q-likelihood'\nq = 0.8", robust_normal),
    ]
    files: dict[tuple[int, int], str] = {}
    for name, samples, keys, estimator in cases:
        costs = []
        for size, share in (("small", 100), (None, 10), ("large", 1)):
            if size is None and name != "Student":
                continue
            rows = pd.DataFrame(samples[: len(samples) // share]).add_prefix("c")
            file = bench.folder / files.setdefault(
                (id(samples), share), f"samples_{len(files)}.csv"
            )
            if not file.exists():
                rows.to_csv(file, index=False, float_format="%.9g")
            run = bench.run("fit", f"[fit]\nfile = '{file.name}'\ncolumns = {list(rows)}\n{keys}")
            costs.append(run.cost)
            if size is None:
                continue

            def reference(file: Any = file, estimator: Any = estimator) -> Array:
                return np.asarray(estimator(pd.read_csv(file).to_numpy()))

            agree = np.allclose(run["fit/estimate"], reference(), rtol=1e-5, atol=1e-6)
            require(agree, f"fit, {name}: the estimates differ")
            yield Comparison(
                f"fit, {name}", size, run.cost, "pandas and SciPy", bench.time(reference)
            )
        if name == "Student":
            yield Growth("fit, Student", "samples, from 100,000", *costs[1:])
