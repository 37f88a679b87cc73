"""Submits the scripts in jobs/ to a real Slurm."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from program import DOUBLE_WELL, INPUTS, overrides, run
from running import OFTEN, WORK, assert_same, datasets, saved_work, wait_until
from slurm import Slurm, private_slurm

JOBS = INPUTS.parent / "jobs"


@pytest.fixture(scope="module")
def slurm() -> Iterator[Slurm]:
    with private_slurm() as started:
        yield started


def submit(slurm: Slurm, folder: Path, *arguments: str | Path, launcher: str = "") -> str:
    flags = ["--parsable", "--output=log"]
    return slurm.call(
        JOBS / "submit", *flags, *arguments, folder=folder, FISHERFLOW_LAUNCHER=launcher
    )


def wait_for_end(slurm: Slurm, folder: Path, job: str) -> str:
    """Gives the log of a job that must succeed."""
    slurm.wait_for_jobs()
    log = (folder / "log").read_text()
    states = re.findall(r"JobState=(\w+)", slurm.call("scontrol", "show", "job", job))
    assert set(states) == {"COMPLETED"}, log
    return log


def assert_as_unbroken(folder: Path, work: list[str | Path], tolerance: float = 0) -> None:
    assert run(folder, *work, "-o", "unbroken.h5").status == 0
    assert_same(datasets(folder / "result.h5"), datasets(folder / "unbroken.h5"), tolerance)


@pytest.mark.parametrize(
    ("name", "launcher", "tolerance"), [("ensemble", "", 0), ("solve", "srun --mpi=pmix", 1e-6)]
)
def test_a_warned_job_requeues_itself_and_ends_as_an_unbroken_one(
    slurm: Slurm, tmp_path: Path, name: str, launcher: str, tolerance: float
) -> None:
    if launcher and "pmix_v" not in slurm.call("srun", "--mpi=list"):
        launcher = ""
    # Long enough that the signal finds it at work.
    work = [*WORK[name], *overrides("ensemble.paths=12000" if name == "ensemble" else "time.end=3")]
    script = JOBS / f"{name}.sbatch"
    arguments = ["--ntasks=2", script, *work[1:], OFTEN, "-o", "result.h5"]
    job = submit(slurm, tmp_path, *arguments, launcher=launcher)
    wait_until(lambda: saved_work(tmp_path / "result.h5.checkpoint"))
    slurm.call("scancel", "--batch", "--signal=USR1", job)
    log = wait_for_end(slurm, tmp_path, job)
    assert re.search(r"stopped on SIGUSR1.*requeueing.*resumed from", log, re.DOTALL), log
    assert_as_unbroken(tmp_path, work, tolerance)


def test_a_study(slurm: Slurm, tmp_path: Path) -> None:
    script = JOBS / "study.sbatch"
    job = submit(slurm, tmp_path, "--ntasks=2", script, DOUBLE_WELL, "-o", "result.h5")
    wait_for_end(slurm, tmp_path, job)
    assert_as_unbroken(tmp_path, ["study", DOUBLE_WELL], 1e-6)


def test_an_array_merges_its_sweep(slurm: Slurm, tmp_path: Path) -> None:
    work = ["project", DOUBLE_WELL, *overrides("sweep.parameters.sigma=[0.6, 0.7, 0.8, 0.9]")]
    job = submit(slurm, tmp_path, "--array=0-2", JOBS / "sweep.sbatch", *work, "-o", "result.h5")
    assert "4 of 4 points, from 3 of 3 parts" in wait_for_end(slurm, tmp_path, job)
    assert_as_unbroken(tmp_path, work, 1e-9)


def test_scaling_is_measured_and_fitted(slurm: Slurm, tmp_path: Path) -> None:
    job = submit(slurm, tmp_path, "--ntasks=2", JOBS / "scaling.sbatch", "40", "10000")
    wait_for_end(slurm, tmp_path, job)
    fit = [sys.executable, JOBS / "fit_scaling.py", tmp_path / "scaling.csv"]
    report = subprocess.run(fit, capture_output=True, text=True, check=True).stdout
    assert len(re.findall(r"^  (strong|weak) +2 ", report, re.MULTILINE)) == 4
