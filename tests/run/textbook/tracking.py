"""Tracking and other filters. Each simulates its own data, and knows its posterior."""

from dataclasses import dataclass

import numpy as np
from kalman import kalman, transition
from scipy import stats

from .known import square_root_law


@dataclass(frozen=True)
class Posterior:
    """The case reads `data` from data.csv. The answers have a row for each of its times."""

    case: str
    times: np.ndarray
    data: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    log_likelihood: np.ndarray


def observed(lines):
    return f'[observation]\nmode = "discrete"\nfile = "data.csv"\n{lines}\n[time]\nstart = 0\n'


def of_kalman(case, model, times):
    drift, diffusion, sensor, noise, mean, covariance = map(np.array, model)
    random = np.random.default_rng(1)
    state, data = random.multivariate_normal(mean, covariance), []
    for gap in np.diff(times, prepend=0):
        slope, added = transition(drift, diffusion, gap)
        state = random.multivariate_normal(slope @ state, added)
        data.append(random.multivariate_normal(sensor @ state, noise))
    track = kalman(model, times, data)
    deviation = np.sqrt(np.diagonal(track.covariance, axis1=1, axis2=2))
    return Posterior(case, times, np.array(data), track.mean, deviation, track.log_likelihood)


def of_chain(case, nodes, start, step, sensor, times):
    """For one state whose transition density between data is `step(from, to)`, by Bayes' rule on
    equally spaced nodes. `sensor(state)` is the SciPy distribution of a datum.
    """
    random = np.random.default_rng(2)
    kernel = step(nodes[:, np.newaxis], nodes)
    kernel /= kernel.sum(axis=1, keepdims=True)
    masses = start / start.sum()
    state = random.choice(len(nodes), p=masses)
    law = sensor(nodes)
    likelihood = law.pmf if hasattr(law, "pmf") else law.pdf
    rows = []
    for _ in times:
        state = random.choice(len(nodes), p=kernel[state])
        datum = sensor(nodes[state]).rvs(random_state=random)
        masses = (masses @ kernel) * likelihood(datum)
        evidence = masses.sum()
        masses /= evidence
        mean = masses @ nodes
        rows.append((datum, mean, np.sqrt(masses @ (nodes - mean) ** 2), np.log(evidence)))
    data, mean, deviation, logs = np.array(rows).T[:, :, np.newaxis]
    return Posterior(case, times, data, mean, deviation, logs.cumsum())


def singer():
    """A manoeuvring aircraft's range in metres, seen by a radar every 4 seconds."""
    case = """
    [model]
    state = ["x", "v", "a"]
    drift = ["v", "a", "-a/20"]
    noise = [[0], [0], ["sqrt(2*9/20)"]]
    [initial]
    mean = [80000, -250, 0]
    covariance = [[1e6, 0, 0], [0, 1e4, 0], [0, 0, 9]]
    """ + observed('sensor = ["x"]\nnoise = [[30]]')
    drift, diffusion = [[0, 1, 0], [0, 0, 1], [0, 0, -0.05]], np.diag([0, 0, 0.9])
    model = drift, diffusion, [[1, 0, 0]], [[900]], [80000, -250, 0], np.diag([1e6, 1e4, 9])
    return of_kalman(case, model, 4.0 * np.arange(1, 61))


def vehicle_on_a_map():
    """Nearly constant velocity in UTM coordinates, with fixes at uneven times."""
    case = """
    [model]
    state = ["east", "north", "u", "v"]
    drift = ["u", "v", 0, 0]
    noise = [[0, 0], [0, 0], [0.5, 0], [0, 0.5]]
    [initial]
    mean = [691000, 5335000, 10, 0]
    covariance = [[100, 0, 0, 0], [0, 100, 0, 0], [0, 0, 25, 0], [0, 0, 0, 25]]
    """ + observed('sensor = ["east", "north"]\ncovariance = [[4, 1], [1, 9]]')
    start = [691000, 5335000, 10, 0], np.diag([100, 100, 25, 25])
    model = np.eye(4, k=2), np.diag([0, 0, 0.25, 0.25]), np.eye(2, 4), [[4, 1], [1, 9]], *start
    return of_kalman(case, model, np.random.default_rng(3).exponential(size=100).cumsum())


