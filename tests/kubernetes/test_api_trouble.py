"""The backend's watch against a real API server that throttles, drops and restarts."""

import asyncio
import os
import subprocess
from pathlib import Path

import pytest
from traitlets.config import Config

from gateway_backends.kubernetes import KubeBackend, KubeClusterConfig, _api
from gateway_backends.kubernetes._events import PodEvents
from gateway_server.backends import BackendContext, Launch, Member, Role, Shape, State
from gateway_server.models import User
from tests.rigs.gateway_process import GatewayProcess
from tests.rigs.kubernetes.access import Namespace, rig_only
from tests.rigs.kubernetes.faulty_proxy import FaultyProxy
from tests.rigs.waiting import eventually, until


class Bench:
    """Its pods fit no node, which is enough to watch them come and go."""

    async def open(self, directory, namespace, small_pods):
        self.proxy, self.namespace, self.woken = FaultyProxy(), namespace, []
        await self.proxy.start(directory)
        self.backend = KubeBackend(
            config=Config(), kubeconfig=str(self.proxy.kubeconfig), context="rig"
        )
        await self.backend.setup(BackendContext("label", directory, self.woken.append))
        config = KubeClusterConfig(
            **small_pods, namespace=namespace.name, node_selector={"no": "node"}
        )
        self.settings = await self.backend.validate(config, User("alice"), Role.SCHEDULER)
        self.shape = Shape(
            config.resources(Role.SCHEDULER), {"main.py": b""}, "main.py", self.settings
        )

    async def start(self, cluster):
        member = Member(f"{cluster}-scheduler", Role.SCHEDULER, cluster, settings=self.settings)
        await self.backend.start_cluster(Launch(member, self.shape, {}), {})
        return member

    async def states(self, *members):
        return [seen.state for seen in (await self.backend.check_clusters(members)).values()]


@pytest.fixture
async def bench(tmp_path, namespace, small_pods):
    bench = Bench()
    await bench.open(tmp_path, namespace, small_pods)
    yield bench
    await bench.backend.cleanup()
    await bench.proxy.close()


async def test_checks_cost_no_calls_beyond_one_list_and_one_watch(bench):
    members = [await bench.start(f"c{number}") for number in range(8)]
    await eventually(lambda: "WATCH" in bench.proxy.calls)
    for _ in range(5):
        assert await bench.states(*members) == [State.PENDING] * 8
    assert (bench.proxy.calls.count("GET"), bench.proxy.calls.count("WATCH")) == (1, 1)


async def test_the_sweep_the_watch_and_warnings_list_in_pages(bench, monkeypatch):
    members = [await bench.start(f"c{number}") for number in range(5)]
    await eventually(lambda: len(bench.namespace.list("events")) >= 5)
    await bench.backend.cleanup()
    monkeypatch.setattr(_api, "_PAGE", 2)
    await bench.backend.setup(BackendContext("label", Path(), bench.woken.append))

    async def in_pages(call):
        bench.proxy.calls.clear()
        found = await call
        assert bench.proxy.calls.count("GET") >= 3
        return found

    listed = await in_pages(bench.backend.list_members())
    assert {member.name for member in listed} >= {member.name for member in members}
    assert await in_pages(bench.states(*members)) == [State.PENDING] * 5
    warnings = PodEvents(bench.backend._api, bench.namespace.name, "type=Warning")
    await in_pages(warnings.about("", read_after=0))
    assert all([await warnings.about(member.name, read_after=0) for member in members])


async def test_a_warning_that_recurs_is_later_than_one_that_has_passed(bench):
    for name, second in (("a-recurs", 9), ("b-has-passed", 5)):
        bench.namespace.create(
            "Event",
            name,
            type="Warning",
            involvedObject={"kind": "Pod", "name": "pod", "namespace": bench.namespace.name},
            lastTimestamp=f"2026-01-02T03:04:0{second}Z",
        )
    found = await PodEvents(bench.backend._api, bench.namespace.name, "type=Warning").about(
        "pod", read_after=0
    )
    assert [event["metadata"]["name"] for event in found] == ["b-has-passed", "a-recurs"]


async def test_a_pod_is_found_straight_after_its_start_although_the_watch_lags(bench):
    await bench.states(await bench.start("first"))
    bench.proxy.holds_events = True
    assert await bench.states(await bench.start("second")) == [State.PENDING]


