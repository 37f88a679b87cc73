"""A sweep's points are the single runs, however they are shared out."""

import signal
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from program import DOUBLE_WELL, overrides, result, run, values
from running import assert_same, datasets, start

# dX = -a X dt + sigma dW from N(1, 1) has mean exp(-a) at t = 1.
CASE = """
parameters = { sigma = 1, a = 1 }
model = { state = ["x"], drift = ["-a*x"], noise = [["sigma"]] }
initial = { mean = [1], covariance = [[1]] }
time = { end = 1, outputs = 2 }
expectations = { "a/b %2F" = "x" }

[sweep.parameters]
sigma = [0.5, 1]
a = { from = 0.1, to = 10, count = 3, spacing = "log" }
"""


@pytest.fixture
def case(tmp_path: Path) -> Path:
    (tmp_path / "case.toml").write_text(CASE)
    return tmp_path / "case.toml"


@pytest.mark.parametrize(("ranks", "each"), [(1, 1), (2, 1), (4, 2)])
def test_each_point_has_its_exact_answer(case: Path, ranks: int, each: int) -> None:
    tree = result(case.parent, "solve", case, f"sweep.ranks_per_point={each}", ranks=ranks)
    assert list(values(tree, "sweep/parameters/sigma")) == [0.5, 0.5, 0.5, 1, 1, 1]
    assert list(values(tree, "sweep/parameters/a")) == [0.1, 1, 10, 0.1, 1, 10]
    assert list(values(tree, "sweep/status")) == ["complete"] * 6
    for point, a in enumerate(values(tree, "sweep/parameters/a")):
        assert tree[f"sweep/point_{point}"].attrs["ranks"] == each
        mean = tree[f"sweep/point_{point}/grid/mean"].sel(time=1, state="x")
        assert float(mean) == pytest.approx(np.exp(-a), abs=1e-5)


def test_a_point_is_laid_out_as_a_single_run(case: Path) -> None:
    swept = result(case.parent, "study", case, "family.degree=2")["sweep/point_4"]
    single = result(case.parent, "study", case, "family.degree=2", "sweep={}")
    for node in single.subtree:
        copy = swept if node.is_root else swept[node.path[1:]]
        for name, array in node.to_dataset(inherit=False).items():
            if name != "cost":
                xr.testing.assert_identical(copy[name].variable, array.variable)
        assert set(node.attrs) - set(copy.attrs) <= {"fingerprint"}


def test_parts_merge_to_the_whole_and_missing_ones_are_named(case: Path) -> None:
    folder = case.parent
    parts = [f"case.solve.part-{k}-of-4.h5" for k in (1, 2, 3, 4)]
    for k in (1, 3):
        assert run(folder, "solve", case, f"--part={k}/4").status == 0
    refused = run(folder, "merge", *parts)
    assert refused.status == 2
    assert "parts 2, 4 of 4 are missing" in refused.messages[0]
    assert not (folder / "case.solve.h5").exists()

    assert run(folder, "merge", *parts, "--allow-missing", "-o", "some.h5").status == 3
    statuses = datasets(folder / "some.h5")["sweep/status"]
    assert list(statuses == b"missing") == [False, True, False, True, False, True]

    assert run(folder, "solve", case, "--part=2/4").status == 0
    assert run(folder, "solve", case, "--part=4/4", "--set=time.end=2").status == 0
    assert "they differ in time.end" in run(folder, "merge", *parts).messages[0]
    assert run(folder, "solve", case, "--part=4/4", "--overwrite").status == 0
    assert run(folder, "merge", *reversed(parts)).status == 0
    assert run(folder, "solve", case, "-o", "whole.h5").status == 0
    assert_same(datasets(folder / "case.solve.h5"), datasets(folder / "whole.h5"))


def test_a_killed_sweep_repeats_no_point(tmp_path: Path) -> None:
    changes = overrides("sweep.parameters.sigma=[0.5, 0.7, 0.9]", "sample.paths=200000")
    work = ["sample", DOUBLE_WELL, *changes]
    with start(tmp_path, *work) as running:
        assert running.wait_for((running.checkpoint / "point.0").exists)
        running.finish(signal.SIGKILL)
    first = xr.load_dataset(running.checkpoint / "point.0", engine="h5netcdf").attrs["seconds"]
    assert run(tmp_path, *work, "-o", "result.h5", "--resume", ranks=2).status == 0
    kept = xr.load_dataset(tmp_path / "result.h5", group="sweep/point_0", engine="h5netcdf")
    assert kept.attrs["seconds"] == first
    assert run(tmp_path, *work, "-o", "whole.h5").status == 0
    assert_same(datasets(tmp_path / "result.h5"), datasets(tmp_path / "whole.h5"))


def test_a_failed_point_loses_no_other(case: Path) -> None:
    changes = ["model.drift=-a*x^3", "sweep.parameters={a=[1, -5]}", "sample.paths=100"]
    tree = result(case.parent, "sample", case, *changes, status=3)
    assert tree.attrs["status"].startswith("failed: point 1 (a = -5) failed: the SDE explodes")
    assert values(tree, "sweep/status")[0] == "complete"
    assert values(tree, "sweep/point_0/sample/time")[-1] == 1


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--set=sweep.parameters.sigm=[1]", "no such name; did you mean 'sigma'?"),
        ("--set=sweep.parameters.a=[]", "at least one value"),
        ("--set=sweep.parameters.a.from=0", "a positive number"),
        ("--set=sweep.parameters.a.count=60000", "at most 100000 points"),
        ("--set=sweep.combine=zip", "has 3 values"),
        ("--set=sweep.a=[1]", "belong under [sweep.parameters]"),
        ("--set=parameters.a=2", "the sweep sets this"),
        ("--set=time.end=2 - a", "at the sweep's point sigma = 0.5, a = 10"),
        ("--set=grid.points=[2]", "needs at least"),
        ("--part=0/3", "K from 1 to N"),
    ],
)
def test_a_bad_sweep_gets_one_message(case: Path, flag: str, cause: str) -> None:
    done = run(case.parent, "solve", case, flag)
    assert done.status == 2
    assert len(done.messages) == 1
    assert cause in done.messages[0]
    assert list(case.parent.iterdir()) == [case]
