"""A solve whose grid follows the density still gives one set of axes."""

import numpy as np
import pytest
from program import result, run
from scipy import stats

CASE = """
model = {state = ["x", "v"], drift = ["v", 0], noise = [[0], [1]]}
initial.point = [0, 20]
time = {end = 1, outputs = 4}
grid.tolerance = 1e-5
"""


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_density_of_a_fast_target(tmp_path, ranks):
    (tmp_path / "case.toml").write_text(CASE)
    grid = result(tmp_path, "solve", tmp_path / "case.toml", ranks=ranks)["grid"]
    assert grid.attrs["stages"] > 1
    x, v = grid["axis_x"].values, grid["axis_v"].values
    weights = grid["weights"].values
    assert np.sum(weights * grid["density"].values[0]) == pytest.approx(1, abs=1e-12)
    for k, t in enumerate(grid["time"].values[1:], start=1):
        exact = stats.norm.pdf(v, 20, t**0.5) * stats.norm.pdf(
            x[:, None], t * (v + 20) / 2, (t**3 / 12) ** 0.5
        )
        assert np.sum(weights * np.abs(grid["density"].values[k] - exact)) < 1e-5
        miss = grid["marginal_x"].values[k] - stats.norm.pdf(x, 20 * t, (t**3 / 3) ** 0.5)
        assert np.sum(grid["weights_x"].values * np.abs(miss)) < 1e-5
        assert grid["mean"].values[k] == pytest.approx([20 * t, 20], abs=1e-5)


def test_an_unknown_integrator_is_bad_input(tmp_path):
    (tmp_path / "case.toml").write_text(CASE)
    done = run(tmp_path, "solve", tmp_path / "case.toml", "--", "-ts_type", "nonesuch")
    assert done.status == 2
    assert "nonesuch" in done.errors
