import asyncio
import os
import socket

import aiohttp
import pytest

from gateway_agent import handshake
from gateway_client import GatewayClusterError
from gateway_client._transport.background import background
from tests.rigs.simulation import basic


def dial(sim, cluster, stream="s", user="alice", **query):
    url = f"{sim.url}/api/v2/clusters/{cluster}/streams/{stream}"
    return sim.session.ws_connect(url, headers=basic(user) if user else {}, params=query)


async def refusal(*args, **details):
    with pytest.raises(aiohttp.WSServerHandshakeError) as raised:
        await dial(*args, **details)
    return raised.value.status


async def opened(sim, name):
    """Both ends of a stream that the real client keeps."""
    streams = (await sim.client().get_cluster(name))._streams
    ours = await background().run_async(streams.open)
    return ours, await sim.world.scheduler(name).streams.get()


async def test_only_the_clusters_user_opens_or_resumes_a_stream(sim):
    name = await sim.running()
    await (await dial(sim, name)).close()
    for query in ({}, {"resume": "true"}):
        assert await refusal(sim, name, user=None, **query) == 401
        assert await refusal(sim, name, user="mallory", **query) == 403
    assert await refusal(sim, name, "another", resume="true") == 410
    await (await dial(sim, name, resume="true")).close()
    assert sim.world.scheduler(name).streams.qsize() == 1


async def test_a_stream_that_stays_broken_ends_at_both_sides(simulation):
    simulation.config.Proxy.resume_timeout = 0.3
    sim = await simulation.start()
    ends = await opened(sim, name := await sim.running())
    await sim.stop()
    for end in ends:
        with end:
            assert await asyncio.get_running_loop().sock_recv(end, 1) == b""
    await sim.start()
    assert await refusal(sim, name, resume="true") == 410


async def test_bytes_sent_while_the_gateway_is_away_arrive(sim):
    loop, data = asyncio.get_running_loop(), os.urandom(3_000_000)
    ours, theirs = await opened(sim, await sim.running())
    await sim.stop()
    with ours:
        await loop.sock_sendall(ours, data)
    await sim.start()
    received = bytearray()
    with theirs:
        while more := await loop.sock_recv(theirs, 2**20):
            received += more
    assert received == data


async def test_a_stopped_cluster_ends_its_streams_and_says_why(sim):
    name = await sim.running()
    streams = (await sim.client().get_cluster(name))._streams
    with await background().run_async(streams.open) as ours:
        await sim.call("DELETE", f"/api/v2/clusters/{name}")
        assert await asyncio.get_running_loop().sock_recv(ours, 1) == b""
    with pytest.raises(GatewayClusterError, match="Stopped by alice"):
        await background().run_async(streams.open)


async def test_a_proxy_that_drops_the_upgrade_is_named(sim):
    reply = await sim.call("GET", f"/api/v2/clusters/{await sim.running()}/streams/s")
    assert reply.status == 400 and "Upgrade" in reply.error


async def test_nobody_is_joined_to_a_port_that_is_not_the_agents(sim):
    name, other = await sim.running(), sim.world.scheduler(await sim.running())
    endpoints = sim.registry.clusters.get_live(name).endpoints | {
        "stream": other.report["stream_port"]
    }
    await sim.registry.clusters.update(name, lambda draft: setattr(draft, "endpoints", endpoints))
    assert await refusal(sim, name) == 502
    assert other.streams.empty()


async def test_an_agent_opens_no_stream_for_a_stranger(sim, monkeypatch):
    async def believe(peer, _):
        await handshake._read(peer, 32)

    scheduler, check = sim.world.scheduler(await sim.running()), handshake._check
    with socket.create_connection(("127.0.0.1", scheduler.report["stream_port"])) as stranger:
        stranger.setblocking(False)
        monkeypatch.setattr(
            handshake,
            "_check",
            lambda peer, proof: (believe if peer is stranger else check)(peer, proof),
        )
        with pytest.raises(ConnectionResetError):
            await handshake.ask(stranger, "a guess", handshake.Request(bytes(32), False, 1))
    assert scheduler.streams.empty()
