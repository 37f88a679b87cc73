"""Past each limit that the manual states, a case is refused with the limit, and cheaply."""

import os
import subprocess
from pathlib import Path

import pytest
from program import command_line
from test_bad_input import CASE

# Far more than any refusal takes, and far less than the work that a limit forbids.
RESOURCES = ["prlimit", "--cpu=20"]


def drift(formula: str) -> str:
    return CASE.replace('"-x"', f'"{formula}"')


def numbered(line: str, count: int) -> str:
    return "".join(line.format(k=k, before=k - 1) for k in range(1, count + 1))


def nested(opening: str, closing: str, depth: int, inside: str = "x") -> str:
    return opening * depth + inside + closing * depth


SENSOR = '[observation]\nmode = "discrete"\nsensor = ["x"]\nnoise = [[1]]\n'
TABLE = '[inputs.u]\nfile = "huge.csv"\naxes = ["t"]\ncolumn = "u"\n'
CHAIN = 'p{k} = "' + nested("sin(", ")", 100, "p{before}") + '"\n'
RANGE = "{ from = 0, to = 1, count = 1000 }"

# For each limit: a case that passes it, and a part of the message.
LIMITS = {
    "case file": (CASE + "#" * 1_000_000, "at most 1000000 bytes"),
    "data file": (CASE + TABLE, "at most 2000000000 bytes"),
    "key": (CASE + '"#".' * 100_000 + "a = 1", "case.toml:10: a key has too many parts"),
    "list": (CASE + "outputs = " + "[" * 100_000, "nested"),
    "length": (drift("x" + "+x" * 50_000), "the limit is 100000"),
    "nesting": (drift(nested("(", ")", 201)), "nested more than 200 deep"),
    "operations": (drift(nested("mod(", ", 3)", 100)), "more than 1000000 operations"),
    "chain": (CASE + "[parameters]\np0 = 1\n" + numbered(CHAIN, 999), "2000 operations deep"),
    "derivative": (drift("-x" + numbered("*cos(x/{k})", 5000)), "more than 2000000 terms"),
    "parameters": (CASE + "[parameters]\n" + numbered("p{k} = 1\n", 1001), "at most 1000"),
    "expectations": (CASE + "[expectations]\n" + numbered("e{k} = 1\n", 1001), "at most 1000"),
    "states": (CASE.replace('["x"]', "[" + numbered('"x{k}",', 33) + "]"), "1 to 32 names"),
    "motions": (CASE.replace("[[1]]", "[[" + "1," * 33 + "]]"), "1 to 32 formulas"),
    "outputs": (CASE + "outputs = 100001", "from 1 to 100000"),
    "degree": (CASE + "[family]\ndegree = 1000", "family.degree"),
    "paths": (CASE + "[sample]\npaths = 1e18", "sample.paths: expected a whole number from"),
    "particles": (
        CASE + SENSOR + '[filter]\nmethods = "particle"\nparticles = 1e9',
        "to 100000000",
    ),
    "sweep": (
        CASE + f"[parameters]\na = 1\nb = 1\n[sweep.parameters]\na = {RANGE}\nb = {RANGE}",
        "at most 100000 points",
    ),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_case_past_a_limit(tmp_path: Path, limit: str) -> None:
    case, message = LIMITS[limit]
    (tmp_path / "case.toml").write_text(case)
    (tmp_path / "huge.csv").touch()
    os.truncate(tmp_path / "huge.csv", 2_000_000_001)  # Takes no room on the disk.
    # Only a method that needs the derivative refuses it.
    verb = "project" if limit == "derivative" else "check"
    command = [*RESOURCES, *command_line(verb, "case.toml")]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    (tmp_path / "huge.csv").unlink()
    assert done.returncode == 2, done.stderr
    assert message in done.stderr
