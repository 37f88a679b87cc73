"""The points of a sweep, side by side."""

import numpy as np
import pytest
from results import compute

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
