"""Simulated members. Each scheduler has a TLS port, and the real agent's link to the gateway."""

import asyncio
import json
import logging
import resource
import ssl
import sys
import tempfile
from typing import Any

from aiohttp import web

from gateway_agent.gateway_link import GatewayLink, WebSocket
from gateway_agent.tornado_socket import dial

_GATHER_CHANGES_FOR = 0.01

members: dict[str, dict[str, str]] = {}
"""The name, role and cluster of each member that runs."""
schedulers: dict[str, "Scheduler"] = {}
routes = web.RouteTableDef()


class Scheduler:
    def __init__(self) -> None:
        self.workers: dict[str, str] = {}
        self.orders: dict[str, Any] | None = None
        self._gateway: WebSocket | None = None
        self._is_report_due = False

    async def start(self, files: dict[str, str]) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.NamedTemporaryFile("w") as file:
            print(files["cert.pem"] + files["key.pem"], file=file, flush=True)
            context.load_cert_chain(file.name)
        self._port = await asyncio.start_server(lambda _, w: w.close(), "127.0.0.1", 0, ssl=context)
        self._link = GatewayLink(json.loads(files["agent.json"]), dial)
        self._holding = asyncio.create_task(self._link.hold(self._converse))

    def report_soon(self) -> None:
        """Gather a burst of changes into one report, as the real agent does."""
        if not self._is_report_due:
            self._is_report_due = True
            asyncio.get_running_loop().call_later(_GATHER_CHANGES_FOR, self._report)

    def _report(self) -> None:
        self._is_report_due = False
        if self._gateway:
            port = self._port.sockets[0].getsockname()[1]
            report = {"instance": "one", "scheduler_port": port, "workers": self.workers}
            self._gateway.write_message(json.dumps(report))

    async def _converse(self, gateway: WebSocket) -> None:
        self._gateway = gateway
        try:
            self._report()
            while message := await gateway.read_message():
                self.orders = orders = json.loads(message)
                self._link.note_served(orders["urls"])
        finally:
            self._gateway = self.orders = None


@routes.post("/start")
async def start(request: web.Request) -> web.Response:
    body = (await request.json())["body"]
    members[body["name"]] = {key: body[key] for key in ("name", "role", "cluster")}
    if body["is_driver"]:  # It runs no program, so its job lasts until stopped.
        return web.json_response(None)
    scheduler = schedulers.setdefault(body["cluster"], Scheduler())
    if "agent.json" in body:
        await scheduler.start(body)
    else:
        scheduler.workers[body["name"]] = "connected"
        scheduler.report_soon()
    return web.json_response(None)


@routes.post("/stop")
async def stop(request: web.Request) -> web.Response:
    members.pop((await request.json())["body"], None)
    return web.json_response(None)


@routes.post("/check")
async def check(request: web.Request) -> web.Response:
    asked = (await request.json())["body"]
    return web.json_response([name for name in asked if name in members])


@routes.post("/list")
async def list_members(_: web.Request) -> web.Response:
    return web.json_response(list(members.values()))


@routes.get("/served")
async def served(_: web.Request) -> web.Response:
    """How many workers the gateway counts as running, by the orders on live connections."""
    orders = [scheduler.orders for scheduler in schedulers.values() if scheduler.orders]
    return web.json_response(sum(len(one["groups"]["default"]["members"]) for one in orders))


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    app = web.Application(client_max_size=2**30)
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
