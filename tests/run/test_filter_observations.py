"""The kinds of observation that the filter command takes, and those that it refuses."""

import math

import numpy as np
import pytest
from filtering import (
    BOTH,
    DECAY,
    EXACT,
    SENSOR,
    assert_follows,
    filtered,
)
from kalman import kalman
from numpy.testing import assert_allclose
from program import overrides, run, values


@pytest.mark.parametrize("rho", [0, -0.7])
def test_kalman_bucy_filter_is_the_limit_of_short_increments(tmp_path, rho):
    """The exact filter of the increments takes Y as a second state, seen without noise."""
    sensor = 'mode = "continuous"\nvalues = "increments"\nsensor = "2*x"\nnoise = 1\n'
    sensor += f"correlation = {rho}"
    step, count = 0.002, 1000
    times = step * np.arange(1, count + 1)
    increments = np.random.default_rng(2).normal(step, math.sqrt(step), count)
    joint = ([[-0.5, 0], [2, 0]], [[0.64, 0.8 * rho], [0.8 * rho, 1]], [[0, 1]], [[0]])
    exact = kalman((*joint, [1, 0], [[2, 0], [0, 0]]), times, np.cumsum(increments)[:, None])
    methods = 'filter.methods=["projection", "grid", "particle", "ekf", "ukf"]'
    tree = filtered(tmp_path, DECAY + sensor, times, increments, methods, "filter.particles=5000")
    noise_alone = -0.5 * np.cumsum(increments**2 / step + math.log(2 * math.pi * step))
    for method, tolerance in [
        *((name, 0.01) for name in EXACT),
        ("particle_5000", 0.15),
    ]:
        group = tree[method]
        assert_follows(group, exact.mean[:, :1], exact.covariance[:, :1, :1], tolerance)
        assert_allclose(values(group, "log_likelihood"), exact.log_likelihood, atol=tolerance)
        ratio = exact.log_likelihood - noise_alone
        assert_allclose(values(group, "log_likelihood_ratio"), ratio, atol=tolerance)
    # The positive root of Riccati's equation, a = P + (2 P + 0.8 rho)^2.
    steady = max(np.roots([4, 1 + 3.2 * rho, 0.64 * (rho**2 - 1)]))
    assert values(tree["grid"], "covariance")[-1, 0, 0] == pytest.approx(steady, rel=0.01)


def test_correlated_noise_that_depends_on_the_state(tmp_path):
    """Under u = exp(x) the drift needs Ito's correction, and log u must keep its posterior."""
    sensor = 'mode = "continuous"\nvalues = "increments"\nnoise = 1\ncorrelation = 0.6\nsensor = '
    mapped = """
    model = { state = "u", drift = "u*(0.32 - 0.5*log(u))", noise = "0.8*u" }
    domain.u = { lower = 0, boundary = "reflecting" }
    initial = { density = "exp(-(log(u) - 1)^2/4)/u" }
    time = { start = 0 }
    expectations = { x = "log(u)" }
    [observation]
    file = "data.csv"
    """
    times = 0.02 * np.arange(1, 41)
    increments = np.random.default_rng(3).normal(0, math.sqrt(0.02), 40)
    increments[10:15] = np.nan
    grid = 'filter.methods="grid"'
    plain = filtered(tmp_path, DECAY + sensor + '"x"', times, increments, grid)["grid"]
    bent = filtered(tmp_path, mapped + sensor + '"log(u)"', times, increments, grid)["grid"]
    assert_allclose(values(bent, "expectations/x"), values(plain, "mean")[:, 0], atol=1e-5)
    assert_allclose(values(bent, "log_likelihood"), values(plain, "log_likelihood"), atol=1e-5)


