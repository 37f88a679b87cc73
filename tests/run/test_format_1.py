"""What version 0.1.0 wrote still opens whole, and its checkpoints are resumed."""

import re
import shutil
from pathlib import Path

import pytest
from program import run
from running import assert_same, datasets

import fisherflow

KEPT = Path(__file__).parent / "format_1"
ANSWERS = re.compile(r"(^|/)(mass|mean|covariance|log_likelihood|rmse|implied_vol|eta|s)$")


def resumed_and_fresh(folder, name, case):
    command = name.split("_")[0]
    shutil.unpack_archive(KEPT / f"{name}.tar.gz", folder)
    done = run(folder, command, case, "-o", "result.h5", "--resume")
    assert done.status == 0, done
    assert "resumed from" in done.output
    assert run(folder, command, case, "-o", "fresh.h5").status == 0
    return datasets(folder / "result.h5"), datasets(folder / "fresh.h5")


@pytest.mark.parametrize("command", ["solve", "sample", "ensemble"])
def test_a_resumed_run_gives_every_dataset_of_a_fresh_one(tmp_path, command):
    # Another machine wrote it, which may round otherwise.
    assert_same(*resumed_and_fresh(tmp_path, command, KEPT / "case.toml"), 1e-5)


@pytest.mark.parametrize("case", sorted(KEPT.glob("*_*.toml")), ids=lambda case: case.stem)
def test_a_resumed_run_gives_the_answers_of_a_fresh_one(tmp_path, case):
    # The methods themselves may have changed since, within their accuracy.
    resumed, fresh = (
        {name: values for name, values in found.items() if ANSWERS.search(name)}
        for found in resumed_and_fresh(tmp_path, case.stem, case)
    )
    assert_same(resumed, fresh, 1e-3)


def test_each_result_opens_and_is_drawn(tmp_path):
    shutil.unpack_archive(KEPT / "results.tar.xz", tmp_path)
    results = list(tmp_path.glob("*.h5"))
    assert len(results) == 12
    for path in results:
        with fisherflow.open(path) as tree:
            assert tree.load().attrs["status"] == "complete"
        with fisherflow.open_result(path) as result:
            assert fisherflow.draw(result).axes
