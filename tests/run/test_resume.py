"""Signals, kills, full disks and rival jobs must cost no work, and change no result."""

import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from program import DOUBLE_WELL, INPUTS, SLOWNESS, Run, command_line, overrides, run
from running import OFTEN, WORK, assert_same, datasets, saved_work, start

# A resumed grid takes other time steps.
TOLERANCE = {"solve": 1e-6, "sample": 0, "ensemble": 0}

ENDLESS = ["sample", DOUBLE_WELL, *overrides("sample.paths=1e9", "sample.step=0.01")]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    folder = tmp_path_factory.mktemp("unbroken")
    for name, work in WORK.items():
        assert run(folder, *work, "-o", name).status == 0
    return {name: folder / name for name in WORK}


def resume(folder: Path, *arguments: str | Path, ranks: int = 1) -> Run:
    return run(folder, *arguments, "-o", "result.h5", "--resume", ranks=ranks)


def stop(folder: Path, *arguments: str | Path, how: int = signal.SIGUSR1, ranks: int = 1) -> None:
    with start(folder, *arguments, OFTEN, ranks=ranks) as running:
        running.wait_for_checkpoint()
        done = running.finish(how)
    assert done.status == 75, done
    assert len(done.messages) == 1
    assert "--resume" in done.messages[0]


def assert_refused(done: Run, cause: str) -> None:
    assert done.status == 2, done
    assert len(done.messages) == 1
    assert cause in done.messages[0]


def assert_finishes(folder: Path, name: str, expected: Path, ranks: int = 1) -> Run:
    done = resume(folder, *WORK[name], ranks=ranks)
    assert done.status == 0, done
    assert_same(datasets(folder / "result.h5"), datasets(expected), TOLERANCE[name])
    assert [file.name for file in folder.iterdir()] == ["result.h5"]
    return done


@pytest.mark.parametrize(
    ("name", "how", "before", "after"),
    [
        ("solve", signal.SIGUSR1, 2, 1),
        ("solve", signal.SIGTERM, 1, 3),
        ("sample", signal.SIGINT, 1, 2),
        ("ensemble", signal.SIGUSR1, 2, 3),
    ],
)
def test_a_signalled_run_goes_on_with_other_ranks(
    tmp_path: Path, unbroken: dict[str, Path], name: str, how: int, before: int, after: int
) -> None:
    stop(tmp_path, *WORK[name], how=how, ranks=before)
    assert not (tmp_path / "result.h5").exists()
    assert "resumed from" in assert_finishes(tmp_path, name, unbroken[name], after).output


@pytest.mark.parametrize(("name", "kills"), [("solve", 20), ("ensemble", 20), ("sample", 5)])
def test_kills_at_random_moments(
    tmp_path: Path, unbroken: dict[str, Path], name: str, kills: int
) -> None:
    earlier = tmp_path / "result.h5"
    shutil.copy(unbroken[name], earlier)
    dice = random.Random(1)
    flag = "--overwrite"
    while kills > 0:
        with start(tmp_path, *WORK[name], OFTEN, flag) as running:
            # The moments are in the run's own time, so that the machine's load does not matter.
            if running.wait_for((running.checkpoint / "label").exists):
                moment = running.cpu_seconds() + dice.uniform(0, 0.15)
                running.wait_for(lambda moment=moment: running.cpu_seconds() >= moment)
            done = running.finish(signal.SIGKILL)
        assert done.status in (0, -signal.SIGKILL), done
        kills -= done.status != 0
        flag = "--resume" if done.status != 0 else "--overwrite"
        assert_same(datasets(earlier), datasets(unbroken[name]), TOLERANCE[name])
        for state in running.checkpoint.glob("*.h5"):
            assert datasets(state)
    assert_finishes(tmp_path, name, unbroken[name])


@pytest.mark.parametrize(("name", "room"), [("solve", 100_000), ("ensemble", 50_000)])
def test_a_full_disk_spares_the_result_and_the_checkpoint(
    tmp_path: Path, unbroken: dict[str, Path], name: str, room: int
) -> None:
    earlier = tmp_path / "result.h5"
    earlier.write_text("earlier work")
    stop(tmp_path, *WORK[name], "--overwrite")
    done = run(tmp_path, *WORK[name], OFTEN, "-o", earlier, "--resume", file_limit=room)
    assert done.status == 1
    assert len(done.messages) == 1
    assert "File too large" in done.messages[0]
    assert earlier.read_text() == "earlier work"
    assert "resumed from" in assert_finishes(tmp_path, name, unbroken[name]).output


def test_ranks_that_share_a_full_disk_all_end(tmp_path: Path) -> None:
    # The result needs 9 MB, and Open MPI's shared memory is a file of 4 MB.
    size = overrides("time.end=0.01", "time.outputs=26")
    done = run(tmp_path, *WORK["solve"], *size, "--quiet", ranks=2, file_limit=8_000_000)
    assert done.status == 1
    assert len(done.messages) == 1
    assert "File too large" in done.messages[0]
    assert not list(tmp_path.glob("*.h5"))


def test_an_ensemble_grows_from_a_checkpoint_and_from_a_result(
    tmp_path: Path, unbroken: dict[str, Path]
) -> None:
    work = WORK["ensemble"]
    stop(tmp_path, *work, *overrides("ensemble.paths=12500"))
    assert_refused(resume(tmp_path, *work, *overrides("ensemble.paths=10")), "may only grow")
    assert resume(tmp_path, *work, *overrides("ensemble.paths=14001")).status == 0
    assert_finishes(tmp_path, "ensemble", unbroken["ensemble"], ranks=2)


