"""The grid filter on hard data, between bounds, and from a point."""

import math

import numpy as np
import pytest
from filtering import BOTH, DECAY, DECAY_MODEL, SENSOR, assert_follows, assert_kalman, filtered
from kalman import kalman
from numpy.testing import assert_allclose
from program import result, values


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


CONSTANT_VELOCITY = """
model = { state = ["x", "v"], drift = ["v", 0], noise = [[0], [0.3]] }
initial = { point = [0, 1] }
time = { start = 0 }
observation = { mode = "discrete", sensor = "x", noise = 1, file = "data.csv", columns = "y" }
filter = { methods = ["grid", "ekf"], smooth = true }
"""


def test_constant_velocity_from_a_point_equals_kalmans_filter(tmp_path):
    (tmp_path / "case.toml").write_text(CONSTANT_VELOCITY)
    (tmp_path / "data.csv").write_text("t,y\n0,0.4\n1,1.7\n2.5,1.9\n3,3.8\n")
    tree = result(tmp_path, "filter", tmp_path / "case.toml")
    for name, tolerance in (("log_likelihood", 1e-6), ("mean", 1e-6), ("smoothed/mean", 2e-3)):
        found, exact = (values(tree, f"filter/{method}/{name}") for method in ("grid", "ekf"))
        np.testing.assert_allclose(found, exact, atol=tolerance)


def test_a_pendulum_from_a_point_equals_a_high_member(tmp_path):
    text = """
    model = { state = ["x", "v"], drift = ["v", "-sin(x)"], noise = [[0], [0.5]] }
    initial = { point = [1, 0] }
    time = { start = 0 }
    observation = { mode = "discrete", sensor = "x", noise = 0.3, file = "data.csv" }
    grid = { tolerance = 1e-4 }
    """
    tree = filtered(tmp_path, text, [0.5, 1], [0.8, 0.7], BOTH, "family.degree=10")
    member = tree["tamed_10"]
    assert_follows(tree["grid"], values(member, "mean"), values(member, "covariance"), 1e-3)


def test_outliers_in_a_long_series(tmp_path):
    """Only the data just before each are taken again, and none of the likelihood is lost."""
    times = 0.5 * np.arange(1, 121)
    data = np.random.default_rng(5).normal(0, 0.8, (120, 1))
    data[[50, 52, 100], 0] = 9, -8, 10
    group = filtered(tmp_path, DECAY + SENSOR, times, data, "filter.methods=grid")["grid"]
    assert_kalman(group, kalman(DECAY_MODEL, times, data), 1e-4)


def test_a_steep_drift_reaches_its_stationary_law_before_an_outlier(tmp_path):
    """After a long gap the even prior is exp(2 (x^2/2 - x^4/4) / 0.49), with next to no tail."""
    changes = (
        "model.drift=x - x^3",
        "model.noise=0.7",
        "observation.noise=0.3",
        "filter.methods=grid",
    )
    group = filtered(tmp_path, DECAY + SENSOR, [1, 13], [0, 4], "initial.mean=0", *changes)["grid"]
    x = np.linspace(-5, 5, 2001)
    prior = np.exp((x**2 - x**4 / 2) / 0.49)
    joint = prior / prior.sum() * np.exp(-((4 - x) ** 2) / 0.18) / math.sqrt(0.18 * math.pi)
    evidence = np.diff(values(group, "log_likelihood"))[0]
    assert evidence == pytest.approx(math.log(joint.sum()), abs=1e-4)
    assert values(group, "mean")[1, 0] == pytest.approx(joint @ x / joint.sum(), abs=1e-5)


def test_smoothing_keeps_both_of_two_narrow_peaks(tmp_path):
    """A sharp sensor of x^2 leaves the sign open. Coarse nodes would fall on one peak only."""
    text = """
    model = { state = "x", drift = "x - x^3", noise = 0.7 }
    initial = { mean = 0.1, covariance = 1 }
    time = { start = 0 }
    observation = { mode = "discrete", sensor = "x^2", noise = 0.05, file = "data.csv" }
    filter = { methods = ["grid", "particle"], particles = 300000, smooth = true }
    """
    tree = filtered(tmp_path, text, [0.5, 1, 1.5], [0.22, 0.29, 1.24])
    for name in ("smoothed/mean", "smoothed/covariance"):
        assert_allclose(
            values(tree["grid"], name), values(tree["particle_300000"], name), atol=0.03
        )


