"""Each shipped case gives what its lines `# expect DATASET[INDEX] = VALUE +- ERROR` state."""

import re
from pathlib import Path

import pytest
from program import INPUTS, result, run, values

CASES = sorted(INPUTS.glob("*.toml"))
EXPECT = re.compile(r"^# expect ([\w/]+)(?:\[(.*)\])? = (\S+) \+- (\S+)$", re.MULTILINE)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_solve_gives_what_the_case_states(tmp_path: Path, case: Path) -> None:
    statements = EXPECT.findall(case.read_text())
    assert len(statements) == case.read_text().count("# expect") > 0
    tree = result(tmp_path, "solve", case)
    assert tree.attrs["status"] == "complete"
    for name, index, value, error in statements:
        at_end = values(tree, f"grid/{name}")[-1]
        found = at_end[tuple(int(i) for i in re.findall(r"\d+", index))]
        assert found == pytest.approx(float(value), abs=float(error)), f"{name}[{index}]"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_check_describes_the_case_and_writes_nothing(tmp_path: Path, case: Path) -> None:
    done = run(tmp_path, "check", case)
    assert (done.status, done.errors) == (0, "")
    assert ") dt + (" in done.output
    assert not list(tmp_path.iterdir())
