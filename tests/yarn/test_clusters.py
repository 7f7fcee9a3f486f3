"""Dask clusters on a real ResourceManager and NodeManager."""

import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import urllib.request
import zipfile
from pathlib import Path

import psutil
import pytest
import skein
import venv_pack
from distributed import get_worker

from tests.rigs.installed import distributions, package_files
from tests.rigs.packages import check_pip_install, check_software
from tests.rigs.waiting import until
from tests.rigs.yarn import daemon

AWKWARD = 'a b\'; $(x) {{y}} "é"\nsecond line'


@pytest.fixture
def packed_environment(tmp_path):
    """An environment with Dask and nothing of the gateway, packed by venv-pack."""
    root = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", root], check=True)
    library = sysconfig.get_path("purelib", "venv", {"base": root})
    for target, source in package_files(distributions("distributed"), library).items():
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
    script = "from dask.__main__ import main\nif __name__ == '__main__':\n    main()\n"
    (root / "bin/dask").write_text(f"#!{root}/bin/python\n{script}")
    (root / "bin/dask").chmod(0o755)
    archive = venv_pack.pack(str(root), str(tmp_path / "environment.tar.gz"), compress_level=1)
    shutil.rmtree(root)
    return archive


@pytest.mark.timeout(600)  # It packs an environment, which YARN then copies and unpacks.
def test_two_workers_compute_from_a_shipped_environment(
    gateway, packed_environment, applications, tmp_path
):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("answer.txt", "42")
    subprocess.run(
        ["hdfs", "dfs", "-put", tmp_path / "data.zip", "/user/alice"],
        env=os.environ | {"HADOOP_USER_NAME": "alice"},
        check=True,
        capture_output=True,
    )
    settings = {
        "localize_files": {
            "environment": packed_environment,
            "data": "hdfs:///user/alice/data.zip",
            "raw.zip": {"source": str(tmp_path / "data.zip"), "type": "file"},
        },
        "python": "python",
        "scheduler_setup": "source environment/bin/activate",
        "worker_setup": "\r\n    source environment/bin/activate\r\n    export ROLE=worker\r\n",
        "environment": {"TEXT": AWKWARD},
        "worker_memory": "600 MiB",
        "worker_cores": 2,
    }

    def look():
        files = Path("data/answer.txt").read_text(), Path("raw.zip").is_file()
        variables = [os.environ.get(name) for name in ("ROLE", "TEXT", "HADOOP_USER_NAME")]
        return Path(sys.prefix).name, importlib.util.find_spec("gateway_server"), files, variables

    def masters_log():
        logs = (Path(one, "application.master.log") for one in os.environ["LOG_DIRS"].split(","))
        return "".join(log.read_text() for log in logs if log.exists())

    with (
        gateway.new_cluster(settings=settings, n_workers=2) as cluster,
        cluster.get_client() as client,
    ):
        cluster.wait_for_workers(2)
        assert sum(client.gather(client.map(lambda n: n * n, range(100)))) == 328350
        expected = "environment", None, ("42", True), ["worker", AWKWARD, "alice"]
        assert list(client.run(look).values()) == [expected] * 2
        # YARN rounds 600 MiB up to a multiple of its minimum allocation.
        workers = cluster.scheduler_info["workers"].values()
        assert [(w["nthreads"], w["memory_limit"]) for w in workers] == [(2, 768 * 2**20)] * 2
        [application] = applications()
        assert (application["user"], application["name"]) == (
            "alice",
            f"cluster-gateway-{cluster.name}",
        )
        assert "Registered to" in cluster.get_logs()["worker-2"]
        control_key = client.run_on_scheduler(lambda: Path(".skein.pem").read_text())
        assert "PRIVATE KEY" in control_key and control_key != cluster.report.tls_key
        # Hadoop says so when its own default gives way to the setting for quicker heartbeats.
        assert "final parameter: yarn.am.liveness" in client.run_on_scheduler(masters_log)
        cluster.scale(1)
        until(lambda: applications()[0]["runningContainers"] == 2)
    until(lambda: gateway.get_cluster(cluster.name).stop_time)
    assert "Scheduler at" in gateway.get_logs(cluster.name)["scheduler"]


def codes(cluster):
    return [event.code for event in cluster.events()]


def test_killed_containers_are_replaced_and_unclaimed_ones_reaped(gateway, applications):
    settings = {"worker_cmd": "dask worker --no-nanny"}
    with (
        gateway.new_cluster(settings=settings, n_workers=1) as cluster,
        cluster.get_client() as client,
    ):
        assert b"Dask" in urllib.request.urlopen(cluster.dashboard_link).read()
        cluster.wait_for_workers(1)
        os.killpg(client.submit(os.getpgrp).result(), signal.SIGKILL)
        assert client.submit(lambda: get_worker().name).result().endswith("worker-2")
        assert "worker_exited" in codes(cluster)
        assert "Registered to" in cluster.get_logs()["worker-1"]

        with contextlib.suppress(OSError):
            client.run(lambda: setattr(get_worker, "hoard", b"x" * 2**29))
        until(lambda: "out_of_memory" in codes(cluster))
        until(lambda: codes(cluster).count("worker_joined") == 3)

        # As if the gateway had died between adding a container and claiming it.
        address, certificate, key = client.run_on_scheduler(
            lambda: (
                os.environ["SKEIN_APPMASTER_ADDRESS"],
                *(Path(f".skein.{e}").read_bytes() for e in ("crt", "pem")),
            )
        )
        security = skein.Security(cert_bytes=certificate, key_bytes=key)
        with skein.ApplicationClient(address, applications()[0]["id"], security) as master:
            [claimed] = master.get_containers()
            master.add_container("default", env={"BASH_ENV": "$(sleep 300)"})
            until(lambda: [container.id for container in master.get_containers()] == [claimed.id])
            assert len(master.get_containers(states=["KILLED"])) == 1


@contextlib.contextmanager
def paused(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def test_a_cluster_outlasts_trouble_with_everything_around_it(server, gateway):
    def waits_for(words):
        until(lambda: words in (cluster.report.groups[0].waiting or ""))

    def drivers():
        return [p for p in psutil.Process(server.process.pid).children() if p.name() == "java"]

    with gateway.new_cluster(n_workers=1) as cluster:
        with cluster.get_client() as client:
            client.publish_dataset(answer=client.submit(os.urandom, 8))
            answer = client.get_dataset("answer").result()
            scheduler = psutil.Process(client.run_on_scheduler(os.getpid))
        [driver] = drivers()
        server.end(signal.SIGKILL)
        until(lambda: not driver.is_running())
        server.start()

        drivers()[0].kill()
        until(lambda: "driver has died" in server.log)
        with paused(daemon("resourcemanager")):
            cluster.scale(2)
            waits_for("ResourceManager does not answer")
        cluster.wait_for_workers(2)

        with paused(next(parent for parent in scheduler.parents() if parent.name() == "java")):
            cluster.scale(3)
            waits_for("application master does not answer")
        cluster.wait_for_workers(3)

        with cluster.get_client() as client:
            assert client.get_dataset("answer").result() == answer
        assert [event.code for event in cluster.events() if event.member == "worker-1"][
            -1
        ] == "worker_joined"


def test_dasks_plug_in_installs_packages_for_one_cluster(gateway):
    check_pip_install(gateway)


def test_a_users_packages_and_code_arrive_and_change(gateway, index, tmp_path):
    check_software(gateway, index, tmp_path)
