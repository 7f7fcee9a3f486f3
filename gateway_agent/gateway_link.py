"""The agent's WebSocket to the gateway, dialled again for as long as there is hope."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from .ways import Way, Ways

log = logging.getLogger("distributed.gateway_agent")

_LONGEST_RECONNECT_DELAY = 3
_GIVE_UP_WHEN_DISOWNED_FOR = 600
DIAL_TIMEOUT = 10
PING = 15
"""Pings show up a link whose other end has vanished without a word."""


class WebSocket(Protocol):
    def read_message(self) -> Awaitable[str | bytes | None]: ...

    def write_message(self, message: str) -> Awaitable[None]: ...

    def close(self) -> None: ...


class GatewayLink:
    def __init__(
        self, settings: dict[str, Any], dial: Callable[[Way, str, str], Awaitable[WebSocket]]
    ) -> None:
        """`dial` takes a way, a path and the value of the Authorization header."""
        self._settings, self._dial = settings, dial
        self._ways = Ways(settings)
        self._failures = 0
        self._troubles: set[str] = set()

    def note_served(self, urls: list[str]) -> None:
        """The gateway has sent orders, and with them its replicas' addresses."""
        self._failures, self._troubles = 0, set()
        self._ways.learn(urls)

    async def hold(self, converse: Callable[[WebSocket], Awaitable[None]]) -> str:
        """Returns, with the reason, once no gateway can be expected to stop this cluster."""
        limit = self._settings["orphan_timeout"] or float("inf")
        path = f"/api/v2/agents/{self._settings['cluster']}"
        bearer = f"Bearer {self._settings['token']}"
        reached_at = undisputed_at = time.monotonic()
        while time.monotonic() - reached_at < limit:
            way, is_disowned = self._ways.current(), False
            try:
                with contextlib.closing(await self._dial(way, path, bearer)) as socket:
                    try:
                        await converse(socket)
                    finally:
                        reached_at = time.monotonic()
            except Exception as error:
                if (trouble := f"{way.url}: {error}") not in self._troubles:
                    self._troubles.add(trouble)
                    log.warning("Cannot reach the gateway at %s", trouble)
                is_disowned = getattr(error, "code", None) == 401
                if not is_disowned:
                    self._ways.try_another()
            if not is_disowned:
                undisputed_at = time.monotonic()
            elif time.monotonic() - undisputed_at > _GIVE_UP_WHEN_DISOWNED_FOR:
                return "The gateway no longer knows this cluster"
            self._failures += 1
            delay = min(0.2 * self._failures, _LONGEST_RECONNECT_DELAY)
            await asyncio.sleep(delay * random.uniform(0.5, 1))
        return f"No gateway could be reached for {limit:g} seconds (orphan_timeout)"