@pytest.mark.parametrize(("boundary", "image"), [("reflecting", 1), ("absorbing", -1)])
def test_smoothing_at_a_wall_equals_the_method_of_images(tmp_path, boundary, image):
    """Beside a wall, Brownian motion has the transition N(x, t) + image N(-x, t)."""
    changes = "model.drift=0", "initial.mean=0", "filter.methods=grid", "filter.smooth=true"
    wall = f'[domain.x]\nlower = 0\nboundary = "{boundary}"'
    tree = filtered(tmp_path, DECAY + SENSOR + wall, [0, 0.5], [0.2, -0.3], *changes)
    x = 0.005 * (np.arange(1200) + 0.5)
    move = np.exp(-((x[:, None] - x) ** 2) / 0.64) + image * np.exp(-((x[:, None] + x) ** 2) / 0.64)
    weights = np.exp(-(x**2) / 4 - 2 * (0.2 - x) ** 2) * (move @ np.exp(-2 * (0.3 + x) ** 2))
    found = values(tree["grid"], "smoothed/mean")[0, 0]
    assert found == pytest.approx(weights @ x / weights.sum(), abs=1e-3)


@pytest.mark.parametrize("jitter", [0, 0.2])
def test_a_settled_grid_and_its_smoother_equal_kalmans(tmp_path, jitter):
    """With gaps that are equal or not, a long one, rows of equal times, and missing data."""
    random = np.random.default_rng(2)
    gaps = 0.3 + jitter * random.uniform(-1, 1, 400)
    gaps[[150, 200, 201]] = 7.5, 0, 0
    data = random.normal(0, 0.6, (400, 1))
    data[250:260] = np.nan
    times = gaps.cumsum()
    changes = "filter.methods=grid", "filter.smooth=true"
    group = filtered(tmp_path, DECAY + SENSOR, times, data, *changes)["grid"]
    exact = kalman(DECAY_MODEL, times, data)
    assert_kalman(group, exact, 1e-5)
    assert_follows(group["smoothed"], exact.smoothed_mean, exact.smoothed_covariance, 1e-4)


def test_moments_count_a_tail_that_crosses_the_seam_of_a_circle(tmp_path):
    changes = "model.drift=0", "model.noise=0.1", "initial.mean=2.6", "initial.covariance=0.01"
    circle = '[domain.x]\nlower = "-pi"\nupper = "pi"\nboundary = "periodic"'
    case = DECAY + SENSOR + circle, [1], [np.nan], "filter.methods=grid", "grid.tolerance=1e-4"
    group = filtered(tmp_path, *case, *changes)["grid"]
    z = (math.pi - 2.6) / math.sqrt(0.02)
    beyond = math.erfc(z / math.sqrt(2)) / 2
    lean = math.sqrt(0.02 / (2 * math.pi)) * math.exp(-(z**2) / 2)
    variance = 0.02 - 4 * math.pi * lean + 4 * math.pi**2 * beyond * (1 - beyond)
    assert values(group, "covariance")[0, 0, 0] == pytest.approx(variance, rel=5e-4)


def test_smoothing_follows_a_sensor_that_jumps(tmp_path):
    """The second datum tells whether the state is above 0.1. The stationary variance is 0.64."""
    changes = "initial.mean=0", "initial.covariance=0.64", "observation.sensor=step(x - 0.1)"
    changes += "observation.noise=0.1", "filter.smooth=true"
    tree = filtered(tmp_path, DECAY + SENSOR, [0.1, 0.4], [np.nan, 1], *changes)
    z = 0.1 / 0.8
    beyond = math.exp(-(z**2) / 2) / math.sqrt(math.pi / 2) / math.erfc(z / math.sqrt(2))
    found = values(tree[tree.attrs["answer"]], "smoothed/mean")[0, 0]
    assert found == pytest.approx(math.exp(-0.15) * 0.8 * beyond, abs=2e-3)
