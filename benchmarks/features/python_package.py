"""The Python package beside plain h5py, NumPy and Matplotlib, and beside xarray's own reader.

Whole processes are compared, imports included, since that is what a user of the commands waits for.
"""

import sys
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import python_baselines
import xarray as xr
from harness import Bench, Comparison, Cost, Growth, Row, require
from PIL import Image

import fisherflow

# A tilted washboard in a trap, with what filters and ensembles need.
LINE = """
parameters = { load = 0.4 }
model = { state = ["x"], drift = ["load - x/2 - sin(2*x)/2"], noise = [[0.8]] }
initial = { mean = [-1], covariance = [[0.2]] }
observation = { mode = "discrete", sensor = ["x + sin(x)/3"], noise = [[0.4]] }
filter = { methods = ["ekf"] }
"""
PLANE = """
model = { state = ["x", "y"], drift = ["y - x^3", "-y - sin(x)"], noise = [[0.6, 0], [0, 0.7]] }
initial = { mean = [0.5, 0], covariance = [[0.2, 0], [0, 0.2]] }
time = { end = 0.5, outputs = 2 }
"""
SPACE = """
[model]
state = ["x", "y", "z"]
drift = ["y - x", "z - y - sin(x)/2", "-z"]
noise = [[0.5, 0, 0], [0, 0.5, 0], [0, 0, 0.5]]

[initial]
mean = [0.5, 0, 0]
covariance = [[0.2, 0, 0], [0, 0.2, 0], [0, 0, 0.2]]

[time]
end = 0.05
outputs = 8
"""

IMPORTS = {
    "h5py": "import h5py",
    "Matplotlib": "import h5py, matplotlib.figure",
    "xarray": "import h5py, xarray",
}
SWEPT = "projection/tamed_2/mean"


