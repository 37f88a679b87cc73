"""Formulas, case files, CSV files and the writing of results."""

import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
from harness import Bench, Comparison, Cost, Growth, Row, require
from numpy.typing import NDArray

Array = NDArray[np.float64]
SIZES: tuple[Literal["small", "large"], ...] = ("small", "large")

# As in formulas.cpp.
FORMULAS: dict[str, Callable[[Array, Array], Array]] = {
    "polynomial": lambda x, y: 2 * (1 - x * x) * y - x + x * x * x * (0.3 - 0.05 * x * x),
    "rational": lambda x, y: x * (1 - x / 4) - 0.8 * x * y / (1 + x * x) + 0.1 * y * y * y,
    "elementary": lambda x, y: np.sin(x) * np.exp(-y) + np.tanh(x - y) + y**0.7 * np.log(y),
    "hyperbolic": lambda x, y: np.sinh(x) / np.cosh(y) + np.arctan2(x, y) + y**x + np.arcsinh(x),
}


def helper(bench: Bench, name: str, *arguments: object) -> tuple[Cost, list[float]]:
    """Runs one of this folder's programs. The first number that it prints is its time."""
    cost, output = bench.process([bench.program.parent / "benchmarks" / name, *map(str, arguments)])
    numbers = [float(word) for word in output.split()]
    return replace(cost, seconds=numbers[0]), numbers[1:]


def evaluation(bench: Bench) -> Iterator[Row]:
    for name, formula in FORMULAS.items():
        for size, count in zip(SIZES, (500, 1_000_000), strict=True):
            cost, (compiled, difference) = helper(bench, "formulas", name, count)
            require(difference < 1e-14, f"the {name} formula is off by {difference}")
            x, y = 3 * np.sin(np.arange(count)), 1.5 + np.cos(np.arange(count) / 7)
            in_numpy = bench.time(partial(formula, x, y))
            best, reference = min((compiled, "compiled C++"), (in_numpy, "NumPy"))
            yield Comparison(f"a formula, {name}", size, cost, reference, best)


def write_series(file: Path, rows: int, dated: bool) -> Array:
    values = np.random.default_rng(rows).uniform(0.1, 0.9, rows)
    times = np.arange(rows).astype("datetime64[s]") if dated else np.arange(rows) / 8
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(pa.table({"t": times, "u": values}), file, options)
    return values


def read_series(bench: Bench, rows: int, dated: bool) -> tuple[Cost, float]:
    """Our cost and Arrow's. The case does no more than show the table's last value."""
    file = bench.folder / "series.csv"
    values = write_series(file, rows, dated)
    case = f"""
        inputs.u = {{ file = "series.csv", axes = "t", column = "u" }}
        geodesic = {{ from = ["u(1e9)", "1 - u(1e9)"], to = [0.5, 0.5], outputs = 1 }}
        {'time = { start = 1970-01-01, unit = "second" }' if dated else ""}
    """
    run = bench.run("geodesic", case)
    require(abs(run["/geodesic/path"][0, 0] - values[-1]) < 1e-14, "the table is misread")
    read = partial(pyarrow.csv.read_csv, file, pyarrow.csv.ReadOptions(use_threads=False))
    require(read()["u"][-1].as_py() == values[-1], "Arrow misreads the table")
    return run.cost, bench.time(read)


def reading(bench: Bench) -> Iterator[Row]:
    for feature, dated in (("a CSV file of numbers", False), ("a CSV file of dates", True)):
        costs = []
        for size, rows in zip(SIZES, (200_000, 2_000_000), strict=True):
            cost, arrow = read_series(bench, rows, dated)
            costs.append(cost)
            yield Comparison(feature, size, cost, "Arrow's reader, one thread", arrow)
        yield Growth(feature, "rows, from 200,000", *costs)


