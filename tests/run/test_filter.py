"""The filter command against exact filters."""

import math
import os
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from filtering import (
    ALL_EXACT,
    BOTH,
    DECAY,
    DECAY_MODEL,
    DENSITIES,
    EXACT,
    SENSOR,
    assert_follows,
    assert_kalman,
    filtered,
)
from kalman import kalman
from numpy.testing import assert_allclose
from program import INPUTS, result, values


def real_data(name):
    path = Path(os.environ.get("FISHERFLOW_DATA", "absent")) / name
    if not path.exists():
        pytest.skip(f"{name} is not in the folder $FISHERFLOW_DATA")
    return path


def test_nile_equals_the_kalman_filter(tmp_path):
    file = f"observation.file={real_data('nile.csv')}"
    tree = result(tmp_path, "filter", INPUTS / "river_level.toml", file, ALL_EXACT)["filter"]
    for method in EXACT:
        group = tree[method]
        assert values(group, "log_likelihood")[-1] == pytest.approx(-638.952500340, abs=1e-6)
        assert values(group, "mean")[-1, 0] == pytest.approx(798.370292608, rel=1e-8)
        assert values(group, "covariance")[-1, 0, 0] == pytest.approx(4032.15794181, rel=1e-6)


def test_exchange_rate_has_its_known_likelihood(tmp_path):
    text = f"""
    model = {{ state = "x", drift = "-0.0302530432*(x + 1.02)", noise = 0.1806992060 }}
    initial = {{ mean = -1.02, covariance = 0.5396515463 }}
    [observation]
    mode = "discrete"
    distribution = {{ kind = "normal", variance = "exp(x)" }}
    file = '{real_data("gbp_usd_returns.csv")}'
    time_column = "day"
    columns = "log_return"
    """
    (tmp_path / "case.toml").write_text(text)
    tree = result(tmp_path, "filter", tmp_path / "case.toml", BOTH)["filter"]
    for method, tolerance in (("tamed_8", 1e-2), ("grid", 1e-5)):
        assert values(tree[method], "log_likelihood")[-1] == pytest.approx(
            -492.454243, abs=tolerance
        )
        assert values(tree[method], "mean")[-1, 0] == pytest.approx(-1.834458, abs=tolerance)


def test_every_output_of_a_linear_model(tmp_path):
    """Irregular times, a datum at the start, equal times, and a row with no value."""
    times = np.array([0, 0.3, 0.3, 0.35, 2, 2.5, 9])
    data = np.array([[0.2], [1.1], [0.7], [np.nan], [-0.4], [0.1], [1.5]])
    tree = filtered(
        tmp_path,
        DECAY + SENSOR + '[expectations]\nabove = "step(x - 0.3)"\nsquare = "x^2"',
        times,
        data,
        'filter.methods=["projection", "grid", "particle", "ekf", "ukf"]',
        *("filter.particles=100000", "filter.smooth=true", "filter.density=true"),
        *("time.end=12", "time.outputs=[1, 10]"),
    )
    exact = kalman(DECAY_MODEL, times, data)
    ahead = kalman(DECAY_MODEL, [*times, 10, 12], np.vstack([data, [np.nan], [np.nan]]))
    laws = list(map(NormalDist, exact.mean[:, 0], np.sqrt(exact.covariance[:, 0, 0])))
    for method, tolerance in [
        *((name, 2e-6) for name in EXACT),
        ("particle_100000", 0.03),
    ]:
        group = tree[method]
        assert_kalman(group, exact, tolerance)
        forecast = tree[f"/forecast/{method}"]
        assert list(values(forecast, "time")) == [10, 12]
        assert_follows(forecast, ahead.mean[-2:], ahead.covariance[-2:], tolerance)
        loose = max(tolerance, 1e-4)
        assert_follows(group["smoothed"], exact.smoothed_mean, exact.smoothed_covariance, 2 * loose)
        quantiles = [[law.inv_cdf(level) for level in values(group, "level")] for law in laws]
        assert_allclose(values(group, "quantiles")[:, 0], quantiles, atol=loose)
        above = [1 - law.cdf(0.3) for law in laws]
        assert_allclose(values(group, "expectations/above"), above, atol=loose)
        square = [law.mean**2 + law.variance for law in laws]
        assert_allclose(values(group, "expectations/square"), square, atol=loose)
        density = [laws[-1].pdf(x) for x in values(group, "axis_x")[-1]]
        assert_allclose(values(group, "density")[-1], density, atol=5 * loose)
        assert not values(group, "flags").any()


