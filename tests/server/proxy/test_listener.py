import asyncio
import contextlib
import os
import ssl

import aiohttp
import pytest

from tests.rigs.certificates import self_signed
from tests.rigs.simulation import basic
from tests.rigs.waiting import eventually, free_port


async def echoes(sim, name, *, port=None, credentials_of=None, size=1024):
    credentials = (await sim.registry.clusters.get(credentials_of or name)).credentials
    context = ssl.create_default_context(cadata=credentials.ca)
    context.check_hostname = False
    both = sim.directory / "client.pem"
    both.write_text(credentials.client.certificate + credentials.client.key)
    context.load_cert_chain(both)
    data = os.urandom(size)
    try:
        reader, writer = await asyncio.open_connection(
            "127.0.0.1", port or sim.port, ssl=context, server_hostname=f"daskgateway-{name}"
        )
    except OSError:
        return False
    with contextlib.closing(writer):
        writer.write(data)
        return await reader.readexactly(size) == data


async def is_closed(reader):
    with contextlib.suppress(ConnectionResetError):
        assert await asyncio.wait_for(reader.read(), 30) == b""
    return True


async def test_connections_are_routed_by_name_and_not_decrypted(sim):
    one, other = await sim.running(), await sim.running()
    assert await echoes(sim, one, size=8 * 1024**2)
    assert await echoes(sim, other)
    assert not await echoes(sim, one, credentials_of=other)
    assert not await echoes(sim, "unknown", credentials_of=one)
    await sim.call("DELETE", f"/api/v2/clusters/{one}")
    assert not await echoes(sim, one)


async def test_a_hello_that_arrives_in_pieces(sim):
    async def trickle(reader, writer):
        upstream_reader, upstream = await asyncio.open_connection("127.0.0.1", sim.port)

        async def copy(source, sink, size):
            with contextlib.suppress(OSError), contextlib.closing(sink):
                while data := await source.read(size):
                    sink.write(data)
                    await asyncio.sleep(0.001)

        await asyncio.gather(copy(reader, upstream, 3), copy(upstream_reader, writer, 65536))

    async with await asyncio.start_server(trickle, "127.0.0.1", 0) as slow:
        assert await echoes(sim, await sim.running(), port=slow.sockets[0].getsockname()[1], size=8)


async def test_https_under_a_prefix_shares_the_port_with_schedulers(simulation):
    proxy = simulation.config.Proxy
    proxy.tls_cert, proxy.tls_key = self_signed(simulation.directory)
    proxy.prefix = "services/gateway/"
    sim = await simulation.start()
    assert sim.url == f"https://127.0.0.1:{sim.port}/services/gateway"
    name = await sim.running()
    assert await echoes(sim, name)
    assert (await sim.call("GET", (await sim.report(name))["dashboard_route"])).json[
        "path"
    ] == "/status"
    async with sim.session.get(f"http://127.0.0.1:{sim.port}/api/health") as plain:
        assert "Use an https:// address" in (await plain.json())["error"]


async def test_a_second_listener_carries_scheduler_traffic_only(simulation):
    port = free_port()
    simulation.config.Proxy.tcp_address = f"127.0.0.1:{port}"
    sim = await simulation.start()
    assert await echoes(sim, await sim.running(), port=port)
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    writer.write(b"GET /api/health HTTP/1.0\r\n\r\n")
    assert await is_closed(reader)
    writer.close()


@pytest.mark.parametrize("start", [b"", b"\x16\x03\x01\x02\x00half", b"GET /api/health HT"])
async def test_an_unfinished_connection_is_dropped_in_time(simulation, start):
    simulation.config.Proxy.unfinished_connection_timeout = 0.2
    sim = await simulation.start()
    reader, writer = await asyncio.open_connection("127.0.0.1", sim.port)
    writer.write(start)
    assert await is_closed(reader)
    writer.close()


async def test_idle_connections_make_way_for_prompt_ones(simulation):
    simulation.config.Proxy.max_unfinished_connections = 5
    simulation.config.Proxy.unfinished_connection_timeout = 600
    sim = await simulation.start()
    idle = [await asyncio.open_connection("127.0.0.1", sim.port) for _ in range(20)]
    await eventually(lambda: sum(reader.at_eof() for reader, _ in idle) == 15)
    assert not any(reader.at_eof() for reader, _ in idle[15:])
    assert (await sim.call("GET", "/api/health")).status == 200
    for _, writer in idle:
        writer.close()


async def test_only_a_known_caller_may_keep_an_idle_connection(sim):
    async with aiohttp.ClientSession() as session:
        for headers, connection in [({}, "close"), (basic("alice"), None)]:
            async with session.get(f"{sim.url}/api/v2/user", headers=headers) as reply:
                assert reply.headers.get("Connection") == connection
