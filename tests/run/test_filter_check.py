"""A projection filter checks its accuracy, and a default run meets it or says so."""

import numpy as np
import pytest
from filtering import BOTH, DECAY, SENSOR, assert_follows, filtered
from program import values

# Each datum leaves a peak in every turn of the sine, far more than a member can draw.
MANY_MODES = """
model = { state = "x", drift = "-0.1*x", noise = 1 }
initial = { mean = 0, covariance = 9 }
time = { start = 0 }
observation = { mode = "discrete", sensor = "sin(x)", noise = 0.3, file = "data.csv" }
"""
TIMES = 0.2 * np.arange(1, 9)
DATA = [0.5, 0.9, 1.0, 0.6, 0.1, -0.4, -0.2, 0.3]


def assert_meets_its_tolerance(tree, truth):
    answer = tree[tree.attrs["answer"]]
    tolerance = answer.attrs["tolerance"]
    assert_follows(answer, values(truth, "mean"), values(truth, "covariance"), 2 * tolerance)
    found, exact = (values(group, "log_likelihood") for group in (answer, truth))
    np.testing.assert_allclose(found, exact, atol=tolerance)
    assert values(answer, "error_estimate").max() <= tolerance
    assert not values(answer, "flags").any()


def grid(folder, *arguments):
    return filtered(folder, *arguments, "filter.methods=grid")["grid"]


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        (["observation.sensor=x + sin(x)/5"], "tamed_8"),
        ([], "grid"),
        (["observation.sensor=abs(x - 0.2)", "observation.noise=0.1"], "grid"),
    ],
)
def test_the_first_filter_that_is_accurate_answers(tmp_path, changes, answer):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, *changes)
    assert list(tree.children) == [answer]
    assert_meets_its_tolerance(tree, grid(tmp_path, MANY_MODES, TIMES, DATA, *changes))


def test_a_datum_far_in_the_tail_beside_a_wall_is_followed(tmp_path):
    case = DECAY + SENSOR + '[domain.x]\nlower = 0\nboundary = "reflecting"', [1, 2], [0.5, 7]
    assert_meets_its_tolerance(filtered(tmp_path, *case), grid(tmp_path, *case))


def test_a_member_answers_at_a_wall(tmp_path):
    wall = '[domain.x]\nlower = 0\nboundary = "reflecting"'
    case = DECAY + SENSOR + wall, [1, 2, 3], [0.5, 0.1, 0.9]
    tree = filtered(tmp_path, *case)
    assert list(tree.children) == ["tamed_8"]
    assert_meets_its_tolerance(tree, grid(tmp_path, *case))


def test_a_higher_member_that_answers_has_every_output(tmp_path):
    changes = "observation.sensor=x + 0.7*sin(2*x)", "filter.smooth=true"
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, *changes)
    truth = grid(tmp_path, MANY_MODES, TIMES, DATA, *changes)
    assert list(tree.children) == ["tamed_16"]
    assert_meets_its_tolerance(tree, truth)
    for name in ("quantiles", "sensor_mean", "smoothed/mean"):
        np.testing.assert_allclose(values(tree["tamed_16"], name), values(truth, name), atol=0.02)


def test_only_a_member_answers_for_a_projection_that_is_asked_for(tmp_path):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, BOTH, status=3)
    member = tree[tree.attrs["answer"]]
    assert member.name.startswith("tamed_")
    assert "use the grid" in member.attrs["status"]


def test_a_given_degree_is_kept_with_its_error(tmp_path):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, "family.degree=4")
    errors = values(tree["tamed_4"], "error_estimate")
    assert errors.max() > 0.1
    assert list(values(tree["tamed_4"], "flags") == 16) == list(errors > 0.01)
    filtered(tmp_path, MANY_MODES, TIMES, DATA, "family.degree=4", "filter.tolerance=0.1", status=3)


def test_an_infinite_tolerance_skips_the_check(tmp_path):
    tree = filtered(tmp_path, MANY_MODES, TIMES, DATA, "filter.tolerance=inf")
    assert np.isnan(values(tree["tamed_8"], "error_estimate")).all()


def test_a_substitute_estimates_the_parameters(tmp_path):
    changes = "observation.noise=r", "estimation.parameters=r"
    data = [0.5, 1.3, 0.4, 1.2, 0.1, 0.9, -0.2, 0.6]
    found, exact = (
        filtered(tmp_path, MANY_MODES + "parameters.r = 0.3", TIMES, data, *changes, *more)[
            "/estimation"
        ]
        for more in ([], ["filter.methods=grid"])
    )
    assert found.attrs["method"] == "grid"
    assert values(found, "parameters/r") == pytest.approx(values(exact, "parameters/r"), rel=5e-3)
