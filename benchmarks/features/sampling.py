"""`sample` beside loops in Numba, each with a scheme that suits its model.

Both sides draw as many paths. The loop takes the fewest steps, from a doubling series, with which
it lands within three standard errors of the exact answer, and is not charged for that search.
"""

import math
from collections.abc import Callable, Iterator
from typing import Literal

import numba
import numpy as np
from harness import Bench, Comparison, Cost, Growth, Row, require
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.integrate import quad
from scipy.special import erfcx

Values = NDArray[np.float64]
Loop = Callable[[Generator, int, int], Values]

NEURON = """
model = { state = ["u"], drift = ["0.8 - u"], noise = [[0.6]] }
domain.u = { upper = 1, boundary = "absorbing" }
initial.point = [0]
time.end = 40
"""
NEURON_EXIT_TIME = math.sqrt(math.pi) * quad(lambda z: erfcx(-z), -0.8 / 0.6, 0.2 / 0.6)[0]

# The second case of Andersen's tests has a Feller ratio of 0.03.
HESTON = """
initial.point = [0, 0.04]
time.end = 15
expectations.put = "max(1 - exp(x), 0)"
[model]
state = ["x", "v"]
drift = ["-v/2", "0.3*(0.04 - v)"]
noise = [["sqrt(v)", 0], [0, "0.9*sqrt(v)"]]
correlation = [[1, -0.5], [-0.5, 1]]
"""
HESTON_PUT, FIRST_HESTON_PUT = 0.16649223, 0.04662406  # At 15 and 0.75, by Fourier inversion.

BEADS = 12


def chain_case() -> str:
    """Beads on springs with a cubic force, between two fixed ends."""
    names = ["0", *(f"x{i}" for i in range(BEADS)), "0"]
    pulls = [f"({b} - {a}) + ({b} - {a})^3" for a, b in zip(names, names[1:], strict=False)]
    drift = [f"{after} - ({before})" for before, after in zip(pulls, pulls[1:], strict=False)]
    virial = " + ".join(f"{x}*({f})" for x, f in zip(names[1:], drift, strict=False))
    return f"""
    model = {{ state = {names[1:-1]}, drift = {drift}, noise = {np.eye(BEADS).tolist()} }}
    initial.point = {[0] * BEADS}
    time.end = 30
    expectations.virial = "{virial}"
    """


@numba.njit(fastmath=True)
def neuron_loop(random: Generator, paths: int, steps: int) -> Values:
    """Heun's method, with the Brownian bridge's test for a crossing inside each step."""
    h = 40.0 / steps
    times = np.empty(paths)
    for path in range(paths):
        u, t = 0.0, 0.0
        while True:
            move = h * (0.8 - u) + 0.6 * math.sqrt(h) * random.standard_normal()
            after = u + move * (1.0 - h / 2.0)
            depth = 2.0 * (1.0 - u) * (1.0 - after) / (0.36 * h)
            if depth < 20.0 and depth < random.standard_exponential():
                break
            u, t = after, t + h
        times[path] = t + h / 2.0
    return times


@numba.njit(fastmath=True)
def heston_loop(random: Generator, paths: int, steps: int, end: float = 15.0) -> Values:
    """Andersen's quadratic-exponential scheme, which only Heston's model has."""
    kappa, theta, eta, rho, h = 0.3, 0.04, 0.9, -0.5, end / steps
    kept = math.exp(-kappa * h)
    puts = np.empty(paths)
    for path in range(paths):
        x, v = 0.0, 0.04
        for _ in range(steps):
            mean = theta + (v - theta) * kept
            spread = eta**2 * (1.0 - kept) / kappa * (v * kept + theta * (1.0 - kept) / 2.0)
            ratio = spread / mean**2
            if ratio < 1.5:
                square = 2.0 / ratio - 1.0 + math.sqrt(2.0 / ratio * (2.0 / ratio - 1.0))
                after = mean / (1.0 + square) * (math.sqrt(square) + random.standard_normal()) ** 2
            else:
                positive, uniform = 2.0 / (ratio + 1.0), random.random()
                after = mean / positive * math.log(positive / uniform) if uniform < positive else 0
            area = h * (v + after) / 2.0
            x += rho / eta * (after - v - kappa * (theta * h - area)) - area / 2.0
            x += math.sqrt((1.0 - rho**2) * area) * random.standard_normal()
            v = after
        puts[path] = max(1.0 - math.exp(x), 0.0)
    return puts


