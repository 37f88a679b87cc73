"""The tree that `open` gives."""

import pickle
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray as xr
from results import compute

import fisherflow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    names = """expectations={"a/b"="x", '=Größe "$'="x^2", state="x^3", "5%"="1"}"""
    return compute(
        tmp_path_factory.mktemp("open"), "study", "double_well", "family.degree=4", names
    )


def test_it_is_what_xarray_reads(study):
    with (
        fisherflow.open(study) as ours,
        xr.open_datatree(study, engine="h5netcdf", decode_coords=False) as theirs,
    ):
        xr.testing.assert_identical(ours, theirs)


def test_arrays_are_read_after_closing_and_after_pickling(study):
    with fisherflow.open(study) as tree:
        copy = pickle.loads(pickle.dumps(tree))
    rows = copy["grid/density"].isel(time=[3, 0], axis_x=slice(None, None, -2))
    np.testing.assert_array_equal(rows, tree["grid/density"].values[[3, 0], ::-2])


def test_a_dataset_that_a_user_added_is_read(study, tmp_path):
    with h5py.File(copy := shutil.copy(study, tmp_path), "a") as file:
        file["grid/mine"] = np.eye(2)
    with fisherflow.open(copy) as tree:
        np.testing.assert_array_equal(tree["grid/mine"], np.eye(2))


def test_a_table_imports_neither_xarray_nor_matplotlib(study):
    code = "import sys; from fisherflow import cli; cli.table(); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, study], text=True)
    assert "tamed_4" in output
    assert not {"xarray", "matplotlib"} & set(output.split())
