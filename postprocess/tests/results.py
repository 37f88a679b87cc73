"""Has the program write results. CTest sets FISHERFLOW to its path."""

import os
import subprocess
from pathlib import Path

INPUTS = Path(__file__).resolve().parents[2] / "inputs"


def compute(
    folder: Path, command: str, case: str | Path, *assignments: str, status: int = 0
) -> Path:
    """`case` is a file, or the name of a shipped one."""
    file = case if isinstance(case, Path) else INPUTS / f"{case}.toml"
    path = folder / f"{file.stem}.{command}.h5"
    flags = ["-o", str(path), *(f"--set={assignment}" for assignment in assignments)]
    done = subprocess.run(
        [os.environ["FISHERFLOW"], command, file, *flags],
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == status, done.stderr
    return path
