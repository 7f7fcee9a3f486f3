"""Dask on a real Slurm, through a gateway that is not root."""

import contextlib
import os
import pwd
import signal
import subprocess

import dask_gateway
import psutil
import pytest
from distributed import get_worker, wait

from gateway_client import GatewayRequestError, GatewayWarning, QuotaError
from tests.rigs.accounts import as_user, home, run, shared_directory
from tests.rigs.gateway_process import BIN, PASSWORD
from tests.rigs.jobs import check_a_job_across_a_kill
from tests.rigs.packages import check_pip_install, check_software
from tests.rigs.site import GATEWAY_IP, slurm, sshd
from tests.rigs.waiting import until

ALICE = "gw-alice"


@pytest.fixture(scope="module")
def site(slurm_gateway, index):
    wrapper = shared_directory() / "sbatch"
    wrapper.write_text('#!/bin/sh\necho "Maintenance in 30 days"\necho 2027\nexec sbatch "$@"\n')
    wrapper.chmod(0o755)
    config = f"c.SlurmBackend.submit_command = {str(wrapper)!r}\n" + index.config("$HOME/.cache")
    server = slurm_gateway(config)
    yield server.start()
    server.close()


@pytest.fixture
def gateway(site):
    """Whatever a test did, a stop must leave no job and no key."""
    yield site.client(ALICE)
    site.stop_clusters(ALICE)
    assert slurm.jobs() == {}
    assert not list(home(ALICE).glob(".cluster-gateway-jobs/*/files"))


def job_of(member):
    return next(job for name, job in slurm.jobs().items() if f"-{member}-" in name)


def test_jobs_run_as_the_user_with_their_settings_and_survive_a_killed_gateway(site, gateway):
    settings = {
        "account": "deep sea",
        "worker_cores": 2,
        "worker_processes": 2,
        "worker_setup": "export GREETING='hi there'\r\nexport SPOT=/tmp/spot\r\n",
        "scheduler_setup": "export SPOT=/tmp/spot",
        "python": str(BIN / "python"),
        "interface": "site",
        "local_directory": "$SPOT",
        "worker_extra_arguments": "--resources licence=3",
        "environment": {"KEY": "hush-hush"},
    }

    def look():
        worker = get_worker()
        return os.getuid(), os.environ["GREETING"], worker.ip, worker.local_directory[:10]

    with (
        gateway.new_cluster(settings=settings, n_workers=2) as cluster,
        cluster.get_client() as client,
    ):
        client.wait_for_workers(4)
        until(lambda: len(client.nthreads()) == 4)
        found = client.submit(look, resources={"licence": 3}).result()
        assert found == (pwd.getpwnam(ALICE).pw_uid, "hi there", GATEWAY_IP, "/tmp/spot/")
        assert {(job["user"], job["account"]) for job in slurm.jobs().values()} == {
            (ALICE, "deep sea")
        }
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        assert {(w["nthreads"], w["memory_limit"]) for w in workers} == {(1, 2**30)}

        [key] = home(ALICE).glob(".cluster-gateway-jobs/*scheduler/files/key.pem")
        for other in ("gw-bob", "gw-gateway"):
            assert subprocess.run(as_user(other, "cat", key), capture_output=True).returncode
        visible = [
            run("scontrol", "write", "batch_script", j["id"], "-") for j in slurm.jobs().values()
        ]
        visible += [str(p.info) for p in psutil.process_iter(["cmdline"])]
        assert not any(word in text for text in visible for word in ("hush-hush", "PRIVATE KEY"))

        futures = client.map(lambda _: os.urandom(8), range(20))
        values = client.gather(futures)
        site.end(signal.SIGKILL)
        site.start()
        cluster.scale(1)
        until(lambda: len(slurm.jobs()) == 2)
        assert len(client.nthreads()) == 2 and client.gather(futures) == values


def test_a_dask_job_runs_as_the_user_and_once_across_a_killed_gateway(site, gateway):
    assert check_a_job_across_a_kill(site, gateway)["uid"] == pwd.getpwnam(ALICE).pw_uid


def test_what_cannot_run_is_refused_at_once(site, gateway):
    for settings, message in (
        ({"worker_memory": "900 GiB"}, "queue refused the job.*(Memory|not available)"),
        ({"partition": "nowhere"}, "invalid partition"),
        ({"account": "a\n#SBATCH --uid=0"}, "account cannot hold a line break"),
        ({"walltime": "1:30"}, "HH:MM:SS"),
    ):
        with pytest.raises(GatewayRequestError, match=message):
            gateway.submit(settings=settings)
    with pytest.raises(GatewayRequestError, match="system account"):
        site.client("root").submit()
    bobs = site.client("gw-bob")
    name = bobs.submit()
    assert "cannot act as gw-bob: sudo" in until(lambda: bobs.get_cluster(name).waiting)
    bobs.stop_cluster(name)
    until(lambda: bobs.get_cluster(name).stop_time)


def test_a_cluster_waits_for_nodes_that_are_only_drained(gateway):
    with slurm.drained():
        with pytest.raises(GatewayRequestError, match="node configuration is not available"):
            gateway.submit(settings={"worker_gpus": 3})
        name = gateway.submit()
        until(lambda: "is in the queue" in (gateway.get_cluster(name).waiting or ""))
        assert len(slurm.jobs()) == 1  # No trial is left.
    gateway.connect(name).close()


