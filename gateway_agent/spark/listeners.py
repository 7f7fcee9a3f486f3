"""The ports that lead to Connect and to Spark's pages, for the cluster's certificates only."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
import time

from ..member import MemberContext
from ..resumable import CHUNK
from ..stream_server import StreamServer
from ..tasks import BackgroundTasks, first_of
from .pages import Pages

_LARGEST_PING = 64

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter


class Listeners:
    def __init__(self, member: MemberContext, pages: Pages, connect_port: int) -> None:
        self.used_at = time.monotonic()
        """When a client last said more than a ping, on the monotonic clock."""
        self._member, self._pages, self._connect_port = member, pages, connect_port
        self._tasks = BackgroundTasks()

    async def open(self, token: str) -> dict[str, int]:
        """Start to listen, and return the endpoints."""
        grpc, http = self._context("h2"), self._context("http/1.1")
        ports = {name: listen(self._member.host) for name in ("scheduler", "dashboard", "stream")}
        await asyncio.start_server(self._to_connect, sock=ports["scheduler"], ssl=grpc)
        await asyncio.start_server(self._to_pages, sock=ports["dashboard"], ssl=http)

        async def take(stream: socket.socket) -> None:
            with contextlib.suppress(OSError):
                await asyncio.get_running_loop().connect_accepted_socket(
                    lambda: asyncio.StreamReaderProtocol(Reader(), self._to_connect),
                    stream,
                    ssl=grpc,
                )

        streams = StreamServer(token, lambda stream: self._tasks.spawn(take(stream)))
        self._tasks.spawn(streams.serve(ports["stream"]))
        return {name: port.getsockname()[1] for name, port in ports.items()}

    async def _to_connect(self, reader: Reader, writer: Writer) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            from_connect, to_connect = await asyncio.open_connection(
                "127.0.0.1", self._connect_port
            )
            with contextlib.closing(to_connect):
                await first_of(
                    self._copy(reader, to_connect, is_use=True), self._copy(from_connect, writer)
                )

    async def _to_pages(self, reader: Reader, writer: Writer) -> None:
        errors = OSError, EOFError, ValueError, asyncio.LimitOverrunError
        with contextlib.suppress(*errors), contextlib.closing(writer):
            head = await reader.readuntil(b"\r\n\r\n")
            writer.write(await asyncio.to_thread(self._pages.answer, head))
            await writer.drain()

    async def _copy(self, reader: Reader, writer: Writer, is_use: bool = False) -> None:
        while data := await reader.read(CHUNK):
            if is_use and len(data) > _LARGEST_PING:
                self.used_at = time.monotonic()
            writer.write(data)
            await writer.drain()

    def _context(self, protocol: str) -> ssl.SSLContext:
        files = self._member.files
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=files / "ca.pem")
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_cert_chain(files / "cert.pem", files / "key.pem")
        context.set_alpn_protocols([protocol])
        return context


def listen(host: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host.strip("[]"), 0), family=family)
