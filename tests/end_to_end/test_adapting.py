"""Adapting and worker lifetimes, from the client through the gateway to real Dask."""

import os
import time
import uuid

import dask_gateway
import pytest
from distributed import Client, Event, fire_and_forget, get_worker, wait

from tests.rigs.gateway_process import PASSWORD
from tests.rigs.waiting import until

IMPATIENT = """
    c.Backend.builtin_options = True
    c.Backend.worker_retire_timeout = 0.5
    c.ClusterConfig.adaptive_period = 0.1
"""


def codes(cluster):
    return [event.code for event in cluster.events()]


def test_adapting_takes_the_idle_worker_and_leaves_those_in_long_tasks(launch, tmp_path):
    def once(number):
        (tmp_path / f"run-{uuid.uuid4()}").touch()
        return Event("finish").wait() and number

    gateway = launch(IMPATIENT).client()
    groups = {"cpu": {"n_workers": 3}, "paid": {"worker_resources": {"licence": 1}}}
    with gateway.new_cluster(worker_groups=groups) as cluster, cluster.get_client() as client:
        cluster.wait_for_workers(3)
        futures = [
            client.submit(once, number, workers=[address], allow_other_workers=True)
            for number, address in enumerate(list(client.nthreads())[:2])
        ]
        until(lambda: len(list(tmp_path.glob("run-*"))) == 2)
        cluster.adapt(0, 1)
        until(lambda: "worker_retired" in codes(cluster))
        retired_at = time.monotonic()
        until(lambda: time.monotonic() - retired_at > 1.5 or "retire_timeout" in codes(cluster))
        assert "retire_timeout" not in codes(cluster) and len(client.nthreads()) == 2
        Event("finish").set()
        until(lambda: len(client.nthreads()) == 1)
        assert client.gather(futures) == [0, 1] and len(list(tmp_path.glob("run-*"))) == 2


def test_waiting_for_workers_and_scattering_grow_a_cluster_from_zero(gateway):
    with gateway.new_cluster() as cluster, cluster.get_client() as client:
        cluster.adapt(0, 3)
        held = client.scatter(7, timeout=60)  # It keeps the first worker until the second is there.
        assert held.result() == 7
        client.wait_for_workers(2, timeout=60)
        del held
        until(lambda: not client.nthreads())
        assert codes(cluster).count("worker_joined") == 2


@pytest.mark.usefixtures("without_their_finalizers")
def test_the_wait_of_dask_gateways_client_grows_a_cluster_from_zero(server):
    auth = dask_gateway.BasicAuth("alice", PASSWORD)
    with dask_gateway.Gateway(server.url, auth=auth) as gateway, gateway.new_cluster() as cluster:
        cluster.adapt(0, 3)
        with cluster.get_client() as client:
            client.wait_for_workers(1, timeout=60)
            assert len(client.nthreads()) == 1


def test_a_worker_with_a_lifetime_hands_over_to_a_successor_that_starts_first(gateway):
    command = "dask worker --lifetime 10s"
    with gateway.new_cluster(worker_cmd=command, n_workers=1) as cluster:
        client = cluster.get_client()
        future = client.submit(lambda: (get_worker().name, os.urandom(8)))
        wait(future)
        until(lambda: "worker_retired" in codes(cluster))
        assert future.result()[0].endswith("worker-1")
        story = [code for code in codes(cluster) if code.startswith(("worker", "time"))]
        assert story[:2] == ["worker_joined", "time_limit"]
        assert story.index("worker_joined", 1) < story.index("worker_retired")
        assert all(event.level == "info" for event in cluster.events())


def test_a_cluster_that_everybody_has_left_is_idle_though_a_task_waits(gateway):
    with gateway.new_cluster(idle_timeout="8 s") as cluster:
        with Client(cluster) as client:
            fire_and_forget(client.submit(abs, -1))
            until(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)))
        assert until(lambda: cluster.report.reason).code == "idle_timeout"
