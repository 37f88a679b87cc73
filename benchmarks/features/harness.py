"""What the modules of this folder time their features with.

Each module has `measure(bench)`, which yields `Comparison` and `Growth` rows. It checks the answers
of both sides with `require`, so that no row compares with a wrong result.
"""

import math
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np
from numpy.typing import NDArray

# Quick work is repeated for this long, and its best time counts.
REPEAT_SECONDS = 0.5


class BenchmarkFailure(Exception):
    """A run failed, or one side missed the accuracy at which the two are compared."""


def require(condition: Any, message: str) -> None:
    if not condition:
        raise BenchmarkFailure(message)


@dataclass(frozen=True)
class Cost:
    seconds: float  # All that the user waits for: of a process, from its start to its exit.
    megabytes: float  # The peak resident memory of the largest process.
    start_up: float = 0.0  # The part of `seconds` that the process would take with no input.
    compute: float = math.nan  # The part without start-up, reading and writing, where it is known.


@dataclass(frozen=True)
class Run:
    cost: Cost
    output: str
    result: Path  # Lasts until the next run with the same name.

    def __getitem__(self, dataset: str) -> NDArray[Any]:
        with h5py.File(self.result) as file:
            return np.asarray(file[dataset])


@dataclass(frozen=True)
class Comparison:
    """One feature beside a peer, a plain baseline or a roofline, at equal or better accuracy."""

    feature: str  # As in "solve, 2 states".
    size: Literal["small", "large"]
    ours: Cost
    reference: str  # As in "SciPy's expm_multiply".
    reference_seconds: float  # Without its start-up, imports or compilation.

    @property
    def gap(self) -> float:
        """Our time over the reference's, which is charged our start-up since it has none."""
        return self.ours.seconds / (self.reference_seconds + self.ours.start_up)


@dataclass(frozen=True)
class Growth:
    """One feature at its usual size, and with ten times as much of one thing.

    The usual size should take well over the start-up, or the ratio is noise.
    """

    feature: str
    quantity: str  # As in "output times, from 200".
    usual: Cost
    tenfold: Cost
    needed: float = 10.0  # The factor by which the work itself grows.


Row = Comparison | Growth


def compute_seconds(result: Path) -> float:
    """The sum over the result's methods, or the time of a study or a search that holds them."""
    found: list[float] = []

    def note(_name: str, item: Any) -> None:
        if "compute_seconds" in item.attrs:
            found.append(item.attrs["compute_seconds"].item())

    with h5py.File(result) as file:
        for whole in ("study", "calibration"):
            if whole in file:
                note(whole, file[whole])
        if not found:
            file.visititems(note)
    return sum(found) if found else math.nan


@dataclass(frozen=True)
class Bench:
    program: Path
    folder: Path  # For cases, their data files and results. Every process runs in it.
    processor_time: bool = False  # In place of the wall clock, for a busy machine.

    def time(self, work: Callable[[], object]) -> float:
        """The best time of a reference that runs in this process."""
        clock = time.process_time if self.processor_time else time.perf_counter
        times: list[float] = []
        while sum(times) < REPEAT_SECONDS:
            begin = clock()
            work()
            times.append(clock() - begin)
        return min(times)

    def process(self, command: Sequence[str | Path]) -> tuple[Cost, str]:
        """The best cost of any command, and its standard output."""
        runs = [self._process_once(command)]
        while sum(cost.seconds for cost, _ in runs) < REPEAT_SECONDS:
            runs.append(self._process_once(command))
        return min(runs, key=lambda run: run[0].seconds)

    def run(
        self, command: str, case: str, *assignments: str, name: str = "case", ranks: int = 1
    ) -> Run:
        """Runs the program on the text `case`, with each assignment after `--set`."""
        source, result = self.folder / f"{name}.toml", self.folder / f"{name}.h5"
        source.write_text(case)
        result.unlink(missing_ok=True)
        launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
        flags = [] if command == "check" else ["-o", str(result), "--overwrite", "--quiet"]
        flags += [f"--set={assignment}" for assignment in assignments]
        cost, output = self.process([*launcher, self.program, command, source, *flags])
        compute = compute_seconds(result) if result.exists() else math.nan
        return Run(replace(cost, start_up=self.start_up, compute=compute), output, result)

    @cached_property
    def start_up(self) -> float:
        """The time to load the program's libraries and start MPI."""
        return self.process([self.program, "--version"])[0].seconds

    def _process_once(self, command: Sequence[str | Path]) -> tuple[Cost, str]:
        # A child of this process would report our own peak memory as its, so GNU time starts it.
        usage = self.folder / "usage"
        timed = ["/usr/bin/time", "--output", usage, "--format", "%U %S %M", *command]
        begin = time.perf_counter()
        done = subprocess.run(timed, cwd=self.folder, capture_output=True, text=True, check=False)
        elapsed = time.perf_counter() - begin
        words = " ".join(map(str, command))
        require(done.returncode == 0, f"{words}: status {done.returncode}: {done.stderr.strip()}")
        user, system, kilobytes = map(float, usage.read_text().split())
        seconds = max(user + system, 0.01) if self.processor_time else elapsed
        return Cost(seconds, kilobytes / 1000), done.stdout
