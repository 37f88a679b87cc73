"""What a user would write with h5py, NumPy and Matplotlib alone, in place of the Python package.

    python python_baselines.py FUNCTION RESULT.h5

Each function imports what it needs, so that a process pays for no more than that.
"""

import sys
from typing import Any

import h5py
import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

Array = NDArray[np.float64]

TAMING = 2.5


def density(member: h5py.Group, x: Array) -> Array:
    """A tamed member on the whole space at its last time, from the manual's formulas."""
    degree, theta = member.attrs["degree"], member["theta"][-1]
    matrix = member["frame_matrix"][-1]
    z = np.linalg.inv(matrix) @ (x - member["frame_origin"][-1][:, None])
    square = np.sum(z * z, axis=0)
    if len(x) > 2:
        table = np.cumprod([np.ones_like(z), *[z] * degree], axis=0)
        monomials = table[member["powers"][()], np.arange(len(x))].prod(axis=1)
        exponent = (
            theta @ monomials * (1 + square / member.attrs["taming"] ** 2) ** (1 - degree / 2)
        )
    else:
        r = np.sqrt(1 + square / TAMING**2)
        legendre = legvander(z * np.hypot(1 / TAMING, 1 / member.attrs["reach"]) / r, degree)
        statistics = [*z, *(z[i] * z[j] for i in range(len(z)) for j in range(i, len(z)))]
        for n in range(3, degree + 1):
            growth = r if n % 2 or member.attrs["linear_tails"] else r * r
            if len(x) == 1:
                statistics.append(growth * legendre[0, :, n])
            else:
                statistics += [
                    growth * legendre[0, :, n - b] * legendre[1, :, b] for b in range(n + 1)
                ]
        exponent = theta @ np.array(statistics)
    return np.asarray(np.exp(exponent - member["log_normaliser"][-1]) / np.linalg.det(matrix))


def panels(rows: int, columns: int) -> tuple[Any, list[Any]]:
    """Of the size that the package gives them."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.9 * columns + 0.6, 3.5 * rows + 0.3), dpi=130)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def read_mean(file: h5py.File) -> None:
    print(file["grid/mean"][-1, 0])


def read_sweep(file: h5py.File) -> None:
    points = file["sweep/point"][()]
    print(sum(file[f"sweep/point_{k}/projection/tamed_2/mean"][-1, 0] for k in points))


def table(file: h5py.File) -> None:
    study = file["study"]
    for name, kl in zip(study["member"], study["kl"][:, -1], strict=True):
        print(name.decode(), f"{kl:.2e}")
    print(np.polyfit(study["degree"], np.log(study["kl"][:, -1]), 1))


def plot_study(file: h5py.File) -> None:
    figure, (errors, densities, divergences, residuals) = panels(2, 2)
    errors.semilogy(file["study/dimension"][()], file["study/kl"][:, -1], "o-")
    densities.fill_between(file["grid/axis_x"][()], file["grid/density"][-1])
    divergences.semilogy(file["study/time"][()], file["study/kl"][()].T)
    for name, member in file["projection"].items():
        densities.plot(member["sketch_axes"][-1, 0], member["sketch_density"][-1], label=name)
        residuals.semilogy(member["time"][()], member["residual"][()])
    densities.legend()
    figure.savefig("plain.png")


def plot_grid(file: h5py.File) -> None:
    figure, axes = panels(3, 3)
    grid = file["grid"]
    for i, name in enumerate(grid["state"].asstr()):
        axes[i].plot(grid[f"axis_{name}"][()], grid[f"marginal_{name}"][()].T)
        axes[3 + i].plot(grid["time"][()], grid["mean"][:, i])
    axes[6].semilogy(grid["time"][1:], grid["error_estimate"][1:])
    for unused in axes[7:]:
        unused.remove()
    figure.savefig("plain.png")


def plot_filter(file: h5py.File) -> None:
    figure, (sensor, state) = panels(1, 2)
    method = file["filter/ekf"]
    times, quantiles = method["time"][()], method["quantiles"][:, 0]
    sensor.plot(times, file["observations/values"][:, 0], ".", times, method["sensor_mean"][:, 0])
    state.fill_between(times, quantiles[:, 0], quantiles[:, -1])
    state.plot(times, method["mean"][:, 0])
    figure.savefig("plain.png")


def plot_ensemble(file: h5py.File) -> None:
    figure, (errors, coverage) = panels(1, 2)
    summary = file["ensemble"]
    errors.errorbar(summary["degree"][()], summary["rmse"][()], summary["rmse_standard_error"][()])
    coverage.plot(summary["level"][()], summary["coverage"][()].T, "o")
    figure.savefig("plain.png")


def plot_sweep(file: h5py.File) -> None:
    figure, (axes,) = panels(1, 1)
    points = file["sweep/point"][()]
    means = [file[f"sweep/point_{k}/projection/tamed_2/mean"][-1, 0] for k in points]
    axes.plot(file["sweep/parameters/load"][()], means, "o-")
    figure.savefig("plain.png")


def animate(file: h5py.File) -> None:
    """The grid's density alone; with three states, summed over the last."""
    from matplotlib.animation import PillowWriter
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.4))
    axes = figure.add_subplot()
    grid = file["grid"]
    nodes = [grid[f"axis_{name}"][()] for name in grid["state"].asstr()]
    with (writer := PillowWriter(fps=8)).saving(figure, "plain.gif", 100):
        for index in range(len(grid["time"])):
            axes.clear()
            if len(nodes) == 1:
                axes.fill_between(nodes[0], grid["density"][index])
            else:
                axes.contourf(*nodes[:2], (grid["density"][index] @ np.gradient(nodes[2])).T)
            writer.grab_frame()


def export(file: h5py.File) -> None:
    """The grid's densities alone, transposed as XDMF needs them."""
    with h5py.File("plain.h5", "w") as copy:
        for index, values in enumerate(file["grid/density"]):
            copy[str(index)] = values.T


if __name__ == "__main__":
    with h5py.File(sys.argv[2]) as result:
        globals()[sys.argv[1]](result)
