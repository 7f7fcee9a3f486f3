"""Accepts connections and, without consuming a byte, sends each to a scheduler or to HTTP."""

import asyncio
import contextlib
import itertools
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from aiohttp import web

from .._tasks import Tasks
from .._tls import GATEWAY_NAME, SERVER_NAME_PREFIX
from . import client_hello
from .allowances import Allowances
from .schedulers import SchedulerRoutes

log = logging.getLogger(__name__)

_ACCEPTED_AT_ONCE = 32


@dataclass(frozen=True, slots=True)
class Limits:
    """The limits on connections that have not yet sent a whole ClientHello or request head."""

    count: int
    seconds: float


@dataclass(slots=True)
class Http:
    protocol: Callable[[], asyncio.Protocol]
    tls: ssl.SSLContext | None
    """Assign another for the connections to come."""
    tls_for_agents: ssl.SSLContext


class Listener:
    def __init__(self, schedulers: SchedulerRoutes, limits: Limits, allowances: Allowances) -> None:
        self.allowances = allowances
        self._schedulers = schedulers
        self._limits = limits
        self._tasks, self._ports = Tasks(), contextlib.ExitStack()
        self._unfinished: dict[asyncio.Timeout, None] = {}
        self._first_request: dict[asyncio.BaseProtocol, asyncio.Event] = {}

    def serve(self, port: socket.socket, http: Http) -> None:
        self._listen("accept connections", port, http)

    def serve_schedulers_only(self, port: socket.socket) -> None:
        self._listen("accept scheduler connections", port, None)

    async def close(self) -> None:
        with self._ports:
            await self._tasks.close()

    def note_request(self, request: web.BaseRequest) -> None:
        if arrived := self._first_request.get(request.protocol):
            arrived.set()

    def _listen(self, name: str, port: socket.socket, http: Http | None) -> None:
        self._ports.enter_context(port).setblocking(False)
        self._tasks.guard(name, lambda: self._accept(port, http))

    async def _accept(self, port: socket.socket, http: Http | None) -> None:
        for count in itertools.count(1):
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(port)
            except OSError as error:
                log.warning("Cannot accept a connection: %s", error)
                await asyncio.sleep(0.1)  # Most likely the process is out of descriptors.
            else:
                self._tasks.spawn("serve a connection", self._dispatch(connection, http))
                # `sock_accept` does not yield while others are queued. Taking one in each round of
                # a busy loop would overflow the queue when all agents of a dead replica dial.
                if count % _ACCEPTED_AT_ONCE == 0:
                    await asyncio.sleep(0)

    async def _dispatch(self, connection: socket.socket, http: Http | None) -> None:
        with connection, contextlib.suppress(OSError):
            async with self._while_unfinished():
                start, name = await _peek(connection)
                if not (name and name.startswith(SERVER_NAME_PREFIX)):
                    if http:
                        await self._hand_to_http(connection, http, start, name)
                    return
            cluster = name.removeprefix(SERVER_NAME_PREFIX)
            await self._schedulers.pass_through(connection, cluster, self.allowances.visitors)

    async def _hand_to_http(
        self, connection: socket.socket, http: Http, start: int, name: str | None
    ) -> None:
        loop = asyncio.get_running_loop()
        tls = http.tls_for_agents if name == GATEWAY_NAME else http.tls
        if (start == client_hello.HANDSHAKE) != bool(tls):
            if tls:
                await loop.sock_recv(connection, 65536)
                await loop.sock_sendall(connection, _USE_HTTPS)
            return
        protocol = http.protocol()
        arrived = self._first_request[protocol] = asyncio.Event()
        try:
            # The transport takes over the descriptor, and closes it when it is done.
            owned = socket.socket(fileno=connection.detach())
            owned.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transport, _ = await loop.connect_accepted_socket(lambda: protocol, owned, ssl=tls)
            if tls:
                _share_read_buffer(transport)
            try:
                await arrived.wait()
            except asyncio.CancelledError:
                if not arrived.is_set():
                    transport.abort()
                raise
        finally:
            del self._first_request[protocol]

    @contextlib.asynccontextmanager
    async def _while_unfinished(self) -> AsyncIterator[None]:
        # The oldest connection is dropped, so that idle ones cannot lock out prompt ones.
        while len(self._unfinished) >= min(self._limits.count, self.allowances.room_for_anonymous):
            oldest = next(iter(self._unfinished))
            del self._unfinished[oldest]
            if not oldest.expired():
                oldest.reschedule(0)
        async with asyncio.timeout(self._limits.seconds) as deadline:
            self._unfinished[deadline] = None
            try:
                yield
            finally:
                self._unfinished.pop(deadline, None)


_USE_HTTPS = (
    b"HTTP/1.1 400 Use HTTPS\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
    b'{"error": "This gateway speaks HTTPS. Use an https:// address.", "code": "bad_request"}'
)


_READ_BUFFER = bytearray(256 * 1024)


def _share_read_buffer(transport: asyncio.BaseTransport) -> None:
    """asyncio gives each TLS connection 256 KiB, which would be most of an idle cluster's memory.

    asyncio empties that buffer straight after each read, so all connections can use one.
    """
    tls: Any = getattr(transport, "_ssl_protocol", None)
    if len(getattr(tls, "_ssl_buffer", b"")) == len(_READ_BUFFER):
        tls._ssl_buffer, tls._ssl_buffer_view = _READ_BUFFER, memoryview(_READ_BUFFER)


async def _peek(connection: socket.socket) -> tuple[int, str | None]:
    """Return the connection's first byte, and its TLS server name if it has one."""
    needed = 1
    while True:
        await _readable(connection, needed)
        data = connection.recv(client_hello.LARGEST, socket.MSG_PEEK)
        if len(data) < needed:
            raise ConnectionResetError
        try:
            return data[0], client_hello.server_name(data)
        except client_hello.Incomplete as incomplete:
            needed = incomplete.needed


async def _readable(connection: socket.socket, count: int) -> None:
    """Wait until `count` bytes are there, or never will be."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    # Peeked bytes keep a socket readable; the low-water mark stops that from spinning the loop.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, count)
    loop.add_reader(connection.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(connection.fileno())
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)
