"""The client's end of resumable streams. It lives on the background loop."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import random
import socket
import time
import uuid
from typing import TYPE_CHECKING, Any, NoReturn

from gateway_agent.resumable import Stream, socket_pair

from .._errors import (
    ClusterNotFoundError,
    GatewayClusterError,
    GatewayConnectionError,
    GatewayError,
    GatewayServerError,
    LoginThrottled,
    OverLimitError,
)
from .background import background
from .http import Http

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

log = logging.getLogger("gateway_client")

PASSING_ERRORS = (GatewayConnectionError, GatewayServerError, LoginThrottled, OverLimitError)

_PATIENCE = 15
_WARN_AFTER = 10
_LONGEST_DELAY = 1
_LONGEST_END = 2


class Streams:
    """The way to one cluster's scheduler."""

    def __init__(self, http: Http, cluster: str, resume_timeout: float) -> None:
        self._http, self._cluster, self._resume_timeout = http, cluster, resume_timeout
        self._works = False
        self._has_warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # It holds the user's login, which must stay in this process.

    async def open(self) -> socket.socket:
        """Returns Dask's end of a new stream."""
        near, far = socket_pair()
        try:
            await self.carry(near)
        except BaseException:
            near.close()
            far.close()
            raise
        return far

    async def carry(self, local: socket.socket) -> None:
        """Join `local` to a new stream, which owns it unless this raises.

        Dask waits only 30 s for a connection, but any time for an answer. So once a stream has
        worked, later ones are handed over at once, and connect when they can.
        """
        if background().is_exiting:
            raise GatewayError("The program is exiting.")
        name = uuid.uuid4().hex
        link = None if self._works else await self._dial(name, is_resumed=False)
        stream = Stream(local)
        keeping = asyncio.create_task(self._keep(name, stream, link))

        async def end() -> None:
            """Or else the scheduler would keep this program's futures, in case it resumes."""
            stream.end()
            await asyncio.wait_for(keeping, _LONGEST_END)

        background().closers.add(end)
        keeping.add_done_callback(lambda _: background().closers.discard(end))

    async def admit(self, listener: socket.socket) -> NoReturn:
        """Carry each connection that comes. It owns `listener`."""
        listener.setblocking(False)
        with listener:
            while True:
                local, _ = await asyncio.get_running_loop().sock_accept(listener)
                local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                try:
                    await self.carry(local)
                except BaseException as error:
                    local.close()
                    if not isinstance(error, PASSING_ERRORS):
                        raise
                    log.warning("Cannot reach cluster %s now. %s", self._cluster, error)

    async def _keep(self, name: str, stream: Stream, link: _Link | None) -> None:
        is_resumed = False
        try:
            while not stream.is_finished:
                link = link or await self._redial(name, is_resumed)
                async with link.socket:
                    await stream.carry(link, _PATIENCE)
                link, is_resumed = None, True
        except Exception as error:
            if stream.is_closed_here:
                return
            # Dask finds out by the close. That a cluster has stopped is no news.
            if self._works and not isinstance(error, GatewayClusterError | ClusterNotFoundError):
                log.warning("The connection to cluster %s is lost. %s", self._cluster, error)
            self._works = self._has_warned = False
        finally:
            await stream.close()

    async def _redial(self, name: str, is_resumed: bool) -> _Link:
        began, delay = time.monotonic(), 0.05
        await asyncio.sleep(delay * is_resumed)
        while True:
            try:
                return await self._dial(name, is_resumed=is_resumed)
            except Exception as error:
                waited = time.monotonic() - began
                is_final = isinstance(error, GatewayError) and not isinstance(error, PASSING_ERRORS)
                if is_final or waited > self._resume_timeout:
                    raise
                if waited > _WARN_AFTER and not self._has_warned:
                    self._has_warned = True
                    log.warning(
                        "Waiting up to %g s to resume the connection to cluster %s. %s",
                        *(self._resume_timeout, self._cluster, error),
                    )
            await asyncio.sleep(delay * random.uniform(0.5, 1))
            delay = min(2 * delay, _LONGEST_DELAY)

    async def _dial(self, name: str, *, is_resumed: bool) -> _Link:
        path = f"/v2/clusters/{self._cluster}/streams/{name}"
        link = _Link(await self._http.websocket(path, {"resume": str(is_resumed).lower()}))
        if not await link.is_answered():
            raise GatewayConnectionError("A proxy took the WebSocket, but nothing came through it.")
        if self._has_warned:
            log.warning("The connection to cluster %s is back.", self._cluster)
        self._works, self._has_warned = True, False
        return link


class _Link:
    def __init__(self, websocket: ClientWebSocketResponse) -> None:
        self.socket = websocket
        self._first = b""

    async def is_answered(self) -> bool:
        """The agent speaks first. Some proxies accept a WebSocket before the gateway has."""
        try:
            with contextlib.suppress(TimeoutError):
                self._first = await asyncio.wait_for(self.receive(), _PATIENCE)
        finally:
            if not self._first:
                await self.socket.close()
        return bool(self._first)

    async def send(self, data: bytes) -> None:
        await self.socket.send_bytes(data)

    async def receive(self) -> bytes:
        data, self._first = self._first or (await self.socket.receive()).data, b""
        return data if isinstance(data, bytes) else b""
