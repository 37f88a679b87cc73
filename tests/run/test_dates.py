"""Dates in a case and in its files give what the same times as numbers do."""

import numpy as np
import pytest
from program import overrides, result, run, values

CASE = """
[inputs.push]
file = "push.csv"
axes = ["t"]
column = "u"
[model]
state = ["x"]
drift = ["push(t) - x"]
noise = [[1]]
[initial]
mean = [0]
covariance = [[1]]
[observation]
mode = "discrete"
sensor = ["x"]
noise = [[1]]
file = "data.csv"
[filter]
methods = ["ekf"]
"""


def write_case(folder, first, second, third):
    (folder / "case.toml").write_text(CASE)
    (folder / "data.csv").write_text(f"t,y\n{first},1\n{third},2\n")
    (folder / "push.csv").write_text(f"t,u\n{second},0\n{third},5\n")
    return folder / "case.toml"


@pytest.mark.parametrize(
    ("numbers", "as_numbers", "as_dates"),
    [
        ((0, 1, 2.5), ["time.end=4"], ["time.end=2024-03-03"]),
        ((2, 3, 4.5), ["time.start=0", "time.end=6"], ["time.start='2024-02-26'", "time.end=6"]),
    ],
)
def test_dates_are_times_in_the_unit(tmp_path, numbers, as_numbers, as_dates):
    plain = result(tmp_path, "filter", write_case(tmp_path, *numbers), *as_numbers)
    case = write_case(tmp_path, "2024-02-28", "2024-02-29", "2024-03-01 12:00")
    dated = result(tmp_path, "filter", case, "time.unit=day", *as_dates)
    for name in ("filter/ekf/time", "filter/ekf/mean", "forecast/ekf/time", "forecast/ekf/mean"):
        np.testing.assert_array_equal(values(dated, name), values(plain, name))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ([], "time.unit"),
        (["time.unit=fortnight"], "one of microsecond"),
        (["time.unit=day", "time.start='2024-02-30'"], "not a valid date"),
        (["time.unit=day", "time.start=2024-02-29"], "data.csv:2:"),
        (["time.unit=day", "time.end=2024-03-01"], "data.csv:3:"),
    ],
)
def test_faults_name_their_cause(tmp_path, settings, cause):
    case = write_case(tmp_path, "2024-02-28", "2024-02-29", "2024-03-01 12:00")
    done = run(tmp_path, "filter", case, *overrides(*settings))
    assert (done.status, len(done.messages)) == (2, 1)
    assert cause in done.errors
