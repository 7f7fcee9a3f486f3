"""One user holds all that they can, and the others are still served."""

import asyncio
import contextlib
import socket
import ssl

import pytest

from gateway_client import OverLimitError
from gateway_client._transport.background import background
from gateway_server._blobs import CHUNK_SIZE
from gateway_server._proxy.allowances import Allowances, OverLimit
from gateway_server.backends import LogChunk
from tests.rigs.simulated_backend import SimulatedBackend
from tests.rigs.simulation import basic, bearer
from tests.rigs.waiting import eventually

WAIT = "after=999999&wait=60"


class Holder:
    """Sends requests, and reads no more of the replies than it is asked to."""

    def __init__(self, sim):
        self.sim, self.writers, self.files = sim, [], 16_384

    async def start(self, **settings):
        self.sim.config.Proxy.update(settings)
        return await self.sim.start()

    async def send(self, line, headers=None):
        headers = {"Host": "gateway"} | (basic("alice") if headers is None else headers)
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.connect(("127.0.0.1", self.sim.port))
        reader, writer = await asyncio.open_connection(sock=connection, limit=4096)
        lines = [f"{line} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
        writer.write("\r\n".join([*lines, "", ""]).encode())
        self.writers.append(writer)
        return reader

    async def status(self, line, headers=None):
        return int((await (await self.send(line, headers)).readline()).split()[1])

    def held(self, pool="users", user="alice", what="descriptors"):
        return getattr(getattr(self.allowances, pool)._accounts.get(user), what, 0)

    async def fill(self, line, count, headers=None, pool="users"):
        await eventually(lambda: not self.held(pool))
        for _ in range(count):
            await self.send(line, headers)

    async def tunnel(self, name):
        """With the cluster's certificate. It returns a check that the scheduler still answers."""
        credentials = (await self.sim.registry.clusters.get(name)).credentials
        context = ssl.create_default_context(cadata=credentials.ca)
        context.check_hostname = False
        both = self.sim.directory / "pem"
        both.write_text(credentials.client.certificate + credentials.client.key)
        context.load_cert_chain(both)
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", self.sim.port, ssl=context, server_hostname=f"daskgateway-{name}"
        )
        self.writers.append(writer)

        async def echoes():
            writer.write(b"x")
            return await reader.read(1) == b"x"

        assert await echoes()
        return echoes

    async def begin_tunnel(self, name):
        """As far as one gets with only the cluster's name."""
        hello = ssl.MemoryBIO()
        tls = ssl.create_default_context().wrap_bio(
            ssl.MemoryBIO(), hello, server_hostname=f"daskgateway-{name}"
        )
        with pytest.raises(ssl.SSLWantReadError):
            tls.do_handshake()
        reader, writer = await asyncio.open_connection("127.0.0.1", self.sim.port)
        self.writers.append(writer)
        writer.write(hello.read())
        assert await reader.read(1)
        return reader

    def hang_up(self):
        for writer in self.writers:
            writer.transport.abort()


@pytest.fixture
async def holder(simulation, monkeypatch):
    def noted(*settings):
        holder.allowances = Allowances(*settings)
        return holder.allowances

    holder = Holder(simulation)
    monkeypatch.setattr("gateway_server._app.http.Allowances", noted)
    monkeypatch.setattr("gateway_server._proxy.allowances.open_files_limit", lambda: holder.files)
    yield holder
    holder.hang_up()


async def is_closed(reader):
    with contextlib.suppress(ConnectionResetError):
        await asyncio.wait_for(reader.read(), 30)
    return True


