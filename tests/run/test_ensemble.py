"""The ensemble command, against what theory says of linear models and of any right filter."""

import numpy as np
import pytest
from program import INPUTS, overrides, result, run, values

LINEAR = """
[parameters]
r = 0.5
[model]
state = ["x"]
drift = ["-x"]
noise = [[1]]
[initial]
mean = [0]
covariance = [[0.5]]
[time]
end = 5
outputs = 10
[observation]
mode = "discrete"
sensor = ["x"]
noise = [["r"]]
[filter]
methods = ["ekf"]
[ensemble]
paths = 2000
interval = 0.5
"""
CUBIC = INPUTS / "cubic_sensor.toml"
CONTINUOUS = ["observation.mode=continuous", "ensemble.interval=0.01", "ensemble.paths=400"]


@pytest.fixture
def linear(tmp_path):
    (tmp_path / "linear.toml").write_text(LINEAR)
    return tmp_path / "linear.toml"


def deviations(tree, name, expected):
    """How many of its standard errors a figure lies from what is expected, at most."""
    error = values(tree, f"ensemble/{name}_standard_error")
    return np.max(np.abs(values(tree, f"ensemble/{name}") - expected) / error)


def kalman_rmse(believed, true):
    """Of the filter for LINEAR that believes in one noise of the sensor, under another."""
    decay, own, actual, squares = np.exp(-1), 0.5, 0.5, []
    for _ in range(10):
        own, actual = (decay * p + (1 - decay) / 2 for p in (own, actual))
        gain = own / (own + believed**2)
        own, actual = (1 - gain) * own, (1 - gain) ** 2 * actual + (gain * true) ** 2
        squares.append(actual)
    return np.sqrt(np.mean(squares))


def test_right_filters_have_kalmans_error_and_cover_as_they_claim(tmp_path, linear):
    methods = 'filter.methods=["projection", "ekf", "particle"]'
    tree = result(tmp_path, "ensemble", linear, methods, "filter.particles=500")
    assert deviations(tree, "rmse", kalman_rmse(0.5, 0.5)) < 3.5
    # N particles fall short of each level by about 2 / N.
    exact = np.array([0.5, 0.9, 0.99])
    assert deviations(tree, "coverage", [exact, exact, exact - 2 / 500]) < 3.5
    assert values(tree, "ensemble/ekf/rmse") == pytest.approx(
        values(tree, "ensemble/tamed_8/rmse"), rel=1e-3
    )
    assert tree["ensemble"].attrs["reference"] == "particle_500"


def test_the_truth_may_differ_from_what_the_filters_believe(tmp_path, linear):
    tree = result(tmp_path, "ensemble", linear, "ensemble.truth.r=1")
    assert deviations(tree, "rmse", kalman_rmse(0.5, 1.0)) < 3.5
    assert values(tree, "ensemble/coverage")[0, 1] < 0.8


@pytest.mark.parametrize("rho", [0.0, 0.8])
def test_continuous_sensors_give_the_error_of_kalman_and_bucy(tmp_path, linear, rho):
    # The steady variance solves 1 - 2 P - (P / r + rho)^2 = 0.
    steady = max(np.roots([4, 2 + 4 * rho, rho**2 - 1]))
    settings = [*CONTINUOUS, f"initial.covariance=[[{steady}]]", "time.end=2"]
    settings += [f"observation.correlation=[[{rho}]]"] if rho else []
    tree = result(tmp_path, "ensemble", linear, *settings)
    assert deviations(tree, "rmse", np.sqrt(steady)) < 3.5
    assert deviations(tree, "coverage", [0.5, 0.9, 0.99]) < 3.5


def test_a_stiff_state_keeps_its_variance(tmp_path, linear):
    # Each datum meets the stationary law, of variance 1/2.
    tree = result(
        tmp_path,
        "ensemble",
        linear,
        "model.drift=['-1e4*x']",
        "model.noise=[[100]]",
        "filter.methods=projection",
    )
    assert deviations(tree, "rmse", (1 / 0.5 + 1 / 0.25) ** -0.5) < 3.5


def test_the_seam_of_a_circle_does_not_matter(tmp_path, linear):
    circle = [
        "domain.x={lower=0, upper='2*pi', boundary='periodic'}",
        "observation.period=['2*pi']",
    ]
    small = [
        "filter.methods=grid",
        "ensemble.paths=40",
        "model.drift=[0]",
        "initial.covariance=[[0.1]]",
    ]
    for start in (0, 3):
        tree = result(tmp_path, "ensemble", linear, *circle, *small, f"initial.mean=[{start}]")
        # Kalman's steady variance P solves P^2 + P / 2 = 1 / 8.
        assert deviations(tree, "rmse", np.sqrt((np.sqrt(3) - 1) / 4)) < 3.5


