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

from .dashboard import open_dashboard
from .dask_comm import dask_comm
from .demand import demands
from .gateway_link import GatewayLink, WebSocket
from .stream_server import StreamServer
from .tornado_socket import dial

log = logging.getLogger("distributed.gateway_agent")

# A member with several worker processes names them <member>-0, <member>-1 and so on.
_MEMBER_NAME = re.compile(r".*-worker-\d+(?=(-\d+)?$)")
_STATUS_TRAVEL_TIME = 0.2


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
        self._wants_workers = False
        self._leaving: dict[str, str] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._stirred = asyncio.Event()

    # The scheduler's hooks

    async def start(self, scheduler: Any) -> None:
        self._spawn(self._stay_connected())

    async def before_close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def add_worker(self, *args: Any, **kwargs: Any) -> None:
        self._stirred.set()

    def remove_worker(self, *args: Any, **kwargs: Any) -> None:
        self._stirred.set()

    def update_graph(self, *args: Any, **kwargs: Any) -> None:
        self._stirred.set()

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
        self._wants_workers = any(group["target"] for group in orders["groups"].values())
        known = {member for group in orders["groups"].values() for member in group["members"]}
        known.update(self._members())
        self._leaving = {member: step for member, step in self._leaving.items() if member in known}
        self._stirred.set()

    async def _report_changes(self, gateway: WebSocket) -> None:
        sent = None
        with contextlib.closing(gateway):
            while True:
                self._stirred.clear()
                demand = demands(self._scheduler, self._orders["groups"], self._members())
                self._retire_surplus(demand)
                report, idle_since = self._report(demand), self._scheduler.idle_since
                if (report, idle_since) != sent:
                    sent = report, idle_since
                    # A duration, because the gateway's clock is not this one.
                    idle_for = idle_since and max(0, time.time() - idle_since)
                    await gateway.write_message(json.dumps({**report, "idle_for": idle_for}))
                tick = asyncio.get_running_loop().call_later(
                    min(self._orders["adaptive_period"], 1), self._stirred.set
                )
                await self._stirred.wait()
                tick.cancel()
                await asyncio.sleep(0.01)  # Gather a burst of changes into one report.

    def _report(self, demand: dict[str, int]) -> dict[str, Any]:
        return {
            "instance": self._instance,
            "scheduler_port": self._scheduler.port,
            **self._ports,
            "versions": {
                "python": platform.python_version(),
                "dask": dask.__version__,
                "distributed": distributed.__version__,
            },
            "workers": {**dict.fromkeys(self._members(), "connected"), **self._leaving},
            "demand": demand,
        }

    # Scaling

    def _members(self) -> dict[str, list[Any]]:
        members = defaultdict(list)
        for worker in self._scheduler.workers.values():
            if match := _MEMBER_NAME.match(str(worker.name)):
                members[match[0]].append(worker)
        return members

    def _retire_surplus(self, demand: dict[str, int]) -> None:
        connected = self._members()
        for name, group in self._orders["groups"].items():
            staying = [m for m in group["members"] if m in connected and m not in self._leaving]
            if expiring := [member for member in staying if member in group.get("retire", ())]:
                self._begin_retiring(expiring)
                staying = [member for member in staying if member not in expiring]
            # Work may have arrived since the gateway chose the target.
            surplus = len(staying) - max(group["target"], demand.get(name, 0))
            if surplus > 0:
                self._wants_workers |= surplus < len(staying)
                chosen = sorted(staying, key=lambda member: _burden(connected[member]))[:surplus]
                self._begin_retiring(chosen)

    def _begin_retiring(self, members: list[str]) -> None:
        self._leaving.update(dict.fromkeys(members, "retiring"))
        self._spawn(self._retire(members))

    async def _retire(self, members: list[str]) -> None:
        """Move results away, let running tasks finish, move theirs too, and only then close."""
        scheduler = self._scheduler

        def workers() -> list[Any]:
            connected = self._members()
            return [worker for member in members for worker in connected.get(member, [])]

        def is_still_working(drained_at: float) -> bool:
            # Only heartbeats say what is executing, so an old one proves nothing.
            return any(
                w.processing and (w.executing or w.last_seen < drained_at) for w in workers()
            )

        # With nobody to stay, there is nobody to hand over to.
        while workers() and self._wants_workers:
            await scheduler.retire_workers([w.address for w in workers()], remove=False)
            drained_at = time.time() + _STATUS_TRAVEL_TIME
            while is_still_working(drained_at) and self._wants_workers:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await scheduler.retire_workers([w.address for w in workers()], close_workers=True)
            if workers():
                await asyncio.sleep(1)  # No other worker can take the results yet.
        for worker in workers():
            await scheduler.remove_worker(worker.address, expected=True, stimulus_id="gateway")
        self._leaving.update(dict.fromkeys(members, "retired"))
        self._stirred.set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _burden(workers: list[Any]) -> tuple[int, int]:
    return sum(len(w.processing) for w in workers), sum(w.nbytes for w in workers)
