"""A backend for injecting faults. Its schedulers speak real TLS and the real agent protocol."""

import asyncio
import contextlib
import json
import random
import socket
import ssl
import tempfile
import uuid
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp
from aiohttp import web
from traitlets import Any

from gateway_agent.stream_server import StreamServer
from gateway_server.backends import (
    Identity,
    Launch,
    LogChunk,
    MemberBackend,
    Observation,
    Role,
    State,
    TemporaryError,
)

RUNNING = Observation(State.RUNNING, host="127.0.0.1")


@dataclass
class Process:
    launch: Launch
    label: str
    seen: Observation = RUNNING
    log: bytes = b""
    scheduler: "Scheduler | None" = None

    @property
    def manifest(self):
        return json.loads(self.launch.shape.files["launch.json"])


@dataclass
class World:
    """What runs, and what goes wrong. It outlives gateways."""

    processes: dict[str, Process] = field(default_factory=dict)
    starts: Counter = field(default_factory=Counter)
    checks: list[list[str]] = field(default_factory=list)
    wakes: list = field(default_factory=list)
    is_down: bool = False
    has_first_releases_agents: bool = True
    before_start: object = None
    after_start: object = None
    before_stop: object = None
    first_seen: dict = field(default_factory=dict)
    """How a new member of each role looks, if not running."""

    def named(self, part):
        return [process for name, process in self.processes.items() if part in name]

    def of(self, cluster, role):
        members = ((process, process.launch.member) for process in self.processes.values())
        return [process for process, one in members if (one.cluster, one.role) == (cluster, role)]

    def scheduler(self, cluster):
        return self.processes[f"{cluster}-scheduler"].scheduler

    async def show(self, name, seen):
        process = self.processes[name]
        process.seen = seen
        if process.scheduler and seen.state is State.EXITED:
            await process.scheduler.close()
        for wake in self.wakes:
            wake(name)


class SimulatedBackend(MemberBackend):
    kind = "simulated"
    identity = Identity.ISOLATED
    on_gateway_host = True
    hosts_guest_workers = True

    get_world = Any().tag(config=True)

    async def setup(self, context):
        self.world, self.context = self.get_world(), context
        self.world.wakes.append(context.wake)

    async def start_member(self, launch):
        world, name = self._reach(), launch.member.name
        if world.before_start:
            await world.before_start(launch)
        world.starts[name] += 1
        process = Process(launch, self.context.label, log=f"{name} starts\n".encode())
        process.seen = world.first_seen.get(launch.member.role, RUNNING)
        world.processes[name] = process
        # Drivers and builders have the scheduler's role too, and are played by the test.
        is_played = {"job.driver", "build.builder"}.intersection(process.manifest["arguments"])
        if launch.member.role is Role.SCHEDULER and not is_played and process.seen is RUNNING:
            process.scheduler = Scheduler(launch, world)
            await process.scheduler.start()
        if world.after_start:
            await world.after_start(launch)
        return {"version": 1}

    async def stop_member(self, member):
        world = self._reach()
        if world.before_stop:
            await world.before_stop(member)
        if (process := world.processes.get(member.name)) and process.scheduler:
            await process.scheduler.close()
        world.processes.pop(member.name, None)

    async def check_members(self, members):
        self.world.checks.append([member.name for member in members])
        processes, absent = self._reach().processes, Observation(State.ABSENT)
        return {m.name: processes[m.name].seen if m.name in processes else absent for m in members}

    async def read_log(self, member, limit, cursor=None):
        process = self._reach().processes.get(member.name)
        log = process.log if process else b""
        start = int(cursor) if cursor else max(0, len(log) - limit)
        data = log[start : start + limit]
        return LogChunk(data, str(start + len(data)))

    async def list_members(self):
        processes = self._reach().processes.values()
        return [p.launch.member for p in processes if p.label == self.context.label]

    def _reach(self):
        if self.world.is_down:
            raise TemporaryError("The simulated service is down.")
        return self.world


