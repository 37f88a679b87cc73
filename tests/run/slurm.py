"""A Slurm of one node, on loopback, with all its files in one folder."""

import getpass
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from running import wait_until

DAEMONS = ("munged", "slurmctld", "slurmd")
SEARCH_PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
# A requeued job waits until its credential has expired.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
PlugStackConfig={folder}/plugstack.conf
TmpFS={folder}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=16
PartitionName=test Nodes={host} Default=YES MaxTime=INFINITE State=UP
"""


def obstacle() -> str | None:
    """Why Slurm cannot run here."""
    for program in (*DAEMONS, "sbatch", "squeue", "scontrol", "scancel", "sinfo"):
        if shutil.which(program, path=SEARCH_PATH) is None:
            return f"{program} is not installed (Debian: slurmctld slurmd slurm-client munge)"
    if os.geteuid() != 0:
        return "only root can start a Slurm that runs jobs"
    if "SLURM_JOB_ID" in os.environ:
        return "this is already a Slurm job"
    if not any(own_name() in line.split()[1:] for line in loopback_hosts()):
        return f"/etc/hosts does not give {own_name()} the address 127.0.0.1"
    return None


def own_name() -> str:
    return socket.gethostname().split(".")[0]


def loopback_hosts() -> list[str]:
    lines = Path("/etc/hosts").read_text().splitlines()
    return [line for line in lines if line.split()[:1] == ["127.0.0.1"]]


def free_ports() -> list[int]:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return [a.getsockname()[1], b.getsockname()[1]]


class Slurm:
    def __init__(self, folder: Path) -> None:
        foreign = ("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
        self.environment |= {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": SEARCH_PATH}

    def call(self, *command: str | Path, folder: Path | None = None, **variables: str) -> str:
        done = subprocess.run(
            command,
            cwd=folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == 0, done
        return done.stdout.strip()

    def wait_for_jobs(self) -> None:
        wait_until(lambda: not self.call("squeue", "-h"), 300, pause=0.3)


def stop_daemon(pid_file: Path, process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.kill(int(pid_file.read_text()) if pid_file.exists() else process.pid, signal.SIGTERM)
    try:
        process.wait(30)
    finally:
        process.kill()


@contextmanager
def start_slurm(folder: Path) -> Iterator[Slurm]:
    """The folder's path must be short, since it holds sockets."""
    slurm = Slurm(folder)
    for name in ("state", "spool"):
        (folder / name).mkdir()
    key = folder / "munge.key"
    key.touch(0o600)
    key.write_bytes(os.urandom(128))
    (folder / "slurm.conf").write_text(
        CONFIGURATION.format(
            host=own_name(), ports=free_ports(), user=getpass.getuser(), folder=folder
        )
    )
    munge_files = [f"--{kind}-file={folder}/munged.{kind}" for kind in ("pid", "log", "seed")]
    flags = {
        "munged": [
            "-F",
            "-f",
            f"--socket={folder}/munge.socket",
            f"--key-file={key}",
            *munge_files,
        ],
        "slurmctld": ["-D"],
        "slurmd": ["-D"],
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "daemons.log").open("w"))
        for daemon in DAEMONS:
            process = subprocess.Popen(
                [daemon, *flags[daemon]], env=slurm.environment, stdout=log, stderr=log
            )
            stack.callback(stop_daemon, folder / f"{daemon}.pid", process)
            wait_until((folder / f"{daemon}.pid").exists, 30)
            wait_until((folder / "munge.socket").exists, 30)
        wait_until(lambda: slurm.call("sinfo", "-h", "-o", "%T") == "idle", 60, pause=0.3)
        try:
            yield slurm
        finally:
            slurm.call("scancel", "--partition=test")
            slurm.wait_for_jobs()


@contextmanager
def private_slurm() -> Iterator[Slurm]:
    """Skips the test where none can run. Several may run at once, since they share nothing."""
    if cause := obstacle():
        pytest.skip(f"Slurm cannot run here: {cause}")
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, start_slurm(Path(folder)) as slurm:
        yield slurm
