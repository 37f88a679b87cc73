"""Filters as one would write them for a single model, compiled by Numba. See filters.py."""

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.linalg import expm
from scipy.special import gammaln
from scipy.stats import norm

Array = NDArray[np.float64]
Track = tuple[Array, Array, Array]  # The means, the covariances, and each datum's log-evidence.

GAP = 0.25  # Between data.
ROOT_TWO_PI = np.sqrt(2 * np.pi)


@njit(fastmath=True, cache=True)
def _masses(x: Array, prior: Array, move: Array, likelihoods: Array, smooth: bool) -> Track:
    """The point-mass filter, whose matrix `move` carries the masses across a gap."""
    count = len(likelihoods)
    masses, evidence = np.empty((count, len(x))), np.empty(count)
    for k in range(count):
        p = (move @ (prior if k == 0 else masses[k - 1])) * likelihoods[k]
        evidence[k] = p.sum()
        masses[k] = p / evidence[k]
    later = np.ones(len(x))
    for k in range(count - 1 if smooth else 0, 0, -1):
        later = (later * likelihoods[k]) @ move / evidence[k]
        masses[k - 1] *= later
    mean = masses @ x
    variance = masses @ x**2 - mean**2
    return mean.reshape(count, 1), variance.reshape(count, 1, 1), np.log(evidence)


def _count_model(pull: float, sigma: float, points: int) -> tuple[Array, Array, Array]:
    """The nodes, the first masses, and the exact transition."""
    x, cell = np.linspace(-4, 4, points, retstep=True)
    spread = sigma * np.sqrt(-np.expm1(-2 * pull * GAP) / (2 * pull))
    move = cell * np.exp(-0.5 * ((x[:, None] - np.exp(-pull * GAP) * x) / spread) ** 2)
    return (
        x,
        cell * np.exp(-0.5 * (x / 0.6) ** 2) / (0.6 * ROOT_TWO_PI),
        move / (spread * ROOT_TWO_PI),
    )


def _count_likelihoods(y: Array, x: Array) -> Array:
    return np.exp(y * (x + np.log(2)) - 2 * np.exp(x) - gammaln(y + 1))


def count_masses(y: Array, pull: float, sigma: float, points: int, smooth: bool = False) -> Track:
    x, prior, move = _count_model(pull, sigma, points)
    return _masses(x, prior, move, _count_likelihoods(y, x), smooth)


def count_ensemble(paths: int, count: int) -> float:
    """The root mean square error of the mean, over simulated paths."""
    random = np.random.default_rng(1)
    x, prior, move = _count_model(0.5, 0.6, 48)
    states = np.empty((count + 1, paths))
    states[0] = random.normal(0, 0.6, paths)
    for k in range(count):
        noise = random.normal(0, 0.6 * np.sqrt(-np.expm1(-GAP)), paths)
        states[k + 1] = np.exp(-0.5 * GAP) * states[k] + noise
    data = random.poisson(2 * np.exp(states[1:].T))[:, :, None]
    means = [_masses(x, prior, move, _count_likelihoods(y, x), False)[0][:, 0] for y in data]
    return float(np.sqrt(np.mean((np.array(means) - states[1:].T) ** 2)))


def queue_masses(y: Array) -> Track:
    """Central differences on 280 cells, and their matrix exponential."""
    points, cell = 280, 0.03
    x = cell * (np.arange(points) + 0.5)
    up, down = (0.5 / cell**2 + sign * 0.25 / cell for sign in (-1, 1))
    rates = np.diag(np.full(points - 1, up), -1) + np.diag(np.full(points - 1, down), 1)
    move = expm(GAP * (rates - np.diag(rates.sum(axis=0))))
    return _masses(x, cell * norm.pdf(x, 2, 0.2), move, norm.pdf(y, x, 0.5), False)


@njit(fastmath=True, cache=True)
def _pendulum_rate(s: Array, unscented: bool, out: Array) -> None:
    """Of (x, v, Pxx, Pxv, Pvv). Of the sigma points, only two differ from the mean in x."""
    sine, slope = np.sin(s[0]), np.cos(s[0])
    if unscented:
        reach = np.sqrt(3 * s[2])
        sine, slope = sine * (2 + np.cos(reach)) / 3, slope * np.sin(reach) / reach
    out[0], out[1], out[2] = s[1], -sine - 0.5 * s[1], 2 * s[3]
    out[3], out[4] = s[4] - slope * s[2] - 0.5 * s[3], 0.16 - 2 * slope * s[3] - s[4]


@njit(fastmath=True, cache=True)
def pendulum(y: Array, unscented: bool) -> Track:
    count, steps = len(y), 4
    means, covariances, evidence = np.empty((count, 2)), np.empty((count, 2, 2)), np.empty(count)
    s, trial, slopes = np.array([1, 0, 0.1, 0, 0.1]), np.empty(5), np.zeros((5, 5))
    h = GAP / steps
    for k in range(count):
        for _ in range(steps):
            for stage, share in enumerate((0.0, 0.5, 0.5, 1.0)):
                for i in range(5):
                    trial[i] = s[i] + share * h * slopes[stage, i]
                _pendulum_rate(trial, unscented, slopes[stage + 1])
            for i in range(5):
                s[i] += h / 6 * (slopes[1, i] + 2 * (slopes[2, i] + slopes[3, i]) + slopes[4, i])
        total, miss = s[2] + 0.04, y[k, 0] - s[0]
        a, b = s[2] / total, s[3] / total
        s[0], s[1], s[4] = s[0] + a * miss, s[1] + b * miss, s[4] - b * s[3]
        s[2], s[3] = (1 - a) * s[2], (1 - a) * s[3]
        means[k, 0], means[k, 1], covariances[k, 0, 0] = s[0], s[1], s[2]
        covariances[k, 0, 1], covariances[k, 1, 0], covariances[k, 1, 1] = s[3], s[3], s[4]
        evidence[k] = -0.5 * (miss**2 / total + np.log(2 * np.pi * total))
    return means, covariances, evidence


