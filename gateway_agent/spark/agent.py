"""Tells the gateway of a Spark cluster's workers, load and idleness, as Dask's agent does."""

from __future__ import annotations

import asyncio
import contextlib
import json
import math
import time
import uuid
from typing import Any

from ..gateway_link import GatewayLink, WebSocket
from ..resumable import first_of
from .doors import Doors
from .load import Load
from .pages import Pages

_PERIOD = 1


class _TurnedAway(BaseException):
    """No `Exception`, or the link would dial again."""


class Agent:
    def __init__(self, link: GatewayLink, doors: Doors, facts: dict[str, Any], load: Load) -> None:
        self._link, self._doors, self._load = link, doors, load
        self._facts = {**facts, "instance": uuid.uuid4().hex}
        self._groups: dict[str, Any] = {}
        self._retired: set[str] = set()
        self._busy_at = time.monotonic()

    async def run(self) -> str:
        """Returns, with the reason, when the cluster must end."""
        try:
            return await self._link.hold(self._converse)
        except _TurnedAway as refusal:
            return f"The gateway turned this master away ({refusal})"

    async def follow_load(self, pages: Pages) -> None:
        """Also while the gateway is away, or work done meanwhile would count as idleness."""
        while True:
            with contextlib.suppress(OSError):
                self._load = await asyncio.to_thread(Load, pages)
            if self._load.is_busy:
                self._busy_at = time.monotonic()
            await asyncio.sleep(_PERIOD)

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
            report, idle_since = self._report()
            if (report, idle_since) != sent:
                sent = report, idle_since
                idle_for = None if idle_since is None else time.monotonic() - idle_since
                await gateway.write_message(json.dumps({**report, "idle_for": idle_for}))
            await asyncio.sleep(_PERIOD / 4)

    def _report(self) -> tuple[dict[str, Any], float | None]:
        load = self._load
        demand = {
            name: min(
                max(math.ceil(load.wanted_cores / group["threads"]), load.needed_workers),
                group["maximum"],
            )
            for name, group in self._groups.items()
            if group["adaptive"]
        }
        self._retire_surplus(demand)
        workers = dict.fromkeys(load.burdens, "connected") | dict.fromkeys(self._retired, "retired")
        report = {**self._facts, "workers": workers, "demand": demand}
        return report, None if load.is_busy else max(self._busy_at, self._doors.used_at)

    def _retire_surplus(self, demand: dict[str, int]) -> None:
        """Spark computes again what they held."""
        burdens = self._load.burdens
        for name, group in self._groups.items():
            self._retired &= {*group["members"], *burdens}
            self._retired.update(group["retire"])
            staying = [m for m in group["members"] if m in burdens and m not in self._retired]
            staying.sort(key=burdens.__getitem__, reverse=True)
            self._retired.update(staying[max(group["target"], demand.get(name, 0)) :])