class Scheduler:
    """Echoes on its Dask port, serves `dashboard` on its HTTP port, and reports like an agent."""

    def __init__(self, launch, world):
        self.cluster, self.files, self.world = launch.member.cluster, launch.shape.files, world
        self.link = json.loads(self.files["agent.json"])
        self.urls, self.only_url = self.link["urls"], None
        self.report = {"instance": uuid.uuid4().hex, "versions": {}, "demand": {}}
        self.orders = {"groups": {}}
        self.messages = []
        """Texts to send beside the reports."""
        self.retired = set()
        self.joined = set()
        """The connected workers that no backend runs."""
        self.streams = asyncio.Queue()
        """The scheduler's end of each resumable stream."""
        self.is_connected = False
        self.is_silent = False
        self.dashboard = self._show_request

    async def start(self):
        """A real service would not stop halfway just because the gateway did."""
        self._starting = asyncio.create_task(self._start())
        await asyncio.shield(self._starting)

    async def _start(self):
        self.echo = await asyncio.start_server(self._echo, "127.0.0.1", 0, ssl=self._context())
        self.http = web.ServerRunner(web.Server(self._serve), shutdown_timeout=0.1)
        await self.http.setup()
        await web.TCPSite(self.http, "127.0.0.1", 0, ssl_context=self._context()).start()
        self.report["scheduler_port"] = self.echo.sockets[0].getsockname()[1]
        self.report["dashboard_port"] = self.http.addresses[0][1]
        self.stream_port = socket.create_server(("127.0.0.1", 0))
        self.report["stream_port"] = self.stream_port.getsockname()[1]
        if not self.world.has_first_releases_agents:
            names = ("scheduler", "dashboard", "stream")
            ports = {name: self.report[f"{name}_port"] for name in names}
            self.report["endpoints"] = ports | {"relay": ports["scheduler"]}
        server = StreamServer(self.link["token"], self.streams.put_nowait)
        self.stream_server = asyncio.create_task(server.serve(self.stream_port))
        self.agent = asyncio.create_task(self._stay_connected())

    async def close(self):
        await asyncio.shield(self._starting)
        if not self.agent.done():
            self.agent.cancel()
            self.stream_server.cancel()
            await asyncio.wait([self.agent, self.stream_server])
            self.stream_port.close()
            self.echo.close()
            await self.http.cleanup()

    async def _serve(self, request):
        return await self.dashboard(request)

    async def _show_request(self, request):
        if request.headers.get("Upgrade"):
            websocket = web.WebSocketResponse(protocols=["bokeh"])
            await websocket.prepare(request)
            async for message in websocket:
                send = websocket.send_str if isinstance(message.data, str) else websocket.send_bytes
                await send(message.data)
            return websocket
        if request.path == "/metrics":
            return web.Response(text="tasks 1\n")
        return web.json_response({"path": request.raw_path, "headers": dict(request.headers)})

    async def _echo(self, reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()

    def _context(self):
        context = ssl.create_default_context(
            ssl.Purpose.CLIENT_AUTH, cadata=self.files["ca.pem"].decode()
        )
        context.verify_mode = ssl.CERT_REQUIRED
        with tempfile.TemporaryDirectory() as directory:
            both = Path(directory, "both.pem")
            both.write_bytes(self.files["cert.pem"] + self.files["key.pem"])
            context.load_cert_chain(both)
        return context

    async def _stay_connected(self):
        headers = {"Authorization": f"Bearer {self.link['token']}"}
        async with aiohttp.ClientSession(headers=headers) as session:
            while True:
                with contextlib.suppress(aiohttp.ClientError, OSError):
                    if not self.is_silent:
                        gateway = self.only_url or random.choice(self.urls)
                        url = f"{gateway}/api/v2/agents/{self.cluster}"
                        async with session.ws_connect(url, ssl=False) as websocket:
                            await self._converse(websocket)
                self.is_connected = False
                await asyncio.sleep(0.02)

    async def _converse(self, websocket):
        sent = None
        while not self.is_silent:
            if (report := json.dumps(self.report | {"workers": self._workers()})) != sent:
                await websocket.send_str(sent := report)
            while self.messages:
                await websocket.send_str(self.messages.pop(0))
            with contextlib.suppress(TimeoutError):
                message = await websocket.receive(0.01)
                if message.type is not aiohttp.WSMsgType.TEXT:
                    return
                self.orders, self.is_connected = message.json(), True
                self.urls = [*self.orders.get("urls", []), *self.link["urls"]]

    def _workers(self):
        for group in self.orders["groups"].values():
            self.retired.update(
                [m for m in group["members"] if m not in self.retired][group["target"] :]
            )
        running = [p for p in self.world.of(self.cluster, Role.WORKER) if p.seen is RUNNING]
        names = [*(p.launch.member.name for p in running), *self.joined]
        return {name: "retired" if name in self.retired else "connected" for name in names}
