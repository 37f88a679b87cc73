"""The points of a sweep, side by side."""

import numpy as np
import pytest
import xarray as xr
from results import compute
from test_plot import figure_of, panels

import fisherflow

CASE = """
parameters = { a = 0, s = 1 }
model = { state = ["x"], drift = ["a"], noise = [["s"]] }
initial = { point = [0] }
time = { end = 1, outputs = 2 }
sweep.parameters = { s = [1, 3], a = [2, -1] }
"""


def test_a_product_has_a_dimension_for_each_parameter(tmp_path):
    (tmp_path / "case.toml").write_text(CASE)
    with fisherflow.open(compute(tmp_path, "solve", tmp_path / "case.toml")) as tree:
        variance = fisherflow.sweep(tree, "grid/covariance").sel(time=1).squeeze()
        assert variance.dims == ("s", "a")
        np.testing.assert_allclose(variance, [[1, 1], [9, 9]], rtol=1e-5)
        mean = fisherflow.sweep(tree, "grid/mean").sel(a=2, s=3, time=0.5).item()
        assert mean == pytest.approx(1, abs=1e-5)
        with pytest.raises(fisherflow.ResultError, match="no point"):
            fisherflow.sweep(tree, "sample/mean")


def test_zipped_parameters_lie_along_the_points(tmp_path):
    (tmp_path / "case.toml").write_text(CASE)
    path = compute(tmp_path, "solve", tmp_path / "case.toml", "sweep.combine=zip")
    with fisherflow.open(path) as tree:
        mean = fisherflow.sweep(tree, "grid/mean").sel(time=1, state="x")
        np.testing.assert_allclose(mean, mean["a"], atol=1e-5)


def test_a_file_gives_what_its_tree_gives(tmp_path):
    (tmp_path / "case.toml").write_text(CASE)
    path = compute(tmp_path, "solve", tmp_path / "case.toml", "sweep.parameters.s=[1,3,3]")
    with fisherflow.open(path) as tree:
        for name in ("grid/covariance", "grid/marginal_x"):
            xr.testing.assert_equal(fisherflow.sweep(path, name), fisherflow.sweep(tree, name))
    assert list(fisherflow.sweep(path, "grid/mass")["s"]) == [1, 1, 3, 3, 3, 3]
    with pytest.raises(fisherflow.ResultError, match="no point"):
        fisherflow.sweep(path, "grid/axis")


def test_the_points_of_a_finite_space_are_not_the_sweeps(tmp_path):
    (tmp_path / "case.toml").write_text(
        "parameters.e = 1\nflow.start = [0.1, 0.3, 0.6]\n"
        "time.end = 'e'\nsweep.parameters.e = [1, 2]"
    )
    with fisherflow.open(compute(tmp_path, "flow", tmp_path / "case.toml")) as tree:
        start = fisherflow.sweep(tree, "flow/path").sel(time=0)
    np.testing.assert_allclose(start, [[0.1, 0.3, 0.6]] * 2)


def test_a_swept_study_shows_its_error_and_no_value_of_a_failed_point(tmp_path):
    settings = ["family.degree=[2,4]", "sweep.parameters.sigma=[0.7,0.9]"]
    path = compute(tmp_path, "study", "double_well", *settings)
    (drawn,) = panels(figure_of(path), "study: KL of tamed_4")[0].lines
    np.testing.assert_array_equal(drawn.get_ydata(), fisherflow.sweep(path, "study/kl")[:, -1, -1])

    (tmp_path / "case.toml").write_text(CASE)
    settings = ["model.drift='a*(1 + x^2)'", "sweep.parameters={a=[0,9]}", "sample.paths=300"]
    path = compute(tmp_path, "sample", tmp_path / "case.toml", *settings, status=3)
    (drawn,) = panels(figure_of(path), "sample: mean x")[0].lines
    assert np.isnan(drawn.get_ydata()).tolist() == [False, True]


def test_a_star_stands_for_the_member_that_each_point_chose(tmp_path):
    settings = [
        "family.degree=auto",
        "sweep.parameters.sigma=[1.5,0.6]",
        "model.drift='-x - (sigma - 0.6)*x^3'",
    ]
    path = compute(tmp_path, "project", "double_well", *settings)
    with fisherflow.open(path) as tree:
        (a,), (b,) = (tree[f"sweep/point_{k}/projection"].children.values() for k in range(2))
        assert a.name != b.name
        for source in (tree, path):
            means = fisherflow.sweep(source, "projection/*/mean")
            np.testing.assert_array_equal(means, [a["mean"], b["mean"]])
    (drawn,) = panels(figure_of(path), "projection: mean x")[0].lines
    np.testing.assert_array_equal(drawn.get_ydata(), means[::-1, -1, 0])
