"""Filters and smoothers of models whose noise grows far from where the density lies."""

import numpy as np
import pytest
from filtering import assert_follows, filtered
from kalman import kalman
from numpy.testing import assert_allclose
from program import values
from scipy import stats

# x = sinh(u), where du = -u dt + 1.5 dW. The sensor sees u, so Kalman's filter is exact.
STRETCHED = """
initial.point = [0.5]
time = { start = 0, end = 7, outputs = [6, 7] }
observation = { mode = "discrete", sensor = "asinh(x)", noise = 0.3, file = "data.csv" }
filter = { methods = "grid", density = true }
[model]
state = ["x"]
drift = ["1.125*x - asinh(x)*sqrt(1 + x^2)"]
noise = [["1.5*sqrt(1 + x^2)"]]
"""
VOLATILE = """
model = { state = ["x", "z"], drift = ["0", "-0.5*z"], noise = [["exp(z)", 0], [0, 0.4]] }
initial = { mean = [0, 0], covariance = [[0.05, 0], [0, 0.16]] }
time.start = 0
observation = { mode = "discrete", sensor = "x", noise = 0.3, file = "data.csv" }
"""


@pytest.mark.parametrize("third", [np.nan, 5.5], ids=["a missing datum", "one far in the tail"])
def test_the_grid_follows_a_stretched_gaussian(tmp_path, third):
    times, data = np.arange(1.0, 8), np.array([0.8, -0.4, third, 1.9, 0.2, np.nan, np.nan])
    model = [[-1]], [[2.25]], [[1]], [[0.09]], [np.arcsinh(0.5)], [[0]]
    exact = kalman(model, times, data[:, None])
    mean, deviation = exact.mean, np.sqrt(exact.covariance[:, 0])
    tree = filtered(tmp_path, STRETCHED, times[:5], data[:5])
    past, future = tree["grid"], tree.root["forecast/grid"]

    def joined(name):
        return np.concatenate([values(past, name), values(future, name)])

    assert_allclose(values(past, "log_likelihood"), exact.log_likelihood[:5], atol=1e-5)
    assert_allclose(joined("mean"), np.exp(deviation**2 / 2) * np.sinh(mean), rtol=1e-4)
    quantiles = stats.norm.ppf(values(past, "level"), mean, deviation)
    assert_allclose(np.arcsinh(joined("quantiles")[:, 0]), quantiles, atol=1e-4)
    x = joined("axis_x")
    density = stats.norm.pdf(np.arcsinh(x), mean, deviation) / np.hypot(1, x)
    assert_allclose(joined("density"), density, atol=1e-5)


def test_the_variance_counts_the_far_bumps_that_a_periodic_sensor_leaves(tmp_path):
    text = """
    model = { state = "x", drift = "-tanh(x)", noise = "0.34 + 0.15*x^2" }
    initial = { mean = 1.53, covariance = 0.03 }
    time.start = 0
    observation = { mode = "discrete", sensor = "sin(x)", noise = 0.05, file = "data.csv" }
    filter.methods = "grid"
    """
    series = 0.2 * np.arange(1, 9), [0.812, 0.848, 0.973, 0.768, 0.847, 0.626, 0.662, 0.732]
    loose, tight = (
        values(filtered(tmp_path, text, *series, f"grid.tolerance={each}")["grid"], "covariance")
        for each in (1e-5, 1e-7)
    )
    assert_allclose(loose, tight, rtol=1e-3)


def given_the_volatility(gap, data, paths=200_000, steps=20):
    """Kalman's filter of x on simulated paths of z, weighed by their likelihoods.

    Returns the mean and covariance at the last datum, and at the first, given all the data.
    """
    rng = np.random.default_rng(1)
    z, decay = rng.normal(0, 0.4, paths), np.exp(-0.5 * gap / steps)
    mean, variance, logs, first = np.zeros(paths), np.full(paths, 0.05), np.zeros(paths), None
    for y in data:
        for _ in range(steps):
            later = decay * z + 0.4 * np.sqrt(1 - decay**2) * rng.normal(size=paths)
            variance, z = variance + gap / steps * (np.exp(2 * z) + np.exp(2 * later)) / 2, later
        if first is None:
            first, shared = [mean, variance, z], variance
        total, miss = variance + 0.09, y - mean
        logs += stats.norm.logpdf(miss, scale=np.sqrt(total))
        first[:2] = first[0] + shared / total * miss, first[1] - shared**2 / total
        mean, variance = mean + variance / total * miss, variance * 0.09 / total
        shared = shared * 0.09 / total
    weights = np.exp(logs - logs.max())

    def moments(x, spread, z):
        covariance = np.cov([x, z], aweights=weights)
        covariance[0, 0] += np.average(spread, weights=weights)
        return np.average([x, z], 1, weights), covariance

    return moments(mean, variance, z), moments(*first)


def test_the_default_filter_and_smoother_follow_a_stochastic_volatility(tmp_path):
    data = [0.4, 1.9, 1.5, -0.3]
    tree = filtered(tmp_path, VOLATILE, 0.5 * np.arange(1, 5), data, "filter.smooth=true")
    last, first = given_the_volatility(0.5, data)
    answer = tree[tree.attrs["answer"]]
    for group, row, (mean, covariance) in (answer, [-1], last), (answer["smoothed"], [0], first):
        assert_follows(group.isel(time=row), mean[None], covariance[None], 0.02)
