"""Follows each walk-through of the manual, block by block, in an empty folder.

A TOML block is saved under the name in its first line. Shell and Python blocks are run. A text
block is what the block before it prints, where "…" stands for any text, or for any lines.
"""

import io
import os
import re
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout

import pytest
from manual import ROOT, blocks
from slurm import private_slurm

NUMBER = re.compile(r"(-?\d+)(\.\d+)?(e[-+]\d+)?…?")

# What another compiler or processor may change.
ROUNDING = 1e-4
FACTOR_OF_AN_ERROR = 1.5
STANDARD_ERRORS = 3


def is_same_word(shown, printed, following):
    number = NUMBER.fullmatch(shown.rstrip(",;"))
    if not number or not (number[2] or number[3]):
        return shown == printed
    if not NUMBER.fullmatch(printed := printed.rstrip(",;")):
        return False
    value, found = float(number[0].rstrip("…")), float(printed)
    if number[3]:
        return 1 / FACTOR_OF_AN_ERROR < found / value < FACTOR_OF_AN_ERROR
    if following[:1] == ["+-"]:
        return abs(found - value) <= STANDARD_ERRORS * float(following[1])
    last_digit = 10.0 ** (1 - len(number[2]))
    return abs(found - value) <= max(1.01 * last_digit, ROUNDING)


def is_same_line(shown, printed):
    """Of two lists of words."""
    if not shown:
        return not printed
    if shown[0] == "…":
        return any(is_same_line(shown[1:], printed[k:]) for k in range(len(printed) + 1))
    return (
        bool(printed)
        and is_same_word(shown[0], printed[0], shown[1:])
        and is_same_line(shown[1:], printed[1:])
    )


def assert_shows(shown, printed):
    remaining = iter(printed.splitlines())
    for line in shown.splitlines():
        is_found = line in ("", "…") or any(
            is_same_line(line.split(), other.split()) for other in remaining
        )
        assert is_found, f"the page shows\n{line}\nbut the output is\n{printed}"


@pytest.fixture
def environment(tmp_path_factory):
    """With the program and the package's commands on the PATH, as the pages ask."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "fisherflow").symlink_to(os.environ["FISHERFLOW"])
    package = tomllib.loads((ROOT / "postprocess/pyproject.toml").read_text())
    for name, entry in package["project"]["scripts"].items():
        module, function = entry.split(":")
        script = f"#!{sys.executable}\nimport {module}\nraise SystemExit({module}.{function}())\n"
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


def follow(page, shell):
    """`shell` runs a script in the working folder, and gives its output."""
    printed, namespace, checked = None, {}, 0
    for block in blocks(ROOT / "docs" / page):
        match block.language:
            case "toml":
                with open(block.text.splitlines()[0].removeprefix("# "), "w") as file:
                    file.write(block.text)
            case "sh":
                printed = shell(block.text)
            case "python":
                with redirect_stdout(io.StringIO()) as output:
                    exec(block.text, namespace)
                printed = output.getvalue()
            case "text":
                assert_shows(block.text, printed)
                checked += 1
            case other:
                pytest.fail(f"a block in {other or 'no language'} would not be followed")
    assert checked >= 3


@pytest.fixture
def shell(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda script: subprocess.check_output(
        ["bash", "-ec", script], env=os.environ | environment, text=True, timeout=300
    )


def test_the_study_gives_what_it_shows_and_the_references_read_its_result(shell, monkeypatch):
    follow("first-study.md", shell)
    monkeypatch.setenv("MPLBACKEND", "agg")
    for page in ("python.md", "result-file.md"):
        for block in blocks(ROOT / "docs" / page):
            exec(block.text, {})
    assert os.path.exists("early.pdf")


def test_the_filter_gives_what_it_shows(shell):
    follow("first-filter.md", shell)


def test_the_cluster_job_gives_what_it_shows(environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "jobs", "jobs")
    with private_slurm() as slurm:

        def shell(script):
            printed = slurm.call("bash", "-ec", script, **environment)
            slurm.wait_for_jobs()
            return printed

        follow("first-cluster-job.md", shell)


def test_a_figure_that_is_not_printed_is_noticed():
    printed = "grid 0.36299 3.1e-06 0.37 +- 0.01 12 s\nwrote a.h5"
    assert_shows("grid 0.362… 3.0e-06 0.36 +- 0.01 … s\n…\nwrote a.h5", printed)
    wrong = ["grid 0.3633 …", "… 6.0e-06 …", "… 0.33 +- 0.01 …", "… 13 s", "wrote a.h5\ngrid …"]
    for shown in wrong:
        with pytest.raises(AssertionError):
            assert_shows(shown, printed)
