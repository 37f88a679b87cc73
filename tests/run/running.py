"""Runs of the program that a test watches, signals or kills while they are under way."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from program import DOUBLE_WELL, INPUTS, SLOWNESS, Run, command_line, overrides

# Each takes some tenths of a second of work, in many steps.
WORK = {
    "solve": [
        *("solve", INPUTS / "rotated_wells.toml"),
        *overrides("grid.points=[36, 34, 32]", "grid.density=true"),
    ],
    "sample": ["sample", DOUBLE_WELL, *overrides("sample.paths=500000")],
    "ensemble": [
        *("ensemble", INPUTS / "cubic_sensor.toml"),
        *overrides("filter.methods=ukf", "ensemble.paths=16000"),
    ],
}

OFTEN = "--checkpoint-interval=0.02"


def wait_until(condition: Callable[[], object], seconds: float = 120, pause: float = 0.005) -> None:
    deadline = time.monotonic() + seconds * SLOWNESS
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


def saved_work(folder: Path) -> list[Path]:
    """The journals and states in a checkpoint's folder."""
    try:
        files = list(folder.iterdir())
    except FileNotFoundError:
        return []
    kinds = ("work.", "state.", "point.")
    return [file for file in files if file.name.startswith(kinds) and file.suffix != ".partial"]


class Running:
    def __init__(self, process: subprocess.Popen[str], checkpoint: Path) -> None:
        self.process = process
        self.checkpoint = checkpoint

    def wait_for(self, condition: Callable[[], object]) -> bool:
        """False if the run ends first."""
        wait_until(lambda: self.process.poll() is not None or condition())
        return self.process.poll() is None

    def wait_for_checkpoint(self) -> None:
        assert self.wait_for(lambda: saved_work(self.checkpoint)), self.finish()

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rsplit(")", 1)[1].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def finish(self, signal: int | None = None) -> Run:
        if signal is not None:
            self.process.send_signal(signal)
        output, errors = self.process.communicate(timeout=120 * SLOWNESS)
        return Run(self.process.returncode, output, errors)


@contextmanager
def start(folder: Path, *arguments: str | Path, ranks: int = 1) -> Iterator[Running]:
    """Starts a run that writes result.h5."""
    with subprocess.Popen(
        command_line(*arguments, "-o", "result.h5", ranks=ranks),
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Running(process, folder / "result.h5.checkpoint")
        finally:
            process.terminate()


def datasets(path: Path, group: str = "/") -> dict[str, np.ndarray]:
    """Every dataset of a result, less timings and the work that an ensemble keeps in it."""
    found = {}

    def keep(name: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset) and not re.search("^checkpoint/|study/cost$", name):
            found[name] = np.asarray(item[()])

    with h5py.File(path) as file:
        file[group].visititems(keep)
    return found


def assert_same(
    actual: dict[str, np.ndarray], expected: dict[str, np.ndarray], tolerance: float = 0
) -> None:
    """Bit for bit, unless a tolerance is given."""
    assert expected
    assert sorted(actual) == sorted(expected)
    for name, values in expected.items():
        if tolerance and values.dtype.kind == "f":
            np.testing.assert_allclose(actual[name], values, tolerance, tolerance, err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], values, err_msg=name)
