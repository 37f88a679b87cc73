"""The package that CPack makes works outside the checkout."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from program import DOUBLE_WELL, result, values

SOURCE = Path(__file__).resolve().parents[2]


def call(folder, *command, **environment):
    done = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    build = Path(os.environ["FISHERFLOW"]).parent
    call(folder, "cpack", "--config", build / "CPackConfig.cmake", "-B", folder / "packed")
    (archive,) = (folder / "packed").glob("*.tar.gz")
    with tarfile.open(archive) as package:
        package.extractall(folder / "unpacked")
    (tree,) = (folder / "unpacked").iterdir()
    return tree


def test_the_installed_program_and_package_run_a_study_and_draw_it(tmp_path, prefix):
    program = prefix / "bin/fisherflow"
    assert str(prefix) in re.search(r"libfisherflow.*", call(tmp_path, "ldd", program))[0]
    call(tmp_path, program, "study", prefix / "share/fisherflow/inputs/double_well.toml")
    site = tmp_path / "site"
    package = prefix / "share/fisherflow/postprocess"
    call(
        tmp_path,
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        site,
        package,
    )
    where = call(
        tmp_path,
        sys.executable,
        "-c",
        "import fisherflow as f; print(f.__file__)",
        PYTHONPATH=str(site),
    )
    assert where.startswith(str(site))
    call(tmp_path, site / "bin/fisherflow-plot", "double_well.study.h5", PYTHONPATH=str(site))
    assert (tmp_path / "double_well.study.png").read_bytes().startswith(b"\x89PNG")


def test_the_manuals_example_builds_against_the_installed_library(tmp_path, prefix):
    examples = prefix / "share/fisherflow/examples"
    assert (examples / "right_well.cpp").read_text() in (SOURCE / "docs/library.md").read_text()
    call(
        tmp_path,
        "cmake",
        "-G",
        "Ninja",
        "-S",
        examples,
        "-B",
        "build",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    call(tmp_path, "cmake", "--build", "build")
    printed = float(call(tmp_path, tmp_path / "build/right_well").split()[-1])
    truth = values(result(tmp_path, "solve", DOUBLE_WELL), "grid/expectations/right_well")[-1]
    assert printed == pytest.approx(truth, abs=1e-4)
