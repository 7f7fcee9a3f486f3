"""The agent's end of resumable streams."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable

from . import handshake
from .resumable import CHUNK, Stream, socket_pair
from .tasks import BackgroundTasks

_HANDSHAKE_TIMEOUT = 10
_UNREACHABLE_AFTER_MS = 30_000


class StreamServer:
    """`on_stream` is given the far end of each new stream's local socket."""

    def __init__(self, token: str, on_stream: Callable[[socket.socket], object]) -> None:
        self._token, self._on_stream = token, on_stream
        self._streams: dict[bytes, _OpenStream] = {}
        self._tasks = BackgroundTasks()

    async def serve(self, port: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        port.setblocking(False)
        try:
            while True:
                try:
                    gateway, _ = await loop.sock_accept(port)
                except OSError:
                    await asyncio.sleep(0.1)  # The process is most likely out of descriptors.
                else:
                    self._tasks.spawn(self._admit(gateway))
        finally:
            await self._tasks.close()

    async def _admit(self, gateway: socket.socket) -> None:
        with contextlib.ExitStack() as owned, contextlib.suppress(OSError, asyncio.TimeoutError):
            owned.enter_context(gateway)
            link = _SocketLink(gateway)
            request = await asyncio.wait_for(
                handshake.hear(gateway, self._token), _HANDSHAKE_TIMEOUT
            )
            if request.stream not in self._streams and not request.is_resumed:
                self._open(request)
            await handshake.answer(gateway, request.stream in self._streams)
            if stream := self._streams.get(request.stream):
                owned.pop_all()
                stream.offer(link)

    def _open(self, request: handshake.Request) -> None:
        async def keep() -> None:
            try:
                await stream.run(request.resume_timeout)
            finally:
                del self._streams[request.stream]
                await stream.close()

        near, far = socket_pair()
        stream = self._streams[request.stream] = _OpenStream(Stream(near))
        self._on_stream(far)
        self._tasks.spawn(keep())


class _OpenStream:
    """A stream, and the newest link that was offered for it."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._link: _SocketLink | None = None
        self._next: _SocketLink | None = None
        self._offered = asyncio.Event()

    def offer(self, link: _SocketLink) -> None:
        if self._next:
            self._next.socket.close()
        if self._link:
            self._link.shut_down()  # The client has given it up, perhaps unnoticed.
        self._next = link
        self._offered.set()

    async def run(self, resume_timeout: float) -> None:
        with contextlib.suppress(asyncio.TimeoutError):
            while not self._stream.is_finished:
                await asyncio.wait_for(self._offered.wait(), resume_timeout)
                self._offered.clear()
                link = self._link = self._next
                assert link is not None
                self._next = None
                # Silence has no limit, so that a client which is paused in a debugger stays.
                with link.socket:
                    await self._stream.carry(link)

    async def close(self) -> None:
        if self._next:
            self._next.socket.close()
        await self._stream.close()


class _SocketLink:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):
            connection.setsockopt(socket.IPPROTO_TCP, option, _UNREACHABLE_AFTER_MS)

    async def send(self, data: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self.socket, data)

    async def receive(self) -> bytes:
        return await asyncio.get_running_loop().sock_recv(self.socket, CHUNK)

    def shut_down(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
