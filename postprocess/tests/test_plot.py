"""Draws results that the program has just written."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from results import INPUTS, compute

from fisherflow import draw, open_result
from fisherflow.cli import plot


def figure_of(path: Path, time: float | None = None) -> Figure:
    with open_result(path) as result:
        return draw(result, time)


def panels(figure: Figure, title: str) -> list[Axes]:
    return [axes for axes in figure.axes if axes.get_title("left").startswith(title)]


def line(axes: Axes, label: str) -> np.ndarray:
    (found,) = (line for line in axes.lines if line.get_label() == label)
    return np.asarray(found.get_xydata())


@pytest.fixture(scope="module")
def study(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return compute(tmp_path_factory.mktemp("study"), "study", "double_well")


def test_a_study_shows_its_errors_and_densities(study: Path) -> None:
    figure = figure_of(study)
    with h5py.File(study) as file:
        errors = np.column_stack([file["study/dimension"], file["study/kl"][:, -1]])
        residual = file["projection/tamed_4/residual"][-1]
        truth = (file["grid/axis_x"][()], file["grid/density"][-1])
    np.testing.assert_array_equal(line(panels(figure, "Error")[0], "KL divergence"), errors)
    assert line(panels(figure, "Residual")[0], "tamed_4")[-1, 1] == residual
    x, density = line(panels(figure, "Density at t = 2")[0], "tamed_12").T
    np.testing.assert_allclose(density, np.interp(x, *truth), atol=5e-3)


def test_errors_under_the_floor_are_marked(tmp_path: Path) -> None:
    path = compute(tmp_path, "study", "double_well", "grid.points=[32]", "family.degree=[2,12]")
    marks = line(panels(figure_of(path), "Error")[0], "hidden by the floor")
    assert list(marks[:, 0]) == [12]


def test_two_states_give_contours_of_the_right_orientation(tmp_path: Path) -> None:
    path = compute(tmp_path, "study", "heat", "family.degree=[2,6]", "time.outputs=2")
    assert len(panels(figure_of(path), "Density at t = 1")) == 2
    with open_result(path) as result:
        member = result.members[-1]
        field = member.sketch(1.0)
        assert field is not None
        for i in range(2):
            marginal = field.marginal(i)
            mean = np.average(marginal.axes[0], weights=marginal.values)
            assert mean == pytest.approx(member["mean"][-1, i], abs=1e-3)


@pytest.mark.parametrize(
    ("command", "case", "assignment", "titles"),
    [
        ("solve", "first_passage", "time.end=100", ["Density", "Mass", "The grid's checks"]),
        ("study", "first_passage", "time.end=inf", ["Mass"]),
        ("solve", "ornstein_uhlenbeck", "time.outputs=1", ["Density at", "Marginal"]),
        ("project", "double_well", "family.degree=4", ["Estimated L1", "Density", "Residual"]),
        ("sample", "first_passage", "sample.paths=500", ["State x", "Mass"]),
        ("study", "phase_diffusion", "family.degree=[2,4]", ["Error", "Density", "Residual"]),
        ("study", "double_well", "time.end=inf", ["Error in the long run", "Residual"]),
        ("study", "fitzhugh_nagumo", "sample.paths=2000", ["Error", "Worst error", "State"]),
        (
            "study",
            "double_well",
            "family=[{degree=[2,4]},{kind='polynomial',degree=4}]",
            ["KL divergence at"],
        ),
        ("study", "glauber_ring", "master.order=[1,2]", ["Error", "KL divergence", "State x1"]),
        ("solve", "double_well", "sweep.parameters.sigma=[0.5,0.7]", ["grid: mean x"]),
        ("flow", "lagrangian", "time.end=1", ["Masses", "In the simplex", "Energy"]),
        ("flow", "graph", "query.force={x2=1}", ["Moments"]),
        ("flow", "ascent", "ascent.order=1", ["Expectation", "Mean of each"]),
        ("geodesic", "lp_geodesic", "geodesic.p=3", ["Masses", "In the simplex"]),
        ("geodesic", "beta_geodesic", "geodesic.outputs=4", ["Parameters", "Path of length"]),
        ("geodesic", "density_geodesic", "geodesic.outputs=4", ["Density"]),
        ("geodesic", "deformed_geodesic", "geodesic.outputs=4", ["Dual", "Density"]),
        ("geodesic", "gamma_distances", "geodesic.outputs=4", ["Distances"]),
        ("fit", "well_fit", "fit.method=score-matching", ["Density"]),
    ],
)
def test_each_command_has_a_figure(
    tmp_path: Path, command: str, case: str, assignment: str, titles: list[str]
) -> None:
    figure = figure_of(compute(tmp_path, command, case, assignment))
    assert [title for title in titles if not panels(figure, title)] == []


def test_names_stay_plain_text(tmp_path: Path) -> None:
    name = r"$\frac{a$ <b>/_c"
    path = compute(tmp_path, "solve", "double_well", f"expectations.'{name}'=\"x\"")
    path = path.rename(tmp_path / "$x^$.h5")
    assert panels(figure_of(path), f"Expectation {name}")
    assert plot([str(path), "-o", str(tmp_path / "figure.svg")]) == 0


def test_a_failed_grid_is_announced_and_the_members_are_drawn(tmp_path: Path) -> None:
    path = compute(tmp_path, "study", "double_well", "grid.memory=1e-9", status=3)
    figure = figure_of(path)
    assert "Incomplete" in figure.get_suptitle()
    assert panels(figure, "Estimated L1")


def test_the_figure_goes_beside_the_result(study: Path) -> None:
    assert plot([str(study)]) == 0
    assert study.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_an_earlier_time_is_drawn(study: Path) -> None:
    assert panels(figure_of(study, 0.95), "Density at t = 1")


def test_bad_input_gets_one_message(
    tmp_path: Path, study: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    h5py.File(tmp_path / "other.h5", "w").close()
    (tmp_path / "cut.h5").write_bytes(study.read_bytes()[:5000])
    disguised = shutil.copy(study, tmp_path / "result.png")
    cases: list[tuple[list[object], str]] = [
        ([tmp_path / "absent.h5"], "no such file"),
        ([INPUTS / "heat.toml"], "cannot be read"),
        ([tmp_path / "cut.h5"], "cannot be read"),
        ([tmp_path / "other.h5"], "not a result"),
        ([disguised], "would replace the result"),
        ([study, "-o", study], "must end in"),
        ([study, "-o", tmp_path / "absent" / "figure.png"], "No such file"),
        ([study, "--time", "3"], "outside"),
    ]
    for arguments, cause in cases:
        assert plot([str(argument) for argument in arguments]) == 2
        (message,) = capsys.readouterr().err.splitlines()
        assert cause in message