@numba.njit(fastmath=True, inline="always")
def chain_force(x: Values, force: Values) -> None:
    for i in range(1, BEADS + 1):
        left, right = x[i] - x[i - 1], x[i + 1] - x[i]
        force[i] = right + right**3 - left - left**3


@numba.njit(fastmath=True)
def chain_loop(random: Generator, paths: int, steps: int) -> Values:
    """Heun's method."""
    h = 30.0 / steps
    virials = np.empty(paths)
    x, guess, before, after = np.zeros((4, BEADS + 2))
    for path in range(paths):
        x[:] = 0.0
        for _ in range(steps):
            chain_force(x, before)
            for i in range(1, BEADS + 1):
                guess[i] = x[i] + h * before[i] + math.sqrt(h) * random.standard_normal()
            chain_force(guess, after)
            for i in range(1, BEADS + 1):
                x[i] = guess[i] + h * (after[i] - before[i]) / 2.0
        chain_force(x, before)
        virials[path] = (x * before).sum()
    return virials


def compare(
    bench: Bench,
    feature: str,
    size: Literal["small", "large"],
    case: str,
    paths: int,
    answer: tuple[str, float],
    reference: tuple[str, Loop],
) -> Comparison:
    (dataset, exact), (name, loop) = answer, reference
    run = bench.run("sample", case, f"sample.paths={paths}")
    value = run[f"sample/{dataset}"].ravel()[-1]
    error = run[f"sample/standard_error/{dataset}"].ravel()[-1]
    require(abs(value - exact) < 4 * error, f"{feature}: {value} +- {error} misses {exact}")

    def draw(steps: int) -> Values:
        return loop(np.random.Generator(np.random.SFC64(1)), paths, steps)

    steps = 20
    while not abs(draw(steps).mean() - exact) < 3 * error:
        steps *= 2
        require(steps < 10_000, f"{feature}: {name} does not converge")
    return Comparison(feature, size, run.cost, name, bench.time(lambda: draw(steps)))


def heston_at_all_times(bench: Bench, paths: int) -> Comparison:
    """Here the loop must also keep the bias of the first of 20 outputs within a standard error."""
    run = bench.run("sample", HESTON, f"sample.paths={paths}")
    value, error = (run[f"sample/{part}expectations/put"][1] for part in ("", "standard_error/"))
    require(abs(value - FIRST_HESTON_PUT) < 4 * error, "the first put is wrong")
    random, steps = np.random.Generator(np.random.SFC64(1)), 1
    while not abs(heston_loop(random, 30 * paths, steps, 0.75).mean() - FIRST_HESTON_PUT) < error:
        steps *= 2
        require(steps < 500, "Andersen's scheme does not converge")
    seconds = bench.time(lambda: heston_loop(random, paths, 20 * steps, 15.0))
    name = f"Andersen's scheme, in {20 * steps} steps"
    return Comparison("sample, Feller ratio 0.03, at all times", "large", run.cost, name, seconds)


def measure(bench: Bench) -> Iterator[Row]:
    exit_time = ("mean_exit_time", NEURON_EXIT_TIME)
    put = ("expectations/put", HESTON_PUT)
    bridge = ("Numba, Heun with a bridge", neuron_loop)
    andersen = ("Numba, Andersen's scheme for Heston", heston_loop)
    yield compare(bench, "sample, exit time", "small", NEURON, 10_000, exit_time, bridge)
    yield compare(bench, "sample, exit time", "large", NEURON, 500_000, exit_time, bridge)
    yield compare(bench, "sample, Feller ratio 0.03", "small", HESTON, 10_000, put, andersen)
    yield compare(bench, "sample, Feller ratio 0.03", "large", HESTON, 200_000, put, andersen)
    yield heston_at_all_times(bench, 200_000)
    # At rest, Ito's formula for |x|^2 gives the mean of x . f.
    virial = ("expectations/virial", -BEADS / 2)
    heun = ("Numba, Heun", chain_loop)
    yield compare(bench, "sample, 12 states", "large", chain_case(), 10_000, virial, heun)

    def cost(*assignments: str) -> Cost:
        return bench.run("sample", NEURON, "time.end=4", *assignments).cost

    step = "sample.step=0.02"
    usual, tenfold = cost(step, "sample.paths=2e5"), cost(step, "sample.paths=2e6")
    yield Growth("sample", "paths, from 200,000", usual, tenfold)
    usual, tenfold = (cost("sample.paths=2e4", f"time.outputs={n}") for n in (200, 2000))
    yield Growth("sample", "output times, from 200", usual, tenfold)