def websocket():
    key = {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Version": "13"}
    return {"Upgrade": "websocket", "Connection": "upgrade"} | key


async def test_every_kind_of_stream_counts_and_is_refused_at_the_bound(holder):
    sim = await holder.start(max_connections_per_user=4)
    name = await sim.running()
    await sim.submit("a")
    kinds = [
        (f"GET /api/v2/clusters/{name}?{WAIT}", {}, 4),
        (f"GET /api/v2/jobs/a?{WAIT}", {}, 4),
        (f"GET /api/v2/clusters/{name}/logs?follow=true", {}, 4),
        ("GET /api/v2/jobs/a/logs?follow=true", {}, 4),
        (f"GET /api/v2/clusters/{name}/events/stream", {}, 4),
        ("POST /api/v2/jobs", {"Content-Length": 100}, 4),
        (f"GET /api/v2/clusters/{name}/streams/s", websocket(), 1),
    ]
    for line, headers, count in kinds:
        await holder.fill(line, count, basic("alice") | headers)
        if count == 1:  # It counts twice, and a second of the same name would replace it.
            await holder.send(f"{line}2", basic("alice") | headers)
        await eventually(lambda: holder.held() == 4)
        assert await holder.status(line, basic("alice") | headers) == 429, line
        holder.hang_up()
    await eventually(lambda: not holder.allowances.users._accounts)


async def test_a_user_at_the_bound_is_told_why_and_can_still_look_stop_and_delete(holder):
    sim = await holder.start(max_connections_per_user=3)
    name = await sim.running()
    await sim.submit("a")
    await holder.fill(f"GET /api/v2/clusters/{name}?{WAIT}", 3)
    await eventually(lambda: holder.held() == 3)
    for path in (f"/api/v2/clusters/{name}?{WAIT}", f"/api/v1/clusters/{name}?wait"):
        reply = await sim.call("GET", path)
        assert (reply.status, reply.json["code"]) == (429, "over_limit")
        assert "alice has 3 connections" in reply.error and reply.headers["Retry-After"]
        assert "max_connections_per_user" in reply.error
    bobs = await sim.create(user="bob")
    assert (await sim.call("GET", f"/api/v2/clusters/{bobs}?after=0", user="bob")).status == 200
    for method, path in [
        ("GET", "/clusters"),
        ("GET", f"/clusters/{name}/events?after=0"),
        ("PUT", f"/clusters/{name}/lease"),
        ("POST", "/jobs/a/stop"),
    ]:
        assert (await sim.call(method, f"/api/v2{path}")).status == 200

    async def is_deleted():
        return (await sim.call("DELETE", "/api/v2/jobs/a")).status == 200

    await eventually(is_deleted)
    assert holder.held() == 3
    assert (await sim.call("DELETE", f"/api/v2/clusters/{name}")).status == 200


async def test_idle_connections_count_and_make_way(holder):
    await holder.start(max_connections_per_user=3, idle_connection_timeout=600)
    readers = []
    for _ in range(5):
        readers.append(await holder.send("GET /api/v2/user"))
        assert b"200" in await readers[-1].readline()
    assert await is_closed(readers[0]) and await is_closed(readers[1])
    assert holder.held() == 3


@pytest.mark.parametrize("user", ["alice", None])
async def test_requests_that_count_against_nobody_cannot_pile_up(holder, user):
    holder.files = 64  # Up to 20 may be unclaimed.
    sim = await holder.start(max_connections_per_user=2, unfinished_connection_timeout=600)
    await holder.fill(f"GET /api/v2/clusters/{await sim.running()}?{WAIT}", 2)
    await eventually(lambda: holder.held() == 2)
    headers = (basic(user) if user else {}) | {"Content-Length": 100}
    stalled = []
    for _ in range(26):
        # The reply comes at once, and the connection then waits for the rest of the body.
        stalled.append(await holder.send("GET /api/v2/user", headers))
        await stalled[-1].readline()
    for reader in stalled[:6]:
        assert await is_closed(reader)
    assert (await sim.call("GET", "/api/v2/user", user="bob")).status == 200


async def test_stalled_transfers_are_bounded_by_their_memory(holder):
    size, most = 8 * 1024**2, 3 * CHUNK_SIZE  # A download holds one chunk, and an upload two.
    sim = await holder.start(max_transfer_size_per_user=most)
    await sim.submit("a")
    await (await sim.driver("a")).finish(result=bytes(size))
    await sim.job_ends("a")
    download = "GET /api/v2/jobs/a/result", basic("alice")
    upload = "POST /api/v2/jobs", basic("alice") | {"Content-Length": size}
    chunked = "POST /api/v2/jobs", basic("alice") | {"Transfer-Encoding": "chunked"}
    for stalled in (download, upload):
        await holder.send(*stalled)
    await eventually(lambda: holder.held(what="buffered") == most)
    assert [await holder.status(*one) for one in (download, upload, chunked)] == [429] * 3
    assert "max_transfer_size_per_user" in (await sim.call("GET", "/api/v2/jobs/a/result")).error
    await sim.submit("small")
    holder.hang_up()
    await eventually(lambda: not holder.allowances.users._accounts)
    assert len((await sim.call("GET", "/api/v2/jobs/a/result")).body) == size


async def test_uploads_do_not_break_off_a_followed_log(holder, monkeypatch):
    monkeypatch.setattr("gateway_server._services.logs._FOLLOW_PERIOD", 0.01)
    size, output = 1024**2, [b"start"]
    sim = await holder.start(max_transfer_size_per_user=size)
    name = await sim.running()

    async def read_log(*_):
        return LogChunk(output.pop() if output else b"", "on")

    monkeypatch.setattr(SimulatedBackend, "read_log", read_log)
    follower = await holder.send(f"GET /api/v2/clusters/{name}/logs?follow=true")
    await follower.readuntil(b"start")
    await holder.send("POST /api/v2/jobs", basic("alice") | {"Content-Length": size})
    await eventually(lambda: holder.held(what="buffered") == size)
    output.append(b"x" * 100_000)
    assert b"x" in await follower.readexactly(100_000)


async def test_visitors_have_an_allowance_apart_from_the_owners(holder):
    sim = await holder.start(max_connections_per_user=4)
    name, bobs = await sim.running(), await sim.running(user="bob")
    root = (await sim.report(name))["dashboard_route"].removesuffix("/status")
    await holder.tunnel(name)
    assert await holder.status(f"GET {root}/ws", websocket()) == 101
    reply = await sim.call("GET", f"{root}/status", user=None)
    assert reply.status == 429 and "dashboards and tunnels" in reply.error
    with pytest.raises(ConnectionError):
        await holder.tunnel(name)
    assert await holder.status(f"GET /api/v2/clusters/{name}/events/stream") == 200
    route = (await sim.call("GET", f"/api/v2/clusters/{bobs}", user="bob")).json["dashboard_route"]
    assert (await sim.call("GET", route, user=None)).status == 200
    holder.hang_up()
    await eventually(lambda: not holder.allowances.visitors._accounts)


async def test_knowing_a_clusters_name_is_not_enough_to_keep_its_owner_out(holder):
    sim = await holder.start(max_connections_per_user=6)
    name = await sim.running()
    first = await holder.tunnel(name)
    strangers = [await holder.begin_tunnel(name) for _ in range(10)]
    assert holder.held("visitors") == 6
    second = await holder.tunnel(name)
    dashboard = (await sim.report(name))["dashboard_route"]
    assert (await sim.call("GET", dashboard, user=None)).status == 200
    for reader in strangers:
        assert await is_closed(reader)
    assert await first() and await second()
    holder.hang_up()
    await eventually(lambda: not holder.allowances.visitors._accounts)
    assert not holder.allowances.visitors._idle


async def test_other_users_idle_connections_make_way_but_not_for_one_who_has_much(holder):
    holder.files = 96  # Users share 36.
    sim = await holder.start(idle_connection_timeout=600)
    events = f"GET /api/v2/clusters/{await sim.running()}/events/stream"
    for number in range(40):
        assert await holder.status("GET /api/v2/user", basic(f"user{number}")) == 200
    assert [await holder.status(events) for _ in range(7)] == [200] * 6 + [429]


async def test_a_burst_of_connections_may_use_the_open_files_that_are_free(holder):
    holder.files = 1024
    sim = await holder.start(unfinished_connection_timeout=600)
    burst = [await asyncio.open_connection("127.0.0.1", sim.port) for _ in range(100)]
    holder.writers += [writer for _, writer in burst]
    assert await holder.status("GET /api/health") == 200  # So all before it have been accepted.
    for reader, writer in burst:
        writer.write(b"GET /api/health HTTP/1.1\r\nHost: gateway\r\n\r\n")
        assert b"200" in await reader.readline()


async def test_a_low_limit_on_open_files_leaves_room_for_agents_and_other_users(holder):
    holder.files = 96  # Users share 36, and agents 24.
    sim = await holder.start()
    name = await sim.running()
    events = f"/api/v2/clusters/{name}/events/stream"
    await eventually(lambda: not holder.held())
    assert [await holder.status(f"GET {events}") for _ in range(25)] == [200] * 24 + [429]
    assert "limit on open files" in (await sim.call("GET", events)).error
    token = bearer((await sim.registry.clusters.get(name)).credentials.agent_token)
    links = [
        await holder.status(f"GET /api/v2/agents/{name}", token | websocket()) for _ in range(16)
    ]
    assert links == [101] * 15 + [429]
    bobs = await sim.running(user="bob")
    assert await holder.status(f"GET /api/v2/clusters/{bobs}/events/stream", basic("bob")) == 200


async def test_a_users_followed_logs_share_their_turns(holder, monkeypatch):
    monkeypatch.setattr("gateway_server._proxy.allowances._TURNS_A_SECOND", 0.001)
    monkeypatch.setattr("gateway_server._services.logs._FOLLOW_PERIOD", 0.01)
    sim = await holder.start()
    name, reads = await sim.running(), []

    async def read_log(_backend, _member, _limit, cursor):
        reads.append(cursor)
        return LogChunk(b"x", "on")

    monkeypatch.setattr(SimulatedBackend, "read_log", read_log)
    await holder.fill(f"GET /api/v2/clusters/{name}/logs?follow=true", 3)
    await eventually(lambda: reads.count("on") >= 3)
    await sim.some_checks_pass()
    assert reads.count("on") == 3


def test_the_smallest_common_limit_has_room_for_a_thousand_waits(monkeypatch):
    monkeypatch.setattr("gateway_server._proxy.allowances.open_files_limit", lambda: 4096)
    users = Allowances(4096, 0).users
    users.take("alice", 1000)
    with pytest.raises(OverLimit):
        users.take("alice", 100)
    users.take("bob", 300)


@pytest.mark.parametrize("who_is_short", ["gateway", "client"])
async def test_our_clients_waits_outlast_a_shortage(holder, monkeypatch, who_is_short):
    monkeypatch.setattr("gateway_client._transport.http._POLL_PERIOD", 0.05)
    if who_is_short == "client":
        monkeypatch.setattr("gateway_client._transport.http.connection_limit", lambda: 3)
    sim = await holder.start(max_connections_per_user=2 if who_is_short == "gateway" else 100)
    await sim.submit("a")
    driver, gateway = await sim.driver("a"), sim.client(retry_time=0)
    looks, get = [], sim.server.jobs.get

    async def counted(*details):
        looks.append(details)
        return await get(*details)

    monkeypatch.setattr(sim.server.jobs, "get", counted)
    jobs = gateway._api.jobs
    waits = [background().submit(jobs.until_ended("a", None, 60)) for _ in range(5)]
    await eventually(lambda: len(looks) > 60 or any(wait.done() for wait in waits))
    await driver.finish()
    reports = await asyncio.gather(*map(asyncio.wrap_future, waits))
    assert [report.status for report in reports] == ["done"] * 5


async def test_our_client_names_the_cause_or_waits_for_room(holder):
    sim = await holder.start(max_connections_per_user=2)
    await holder.fill(f"GET /api/v2/clusters/{await sim.running()}?{WAIT}", 2)
    await eventually(lambda: holder.held() == 2)
    with pytest.raises(OverLimitError, match="max_connections_per_user"):
        await sim.client(retry_time=0).submit_job(["true"])
    patient = sim.client()
    refusals, refusal = [], patient._api._http._refusal
    patient._api._http._refusal = lambda reply: refusals.append(reply) or refusal(reply)
    submitting = asyncio.ensure_future(patient.submit_job(["true"]))
    await eventually(lambda: len(refusals) > 1)
    holder.hang_up()
    assert (await submitting).id
