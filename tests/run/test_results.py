"""What the commands write and print, on one rank and on several."""

import re
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from program import DOUBLE_WELL, INPUTS, result, run, values


def l1_distance(a: xr.DataTree, b: xr.DataTree) -> float:
    """The largest, over the output times, between the grids of two results."""
    gap = abs(values(a, "grid/density") - values(b, "grid/density")) * values(a, "grid/weights")
    return float(gap.reshape(len(gap), -1).sum(axis=1).max())


@pytest.mark.parametrize(
    ("case", "points", "rank_counts"),
    [("heat_varying", "[61, 50]", [2, 3, 4]), ("double_well", "[97]", [2, 3, 4])],
)
def test_fixed_points_give_one_density_on_any_ranks(
    tmp_path: Path, case: str, points: str, rank_counts: list[int]
) -> None:
    arguments = (tmp_path, "solve", INPUTS / f"{case}.toml", f"grid.points={points}")
    alone = result(*arguments)
    for ranks in rank_counts:
        shared = result(*arguments, ranks=ranks)
        assert shared.attrs["ranks"] == ranks
        assert l1_distance(alone, shared) < 1e-12


def test_24_points_run_on_8_ranks(tmp_path: Path) -> None:
    arguments = (tmp_path, "solve", DOUBLE_WELL, "grid.points=[24]")
    shared = result(*arguments, ranks=8)
    assert shared["grid/density"].shape == (21, 24)
    assert l1_distance(result(*arguments), shared) < 1e-12


def test_a_study_has_the_documented_layout(tmp_path: Path) -> None:
    tree = result(tmp_path, "study", DOUBLE_WELL, "family.degree=[2, 6]", "time.outputs=4", ranks=2)
    assert tree.attrs.keys() >= {"format_version", "version", "commit"}
    assert (tree.attrs["command"], tree.attrs["status"]) == ("study", "complete")
    assert tomllib.loads(tree.attrs["case"])["family"]["degree"] == [2, 6]
    assert list(values(tree, "study/member")) == ["tamed_2", "tamed_6"]
    assert tree["study/kl"].dims == ("member", "time")
    for name in ("grid", "projection/tamed_2", "projection/tamed_6"):
        group = xr.load_dataset(tmp_path / "result.h5", group=name, engine="h5netcdf")
        assert group.attrs["status"] == "complete"
        assert group.attrs["compute_seconds"] > 0
        assert group["covariance"].dims == ("time", "state", "state_2")
        assert group["mean"].sel(state="x", time=0) == pytest.approx(0.3, abs=1e-5)
        inner = xr.load_dataset(
            tmp_path / "result.h5", group=f"{name}/expectations", engine="h5netcdf"
        )
        assert list(inner["right_well"]["time"].values) == [0, 0.5, 1, 1.5, 2]


def test_project_gives_the_same_members_on_any_ranks(tmp_path: Path) -> None:
    alone = result(tmp_path, "project", DOUBLE_WELL)["projection"]
    shared = result(tmp_path, "project", DOUBLE_WELL, ranks=3)["projection"]
    assert list(shared) == [f"tamed_{degree}" for degree in range(2, 13, 2)]
    for member in shared:
        np.testing.assert_array_equal(shared[f"{member}/theta"], alone[f"{member}/theta"])
        # Its sums are grouped by the alignment of their arrays, which varies from run to run.
        errors = [side[f"{member}/error_estimate"] for side in (shared, alone)]
        np.testing.assert_allclose(*errors, atol=1e-10)
    right_well = np.asarray(shared["tamed_12/expectations/right_well"])
    assert right_well[-1] == pytest.approx(0.6548451, abs=1e-3)


@pytest.mark.parametrize("command", ["solve", "study", "sample"])
def test_names_may_be_the_results_own_words(tmp_path: Path, command: str) -> None:
    case = tmp_path / "names.toml"
    case.write_text(
        DOUBLE_WELL.read_text().replace("x", "time").replace("etimepect", "expect"),
    )
    names = ["P(x > 0)", "a/b", "µ {0} 50%", "state", "mean"]
    changes = [f'expectations."{name}"="t"' for name in names]
    result(tmp_path, command, case, "family.degree=2", "sample.paths=100", *changes)
    group = "sample/expectations" if command == "sample" else "grid/expectations"
    written = xr.load_dataset(tmp_path / "result.h5", group=group, engine="h5netcdf")
    ends = {v.attrs.get("long_name", k): v.values[-1] for k, v in written.data_vars.items()}
    assert [ends[name] for name in names] == pytest.approx([2] * len(names), abs=1e-5)


def test_a_run_prints_one_table_and_passes_options_to_petsc(tmp_path: Path) -> None:
    done = run(tmp_path, "solve", DOUBLE_WELL, "--quiet", "--", "-log_view", "-typo", ranks=2)
    assert done.status == 0
    assert done.output.count("right_well") == done.output.count("wrote double_well.solve.h5") == 1
    assert "PETSc Performance Summary" in done.output
    assert done.errors == "fisherflow: note: nothing in this run read the PETSc option -typo\n"


def test_many_lone_runs_start_at_once(tmp_path: Path) -> None:
    with ThreadPoolExecutor(30) as pool:
        runs = list(pool.map(lambda _: run(tmp_path, "--version"), range(30)))
    assert [done.errors for done in runs if done.status != 0] == []


def test_help_and_version_are_printed_once(tmp_path: Path) -> None:
    assert run(tmp_path, "solve", "--help", ranks=2).output.count("--overwrite") == 1
    assert re.fullmatch(r"fisherflow \d+\.\d+\.\d+ \(\S+\)\n", run(tmp_path, "--version").output)


def test_the_manual_has_every_key(tmp_path: Path) -> None:
    keys = re.findall(r"^  ([a-z_]+) ", run(tmp_path, "keys").output, re.MULTILINE)
    manual = "".join(page.read_text() for page in (INPUTS.parent / "docs").glob("*.md"))
    assert "tolerance" in keys
    assert [key for key in keys if f"`{key}`" not in manual] == []


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_failed_member_loses_no_other(tmp_path: Path, ranks: int) -> None:
    # The law tends to Student's, whose tails only the Gaussian member can ignore.
    noise = 'model.noise=[["1.2*sqrt(1 + x^2)"]]'
    changes = ["model.drift=-x", noise, "time.end=8", "family.degree=[2, 8]"]
    tree = result(tmp_path, "project", DOUBLE_WELL, *changes, ranks=ranks, status=3)
    assert tree.attrs["status"].startswith("failed: tamed_8: ")
    assert tree["projection/tamed_8"].attrs["status"].startswith("failed: ")
    assert tree["projection/tamed_2"].attrs["status"] == "complete"
    assert values(tree, "projection/tamed_2/time")[-1] == 8
