"""An agent's connection to the gateway, which is dialled again whenever it breaks."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from . import websocket
from .addresses import GatewayAddresses
from .messages import LinkSettings

# Dask shows the records of loggers under its own name. Elsewhere, Python prints them anyway.
log = logging.getLogger("distributed.gateway_agent")

_LONGEST_RECONNECT_DELAY = 3
_GIVE_UP_WHEN_DISOWNED_FOR = 600

_Result = TypeVar("_Result")


class Orphaned(Exception):
    """No gateway can be expected to stop this cluster any more. The message says why."""


class GatewayLink:
    def __init__(self, settings: LinkSettings, path: str | None = None) -> None:
        self._settings = settings
        self._path = path or f"/api/v2/agents/{settings['cluster']}"
        self._addresses = GatewayAddresses(settings)
        self._failures = 0
        self._logged_errors: set[str] = set()

    def note_served(self, urls: list[str]) -> None:
        """The gateway has sent orders, and with them the addresses of its replicas."""
        self._failures, self._logged_errors = 0, set()
        self._addresses.learn(urls)

    async def stay_connected(
        self, converse: Callable[[websocket.WebSocket], Awaitable[_Result | None]]
    ) -> _Result:
        """Call `converse` with each new connection until it returns a result. Raises `Orphaned`."""
        limit = self._settings["orphan_timeout"] or float("inf")
        path, bearer = self._path, f"Bearer {self._settings['token']}"
        reached_at = undisputed_at = time.monotonic()
        while time.monotonic() - reached_at < limit:
            address, is_disowned = self._addresses.current(), False
            try:
                with contextlib.closing(await websocket.dial(address, path, bearer)) as socket:
                    try:
                        if (result := await converse(socket)) is not None:
                            return result
                    finally:
                        reached_at = time.monotonic()
            except Exception as error:
                self._log_once(f"{address.url}: {str(error) or type(error).__name__}")
                is_disowned = isinstance(error, websocket.Refused) and error.code == 401
                if not is_disowned:
                    self._addresses.try_another()
            if not is_disowned:
                undisputed_at = time.monotonic()
            elif time.monotonic() - undisputed_at > _GIVE_UP_WHEN_DISOWNED_FOR:
                raise Orphaned("The gateway no longer knows this cluster")
            self._failures += 1
            delay = min(0.2 * self._failures, _LONGEST_RECONNECT_DELAY)
            await asyncio.sleep(delay * random.uniform(0.5, 1))
        raise Orphaned(f"No gateway could be reached for {limit:g} seconds (orphan_timeout)")

    def _log_once(self, error: str) -> None:
        if error not in self._logged_errors:
            self._logged_errors.add(error)
            log.warning("Cannot reach the gateway at %s", error)
