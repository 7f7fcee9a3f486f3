"""Tells the gateway of a Dask cluster's workers, load and idleness, and retires its workers."""

from __future__ import annotations

import asyncio
import atexit
import inspect
import json
import os
import platform
import re
import threading
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask
import distributed
from distributed.diagnostics.plugin import SchedulerPlugin
from tornado.netutil import bind_sockets

from ..agent import Agent, Status
from ..link import GatewayLink, log
from ..messages import GroupOrders, Orders, Presence, SchedulerInfo
from ..stall_clock import StallClock
from ..stream_server import StreamServer
from ..tasks import BackgroundTasks
from ..use_history import Reading
from . import tls_errors
from .announcer import Announcer
from .client_calls import WAIT_TOPIC, ClientCalls
from .comm import serve_stream
from .crashes import FIRST_MEMORY_TOPIC, Crashes
from .dashboard import open_dashboard
from .demand import demands
from .handover import STIMULUS
from .idleness import Idleness
from .lifetimes import ask_lifetime
from .missing_modules import MissingModules
from .nanny_plugin import EXIT_TOPIC
from .pins import Pins
from .pip_plugin import keep_pip_installs_private
from .relay_switch import turn_relay_on
from .retirement import Retirement
from .software_sync import UPDATE_TOPIC, SoftwareSync
from .source_plugin import pickled_plugin
from .stalls import unmet_needs
from .use import DaskUse

# A member with several worker processes names them <member>-0, <member>-1 and so on.
_MEMBER_NAME = re.compile(r".*-worker-\d+(?=(-\d+)?$)")
_HANDOVER_PERIOD = 0.1
_OLDEST_DASK = "2024.8"


async def dask_setup(scheduler: Any) -> None:
    try:
        await _set_up(scheduler)
    except Exception:
        # Dask would log this and go on, as a scheduler of which the gateway never hears.
        log.exception("The gateway's agent could not start.")
        log.error(
            "This scheduler has distributed %s. The gateway's agent needs %s or later.",
            distributed.__version__,
            _OLDEST_DASK,
        )
        os._exit(1)


async def _set_up(scheduler: Any) -> None:
    _keep_tls_errors_apart(scheduler)
    files = Path(os.environ["CLUSTER_GATEWAY_FILES"])
    settings = json.loads((files / "agent.json").read_bytes())
    endpoints = {"scheduler": scheduler.port, "relay": scheduler.port}
    if dashboard := await open_dashboard(scheduler, files):
        endpoints["dashboard"] = dashboard
    endpoints["stream"] = _open_streams(scheduler, settings["token"])
    info: SchedulerInfo = {
        "endpoints": endpoints,
        "versions": {
            "python": platform.python_version(),
            "dask": dask.__version__,
            "distributed": distributed.__version__,
        },
    }
    keep_pip_installs_private(scheduler)
    scheduler.add_plugin(DaskAgent(GatewayLink(settings), info, scheduler))


def _keep_tls_errors_apart(scheduler: Any) -> None:
    """Do so here and on all workers, which are taken to have the same OpenSSL."""
    if tls_errors.IS_AFFECTED:
        tls_errors.keep_tls_errors_apart()
        call = "keep_tls_errors_apart()\nfrom distributed import WorkerPlugin as Plugin"
        plugin = pickled_plugin(f"{inspect.getsource(tls_errors)}\n{call}")
        scheduler.worker_plugins["cluster-gateway-tls"] = plugin


def _open_streams(scheduler: Any, token: str) -> int:
    """Serve streams in a thread, so that they stay alive while the scheduler's loop is busy."""
    server = StreamServer(
        token, lambda local: scheduler.loop.add_callback(serve_stream, scheduler.listener, local)
    )
    [port, *_] = bind_sockets(0, scheduler.ip)
    threading.Thread(target=asyncio.run, args=[server.serve(port)], daemon=True).start()
    return int(port.getsockname()[1])