def write_with_h5py(path: Path, series: int, times: int, points: int) -> None:
    time, row = np.arange(float(times)), np.arange(float(points))
    path.unlink(missing_ok=True)
    with h5py.File(path, "w") as file:
        group = file.create_group("grid")
        scales = [group.create_dataset("time", data=time), group.create_dataset("x", data=row)]
        for k in range(series):
            group.create_dataset(f"series_{k}", data=time).dims[0].attach_scale(scales[0])
        density = group.create_dataset("density", (times, points), np.float64)
        for axis, scale in enumerate(scales):
            density.dims[axis].attach_scale(scale)
        for k in range(times):
            density[k] = row


def write_result(bench: Bench, series: int, times: int, points: int) -> Cost:
    path = bench.folder / "written.h5"
    cost, _ = helper(bench, "writing", path, series, times, points)
    with h5py.File(path) as file:
        last = file["grid/density"][-1, -1], file[f"grid/series_{series - 1}"][-1]
    require(last == (points - 1, times - 1), "the result has wrong values")
    return cost


def writing(bench: Bench) -> Iterator[Row]:
    for size, shape in zip(SIZES, ((20, 21, 500), (20, 21, 1_000_000)), strict=True):
        write = partial(write_with_h5py, bench.folder / "peer.h5", *shape)
        write()  # Neither side's first run counts; see writing.cpp.
        theirs = bench.time(write)
        yield Comparison("writing a result", size, write_result(bench, *shape), "h5py", theirs)
    for quantity, usual, tenfold in (
        ("series, from 100", (100, 21, 10), (1000, 21, 10)),
        ("output times, from 2000", (5, 2000, 100), (5, 20_000, 100)),
    ):
        costs = write_result(bench, *usual), write_result(bench, *tenfold)
        yield Growth("writing a result", quantity, *costs)


def oscillator(terms: int = 1, expectations: int = 1, outputs: int = 20) -> str:
    """A Duffing oscillator in a rippled well."""
    ripples = "".join(
        f" + {0.01 / k**2:.2e}*sin({1 + k / terms:.6f}*x)" for k in range(1, terms + 1)
    )
    moments = "\n".join(f'm{k} = "cos({k + 1}*x/{expectations})"' for k in range(expectations))
    return f"""
        model = {{ state = ["x"], drift = ["-x - 0.2*x^3{ripples}"], noise = [["0.8"]] }}
        initial = {{ mean = [0.4], covariance = [[0.2]] }}
        time = {{ end = 1, outputs = {outputs} }}
        family.degree = 4
        [expectations]
        {moments}
    """


def parse_in_python(case: str) -> None:
    tables = tomllib.loads(case)
    for formula in (*tables["model"]["drift"], *tables["expectations"].values()):
        for term in formula.split(" + "):  # Python's compiler recurses over a long sum.
            compile(term.replace("^", "**"), "", "eval")


def cases(bench: Bench) -> Iterator[Row]:
    for size, case in zip(SIZES, (oscillator(), oscillator(300, 1000)), strict=True):
        run = bench.run("check", case)
        require("dx = " in run.output, "check shows no equation")
        theirs = bench.time(partial(parse_in_python, case))
        yield Comparison("check", size, run.cost, "tomllib and Python's compiler", theirs)
    cost, output = bench.process([bench.program, "keys"])
    require("[model]" in output, "keys lists no model")
    yield Comparison("keys", "small", replace(cost, start_up=bench.start_up), "starting alone", 0.0)
    for command, quantity, usual, tenfold in (
        ("check", "terms of a formula, from 300", oscillator(300), oscillator(3000)),
        ("project", "expectations, from 100", oscillator(1, 100), oscillator(1, 1000)),
        ("project", "output times, from 2000", oscillator(1, 1, 2000), oscillator(1, 1, 20_000)),
    ):
        costs = (bench.run(command, case).cost for case in (usual, tenfold))
        yield Growth(command, quantity, *costs)


def measure(bench: Bench) -> Iterator[Row]:
    for part in (evaluation, reading, writing, cases):
        yield from part(bench)