def test_missing_channels_of_an_oscillator_with_tied_noise(tmp_path):
    text = """
    model = { state = ["x", "v"], drift = ["v", "-x - 0.3*v"], noise = [[0], [0.7]] }
    initial = { mean = [1, 0], covariance = [[0.5, 0.1], [0.1, 0.4]] }
    time = { start = 0 }
    filter = { smooth = true }
    [observation]
    file = "data.csv"
    mode = "discrete"
    sensor = ["x", "x + v"]
    covariance = [[0.3, 0.2], [0.2, 0.6]]
    """
    times = np.array([0.4, 0.7, 1.0, 1.5, 1.8])
    data = np.array([[1, 0.5], [np.nan, 0.1], [np.nan, np.nan], [-0.2, np.nan], [-0.5, -1]])
    dynamics = ([[0, 1], [-1, -0.3]], [[0, 0], [0, 0.49]])
    sensors = ([[1, 0], [1, 1]], [[0.3, 0.2], [0.2, 0.6]])
    exact = kalman((*dynamics, *sensors, [1, 0], [[0.5, 0.1], [0.1, 0.4]]), times, data)
    tree = filtered(tmp_path, text, times, data, ALL_EXACT)
    for method in EXACT:
        group = tree[method]
        assert_kalman(group, exact, 1e-5)
        assert_follows(group["smoothed"], exact.smoothed_mean, exact.smoothed_covariance, 2e-3)
        assert_allclose(values(group, "quantiles")[:, :, 2], exact.mean, atol=1e-4)


def test_benes_filter_has_its_closed_form(tmp_path):
    """With drift tanh(x), the posterior is cosh(x) times that of a plain random walk."""
    text = """
    model = { state = "x", drift = "tanh(x)", noise = 1 }
    initial = { point = 0 }
    time = { start = 0 }
    observation = {file = "data.csv", mode = "continuous", sensor = "x", noise = 1, values = "path"}
    """
    step = 0.01
    times = step * np.arange(101)
    path = np.cumsum(np.random.default_rng(1).normal(0.5 * step, math.sqrt(step), 101))
    walk = kalman(
        ([[0]], [[1]], [[1]], [[1 / step]], [0], [[0]]),
        times[1:],
        np.diff(path)[:, None] / step,
    )
    m, p = walk.mean[:, 0], walk.covariance[:, 0, 0]
    mean, variance = m + p * np.tanh(m), p + (p / np.cosh(m)) ** 2
    shift = np.log(np.cosh(m)) + (p - times[1:]) / 2 - np.arange(1, 101) * math.log(step)
    tree = filtered(tmp_path, text, times, path, BOTH)
    for method, tolerance in (("tamed_8", 2e-3), ("grid", 1e-6)):
        group = tree[method]
        assert_allclose(values(group, "mean")[1:, 0], mean, atol=tolerance)
        assert_allclose(values(group, "covariance")[1:, 0, 0], variance, atol=tolerance)
        assert_allclose(
            values(group, "log_likelihood")[1:],
            walk.log_likelihood + shift,
            atol=tolerance,
        )


def test_smoothing_crosses_an_outlier_and_a_long_gap(tmp_path):
    times, data = np.array([0.3, 0.6, 0.9, 100]), np.array([[0.1], [0.4], [9], [1]])
    exact = kalman(DECAY_MODEL, times, data)
    tree = filtered(tmp_path, DECAY + SENSOR, times, data, BOTH, "filter.smooth=true")
    for method in DENSITIES:
        assert_follows(
            tree[method]["smoothed"],
            exact.smoothed_mean,
            exact.smoothed_covariance,
            1e-3,
        )


def test_a_hopeless_datum_keeps_what_came_before(tmp_path):
    methods = 'filter.methods=["grid", "particle", "ekf"]'
    tree = filtered(tmp_path, DECAY + SENSOR, [1, 2, 3], [0.5, 900, 0], methods, status=3)
    assert list(values(tree["grid"], "time")) == [1]
    assert "t = 2" in tree["grid"].attrs["status"]
    assert values(tree["particle_1000"], "flags")[1] == 8
    assert tree["ekf"].attrs["status"] == "complete"


def test_ranks_share_the_methods_and_change_nothing(tmp_path):
    alone, shared = (
        result(tmp_path, "filter", INPUTS / "cubic_sensor.toml", ranks=ranks)["filter"]
        for ranks in (1, 3)
    )
    assert len(alone.children) == 8
    assert alone.equals(shared)
