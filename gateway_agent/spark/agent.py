"""Tells the gateway of a Spark cluster's workers, load and idleness, and picks workers to stop."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
from collections.abc import Mapping

from ..agent import Agent, Status
from ..link import GatewayLink
from ..messages import GroupOrders, Presence, SchedulerInfo
from ..stall_clock import Need, StallClock
from ..use_history import Reading
from .listeners import Listeners
from .load import Load
from .pages import Pages
from .use import PERIOD, SparkUse

_LOAD_PERIOD = 1


class SparkAgent(Agent):
    def __init__(
        self, link: GatewayLink, info: SchedulerInfo, listeners: Listeners, load: Load
    ) -> None:
        super().__init__(link, info)
        self._listeners, self._load = listeners, load
        self._demand: dict[str, int] = {}
        self._retired: set[str] = set()
        self._busy_at = time.monotonic()
        self._stall_clock = StallClock()
        self._executors_use, self._looked_at, self._has_looked = SparkUse(), time.monotonic(), False

    async def follow_load(self, pages: Pages) -> None:
        """Read the load even while the gateway is away, or that work would count as idleness."""
        while True:
            with contextlib.suppress(OSError):
                self._load = await asyncio.to_thread(Load, pages)
            if self._load.is_busy:
                self._busy_at = time.monotonic()
            if time.monotonic() > self._looked_at + PERIOD and not self._has_looked:
                await asyncio.to_thread(self._executors_use.look_at_stages, pages, self._load)
                self._looked_at, self._has_looked = time.monotonic(), True
            self.notify()
            await asyncio.sleep(_LOAD_PERIOD)

    def survey_period(self) -> float:
        return _LOAD_PERIOD / 4  # A client's traffic ends idleness, and does not notify.

    def survey(self) -> None:
        load = self._load
        self._demand = {
            name: min(
                max(math.ceil(load.wanted_cores / group["threads"]), load.needed_workers),
                group["maximum"],
            )
            for name, group in self.orders["groups"].items()
            if group["adaptive"]
        }
        self._retire_surplus()
        self._stall_clock.update(
            [Need("unserved")] if load.wanted_cores and not load.workers else []
        )

    def measure(self, groups: Mapping[str, GroupOrders]) -> Reading | None:
        has_looked, self._has_looked = self._has_looked, False
        return self._executors_use.read(groups, self._load) if has_looked else None

    def status(self) -> Status:
        workers: dict[str, Presence] = dict.fromkeys(self._load.workers, "connected")
        for name in self._retired:
            workers[name] = "retired"
        idle_since = None if self._load.is_busy else max(self._busy_at, self._listeners.used_at)
        return Status(workers, self._demand, idle_since=idle_since, stalls=self._stall_clock.stalls)

    def _retire_surplus(self) -> None:
        """Nothing is handed over, since Spark computes again what a lost worker held."""
        loads = self._load.workers
        for name, group in self.orders["groups"].items():
            self._retired &= {*group["members"], *loads}
            self._retired.update(group["retire"])
            staying = [m for m in group["members"] if m in loads and m not in self._retired]
            staying.sort(key=loads.__getitem__, reverse=True)
            self._retired.update(staying[max(group["target"], self._demand.get(name, 0)) :])