class DaskAgent(Agent, SchedulerPlugin):
    name = "cluster-gateway-agent"

    def __init__(self, link: GatewayLink, info: SchedulerInfo, scheduler: Any) -> None:
        super().__init__(link, info)
        self._scheduler = scheduler
        self._are_workers_asked_for = True
        self._demand: dict[str, int] = {}
        self._tasks = BackgroundTasks()
        self._calls = ClientCalls(scheduler, self.notify)
        self._idleness = Idleness(scheduler)
        self._pins = Pins(scheduler)
        self._retirement = Retirement(scheduler)
        self._software = SoftwareSync(scheduler, self._retirement, self._tasks, self.notify)
        self._missing_modules = MissingModules(scheduler)
        self._announcer = Announcer(scheduler)
        self._crashes = Crashes(scheduler, self._announcer, self._calls, self.notify)
        self._stall_clock = StallClock()
        self._workers_use = DaskUse(scheduler)

    # What the scheduler calls

    async def start(self, scheduler: Any) -> None:
        self._tasks.spawn(self._run_and_close())

    async def before_close(self) -> None:
        self._tasks.cancel()

    def add_worker(self, scheduler: Any, worker: str) -> None:
        self._tasks.spawn(self._learn_lifetime(worker))
        if match := _MEMBER_NAME.match(str(scheduler.workers[worker].name)):
            self._crashes.note_join(worker, match[0])
        self.notify()

    def remove_worker(self, *args: Any, **kwargs: Any) -> None:
        self.notify()

    def update_graph(self, *args: Any, **kwargs: Any) -> None:
        self.notify()

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        self._pins.note_transition(key, finish)
        if start == "processing" and finish in ("memory", "erred"):
            self._workers_use.finished += 1
        if finish == "erred":
            self._missing_modules.note_failure(kwargs.get("exception_text"))

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == WAIT_TOPIC:
            self._calls.note_wait(int(msg["count"]), msg["group"])
        elif topic == UPDATE_TOPIC:
            self._software.note_outcome(msg)
        elif topic == FIRST_MEMORY_TOPIC:
            self._crashes.note_first_memory(msg)
        elif topic == EXIT_TOPIC:
            self._crashes.note_exit(msg)
        elif topic == "all" and isinstance(msg, dict) and msg.get("action") == "remove-worker":
            self._crashes.note_removal(msg)

    # What the agent's loop calls

    def take_orders(self, orders: Orders) -> None:
        if orders["spans_networks"] and not self.orders["spans_networks"]:
            self._tasks.spawn(turn_relay_on(self._scheduler, self._members))
        super().take_orders(orders)
        self._retirement.take_orders(orders, self._members())
        self._software.want(orders["software"])
        if news := orders["news"]:
            self._announcer.pass_on(news)
            self._crashes.note_loss(news["loss"])

    def survey_period(self) -> float:
        if self._retirement.is_under_way:
            return min(super().survey_period(), _HANDOVER_PERIOD)
        return super().survey_period()

    def survey(self) -> None:
        groups, members = self.orders["groups"], self._members()
        self._idleness.update(self._are_workers_asked_for)
        self._stall_clock.update(unmet_needs(self._scheduler, self._calls.is_waiting_in_dask))
        self._announcer.pass_on(self.orders["news"])
        self._software.advance(groups, members)
        pinned = self._pins.members(groups, members) | self._calls.members_in_use(members)
        needed = self._retirement.needed(members, pinned)
        self._demand = demands(self._scheduler, groups, members, needed, self._calls.waits())
        if groups:
            targets = (group["target"] for group in groups.values())
            self._are_workers_asked_for = any(targets) or any(self._demand.values())
        for member in self._retirement.advance(groups, members, self._demand, needed):
            self._tasks.spawn(self._close(member))

    def measure(self, groups: Mapping[str, GroupOrders]) -> Reading:
        return self._workers_use.read(groups, self._members())

    def status(self) -> Status:
        workers: dict[str, Presence] = dict.fromkeys(self._members(), "connected")
        workers.update(self._retirement.leaving)
        expiring = sorted(self._retirement.expiring)
        return Status(
            workers,
            self._demand,
            expiring,
            self._idleness.since,
            self._software.progress,
            list(self._crashes.latest),
            dict(self._crashes.interrupted),
            self._stall_clock.stalls,
        )

    async def _run_and_close(self) -> None:
        ending = await self.run()
        log.error("%s", ending.message)
        if not ending.is_duplicate:
            # A gateway that returns after all then reports a failure, with this log.
            atexit.register(os._exit, os.EX_UNAVAILABLE)
        await asyncio.shield(self._scheduler.close())

    def _members(self) -> dict[str, list[Any]]:
        members = defaultdict(list)
        for worker in self._scheduler.workers.values():
            if match := _MEMBER_NAME.match(str(worker.name)):
                members[match[0]].append(worker)
        return dict(members)

    async def _learn_lifetime(self, address: str) -> None:
        if lifetime := await ask_lifetime(self._scheduler, address):
            self._retirement.lifetimes[address] = lifetime
            self.notify()

    async def _close(self, member: str) -> None:
        for worker in self._members().get(member, []):
            await self._scheduler.remove_worker(worker.address, expected=True, stimulus_id=STIMULUS)
        self._retirement.leaving[member] = "retired"
        self.notify()
