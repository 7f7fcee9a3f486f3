"""Headers as large as real logins make them, to the gateway and from what it asks."""

import asyncio
import contextlib

import dask
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from gateway_client import BasicAuth, Gateway, GatewayConnectionError, GatewayRequestError
from gateway_client._transport.background import background
from gateway_server._errors import StartupError

# Windows lets a Kerberos ticket grow to 65,535 bytes, which base64 makes a third longer.
TICKET = "t" * 87_380
COOKIES = "; ".join(f"cookie{n}={'c' * 400}" for n in range(180))
MANY = {f"X-Header-{n}": "x" for n in range(200)}


async def test_large_requests_are_served(sim):
    headers = {"X-Ticket": TICKET, "Cookie": COOKIES} | MANY
    assert (await sim.call("GET", "/api/v1/clusters/", headers=headers)).status == 200
    assert (await sim.call("GET", f"/api/version?code={'c' * 20_000}")).status == 200


async def test_a_refusal_names_the_setting_and_quotes_nothing(simulation):
    simulation.config.Proxy.update(max_header_size="16 KiB", max_headers=50, max_url_size="2 KiB")
    sim = await simulation.start()
    for query, headers, cause in [
        ("", {"Authorization": "Negotiate " + "t" * 20_000}, "16 KiB (c.Proxy.max_header_size)"),
        ("?" + "t" * 3000, {}, "2 KiB (c.Proxy.max_url_size)"),
        ("", MANY, "50 headers (c.Proxy.max_headers)"),
        ("", {"Cookie": "a=b;" * 1001}, "1,000 cookies"),
        ("", {"Cookie": "a " * 1001}, "1,000 cookies"),
    ]:
        reply = await sim.call("GET", f"/api/v2/user{query}", headers=headers)
        assert reply.status == 431 and cause in reply.error and "ttt" not in reply.error


@pytest.mark.parametrize(
    ("section", "name"), [("Proxy", "max_header_size"), ("HttpClient", "max_connections")]
)
async def test_a_limit_of_nothing_stops_the_start(simulation, section, name):
    simulation.config[section][name] = 0
    with pytest.raises(StartupError, match=name):
        await simulation.start()


async def test_a_job_has_its_own_time_to_arrive(simulation):
    simulation.config.Proxy.update(upload_timeout=0.1, unfinished_connection_timeout=600)
    sim = await simulation.start()
    reply = await sim.call("POST", "/api/v2/jobs", headers={"Content-Length": "100"}, data=b"{")
    assert reply.status == 408


async def test_a_head_is_bounded_as_a_whole(simulation):
    simulation.config.Proxy.unfinished_connection_timeout = 600
    sim = await simulation.start()
    reader, writer = await asyncio.open_connection("127.0.0.1", sim.port)
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(b"GET /api/health HTTP/1.1\r\n" + f"X-Ticket: {TICKET}\r\n".encode() * 30)
        assert await asyncio.wait_for(reader.read(), 30) == b""


@pytest.mark.parametrize(("limit", "status"), [(None, 200), ("8 KiB", 502)])
async def test_a_dashboards_large_headers(simulation, limit, status):
    async def page(_):
        return web.Response(headers={"X-Large": TICKET} | MANY)

    if limit:
        simulation.config.HttpClient.max_header_size = limit
    sim = await simulation.start()
    sim.world.scheduler(name := await sim.running()).dashboard = page
    assert (await sim.call("GET", (await sim.report(name))["dashboard_route"])).status == status


@pytest.mark.parametrize(("limit", "status"), [(None, 200), ("8 KiB", 503)])
async def test_a_login_services_large_headers(simulation, limit, status):
    async def user(_):
        model = {"kind": "user", "name": "alice", "groups": [], "scopes": ["access:services"]}
        return web.json_response(model, headers={"Set-Cookie": f"session={TICKET}"})

    app, c = web.Application(), simulation.config
    app.router.add_get("/user", user)
    async with TestServer(app, host="127.0.0.1") as hub:
        del c["SimpleAuthenticator"]
        c.DaskGateway.authenticator_class = "jupyterhub"
        c.JupyterHubAuthenticator.jupyterhub_api_url = str(hub.make_url(""))
        c.JupyterHubAuthenticator.jupyterhub_api_token = "the gateway's"
        if limit:
            c.HttpClient.max_header_size = limit
        sim = await simulation.start()
        reply = await sim.call("GET", "/api/v2/user", headers={"Authorization": "jupyterhub hers"})
        assert reply.status == status, reply.body


async def test_our_client_reads_large_headers_unless_told_otherwise():
    async def answer(request):
        socket = web.WebSocketResponse()
        reply = socket if socket.can_prepare(request) else web.json_response({"version": "1"})
        reply.headers.update({"WWW-Authenticate": f"Negotiate {TICKET}"} | MANY)
        return reply

    async def ask(**settings):
        with dask.config.set({"gateway.http-client": settings}):
            api = Gateway(str(server.make_url("")), auth=BasicAuth("a", "b"), retry_time=0)._api

        async def both():
            await api.version()
            await (await api._http.websocket("/version", {})).close()

        await background().run_async(both)

    app = web.Application()
    app.router.add_get("/api/version", answer)
    async with TestServer(app, host="127.0.0.1") as server:
        await ask()
        for name, value in [("max-header-size", "8 KiB"), ("max-headers", 100)]:
            with pytest.raises(GatewayConnectionError, match=name) as raised:
                await ask(**{name: value})
            assert "ttt" not in str(raised.value)
        with pytest.raises(GatewayRequestError, match="max-headers takes an amount"):
            await ask(**{"max-headers": "many"})
