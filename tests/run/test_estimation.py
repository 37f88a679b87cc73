"""Maximum likelihood, against closed forms and a Kalman filter written here."""

import os
from pathlib import Path

import numpy as np
import pytest
from program import INPUTS, overrides, result, run, values

RIVER = INPUTS / "river_level.toml"
BOTH = ['estimation.parameters=["q", "r"]', "filter.smooth=false"]


def kalman_log_likelihood(q, r, volumes):
    mean, variance, total = 1000.0, 40000.0, 0.0
    for y in volumes:
        spread = variance + r
        total -= (np.log(2 * np.pi * spread) + (y - mean) ** 2 / spread) / 2
        mean, variance = mean + variance / spread * (y - mean), variance * r / spread + q
    return total


def assert_maximum(tree, file):
    """Newton's step on the exact likelihood is tiny, and its curvature gives the covariance."""
    volumes = np.loadtxt(file, delimiter=",", skiprows=1)[:, 1]
    found = np.array([values(tree, f"estimation/parameters/{name}") for name in "qr"])
    steps = np.diag(1e-3 * found)

    def f(step):
        return kalman_log_likelihood(*(found + step), volumes)

    slope = np.array([f(a) - f(-a) for a in steps]) / 2
    bend = (
        np.array([[f(a - b) + f(b - a) - f(a + b) - f(-a - b) for a in steps] for b in steps]) / 4
    )
    assert slope @ np.linalg.solve(bend, slope) / 2 < 2e-4
    assert values(tree, "estimation/covariance") == pytest.approx(
        steps @ np.linalg.inv(bend) @ steps, rel=0.02
    )
    assert values(tree, "estimation/log_likelihood") == pytest.approx(f(0), abs=1e-6)
    # The filter then runs with the estimates.
    assert values(tree, "filter/tamed_8/log_likelihood")[-1] == pytest.approx(f(0), abs=1e-6)


@pytest.mark.parametrize("start", [[], ["parameters.q=10", "parameters.r=1e6"]])
def test_variances_of_the_local_level_model(tmp_path, start):
    assert_maximum(result(tmp_path, "filter", RIVER, *BOTH, *start), RIVER.with_suffix(".csv"))


def test_each_estimate_goes_to_its_own_parameter(tmp_path):
    case = RIVER.read_text().replace("q = 1469.1\nr = 15099", "r = 15099\nq = 1469.1")
    (tmp_path / "case.toml").write_text(case)
    file = RIVER.with_suffix(".csv")
    assert_maximum(
        result(tmp_path, "filter", tmp_path / "case.toml", *BOTH, f"observation.file={file}"), file
    )


def test_a_nonlinear_model_gets_the_estimates_of_the_grid(tmp_path):
    case, wanted = INPUTS / "stochastic_volatility.toml", 'estimation.parameters=["mu", "sigma"]'
    member = result(tmp_path, "filter", case, wanted)
    grid = result(tmp_path, "filter", case, wanted, "filter.methods=grid", "grid.tolerance=1e-4")
    for name in ("mu", "sigma"):
        estimate, error = f"estimation/parameters/{name}", f"estimation/standard_error/{name}"
        assert abs(values(member, estimate) - values(grid, estimate)) < 0.05 * values(grid, error)
        assert values(member, error) == pytest.approx(values(grid, error), rel=0.05)


def test_jumps_in_the_likelihood_do_not_pass_for_curvature(tmp_path):
    only_r = ["estimation.parameters=r", "filter.smooth=false"]
    smooth = result(tmp_path, "filter", RIVER, *only_r)
    jumpy = "model.noise=[['sqrt(q*(1 + 1e-3*sign(sin(r))))']]"
    rough = result(tmp_path, "filter", RIVER, *only_r, jumpy)
    error = values(smooth, "estimation/standard_error/r")
    assert values(rough, "estimation/standard_error/r") == pytest.approx(error, rel=0.05)
    estimate = values(smooth, "estimation/parameters/r")
    assert values(rough, "estimation/parameters/r") == pytest.approx(estimate, abs=0.15 * error)


def test_the_nile(tmp_path):
    file = Path(os.environ.get("FISHERFLOW_DATA", "")) / "nile.csv"
    if not file.exists():
        pytest.skip("FISHERFLOW_DATA names no folder with nile.csv")
    assert_maximum(result(tmp_path, "filter", RIVER, *BOTH, f"observation.file={file}"), file)


def test_ranks_share_the_search_and_agree(tmp_path):
    one, two = (result(tmp_path, "filter", RIVER, *BOTH, ranks=ranks) for ranks in (1, 2))
    assert one["estimation"].equals(two["estimation"])


def test_a_bound_holds_and_has_no_standard_error(tmp_path):
    tree = result(
        tmp_path, "filter", RIVER, *BOTH, "estimation.bounds.q=[0, 2000]", "expectations.q=q"
    )
    assert values(tree, "estimation/parameters/q") == 2000
    assert values(tree, "estimation/on_bound").tolist() == [1, 0]
    assert np.isnan(values(tree, "estimation/standard_error/q"))
    assert values(tree, "estimation/standard_error/r") > 0
    assert values(tree, "filter/tamed_8/expectations/q") == pytest.approx(2000)


def test_a_parameter_that_nothing_depends_on_is_not_determined(tmp_path):
    done = run(tmp_path, "filter", RIVER, *overrides(*BOTH, "model.noise=[[40]]"))
    assert "not determined" in done.output


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("estimation.parameters=qq", "did you mean 'q'"),
        ("estimation.method=grid", "tamed_8"),
        ("filter.methods=particle", "too rough"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, setting, cause):
    done = run(tmp_path, "filter", RIVER, *overrides(*BOTH, setting))
    assert (done.status, len(done.messages)) == (2, 1)
    assert cause in done.errors
