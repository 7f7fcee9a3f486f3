"""The loop that every engine's agent runs. It needs only the standard library.

An engine subclasses `Agent`, says in `status()` what its scheduler sees, and awaits `run()` beside
that scheduler. The loop connects and reconnects, keeps `orders` current, and reports each change.
"""

from __future__ import annotations

import abc
import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from .link import GatewayLink, Orphaned, log
from .messages import (
    Crash,
    GroupOrders,
    Orders,
    Presence,
    Rejection,
    Report,
    SchedulerInfo,
    Stall,
    report_text,
)
from .relay.tunnels import take_tunnels
from .software.messages import SoftwareProgress
from .tasks import first_of
from .use_history import Reading, UseHistory
from .websocket import WebSocket

# A burst of changes within this many seconds goes into one report.
_BURST = 0.01
_MEASURE_EVERY = 0.9


@dataclass
class Status:
    """The part of a report that changes. `messages.Report` explains the fields."""

    workers: dict[str, Presence] = field(default_factory=dict)
    demand: dict[str, int] = field(default_factory=dict)
    expiring: list[str] = field(default_factory=list)
    idle_since: float | None = None
    """On the monotonic clock. None while the cluster is in use."""
    software: SoftwareProgress | None = None
    crashes: list[Crash] = field(default_factory=list)
    interrupted: dict[str, str] = field(default_factory=dict)
    stalls: list[Stall] = field(default_factory=list)


class Ending(NamedTuple):
    """Why the scheduler must exit."""

    message: str
    is_duplicate: bool
    """Whether the cluster lives on, under another scheduler that checked in first."""


class Agent(abc.ABC):
    """Make it in the event loop that will run it. All its methods are called in that loop."""

    def __init__(self, link: GatewayLink, info: SchedulerInfo) -> None:
        self.orders: Orders = {
            "groups": {},
            "adaptive_period": 1,
            "retire_timeout": float("inf"),
            "urls": [],
            "software": 0,
            "news": None,
            "dials_out": False,
            "spans_networks": False,
            "wants_use": False,
        }
        """The latest orders. They have no groups and no news while the gateway is away."""
        self._link, self._info = link, info
        self._use = UseHistory()
        self._last_groups: Mapping[str, GroupOrders] = {}
        self._instance = uuid.uuid4().hex
        self._has_news, self._has_surveyed = asyncio.Event(), asyncio.Event()

    @abc.abstractmethod
    def status(self) -> Status:
        """Say what the scheduler sees now, in new objects. The gateway hears of any change."""

    def survey(self) -> None:  # noqa: B027
        """Judge the load, and retire the workers that `orders` leaves no room for.

        This is called after new orders, after `notify()`, and at least every `survey_period()`,
        even while the gateway is away. It must not block. An exception is logged and survived.
        """

    def measure(self, groups: Mapping[str, GroupOrders]) -> Reading | None:
        """Say what the workers of these groups use, if that is known. It must not block.

        This is called about once a second, with the last groups that the gateway has named.
        """
        return None

    def survey_period(self) -> float:
        """Return the most seconds that may pass before the next survey."""
        return min(self.orders["adaptive_period"], 1)

    def take_orders(self, orders: Orders) -> None:
        """Keep what the gateway has sent. A subclass may extend this."""
        if orders["dials_out"] and not self.orders["dials_out"]:
            take_tunnels(self._info["endpoints"])
        self.orders, self._last_groups = orders, orders["groups"]

    def notify(self) -> None:
        """Ask for a survey and a report soon, because something has changed."""
        self._has_news.set()

    async def run(self) -> Ending:
        """Serve the gateway. Returns only when the scheduler must exit."""
        try:
            return await first_of(self._link.stay_connected(self._converse), self._keep_surveying())
        except Orphaned as reason:
            return Ending(f"{reason}, so the cluster ends itself.", is_duplicate=False)

    async def _keep_surveying(self) -> NoReturn:
        while True:
            self._has_news.clear()
            try:
                self.survey()
                is_due = time.monotonic() >= self._use.read_at + _MEASURE_EVERY
                if is_due and (reading := self.measure(self._last_groups)):
                    self._use.add(reading)
            except Exception:  # Users' code runs in a scheduler, and can make anything raise.
                log.exception("The gateway's agent could not judge the load.")
            self._has_surveyed.set()
            timer = asyncio.get_running_loop().call_later(self.survey_period(), self.notify)
            await self._has_news.wait()
            timer.cancel()
            await asyncio.sleep(_BURST)

    async def _converse(self, gateway: WebSocket) -> Ending | None:
        try:
            return await first_of(self._receive_orders(gateway), self._report_changes(gateway))
        finally:
            # The gateway may change its mind while it is away, so its targets no longer hold.
            self.orders = {**self.orders, "groups": {}, "news": None, "wants_use": False}
            self.notify()

    async def _receive_orders(self, gateway: WebSocket) -> Ending | None:
        while (text := await gateway.read_message()) is not None:
            message = json.loads(text)
            if "exit" in message:
                rejection: Rejection = message
                why = f"The gateway turned this scheduler away: {rejection['exit']}"
                return Ending(why, is_duplicate=True)
            self.take_orders({**self.orders, **message})
            self._link.note_served(self.orders["urls"])
            self.notify()
        return None

    async def _report_changes(self, gateway: WebSocket) -> None:
        sent = None
        with contextlib.suppress(OSError):  # The link has broken, and is dialled again.
            while True:
                self._has_surveyed.clear()
                if (status := self.status()) != sent:
                    sent = status
                    await gateway.write_message(report_text(self._report(status)))
                if self.orders["wants_use"] and self._use.is_due:
                    await gateway.write_message(self._use.message())
                await self._has_surveyed.wait()

    def _report(self, status: Status) -> Report:
        idle_since = status.idle_since
        return {
            **self._info,
            "instance": self._instance,
            "workers": status.workers,
            "expiring": status.expiring,
            "demand": status.demand,
            "idle_for": None if idle_since is None else time.monotonic() - idle_since,
            "software": status.software,
            "crashes": status.crashes,
            "interrupted": status.interrupted,
            "stalls": status.stalls,
        }