@njit(fastmath=True, cache=True)
def _swing(cloud: Array, random: np.random.Generator) -> None:
    """A symmetric splitting step of a pendulum, of one in a wind, or of two on a spring."""
    h = GAP / 4
    decay, kick = np.exp(-0.25 * h), 0.4 * np.sqrt(h)
    states, count = cloud.shape
    if states == 2:
        for n in range(count):
            x = cloud[0, n] + 0.5 * h * cloud[1, n]
            push = kick * random.standard_normal() - h * np.sin(x)
            cloud[1, n] = decay * (decay * cloud[1, n] + push)
            cloud[0, n] = x + 0.5 * h * cloud[1, n]
    elif states == 3:
        for n in range(count):
            x, wind = cloud[0, n] + 0.5 * h * cloud[1, n], cloud[2, n]
            cloud[2, n] = decay * (decay * wind + kick * random.standard_normal())
            push = h * (0.5 * (wind + cloud[2, n]) - np.sin(x))
            cloud[1, n] = decay * (decay * cloud[1, n] + push)
            cloud[0, n] = x + 0.5 * h * cloud[1, n]
    else:
        for n in range(count):
            x, y = cloud[0, n] + 0.5 * h * cloud[2, n], cloud[1, n] + 0.5 * h * cloud[3, n]
            for i, angle, other in ((0, x, y), (1, y, x)):
                push = kick * random.standard_normal() + h * (0.3 * (other - angle) - np.sin(angle))
                cloud[i + 2, n] = decay * (decay * cloud[i + 2, n] + push)
                cloud[i, n] = angle + 0.5 * h * cloud[i + 2, n]


@njit(fastmath=True, cache=True)
def _wander(cloud: Array, random: np.random.Generator) -> None:
    """A quarter of a gap of a price whose log-volatility is pulled back to zero."""
    h = GAP / 4
    decay = np.exp(-0.5 * h)
    kick = 0.4 * np.sqrt(1 - decay**2)
    for n in range(cloud.shape[1]):
        z = decay * cloud[1, n] + kick * random.standard_normal()
        cloud[0, n] += np.exp(0.5 * (z + cloud[1, n])) * np.sqrt(h) * random.standard_normal()
        cloud[1, n] = z


@njit(fastmath=True, cache=True)
def _particles(y: Array, states: int, swings: bool, random: np.random.Generator) -> Track:
    """With systematic resampling. The channels see the first states."""
    count = 10_000
    means, evidence = np.empty((len(y), states)), np.empty(len(y))
    covariances = np.empty((len(y), states, states))
    cloud = random.standard_normal((states, count)) * np.sqrt(0.1)
    cloud[0] += 1
    for k in range(len(y)):
        for _ in range(4):
            if swings:
                _swing(cloud, random)
            else:
                _wander(cloud, random)
        squares = (y[k, 0] - cloud[0]) ** 2
        for j in range(1, y.shape[1]):
            squares += (y[k, j] - cloud[j]) ** 2
        weights = np.exp(-12.5 * squares)
        evidence[k] = np.log(weights.mean() / np.sqrt(0.08 * np.pi) ** y.shape[1])
        weights /= weights.sum()
        means[k] = cloud @ weights
        covariances[k] = (cloud * weights) @ cloud.T - np.outer(means[k], means[k])
        before, parent, below, offset = cloud.copy(), 0, weights[0], random.random()
        for n in range(count):
            while below < (n + offset) / count and parent + 1 < count:
                parent += 1
                below += weights[parent]
            for i in range(states):
                cloud[i, n] = before[i, parent]
    return means, covariances, evidence


def pendulum_particles(y: Array, states: int) -> Track:
    return _particles(y, states, True, np.random.default_rng(1))


def volatility_particles(y: Array) -> Track:
    return _particles(y, 2, False, np.random.default_rng(1))


@njit(cache=True)
def _kalman(y: Array, move: Array, noise: Array, smooth: bool) -> Track:
    """The first two of four states are seen with unit noise."""
    count = len(y)
    means, covariances, evidence = np.empty((count, 4)), np.empty((count, 4, 4)), np.empty(count)
    m, p = np.zeros(4), np.eye(4)
    for k in range(count):
        m, p, evidence[k] = move @ m, move @ p @ move.T + noise, 0
        for j in range(2):
            total, miss = p[j, j] + 1, y[k, j] - m[j]
            m, p = m + p[j] * (miss / total), p - np.outer(p[j], p[j] / total)
            evidence[k] -= 0.5 * (miss**2 / total + np.log(2 * np.pi * total))
        means[k], covariances[k] = m, p
    for k in range(count - 2 if smooth else -1, -1, -1):
        ahead = move @ covariances[k] @ move.T + noise
        gain = np.linalg.solve(ahead, move @ covariances[k]).T.copy()
        means[k] += gain @ (means[k + 1] - move @ means[k])
        covariances[k] += gain @ (covariances[k + 1] - ahead) @ gain.T
    return means, covariances, evidence


def tracking(y: Array, smooth: bool = False) -> Track:
    drift, diffusion = np.eye(4, k=2) - np.diag([0, 0, 0.1, 0.1]), np.diag([0.0, 0, 1, 1])
    block = expm(GAP * np.block([[-drift, diffusion], [np.zeros((4, 4)), drift.T]]))
    move = block[4:, 4:].T.copy()
    return _kalman(y, move, move @ block[:4, 4:], smooth)
