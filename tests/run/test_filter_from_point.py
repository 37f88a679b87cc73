"""The grid filter from a point, where one state has no noise of its own."""

import numpy as np
from program import result, values

CASE = """
model = { state = ["x", "v"], drift = ["v", 0], noise = [[0], [0.3]] }
initial = { point = [0, 1] }
time = { start = 0 }
observation = { mode = "discrete", sensor = "x", noise = 1, file = "data.csv", columns = "y" }
filter = { methods = ["grid", "ekf"], smooth = true }
"""


def test_constant_velocity_equals_kalmans_filter(tmp_path):
    (tmp_path / "case.toml").write_text(CASE)
    (tmp_path / "data.csv").write_text("t,y\n0,0.4\n1,1.7\n2.5,1.9\n3,3.8\n")
    tree = result(tmp_path, "filter", tmp_path / "case.toml")
    for name, tolerance in (("log_likelihood", 1e-6), ("mean", 1e-6), ("smoothed/mean", 2e-3)):
        found, exact = (values(tree, f"filter/{method}/{name}") for method in ("grid", "ekf"))
        np.testing.assert_allclose(found, exact, atol=tolerance)