def test_an_admins_directives_replace_ours(gateway):
    settings = {
        "worker_cores": 2,
        "worker_gpus": 1,
        "extra_directives": ["--mem-per-cpu={mib_per_core}M", "--gpus-per-node={gpus}"],
        "skip_directives": ["--no-requeue"],
    }
    with gateway.new_cluster(settings=settings, n_workers=1) as cluster:
        cluster.wait_for_workers(1)
        job = run("scontrol", "show", "job", job_of("worker-1")["id"])
        assert all(part in job for part in ("MinMemoryCPU=1G", "Requeue=1", "gpu:1"))


def test_a_personal_gateway_is_not_misled_by_its_owners_variables(slurm_gateway):
    variables = {"SQUEUE_USERS": "root", "SQUEUE_PARTITION": "closed", "SCANCEL_STATE": "PENDING"}
    server = slurm_gateway(user=ALICE, SBATCH_JOB_NAME="mine", SBATCH_WAIT="1", **variables)
    with contextlib.closing(server.start()):
        server.client(ALICE).new_cluster().shutdown()
        until(lambda: not slurm.jobs())


@pytest.mark.usefixtures("without_their_finalizers")
def test_queued_jobs_say_why_count_toward_the_target_and_go_first(site, gateway):
    theirs = dask_gateway.Gateway(site.url, auth=dask_gateway.BasicAuth(ALICE, PASSWORD))
    with theirs, theirs.new_cluster(settings={"worker_cores": 10}) as cluster:
        cluster.scale(3)
        waiting = until(lambda: "Resources" in str(gateway.events(cluster.name)))
        until(lambda: gateway.get_cluster(cluster.name).groups[0].running)
        assert waiting and len(slurm.jobs()) == 4
        running = slurm.jobs("running")
        cluster.scale(1)
        until(lambda: slurm.jobs() == running)
        assert cluster.get_client().submit(abs, -1).result() == 1


def test_endings_are_explained_and_a_lost_worker_is_replaced(gateway):
    with pytest.raises(Exception, match=r"(?s)exited with status 7.*no such module"):
        gateway.new_cluster(settings={"scheduler_setup": "echo no such module; exit 7"})
    with gateway.new_cluster(n_workers=1) as cluster:
        cluster.wait_for_workers(1)
        run("scancel", job_of("worker-1")["id"])
        until(lambda: "Worker-2 joined" in str(cluster.events()))
        assert "cancelled in the queue" in str(cluster.events())
        assert "Registered to" in cluster.get_logs()["worker-1"]


def test_a_worker_hands_over_before_its_wall_time(gateway):
    with gateway.new_cluster(settings={"walltime": "00:01:00"}, n_workers=1) as cluster:
        client = cluster.get_client()
        future = client.submit(os.urandom, 8)
        value = future.result()
        until(lambda: "Worker-1 was retired" in str(cluster.events()), 90)
        assert client.gather(future) == value
        assert not [event for event in cluster.events() if event.level != "info"]


def test_a_gpu_task_makes_only_its_group_grow(gateway):
    groups = {"cpu": {}, "gpu": {"settings": {"worker_gpus": 1}}}
    with gateway.new_cluster(worker_groups=groups) as cluster, cluster.get_client() as client:
        for group in groups:
            cluster.adapt(0, 2, group=group)
        wait(future := client.submit(os.getenv, "CUDA_VISIBLE_DEVICES", resources={"GPU": 1}))
        assert future.result() == "0" and "gpu:1" in job_of("worker-1")["gres"]
        assert len(slurm.jobs()) == 2


def test_one_gateway_serves_local_slurm_and_ssh_at_once_under_one_quota(launch):
    config = f"""
        c.DaskGateway.allow_gateway_user = c.SimpleAuthenticator.allow_impersonation = True
        c.DaskGateway.backends = dict(here="local", hpc="slurm", lab="ssh")
        c.SlurmBackend.status_period = 0.3
        c.SSHBackend.update({sshd.settings()!r})
        c.Quotas.user = dict(cores=6)
    """
    gateway = launch(config, host=GATEWAY_IP).client(ALICE)
    names = [gateway.submit(backend=backend, n_workers=1) for backend in ("here", "hpc", "lab")]
    clients = [gateway.connect(name).get_client(set_as_default=False) for name in names]
    futures = [client.submit(lambda: pwd.getpwuid(os.getuid()).pw_name) for client in clients]
    assert [future.result() for future in futures] == ["root", ALICE, "gw-bob"]
    with pytest.raises(QuotaError, match="6 cores, with 6 cores in use"):
        gateway.submit()
    with pytest.warns(GatewayWarning, match="Using 1 worker instead of 4"):
        gateway.scale_cluster(names[1], cores=4)
    for client in clients:
        client.close()


def test_dasks_plug_in_installs_packages_for_one_cluster(gateway):
    check_pip_install(gateway)


def test_a_users_packages_and_code_arrive_and_change(gateway, index, tmp_path):
    check_software(gateway, index, tmp_path)


def test_workers_are_one_array_whose_elements_outlive_the_gateway_and_each_other(site, gateway):
    def rows():
        return run("squeue", "--noheader", "--array", "--format=%F %K %T").splitlines()

    with gateway.new_cluster(n_workers=6, settings={"worker_memory": "256 MiB"}) as cluster:
        cluster.wait_for_workers(2)
        elements = [row.split() for row in rows() if "N/A" not in row]
        assert len({array for array, _, _ in elements}) == 1
        assert sorted(int(index) for _, index, _ in elements) == [1, 2, 3, 4, 5, 6]
        site.end(signal.SIGKILL)
        site.start()
        run("scancel", f"{elements[0][0]}_1")
        until(
            lambda: "Worker-1 " in "".join(e.message for e in cluster.events() if e.level != "info")
        )
        cluster.scale(1)
        until(lambda: len(rows()) == 2, 60)
        with cluster.get_client() as client:
            assert client.submit(abs, -1).result() == 1