class Results:
    """The files that are read. `tenth` has a tenth of what makes `large` large."""

    def __init__(self, bench: Bench) -> None:
        self.study = bench.run(
            "study", LINE, "time={end=3,outputs=10}", "family.degree=[4,8,12]", name="study"
        ).result
        self.grid, self.filter, self.ensemble, self.sweep = ({} for _ in range(4))
        for size, nodes, share in (("tenth", 65, 10), ("large", 140, 1)):
            self.grid[size] = bench.run(
                "solve", SPACE, f"grid.points={nodes}", "grid.density=true", name=f"grid_{size}"
            ).result
            times = 0.1 * np.arange(100_000 // share)
            values = np.sin(times / 7) + 0.4 * np.random.default_rng(1).normal(size=len(times))
            rows = np.column_stack([times, values])
            np.savetxt(bench.folder / "data.csv", rows, "%.4f", ",", header="t,y", comments="")
            self.filter[size] = bench.run(
                "filter", LINE, "observation.file=data.csv", name=f"filter_{size}"
            ).result
            paths = f"ensemble={{paths={1_000_000 // share},interval=0.05}}"
            self.ensemble[size] = bench.run(
                "ensemble", LINE, paths, "time={end=0.05,outputs=1}", name=f"ensemble_{size}"
            ).result
            loads = f"sweep.parameters.load={{from=0,to=1,count={300 // share}}}"
            self.sweep[size] = bench.run(
                "project", LINE, loads, "time.end=1", "family.degree=2", name=f"sweep_{size}"
            ).result


class Processes:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.imports = {
            name: bench.process([sys.executable, "-c", code])[0].seconds
            for name, code in IMPORTS.items()
        }

    def code(self, library: str, code: str, *arguments: str | Path) -> tuple[Cost, str]:
        """`library` is what any way of doing this work has to import."""
        cost, output = self.bench.process([sys.executable, "-c", code, *arguments])
        return replace(cost, start_up=self.imports[library]), output

    def command(self, name: str, result: Path, *flags: str) -> tuple[Cost, str]:
        library = "h5py" if name in ("table", "xdmf") else "Matplotlib"
        code = f"from fisherflow import cli; raise SystemExit(cli.{name}())"
        return self.code(library, code, result, *flags)

    def baseline(self, ours: Cost, function: str, result: Path) -> tuple[float, str]:
        """Its seconds without the imports that `ours` counts as start-up, and its output."""
        script = [sys.executable, python_baselines.__file__, function, result]
        cost, output = self.bench.process(script)
        return max(cost.seconds - ours.start_up, 0.0), output


def reading(python: Processes, results: Results) -> Iterator[Row]:
    cost, _ = python.code("h5py", "import fisherflow")
    yield Comparison("Python: import", "small", cost, "import h5py", 0.0)

    code = "import fisherflow, sys\nwith fisherflow.open_result(sys.argv[1]) as result:\n"
    cost, ours = python.code("h5py", code + " print(result.grid['mean'][-1, 0])", results.study)
    seconds, theirs = python.baseline(cost, "read_mean", results.study)
    require(ours == theirs, "open_result read another mean")
    yield Comparison("Python: open_result", "small", cost, "h5py", seconds)

    code = "import sys, {}; print(float({}[{!r}][-1, 0]))"
    our_way = "fisherflow", "fisherflow.open(sys.argv[1])"
    their_way = "xarray", "xarray.open_datatree(sys.argv[1], engine='h5netcdf')"
    for kind, size, result, path in (
        ("a study", "small", results.study, "grid/mean"),
        ("140³ nodes", "large", results.grid["large"], "grid/mean"),
        ("30 points", "large", results.sweep["tenth"], f"sweep/point_7/{SWEPT}"),
    ):
        cost, ours = python.code("xarray", code.format(*our_way, path), result)
        peer, theirs = python.code("xarray", code.format(*their_way, path), result)
        require(ours == theirs, f"open read another {path}")
        seconds = max(peer.seconds - peer.start_up, 0.0)
        yield Comparison(f"Python: open, {kind}", size, cost, "xarray with h5netcdf", seconds)
    tenfold, _ = python.code("xarray", code.format(*our_way, path), results.sweep["large"])
    yield Growth("Python: open", "points of a sweep, from 30", cost, tenfold)


def sweeps(python: Processes, results: Results) -> Iterator[Row]:
    code = f"import fisherflow as f,sys; print(float(f.sweep(sys.argv[1], {SWEPT!r})[:, -1].sum()))"
    cost, ours = python.code("xarray", code, results.sweep["large"])
    plain = replace(cost, start_up=python.imports["h5py"])
    seconds, theirs = python.baseline(plain, "read_sweep", results.sweep["large"])
    require(np.isclose(float(ours), float(theirs)), "sweep read other means")
    yield Comparison("Python: sweep, 300 points", "large", cost, "h5py", seconds)


def density_cost(bench: Bench, member: xr.DataTree, x: np.ndarray) -> tuple[Cost, np.ndarray]:
    """In this process. The memory is the most that the call allocates."""
    points = {
        str(name): xr.DataArray(row, dims="point")
        for name, row in zip(member["state"].values, x, strict=True)
    }
    end = member["time"].values[-1]
    tracemalloc.start()
    values = fisherflow.density(member, points, end).values
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return Cost(bench.time(lambda: fisherflow.density(member, points, end)), megabytes), values


def densities(bench: Bench, results: Results) -> Iterator[Row]:
    plane = bench.run("project", PLANE, "family.degree=10", name="plane").result
    space = bench.run("project", SPACE, "family.degree=6", name="space").result
    for result, name, states, count in (
        (results.study, "tamed_12", 1, 200),
        (results.study, "tamed_12", 1, 1_000_000),
        (plane, "tamed_10", 2, 100_000),
        (space, "tamed_6", 3, 100_000),
    ):
        x = np.random.default_rng(2).uniform(-1, 1, size=(states, count))
        with fisherflow.open(result) as tree, h5py.File(result) as file:
            member, plain = tree[f"projection/{name}"], file[f"projection/{name}"]
            cost, values = density_cost(bench, member, x)
            require(np.allclose(values, python_baselines.density(plain, x)), f"{name} differs")
            seconds = bench.time(lambda: python_baselines.density(plain, x))  # noqa: B023
            feature = f"Python: density, {count} points in {states}-D"
            yield Comparison(feature, "small" if count < 1000 else "large", cost, "NumPy", seconds)
            if states == 3:
                tenfold, _ = density_cost(bench, member, np.tile(x, 10))
                yield Growth("Python: density in 3-D", "points, from 100000", cost, tenfold)


def figures(python: Processes, results: Results) -> Iterator[Row]:
    cost, _ = python.command("plot", results.study)
    seconds, _ = python.baseline(cost, "plot_study", results.study)
    yield Comparison("fisherflow-plot, a study", "small", cost, "Matplotlib", seconds)
    for kind, large, quantity in (
        ("grid", "140³ nodes", "nodes, from 65³"),
        ("filter", "100000 observations", "observations, from 10000"),
        ("ensemble", "a million paths", "paths, from 100000"),
        ("sweep", "300 points", "points of a sweep, from 30"),
    ):
        files = getattr(results, kind)
        usual, cost = (python.command("plot", files[size])[0] for size in ("tenth", "large"))
        seconds, _ = python.baseline(cost, f"plot_{kind}", files["large"])
        with (
            Image.open(files["large"].with_suffix(".png")) as ours,
            Image.open(python.bench.folder / "plain.png") as theirs,
        ):
            require(ours.size == theirs.size, f"the figures of the {kind} differ in size")
        yield Comparison(f"fisherflow-plot, {large}", "large", cost, "Matplotlib", seconds)
        yield Growth("fisherflow-plot", quantity, usual, cost)


def exports(python: Processes, results: Results) -> Iterator[Row]:
    folder = python.bench.folder
    cost, ours = python.command("table", results.study)
    seconds, theirs = python.baseline(cost, "table", results.study)
    require(theirs.split()[1] in ours, "the tables differ")
    yield Comparison("fisherflow-table", "small", cost, "h5py", seconds)

    for kind, size, result in (
        ("a study", "small", results.study),
        ("140³ nodes", "large", results.grid["large"]),
    ):
        cost, _ = python.command("animate", result)
        seconds, _ = python.baseline(cost, "animate", result)
        with (
            Image.open(result.with_suffix(".gif")) as gif,
            Image.open(folder / "plain.gif") as other,
        ):
            require(gif.n_frames == other.n_frames, "the animations differ in length")
        yield Comparison(f"fisherflow-animate, {kind}", size, cost, "Matplotlib", seconds)

        cost, _ = python.command("xdmf", result)
        seconds, _ = python.baseline(cost, "export", result)
        sizes = [
            path.stat().st_size for path in (result.with_suffix(".xdmf.h5"), folder / "plain.h5")
        ]
        require(sizes[0] >= sizes[1], "the export lacks densities")
        yield Comparison(f"fisherflow-xdmf, {kind}", size, cost, "h5py", seconds)
    usual, _ = python.command("xdmf", results.grid["tenth"])
    yield Growth("fisherflow-xdmf", "nodes, from 65³", usual, cost)


def measure(bench: Bench) -> Iterator[Row]:
    results, python = Results(bench), Processes(bench)
    yield from reading(python, results)
    yield from sweeps(python, results)
    yield from densities(bench, results)
    yield from figures(python, results)
    yield from exports(python, results)
