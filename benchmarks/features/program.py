"""What all commands share: start-up, the C++ library, sweeps and `merge`."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
from harness import Bench, Comparison, Cost, Growth, Row, Run, require

# A population whose capacity varies with the season, and a pendulum under a random torque.
SEASONS = """
parameters.rate = 0.8
model = { state = ["n"], drift = ["rate*n*(1 - n/(50 + 10*sin(t)))"], noise = [["0.2*n"]] }
initial = { mean = [20], covariance = [[4]] }
time.end = 3
family.degree = 6
sample.paths = 10000
"""
PENDULUM = """
model.state = ["a", "w"]
model.drift = ["w", "-0.8*w - sin(a) - 0.3*a"]
model.noise = [[0.1, 0], [0, 0.6]]
initial = { mean = [1.5, 0], covariance = [[0.05, 0], [0, 0.05]] }
time.end = 8
family.degree = 12
sample.paths = 1000000
"""
Size = Literal["small", "large"]
CASES: dict[Size, str] = {"small": SEASONS, "large": PENDULUM}
GROUPS = {"solve": "grid", "project": "projection/tamed_{degree}", "sample": "sample"}


def library_program(bench: Bench) -> Path:
    return bench.program.parent / "benchmarks" / "library"


def start_up(bench: Bench) -> Comparison:
    ours = replace(bench.run("solve", SEASONS).cost, start_up=0.0)
    empty, _ = bench.process([library_program(bench)])
    return Comparison("a whole run", "small", ours, "starting and ending PETSc", empty.seconds)


def library(bench: Bench, command: str, size: Size) -> Comparison:
    run = bench.run(command, CASES[size])
    process, output = bench.process([library_program(bench), command, "case.toml"])
    seconds, mean = map(float, output.split())
    group = GROUPS[command].format(degree=6 if size == "small" else 12)
    require(np.isclose(mean, run[f"{group}/mean"][-1, 0], rtol=1e-9), "the library differs")
    ours = Cost(seconds, process.megabytes, compute=seconds)
    reference = max(run.cost.seconds - run.cost.start_up, run.cost.compute)
    return Comparison(f"C++, {command}", size, ours, "the program, less its start-up", reference)


def swept(points: int) -> str:
    return f"{SEASONS}sweep.parameters.rate = {{ from = 0.5, to = 1, count = {points} }}"


def sweep(bench: Bench, points: int) -> Run:
    return bench.run("solve", swept(points), name=f"sweep_{points}")


def write_parts(bench: Bench, points: int) -> list[Path]:
    (bench.folder / "parts.toml").write_text(swept(points))
    parts = [bench.folder / f"part_{k}_of_{points}.h5" for k in (1, 2)]
    for k, part in enumerate(parts, 1):
        flags: list[str | Path] = ["--part", f"{k}/2", "-o", part, "--overwrite"]
        bench.process([bench.program, "solve", "parts.toml", *flags])
    return parts


def merge(bench: Bench, points: int) -> tuple[Cost, float]:
    """Our cost, and the time that h5py takes to copy the same groups."""
    parts = write_parts(bench, points)
    cost, _ = bench.process([bench.program, "merge", *parts, "-o", "merged.h5", "--overwrite"])

    def copy() -> None:
        shutil.copy(parts[0], bench.folder / "copied.h5")
        with h5py.File(parts[1]) as source, h5py.File(bench.folder / "copied.h5", "a") as target:
            for point in range(1, points, 2):
                source.copy(f"sweep/point_{point}", target["sweep"])

    with h5py.File(bench.folder / "merged.h5") as merged:
        require(set(merged["sweep/status"]) == {b"complete"}, "merge lost a point")
    return replace(cost, start_up=bench.start_up), bench.time(copy)


def measure(bench: Bench) -> Iterator[Row]:
    yield start_up(bench)
    for command in GROUPS:
        for size in CASES:
            yield library(bench, command, size)

    sizes: dict[Size, int] = {"small": 40, "large": 400}
    sweeps, merges = [], []
    for size, points in sizes.items():
        cost = sweep(bench, points).cost
        sweeps.append(cost)
        yield Comparison("sweep", size, cost, "its points' computing", cost.compute)
        cost, copying = merge(bench, points)
        merges.append(cost)
        yield Comparison("merge", size, cost, "h5py's copy", copying)
    yield Growth("sweep", "points, from 40", *sweeps)
    yield Growth("merge", "points, from 40", *merges)