def test_standard_errors_match_the_scatter_of_the_paths(tmp_path, linear):
    tree = result(tmp_path, "ensemble", linear)
    batches = np.sqrt((values(tree, "ensemble/ekf/rmse").reshape(100, -1) ** 2).mean(axis=1))
    assert values(tree, "ensemble/rmse_standard_error")[0] == pytest.approx(
        batches.std() / 10, rel=0.25
    )


def test_distances_to_the_grid_fall_with_the_degree(tmp_path):
    methods = 'filter.methods=["projection", "grid", "ekf"]'
    tree = result(tmp_path, "ensemble", CUBIC, methods, "ensemble.paths=20")
    *members, grid, ekf = values(tree, "ensemble/median_hellinger")
    assert ekf > 0.1 > members[0] > members[1] > members[2] > 0
    assert np.isnan(grid)
    lost = values(tree, "ensemble/ekf/max_hellinger") > 0.3
    assert np.array_equal(values(tree, "ensemble/ekf/lost"), lost)
    assert values(tree, "ensemble/lost").tolist() == [0, 0, 0, 0, lost.sum()]


def test_the_medians_standard_error_is_the_bootstraps(tmp_path):
    small = ['filter.methods=["grid", "ukf"]', "time.end=0.05", "ensemble.paths=1000"]
    tree = result(tmp_path, "ensemble", CUBIC, *small)
    distances = values(tree, "ensemble/ukf/mean_hellinger")
    medians = np.median(np.random.default_rng(1).choice(distances, (500, 1000)), axis=1)
    assert values(tree, "ensemble/median_hellinger")[1] == pytest.approx(np.median(distances))
    error = values(tree, "ensemble/median_hellinger_standard_error")[1]
    assert error == pytest.approx(medians.std(), rel=0.35)


def test_a_path_depends_on_nothing_but_its_number(tmp_path):
    small = ["ensemble.paths=21", "time.end=0.3", "filter.particles=2000"]
    alone = result(tmp_path, "ensemble", CUBIC, *small)
    shared = result(tmp_path, "ensemble", CUBIC, *small, ranks=3)
    assert shared["ensemble"].equals(alone["ensemble"])
    one = result(tmp_path, "ensemble", CUBIC, *small, "ensemble.first_path=13", "ensemble.paths=1")
    for method, group in alone["ensemble"].children.items():
        for name, data in group.data_vars.items():
            np.testing.assert_array_equal(values(one, f"ensemble/{method}/{name}")[0], data[13])
    errors = values(one, "ensemble/track/mean_grid") - values(one, "ensemble/track/truth")
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(values(alone, "ensemble/grid/rmse")[13])


def test_failed_paths_are_kept_with_their_cause(tmp_path, linear):
    # Paths that climb past 1 explode.
    explosive = ['model.drift=["x^3*step(x) - x"]', "ensemble.paths=50", "time.end=2"]
    tree = result(tmp_path, "ensemble", linear, *explosive, status=3)
    failed = np.flatnonzero(values(tree, "ensemble/ekf/status"))
    assert 0 < len(failed) < 50
    assert np.array_equal(values(tree, "ensemble/ekf/failed_path"), failed)
    assert np.array_equal(np.flatnonzero(np.isnan(values(tree, "ensemble/ekf/rmse"))), failed)

    rerun = overrides(*explosive, f"ensemble.first_path={failed[-1]}", "ensemble.paths=1")
    done = run(tmp_path, "ensemble", linear, *rerun)
    assert done.status == 3
    assert values(tree, "ensemble/ekf/failure_cause").astype(str)[-1] in done.errors


def test_absorbed_paths_are_scored_while_they_last(tmp_path, linear):
    wall = ["domain.x={lower=-1, boundary='absorbing'}", "initial={point=[0]}", "time.end=2"]
    tree = result(tmp_path, "ensemble", linear, *wall, "filter.methods=grid", "ensemble.paths=200")
    assert not values(tree, "ensemble/grid/status").any()
    assert 20 < np.isnan(values(tree, "ensemble/grid/log_likelihood")).sum() < 180
    assert values(tree, "ensemble/coverage")[0, 1] == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("ensemble.interval=6", "1 to 2000000 data"),
        ("ensemble.interval=1e-9", "1 to 2000000 data"),
        ("ensemble.paths=0", "ensemble.paths"),
        ("ensemble.levels=[90]", "a probability"),
        ("ensemble.truth.rr=1", "did you mean 'r'"),
        ("time.end=inf", "finite"),
        ("observation={mode='discrete', log_likelihood='-(x-y)^2', columns=['y']}", "simulated"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, linear, setting, cause):
    quick = [] if "log_likelihood" not in setting else ["filter.methods=particle"]
    done = run(tmp_path, "ensemble", linear, *overrides(setting, *quick))
    assert (done.status, len(done.messages)) == (2, 1)
    assert cause in done.errors