def clock_drift():
    """A receiver's clock, whose offset is in seconds and errs by nanoseconds."""
    case = """
    [model]
    state = ["offset", "rate"]
    drift = ["rate", 0]
    noise = [[3e-10, 0], [0, 2e-10]]
    [initial]
    mean = [0, 0]
    covariance = [[1e-6, 0], [0, 1e-12]]
    """ + observed('sensor = ["offset"]\nnoise = [[1e-8]]')
    start = [0, 0], np.diag([1e-6, 1e-12])
    model = np.eye(2, k=1), np.diag([9e-20, 4e-20]), [[1, 0]], [[1e-16]], *start
    return of_kalman(case, model, np.arange(1.0, 201))


def photon_counts():
    """A Cox process whose intensity is a square-root process."""
    case = """
    [model]
    state = ["x"]
    drift = ["0.5*(4 - x)"]
    noise = [["sqrt(x)"]]
    [initial]
    density = "x^3*exp(-x)"
    """ + observed('distribution = { kind = "poisson", rate = "x" }')
    nodes = 0.04 * np.arange(1, 800)

    def step(here, there):
        return square_root_law(0.5, 4, 1, here, 0.25).pdf(there)

    start = stats.gamma(4).pdf(nodes)
    return of_chain(case, nodes, start, step, stats.poisson, 0.25 * np.arange(1, 201))


def ornstein_uhlenbeck_step(rate, sigma, gap):
    spread = sigma * np.sqrt(-np.expm1(-2 * rate * gap) / (2 * rate))
    return lambda here, there: stats.norm(here * np.exp(-rate * gap), spread).pdf(there)


def glint():
    """A radar's angle error, under measurement noise with heavy tails."""
    case = """
    [model]
    state = ["x"]
    drift = ["-0.2*x"]
    noise = [[1]]
    [initial]
    mean = [0]
    covariance = [[2.5]]
    """ + observed('distribution = { kind = "student", mean = "x", scale = 0.3, nu = 3 }')
    nodes = np.linspace(-12, 12, 1201)
    start, step = np.exp(-(nodes**2) / 5), ornstein_uhlenbeck_step(0.2, 1, 0.5)
    return of_chain(case, nodes, start, step, lambda x: stats.t(3, x, 0.3), 0.5 * np.arange(1, 201))


def phase_demodulation():
    """A message that modulates the phase of a carrier. The posterior has several modes."""
    case = """
    [model]
    state = ["x"]
    drift = ["-0.5*x"]
    noise = [[2]]
    [initial]
    mean = [0]
    covariance = [[4]]
    """ + observed('sensor = ["sin(x)"]\nnoise = [[0.3]]')
    nodes = np.linspace(-14, 14, 1401)
    start, step = np.exp(-(nodes**2) / 8), ornstein_uhlenbeck_step(0.5, 2, 0.1)
    return of_chain(
        case, nodes, start, step, lambda x: stats.norm(np.sin(x), 0.3), 0.1 * np.arange(1, 101)
    )


def learning_curve():
    """The log-odds of a right answer wander from trial to trial."""
    case = """
    [model]
    state = ["x"]
    drift = [0.02]
    noise = [[0.2]]
    [initial]
    mean = [-1]
    covariance = [[0.25]]
    """ + observed('distribution = { kind = "bernoulli", probability = "1/(1 + exp(-x))" }')
    nodes = np.linspace(-12, 24, 901)
    return of_chain(
        case,
        nodes,
        stats.norm(-1, 0.5).pdf(nodes),
        lambda here, there: stats.norm(here + 0.02, 0.2).pdf(there),
        lambda x: stats.bernoulli(1 / (1 + np.exp(-x))),
        np.arange(1.0, 151),
    )


MODELS = [
    singer,
    vehicle_on_a_map,
    clock_drift,
    photon_counts,
    glint,
    phase_demodulation,
    learning_curve,
]
