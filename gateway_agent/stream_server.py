"""The agent's end of resumable streams."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import Callable

from . import handshake
from .open_stream import OpenStream
from .resumable import CHUNK, Stream, fail_when_unreachable, socket_pair
from .tasks import BackgroundTasks

_HANDSHAKE_TIMEOUT = 10
_UNREACHABLE_AFTER = 30


class StreamServer:
    """`on_stream` is given the far end of each new stream's local socket."""

    def __init__(self, token: str, on_stream: Callable[[socket.socket], object]) -> None:
        self._token, self._on_stream = token, on_stream
        self._streams: dict[bytes, OpenStream] = {}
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
                await stream.run(lambda: asyncio.sleep(request.resume_timeout))
            finally:
                del self._streams[request.stream]
                await stream.close()

        near, far = socket_pair()
        stream = self._streams[request.stream] = OpenStream(Stream(near))
        self._on_stream(far)
        self._tasks.spawn(keep())


class _SocketLink:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        fail_when_unreachable(connection, _UNREACHABLE_AFTER)

    async def send(self, head: bytes, body: bytes | memoryview = b"") -> None:
        try:
            sent = self.socket.sendmsg([head, body])
        except BlockingIOError:
            sent = 0
        for rest in filter(None, (head[sent:], body[max(sent - len(head), 0) :])):
            await asyncio.get_running_loop().sock_sendall(self.socket, rest)

    async def receive(self) -> bytes:
        return await asyncio.get_running_loop().sock_recv(self.socket, CHUNK)

    def shut_down(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.socket.close()
