"""The convergence table, the animation and XDMF."""

import csv
from xml.etree import ElementTree

import h5py
import numpy as np
import pytest
from PIL import Image
from results import compute

from fisherflow import cli, convergence_table, open_result
from fisherflow.table import ConvergenceTable


@pytest.fixture(scope="module")
def heat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a folder: with blanks")
    return compute(folder, "study", "heat", "family.degree=[2,4,6]", "time.outputs=3")


def made_table(family, errors, hidden=(0, 0, 0, 0)):
    degrees = np.array([2.0, 4.0, 6.0, 8.0])
    members = [f"{family}_{degree:g}" for degree in degrees]
    columns = {"kl": errors(degrees)}, {"kl": np.array(hidden)}
    return ConvergenceTable(1.0, members, degrees, degrees**2, *columns)


def test_rates_are_those_of_exact_laws_and_ignore_hidden_errors():
    assert made_table("a", lambda n: 5 * n**-6).rate("a", "kl").order == pytest.approx(3)
    floored = made_table("a", lambda n: np.maximum(np.exp(-2 * n), 1e-6), hidden=(0, 0, 0, 1))
    assert floored.rate("a", "kl").decay == pytest.approx(2)


def test_names_stay_text_in_csv_and_latex():
    table = made_table('=1+1,"\\input{x}&%', np.exp)
    assert list(csv.reader(table.csv().splitlines()))[1][0] == "'" + table.members[0]
    assert r"\textbackslash{}input\{x\}\&\%\_2 &" in table.latex()


def test_the_table_holds_the_errors_of_the_study(heat, capsys):
    output = heat.with_suffix(".csv")
    assert cli.table([str(heat), "-o", str(output)]) == cli.table([str(heat)]) == 0
    assert "tamed: order" in capsys.readouterr().out
    rows = list(csv.DictReader(output.read_text().splitlines()))
    with h5py.File(heat) as file:
        np.testing.assert_allclose(
            [float(row["kl"]) for row in rows[:3]], file["study/kl"][:, -1], rtol=1e-6
        )


def test_a_projection_is_tabulated_by_its_own_estimates(tmp_path):
    with open_result(compute(tmp_path, "project", "double_well")) as result:
        assert convergence_table(result).rate("tamed", "error_estimate").decay > 0.3


@pytest.mark.parametrize(("case", "frames"), [("double_well", 3), ("heston", 2)])
def test_an_animation_has_a_frame_for_each_density(tmp_path, case, frames):
    path = compute(tmp_path, "project", case, "family.degree=[2,4]", "time.outputs=2")
    assert cli.animate([str(path), "--dpi", "40"]) == 0
    with Image.open(path.with_suffix(".gif")) as gif:
        assert gif.n_frames == frames


def test_xdmf_puts_the_first_state_along_x(heat):
    output = heat.with_name("a:<b> & c.xdmf")
    assert cli.xdmf([str(heat), "-o", str(output)]) == 0
    last = ElementTree.parse(output).findall(".//Grid[@GridType='Uniform']")[-1]

    def array(item):
        name, path = item.text.split(":")
        with h5py.File(output.with_name(name)) as file:
            assert item.get("Dimensions").split() == [str(size) for size in file[path].shape]
            return file[path][()]

    fields = {node.get("Name"): array(node[0])[0] for node in last.iter("Attribute")}
    with h5py.File(heat) as file:
        np.testing.assert_array_equal(array(last.find("Geometry")[0]), file["grid/axis_x"])
        np.testing.assert_array_equal(fields["grid"], file["grid/density"][-1].T)
    np.testing.assert_allclose(fields["tamed_6"], fields["grid"], atol=0.02 * fields["grid"].max())


def test_a_result_without_densities_gets_one_message(tmp_path, capsys):
    path = compute(tmp_path, "sample", "double_well", "sample.paths=500")
    for command in (cli.table, cli.animate, cli.xdmf):
        assert command([str(path)]) == 2
        assert len(capsys.readouterr().err.splitlines()) == 1


def test_a_filters_density_is_exported_on_its_moving_mesh(tmp_path):
    path = compute(tmp_path, "filter", "sharp_sensor", "filter={methods='grid',density=50}")
    assert cli.xdmf([str(path)]) == cli.animate([str(path), "--dpi", "40"]) == 0
    last = ElementTree.parse(path.with_suffix(".xdmf")).findall(".//Geometry")[-1]
    with h5py.File(path) as file, h5py.File(path.with_suffix(".xdmf.h5")) as arrays:
        axis = arrays[last[0].text.split(":")[1]]
        np.testing.assert_array_equal(axis, file["filter/grid/axis_x"][-1])