def test_a_finished_run_is_left_alone(tmp_path: Path) -> None:
    assert resume(tmp_path, "solve", DOUBLE_WELL).status == 0
    written = (tmp_path / "result.h5").stat().st_mtime_ns
    again = resume(tmp_path, "solve", DOUBLE_WELL, *overrides("time.end=2.0"))
    assert again.status == 0
    assert "nothing to resume" in again.output
    assert_refused(resume(tmp_path, "solve", DOUBLE_WELL, "--set=time.end=3"), "in time.end")
    assert_refused(resume(tmp_path, "project", DOUBLE_WELL), "the command")
    assert [file.stat().st_mtime_ns for file in tmp_path.iterdir()] == [written]


def test_a_checkpoint_serves_only_its_own_case(tmp_path: Path) -> None:
    for name in ("set_point.toml", "set_point.csv"):
        shutil.copy(INPUTS / name, tmp_path)
    work = ["sample", "set_point.toml", *overrides("sample.paths=1e9", "sample.step=0.1")]
    stop(tmp_path, *work)
    checkpoint = tmp_path / "result.h5.checkpoint"
    assert_refused(run(tmp_path, *work, "-o", "result.h5"), "give --resume")
    assert_refused(resume(tmp_path, *work, "--set=sample.seed=2"), "in sample.seed")

    for path, old, new, cause in [
        (tmp_path / "set_point.csv", "1", "1.0", "the data file set_point.csv"),
        (checkpoint / "label", "format = 1", "format = 0", "wrote it in format '0'"),
    ]:
        text = path.read_text()
        path.write_text(text.replace(old, new))
        assert_refused(resume(tmp_path, *work), cause)
        path.write_text(text)

    states = {state: state.read_bytes() for state in checkpoint.glob("*.h5")}
    for state, whole in states.items():
        state.write_bytes(whole[:100])
    assert "cannot read" in resume(tmp_path, *work).messages[0]
    for state, whole in states.items():
        state.write_bytes(whole)

    with (tmp_path / "set_point.toml").open("a") as case:
        case.write("\n# A comment is no change.\n")
    done = resume(tmp_path, *work, "--walltime=0.3")
    assert done.status == 75
    assert "time limit" in done.messages[0]
    assert saved_work(checkpoint)
    fresh = run(tmp_path, *work, "--set=sample.paths=100", "-o", "result.h5", "--overwrite")
    assert fresh.status == 0
    assert not checkpoint.exists()


def test_a_run_that_is_deep_in_one_step_still_stops(tmp_path: Path) -> None:
    with start(tmp_path, *ENDLESS, *overrides("sample.step=2.1e-6")) as running:
        running.wait_for((running.checkpoint / "label").exists)
        before = running.cpu_seconds()
        running.process.send_signal(signal.SIGTERM)
        assert not running.wait_for(lambda: running.cpu_seconds() > before + 2)
        assert running.finish().status == 75


def test_a_second_job_with_the_same_output_is_refused(tmp_path: Path) -> None:
    with start(tmp_path, *ENDLESS, OFTEN) as first:
        first.wait_for_checkpoint()
        first.process.send_signal(signal.SIGSTOP)
        second = run(tmp_path, "solve", DOUBLE_WELL, "-o", "./result.h5", "--overwrite")
        first.process.send_signal(signal.SIGCONT)
        assert_refused(second, "another run is writing it")
        assert first.finish(signal.SIGTERM).status == 75
    assert saved_work(first.checkpoint)


def test_a_failure_of_one_rank_ends_a_busy_other(tmp_path: Path) -> None:
    # Rank 0's point would take days, and rank 1 has no room for the result of its own.
    sweep = "sweep={combine='zip', parameters={n=[1e9, 100], k=[1, 100000]}}"
    case = tmp_path / "case.toml"
    case.write_text(DOUBLE_WELL.read_text().replace("[parameters]", "[parameters]\nn=100\nk=1"))
    work = ["sample", case, *overrides("sample={paths='n', step=0.01}", "time.outputs=k", sweep)]
    ranks = [command_line(*work), command_line(*work, file_limit=5_000_000)]
    done = subprocess.run(
        [os.environ["MPIEXEC"], "-n", "1", *ranks[0], ":", "-n", "1", *ranks[1]],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60 * SLOWNESS,
        check=False,
    )
    assert done.returncode == 1
    (message,) = Run(1, "", done.stderr).messages
    assert message.startswith("fisherflow: rank 1: cannot write")


@pytest.mark.parametrize("text", ["soon", "-5", "0", "1:2:3:4", "5x", "h"])
def test_a_bad_time_limit(tmp_path: Path, text: str) -> None:
    assert_refused(run(tmp_path, "solve", DOUBLE_WELL, f"--walltime={text}"), "--walltime")


def test_a_master_equation_goes_on_with_other_ranks(tmp_path: Path) -> None:
    work = ["study", INPUTS / "glauber_ring.toml", *overrides("time.outputs=1000")]
    work += overrides("spins={count=10,state=5}", "master.order=[1,2]")
    stop(tmp_path, *work)
    assert "resumed from" in resume(tmp_path, *work, ranks=2).output
    assert run(tmp_path, *work, "-o", "fresh.h5").status == 0
    assert_same(datasets(tmp_path / "result.h5"), datasets(tmp_path / "fresh.h5"), 1e-5)
