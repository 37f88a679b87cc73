"""What the tests of the filter command share."""

import numpy as np
from numpy.testing import assert_allclose
from program import result, values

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
