"""Real Dask clusters on the local backend."""

import json
import os
import shlex
import socket
import ssl
import sys
import time
import urllib.request
import uuid

import dask.array as da
import psutil
import pytest
from distributed import Client, Event, get_client, get_worker, wait

from gateway_client import GatewayClusterError, WorkerStartError
from tests.rigs.waiting import until

AWKWARD = 'a b\'; $(x) "é" {host}\nsecond line'


def test_the_main_job_with_its_settings_and_nothing_exposed(server, gateway):
    environment = {"N": 4, "TEXT": AWKWARD}
    with gateway.new_cluster(
        worker_cores=0.5, worker_memory="768Mi", environment=environment
    ) as cluster:
        cluster.scale(2)
        with Client(cluster) as client:
            assert da.ones((1000, 1000), chunks=250).sum().compute() == 1e6
            client.wait_for_workers(2)
            seen = client.submit(lambda: (os.environb[b"N"], os.environb[b"TEXT"])).result()
            assert seen == (b"4", AWKWARD.encode())
            assert (
                client.submit(lambda: get_client().submit(abs, -1).key).result().startswith("abs")
            )
            assert cluster.name in client._repr_html_()
        workers = cluster.scheduler_info["workers"]
        assert [(w["nthreads"], w["memory_limit"]) for w in workers.values()] == [
            (1, 768 * 2**20)
        ] * 2
        assert all(address.startswith("tls://127.0.0.1:") for address in workers)
        assert "Registered to" in cluster.get_logs()["worker-2"]

        processes = [psutil.Process(server.process.pid), *server.members()]
        ports = [c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"]
        assert len(ports) >= 9 and {port.ip for port in ports} == {"127.0.0.1"}
        [link] = server.directory.glob(f"state/members/*/*{cluster.name}*/files/agent.json")
        secrets = (
            json.loads(link.read_text())["token"],
            cluster.dashboard_link.split("/")[-2],
            "$(x)",
        )
        public = server.log + " ".join(word for process in processes for word in process.cmdline())
        assert not any(secret in public for secret in secrets)
    until(lambda: not server.members())


def test_the_schedulers_own_ports_demand_the_clusters_certificate(gateway):
    with gateway.new_cluster() as cluster, cluster.get_client() as client:
        plots = cluster.dashboard_link.removesuffix("status") + "individual-plots.json"
        assert "Individual Task Stream" in json.load(urllib.request.urlopen(plots))
        info = client.scheduler_info()
        for scheme in ("http", "https"):
            with pytest.raises(OSError):
                url = f"{scheme}://127.0.0.1:{info['services']['dashboard']}/json/identity.json"
                urllib.request.urlopen(url, context=ssl._create_unverified_context())
        host, port = info["address"].removeprefix("tls://").split(":")
        anonymous = ssl._create_unverified_context().wrap_socket(socket.socket())
        with anonymous, pytest.raises(OSError, match=r"(?i)certificate|EOF|reset"):
            anonymous.connect((host, int(port)))
            anonymous.recv(1)
        Client(info["address"], security=cluster.security).close()


def test_scaling_down_moves_results_and_lets_running_tasks_finish(gateway, tmp_path):
    def once(number):
        (tmp_path / f"{number}-{uuid.uuid4()}").touch()
        if number >= 8:
            Event("finish").wait()
        return number

    with gateway.new_cluster(n_workers=2) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(2)
        workers = list(cluster.scheduler_info["workers"])

        def submit(number):
            return client.submit(
                once, number, workers=workers[number % 2], allow_other_workers=True
            )

        futures = [submit(number) for number in range(8)]
        wait(futures)
        futures += [submit(8), submit(9)]
        until(lambda: len(list(tmp_path.iterdir())) == 10)
        cluster.scale(1)
        until(lambda: cluster.report.groups[0].running == 1)
        Event("finish").set()
        until(lambda: any(event.code == "worker_retired" for event in cluster.events()))
        assert client.gather(futures) == list(range(10))
        assert len(list(tmp_path.iterdir())) == 10
        cluster.scale(0)
        until(lambda: not client.nthreads())


def test_adapting_grows_from_zero_keeps_results_and_shrinks_again(gateway):
    with gateway.new_cluster() as cluster, cluster.get_client() as client:
        cluster.adapt(minimum=0, maximum=2)
        futures = client.map(lambda n: Event("go").wait() and n, range(200))
        cluster.wait_for_workers(2)
        Event("go").set()
        assert sum(client.gather(futures)) == 19900
        until(lambda: len(client.nthreads()) == 1)
        assert all(client.who_has(futures).values())
        del futures
        until(lambda: cluster.report.groups[0].target == 0 and not client.nthreads())
        assert sum(event.code == "worker_joined" for event in cluster.events()) == 2


def test_a_killed_worker_is_replaced_and_a_restart_replaces_none(server, gateway):
    with gateway.new_cluster(n_workers=1) as cluster, cluster.get_client() as client:
        psutil.Process(client.submit(os.getppid).result()).kill()
        until(lambda: not server.members("worker-1"))
        assert client.submit(lambda: get_worker().name).result().endswith("worker-2")
        assert "Worker-1 was killed by SIGKILL." in [event.message for event in cluster.events()]
        client.restart()
        assert client.submit(lambda: get_worker().name).result().endswith("worker-2")


@pytest.mark.parametrize(
    ("command", "status", "output"),
    [
        ("no-such-program", 127, "Cannot run 'no-such-program': No such file or directory."),
        (shlex.join(["sh", "-c", "echo broken >&2; exit 3"]), 3, "broken"),
    ],
)
def test_a_scheduler_that_fails_says_how(gateway, command, status, output):
    with pytest.raises(GatewayClusterError, match=f"exited with status {status}") as raised:
        gateway.new_cluster(scheduler_cmd=command)
    assert output in str(raised.value)
    name = raised.value.cluster_name
    until(lambda: gateway.get_cluster(name).status.name == "FAILED")
    assert gateway.get_cluster(name).reason.log_tail == output + "\n"


def test_workers_that_exit_at_once_leave_the_cluster_alive(gateway):
    with gateway.new_cluster(worker_cmd="sh -c 'echo no GPU; exit 4'", n_workers=2) as cluster:
        with pytest.raises(WorkerStartError, match=r"(?s)exited with status 4.*no GPU"):
            cluster.wait_for_workers(1)
        assert "worker_exited" in [event.code for event in cluster.events()]
        assert cluster.get_client().run_on_scheduler(lambda: "alive") == "alive"


def test_workers_that_never_connect(launch):
    server = launch("""
        c.ClusterConfig.worker_cmd = ["sh", "-c", "echo stuck; exec sleep 300"]
        c.Backend.worker_start_timeout = 0.5
        c.Backend.backoff_base_delay = 0.1
    """)
    with server.client().new_cluster(n_workers=1) as cluster:
        with pytest.raises(WorkerStartError, match=r"(?s)did not join.*stuck"):
            cluster.wait_for_workers(1)
        assert cluster.status == "running"


def test_an_idle_cluster_stops_but_not_while_a_task_waits(gateway):
    with gateway.new_cluster(idle_timeout="8 s") as cluster, cluster.get_client() as client:
        waiting = client.submit(abs, -1)
        began = time.time()
        until(lambda: time.time() - began > 10 or cluster.status != "running")
        assert cluster.status == "running"
        waiting.cancel()
        assert until(lambda: cluster.report.reason).code == "idle_timeout"


def test_shutting_the_scheduler_down_is_no_failure(gateway):
    cluster = gateway.new_cluster(shutdown_on_close=False)
    Client(cluster.scheduler_address, security=cluster.security).shutdown()
    until(lambda: gateway.get_cluster(cluster.name).stop_time)
    assert gateway.get_cluster(cluster.name).status.name == "STOPPED"


def test_stop_and_scale_straight_after_create(server, gateway):
    stopped, scaled = gateway.submit(), gateway.submit()
    gateway.stop_cluster(stopped)
    gateway.scale_cluster(scaled, 1)
    with gateway.connect(scaled) as cluster:
        cluster.wait_for_workers(1)
    until(lambda: gateway.get_cluster(stopped).status.name == "STOPPED")
    assert not server.members(stopped)


async def test_async(server):
    async with server.client(asynchronous=True).new_cluster() as cluster:
        await cluster.scale(1)
        client = await cluster.get_client()
        assert await client.submit(abs, -1) == 1
        async with Client(cluster, asynchronous=True) as other:
            await other.wait_for_workers(1)
    assert (client.status, cluster.status) == ("closed", "closed")


def test_a_retiring_worker_waits_for_an_heir_that_is_briefly_away(gateway, tmp_path):
    def once(number):
        (tmp_path / f"{number}-{uuid.uuid4()}").write_text(str(os.getpid()))
        return Event("finish").wait()

    with gateway.new_cluster(n_workers=2) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(2)
        futures = client.map(once, range(2))
        until(lambda: len([path for path in tmp_path.iterdir() if path.read_text()]) == 2)
        cluster.scale(1)
        statuses = until(
            lambda: (
                len(set((s := client.run(lambda dask_worker: dask_worker.status.name)).values()))
                == 2
                and s
            )
        )
        [heir] = [address for address, status in statuses.items() if status == "running"]
        psutil.Process(client.run(os.getpid, workers=[heir])[heir]).kill()
        until(lambda: len(list(tmp_path.iterdir())) == 3)
        Event("finish").set()
        assert all(client.gather(futures))
        assert len(list(tmp_path.iterdir())) == 3


def test_a_clients_shutdown_stops_a_cluster_that_was_only_connected_to(gateway):
    cluster = gateway.get_or_create("shared")
    cluster.get_client().shutdown()
    assert gateway.get_cluster("shared").reason.code == "requested"


def test_a_scheduler_whose_agent_cannot_start_fails_its_cluster(gateway):
    as_in_an_old_dask = "def dask_setup(scheduler): del scheduler.handlers['restart_workers']"
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--preload"]
    with pytest.raises(GatewayClusterError, match=r"(?s)restart_workers.*needs 2024.8 or later"):
        gateway.new_cluster(scheduler_cmd=shlex.join([*command, as_in_an_old_dask]))
