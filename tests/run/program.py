"""Runs the program as a user does. CTest sets FISHERFLOW and MPIEXEC."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

INPUTS = Path(__file__).resolve().parents[2] / "inputs"
DOUBLE_WELL = INPUTS / "double_well.toml"
# A run that takes minutes has hung, unless the sanitizers slow it down.
SLOWNESS = 10 if "ASAN_OPTIONS" in os.environ else 1


@dataclass(frozen=True)
class Run:
    status: int
    output: str
    errors: str

    @property
    def messages(self) -> list[str]:
        """The program's own lines on standard error, without progress and the launcher's."""
        return [line for line in self.errors.splitlines() if line.startswith("fisherflow:")]


def command_line(
    *arguments: str | Path, ranks: int = 1, file_limit: int | None = None
) -> list[str]:
    launcher = [os.environ.get("MPIEXEC", "mpirun"), "-n", str(ranks)] if ranks > 1 else []
    limit = ["prlimit", f"--fsize={file_limit}"] if file_limit else []
    return [*launcher, *limit, os.environ["FISHERFLOW"], *map(str, arguments)]


def run(folder: Path, *arguments: str | Path, ranks: int = 1, file_limit: int | None = None) -> Run:
    done = subprocess.run(
        command_line(*arguments, ranks=ranks, file_limit=file_limit),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300 * SLOWNESS,
        check=False,
    )
    return Run(done.returncode, done.stdout, done.stderr)


def overrides(*assignments: str) -> list[str]:
    return [f"--set={assignment}" for assignment in assignments]


def result(
    folder: Path, command: str, case: Path, *assignments: str, ranks: int = 1, status: int = 0
) -> xr.DataTree:
    """Every group of the result of a run that must end with `status`."""
    flags = ["-o", "result.h5", "--overwrite", *overrides(*assignments)]
    done = run(folder, command, case, *flags, ranks=ranks)
    assert done.status == status, done.errors
    with xr.open_datatree(folder / "result.h5", engine="h5netcdf") as tree:
        return tree.load()


def values(tree: xr.DataTree, path: str) -> NDArray[Any]:
    return np.asarray(tree[path])
