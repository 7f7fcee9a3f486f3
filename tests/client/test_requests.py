"""The client against a gateway with simulated members."""

import asyncio
import contextlib
import inspect
import pickle
import warnings

import dask
import dask_gateway
import pytest
from distributed.versions import VersionMismatchWarning

import gateway_client
from gateway_client import (
    BasicAuth,
    ClusterNotFoundError,
    ClusterStatus,
    Gateway,
    GatewayAuthError,
    GatewayClusterError,
    GatewayConnectionError,
    GatewayRequestError,
    GatewayServerError,
    GatewayTimeoutError,
    GatewayWarning,
)
from gateway_client._clusters.tracker import ClusterTracker
from gateway_server.backends import Observation, Role, State
from tests.rigs.certificates import self_signed
from tests.rigs.simulation import PASSWORD
from tests.rigs.waiting import eventually, free_port


@pytest.mark.parametrize("name", ["Gateway", "GatewayCluster", "BasicAuth", "JupyterHubAuth"])
def test_it_has_every_public_method_and_argument_of_dask_gateways(name):
    theirs, ours = getattr(dask_gateway, name), getattr(gateway_client, name)

    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return [p for p in parameters if p.kind is not p.KEYWORD_ONLY]

    for attribute in ["__init__", *(a for a in dir(theirs) if not a.startswith("_"))]:
        assert hasattr(ours, attribute)
        if callable(getattr(theirs, attribute)):
            pairs = positional(getattr(ours, attribute)), positional(getattr(theirs, attribute))
            for our, their in zip(*pairs, strict=True):
                assert our.name == their.name
                assert their.default in (our.default, their.empty)  # Ours may be optional.


async def test_clusters_by_name(sim):
    async with sim.client() as gateway:
        name = await gateway.submit(worker_cores=2, n_workers=1)
        await sim.has_workers(name, 1)
        [listed] = await gateway.list_clusters()
        assert (listed.name, listed.status, listed.security) == (name, ClusterStatus.RUNNING, None)
        report = await gateway.get_cluster(name)
        assert report.scheduler_address == f"gateway+ws://127.0.0.1:{sim.port}/{name}"
        assert report.security.require_encryption and report.groups[0].cores == 2
        assert list(await gateway.get_logs(name)) == ["cluster", "scheduler", "worker-1"]
        assert list(await gateway.get_logs(name, False, False, ["worker-1"])) == ["worker-1"]
        await gateway.adapt_cluster(name, 2, float("inf"))
        await sim.has_workers(name, 2)
        await gateway.stop_cluster(name)
        await gateway.stop_cluster("unknown")
        await sim.reaches(name, "stopped")
        assert await gateway.list_clusters() == []
        assert len(await gateway.list_clusters([ClusterStatus.STOPPED, "failed"])) == 1
        assert (await gateway.events(name))[-1].code == "cluster_ended"
        assert (await gateway.get_versions())["server"] == {"version": gateway_client.__version__}


async def test_errors_have_types(sim):
    gateway = sim.client()
    with pytest.raises(ClusterNotFoundError):
        await gateway.connect("no/such")
    with pytest.raises(GatewayRequestError, match="worker_memory takes a size"):
        await gateway.new_cluster(worker_memory="plenty")
    with pytest.raises(GatewayAuthError, match="password is wrong"):
        await Gateway(sim.url, auth=BasicAuth("a", "b"), asynchronous=True).list_clusters()
    with pytest.raises(GatewayServerError, match="Check the address"):
        await Gateway(sim.url + "/wrong", asynchronous=True).list_clusters()
    with pytest.raises(GatewayConnectionError, match="Cannot reach"):
        await Gateway(f"localhost:{free_port()}", asynchronous=True, retry_time=0).list_clusters()


async def test_a_failure_carries_its_reason_and_a_second_try_works(sim):
    sim.world.first_seen[Role.SCHEDULER] = Observation(State.EXITED, exit_status=3)
    with pytest.raises(GatewayClusterError, match="exited with status 3") as raised:
        await sim.client().new_cluster()
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.reason.exit_status, error.reason.code) == (3, "scheduler_exited")
    assert error.reason.log_tail == f"{error.cluster_name}-scheduler starts\n"
    sim.world.first_seen.clear()
    async with sim.client().new_cluster() as cluster:
        assert cluster.status == "running"


@contextlib.asynccontextmanager
async def relay(sim, on_request):
    """A TCP relay to the gateway. If `on_request` says so, the reply is lost."""

    async def serve(reader, writer):
        upstream_reader, upstream = await asyncio.open_connection("127.0.0.1", sim.port)
        with contextlib.closing(writer), contextlib.closing(upstream):
            head = await reader.readuntil(b"\r\n\r\n")
            length = int(head.lower().partition(b"content-length:")[2].split(b"\r")[0] or 0)
            upstream.write(
                head[:-2] + b"Connection: close\r\n\r\n" + await reader.readexactly(length)
            )
            reply = await upstream_reader.read()
            if not on_request(head):
                writer.write(reply)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_a_create_whose_reply_is_lost_makes_one_cluster(sim):
    requests = []
    async with relay(sim, lambda head: requests.append(head) or len(requests) < 3) as url:
        name = await Gateway(url, auth=BasicAuth("alice", PASSWORD), asynchronous=True).submit()
    assert len(requests) == 3
    assert [cluster.name for cluster in sim.registry.clusters.live()] == [name]


