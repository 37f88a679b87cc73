"""The filter command against exact filters."""

import math
import os
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest
from kalman import kalman
from numpy.testing import assert_allclose
from program import INPUTS, overrides, result, run, values

EXACT = ["tamed_8", "grid", "ekf", "ukf"]
ALL_EXACT = 'filter.methods=["projection", "grid", "ekf", "ukf"]'
DENSITIES = ["tamed_8", "grid"]
BOTH = 'filter.methods=["projection", "grid"]'

DECAY = """
model = { state = ["x"], drift = ["-0.5*x"], noise = [[0.8]] }
initial = { mean = [1], covariance = [[2]] }
time = { start = 0 }
[observation]
file = "data.csv"
"""
SENSOR = 'mode = "discrete"\nsensor = "x"\nnoise = 0.5\n'
DECAY_MODEL = ([[-0.5]], [[0.64]], [[1]], [[0.25]], [1], [[2]])


def filtered(folder, text, times, data, *assignments, **options):
    """The group /filter for a case's text, and data in the columns y, or y1, y2 and so on."""
    table = np.column_stack([times, data])
    names = ["y"] if table.shape[1] == 2 else [f"y{j}" for j in range(1, table.shape[1])]
    np.savetxt(
        folder / "data.csv",
        table,
        "%.17g",
        ",",
        header=",".join(["t", *names]),
        comments="",
    )
    (folder / "case.toml").write_text(text)
    return result(folder, "filter", folder / "case.toml", *assignments, **options)["filter"]


def assert_follows(group, mean, covariance, tolerance):
    deviation = np.sqrt(np.einsum("kii->ki", covariance))
    scale = deviation[:, :, None] * deviation[:, None, :]
    for name, exact, unit in (
        ("mean", mean, deviation),
        ("covariance", covariance, scale),
    ):
        assert_allclose((values(group, name) - exact) / unit, 0, atol=tolerance, err_msg=group.path)


def assert_kalman(group, exact, tolerance):
    assert_follows(group, exact.mean, exact.covariance, tolerance)
    assert_allclose(values(group, "log_likelihood"), exact.log_likelihood, rtol=0, atol=tolerance)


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
        assert_allclose(values(group, "quantiles")[:, :, 2], exact.mean, atol=1e-3)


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
    ("noise", "sensor", "data"),
    [
        (0.8, 1e-5, [0.3, -1, 0.5, 2]),  # Far sharper than the prior.
        (0.8, 0.5, [0.3, 12, 0.5, 2]),  # An outlier at 13 standard deviations.
        (0.01, 3, np.linspace(0, 15, 100)),  # A slow pull, far into the tail.
    ],
)
def test_the_grid_follows_hard_data(tmp_path, noise, sensor, data):
    times, data = np.linspace(0.5, 2, len(data)), np.array(data)[:, None]
    model = ([[-0.5]], [[noise**2]], [[1]], [[sensor**2]], [1], [[2]])
    changes = (
        f"model.noise={noise}",
        f"observation.noise={sensor}",
        'filter.methods="grid"',
    )
    group = filtered(tmp_path, DECAY + SENSOR, times, data, *changes)["grid"]
    assert_kalman(group, kalman(model, times, data), 1e-4)
    assert values(group, "error_estimate").max() < 1e-5


@pytest.mark.parametrize("boundary", ["reflecting", "absorbing", "periodic"])
def test_particles_and_the_grid_agree_between_bounds(tmp_path, boundary):
    tree = filtered(
        tmp_path,
        DECAY + SENSOR + f'[domain.x]\nlower = -1\nupper = 1\nboundary = "{boundary}"',
        [0.2, 0.5, 0.6],
        [0.9, 0.2, -0.7],
        *(
            'filter.methods=["grid", "particle"]',
            "filter.particles=50000",
            "filter.smooth=true",
        ),
        'model.drift="sin(pi*x)"',
    )
    grid, particles = tree["grid"], tree["particle_50000"]
    for path in (
        "mean",
        "covariance",
        "log_likelihood",
        "smoothed/mean",
        "smoothed/covariance",
    ):
        assert_allclose(values(particles, path), values(grid, path), atol=0.02, err_msg=path)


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
