"""Bad input gets one message with the place and the cause, and the right exit status."""

from pathlib import Path

import pytest
import xarray as xr
from program import DOUBLE_WELL, Run, overrides, run

CASE = """\
[model]
state = ["x"]
drift = ["-x"]
noise = [[1]]
[initial]
mean = [1]
covariance = [[0.5]]
[time]
end = 2
"""

# For each fault: text to replace, its replacement, and parts of the message.
FAULTS = {
    "toml": ('["-x"]', "[-x]", ["case.toml:3:", "TOML"]),
    "formula": ("-x", "-x +* 2", ["case.toml:3: model.drift[1]", "column"]),
    "key": ("drift", "drfit", ["case.toml:3: model.drfit", "'drift'"]),
    "table": ("[time]", "[tiem]", ["case.toml:8: tiem", "'time'"]),
    "name": ("-x", "-tanhh(x)", ["case.toml:3: model.drift[1]", "tanhh", "'tanh'"]),
    "shape": ("[1]\ncov", "[1, 2]\ncov", ["case.toml:6: initial.mean", "list of 1"]),
    "covariance": ("0.5", "-0.5", ["case.toml:7: initial.covariance", "positive definite"]),
}
METHODS = ["solve", "project", "study", "sample"]


def assert_one_message(done: Run, status: int, *parts: str) -> None:
    assert done.status == status, done.errors
    assert len(done.messages) == 1, done.errors
    for part in parts:
        assert part in done.messages[0]


def run_changed(folder: Path, command: str, old: str, new: str, ranks: int) -> Run:
    (folder / "case.toml").write_text(CASE.replace(old, new))
    return run(folder, command, "case.toml", "--set=sample.paths=1000", ranks=ranks)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_file(tmp_path: Path, fault: str, ranks: int) -> None:
    old, new, parts = FAULTS[fault]
    assert_one_message(run_changed(tmp_path, "study", old, new, ranks), 2, *parts)
    assert [path.name for path in tmp_path.iterdir()] == ["case.toml"]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("command", METHODS)
def test_a_coefficient_that_is_nan_where_there_is_mass(
    tmp_path: Path, command: str, ranks: int
) -> None:
    done = run_changed(tmp_path, command, "-x", "-log(x)", ranks)
    assert_one_message(done, 2, "case.toml:3: model.drift[1]")
    assert [path.name for path in tmp_path.iterdir()] == ["case.toml"]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("command", METHODS)
def test_an_sde_that_explodes(tmp_path: Path, command: str, ranks: int) -> None:
    assert_one_message(run_changed(tmp_path, command, "-x", "x^3", ranks), 3)
    with xr.open_dataset(tmp_path / f"case.{command}.h5", engine="h5netcdf") as root:
        assert root.attrs["status"].startswith("failed: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give a command"),
        (["solve"], "give a case file"),
        (["slove", DOUBLE_WELL], "did you mean 'solve'?"),
        (["solve", "none.toml"], "none.toml: cannot read the case file: No such file"),
        (["solve", "."], "Is a directory"),
        (["solve", DOUBLE_WELL, "--overwirte"], "did you mean '--overwrite'?"),
        (["solve", DOUBLE_WELL, "-log_view"], "options for PETSc follow --"),
        (["solve", DOUBLE_WELL, "-o", "none/a.h5"], "none/a.h5: cannot write the result"),
        (["solve", DOUBLE_WELL, *overrides("parameters.sigmaa=1")], "did you mean 'sigma'?"),
        (["flow", DOUBLE_WELL], "[model]"),
    ],
)
def test_a_fault_on_the_command_line(
    tmp_path: Path, arguments: list[str | Path], message: str
) -> None:
    assert_one_message(run(tmp_path, *arguments), 2, message)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ranks", [1, 2])
def test_only_overwrite_replaces_a_result(tmp_path: Path, ranks: int) -> None:
    earlier = tmp_path / "double_well.solve.h5"
    earlier.write_text("earlier work")
    assert_one_message(run(tmp_path, "solve", DOUBLE_WELL, ranks=ranks), 2, "--overwrite")
    assert earlier.read_text() == "earlier work"
    assert run(tmp_path, "solve", DOUBLE_WELL, "--overwrite", ranks=ranks).status == 0
    assert earlier.read_bytes().startswith(b"\x89HDF")


@pytest.mark.parametrize("room", [1000, 10_000, 30_000])
def test_a_failed_write_spares_the_earlier_result(tmp_path: Path, room: int) -> None:
    earlier = tmp_path / "double_well.solve.h5"
    earlier.write_text("earlier work")
    done = run(tmp_path, "solve", DOUBLE_WELL, "--overwrite", file_limit=room)
    assert_one_message(done, 1, "cannot write the result: File too large")
    assert list(tmp_path.iterdir()) == [earlier]
    assert earlier.read_text() == "earlier work"


def test_nothing_replaces_the_case_file(tmp_path: Path) -> None:
    (tmp_path / "case.toml").write_text(CASE)
    done = run(tmp_path, "solve", "case.toml", "-o", "./case.toml", "--overwrite")
    assert_one_message(done, 2, "would replace the case file")
    assert (tmp_path / "case.toml").read_text() == CASE


@pytest.mark.parametrize(("noise", "status"), [("x/2", 3), ("sqrt(x)", 2)])
def test_a_failure_names_the_tail_beyond_an_edge(tmp_path: Path, noise: str, status: int) -> None:
    changes = "model.drift=x*(1 - x)", f"model.noise={noise}", "initial.covariance=0.0225"
    done = run(tmp_path, "sample", DOUBLE_WELL, *overrides(*changes, "time.end=6"))
    assert done.status == status
    assert "a mass of 0.023 starts below x = 0" in done.messages[0]
