"""One node that claims 16 cores, 64 GiB and two GPUs. The partition `closed` starts no job."""

import contextlib
import os
import stat
import subprocess

from ..accounts import run
from ..waiting import until
from . import state

_CONFIG = """
ClusterName={name}
SlurmctldPort={port}
SlurmdPort={node_port}
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/etc/slurm/munge.socket
StateSaveLocation={home}/saved
SlurmdSpoolDir={home}/spool
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
EnforcePartLimits=ALL
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
MessageTimeout=5
KillWait=5
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=65536 Gres=gpu:2
PartitionName=main Nodes=localhost Default=YES
PartitionName=closed Nodes=localhost State=DOWN
"""


def start():
    (home := state() / "slurm").mkdir(0o755)
    run("mount", "--bind", home, "/etc/slurm")
    run("mungekey", "--create", "--keyfile", home / "munge.key")
    files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
    run("munged", "--force", f"--socket={home}/munge.socket", *files)
    start_cluster(configure(home, "rig", 6817))


def configure(home, name, port, more=""):
    """Returns an environment in which Slurm's commands go to this cluster."""
    config = _CONFIG.format(home=home, name=name, port=port, node_port=port + 1)
    (home / "slurm.conf").write_text(config + more)
    (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-1]\n")
    for index in range(2):
        os.mknod(home / f"gpu{index}", stat.S_IFCHR | 0o600, os.makedev(1, 3 + 2 * index))
    return os.environ | {"SLURM_CONF": str(home / "slurm.conf")}


def start_cluster(environment):
    run("slurmctld", "-c", env=environment)
    run("slurmd", "-c", "-N", "localhost", env=environment)
    ask = ["sinfo", "--noheader", "-p", "main", "-o", "%t"]
    until(lambda: subprocess.run(ask, env=environment, capture_output=True).stdout == b"idle\n")


@contextlib.contextmanager
def drained(environment=None):
    update = ["scontrol", "update", "node=localhost"]
    run(*update, "state=drain", "reason=repairs", env=environment)
    try:
        yield
    finally:
        run(*update, "state=resume", env=environment)


def jobs(states="pending,running,completing", environment=None):
    """Fields by job name. An element of an array has its index where a worker has its number."""
    ask = ["squeue", "-h", "--array", "-t", states, "-o", "%j|%K|%i|%u|%T|%a|%b"]
    lines = run(*ask, env=environment).splitlines()
    keys = "id", "user", "state", "account", "gres"
    return {
        name.replace("--", f"-{index}-"): dict(zip(keys, rest, strict=True))
        for name, index, *rest in (x.split("|") for x in lines)
    }
