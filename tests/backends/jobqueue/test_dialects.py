"""Job scripts, and the queues' answers. Those of PBS and LSF are written from their manuals."""

import re

import pytest
from click.testing import CliRunner

from gateway_backends._accounts import Account
from gateway_backends.jobqueue import Job, LSFBackend, PBSBackend, SlurmBackend, _status
from gateway_server._cli import command
from gateway_server.backends import State

SETTINGS = """
c.Backend.builtin_options = c.SimpleAuthenticator.allow_impersonation = True
c.Backend.api_url = "http://head:8000"
c.JobQueueClusterConfig.update(
    queue=" gpu ", scheduler_queue="long", account="deep sea", walltime="1-02:00:30",
    worker_extra_directives=["#ANY -x y"], worker_setup="module load dask",
)
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(Account, "of", lambda name, _: Account(name, 1, 1, [], "/home/a b", ""))

    def script(kind, *words, config=""):
        (path := tmp_path / "config.py").write_text(
            f"c.DaskGateway.backend_class = {kind!r}{SETTINGS}{config}"
        )
        shape = ["-o", "worker_cores=1.5", "-o", "worker_memory=4 GB", "-o", "worker_gpus=2"]
        return CliRunner().invoke(command, ["job-script", "-f", str(path), *shape, *words]).output

    return script


NAME = "cg-0123456789abcdef-worker-1-preview"
PBS = f"-N {NAME}; -S /bin/bash; -r n; -m n; -j oe; -o queue.log"


@pytest.mark.parametrize(
    ("kind", "header"),
    [
        (
            "slurm",
            f"--job-name={NAME}; --output=queue.log; --nodes=1; --ntasks=1; --cpus-per-task=2; "
            '--mem=3815M; --gres=gpu:2; --time=1561; --partition=gpu; --account="deep sea"; '
            "--no-requeue",
        ),
        (
            "pbs",
            f"{PBS}; -l select=1:ncpus=2:mem=3815mb:ngpus=2; -l walltime=26:00:30; -q gpu; "
            '-A "deep sea"',
        ),
        (
            "torque",
            f"{PBS}; -l nodes=1:ppn=2:gpus=2,mem=3815mb; -l walltime=26:00:30; -q gpu; "
            '-A "deep sea"',
        ),
        (
            "lsf",
            f'-J {NAME}; -o queue.log; -n 2; -M 3815MB; -R "span[hosts=1] rusage[mem=3815MB]"; '
            '-gpu num=2/host:j_exclusive=yes; -W 1561; -q gpu; -P "deep sea"; -rn',
        ),
    ],
)
def test_the_job_script_that_an_admin_prints(script, kind, header):
    text = script(kind)
    assert "; ".join(re.findall(r"^#[A-Z]+ (.*)", text, re.MULTILINE)) == f"{header}; -x y"
    assert "\ncd '/home/a b/.cluster-gateway-jobs/" in text and "\nmodule load dask\n" in text
    scheduler = script(kind, "--scheduler")
    assert "long" in scheduler and not re.search("-x y|module load|gpu", scheduler)


def test_dask_gateways_names_load(script):
    theirs = "dask_gateway_server.backends.jobqueue"
    config = """
c.PBSClusterConfig.update(project="p", use_stagein=False, staging_directory="/s/{username}/")
c.PBSClusterConfig.worker_resource_list = "select=1:ncpus={cores}:mem={memory}:model=x"
c.JobQueueBackend.dask_gateway_jobqueue_launcher = "/opt/launcher"
"""
    text = script(f"{theirs}.pbs.PBSBackend", "--user", "alice", config=config)
    assert all(part in text for part in ("-P p\n", "mem=3815mb:model=x\n", "cd /s/alice/0123"))
    assert "--qos=high" in script(
        f"{theirs}.slurm.SlurmBackend", config="c.SlurmClusterConfig.qos = 'high'"
    )


@pytest.mark.parametrize("value", ['a" --uid="0', "a\nb", "$(id)", "a\\"])
@pytest.mark.parametrize("kind", ["slurm", "pbs", "lsf"])
def test_text_cannot_become_a_directive(script, kind, value):
    assert "cannot hold" in script(kind, config=f"c.JobQueueClusterConfig.account = {value!r}")


@pytest.mark.parametrize(
    ("backend", "output", "number"),
    [
        (SlurmBackend, "Down for 2 days from\n2027\nSubmitted batch job 42\r\n", "42"),
        (SlurmBackend, "42;cluster\n", "42"),
        (PBSBackend, "Welcome\n42.head.example.org\n", "42.head.example.org"),
        (LSFBackend, "Hello\nJob <42> is submitted to queue <normal>.\n", "42"),
        (LSFBackend, "Thanks\n", None),
    ],
)
def test_a_job_id_is_found_after_a_banner(backend, output, number):
    assert backend().parse_job_id(output) == number


QSTAT = """Job Id: 1.head
    Job_Name = cg-long-
\tname
    Job_Owner = alice@login1
    resources_used.walltime = 00:10:00
    job_state = R
    exec_host = n7/0*4+n8/0
    Resource_List.walltime = 01:00:00

Job Id: 2.head
    Job_Name = b
    Job_Owner = bob@login1
    job_state = Q
    comment = Not Running: Insufficient amount of resource: ngpus (R: 2 A: 0 T:
\t 4)
"""
BJOBS = """1|alice|RUN|n7|0:50 L|a|-|-
2|bob|PEND|-|-|b|-|Job slot limit reached: 3 hosts;
3|bob|EXIT|n8|-|c|TERM_RUNLIMIT: job killed after reaching LSF run time limit|-
"""


def test_what_pbs_and_lsf_say_of_jobs():
    running, queued = PBSBackend().parse_jobs(QSTAT)
    assert running == Job("1.head", "cg-long-name", "alice", State.RUNNING, "", "n7", 3000)
    assert _status.in_queue(queued, 300).message == (
        "Job 2.head is in the queue "
        "(Not Running: Insufficient amount of resource: ngpus (R: 2 A: 0 T: 4))."
    )
    running, queued, ended = LSFBackend().parse_jobs(BJOBS)
    assert running == Job("1", "a", "alice", State.RUNNING, "", "n7", 3000)
    assert (queued.state, queued.reason) == (State.PENDING, "Job slot limit reached: 3 hosts")
    assert (
        _status.ended(ended, {"has_run": True, "exit_status": 0, "queue_log": ""}).code
        == "wall_time"
    )


@pytest.mark.parametrize(
    ("said", "code"),
    [
        ("=>> PBS: job killed: walltime 3610 exceeded limit 3600", "wall_time"),
        ("=>> PBS: job killed: mem 2200000kb exceeded limit 2097152kb", "out_of_memory"),
        (
            "slurmstepd: error: *** JOB 4 ON n1 CANCELLED AT 12:00 DUE TO TIME LIMIT ***",
            "wall_time",
        ),
        ("slurmstepd: error: Detected 1 oom-kill event(s)", "out_of_memory"),
        ("export DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=60s", None),
    ],
)
def test_a_job_that_the_queue_has_forgotten_is_explained_by_its_output(said, code):
    assert _status.ended(None, {"has_run": True, "exit_status": 1, "queue_log": said}).code == code
