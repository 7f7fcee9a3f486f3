"""Tells the gateway of a Spark cluster's workers, load and idleness, as Dask's agent does."""

from __future__ import annotations

import asyncio
import json
import math
import time
import uuid
from typing import Any

from ..gateway_link import GatewayLink, WebSocket
from ..resumable import first_of
from .doors import Doors
from .pages import Pages

CONNECT_APPLICATION = "Spark Connect"
_PERIOD = 1


class _TurnedAway(BaseException):
    """No `Exception`, or the link would dial again."""


class Agent:
    def __init__(
        self, link: GatewayLink, pages: Pages, doors: Doors, facts: dict[str, Any]
    ) -> None:
        self._link, self._pages, self._doors = link, pages, doors
        self._facts = {**facts, "instance": uuid.uuid4().hex}
        self._groups: dict[str, Any] = {}
        self._retired: set[str] = set()
        self._busy_at = time.time()

    async def run(self) -> str:
        """Returns, with the reason, when the cluster must end."""
        try:
            return await self._link.hold(self._converse)
        except _TurnedAway as refusal:
            return f"The gateway turned this master away ({refusal})"

    async def _converse(self, gateway: WebSocket) -> None:
        self._groups = {}  # The gateway may have changed its mind meanwhile.
        await first_of(self._take_orders(gateway), self._report_changes(gateway))

    async def _take_orders(self, gateway: WebSocket) -> None:
        while (message := await gateway.read_message()) is not None:
            orders = json.loads(message)
            if "exit" in orders:
                raise _TurnedAway(orders["exit"])
            self._link.note_served(orders["urls"])
            self._groups = orders["groups"]

    async def _report_changes(self, gateway: WebSocket) -> None:
        sent = None
        while True:
            report, idle_since = await self._look()
            if (report, idle_since) != sent:
                sent = report, idle_since
                idle_for = idle_since and max(0, time.time() - idle_since)
                await gateway.write_message(json.dumps({**report, "idle_for": idle_for}))
            await asyncio.sleep(_PERIOD)

    async def _look(self) -> tuple[dict[str, Any], float | None]:
        master = await asyncio.to_thread(self._pages.read, "/json/")
        running = master["activeapps"]
        tasks = sum(
            [await asyncio.to_thread(self._pages.unfinished_tasks, a["id"]) for a in running]
        )
        is_busy = tasks or any(one["name"] != CONNECT_APPLICATION for one in running)
        if is_busy:
            self._busy_at = time.time()
        burdens = {w["id"]: w["coresused"] for w in master["workers"] if w["state"] == "ALIVE"}
        demand = {
            name: min(math.ceil(tasks / group["threads"]), group["maximum"])
            for name, group in self._groups.items()
            if group["adaptive"]
        }
        self._retire_surplus(burdens, demand)
        workers = {**dict.fromkeys(burdens, "connected"), **dict.fromkeys(self._retired, "retired")}
        report = {**self._facts, "workers": workers, "demand": demand}
        return report, None if is_busy else max(self._busy_at, self._doors.used_at)

    def _retire_surplus(self, burdens: dict[str, int], demand: dict[str, int]) -> None:
        """Those without executors go first. Spark computes again what the others held."""
        for name, group in self._groups.items():
            self._retired &= {*group["members"], *burdens}
            self._retired.update(group["retire"])
            staying = [m for m in group["members"] if m in burdens and m not in self._retired]
            staying.sort(key=lambda member: -burdens[member])
            self._retired.update(staying[max(group["target"], demand.get(name, 0)) :])
