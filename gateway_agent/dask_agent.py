"""The gateway's agent, preloaded into a Dask scheduler. It needs only what `distributed` needs.

Both directions carry whole states, never differences, so a reconnection needs no special case.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import json
import logging
import os
import platform
import re
import socket
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.netutil import bind_sockets

from .client_calls import WAIT_TOPIC, ClientCalls
from .dashboard import open_dashboard
from .dask_comm import dask_comm
from .demand import demands
from .gateway_link import GatewayLink, WebSocket
from .handover import STIMULUS
from .idleness import Idleness
from .lifetimes import ask_lifetime
from .pins import Pins
from .retirement import Retirement
from .stream_server import StreamServer
from .tornado_socket import dial

log = logging.getLogger("distributed.gateway_agent")

# A member with several worker processes names them <member>-0, <member>-1 and so on.
_MEMBER_NAME = re.compile(r".*-worker-\d+(?=(-\d+)?$)")
_HANDOVER_PERIOD = 0.1


async def dask_setup(scheduler: Any) -> None:
    files = Path(os.environ["CLUSTER_GATEWAY_FILES"])
    settings = json.loads((files / "agent.json").read_bytes())
    ports = {
        "dashboard_port": await open_dashboard(scheduler, files),
        "stream_port": _open_streams(scheduler, settings["token"]),
    }
    scheduler.add_plugin(Agent(scheduler, GatewayLink(settings, dial), ports))


def _open_streams(scheduler: Any, token: str) -> int:
    """Serve them in a thread, so that they stay alive while the scheduler's loop is busy."""
    listener = scheduler.listener
    context = scheduler.security.get_listen_args("scheduler")["ssl_context"]

    async def serve(local: socket.socket) -> None:
        comm = dask_comm(local, context, "tls://127.0.0.1:0", listener.deserialize)
        comm.allow_offload = listener.allow_offload
        with contextlib.suppress(OSError):
            await listener.on_connection(comm)
            await listener.comm_handler(comm)

    server = StreamServer(token, lambda local: scheduler.loop.add_callback(serve, local))
    [port, *_] = bind_sockets(0, scheduler.ip)
    threading.Thread(target=asyncio.run, args=[server.serve(port)], daemon=True).start()
    return int(port.getsockname()[1])


class Agent(SchedulerPlugin):
    name = "cluster-gateway-agent"

    def __init__(self, scheduler: Any, link: GatewayLink, ports: dict[str, int | None]) -> None:
        self._ports = ports
        self._scheduler = scheduler
        self._link = link
        self._instance = uuid.uuid4().hex
        self._orders: dict[str, Any] = {"groups": {}, "adaptive_period": 1}
        self._are_workers_asked_for = True
        self._demand: dict[str, int] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stirred, self._surveyed = asyncio.Event(), asyncio.Event()
        self._calls = ClientCalls(scheduler, self._stirred.set)
        self._idleness = Idleness(scheduler)
        self._pins = Pins(scheduler)
        self._retirement = Retirement(scheduler)

    # The scheduler's hooks

    async def start(self, scheduler: Any) -> None:
        self._spawn(self._keep_surveying())
        self._spawn(self._stay_connected())

    async def before_close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._spawn(self._learn_lifetime(worker))
        self._stirred.set()

    def remove_worker(self, *args: Any, **kwargs: Any) -> None:
        self._stirred.set()

    def update_graph(self, *args: Any, **kwargs: Any) -> None:
        self._stirred.set()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        self._pins.note_transition(key, finish)

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == WAIT_TOPIC:
            self._calls.note_wait(int(msg["count"]), msg["group"])

    # The link to the gateway

    async def _stay_connected(self) -> None:
        reason = await self._link.hold(self._converse)
        log.error("%s, so the cluster ends itself.", reason)
        # A gateway that returns after all then reports a failure, with this log.
        atexit.register(os._exit, os.EX_UNAVAILABLE)
        await asyncio.shield(self._scheduler.close())

    async def _converse(self, gateway: WebSocket) -> None:
        reporting = self._spawn(self._report_changes(gateway))
        try:
            while (message := await gateway.read_message()) is not None:
                orders = json.loads(message)
                if "exit" in orders:
                    log.error("The gateway turned this scheduler away: %s", orders["exit"])
                    await asyncio.shield(self._scheduler.close())
                    return
                self._take(orders)
        finally:
            reporting.cancel()
            # The gateway may have changed its mind meanwhile.
            self._orders = {**self._orders, "groups": {}}

    def _take(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self._link.note_served(orders["urls"])
        self._retirement.take_orders(orders, self._members())
        self._stirred.set()

    async def _report_changes(self, gateway: WebSocket) -> None:
        sent = None
        with contextlib.closing(gateway):
            while True:
                self._surveyed.clear()
                report, idle_since = self._report(), self._idleness.since
                if (report, idle_since) != sent:
                    sent = report, idle_since
                    # A duration, because the gateway's clock is not this one.
                    idle_for = None if idle_since is None else time.monotonic() - idle_since
                    await gateway.write_message(json.dumps({**report, "idle_for": idle_for}))
                await self._surveyed.wait()

    def _report(self) -> dict[str, Any]:
        return {
            "instance": self._instance,
            "scheduler_port": self._scheduler.port,
            **self._ports,
            "versions": {
                "python": platform.python_version(),
                "dask": dask.__version__,
                "distributed": distributed.__version__,
            },
            "workers": {**dict.fromkeys(self._members(), "connected"), **self._retirement.leaving},
            "expiring": sorted(self._retirement.expiring),
            "demand": self._demand,
        }

    # Scaling

    async def _keep_surveying(self) -> None:
        """Also while the gateway is away: lifetimes run out, and work is done, all the same."""
        while True:
            self._stirred.clear()
            try:
                self._survey()
            except Exception:  # A user's plugin can make Dask's own estimate of the load raise.
                log.exception("The gateway's agent could not judge the load.")
            self._surveyed.set()
            period = min(self._orders["adaptive_period"], 1)
            if self._retirement.is_under_way:
                period = min(period, _HANDOVER_PERIOD)
            tick = asyncio.get_running_loop().call_later(period, self._stirred.set)
            await self._stirred.wait()
            tick.cancel()
            await asyncio.sleep(0.01)  # Gather a burst of changes into one report.

    def _survey(self) -> None:
        groups, members = self._orders["groups"], self._members()
        self._idleness.update(self._are_workers_asked_for)
        pinned = self._pins.members(groups, members) | self._calls.members_in_use(members)
        needed = self._retirement.needed(members, pinned)
        self._demand = demands(self._scheduler, groups, members, needed, self._calls.waits())
        if groups:
            targets = (group["target"] for group in groups.values())
            self._are_workers_asked_for = any(targets) or any(self._demand.values())
        for member in self._retirement.advance(groups, members, self._demand, needed):
            self._spawn(self._close(member))

    def _members(self) -> dict[str, list[Any]]:
        members = defaultdict(list)
        for worker in self._scheduler.workers.values():
            if match := _MEMBER_NAME.match(str(worker.name)):
                members[match[0]].append(worker)
        return dict(members)

    async def _learn_lifetime(self, address: str) -> None:
        if lifetime := await ask_lifetime(self._scheduler, address):
            self._retirement.lifetimes[address] = lifetime
            self._stirred.set()

    async def _close(self, member: str) -> None:
        for worker in self._members().get(member, []):
            await self._scheduler.remove_worker(worker.address, expected=True, stimulus_id=STIMULUS)
        self._retirement.leaving[member] = "retired"
        self._stirred.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