def test_a_bearing_that_crosses_its_seam(tmp_path):
    """The track is the same in a frame that is turned by pi, where the bearing is near zero."""
    text = """
    parameters = { s = 1 }
    model = { state = ["x", "y"], drift = [0, "-s"], noise = [[0.1, 0], [0, 0.1]] }
    initial = { mean = ["-5*s", "s"], covariance = [[0.2, 0], [0, 0.2]] }
    time = { start = 0 }
    grid = { tolerance = 1e-4 }
    filter = { methods = ["projection", "grid", "ekf", "ukf"] }
    [observation]
    file = "data.csv"
    mode = "discrete"
    sensor = "atan2(y, x)"
    noise = 0.05
    period = "2*pi"
    """
    times = np.arange(1, 9) / 4
    turned = np.arctan2(times - 1, 5) + np.random.default_rng(4).normal(0, 0.05, 8)
    across = filtered(tmp_path, text, times, turned - np.pi * np.sign(turned))
    plain = filtered(tmp_path, text, times, turned, "parameters.s=-1")
    for method in EXACT:
        mean, covariance = (
            values(plain[method], "mean"),
            values(plain[method], "covariance"),
        )
        assert_follows(across[method], -mean, covariance, 1e-4)


@pytest.mark.parametrize(
    ("law", "formula", "data"),
    [
        (
            'kind = "poisson", rate = "exp(x)"',
            "y*x - exp(x) - lgamma(y + 1)",
            [0, 3, 1, 7],
        ),
        (
            'kind = "bernoulli", probability = "1/(1 + exp(-x))"',
            "y*x - log(1 + exp(x))",
            [0, 1, np.nan, 1],
        ),
        (
            'kind = "student", mean = "x", scale = 0.5, nu = 1',
            "-log(pi*0.5*(1 + 4*(y - x)^2))",
            [0.3, 40, -1, 0],
        ),
        (
            'kind = "normal", sd = "exp(x)"',
            "-y^2*exp(-2*x)/2 - x - log(2*pi)/2",
            [0.3, 2, -1, 4],
        ),
    ],
)
def test_a_distribution_equals_its_formula(tmp_path, law, formula, data):
    head = DECAY + 'mode = "discrete"\ncolumns = "y"\n'
    named = filtered(tmp_path, head + f"distribution = {{ {law} }}", range(4), data, BOTH)
    typed = filtered(tmp_path, head + f'log_likelihood = "{formula}"', range(4), data, BOTH)
    truth = values(named["grid"], "log_likelihood")
    assert_allclose(values(typed["grid"], "log_likelihood"), truth, atol=1e-9)
    assert_allclose(values(typed["tamed_8"], "log_likelihood"), truth, atol=5e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("observation.noise=0", "each channel needs some noise"),
        ("observation.correlation=0.5", "only a continuous sensor"),
        ('observation.columns=["y", "y"]', "listed twice"),
        ('observation.distribution={kind = "poisson"}', "cannot be given together"),
        ('observation.sensor="log(-1 - x^2)"', "not finite"),
        ('filter.methods=["grid", "grid"]', "listed twice"),
        ("filter.quantiles=[5, 95]", "between 0 and 1"),
        ("time.end=1.5", "data.csv:3"),
    ],
)
def test_bad_input_is_named(tmp_path, change, message):
    (tmp_path / "case.toml").write_text(DECAY + SENSOR)
    (tmp_path / "data.csv").write_text("t,y\n1,0\n2,0.5\n")
    done = run(tmp_path, "filter", "case.toml", *overrides(change))
    assert done.status == 2
    assert message in done.errors


def test_check_reads_the_data(tmp_path):
    law = 'mode = "discrete"\ndistribution = { kind = "poisson", rate = "exp(x)" }'
    (tmp_path / "case.toml").write_text(DECAY + law)
    (tmp_path / "data.csv").write_text("t,y\n1,0\n2,NA\n")
    output = run(tmp_path, "check", "case.toml").output
    assert "y: Poisson with mean exp(x)" in output
    assert "values missing: 1" in output
    (tmp_path / "data.csv").write_text("t,y\n1,0\n2,0.5\n")
    assert "data.csv:3: y is 0.5, but a Poisson count" in run(tmp_path, "check", "case.toml").errors
