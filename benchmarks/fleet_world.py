"""Simulated members. Each scheduler has a TLS port, and runs the real loop of an agent."""

import asyncio
import gc
import json
import logging
import random
import resource
import ssl
import sys
import tempfile
import time

from aiohttp import web

from gateway_agent.agent import Agent, Ending, Status
from gateway_agent.link import GatewayLink
from gateway_agent.messages import Orders, Presence
from gateway_agent.use_history import MEANS, MOST_SAMPLES, PEAKS, Reading, UseHistory
from gateway_agent.websocket import WebSocket

members: dict[str, dict[str, str]] = {}
"""The name, role and cluster of each member that runs."""
schedulers: dict[str, "Scheduler"] = {}
served: dict["Scheduler", int] = {}
"""How many workers the gateway counts as running, by the orders on each live connection."""
checked: set[str] = set()
routes = web.RouteTableDef()


class Scheduler(Agent):
    def __init__(self, files: dict[str, str], server: asyncio.Server) -> None:
        link = GatewayLink(json.loads(files["agent.json"]))
        endpoints = {"scheduler": server.sockets[0].getsockname()[1]}
        super().__init__(link, {"endpoints": endpoints, "versions": {}})
        self.workers: dict[str, Presence] = {}
        self._reporting: asyncio.Task[None] | None = None
        self._running = asyncio.create_task(self.run())

    def take_orders(self, orders: Orders) -> None:
        super().take_orders(orders)
        served[self] = sum(len(group["members"]) for group in orders["groups"].values())

    async def _converse(self, gateway: WebSocket) -> Ending | None:
        try:
            return await super()._converse(gateway)
        finally:
            served.pop(self, None)

    def status(self) -> Status:
        return Status(dict(self.workers))

    def measure(self, groups: object) -> Reading | None:
        return _reading() if self._reporting else None

    def report_use(self) -> None:
        """Go on as a busy cluster does that has run for two hours, and so has a full history."""
        ahead = [-7200.0]
        self._use = UseHistory(lambda: time.monotonic() + ahead[0])
        while ahead[0] < 0:
            ahead[0] += 7200 / MOST_SAMPLES
            self._use.add(_reading())

        async def each_minute() -> None:
            await asyncio.sleep(random.uniform(0, 60))
            while True:
                self.notify()
                await asyncio.sleep(60.1)

        self._reporting = asyncio.create_task(each_minute())

    def survey_period(self) -> float:
        return 3600  # Thousands of these share one process, and each is told of its changes.


def _reading() -> Reading:
    sample = {name: random.uniform(0, 50) for name in (*MEANS, "finished")}
    sample |= {name: random.uniform(0, 2**35) for name in (*PEAKS, "memory_limit")}
    return Reading(sample, {"default": {"cpu": 1, "memory": 2**30, "peak": 2**30}})


async def _listen(files: dict[str, str]) -> asyncio.Server:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile("w") as file:
        print(files["cert.pem"] + files["key.pem"], file=file, flush=True)
        context.load_cert_chain(file.name)

    def close(_: object, probe: asyncio.StreamWriter) -> None:
        """The port is probed once. Ten thousand would take half of this process's descriptors."""
        probe.close()
        server.close()

    return (server := await asyncio.start_server(close, "127.0.0.1", 0, ssl=context))


@routes.post("/start")
async def start(request: web.Request) -> web.Response:
    for body in (await request.json())["body"]:
        members[body["name"]] = {key: body[key] for key in ("name", "role", "cluster")}
        if body["is_driver"]:  # It runs no program, so its job lasts until stopped.
            continue
        if "agent.json" in body:
            schedulers[body["cluster"]] = Scheduler(body, await _listen(body))
        else:
            scheduler = schedulers[body["cluster"]]
            scheduler.workers[body["name"]] = "connected"
            scheduler.notify()
    return web.json_response(None)


@routes.post("/stop")
async def stop(request: web.Request) -> web.Response:
    members.pop((await request.json())["body"], None)
    return web.json_response(None)


@routes.post("/check")
async def check(request: web.Request) -> web.Response:
    asked = (await request.json())["body"]
    checked.update(asked)
    return web.json_response([name for name in asked if name in members])


@routes.post("/list")
async def list_members(_: web.Request) -> web.Response:
    return web.json_response(list(members.values()))


@routes.get("/report-use")
async def report_use(_: web.Request) -> web.Response:
    for scheduler in schedulers.values():
        scheduler.report_use()
        await asyncio.sleep(0)
    return web.json_response(len(schedulers))


@routes.get("/served")
async def count_served(_: web.Request) -> web.Response:
    return web.json_response(sum(served.values()))


@routes.get("/checked")
async def count_checked(_: web.Request) -> web.Response:
    return web.json_response(len(checked))


@routes.get("/forget-checks")
async def forget_checks(_: web.Request) -> web.Response:
    checked.clear()
    return web.json_response(0)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    gc.disable()  # It would search all agents again and again, on the gateway's cores.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    app = web.Application(client_max_size=2**30)
    app.add_routes(routes)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None)