async def test_a_start_can_be_repeated(bench):
    assert await bench.start("twice") == await bench.start("twice")
    assert len(bench.namespace.of_clusters()) == 2


@pytest.mark.parametrize("how", ["drop", "expire"])
async def test_what_happened_while_a_watch_was_broken_is_caught_up(bench, how):
    kept, deleted = await bench.start("kept"), await bench.start("deleted")
    await eventually(lambda: "WATCH" in bench.proxy.calls and deleted.name in bench.woken)
    bench.proxy.holds_events = True
    await asyncio.to_thread(bench.namespace.kubectl, "delete", "pod", deleted.name)
    assert await bench.states(deleted) == [State.PENDING]
    bench.woken.clear()
    await bench.proxy.end_watches(how)
    await eventually(lambda: deleted.name in bench.woken)
    assert await bench.states(kept, deleted) == [State.PENDING, State.ABSENT]


async def test_a_watch_that_ends_in_good_order_resumes_without_a_list(bench):
    member = await bench.start("c")
    await eventually(lambda: bench.proxy._watches)
    await bench.proxy.end_watches("finish")
    await eventually(lambda: bench.proxy.calls.count("WATCH") == 2)
    await asyncio.to_thread(bench.namespace.kubectl, "delete", "pod", member.name)

    async def is_gone():
        return await bench.states(member) == [State.ABSENT]

    await eventually(is_gone)
    assert bench.proxy.calls.count("GET") == 1


async def test_throttling_is_waited_out(bench):
    bench.proxy.throttled = 2
    member = await bench.start("c")
    await eventually(lambda: bench.proxy._watches)
    bench.proxy.throttled = 2
    await bench.proxy.end_watches("drop")
    await eventually(lambda: not bench.proxy.throttled and bench.proxy._watches)
    assert await bench.states(member) == [State.PENDING]


def outside_gateway(directory, settings, more=""):
    """A gateway on the node, with a kubeconfig instead of a service account."""
    config = (
        f"c.DaskGateway.backend_class = 'kubernetes'\nc.KubeClusterConfig.update({settings!r})\n"
    )
    return GatewayProcess(directory, config + more, host=os.environ["TEST_NODE_IP"])


@rig_only
async def test_a_scale_up_creates_pods_side_by_side_within_the_bound(bench, tmp_path, small_pods):
    settings = small_pods | {
        "namespace": bench.namespace.name,
        "worker_node_selector": {"no": "node"},
    }
    more = f"c.KubeBackend.kubeconfig = '{bench.proxy.kubeconfig}'\nc.Backend.parallelism = 4"
    server = outside_gateway(tmp_path / "gateway", settings, more)

    def scale_up():
        try:
            with server.start().client().new_cluster() as cluster:
                bench.proxy.most_at_once = 0
                cluster.scale(30)
                until(lambda: len(bench.namespace.of_clusters("pods")) == 31)
                return bench.proxy.most_at_once
        finally:
            server.close()

    assert 2 <= await asyncio.to_thread(scale_up) <= 4
    assert bench.namespace.of_clusters() == []


@rig_only
def test_a_cluster_in_its_users_namespace_rides_out_an_api_server_restart(tmp_path, small_pods):
    namespace, outage = Namespace("dask-alice"), Path(os.environ["TEST_RIG"], "api-server-outage")
    server = outside_gateway(tmp_path, small_pods | {"namespace": "dask-{user}"})
    try:
        with (
            server.start().client().new_cluster(n_workers=1) as cluster,
            cluster.get_client() as client,
        ):
            cluster.wait_for_workers(1)
            assert len(namespace.of_clusters("pods")) == 2
            outage.touch()
            until(lambda: "Cannot list" in server.log)
            cluster.scale(2)
            until(
                lambda: "Kubernetes cannot be reached" in (cluster.report.groups[0].waiting or "")
            )
            assert client.submit(abs, -1).result() == 1
            outage.unlink()
            cluster.wait_for_workers(2, timeout=120)
            # On a busy node, a worker may wait for its secret to be mounted before it joins.
            codes = [event.code for event in cluster.events() if "Worker-1" in event.message]
            assert codes == ["waiting"] * (len(codes) - 1) + ["worker_joined"]
    finally:
        outage.unlink(missing_ok=True)
        until(
            lambda: (
                subprocess.run(
                    ["kubectl", "get", "--raw", "/readyz"], capture_output=True
                ).returncode
                == 0
            )
        )
        server.close()
        namespace.delete()
