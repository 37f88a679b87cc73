"""Each shipped case gives what its comments state.

# expect DATASET[INDEX] = VALUE +- ERROR              in /grid of `solve`, at the last time
# expect COMMAND: /PATH[INDEX] = VALUE +- ERROR
# test with --set TABLE.KEY=VALUE                     makes the tested runs smaller
"""

import re
from pathlib import Path

import pytest
from program import INPUTS, result, run, values

CASES = sorted(INPUTS.glob("*.toml"))
EXPECT = re.compile(r"^# expect (?:(\w+): )?([\w/]+)(?:\[(.*)\])? = (\S+) \+- (\S+)$", re.MULTILINE)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_a_case_gives_what_it_states(tmp_path: Path, case: Path) -> None:
    text = case.read_text()
    statements = EXPECT.findall(text)
    assert len(statements) == text.count("# expect") > 0
    smaller = [
        assignment.strip()
        for line in re.findall(r"^# test with(.*)$", text, re.MULTILINE)
        for assignment in line.split(" --set ")[1:]
    ]
    commands = {command for command, *_ in statements}
    trees = {command: result(tmp_path, command or "solve", case, *smaller) for command in commands}
    for command, name, index, value, error in statements:
        tree = trees[command]
        assert tree.attrs["status"] == "complete"
        array = values(tree, name) if command else values(tree, f"grid/{name}")[-1]
        found = array[tuple(int(i) for i in re.findall(r"-?\d+", index))]
        assert found == pytest.approx(float(value), abs=float(error)), f"{name}[{index}]"


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_check_describes_the_case_and_writes_nothing(tmp_path: Path, case: Path) -> None:
    done = run(tmp_path, "check", case)
    assert (done.status, done.errors) == (0, "")
    assert ") dt + (" in done.output if "[model]" in case.read_text() else done.output
    assert not list(tmp_path.iterdir())