async def test_requests_go_through_an_http_proxy(sim):
    requests = []
    async with relay(sim, requests.append) as url:
        with dask.config.set({"gateway.http-client.proxy": url}):
            assert await sim.client().list_clusters() == []
    assert requests[0].startswith(f"GET {sim.url}/api/v2/clusters".encode())


async def test_a_request_rides_out_a_restart(sim):
    gateway = sim.client()
    name = await gateway.submit()
    await sim.stop()
    scaling = asyncio.create_task(gateway.scale_cluster(name, 1))
    await asyncio.wait([scaling], timeout=0.3)
    await sim.start()
    await scaling
    await sim.has_workers(name, 1)


async def test_a_request_times_out():
    async def never_answer(reader, writer):
        await reader.read()
        writer.close()

    async with await asyncio.start_server(never_answer, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(GatewayConnectionError, match="did not answer in time"):
            await Gateway(address, asynchronous=True, timeout=0.1, retry_time=0).get_versions()


async def test_a_private_authority_is_trusted_only_when_named(simulation):
    certificate, key = self_signed(simulation.directory)
    simulation.config.Proxy.update(tls_cert=certificate, tls_key=key)
    address = f"https://localhost:{(await simulation.start()).port}"
    with pytest.raises(GatewayConnectionError, match="pass ca_file="):
        await Gateway(address, asynchronous=True).get_versions()
    assert await Gateway(address, asynchronous=True, ca_file=certificate).get_versions()


async def test_an_auth_class_written_for_dask_gateway(sim):
    auth = dask_gateway.BasicAuth("alice", PASSWORD)
    assert await Gateway(sim.url, auth=auth, asynchronous=True).submit()


async def test_a_wait_tells_what_it_waits_for_and_gives_up_in_time(sim):
    said = []
    sim.world.first_seen[Role.SCHEDULER] = Observation(State.PENDING, "No node is free.")
    with pytest.raises(GatewayTimeoutError, match="No node is free"):
        await sim.client(start_timeout=3, progress=said.append).new_cluster()
    assert said[-1].endswith("is starting. No node is free.")
    await eventually(lambda: not sim.registry.clusters.live())


async def test_a_cancelled_start_stops_the_cluster(sim):
    sim.world.first_seen[Role.SCHEDULER] = Observation(State.PENDING)
    starting = asyncio.ensure_future(sim.client().new_cluster())
    await eventually(lambda: sim.world.processes)
    starting.cancel()
    await eventually(lambda: not sim.registry.clusters.live())


@pytest.fixture
def no_dask_behind_the_port(monkeypatch):
    async def skip(self):
        pass

    monkeypatch.setattr(ClusterTracker, "_refresh_scheduler_info", skip)


@pytest.mark.usefixtures("no_dask_behind_the_port")
async def test_waiting_for_workers(simulation):
    simulation.config.ClusterConfig.cluster_max_workers = 2
    sim = await simulation.start()
    async with sim.client().new_cluster() as cluster:
        with pytest.raises(TimeoutError, match="set to 0; scale it up"):
            await cluster.wait_for_workers(1, timeout="100 ms")
        with pytest.warns(GatewayWarning, match="Using 2 workers instead of 3"):
            await cluster.scale(3)
        with pytest.raises(ValueError, match="capped at 2"):
            await cluster.wait_for_workers(3)
        await cluster.wait_for_workers(2)
        assert cluster.report.groups[0].running == 2
        await cluster.gateway.stop_cluster(cluster.name)
        await eventually(lambda: cluster.status == "closed")
        with pytest.raises(GatewayClusterError, match="Stopped by alice"):
            cluster.get_client()


async def test_only_shutdown_on_close_holds_a_lease(sim):
    def is_leased(cluster):
        return sim.registry.clusters.get_live(cluster.name).lease_renewed_at is not None

    gateway = sim.client()
    async with gateway.new_cluster(shutdown_on_close=False) as cluster:
        assert not is_leased(cluster)
        cluster.shutdown_on_close = True
        await eventually(lambda: is_leased(cluster))
        cluster.shutdown_on_close = False
        await eventually(lambda: not is_leased(cluster))
    holder = await gateway.connect(cluster.name, shutdown_on_close=True)
    await eventually(lambda: is_leased(cluster))
    await holder.close(shutdown=False)
    assert not is_leased(cluster)
    await holder.shutdown()
    await sim.reaches(cluster.name, "stopped")


async def test_a_collected_cluster_is_stopped(sim):
    name = (await sim.client().new_cluster()).name
    assert (await sim.reaches(name, "stopped")).stop_reason.code == "requested"


async def test_get_or_create(sim):
    gateway = sim.client()
    clusters = await asyncio.gather(*(gateway.get_or_create("etl") for _ in range(3)))
    [name] = {cluster.name for cluster in clusters}
    for cluster in clusters:
        await cluster.close()
    with pytest.warns(GatewayWarning, match="keeps its own worker_cores"):
        async with gateway.get_or_create("ETL", worker_cores=2) as again:
            assert again.name == name


async def test_other_versions_give_one_warning_that_names_both(sim):
    async def age(launch):
        sim.world.scheduler(launch.member.cluster).report["versions"] = {
            "python": "3.9.1",
            "dask": "2022.1.0",
        }

    sim.world.after_start = age
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        async with sim.client().new_cluster():
            table = "Mismatched versions found\n| numpy | 1 | 2 |\n| python | 3.11 | 3.9 |"
            warnings.warn(table, VersionMismatchWarning, stacklevel=1)
    assert VersionMismatchWarning in [w.category for w in caught], "Dask's own must stay visible."
    [message] = [str(w.message) for w in caught if w.category is GatewayWarning]
    assert f"dask {dask.__version__} here and 2022.1.0 there" in message
    assert "here and 3.9.1 there" in message


async def test_options_are_checked_where_they_are_set(sim):
    with dask.config.set({"gateway.cluster.options": {"worker-memory": "1 G"}}):
        options = await sim.client().cluster_options()
    assert options.worker_memory == options["worker_memory"] == "1 G"
    with pytest.raises(
        ValueError, match="worker_threads takes a whole number, at least 0, not True"
    ):
        options.worker_threads = True
    with pytest.raises(AttributeError, match="Did you mean 'worker_cores'"):
        options.worker_core = 2
    options.update(worker_cores=2, worker_memory=4e9)
    [group] = (await sim.report(await sim.client().submit(options, worker_threads=5)))["groups"]
    assert (group["cores"], group["memory"], group["threads"]) == (2, 4e9, 5)


@pytest.mark.usefixtures("no_dask_behind_the_port")
async def test_the_notebook_view_scales_and_keeps_text_as_text(sim):
    async with sim.client().new_cluster() as cluster:
        assert "application/vnd.jupyter.widget-view+json" in cluster._repr_mimebundle_()
        summary, scale_row, adapt_row, _ = cluster._panel.children
        scale_row.children[0].value = 2
        scale_row.children[1].click()
        await eventually(lambda: "2 of 2" in summary.value)
        sim.world.first_seen[Role.WORKER] = Observation(State.PENDING, "<script>")
        adapt_row.children[0].value = 3
        adapt_row.children[2].click()
        await eventually(lambda: "&lt;script&gt;" in summary.value)
        assert "adapting from 3 to 4" in cluster._repr_html_()


async def test_the_options_form_and_its_object_follow_each_other(sim):
    options = await sim.client().cluster_options()
    grid, notice = options._form().children
    controls = dict(zip(options, grid.children[1::2], strict=True))
    cores, memory, environment = map(controls.get, ["worker_cores", "worker_memory", "environment"])
    cores.value, environment.value, options.worker_memory = 2, '{"A": 1}', "1 GB"
    assert (options.worker_cores, options.environment, memory.value) == (2, {"A": 1}, "1 GB")
    environment.value = "{"
    assert "environment is unchanged" in notice.value


async def test_a_cluster_that_stops_while_it_is_read_is_reported_as_stopped(sim, monkeypatch):
    async with sim.client() as gateway:
        cluster = await gateway.new_cluster()
        credentials = gateway._api.credentials

        async def stop_first(name):
            await gateway._api.stop(name)
            return await credentials(name)

        monkeypatch.setattr(gateway._api, "credentials", stop_first)
        assert (await gateway.get_cluster(cluster.name)).reason.code == "requested"


async def test_a_cluster_that_was_closed_first_never_starts(sim):
    cluster = sim.client().new_cluster()
    await cluster.close()
    with pytest.raises(GatewayClusterError, match="closed before it started"):
        await cluster
    assert not sim.registry.clusters.live()


async def test_a_lease_outlasts_a_hiccup_of_the_sites_auth_class(simulation):
    calls = []

    class Moody(dask_gateway.BasicAuth):
        def pre_request(self, resp):
            if resp.method == "PUT":
                calls.append(resp)
                if len(calls) == 1:
                    raise RuntimeError("The token service is away.")
            return super().pre_request(resp)

    sim = await simulation.start()
    async with Gateway(sim.url, auth=Moody("alice", PASSWORD), asynchronous=True).new_cluster():
        await eventually(lambda: len(calls) == 2)
