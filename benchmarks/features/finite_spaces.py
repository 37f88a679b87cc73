"""`flow` and master equations beside SciPy and NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import Bench, Comparison, Growth, Row, require
from numpy.typing import NDArray
from scipy import integrate, linalg, sparse, special
from scipy.sparse.linalg import expm_multiply

Array = NDArray[Any]
SIZES = ("small", "large")
OUTPUTS = 21


def flows(bench: Bench, random: np.random.Generator) -> Iterator[Row]:
    def case(start: Array, h: Array, kind: str) -> str:
        return (
            f"[flow]\nkind = '{kind}'\nstart = {start.tolist()}\nfunctional = 'entropy - 2*e^2'\n"
            f"sums = {{ e = 'q*h' }}\nvalues = {{ h = {h.tolist()} }}\n[time]\nend = 1.5"
        )

    times = np.linspace(0, 1.5, OUTPUTS)
    for size, count in zip(SIZES, (8, 30_000), strict=True):
        start, h = random.dirichlet(np.full(count, 30.0)), random.integers(-20, 50, count) / 100

        def gradient(q: Array, h: Array = h) -> Array:
            slopes = -np.log(q) - 4 * (q @ h) * h
            return np.asarray(slopes - q @ slopes)

        def solve(rate: Any, y: Array) -> Array:
            done = integrate.solve_ivp(rate, (0, 1.5), y, "DOP853", times, rtol=1e-11, atol=1e-13)
            return np.asarray(done.y[:, -1])

        def rise(start: Array = start) -> Array:
            logs = solve(lambda _, u: gradient(special.softmax(u)), np.log(start))
            return np.asarray(special.softmax(logs))

        def swing(start: Array = start) -> Array:
            def rate(_: float, y: Array) -> Array:
                r, v = np.split(y, 2)
                return np.r_[v, r * (gradient(r * r) / 2 - v @ v)]

            return solve(rate, np.r_[np.sqrt(start), 0 * start])[: len(start)] ** 2

        for kind, reference in (("gradient", rise), ("lagrangian", swing)):
            run = bench.run("flow", case(start, h, kind))
            require(np.abs(run["flow/path"][-1] - reference()).sum() < 1e-8, f"{kind}: differs")
            yield Comparison(
                f"flow, {kind}", size, run.cost, "SciPy's DOP853", bench.time(reference)
            )
    few = bench.run("flow", case(start[:3000] / start[:3000].sum(), h[:3000], kind))
    yield Growth("flow, lagrangian", "points, from 3000", few.cost, run.cost)


def spin_values(count: int) -> Array:
    """A row for each spin, and a column for each state."""
    return 1.0 - 2 * (np.arange(2**count) >> np.arange(count)[:, None] & 1)


def hadamard(values: Array) -> Array:
    """By products with dense blocks, which BLAS does faster than NumPy does butterflies."""
    bits = len(values).bit_length() - 1
    for done in range(0, bits, 5):
        block = linalg.hadamard(2 ** min(5, bits - done), float)
        values = (values.reshape(len(block), -1).T @ block).ravel()
    return values


def couplings(count: int, random: np.random.Generator) -> tuple[Array, str]:
    """A ladder with random couplings: their symmetric matrix, and the sum over its edges."""
    upper = np.diag(random.normal(0, 0.4, count - 1), 1) + np.diag(
        random.normal(0, 0.2, count - 2), 2
    )
    terms = [f"({upper[i, j]})*x{i + 1}*x{j + 1}" for i, j in np.argwhere(upper)]
    return upper + upper.T, " + ".join(terms)


def graphs(bench: Bench, random: np.random.Generator) -> Iterator[Row]:
    for size, count in zip(SIZES, (6, 20), strict=True):
        pulls = random.uniform(-0.7, 0.7, count)
        text = "[graph.x0]\nmean = 0.2\n"
        text += "".join(
            f"[graph.x{i}]\nmean = '0.2 + {pulls[i]}*x{i - 1}'\n" for i in range(1, count)
        )

        def coordinates(pulls: Array = pulls) -> tuple[Array, Array]:
            law = np.array([0.6, 0.4])
            for pull in pulls[1:]:
                mean = 0.2 + pull * np.repeat([1, -1], len(law) // 2)
                law = np.r_[law * (1 + mean), law * (1 - mean)] / 2
            return hadamard(law), hadamard(np.log(law)) / len(law)

        run = bench.run("flow", text)
        require(np.allclose(run["graph/theta"], coordinates()[1], atol=1e-12), "graph: differs")
        yield Comparison(
            "flow, graph", size, run.cost, "NumPy, with no files", bench.time(coordinates)
        )


def mean_field(j: Array, start: Array, end: float) -> Array:
    """The means under the ascent of independent spins."""
    done = integrate.solve_ivp(
        lambda _, u: j @ np.tanh(u), (0, end), start, "DOP853", rtol=1e-11, atol=1e-12
    )
    return np.asarray(np.tanh(done.y[:, -1]))


def ascents(bench: Bench, random: np.random.Generator) -> Iterator[Row]:
    def case(count: int, keys: str) -> tuple[Array, Array, str]:
        (j, objective), start = couplings(count, random), random.normal(0, 0.3, count)
        weight = " + ".join(f"({value})*x{i + 1}" for i, value in enumerate(start))
        text = f"[spins]\ncount = {count}\nlog_weight = '{weight}'\n"
        return j, start, text + f"[ascent]\nobjective = '{objective}'\n{keys}\n[time]\nend = 2"

    for size, count in zip(SIZES, (8, 20), strict=True):
        j, start, text = case(count, "samples = 0")

        def tilt(j: Array = j, start: Array = start) -> Array:
            x = spin_values(len(j))
            logs, objective = start @ x, (x * (j @ x)).sum(0) / 2
            times = np.linspace(0, 2, OUTPUTS)
            return np.array([x @ special.softmax(logs + t * objective) for t in times])

        run = bench.run("flow", text)
        require(np.allclose(run["ascent/mean"], tilt(), atol=1e-10), "ascent: differs")
        yield Comparison("flow, ascent among all laws", size, run.cost, "NumPy", bench.time(tilt))
    for size, count, keys, tolerance in (
        ("small", 8, "order = 1", 1e-8),
        ("large", 20, "order = 1\nsamples = 0", 1e-8),
        ("large", 1000, "", 0.05),
    ):
        j, start, text = case(count, keys)
        run, thin = bench.run("flow", text), sparse.csr_array(j)
        miss = np.abs(run["ascent/mean"][-1] - mean_field(thin, start, 2)).mean()
        require(miss < tolerance, "ascent of independent spins: differs")
        seconds = bench.time(lambda thin=thin, start=start: mean_field(thin, start, 2))
        feature = f"flow, ascent of {count} independent spins"
        yield Comparison(feature, size, run.cost, "the mean-field equations by DOP853", seconds)
    usual, tenfold = (
        bench.run("flow", case(n, "order = 2\nsamples = 2000")[2]).cost for n in (50, 500)
    )
    yield Growth("flow, ascent by sampling", "spins, from 50", usual, tenfold)


def glauber_generator(j: Array) -> Any:
    count, x = len(j), spin_values(len(j))
    inflows, states = special.expit(2 * x * (j @ x)), np.arange(2**count)
    columns = np.c_[states, states[:, None] ^ 1 << np.arange(count)]
    rates = np.c_[inflows.sum(0) - count, inflows.T]
    return sparse.csr_array((rates.ravel(), columns.ravel(), np.arange(2**count + 1) * (count + 1)))


def masters(bench: Bench, random: np.random.Generator) -> Iterator[Row]:
    """Ours also projects on two families, and scores them at each output."""
    peer = "SciPy's expm_multiply, for the full law alone"
    for size, count in zip(SIZES, (9, 18), strict=True):
        j, exponent = couplings(count, random)
        weight = " + ".join(f"0.4*x{i + 1}" for i in range(count))
        text = f"[spins]\ncount = {count}\nlog_weight = '{weight}'\n"
        text += f"[master]\nexponent = '{exponent}'\n[time]\nend = 1.5\n"

        def evolve(j: Array = j) -> Array:
            start = special.softmax(0.4 * spin_values(len(j)).sum(0))
            return np.asarray(expm_multiply(glauber_generator(j), start, 0, 1.5, OUTPUTS)[-1])

        run = bench.run("study", text)
        require(np.abs(run["grid/density"][-1] - evolve()).sum() < 1e-11, "Glauber: differs")
        yield Comparison("study, Glauber's dynamics", size, run.cost, peer, bench.time(evolve))
    j, exponent = couplings(14, random)
    text = f"[spins]\ncount = 14\n[master]\nexponent = '{exponent}'\n[time]\nend = 1.5\noutputs = "
    usual, tenfold = (bench.run("study", text + str(n)).cost for n in (40, 400))
    yield Growth("study, Glauber's dynamics", "output times, from 40", usual, tenfold)

    for size, count in zip(SIZES, (100, 20_000), strict=True):
        states = np.arange(count)
        rows = np.concatenate(
            [
                np.c_[states, (states + hop) % count, random.uniform(0.5, 3, count)]
                for hop in (1, 7, 30)
            ]
        )
        np.savetxt(
            bench.folder / "rates.csv", rows, "%.17g", ",", header="from,to,rate", comments=""
        )

        def hop(count: int = count) -> Array:
            source, target, rate = np.loadtxt(
                bench.folder / "rates.csv", delimiter=",", skiprows=1
            ).T
            jumps = sparse.csr_array((rate, (target.astype(int), source.astype(int))))
            generator = jumps - sparse.diags_array(jumps.sum(0))
            return np.asarray(
                expm_multiply(generator, np.full(count, 1 / count), 0, 8, OUTPUTS)[-1]
            )

        run = bench.run("study", "[master]\nrates = 'rates.csv'\n[time]\nend = 8")
        require(np.abs(run["grid/density"][-1] - hop()).sum() < 1e-11, "rate matrix: differs")
        yield Comparison("study, a rate matrix", size, run.cost, peer, bench.time(hop))


def measure(bench: Bench) -> Iterator[Row]:
    for seed, part in enumerate((flows, graphs, ascents, masters), 51):
        yield from part(bench, np.random.default_rng(seed))
