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

TRANSIENT_ERRORS = (GatewayConnectionError, GatewayServerError, LoginThrottled, OverLimitError)

_SILENCE_TIMEOUT = 15
_WARN_AFTER = 10
_LONGEST_DELAY = 1
_END_TIMEOUT = 2


class Streams:
    """Opens resumable streams to one cluster's scheduler."""

    def __init__(self, http: Http, cluster: str, resume_timeout: float) -> None:
        self._http, self._cluster, self._resume_timeout = http, cluster, resume_timeout
        self._has_connected = False
        self._has_warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        # This object pickles as None, because the user's login must stay in this process.
        return type(None), ()

    async def open(self) -> socket.socket:
        """Open a new stream, and return the socket through which Dask uses it."""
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
        link = None if self._has_connected else await self._dial(name, is_resumed=False)
        stream = Stream(local)
        running = asyncio.create_task(self._run_stream(name, stream, link))

        async def end() -> None:
            """End the stream at exit, or the scheduler would keep its futures for a resume."""
            stream.end()
            await asyncio.wait_for(running, _END_TIMEOUT)

        background().closers.add(end)
        running.add_done_callback(lambda _: background().closers.discard(end))

    async def forward(self, listener: socket.socket) -> NoReturn:
        """Carry each connection to `listener` on a new stream. Close `listener` at the end."""
        listener.setblocking(False)
        with listener:
            while True:
                local, _ = await asyncio.get_running_loop().sock_accept(listener)
                local.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                try:
                    await self.carry(local)
                except BaseException as error:
                    local.close()
                    if not isinstance(error, TRANSIENT_ERRORS):
                        raise
                    log.warning("Cannot reach cluster %s now. %s", self._cluster, error)

    async def _run_stream(self, name: str, stream: Stream, link: _Link | None) -> None:
        """Run the stream over one WebSocket after another, until it ends or cannot resume."""
        is_resumed = False
        try:
            while not stream.is_finished:
                link = link or await self._redial(name, is_resumed)
                async with link.socket:
                    await stream.carry(link, _SILENCE_TIMEOUT)
                link, is_resumed = None, True
        except Exception as error:
            if stream.is_closed_here:
                return
            # Dask learns of the loss when its socket closes. A stopped cluster needs no warning.
            if self._has_connected and not isinstance(
                error, GatewayClusterError | ClusterNotFoundError
            ):
                log.warning("The connection to cluster %s is lost. %s", self._cluster, error)
            self._has_connected = self._has_warned = False
        finally:
            await stream.close()

    async def _redial(self, name: str, is_resumed: bool) -> _Link:
        began, delay = time.monotonic(), 0.05
        if is_resumed:
            await asyncio.sleep(delay)
        while True:
            try:
                return await self._dial(name, is_resumed=is_resumed)
            except Exception as error:
                waited = time.monotonic() - began
                is_final = isinstance(error, GatewayError) and not isinstance(
                    error, TRANSIENT_ERRORS
                )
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
        if not await link.wait_for_agent():
            raise GatewayConnectionError("A proxy took the WebSocket, but nothing came through it.")
        if self._has_warned:
            log.warning("The connection to cluster %s is back.", self._cluster)
        self._has_connected, self._has_warned = True, False
        return link


class _Link:
    """One WebSocket, with the methods that `Stream.carry` needs."""

    def __init__(self, websocket: ClientWebSocketResponse) -> None:
        self.socket = websocket
        self._first_message = b""

    async def wait_for_agent(self) -> bool:
        """Return whether the agent's first message came, and close the WebSocket if not.

        An open WebSocket proves nothing, since some proxies accept it before the gateway has.
        """
        try:
            with contextlib.suppress(TimeoutError):
                self._first_message = await asyncio.wait_for(self.receive(), _SILENCE_TIMEOUT)
        finally:
            if not self._first_message:
                await self.socket.close()
        return bool(self._first_message)

    async def send(self, head: bytes, body: bytes | memoryview = b"") -> None:
        await self.socket.send_bytes(head + body)

    async def receive(self) -> bytes:
        data, self._first_message = self._first_message or (await self.socket.receive()).data, b""
        return data if isinstance(data, bytes) else b""
